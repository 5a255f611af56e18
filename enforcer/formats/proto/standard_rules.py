"""Translates protovalidate's standard rules, such as `string.min_len`, for a single non-NULL value."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from enforcer.errors import suggest
from enforcer.formats.proto import addresses, literals, regexes
from enforcer.formats.proto.addresses import HEX_DIGIT, build_full_match_sql
from enforcer.formats.proto.cel_functions import build_contains_bytes_sql, build_decode_utf8_sql
from enforcer.formats.proto.schema import Option
from enforcer.formats.proto.type_resolver import ResolvedType
from enforcer.formats.proto.values import (
    NUMERIC_KINDS,
    ZERO_VALUES,
    get_stored_enum_values,
    parse_nanoseconds,
    parse_scalar,
)
from enforcer.rules.patterns import FORMATS


class _BoundOperator(NamedTuple):
    native_key: str
    sql: str
    compare: Callable[[Any, Any], bool]


_BOUNDS = {
    "gt": _BoundOperator("exclusive_min", ">", operator.gt),
    "gte": _BoundOperator("min", ">=", operator.ge),
    "lt": _BoundOperator("exclusive_max", "<", operator.lt),
    "lte": _BoundOperator("max", "<=", operator.le),
}
_IDENTIFIER = "[A-Za-z_][A-Za-z_0-9]*"
_STRING_FORMATS: dict[str, Callable[[str], str]] = {
    "email": addresses.build_email_sql,
    "hostname": addresses.build_hostname_sql,
    "address": addresses.build_address_sql,
    "host_and_port": addresses.build_host_and_port_sql,
    "uri": addresses.build_uri_sql,
    "uri_ref": partial(addresses.build_uri_sql, allow_relative=True),
    "uuid": lambda sql: build_full_match_sql(sql, FORMATS["uuid"][1:-1]),
    "tuuid": lambda sql: build_full_match_sql(sql, f"{HEX_DIGIT}{{32}}"),
    "ulid": lambda sql: build_full_match_sql(sql, "[0-7][0-9A-HJKMNP-TV-Za-hjkmnp-tv-z]{25}"),
    "protobuf_fqn": lambda sql: build_full_match_sql(sql, rf"{_IDENTIFIER}(?:\.{_IDENTIFIER})*+"),
    "protobuf_dot_fqn": lambda sql: build_full_match_sql(sql, rf"(?:\.{_IDENTIFIER})++"),
}
for _name, _version in (("ip", 0), ("ipv4", 4), ("ipv6", 6)):
    _STRING_FORMATS[_name] = partial(addresses.build_ip_sql, version=_version)
    _STRING_FORMATS[f"{_name}_with_prefixlen"] = partial(addresses.build_ip_prefix_sql, version=_version)
    _STRING_FORMATS[f"{_name}_prefix"] = partial(addresses.build_ip_prefix_sql, version=_version, is_strict=True)
_BYTES_FORMAT_LENGTHS = {"ip": "4, 16", "ipv4": "4", "ipv6": "16", "uuid": "16"}
_SUBSTRING_FUNCTIONS = {
    "prefix": "startswith",
    "suffix": "endswith",
    "contains": "contains",
    "not_contains": "NOT contains",
}
_MEMBERSHIP_RULES = ["const", "in", "not_in"]
_STRING_AND_BYTES_RULES = [*_MEMBERSHIP_RULES, "len", "min_len", "max_len", "pattern", "prefix", "suffix", "contains"]
_RULES_BY_KIND = {
    **{kind: [*_MEMBERSHIP_RULES, *_BOUNDS] for kind in ("int", "uint", "duration")},
    "double": [*_MEMBERSHIP_RULES, *_BOUNDS, "finite"],
    "timestamp": ["const", *_BOUNDS, "lt_now", "gt_now", "within"],
    "bool": ["const"],
    "string": [
        *_STRING_AND_BYTES_RULES,
        "not_contains",
        "len_bytes",
        "min_bytes",
        "max_bytes",
        *_STRING_FORMATS,
        "well_known_regex",
    ],
    "bytes": [*_STRING_AND_BYTES_RULES, *_BYTES_FORMAT_LENGTHS],
    "enum": [*_MEMBERSHIP_RULES, "defined_only"],
    "list": ["min_items", "max_items", "unique"],
    "map": ["min_pairs", "max_pairs"],
    "any": ["in", "not_in"],
    "field_mask": _MEMBERSHIP_RULES,
}
_BOOLEAN_RULES = {*_STRING_FORMATS, "finite", "lt_now", "gt_now", "defined_only", "unique"}


@dataclass(frozen=True)
class StandardConstraint:
    name: str
    sql: str
    allows_zero: bool  # also decides whether NULL is valid in a field without presence
    native_limit: tuple[str, tuple[str, ...]] | None = None  # the equivalent native contract key and its values


def is_length_rule(key: str) -> bool:
    return key.startswith(("len", "min_", "max_"))


def translate_standard_rule(
    key: str, family: Option, value_sql: str, value_type: ResolvedType, variable: str
) -> StandardConstraint | None:
    """Translate the rule `key` of `family`, using `variable` in lambdas. Return None if it constrains nothing.

    Raises:
        ValueError: If the rule is unknown or its value is invalid.
    """
    kind = value_type.rule_family if value_type.kind == "message" else value_type.kind
    option = family.get(key)
    if not option or key == "example" or (kind, key) == ("string", "strict"):
        return None
    if key not in _RULES_BY_KIND[kind]:
        raise ValueError(f"unknown rule.{suggest(key, _RULES_BY_KIND[kind])}")
    if key in _BOOLEAN_RULES and not parse_scalar(option, "bool"):
        return None
    if kind == "field_mask":
        return _translate_field_mask(key, family, value_sql, variable)
    if key in _MEMBERSHIP_RULES:
        options = [option] if key == "const" else family.get_all(key)
        return _translate_membership(key, options, value_sql, value_type)
    if key in _BOUNDS:
        return _translate_bound(key, family, value_sql, kind)
    if is_length_rule(key):
        return _translate_length(key, parse_scalar(option, "uint"), value_sql, kind)
    if kind == "string":
        return _translate_string_rule(option, family, value_sql)
    if kind == "bytes":
        return _translate_bytes_rule(option, value_sql)
    if value_type.enum:
        return _build_string_membership(key, value_sql, list(value_type.enum.values), allows_zero=True)
    if key == "finite":  # NaN is greater than infinity in Spark
        return StandardConstraint(key, f"abs({value_sql}) < {literals.build_double_sql(math.inf)}", allows_zero=True)
    return _translate_current_time_rule(option, value_sql)


def _translate_current_time_rule(option: Option, value_sql: str) -> StandardConstraint:
    key = option.name
    if key == "within":
        distance_sql = f"abs(unix_micros({value_sql}) - unix_micros(current_timestamp()))"
        return StandardConstraint(key, f"{distance_sql} <= {parse_nanoseconds(option) // 1000}", allows_zero=False)
    if key == "lt_now":
        return StandardConstraint(key, f"{value_sql} <= current_timestamp()", allows_zero=True)
    return StandardConstraint(key, f"{value_sql} >= current_timestamp()", allows_zero=False)


def _format_native_value(value: Any, kind: str) -> str:
    if kind == "double":
        return repr(value) if math.isfinite(value) else literals.build_double_sql(value)
    if kind == "duration":
        return literals.format_decimal(Decimal(value) / 10**9)
    if kind == "timestamp":
        return literals.format_timestamp(value // 1000)
    return str(value).lower()


def _build_literal_sql(value: Any, kind: str) -> str:
    if kind == "timestamp":
        return literals.build_timestamp_sql(value // 1000)
    return _format_native_value(value, kind)


def _build_in_sql(key: str, value_sql: str, list_sql: str) -> str:
    sql_operator = "NOT IN" if key == "not_in" else "IN"
    return f"{value_sql} {sql_operator} ({list_sql})"


def _build_string_membership(key: str, value_sql: str, strings: list[str], *, allows_zero: bool) -> StandardConstraint:
    sql = _build_in_sql(key, value_sql, literals.quote_strings(strings))
    if key == "not_in":
        return StandardConstraint(key, sql, allows_zero)
    return StandardConstraint(key, sql, allows_zero, ("enum", tuple(strings)))


def _translate_membership(
    key: str, options: list[Option], value_sql: str, value_type: ResolvedType
) -> StandardConstraint:
    is_any = value_type.rule_family == "any"
    kind = "string" if is_any else value_type.kind
    is_negated = key == "not_in"
    values = list(dict.fromkeys(parse_scalar(option, kind) for option in options))
    allows_zero = (ZERO_VALUES.get(kind, 0) in values) != is_negated
    if value_type.enum:
        names = [name for number in values for name in get_stored_enum_values(value_type.enum, number)]
        return _build_string_membership(key, value_sql, names, allows_zero=allows_zero)
    if is_any:
        type_url_sql = f"CASE WHEN {value_sql} IS NOT NULL THEN coalesce({value_sql}.type_url, '') END"
        return StandardConstraint(key, _build_in_sql(key, type_url_sql, literals.quote_strings(values)), allows_zero)
    if kind == "string":
        return _build_string_membership(key, value_sql, values, allows_zero=allows_zero)
    if kind == "bytes":
        sql = _build_in_sql(key, f"hex({value_sql})", ", ".join(map(literals.quote_hex, values)))
        return StandardConstraint(key, sql, allows_zero)
    # No value equals NaN, and no stored timestamp has nanosecond precision.
    if kind == "double":
        values = [value for value in values if not math.isnan(value)]
    elif kind == "timestamp":
        values = [nanos for nanos in values if nanos % 1000 == 0]
    if not values:
        return StandardConstraint(key, "true" if is_negated else f"{value_sql} IS NULL", allows_zero)
    sql = _build_in_sql(key, value_sql, ", ".join(_build_literal_sql(value, kind) for value in values))
    if is_negated or not all(map(math.isfinite, values)):
        return StandardConstraint(key, sql, allows_zero)
    native_values = tuple(_format_native_value(value, kind) for value in values)
    return StandardConstraint(key, sql, allows_zero, ("enum", native_values))


def _translate_bound(key: str, family: Option, value_sql: str, kind: str) -> StandardConstraint | None:
    bounds = {name: parse_scalar(option, kind) for name in _BOUNDS if (option := family.get(name))}
    lower_key = next((name for name in bounds if name.startswith("gt")), None)
    upper_key = next((name for name in bounds if name.startswith("lt")), None)

    def adjust_bound(name: str) -> Any:
        """Make a timestamp bound truncate to the microsecond that accepts the same stored timestamps."""
        if kind == "timestamp" and name in ("gte", "lt"):
            return bounds[name] + 999
        return bounds[name]

    keys = [key]
    if lower_key and upper_key and bounds[upper_key] < bounds[lower_key]:  # the value must be outside the range
        if key != lower_key:
            return None
        keys = [lower_key, upper_key]
    sql = " OR ".join(
        f"{value_sql} {_BOUNDS[name].sql} {_build_literal_sql(adjust_bound(name), kind)}" for name in keys
    )
    if kind == "double":
        sql = f"NOT isnan({value_sql}) AND ({sql})"
    allows_zero = any(_BOUNDS[name].compare(0, bounds[name]) for name in keys)
    if len(keys) > 1:
        return StandardConstraint(f"{lower_key}_{upper_key}_exclusive", sql, allows_zero)
    if kind in NUMERIC_KINDS and not math.isfinite(bounds[key]):
        return StandardConstraint(key, sql, allows_zero)
    native_value = _format_native_value(adjust_bound(key), kind)
    return StandardConstraint(key, sql, allows_zero, (_BOUNDS[key].native_key, (native_value,)))


def _translate_length(key: str, length: int, value_sql: str, kind: str) -> StandardConstraint:
    if kind in ("list", "map"):
        function = "size"
    elif key.endswith("bytes"):
        function = "octet_length"
    else:
        function = "length"
    prefix = key[:3]
    sql_operator = {"min": ">=", "max": "<=", "len": "="}[prefix]
    native_limit = None
    if function != "octet_length" and prefix != "len" and 0 <= length < 10**9:
        native_limit = (f"{prefix}_length", (str(length),))
    allows_zero = prefix == "max" or length == 0
    return StandardConstraint(key, f"{function}({value_sql}) {sql_operator} {length}", allows_zero, native_limit)


def _translate_string_rule(option: Option, family: Option, value_sql: str) -> StandardConstraint | None:
    key = option.name
    if key in _STRING_FORMATS:
        native_limit = ("format", (key,)) if key in ("uuid", "ipv4") else None
        sql = _STRING_FORMATS[key](value_sql)
        return StandardConstraint(key, sql, allows_zero=key == "uri_ref", native_limit=native_limit)
    if key == "well_known_regex":
        is_strict = not family.get("strict") or family.is_enabled("strict")
        return _translate_well_known_regex(option.text, value_sql, is_strict=is_strict)
    argument = parse_scalar(option, "string")
    if key == "pattern":
        java_pattern = regexes.translate_to_java(argument)
        sql = f"{value_sql} RLIKE {literals.quote_string(java_pattern)}"
        return StandardConstraint(key, sql, regexes.matches_empty_string(argument), (key, (java_pattern,)))
    sql = f"{_SUBSTRING_FUNCTIONS[key]}({value_sql}, {literals.quote_string(argument)})"
    return StandardConstraint(key, sql, allows_zero=bool(argument) == (key == "not_contains"))


def _translate_well_known_regex(regex_name: str, value_sql: str, *, is_strict: bool) -> StandardConstraint | None:
    if regex_name in ("KNOWN_REGEX_HTTP_HEADER_NAME", "1"):
        pattern = r":?[0-9a-zA-Z!#$%&'*+-.^_|~`]+" if is_strict else r"[^\x00\n\r]+"
        return StandardConstraint("header_name", build_full_match_sql(value_sql, pattern), allows_zero=False)
    if regex_name in ("KNOWN_REGEX_HTTP_HEADER_VALUE", "2"):
        pattern = r"[^\x00-\x08\x0A-\x1F\x7F]*" if is_strict else r"[^\x00\n\r]*"
        return StandardConstraint("header_value", build_full_match_sql(value_sql, pattern), allows_zero=True)
    if regex_name not in ("KNOWN_REGEX_UNSPECIFIED", "0"):
        raise ValueError(f'"{regex_name}" is not a known pattern.')
    return None


def _translate_bytes_rule(option: Option, value_sql: str) -> StandardConstraint:
    key = option.name
    hex_sql = f"hex({value_sql})"
    if key in _BYTES_FORMAT_LENGTHS:
        return StandardConstraint(key, f"length({value_sql}) IN ({_BYTES_FORMAT_LENGTHS[key]})", allows_zero=False)
    if key == "pattern":
        pattern = parse_scalar(option, "string")
        pattern_sql = literals.quote_string(regexes.translate_to_java(pattern))
        sql = f"coalesce({build_decode_utf8_sql(value_sql, hex_sql)} RLIKE {pattern_sql}, {value_sql} IS NULL)"
        return StandardConstraint(key, sql, allows_zero=regexes.matches_empty_string(pattern))
    data = parse_scalar(option, "bytes")
    if key == "contains":
        sql = build_contains_bytes_sql(hex_sql, data)
    else:
        sql = f"{_SUBSTRING_FUNCTIONS[key]}({hex_sql}, {literals.quote_hex(data)})"
    return StandardConstraint(key, sql, allows_zero=not data)


def _translate_field_mask(key: str, family: Option, value_sql: str, variable: str) -> StandardConstraint:
    """Translate a FieldMask rule. In `in` and `not_in`, a path also matches its subpaths."""
    options = family.get_all(key)
    if key == "const":
        options = [path for mask in options for path in mask.get_all("paths")]
    paths = [parse_scalar(option, "string") for option in options]
    paths_sql = f"{value_sql}.paths"
    if key == "const":
        if not paths:
            return StandardConstraint(key, f"size({paths_sql}) = 0", allows_zero=True)
        equality_sql = f"coalesce({paths_sql} = array({literals.quote_strings(paths)}), false)"
        return StandardConstraint(key, f"{value_sql} IS NULL OR {equality_sql}", allows_zero=False)
    matches_sql = " OR ".join(
        f"startswith(concat(coalesce({variable}, ''), '.'), {literals.quote_string(path + '.')})" for path in paths
    )
    negation = "NOT " if key == "not_in" else ""
    return StandardConstraint(key, f"forall({paths_sql}, {variable} -> {negation}({matches_sql}))", allows_zero=True)
