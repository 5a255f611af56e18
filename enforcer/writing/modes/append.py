"""Append, and overwrite: all the rows go in as they are, in the place of those that match a predicate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from enforcer.audit.auditor import Outcome, no_rows
from enforcer.config import PARTITIONS
from enforcer.errors import ContractError
from enforcer.rules.model import RowRule
from enforcer.rules.naming import slug
from enforcer.sources.batch import Batch
from enforcer.storage.commands import ACTION
from enforcer.storage.rows import Rows
from enforcer.storage.version import Layout, Version
from enforcer.storage.workspace import Workspace
from enforcer.writing.modes.base import Mode, Plan, fingerprint, staying, with_count
from enforcer.writing.modes.by_key import OLD, ByKey
from enforcer.writing.modes.filters import ALL_ROWS, RowFilter, compile_filter
from enforcer.writing.modes.partitions import find_partitions

_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"


@dataclass(frozen=True)
class Append(Mode):
    where: str | None = None  # which every row must meet
    came_as: str | None = None  # the mode whose rows it replays
    evaluated_at: str = field(default_factory=lambda: str(datetime.now(UTC)))  # what the clock reads in `where`
    region: RowFilter = field(init=False, default=ALL_ROWS)

    name = "append"
    removes = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.where is not None:
            contract = self.rules.contract
            object.__setattr__(
                self,
                "region",
                compile_filter(self.where, "where", contract.row_type, contract.timezone, self.evaluated_at),
            )

    def row_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        if self.where is None:
            return super().row_rules(batch, rules)
        inside = RowRule(
            name=f"{slug(self.rules.contract.name)}_overwrite_where",
            kind="check",
            columns=self.region.columns,
            meaning="each row lies in the part that is overwritten",
            predicate=f"coalesce({self.region.sql}, false)",
        )
        return super().row_rules(batch, [*rules, inside])

    def plan(self, work: Workspace, batch: Batch, pool: Rows, stored: Version) -> Plan:
        if self.duplicates == "refuse" or not self.rules.contract.primary_key:
            return Plan(Outcome(pool, stored.rows))
        self._require_key()
        # A feed that delivers at least once repeats rows across batches too.
        keyed = ByKey(work, self.rules, pool, stored)
        same = fingerprint(name for name in batch.columns if self.rules.contract.row_type.find(name))
        action = f"CASE WHEN {OLD}.same = {same} THEN 'skip' ELSE 'write' END AS {ACTION}"
        decided, counts = keyed.settle(keyed.beside_stored(pool.frame, {"same": same}).selectExpr("*", action))
        incoming = with_count(pool, decided.frame.where(f"{ACTION} = 'write'"), counts.get("write", 0))
        return Plan(
            Outcome(incoming, stored.rows, offered=pool.frame), counts={"rows_superseded": counts.get("skip", 0)}
        )

    def spec(self) -> dict[str, Any]:
        spec = super().spec() | {"where": self.where, "mode": self.came_as or self.name}
        if self.region.reads_clock:
            spec["evaluated_at"] = self.evaluated_at
        return spec


@dataclass(frozen=True)
class Overwrite(Append):
    partitions: str | None = None  # "all", or "dynamic" for those in which the batch has rows

    name = "overwrite"
    removes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partitions not in (None, *PARTITIONS):
            raise ContractError(f"Invalid partitions {self.partitions!r}: expected 'dynamic' or 'all'.")
        if self.partitions and self.where is not None:
            raise ContractError("An overwrite takes either where or partitions, not both.")

    def validate_for_table(self, work: Workspace, layout: Layout | None) -> None:
        name, is_partitioned = self.rules.contract.name, bool((layout or self.rules.contract).partition_by)
        if self.partitions == "dynamic" and not is_partitioned:
            raise ContractError(f'{name} is not partitioned, so partitions="dynamic" does not apply.')
        is_unspecified = layout and is_partitioned and self.partitions is None and self.where is None
        if is_unspecified and str(work.caller.conf.get(_OVERWRITE_MODE)).lower() == "dynamic":
            raise ContractError(
                f"The session sets {_OVERWRITE_MODE}=dynamic, so it is ambiguous what an overwrite of {name} "
                'replaces. Pass partitions="dynamic" for the partitions in the batch, or partitions="all".'
            )

    def plan(self, work: Workspace, batch: Batch, pool: Rows, stored: Version) -> Plan:
        region = self.region
        if self.partitions == "dynamic":
            table = stored.layout or self.rules.contract
            region = find_partitions(work, pool, table.row_type, table.partition_by)
        if region is ALL_ROWS:
            return Plan(Outcome(pool, no_rows, stored.rows), region.sql, region=region)
        return Plan(partly_replaced(pool, stored, region.sql), region.sql, region=region)

    def skips_stored_partition(self, invalid_rows: Rows, plan: Plan, stored: Version) -> bool:
        """Return True if a dynamic overwrite would keep a stored partition because all its new rows are invalid."""
        if self.partitions != "dynamic" or plan.region is None or stored.layout is None:
            return False
        outside = invalid_rows.where(f"NOT coalesce({plan.region.sql}, false)")
        skipped = find_partitions(stored.table.work, outside, stored.layout.row_type, stored.layout.partition_by)
        return skipped.sql != "false" and stored.count_rows(skipped.sql) > 0

    def repeats(self, spec: Mapping[str, Any]) -> bool:
        """Return True if the overwrite with `spec` had this one's region, whatever the rows of either."""
        return self.where is not None and self.where == spec["where"] and not self.region.reads_clock


def partly_replaced(incoming: Rows, stored: Version, replaces: str) -> Outcome:
    return Outcome(
        incoming,
        kept=lambda spans: staying(stored.rows(spans), replaces),
        removed=lambda spans: (rows := stored.rows(spans)) and rows.where(replaces),
    )
