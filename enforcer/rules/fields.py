"""Predicates on one field, which may lie inside structs, arrays and maps."""

from collections.abc import Callable
from dataclasses import dataclass

from enforcer.contract.model import BOUNDS, LENGTHS, Limit
from enforcer.contract.paths import MAP_KEY, Path, resolve
from enforcer.contract.types import DataType, Struct
from enforcer.errors import suggest
from enforcer.rules.dialects import Dialect
from enforcer.rules.metrics import OPERATORS
from enforcer.rules.patterns import FORMATS, java_pattern
from enforcer.rules.quoting import identifier, literal
from enforcer.rules.values import typed_literal

_OPERATORS = OPERATORS | {"min_length": ">=", "max_length": "<="}
_FLOATS = ("float", "double")
_ORDERED = ("number", "date", "timestamp", "timestamp_ntz", "text")


@dataclass(frozen=True)
class Site:
    """How SQL reaches a field's value, and the struct around it, if there is one."""

    value: str
    parent: str | None
    in_lambda: bool


def wherever_present(
    row: Struct, path: Path, condition: Callable[[Site], str], at_once: Callable[[str, str], str] | None = None
) -> str:
    """A predicate that demands the condition of every occurrence of a field whose parent is not NULL.

    Spark generates no code for a lambda. `at_once` may do without the innermost: it is given SQL for the array of the
    field's values, and the test that uses the lambda.
    """

    def descend(site: Site, depth: int) -> str:
        if depth == len(path):
            return condition(site)
        step, value = path[depth], site.value
        if isinstance(step, str):
            inner = descend(Site(f"{value}.{identifier(step)}", value, site.in_lambda), depth + 1)
            return f"{value} IS NULL OR {inner}"
        members = value
        if resolve(row, path[:depth])[1].family == "map":
            members = f"map_keys({value})" if step == MAP_KEY else f"map_values({value})"
        variable = f"x{depth}"
        while row.find(variable):
            variable += "_"
        inner = descend(Site(variable, None, True), depth + 1)
        test, rest = f"forall({members}, {variable} -> {inner})", path[depth + 1 :]
        if at_once and all(isinstance(name, str) for name in rest):
            # Delta cannot follow a dotted name into an array.
            test = at_once(members + "".join(f"[{literal(str(name))}]" for name in rest), test)
        return f"{value} IS NULL OR {test}"

    return descend(Site(identifier(str(path[0])), None, False), 1)


def not_null(row: Struct, path: Path, dialect: Dialect) -> str:
    def sorts_first(values: str, one_by_one: str) -> str:
        """A NULL sorts first. One that is there may stand for an absent parent."""
        return f"get(sort_array({values}), 0) IS NOT NULL OR {one_by_one}"

    can_sort = dialect.supports_array_field_access and resolve(row, path)[1].family in _ORDERED
    return wherever_present(row, path, lambda site: f"{site.value} IS NOT NULL", sorts_first if can_sort else None)


def within(row: Struct, path: Path, type_: DataType, limit: Limit, dialect: Dialect) -> str:
    """Raises ValueError if the limit does not suit the type."""

    def test(value: str) -> str:
        sql = _test(value, type_, limit, dialect.time_zone)
        guard = dialect.build_regex_guard(value, java_pattern(limit.values[0])) if limit.key == "pattern" else None
        return f"CASE WHEN {guard} THEN false ELSE {sql} END" if guard else sql

    def by_extremes(values: str, one_by_one: str) -> str:
        # The greatest value tells of a NaN.
        ends = {"min" if "min" in limit.key else "max", *["max"] * (type_.name in _FLOATS)}
        return f"coalesce({' AND '.join(test(f'array_{end}({values})') for end in sorted(ends))}, true)"

    has_value_array = dialect.supports_array_field_access or isinstance(path[-1], int)
    at_once = by_extremes if limit.key in BOUNDS and has_value_array else None
    return wherever_present(row, path, lambda site: f"{site.value} IS NULL OR {test(site.value)}", at_once)


def describe(name: str, limit: Limit) -> str:
    if limit.key in _OPERATORS:
        subject = f"length of {name}" if limit.key in LENGTHS else name
        return f"{subject} {_OPERATORS[limit.key]} {limit.values[0]}"
    verb = {"enum": "is one of", "pattern": "matches", "format": "has the format"}[limit.key]
    return f"{name} {verb} {', '.join(limit.values)}"


def _test(value: str, type_: DataType, limit: Limit, zone: str) -> str:
    key, text = limit.key, limit.values[0]
    if key == "enum":
        # NULL passes anyway. Only text can be spelled "null".
        members = [member for member in limit.values if type_.family == "text" or member.lower() not in ("null", "~")]
        return f"{value} IN ({', '.join(typed_literal(member, type_, zone) for member in members or limit.values)})"
    if key in BOUNDS and type_.family == "text" and text.lstrip("-").isdigit():
        raise ValueError("text would be compared letter by letter. Use min_length and max_length, or a type of numbers")
    if key in BOUNDS and type_.family in _ORDERED:
        bound = f"{value} {_OPERATORS[key]} {typed_literal(text, type_, zone)}"
        # Spark sorts NaN above every number.
        return f"(NOT isnan({value}) AND {bound})" if type_.name in _FLOATS else bound
    if key in LENGTHS and type_.family in ("text", "binary", "array", "map"):
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise ValueError(f'"{text}" is not a whole number')
        measure = "size" if type_.family in ("array", "map") else "length"
        return f"{measure}({value}) {_OPERATORS[key]} {int(text)}"
    if key in ("pattern", "format") and type_.family == "text":
        if key == "format" and text.lower() not in FORMATS:
            raise ValueError(f'"{text}" is not a format.{suggest(text, FORMATS)}')
        return f"{value} RLIKE {literal(java_pattern(text if key == 'pattern' else FORMATS[text.lower()]))}"
    raise ValueError(f"it does not apply to {type_}")
