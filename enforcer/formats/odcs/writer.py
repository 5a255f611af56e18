"""Export contracts as ODCS 3.2. Anything that ODCS cannot express is stored in a custom property."""

import re
from collections.abc import Iterator, Mapping, Sequence

from enforcer.contract.documents import Data
from enforcer.contract.model import Contract, Metric, Reference, SqlAudit
from enforcer.contract.paths import Path
from enforcer.errors import ContractError
from enforcer.formats.carried import remainder
from enforcer.formats.dumping import dump
from enforcer.formats.nodes import YamlFile
from enforcer.formats.odcs import metadata, rule_writer
from enforcer.formats.odcs.property_writer import PropertyWriter, drop_entries_with_variables, drop_unexportable_values
from enforcer.formats.odcs.reader import EXTENSION_PROPERTY, read_odcs

_SHORTHAND_STEP = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)


def write_odcs(contracts: Sequence[Contract]) -> list[Data]:
    """Return one document per contract, since each has its own version and owner."""
    contracts_by_name = {contract.name.lower(): contract for contract in contracts}
    return [_export_contract(contract, contracts_by_name) for contract in contracts]


def _export_contract(contract: Contract, contracts_by_name: Mapping[str, Contract]) -> Data:
    document, extension, approximation = _round_trip(contract, contracts_by_name)
    extension["value"] = remainder(contract, approximation, lambda part: _round_trip(part, contracts_by_name)[2])
    return document


def _round_trip(contract: Contract, contracts_by_name: Mapping[str, Contract]) -> tuple[Data, Data, Contract]:
    """Return the document, its still empty custom property, and the contract that reading it back produces."""
    document = _build_document(contract, contracts_by_name)
    (table,) = document["schema"]
    extension: Data = {"property": EXTENSION_PROPERTY, "value": {}}
    table["customProperties"] = [*table.pop("customProperties", []), extension]
    file = YamlFile.of_text(dump([document]), f"{contract.name} as ODCS")
    (approximation,) = read_odcs(file, file.documents[0], None)
    if file.faults:
        raise ContractError(*file.faults)
    return document, extension, approximation


def _build_document(contract: Contract, contracts_by_name: Mapping[str, Contract]) -> Data:
    document_metadata = metadata.extract_document_metadata(contract.meta)
    if "id" in document_metadata:
        ids = [metadata.extract_document_metadata(table.meta).get("id") for table in contracts_by_name.values()]
        # The tables of one source document are exported as separate documents, which need distinct ids.
        if ids.count(document_metadata["id"]) > 1:
            document_metadata["id"] += f":{contract.name}"
    service_levels = [
        *drop_entries_with_variables(rule_writer.export_service_levels(contract)),
        *document_metadata.pop("slaProperties", []),
    ]
    team = document_metadata.pop("team", None) or drop_unexportable_values({"name": contract.owner})
    support = document_metadata.pop("support", None) or drop_entries_with_variables(
        [{"channel": contract.contact}] if contract.contact else []
    )
    return drop_unexportable_values(
        {
            "apiVersion": "v3.2.0",
            "kind": "DataContract",
            "id": contract.name,
            "name": contract.name,
            "version": drop_unexportable_values({"version": contract.version}).get("version", "1.0.0"),
            "status": "active",
            **document_metadata,
            "servers": drop_entries_with_variables(_export_servers(contract)),
            "schema": [_build_object(contract, contracts_by_name)],
            "team": team,
            "support": support,
            "slaProperties": service_levels,
        }
    )


def _export_servers(contract: Contract) -> Iterator[Data]:
    *namespace, name = (contract.table or "").split(".")
    if contract.path:
        server_type = {"s3": "s3", "s3a": "s3", "abfs": "azure", "abfss": "azure"}.get(contract.path.partition(":")[0])
        yield {
            "server": "delta",
            "type": server_type or "local",
            "location" if server_type else "path": contract.path,
            "format": "delta",
        }
    elif len(namespace) == 2 and name == contract.name:
        yield {"server": "delta", "type": "databricks", "catalog": namespace[0], "schema": namespace[1]}


def _build_object(contract: Contract, contracts_by_name: Mapping[str, Contract]) -> Data:
    single_column: dict[Path, list[Data]] = {}
    composite = []
    for reference in contract.references:
        if reference.where is not None:
            continue
        sources, targets = _format_endpoints(reference, contract, contracts_by_name)
        if len(targets) == 1:
            single_column.setdefault(reference.columns[0], []).append({"to": targets[0]})
        elif targets and len(sources) == len(targets):
            composite.append({"from": sources, "to": targets})
    properties = PropertyWriter(contract, single_column)
    return drop_unexportable_values(
        {
            "name": contract.name,
            "physicalType": "table",
            "description": contract.description,
            **metadata.select_exportable(contract.meta, metadata.OBJECT_SHAPES),
            "properties": properties.export_properties((), contract.row_type),
            "relationships": composite,
            "quality": drop_entries_with_variables(_export_quality_rules(contract, properties)),
        }
    )


def _format_endpoints(
    reference: Reference, contract: Contract, contracts_by_name: Mapping[str, Contract]
) -> tuple[list[str], list[str]]:
    parent = contracts_by_name.get(reference.table.lower())
    parent_paths = reference.to or (parent.primary_key.columns if parent and parent.primary_key else reference.columns)
    return _format_shorthands(contract.name, reference.columns), _format_shorthands(reference.table, parent_paths)


def _format_shorthands(table: str, paths: Sequence[Path]) -> list[str]:
    """Format `paths` as `table.field`. Return an empty list if ODCS does not allow a name in that notation."""
    names = [(table, *map(str, path)) for path in paths]
    are_valid = all(_SHORTHAND_STEP.fullmatch(step) for steps in names for step in steps)
    return list(map(".".join, names)) if are_valid else []


def _export_quality_rules(contract: Contract, properties: PropertyWriter) -> Iterator[Data]:
    primary_keys = [contract.primary_key] if contract.primary_key and not properties.primary_key_paths else []
    for key in (*primary_keys, *contract.unique):
        if key in primary_keys or not properties.is_property_level(key):
            yield from rule_writer.export_key(key)
    for check in contract.checks:
        yield from rule_writer.export_check(check, (), contract)
    for audit in contract.audits:
        if isinstance(audit, SqlAudit):
            yield from rule_writer.export_sql_audit(audit, contract)
        elif isinstance(audit, Metric) and not properties.is_property_level(audit):
            yield from rule_writer.export_metric(audit)
    for rule in contract.unenforced:
        yield from rule_writer.export_unenforced(rule)
