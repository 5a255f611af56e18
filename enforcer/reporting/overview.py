"""What is known of each table's past: the data behind `enforcer history`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class BrokenRule:
    rule: str
    kind: str
    severity: str  # error or warn
    rows: int


@dataclass(frozen=True)
class Run:
    """One write or audit, as a table's history holds it."""

    run: str  # a commit's metadata names it
    operation: str  # append, overwrite, merge, snapshot, delete, replay or audit
    status: str  # committed, refused, skipped, checked (an audit) or failed (an error)
    ok: bool  # false if it failed or any violation is an error, and so also when rows were quarantined
    started_at: datetime  # in UTC
    seconds: float
    contract_version: str | None = None
    batch_id: str | None = None
    source: str | None = None
    table_version: int | None = None
    rows_read: int = 0
    rows_written: int = 0
    rows_quarantined: int = 0
    rows_superseded: int = 0
    rows_deleted: int = 0
    violations: Sequence[BrokenRule] = ()
    reason: str | None = None


@dataclass(frozen=True)
class Link:
    """A reference to another table, or to the same one."""

    parent: str
    columns: Sequence[str]


@dataclass(frozen=True)
class TableOverview:
    name: str
    location: str
    version: int | None  # None if there is no table yet
    rows: int
    runs: Sequence[Run]  # the latest ones, oldest first
    contract_version: str | None = None
    owner: str | None = None
    contact: str | None = None
    references: Sequence[Link] = ()
    quarantined: int = 0  # the rows that wait
    quarantined_by_rule: Mapping[str, int] = field(default_factory=dict)  # a row may break several
    quarantined_since: datetime | None = None
