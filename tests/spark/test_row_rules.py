import itertools
import json
import math
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.contract.types import parse_type
from enforcer.rules import functions
from enforcer.rules.dialects import Dialect
from enforcer.rules.expressions import compile_condition
from enforcer.rules.quoting import literal, tokens
from tests.expressions import FAIL, PASS_AS_NULL, ROW, TRUE
from tests.support import counts, plain_append, refused, setting, stored, values, waiting

SESSIONS = list(itertools.product(["UTC", "Asia/Tokyo", "America/New_York"], ["true", "false"]))


def example_row(spark):
    return spark.sql("VALUES (1)").selectExpr(
        *(f"CAST({sql} AS {type_}) AS {name}" for name, (type_, sql) in ROW.items())
    )


def test_every_allowed_function_is_tried():
    assert set(functions.known()) <= set(tokens(" ".join(TRUE + PASS_AS_NULL)))


@pytest.mark.parametrize(("zone", "ansi"), SESSIONS)
def test_verdicts_do_not_depend_on_the_session(spark, zone, ansi):
    row = parse_type(f"struct<{','.join(f'{name}:{type_}' for name, (type_, _) in ROW.items())}>")
    expected = {
        **dict.fromkeys(TRUE, (True, True)),
        **dict.fromkeys(PASS_AS_NULL, (None, True)),
        **dict.fromkeys(FAIL, (None, False)),
    }
    conditions = {text: compile_condition(text, row, Dialect("UTC")) for text in expected}
    with setting(spark, "spark.sql.session.timeZone", zone), setting(spark, "spark.sql.ansi.enabled", ansi):
        (found,) = (
            example_row(spark)
            .selectExpr(*(f"struct({each.sql}, {each.passes})" for each in conditions.values()))
            .collect()
        )
    assert dict(zip(conditions, map(tuple, found), strict=True)) == expected


def test_delta_can_run_every_allowed_function(spark, table_of):
    columns = json.dumps({name: type_ for name, (type_, _) in ROW.items()})
    table = table_of(f"columns: {columns}\nchecks: {json.dumps(TRUE + PASS_AS_NULL)}")
    assert table.explain().count("validated before the commit") == 2  # luhn_check and split_part
    assert table.append(example_row(spark)).ok
    with setting(spark, "spark.sql.session.timeZone", "America/New_York"):
        plain_append(example_row(spark), table)
    assert table.read().count() == 2


def test_the_contract_s_time_zone_gives_the_date(spark, table_of):
    table = table_of(
        "timezone: Asia/Tokyo\ncolumns: {day: date, ts: timestamp}\nchecks: [{name: same_day, expression: day = to_date(ts)}]"
    )
    assert table.append(values(spark, "day, ts", "(DATE '2031-03-02', TIMESTAMP '2031-03-01T23:30:00Z')")).ok
    report = refused(table, "append", values(spark, "day, ts", "(DATE '2031-03-01', TIMESTAMP '2031-03-01T23:30:00Z')"))
    assert report.violations[0].samples == [{"day": "2031-03-01", "ts": "2031-03-02T08:30:00+09:00"}]


def test_null_passes_both_the_audit_and_delta(spark, table_of):
    table = table_of("columns: {qty: {type: int, min: 0, check: qty < cap}, cap: int}")
    rows = values(spark, "qty, cap", "(NULL, 5), (1, NULL)")
    assert table.check(rows).violations == table.append(rows).violations == []
    plain_append(rows, table)
    assert len(stored(table)) == 4


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("type: double, min: 0", "0D, double('inf')", "double('nan'), -0.1D"),
        ("type: double, exclusive_max: 1e3", "999.9D", "1000D, double('nan')"),
        ("type: date, exclusive_min: 2031-01-05", "DATE '2031-01-06'", "DATE '2031-01-05'"),
        ("type: string, enum: [017, NO, 1.10, 2031-01-05]", "'017', 'NO', '1.10'", "'15', 'false', '1.1'"),
        ("type: string, pattern: '^a+$'", "'aa'", r"'aa\n', 'b'"),
        ("type: string, min_length: 2", "'äö'", "'ä', ''"),
        ("type: varchar(2)", "'äö'", "'abc', 'ab '"),
        ("type: array<int>, max_length: 1", "array(1)", "array(1, 2)"),
        ("type: 'array<varchar(1)>'", "array('a', NULL)", "array('a', 'bc')"),
        ("type: boolean, enum: [true]", "true", "false"),
        ("type: string, format: email", "'a.b+c@example.com'", "'a@', 'a b@example.com', 'a@-x.com'"),
        ("type: string, format: uuid", "'123e4567-e89b-12d3-a456-426614174000'", "'123e4567'"),
        ("type: string, format: ipv4", "'10.0.0.255'", "'10.0.0.256', '1.2.3'"),
        ("type: string, format: ipv6", "'::', '::1', '1:2:3:4:5:6:7:8', 'a::1.2.3.4'", "'1::2::3', '1:2', ':::'"),
        ("type: string, format: uri", "'https://example.com/a%20b?c#d'", "'example.com', 'a:b c', 'a:%zz'"),
        ("type: string, format: hostname", "'a-b.example.com'", "'a_b', concat(repeat('a.', 9999), 'a')"),
    ],
)
def test_limits(spark, table_of, column, good, bad):
    table = table_of(f"columns: {{c: {{{column}}}}}")
    rows = spark.sql(f"SELECT explode(array(NULL, {good}, {bad})) AS c")
    (violation,) = refused(table, "append", rows).violations
    assert (violation.kind, violation.rows) == ("check", spark.sql(f"SELECT size(array({bad}))").first()[0])


