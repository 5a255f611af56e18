"""Finds the types of columns that no contract gives. Text gets a narrower type only if every value survives it."""

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.contract.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    STRING,
    TIMESTAMP,
    VOID,
    DataType,
    Scalar,
    Struct,
)
from enforcer.rules.quoting import identifier, literal
from enforcer.sources.scalars import convert
from enforcer.sources.source import Source
from enforcer.storage.schemas import row_from_json

_WHOLE = r"-?(?:0|[1-9]\d*)"  # 017 and +31 are codes
_FRACTION = rf"{_WHOLE}(?:\.\d+)?"
_WIDEST_DECIMAL = Scalar("decimal", 38, 18)
_CANDIDATES = {
    BOOLEAN: "(?i:true|false)",
    BIGINT: _WHOLE,
    _WIDEST_DECIMAL: _FRACTION,
    DOUBLE: r"-?\d\.\d+[eE][+-]?\d+|" + _FRACTION,
    DATE: r"[\d/-]+",
    TIMESTAMP: ".*",
}


def column_types(source: Source, zone: str) -> Struct:
    given = [
        (name, type_)
        for name, type_ in row_from_json(source.frame.schema.jsonValue()).fields
        if name not in source.helpers
    ]
    texts = [name for name, _ in given if name in source.text_columns and name not in source.parsed_types]
    known = _of_texts(source.frame, texts, zone, _CANDIDATES)
    # JSON has numbers of its own, but no dates.
    quoted = [name for name, type_ in source.parsed_types.items() if type_ == STRING]
    known |= source.parsed_types
    known |= _of_texts(
        source.frame, quoted, zone, {type_: _CANDIDATES[type_] for type_ in (DATE, TIMESTAMP)}, blank="false"
    )
    return Struct(tuple((name, known.get(name, STRING if type_ == VOID else type_)) for name, type_ in given))


def _of_texts(
    frame: DataFrame, names: list[str], zone: str, candidates: dict[Scalar, str], blank: str = "true"
) -> dict[str, DataType]:
    """`blank` says whether blank text stands for NULL."""
    if not names:
        return {}
    # One row for each value, so that the query does not grow with the number of columns.
    cells = frame.selectExpr(f"posexplode(array({', '.join(map(identifier, names))})) AS (place, text)")
    cells = cells.where(f"text IS NOT NULL AND NOT ({blank} AND trim(text) = '')")
    fits = [
        f"every(CASE WHEN trim(text) RLIKE {literal(f'^(?:{pattern})$')} "
        f"THEN {convert('text', STRING, type_, zone)} END IS NOT NULL)"
        for type_, pattern in candidates.items()
    ]
    digits = [
        f"max(length(regexp_extract(text, {literal(pattern)}, 1)))" for pattern in (r"(\d*)(\.|\s*$)", r"\.(\d*)")
    ]
    found: dict[str, DataType] = {}
    for place, whole, scale, *verdicts in cells.groupBy("place").agg(*map(expr, [*digits, *fits])).collect():
        type_ = next((each for each, holds in zip(candidates, verdicts, strict=True) if holds), STRING)
        if type_ == _WIDEST_DECIMAL:
            type_ = Scalar("decimal", 18 if whole + scale <= 15 else 38, min(scale, _WIDEST_DECIMAL.scale))
        found[names[place]] = STRING if type_ == DOUBLE and not scale else type_  # a long number is a code
    return found
