"""Every installed CHECK constraint passes Delta's validation, and agrees with the predicate that the audit runs."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from enforcer.contract.types import parse_type
from enforcer.formats.loading import load_contracts
from enforcer.rules import functions
from enforcer.rules.dialects import ConstraintDialect, Dialect, UnsupportedExpressionError
from enforcer.rules.expressions import compile_condition
from enforcer.rules.model import EnforcedBy
from enforcer.rules.quoting import tokens
from tests.expressions import EXPRESSIONS, ROW
from tests.support import counts, plain_append, refused, setting, values

COLUMNS = {name: type_ for name, (type_, _) in ROW.items()}
ROW_TYPE = parse_type(f"struct<{','.join(f'{name}:{type_}' for name, type_ in COLUMNS.items())}>")
TIME_ZONES = ["UTC", "America/New_York", "Asia/Kathmandu"]

# By result type: the leaves, and then templates whose placeholders name the type of each argument.
LEAVES = {
    "int": ["i", "zero", "nothing", "2", "-1", "NULL"],
    "real": ["x", "f", "1.5", "big"],
    "text": ["s", "'a'", "' '"],
    "time": ["ts", "wall", "day", "now()", "current_timestamp()", "current_date"],
    "interval": ["INTERVAL 5 MINUTES", "INTERVAL 2 DAYS", "INTERVAL '1 day 1 hour'"],
    "array": ["list", "none", "map_values(m)"],
}
TEMPLATES = {
    "int": [
        *(
            f"{name}({{text}})"
            for name in [
                "length",
                "len",
                "char_length",
                "character_length",
                "octet_length",
                "bit_length",
                "ascii",
                "crc32",
            ]
        ),
        *(f"{name}({{text}}, {{text}})" for name in ["instr", "levenshtein", "find_in_set", "locate"]),
        *(
            f"{name}({{time}})"
            for name in [
                "year",
                "quarter",
                "month",
                "day",
                "dayofmonth",
                "dayofweek",
                "weekday",
                "dayofyear",
                "weekofyear",
            ]
        ),
        *(
            f"{name}({{time}})"
            for name in [
                "hour",
                "minute",
                "second",
                "unix_date",
                "unix_seconds",
                "unix_millis",
                "unix_micros",
                "unix_timestamp",
            ]
        ),
        *(
            f"{name}({{int}}, {{int}})"
            for name in [
                "pmod",
                "mod",
                "coalesce",
                "nvl",
                "ifnull",
                "nullif",
                "greatest",
                "least",
                "num_nulls",
                "num_nonnulls",
            ]
        ),
        *(f"{name}({{array}})" for name in ["size", "cardinality", "array_size", "array_min", "array_max"]),
        *(f"{name}({{array}}, {{int}})" for name in ["get", "element_at", "try_element_at"]),
        *(f"({{int}} {operator} {{int}})" for operator in ("+", "-", "*", "%", "div", "&")),
        *("datediff({time}, {time})", "date_diff({time}, {time})", "timestampdiff(HOUR, {time}, {time})"),
        *("regexp_count({text}, 'a|b*')", "m[{text}]", "m.a", "CAST({text} AS INT)", "date_part('doy', {time})"),
        *("if({boolean}, {int}, {int})", "(day - to_date({time}))"),
    ],
    "real": [
        *(
            f"{name}({{real}})"
            for name in [
                "abs",
                "ceil",
                "ceiling",
                "floor",
                "round",
                "bround",
                "sign",
                "signum",
                "sqrt",
                "cbrt",
                "exp",
                "ln",
                "log10",
            ]
        ),
        *(f"{name}({{real}})" for name in ["log2", "sin", "cos", "tan", "asin", "acos", "atan", "degrees", "radians"]),
        *(f"{name}({{real}}, {{int}})" for name in ["pow", "power", "atan2", "hypot", "log", "try_divide"]),
        *("pi()", "({int} / {int})", "months_between({time}, {time})", "extract(SECOND FROM {time})"),
    ],
    "text": [
        *(
            f"{name}({{text}})"
            for name in [
                "lower",
                "upper",
                "lcase",
                "ucase",
                "initcap",
                "soundex",
                "trim",
                "ltrim",
                "rtrim",
                "btrim",
                "md5",
                "sha1",
                "hex",
                "base64",
            ]
        ),
        *(f"{name}({{text}}, 2)" for name in ["left", "right", "substring", "substr", "lpad", "rpad"]),
        *(f"{name}({{text}}, {{text}})" for name in ["btrim", "replace", "concat", "concat_ws"]),
        *("chr({int})", "char({int})", "substring_index({text}, 'a', {int})", "split_part({text}, 'a', 1)"),
        *("translate({text}, 'a', 'b')", "regexp_extract({text}, '(a)', 1)", "regexp_replace({text}, 'a', 'b')"),
        *("sha2({text}, 256)", "get_json_object({text}, '$.a')", "array_join(map_keys(m), {text})"),
        *(
            "split({text}, ' ')[{int}]",
            "date_format({time}, 'yyyy HH')",
            "CAST({time} AS STRING)",
            "CAST({interval} AS STRING)",
        ),
    ],
    "time": [
        *(f"{name}({{time}})" for name in ["to_date", "date", "to_timestamp", "timestamp", "last_day"]),
        *(f"{name}({{time}}, 3)" for name in ["date_add", "date_sub", "add_months"]),
        *(f"date_trunc('{unit}', {{time}})" for unit in ("week", "day", "second")),
        *("trunc({time}, 'MM')", "from_utc_timestamp({time}, 'Asia/Tokyo')", "CAST({time} AS TIMESTAMP_NTZ)"),
        *("({time} + {interval})", "({time} - {interval})", "({time} + INTERVAL 1 MONTH)", "to_date({text}, 'yyyy')"),
    ],
    "interval": [
        "(ts - timestamp({time}))",
        "(wall - {time})",
        "(INTERVAL 1 HOUR * i)",
        "({interval} * 1.5)",
        "({interval} + {interval})",
    ],
    "array": [
        *(f"{name}({{array}})" for name in ["array_distinct", "array_compact", "array_sort", "sort_array"]),
        *(f"{name}({{array}}, {{array}})" for name in ["array_except", "array_intersect", "array_union"]),
        *("flatten(array({array}))", "transform({array}, n -> n + 1)", "filter({array}, n -> n > 1)"),
    ],
    "boolean": [
        *(f"{name}({{text}}, {{text}})" for name in ["contains", "startswith", "endswith"]),
        *(f"{name}({{text}}, 'a')" for name in ["rlike", "regexp", "regexp_like"]),
        *(
            "luhn_check({text})",
            "isnan({real})",
            "isnull({int})",
            "isnotnull({int})",
            "arrays_overlap({array}, {array})",
        ),
        *(
            "array_contains({array}, 1)",
            "map_contains_key(m, {text})",
            "forall({array}, n -> n > 0)",
            "exists({array}, n -> n = 1)",
        ),
        *("({time} < {time})", "({int} IN (1, {int}))", "({real} BETWEEN 1 AND {real})", "({text} ILIKE 'a%')"),
        *("({interval} > {interval})", "(NOT {boolean})", "({boolean} OR {boolean})", "({boolean} IS TRUE)"),
    ],
}
LEAVES["boolean"] = ["(i > 0)"]


def draw_expression(random, template, depth):
    def draw_argument(type_name):
        if depth == 0 or random.random() < 0.4:
            return random.choice(LEAVES[type_name])
        return draw_expression(random, random.choice(TEMPLATES[type_name]), depth - 1)

    first, *rest = template.split("{")
    return first + "".join(draw_argument(type_name) + text for type_name, text in (part.split("}") for part in rest))


def compile_value(text, dialect):
    """Return the SQL of an expression of any type."""
    return compile_condition(f"isnull({text})", ROW_TYPE, dialect).sql.removeprefix("isnull")


def draw_valid_expressions(random, time_zone):
    """Return one well-typed expression for each template."""
    expressions = []
    for template in (template for templates in TEMPLATES.values() for template in templates):
        while True:
            text = draw_expression(random, template, depth=2)
            try:
                compile_value(text, Dialect(time_zone))
            except ValueError:
                continue
            expressions.append(text)
            break
    return expressions


def assert_delta_accepts(spark, table):
    """A write validates every constraint of the table before it reads a row."""
    table.apply()
    plain_append(spark.createDataFrame([], table.schema), table)


def test_templates_call_every_allowed_function():
    used = tokens(json.dumps([TEMPLATES, LEAVES]).replace('"', " ").replace("'", " "))
    assert set(functions.known()) - set(used) == set()


@pytest.mark.parametrize("time_zone", TIME_ZONES[:2])
@settings(max_examples=1)
@given(st.randoms(use_true_random=True))
def test_delta_accepts_every_function_in_generated_expressions(spark, lake_of, tmp_path_factory, time_zone, random):
    checks = [f"isnull({text})" for text in draw_valid_expressions(random, time_zone)]
    document = {"name": "t", "timezone": time_zone, "columns": COLUMNS, "checks": checks}
    (rules,) = load_contracts(document)
    assert len(rules.checks) > len(checks) / 2
    table = lake_of(json.dumps(document), warehouse=tmp_path_factory.mktemp("lake")).table("t")
    assert_delta_accepts(spark, table)


LIMITS_BY_TYPE = {
    "int": {"min": 0, "max": 9, "exclusive_min": -1, "exclusive_max": 10, "enum": [1, 2], "check": "this % 2 = 0"},
    "double": {"min": 0, "exclusive_max": 9},
    "float": {"max": 0.1},
    "decimal(5,2)": {"min": 0.5},
    "date": {"min": "2021-01-01", "check": "this <= current_date"},
    "timestamp": {"max": "2031-01-01 00:00:00", "check": "year(this) > 2000"},
    "timestamp_ntz": {"min": "2021-01-01 00:00:00"},
    "boolean": {"enum": [True]},
    "binary": {"min_length": 1},
    "varchar(9)": {"min": "a", "min_length": 1, "max_length": 5, "pattern": "^a", "format": "email", "enum": ["a"]},
    "array<int>": {"min_length": 1, "check": "this[0] > 0"},
}
CONTAINERS = [("array<{}>", "[]"), ("struct<a:{},b:int>", ".a"), ("map<string,{}>", "[]")]


@pytest.mark.smoke
@settings(max_examples=4)
@given(st.data())
def test_delta_accepts_every_rule_kind_at_any_nesting(spark, lake_of, tmp_path_factory, data):
    columns = {"ts": "timestamp"}
    for index, (type_, limits) in enumerate(LIMITS_BY_TYPE.items()):
        name = path = f"c{index}"
        containers = data.draw(st.lists(st.sampled_from(CONTAINERS), max_size=3))
        for container, _ in reversed(containers):
            type_ = container.format(type_)
        path += "".join(step for _, step in containers)
        conditional = [{key: value, "where": "hour(ts) > 6"} for key, value in limits.items() if key != "check"]
        columns[name] = {"type": type_}
        columns[path] = columns.get(path, {}) | limits | {"required": True, "rules": conditional}
    table = lake_of(json.dumps({"name": "t", "columns": columns}), warehouse=tmp_path_factory.mktemp("lake")).table("t")
    assert "audit" not in table.explain()
    assert_delta_accepts(spark, table)


DAYLIGHT_SAVING_CHANGES = [datetime(2021, 3, 14, 7, tzinfo=UTC), datetime(2021, 11, 7, 6, tzinfo=UTC)]
TIMESTAMPS = st.one_of(
    st.datetimes(datetime(1583, 1, 1), datetime(9000, 1, 1), timezones=st.just(UTC)),
    st.builds(
        lambda start, microseconds: start + timedelta(microseconds=microseconds),
        st.sampled_from([*DAYLIGHT_SAVING_CHANGES, datetime(1970, 1, 1, tzinfo=UTC)]),
        st.integers(-2 * 10**6, 2 * 10**6) | st.integers(-(10**11), 10**11),
    ),
)
SMALL_INTEGERS = st.none() | st.integers(-4, 4)
ROWS = st.fixed_dictionaries(
    {
        "i": SMALL_INTEGERS,
        "zero": st.just(0),
        "big": st.integers(-(10**6), 10**6),
        "nothing": st.none(),
        "x": st.floats(-9, 9),
        "f": st.floats(-9, 9, width=32),
        "s": st.none() | st.text("ab 1", max_size=5),
        "ts": st.none() | TIMESTAMPS,
        "wall": TIMESTAMPS.map(lambda timestamp: timestamp.replace(tzinfo=None)),
        "day": st.dates(date(1583, 1, 1), date(9000, 1, 1)),
        "list": st.lists(SMALL_INTEGERS, max_size=3),
        "none": st.none(),
        "m": st.none() | st.dictionaries(st.sampled_from("ab "), SMALL_INTEGERS),
    }
)


@pytest.mark.parametrize(
    ("contract_zone", "session_zone", "ansi"),
    [("UTC", "America/New_York", "true"), ("America/New_York", "Asia/Kathmandu", "false")],
)
@settings(max_examples=2)
@given(st.randoms(use_true_random=True), st.lists(ROWS, min_size=30, max_size=30))
def test_both_dialects_compute_the_same_values(spark, contract_zone, session_zone, ansi, random, rows):
    pairs = {}
    for text in draw_valid_expressions(random, contract_zone):
        try:
            pair = [compile_value(text, dialect(contract_zone)) for dialect in (Dialect, ConstraintDialect)]
        except UnsupportedExpressionError:
            continue
        if pair[0] != pair[1]:
            pairs[text] = pair
    assume(len(pairs) > 20)
    with setting(spark, "spark.sql.session.timeZone", session_zone), setting(spark, "spark.sql.ansi.enabled", ansi):
        frame = spark.createDataFrame([tuple(row[name] for name in COLUMNS) for row in rows], str(ROW_TYPE))
        agreements = frame.selectExpr(*(f"bool_and({one} <=> {other})" for one, other in pairs.values())).first()
    assert [text for text, agrees in zip(pairs, agreements, strict=True) if not agrees] == []


def test_only_the_documented_operations_are_validated_before_the_commit():
    conjuncts = [
        part for text in EXPRESSIONS if "BETWEEN" not in text and text[0] != "(" for part in text.split(" AND ")
    ]
    (rules,) = load_contracts({"name": "t", "columns": COLUMNS, "checks": sorted(set(conjuncts))})
    audited = {rule.meaning for rule in rules.rows if rule.enforced_by is EnforcedBy.AUDIT}
    assert audited == {"luhn_check('18')", "substring_index(s, ' ', 1) = split_part(s, ' ', 1)"}


def test_inexpressible_rule_is_validated_before_the_commit(spark, table_of):
    table = table_of("columns: {card: {type: string, check: luhn_check(card)}}")
    assert "validated before the commit: a Delta CHECK constraint cannot contain luhn_check()" in table.explain()
    assert table.append(values(spark, "card", "('18')")).ok
    assert counts(refused(table, "append", values(spark, "card", "('17')"))) == {"card_check": 1}
    plain_append(values(spark, "card", "('26')"), table)
    assert table.read().count() == 2
