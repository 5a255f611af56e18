"""Reads dbt's properties files as contracts."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from yaml import MappingNode, Node, ScalarNode

from enforcer.contract.model import VALID_TO, Contract, Field, History
from enforcer.contract.types import ANY, DataType, field_names
from enforcer.errors import Fault, Place, find_nearest
from enforcer.formats.carried import restore
from enforcer.formats.dbt.columns import Declaration, NameParts, build_type, group_declarations, split_column_name
from enforcer.formats.dbt.constraints import read_constraints
from enforcer.formats.dbt.contract_builder import DbtContractBuilder
from enforcer.formats.dbt.data_tests import read_singular_tests, read_source_freshness, read_tests
from enforcer.formats.dbt.deduplication import NotNull
from enforcer.formats.dbt.jinja import UnresolvedJinjaError, unescape_jinja
from enforcer.formats.dbt.layout import read_layout, read_storage_location
from enforcer.formats.dbt.snapshots import map_meta_columns, read_history
from enforcer.formats.dbt.tables import DbtCatalog, DbtTable
from enforcer.formats.dbt.yaml_values import TEST_KEYS, LocatedDict, as_list, as_mapping, is_true, merge_configs
from enforcer.formats.nodes import YamlFile
from enforcer.formats.unsized import unsized
from enforcer.formats.warehouse import dialect_named, substitution
from enforcer.rules.quoting import name_fault

# Keys of a table's `meta`.
EXTENSION_KEY = "enforcer"
DIALECT_KEY = "sql_dialect"
_RULE_KEYS = (*TEST_KEYS, "constraints", "columns")


def read_dbt(files: Sequence[YamlFile], dialect: str | None) -> list[Contract]:
    """Read the contracts in `files`, all the properties files of one load. Append errors to each file's `faults`."""
    catalog = DbtCatalog(files, dialect and dialect_named(dialect))
    enabled_names = {table.name.lower() for table in catalog.tables if _is_enabled(table)}
    # A disabled model still describes its table, unless an enabled model has the same name.
    tables = [table for table in catalog.tables if _is_enabled(table) or table.name.lower() not in enabled_names]
    return [_read_contract(table, catalog) for table in tables]


def _is_enabled(table: DbtTable) -> bool:
    return is_true(table.jinja.try_render_string(table.config.get("enabled")) or "true")


def _read_contract(table: DbtTable, catalog: DbtCatalog) -> Contract:
    meta = _unescape_values(as_mapping(table.config.get("meta")))
    meta.pop(EXTENSION_KEY, None)
    dialect = _resolve_dialect(table, meta.pop(DIALECT_KEY, None)) or catalog.dialect
    builder = DbtContractBuilder(table, dialect, catalog.table_names)
    history = _read_columns_and_rules(builder)
    jinja = builder.jinja
    group_owner = catalog.group_owners.get(str(table.config.get("group")), {})
    group_email = next(iter(as_list(group_owner.get("email"))), None)
    date_match = re.match(r"\d{4}-\d\d-\d\d", jinja.try_render_string(table.properties.get("deprecation_date")) or "")
    contract = Contract(
        name=table.name,
        snapshot=history,
        types="strict" if builder.is_enforced else "cast",
        extra_columns="refuse" if builder.has_complete_schema else "keep",
        unusable_rules="list",
        version=table.version or _pop_string(meta, "version"),
        owner=_pop_string(meta, "owner")
        or jinja.try_render_string(group_owner.get("name") or table.config.get("group")),
        contact=_pop_string(meta, "contact") or jinja.try_render_string(group_email),
        description=_read_description(builder, table.properties),
        deprecated=date_match[0] if date_match else None,
        meta=meta,
        place=table.location,
        **read_layout(builder),  # may declare columns, so it must precede build_contract_arguments
        **read_storage_location(builder),
        **builder.build_contract_arguments(),
    )
    extension_properties = as_mapping(table.config.get("meta")).get(EXTENSION_KEY)
    if isinstance(extension_properties, LocatedDict):
        return restore(table.file, _unescape_node(extension_properties.node), contract)
    return contract


def _resolve_dialect(table: DbtTable, name: object) -> str | None:
    try:
        return dialect_named(str(name)) if name else None
    except ValueError as error:
        table.file.faults.append(Fault(f"meta.{DIALECT_KEY}: {error}", table.location))
        return None


def _read_columns_and_rules(builder: DbtContractBuilder) -> History | None:
    """Populate `builder`, and return the snapshot config if the table has a usable one."""
    table, history = builder.table, None
    with builder.mark_unenforced_on_error(
        "the contract is read as not enforced", f"{table.name}_contract", table.location
    ):
        builder.is_enforced = is_true(builder.jinja.render(as_mapping(table.config.get("contract")).get("enforced")))
    if table.resource_type == "snapshots" and table.config.get("strategy"):
        builder.snapshot_columns = map_meta_columns(builder)
    columns = [
        (column, split_column_name(builder.jinja.render_or_keep_source(column["name"]), column))
        for column in table.columns
    ]
    _declare_columns(builder, columns)
    if builder.snapshot_columns:
        with builder.mark_unenforced_on_error("the snapshot's history", f"{table.name}_snapshot", table.location):
            history = read_history(builder)
        if history is None:  # fall back to a regular table with dbt's column names
            builder.reset_columns()
            _declare_columns(builder, columns)
    builder.has_complete_schema = builder.is_enforced and bool(columns)
    owners: list[tuple[Mapping[str, Any], NameParts]] = [*columns, (table.properties, ())]
    read_constraints(builder, owners)
    for owner, column_parts in owners:
        read_tests(builder, owner, column_parts)
        _report_ignored_keys(builder, owner, column_parts)
    read_singular_tests(builder)
    if table.resource_type == "sources":
        read_source_freshness(builder)
    if history:
        _disable_valid_to_not_null(builder)
    return history