def test_nested_rules_apply_where_the_parent_is_present(spark, table_of):
    table = table_of(
        """
        columns:
          id: int
          items: "array<struct<sku:string,qty:int,cap:int>>"
          items[].sku: {required: true}
          items[].qty: {min: 1, check: [qty <= cap, this < id * 10]}
          address: "struct<city:string>"
          address.city: {required: true}
          prices: "map<string,int>"
          prices[]: {min: 0}
        """
    )
    good = [(1, [], None, None), (2, None, ("Oslo",), {"a": None}), (3, [None, ("a", None, 1)], None, {})]
    assert table.append(spark.createDataFrame(good, table.schema)).ok
    bad = [(4, [(None, 1, 1)], (None,), None), (5, [("a", 0, 1), ("b", 60, 2)], None, {"a": -1})]
    report = refused(table, "append", spark.createDataFrame(good + bad, table.schema))
    assert {
        violation.rule: [sample.get("id") for sample in violation.samples] for violation in report.violations
    }.keys() == {
        "items_sku_required",
        "items_qty_min",
        "items_qty_check",
        "items_qty_check_2",
        "address_city_required",
        "prices_element_min",
    }
    assert set(counts(report).values()) == {1}


@pytest.mark.smoke
def test_rules_on_whole_arrays_judge_as_those_on_each_element_would(spark, table_of):
    table = table_of(
        """
        columns:
          id: int
          rows: "array<array<struct<`it's`:struct<x:double>>>>"
          rows[][].`it's`.x: {required: true, min: 0, exclusive_max: 5}
        properties: {delta.columnMapping.mode: name}
        """
    )
    elements = [None, (None,), *(((x,),) for x in (None, -1.0, -0.0, 4.0, 5.0, math.nan))]
    lists = [list(each) for size in range(3) for each in product(elements, repeat=size)]
    rows = [(n, [None, [], each]) for n, each in enumerate(lists)]
    breaks = {"required": lambda x: x is None, "min": lambda x: x is not None and not x >= 0}
    breaks["exclusive_max"] = lambda x: x is not None and not x < 5
    broken = {
        n: [f"rows_it_s_x_{rule}" for rule, bad in breaks.items() if any(bad(e[0][0]) for e in each if e and e[0])]
        for n, each in enumerate(lists)
    }
    batch = spark.createDataFrame(rows, table.schema)
    table.append(batch, "quarantine")
    assert {n: sorted(rules) for n, *rules in waiting(table, "id")} == {
        n: sorted(rules) for n, rules in broken.items() if rules
    }
    # Delta, too, takes the good rows and not the others.
    good = [n for n, rules in broken.items() if not rules]
    plain_append(batch.where(batch.id.isin(good)), table)
    for element in elements[2:4] + elements[6:]:
        with pytest.raises(Exception, match="CHECK constraint"):
            plain_append(batch.where(f"id = {lists.index([elements[5], element])}"), table)


def test_a_check_that_ages_is_audited(spark, table_of):
    table = table_of("columns: {ts: {type: timestamp, check: ts > now() - INTERVAL 1 DAY}}")
    assert table.append(spark.sql("SELECT now() AS ts")).ok
    old = spark.sql("SELECT TIMESTAMP '2020-01-01' AS ts")
    assert refused(table, "append", old).violations[0].enforced_by == "audit"
    plain_append(old, table)


def test_hundreds_of_rules(spark, table_of):
    table = table_of(
        "columns:\n" + "".join(f"  c{n}: {{type: bigint, required: true, min: 0, max: 99}}\n" for n in range(300))
    )
    assert table.append(spark.range(10).selectExpr(*(f"id AS c{n}" for n in range(300)))).rows_written == 10
    report = refused(table, "append", spark.range(10).selectExpr(*(f"id - 1 AS c{n}" for n in range(300))))
    assert counts(report) == {f"c{n}_min": 1 for n in range(300)}


@settings(max_examples=15)
@given(st.lists(st.text(st.sampled_from("'\"\\${}`;-/*%_\n\r\0ua0ü😀 ")), min_size=1, max_size=10))
def test_any_text_stays_text(spark, texts):
    assert spark.sql(f"SELECT array({', '.join(map(literal, texts))})").first()[0] == texts
