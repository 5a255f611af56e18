"""Formats Python values as SQL expressions of a column's type."""

from collections.abc import Mapping
from datetime import UTC, datetime, time
from decimal import Decimal

from enforcer.contract.types import INTEGER_RANGES, Array, DataType, Map, Scalar, Struct
from enforcer.errors import suggest
from enforcer.rules.quoting import cast_type, literal
from enforcer.rules.values import typed_literal


def as_sql(value: object, type_: DataType, time_zone: str) -> str:
    """Return SQL for `value` as `type_`. Numbers, dates and timestamps may be passed as strings.

    Raises:
        ValueError: If the conversion is not lossless.
    """
    return f"CAST({'NULL' if value is None else _format_value(value, type_, time_zone)} AS {cast_type(type_)})"


def _format_value(value: object, type_: DataType, time_zone: str) -> str:
    value = value.asDict() if hasattr(value, "asDict") else value  # a Row
    if isinstance(type_, Array) and isinstance(value, list | tuple):
        return f"array({', '.join(as_sql(element, type_.element, time_zone) for element in value)})"
    if isinstance(type_, Map) and isinstance(value, Mapping):
        pairs = (
            f"{as_sql(key, type_.key, time_zone)}, {as_sql(element, type_.element, time_zone)}"
            for key, element in value.items()
        )
        return f"map({', '.join(pairs)})"
    if isinstance(type_, Struct) and isinstance(value, Mapping):
        values_by_field = by_field(value, type_)
        members = (
            f"{literal(name)}, {as_sql(values_by_field.get(name), member, time_zone)}" for name, member in type_.fields
        )
        return f"named_struct({', '.join(members)})"
    if isinstance(type_, Scalar) and (sql := _format_scalar(value, type_, time_zone)):
        return sql
    raise ValueError(f"{type_} cannot hold {value!r}")


def by_field(values: Mapping[str, object], struct: Struct) -> dict[str, object]:
    """Key `values` by the declared names of the fields of `struct`. Raise ValueError for an unknown name."""
    values_by_field = {}
    for name, value in values.items():
        if (field := struct.find(str(name))) is None:
            raise ValueError(
                f'there is no "{name}".{suggest(str(name), (field_name for field_name, _ in struct.fields))}'
            )
        values_by_field[field[0]] = value
    return values_by_field


def _format_scalar(value: object, type_: Scalar, time_zone: str) -> str | None:
    if type_.family == "binary":
        return f"X'{value.hex()}'" if isinstance(value, bytes | bytearray) else None
    if type_.family in ("text", "variant"):
        if not isinstance(value, str):
            return None
        function = "parse_json" if type_.family == "variant" else ""
        return f"{function}({literal(value)})"
    if type_.name in ("float", "double") and isinstance(value, float):
        return literal(repr(value))  # NaN and the infinities too
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    elif isinstance(value, datetime) and type_.family == "date" and value.time() == time():
        value = value.date()
    sql = typed_literal(str(value), type_, time_zone)
    return sql if type_.family != "number" or is_representable(Decimal(str(value)), type_) else None


def is_representable(number: Decimal | float, type_: Scalar) -> bool:
    """Return True if `type_` represents `number` exactly, or is a floating-point type, where rounding is expected."""
    if type_.name in ("float", "double"):
        return True
    numerator, denominator = number.as_integer_ratio()
    units, remainder = divmod(numerator * 10**type_.scale, denominator)
    low, high = INTEGER_RANGES.get(type_.name) or (1 - 10**type_.size, 10**type_.size - 1)
    return not remainder and low <= units <= high
