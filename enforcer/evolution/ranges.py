"""Value ranges of a field under its limits: emptiness, and implication of another limit.

All checks are conservative: an undecided case counts as "not proved".
"""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_CEILING, Context, Decimal, localcontext
from typing import NamedTuple

from enforcer.contract.model import BOUNDS, LENGTHS
from enforcer.contract.types import ANY, DOUBLE, INTEGER_RANGES, DataType, Scalar
from enforcer.rules.patterns import FORMATS, java_pattern
from enforcer.rules.values import typed_literal
from enforcer.samples.bounded_search import search_with_timeout

Value = Decimal | str  # dates (days), timestamps (microseconds) and booleans are numbers too
_EXACT_CONTEXT = Context(prec=2000)  # exact for any number that a contract may contain
_INFINITY = Decimal("Infinity")
_ONE = Decimal(1)
_CANONICAL_NUMBER = re.compile(r"(?!-0$)-?(0|[1-9]\d*)(\.\d*[1-9])?", re.ASCII)


class Predicate(NamedTuple):
    """A limit whose values are comparable, so that `0` equals `0.0`. A format is stored as its pattern."""

    key: str
    values: frozenset[Value]


def build_predicate(key: str, texts: Iterable[str], type_: DataType, time_zone: str) -> Predicate:
    """Parse the limit `key` with values `texts`. Raise ValueError if it is invalid for `type_`."""
    if key in ("pattern", "format"):
        if key == "format":
            texts = [FORMATS.get(name.lower(), name) for name in texts]
        return Predicate("pattern", frozenset(texts))
    if key == "enum" and type_.family != "text":
        texts = [text for text in texts if text.lower() not in ("null", "~")]  # NULL passes anyway
    if key == "enum" and type_ == ANY:  # the column may hold text, where 01 is not 1
        return Predicate(key, frozenset(Decimal(text) if _CANONICAL_NUMBER.fullmatch(text) else text for text in texts))
    return Predicate(
        key, frozenset(_parse_value(text, DOUBLE if key in LENGTHS else type_, time_zone) for text in texts)
    )