def _disable_valid_to_not_null(builder: DbtContractBuilder) -> None:
    """Mark not_null on `valid_to` as unenforced. In dbt it passes only if current rows get a sentinel date."""
    for entry in list(builder.rules):
        if isinstance(entry.rule, NotNull) and entry.path == (VALID_TO,):
            builder.rules.remove(entry)
            location = entry.rule.place or builder.table.location
            builder.add_unenforced(f"{VALID_TO} is NULL in current rows", f"{VALID_TO}_required", location)


def _declare_columns(builder: DbtContractBuilder, columns: list[tuple[LocatedDict, NameParts]]) -> None:
    table, render = builder.table, builder.jinja.render_or_keep_source
    seed_types = {name.lower(): data_type for name, data_type in as_mapping(table.config.get("column_types")).items()}
    declarations: list[Declaration] = []
    locations: dict[str, Place] = {}
    for column, (dbt_name, *nested_parts) in columns:
        if name := builder.snapshot_columns.get(dbt_name.lower(), dbt_name):
            data_type = column.get("data_type") or seed_types.get(dbt_name.lower())
            declarations.append(((name, *nested_parts), None if data_type is None else render(data_type)))
            locations.setdefault(name.lower(), column.location)
    declarations += [((name,), render(data_type)) for name, data_type in seed_types.items() if name not in locations]
    for name, data_type, nested in group_declarations(declarations):
        location = locations.get(name.lower(), table.location)
        with builder.mark_unenforced_on_error(f'the column "{name}"', f"{name}_column", location):
            if error_message := name_fault(name):
                raise ValueError(error_message)
            if not builder.is_enforced:  # only an enforced contract lists all the fields of a struct
                nested = []
            declared_types = ",".join(filter(None, [data_type, *(nested_type for _, nested_type in nested)]))
            type_ = _resolve_type(builder, name, data_type, nested, location)
            builder.declare_column(Field((name,), type_, place=location, unsized=unsized(declared_types, lengths=True)))
    for column, column_parts in columns:
        with suppress(ValueError):  # the column was dropped above
            if path := builder.resolve_field(column_parts, column.location).path:
                builder.fields[path] = _attach_metadata(builder, builder.fields[path], column)


def _resolve_type(
    builder: DbtContractBuilder, name: str, data_type: str | None, nested: list[Declaration], location: Place
) -> DataType:
    description = f'the type of "{name}" is taken from the table or the batch'
    with builder.mark_unenforced_on_error(description, f"{name}_type", location):
        if data_type and "{" in data_type:
            raise UnresolvedJinjaError(data_type)
        type_ = build_type(data_type, nested, builder.dialect)
        for field_name in field_names(type_):
            if error_message := name_fault(field_name):
                raise ValueError(error_message)
        if data_type and (warning := substitution(data_type, builder.dialect)):
            builder.add_unenforced(f'the type of "{name}": {warning}', f"{name}_type", location)
        return type_
    return ANY


def _attach_metadata(builder: DbtContractBuilder, field: Field, column: LocatedDict) -> Field:
    config = as_mapping(column.get("config"))
    meta = _unescape_values(as_mapping(merge_configs(column, config).get("meta")))
    pii_flags = [_pop_string(meta, "pii"), meta.get("contains_pii"), meta.get("is_pii")]
    tags = [str(tag).lower() for tag in (*as_list(column.get("tags")), *as_list(config.get("tags")))]
    attributes: dict[str, Any] = {key: _pop_string(meta, key) for key in ("unit", "deprecated", "renamed_from")}
    is_pii = field.pii or any(map(is_true, pii_flags)) or "pii" in tags
    description = _read_description(builder, column) or field.description
    return replace(field, pii=is_pii, description=description, meta=meta, **attributes)


def _report_ignored_keys(builder: DbtContractBuilder, owner: Mapping[str, Any], column_parts: NameParts) -> None:
    """Report rules under a misspelled key or inside `config`, which dbt silently ignores."""
    location = owner.location if isinstance(owner, LocatedDict) else builder.table.location
    hints = []
    for key, value in owner.items():
        if key not in _RULE_KEYS and isinstance(value, list) and (rule_key := find_nearest(key, _RULE_KEYS)):
            hints.append((key, f'Did you mean "{rule_key}"?'))
    hints += [(key, "Move it out of config.") for key in _RULE_KEYS if as_mapping(owner.get("config")).get(key)]
    for key, hint in hints:
        name = "_".join([*(column_parts or [builder.table.name]), key])
        builder.add_unenforced(f'dbt ignores the entries under "{key}" here. {hint}', name, location)


def _read_description(builder: DbtContractBuilder, owner: Mapping[str, Any]) -> str | None:
    description = owner.get("description")
    if not isinstance(description, str):
        return None
    return builder.jinja.render_or_keep_source(description) or None


def _pop_string(meta: dict[str, Any], key: str) -> str | None:
    """Remove and return `meta[key]` if it is a string, for a key that has its own attribute in the contract."""
    return str(meta.pop(key)) if isinstance(meta.get(key), str) else None


def _unescape_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unescape_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_unescape_values, value))
    return value and unescape_jinja(value)


def _unescape_node(node: Node) -> Node:
    if isinstance(node, ScalarNode):
        return ScalarNode(node.tag, unescape_jinja(node.value), node.start_mark, node.end_mark, node.style)
    children: list[Any]
    if isinstance(node, MappingNode):
        children = [(key, _unescape_node(value)) for key, value in node.value]
    else:
        children = list(map(_unescape_node, node.value))
    return type(node)(node.tag, children, node.start_mark, node.end_mark)
