"""Translates CEL's scalar functions and protovalidate's extension functions to SQL."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import available_timezones

from enforcer.formats.proto import addresses, literals, regexes
from enforcer.formats.proto.values import CelValue, make_constant, make_predicate, make_value, normalize_timestamp

_MAX_DOUBLE = "1.7976931348623157e308"
_MICROS_PER_UNIT = {
    "h": 3_600_000_000,
    "m": 60_000_000,
    "s": 1_000_000,
    "ms": 1000,
    "us": 1,
    "µs": 1,
    "ns": Decimal("0.001"),
}
_DURATION_ACCESSOR_UNITS = {"getHours": "h", "getMinutes": "m", "getSeconds": "s"}
_TIMESTAMP_ACCESSORS = {
    "getFullYear": "year({})",
    "getMonth": "(month({}) - 1)",
    "getDate": "day({})",
    "getDayOfMonth": "(day({}) - 1)",
    "getDayOfWeek": "(dayofweek({}) - 1)",
    "getDayOfYear": "(dayofyear({}) - 1)",
    "getHours": "hour({})",
    "getMinutes": "minute({})",
    "getSeconds": "second({})",
    "getMilliseconds": "(pmod(unix_micros({}), 1000000) div 1000)",
}
_ASCII_LOWERCASE, _ASCII_UPPERCASE = "'abcdefghijklmnopqrstuvwxyz'", "'ABCDEFGHIJKLMNOPQRSTUVWXYZ'"
_WHITESPACE = r"[\t-\r \x85\xA0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000]"
_TRIM_PATTERN_SQL = literals.quote_string(f"^{_WHITESPACE}+|(?<!{_WHITESPACE}){_WHITESPACE}+$")
# Maps a signature (the function name and argument kinds) to the result kind and a SQL template.
_SQL_TEMPLATES = {
    "size string": ("int", "length({0})"),
    "size bytes": ("int", "(length({0}) div 2)"),
    "contains string string": ("bool", "contains({0}, {1})"),
    **dict.fromkeys(["startsWith string string", "startsWith bytes bytes"], ("bool", "startswith({0}, {1})")),
    **dict.fromkeys(["endsWith string string", "endsWith bytes bytes"], ("bool", "endswith({0}, {1})")),
    "lowerAscii string": ("string", f"translate({{0}}, {_ASCII_UPPERCASE}, {_ASCII_LOWERCASE})"),
    "upperAscii string": ("string", f"translate({{0}}, {_ASCII_LOWERCASE}, {_ASCII_UPPERCASE})"),
    "trim string": ("string", f"regexp_replace({{0}}, {_TRIM_PATTERN_SQL}, '')"),
    "indexOf string string": ("int", "(instr({0}, {1}) - 1)"),
    "charAt string int": ("string", "CASE WHEN {1} BETWEEN 0 AND length({0}) THEN substring({0}, {1} + 1, 1) END"),
    "substring string int": ("string", "CASE WHEN {1} BETWEEN 0 AND length({0}) THEN substring({0}, {1} + 1) END"),
    "substring string int int": (
        "string",
        "CASE WHEN {1} >= 0 AND {2} BETWEEN {1} AND length({0}) THEN substring({0}, {1} + 1, {2} - {1}) END",
    ),
    "isNan double": ("bool", "isnan({0})"),
    "isInf double": ("bool", f"(abs({{0}}) > {_MAX_DOUBLE} AND NOT isnan({{0}}))"),
    "isInf double int": (
        "bool",
        f"(NOT isnan({{0}}) AND ({{1}} >= 0 AND {{0}} > {_MAX_DOUBLE} OR {{1}} <= 0 AND {{0}} < -{_MAX_DOUBLE}))",
    ),
    **dict.fromkeys(["int uint", "int double"], ("int", "CAST({0} AS BIGINT)")),
    "int string": ("int", "CASE WHEN {0} RLIKE '^[+-]?[0-9]+$' THEN CAST({0} AS BIGINT) END"),
    "int timestamp": ("int", "unix_seconds({0})"),
    "uint int": ("uint", "CASE WHEN {0} >= 0 THEN {0} END"),
    "uint double": ("uint", "CASE WHEN {0} >= 0 THEN CAST({0} - {0} % 1 AS DECIMAL(20,0)) END"),
    "uint string": ("uint", "CASE WHEN {0} RLIKE '^[0-9]+$' THEN CAST({0} AS DECIMAL(20,0)) END"),
    **dict.fromkeys(["double int", "double uint"], ("double", "CAST({0} AS DOUBLE)")),
    "double string": ("double", "CASE WHEN {0} RLIKE '^[!-~]+(?<![0-9.][dDfF])$' THEN CAST({0} AS DOUBLE) END"),
    **dict.fromkeys(["string int", "string uint", "string bool"], ("string", "CAST({0} AS STRING)")),
    "bytes string": ("bytes", "hex({0})"),
}
_ADDRESS_FUNCTIONS: dict[str, Callable[..., str]] = {
    "isEmail string": addresses.build_email_sql,
    "isHostname string": addresses.build_hostname_sql,
    "isUri string": addresses.build_uri_sql,
    "isUriRef string": lambda sql: addresses.build_uri_sql(sql, allow_relative=True),
    "isHostAndPort string bool": addresses.build_host_and_port_sql,
    **dict.fromkeys(["isIp string", "isIp string int"], addresses.build_ip_sql),
    **{f"isIpPrefix string{suffix}": addresses.build_ip_prefix_sql for suffix in ("", " int", " int bool")},
    "isIpPrefix string bool": lambda sql, is_strict: addresses.build_ip_prefix_sql(sql, is_strict=is_strict),
}


def translate_function(name: str, arguments: list[CelValue]) -> CelValue:
    """Translate a call to the function `name`. Raise ValueError if it is not supported for these `arguments`."""
    kinds = [argument.kind for argument in arguments]
    signature = " ".join([name, *kinds])
    if kinds == [name] or (name == "dyn" and len(kinds) == 1):
        return arguments[0]
    if len(arguments) == 1 and (constant := _fold_conversion(signature, arguments[0].constant)):
        return constant
    if signature in _SQL_TEMPLATES:
        result_kind, template = _SQL_TEMPLATES[signature]
        operands = [normalize_timestamp(argument).operand_sql for argument in arguments]
        return make_value(result_kind, template.format(*operands))
    if name in _TIMESTAMP_ACCESSORS and kinds in (["timestamp"], ["timestamp", "string"]):
        return make_value("int", _TIMESTAMP_ACCESSORS[name].format(_build_local_timestamp_sql(*arguments)))
    if name in _DURATION_ACCESSOR_UNITS and kinds == ["duration"]:
        unit = _DURATION_ACCESSOR_UNITS[name]
        return make_value("int", f"({arguments[0].operand_sql} div {_MICROS_PER_UNIT[unit]})")
    if signature == "string bytes" and arguments[0].source_sql:
        return make_value("string", build_decode_utf8_sql(arguments[0].source_sql, arguments[0].sql))
    if arguments and (result := _translate_pattern_function(signature, arguments[0], arguments[1:])):
        return result
    raise ValueError(f"{name}({', '.join(kinds)}) is not supported.")


def _fold_conversion(signature: str, constant: Any) -> CelValue | None:
    """Evaluate a type conversion of `constant` at translation time, or return None if that is not possible."""
    if constant is None:
        return None
    match signature:
        case "duration string":
            return make_constant("duration", _parse_duration_micros(constant))
        case "timestamp string":
            return make_constant("timestamp", _parse_timestamp_micros(constant))
        case "bytes string":
            return make_constant("bytes", constant.encode())
        case "uint int" if constant >= 0:
            return make_constant("uint", constant)
    return None


def _translate_pattern_function(signature: str, receiver: CelValue, arguments: list[CelValue]) -> CelValue | None:
    """Translate a function whose `arguments` determine a pattern and must be constant. Return None for any other."""
    constants = [argument.constant for argument in arguments]
    if None in constants:
        if signature in _ADDRESS_FUNCTIONS or signature.startswith(("matches", "contains", "replace", "split")):
            raise ValueError(f"{signature.split()[0]}() requires constant arguments.")
        return None
    if signature in _ADDRESS_FUNCTIONS:
        return make_predicate(_ADDRESS_FUNCTIONS[signature](receiver.operand_sql, *constants))
    if signature == "matches string string":
        pattern_sql = literals.quote_string(regexes.translate_to_java(constants[0]))
        return make_predicate(f"{receiver.operand_sql} RLIKE {pattern_sql}")
    if signature == "contains bytes bytes":
        return make_predicate(build_contains_bytes_sql(receiver.operand_sql, constants[0]))
    if signature == "replace string string string" and constants[0]:
        return make_value("string", f"replace({receiver.sql}, {arguments[0].sql}, {arguments[1].sql})")
    if signature == "split string string" and constants[0]:
        parts = make_value("list", f"split({receiver.sql}, {literals.quote_string(re.escape(constants[0]))})")
        return replace(parts, type=replace(parts.type, element=arguments[0].type))
    return None


def build_contains_bytes_sql(hex_sql: str, data: bytes) -> str:
    return f"{hex_sql} RLIKE '^(?:..)*?{data.hex().upper()}'"


def build_decode_utf8_sql(binary_sql: str, hex_sql: str) -> str:
    """Return SQL that decodes `binary_sql` as a string, and is NULL for invalid UTF-8."""
    is_valid_sql = addresses.build_full_match_sql(hex_sql, f"(?:{addresses.build_utf8_pattern()})*+")
    return f"CASE WHEN {is_valid_sql} THEN coalesce(CAST({binary_sql} AS STRING), '') END"


def _build_local_timestamp_sql(timestamp: CelValue, time_zone: CelValue | None = None) -> str:
    utc_sql = normalize_timestamp(timestamp).sql
    if time_zone is None or time_zone.constant == "UTC":
        return utc_sql
    if offset := re.fullmatch(r"([+-]?)(\d\d?):(\d\d)", time_zone.constant or ""):
        sign, hours, minutes = offset.groups()
        return f"{utc_sql} {sign or '+'} INTERVAL {int(hours) * 60 + int(minutes)} MINUTES"
    if time_zone.constant not in available_timezones():
        raise ValueError("the time zone must be a constant such as 'Europe/Oslo' or '+01:00'.")
    return f"from_utc_timestamp({utc_sql}, {time_zone.sql})"


def _parse_duration_micros(literal: str) -> Decimal:
    component = r"(\d{1,18}(?:\.\d{0,9})?|\.\d{1,9})(h|ms|m|s|us|µs|ns)"
    if not re.fullmatch(f"[+-]?(?:0|(?:{component})+)", literal):
        raise ValueError(f'invalid duration "{literal}": expected a value such as 1h30m.')
    micros = Decimal()
    for amount, unit in re.findall(component, literal):
        micros += Decimal(amount) * Decimal(str(_MICROS_PER_UNIT[unit]))
    return -micros if literal[0] == "-" else micros


def _parse_timestamp_micros(literal: str) -> int:
    match = re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,6})\d{0,3})?(Z|[+-]\d\d:\d\d)", literal)
    if not match:
        raise ValueError(f'invalid timestamp "{literal}": expected a value such as 2031-01-05T14:30:00Z.')
    date_time, fraction, offset = match.groups(default="")
    timestamp = datetime.fromisoformat(f"{date_time}.{fraction:0<6}{offset.replace('Z', '+00:00')}")
    since_epoch = timestamp.replace(tzinfo=None) - literals.EPOCH - (timestamp.utcoffset() or timedelta())
    return since_epoch // timedelta(microseconds=1)
