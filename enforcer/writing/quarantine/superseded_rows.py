"""A waiting row remembers the stored row with its key, so that a replay never overwrites newer data."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.keyed import join_keys, key_names, keys_of
from enforcer.rules.model import RuleSet
from enforcer.rules.quoting import accessor, all_of
from enforcer.storage.rows import Rows, hinted
from enforcer.storage.version import Layout, Version
from enforcer.writing.modes.base import Mode, fingerprint
from enforcer.writing.modes.merge import Merge
from enforcer.writing.preparing import Prepared
from enforcer.writing.quarantine.columns import NO_ROW, OVERTAKEN, QUARANTINED_AT, SEEN
from enforcer.writing.sequences import SequenceStore

_NOW = "_enforcer_now"
_IS_UNCHANGED = f"contains(coalesce({SEEN}, '{NO_ROW}'), coalesce({_NOW}, '{NO_ROW}'))"


def stored_fingerprint(layout: Layout) -> str:
    """SQL for what SEEN remembers of a stored row. It does not depend on which columns a contract declares."""
    return fingerprint(name for name, _ in layout.row_type.fields if not layout.is_identity(name))


def with_seen(invalid_rows: Rows, prepared: Prepared, mode: Mode) -> DataFrame:
    version = prepared.view.table
    with version.table.work.sized_for(invalid_rows.count):
        return version.table.work.materialize(
            _beside_current(invalid_rows, _list_resulting_rows(prepared), mode.rules, version.layout, SEEN)
        )


def _list_resulting_rows(prepared: Prepared) -> list[Rows]:
    outcome = prepared.plan.outcome
    return [rows for rows in (outcome.incoming, outcome.kept(None)) if rows]


def _beside_stored(rows: Rows, rules: RuleSet, version: Version) -> DataFrame:
    stored = version.rows()
    return _beside_current(rows, [stored] if stored else [], rules, version.layout, _NOW)


def extend_seen(later_rows: Rows, prepared: Prepared, rules: RuleSet) -> DataFrame:
    """Return those of `later_rows` whose key a replay of earlier rows changes, with a SEEN that expects the change."""
    version = prepared.view.table
    current = replace(later_rows, frame=_beside_stored(later_rows, rules, version).where(_IS_UNCHANGED))
    frame = _beside_current(current, _list_resulting_rows(prepared), rules, version.layout, "_enforcer_after")
    seen = f"concat(coalesce({SEEN}, '{NO_ROW}'), ' ', coalesce(_enforcer_after, '{NO_ROW}'))"
    return frame.where(f"NOT _enforcer_after <=> {_NOW}").withColumn(SEEN, expr(seen))


def not_overtaken(rows: Rows, mode: Mode, version: Version) -> DataFrame:
    """Without the rows whose key has had newer data since, in the table or in the quarantine."""
    work, key = version.table.work, mode.rules.keys[0].key
    frame = _beside_stored(rows, mode.rules, version)
    if mode.is_ordered:  # the mode will compare sequences, but a row that was deleted without one has none
        keep = f"contains(coalesce({SEEN}, '{NO_ROW}'), '{NO_ROW}') OR {_NOW} IS NOT NULL"
    elif isinstance(mode, Merge) and mode.sequence_by:
        keep = _IS_UNCHANGED
    else:
        latest = f"{QUARANTINED_AT} = max({QUARANTINED_AT}) OVER (PARTITION BY {', '.join(map(accessor, key))})"
        has_key = all_of(f"{accessor(path)} IS NOT NULL" for path in key)
        keep = f"{_IS_UNCHANGED} AND ({latest} OR NOT ({has_key}))"
    if isinstance(mode, Merge) and mode.sequence_key:
        # Where the table has kept the key's sequence, the merge itself decides.
        key_hash = mode.sequence_key.build_key_hash(key)
        entries = SequenceStore(version).find_entries(rows.frame.selectExpr(f"{key_hash} AS key_hash"), rows.count)
        if entries is not None:
            entries = entries.selectExpr("key_hash AS _enforcer_key_hash", "is_deleted AS _enforcer_was_deleted")
            frame = frame.join(hinted(entries, rows.count), expr(f"{key_hash} = _enforcer_key_hash"), "left")
            has_entry = "_enforcer_key_hash IS NOT NULL"
            keep = f"({keep}) OR ({has_entry} AND (_enforcer_was_deleted OR {_NOW} IS NOT NULL))"
    keep = f"({keep}) AND NOT {SEEN} <=> '{OVERTAKEN}'"
    with work.sized_for(rows.count):
        return work.materialize(frame.selectExpr("*", f"{keep} AS _enforcer_keep").where("_enforcer_keep"))


def _beside_current(rows: Rows, stored: Sequence[Rows], rules: RuleSet, layout: Layout | None, name: str) -> DataFrame:
    """The rows, each with the fingerprint of the current stored row that has its key, if there is one."""
    key = rules.keys[0].key
    seen = stored_fingerprint(layout) if layout else fingerprint(each.column for each in rules.contract.columns)
    found = keys_of(rows.frame.limit(0).withColumn(name, expr("CAST(NULL AS STRING)")), key, name)
    for part in stored:
        current = part.frame.where(rules.current or "true")
        matched = join_keys(current, key, keys_of(rows.frame, key), rows.count, "left_semi")
        found = found.union(keys_of(matched, key, seen))
    found = found.groupBy(*key_names(key)).agg(expr(f"max({name}) AS {name}"))
    return join_keys(rows.frame, key, found, rows.count, "left")
