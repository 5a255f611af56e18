"""Builds the contract of one message: fields become columns, and rules become limits and checks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from enforcer.contract.model import Check, Contract, Field, Limit, Unenforced
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path
from enforcer.errors import Place, suggest
from enforcer.formats.proto import cel, literals
from enforcer.formats.proto.schema import Enum, Extension, Message, Option, ProtoField, find_rule_options
from enforcer.formats.proto.standard_rules import StandardConstraint, is_length_rule, translate_standard_rule
from enforcer.formats.proto.type_resolver import SCALAR_TYPES, ResolvedType, TypeResolver
from enforcer.formats.proto.values import (
    CelValue,
    build_is_populated_sql,
    build_is_zero_sql,
    convert_option,
    has_presence,
    make_list,
    read_stored_value,
)
from enforcer.rules.naming import path_slug, slug

_FIELD_OPTION = "(buf.validate.field)"
_MESSAGE_OPTION = "(buf.validate.message)"
_ONEOF_OPTION = "(buf.validate.oneof)"
_CEL_RULES = ("cel", "cel_expression")
_COMMON_FIELD_RULES = (*_CEL_RULES, "required", "ignore", "ignore_empty", "skipped")
_RULE_FAMILIES = (*SCALAR_TYPES, "enum", "repeated", "map", "any", "duration", "timestamp", "field_mask")
_IGNORE_MODES = {
    **dict.fromkeys(["", "0", "IGNORE_UNSPECIFIED"], "never"),
    **dict.fromkeys(["1", "IGNORE_IF_ZERO_VALUE", "IGNORE_IF_UNPOPULATED", "IGNORE_EMPTY"], "zero"),
    **dict.fromkeys(["2", "IGNORE_IF_DEFAULT_VALUE", "IGNORE_DEFAULT"], "default"),
    **dict.fromkeys(["3", "IGNORE_ALWAYS"], "always"),
}


@dataclass
class _RuleTarget:
    """A row, field, element or map key that rules apply to, with the constraints collected for it."""

    path: Path
    sql: str  # the reference to it in its checks; empty for the row
    type: ResolvedType
    owner: Message  # the message that declares its rules
    location: Place
    has_presence: bool
    ignore_sql: str | None = None  # a predicate for the value that its rules ignore
    is_required: bool = False
    limits: list[Limit] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def name_prefix(self) -> str:
        return path_slug(self.path) if self.path else ""


class MessageContractBuilder:
    def __init__(self, table_name: str, message: Message, resolver: TypeResolver) -> None:
        self.table_name = table_name
        self.message = message
        self._resolver = resolver
        self._row_type = resolver.resolve_row_type(message)
        all_types = list(self._row_type.iter_types())
        self.mapped_messages = {resolved.message for resolved in all_types if resolved.message}
        self._reserved_names = {name.lower() for resolved in all_types for name in resolved.fields}
        self._fields: list[Field] = []
        self._unenforced: list[Unenforced] = []
        self._rule_names: set[str] = set()

    def build_contract(self) -> Contract:
        message = self.message
        row = _RuleTarget((), "", self._row_type, message, message.location, has_presence=False)
        self._visit_message(row, is_validated=True)
        return Contract(
            self.table_name,
            tuple(self._fields),
            checks=tuple(row.checks),
            unenforced=tuple(self._unenforced),
            unusable_rules="list",
            description=message.comment,
            meta={"proto_message": message.name},
            place=message.location,
        )

    def _allocate_rule_name(self, target: _RuleTarget, suffix: str, *, is_id: bool = False) -> str:
        """Return a unique rule name that ends with `suffix`.

        An id (`is_id`) in the table's own message has no prefix. Where it could repeat, the field name is prepended.
        """
        name = prefixed_name = slug(f"{target.name_prefix or self.table_name}_{suffix}")
        is_top_level = target.owner is self.message and sum(isinstance(step, str) for step in target.path) <= 1
        if is_id and is_top_level and slug(suffix) not in self._rule_names:
            name = slug(suffix)
        number = 1
        while name in self._rule_names:
            number += 1
            name = f"{prefixed_name}_{number}"
        self._rule_names.add(name)
        return name

    def _add_unenforced(
        self, target: _RuleTarget, suffix: str, reason: str, location: Place, *, is_id: bool = False
    ) -> None:
        name = self._allocate_rule_name(target, suffix, is_id=is_id)
        self._unenforced.append(Unenforced(reason, name=name, place=location))

    @contextmanager
    def _catch_untranslatable(
        self, target: _RuleTarget, suffix: str, label: str, location: Place, *, is_id: bool = False
    ) -> Iterator[None]:
        """Record the rule as unenforced if its translation raises ValueError. `label` prefixes the reason."""
        try:
            yield
        except ValueError as error:
            self._add_unenforced(target, suffix, f"{label}: {error}", location, is_id=is_id)

    def _add_unenforced_leaves(self, target: _RuleTarget, option: Option, reason: str) -> None:
        for name, leaf in dict(option.iter_leaves()).items():
            self._add_unenforced(target, slug(leaf.name), f"{name}: {reason}", leaf.location)

    def _add_check(self, target: _RuleTarget, suffix: str, sql: str, location: Place, *, is_id: bool = False) -> None:
        is_element = target.sql == "this" and target.path[-1] == ELEMENT
        if is_element and "this" in map(str.lower, self._row_type.fields):
            self._add_unenforced(target, suffix, 'a column named "this" shadows the element.', location, is_id=is_id)
        else:
            target.checks.append(Check(sql, name=self._allocate_rule_name(target, suffix, is_id=is_id), place=location))

    def _extract_rules(self, target: _RuleTarget, options: Option, option_name: str) -> Option:
        """Return the rules under `option_name`, and record any other rule option as unenforced."""
        for option in find_rule_options(options):
            if option.name.startswith("(validate."):
                reason = "protoc-gen-validate rules are not supported. Migrate to protovalidate."
                self._add_unenforced_leaves(target, option, reason)
            elif option.name != option_name:
                self._add_unenforced_leaves(target, option, f"expected the option {option_name}.")
        return options.get(option_name) or Option(option_name, options.location)

    def _report_scalar_value(self, target: _RuleTarget, rules: Option) -> None:
        if rules.value is not None:
            self._add_unenforced_leaves(target, replace(rules, children=()), "expected rules in braces, got a scalar.")

    def _report_unknown_rules(self, target: _RuleTarget, rules: Option, valid_names: tuple[str, ...]) -> None:
        self._report_scalar_value(target, rules)
        for rule in rules.children:
            if rule.name not in valid_names:
                self._add_unenforced_leaves(target, rule, f"unknown rule.{suggest(rule.name, valid_names)}")

    def _visit_message(self, target: _RuleTarget, *, is_validated: bool) -> None:
        message = target.type.message
        assert message
        if any(rules.is_enabled("disabled") for rules in message.options.get_all(_MESSAGE_OPTION)):
            is_validated = False
        target = replace(target, owner=message, ignore_sql=None)  # the copy shares the list of checks
        rules = Option("", message.location)
        if is_validated:
            rules = self._extract_rules(target, message.options, _MESSAGE_OPTION)
        self._report_unknown_rules(target, rules, (*_CEL_RULES, "oneof", "disabled"))
        oneof_rule_fields = {option.text for oneof in rules.get_all("oneof") for option in oneof.get_all("fields")}
        for proto_field, field_type in target.type.fields.values():
            is_in_oneof_rule = proto_field.name in oneof_rule_fields
            self._visit_field(
                target, proto_field, field_type, is_validated=is_validated, is_in_oneof_rule=is_in_oneof_rule
            )
        for oneof_name, options in message.oneofs.items():
            is_required = False
            if is_validated:
                oneof_rules = self._extract_rules(target, options, _ONEOF_OPTION)
                self._report_unknown_rules(target, oneof_rules, ("required",))
                is_required = oneof_rules.is_enabled("required")
            field_names = [proto_field.name for proto_field in message.fields if proto_field.oneof == oneof_name]
            self._add_oneof(target, f"{oneof_name}_oneof", field_names, options.location, is_required=is_required)
        for oneof in rules.get_all("oneof"):
            field_names = [option.text for option in oneof.get_all("fields")]
            suffix = "_".join([*field_names, "oneof"])
            self._add_oneof(target, suffix, field_names, oneof.location, is_required=oneof.is_enabled("required"))
        self._add_cel_rules(target, rules)

    def _add_oneof(
        self, target: _RuleTarget, suffix: str, field_names: list[str], location: Place, *, is_required: bool
    ) -> None:
        fields = target.type.fields
        with self._catch_untranslatable(target, suffix, f"oneof {', '.join(field_names)}", location):
            if not field_names or len(fields.keys() & field_names) < len(field_names):
                raise ValueError("expected one or more distinct fields of the message.")
            if len(field_names) == 1 and not is_required:
                return
            operands = []
            for name in field_names:
                operand = literals.build_field_access_sql(target.sql, name)
                if not has_presence(*fields[name]):
                    operand = f"CASE WHEN {build_is_populated_sql(operand, *fields[name])} THEN 1 END"
                operands.append(operand)
            operator = "=" if is_required else "<="
            sql = f"num_nonnulls({', '.join(operands)}) {operator} 1"
            if target.sql:
                sql = f"{target.sql} IS NULL OR {sql}"
            self._add_check(target, suffix, sql, location, is_id=True)

    def _visit_field(
        self,
        parent: _RuleTarget,
        proto_field: ProtoField,
        field_type: ResolvedType,
        *,
        is_validated: bool,
        is_in_oneof_rule: bool,
    ) -> None:
        target = _RuleTarget(
            path=(*parent.path, proto_field.name),
            sql=literals.quote_identifier(proto_field.name),
            type=field_type,
            owner=parent.owner,
            location=proto_field.location,
            has_presence=has_presence(proto_field, field_type),
            is_required=proto_field.label == "required",
        )
        rules = None
        if is_validated:
            rules = self._extract_rules(target, proto_field.options, _FIELD_OPTION)
            if is_in_oneof_rule and not rules.get("ignore"):
                implicit_ignore = Option("ignore", rules.location, "IGNORE_IF_ZERO_VALUE")
                rules = replace(rules, children=(*rules.children, implicit_ignore))
        self._visit_value(target, rules, proto_field)

    def _visit_value(self, target: _RuleTarget, rules: Option | None, proto_field: ProtoField | None = None) -> None:
        """Add a field, or an element if `proto_field` is None. Without `rules`, skip its rules and all nested ones."""
        field_index = len(self._fields)
        rules = self._apply_rules(target, rules, proto_field)
        self._visit_children(target, rules)
        if rules and target.type.unenforced_reason:
            self._add_unenforced(target, "rules", target.type.unenforced_reason, target.location)
        has_constraints = bool(target.limits or target.checks)
        has_nested_fields = len(self._fields) > field_index
        if not proto_field and target.has_presence and (has_constraints or has_nested_fields):
            target.is_required = True  # protobuf has no unset elements, and NULL would bypass the rules
        is_pii = proto_field is not None and proto_field.options.is_enabled("debug_redact")
        if len(target.path) == 1 or has_constraints or target.is_required or is_pii:
            contract_field = Field(
                target.path,
                target.type.storage_type,
                required=target.is_required,
                pii=is_pii,
                limits=tuple(target.limits),
                checks=tuple(target.checks),
                place=target.location,
            )
            if proto_field:
                meta = {"proto_field": str(proto_field.number)}
                contract_field = replace(contract_field, description=proto_field.comment, meta=meta)
            self._fields.insert(field_index, contract_field)

    def _visit_children(self, target: _RuleTarget, rules: Option | None) -> None:
        """Visit the map keys, elements or message fields of `target`."""

        def get_child_rules(name: str) -> Option | None:
            if rules is None:
                return None
            family = rules.get(target.type.rule_family)
            return (family and family.get(name)) or Option(name, target.location)

        owner, location = target.owner, target.location
        if key_type := target.type.key:
            # A contract has no path to map keys, so their rules become checks on the map.
            variable = self._get_lambda_variable()
            key = _RuleTarget((*target.path, MAP_KEY), variable, key_type, owner, location, has_presence=False)
            self._apply_rules(key, get_child_rules("keys"))
            for check in key.checks:
                sql = f"forall(map_keys({target.sql}), {variable} -> {check.expression})"
                target.checks.append(replace(check, expression=sql))
        if element_type := target.type.element:
            element = _RuleTarget(
                (*target.path, ELEMENT), "this", element_type, owner, location, has_presence=element_type.is_message
            )
            self._visit_value(element, get_child_rules("values" if key_type else "items"))
        elif target.type.message:
            self._visit_message(target, is_validated=rules is not None)

    def _get_lambda_variable(self) -> str:
        return next(cel.generate_variable_names(self._reserved_names))

    def _apply_rules(
        self, target: _RuleTarget, rules: Option | None, proto_field: ProtoField | None = None
    ) -> Option | None:
        """Add the `rules` that apply to `target` itself. Return `rules`, or None if they always ignore the value."""
        ignore_mode = _get_ignore_mode(rules)
        is_defined_only = False
        if rules and ignore_mode == "never":
            is_defined_only = any(family.is_enabled("defined_only") for family in rules.get_all("enum"))
        self._add_domain_check(target, is_defined_only=is_defined_only)
        if rules is None or ignore_mode == "always":
            return None
        self._report_unknown_rules(target, rules, (*_COMMON_FIELD_RULES, *_RULE_FAMILIES))
        if ignore_mode is None:
            reason = f'ignore: unknown value "{rules.get_text("ignore")}".'
            self._add_unenforced(target, "ignore", reason, rules.location)
        target.ignore_sql = _build_ignore_sql(target, ignore_mode, proto_field)
        # `required` has no effect on an element, which is always set.
        if proto_field and (required := rules.get("required")) and required.is_true:
            self._add_required_rule(target, required.location)
        for name in rules.child_names:
            if name in _RULE_FAMILIES and (family := rules.get(name)):
                self._apply_rule_family(target, family)
        self._add_cel_rules(target, rules)
        return rules

    def _add_required_rule(self, target: _RuleTarget, location: Place) -> None:
        target.is_required = True
        if not target.has_presence:
            suffix = "not_empty" if target.type.kind in ("string", "bytes", "list", "map") else "not_zero"
            self._add_check(target, suffix, f"NOT ({build_is_zero_sql(target.sql, target.type)})", location)

    def _add_domain_check(self, target: _RuleTarget, *, is_defined_only: bool) -> None:
        """Reject values that the column type allows and the protobuf type does not."""
        if target.type.kind == "uint":
            type_name = target.type.rule_family
            max_value = 2 ** int(type_name[-2:]) - 1
            self._add_check(target, type_name, f"{target.sql} BETWEEN 0 AND {max_value}", target.location)
        if (enum := target.type.enum) and not is_defined_only:
            defined_numbers = "|".join(map(str, dict.fromkeys(enum.values.values())))
            undefined_number_sql = f"{target.sql} RLIKE '^(?!(?:{defined_numbers})$)(?:0|-?[1-9][0-9]{{0,9}})$'"
            sql = f"{target.sql} IN ({literals.quote_strings(enum.values)}) OR {undefined_number_sql}"
            self._add_check(target, "enum_value", sql, target.location)

    def _apply_rule_family(self, target: _RuleTarget, family: Option) -> None:
        if family.name != target.type.rule_family:
            self._add_unenforced_leaves(target, family, _describe_family_mismatch(target.type))
            return
        self._report_scalar_value(target, family)
        for key in family.child_names:
            location = family.get_all(key)[0].location
            suffix = key.strip("()").rpartition(".")[2]
            with self._catch_untranslatable(target, suffix, f"{family.name}.{key}", location):
                if key.startswith("("):
                    self._add_predefined_rule(target, key, family, location)
                elif (family.name, key) in (("repeated", "items"), ("map", "keys"), ("map", "values")):
                    continue
                elif (family.name, key) == ("repeated", "unique"):
                    if family.is_enabled(key):
                        sql = self._build_cel_sql(target, "this.unique()", {}, target.owner)
                        self._add_check(target, key, sql, location)
                else:
                    variable = self._get_lambda_variable()
                    if constraint := translate_standard_rule(key, family, target.sql, target.type, variable):
                        self._add_constraint(target, constraint, location)

    def _add_constraint(self, target: _RuleTarget, constraint: StandardConstraint, location: Place) -> None:
        if target.ignore_sql and (target.has_presence or not constraint.allows_zero):
            self._add_check(target, constraint.name, f"{target.ignore_sql} OR ({constraint.sql})", location)
            return
        if not target.has_presence and not constraint.allows_zero:
            target.is_required = True  # NULL is the zero value
        if constraint.native_limit and target.path[-1] != MAP_KEY:
            target.limits.append(Limit(*constraint.native_limit, place=location))
        else:
            self._add_check(target, constraint.name, constraint.sql, location)

    def _add_predefined_rule(self, target: _RuleTarget, key: str, family: Option, location: Place) -> None:
        extension = self._resolver.linker.find_declaration(key[1:-1], target.owner.file, target.owner.name)
        if not isinstance(extension, Extension) or not (
            rules := extension.field.options.get("(buf.validate.predefined)")
        ):
            raise ValueError("the file that defines this rule was not found.")
        scope = Message(extension.scope, extension.file, rules, is_nested=False, comment=None)
        argument_type = self._resolver.resolve_field(extension.field, scope)
        arguments = [convert_option(option, argument_type.element or argument_type) for option in family.get_all(key)]
        rule_value = make_list(arguments) if argument_type.element else arguments[-1]
        bindings = {"rule": rule_value, **_bind_sibling_rules(family, target.type)}
        relocated_rules = tuple(replace(rule, location=location) for rule in rules.children)
        self._add_cel_rules(target, replace(rules, children=relocated_rules), bindings, scope)

    def _add_cel_rules(
        self,
        target: _RuleTarget,
        rules: Option,
        bindings: Mapping[str, CelValue] | None = None,
        scope: Message | None = None,
    ) -> None:
        """Add a check for each CEL rule in `rules`. Only predefined rules pass `bindings` and `scope`."""
        for rule in rules.children:
            if rule.name not in _CEL_RULES:
                continue
            source = rule.get_text("expression") if rule.name == "cel" else rule.text
            rule_id = rule.get_text("id")
            suffix = rule_id or "cel"
            is_id = bool(rule_id) and not scope
            label = " ".join(source.split())[:200] or "CEL"
            with self._catch_untranslatable(target, suffix, label, rule.location, is_id=is_id):
                sql = self._build_cel_sql(target, source, bindings or {}, scope or target.owner)
                self._add_check(target, suffix, sql, rule.location, is_id=is_id)

    def _build_cel_sql(self, target: _RuleTarget, source: str, bindings: Mapping[str, CelValue], scope: Message) -> str:
        def find_enum_number(name: str) -> int | None:
            enum_name, _, value_name = name.rpartition(".")
            enum = self._resolver.linker.find_declaration(enum_name, scope.file, scope.name)
            return enum.values.get(value_name) if isinstance(enum, Enum) else None

        skips_null = target.has_presence or bool(target.ignore_sql)
        this = read_stored_value(target.sql, target.type, is_set=skips_null)
        reserved_names = {*self._reserved_names, target.sql}
        sql = cel.translate_rule(source, {"this": this, **bindings}, find_enum_number, reserved_names)
        if target.ignore_sql:
            return f"{target.sql} IS NULL OR {target.ignore_sql} OR ({sql})"
        if target.has_presence:
            return f"{target.sql} IS NULL OR ({sql})"
        return sql


def _get_ignore_mode(rules: Option | None) -> str | None:
    """Return a value of `_IGNORE_MODES`, or None if the `ignore` rule has an unknown value."""
    if rules is None or rules.is_enabled("skipped"):
        return "always"
    if rules.is_enabled("ignore_empty"):
        return "zero"
    return _IGNORE_MODES.get(rules.get_text("ignore"))


def _build_ignore_sql(target: _RuleTarget, ignore_mode: str | None, proto_field: ProtoField | None) -> str | None:
    """Return a predicate for the value that `ignore_mode` exempts from the rules, if there is one."""
    if ignore_mode == "zero" and not target.has_presence:
        return build_is_zero_sql(target.sql, target.type)
    if ignore_mode != "default" or target.type.kind in ("message", "opaque", "unknown", "timestamp"):
        return None
    if proto_field and (default := proto_field.options.get("default")):
        with suppress(ValueError):
            return f"{read_stored_value(target.sql, target.type).sql} = {convert_option(default, target.type).sql}"
    return build_is_zero_sql(target.sql, target.type)


def _describe_family_mismatch(field_type: ResolvedType) -> str:
    if field_type.kind == "unknown" or field_type.unenforced_reason:
        return "the field's type is not known."
    if field_type.rule_family:
        return f"the field takes {field_type.rule_family} rules."
    return "the field has no standard rules."


def _bind_sibling_rules(family: Option, field_type: ResolvedType) -> dict[str, CelValue]:
    """Return bindings for the standard rules in `family`, which a predefined rule can read as `rules.min_len`."""
    value_type = SCALAR_TYPES["int32"] if field_type.enum else replace(field_type, is_message=False)
    bindings = {}
    for key in family.child_names:
        candidate_types = [SCALAR_TYPES["uint64"]] if is_length_rule(key) else [value_type, SCALAR_TYPES["bool"]]
        for candidate_type in candidate_types:
            with suppress(ValueError):
                values = [convert_option(option, candidate_type) for option in family.get_all(key)]
                bindings[f"rules.{key}"] = make_list(values) if key in ("in", "not_in") else values[-1]
                break
    return bindings
