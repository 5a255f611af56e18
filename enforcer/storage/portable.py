"""A table as Delta's public commands show it, for where its JVM classes are out of reach."""

import json
import re
from contextlib import suppress
from functools import cached_property

from enforcer.errors import ContractError
from enforcer.rules.ddl import Location
from enforcer.storage.failures import SPARK_ERRORS, summary
from enforcer.storage.hadoop import qualify_path
from enforcer.storage.rows import Rows, Spans, within
from enforcer.storage.schemas import Json
from enforcer.storage.sessions import JvmWorkspace
from enforcer.storage.version import BatchId, Commit, Layout, StoredTable, Version
from enforcer.storage.workspace import Workspace

_ABSENT = "TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|PATH_NOT_FOUND|PATH_DOES_NOT_EXIST|DELTA_TABLE_NOT_FOUND"
_NOT_DELTA = "DELTA_MISSING_DELTA_TABLE|DELTA_(TABLE_)?ONLY_OPERATION|DELTA_NO_COMMITS_FOUND|NOT_A_DELTA_TABLE"


class PortableTable(StoredTable):
    def __init__(self, work: Workspace, location: Location) -> None:
        self.work, self.location = work, location
        self.table_path = ""  # known once the table is
        self._pinned: PortableVersion | None = None
        self._latest_commit: Commit | None = None
        # Only beside the JVM is it known which file system has a path without a scheme.
        is_qualifiable = isinstance(work, JvmWorkspace) and location.path
        self.root = qualify_path(work.spark, str(location)) if is_qualifiable else str(location)

    def _read_history(self, limit: int) -> list[Commit]:
        """Return the latest `limit` commits, oldest first."""
        history = self.work.spark.sql(f"DESCRIBE HISTORY {self.location.sql} LIMIT {limit}")
        columns = ("version", "unix_millis(timestamp)", "operation", "operationParameters", "userMetadata")
        return sorted(
            (Commit(*row) for row in history.selectExpr(*columns).collect()), key=lambda commit: commit.version
        )

    def _latest(self) -> int | None:
        try:
            latest = self._read_history(1)
        except SPARK_ERRORS as error:
            reason = summary(error)
            if re.search(_NOT_DELTA, reason) and self.location.name:
                raise ContractError(f"{self.location} exists and is not a Delta table.") from None
            if re.search(f"{_ABSENT}|{_NOT_DELTA}", reason):
                return None
            raise
        self._latest_commit = latest[0] if latest else None
        return latest[0].version if latest else None

    def pin(self) -> PortableVersion:
        if (number := self._latest()) is None:
            return PortableVersion(self, None, None)
        if self._pinned and self._pinned.number == number:
            return PortableVersion(self, number, self._pinned.layout)
        # The properties may be of a later version. Then the commit is stopped, or Delta enforces them anyway.
        (detail,) = self.work.spark.sql(f"DESCRIBE DETAIL {self.location.sql}").collect()
        schema = self._read_schema(self._read_metadata(detail.location, number), number)
        layout = Layout(schema, tuple(detail.partitionColumns), detail.properties, detail.id, detail.description)
        self._pinned, self.table_path = PortableVersion(self, number, layout), detail.location
        return self._pinned

    def pin_version(self, number: int) -> PortableVersion:
        """Without a checksum file, its layout has that version's schema and the latest version's properties."""
        latest = self.pin().layout
        assert latest is not None
        metadata = self._read_metadata(self.table_path, number)
        properties = metadata.get("configuration", {}) if metadata else latest.properties
        return PortableVersion(
            self, number, Layout(self._read_schema(metadata, number), latest.partition_by, properties)
        )

    def _read_metadata(self, table_path: str, number: int) -> Json | None:
        """Return the metadata in a version's checksum file, if we may open that."""
        with suppress(*SPARK_ERRORS, ValueError, KeyError):
            (line,) = self.work.spark.read.text(f"{table_path}/_delta_log/{number:020}.crc").collect()
            return dict(json.loads(line.value)["metadata"])
        return None

    def _read_schema(self, metadata: Json | None, number: int) -> Json:
        """A read hides how columns are generated, so the declared schema is preferred."""
        return (
            dict(json.loads(metadata["schemaString"]))
            if metadata
            else self.read(self.work.spark, number).schema.jsonValue()
        )

    def read_commits(self, start: int, end: int | None = None) -> list[Commit]:
        if self._latest_commit is None and self._latest() is None:
            return []
        assert self._latest_commit is not None
        if start == end == self._latest_commit.version:
            return [self._latest_commit]
        limit = max(self._latest_commit.version - start, 0) + 4
        while len(commits := self._read_history(limit)) == limit and commits[0].version > start:
            limit += commits[0].version - start + 4
        return [commit for commit in commits if start <= commit.version and (end is None or commit.version <= end)]


class PortableVersion(Version):
    table: PortableTable

    @cached_property
    def _count(self) -> int:
        return self.table.read(self.table.work.spark, self.number).count()  # from the log, as a rule

    def _rows(self, spans: Spans) -> Rows | None:
        frame = self.table.read(self.table.work.spark, self.number)
        return Rows(frame.where(within(spans)), self._count, self._count) if self._count else None

    def count_rows(self, condition: str) -> int:
        return self._count if condition == "true" and self.layout else super().count_rows(condition)

    def has_batch(self, batch: BatchId) -> bool:
        """No command lists them. But Delta skips a known batch before it looks at the columns."""
        if self.layout is None:
            return False
        writer = self.table.work.spark.sql("SELECT 1 AS _enforcer_probe").write.format("delta").mode("append")
        writer = writer.options(txnAppId=batch.app, txnVersion=batch.number, mergeSchema=False)
        try:
            # A catalog may block access by path.
            location = self.table.location
            writer.saveAsTable(location.sql) if location.name else writer.save(location.path)
        except SPARK_ERRORS as error:
            if "_enforcer_probe" in str(error):
                return False
            raise
        return True
