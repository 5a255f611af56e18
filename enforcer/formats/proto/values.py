"""Builds SQL for constants, and for stored values with protobuf semantics."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from enforcer.contract.types import VOID
from enforcer.formats.proto import literals
from enforcer.formats.proto.schema import Enum, Option, ProtoField
from enforcer.formats.proto.type_resolver import ResolvedType

MAX_SQL_LENGTH = 100_000
NUMERIC_KINDS = ("int", "uint", "double")
# The keys are the scalar kinds. In SQL, bytes are hexadecimal strings, which can be searched, and durations are
# microseconds.
ZERO_VALUES: dict[str, Any] = {
    **dict.fromkeys(["int", "uint", "timestamp"], 0),
    **{"double": 0.0, "bool": False, "string": "", "bytes": b"", "duration": Decimal()},
}
_LITERAL_FORMATTERS: dict[str, Callable[[Any], str]] = {
    "string": literals.quote_string,
    "double": literals.build_double_sql,
    "timestamp": literals.build_timestamp_sql,
    "duration": literals.format_decimal,
    "bytes": literals.quote_hex,
}


@dataclass(frozen=True)
class CelValue:
    """A typed SQL expression. NULL is an error, except for a wrapper (null), message (unset), list or map (empty)."""

    sql: str
    type: ResolvedType
    constant: Any = None  # the value if known at translation time; CelValues for a list
    is_atomic: bool = True  # needs no parentheses as an operand
    is_stored: bool = False  # for a list: the elements are still in their storage representation
    is_micros: bool = False  # for a timestamp: `sql` is microseconds since the epoch
    source_sql: str | None = None  # for an enum, the name; for bytes, the binary value

    def __post_init__(self) -> None:
        if len(self.sql) > MAX_SQL_LENGTH:
            raise ValueError(f"the generated SQL exceeds the limit of {MAX_SQL_LENGTH:,} characters.")

    @property
    def kind(self) -> str:
        return self.type.kind

    @property
    def operand_sql(self) -> str:
        return self.sql if self.is_atomic else f"({self.sql})"

    @property
    def micros_sql(self) -> str:
        if self.kind == "duration" or self.is_micros:
            return self.operand_sql
        if self.constant is not None:
            return str(self.constant)
        return f"unix_micros({self.sql})"


def make_value(kind: str, sql: str, *, is_atomic: bool = True) -> CelValue:
    return CelValue(sql, ResolvedType(kind, VOID), is_atomic=is_atomic)


def make_predicate(sql: str) -> CelValue:
    return make_value("bool", sql, is_atomic=False)


def make_constant(kind: str, value: Any) -> CelValue:
    formatter = _LITERAL_FORMATTERS.get(kind)
    sql = formatter(value) if formatter else str(value).lower()
    return replace(make_value(kind, sql), constant=value)


def make_zero_value(kind: str) -> CelValue:
    return make_constant(kind, ZERO_VALUES[kind])


def make_list_type(element_type: ResolvedType) -> ResolvedType:
    return ResolvedType("list", VOID, element=element_type)


def make_list(elements: list[CelValue]) -> CelValue:
    kinds = {element.kind for element in elements}
    if len(kinds) > 1 and not kinds.issubset(NUMERIC_KINDS):
        raise ValueError("a list of mixed types is not supported.")
    element_type = elements[0].type if elements else ResolvedType("null", VOID)
    elements_sql = ", ".join(normalize_timestamp(element).sql for element in elements)
    return CelValue(f"array({elements_sql})", make_list_type(element_type), elements)


def normalize_timestamp(value: CelValue) -> CelValue:
    """Convert epoch microseconds to a SQL timestamp. Return any other `value` unchanged."""
    if not value.is_micros:
        return value
    # MILLISECOND is the smallest unit that an interval literal may use.
    ntz_sql = f"CAST('1970-01-01' AS TIMESTAMP_NTZ) + INTERVAL '0.001' MILLISECOND * {value.operand_sql}"
    return make_value("timestamp", f"timestamp({ntz_sql})")


def read_stored_value(
    sql: str, value_type: ResolvedType, *, is_set: bool = False, default: Option | None = None
) -> CelValue:
    """Convert the stored value `sql` to a CEL value. Unless `is_set`, NULL becomes `default` or the zero value."""
    kind = value_type.kind
    if kind in ("opaque", "unknown"):
        raise ValueError("the expression reads a message that is not stored as a struct.")
    if value_type.enum:
        return _read_stored_enum(sql, value_type.enum, is_set=is_set, default=default)
    if kind not in ZERO_VALUES:
        return CelValue(sql, value_type, is_stored=True)
    source_sql = None
    if kind == "bytes":
        if not default:
            source_sql = sql
        sql = f"hex({sql})"
    elif kind == "duration":
        sql = f"({sql} * 1000000)"
    elif value_type.rule_family == "float":
        sql = f"CAST({sql} AS DOUBLE)"
    if not is_set:
        if value_type.is_wrapper:
            return CelValue(sql, value_type, source_sql=source_sql)
        fallback = convert_option(default, value_type) if default else make_zero_value(kind)
        sql = f"coalesce({sql}, {fallback.sql})"
    return CelValue(sql, ResolvedType(kind, VOID), source_sql=source_sql)


def _read_stored_enum(sql: str, enum: Enum, *, is_set: bool, default: Option | None) -> CelValue:
    name_sql = sql
    if not is_set:
        default_name = default.text if default else next(iter(enum.values))
        name_sql = f"coalesce({sql}, {literals.quote_string(default_name)})"
    cases = " ".join(f"WHEN '{name}' THEN {number}" for name, number in enum.values.items())
    number_sql = f"CASE {name_sql} {cases} ELSE TRY_CAST({name_sql} AS INT) END"
    return CelValue(number_sql, ResolvedType("int", VOID, enum=enum), source_sql=name_sql)


def has_presence(field: ProtoField, field_type: ResolvedType) -> bool:
    return field.has_presence or field_type.is_message


def build_is_zero_sql(sql: str, value_type: ResolvedType) -> str:
    """Return a predicate for the zero value of a field without presence. It is NULL if `sql` is NULL."""
    if value_type.enum:
        return f"{sql} IN ({literals.quote_strings(get_stored_enum_values(value_type.enum, 0))})"
    match value_type.kind:
        case "list" | "map":
            return f"size({sql}) = 0"
        case "string":
            return f"{sql} = ''"
        case "bytes":
            return f"length({sql}) = 0"
        case "bool":
            return f"{sql} = false"
    return f"{sql} = 0"


def build_is_populated_sql(sql: str, field: ProtoField, field_type: ResolvedType) -> str:
    """Return the predicate for CEL's `has`."""
    if has_presence(field, field_type):
        return f"{sql} IS NOT NULL"
    return f"NOT coalesce({build_is_zero_sql(sql, field_type)}, true)"


