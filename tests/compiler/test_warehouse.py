"""The types and SQL of other databases."""

import pytest

from enforcer.contract.types import parse_type
from enforcer.formats.warehouse import dialect_named, substitution, translate, warehouse_type
from enforcer.rules.dialects import Dialect
from enforcer.rules.expressions import compile_condition
from enforcer.rules.queries import compile_query

ROW = parse_type("struct<a:int,s:string,d:date,t:timestamp,`B c`:int,l:array<int>>")


@pytest.mark.parametrize(
    ("text", "dialect", "expected"),
    [
        ("character varying(5)", None, "varchar(5)"),
        ("varchar[50]", None, "varchar(50)"),
        ("varchar[3]", "duckdb", "array<string>"),
        ("VARCHAR(16777216)", "snowflake", "string"),
        ("nvarchar(max)", "sqlserver", "string"),
        ("integer", None, "int"),
        ("integer", "snowflake", "decimal(38,0)"),
        ("integer", "bigquery", "bigint"),
        ("int8", None, "bigint"),
        ("Nullable(Int8)", "clickhouse", "tinyint"),
        ("tinyint", "tsql", "smallint"),
        ("bigint unsigned", "mysql", "decimal(20,0)"),
        ("numeric", None, "decimal(38,18)"),
        ("numeric", "bigquery", "decimal(38,9)"),
        ("numeric", "duckdb", "decimal(18,3)"),
        ("numeric", "databricks", "decimal(10,0)"),
        ("NUMBER(12, 2)", "snowflake", "decimal(12,2)"),
        ("NUMBER(*,2)", "oracle", "decimal(38,2)"),
        ("NUMBER(*)", "oracle", "decimal(38,18)"),
        ("numeric(5,-2)", "postgres", "decimal(7,0)"),
        ("float", None, "double"),
        ("float", "databricks", "float"),
        ("float(24)", "postgres", "float"),
        ("real", "snowflake", "double"),
        ("timestamp", None, "timestamp"),
        ("timestamp", "postgres", "timestamp_ntz"),
        ("timestamp(3) with time zone", "postgres", "timestamp"),
        ("datetime", None, "timestamp_ntz"),
        ("date", "oracle", "timestamp_ntz"),
        ("geometry(point, 4326)", None, "string"),
        ("text[][]", None, "array<array<string>>"),
        ("ARRAY<STRUCT<a STRING, `b c` INT64>>", "bigquery", "array<struct<a:string,`b c`:bigint>>"),
        ("MAP(VARCHAR, STRUCT(x DOUBLE))", "duckdb", "map<string,struct<x:double>>"),
    ],
)
def test_a_type_keeps_its_values(text, dialect, expected):
    assert str(warehouse_type(text, dialect)) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("intger", 'Did you mean "integer"'),
        ("array", "does not say what it holds"),
        ("numeric(50,2)", "1 to 38 digits"),
        ("varchar(5", "found its end"),
        ("int not null", 'goes on with "not"'),
        ("array<" * 40 + "int" + ">" * 40, "nest at most"),
    ],
)
def test_a_type_that_spark_lacks_is_refused(text, reason):
    with pytest.raises(ValueError, match=reason):
        warehouse_type(text, None)


def test_a_substitute_is_reported():
    assert substitution("TIME(3)", None) == "Delta has no time, so it is stored as text, and any text passes"
    assert substitution("timestamp", None) is None


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        (None, "exists(l, x -> x>0) -- why", "exists(l, x -> x>0)"),
        (None, '"B c" > 0', "`B c` > 0"),
        (None, 's in ("x", "y")', 's in ("x", "y")'),
        (None, r"s ~ '^\d+$' and s !~* 'a'", r"s RLIKE '^\\d+$' AND NOT s RLIKE '(?i)a'"),
        (None, "a::numeric > 1", "CAST(a AS decimal(38,18)) > 1"),
        (None, "s = any(array['a', 'b'])", "s IN ('a', 'b')"),
        ("postgres", "s similar to 'a%.'", r"s RLIKE '(?s)^(?:a.*\\.)$'"),
        ("postgres", "l[1] > a^2", "ELEMENT_AT(l, 1) > POWER(a, 2)"),
        ("postgres", "t > now() - '1 day'::interval", "t > CURRENT_TIMESTAMP() - INTERVAL '1 day'"),
        ("postgres", "a <> all(array[1, 2])", "NOT a IN (1, 2)"),
        ("postgres", "s <> '_placeholder_0_'", "s <> '_placeholder_0_'"),
        ("snowflake", "s rlike 'a'", "s RLIKE '^(?:a)$'"),
        ("snowflake", "regexp_like(s, 'a', 'ic')", "s RLIKE '^(?:a)$'"),
        ("snowflake", "regexp_like(s, 'a', 'ci')", "s RLIKE '(?i)^(?:a)$'"),
        ("snowflake", "datediff(day, d, t) > 0", "DATEDIFF(t, d) > 0"),
        ("snowflake", "t > dateadd(hour, -3, d)", "t > (d + INTERVAL '-3' HOUR)"),
        ("bigquery", "safe_cast(s as float64) > 0", "TRY_CAST(s AS double) > 0"),
        ("bigquery", 'regexp_contains(s, r"\\d")', r"s RLIKE '\\d'"),
    ],
)
def test_an_expression_becomes_one_that_compiles(dialect, sql, expected):
    assert translate(sql, dialect) == expected
    compile_condition(expected, ROW, Dialect("UTC"))


def test_the_columns_tell_names_from_text():
    assert translate('"a" > "B c" and s = "x"', None, ["a", "b c", "s"]) == '`a` > `B c` and s = "x"'
    assert translate('"misspelt" is not null', None, ["a"]) == "`misspelt` is not null"


def test_a_query_keeps_its_placeholders():
    sql = translate("select * from {this} join {sales.orders} using (a) where s::int > 0 and s <> '{x}';", "postgres")
    assert sql == "SELECT * FROM {this} JOIN {sales.orders} USING (a) WHERE CAST(s AS int) > 0 AND s <> '{x}'"
    assert compile_query(sql).tables == ("this", "sales.orders")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("array[1] || l", "EXISTS(ARRAY(1) || l, x -> a = x)"),
        ("select a from {t} where l = array[1]", "a = ANY (SELECT a FROM {t} WHERE l = ARRAY(1))"),
    ],
)
def test_an_array_inside_the_values_of_any_is_not_taken_for_all_of_them(values, expected):
    assert translate(f"select 1 where a = any({values})", "postgres") == f"SELECT 1 WHERE {expected}"


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("a >", "not valid postgres SQL"),
        ("a; a", "more than one"),
        ("s::jsonb is null", "no type JSONB"),
        ("regexp_like(s, 'a', i)", "written out as text"),
    ],
)
def test_what_cannot_be_translated_says_why(sql, reason):
    with pytest.raises(ValueError, match=reason):
        translate(sql, "postgres")


def test_dialects_go_by_the_names_of_adapters_and_servers():
    assert [dialect_named(name) for name in ("PostgreSQL", "dbt-duckdb", "sqlserver")] == ["postgres", "duckdb", "tsql"]
    with pytest.raises(ValueError, match='Did you mean "snowflake"'):
        dialect_named("snowflak")
