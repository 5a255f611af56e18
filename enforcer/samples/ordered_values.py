"""Generates numbers, dates and timestamps between bounds, as multiples of a step."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from enforcer.contract.types import INTEGER_RANGES, Scalar
from enforcer.samples.domains import DISTINCT_VALUE_COUNT, Domain, ValueSource

_FLOAT_LIMITS = {"float": (3.4e38, 6), "double": (sys.float_info.max, 15)}  # maximum value, significant digits
_FIRST_TIMESTAMP = datetime(2024, 1, 1, 12)
_LAST_PAST_TIMESTAMP = datetime(2024, 12, 31)
_ALTERNATIVE_TIMESTAMPS = (
    datetime(2024, 7, 6, 18, 30),
    datetime(2023, 6, 1),
    datetime(2000, 1, 1),
    datetime(2099, 1, 1),
)
_ALTERNATIVE_NUMBERS = (0, 100, -1, Fraction(1, 2), 10, 1_000_000)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class _Axis:
    """Maps the values of a type to and from rational numbers."""

    to_position: Callable[[Any], Fraction]
    to_value: Callable[[Fraction], Any]
    minimum: Any
    maximum: Any
    steps: Sequence[Fraction]  # coarsest first
    first_value: Any = 1
    alternative_values: Sequence[Any] = _ALTERNATIVE_NUMBERS
    last_preferred: Any = None  # values above it come last


def build_ordered_source(domain: Domain) -> ValueSource:
    axis = _build_number_axis(domain) if domain.type.family == "number" else _build_time_axis(domain.type.family)
    grids = [(step, _find_multiples(domain, axis, step)) for step in axis.steps]
    step, multiples = next(
        (grid for grid in grids if len(grid[1][:DISTINCT_VALUE_COUNT]) == DISTINCT_VALUE_COUNT), grids[-1]
    )
    bounds = [bound for _, bound in domain.bounds]
    if not multiples:
        return ValueSource([], bounds)

    def find_nearest_multiple(value: Any, step: Fraction, multiples: range) -> int:
        return min(max(math.floor(axis.to_position(value) / step), multiples[0]), multiples[-1])

    start = find_nearest_multiple(axis.first_value, step, multiples)
    last_preferred_multiple = multiples[-1]
    if axis.last_preferred is not None:
        last_preferred_multiple = find_nearest_multiple(axis.last_preferred, step, multiples)
    runs = [
        range(start, last_preferred_multiple + 1),
        range(start - 1, multiples[0] - 1, -1),
        range(last_preferred_multiple + 1, multiples.stop),
    ]
    runs = [run[:DISTINCT_VALUE_COUNT] for run in runs]

    def generate_value(row_index: int) -> Any:
        row_index %= sum(map(len, runs))
        for run in runs:
            if row_index < len(run):
                break
            row_index -= len(run)
        return axis.to_value(run[row_index] * step)

    # Clamp the alternatives to the bounds.
    finest_step, all_multiples = grids[-1]
    alternative_values = [
        find_nearest_multiple(value, finest_step, all_multiples) * finest_step for value in axis.alternative_values
    ]
    neighbors = [(start + offset) * step for offset in (1, 10, -10, 1000, 0) if start + offset in multiples]
    return ValueSource([generate_value], [*map(axis.to_value, alternative_values + neighbors), *bounds])


def _find_multiples(domain: Domain, axis: _Axis, step: Fraction) -> range:
    lower_bounds = [math.ceil(axis.to_position(axis.minimum) / step)]
    upper_bounds = [math.floor(axis.to_position(axis.maximum) / step)]
    for key, bound in domain.bounds:
        position = axis.to_position(bound) / step
        if key.endswith("min"):
            lower_bounds.append(math.ceil(position) if key == "min" else math.floor(position) + 1)
        else:
            upper_bounds.append(math.floor(position) if key == "max" else math.ceil(position) - 1)
    return range(max(lower_bounds), min(upper_bounds) + 1)


def _to_fraction(number: Any) -> Fraction:
    """Convert through the decimal string, so that 0.1 is 1/10 and not the nearest double."""
    return Fraction(str(number))


def _build_number_axis(domain: Domain) -> _Axis:
    type_ = domain.type
    assert isinstance(type_, Scalar)
    if type_.name in INTEGER_RANGES:
        return _Axis(_to_fraction, int, *INTEGER_RANGES[type_.name], [Fraction(1)])
    if type_.name == "decimal":
        maximum = Fraction(10**type_.size - 1, 10**type_.scale)
        steps = _list_powers_of_ten(0, -type_.scale)
        return _Axis(_to_fraction, partial(_to_decimal, type_.scale), -maximum, maximum, steps)
    largest, digits = _FLOAT_LIMITS[type_.name]
    low = max([-largest, *(bound for key, bound in domain.bounds if key.endswith("min"))])
    high = min([largest, *(bound for key, bound in domain.bounds if key.endswith("max"))])
    magnitude = abs(min(max(1, low), high)) or min(abs(low), 1) or 1
    finest = math.ceil(math.log10(magnitude)) - digits
    return _Axis(_to_fraction, float, -largest, largest, _list_powers_of_ten(max(finest, 0), finest))


def _to_decimal(scale: int, number: Fraction) -> Decimal:
    return Decimal(f"{number * 10**scale}E-{scale}")  # arithmetic would round to 28 digits


def _list_powers_of_ten(coarsest: int, finest: int) -> list[Fraction]:
    return [Fraction(10) ** exponent for exponent in range(coarsest, finest - 1, -1)]


def _build_time_axis(family: str) -> _Axis:
    epoch = datetime(1970, 1, 1, tzinfo=UTC if family == "timestamp" else None)

    def to_position(timestamp: date) -> Fraction:
        if family == "date":
            return Fraction(timestamp.toordinal())
        assert isinstance(timestamp, datetime)
        return Fraction((timestamp.replace(tzinfo=timestamp.tzinfo or epoch.tzinfo) - epoch) // _MICROSECOND)

    def to_value(position: Fraction) -> date:
        return date.fromordinal(int(position)) if family == "date" else epoch + int(position) * _MICROSECOND

    steps = [Fraction(1)] if family == "date" else [Fraction(10**6), Fraction(1000), Fraction(1)]
    return _Axis(
        to_position,
        to_value,
        datetime.min,
        datetime.max,
        steps,
        _FIRST_TIMESTAMP,
        _ALTERNATIVE_TIMESTAMPS,
        _LAST_PAST_TIMESTAMP,
    )
