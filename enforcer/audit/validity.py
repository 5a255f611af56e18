"""Find the versions of a key in a snapshot table whose validity ranges overlap."""

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.keyed import join_keys, keys_of
from enforcer.contract.model import VALID_FROM, VALID_TO
from enforcer.rules.model import ValidityRule
from enforcer.rules.quoting import accessor, all_of, identifier
from enforcer.storage.rows import Rows

_IS_INCOMING, _START, _END = "_enforcer_is_incoming", "_enforcer_start", "_enforcer_end"
_ROW = "_enforcer_tiebreaker"


def find_overlapping_versions(rule: ValidityRule, incoming: Rows, stored: Rows | None) -> DataFrame:
    """Return the `rule.columns` of each incoming row whose half-open range overlaps that of another row of its key.

    Two open ranges are left to the primary key, which reports them as duplicates.
    """
    columns = list(map(identifier, rule.columns))
    versions = incoming.frame.selectExpr(*columns, f"true AS {_IS_INCOMING}")
    if stored:
        same_keys = join_keys(stored.frame, rule.key, keys_of(incoming.frame, rule.key), incoming.count, "left_semi")
        versions = versions.union(same_keys.selectExpr(*columns, "false"))
    key = list(map(accessor, rule.key))
    bounds = {_START: f"unix_micros({VALID_FROM})", _END: f"coalesce(unix_micros({VALID_TO}), {2**63 - 1}L)"}
    bounds[_ROW] = "monotonically_increasing_id()"
    versions = versions.withColumns({name: expr(sql) for name, sql in bounds.items()})
    versions = versions.where(all_of([f"{_START} < {_END}", *(f"{part} IS NOT NULL" for part in key)]))
    partition, preceding = f"PARTITION BY {', '.join(key)}", "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    before = f"OVER ({partition} ORDER BY {_START}, {_ROW} {preceding})"
    # Descending, because Spark evaluates a frame that ends at UNBOUNDED FOLLOWING in quadratic time.
    after = f"OVER ({partition} ORDER BY {_START} DESC, {_ROW} DESC {preceding})"
    is_closed = f"{VALID_TO} IS NOT NULL"
    overlaps_any = f"max({_END}) {before} > {_START} OR min({_START}) {after} < {_END}"
    overlaps_closed = (
        f"max(CASE WHEN {is_closed} THEN {_END} END) {before} > {_START} "
        f"OR min(CASE WHEN {is_closed} THEN {_START} END) {after} < {_END}"
    )
    overlaps = f"CASE WHEN {is_closed} THEN {overlaps_any} ELSE {overlaps_closed} END AS _enforcer_overlaps"
    return versions.selectExpr("*", overlaps).where(f"{_IS_INCOMING} AND _enforcer_overlaps").selectExpr(*columns)
