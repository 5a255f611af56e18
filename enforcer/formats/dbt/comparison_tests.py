"""Translates the generic tests that compare a table with another."""

from dataclasses import replace

from enforcer.formats.dbt.contract_builder import ColumnExpression, build_column_list_sql
from enforcer.formats.dbt.invocation import Invocation, Translator
from enforcer.formats.dbt.rule_sql import build_group_by_clause, build_where_clause

# The SQL alias `ours` is the aggregate of the tested table, and `theirs` that of the compared table.
_ABSOLUTE_DIFFERENCE = "abs(coalesce(ours, 0) - coalesce(theirs, 0))"


def _build_symmetric_difference_sql(left: str, right: str) -> str:
    return f"SELECT * FROM ({left} EXCEPT {right}) UNION ALL SELECT * FROM ({right} EXCEPT {left})"


def _resolve_compared_columns(test: Invocation) -> list[ColumnExpression]:
    builder = test.builder
    if columns := test.get_columns("compare_columns"):
        return columns
    if not builder.has_complete_schema:
        if test.has_argument("exclude_columns") or test.has_argument("precision"):
            raise ValueError('"compare_columns" is required without an enforced contract')
        return [ColumnExpression("*")]
    excluded_paths = {column.path for column in test.get_columns("exclude_columns")}
    names = [name for name, _ in builder.row_type.fields if (name,) not in excluded_paths]
    return [builder.resolve_field((name,), test.location) for name in names]


def _translate_equality(test: Invocation) -> None:
    columns = _resolve_compared_columns(test)
    if test.has_argument("precision"):
        if untyped_columns := [column for column in columns if column.type.name == "any"]:
            raise ValueError(f'"precision" requires the data_type of {untyped_columns[0].sql}')
        precision = test.get_number("precision")
        for index, column in enumerate(columns):
            if column.type.family == "number":
                columns[index] = ColumnExpression(f"round({column.sql}, {precision})")
    select = f"SELECT {build_column_list_sql(columns)} FROM"
    other_table = test.get_table_placeholder("compare_model")
    test.add_audit(_build_symmetric_difference_sql(f"{select} {test.relation_sql}", f"{select} {other_table}"))


def _translate_cardinality_equality(test: Invocation) -> None:
    def build_counts_sql(column_sql: str, relation: str) -> str:
        return f"SELECT {column_sql}, count(*) AS n FROM {relation} GROUP BY {column_sql}"

    counts = build_counts_sql(test.column.sql, test.relation_sql)
    other_column = test.build_other_column_sql(test.get_string("field"))
    other_counts = build_counts_sql(other_column, test.get_table_placeholder("to"))
    test.add_audit(_build_symmetric_difference_sql(counts, other_counts))


def _build_aggregate_subquery(aggregate: str, relation: str, keys: list[str]) -> str:
    aliased_keys = "".join(f"{key} AS group_{index}, " for index, key in enumerate(keys, 1))
    return f"(SELECT {aliased_keys}{aggregate} FROM {relation}{build_group_by_clause(', '.join(keys))})"


def _add_aggregate_comparison(test: Invocation, aggregate: str, other_aggregate: str, violation_condition: str) -> None:
    """Add an audit that returns the groups whose `ours` and `theirs` satisfy `violation_condition`."""
    other_table = test.get_table_placeholder("compare_model") if test.has_argument("compare_model") else "{this}"
    # The compared table falls back to row_condition, but `where` never applies to it.
    filter_key = "compare_row_condition" if test.has_argument("compare_row_condition") else "row_condition"
    other_relation = other_table + build_where_clause(replace(test, where=None).with_filter_argument(filter_key).where)
    keys = other_keys = [column.sql for column in test.group_by_columns]
    if test.has_argument("compare_group_by"):
        other_keys = [test.build_other_column_sql(name) for name in test.get_strings("compare_group_by")]
    if len(other_keys) != len(keys):
        raise ValueError('"compare_group_by" must list as many columns as "group_by"')
    left = _build_aggregate_subquery(f"{aggregate} AS ours", test.relation_sql, keys)
    right = _build_aggregate_subquery(f"{other_aggregate} AS theirs", other_relation, other_keys)
    if keys:
        join_keys = ", ".join(f"group_{index + 1}" for index in range(len(keys)))
        join = f"{left} FULL JOIN {right} USING ({join_keys})"
    else:
        join = f"{left} CROSS JOIN {right}"
    test.add_audit(f"SELECT * FROM {join} WHERE {violation_condition}")


def _translate_row_count_comparison(test: Invocation) -> None:
    """Translate equal_rowcount or fewer_rows_than, whose threshold applies to the difference in row count."""
    test.get_table_placeholder("compare_model")  # raises if the argument is missing
    threshold = test.max_failures
    if threshold and test.group_by_columns:
        raise ValueError("a threshold on the sum of the per-group differences is not supported")
    difference = _ABSOLUTE_DIFFERENCE
    if test.macro_name == "fewer_rows_than":  # passes if either table has no rows
        difference = "CASE WHEN ours >= theirs AND theirs > 0 THEN greatest(ours - theirs, 1) END"
    _add_aggregate_comparison(replace(test, max_failures=0), "count(*)", "count(*)", f"{difference} > {threshold}")
    if threshold:
        warning = replace(test, max_failures=0, severity="warn", name=f"{test.rule_name}_warning")
        _add_aggregate_comparison(warning, "count(*)", "count(*)", f"{difference} BETWEEN 1 AND {threshold}")


def _translate_aggregate_equality(test: Invocation) -> None:
    if "row_count" in test.macro_name:
        aggregate = "count(*)"
        other_aggregate = f"count(*) * {test.get_number('factor', '1')}"
    elif "distinct_count" in test.macro_name:
        if test.has_argument("compare_column_name"):
            other_column = test.build_other_column_sql(test.get_string("compare_column_name"))
        else:
            other_column = test.column.sql
        aggregate = f"count(DISTINCT {test.column.sql})"
        other_aggregate = f"count(DISTINCT {other_column})"
    else:
        aggregate = other_aggregate = test.get_sql("expression")
        if test.has_argument("compare_expression"):
            other_aggregate = test.get_sql("compare_expression")
    relative_tolerance = test.get_number("tolerance_percent", "0")
    if float(relative_tolerance):
        violation_condition = f"try_divide({_ABSOLUTE_DIFFERENCE}, ours) > {relative_tolerance}"
    else:
        violation_condition = f"{_ABSOLUTE_DIFFERENCE} > {test.get_number('tolerance', '0')}"
    _add_aggregate_comparison(test, aggregate, other_aggregate, violation_condition)


COMPARISON_TESTS: dict[str, Translator] = {
    "equality": _translate_equality,
    "cardinality_equality": _translate_cardinality_equality,
    "equal_rowcount": _translate_row_count_comparison,
    "fewer_rows_than": _translate_row_count_comparison,
    "equal_expression": _translate_aggregate_equality,
    "expect_table_row_count_to_equal_other_table": _translate_aggregate_equality,
    "expect_table_aggregation_to_equal_other_table": _translate_aggregate_equality,
    "expect_column_distinct_count_to_equal_other_table": _translate_aggregate_equality,
    "expect_table_row_count_to_equal_other_table_times_factor": _translate_aggregate_equality,
}
