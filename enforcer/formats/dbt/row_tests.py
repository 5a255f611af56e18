"""Translates the generic tests that validate each row or each key."""

import re
from dataclasses import replace
from itertools import combinations

from enforcer.contract.model import Check, Key, Limit, Reference
from enforcer.contract.types import ANY, BOOLEAN, STRING
from enforcer.formats.dbt.columns import split_name
from enforcer.formats.dbt.contract_builder import ColumnExpression, build_column_list_sql
from enforcer.formats.dbt.deduplication import NotNull
from enforcer.formats.dbt.invocation import Invocation, Translator, parse_constant
from enforcer.formats.dbt.rule_sql import (
    OPERATORS,
    build_composite_key_sql,
    build_limit_sql,
    build_null_on_violation_sql,
    build_where_clause,
    find_wrapped_expression,
    is_number_or_boolean,
)
from enforcer.formats.dbt.yaml_values import as_list, is_true
from enforcer.formats.java_regex import can_match_empty
from enforcer.formats.warehouse import SPARK_DIALECTS
from enforcer.rules.quoting import literal

_BOOLEAN_STRINGS = ("true", "false", "yes", "no", "on", "off", "t", "f", "1", "0")
_DIALECTS_WITHOUT_BACKSLASH_ESCAPES = ("postgres", "duckdb", "trino", "presto", "athena", "oracle", "tsql")
_CURRENT_ROWS_FILTER = re.compile(r"valid_to\s+is\s+null( and not is_deleted)?", re.IGNORECASE)


def _translate_not_null(test: Invocation) -> None:
    if not test.column_parts:
        expression = find_wrapped_expression(test.get_string("column_name"), build_null_on_violation_sql("_"))
        if expression:
            test.add_check(test.builder.translate_sql(expression))
            return
    column = test.column
    if not column.path or column.is_struct_field or test.has_subquery_filter:
        test.add_check(f"{column.sql} IS NOT NULL")
    else:
        test.add_rule(NotNull(), column.path)


def _translate_is_null(test: Invocation) -> None:
    test.add_check(f"{test.column.sql} IS NULL", test.column)


def _build_duplicates_sql(test: Invocation, columns: list[ColumnExpression], condition: str | None) -> str:
    keys = build_column_list_sql(columns)
    return f"SELECT {keys} FROM {test.with_filter(condition).relation_sql} GROUP BY {keys} HAVING count(*) > 1"


def _add_unique_key(test: Invocation, columns: list[ColumnExpression], *, ignore_if_null: str | None) -> None:
    """Require `columns` to be unique.

    `ignore_if_null` excludes the rows in which "any" or "all" of them are NULL. In the other rows, NULL equals NULL.
    """
    if not columns:
        raise ValueError("at least one column is required")
    row_filter = None
    if ignore_if_null:
        operator = " AND " if ignore_if_null == "any" else " OR "
        row_filter = operator.join(f"{column.sql} IS NOT NULL" for column in columns)
    paths = tuple(dict.fromkeys(column.path for column in columns))
    compares_nulls = ignore_if_null is None or (ignore_if_null == "all" and len(columns) > 1)
    if not all(paths) or test.has_distinct_value_threshold or (test.max_failures and compares_nulls):
        test.add_audit(_build_duplicates_sql(test, columns, row_filter))
        return
    if test.builder.snapshot_columns and _CURRENT_ROWS_FILTER.fullmatch(test.where or ""):
        test = replace(test, where=None)  # a snapshot's keys already apply only to its current rows
    test.add_rule(Key(paths))
    if compares_nulls:
        null_filter = " OR ".join(f"{column.sql} IS NULL" for column in columns)
        if row_filter:
            null_filter = f"({null_filter}) AND ({row_filter})"
        null_test = replace(test, name=f"{test.rule_name}_with_nulls")
        null_test.add_audit(_build_duplicates_sql(test, columns, null_filter), redundant_if_required=paths)


def _translate_unique(test: Invocation) -> None:
    expression = "" if test.column_parts else test.get_string("column_name")
    if match := re.search(r"struct\(([^()]+)\)", expression):
        names = match[1].split(", ")
        for are_required, ignore_if_null in ((True, None), (False, "any")):
            if expression == build_composite_key_sql(names, are_required=are_required):
                columns = [test.builder.resolve_expression(name, test.location) for name in names]
                _add_unique_key(test, columns, ignore_if_null=ignore_if_null)
                return
    _add_unique_key(test, [test.column], ignore_if_null="any")


