import pytest

from enforcer.contract.types import parse_type
from enforcer.rules.dialects import Dialect
from enforcer.rules.expressions import compile_condition
from enforcer.rules.patterns import java_pattern

ROW = parse_type("struct<a:int,s:string,ts:timestamp,day:date,items:array<struct<qty:int>>>")


def condition(text):
    return compile_condition(text, ROW, Dialect("UTC"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("reflect('java.lang.System', 'getenv', 'HOME') = s", "reflect() is not a function"),
        ("`java_method`('a', 'b') = s", "java_method() is not a function"),
        ("system.builtin.reflect('a', 'b') = s", "not allowed"),
        ("forall(items, x -> try_reflect('a', 'b') = 'c')", "try_reflect() is not a function"),
        ("s = '${env:HOME}'", "${...}"),
        ("a IN (SELECT 1)", "subquery"),
        ("a IN (FROM t)", "not "),
        ("a > 0 -- or not", "comment"),
        ("a > /* x */ 0", "comment"),
        ("a > 0; DROP TABLE t", "one expression"),
        ("a > 0) OR (true", "not valid SQL"),
        ("a > 0 b", "not valid SQL"),
        ("rand() < 1", "rand() is not a function"),
        ("count(*) > 0", "count() is not a function"),
        ("sum(a) OVER () > 0", "not allowed"),
        ("s = current_user", "not allowed"),
        ('"S" IS NOT NULL', "Write `S` for the column"),
        ("a ^ 2 < 9", "power(a, b)"),
        ("s ~ '^a'", "RLIKE"),
        ("(a | 1 & 2) = 0", "parentheses"),
        ("CAST(s AS UUID) IS NOT NULL", "no type UUID"),
        ("a::numeric > 0.5", "bare DECIMAL"),
        ("extract(dow FROM day) < 6", "dayofweek()"),
        ("a > 1e400", "not a number"),
        ("a + 1", "must be true or false"),
        ("s > 5", "CAST one of them"),
        ("a IS TRUE", "IS TRUE needs boolean"),
        ("s IS NOT FALSE", "IS FALSE needs boolean"),
        ("s RLIKE 'a' ESCAPE '!'", "not allowed"),
        ("CAST(s AS INT DEFAULT 0 ON CONVERSION ERROR) > 0", "not allowed"),
        ("abs(s) > 5", "needs number"),
        ("day > 'soon'", "is not a date"),
        ("lenght(s) > 0", 'Did you mean "length"'),
        ("length(s, s) > 0", "cannot take 2 arguments"),
        ("s RLIKE '('", "not a regular expression"),
        ("s = 'open", "never closed"),
        ("", "is empty"),
        ("(" * 2000 + "a > 0" + ")" * 2000, "too deeply"),
        ("nullif(" * 30 + "a" + ", 0)" * 30 + " > 0", "too "),
    ],
    ids=lambda value: value[:40],
)
def test_vetting(text, complaint):
    with pytest.raises(ValueError, match=r".") as caught:
        condition(text)
    assert complaint in str(caught.value)


@pytest.mark.parametrize(
    ("text", "sql"),
    [
        ("(S in ('s','m'))", "`s` IN ('s', 'm')"),
        ("s <> 'it''s; -- fine'", r"`s` <> 'it\'s\u003B -- fine'"),
        (r"s RLIKE '^\d+$'", r"regexp_like(`s`, '^\\d+\\z')"),
        (r"s RLIKE '^\\d+$'", r"regexp_like(`s`, '^\\d+\\z')"),
        (r"s = '\u0024{x}'", r"`s` = '\u0024{x}'"),
        (r"CHECK (s RLIKE '\bA\Z')", r"regexp_like(`s`, '\\bA\\Z')"),
        ("s NOT LIKE 'a!%' ESCAPE '!'", "`s` NOT LIKE 'a!%' ESCAPE '!'"),
        ("(a > 0) IS TRUE", "(`a` > 0) IS TRUE"),
        ("(a + 1) * 2 > 0", "try_multiply(try_add(CAST(`a` AS BIGINT), 1), 2) > 0"),
        ("CAST(s AS INT) * 100000 > 0", "try_multiply(CAST(TRY_CAST(`s` AS INT) AS BIGINT), 100000) > 0"),
        ("a BETWEEN 1 AND 2", "(`a` >= 1) AND (`a` <= 2)"),
        ("ts > '2031-01-05'", "`ts` > TIMESTAMP_LTZ '2031-01-05 00:00:00+00:00'"),
        ("array_max(items.qty) < 9", "array_max(transform(`items`, v1 -> v1.`qty`)) < 9"),
    ],
)
def test_sql_is_built_anew(text, sql):
    assert condition(text).sql == sql


def test_a_long_sum_grows_in_proportion():
    assert len(condition(" + ".join(["a"] * 100) + " > 0").passes) < 6000


def test_a_long_list_of_alternatives_is_flat():
    assert condition(" OR ".join(f"a = {n}" for n in range(3000))).sql.count(" OR ") == 2999


@pytest.mark.parametrize(
    ("text", "installed"),
    [
        ("ts <= current_timestamp()", True),
        ("now() + INTERVAL 5 MINUTES > ts", True),
        ("NOT (day > current_date) OR a = 1", True),
        ("datediff(current_date(), day) >= 0", True),
        ("ts BETWEEN '2020-01-01' AND now()", True),
        ("ts >= current_timestamp() - INTERVAL 7 DAYS", False),
        ("day = current_date()", False),
        ("NOT ts <= now()", False),
        ("month(day) <= month(current_date())", False),
        ("CASE WHEN ts < now() THEN a > 0 END", False),
        ("forall(items, x -> x.qty > 0)", True),
        ("forall(items, x -> x.qty > a)", False),
    ],
)
def test_only_what_delta_can_hold_for_good_is_installed(text, installed):
    assert (condition(text).not_installable is None) == installed


@pytest.mark.parametrize(
    ("pattern", "java"),
    [
        ("^a$|b$", r"^a\z|b\z"),
        (r"\$[$]\Q$\E", r"\$[$]\Q$\E"),
        ("(?m)a$", "(?m)a$"),
        (r"(?<n>\p{L})++$", r"(?<n>\p{L})++\z"),
    ],
)
def test_dollar_means_the_end_of_the_text(pattern, java):
    assert java_pattern(pattern) == java
