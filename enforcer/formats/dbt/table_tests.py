"""Translates the generic tests that validate a whole table."""

import re
from decimal import Decimal
from functools import partial

from enforcer.contract.model import BOUNDS, Metric, Scope
from enforcer.formats.dbt.contract_builder import ColumnExpression, build_column_list_sql
from enforcer.formats.dbt.invocation import Invocation, Translator, parse_constant
from enforcer.formats.dbt.row_tests import build_bounds_sql, build_in_set_sql, read_value_set
from enforcer.formats.dbt.rule_sql import STRING_LITERAL, build_group_by_clause

_AGGREGATE_TEMPLATES = {
    **{name: f"{name}({{column}})" for name in ("min", "max", "sum", "median", "stddev")},
    "mean": "avg({column})",
    "row_count": "count(*)",
    "distinct_count": "count(DISTINCT {column})",
    "null_share": "try_divide(count(*) - count({column}), count(*))",
    "unique_share": "coalesce(try_divide(count(DISTINCT {column}), count({column})), 1)",
}
_AGGREGATE_CALL = re.compile(r"\b(count|count_if|sum|avg|min|max|median|stddev\w*|percentile\w*)\s*\(", re.IGNORECASE)
_DURATION_SUFFIXES = {"second": "s", "minute": "m", "hour": "h", "day": "d", "week": "w"}
_GAP_OPERATORS = {"allowed": "<=", "not_allowed": "=", "required": "<"}


def _add_aggregate_audit(test: Invocation, aggregate: str, condition: str, scope: Scope = "result") -> None:
    """Require `condition` of `measured`, the SQL alias of `aggregate` over each group or over the table."""
    keys = build_column_list_sql(test.group_by_columns)
    select_list = f"{aggregate} AS measured"
    if keys:
        select_list = f"{keys}, {select_list}"
    subquery = f"SELECT {select_list} FROM {test.relation_sql}{build_group_by_clause(keys)}"
    test.add_audit(f"SELECT * FROM ({subquery}) WHERE NOT ({condition})", scope)


def _add_range_audit(test: Invocation, aggregate: str, bounds: list[tuple[str, str]]) -> None:
    _add_aggregate_audit(test, aggregate, build_bounds_sql(test, "measured", bounds))


def _try_add_metric(
    test: Invocation, metric: str, column: ColumnExpression | None, bounds: list[tuple[str, str]], scope: Scope | None
) -> bool:
    """Add a metric rule and return True, or return False if a metric cannot express `test`."""
    column_paths = (column.path,) if column else ()
    group_paths = tuple(group.path for group in test.group_by_columns)
    if test.max_failures or not all([*column_paths, *group_paths]):
        return False
    sorted_bounds = tuple(sorted(bounds, key=lambda bound: BOUNDS.index(bound[0])))
    test.add_rule(Metric(metric, column_paths, sorted_bounds, group_paths, scope=scope))
    return True


def _add_metric_or_audit(test: Invocation, metric: str, bounds: list[tuple[str, str]]) -> None:
    column = None if metric == "row_count" else test.column
    constant_bounds = [(key, value) for key, bound in bounds if (value := parse_constant(bound)) is not None]
    is_supported = metric != "unique_share" and len(constant_bounds) == len(bounds)
    if is_supported and _try_add_metric(test, metric, column, constant_bounds, "result"):
        return
    _add_range_audit(test, _AGGREGATE_TEMPLATES[metric].format(column=column and column.sql), bounds)


def _translate_metric_range(metric: str, test: Invocation) -> None:
    _add_metric_or_audit(test, metric, test.get_bounds())


def _translate_metric_comparison(metric: str, bound_keys: list[str], test: Invocation) -> None:
    _add_metric_or_audit(test, metric, [(key, test.get_string("value")) for key in bound_keys])


def _translate_quantile_range(test: Invocation) -> None:
    _add_range_audit(test, f"percentile({test.column.sql}, {test.get_number('quantile')})", test.get_bounds())


def _translate_expression_between(test: Invocation) -> None:
    _add_range_audit(test, test.get_sql("expression"), test.get_bounds())


def _translate_not_null_proportion(test: Invocation) -> None:
    minimum = Decimal(test.get_number("at_least"))
    maximum = Decimal(test.get_number("at_most", "1"))
    bounds = [("max", f"{1 - minimum:f}")]
    if maximum < 1:
        bounds.insert(0, ("min", f"{1 - maximum:f}"))
    _add_metric_or_audit(test, "null_share", bounds)


def _translate_at_least_one(test: Invocation) -> None:
    _add_aggregate_audit(test, f"count({test.column.sql})", "measured > 0")


def _translate_not_constant(test: Invocation) -> None:
    _add_aggregate_audit(test, f"count(DISTINCT {test.column.sql})", "measured <> 1")