def _translate_unique_combination(test: Invocation) -> None:
    _add_unique_key(test, test.get_columns("combination_of_columns"), ignore_if_null=None)


def _translate_compound_unique(test: Invocation) -> None:
    _add_unique_key(test, test.get_columns("column_list"), ignore_if_null=_get_ignore_row_if(test))


def _get_ignore_row_if(test: Invocation) -> str:
    return "any" if test.get_string("ignore_row_if", "all").startswith("any") else "all"


def _translate_relationships(test: Invocation) -> None:
    test = test.with_filter_argument("from_condition")
    column = test.column
    parent_table = test.get_table_placeholder("to")
    parent_field = test.get_string("field")
    parent_path = split_name(parent_field, identifiers_only=True)
    parent_filter = replace(test, where=None).with_filter_argument("to_condition").where
    if column.path and parent_path and not parent_filter:
        test.add_rule(Reference((column.path,), parent_table[1:-1], (parent_path,)))
        return
    child_relation = test.with_filter(f"{column.sql} IS NOT NULL").relation_sql
    children = f"SELECT {column.sql} AS child FROM {child_relation}"
    parent_column = test.build_other_column_sql(parent_field)
    parents = f"SELECT {parent_column} AS parent FROM {parent_table}{build_where_clause(parent_filter)}"
    test.add_audit(f"SELECT child FROM ({children}) LEFT ANTI JOIN ({parents}) ON child = parent")


def read_value_set(test: Invocation) -> tuple[list[str], bool]:
    """Return the test's values, and True if they are constants or False if they are SQL expressions."""
    is_accepted_values = test.macro_name.endswith("accepted_values")
    values_key, quote_key = ("values", "quote") if is_accepted_values else ("value_set", "quote_values")
    values = test.get_strings(values_key)
    if test.get_boolean(quote_key, default=True):
        values = [value.replace("''", "'") for value in values]
    elif is_accepted_values and "null" in map(str.lower, values):
        raise ValueError('"values" contains an unquoted NULL, so every row passes in dbt')
    elif None in (constants := list(map(parse_constant, values))):
        return list(map(test.build_operand_sql, values)), False
    else:
        values = list(map(str, constants))
    if test.column.type == BOOLEAN:
        values = list(map(_normalize_boolean, values))
    return list(dict.fromkeys(values)), True


def _normalize_boolean(value: str) -> str:
    if value.lower() not in _BOOLEAN_STRINGS:
        return value
    return str(is_true(value) or value == "t").lower()


def build_in_set_sql(test: Invocation) -> str:
    """Return a predicate that is true if the tested column equals one of the test's values."""
    column = test.column
    values, are_constant = read_value_set(test)
    if not are_constant:
        return f"{column.sql} IN ({', '.join(values)})"
    type_ = column.type
    if type_ == ANY and all(re.fullmatch(r"-?\d+", value) for value in values):
        # The column may contain string codes or numbers, and 1.0 must equal 1.
        return f"regexp_replace(CAST({column.sql} AS STRING), '[.]0*$', '') IN ({', '.join(map(literal, values))})"
    if type_ == ANY and not all(map(is_number_or_boolean, values)):
        type_ = STRING
    return build_limit_sql(column.sql, type_, Limit("enum", tuple(values)))


def _translate_in_set(test: Invocation) -> None:
    column = test.column
    values, are_constant = read_value_set(test)
    rejects_null = test.macro_name != "accepted_values"
    condition = build_in_set_sql(test)
    if rejects_null:
        condition = f"{column.sql} IS NOT NULL AND {condition}"
    if test.has_distinct_value_threshold and test.macro_name != "expect_column_values_to_be_in_set":
        test.add_audit(f"SELECT DISTINCT {column.sql} FROM {test.relation_sql} WHERE NOT ({condition})")
    elif not are_constant or not column.path or (rejects_null and (test.max_failures or column.is_struct_field)):
        test.add_check(condition, column)
    else:
        test.add_limits(column, Limit("enum", tuple(values)))
        if rejects_null:
            test.add_rule(NotNull(), column.path)