def _parse_value(text: str, type_: DataType, time_zone: str) -> Value:
    if type_ == ANY:
        with suppress(ValueError):
            typed_literal(text, DOUBLE, time_zone)
            return Decimal(text)  # exact, as the column may hold more digits than a double
    if type_ == ANY or type_.family == "text":
        return text
    literal = typed_literal(text, type_, time_zone)
    if type_.family == "number":
        return Decimal(repr(float(text))) if type_.name in ("float", "double") else Decimal(text)
    if type_.family == "boolean":
        return Decimal(literal == "true")
    if type_.family == "date":
        return Decimal(date.fromisoformat(text).toordinal())
    timestamp = datetime.fromisoformat(literal.split("'")[1])
    return Decimal((timestamp - datetime(1970, 1, 1, tzinfo=timestamp.tzinfo and UTC)) // timedelta(microseconds=1))


class _Interval:
    """A numeric interval. With `step`, only its multiples, so that "above 0" is "at least 1"."""

    def __init__(self, low: Decimal, high: Decimal, step: Decimal | None) -> None:
        self.step = step
        # For each side: (bound, is_open). The upper bound is negated, so that greater is tighter on both sides.
        self.endpoints = {"min": (low, False), "max": (high.copy_negate(), False)}

    def _normalize_endpoint(self, key: str, value: Decimal) -> tuple[str, tuple[Decimal, bool]]:
        side = "min" if "min" in key else "max"
        is_open = key.startswith("exclusive")
        if side == "max":
            value = value.copy_negate()
        if self.step is None:
            return side, (value, is_open)
        with localcontext(_EXACT_CONTEXT):
            rounded = value.quantize(self.step, ROUND_CEILING)
            if is_open and rounded == value:
                rounded += self.step
            return side, (rounded, False)

    def narrow(self, key: str, value: Decimal) -> None:
        side, endpoint = self._normalize_endpoint(key, value)
        self.endpoints[side] = max(self.endpoints[side], endpoint)

    def implies_bound(self, key: str, value: Decimal) -> bool:
        side, endpoint = self._normalize_endpoint(key, value)
        return self.endpoints[side] >= endpoint

    def __contains__(self, value: Decimal) -> bool:
        endpoints = (self._normalize_endpoint(side, value) for side in self.endpoints)
        return all(
            endpoint >= self.endpoints[side] and endpoint[0].copy_abs() == value.copy_abs()
            for side, endpoint in endpoints
        )

    @property
    def is_empty(self) -> bool:
        (low, low_open), (high, high_open) = self.endpoints.values()
        return low > high.copy_negate() or (low == high.copy_negate() and (low_open or high_open))

    def enumerate_values(self, max_count: int) -> frozenset[Value] | None:
        """Return all values, or None if there are more than `max_count`."""
        with localcontext(_EXACT_CONTEXT):
            low, high = self.endpoints["min"][0], -self.endpoints["max"][0]
            if self.step is None:
                return frozenset([low]) if low == high else None
            size = (high - low) / self.step + 1
            return frozenset(low + self.step * index for index in range(int(size))) if size <= max_count else None


def _build_type_interval(type_: DataType) -> _Interval:
    if type_.name in INTEGER_RANGES:
        low, high = INTEGER_RANGES[type_.name]
        return _Interval(Decimal(low), Decimal(high), _ONE)
    if isinstance(type_, Scalar) and type_.name == "decimal":
        largest = Decimal(f"{'9' * type_.size}e-{type_.scale}")
        return _Interval(largest.copy_negate(), largest, _ONE.scaleb(-type_.scale))
    if type_.name == "boolean":
        return _Interval(Decimal(0), _ONE, _ONE)
    return _Interval(-_INFINITY, _INFINITY, _ONE if type_.family in ("date", "timestamp", "timestamp_ntz") else None)


class ValueRange:
    """The non-NULL values of a type that satisfy all `predicates`."""

    def __init__(self, type_: DataType, predicates: Iterable[Predicate]) -> None:
        self._predicates = set(predicates)
        self._numbers, self._lengths = _build_type_interval(type_), _Interval(Decimal(0), _INFINITY, _ONE)
        self._text_bounds: list[tuple[str, str]] = []
        enums = [values for key, values in self._predicates if key == "enum"]
        for key, values in self._predicates:
            if key not in (*BOUNDS, *LENGTHS):
                continue
            for value in values:
                if isinstance(value, Decimal):
                    (self._lengths if key in LENGTHS else self._numbers).narrow(key, value)
                elif type_ != ANY:
                    self._text_bounds.append((key, value))
        self._members = frozenset(filter(self._may_contain, frozenset.intersection(*enums))) if enums else None

    def _may_contain(self, value: Value) -> bool:
        if isinstance(value, Decimal):
            return value in self._numbers
        return all(_satisfies(value, predicate) is not False for predicate in self._predicates)

    @property
    def is_empty(self) -> bool:
        lower_bounds = [(value, key) for key, value in self._text_bounds if "min" in key]
        has_crossed_bounds = any(
            low > high or (low == high and (low_key, key) != ("min", "max"))
            for key, high in self._text_bounds
            for low, low_key in lower_bounds
            if "max" in key
        )
        return has_crossed_bounds or self._numbers.is_empty or self._lengths.is_empty or self._members == frozenset()

    def implies(self, target: Predicate) -> bool:
        if target in self._predicates:
            return True
        if self._members is not None and all(_satisfies(member, target) for member in self._members):
            return True
        if target.key == "enum":
            values = self._numbers.enumerate_values(len(target.values))
            return values is not None and values <= target.values
        (value,) = target.values
        if isinstance(value, Decimal):
            return (self._lengths if target.key in LENGTHS else self._numbers).implies_bound(target.key, value)
        side = target.key[-3:]
        return any(key.endswith(side) and _satisfies(bound, target) for key, bound in self._text_bounds)


def _satisfies(value: Value, limit: Predicate) -> bool | None:
    """Return whether `value` satisfies `limit`, or None if that cannot be decided statically."""
    if limit.key == "enum":
        return value in limit.values
    (bound,) = limit.values
    if limit.key == "pattern":
        return _match_pattern(value, str(bound)) if isinstance(value, str) else None
    if limit.key in LENGTHS:
        if not isinstance(value, str):
            return None
        value = Decimal(len(value))
    if value == bound:
        return not limit.key.startswith("exclusive")
    if isinstance(value, Decimal) and isinstance(bound, Decimal):
        return (value > bound) == ("min" in limit.key)
    if isinstance(value, str) and isinstance(bound, str):
        return (value > bound) == ("min" in limit.key)
    return None


def _match_pattern(text: str, pattern: str) -> bool | None:
    """Search `text` for a Java `pattern`. Return None on timeout, or if Python's semantics may differ."""
    if re.search(r"&&|\[[^\]]*\[|\\[Zvb]", pattern) or not (text.isascii() and text.isprintable()):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return search_with_timeout(re.compile(java_pattern(pattern), re.ASCII), text)
    except re.error, ValueError, OverflowError, RecursionError:
        return None