def _translate_consistent_casing(test: Invocation) -> None:
    column = test.column.sql
    _add_aggregate_audit(test, f"count(DISTINCT {column}) - count(DISTINCT lower({column}))", "measured = 0")


def _translate_expression_is_true(test: Invocation) -> None:
    """Translate the dbt_expectations test, which unlike that of dbt_utils may aggregate and takes no column."""
    sql = test.get_sql("expression")
    condition = test.builder.translate_sql(f"measured {test.get_string('test_condition', '= true')}")
    if test.group_by_columns or _AGGREGATE_CALL.search(re.sub(STRING_LITERAL, "", sql)):
        _add_aggregate_audit(test, sql, condition)
    elif condition.lower() == "measured = true":
        test.add_check(sql)
    else:
        test.add_check(condition.replace("measured", f"({sql})", 1))


def _build_interval_sql(amount: str, unit: str) -> str:
    unit = unit.lower().removesuffix("s")
    if not re.fullmatch(r"\d{1,9}", amount) or unit not in (*_DURATION_SUFFIXES, "month", "quarter", "year"):
        raise ValueError(f'"{amount} {unit}" is not a whole number of seconds, minutes, hours, days, weeks or months')
    multiplier, unit = {"quarter": (3, "month"), "week": (7, "day")}.get(unit, (1, unit))
    return f"INTERVAL '{int(amount) * multiplier}' {unit.upper()}"


def add_freshness_rule(test: Invocation, column: ColumnExpression, amount: str, unit: str) -> None:
    """Add a freshness rule that only `audit` evaluates, so that a backfill passes."""
    cutoff = f"current_timestamp() - {_build_interval_sql(amount, unit)}"
    suffix = _DURATION_SUFFIXES.get(unit.lower().removesuffix("s"))
    type_name = "TIMESTAMP"
    if test.get_boolean("ignore_time_component"):
        type_name, cutoff = "DATE", f"CAST({cutoff} AS DATE)"
    elif suffix and _try_add_metric(test, "freshness", column, [("max", amount + suffix)], None):
        return
    latest = f"max(CAST({column.sql} AS {type_name}))"
    _add_aggregate_audit(test, latest, f"measured IS NOT NULL AND measured >= {cutoff}", "table")


def _translate_recency(test: Invocation) -> None:
    column_key = next(filter(test.has_argument, ("field", "timestamp_column")), None)
    column = test.get_column(column_key) if column_key else test.column
    if test.macro_name != "recency":  # the dbt_expectations tests ignore future dates
        test = test.with_filter(f"{column.sql} <= current_timestamp()")
    add_freshness_rule(test, column, test.get_string("interval"), test.get_string("datepart"))


def _build_window_sql(partition_by: str, order_by: str) -> str:
    if partition_by:
        return f"OVER (PARTITION BY {partition_by} ORDER BY {order_by})"
    return f"OVER (ORDER BY {order_by})"


def _add_consecutive_rows_audit(test: Invocation, order_by: str, condition: str) -> None:
    """Require `condition` of the SQL aliases `present` and `previous`, the values of two consecutive rows."""
    column = test.column.sql
    window = _build_window_sql(build_column_list_sql(test.group_by_columns), order_by)
    pairs = f"SELECT {column} AS present, lag({column}) {window} AS previous FROM {test.relation_sql}"
    test.add_audit(f"SELECT * FROM ({pairs}) WHERE NOT ({condition})")


def _translate_sequential_values(test: Invocation) -> None:
    increment = test.get_number("interval", "1")
    order_by = test.column.sql
    if test.has_argument("datepart"):
        increment = _build_interval_sql(increment, test.get_string("datepart"))
    _add_consecutive_rows_audit(test, order_by, f"present = previous + {increment}")


def _translate_monotonic(test: Invocation) -> None:
    larger, smaller = ("present", "previous") if test.macro_name.endswith("increasing") else ("previous", "present")
    operator = ">" if test.get_boolean("strictly", default=True) else ">="
    condition = f"{larger} {operator} {smaller}"
    order_by = test.get_sql("sort_column") if test.has_argument("sort_column") else test.column.sql
    if test.has_argument("step"):
        condition += f" AND {larger} - {smaller} = {test.get_number('step')}"
    _add_consecutive_rows_audit(test, order_by, condition)


