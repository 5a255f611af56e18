"""The SQL dialects that a rule compiles to.

Spark runs any built-in function. Delta validates every CHECK constraint on every write, and blocks all writers of the
table if one has an expression class outside its `AllowedUserProvidedExpressions`. `ConstraintDialect` overrides exactly
the operations that Delta rejects, so both dialects give the same text wherever Delta accepts Spark's.
"""

from dataclasses import dataclass
from typing import override

from enforcer.rules import clock
from enforcer.rules.patterns import build_overflow_condition
from enforcer.rules.quoting import literal

MICROSECONDS_PER_DAY = 86_400_000_000


class UnsupportedExpressionError(ValueError):
    """The dialect has no SQL for an operation. The message is a noun phrase for that operation."""


@dataclass(frozen=True)
class Dialect:
    """SQL for Spark's queries. Its results depend on neither the session's time zone nor ANSI mode.

    An argument that is called an operand must be atomic or parenthesized.
    """

    time_zone: str

    # Whether `array['field']` may stand for the array of that field's values.
    supports_array_field_access = True

    def require_typed_operands(self) -> None:
        """Raise UnsupportedExpressionError unless arithmetic may have an operand that is an untyped NULL."""

    def build_regex_guard(self, text: str, pattern: str) -> str | None:
        """Return a condition under which `text` must not be matched with `pattern`, if there is one."""
        return None

    def build_float_access(self, column: str) -> str:
        return column

    def build_call(self, name: str, *arguments: str) -> str:
        return f"{name}({', '.join(arguments)})"

    def build_map_lookup(self, map_sql: str, key: str) -> str:
        return f"try_element_at({map_sql}, {key})"

    def build_local_timestamp(self, timestamp: str) -> str:
        """Return the TIMESTAMP_NTZ of `timestamp` in `time_zone`."""
        return clock.wall_clock(timestamp, self.time_zone)

    def build_local_date(self, timestamp: str) -> str:
        return f"TRY_CAST({self.build_local_timestamp(timestamp)} AS DATE)"

    def build_seconds_with_fraction(self, local_timestamp: str) -> str:
        return f"extract(SECOND FROM {local_timestamp})"

    def build_timestamp_shift(self, timestamp: str, operator: str, microseconds: int) -> str:
        return f"timestamp_micros(unix_micros({timestamp}) {operator} {microseconds})"

    def build_timestamp_difference(self, end: str, start: str) -> str:
        return f"{clock.MICROSECOND} * (unix_micros({end}) - unix_micros({start}))"

    def build_local_difference(self, end_operand: str, start_operand: str) -> str:
        return f"{end_operand} - {start_operand}"

    def build_interval_product(self, sql: str, microseconds: int | None, integer_operand: str | None) -> str:
        """Return `sql`, the product of an interval and a number.

        `microseconds` is the interval's length if it is a day-time literal, and `integer_operand` the number if it is
        an integer.
        """
        return sql


class GuardedDialect(Dialect):
    """SQL under which a row fails where a regular expression could overflow the stack."""

    @override
    def build_regex_guard(self, text: str, pattern: str) -> str | None:
        return build_overflow_condition(text, pattern)


class FilterDialect(Dialect):
    """SQL for a caller's condition, which selects stored rows."""

    @override
    def build_regex_guard(self, text: str, pattern: str) -> str | None:
        overflows = build_overflow_condition(text, pattern)
        message = "A value repeats a group of the regular expression too often. Use a character class, or ++ or *+."
        return overflows and f"CASE WHEN {overflows} THEN raise_error({literal(message)}) ELSE false END"

    @override
    def build_float_access(self, column: str) -> str:
        # Parquet's filters tell -0.0 from 0.0, and Spark pushes down no comparison with a sum.
        return f"({column} + CAST(0 AS FLOAT))"


