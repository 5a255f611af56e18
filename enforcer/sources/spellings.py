"""Respells the dates and numbers of text files as Spark reads them. What could mean two things is left to fail."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import SparkSession

from enforcer.contract.types import DataType
from enforcer.errors import SourceError
from enforcer.rules import clock
from enforcer.rules.quoting import literal
from enforcer.rules.terms import MOMENTS
from enforcer.sources.options import ReadOptions
from enforcer.storage.failures import SPARK_ERRORS

_MONTHS = (
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?", "aug(?:ust)?"),
    *("sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
)
_MONTH, _DAY, _YEAR = rf"({'|'.join(_MONTHS)})\.?", r"(\d\d?)(?:st|nd|rd|th|\.)?", r"(\d{4})(?!\d),?"
_NUMERIC = rf"^(\d\d?)[./-](\d\d?)[./-]{_YEAR}"
_OVER_12 = r"(1[3-9]|[23]\d)"
# Appended to the text, so that a pattern can look a month or an afternoon's hour up in it.
_LOOKUP = "#" + "".join(f"<{name[:3]}={n}><{n}={n % 12 + 12}>" for n, name in enumerate(_MONTHS, 1))
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+(?:Z|[+-][\d:]+)?)?")
_GROUPING = " '\u00a0\u202f\u2019"
AMBIGUOUS = " (ambiguous)"


def _groupers(mark: str) -> str:
    return _GROUPING + {".": ",", ",": ".", "": ""}[mark]


def _number(mark: str) -> str:
    """A number with this decimal mark, whose thousands may be grouped by the other."""
    groups, mark = re.escape(_groupers(mark)), mark or "."
    return rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|\d*)(?:\{mark}\d*)?(?:[eE][+-]?\d+)?"


_NUMBERS = {mark: re.compile(_number(mark)) for mark in ".,"}
_PLAIN_NUMBER = re.compile(r"[+-]?\d*\.?\d*(?:[eE][+-]?\d+)?")
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class Spelling:
    """That of one file."""

    day_first: bool | None = None  # None: only a day above 12 tells
    decimal_mark: str | None = None  # None: plain numbers only; empty: also with spaces between thousands
    plain: frozenset[str] = frozenset()  # the columns of dates that need no respelling

    @classmethod
    def of(cls, options: ReadOptions, columns: Mapping[str, tuple[DataType, Sequence[str]]]) -> Spelling:
        """From the options, or else from a sample of each column's values, if they leave only one reading."""
        moments = {name: values for name, (type_, values) in columns.items() if type_.family in MOMENTS}
        plain = frozenset(name for name, values in moments.items() if values and all(map(_ISO.fullmatch, values)))
        if patterns := list(filter(None, [options.date_format, options.timestamp_format])):
            day_first = _only({each.index("d") < each.index("M") for each in patterns if not each.startswith("y")})
            plain = frozenset()
        else:
            day_first = _day_first(value for name, values in moments.items() if name not in plain for value in values)
        numbers = {value for type_, values in columns.values() if type_.family == "number" for value in values}
        return cls(day_first, options.decimal_mark or _decimal_mark(numbers), plain)

    def respelled(self, name: str, text: str, type_: DataType, options: ReadOptions) -> str:
        """SQL for a column's text."""
        if type_.family in MOMENTS and name not in self.plain:
            patterns = [options.date_format, options.timestamp_format][:: 1 if type_.family == "date" else -1]
            given = [_by_pattern(text, pattern) for pattern in patterns if pattern]
            return f"coalesce({', '.join([*given, self._moment(text), text])})"
        if type_.family == "number" and self.decimal_mark is not None:
            return self._plain_number(text, self.decimal_mark, is_told=bool(options.decimal_mark))
        return text

    def _moment(self, text: str) -> str:
        if self.day_first is None:
            numeric = [
                (rf"^{_OVER_12}[./-](\d\d?)[./-]{_YEAR}", "$3-$2-$1"),
                (rf"^(\d\d?)[./-]{_OVER_12}[./-]{_YEAR}", "$3-$1-$2"),
                (rf"^0?(\d\d?)[./-]0?\1[./-]{_YEAR}", "$2-$1-$1"),
            ]
        else:
            numeric = [(_NUMERIC, "$3-$2-$1" if self.day_first else "$3-$1-$2")]
        steps = [
            (r"^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?|\s+(?=#<jan=)", ""),
            *numeric,
            (rf"^{_DAY}[ /-]?{_MONTH},?[ /-]?{_YEAR}", "$3-$2-$1"),
            (rf"^{_MONTH} {_DAY},? {_YEAR}", "$3-$1-$2"),
            (r"^(\d{4})([./]?)(\d\d)\2(\d\d)(?!\d)", "$1-$3-$4"),
            (r"^(\d{4})-([a-z]{3})[a-z]*(-.*<\2=(\d+)>)", "$1-$4$3"),
            (r" 0?(\d\d?)(:[\d:.]+)[ \u202f]?pm(.*<\1=(\d+)>)", " $4$2$3"),
            (r" (?:12|0?(\d|1[01]))(:[\d:.]+)[ \u202f]?am", " 0$1$2"),
            (rf"(?<= )0(?=\d\d:)|{re.escape(_LOOKUP)}\z", ""),
        ]
        sql = f"concat({text}, {literal(_LOOKUP)})"
        for pattern, replacement in steps:
            sql = f"regexp_replace({sql}, {literal('(?i)' + pattern)}, {literal(replacement)})"
        is_iso = f"substr({text}, 5, 1) = '-' AND upper(right({text}, 1)) <> 'M'"
        return f"CASE WHEN {is_iso} THEN {text} WHEN TRY_CAST({sql} AS DATE) IS NOT NULL THEN {sql} END"

    def _plain_number(self, text: str, mark: str, *, is_told: bool) -> str:
        plain = f"translate(trim({text}), {literal((mark or '.') + _groupers(mark))}, '.')"
        # One stray 12,5 must not turn every 1.234 into thousands.
        doubtful = literal(r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$")
        marked = f"WHEN {text} RLIKE {doubtful} THEN concat({text}, '{AMBIGUOUS}') " * (mark == "," and not is_told)
        whole = literal(rf"^\s*{_number(mark)}\s*$")
        return f"CASE {marked}WHEN {text} RLIKE {whole} THEN {plain} ELSE {text} END"


def _only(readings: set[bool]) -> bool | None:
    return readings.pop() if len(readings) == 1 else None


def _day_first(values: Iterable[str]) -> bool | None:
    pairs = [(int(found[1]), int(found[2])) for value in values if (found := re.match(_NUMERIC, value))]
    return _only({one > 12 for one, other in pairs if min(one, other) <= 12 < max(one, other) <= 31})


def _decimal_mark(values: Iterable[str]) -> str | None:
    marks, is_plain = set(), True
    for value in values:
        if not value.isdecimal() and not re.fullmatch(_EITHER_WAY, value):
            fitting = [mark for mark, number in _NUMBERS.items() if number.fullmatch(value)]
            marks |= {fitting[0] == ","} if len(fitting) == 1 else set()
            is_plain &= not fitting or bool(_PLAIN_NUMBER.fullmatch(value))
    return None if is_plain or len(marks) > 1 else "" if not marks else "," if _only(marks) else "."


def _by_pattern(text: str, pattern: str) -> str:
    """Spark would read it in the session's time zone, unless the text has one."""
    if re.search("[XxZzVO]", re.sub("'[^']*'", "", pattern)):
        instant, zone = f"try_to_timestamp(trim({text}), {literal(pattern)})", "Z"
    else:
        instant, zone = f"try_to_timestamp(concat(trim({text}), ' Z'), {literal(pattern + ' X')})", ""
    return f"concat(CAST({clock.wall_clock(instant, 'UTC')} AS STRING), '{zone}')"


def require_usable_patterns(spark: SparkSession, options: ReadOptions) -> None:
    for option in ("date_format", "timestamp_format"):
        if pattern := getattr(options, option):
            try:
                spark.sql(f"SELECT {_by_pattern(literal(''), pattern)}").collect()
            except SPARK_ERRORS:
                raise SourceError(f'Spark cannot use the {option} "{pattern}". Write one such as dd/MM/yyyy.') from None


def hint(type_: DataType) -> str:
    """For a file's value that does not convert."""
    if type_.family == "number":
        return "options: decimal_mark, null_value"
    option = "date_format, " if type_.family == "date" else "timestamp_format, " * (type_.family in MOMENTS)
    return f"option{'s' * bool(option)}: {option}null_value"
