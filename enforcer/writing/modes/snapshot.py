"""Snapshot: type 2 history. A changed row closes the current version of its key and opens a new one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.auditor import Outcome
from enforcer.audit.keyed import join_keys, keys_of
from enforcer.contract.model import IS_DELETED, VALID_FROM, VALID_TO, History
from enforcer.contract.types import TIMESTAMP
from enforcer.errors import ContractError, SourceError
from enforcer.reporting.report import REMARK
from enforcer.rules.dialects import Dialect
from enforcer.rules.model import RowRule
from enforcer.rules.naming import slug
from enforcer.rules.quoting import all_of, identifier, literal
from enforcer.rules.terms import Term, cast
from enforcer.sources.batch import Batch
from enforcer.sources.source import Source
from enforcer.storage.commands import ACTION, Merging
from enforcer.storage.rows import Rows
from enforcer.storage.version import NEW_ROW, STORED_ROW, Version
from enforcer.storage.workspace import Workspace
from enforcer.writing.modes.base import Mode, Plan, fingerprint, now, with_count
from enforcer.writing.modes.by_key import OLD, SAME_KEY_COUNT, ByKey


@dataclass(frozen=True)
class Snapshot(Mode):
    is_whole: bool = True  # the batch holds every row that exists, so a key that it lacks is gone
    moment: str = field(default_factory=now)

    name = "snapshot"
    replaces_by_key = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rules.contract.snapshot:
            name = self.rules.contract.name
            raise ContractError(f'{name} keeps no history. Give its contract "snapshot: {{strategy: check}}".')
        self._require_key()

    @property
    def history(self) -> History:
        assert self.rules.contract.snapshot is not None
        return self.rules.contract.snapshot

    @property
    def is_ordered(self) -> bool:
        return self.history.updated_at is not None

    @property
    def finds_absent_keys(self) -> bool:
        return self.is_whole and self.history.hard_deletes != "ignore"

    @property
    def computed(self) -> Collection[str]:
        return self.history.columns

    def for_source(self, source: Source) -> Mode:
        if given := [name for name in source.frame.columns if name.lower() in self.computed]:
            raise SourceError(f'A snapshot sets "{given[0]}" itself, so leave it out of the input.')
        return self

    def row_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        later = self.later_rules(batch, rules)
        return super().row_rules(batch, [rule for rule in rules if rule not in later])

    def later_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        return [rule for rule in rules if set(rule.columns) & set(self.computed)]

    def plan(self, work: Workspace, batch: Batch, pool: Rows, stored: Version) -> Plan:
        keyed, history, contract = ByKey(work, self.rules, pool, stored), self.history, self.rules.contract
        data = [name for name in batch.columns if contract.row_type.find(name) and name not in self.computed]
        same = fingerprint(history.check_cols or [name for name in data if name != history.updated_at])
        changed_at = self.moment
        if history.updated_at:
            given = Term(identifier(history.updated_at), dict(contract.row_type.fields)[history.updated_at])
            changed_at = cast(given, TIMESTAMP, Dialect(contract.timezone)).sql
        values = {
            "same": same,
            "changed_at": changed_at,
            "live": str(self.rules.current),
            "open": f"{VALID_TO} IS NULL",
            "since": f"coalesce({VALID_TO}, {VALID_FROM})",
        }
        frame = pool.frame.selectExpr("*", f"count(1) OVER ({keyed.window}) AS {SAME_KEY_COUNT}")
        frame = keyed.beside_stored(
            frame, values, rank=f"struct({VALID_TO} IS NULL, {VALID_FROM})", counts=f"{VALID_TO} IS NULL"
        )
        unchanged = f"{OLD}.changed_at = {changed_at}" if history.strategy == "timestamp" else f"{OLD}.same = {same}"
        frame = frame.selectExpr(
            "*",
            f"CASE WHEN {SAME_KEY_COUNT} = 1 AND {OLD}.live AND {unchanged} THEN 'skip' ELSE 'write' END AS {ACTION}",
        )
        # Versions of a key never overlap, whatever the clocks say.
        opened = {VALID_FROM: expr(f"greatest({changed_at}, {OLD}.since)")}
        decided, counts = keyed.settle(
            frame.withColumns(opened | ({IS_DELETED: expr("false")} if IS_DELETED in self.computed else {}))
        )
        columns = list(map(identifier, batch.columns))
        written = decided.frame.where(f"{ACTION} = 'write'")
        closing = written.where(f"{OLD}.open").selectExpr(*columns)
        new_rows, ended = written.selectExpr(*columns), 0
        if self.finds_absent_keys and (absent := self._absent(keyed, batch)) is not None:
            closing, ended = closing.union(absent), absent.count()
            if history.hard_deletes == "new_record":
                new_rows = new_rows.union(absent.withColumn(IS_DELETED, expr("true")))
        # Keys that the batch lacks lie outside its bounds.
        keyed = replace(keyed, pool=replace(pool, count=pool.count + ended, spans={})) if ended else keyed
        outcome = Outcome(
            with_count(pool, written, counts.get("write", 0)),
            kept=lambda spans: keyed.among(closing, spans, "left_anti"),
            removed=lambda spans: keyed.among(closing, spans, "left_semi"),
            settled_key=keyed.key,
            offered=decided.frame,
        )
        changes = new_rows.selectExpr("*", f"'write' AS {ACTION}").union(closing.selectExpr("*", "'update'"))
        on = all_of([keyed.on, f"{NEW_ROW}.{ACTION} = 'update'", f"{STORED_ROW}.{VALID_TO} IS NULL"])
        writes = outcome.incoming.count + ended * (history.hard_deletes == "new_record")
        changed = with_count(pool, changes, writes + outcome.incoming.count + ended)
        return Plan(
            outcome,
            merging=Merging(changed, on, {VALID_TO: f"{NEW_ROW}.{VALID_FROM}"}, writes, keyed.spans),
            decided=decided,
            rules=[keyed.unique_rule(), *self._order_rules(changed_at, same)],
            counts={"rows_superseded": counts.get("skip", 0), "rows_deleted": ended},
        )

    def _absent(self, keyed: ByKey, batch: Batch) -> DataFrame | None:
        """The current rows whose key is nowhere in the batch, not even among the rows set aside."""
        if (rows := keyed.stored.rows()) is None:
            return None
        current = rows.frame.where(str(self.rules.current))
        with keyed.work.sized_for(rows.count):
            absent = join_keys(current, keyed.key, keys_of(batch.frame, keyed.key), batch.frame.count(), "left_anti")
            absent = absent.withColumn(VALID_FROM, expr(f"greatest({self.moment}, {VALID_FROM})"))
            return keyed.work.materialize(absent.selectExpr(*map(identifier, batch.columns)))

    def _order_rules(self, changed_at: str, same: str) -> list[RowRule]:
        column = self.history.updated_at
        if column is None:
            return []
        table = slug(self.rules.contract.name)
        late = RowRule(
            name=f"{table}_late_row",
            kind="check",
            columns=(column,),
            meaning=f"{column} is not before that of the key's latest version",
            predicate=f"NOT coalesce({ACTION} = 'write' AND {changed_at} < {OLD}.changed_at, false)",
            shows={REMARK: literal("older than the stored version")},
        )
        unseen = RowRule(
            name=f"{table}_unseen_change",
            kind="check",
            columns=(column,),
            meaning=f"a row that differs from its stored version has a later {column}",
            severity="warn",
            predicate=f"NOT coalesce({ACTION} = 'skip' AND {OLD}.same <> {same}, false)",
            shows={REMARK: literal(f"differs, but {column} is the same, so it was passed over")},
        )
        return [late, unseen]
