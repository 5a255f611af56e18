"""A contract: what is true of one table's data. Values are kept as the text that was written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Literal

from enforcer.contract.paths import Path, columns_of, walk
from enforcer.contract.types import ANY, BOOLEAN, TIMESTAMP, DataType, Struct
from enforcer.errors import Place

Severity = Literal["error", "warn"]
TypeMode = Literal["widen", "strict", "cast"]
Scope = Literal["batch", "result", "table"]

BOUNDS = ("min", "max", "exclusive_min", "exclusive_max")
VALID_FROM, VALID_TO, IS_DELETED = "valid_from", "valid_to", "is_deleted"
LENGTHS = ("min_length", "max_length")
LIMITS = (*BOUNDS, *LENGTHS, "enum", "pattern", "format")
METRICS = (
    *("row_count", "row_count_ratio", "null_share", "duplicate_share", "distinct_count"),
    *("min", "max", "mean", "sum", "median", "stddev", "freshness"),
)


@dataclass(frozen=True)
class Tolerance:
    """So many rows, or such a share of them, may break a rule with only a warning."""

    amount: Decimal
    is_share: bool

    @classmethod
    def parse(cls, text: str) -> Tolerance:
        """Raises ValueError with the reason."""
        if re.fullmatch(r"\d{1,18}", text):
            return cls(Decimal(text), False)
        if re.fullmatch(r"0?\.\d+|(100|\d?\d(\.\d+)?) ?%", text):
            return cls(Decimal(text.rstrip(" %")) / (100 if "%" in text else 1), True)
        raise ValueError(f'a tolerance is a number of rows, or a share such as 0.02 or 2%, and not "{text}".')

    def allows(self, offenders: int, rows: int) -> bool:
        return offenders <= self.amount * (rows if self.is_share else 1)

    def __str__(self) -> str:
        return f"{(self.amount * 100).normalize():f}%" if self.is_share else str(self.amount)


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What every declaration of a rule may say. Without a name, one is generated."""

    name: str | None = None
    severity: Severity = "error"
    tolerance: Tolerance | None = None
    where: str | None = None  # the rows that it concerns
    place: Place | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Limit(Declared):
    """A bound, length, enum, pattern or format on one field."""

    key: str
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(dict.fromkeys(self.values)))


@dataclass(frozen=True)
class Check(Declared):
    expression: str


@dataclass(frozen=True)
class Key(Declared):
    columns: tuple[Path, ...]


