"""SQL that moves between instants and wall-clock time in a given zone, whatever the session's zone is.

Spark's own casts use the session's zone, so a CHECK built on them would judge a row by who writes it.
"""

from enforcer.rules.quoting import literal

MICROSECOND = "INTERVAL '0.000001' SECOND"
MICROSECONDS = {"hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000, "millisecond": 1000}
NOW = "current_timestamp()"
EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"

_DATE = r"\d{4}-\d\d?-\d\d?"
_TIME = r"[ T]\d\d?:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?"
_ZONE = r" ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"


def wall_clock(instant: str, zone: str) -> str:
    """A TIMESTAMP as the TIMESTAMP_NTZ that a clock in the zone shows."""
    return f"({EPOCH} + {MICROSECOND} * unix_micros({shift_to_zone(instant, zone)}))"


def shift_to_zone(instant: str, zone: str) -> str:
    """Return the TIMESTAMP whose time in UTC is the local time of `instant` in `zone`."""
    return instant if zone == "UTC" else f"from_utc_timestamp({instant}, {literal(zone)})"


def instant_of(wall: str, zone: str) -> str:
    """A DATE or TIMESTAMP_NTZ in the zone as a TIMESTAMP."""
    return _in_zone(f"CAST(CAST({wall} AS TIMESTAMP_NTZ) AS STRING)", zone)


def formatted(instant: str, pattern: str, zone: str) -> str:
    """`date_format` in the zone. Only the JSON and CSV writers let the caller choose one."""
    options = f"map('timestampFormat', {literal(pattern)}, 'timeZone', {literal(zone)})"
    return f"get_json_object(to_json(named_struct('t', {instant}), {options}), '$.t')"


def parse_moment(text: str, type_name: str, zone: str) -> str:
    """Text with the year first as a date or timestamp; NULL unless all of it survives.

    Spark's cast alone would read "2031" and "12:30" too, and drop the time of a date.
    """
    text = f"replace(trim({text}), '/', '-')"

    def when(pattern: str, value: str) -> str:
        whole = literal(f"^{pattern}\\z")
        return f"WHEN {text} RLIKE {whole} THEN {value}"

    if type_name == "date":
        branches = [when(rf"{_DATE}(?:[ T]00?:00(?::00(?:\.0+)?)?)?", f"TRY_CAST({text} AS DATE)")]
    elif type_name == "timestamp_ntz":
        branches = [when(f"{_DATE}(?:{_TIME})?", f"TRY_CAST({text} AS TIMESTAMP_NTZ)")]
    else:
        # Spark takes a zone only after seconds.
        seconds = literal(r"^([^:]+:\d\d)(?![:\d])")
        padded = f"regexp_replace({text}, {seconds}, '$1:00')"
        branches = [
            when(_DATE + _TIME, _in_zone(padded, zone)),
            when(_DATE + _TIME + _ZONE, f"TRY_CAST({padded} AS TIMESTAMP_LTZ)"),
            when(_DATE, _in_zone(f"concat({text}, ' 00:00:00')", zone)),
        ]
    return f"CASE {' '.join(branches)} END"


def _in_zone(text: str, zone: str) -> str:
    suffix = "Z" if zone == "UTC" else f" {zone}"
    return f"TRY_CAST(concat({text}, {literal(suffix)}) AS TIMESTAMP_LTZ)"