def get_stored_enum_values(enum: Enum, number: int) -> list[str]:
    """Return the strings that store `number`: its names in `enum`, or its digits if it has no name."""
    return [name for name, value in enum.values.items() if value == number] or [str(number)]


def parse_nanoseconds(option: Option) -> int:
    """Parse a Duration as nanoseconds, or a Timestamp as nanoseconds since the epoch."""
    if option.value is not None or set(option.child_names) - {"seconds", "nanos"}:
        raise ValueError("expected a value such as {seconds: 60, nanos: 0}.")
    seconds, nanos = (literals.parse_integer(option.get_text(unit) or "0") for unit in ("seconds", "nanos"))
    return seconds * 10**9 + nanos


def parse_scalar(option: Option, kind: str) -> Any:
    """Return the Python value of `option`. Raise ValueError if it is not of type `kind`."""
    literal = option.value
    if kind in ("timestamp", "duration"):
        return parse_nanoseconds(option)
    if isinstance(literal, bytes) and kind == "bytes":
        return literal
    if isinstance(literal, bytes) and kind == "string":
        return literal.decode()
    if isinstance(literal, str) and kind in ("int", "uint", "enum"):
        return literals.parse_integer(literal)
    if isinstance(literal, str) and kind == "double":
        if re.fullmatch(r"-?0[xX\d]\w*", literal):  # octal or hexadecimal
            return float(literals.parse_integer(literal))
        return float(re.sub(r"(?<=[\d.])[fF]$", "", literal))
    if kind == "bool" and (option.is_true or literal in ("false", "False", "f", "0")):
        return option.is_true
    raise ValueError(f'"{option.text or "{...}"}" is not a value of type {kind}.')


def convert_option(option: Option, value_type: ResolvedType) -> CelValue:
    """Convert `option` to a CEL value of `value_type`. Raise ValueError if it has another type."""
    if value_type.enum:
        number = value_type.enum.values.get(option.text)
        if number is None:
            number = parse_scalar(option, "enum")
        return make_constant("int", number)
    if value_type.is_wrapper:
        if wrapped := option.get("value"):
            return convert_option(wrapped, replace(value_type, is_message=False))
        return make_zero_value(value_type.kind)
    value = parse_scalar(option, value_type.kind)
    if value_type.kind == "duration":
        value = Decimal(value) / 1000
    elif value_type.kind == "timestamp":
        value //= 1000
    constant = make_constant(value_type.kind, value)
    if value_type.rule_family == "float":
        return make_value("double", f"CAST(CAST({constant.sql} AS FLOAT) AS DOUBLE)")
    return constant
