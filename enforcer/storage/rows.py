"""Rows, with what is known about them before they are read."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql.functions import broadcast, expr, spark_partition_id

from enforcer.contract.paths import Path
from enforcer.contract.types import INTEGER_BITS, DataType
from enforcer.rules.quoting import all_of, identifier
from enforcer.rules.values import typed_literal
from enforcer.storage.schemas import row_from_json

BROADCAST_ROWS = 500_000  # the most keys that are sent to every executor
_SPLIT_BYTES = 128 << 20


@dataclass(frozen=True)
class Span:
    """Bounds on a column's values that are not NULL. They compare in Python as they do in Spark."""

    low: Any
    high: Any
    type: DataType

    def overlaps(self, other: Span) -> bool:
        return self.type.family != other.type.family or (self.low <= other.high and other.low <= self.high)


Spans = Mapping[str, Span]  # by lower-cased column name


class Sought(dict[str, Span]):
    """Spans that also tell what is looked for in them: the keys of a few rows. Others may be left out."""

    def __init__(self, spans: Spans, key: Sequence[Path], rows: DataFrame) -> None:
        super().__init__(spans)
        self.key, self.rows = tuple(key), rows


def hinted(frame: DataFrame, count: int) -> DataFrame:
    """For a join: broadcast, if so many rows are few."""
    return broadcast(frame) if count <= BROADCAST_ROWS else frame


def within(spans: Spans, prefix: str = "") -> str:
    return all_of(
        f"{prefix}{identifier(column)} {operator} {typed_literal(str(bound), span.type, 'UTC')}"
        for column, span in spans.items()
        for operator, bound in ((">=", span.low), ("<=", span.high))
    )


@dataclass(frozen=True)
class DataFile:
    """A file's entry in Delta's log."""

    action: dict[str, Any]

    @cached_property
    def statistics(self) -> dict[str, Any]:
        return dict(json.loads(self.action.get("stats") or "{}"))

    @property
    def name(self) -> str:
        return unquote(self.action["path"].rpartition("/")[2])

    @property
    def count(self) -> int:
        """At least its number of rows: without statistics, one for each byte."""
        return int(self.statistics.get("numRecords", self.action["size"]))

    def span(self, physical_name: str, type_: DataType) -> Span | None:
        partition = (self.action.get("partitionValues") or {}).get(physical_name)
        bounds = [partition or self.statistics.get(side, {}).get(physical_name) for side in ("minValues", "maxValues")]
        return None if None in bounds else exact_span(bounds[0], bounds[1], type_)


def exact_span(low: Any, high: Any, type_: DataType) -> Span | None:
    if type_.name in INTEGER_BITS:
        return Span(int(low), int(high), type_)
    # Delta rounds the statistics of other types, and marks text that it cut with a character beyond "~".
    exact = {"date": r"(?!0000)\d{4}-\d\d-\d\d", "text": "[ -~]*"}.get(type_.family)
    if exact and all(isinstance(bound, str) and re.fullmatch(exact, bound) for bound in (low, high)):
        return Span(low, high, type_)
    return None


def joint_span(spans: Iterable[Span | None]) -> Span | None:
    known = list(spans)
    if not known or None in known:
        return None
    found = list(filter(None, known))
    return Span(min(span.low for span in found), max(span.high for span in found), found[0].type)


@dataclass(frozen=True)
class Rows:
    frame: DataFrame
    count: int  # exact for a batch; otherwise an estimate from above
    per_task: int  # the most rows that one task is likely to read
    spans: Spans = field(default_factory=dict)

    @classmethod
    def in_files(cls, frame: DataFrame, files: Sequence[DataFile], spans: Spans) -> Rows:
        count = sum(file.count for file in files)
        densest = max((file.count / max(file.action["size"], 1) for file in files), default=0)
        return cls(frame, count, min(count, int(densest * _SPLIT_BYTES)), spans)

    @classmethod
    def measured(cls, frame: DataFrame, columns: Iterable[str]) -> Rows:
        """Counts the rows, and finds the spans of those columns that hold integers or dates."""
        row = row_from_json(frame.schema.jsonValue())
        found = filter(None, map(row.find, dict.fromkeys(columns)))
        bounded = [(name, type_) for name, type_ in found if type_.name in (*INTEGER_BITS, "date")]
        bounds = [
            expr(f"{'string' * (type_.name == 'date')}({end}({identifier(name)}))")
            for name, type_ in bounded
            for end in ("min", "max")
        ]
        tasks = [task[1:] for task in frame.groupBy(spark_partition_id()).agg(expr("count(1)"), *bounds).collect()]
        spans = {}
        for n, (name, type_) in enumerate(bounded):
            ends = [task[2 * n + 1 : 2 * n + 3] for task in tasks]
            if span := joint_span(exact_span(low, high, type_) for low, high in ends if low is not None):
                spans[name.lower()] = span
        counts = [task[0] for task in tasks]
        return cls(frame, sum(counts), max(counts, default=0), spans)

    def has(self, condition: str) -> bool:
        return not self.frame.where(condition).isEmpty()

    def where(self, condition: str) -> Rows:
        return replace(self, frame=self.frame.where(condition))
