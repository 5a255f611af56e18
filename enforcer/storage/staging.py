"""Staged files: written where the table lives, seen by no reader, and removed unless they are committed."""

import os
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from enforcer.rules.quoting import identifier
from enforcer.storage.commits import Stamp, version_despite
from enforcer.storage.failures import SPARK_ERRORS, Conflict, is_conflict, refusal
from enforcer.storage.hadoop import escape_glob, path_of
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.jvm.transaction import Transaction
from enforcer.storage.locks import local_path
from enforcer.storage.rows import DataFile
from enforcer.storage.workspace import DELTA

# Delta forgets the files of a failed job. Named with a prefix, they can still be found.
_FILE_PREFIX = DELTA + "testOnly.dataFileNamePrefix"
_SECONDS_FOR_KILLED_TASKS = 30


class Staging:
    """One attempt to write files. They are removed when the call ends, unless they were committed."""

    def __init__(self, version: JvmVersion) -> None:
        self.transaction = Transaction(version)
        self._table, self._work = version.table, version.table.work
        self._prefix = f"{uuid.uuid4().hex[:12]}-"
        self._all_known = False
        self._settled = True  # nothing of ours lies in the table's folder
        self._kept: set[str] | None = set()  # the committed files; None for all
        self._borrowed: Staging | None = None
        self._removal: Staging | None = None
        self._removes_all = self._rewritten = False
        self._work.cleanup.callback(self.discard)

    def write(self, frame: DataFrame, replaces: str | None = None) -> None:
        """Raises Refused at the first row that breaks one of Delta's constraints or the frame's guard."""
        with self._marked():
            self.transaction.write(frame, replaces)
        # Delta does not tell of the empty file that it may write for a table without partitions.
        self._all_known = bool(self.transaction.layout and self.transaction.layout.partition_by) and not replaces

    def rewrite(self, frame: DataFrame, files: Sequence[DataFile]) -> None:
        """Puts the frame's rows in the place of these stored files. Raises Refused."""
        with self._marked():
            self.transaction.write_unchecked(frame)
        self.transaction.remove(files)

    def take(self, other: Staging, files: Sequence[DataFile]) -> None:
        """Makes some of another attempt's files part of this one."""
        self.transaction.include(files)
        self._borrowed = other._borrowed or other

    def replace(self, version: JvmVersion, predicate: str, columns: Sequence[str]) -> None:
        """Has the commit remove the rows of this version that match. Delta works out how."""
        if self._removal:
            self._removal.discard()
        self._removal, self._removes_all = Staging(version), predicate == "true"
        rows = self.transaction.rows().frame.selectExpr(*map(identifier, columns))
        # Where a change feed lists removed rows one by one, it must list the new ones too.
        self._rewritten = not self._removes_all and bool(version.layout and version.layout.has_change_feed)
        self._removal.write(rows if self._rewritten else rows.limit(0), predicate)

    def follow(self, now: JvmVersion, then: JvmVersion) -> bool:
        """Moves on to a version that has only grown. False if a file that the commit would remove is gone."""
        transaction, gone = (self._removal or self).transaction, now.paths_removed_since(then)
        if gone & transaction.removed or (gone and self._removes_all):
            return False
        if self._removes_all:
            transaction.remove(now.files_added_since(then))
        return True

    @contextmanager
    def _marked(self) -> Iterator[None]:
        context = self._work.spark.sparkContext
        settings = self._work.session.sessionState().conf()
        settings.setConfString(_FILE_PREFIX, self._prefix)
        context.addJobTag(self._prefix)
        self._settled = False
        try:
            with self._work.muted():
                try:
                    yield
                except SPARK_ERRORS as error:
                    self._await_tasks()
                    raise refusal(error) or error from None
        finally:
            context.removeJobTag(self._prefix)
            settings.unsetConf(_FILE_PREFIX)

    def _await_tasks(self) -> None:
        """A failed job's other tasks run on for a moment, and may still create files."""
        context = self._work.session.sparkContext()
        tracker, scheduler = context.statusTracker(), context.taskScheduler()
        with suppress(*SPARK_ERRORS):
            context.listenerBus().waitUntilEmpty()
            stages = [
                stage
                for job in tracker.getJobIdsForTag(self._prefix)
                for stage in tracker.getJobInfo(job).get().stageIds()
            ]
            deadline = time.monotonic() + _SECONDS_FOR_KILLED_TASKS
            while time.monotonic() < deadline and any(
                scheduler.taskSetManagerForAttempt(stage, 0).isDefined() for stage in stages
            ):
                time.sleep(0.01)

    def commit(self, onto: JvmVersion, stamp: Stamp, pii_columns: Collection[str] = (), *, blind: bool) -> int:
        """Raises Conflict, after which it may be called again."""
        if self._removal and self._rewritten:
            return self._removal.commit(onto, stamp, pii_columns, blind=blind)
        parts = {part: part._kept for part in (self, self._removal, self._borrowed) if part}
        for part in parts:  # from here on the files may be part of the table
            part._kept = {file.action["path"] for file in self.transaction.files} if part is self._borrowed else None
        try:
            also = self._removal.transaction if self._removal else None
            number = self.transaction.commit(onto, stamp, pii_columns, blind=blind, also=also)
        except SPARK_ERRORS as error:
            if (landed := version_despite(error, stamp, onto)) is None:
                for part, kept in parts.items():
                    part._kept = kept
                raise Conflict if is_conflict(error) else error from None
            number = landed
        self._table.register()
        self._work.caller.catalog.refreshByPath(self._table.root)
        return number

    def discard(self) -> None:
        if self._settled or self._kept is None:
            return
        self._settled = True
        # Whatever cannot be removed now is invisible, and VACUUM will take it.
        with suppress(*SPARK_ERRORS):
            files = self._table.log.dataPath().getFileSystem(self._table.log.newDeltaHadoopConf())
            for path in self._written() if self._all_known or self._kept else self._search(files):
                files.delete(path_of(path), False)
        if self.transaction.version.layout is None and not self._kept and (folder := local_path(self._table.root)):
            for path, _, _ in os.walk(folder, topdown=False):
                if not path.endswith("_delta_log"):  # a rival may be about to commit
                    with suppress(OSError):
                        os.rmdir(path)  # only if it is empty

    def _written(self) -> list[str]:
        paths = {file.action["path"] for file in self.transaction.files} - (self._kept or set())
        return [f"{self._table.root}/{unquote(path)}" for path in paths if self._prefix in path]

    def _search(self, files: Any) -> list[str]:
        layout = self.transaction.layout
        depths = range(max(len(layout.partition_by) if layout else 0, 1) + 2)
        patterns = (f"{escape_glob(self._table.root)}/{'*/' * depth}{self._prefix}*" for depth in depths)
        return [
            found.getPath().toString() for pattern in patterns for found in files.globStatus(path_of(pattern)) or ()
        ]
