"""The functions that a contract may call. All are deterministic and none reaches outside the row."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from enforcer.contract.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    Array,
    DataType,
    Map,
    Scalar,
)
from enforcer.errors import suggest
from enforcer.rules import clock
from enforcer.rules.dialects import Dialect
from enforcer.rules.patterns import java_pattern
from enforcer.rules.quoting import literal
from enforcer.rules.terms import MOMENTS, NULL, Term, calculate, cast, choose, compare, derive, expect, is_whole, unify

# Parameters, one letter each: text, text or bytes, number, int, date, wall-clock time, instant, pattern,
# array, map, anything. "?" makes the letter before it optional and "+" repeats it.
_FAMILIES = {
    "t": ["text"],
    "b": ["text", "binary"],
    "n": ["number"],
    "i": ["number"],
    "d": MOMENTS,
    "w": MOMENTS,
    "s": MOMENTS,
    "p": ["text"],
    "a": ["array"],
    "m": ["map"],
}
Result = DataType | Callable[[DataType], DataType]


def _same(type_: DataType) -> DataType:
    return type_


def _element(type_: DataType) -> DataType:
    return type_.element if isinstance(type_, Array | Map) else VOID


_SIGNATURES: list[tuple[str, str, Result]] = [
    ("from_utc_timestamp", "st", TIMESTAMP),
    ("length len char_length character_length octet_length bit_length", "b", BIGINT),
    ("lower upper lcase ucase initcap soundex trim ltrim rtrim", "t", STRING),
    ("btrim", "tt?", STRING),
    ("ascii", "t", BIGINT),
    ("chr char", "i", STRING),
    ("left right", "ti", STRING),
    ("substring substr", "tii?", STRING),
    ("substring_index split_part", "tti", STRING),
    ("lpad rpad", "tit?", STRING),
    ("replace", "ttt?", STRING),
    ("translate", "ttt", STRING),
    ("contains startswith endswith", "tt", BOOLEAN),
    ("instr levenshtein find_in_set", "tt", BIGINT),
    ("locate", "tti?", BIGINT),
    ("split", "tpi?", Array(STRING)),
    ("rlike regexp regexp_like", "tp", BOOLEAN),
    ("regexp_extract", "tpi?", STRING),
    ("regexp_replace", "tpt", STRING),
    ("regexp_count", "tp", BIGINT),
    ("md5 sha1 hex base64", "b", STRING),
    ("sha2", "bi", STRING),
    ("crc32", "b", BIGINT),
    ("luhn_check", "t", BOOLEAN),
    ("get_json_object", "tt", STRING),
    ("abs ceil ceiling floor", "n", _same),
    ("round bround", "ni?", _same),
    ("sign signum sqrt cbrt exp ln log10 log2 sin cos tan asin acos atan degrees radians", "n", DOUBLE),
    ("pow power atan2 hypot", "nn", DOUBLE),
    ("log", "nn?", DOUBLE),
    ("pi", "", DOUBLE),
    ("isnan", "n", BOOLEAN),
    ("isnull isnotnull", "*", BOOLEAN),
    ("year quarter month day dayofmonth dayofweek weekday dayofyear weekofyear unix_date", "d", BIGINT),
    ("hour minute second", "w", BIGINT),
    ("last_day", "d", DATE),
    ("date_add date_sub add_months", "di", DATE),
    ("datediff date_diff", "dd", BIGINT),
    ("months_between", "dd", DOUBLE),
    ("trunc", "dt", DATE),
    ("unix_seconds unix_millis unix_micros", "s", BIGINT),
    ("array_size", "a", BIGINT),
    ("array_distinct array_compact array_sort sort_array", "a", _same),
    ("array_min array_max", "a", _element),
    ("flatten", "a", _element),
    ("arrays_overlap", "aa", BOOLEAN),
    ("array_except array_intersect array_union", "aa", _same),
    ("array_join", "att?", STRING),
    ("map_keys", "m", lambda type_: Array(type_.key if isinstance(type_, Map) else VOID)),
    ("map_values", "m", lambda type_: Array(_element(type_))),
]
_PLAIN = {name: (letters, result) for names, letters, result in _SIGNATURES for name in names.split()}
_RISING = "year unix_date last_day date_add add_months trunc unix_seconds unix_millis unix_micros"
_SIGNS = {**dict.fromkeys(_RISING.split(), (1, 1)), **dict.fromkeys(["date_sub", "datediff", "date_diff"], (1, -1))}


def call(name: str, arguments: Sequence[Term], dialect: Dialect) -> Term:
    """Raises ValueError for an unknown function or unfit arguments."""
    if name not in _PLAIN and name not in _SPECIAL:
        raise ValueError(f"{name}() is not a function that a check may call.{suggest(name, known())}")
    letters = _SPECIAL[name][0] if name in _SPECIAL else _PLAIN[name][0]
    fixed = re.sub(r"[?+]", "", letters)
    if len(arguments) < len(fixed) - letters.count("?") or (len(arguments) > len(fixed) and "+" not in letters):
        raise ValueError(f"{name}() cannot take {len(arguments)} argument{'s' * (len(arguments) != 1)}.")
    given = [_prepare(term, fixed[min(n, len(fixed) - 1)], name, dialect) for n, term in enumerate(arguments)]
    if name in _SPECIAL:
        return _SPECIAL[name][1](name, given, dialect)
    result = _PLAIN[name][1]
    if name in ("abs", "round", "bround") and is_whole(given[0]):
        # At the edge of an integer's range these overflow.
        wide = Scalar("decimal", 20)
        given[0] = replace(given[0], sql=f"CAST({given[0].sql} AS DECIMAL(20,0))", type=wide, atomic=True)
    type_ = result(given[0].type) if callable(result) else result
    can_fail = name in ("ln", "log", "log10", "log2")
    sql = _sql(name, given, dialect)
    if "p" in fixed and (guard := dialect.build_regex_guard(given[0].operand, java_pattern(str(arguments[1].text)))):
        sql, can_fail = f"CASE WHEN NOT ({guard}) THEN {sql} END", True
    return derive(sql, type_, given, signs=_SIGNS.get(name, ()), can_fail=can_fail)


def known() -> list[str]:
    return sorted([*_PLAIN, *_SPECIAL])


def _sql(name: str, arguments: Sequence[Term], dialect: Dialect) -> str:
    return dialect.build_call(name, *(term.sql for term in arguments))


def _prepare(term: Term, letter: str, name: str, dialect: Dialect) -> Term:
    moment = {"d": DATE, "w": TIMESTAMP_NTZ, "s": TIMESTAMP}.get(letter)
    if letter in _FAMILIES and not (moment and term.text is not None):
        expect(term, _FAMILIES[letter], f"{name}()")
    if moment:
        return cast(term, moment, dialect)
    if letter == "p":
        return _pattern_of(term)
    if letter == "i" and not re.fullmatch(r"-?\d{1,9}", term.sql):
        return cast(term, Scalar("int"), dialect)
    return term


def _pattern_of(term: Term) -> Term:
    if term.text is None:
        raise ValueError("a pattern must be written out as text.")
    try:
        return Term(literal(java_pattern(term.text)), STRING)
    except ValueError as error:
        raise ValueError(f"{term.sql} is not a regular expression: {error}") from None


def _constant(term: Term, name: str) -> str:
    if term.text is None:
        raise ValueError(f"{name}() needs its unit or format written out as text.")
    return term.text


def _alike(name: str, terms: list[Term], dialect: Dialect) -> Term:
    terms, type_ = unify(terms, dialect)
    name = "coalesce" if name in ("nvl", "ifnull") else name
    type_ = Array(type_) if name == "array" else type_
    return derive(_sql(name, terms, dialect), type_, terms, signs=[1] * len(terms))


def _concat(name: str, terms: list[Term], dialect: Dialect) -> Term:
    if terms[0].family not in ("array", "binary"):
        terms = [term if term.family in ("text", "array") else cast(term, STRING, dialect) for term in terms]
    return derive(_sql(name, terms, dialect), terms[0].type, terms)


def _count_nulls(name: str, terms: list[Term], dialect: Dialect) -> Term:
    test = "IS NULL" if name == "num_nulls" else "IS NOT NULL"
    sql = " + ".join(f"CAST({term.operand} {test} AS INT)" for term in terms)
    return derive(sql, BIGINT, terms, atomic=False)


def _difference(name: str, terms: list[Term], dialect: Dialect) -> Term:
    """Whole units of elapsed time."""
    unit, start, end = _constant(terms[0], name).lower(), *terms[1:]
    sizes = clock.MICROSECONDS | {"day": 86_400_000_000, "week": 604_800_000_000}
    if unit not in sizes:
        raise ValueError(f'{name}() has no unit "{unit}".{suggest(unit, sizes)} For months there is months_between().')
    sql = f"({_sql('unix_micros', [end], dialect)} - {_sql('unix_micros', [start], dialect)}) div {sizes[unit]}"
    return derive(sql, BIGINT, [start, end], atomic=False, signs=[-1, 1])


def _size(name: str, terms: list[Term], dialect: Dialect) -> Term:
    # Outside ANSI mode, the size of NULL is -1.
    collection = expect(terms[0], ["array", "map"], f"{name}()")
    return derive(f"CASE WHEN {collection.operand} IS NOT NULL THEN size({collection.sql}) END", BIGINT, terms)


def _member(name: str, terms: list[Term], dialect: Dialect) -> Term:
    """Functions of a collection and a value to look for in it."""
    collection, value = terms
    held = collection.type.key if isinstance(collection.type, Map) else _element(collection.type)
    (_, value), _ = unify([Term(f"what {collection.sql} holds", held), value], dialect)
    if name == "element_at":
        return derive(dialect.build_map_lookup(collection.sql, value.sql), _element(collection.type), terms)
    return derive(_sql(name, [collection, value], dialect), BOOLEAN, terms)


def _element_at(name: str, terms: list[Term], dialect: Dialect) -> Term:
    collection = expect(terms[0], ["array", "map"], f"{name}()")
    if collection.family == "map":
        return _member("element_at", terms, dialect)
    position = _prepare(terms[1], "i", name, dialect)
    sql = _sql("get" if name == "get" else "try_element_at", [collection, position], dialect)
    if name != "get":
        sql = f"CASE WHEN {position.operand} <> 0 THEN {sql} END"
    return derive(sql, _element(collection.type), terms)


def _now(name: str, terms: list[Term], dialect: Dialect) -> Term:
    now = Term(clock.NOW, TIMESTAMP, trend=1)
    return cast(now, DATE, dialect) if name == "current_date" else now


def _date_format(name: str, terms: list[Term], dialect: Dialect) -> Term:
    return derive(clock.formatted(terms[0].sql, _constant(terms[1], name), dialect.time_zone), STRING, terms)


def _date_trunc(name: str, terms: list[Term], dialect: Dialect) -> Term:
    unit, moment = _constant(terms[0], name).lower(), terms[1]
    day = cast(moment, DATE, dialect).sql
    if unit in ("year", "quarter", "month", "week"):
        sql = f"CAST(trunc({day}, '{unit}') AS TIMESTAMP_NTZ)"
    elif unit in (units := ["day", "hour", "minute", "second"]):
        rest = []
        for part in units[1 : units.index(unit) + 1]:
            amount = f"{part}({moment.sql})"
            product = f"INTERVAL '1' {part.upper()} * {amount}"
            rest.append(dialect.build_interval_product(product, clock.MICROSECONDS[part], amount))
        sql = " + ".join([f"CAST({day} AS TIMESTAMP_NTZ)", *rest])
    else:
        raise ValueError(f'{name}() has no unit "{unit}".')
    return derive(sql, TIMESTAMP_NTZ, [moment], atomic=False, signs=[1])


def _date_part(name: str, terms: list[Term], dialect: Dialect) -> Term:
    unit = _constant(terms[0], name).lower()
    unit = {"week": "weekofyear", "doy": "dayofyear"}.get(unit, unit)
    if unit == "epoch":
        return call("unix_seconds", terms[1:], dialect)
    if _PLAIN.get(unit, "?")[0] not in ("d", "w"):
        raise ValueError(f'a date has no part "{unit}".')
    if unit == "second":  # with its fraction, unlike second()
        wall = cast(terms[1], TIMESTAMP_NTZ, dialect)
        return derive(dialect.build_seconds_with_fraction(wall.sql), Scalar("decimal", 8, 6), [wall])
    return call(unit, terms[1:], dialect)


def _to_moment(name: str, terms: list[Term], dialect: Dialect) -> Term:
    target = DATE if name.endswith("date") else TIMESTAMP
    if len(terms) == 1:
        return cast(terms[0], target, dialect)
    text, pattern = expect(terms[0], ["text"], f"{name}() with a format"), _constant(terms[1], name)
    if not re.search("[XxZzVO]", re.sub("'[^']*'", "", pattern)):
        sql = f"try_to_timestamp(concat({text.sql}, {literal(' ' + dialect.time_zone)}), {literal(pattern + ' VV')})"
    else:
        sql = _sql("try_to_timestamp", terms, dialect)
    return cast(derive(sql, TIMESTAMP, [text], can_fail=True), target, dialect)


def _build_positive_modulo(name: str, terms: list[Term], dialect: Dialect) -> Term:
    dividend, divisor = terms
    remainder = calculate(dividend, "%", divisor, dialect)
    return calculate(calculate(remainder, "+", divisor, dialect), "%", divisor, dialect)


_SPECIAL: dict[str, tuple[str, Callable[[str, list[Term], Dialect], Term]]] = {
    **dict.fromkeys(["coalesce", "array"], ("*+", _alike)),
    **dict.fromkeys(["greatest", "least"], ("**+", _alike)),
    **dict.fromkeys(["nvl", "ifnull"], ("**", _alike)),
    **dict.fromkeys(["size", "cardinality"], ("*", _size)),
    **dict.fromkeys(["element_at", "try_element_at", "get"], ("**", _element_at)),
    **dict.fromkeys(["current_timestamp", "now", "current_date"], ("", _now)),
    **dict.fromkeys(["to_date", "to_timestamp"], ("*t?", _to_moment)),
    **dict.fromkeys(["date", "timestamp"], ("*", _to_moment)),
    **dict.fromkeys(["num_nulls", "num_nonnulls"], ("*+", _count_nulls)),
    "concat": ("*+", _concat),
    "concat_ws": ("t*+", _concat),
    "timestampdiff": ("tss", _difference),
    "array_contains": ("a*", _member),
    "map_contains_key": ("m*", _member),
    "date_format": ("st", _date_format),
    "date_trunc": ("tw", _date_trunc),
    "date_part": ("t*", _date_part),
    "unix_timestamp": ("s", lambda _, terms, dialect: call("unix_seconds", terms, dialect)),
    "if": ("***", lambda _, terms, dialect: choose([(terms[0], terms[1])], terms[2], dialect)),
    "nullif": ("**", lambda _, t, dialect: choose([(compare(t[0], "=", t[1], dialect), NULL)], t[0], dialect)),
    "pmod": ("nn", _build_positive_modulo),
    "mod": ("nn", lambda _, terms, dialect: calculate(terms[0], "%", terms[1], dialect)),
    "try_divide": ("nn", lambda _, t, dialect: replace(calculate(t[0], "/", t[1], dialect), failure=None, leaves=())),
}
