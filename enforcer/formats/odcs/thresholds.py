"""Parse the condition that a quality rule imposes on its measured value."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from enforcer.contract.model import BOUNDS, Tolerance
from enforcer.formats.odcs.sections import Section
from enforcer.rules.quoting import literal

OPERATORS = {
    "mustBe": "=",
    "mustNotBe": "<>",
    "mustBeGreaterThan": ">",
    "mustBeGreaterOrEqualTo": ">=",
    "mustBeLessThan": "<",
    "mustBeLessOrEqualTo": "<=",
}
_LEGACY_OPERATORS = {"mustBeGreaterThanOrEqualTo": ">=", "mustBeLessThanOrEqualTo": "<="}
_RANGE_KEYS = ("mustBeBetween", "mustNotBeBetween")
OPERATOR_KEYS = (*OPERATORS, *_LEGACY_OPERATORS, *_RANGE_KEYS)
_BOUND_KEYS_BY_OPERATOR = {
    ">=": ["min"],
    "<=": ["max"],
    ">": ["exclusive_min"],
    "<": ["exclusive_max"],
    "=": ["min", "max"],
}
_NUMBER = re.compile(r"[+-]?(\d{1,38}\.?\d*|\.\d+)([eE][+-]?\d\d?)?", re.ASCII)

Comparison = tuple[str, str]  # an operator and a SQL literal


@dataclass(frozen=True)
class Threshold:
    comparisons: tuple[Comparison, ...]  # combined with AND
    outside: tuple[Comparison, ...] = ()  # combined with OR, as one further conjunct
    in_percent: bool = False

    def to_sql(self, value: str) -> str:
        disjunction = " OR ".join(f"{value} {operator} {bound}" for operator, bound in self.outside)
        conjuncts = [f"{value} {operator} {bound}" for operator, bound in self.comparisons]
        if not conjuncts:
            return disjunction
        if disjunction:
            conjuncts.append(f"({disjunction})")
        return " AND ".join(conjuncts)

    @property
    def is_numeric(self) -> bool:
        return all(_NUMBER.fullmatch(bound) for _, bound in self.comparisons)

    @property
    def bounds(self) -> tuple[tuple[str, str], ...]:
        """The equivalent `Metric` bounds, or an empty tuple if the threshold is not a range."""
        bounds = [
            (key, bound) for operator, bound in self.comparisons for key in _BOUND_KEYS_BY_OPERATOR.get(operator, [""])
        ]
        if self.outside or not self.is_numeric or "" in dict(bounds) or len(dict(bounds)) < len(bounds):
            return ()
        return tuple(sorted(bounds, key=lambda pair: BOUNDS.index(pair[0])))

    @property
    def tolerance(self) -> Tolerance | None:
        """The tolerated violations, or None unless the threshold is only an upper bound."""
        bounds = {key: Decimal(bound) for key, bound in self.bounds}
        if bounds.pop("min", 0) > 0 or len(bounds) != 1:
            return None
        ((key, maximum),) = bounds.items()
        if self.in_percent:
            return Tolerance(maximum / 100, True) if key == "max" and 0 <= maximum <= 100 else None
        row_count = {"max": math.floor(maximum), "exclusive_max": math.ceil(maximum) - 1}.get(key, -1)
        return Tolerance(Decimal(row_count), False) if 0 <= row_count < 10**18 else None


def read_threshold(rule: Section, *, is_between_inclusive: bool, counts_violations: bool = False) -> Threshold:
    """Read the comparison operators of `rule`. Raise ValueError if they are missing or invalid."""
    in_percent = rule.get_keyword("unit") in ("percent", "percentage", "%")
    comparisons, outside = [], []
    for key, operator in (OPERATORS | _LEGACY_OPERATORS).items():
        if (text := rule.get_text(key)) is not None:
            in_percent |= text.endswith("%")
            if operator not in ("=", "<>") or _NUMBER.fullmatch(_strip_number_formatting(text)):
                value = _to_numeric_literal(text, key)
            elif text.lower() in ("true", "false"):
                value = text.lower()
            else:
                value = literal(text)
            comparisons.append((operator, value))
    for key in _RANGE_KEYS:
        if key not in rule:
            continue
        endpoints = sorted((_to_numeric_literal(text or "", key) for text in rule.get_texts(key)), key=Decimal)
        if len(endpoints) != 2:
            raise ValueError(f'"{key}" requires two numbers.')
        if key == "mustNotBeBetween":
            outside = list(zip(("<", ">") if is_between_inclusive else ("<=", ">="), endpoints, strict=True))
        else:
            # A range of 0 to 5 violations is not meant to reject data that has none.
            includes_minimum = is_between_inclusive or (counts_violations and not Decimal(endpoints[0]))
            comparisons += [
                (">=" if includes_minimum else ">", endpoints[0]),
                ("<=" if is_between_inclusive else "<", endpoints[1]),
            ]
    if not (comparisons or outside):
        if not counts_violations or any(key.startswith("must") for key in rule):
            raise ValueError('the rule has no known operator, such as "mustBe".')
        comparisons = [("=", "0")]
    return Threshold(tuple(comparisons), tuple(outside), in_percent)


def parse_number(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def build_comparison_sql(query: str, condition: str) -> str:
    """Return SQL that selects the value of `query` if it violates `condition`. NULL (a mean of no rows) passes."""
    return f"SELECT value FROM ({query}) AS measured(value) WHERE NOT ({condition})"


def _strip_number_formatting(text: str) -> str:
    return text.rstrip("% ").replace("_", "")


def _to_numeric_literal(text: str, key: str) -> str:
    if not _NUMBER.fullmatch(_strip_number_formatting(text)):
        raise ValueError(f'"{key}" requires a number, got "{text}".')
    return format(Decimal(_strip_number_formatting(text)), "f")