@dataclass(frozen=True)
class Reference(Declared):
    """A foreign key. Without `to`, it refers to the parent's primary key."""

    columns: tuple[Path, ...]
    table: str
    to: tuple[Path, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Audit(Declared):
    scope: Scope | None = None  # the default depends on the audit
    description: str | None = None


@dataclass(frozen=True)
class Metric(_Audit):
    metric: str
    columns: tuple[Path, ...] = ()
    bounds: tuple[tuple[str, str], ...] = ()  # in the order of BOUNDS, each with its value
    group_by: tuple[Path, ...] = ()
    runs: int = 7  # how many earlier ones a row_count_ratio looks at


@dataclass(frozen=True)
class SqlAudit(_Audit):
    """A query that returns offending rows."""

    sql: str


@dataclass(frozen=True)
class Validator(_Audit):
    """A Python function that returns offending rows."""

    path: str


Audit = Metric | SqlAudit | Validator


@dataclass(frozen=True)
class Unenforced(Declared):
    """A rule that was declared and that nothing checks. It is listed in every report."""

    reason: str


@dataclass(frozen=True)
class Field:
    """A column, or a field nested in one."""

    path: Path
    type: DataType
    required: bool = False
    pii: bool = False
    limits: tuple[Limit, ...] = ()
    checks: tuple[Check, ...] = ()
    description: str | None = None
    unit: str | None = None
    deprecated: str | None = None
    renamed_from: str | None = None
    meta: Mapping[str, object] = field(default_factory=dict)
    place: Place | None = field(default=None, compare=False)
    unsized: tuple[str, ...] = field(default=(), compare=False)  # "decimal" or "varchar", if written without a size

    def __post_init__(self) -> None:
        # Only the order among limits of one key means anything: it numbers their rules.
        object.__setattr__(self, "limits", tuple(sorted(self.limits, key=lambda limit: LIMITS.index(limit.key))))

    @property
    def column(self) -> str:
        """The top-level column that is, or holds, this field."""
        return str(self.path[0])


@dataclass(frozen=True)
class History:
    """How a table keeps every version of its rows (type 2)."""

    strategy: Literal["check", "timestamp"]
    updated_at: str | None = None
    check_cols: tuple[str, ...] = ()  # none means all
    hard_deletes: Literal["ignore", "invalidate", "new_record"] = "ignore"

    @property
    def columns(self) -> dict[str, DataType]:
        """Those that a snapshot fills."""
        marker = {IS_DELETED: BOOLEAN} if self.hard_deletes == "new_record" else {}
        return {VALID_FROM: TIMESTAMP, VALID_TO: TIMESTAMP, **marker}


@dataclass(frozen=True)
class Contract:
    name: str
    fields: tuple[Field, ...]
    primary_key: Key | None = None
    unique: tuple[Key, ...] = ()
    references: tuple[Reference, ...] = ()
    checks: tuple[Check, ...] = ()
    audits: tuple[Audit, ...] = ()
    unenforced: tuple[Unenforced, ...] = ()
    snapshot: History | None = None
    partition_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()
    properties: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    types: TypeMode = "widen"
    extra_columns: Literal["refuse", "drop", "keep"] = "refuse"
    unusable_rules: Literal["refuse", "list"] = "refuse"  # "list" shows a rule that does not compile as not enforced
    enforced: bool = True
    version: str | None = None
    owner: str | None = None
    contact: str | None = None
    description: str | None = None
    deprecated: str | None = None
    path: str | None = None  # where the table lives, or else
    table: str | None = None  # its name in a catalog, unless the configuration says otherwise
    meta: Mapping[str, object] = field(default_factory=dict)
    place: Place | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        """Settles what formats say in different ways, so that contracts which mean the same are equal."""
        fields = [
            each
            for each in self.fields
            # A bare nested field repeats its column's type, unless that has none.
            if len(each.path) == 1 or each != Field(each.path, each.type) or each.column in self.untyped
        ]
        if len(fields) > len(self.columns):
            paths = (path for column in self.columns for path, _ in walk(column.path, column.type))
            positions = {path: position for position, path in enumerate(paths)}
            fields.sort(key=lambda each: positions.get(each.path, len(positions)))
        object.__setattr__(self, "fields", tuple(fields))
        object.__setattr__(self, "unique", tuple(dict.fromkeys(self.unique)))
        object.__setattr__(self, "references", tuple(dict.fromkeys(self.references)))

    @cached_property
    def untyped(self) -> frozenset[str]:
        """The columns that take their type from the stored table or the batch."""
        return frozenset(column.column for column in self.columns if column.type == ANY)

    @property
    def is_open(self) -> bool:
        """Whether only the data can tell the table's columns in full."""
        return bool(self.untyped) or self.extra_columns == "keep"

    @cached_property
    def columns(self) -> tuple[Field, ...]:
        return tuple(declared for declared in self.fields if len(declared.path) == 1)

    @cached_property
    def row_type(self) -> Struct:
        return Struct(tuple((column.column, column.type) for column in self.columns))

    @cached_property
    def key_columns(self) -> tuple[str, ...]:
        """The top-level columns that hold the primary key."""
        return columns_of(self.primary_key.columns if self.primary_key else ())

    @cached_property
    def required(self) -> frozenset[Path]:
        """The fields that may not be NULL. A primary key implies it, for the structs around it too."""
        key = self.primary_key.columns if self.primary_key else ()
        implied = {path[:length] for path in key for length in range(1, len(path) + 1)}
        if history := self.snapshot:
            implied |= {(name,) for name in (*history.columns, history.updated_at) if name and name != VALID_TO}
        return frozenset(implied | {declared.path for declared in self.fields if declared.required})

    @cached_property
    def pii_columns(self) -> frozenset[str]:
        """The columns that are, or hold, personal data."""
        return frozenset(declared.column for declared in self.fields if declared.pii)
