"""Converts a contract's rules to constraints and dbt's four built-in tests, so that the export needs no package."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from enforcer.contract.model import Check, Contract, Declared, Field, Key, Limit, Reference
from enforcer.contract.paths import Path
from enforcer.contract.types import Scalar
from enforcer.formats.dbt.deduplication import is_unconditional
from enforcer.formats.dbt.rule_sql import (
    build_composite_key_sql,
    build_field_sql,
    build_not_false_sql,
    build_null_on_violation_sql,
    build_path_sql,
    replace_this,
)
from enforcer.rules.model import current_rows
from enforcer.rules.naming import checksum, path_slug, slug
from enforcer.rules.quoting import tokens

Properties = dict[str, Any]


class JinjaTemplate(str):
    """Jinja that dbt must evaluate, and that is therefore not escaped."""


class RuleWriter:
    """Collects `constraints` and `tests` by column name. Model-level entries have the key None."""

    def __init__(self, contract: Contract, model_names: Collection[str], *, is_enforced: bool) -> None:
        self.contract = contract
        self.model_names = model_names
        self.is_enforced = is_enforced
        self.constraints: dict[str | None, list[Properties]] = defaultdict(list)
        self.tests: dict[str | None, list[Properties | str]] = defaultdict(list)
        self._test_counts: Counter[str] = Counter()
        for field in contract.fields:
            self._write_field(field)
        if contract.primary_key:
            self._write_key(contract.primary_key, "primary_key")
        for key in contract.unique:
            self._write_key(key, "unique")
        for foreign_key in contract.references:
            self._write_foreign_key(foreign_key)
        for check in contract.checks:
            self._write_check(
                check, None, check.expression, f"{slug(contract.name)}_check_{checksum(check.expression)}"
            )

    def _can_be_constraint(self, rule: Declared) -> bool:
        """Return True if `rule` fits a dbt constraint, which has no severity, filter or threshold."""
        return self.is_enforced and is_unconditional(rule)

    def _add_constraint(self, column: str | None, kind: str, name: str | None = None, **properties: object) -> None:
        self.constraints[column].append(drop_empty_values(type=kind, name=name) | properties)

    def _add_test(self, column: str | None, macro: str, rule: Declared, **arguments: object) -> None:
        config: Properties = {}
        if rule.severity == "warn" or not self.contract.enforced or (rule.tolerance and rule.tolerance.is_share):
            config["severity"] = "warn"  # dbt has no percentage threshold
        elif rule.tolerance:
            config["error_if"] = f">{rule.tolerance}"
            if macro in ("unique", "accepted_values"):  # by default these count distinct values, not rows
                config["fail_calc"] = "coalesce(sum(n_records), 0)"
        if rule.where:
            config["where"] = rule.where
        name = rule.name and slug(rule.name)
        # dbt rejects two tests that differ only in their config.
        signature = repr((column, macro, arguments, rule.name))
        self._test_counts[signature] += 1
        if self._test_counts[signature] > 1:
            base_name = name or slug(f"{column or self.contract.name}_{macro}")
            name = f"{base_name}_{self._test_counts[signature]}"
        properties = drop_empty_values(name=name, arguments=arguments, config=config)
        self.tests[column].append({macro: properties} if properties else macro)

    def _write_field(self, field: Field) -> None:
        row_type, prefix = self.contract.row_type, path_slug(field.path)
        is_top_level = len(field.path) == 1
        if field.required and not is_top_level:
            sql = build_field_sql(row_type, field.path, None)
            self._write_predicate(Declared(), field.column, sql, f"{prefix}_required")
        elif field.required and self.is_enforced:
            self._add_constraint(field.column, "not_null")
        elif field.required:
            self._add_test(field.column, "not_null", Declared())
        limit_counts: Counter[str] = Counter()
        for limit in field.limits:
            limit_counts[limit.key] += 1
            name = _append_ordinal(f"{prefix}_{limit.key}", limit_counts[limit.key])
            if limit.key == "enum" and is_top_level and isinstance(field.type, Scalar):
                self._write_enum(field, limit, name)
            else:
                self._write_predicate(limit, field.column, build_field_sql(row_type, field.path, limit), name)
        if is_top_level:
            self._write_column_checks(field)

    def _write_column_checks(self, field: Field) -> None:
        prefix, column_sql = path_slug(field.path), build_path_sql(field.path)
        for ordinal, check in enumerate(field.checks, 1):
            sql = check.expression
            if not self.contract.row_type.find("this"):
                sql = replace_this(sql, column_sql)
            if sql == f"{column_sql} IS NOT NULL" and not is_unconditional(check):
                self._add_test(field.column, "not_null", _drop_generated_name(check, f"{prefix}_required"))
            else:
                self._write_check(check, field.column, sql, _append_ordinal(f"{prefix}_check", ordinal))

    def _write_enum(self, field: Field, limit: Limit, generated_name: str) -> None:
        is_text = field.type.family == "text"
        values = [value for value in limit.values if is_text or value.lower() not in ("null", "~")]
        if any("\\" in value or "'" in value for value in values):  # dbt would quote them without escaping
            sql = build_field_sql(self.contract.row_type, field.path, limit)
            self._write_predicate(limit, field.column, sql, generated_name)
        elif field.type.family in ("number", "boolean"):
            self._add_test(field.column, "accepted_values", limit, values=list(map(_parse_scalar, values)), quote=False)
        else:
            self._add_test(field.column, "accepted_values", limit, values=values)

    def _write_check(self, check: Check, column: str | None, sql: str, generated_name: str) -> None:
        sql_tokens = {token.strip("`").lower() for token in tokens(sql)}
        required_paths = self.contract.required
        nullable_names = [field.column.lower() for field in self.contract.columns if field.path not in required_paths]
        may_be_null = sql_tokens & {"(", ".", "[", "/", "null", "case", *nullable_names}
        if may_be_null and self._can_be_constraint(check):
            sql = build_not_false_sql(sql)  # unlike standard SQL, Delta fails a CHECK that evaluates to NULL
        self._write_predicate(check, column, sql, generated_name)

    def _write_predicate(self, rule: Declared, column: str | None, sql: str, generated_name: str) -> None:
        name = slug(rule.name) if rule.name else generated_name
        if self._can_be_constraint(rule):
            self._add_constraint(column, "check", name, expression=sql)
        else:
            self._add_test(None, "not_null", replace(rule, name=name), column_name=build_null_on_violation_sql(sql))

    def _write_key(self, key: Key, kind: str) -> None:
        """Write `key` as a constraint where possible, and always as a test, since few warehouses enforce keys."""
        column = _find_single_column(key.columns)
        names = list(map(build_path_sql, key.columns))
        is_top_level = all(len(path) == 1 for path in key.columns)
        is_constraint = self._can_be_constraint(key) or (kind == "primary_key" and is_unconditional(key))
        if is_top_level and is_constraint and not self.contract.snapshot:
            properties = {} if column else {"columns": names}
            self._add_constraint(column, kind, key.name, **properties)
            if self.is_enforced:
                key = replace(key, name=None)
        if kind == "primary_key" and not self.is_enforced:
            for field in self.contract.columns:
                if field.path in key.columns and not field.required:
                    self._add_test(field.column, "not_null", Declared())
        if current_filter := current_rows(self.contract):
            key = replace(key, where=f"({key.where}) AND {current_filter}" if key.where else current_filter)
        if column:
            self._add_test(column, "unique", key)
        else:
            are_required = self.contract.required >= set(key.columns)
            self._add_test(None, "unique", key, column_name=build_composite_key_sql(names, are_required=are_required))

    def _write_foreign_key(self, key: Reference) -> None:
        column = _find_single_column(key.columns)
        parent_columns = list(map(build_path_sql, key.to))
        if not parent_columns or any(len(path) > 1 for path in (*key.columns, *key.to)):
            return
        parent = JinjaTemplate(f"ref('{key.table}')")
        if self._can_be_constraint(key):
            properties: Properties = {}
            if not column:
                properties["columns"] = list(map(build_path_sql, key.columns))
            # A constraint's ref() must exist, and must not create a cycle back to its model.
            if key.table in self.model_names and key.table != self.contract.name:
                properties |= {"to": parent, "to_columns": parent_columns}
            else:
                properties["expression"] = f"{key.table} ({', '.join(parent_columns)})"
            self._add_constraint(column, "foreign_key", key.name, **properties)
            key = replace(key, name=None)
        if column:
            self._add_test(column, "relationships", key, to=parent, field=parent_columns[0])


def drop_empty_values(**values: object) -> Properties:
    return {key: value for key, value in values.items() if value}


def _find_single_column(paths: tuple[Path, ...]) -> str | None:
    """Return the column name if `paths` is exactly one top-level column."""
    return str(paths[0][0]) if len(paths) == len(paths[0]) == 1 else None


def _append_ordinal(name: str, ordinal: int) -> str:
    return f"{name}_{ordinal}" if ordinal > 1 else name


def _drop_generated_name(check: Check, generated_name: str) -> Check:
    return replace(check, name=None) if check.name == generated_name else check


def _parse_scalar(value: str) -> object:
    if value in ("true", "false"):
        return value == "true"
    return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,37}", value) else value
