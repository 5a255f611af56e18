"""Primary and unique keys. Large batches are screened cheaply, and every hit is confirmed exactly."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql.functions import broadcast, expr

from enforcer.audit.keyed import COPIES, join_keys, key_names, keys_of
from enforcer.contract.paths import Path
from enforcer.contract.types import INTEGER_BITS
from enforcer.rules.model import KeyRule
from enforcer.storage.rows import BROADCAST_ROWS, Rows

_SCREEN_FROM_ROWS = 100_000
_MOST_SUSPECTS = 200_000
# Lists of hashes cannot spill, so larger jobs group in the ordinary way.
_MOST_LISTED_PER_TASK = 4_000_000
_MOST_LISTED = 50_000_000
_CODE = "_enforcer_code"


def how_often(number: str) -> str:
    return f"CASE WHEN {number} = 2 THEN 'twice' ELSE concat(format_number({number}, 0), ' times') END"


def remark(holder: str) -> str:
    """SQL for what is wrong with a key that `duplicates` found among the rows of "this batch" or "the table"."""
    copies = how_often(COPIES)
    return f"CASE WHEN _enforcer_stored > 0 THEN 'already in the table' ELSE concat({copies}, ' in {holder}') END"


def duplicates(rule: KeyRule, incoming: Rows, stored: Rows | None) -> DataFrame | None:
    """Each incoming key that another row has too, with its number of incoming rows. None if there is none."""
    names = key_names(rule.key)
    hashed = f"xxhash64({', '.join(names)})"
    new = keys_of(incoming.frame, rule.key)
    old = keys_of(stored.frame, rule.key) if stored else None
    sizes = [incoming]
    if old and incoming.count <= BROADCAST_ROWS:
        old = _among(old, hashed, new.selectExpr(f"{hashed} AS {_CODE}"))
    elif stored:
        sizes.append(stored)
    both = new.selectExpr("*", "1 AS _enforcer_new")
    both = both.union(old.selectExpr("*", "0")) if old else both
    if incoming.count >= _SCREEN_FROM_ROWS:
        code, suspects = _dense_screen(both) if _is_dense(rule, incoming) else _hash_screen(both, hashed, sizes)
        found = [value for (value,) in suspects.take(_MOST_SUSPECTS + 1)]
        if not found:
            return None
        if len(found) <= _MOST_SUSPECTS:
            listed = f"explode(split('{','.join(map(str, found))}', ',')) AS text"
            codes = (
                both.sparkSession.range(0, 1, 1, 1).selectExpr(listed).selectExpr(f"CAST(text AS BIGINT) AS {_CODE}")
            )
            both = _among(both, code, codes)
    counted = both.groupBy(*names).agg(
        expr(f"sum(_enforcer_new) AS {COPIES}"), expr("sum(1 - _enforcer_new) AS _enforcer_stored")
    )
    return counted.where(f"{COPIES} > 0 AND {COPIES} + _enforcer_stored > 1")


def share_a_key(one: Rows, key: Sequence[Path], other: Rows, others_key: Sequence[Path]) -> bool:
    if one.count < other.count:
        return share_a_key(other, others_key, one, key)
    return not join_keys(one.frame, key, keys_of(other.frame, others_key), other.count, "left_semi").isEmpty()


def _among(keys: DataFrame, code: str, codes: DataFrame) -> DataFrame:
    return keys.join(broadcast(codes), expr(f"{code} = {_CODE}"), "left_semi")


def _is_dense(rule: KeyRule, incoming: Rows) -> bool:
    span = incoming.spans.get(rule.columns[0].lower()) if len(rule.key) == 1 else None
    return bool(span and span.type.name in INTEGER_BITS and span.high - span.low < 8 * incoming.count)


def _dense_screen(keys: DataFrame) -> tuple[str, DataFrame]:
    """Sets a bit for each integer, 64 to a word. A word with fewer bits than rows holds a duplicate."""
    key = "CAST(_enforcer_key0 AS BIGINT)"
    bit = f"shiftleft(1L, CAST({key} & 63 AS INT))"
    words = keys.groupBy(expr(f"shiftright({key}, 6) AS word")).agg(
        expr(f"bit_or({bit}) AS seen"), expr(f"bit_or({bit}) ^ bit_xor({bit}) AS even"), expr("count(1) AS total")
    )
    # If pairs account for all the surplus, no other bit of the word repeats.
    suspects = "CASE WHEN bit_count(seen) + bit_count(even) = total THEN even ELSE seen END AS suspects"
    bits = words.where("bit_count(seen) < total").selectExpr("word", suspects, "explode(sequence(0, 63)) AS bit")
    return key, bits.where("getbit(suspects, bit) = 1").selectExpr("shiftleft(word, 6) + bit")


def _hash_screen(keys: DataFrame, hashed: str, sizes: list[Rows]) -> tuple[str, DataFrame]:
    """Finds hashes that repeat. Shuffling them in lists costs less than shuffling them as rows."""
    codes = keys.selectExpr(f"{hashed} AS code")
    total = sum(rows.count for rows in sizes)
    if total > _MOST_LISTED or max(rows.per_task for rows in sizes) > _MOST_LISTED_PER_TASK:
        return hashed, codes.groupBy("code").count().where("count > 1").select("code")
    lists = codes.groupBy(expr("code & 1023")).agg(expr("collect_list(code) AS codes"))
    ordered = lists.where("size(array_distinct(codes)) < size(codes)").selectExpr(
        "explode(array(sort_array(codes))) AS codes"
    )
    return hashed, ordered.selectExpr("explode(array_distinct(filter(codes, (code, n) -> code = get(codes, n + 1))))")
