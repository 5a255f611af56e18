"""A table and its versions, as both write paths see them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from enforcer.contract.types import Struct
from enforcer.rules.ddl import COLUMN_MAPPING, CONSTRAINT_PREFIX, Location
from enforcer.rules.record import Record
from enforcer.rules.statistics import get_property, list_statistics_columns
from enforcer.storage.rows import Rows, Spans
from enforcer.storage.schemas import Json, row_from_json
from enforcer.storage.workspace import Workspace

CHILD_PREFIX = "enforcer.child."
# Aliases in joins and statements. No column may begin with "_enforcer", so they capture no name of a user's.
STORED_ROW, NEW_ROW = "_enforcer_stored_row", "_enforcer_new_row"
ROW_TRACKING = "delta.enableRowTracking"


@dataclass(frozen=True)
class Layout:
    """A table's metadata."""

    schema: Json
    partition_by: tuple[str, ...]
    properties: Mapping[str, str]
    table_id: str = ""
    description: str | None = None
    # Kept apart from `properties`, because a new child changes nothing that a write to this table has staged.
    child_properties: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if children := {key: value for key, value in self.properties.items() if key.startswith(CHILD_PREFIX)}:
            others = {key: value for key, value in self.properties.items() if key not in children}
            object.__setattr__(self, "properties", others)
            object.__setattr__(self, "child_properties", children)

    @cached_property
    def row_type(self) -> Struct:
        return row_from_json(self.schema)

    @cached_property
    def fields(self) -> dict[str, Json]:
        """The columns by lower-cased name."""
        return {column["name"].lower(): column for column in self.schema["fields"]}

    @cached_property
    def constraints(self) -> dict[str, str]:
        return {
            key.lower().removeprefix(CONSTRAINT_PREFIX): text
            for key, text in self.properties.items()
            if key.lower().startswith(CONSTRAINT_PREFIX)
        }

    @cached_property
    def record(self) -> Record:
        return Record.read(self.properties)

    @property
    def maps_columns(self) -> bool:
        return (get_property(self.properties, COLUMN_MAPPING) or "none").lower() != "none"

    def physical_name(self, column: str) -> str:
        stored = self.fields[column.lower()]
        return str(stored["metadata"].get("delta.columnMapping.physicalName", stored["name"]))

    def generated_as(self, column: str) -> str | None:
        return self.fields[column.lower()]["metadata"].get("delta.generationExpression")  # type: ignore[no-any-return]

    def is_identity(self, column: str) -> bool:
        return "delta.identity.start" in self.fields[column.lower()]["metadata"]

    @property
    def has_identity(self) -> bool:
        return any(map(self.is_identity, self.fields))

    def is_on(self, setting: str) -> bool:
        return (get_property(self.properties, setting) or "").lower() == "true"

    @property
    def has_change_feed(self) -> bool:
        return self.is_on("delta.enableChangeDataFeed") or self.is_on("delta.enableChangeDataCapture")

    def find_columns_with_statistics(self, columns: Collection[str]) -> list[str]:
        """Return those of `columns` whose bounds Delta may record in its log."""
        with_statistics = set(
            map(str.lower, list_statistics_columns(self.row_type, self.partition_by, self.properties))
        )
        return [name for name in columns if name.lower() in with_statistics]

    def refuses_values(self, column: str) -> bool:
        """GENERATED ALWAYS AS IDENTITY."""
        return self.fields[column.lower()]["metadata"].get("delta.identity.allowExplicitInsert") is False

    def can_fill(self, column: str) -> bool:
        """Whether the table computes the column's values when a batch has none."""
        return column.lower() in self.fields and (self.is_identity(column) or bool(self.generated_as(column)))

    def must_fill(self, column: str) -> bool:
        """Whether it takes no other values than those."""
        return self.can_fill(column) and (self.refuses_values(column) or not self.is_identity(column))

    def default_of(self, column: str) -> str | None:
        return self.fields[column.lower()]["metadata"].get("CURRENT_DEFAULT")  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Commit:
    """One entry of a table's history."""

    version: int
    timestamp: int  # in milliseconds, as time travel uses it
    operation: str | None
    parameters: Mapping[str, Any]
    user_metadata: str | None

    @cached_property
    def stamp(self) -> dict[str, Any]:
        """The fields of its Stamp; none if the commit is not ours."""
        # Auto compaction inherits the user metadata of the commit that triggered it.
        text = "" if self.operation == "OPTIMIZE" else self.user_metadata or ""
        try:
            return dict(json.loads(text)) if text.startswith('{"enforcer": ') else {}
        except ValueError:
            return {}

    @property
    def is_restore(self) -> bool:
        return self.operation == "RESTORE"

    @property
    def restored_version(self) -> int | None:
        version = self.parameters.get("version") if self.is_restore else None
        return None if version is None else int(version)

    @property
    def restored_timestamp(self) -> str | None:
        """A local time, which Delta read in the time zone of the restoring session."""
        return self.parameters.get("timestamp") if self.is_restore else None


