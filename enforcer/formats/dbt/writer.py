"""Writes contracts as a dbt properties file. Anything that dbt cannot express is stored in `meta.enforcer`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from enforcer.contract.model import Contract, Field, History
from enforcer.contract.types import ANY
from enforcer.formats.carried import remainder
from enforcer.formats.dbt.jinja import escape_jinja
from enforcer.formats.dbt.reader import DIALECT_KEY, EXTENSION_KEY, read_dbt
from enforcer.formats.dbt.rule_sql import format_identifier
from enforcer.formats.dbt.rule_writer import JinjaTemplate, Properties, RuleWriter, drop_empty_values
from enforcer.formats.dbt.snapshots import CONTRACT_NAMES_BY_META_COLUMN
from enforcer.formats.dumping import dump
from enforcer.formats.nodes import YamlFile


def write_dbt(contracts: Sequence[Contract]) -> Properties:
    """Return the content of one properties file for `contracts`, for dbt 1.10.8 and later."""
    contracts_by_name = {contract.name.lower(): contract for contract in contracts}
    model_names = [contract.name for contract in contracts]
    document: Properties = {"version": 2}

    def build_resource(contract: Contract) -> tuple[str, Properties]:
        resource_type = "snapshots" if contract.snapshot else "models"
        entry = _build_table_entry(_resolve_parent_columns(contract, contracts_by_name), model_names)
        return resource_type, _escape_values(entry)

    def round_trip(contract: Contract) -> Contract:
        return _read_resource(*build_resource(contract))

    for contract in contracts:
        resource_type, entry = build_resource(contract)
        if extension_properties := remainder(contract, _read_resource(resource_type, entry), round_trip):
            entry["config"]["meta"][EXTENSION_KEY] = _escape_values(extension_properties)
        document.setdefault(resource_type, []).append(entry)
    return document


def _read_resource(resource_type: str, entry: Properties) -> Contract:
    (contract,) = read_dbt([YamlFile.of_text(dump([{resource_type: [entry]}]), "")], None)
    return contract


def _resolve_parent_columns(contract: Contract, contracts_by_name: Mapping[str, Contract]) -> Contract:
    """Default each foreign key to its parent's primary key, since dbt requires explicit parent columns."""
    foreign_keys = []
    for foreign_key in contract.references:
        if parent := contracts_by_name.get(foreign_key.table.lower()):
            foreign_key = replace(foreign_key, table=parent.name)
            if not foreign_key.to and parent.primary_key:
                foreign_key = replace(foreign_key, to=parent.primary_key.columns)
        foreign_keys.append(foreign_key)
    return replace(contract, references=tuple(foreign_keys))


def _build_table_entry(contract: Contract, model_names: Sequence[str]) -> Properties:
    is_enforced = contract.enforced and not contract.is_open and not contract.snapshot
    rules = RuleWriter(contract, model_names, is_enforced=is_enforced)
    attributes = drop_empty_values(owner=contract.owner, contact=contract.contact, version=contract.version)
    user_meta = {key: value for key, value in contract.meta.items() if key not in (EXTENSION_KEY, DIALECT_KEY)}
    materialization: Properties = {"materialized": "table"}
    if contract.snapshot:
        materialization = _build_snapshot_config(contract, contract.snapshot)
    config = drop_empty_values(
        **materialization,
        contract=is_enforced and {"enforced": True},
        **_build_location_config(contract),
        partition_by=list(map(format_identifier, contract.partition_by)),
        liquid_clustered_by=list(map(format_identifier, contract.cluster_by)),
        tblproperties=dict(contract.properties),
        meta=user_meta | attributes | {DIALECT_KEY: "spark"},
    )
    return drop_empty_values(
        name=contract.name,
        description=contract.description,
        deprecation_date=None if contract.snapshot else contract.deprecated,
        config=config,
        columns=[_build_column_entry(field, rules) for field in contract.columns],
        constraints=rules.constraints[None],
        data_tests=rules.tests[None],
    )


def _build_snapshot_config(contract: Contract, history: History) -> Properties:
    config: Properties = {
        "strategy": history.strategy,
        "unique_key": list(map(format_identifier, contract.key_columns)),
    }
    if history.updated_at:
        config["updated_at"] = format_identifier(history.updated_at)
    if history.strategy == "check":
        config["check_cols"] = list(map(format_identifier, history.check_cols)) or "all"
    if history.hard_deletes != "ignore":
        config["hard_deletes"] = history.hard_deletes
    config["snapshot_meta_column_names"] = {
        dbt_name: name for dbt_name, name in CONTRACT_NAMES_BY_META_COLUMN.items() if name in history.columns
    }
    return config


def _build_location_config(contract: Contract) -> Properties:
    if contract.path:
        root, _, name = contract.path.rpartition("/")
        return {"location_root": root} if name == contract.name else {}
    *_, database, schema, alias = (None, None, *(contract.table or "").split("."))
    return {"database": database, "schema": schema, "alias": alias != contract.name and alias}


def _build_column_entry(field: Field, rules: RuleWriter) -> Properties:
    attributes = drop_empty_values(
        pii=field.pii, unit=field.unit, deprecated=field.deprecated, renamed_from=field.renamed_from
    )
    return drop_empty_values(
        name=field.column,
        quote=format_identifier(field.column) != field.column,
        data_type=field.type != ANY and str(field.type),
        description=field.description,
        config=drop_empty_values(meta={**field.meta, **attributes}),
        constraints=rules.constraints[field.column],
        data_tests=rules.tests[field.column],
    )


def _escape_values(value: Any, *, is_argument: bool = False) -> Any:
    """Escape the strings in `value`, since dbt renders every string as a Jinja template."""
    if isinstance(value, dict):
        return {key: _escape_values(item, is_argument=is_argument or key == "arguments") for key, item in value.items()}
    if isinstance(value, list):
        return [_escape_values(item, is_argument=is_argument) for item in value]
    if isinstance(value, JinjaTemplate):
        return "".join(value)  # a plain str
    return escape_jinja(value, bare_calls=is_argument) if isinstance(value, str) else value
