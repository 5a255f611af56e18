"""Foreign keys. Only the smaller side is ever broadcast, and only if it is small."""

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.functions import broadcast, expr

from enforcer.audit.keyed import COPIES, key_names, keys_of
from enforcer.contract.paths import Path
from enforcer.storage.rows import BROADCAST_ROWS, Rows


def counted(keys: DataFrame) -> DataFrame:
    return keys.groupBy(*keys.columns).agg(expr(f"count(1) AS {COPIES}"))


def orphans(keys: DataFrame, count: int, parents: Sequence[Rows], to: Sequence[Path]) -> DataFrame:
    """Of at most `count` keys, each that none of the parent's rows has, with its number of copies."""
    if not parents:
        return counted(keys)
    names = key_names(to)
    known = reduce(lambda one, other: one.union(other), (keys_of(rows.frame, to) for rows in parents))
    if sum(rows.count for rows in parents) > BROADCAST_ROWS:
        if count > BROADCAST_ROWS:
            return counted(keys).join(known, names, "left_anti")
        known = known.join(broadcast(keys), names, "left_semi").distinct()
    return counted(keys.join(broadcast(known), names, "left_anti"))
