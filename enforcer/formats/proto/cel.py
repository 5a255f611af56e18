"""Translates a CEL rule to contract SQL.

A CEL error, such as a missing key, becomes NULL. SQL's AND and OR propagate NULL as CEL propagates errors, and a final
NULL is a violation.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count

from enforcer.contract.types import VOID
from enforcer.errors import suggest
from enforcer.formats.proto import literals
from enforcer.formats.proto.cel_functions import translate_function
from enforcer.formats.proto.cel_operators import (
    build_operator_error,
    compare_scalars,
    join_conditions,
    negate_condition,
    translate_arithmetic,
    translate_in_constants,
    translate_unary_minus,
    validate_kind,
)
from enforcer.formats.proto.cel_syntax import MAX_DEPTH_MESSAGE, CelNode, parse_expression
from enforcer.formats.proto.schema import ProtoField
from enforcer.formats.proto.type_resolver import ResolvedType
from enforcer.formats.proto.values import (
    ZERO_VALUES,
    CelValue,
    build_is_populated_sql,
    has_presence,
    make_constant,
    make_list,
    make_list_type,
    make_predicate,
    make_value,
    make_zero_value,
    normalize_timestamp,
    read_stored_value,
)

_MACROS = ("all", "exists", "exists_one", "filter", "map")
_TRUE, _FALSE = make_constant("bool", True), make_constant("bool", False)


def translate_rule(
    source: str,
    bindings: Mapping[str, CelValue],
    find_enum_number: Callable[[str], int | None],
    reserved_names: Collection[str],
) -> str:
    """Return a SQL predicate that is true for the rows that satisfy a rule.

    Args:
        source: The CEL expression.
        bindings: The values of its variables. The row itself is a message with empty SQL.
        find_enum_number: Resolves the dotted name of an enum value.
        reserved_names: Lowercase names that a lambda variable must not shadow.

    Raises:
        ValueError: If `source` is invalid or cannot be translated.
    """
    bindings = {"now": make_value("timestamp", "current_timestamp()"), **bindings}
    translator = _CelTranslator(bindings, find_enum_number, reserved_names)
    try:
        predicate = translator.translate_result(parse_expression(source))
    except RecursionError:
        raise ValueError(MAX_DEPTH_MESSAGE) from None
    sql_without_strings = re.sub(r"'(?:[^'\\]|\\.)*'", "", predicate.sql)
    if translator.reads_wrapper or "CASE" in sql_without_strings:
        return f"coalesce({predicate.sql}, false)"
    return predicate.sql


def generate_variable_names(reserved_names: Collection[str]) -> Iterator[str]:
    return (name for number in count(1) if (name := f"e{number}") not in reserved_names)


def _is_error_message(node: CelNode) -> bool:
    """Return True if `node` is always a non-empty string. That is a violation, so it needs no translation."""
    if node.op == "call" and node.value == "format" and node.args and node.args[0].op == "string":
        return bool(node.args[0].value.replace("%s", ""))
    if node.op == "+":
        return any(map(_is_error_message, node.args))
    return node.op == "string" and bool(node.value)


def _flatten_operands(node: CelNode, operator: str) -> list[CelNode]:
    right_operands = []
    while node.op == operator:
        node, right_operand = node.args
        right_operands.append(right_operand)
    return [node, *reversed(right_operands)]


def _is_macro_call(name: str, args: tuple[CelNode, ...]) -> bool:
    has_valid_arity = len(args) == 3 or (name == "map" and len(args) == 4)
    return name in _MACROS and has_valid_arity and args[1].op == "name"


def _get_element_type(collection: CelValue) -> ResolvedType:
    assert collection.type.element
    return collection.type.element


def _read_element(sql: str, collection: CelValue) -> CelValue:
    element_type = _get_element_type(collection)
    if collection.is_stored:
        return read_stored_value(sql, element_type, is_set=element_type.is_message)
    return CelValue(sql, replace(element_type, enum=None))


def _resolve_field(parent: CelValue, name: str) -> tuple[str, ProtoField, ResolvedType]:
    """Return the SQL, declaration and type of the field `name` of `parent`."""
    fields = validate_kind(parent, "message").type.fields
    if name not in fields:
        raise ValueError(f'unknown field "{name}".{suggest(name, fields)}')
    return literals.build_field_access_sql(parent.sql, name), *fields[name]


class _CelTranslator:
    def __init__(
        self,
        bindings: dict[str, CelValue],
        find_enum_number: Callable[[str], int | None],
        reserved_names: Collection[str],
    ) -> None:
        self.bindings = bindings
        self.find_enum_number = find_enum_number
        self.variable_names = generate_variable_names(reserved_names)
        self.reads_wrapper = False  # a wrapper can be NULL
        # A failed lookup yields NULL, which would be read as a zero value. These conditions guard the next scalar.
        self.pending_guards: list[str] = []

    def translate_result(self, node: CelNode) -> CelValue:
        """Translate the result of a rule to a predicate. False or a non-empty string is a violation."""
        if _is_error_message(node):
            return _FALSE
        violation_conditions = []
        while node.op == "?" and _is_error_message(node.args[1]):  # a long chain would otherwise nest too deeply
            violation_conditions.append(self._translate_condition(node.args[0]))
            node = node.args[2]
        if violation_conditions:
            return join_conditions("AND", [*map(negate_condition, violation_conditions), self.translate_result(node)])
        if node.op == "?":
            condition = self._translate_condition(node.args[0])
            if_true, if_false = map(self.translate_result, node.args[1:])
            # Without a CASE, the compiler can determine whether a time-dependent rule stays true.
            if if_false.constant is False:
                return join_conditions("AND", [condition, if_true])
            return self._translate_conditional(condition, if_true, if_false)
        value = validate_kind(self._translate_value(node), "bool", "string")
        if value.kind == "bool":
            return value
        if value.constant == "":
            return _TRUE
        return make_predicate(f"{value.operand_sql} = ''")

    def _translate_condition(self, node: CelNode) -> CelValue:
        return validate_kind(self._translate_value(node), "bool")

    def _translate_value(self, node: CelNode) -> CelValue:
        """Translate `node`. If the result is a scalar, apply the guards of the lookups inside it."""
        outer_guards, self.pending_guards = self.pending_guards, []
        value = self._translate_node(node)
        if self.pending_guards and value.kind in ZERO_VALUES:
            sql = f"CASE WHEN {' AND '.join(self.pending_guards)} THEN {value.sql} END"
            value = replace(make_value(value.kind, sql), is_micros=value.is_micros)
            self.pending_guards = []
        self.pending_guards = outer_guards + self.pending_guards
        self.reads_wrapper |= value.type.is_wrapper
        return value

    def _translate_node(self, node: CelNode) -> CelValue:
        op, args = node.op, node.args
        if op in ZERO_VALUES:
            return make_constant(op, node.value)
        match op:
            case "null":
                return make_value("null", "NULL")
            case "name" | "select":
                return self._translate_name(node)
            case "call":
                return self._translate_call(node.value, args)
            case "&&" | "||":
                conditions = list(map(self._translate_condition, _flatten_operands(node, op)))
                return join_conditions("AND" if op == "&&" else "OR", conditions)
            case "!":
                return negate_condition(self._translate_condition(args[0]))
            case "?":
                guard_count = len(self.pending_guards)
                condition = self._translate_condition(args[0])
                result = self._translate_conditional(condition, *map(self._translate_value, args[1:]))
                if len(self.pending_guards) > guard_count:
                    raise ValueError("a conditional over messages or lists from a lookup is not supported.")
                return result
            case "map":
                raise ValueError("a map literal is not supported.")
            case "list":
                return make_list(list(map(self._translate_value, args)))
            case "neg":
                return translate_unary_minus(self._translate_value(args[0]))
        left, right = map(self._translate_value, args)
        return self._translate_binary(left, op, right)

    def _translate_binary(self, left: CelValue, op: str, right: CelValue) -> CelValue:
        match op:
            case "==":
                return self._translate_equality(left, right)
            case "!=":
                return negate_condition(self._translate_equality(left, right))
            case "in":
                return self._translate_membership(right, left)
            case "[]":
                return self._translate_index(left, right)
            case "<" | "<=" | ">" | ">=":
                return compare_scalars(left, op, right)
            case "+" if left.kind == right.kind == "list":
                sql = f"concat({self._normalize_list(left).sql}, {self._normalize_list(right).sql})"
                return CelValue(sql, self._normalize_list(left).type)
        return translate_arithmetic(left, op, right)

    def _translate_conditional(self, condition: CelValue, if_true: CelValue, if_false: CelValue) -> CelValue:
        if if_true.kind != if_false.kind or if_true.type.message is not if_false.type.message or not if_true.sql:
            raise build_operator_error(if_true, ":", if_false)
        if condition.constant is not None:
            return if_true if condition.constant else if_false
        normalize = self._normalize_list if if_true.kind == "list" else normalize_timestamp
        if_true, if_false = normalize(if_true), normalize(if_false)
        sql = f"CASE {condition.operand_sql} WHEN true THEN {if_true.sql} WHEN false THEN {if_false.sql} END"
        if if_true.kind in ZERO_VALUES:
            return make_value(if_true.kind, sql)
        return CelValue(sql, if_true.type, is_stored=if_true.is_stored)

    def _translate_name(self, node: CelNode) -> CelValue:
        name = node.dotted_name or ""
        if name in self.bindings:
            return self.bindings[name]
        if name and name.partition(".")[0] not in self.bindings:
            number = self.find_enum_number(name)
            if number is None:
                raise ValueError(f'unknown identifier "{name}".{suggest(name, self.bindings)}')
            return make_constant("int", number)
        return self._select_field(self._translate_value(node.args[0]), node.value)

    def _select_field(self, parent: CelValue, name: str) -> CelValue:
        if parent.kind == "map":
            return self._translate_index(parent, make_constant("string", name))
        sql, field, field_type = _resolve_field(parent, name)
        return read_stored_value(sql, field_type, default=field.options.get("default"))

    def _translate_has(self, node: CelNode) -> CelValue:
        if node.op != "select":
            raise ValueError("has() requires a field selection, such as has(this.name).")
        if node.args[0].dotted_name == "rules" and "rules" not in self.bindings:
            return make_constant("bool", node.dotted_name in self.bindings)
        parent = self._translate_value(node.args[0])
        if parent.kind == "map":
            return self._translate_membership(parent, make_constant("string", node.value))
        return make_predicate(build_is_populated_sql(*_resolve_field(parent, node.value)))

    def _translate_call(self, name: str, args: tuple[CelNode, ...]) -> CelValue:
        if name == "has" and len(args) == 1:
            return self._translate_has(args[0])
        if _is_macro_call(name, args):
            return self._translate_macro(name, self._translate_value(args[0]), args[1].value, args[2:])
        if name == "getField" and len(args) == 2 and args[1].op == "string":
            return self._translate_name(CelNode("select", args[:1], args[1].value))
        arguments = list(map(self._translate_value, args))
        match name, *(argument.kind for argument in arguments):
            case "size", "list" | "map":
                if arguments[0].constant is not None:
                    return make_constant("int", len(arguments[0].constant))
                return make_value("int", f"coalesce(size({arguments[0].sql}), 0)")
            case "unique", "list":
                return self._translate_unique(arguments[0])
            case ("join", "list") | ("join", "list", "string"):
                separator_sql = arguments[1].sql if len(arguments) > 1 else "''"
                return make_value("string", f"array_join({self._normalize_list(arguments[0]).sql}, {separator_sql})")
        return translate_function(name, arguments)

    def _translate_unique(self, collection: CelValue) -> CelValue:
        elements = self._normalize_list(collection, keep_null=True)
        variable = next(self.variable_names)
        sql = elements.sql
        if _get_element_type(elements).kind == "double":  # NaN values are never equal
            sql = f"filter({sql}, {variable} -> NOT isnan({variable}))"
        return make_predicate(f"{sql} IS NULL OR size(array_distinct({sql})) = size({sql})")

    def _translate_macro(
        self, name: str, collection: CelValue, parameter: str, lambda_nodes: tuple[CelNode, ...]
    ) -> CelValue:
        if key_type := validate_kind(collection, "list", "map").type.key:
            collection = CelValue(f"map_keys({collection.sql})", make_list_type(key_type), is_stored=True)
        if collection.constant == [] and name in ("all", "exists", "exists_one"):
            return make_constant("bool", name == "all")
        variable = next(self.variable_names)
        outer_bindings = self.bindings
        guard_count = len(self.pending_guards)
        self.bindings = {**outer_bindings, parameter: _read_element(variable, collection)}
        *filters, body = map(self._translate_value, lambda_nodes)
        self.bindings = outer_bindings
        if len(self.pending_guards) > guard_count:
            raise ValueError(f"{name}() over messages or lists from a lookup is not supported.")
        list_sql = collection.sql
        if name in ("all", "exists"):
            arguments_sql = f"{list_sql}, {variable} -> {validate_kind(body, 'bool').sql}"
            if name == "all":
                return make_predicate(f"{list_sql} IS NULL OR forall({arguments_sql})")
            return make_predicate(f"{list_sql} IS NOT NULL AND exists({arguments_sql})")
        self._add_error_guards(list_sql, variable, [*filters, body])
        if name != "map":
            filters = [body]
        for condition in filters:
            list_sql = f"filter({list_sql}, {variable} -> {validate_kind(condition, 'bool').sql})"
        if name == "map":
            return _transform_list(list_sql, variable, body)
        if name == "filter":
            return replace(collection, sql=list_sql, constant=None)
        return make_predicate(f"coalesce(size({list_sql}), 0) = 1")

    def _add_error_guards(self, list_sql: str, variable: str, lambda_bodies: list[CelValue]) -> None:
        """Guard against each of `lambda_bodies` that can evaluate to an error for an element."""
        for body in lambda_bodies:
            if body.kind in ZERO_VALUES and re.search(r"CASE| (%|div) ", body.sql) and not body.source_sql:
                no_errors_sql = f"forall({list_sql}, {variable} -> {body.operand_sql} IS NOT NULL)"
                self.pending_guards.append(f"({list_sql} IS NULL OR {no_errors_sql})")

    def _normalize_list(self, collection: CelValue, *, keep_null: bool = False) -> CelValue:
        """Convert a list of scalars to the representation used in comparisons. NULL is empty unless `keep_null`."""
        variable = next(self.variable_names)
        element = _read_element(variable, collection)
        if element.kind not in ZERO_VALUES:
            raise ValueError(f"this operation is not supported on a list of {element.kind}.")
        sql = collection.sql
        if element.sql != variable:
            sql = f"transform({sql}, {variable} -> {element.sql})"
        if not keep_null and collection.constant is None:
            empty_list_sql = f"filter(array({make_zero_value(element.kind).sql}), {variable} -> false)"
            sql = f"coalesce({sql}, {empty_list_sql})"
        return CelValue(sql, make_list_type(ResolvedType(element.kind, VOID)))

    def _translate_membership(self, collection: CelValue, value: CelValue) -> CelValue:
        validate_kind(collection, "list", "map")
        if key_type := collection.type.key:
            compare_scalars(value, "=", make_value(key_type.kind, ""))  # raises for an incompatible key
            return make_predicate(f"{collection.sql} IS NOT NULL AND map_contains_key({collection.sql}, {value.sql})")
        if collection.constant is not None:
            equalities = [self._translate_equality(value, element) for element in collection.constant]
            supports_sql_in = not value.is_micros and not value.type.is_wrapper and value.kind != "double"
            if equalities and supports_sql_in and all(element.constant is not None for element in collection.constant):
                return translate_in_constants(value, collection.constant)
            return join_conditions("OR", equalities)
        variable = next(self.variable_names)
        equality = self._translate_equality(_read_element(variable, collection), value)
        if value.kind in ("string", "int", "bytes", "bool"):  # Delta cannot read a column from inside a lambda
            return make_predicate(f"array_contains({self._normalize_list(collection).sql}, {value.sql})")
        exists_sql = f"exists({collection.sql}, {variable} -> {equality.sql})"
        return make_predicate(f"{collection.sql} IS NOT NULL AND {exists_sql}")

    def _translate_index(self, collection: CelValue, key: CelValue) -> CelValue:
        if validate_kind(collection, "list", "map").kind == "map":
            guard = self._translate_membership(collection, key).operand_sql
        else:
            guard = f"{validate_kind(key, 'int', 'uint').operand_sql} BETWEEN 0 AND size({collection.sql}) - 1"
        self.pending_guards.append(guard)
        return _read_element(f"get({collection.sql}, {key.sql})", collection)

    def _translate_equality(self, left: CelValue, right: CelValue) -> CelValue:
        if "null" in (left.kind, right.kind):
            operand = right if left.kind == "null" else left
            if operand.type.is_wrapper:
                return make_predicate(f"{operand.operand_sql} IS NULL")
            return make_constant("bool", operand.kind == "null")
        if left.kind == right.kind == "list":
            if [] in (left.constant, right.constant):
                operand = right if left.constant == [] else left
                return make_predicate(f"coalesce(size({operand.sql}), 0) = 0")
            return make_predicate(f"{self._normalize_list(left).sql} = {self._normalize_list(right).sql}")
        if left.kind != "message" or left.type.message is not right.type.message:
            return compare_scalars(left, "=", right)
        conditions = []
        for name, (field, field_type) in left.type.fields.items():
            conditions.append(self._translate_equality(self._select_field(left, name), self._select_field(right, name)))
            if has_presence(field, field_type):
                left_sql, right_sql = (_resolve_field(operand, name)[0] for operand in (left, right))
                conditions.append(make_predicate(f"({left_sql} IS NULL) = ({right_sql} IS NULL)"))
        return join_conditions("AND", conditions)


def _transform_list(list_sql: str, variable: str, body: CelValue) -> CelValue:
    if body.kind in ("list", "map"):
        raise ValueError("a list of lists is not supported.")
    element_type = body.type if body.kind == "message" else ResolvedType(body.kind, VOID)
    sql = f"transform({list_sql}, {variable} -> {normalize_timestamp(body).sql})"
    return CelValue(sql, make_list_type(element_type))
