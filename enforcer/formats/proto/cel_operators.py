"""Translates CEL's comparison and arithmetic operators to SQL."""

import math
from dataclasses import replace

from enforcer.formats.proto import literals
from enforcer.formats.proto.values import (
    NUMERIC_KINDS,
    ZERO_VALUES,
    CelValue,
    get_stored_enum_values,
    make_constant,
    make_predicate,
    make_value,
)

_TEMPORAL_RESULT_KINDS = {
    ("timestamp", "+", "duration"): "timestamp",
    ("duration", "+", "timestamp"): "timestamp",
    ("timestamp", "-", "duration"): "timestamp",
    ("timestamp", "-", "timestamp"): "duration",
    ("duration", "+", "duration"): "duration",
    ("duration", "-", "duration"): "duration",
}


def build_operator_error(left: CelValue, operator: str, right: CelValue) -> ValueError:
    return ValueError(f"{left.kind} {operator} {right.kind} is not supported.")


def validate_kind(value: CelValue, *expected_kinds: str) -> CelValue:
    """Return `value`. Raise ValueError if its kind is not one of `expected_kinds`."""
    if value.kind not in expected_kinds:
        raise ValueError(f"expected type {' or '.join(expected_kinds)}, got {value.kind}.")
    return value


def join_conditions(operator: str, conditions: list[CelValue]) -> CelValue:
    """Join `conditions` with "AND" or "OR", omitting constants that are the identity of `operator`."""
    identity = operator == "AND"
    operands = [condition for condition in conditions if condition.constant is not identity]
    if not operands:
        return make_constant("bool", identity)
    if len(operands) == 1:
        return operands[0]
    return make_predicate(f" {operator} ".join(operand.operand_sql for operand in operands))


def negate_condition(condition: CelValue) -> CelValue:
    if condition.constant is not None:
        negated = not condition.constant
        return replace(condition, sql=str(negated).lower(), constant=negated)
    return make_predicate(f"NOT {condition.operand_sql}")


def translate_unary_minus(value: CelValue) -> CelValue:
    validate_kind(value, "int", "double", "duration")
    if value.constant is not None:
        return make_constant(value.kind, -value.constant)
    return make_value(value.kind, f"(-1 * {value.operand_sql})")


def compare_scalars(left: CelValue, operator: str, right: CelValue) -> CelValue:
    """Compare `left` and `right` with the SQL `operator`. Raise ValueError if their types are not comparable."""
    are_numeric = left.kind in NUMERIC_KINDS and right.kind in NUMERIC_KINDS
    are_same_scalar = left.kind == right.kind and left.kind in ZERO_VALUES
    if not (are_numeric or are_same_scalar):
        raise build_operator_error(left, operator, right)
    if operator == "=":
        for value, other_value in ((left, right), (right, left)):
            if value.type.enum and other_value.constant is not None:
                return translate_in_constants(value, [other_value])
        if left.type.is_wrapper or right.type.is_wrapper:
            operator = "<=>"
    if left.is_micros or right.is_micros:
        conditions = [f"{left.micros_sql} {operator} {right.micros_sql}"]
    else:
        conditions = [f"{left.operand_sql} {operator} {right.operand_sql}"]
    # In Spark, NaN is greater than every number and equal to itself.
    conditions += [f"NOT isnan({operand.sql})" for operand in (left, right) if _can_be_nan(operand)]
    return make_predicate(" AND ".join(conditions))


def _can_be_nan(value: CelValue) -> bool:
    return value.kind == "double" and (value.constant is None or math.isnan(value.constant))


def translate_in_constants(value: CelValue, constants: list[CelValue]) -> CelValue:
    """Translate `value in constants`."""
    if value.type.enum and value.source_sql:
        names = [name for number in constants for name in get_stored_enum_values(value.type.enum, number.constant)]
        return make_predicate(f"{value.source_sql} IN ({literals.quote_strings(names)})")
    return make_predicate(f"{value.operand_sql} IN ({', '.join(constant.sql for constant in constants)})")


def translate_arithmetic(left: CelValue, operator: str, right: CelValue) -> CelValue:
    kind = left.kind
    left_sql, right_sql = left.operand_sql, right.operand_sql
    if result_kind := _TEMPORAL_RESULT_KINDS.get((kind, operator, right.kind)):
        value = make_value(result_kind, f"{left.micros_sql} {operator} {right.micros_sql}", is_atomic=False)
        return replace(value, is_micros=result_kind == "timestamp")
    if kind == right.kind and kind in ("string", "bytes") and operator == "+":
        return make_value(kind, f"concat({left.sql}, {right.sql})")
    if kind != right.kind or kind not in NUMERIC_KINDS or (kind, operator) == ("double", "%"):
        raise build_operator_error(left, operator, right)
    match kind, operator:
        case "uint", "-":
            return make_value(kind, f"CASE WHEN {left_sql} >= {right_sql} THEN {left_sql} - {right_sql} END")
        case "uint", "*":
            left_sql = f"CAST({left.sql} AS DECIMAL(20,0))"
        case "double", "/" if not right.constant:
            infinity_sql = f"{left_sql} * {literals.build_double_sql(math.inf)}"
            return make_value(kind, f"CASE WHEN {right_sql} = 0 THEN {infinity_sql} ELSE {left_sql} / {right_sql} END")
        case "int" | "uint", "/":
            operator = "div"
    return make_value(kind, f"{left_sql} {operator} {right_sql}", is_atomic=False)
