import pytest

from enforcer import ContractError
from enforcer.rules.metrics import duration
from enforcer.rules.queries import compile_query

TABLE = "name: t\ncolumns: {id: int, at: date, tags: 'map<string,int>', email: {type: string, pii: true}}\n"


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("DELETE FROM {this}", "one SELECT"),
        ("WITH a AS (SELECT 1) INSERT INTO {this} SELECT * FROM a", "one SELECT"),
        ("SELECT 1; DROP TABLE t", "more than one statement"),
        ("SELECT 1) UNION (SELECT 2", "not valid SQL"),
        ("SELECT * FROM payments", 'it reads "payments"'),
        ("SELECT * FROM csv.`/etc/hosts`", 'it reads "csv./etc/hosts"'),
        ("SELECT * FROM (WITH a AS (SELECT 1) SELECT * FROM a) x, a", 'it reads "a"'),
        ("WITH a AS (SELECT * FROM a) SELECT * FROM a", 'it reads "a"'),
        ("SELECT * FROM identifier('t')", r"identifier\(\) is not allowed"),
        ("SELECT reflect('java.lang.System', 'getenv')", r"reflect\(\) is not allowed"),
        ("SELECT `java_method`('a', 'b')", "is not allowed"),
        ("SELECT other.count(1)", "is not allowed"),
        ("SELECT * FROM {this} WHERE rand() < 0.1", r"rand\(\) is not allowed"),
        ("SELECT TRANSFORM(id) USING 'cat' AS x FROM {this}", "not valid SQL|scripts"),
        ("SELECT current_user", "who runs it"),
        ("SELECT '${env:HOME}'", "would replace"),
        (r"SELECT INTERVAL '\u0024{env:HOME}' DAY", "would replace"),
        (r"SELECT N'\u0024{env:HOME}'", "would replace"),
        (r"SELECT 1 AS '\u0024{env:HOME}'", "would replace"),
        ("SELECT * FROM `{Payments}`", "unquoted"),
        ('SELECT * FROM "{a b"', "unquoted"),
        ("SELECT a" + "[0]" * 900, "too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_only_a_single_query_that_reads(sql, complaint):
    with pytest.raises(ValueError, match=complaint):
        compile_query(sql)


def test_a_query_is_built_anew():
    query = compile_query(
        "select {A}.x, 'it''s; {b}' from {A} /* {c} */ lateral view explode(y) as z join {batch} b using (id);"
    )
    assert query.tables == ("a", "batch")
    assert query.sql.startswith(r"SELECT `a`.x, 'it\'s\u003B {b}' FROM `{a}` AS `a`")


def test_a_table_in_braces_qualifies_any_column():
    query = compile_query("SELECT {batch}.*, {batch}.id, {batch}.buyer.name FROM {batch}")
    assert query.sql == "SELECT `batch`.*, `batch`.id, `batch`.buyer.name FROM `{batch}` AS `batch`"


@pytest.mark.parametrize(
    ("audit", "complaint"),
    [
        ("{metric: rowcount, min: 1}", 'Did you mean "row_count"'),
        ("{metric: row_count}", "needs a bound"),
        ("{metric: row_count, column: id, min: 1}", 'takes no "column"'),
        ("{metric: sum, min: 1}", 'needs a "column"'),
        ("{metric: sum, column: idd, min: 1}", 'Did you mean "id"'),
        ("{metric: sum, column: at, min: 1}", "cannot be taken of date"),
        ("{metric: null_share, column: id, max: 20}", "between 0 and 1"),
        ("{metric: freshness, column: at, max: 36}", "not a duration"),
        ("{metric: max, column: at, max: soon}", "not a date"),
        ("{metric: row_count, min: 1, group_by: tags}", "simple types"),
        ("{metric: row_count, min: 1, where: nope > 1}", 'no column "nope"'),
        ("{metric: row_count, min: 1, scope: all}", "batch or result or table"),
        ("{metric: row_count, min: 1, tolerance: 1}", 'no "tolerance"'),
        ("{metric: row_count_ratio, min: 1, group_by: email}", "pii"),
        ("{sql: SELECT 1, min: 1}", 'unknown key "min"'),
        ("{sql: SELECT 1, tolerance: 1.5}", "a tolerance is"),
        ("{sql: 'SELECT * FROM {other}', where: id > 1}", "reads neither"),
        ("{name: x}", "needs one of"),
        ("{validator: check}", "package.module:function"),
    ],
)
def test_a_faulty_audit(compiled, audit, complaint):
    with pytest.raises(ContractError, match=f"contracts.yaml:3: .*{complaint}"):
        compiled(f"{TABLE}audits: [{audit}]")


def test_a_rule_with_a_tolerance_is_not_installed(compiled):
    rules = compiled(TABLE + "checks: [{name: low, expression: id < 9, tolerance: 0.025}]")
    assert (rules.checks, rules.rows[0].meaning) == ([], "id < 9 (tolerance: 2.5%)")
    with pytest.raises(ContractError, match="holds for every row"):
        compiled(TABLE + "primary_key: {columns: [id], tolerance: 1}")


def test_durations():
    assert [duration(text) for text in ("90m", "1.5 Hours", "1d 2s", "1w")] == [5400, 5400, 86_402, 604_800]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT buyer.name FROM {batch}",
        "SELECT buyer.* FROM {batch}",
        "SELECT explode(tags) AS (id, name) FROM {batch}",
        "SELECT * FROM {batch} UNPIVOT (name FOR k IN (email))",
        "SELECT name FROM {batch} UNION SELECT email FROM {batch}",
    ],
)
def test_personal_data_does_not_pass_under_a_public_name(compiled, sql):
    private = {"buyer": "struct<name:string>", "tags": "map<int,string>", "email": "string"}
    columns = ", ".join(f"{name}: {{type: '{type_}', pii: true}}" for name, type_ in private.items() if name in sql)
    (rule,) = compiled(f"name: t\ncolumns: {{id: int, name: string, {columns}}}\naudits: [{{sql: '{sql}'}}]").audits
    assert "name" not in rule.public


def test_a_table_in_braces_may_stand_in_backticks(compiled):
    assert compiled(TABLE + "audits: [{sql: 'SELECT * FROM `{payments}`'}]").audited_against == ["payments"]
