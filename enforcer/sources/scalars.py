"""Converts single values. The SQL yields NULL for any value that would not survive."""

from enforcer.contract.types import EXACT_BITS, INTEGER_BITS, DataType, Scalar
from enforcer.rules import clock
from enforcer.rules.quoting import cast_type, literal
from enforcer.rules.terms import MOMENTS


def convert(value: str, source: Scalar, target: Scalar, zone: str) -> str | None:
    """None if no value of the source type could convert."""
    cast = f"TRY_CAST({value} AS {cast_type(target)})"
    if source.family == "text":
        return _from_text(value, target, zone)
    if target.family == "text" and source.family in ("number", "boolean", *MOMENTS):
        return as_text(value, source, zone)
    if {source.family, target.family} <= {"number", "boolean"}:
        survives = f"TRY_CAST({cast} AS {cast_type(source)}) = {value}"
        if target.name in EXACT_BITS and source.name in ("double", "decimal"):
            survives += f" OR TRY_CAST(CAST({cast} AS STRING) AS {cast_type(source)}) = {value}"
        return f"CASE WHEN {survives} THEN {cast} END"
    if source.family in MOMENTS and target.family in MOMENTS:
        if target.family == "timestamp":
            return clock.instant_of(value, zone)
        wall = clock.wall_clock(value, zone) if source.family == "timestamp" else value
        cast = f"CAST({wall} AS {cast_type(target)})"
        return f"CASE WHEN CAST({cast} AS TIMESTAMP_NTZ) = {wall} THEN {cast} END"
    return None


def as_text(value: str, type_: DataType, zone: str) -> str:
    """Any value as text that holds all of it."""
    if type_.family == "timestamp":
        return clock.formatted(value, "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX", zone)
    if type_.family in ("array", "map", "struct"):
        options = f"'timeZone', {literal(zone)}, 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX'"
        return f"to_json({value}, map({options}, 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS'))"
    return f"hex({value})" if type_.family == "binary" else f"CAST({value} AS STRING)"


def _matches(text: str, pattern: str) -> str:
    whole = literal(rf"^\s*(?:{pattern})\s*\z")
    return f"{text} RLIKE {whole}"


def _from_text(text: str, target: Scalar, zone: str) -> str | None:
    cast = f"TRY_CAST({text} AS {cast_type(target)})"
    if target.family in MOMENTS:
        return f"coalesce({_plain_moment(text, target, zone)}, {clock.parse_moment(text, target.name, zone)})"
    if target.name in INTEGER_BITS:
        # pandas and spreadsheets write whole numbers as 17.0.
        zeros = literal(r"(?<=\d)\.0*\s*\z")
        return f"coalesce({cast}, TRY_CAST(regexp_replace({text}, {zeros}, '') AS {cast_type(target)}))"
    as_double = f"TRY_CAST({text} AS DOUBLE)"
    if target.name == "decimal":
        fits = _matches(text, rf"[+-]?\d*(?:\.\d{{0,{target.scale}}}0*)?")
        scientific = _matches(text, r"[+-]?\d?\.?\d{0,15}[eE][+-]?\d{1,2}")
        point = f"instr({text}, '.')"
        short = (
            f"({point} = 0 OR octet_length({text}) - {point} <= {target.scale}) AND NOT contains(lower({text}), 'e')"
        )
        return (
            f"CASE WHEN ({short}) OR {fits} OR ({scientific} AND CAST({cast} AS DOUBLE) = {as_double}) THEN {cast} END"
        )
    if target.name in EXACT_BITS:
        return _float_from_text(text, cast, as_double, target)
    if target.name == "variant":
        return f"try_parse_json({text})"
    if target.family == "boolean":  # Spark knows true, t, yes, y and 1
        return f"coalesce({cast}, CASE lower(trim({text})) WHEN 'on' THEN true WHEN 'off' THEN false END)"
    return cast if target.family == "binary" else None


def _plain_moment(text: str, target: Scalar, zone: str) -> str:
    """The usual spelling, with as little work as can be; NULL for any other."""
    shape = r"^\d{4}-\d\d-\d\d" + r"[ T]\d\d:\d\d:\d\d(?:\.\d{1,6}+)?+" * (target.name != "date")
    applies = "true"
    if target.name == "timestamp":
        # Spark is much quicker with text that names no zone, which it reads in the session's.
        applies = f"current_timezone() IN ({literal(zone)}, {literal('Etc/' + zone)})"
        shape += "Z?+" * (zone == "UTC")
    local = f"substring_index({text}, 'Z', 1)" if shape.endswith("Z?+") else text
    is_plain = f"{text} RLIKE " + literal(shape + r"\z")
    return f"CASE WHEN {applies} AND {is_plain} THEN TRY_CAST({local} AS {cast_type(target)}) END"


def _float_from_text(text: str, cast: str, as_double: str, target: Scalar) -> str:
    """The nearest value is the best that a fraction can get, but no overflow, underflow or lost whole digit."""
    short = _matches(text, r"[+-]?\d{0,15}(?:\.\d{0,99})?")
    special = _matches(text, "(?i:[+-]?inf(?:inity)?|nan)")
    whole = _matches(text, r"[+-]?\d{1,38}(?:\.0*)?")
    exact = f"TRY_CAST(format_string('%.0f', {as_double}) AS DECIMAL(38,0)) = TRY_CAST({text} AS DECIMAL(38,0))"
    number = _matches(text, r"[+-]?\d*\.?\d*(?:[eE][+-]?\d+)?")
    zero = _matches(text, r"[+-]?[0.]+(?:[eE].*)?")
    in_range = f"abs({as_double}) < double('inf') AND ({as_double} <> 0 OR {zero})"
    survives = f"CASE WHEN {short} OR {special} THEN true WHEN {whole} THEN {exact} ELSE {number} AND {in_range} END"
    if target.name == "float":
        survives += f" AND {as_double} IN (CAST({cast} AS DOUBLE), CAST(CAST({cast} AS STRING) AS DOUBLE))"
    return f"CASE WHEN {survives} THEN {cast} END"
