"""Parses protobuf and CEL literals, and formats literals and identifiers as contract SQL."""

import math
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache

from enforcer.contract.types import backticked
lazy from enforcer.rules.parsing import AsWritten

_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))|[^\\]+", re.S)
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\'\"?`", "\a\b\f\n\r\t\v\\'\"?`", strict=True))
EPOCH = datetime(1970, 1, 1)


def unescape_string(body: str, *, as_text: bool = False) -> bytes:
    """Decode the escape sequences in `body`, the content of a string literal. Raise ValueError for an invalid one.

    An octal or hexadecimal escape is a code point with `as_text`, as in a CEL string, and otherwise a byte.
    """
    data = b"".join(_unescape_match(match, as_text=as_text) for match in _ESCAPE.finditer(body))
    if b"\xed" not in data or (not as_text and "\\u" not in body):
        return data
    try:  # combine each surrogate pair into one code point
        return data.decode(errors="surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16").encode()
    except UnicodeError:
        raise ValueError("a string literal contains an unpaired surrogate.") from None


def _unescape_match(match: re.Match[str], *, as_text: bool) -> bytes:
    octal, hex_byte, short_unicode, long_unicode, letter = match.groups()
    if letter:
        if letter not in _SIMPLE_ESCAPES:
            raise ValueError(
                f'invalid escape sequence "\\{letter}". Write "\\\\{letter}" for a backslash followed by {letter}.'
            )
        return _SIMPLE_ESCAPES[letter].encode()
    if octal:
        code = int(octal, 8)
    elif hex_digits := hex_byte or short_unicode or long_unicode:
        code = int(hex_digits, 16)
    else:
        return match[0].encode()
    if code > 0x10FFFF:
        raise ValueError(f'"{match[0]}" is not a valid Unicode code point.')
    if as_text or short_unicode or long_unicode:
        return chr(code).encode(errors="surrogatepass")
    return bytes([code % 256])


def parse_integer(literal: str) -> int:
    """Parse a decimal, octal or hexadecimal `literal`. Raise ValueError if it is invalid."""
    if not re.fullmatch(r"[+-]?(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,22}|[1-9][0-9]{0,19})", literal):
        raise ValueError(f'"{literal}" is not a valid integer.')
    if re.match(r"[+-]?0\d", literal):
        return int(literal, 8)
    return int(literal, 0)


@cache
def _get_sql_keywords() -> frozenset[str]:
    return frozenset(keyword for phrase in AsWritten.Tokenizer.KEYWORDS for keyword in phrase.split())


def quote_identifier(name: str) -> str:
    """Quote `name` if it is a SQL keyword."""
    return backticked(name) if name.upper() in _get_sql_keywords() else name


def build_field_access_sql(parent_sql: str, name: str) -> str:
    """Return SQL for the field `name` of a struct, or for a column if `parent_sql` is empty."""
    return f"{parent_sql}.{quote_identifier(name)}".lstrip(".")


def quote_string(value: str) -> str:
    quoted = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if "${" in value:  # not allowed in contract SQL, even inside a literal
        return "concat(" + quoted.replace("${", "$', '{") + ")"
    return quoted


def quote_strings(values: Iterable[str]) -> str:
    """Return `values` as comma-separated SQL literals."""
    return ", ".join(map(quote_string, values))


def quote_hex(data: bytes) -> str:
    """Return the SQL string literal that `hex(data)` equals."""
    return f"'{data.hex().upper()}'"


def build_double_sql(value: float) -> str:
    literal = repr(value)
    if not math.isfinite(value):
        return f"CAST('{literal.replace('inf', 'Infinity').replace('nan', 'NaN')}' AS DOUBLE)"
    return literal if "e" in literal else f"{literal}e0"


def format_decimal(value: Decimal) -> str:
    return format(value.normalize(), "f")


def format_timestamp(epoch_micros: int) -> str:
    try:
        return f"{EPOCH + timedelta(microseconds=epoch_micros)}Z"
    except OverflowError:
        raise ValueError("the timestamp is out of range: expected a year from 1 to 9999.") from None


def build_timestamp_sql(epoch_micros: int) -> str:
    return f"timestamp('{format_timestamp(epoch_micros)}')"
