"""Counts offending rows and keeps a few, with personal data left out before it leaves Spark."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.contract.types import DataType
from enforcer.reporting.report import HIDDEN, MAX_SAMPLES
from enforcer.rules.quoting import literal
from enforcer.sources.scalars import as_text

_SAMPLED_PER_TASK = 1000
_SAMPLE_WIDTH = 200


@dataclass(frozen=True)
class Tally:
    rows: int
    samples: list[dict[str, Any]]


def shown(value: str, type_: DataType, zone: str, *, private: bool) -> str:
    """SQL for a value as a sample holds it: a JSON number or boolean where that is exact, else text."""
    if private:
        return f"CASE WHEN {value} IS NOT NULL THEN {literal(HIDDEN)} END"
    if type_.family == "boolean" or (type_.family == "number" and type_.name != "decimal"):
        return value
    text = as_text(value, type_, zone)
    return f"replace({text}, '.000000', '')" if type_.family == "timestamp" else f"left({text}, {_SAMPLE_WIDTH})"


def sample(values: Mapping[str, str]) -> str:
    members = ", ".join(f"{literal(name)}, {sql}" for name, sql in values.items())
    return f"to_json(named_struct({members}), map('ignoreNullFields', 'false'))" if values else "'{}'"


def tally(offenders: DataFrame, sample_sql: str, *, group: str = "0", weight: str = "1") -> dict[int, Tally]:
    """By group. Only each task's first offenders are rendered, so memory does not grow with their number."""
    numbered = offenders.selectExpr("*", "monotonically_increasing_id() & 8589934591 AS _enforcer_number")
    sampled = numbered.selectExpr(
        f"{group} AS id",
        f"{weight} AS weight",
        f"CASE WHEN _enforcer_number < {_SAMPLED_PER_TASK} THEN {sample_sql} END AS sample",
    )
    totals = sampled.groupBy("id").agg(expr("sum(weight)"), expr(f"slice(collect_list(sample), 1, {MAX_SAMPLES})"))
    return {
        id_: Tally(rows, list(map(json.loads, sorted(samples, key=_natural))))
        for id_, rows, samples in totals.collect()
    }


def _natural(text: str) -> tuple[int, str]:
    """Puts id 9 before id 10."""
    first = re.match(r'.*?":(\d*)', text)
    return len(first[1]) if first else 0, text
