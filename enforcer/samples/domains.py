"""The set of values that the type and limits of one field allow."""

import ctypes
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from enforcer.contract.model import BOUNDS, Limit
from enforcer.contract.types import INTEGER_RANGES, DataType, Scalar, Struct
from enforcer.rules.dialects import Dialect
from enforcer.rules.fields import within
from enforcer.rules.patterns import FORMATS
from enforcer.rules.values import typed_literal
from enforcer.samples.bounded_search import search_with_timeout
from enforcer.samples.literals import is_representable
from enforcer.samples.regexes import python_regex

DISTINCT_VALUE_COUNT = 100_001  # row indexes with distinct first values, if the limits allow that many
_COMPARISONS = dict(zip(BOUNDS, (operator.ge, operator.le, operator.gt, operator.lt), strict=True))
_MAX_LENGTH = 10**9


@dataclass(frozen=True)
class Domain:
    name: str
    type: DataType
    declared_limits: tuple[Limit, ...]
    time_zone: str

    @cached_property
    def limits(self) -> list[Limit]:
        """The limits that apply to the type. Imported formats may declare others, which are not enforced."""
        return list(filter(self._is_applicable, self.declared_limits))

    def get_limit_values(self, *keys: str) -> list[str]:
        return [limit.values[0] for limit in self.limits if limit.key in keys]

    @cached_property
    def bounds(self) -> list[tuple[str, Any]]:
        return [(limit.key, self._parse_value(limit.values[0])) for limit in self.limits if limit.key in BOUNDS]

    @cached_property
    def enums(self) -> list[list[Any]]:
        nulls = () if self.type.family == "text" else ("null", "~")
        enum_literals = (limit.values for limit in self.limits if limit.key == "enum")
        return [
            [self._parse_value(text) for text in literals if text.lower() not in nulls] for literals in enum_literals
        ]

    @cached_property
    def patterns(self) -> list[str]:
        return [*self.get_limit_values("pattern"), *(FORMATS[name.lower()] for name in self.get_limit_values("format"))]

    @cached_property
    def lengths(self) -> range:
        type_max_length = (
            self.type.size if isinstance(self.type, Scalar) and self.type.name == "varchar" else _MAX_LENGTH
        )
        min_length = max([0, *map(int, self.get_limit_values("min_length"))])
        max_length = min([type_max_length, *map(int, self.get_limit_values("max_length"))])
        return range(min_length, max_length + 1)

    def is_valid(self, value: Any) -> bool:
        """Return True if the scalar `value` satisfies all limits. A pattern search that times out counts as False."""
        if isinstance(value, str | bytes) and len(value) not in self.lengths:
            return False
        if self.type.family == "number" and not self._is_in_type_range(value):
            return False
        stored_value = self._round_to_type(value)
        return (
            all(_COMPARISONS[key](stored_value, self._round_to_type(bound)) for key, bound in self.bounds)
            and all(stored_value in members for members in self._enum_sets)
            and all((regex := python_regex(pattern)) and search_with_timeout(regex, value) for pattern in self.patterns)
        )

    def filter_valid(self, values: Iterable[Any]) -> list[Any]:
        return [value for value in dict.fromkeys(values) if self.is_valid(value)]

    @cached_property
    def _enum_sets(self) -> list[set[Any]]:
        return [set(map(self._round_to_type, members)) for members in self.enums]

    def _round_to_type(self, value: Any) -> Any:
        return ctypes.c_float(value).value if self.type.name == "float" else value

    def _is_in_type_range(self, number: Any) -> bool:
        assert isinstance(self.type, Scalar)
        return is_representable(number, self.type) and bool(abs(self._round_to_type(number)) < float("inf"))

    def _is_applicable(self, limit: Limit) -> bool:
        try:
            within(Struct(((self.name, self.type),)), (self.name,), self.type, limit, Dialect(self.time_zone))
        except ValueError:
            return False
        return True

    def _parse_value(self, text: str) -> Any:
        match self.type.family:
            case "number" if self.type.name in ("float", "double"):
                return float(text)
            case "number":
                number = Decimal(text)
                return int(number) if self.type.name in INTEGER_RANGES and number == int(number) else number
            case "boolean":
                return text.lower() == "true"
            case "date":
                return date.fromisoformat(text)
            case "timestamp" | "timestamp_ntz":  # `typed_literal` resolves the time zone
                return datetime.fromisoformat(typed_literal(text, self.type, self.time_zone).split("'")[1])
        return text


@dataclass(frozen=True)
class ValueSource:
    """Unvalidated values for a domain: `generators` map a row index to a value, and `alternatives` are fixed."""

    generators: list[Callable[[int], Any]]
    alternatives: list[Any]
