"""Compiles a metric to an aggregate, and its bounds to a condition on that."""

import re
from dataclasses import dataclass
from decimal import Decimal

from enforcer.contract.model import Contract, Metric
from enforcer.contract.paths import resolve, show_path
from enforcer.contract.types import DOUBLE, TIMESTAMP, DataType, Scalar, parts
from enforcer.rules import clock, terms
from enforcer.rules.dialects import Dialect
from enforcer.rules.quoting import accessor, all_of
from enforcer.rules.values import typed_literal

# An aggregate reads these two names: each row's input, NULL outside `where`, and whether the row is inside.
INPUT, INSIDE = "_enforcer_input", "_enforcer_inside"
OPERATORS = {"min": ">=", "max": "<=", "exclusive_min": ">", "exclusive_max": "<"}
SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_WORDS = {"min": "at least", "max": "at most", "exclusive_min": "above", "exclusive_max": "below"}
_UNITS = "w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?"
_COUNT, _EXACT = Scalar("bigint"), Scalar("decimal", 38, 6)
_ROWS = f"count_if({INSIDE})"
_OF_ANY_TYPE = {
    "null_share": (f"try_divide({_ROWS} - count({INPUT}), {_ROWS})", DOUBLE),
    "duplicate_share": (f"try_divide(count({INPUT}) - count(DISTINCT {INPUT}), {_ROWS})", DOUBLE),
    "distinct_count": (f"count(DISTINCT {INPUT})", _COUNT),
}
_OF_NUMBERS = {
    "sum": f"try_sum({INPUT})",
    "mean": f"try_divide(try_sum({INPUT}), count({INPUT}))",
    "median": f"median({INPUT})",
    "stddev": f"stddev({INPUT})",
}


@dataclass(frozen=True)
class Measure:
    input: str
    aggregate: str
    type: DataType


def measure(metric: Metric, contract: Contract) -> Measure:
    """Raises ValueError with the reason."""
    name, counts_rows = metric.metric, metric.metric.startswith("row_count")
    if counts_rows or not metric.columns:
        if counts_rows == bool(metric.columns):
            raise ValueError(f'{name} {"takes no" if counts_rows else "needs a"} "column".')
        return Measure("NULL", _ROWS, _COUNT)
    types = [resolve(contract.row_type, path)[1] for path in metric.columns]
    values = list(map(accessor, metric.columns))
    if name in _OF_ANY_TYPE:
        if name != "null_share" and {part.family for type_ in types for part in parts(type_)} & {"map", "variant"}:
            raise ValueError(f"{name} cannot compare maps or variants.")
        whole = "true" if name == "null_share" else f"struct({', '.join(values)})"
        complete = all_of(f"{value} IS NOT NULL" for value in values)
        return Measure(f"CASE WHEN {complete} THEN {whole} END", *_OF_ANY_TYPE[name])
    (value, *more), type_ = values, types[0]
    families = {"freshness": terms.MOMENTS, "min": ("number", "text", *terms.MOMENTS)}
    if more or type_.family not in families.get("min" if name == "max" else name, ("number",)):
        raise ValueError(f"{name} cannot be taken of {', '.join(map(str, types))}.")
    assert isinstance(type_, Scalar)
    if name == "freshness":
        instant = terms.cast(terms.Term(value, type_), TIMESTAMP, Dialect(contract.timezone)).sql
        return Measure(instant, f"(unix_micros({clock.NOW}) - unix_micros(max({INPUT}))) / 1000000", DOUBLE)
    if name in ("min", "max"):
        return Measure(value, f"{name}({INPUT})", type_)
    if type_.name in ("float", "double") or name in ("median", "stddev"):
        return Measure(f"CAST({value} AS DOUBLE)", _OF_NUMBERS[name], DOUBLE)
    return Measure(f"CAST({value} AS DECIMAL(38,{type_.scale}))", _OF_NUMBERS[name], _EXACT)


def bound(metric: Metric, text: str, type_: DataType, zone: str) -> str:
    """A bound as a SQL literal."""
    if metric.metric == "freshness":
        return str(duration(text))
    if not metric.metric.endswith(("_share", "_ratio")):
        return typed_literal(text, type_, zone)
    share = Decimal(typed_literal(text.removesuffix("%").strip(), _EXACT, zone)) / (100 if "%" in text else 1)
    if metric.metric.endswith("_share") and not 0 <= share <= 1:
        raise ValueError(f'a share lies between 0 and 1, such as 0.05 or 5%, and "{text}" does not.')
    return format(share, "f")


def duration(text: str) -> Decimal:
    """In seconds."""
    piece = rf"\s*(\d+(?:\.\d+)?)\s*({_UNITS})"
    if not re.fullmatch(f"(?:{piece})+", text.strip().lower()):
        raise ValueError(f'"{text}" is not a duration, such as 90m, 36h or 7d.')
    return sum((Decimal(amount) * SECONDS[unit[0]] for amount, unit in re.findall(piece, text.lower())), Decimal())


def describe_bounds(metric: Metric) -> str:
    return " and ".join(f"{_WORDS[key]} {text}" for key, text in metric.bounds)


def describe(metric: Metric) -> str:
    columns, groups = (", ".join(map(show_path, paths)) for paths in (metric.columns, metric.group_by))
    subject = metric.metric + f" of {columns}" * bool(columns) + f" for each {groups}" * bool(groups)
    return f"{subject} is {describe_bounds(metric)}"
