"""Accumulates the columns and rules of a contract, in declaration order, while its table is read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from enforcer.contract.model import LIMITS, Check, Declared, Field, Key, Limit, Reference, Unenforced
from enforcer.contract.paths import Path, walk
from enforcer.contract.types import ANY, DataType, Struct
from enforcer.errors import Place, suggest
from enforcer.formats.dbt.columns import NameParts, find_field, split_name
from enforcer.formats.dbt.deduplication import CollectedRule, NotNull, deduplicate_rules, is_unconditional
from enforcer.formats.dbt.rule_sql import STRING_LITERAL, build_field_sql, build_path_sql, iter_candidate_limits
from enforcer.formats.dbt.tables import DbtTable
from enforcer.formats.warehouse import translate
from enforcer.rules.naming import checksum, path_slug, slug
from enforcer.rules.quoting import name_fault


@dataclass(frozen=True)
class ColumnExpression:
    """The operand of a rule: a field, or a SQL expression if `path` is empty."""

    sql: str
    path: Path = ()
    type: DataType = ANY

    @property
    def is_struct_field(self) -> bool:
        """True for a field that a dbt test reads as NULL when its struct is NULL, which `required` accepts."""
        return len(self.path) > 1 and all(isinstance(part, str) for part in self.path)


class DbtContractBuilder:
    def __init__(self, table: DbtTable, dialect: str | None, table_names: set[str]) -> None:
        self.table = table
        self.dialect = dialect
        self.table_names = table_names
        self.jinja = replace(table.jinja, this=table.name)
        self.is_enforced = False
        self.fields: dict[Path, Field] = {}  # add top-level columns only through `declare_column`
        self._types_by_rule_prefix: dict[str, dict[Path, DataType]] = {}
        self.rules: list[CollectedRule] = []
        self.declared_key: tuple[Path, ...] = ()
        # Maps each column that dbt adds to a snapshot to its name in the contract, or to None if it has none.
        self.snapshot_columns: dict[str, str | None] = {}
        self.has_complete_schema = False

    @cached_property
    def row_type(self) -> Struct:
        return Struct(tuple((field.column, field.type) for path, field in self.fields.items() if len(path) == 1))

    def declare_column(self, column: Field) -> None:
        self.fields[column.path] = column
        for path, type_ in walk(column.path, column.type):
            self._types_by_rule_prefix.setdefault(path_slug(path), {})[path] = type_
        vars(self).pop("row_type", None)

    def reset_columns(self) -> None:
        self.snapshot_columns = {}
        self.fields = {}
        self._types_by_rule_prefix = {}
        self.declared_key = ()
        vars(self).pop("row_type", None)

    def add_rule(self, rule: Declared, path: Path = (), **kwargs: Any) -> None:
        self.rules.append(CollectedRule(rule, path, **kwargs))

    @contextmanager
    def mark_unenforced_on_error(self, description: str, name: str, location: Place) -> Iterator[None]:
        """On ValueError, roll back the rules added in the block and add the unenforced rule `name`."""
        rule_count = len(self.rules)
        try:
            yield
        except ValueError as error:
            del self.rules[rule_count:]
            self.add_unenforced(f"{description}: {error}", name, location)

    def add_unenforced(self, reason: str, name: str, location: Place) -> None:
        if not reason.endswith((".", "?")):
            reason += "."
        self.add_rule(Unenforced(reason, name=slug(name), place=location))

    def translate_sql(self, sql: str) -> str:
        """Translate `sql` from the warehouse's dialect to Spark SQL."""
        column_names: list[str] | None
        if '"' not in sql:
            column_names = []
        elif self.has_complete_schema or not self._has_unknown_quoted_names(sql):
            column_names = [name for name, _ in self.row_type.fields]
        else:
            column_names = None
        spark_sql = translate(sql, self.dialect, column_names)
        if not self.snapshot_columns:
            return spark_sql
        return re.sub(rf"{STRING_LITERAL}|\w+", lambda match: self._map_snapshot_column(match[0]), spark_sql)

    def _has_unknown_quoted_names(self, sql: str) -> bool:
        return any(not self.row_type.find(name) for name in re.findall(r'"([^"]*)"', sql))

    def _map_snapshot_column(self, name: str) -> str:
        contract_name = self.snapshot_columns.get(name.lower(), name)
        if contract_name is None:
            raise ValueError(f"the snapshot column {name} is not supported")
        return contract_name

    def resolve_expression(self, expression: str, location: Place) -> ColumnExpression:
        """Resolve `expression` as a column name if possible, and as SQL otherwise."""
        if self.row_type.find(expression):
            return self.resolve_field((expression,), location)
        if name_parts := split_name(expression, identifiers_only=True):
            return self.resolve_field(name_parts, location)
        sql = self.translate_sql(expression)
        is_function_call = re.fullmatch(r"\w+\([^()]*\)", sql)
        return ColumnExpression(sql if is_function_call else f"({sql})")

    def resolve_field(self, name_parts: NameParts, location: Place) -> ColumnExpression:
        """Resolve a field. Declare an unknown column, or raise ValueError if the schema is complete."""
        column_name = self._map_snapshot_column(name_parts[0])
        name_parts = (column_name, *name_parts[1:])
        if not self.row_type.find(column_name):
            if error_message := name_fault(column_name):
                raise ValueError(error_message)
            if self.has_complete_schema:
                hint = suggest(column_name, dict(self.row_type.fields))
                raise ValueError(f'there is no column "{column_name}".{hint}')
            self.declare_column(Field((column_name,), ANY, place=location))
        if not (match := find_field(self.row_type, name_parts)):
            return ColumnExpression(build_path_sql(name_parts))
        path, type_ = match
        self.fields.setdefault(path, Field(path, type_, place=location))
        return ColumnExpression(build_path_sql(path), path, type_)

    def resolve_paths(self, names: Sequence[object], location: Place) -> tuple[Path, ...]:
        columns = [self.resolve_expression(str(name), location) for name in names]
        if not columns:
            raise ValueError("at least one column is required")
        for column in columns:
            if not column.path:
                raise ValueError(f"{column.sql} is not a column")
        return tuple(dict.fromkeys(column.path for column in columns))

    def resolve_table_name(self, value: object) -> str:
        """Return the table in a ref() or source() placeholder, or the last part of a qualified warehouse name."""
        if not isinstance(value, str) or not (name_parts := split_name(value.strip().strip("{}"))):
            raise ValueError("expected a table reference such as ref('name')")
        qualified_name = ".".join(name_parts)
        name = qualified_name if "{" in value or qualified_name.lower() in self.table_names else name_parts[-1]
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f'"{value}" is not a valid table name')
        return self.table.name if value == "{this}" else name

    def add_check(self, sql: str, path: Path = (), **rule_options: Any) -> None:
        """Add a check, or the field rule that would generate the same name and `sql`. The export relies on this."""
        name = rule_options.get("name") or ""
        unnamed_options: dict[str, Any] = rule_options | {"name": None}
        if match := next(self._iter_matching_field_rules(name, sql), None):
            rule, field_path, type_ = match
            self.fields.setdefault(field_path, Field(field_path, type_, place=rule_options.get("place")))
            self.add_rule(replace(rule, **unnamed_options), field_path)
            return
        if name == f"{slug(self.table.name)}_check_{checksum(sql)}":
            rule_options = unnamed_options
        if len(path) > 1:  # a check on a nested field would resolve names against the field's siblings
            path = ()
        self.add_rule(Check(sql, **rule_options), path)

    def _iter_matching_field_rules(self, name: str, sql: str) -> Iterator[tuple[Declared, Path, DataType]]:
        """Yield the field rules whose generated name and SQL are `name` and `sql`."""
        name = re.sub(r"_\d+$", "", name)
        for kind in ("required", "check", *LIMITS):
            if not name.endswith(f"_{kind}"):
                continue
            for path, type_ in self._types_by_rule_prefix.get(name.removesuffix(f"_{kind}"), {}).items():
                if kind == "check":
                    if len(path) == 1:
                        yield Check(sql), path, type_
                elif kind == "required":
                    if sql == build_field_sql(self.row_type, path, None):
                        yield NotNull(), path, type_
                else:
                    for limit in iter_candidate_limits(kind, sql):
                        if sql == build_field_sql(self.row_type, path, limit):
                            yield limit, path, type_

    def build_contract_arguments(self) -> dict[str, Any]:
        """Return the fields and rules as keyword arguments of `Contract`."""
        not_nulls = [entry for entry in self.rules if isinstance(entry.rule, NotNull) and is_unconditional(entry.rule)]
        required_paths = {entry.path for entry in not_nulls}
        entries = deduplicate_rules([entry for entry in self.rules if not _is_redundant(entry, required_paths)])
        rules_by_path: dict[Path, list[Declared]] = {}
        for entry in entries:
            rules_by_path.setdefault(entry.path, []).append(entry.rule)
        rules = rules_by_path.get((), [])
        key = self._find_primary_key(entries, required_paths)
        explicitly_required = {entry.path for entry in not_nulls if not (key and entry.is_implied_by_key)}
        fields = tuple(
            _attach_rules(field, rules_by_path.get(path, []), required=path in explicitly_required)
            for path, field in self.fields.items()
        )
        return {
            "fields": fields,
            "primary_key": key and replace(key, columns=self.declared_key or key.columns),
            "unique": tuple(rule for rule in rules if isinstance(rule, Key) and rule is not key),
            "references": tuple(rule for rule in rules if isinstance(rule, Reference)),
            "checks": tuple(rule for rule in rules if isinstance(rule, Check)),
            "unenforced": tuple(rule for rule in rules if isinstance(rule, Unenforced)),
            "audits": tuple(rule for rule in rules if not isinstance(rule, Key | Reference | Check | Unenforced)),
        }

    def _find_primary_key(self, entries: list[CollectedRule], required_paths: set[Path]) -> Key | None:
        """Return the declared primary key if it is enforced.

        If none is declared, infer it from tests as dbt does: the only candidate, or the one on the first column.
        """
        candidates = []
        for entry in entries:
            key = entry.rule
            if not isinstance(key, Key) or not is_unconditional(key) or not required_paths >= set(key.columns):
                continue
            is_candidate = set(key.columns) == set(self.declared_key) if self.declared_key else entry.is_test
            if is_candidate:
                candidates.append(key)
        if len(candidates) > 1:
            candidates = [key for key in candidates if key.columns == (next(iter(self.fields)),)]
        return next(iter(candidates), None)


def _is_redundant(entry: CollectedRule, required_paths: set[Path]) -> bool:
    return bool(entry.redundant_if_required) and required_paths >= set(entry.redundant_if_required)


def _attach_rules(field: Field, rules: list[Declared], *, required: bool) -> Field:
    checks = [rule for rule in rules if isinstance(rule, Check)]
    for rule in rules:
        if isinstance(rule, NotNull) and not required and not is_unconditional(rule):
            rule_options: dict[str, Any] = vars(rule) | {"name": rule.name or f"{path_slug(field.path)}_required"}
            operand = "this" if len(field.path) > 1 else build_path_sql(field.path)
            checks.append(Check(f"{operand} IS NOT NULL", **rule_options))
    limits = [rule for rule in rules if isinstance(rule, Limit)]
    return replace(field, required=required, limits=tuple(limits), checks=tuple(checks))


def build_column_list_sql(columns: Iterable[ColumnExpression]) -> str:
    return ", ".join(column.sql for column in columns)
