"""Reads the numbers, intervals and type names in an expression. Each raises ValueError with the reason."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from enforcer.contract.types import BIGINT, DOUBLE, DataType, parse_type
from enforcer.rules import clock, terms
from enforcer.rules.terms import Term

_CAST_TARGETS = re.compile(
    "TEXT|BOOLEAN|(TINY|SMALL|BIG)?INT|FLOAT|DOUBLE|DATE|TIMESTAMP.*|(VAR)?BINARY|ARRAY|MAP|STRUCT"
)


def cast_target(node: exp.DataType) -> DataType:
    if node.this.name == "DECIMAL" and not node.expressions:
        raise ValueError("a bare DECIMAL has no fraction. Give it its size, such as DECIMAL(18,4).")
    if node.this.name != "DECIMAL" and not _CAST_TARGETS.fullmatch(node.this.name):
        raise ValueError(f"Spark has no type {node.sql()} to cast to.")
    return parse_type(node.sql("spark"))


def number(text: str) -> Term:
    type_ = DOUBLE if "e" in text.lower() else terms.DECIMAL if "." in text else BIGINT
    return replace(terms.typed(text, type_, "UTC"), number=text)


def interval(text: str) -> Term:
    piece = r"\s*([+-]?\d+(?:\.\d+)?)\s+(year|month|week|day|hour|minute|second|millisecond)s?\s*"
    if not re.fullmatch(f"(?:{piece})+", text.lower()):
        raise ValueError(f'write an interval as INTERVAL 3 DAYS, not "{text.strip()}".')
    amounts = [(Decimal(amount), unit) for amount, unit in re.findall(piece, text.lower())]

    def total(sizes: Mapping[str, int]) -> Decimal:
        return sum((amount * sizes.get(unit, 0) for amount, unit in amounts), Decimal())

    months, days, micros = total({"year": 12, "month": 1}), total({"week": 7, "day": 1}), total(clock.MICROSECONDS)
    if any(amount % 1 for amount in (months, days, micros)) or (months and (days or micros)):
        raise ValueError("an interval holds whole months, or else whole days and a time.")
    if months:
        return Term(f"INTERVAL '{int(months)}' MONTH", terms.INTERVAL)
    seconds = format(days * 86_400 + micros / 1_000_000, "f")
    sql = f"INTERVAL '{seconds}' SECOND" if micros else f"INTERVAL '{int(days)}' DAY"
    return Term(sql, terms.INTERVAL, exact=(int(days), int(micros)))