def _translate_mutually_exclusive_ranges(test: Invocation) -> None:
    lower = test.get_column("lower_bound_column").sql
    upper = test.get_column("upper_bound_column").sql
    gaps = test.get_string("gaps", "allowed")
    if gaps not in _GAP_OPERATORS:
        raise ValueError(f'"gaps" must be one of {", ".join(_GAP_OPERATORS)}, got "{gaps}"')
    partition_by = ""
    if test.has_argument("partition_by") and (keys := ", ".join(test.get_strings("partition_by"))):
        partition_by = test.builder.translate_sql(f"_({keys})")[2:-1]  # a call makes the list one expression
    window = _build_window_sql(partition_by, f"{lower}, {upper}")
    ranges = f"{lower} AS lower_bound, {upper} AS upper_bound, lead({lower}) {window} AS next_bound"
    bound_operator = "<=" if test.get_boolean("zero_length_range_allowed") else "<"
    test.add_audit(
        f"SELECT * FROM (SELECT {ranges}, lead(1) {window} IS NULL AS is_last FROM {test.relation_sql}) "
        f"WHERE NOT (coalesce(lower_bound {bound_operator} upper_bound, false) "
        f"AND coalesce(upper_bound {_GAP_OPERATORS[gaps]} next_bound, is_last))"
    )


def _translate_distinct_values(test: Invocation) -> None:
    column, in_set = test.column.sql, build_in_set_sql(test)
    values, _ = read_value_set(test)
    aggregate = f"count(DISTINCT CASE WHEN {in_set} THEN {column} END) = {len(values)}"
    if "equal" in test.macro_name:
        aggregate += f" AND count_if({in_set}) = count(*)"
    _add_aggregate_audit(test, aggregate, "measured")


def _translate_multicolumn_sum(test: Invocation) -> None:
    expected_total = test.get_string("sum_total")
    actual_total = " + ".join(f"sum({column.sql})" for column in test.get_columns("column_list"))
    if not actual_total:
        raise ValueError("at least one column is required")
    if not parse_constant(expected_total):
        expected_total = f"sum({test.build_operand_sql(expected_total)})"
    _add_aggregate_audit(test, f"{actual_total} - {expected_total}", "measured = 0")


def _translate_within_stdevs(test: Invocation) -> None:
    group_by = build_group_by_clause(build_column_list_sql(test.group_by_columns))
    sums = f"SELECT sum({test.column.sql}) AS total FROM {test.relation_sql}{group_by}"
    scores = f"SELECT total, try_divide(total - avg(total) OVER (), stddev(total) OVER ()) AS sigma FROM ({sums})"
    test.add_audit(f"SELECT * FROM ({scores}) WHERE abs(sigma) > {test.get_number('sigma_threshold', '3')}")


_METRICS_BY_RANGE_TEST = {
    **{f"expect_column_{name}_to_be_between": name for name in ("min", "max", "mean", "sum", "median")},
    "expect_column_stdev_to_be_between": "stddev",
    "expect_column_unique_value_count_to_be_between": "distinct_count",
    "expect_column_proportion_of_unique_values_to_be_between": "unique_share",
    "expect_table_row_count_to_be_between": "row_count",
}
_translate_distinct_count = partial(_translate_metric_comparison, "distinct_count")

TABLE_TESTS: dict[str, Translator] = {
    **{name: partial(_translate_metric_range, metric) for name, metric in _METRICS_BY_RANGE_TEST.items()},
    "expect_column_quantile_values_to_be_between": _translate_quantile_range,
    "expression_between": _translate_expression_between,
    "expect_table_row_count_to_equal": partial(_translate_metric_comparison, "row_count", ["min", "max"]),
    "expect_column_distinct_count_to_equal": partial(_translate_distinct_count, ["min", "max"]),
    "expect_column_distinct_count_to_be_greater_than": partial(_translate_distinct_count, ["exclusive_min"]),
    "expect_column_distinct_count_to_be_less_than": partial(_translate_distinct_count, ["exclusive_max"]),
    "not_null_proportion": _translate_not_null_proportion,
    "at_least_one": _translate_at_least_one,
    "not_constant": _translate_not_constant,
    "expect_column_values_to_have_consistent_casing": _translate_consistent_casing,
    "dbt_expectations.expression_is_true": _translate_expression_is_true,
    "recency": _translate_recency,
    "expect_row_values_to_have_recent_data": _translate_recency,
    "expect_grouped_row_values_to_have_recent_data": _translate_recency,
    "sequential_values": _translate_sequential_values,
    "expect_column_values_to_be_increasing": _translate_monotonic,
    "expect_column_values_to_be_decreasing": _translate_monotonic,
    "mutually_exclusive_ranges": _translate_mutually_exclusive_ranges,
    "expect_column_distinct_values_to_contain_set": _translate_distinct_values,
    "expect_column_distinct_values_to_equal_set": _translate_distinct_values,
    "expect_multicolumn_sum_to_equal": _translate_multicolumn_sum,
    "expect_column_values_to_be_within_n_stdevs": _translate_within_stdevs,
}
