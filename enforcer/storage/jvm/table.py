"""A table and its versions, read from Delta's log."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

from py4j.java_gateway import JavaClass
from pyspark.sql import DataFrame

from enforcer.contract.paths import Path
from enforcer.errors import ContractError
from enforcer.rules.ddl import Location
from enforcer.rules.record import PROPERTY
from enforcer.storage import scala
from enforcer.storage.catalog import Entry
from enforcer.storage.failures import SPARK_ERRORS, causes
from enforcer.storage.jvm.actions import (
    CLASSES,
    added,
    as_actions,
    as_data,
    as_layout,
)
from enforcer.storage.key_index import KeyIndex
from enforcer.storage.rows import DataFile, Rows, Sought, Span, Spans, joint_span, within
from enforcer.storage.sessions import JvmWorkspace
from enforcer.storage.version import BatchId, Commit, Layout, StoredTable, Version

_OLDEST_KNOWN, _NEWEST_KNOWN = (4, 2), (4, 5)


def has_known_classes() -> bool:
    """Whether this is a release of open-source Delta whose classes have the shapes used here."""
    if not isinstance(scala.java(CLASSES + "commands.WriteIntoDelta"), JavaClass):
        return False
    release = scala.companion("io.delta.package").VERSION()
    return _OLDEST_KNOWN <= tuple(map(int, release.split(".")[:2])) <= _NEWEST_KNOWN


class JvmTable(StoredTable):
    work: JvmWorkspace

    def __init__(self, work: JvmWorkspace, location: Location) -> None:
        self.work, self.location = work, location
        self.entry = Entry(work, location) if location.name else None
        self.catalog_table = self.entry.lookup() if self.entry else None
        target = self.catalog_table or location.path or (self.entry and self.entry.default_folder())
        self.log = scala.java(CLASSES + "DeltaLog").forTable(work.session, target)
        self.root = str(self.log.dataPath().toString())

    def pin(self) -> JvmVersion:
        version = JvmVersion(self, self.log.update(False, scala.option(None), scala.option(self.catalog_table)))
        if self.entry and not self.catalog_table and version.layout:
            # Its creator has not entered it in the catalog yet, or died first, or the catalog was in memory.
            if PROPERTY not in version.layout.properties:
                raise ContractError(f"{self.location} is not in the catalog, but {self.root} holds a table.")
            self.register()
        return version

    def pin_version(self, number: int) -> JvmVersion:
        return JvmVersion(self, scala.call(self.log, "getSnapshotAt", number, at={3: scala.option(self.catalog_table)}))

    def register(self) -> None:
        if self.entry and not self.catalog_table:
            self.entry.register(self.log.dataPath())
            self.catalog_table = self.entry.lookup()

    def _list_commit_files(self, start: int, end: int | None) -> Iterator[tuple[int, Any]]:
        try:
            changes = scala.call(self.log, "getChangeLogFiles", start)
        except SPARK_ERRORS as error:
            if "FileNotFound" in causes(error)[-1].kind:  # there is no log yet
                return
            raise
        while changes.hasNext():
            change = changes.next()
            if end is not None and change._1() > end:
                return
            yield change._1(), change._2()

    def _read_actions(self, file: Any) -> list[dict[str, Any]]:
        lines = self.log.store().read(file, self._hadoop_configuration).mkString(",")
        return list(json.loads(f"[{lines}]"))

    @cached_property
    def _hadoop_configuration(self) -> Any:
        return self.log.newDeltaHadoopConf()

    def read_file_actions(self, start: int, end: int) -> list[dict[str, Any]] | None:
        """Return the file actions of the commits from `start` to `end`; None if the log lacks one of them."""
        files = dict(self._list_commit_files(start, end))
        if len(files) <= end - start:
            return None
        lines = (line for file in files.values() for line in self._read_actions(file))
        return [action for line in lines for action in line.values() if "path" in action]

    def read_commits(self, start: int, end: int | None = None) -> list[Commit]:
        commits = []
        for version, file in self._list_commit_files(start, end):
            # Spark writes the commit's information first, so a large commit need not be read whole.
            with closing(self.log.store().readAsIterator(file, self._hadoop_configuration)) as lines:
                first_line = json.loads(lines.next()) if lines.hasNext() else {}
            actions = [first_line] if "commitInfo" in first_line else self._read_actions(file)
            info: dict[str, Any] = next((action["commitInfo"] for action in actions if "commitInfo" in action), {})
            timestamp = info.get("inCommitTimestamp") or file.getModificationTime()
            parameters = info.get("operationParameters") or {}
            commits.append(Commit(version, timestamp, info.get("operation"), parameters, info.get("userMetadata")))
        return commits

    def read_files(self, snapshot: Any, layout: Layout, files: Sequence[DataFile], spans: Spans | None = None) -> Rows:
        frame = DataFrame(
            self.log.createDataFrame(snapshot, as_actions(files), False, scala.option(None)), self.work.spark
        )
        rows = Rows.in_files(frame, files, _FileSpans(layout, files))
        return rows.where(within(spans)) if spans else rows


class _FileSpans(Mapping[str, Span]):
    """Spans from file statistics, worked out only for the columns that are asked for."""

    def __init__(self, layout: Layout, files: Sequence[DataFile]) -> None:
        self.layout, self.files = layout, files

    def __getitem__(self, column: str) -> Span:
        found = self.layout.row_type.find(column)
        span = found and joint_span(file.span(self.layout.physical_name(column), found[1]) for file in self.files)
        if not span:
            raise KeyError(column)
        return span

    def __iter__(self) -> Iterator[str]:
        return (column for column in self.layout.fields if column in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class JvmVersion(Version):
    table: JvmTable

    def __init__(self, table: JvmTable, snapshot: Any) -> None:
        number = snapshot.version()
        super().__init__(table, *((number, as_layout(snapshot.metadata())) if number >= 0 else (None, None)))
        self.snapshot = snapshot
        self._indexes: dict[tuple[Path, ...], KeyIndex] = {}
        self._changes: dict[int, list[dict[str, Any]] | None] = {}

    @cached_property
    def _checksum(self) -> dict[str, Any]:
        """For a table of few files and batch ids, Delta lists them here, which spares a replay of its log."""
        return dict(as_data(self.snapshot.checksumOpt()) or {})

    def _rows(self, spans: Spans) -> Rows | None:
        files = self._files(spans)
        if isinstance(spans, Sought):
            index = self._indexes[spans.key] = KeyIndex(self, spans.key)
            files = index.suspects(files, spans.rows)
        return self.read(files, spans) if files else None

    def count_rows(self, condition: str) -> int:
        if condition == "true" and self.layout:
            files = self._files({})
            if all("numRecords" in file.statistics and not file.action.get("deletionVector") for file in files):
                return sum(file.count for file in files)
        return super().count_rows(condition)

    def index_keys(self) -> None:
        for index in self._indexes.values():
            index.catch_up()

    def files(self, spans: Spans) -> list[DataFile]:
        """Those that may hold a row within the spans."""
        self.reads.append(spans)
        return self._files(spans)

    def read(self, files: Sequence[DataFile], spans: Spans | None = None) -> Rows:
        assert self.layout is not None
        return self.table.read_files(self.snapshot, self.layout, files, spans)

    def _files(self, spans: Spans) -> list[DataFile]:
        listed = self._checksum.get("allFiles")
        if listed is None:
            filters = []
            if spans:
                probe = self.read([], spans).frame
                plan = probe._jdf.queryExecution().optimizedPlan()
                filters = [plan.condition()] if plan.nodeName() == "Filter" else []
            listed = as_data(self.snapshot.filesForScan(scala.seq(filters), True).files())
        return self._overlapping(added(listed), spans)

    def _overlapping(self, files: list[DataFile], spans: Spans | None) -> list[DataFile]:
        assert self.layout is not None
        for column, wanted in (spans or {}).items():
            name = self.layout.physical_name(column)
            _, type_ = self.layout.row_type.find(column) or ("", wanted.type)
            files = [file for file in files if (file.span(name, type_) or wanted).overlaps(wanted)]
        return files

    def _changes_since(self, earlier: Version) -> list[dict[str, Any]] | None:
        """The file actions; None if the log no longer tells."""
        if earlier.number is None or self.number is None:
            return None
        if earlier.number not in self._changes:
            self._changes[earlier.number] = self.table.read_file_actions(earlier.number + 1, self.number)
        return self._changes[earlier.number]

    def only_grew_since(self, earlier: Version) -> bool:
        if self.layout != earlier.layout:
            return False
        if self.number == earlier.number:
            return True
        changes = self._changes_since(earlier)
        return changes is not None and all(added([action]) for action in changes if action["dataChange"])

    def data_changed_since(self, earlier: Version) -> bool:
        changes = self._changes_since(earlier)
        return changes is None or any(action["dataChange"] for action in changes)

    def paths_removed_since(self, earlier: Version) -> set[str]:
        """OPTIMIZE keeps the rows, but not the files. Only valid where `only_grew_since`, like the next two."""
        return {action["path"] for action in self._changes_since(earlier) or () if not added([action])}

    def files_added_since(self, earlier: Version) -> list[DataFile]:
        return added([action for action in self._changes_since(earlier) or () if action["dataChange"]])

    def added_since(self, earlier: Version, spans: Spans | None = None) -> Rows | None:
        files = self._overlapping(self.files_added_since(earlier), spans) if self.layout else []
        return self.read(files, spans) if files else None

    def has_batch(self, batch: BatchId) -> bool:
        if self.layout is None:
            return False
        recorded = self._checksum.get("setTransactions")
        if recorded is None:
            last = self.snapshot.transactions().get(batch.app)
            return bool(last.isDefined() and last.get() >= batch.number)
        return any(record["appId"] == batch.app and record["version"] >= batch.number for record in recorded)
