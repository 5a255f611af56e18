"""Turns a value, as it was written, into a SQL literal of a column's type."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from enforcer.contract.types import DataType
from enforcer.rules.quoting import literal

_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,6}))? ?(Z|[+-]\d\d(?::\d\d)?)?)?", re.ASCII
)


def typed_literal(text: str, type_: DataType, zone: str) -> str:
    """Raises ValueError if the text is no value of that type."""
    match type_.family:
        case "text":
            return literal(text)
        case "number":
            return _number(text, type_)
        case "boolean" if text.lower() in ("true", "false"):
            return text.lower()
        case "date" if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return f"DATE '{_parse_datetime(text, text).date()}'"
        case "timestamp" | "timestamp_ntz" if parts := _MOMENT.fullmatch(text):
            return _moment(parts, type_, zone)
    example = {"boolean": "true", "date": "2031-01-05"}.get(type_.family, "2031-01-05 14:30:00")
    if type_.family not in ("boolean", "date", "timestamp", "timestamp_ntz"):
        raise ValueError(f"a value of type {type_} cannot be written in a contract")
    raise ValueError(f'"{text}" is not a {type_}, such as {example}')


def _number(text: str, type_: DataType) -> str:
    if not _NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise ValueError(f'"{text}" is not a number')
    if type_.name in ("float", "double"):
        double = f"{float(text)!r}D".upper()
        # The float nearest to 0.1 is above the double nearest to it, and must still meet `max: 0.1`.
        return f"CAST({double} AS FLOAT)" if type_.name == "float" else double
    plain = format(Decimal(text), "f")
    if len(re.sub(r"^-?0*|\.", "", plain)) > 38:
        raise ValueError(f'"{text}" has more than 38 digits')
    return plain


def _parse_datetime(iso_text: str, input_text: str) -> datetime:
    try:
        return datetime.fromisoformat(iso_text)
    except ValueError:
        raise ValueError(f'"{input_text}" is not a valid date or time: one of its fields is out of range') from None


def _moment(parts: re.Match[str], type_: DataType, zone: str) -> str:
    day, minute, second, fraction, offset = parts.groups("")
    offset = offset.replace("Z", "+00:00") + ":00" * (len(offset) == 3)
    moment = _parse_datetime(f"{day} {minute or '00:00'}{second or ':00'}.{fraction:0<6}{offset}", parts[0])
    if type_.family == "timestamp_ntz":
        if offset:
            raise ValueError(f'"{parts[0]}" has a time zone, and a timestamp_ntz has none')
        return f"TIMESTAMP_NTZ '{moment}'"
    if not offset:
        moment = moment.replace(tzinfo=UTC if zone == "UTC" else ZoneInfo(zone))
    return f"TIMESTAMP_LTZ '{moment}'"
