"""SQL that takes JSON text apart one level at a time, leaving every value as the text that was written."""

from collections.abc import Mapping

from enforcer.rules.quoting import literal

# Spark reads a fraction as a double and prints it again, which rounds it. So fractions are first put in
# quotes, behind a character that Unicode reserves for a program's own use.
_MARK = "\ufdd0"
_UP_TO_FRACTION = r'\G((?:[^"\d-]++|"(?:[^"\\]++|\\.)*+"|-?\d++(?![.eE]))*+)(-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?)'
_MARKED = f'^{_MARK}|"{_MARK}([^"]*)"'


def members(text: str, container: str) -> str:
    """An "array" or "map" of texts that still need `restored`; NULL unless the text is exactly one such value."""
    quote = literal(f'$1"{_MARK}$2"')
    marked = f"regexp_replace({text}, {literal(_UP_TO_FRACTION)}, {quote})"
    inner = "ARRAY<STRING>" if container == "array" else "MAP<STRING,STRING>"
    # In brackets, since the parser would ignore whatever follows the first value.
    parsed = f"from_json(concat('[', {marked}, ']'), 'ARRAY<{inner}>', map('allowSingleQuotes', 'false'))"
    single = "size(_enforcer_json) = 1"
    if container == "map":
        keys = "transform(map_keys(get(_enforcer_json, 0)), _enforcer_key -> lower(_enforcer_key))"
        single += f" AND size(array_distinct({keys})) = size(get(_enforcer_json, 0))"
    return bind(parsed, "_enforcer_json", f"CASE WHEN {single} THEN get(_enforcer_json, 0) END")


def by_lower_case(members_by_name: str) -> str:
    return f"transform_keys({members_by_name}, (_enforcer_key, _enforcer_value) -> lower(_enforcer_key))"


def renamed(members_by_name: str, names: Mapping[str, str]) -> str:
    """NULL if two keys become one."""
    cases = " ".join(f"WHEN {literal(old)} THEN {literal(new.lower())}" for old, new in names.items())
    keys = f"transform(map_keys(_enforcer_old), _enforcer_key -> CASE _enforcer_key {cases} ELSE _enforcer_key END)"
    rebuilt = f"map_from_arrays({keys}, map_values(_enforcer_old))"
    distinct = f"size(array_distinct({keys})) = size(_enforcer_old)"
    return bind(members_by_name, "_enforcer_old", f"CASE WHEN {distinct} THEN {rebuilt} END")


def restored(member: str) -> str:
    unmarked = f"regexp_replace({member}, {literal(_MARKED)}, '$1')"
    return f"CASE WHEN contains({member}, '{_MARK}') THEN {unmarked} ELSE {member} END"


def bind(value: str, name: str, body: str) -> str:
    """The body with a value that is computed once."""
    return f"transform(array({value}), {name} -> {body})[0]"