def _translate_not_in_set(test: Invocation) -> None:
    column = test.column
    in_set = build_in_set_sql(test)
    if test.has_distinct_value_threshold and test.macro_name == "not_accepted_values":
        test.add_audit(f"SELECT DISTINCT {column.sql} FROM {test.relation_sql} WHERE {in_set}")
    elif column.path:
        test.add_check(in_set.replace(" IN (", " NOT IN (", 1), column)
    else:
        test.add_check(f"NOT {in_set}", column)


def _translate_expression_is_true(test: Invocation) -> None:
    if not test.column_parts and not test.has_argument("column_name"):
        test.add_check(test.get_sql("expression"))
        return
    # dbt prepends the column name, so the expression alone is not valid SQL.
    sql = test.builder.translate_sql(f"_tested_ {test.get_string('expression').strip()}")
    test.add_check(sql.replace("_tested_", test.column.sql), test.column)


def build_bounds_sql(test: Invocation, operand: str, bounds: list[tuple[str, str]]) -> str:
    return " AND ".join(f"{operand} {OPERATORS[key]} {test.build_operand_sql(bound)}" for key, bound in bounds)


def _translate_range(test: Invocation) -> None:
    column, bounds = test.column, test.get_bounds()
    constants = {key: parse_constant(bound) for key, bound in bounds}
    if None in constants.values():
        test.add_check(build_bounds_sql(test, column.sql, bounds), column)
    else:
        test.add_limits(column, *(Limit(key, (str(value),)) for key, value in constants.items()))


def _translate_length(test: Invocation) -> None:
    column = test.column
    if test.macro_name.endswith("between"):
        bounds = test.get_bounds()
    else:
        bounds = [(key, test.get_string("value")) for key in ("min", "max")]
    if column.type.family in ("text", ANY.family) and all(re.fullmatch(r"[1-9]\d*|0", bound) for _, bound in bounds):
        offsets = {"exclusive_min": 1, "exclusive_max": -1}
        limits = []
        for key, bound in bounds:
            inclusive_bound = int(bound) + offsets.get(key, 0)
            limits.append(Limit(f"{key.removeprefix('exclusive_')}_length", (str(inclusive_bound),)))
        test.add_limits(column, *limits)
    else:
        operand = column.sql if column.type.family in ("text", "binary") else f"CAST({column.sql} AS STRING)"
        test.add_check(build_bounds_sql(test, f"length({operand})", bounds), column)


def _read_patterns(test: Invocation, *, is_regex: bool) -> list[str]:
    patterns = test.get_strings(test.macro_name.rpartition("match_")[2])
    is_raw, flags = test.get_boolean("is_raw"), test.get_string("flags", "")
    if is_regex and test.builder.dialect in SPARK_DIALECTS:  # dbt_expectations ignores both arguments on Spark
        is_raw, flags = False, ""
    if not is_raw and test.builder.dialect not in _DIALECTS_WITHOUT_BACKSLASH_ESCAPES:
        patterns = [pattern.replace("\\\\", "\\") for pattern in patterns]  # dbt embeds them in a string literal
    if set(flags) - set("cimse"):
        raise ValueError(f'the flags "{flags}" cannot be translated')
    inline_flags = "".join(sorted(set(flags) - set("ce")))
    prefix = f"(?{inline_flags})" if inline_flags else ""
    return [prefix + pattern.replace("''", "'") for pattern in patterns]


def _translate_pattern_match(test: Invocation) -> None:
    column = test.column
    is_regex = "regex" in test.macro_name
    is_negated = "_not_" in test.macro_name
    patterns = _read_patterns(test, is_regex=is_regex)
    requires_all = test.get_string("match_on", "any") == "all"
    # On Spark, dbt_expectations tests the length of the first match. RLIKE is equivalent unless that can be 0.
    tests_length = is_regex and test.builder.dialect in (None, *SPARK_DIALECTS)
    nullable_patterns = [pattern for pattern in patterns if tests_length and can_match_empty(pattern)]
    match_operator = "RLIKE" if is_regex else "LIKE"
    length_operator = ">"
    if is_negated:
        match_operator, length_operator = f"NOT {match_operator}", "="

    def build_condition(operand: str, pattern: str) -> str:
        if pattern in nullable_patterns:
            return f"length(regexp_extract({operand}, {literal(pattern)}, 0)) {length_operator} 0"
        return f"{operand} {match_operator} {literal(pattern)}"

    operand = column.sql
    if is_regex and not is_negated and (requires_all or len(patterns) == 1):
        if not (nullable_patterns and test.max_failures):  # a threshold counts the failures of all patterns together
            if limits := [Limit("pattern", (pattern,)) for pattern in patterns if pattern not in nullable_patterns]:
                test.add_limits(column, *limits)
            patterns = nullable_patterns
        if any(isinstance(part, int) for part in column.path) and not test.has_subquery_filter:
            operand = "this"  # only a check on the nested field runs once per element
    boolean_operator = " AND " if requires_all else " OR "
    condition = boolean_operator.join(build_condition(operand, pattern) for pattern in patterns)
    if condition and operand != column.sql:
        test.add_rule(Check(condition), column.path)
    elif condition:
        test.add_check(condition, column)


