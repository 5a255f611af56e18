"""Translates the generic tests of columns and types. A test that the contract's schema satisfies needs no rule."""

from enforcer.contract.types import ANY, without_lengths
from enforcer.formats.dbt.invocation import Invocation, Translator
from enforcer.formats.warehouse import warehouse_type
from enforcer.rules.quoting import literal


def _validate_against_schema(is_satisfied: bool) -> None:
    if not is_satisfied:
        raise ValueError("it conflicts with the contract's declared columns, which take precedence")


def _get_declared_names(test: Invocation) -> list[str]:
    if not test.builder.has_complete_schema:
        raise ValueError("the table's full column list is known only with an enforced contract")
    return [name.lower() for name, _ in test.builder.row_type.fields]


def _get_argument_names(test: Invocation) -> list[str]:
    return [name.strip('"`').lower() for name in test.get_strings("column_list")]


def _translate_column_exists(test: Invocation) -> None:
    name = test.column.sql.strip("`").lower()  # resolving the column declares it
    if test.has_argument("column_index"):
        declared_names = _get_declared_names(test)
        index = int(test.get_number("column_index")) - 1
        _validate_against_schema(declared_names[index:][:1] == [name])


def _translate_column_count(test: Invocation) -> None:
    column_count = len(_get_declared_names(test))
    exact_count = test.get_argument("value")
    _validate_against_schema(column_count >= float(test.get_number("min_value", exact_count or "0")))
    _validate_against_schema(column_count <= float(test.get_number("max_value", exact_count or "1e9")))


def _translate_columns_contain_set(test: Invocation) -> None:
    test.builder.resolve_paths(test.get_strings("column_list"), test.location)


def _translate_columns_exclude_set(test: Invocation) -> None:
    _validate_against_schema(set(_get_declared_names(test)).isdisjoint(_get_argument_names(test)))


def _translate_columns_match_set(test: Invocation) -> None:
    _validate_against_schema(set(_get_declared_names(test)) == set(_get_argument_names(test)))


def _translate_columns_match_list(test: Invocation) -> None:
    _validate_against_schema(_get_declared_names(test) == _get_argument_names(test))


def _translate_column_type(test: Invocation) -> None:
    data_types = test.get_strings("column_type" if test.has_argument("column_type") else "column_type_list")
    dialect = test.builder.dialect
    type_names = dict.fromkeys(without_lengths(warehouse_type(data_type, dialect)).name for data_type in data_types)
    column = test.column
    if column.type != ANY:
        _validate_against_schema(without_lengths(column.type).name in type_names)
        return
    actual_type = f"regexp_extract(typeof({column.sql}), '^[a-z_]+', 0)"
    expected_types = ", ".join(map(literal, type_names))
    sql = f"SELECT {actual_type} AS type FROM {{batch}} WHERE {actual_type} NOT IN ({expected_types}) LIMIT 1"
    test.add_audit(sql, "batch")


SCHEMA_TESTS: dict[str, Translator] = {
    "expect_column_to_exist": _translate_column_exists,
    "expect_column_values_to_be_of_type": _translate_column_type,
    "expect_column_values_to_be_in_type_list": _translate_column_type,
    "expect_table_column_count_to_equal": _translate_column_count,
    "expect_table_column_count_to_be_between": _translate_column_count,
    "expect_table_columns_to_contain_set": _translate_columns_contain_set,
    "expect_table_columns_to_not_contain_set": _translate_columns_exclude_set,
    "expect_table_columns_to_match_set": _translate_columns_match_set,
    "expect_table_columns_to_match_ordered_list": _translate_columns_match_list,
}
