"""dbt's generic tests. The translated rules run on SQLite, which avoids starting Spark."""

import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
import sqlglot

from enforcer.contract.model import Check, Key, Limit, Metric, SqlAudit, Tolerance
from enforcer.formats.dbt.reader import read_dbt
from enforcer.formats.nodes import YamlFile
from enforcer.rules.compiler import compile_contract
from enforcer.rules.model import EnforcedBy

OTHER_ROWS = [(1, 1, "x"), (2, 2, "y"), (2, 3, None)]
TO_OTHER, WITH_OTHER = "to: ref('other')", "compare_model: ref('other')"


def build_contract(test, column_name=None):
    """Build a contract with columns a, b and s, and `test` on `column_name` or, if that is None, on the model."""
    test = re.sub(r"^expect_", "dbt_expectations.expect_", test).replace("utils.", "dbt_utils.")
    tests_by_column = {column_name: test}
    columns = [
        f"{{name: {name}, data_type: {type_}, tests: [{tests_by_column.get(name, '')}]}}"
        for name, type_ in {"a": "int", "b": "int", "s": "text"}.items()
    ]
    text = f"- {{name: m, columns: [{', '.join(columns)}], tests: [{tests_by_column.get(None, '')}]}}"
    (contract,) = read_dbt([YamlFile.of_text(text, "schema.yml")], None)
    rules = compile_contract(contract, located=["other"]).rules
    assert [rule.meaning for rule in rules if rule.enforced_by in (EnforcedBy.NOBODY, EnforcedBy.PENDING)] == []
    return contract


def list_checks(contract):
    return [*contract.checks, *(check for field in contract.fields for check in field.checks)]


def count_failures(contract, rows):
    queries = [audit.sql for audit in contract.audits]
    queries += [f"SELECT * FROM {{this}} WHERE NOT ({check.expression})" for check in list_checks(contract)]
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("num_nulls", -1, lambda *values: values.count(None))
        for name, table_rows in {"this": rows, "other": OTHER_ROWS}.items():
            database.execute(f"CREATE TABLE {name} (a INT, b INT, s TEXT)")
            database.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", [(*row, None, None)[:3] for row in table_rows])
        queries = [sqlglot.transpile(re.sub(r"\{(\w+)\}", r"\1", sql), "spark", "sqlite")[0] for sql in queries]
        return sum(len(database.execute(sql).fetchall()) for sql in queries)


@pytest.mark.parametrize(
    ("test", "column_name", "expected"),
    [
        ("accepted_values: {arguments: {values: [NO, 010, null]}}", "s", [("enum", "NO", "010")]),
        ("{test_name: accepted_values, values: [\"'a'\"], quote: false}", "s", [("enum", "a")]),
        ("accepted_values: {column_name: a, values: [1, 2]}", None, [("enum", "1", "2")]),
        ("utils.accepted_range: {min_value: 0, inclusive: false}", "a", [("exclusive_min", "0")]),
        ("expect_column_values_to_be_between: {min_value: -1, max_value: 5}", "a", [("min", "-1"), ("max", "5")]),
        ("expect_column_value_lengths_to_equal: {value: 2}", "s", [("min_length", "2"), ("max_length", "2")]),
        ("expect_column_value_lengths_to_be_between: {max_value: 4, strictly: true}", "s", [("max_length", "3")]),
        (r"expect_column_values_to_match_regex: {regex: '^\\d\w', flags: i}", "s", [("pattern", r"(?i)^\d\w")]),
        (r"expect_column_values_to_match_regex: {regex: 'a\\b', is_raw: true}", "s", [("pattern", r"a\\b")]),
    ],
)
def test_simple_tests_become_limits(test, column_name, expected):
    contract = build_contract(test, column_name)
    assert [(limit.key, *limit.values) for field in contract.fields for limit in field.limits] == expected
    assert not contract.required