def _translate_not_empty_string(test: Invocation) -> None:
    column = test.column
    operand = f"trim({column.sql})" if test.get_boolean("trim_whitespace", default=True) else column.sql
    test.add_check(f"{operand} <> ''", column)


def _get_column_pair_sql(test: Invocation) -> tuple[str, str]:
    return test.get_column("column_A").sql, test.get_column("column_B").sql


def _translate_pair_equal(test: Invocation) -> None:
    left, right = _get_column_pair_sql(test)
    test.add_check(f"{left} = {right}")


def _translate_pair_greater(test: Invocation) -> None:
    left, right = _get_column_pair_sql(test)
    operator = ">=" if test.get_boolean("or_equal") else ">"
    test.add_check(f"{left} {operator} {right}")


def _translate_pair_in_set(test: Invocation) -> None:
    left, right = _get_column_pair_sql(test)
    pairs = [as_list(pair) for pair in as_list(test.get_argument("value_pairs_set"))]
    if {len(pair) for pair in pairs} != {2}:
        raise ValueError('"value_pairs_set" requires a list of pairs')
    conditions = []
    for pair in pairs:
        left_value, right_value = (test.build_operand_sql(str(value)) for value in pair)
        conditions.append(f"({left} = {left_value} AND {right} = {right_value})")
    test.add_check(" OR ".join(conditions))


def _translate_unique_within_record(test: Invocation) -> None:
    columns = [column.sql for column in test.get_columns("column_list")]
    if len(columns) < 2:
        raise ValueError('"column_list" requires at least two columns')
    all_distinct = " AND ".join(f"{left} <> {right}" for left, right in combinations(columns, 2))
    null_count = f"num_nulls({', '.join(columns)})"
    if _get_ignore_row_if(test) == "any":
        test.add_check(f"{null_count} > 0 OR {all_distinct}")
    else:
        test.add_check(f"{null_count} = {len(columns)} OR {null_count} = 0 AND {all_distinct}")


ROW_TESTS: dict[str, Translator] = {
    **dict.fromkeys(["not_null", "not_null_where", "expect_column_values_to_not_be_null"], _translate_not_null),
    **dict.fromkeys(["unique", "unique_where", "expect_column_values_to_be_unique"], _translate_unique),
    "unique_combination_of_columns": _translate_unique_combination,
    "expect_compound_columns_to_be_unique": _translate_compound_unique,
    **dict.fromkeys(["relationships", "relationships_where"], _translate_relationships),
    **dict.fromkeys(["accepted_values", "expect_column_values_to_be_in_set"], _translate_in_set),
    "expect_column_distinct_values_to_be_in_set": _translate_in_set,
    **dict.fromkeys(["not_accepted_values", "expect_column_values_to_not_be_in_set"], _translate_not_in_set),
    "expression_is_true": _translate_expression_is_true,
    **dict.fromkeys(["accepted_range", "expect_column_values_to_be_between"], _translate_range),
    "expect_column_value_lengths_to_be_between": _translate_length,
    "expect_column_value_lengths_to_equal": _translate_length,
    **{
        f"expect_column_values_to_{verb}_{kind}": _translate_pattern_match
        for verb in ("match", "not_match")
        for kind in ("regex", "regex_list", "like_pattern", "like_pattern_list")
    },
    "not_empty_string": _translate_not_empty_string,
    "expect_column_values_to_be_null": _translate_is_null,
    "expect_column_pair_values_A_to_be_greater_than_B": _translate_pair_greater,
    "expect_column_pair_values_to_be_equal": _translate_pair_equal,
    "expect_column_pair_values_to_be_in_set": _translate_pair_in_set,
    "expect_select_column_values_to_be_unique_within_record": _translate_unique_within_record,
}
