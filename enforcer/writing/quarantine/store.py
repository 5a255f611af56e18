"""Writes, reads and removes the quarantine's entries."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import expr

from enforcer.contract.types import Struct
from enforcer.errors import EnforcerError
from enforcer.reporting.text import without_credentials
from enforcer.rules.compiler import compile_contract
from enforcer.rules.quoting import identifier, literal
from enforcer.storage.commands import ACTION, Command, Merging
from enforcer.storage.commits import Stamp
from enforcer.storage.failures import SPARK_ERRORS, Conflict
from enforcer.storage.locks import local_path, locked
from enforcer.storage.opening import open_table
from enforcer.storage.rows import Rows
from enforcer.storage.schemas import filled
from enforcer.storage.version import Layout, StoredTable, Version
from enforcer.writing.modes.base import Mode, Plan, concealed, fingerprint, now
from enforcer.writing.modes.filters import compile_filter
from enforcer.writing.preparing import Prepared
from enforcer.writing.quarantine.attempts import Attempt, State, of_attempts, read_state
from enforcer.writing.quarantine.columns import (
    ATTEMPT,
    BASE,
    BATCH_ID,
    ENTRY,
    MODE,
    QUARANTINED_AT,
    SEEN,
    SOURCE,
    SUBJECT,
    SUFFIX,
    VISIBLE,
    quarantine_contract,
)
from enforcer.writing.quarantine.coverage import may_cover_rows, select_covered_rows
from enforcer.writing.quarantine.following import follow
from enforcer.writing.quarantine.recovery import (
    CONFIRMS,
    HAS_ENTRIES,
    RECOVERED_THROUGH,
    TABLE_VERSION,
    Rewind,
    needs_recovery,
    plan_rewind,
    read_backlog,
)
from enforcer.writing.quarantine.replayed_rows import ReplayedRows
from enforcer.writing.quarantine.superseded_rows import extend_seen, with_seen
from enforcer.writing.retries import attempts
from enforcer.writing.target import Tables, Target

_MARK = "_enforcer_mark"
_SECONDS_UNTIL_ABANDONED = 86_400


class Quarantine:
    def __init__(self, tables: Tables, append: Callable[[Target, DataFrame, Mapping[str, object]], object]) -> None:
        self._tables, self._work, self._append_rows = tables, tables.work, append
        self._owner = tables.target.rules.contract
        self._written: set[str] = set()
        self._erasing: set[str] = set()
        self._marked_at: int | None = None
        self.covered_row_count = 0  # of the pending rows that the latest `write` marked for removal

    @cached_property
    def _target(self) -> Target:
        location = self._tables.own.location.beside(SUFFIX)
        return Target(compile_contract(quarantine_contract(self._owner)), location, is_companion=True)

    @cached_property
    def table(self) -> StoredTable:
        return open_table(self._work, self._tables.own.location.beside(SUFFIX))

    def state(self) -> State:
        """Read which rows are pending. This writes nothing, even where the quarantine lags behind its table."""
        version, owner, rewind = self._pin_with_owner()
        if rewind and rewind.version is not None:
            with suppress(*SPARK_ERRORS):  # VACUUM has removed that version
                return read_state(self.table.pin_version(rewind.version), owner, rewind.undone_runs)
        return read_state(version, owner, rewind.undone_runs if rewind else ())

    def _pin_with_owner(self) -> tuple[Version, Version, Rewind | None]:
        version, owner = self.table.pin(), self._tables.own.pin()
        is_restored = version.layout is not None and read_backlog(owner, self.table).restore_versions
        return version, owner, plan_rewind(owner, version) if is_restored else None

    def rows(self, state: State, attempts: Sequence[Attempt], spark: SparkSession) -> DataFrame:
        """These attempts' rows, with every column of today's contract."""
        wanted, layout = self._target.rules.contract.row_type, state.version.layout
        if layout is None:
            return spark.range(0).selectExpr(*filled(wanted, Struct(())))
        frame = self.table.read(spark, state.version.number)
        if state.erasing:
            frame = frame.join(
                self._marks(state, state.erasing, spark), expr(f"{_mark(layout)} = {_MARK}"), "left_anti"
            )
        frame = frame.selectExpr(*filled(wanted, layout.row_type))
        return frame.where(f"{ENTRY} = 'row' AND {of_attempts([attempt.id for attempt in attempts])}")

    def visible(self, rows: DataFrame) -> DataFrame:
        return rows.selectExpr(*(identifier(column.column) for column in self._owner.columns), *VISIBLE)

    def write(
        self, stamp: Stamp, onto: Version, mode: Mode, prepared: Prepared, source: str, replayed: ReplayedRows | None
    ) -> dict[str, object]:
        """Record what the coming commit does to the quarantine, and return attributes for that commit's metadata."""
        if needs_recovery(read_backlog(onto, self.table), self.table):
            self.recover()
        base_version = onto.base_version
        base, frames = f"{base_version}L", []
        if replayed:
            self._extend_seen(replayed.later_attempt_ids, prepared)
            frames.append(_entries("consumes", self._listed(replayed.attempt_ids), stamp.run, base))
        if (marks := self._mark_covered_rows(mode, prepared.plan, replayed)) is not None:
            frames.append(_entries("erases", marks, stamp.run, base))
            self._erasing.add(stamp.run)
        if invalid_rows := prepared.invalid_rows:
            if replayed:
                invalid_rows = replace(invalid_rows, frame=replayed.restore_original_values(invalid_rows.frame))
            batch_id = literal(stamp.batch.text) if stamp.batch else "CAST(NULL AS STRING)"
            given = {BATCH_ID: batch_id, SOURCE: literal(without_credentials(source)), QUARANTINED_AT: now()}
            given = {
                name: f"coalesce({name}, {sql})" if name in invalid_rows.frame.columns else sql
                for name, sql in given.items()
            }
            given |= {ATTEMPT: literal(stamp.run), ENTRY: "'row'", MODE: literal(json.dumps(mode.spec())), BASE: base}
            frame = with_seen(invalid_rows, prepared, mode) if mode.replaces_by_key else invalid_rows.frame
            known = self._target.rules.contract.row_type
            frame = frame.withColumns({name: expr(sql) for name, sql in given.items()})
            frames.append(frame.selectExpr(*(identifier(name) for name in frame.columns if known.find(name))))
        if not frames:
            return {RECOVERED_THROUGH: base_version}
        entries = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)
        self._append(entries, {TABLE_VERSION: base_version})
        self._written.add(stamp.run)
        self._marked_at = None if self._marked_at is None else self._marked_at + 1
        return {RECOVERED_THROUGH: base_version, HAS_ENTRIES: True}

    def _read_marked_rows(self, version: Version) -> Rows | None:
        """Return the entries of kind "row", each with its _MARK."""
        if version.layout is None or (stored := version.rows()) is None:
            return None
        columns = filled(self._target.rules.contract.row_type, version.layout.row_type)
        frame = stored.frame.selectExpr(*columns, f"{_mark(version.layout)} AS {_MARK}")
        return replace(stored, frame=frame.where(f"{ENTRY} = 'row'"))

    def _extend_seen(self, attempt_ids: Sequence[str], prepared: Prepared) -> None:
        """Let later changes expect what this replay of earlier ones does to their keys, whether or not it commits."""
        if not attempt_ids:
            return
        version = self.table.pin()
        if version.layout is None or (rows := self._read_marked_rows(version)) is None:
            return
        with self._work.sized_for(rows.count):
            extended = extend_seen(rows.where(of_attempts(attempt_ids)), prepared, self._tables.target.rules)
            changes = self._work.materialize(
                extended.selectExpr(_MARK, f"{SEEN} AS _enforcer_new_seen", f"'update' AS {ACTION}").distinct()
            )
            if changes.isEmpty():
                return
        merging = Merging(Rows(changes, 0, 0), f"{_mark(version.layout)} = {_MARK}", {SEEN: "_enforcer_new_seen"})
        self.change(lambda command: command.merge(merging, ()))

    def find_oldest_sequenced_time(self) -> int | None:
        """Return the epoch second at which the oldest pending change with a sequence was quarantined."""
        times = (attempt.first_quarantined_at // 1_000_000 for attempt in self.state().waiting if attempt.is_sequenced)
        return min(times, default=None)

    def changed_since_marking(self) -> bool:
        """Whether a rival may have set aside, or set aside anew, a row that our delete is about."""
        return self.table.pin().number != self._marked_at

    def _listed(self, ids: Sequence[str]) -> DataFrame:
        return self._work.spark.range(0, 1, 1, 1).selectExpr(f"explode(array({', '.join(map(literal, ids))}))")

    def follow(self) -> None:
        """Gives the quarantine the columns that its table has by now."""
        follow(self._target, self.table, self._tables)

    def _append(self, frame: DataFrame, attributes: Mapping[str, object]) -> None:
        self.follow()
        self._append_rows(self._target, frame, attributes)

    def _get_attributes(self) -> dict[str, object]:
        return {TABLE_VERSION: self._tables.own.pin().base_version}

    def confirm(self, attempt: str, table_version: int) -> None:
        """Follows the target's commit. If this fails, the next write confirms the attempt from the target's log."""
        if attempt in self._written:
            with suppress(EnforcerError, *SPARK_ERRORS):
                if attempt in self._erasing:
                    self.recover()
                else:
                    self._append(
                        _entries("committed", self._listed([attempt])),
                        {TABLE_VERSION: table_version, CONFIRMS: attempt},
                    )

    def recover(self) -> State:
        """Bring the quarantine up to date with its table: follow a RESTORE, confirm attempts and finish erasures."""
        version, owner, rewind = self._pin_with_owner()
        if rewind:
            self._rewind(rewind)
            version, owner = self.table.pin(), self._tables.own.pin()
        state = read_state(version, owner)
        if unconfirmed := [attempt.id for attempt in state.attempts if attempt.counts and not attempt.is_confirmed]:
            self._append(_entries("committed", self._listed(unconfirmed)), self._get_attributes())
        if state.erasing:
            self._erase(state, state.erasing)
        return state

    def _rewind(self, rewind: Rewind) -> None:
        if (version := rewind.version) is not None:
            with suppress(*SPARK_ERRORS):  # VACUUM has removed that version
                self.change(lambda command: command.restore(version), {})
        # Last, because the version in its metadata marks the rewind as complete.
        self.change(lambda command: command.delete(of_attempts(rewind.undone_runs)))

    def tidy(self) -> None:
        """Removes what was consumed or never committed. The caller holds the target's lock."""
        state = self.recover()
        waiting = {attempt.id for attempt in state.waiting}
        # Only on local disk does the lock show that no other attempt is under way.
        alone = local_path(self._tables.own.root) is not None
        over = [
            each.id
            for each in state.attempts
            if each.id not in waiting and (each.counts or alone or each.age > _SECONDS_UNTIL_ABANDONED)
        ]
        if over:
            self._delete(of_attempts(over))

    def _mark_covered_rows(self, mode: Mode, plan: Plan, replayed: ReplayedRows | None) -> DataFrame | None:
        """Return the marks of the rows that the write removes from the quarantine; None if there are none."""
        self.covered_row_count = 0
        if not plan.only_removes and not may_cover_rows(mode, plan):
            return None
        version = self.table.pin()
        self._marked_at = version.number
        if (rows := self._read_marked_rows(version)) is None:
            return None
        consumed = replayed.attempt_ids if replayed else ()
        state = read_state(version, self._tables.own.pin())
        # Each would make every later read of the state search the table's log for its commit.
        if abandoned := [each.id for each in state.attempts if not each.counts and each.age > _SECONDS_UNTIL_ABANDONED]:
            self._delete(of_attempts(abandoned))
        pending = [attempt for attempt in state.waiting if attempt.id not in consumed]
        is_pending = of_attempts([attempt.id for attempt in pending])
        # A delete also removes the copies that no longer count, and those of a write that has yet to commit.
        candidates = rows.frame if plan.only_removes else rows.frame.where(is_pending)
        with self._work.sized_for(rows.count):
            covered = select_covered_rows(candidates, pending, mode, plan)
            covered = self._work.materialize(covered.selectExpr(_MARK, f"{is_pending} AS is_pending"))
            ((total, self.covered_row_count),) = covered.selectExpr("count(1)", "count_if(is_pending)").collect()
        return covered.select(_MARK) if total else None

    def _marks(self, state: State, erasing: Collection[str], spark: SparkSession) -> DataFrame:
        entries = self.table.read(spark, state.version.number).where(f"{ENTRY} = 'erases' AND {of_attempts(erasing)}")
        return entries.selectExpr(f"{SUBJECT} AS {_MARK}").distinct()

    def _erase(self, state: State, erasing: Collection[str]) -> None:
        """Removes the rows that these attempts marked, and the marks."""
        assert state.version.layout is not None
        marks = self._marks(state, erasing, self._work.spark).selectExpr(_MARK, f"'delete' AS {ACTION}")
        on = f"CASE WHEN {ENTRY} = 'erases' THEN {SUBJECT} ELSE {_mark(state.version.layout)} END = {_MARK}"
        self.change(lambda command: command.merge(Merging(Rows(marks, 0, 0), on), ()))

    def discard(self, where: str) -> int:
        """Removes the waiting rows that match, and counts them."""
        condition = compile_filter(where, "where", self._target.rules.contract.row_type, self._owner.timezone).sql
        with self._tables.locked():
            waiting = [attempt.id for attempt in self.recover().waiting]
            removed = self._delete(f"{ENTRY} = 'row' AND {of_attempts(waiting)} AND ({condition})") if waiting else 0
            self.tidy()
        return removed

    def _delete(self, condition: str) -> int:
        self.follow()
        return self.change(lambda command: command.delete(condition, concealed(condition, self._target.rules.contract)))

    def change(self, change: Callable[[Command], object], attributes: Mapping[str, object] | None = None) -> int:
        """Runs a command until it lands, and counts the rows that it deleted."""
        attributes = self._get_attributes() if attributes is None else attributes
        with locked(self.table.root):
            for _ in attempts(self._target.location):
                command = Command(
                    self.table.pin(), Stamp(None, attributes=attributes), self._target.rules.contract.pii_columns
                )
                with suppress(Conflict):
                    change(command)
                    return command.rows_deleted
        raise AssertionError("attempts() raises when it ends")


def _mark(layout: Layout) -> str:
    """SQL that tells a row from all others but its copies."""
    return fingerprint(name for name, _ in layout.row_type.fields)


def _entries(entry: str, ids: DataFrame, attempt: str | None = None, base: str = "CAST(NULL AS BIGINT)") -> DataFrame:
    subject = [f"{literal(attempt)} AS {ATTEMPT}", f"id AS {SUBJECT}"] if attempt else [f"id AS {ATTEMPT}"]
    return ids.toDF("id").selectExpr(
        *subject, f"'{entry}' AS {ENTRY}", f"{base} AS {BASE}", f"{now()} AS {QUARANTINED_AT}"
    )