def test_dbt_expectations_in_set_rejects_null():
    field = build_contract("expect_column_values_to_be_in_set: {value_set: [x]}", "s").columns[2]
    assert (field.required, field.limits) == (True, (Limit("enum", ("x",)),))


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("severity: WARN", {"severity": "warn"}),
        ("config: {error_if: '>10'}", {"tolerance": Tolerance(Decimal(10), False)}),
        ("config: {error_if: '>= 10', warn_if: '>5'}", {"tolerance": Tolerance(Decimal(9), False)}),
        ("config: {error_if: '>10', limit: 10}", {"severity": "warn"}),
        ("config: {severity: \"{{ 'warn' if target.type == 'spark' else 'error' }}\"}", {"severity": "warn"}),
        ("where: b::text = '1'", {"where": "CAST(b AS string) = '1'"}),
        ("row_condition: b > 0, config: {where: b < 9}", {"where": "(b < 9) AND (b > 0)"}),
    ],
)
def test_config_is_applied_to_the_rule(config, expected):
    contract = build_contract(f"not_null: {{{config}}}", "a")
    assert not contract.required
    assert list_checks(contract) == [Check("a IS NOT NULL", name="a_required", **expected)]


@pytest.mark.parametrize(
    ("test", "column_name", "expected"),
    [
        ("expect_table_row_count_to_equal: {value: 4}", None, ("row_count", (), (("min", "4"), ("max", "4")))),
        ("utils.not_null_proportion: {at_least: 0.9}", "a", ("null_share", (("a",),), (("max", "0.1"),))),
        (
            "expect_column_stdev_to_be_between: {min_value: 0, strictly: true, group_by: [s]}",
            "a",
            ("stddev", (("a",),), (("exclusive_min", "0"),), (("s",),)),
        ),
    ],
)
def test_aggregates_become_metrics_of_the_whole_table(test, column_name, expected):
    assert build_contract(test, column_name).audits == (Metric(*expected, scope="result"),)


def test_recency_has_table_scope():
    def build_audit(unit):
        return build_contract(f"utils.recency: {{field: to_date(s), datepart: {unit}, interval: 2}}").audits[0]

    assert build_audit("quarter").scope == "table"
    assert build_audit("quarter").sql.endswith("measured >= current_timestamp() - INTERVAL '6' MONTH)")


def test_unique_combination_adds_null_audit_only_for_nullable_columns():
    test = "utils.unique_combination_of_columns: {combination_of_columns: [a, b]}"
    assert (build_contract(test).unique, type(build_contract(test).audits[0])) == ((Key((("a",), ("b",))),), SqlAudit)
    required = build_contract(f"not_null: {{column_name: a}}, not_null: {{column_name: b}}, {test}")
    assert (required.key_columns, required.audits) == (("a", "b"), ())


RANGES = "utils.mutually_exclusive_ranges: {lower_bound_column: a, upper_bound_column: b"


@pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 39), reason="SQLite before 3.39 has no FULL JOIN")
@pytest.mark.parametrize(
    ("test", "column_name", "valid_rows", "invalid_rows", "expected_count"),
    [
        ("unique: {error_if: '>1'}", "a", [(None,), (None,)], [(1,), (1,), (1,), (2,), (2,)], 2),
        ("unique: {column_name: a + b}", None, [(1, 1), (1, 2)], [(1, 2), (2, 1)], 1),
        ("accepted_values: {values: [1], error_if: '>1'}", "a", [(1,), (None,)], [(2,), (2,), (3,)], 2),
        ('utils.not_accepted_values: {values: ["it\'s"]}', "s", [(1, 1, None)], [(1, 1, "it's")], 1),
        ("utils.expression_is_true: {expression: + b = 1}", "a", [(0, 1), (None, 5)], [(1, 1)], 1),
        ("utils.expression_is_true: {expression: \"in (select b from {{ ref('other') }})\"}", "a", [(3,)], [(4,)], 1),
        ("utils.accepted_range: {min_value: b - 1}", "a", [(1, 2)], [(0, 2)], 1),
        ("utils.not_empty_string", "s", [(1, 1, None)], [(1, 1, " ")], 1),
        ("utils.unique_combination_of_columns: {combination_of_columns: [a, b]}", None, [(1,), (2,)], [(1,), (1,)], 1),
        ("expect_compound_columns_to_be_unique: {column_list: [a, b]}", None, [(None,)] * 2, [(1,), (1,)], 1),
        (f"utils.relationships_where: {{{TO_OTHER}, field: b, to_condition: a = 2}}", "a", [(3,), (None,)], [(1,)], 1),
        ("utils.at_least_one", "a", [(None,), (1,)], [], 1),
        ("utils.not_constant: {group_by_columns: [b]}", "a", [(1, 1), (2, 1)], [(1, 1), (None, 1), (2, 2)], 2),
        ("utils.sequential_values: {interval: 2}", "a", [(3,), (1,)], [(1,), (3,), (4,)], 1),
        (RANGES + "}", None, [(3, 4), (1, 3), (6, 7)], [(1, 4), (3, 5), (8, 8), (9, None)], 3),
        (RANGES + ", gaps: not_allowed, partition_by: s}", None, [(1, 2, "x"), (5, 6, "y")], [(1, 2), (5, 6)], 1),
        (f"utils.equality: {{{WITH_OTHER}}}", None, OTHER_ROWS, [*OTHER_ROWS[1:], (9, 9, "z")], 2),
        (f"utils.equality: {{{WITH_OTHER}, compare_columns: [a]}}", None, [(1,), (2,)], [(1,)], 1),
        (f"utils.cardinality_equality: {{{TO_OTHER}, field: a}}", "b", [(0, 1), (0, 2), (0, 2)], [(0, 1), (0, 2)], 2),
        (f"utils.equal_rowcount: {{{WITH_OTHER}, where: a > 1}}", None, [(1,), (2,), (2,), (2,)], OTHER_ROWS, 1),
        (f"utils.equal_rowcount: {{{WITH_OTHER}, group_by_columns: [a]}}", None, OTHER_ROWS, [(1,), (1,), (2,)], 2),
        (f"utils.fewer_rows_than: {{{WITH_OTHER}}}", None, OTHER_ROWS[1:], OTHER_ROWS, 1),
        (
            f"expect_table_aggregation_to_equal_other_table: {{{WITH_OTHER}, expression: sum(b), tolerance: 1}}",
            *(None, [(0, 7)], [(0, 8)], 1),
        ),
        ("expect_column_values_to_be_decreasing: {sort_column: b}", "a", [(2, 1), (1, 2)], [(1, 1), (1, 2)], 1),
        ("expect_column_distinct_values_to_contain_set: {value_set: [1, 2]}", "a", [(1,), (2,), (3,)], [(1,), (1,)], 1),
        ("expect_column_pair_values_A_to_be_greater_than_B: {column_A: a, column_B: b}", None, [(2, 1)], [(1, 1)], 1),
        (
            "expect_column_values_to_not_match_like_pattern_list: {like_pattern_list: [x%, '%y']}",
            *("s", [(1, 1, "xz")], [(1, 1, "xy")], 1),
        ),
        (
            "expect_select_column_values_to_be_unique_within_record: {column_list: [a, b]}",
            *(None, [(1, 2), (None, None)], [(1, 1), (1, None)], 2),
        ),
        ("expect_multicolumn_sum_to_equal: {column_list: [a, b], sum_total: 4}", None, [(1, 3)], [(1, 2)], 1),
        ("expect_column_mean_to_be_between: {max_value: 1 + 1}", "a", [(1,), (3,)], [(3,)], 1),
    ],
)
def test_failure_count_matches_dbt(test, column_name, valid_rows, invalid_rows, expected_count):
    contract = build_contract(test, column_name)
    assert (count_failures(contract, valid_rows), count_failures(contract, invalid_rows)) == (0, expected_count)