class ConstraintDialect(Dialect):
    """SQL for a CHECK constraint, with the same results as `Dialect`."""

    supports_array_field_access = False

    @override
    def require_typed_operands(self) -> None:
        raise UnsupportedExpressionError("arithmetic on an untyped NULL")

    @override
    def build_call(self, name: str, *arguments: str) -> str:
        match name, *arguments:
            case "btrim", text:
                return f"trim({text})"
            case "btrim", text, characters:
                return f"trim(BOTH {characters} FROM {text})"
            case "regexp_count", text, pattern:
                with_one, with_none = (f"length(regexp_replace({text}, {pattern}, '{mark}'))" for mark in ("x", ""))
                return f"({with_one} - {with_none})"
            case "get", array, index:
                return f"CASE WHEN ({index}) >= 0 AND ({index}) < size({array}) THEN ({array})[{index}] END"
            case "try_element_at", array, index:
                is_in_range = f"abs(CAST({index} AS BIGINT)) <= size({array})"
                return f"CASE WHEN {is_in_range} THEN element_at({array}, {index}) END"
            case "map_contains_key", map_sql, key:
                return f"array_contains(map_keys({map_sql}), {key})"
            case "unix_date", date:
                return f"datediff({date}, DATE '1970-01-01')"
            case "unix_seconds", timestamp:
                return f"CAST({timestamp} AS BIGINT)"
            case "unix_millis", timestamp:
                return _build_epoch_offset(timestamp, "MILLISECOND", 1000)
            case "unix_micros", timestamp:
                return _build_epoch_offset(timestamp, "MICROSECOND", 1_000_000)
            case (("luhn_check" | "split_part"), *_):
                raise UnsupportedExpressionError(f"{name}()")
        return super().build_call(name, *arguments)

    @override
    def build_map_lookup(self, map_sql: str, key: str) -> str:
        return f"element_at({map_sql}, {key})"

    @override
    def build_local_timestamp(self, timestamp: str) -> str:
        microseconds = self.build_call("unix_micros", clock.shift_to_zone(timestamp, self.time_zone))
        return f"timestampadd(MICROSECOND, {microseconds}, {clock.EPOCH})"

    @override
    def build_local_date(self, timestamp: str) -> str:
        seconds = self.build_call("unix_seconds", clock.shift_to_zone(timestamp, self.time_zone))
        return f"date_add(DATE '1970-01-01', CAST(floor({seconds} / 86400) AS INT))"

    @override
    def build_seconds_with_fraction(self, local_timestamp: str) -> str:
        microseconds = f"pmod(timestampdiff(MICROSECOND, {clock.EPOCH}, {local_timestamp}), 60000000)"
        return f"CAST({_build_decimal_seconds(microseconds)} AS DECIMAL(8,6))"

    @override
    def build_timestamp_shift(self, timestamp: str, operator: str, microseconds: int) -> str:
        offset = microseconds if operator == "+" else -microseconds
        if abs(offset) < MICROSECONDS_PER_DAY:  # Spark adds whole days by the calendar of the session's time zone
            return f"timestampadd(MICROSECOND, {offset}, {timestamp})"
        shifted = f"{self.build_call('unix_micros', timestamp)} + {offset}"
        return f"CAST({_build_decimal_seconds(shifted)} AS TIMESTAMP_LTZ)"

    @override
    def build_timestamp_difference(self, end: str, start: str) -> str:
        return _build_interval(f"{self.build_call('unix_micros', end)} - {self.build_call('unix_micros', start)}")

    @override
    def build_local_difference(self, end_operand: str, start_operand: str) -> str:
        return _build_interval(f"timestampdiff(MICROSECOND, {start_operand}, {end_operand})")

    @override
    def build_interval_product(self, sql: str, microseconds: int | None, integer_operand: str | None) -> str:
        if microseconds is None or integer_operand is None:
            raise UnsupportedExpressionError("a product of an interval, other than a day-time literal times an integer")
        return _build_interval(f"CAST({integer_operand} AS DECIMAL(19,0)) * {microseconds}")


def _build_epoch_offset(timestamp: str, unit: str, units_per_second: int) -> str:
    # timestampdiff compares local times, but no zone changes its offset within a second.
    seconds = f"CAST({timestamp} AS BIGINT)"
    return f"({seconds} * {units_per_second} + timestampdiff({unit}, CAST({seconds} AS TIMESTAMP_LTZ), {timestamp}))"


def _build_decimal_seconds(microseconds: str) -> str:
    return f"CAST({microseconds} AS DECIMAL(19,0)) * 0.000001"


def _build_interval(microseconds: str) -> str:
    return f"CAST({_build_decimal_seconds(microseconds)} AS INTERVAL DAY TO SECOND)"
