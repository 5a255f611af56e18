"""Select the quarantined rows that a delete or an overwrite covers, so that no replay brings them back."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.keyed import join_keys, keys_of
from enforcer.rules.quoting import all_of, any_of, literal
from enforcer.sources.source import ABSENT, MALFORMED, ORIGINAL
from enforcer.storage.commands import ACTION
from enforcer.writing.modes.append import Overwrite
from enforcer.writing.modes.base import Mode, Plan
from enforcer.writing.modes.delete import DeleteWhere
from enforcer.writing.modes.filters import RowFilter
from enforcer.writing.modes.merge import Merge
from enforcer.writing.quarantine.attempts import Attempt, of_attempts
from enforcer.writing.quarantine.columns import MODE, QUARANTINED_AT
from enforcer.writing.quarantine.entries import RECORD_FAULTS


def may_cover_rows(mode: Mode, plan: Plan) -> bool:
    return isinstance(mode, Overwrite | DeleteWhere) or (isinstance(mode, Merge) and plan.counts["rows_deleted"] > 0)


def select_covered_rows(rows: DataFrame, pending: Sequence[Attempt], mode: Mode, plan: Plan) -> DataFrame:
    """Return those of the quarantine's `rows` that the write of `plan` removes."""
    if isinstance(mode, DeleteWhere):
        return rows.where(_build_certain_match(mode.row_filter))
    if isinstance(mode, Overwrite):
        return _select_overwritten(rows, pending, mode, plan)
    assert isinstance(mode, Merge)
    return _select_deleted_keys(rows, pending, mode, plan)


def _build_certain_match(row_filter: RowFilter) -> str:
    """A value that did not convert, or that a partial change did not mention, is unknown and not NULL."""

    def build_is_known(column: str) -> str:
        faults = (f"map_contains_key({ORIGINAL}, {literal(key)})" for key in (column, RECORD_FAULTS[MALFORMED]))
        is_change = f"get_json_object({MODE}, '$.mode') IN ('merge', 'delete')"
        is_absent = f"{is_change} AND array_contains({ABSENT}, {literal(column.lower())})"
        return f"NOT coalesce({any_of([*faults, is_absent])}, false)"

    return any_of(all_of([sql, *map(build_is_known, columns)]) for sql, columns in row_filter.disjuncts)


def _select_overwritten(rows: DataFrame, pending: Sequence[Attempt], mode: Overwrite, plan: Plan) -> DataFrame:
    """An overwrite replaces the rows that earlier overwrites quarantined in its region."""
    overwrites = {attempt.id: attempt.spec or {} for attempt in pending if attempt.mode_name == mode.name}
    assert plan.region is not None
    repeated = [id_ for id_, spec in overwrites.items() if mode.repeats(spec)]
    return rows.where(
        f"{of_attempts(repeated)} OR ({of_attempts(overwrites)} AND ({_build_certain_match(plan.region)}))"
    )


def _select_deleted_keys(rows: DataFrame, pending: Sequence[Attempt], mode: Merge, plan: Plan) -> DataFrame:
    """A delete by key removes the rows of its key that precede it."""
    assert plan.decided is not None
    deletes, precedes, values = plan.decided.frame.where(f"{ACTION} = 'delete'"), [], []
    if QUARANTINED_AT in deletes.columns:  # the delete is itself being replayed
        values.append(f"{QUARANTINED_AT} AS _enforcer_deleted_at")
        precedes.append(f"{QUARANTINED_AT} < _enforcer_deleted_at")
    if mode.sequence_key:
        # The replay of a sequenced change compares it with the delete's sequence, which the table keeps for it.
        rows = rows.where(of_attempts([attempt.id for attempt in pending if not attempt.is_sequenced]))
        if mode.is_ordered:
            values.append(f"{mode.sequence_key.build_value()} AS _enforcer_deleted_sequence")
            precedes.append(f"NOT coalesce({mode.sequence_key.build_value()} > _enforcer_deleted_sequence, false)")
    key = plan.outcome.settled_key
    return join_keys(rows, key, keys_of(deletes, key, *values), plan.decided.count, "inner").where(
        expr(all_of(precedes))
    )
