"""Delete, by a predicate or by primary keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from enforcer.rules.model import RowRule
from enforcer.rules.quoting import accessor
from enforcer.sources.batch import Batch
from enforcer.storage.rows import Rows
from enforcer.storage.version import Version
from enforcer.storage.workspace import Workspace
from enforcer.writing.modes.append import partly_replaced
from enforcer.writing.modes.base import Mode, Plan
from enforcer.writing.modes.filters import ALL_ROWS, RowFilter, compile_filter
from enforcer.writing.modes.merge import Merge


@dataclass(frozen=True)
class DeleteWhere(Mode):
    """Its batch is empty."""

    where: str = ""
    row_filter: RowFilter = field(init=False, default=ALL_ROWS)

    name = "delete"
    replaces_by_key = True

    def __post_init__(self) -> None:
        contract = self.rules.contract
        object.__setattr__(
            self, "row_filter", compile_filter(self.where, "where", contract.row_type, contract.timezone)
        )

    def row_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        return []

    def plan(self, work: Workspace, batch: Batch, pool: Rows, stored: Version) -> Plan:
        return Plan(partly_replaced(pool, stored, self.row_filter.sql), self.row_filter.sql, only_removes=True)


@dataclass(frozen=True)
class DeleteKeys(Merge):
    """A merge in which every row deletes."""

    duplicates: str = "drop_identical"
    delete_when: str | None = "true"

    name = "delete"

    def _carried(self, batch: Batch) -> dict[str, str]:
        return {}

    def sameness(self, batch: Batch) -> str:
        return f"struct({', '.join(map(accessor, self.rules.keys[0].key))})"  # as keys compare: -0.0 is 0.0

    def plan(self, work: Workspace, batch: Batch, pool: Rows, stored: Version) -> Plan:
        return replace(super().plan(work, batch, pool, stored), only_removes=True)

    def spec(self) -> dict[str, Any]:
        return {"mode": self.name}
