"""Reads the constraints of a model or a column."""

import re
from collections.abc import Mapping
from typing import Any

from enforcer.contract.model import Key, Reference
from enforcer.contract.paths import Path
from enforcer.errors import Place, suggest
from enforcer.formats.dbt.columns import NameParts, split_name
from enforcer.formats.dbt.contract_builder import DbtContractBuilder
from enforcer.formats.dbt.deduplication import NotNull
from enforcer.formats.dbt.rule_sql import build_not_false_sql, find_wrapped_expression
from enforcer.formats.dbt.yaml_values import LocatedDict, as_list, iter_with_locations

_CONSTRAINT_TYPES = ("not_null", "unique", "primary_key", "foreign_key", "check", "custom")


def read_constraints(builder: DbtContractBuilder, owners: list[tuple[Mapping[str, Any], NameParts]]) -> None:
    """Add the constraints of `owners`: the columns with their name parts, then the model with none."""
    table = builder.table
    severity = "error" if builder.is_enforced else "warn"
    key_columns: list[tuple[NameParts, dict[str, Any]]] = []
    for owner, column_parts in owners:
        for item, location in iter_with_locations(owner.get("constraints"), table.location):
            constraint = item if isinstance(item, LocatedDict) else {"type": item}
            kind = str(constraint.get("type")).lower()
            name = builder.jinja.try_render_string(constraint.get("name"))
            rule_options = {"name": name, "severity": severity, "place": location}
            description = f"the constraint {kind}"
            if column_parts:
                description += f" on {'.'.join(column_parts)}"
            default_name = "_".join([*(column_parts or [table.name]), kind])
            with builder.mark_unenforced_on_error(description, name or default_name, location):
                if kind == "primary_key" and column_parts:
                    builder.resolve_field(column_parts, location)
                    key_columns.append((column_parts, rule_options))
                else:
                    _add_constraint(builder, kind, constraint, column_parts, rule_options)
    if key_columns:
        # Older dbt releases accepted primary_key on several columns, which can only mean one composite key.
        _, key_options = key_columns[0]
        location = key_options["place"]
        with builder.mark_unenforced_on_error("the constraint primary_key", f"{table.name}_primary_key", location):
            paths = tuple(_resolve_column_path(builder, parts, location) for parts, _ in key_columns)
            declare_primary_key(builder, paths, key_options)


def declare_primary_key(builder: DbtContractBuilder, paths: tuple[Path, ...], rule_options: dict[str, Any]) -> None:
    if builder.declared_key and set(builder.declared_key) != set(paths):
        raise ValueError("the model declares another primary key")
    builder.declared_key = builder.declared_key or paths
    builder.add_rule(Key(paths, **rule_options))
    for path in paths:
        not_null = NotNull(severity=rule_options.get("severity", "error"), place=rule_options["place"])
        builder.add_rule(not_null, path, is_implied_by_key=True)


def _resolve_column_path(builder: DbtContractBuilder, column_parts: NameParts, location: Place) -> Path:
    if not (path := builder.resolve_field(column_parts, location).path):
        raise ValueError(f'the type of "{column_parts[0]}" does not declare this field')
    return path


def _add_constraint(
    builder: DbtContractBuilder,
    kind: str,
    constraint: Mapping[str, Any],
    column_parts: NameParts,
    rule_options: dict[str, Any],
) -> None:
    location = rule_options["place"]
    if kind not in _CONSTRAINT_TYPES:
        raise ValueError(f"unknown constraint type.{suggest(kind, _CONSTRAINT_TYPES)}")
    if kind == "custom":
        raise ValueError(f"warehouse-specific DDL is not supported: {constraint.get('expression')}")
    if kind == "check":
        expression = builder.jinja.render(constraint.get("expression"))
        if not isinstance(expression, str):
            raise ValueError('"expression" is required')
        sql = builder.translate_sql(expression)
        path = builder.resolve_field(column_parts, location).path if column_parts else ()
        builder.add_check(find_wrapped_expression(sql, build_not_false_sql("_")) or sql, path, **rule_options)
        return
    paths: tuple[Path, ...]
    if column_parts:
        paths = (_resolve_column_path(builder, column_parts, location),)
    else:
        paths = builder.resolve_paths(as_list(builder.jinja.render(constraint.get("columns"))), location)
    if kind == "primary_key":
        declare_primary_key(builder, paths, rule_options)
    elif kind == "unique":
        builder.add_rule(Key(paths, **rule_options))
    elif kind == "foreign_key":
        parent_table, parent_columns = _parse_foreign_key_target(builder, constraint, len(paths))
        builder.add_rule(Reference(paths, parent_table, parent_columns, **rule_options))
    else:
        for path in paths:
            builder.add_rule(NotNull(**rule_options), path)


def _parse_foreign_key_target(
    builder: DbtContractBuilder, constraint: Mapping[str, Any], column_count: int
) -> tuple[str, tuple[Path, ...]]:
    target = str(constraint.get("to") or constraint.get("expression") or "").strip()
    column_names = as_list(builder.jinja.render(constraint.get("to_columns") or constraint.get("references_field")))
    target = re.sub(r"^references\s+|\{\{\s*(?:target|this)\.\w+\s*\}\}\w*\.", "", target, flags=re.IGNORECASE)
    target = re.sub(r"^(?:ref|source)\s*\([^()]*\)", r"{{ \g<0> }}", target)
    match = re.fullmatch(r"([^()]+?)\s*(?:\(([^()]*)\).*)?", str(builder.jinja.render(target)), re.DOTALL)
    if not match:
        raise ValueError("\"to\" is required, such as ref('customers')")
    table_reference, column_list = match.groups()
    if not column_names and column_list:
        column_names = column_list.split(",")
    parent_columns = tuple(split_name(str(name)) for name in column_names)
    if parent_columns and len(parent_columns) != column_count:
        raise ValueError(f"the column counts differ: {column_count} in the key, {len(parent_columns)} in the parent")
    return builder.resolve_table_name(table_reference), parent_columns