class StoredTable(ABC):
    """A Delta table, which need not exist yet."""

    work: Workspace
    location: Location
    root: str  # its folder as Hadoop spells it, or else its name

    @abstractmethod
    def pin(self) -> Version:
        """The latest version."""

    @abstractmethod
    def pin_version(self, number: int) -> Version:
        """An earlier version."""

    @abstractmethod
    def read_commits(self, start: int, end: int | None = None) -> list[Commit]:
        """Return the commits from `start` to `end`, inclusive, that the log still contains, oldest first."""

    def read(self, spark: SparkSession, version: int | None = None) -> DataFrame:
        reader = spark.read.format("delta")
        reader = reader if version is None else reader.option("versionAsOf", version)
        # Spark would read `orders.id` as a column of the table `orders`, and not as a field of its struct `orders`.
        return (
            reader.table(self.location.sql).alias(STORED_ROW) if self.location.name else reader.load(self.location.path)
        )


class Version(ABC):
    """`number` and `layout` are None where there is no table yet."""

    def __init__(self, table: StoredTable, number: int | None, layout: Layout | None) -> None:
        self.table, self.number, self.layout = table, number, layout
        self.reads: list[Spans] = []  # what a verdict on this version may rest on

    @property
    def base_version(self) -> int:
        """The version that the next commit follows: `number`, or -1 where there is no table yet."""
        return -1 if self.number is None else self.number

    def rows(self, spans: Spans | None = None) -> Rows | None:
        """The rows, leaving out any outside the spans. None if there are known to be none."""
        spans = {} if spans is None else spans
        self.reads.append(spans)
        return self._rows(spans) if self.layout else None

    @abstractmethod
    def _rows(self, spans: Spans) -> Rows | None: ...

    def count_rows(self, condition: str) -> int:
        """Count the rows that match `condition`. Unlike `rows`, this records no read."""
        work = self.table.work
        with work.sized_for(0):
            return self.table.read(work.spark, self.number).where(condition).count() if self.layout else 0

    @abstractmethod
    def has_batch(self, batch: BatchId) -> bool: ...

    def index_keys(self) -> None:  # noqa: B027
        """Spares later writes the reading of keys that was done on this version, where there is a way."""

    def only_grew_since(self, earlier: Version) -> bool:
        """Whether the metadata and every row of the earlier version are known to be unchanged."""
        return (self.number, self.layout) == (earlier.number, earlier.layout)

    def added_since(self, earlier: Version, spans: Spans | None = None) -> Rows | None:
        """Like `rows`, for the rows appended since. Only valid where `only_grew_since`."""
        return None


@dataclass(frozen=True)
class BatchId:
    """Delta remembers the highest `number` committed under each `app`."""

    text: str
    app: str
    number: int = 0

    @classmethod
    def named(cls, text: str) -> BatchId:
        """Each id is an application of its own, so ids need no order."""
        return cls(text, f"enforcer:batch:{text}")
