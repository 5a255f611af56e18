"""Read an ODCS document, in which each schema object is a table."""

from collections.abc import Callable, Mapping
from typing import Any

from yaml import Node

from enforcer.contract.model import Contract
from enforcer.formats.carried import restore
from enforcer.formats.nodes import YamlFile
from enforcer.formats.odcs import servers
from enforcer.formats.odcs.contract_builder import ContractBuilder, choose_table_name
from enforcer.formats.odcs.metadata import prefix_document_metadata
from enforcer.formats.odcs.options import report_misspelled_keys
from enforcer.formats.odcs.properties import (
    LocatedProperty,
    declare_properties,
    read_property,
    resolve_partition_columns,
    resolve_time_zone,
    select_flagged,
)
from enforcer.formats.odcs.quality import QualityContext, read_quality
from enforcer.formats.odcs.relationships import RelationshipReader
from enforcer.formats.odcs.sections import Section
from enforcer.formats.odcs.service_levels import read_freshness
from enforcer.formats.odcs.types import get_custom_properties

EXTENSION_PROPERTY = "enforcer"  # the custom property for what ODCS cannot express
_FRESHNESS_PROPERTIES = ("latency", "ly", "freshness")
_OBJECT_RULE_KEYS = ("properties", "relationships", "quality")
_OBJECT_KEYS = (*_OBJECT_RULE_KEYS, "name", "physicalName", "logicalType", "description")


def read_odcs(file: YamlFile, document: Node, dialect: str | None) -> list[Contract]:
    """Return one contract for each schema object in `document`. Errors are appended to `file.faults`."""
    root = Section.from_node(file, document, "the contract")
    version = root.get_keyword("apiVersion").lstrip("v")
    if "dataset" in root and "schema" not in root:
        root.report_error("dataset", 'this is ODCS 2. Only version 3, which lists its tables under "schema", is read.')
    root = Section(file, document, root.values, has_variables=not version.startswith(("2", "3.0", "3.1")))
    server_sections = root.get_sections("servers")
    tables = _create_builders(root)
    # A file exported by enforcer uses Spark SQL, regardless of the dialect configured for other files.
    is_enforcer_export = any(EXTENSION_PROPERTY in get_custom_properties(builder.section) for builder in tables)
    if is_enforcer_export:
        dialect = servers.infer_dialect(server_sections) or "spark"
    else:
        dialect = dialect or servers.infer_dialect(server_sections)
    builders = {(builder.section.get_text("name") or builder.name).lower(): builder for builder in tables}
    builders |= {builder.name.lower(): builder for builder in tables}
    context = QualityContext(
        builders, servers.list_query_dialects(dialect, server_sections), is_between_inclusive=False
    )
    declared = [(builder, declare_properties(builder, dialect)) for builder in tables]
    relationships = RelationshipReader(root, builders)
    settings = [_read_object(builder, properties, relationships, context, dialect) for builder, properties in declared]
    if tables:
        read_quality(tables[0], (), root, context)
        _read_service_levels(root, builders)
    contracts = []
    for builder, table_settings in zip(tables, settings, strict=True):
        builder.meta |= _collect_metadata(builder, root)
        contract = builder.build(
            version=root.get_free_text("version"),
            owner=_find_owner(root),
            contact=_find_contact(root),
            description=builder.section.get_free_text("description"),
            **table_settings,
            **servers.find_table_location(server_sections, builder.name, is_only_table=len(tables) == 1),
        )
        extension = get_custom_properties(builder.section).values.get(EXTENSION_PROPERTY)
        if extension:
            contract = restore(*extension, contract)
        contracts.append(contract)
    return contracts


def _create_builders(root: Section) -> list[ContractBuilder]:
    builders: list[ContractBuilder] = []
    for section in root.get_sections("schema"):
        physical_name, logical_name = section.get_text("physicalName"), section.get_text("name")
        if not (physical_name or logical_name):
            section.report_error("", 'a schema object requires a "name": the name of its table.')
            continue
        # Several message types may share one topic.
        is_taken = logical_name and any(builder.name == physical_name for builder in builders)
        builders.append(ContractBuilder(choose_table_name(None if is_taken else physical_name, logical_name), section))
    return builders


def _read_object(
    builder: ContractBuilder,
    properties: list[LocatedProperty],
    relationships: RelationshipReader,
    context: QualityContext,
    dialect: str | None,
) -> dict[str, Any]:
    """Read the rules of one schema object into `builder`, and return its table settings."""
    for path, section in properties:
        read_property(builder, path, section, dialect)
    if key_properties := select_flagged(properties, "primaryKey", "primaryKeyPosition"):
        builder.set_primary_key((path for path, _ in key_properties), key_properties[0][1].get_location("primaryKey"))
    for path, section in [*properties, ((), builder.section)]:
        relationships.read(builder, path, section)
        read_quality(builder, path, section, context)
    report_misspelled_keys(builder, (), builder.section, _OBJECT_RULE_KEYS, builder.section.get_metadata(_OBJECT_KEYS))
    return {"partition_by": resolve_partition_columns(builder, properties), "timezone": resolve_time_zone(builder)}


def _read_service_levels(root: Section, builders: Mapping[str, ContractBuilder]) -> None:
    for level in root.get_sections("slaProperties"):
        if level.get_keyword("property") in _FRESHNESS_PROPERTIES:
            max_age = f"{level.get_text('value') or ''} {level.get_text('unit') or ''}".strip()
            for element in (level.get_text("element") or root.get_text("slaDefaultElement") or "").split(","):
                read_freshness(level, element.strip(), max_age, builders)


def _find_owner(root: Section) -> str | None:
    team = root.get_section("team") if root.is_mapping("team") else None
    if team:
        members = team.get_sections("members", scalar_key="username")
    else:
        members = root.get_sections("team", scalar_key="username")
    owners = [member for member in members if "owner" in member.get_keyword("role") and "dateOut" not in member]
    explicit_owner = get_custom_properties(root).get_free_text("owner") or (team and team.get_free_text("name"))
    if explicit_owner:
        return explicit_owner
    if not owners:
        return None
    return owners[0].get_free_text("name") or owners[0].get_free_text("username")


def _find_contact(root: Section) -> str | None:
    channels = root.get_sections("support", scalar_key="channel")
    if not channels:
        return None
    url = channels[0].get_free_text("url") or ""
    return url.removeprefix("mailto:") or channels[0].get_free_text("channel")


def _collect_metadata(builder: ContractBuilder, root: Section) -> dict[str, object]:
    """Merge object and document metadata, omitting values that the contract model already contains."""
    object_metadata = builder.section.get_metadata(_OBJECT_KEYS)
    if builder.section.get_text("name") not in (None, builder.name):
        object_metadata["logicalName"] = builder.section.get_text("name")
    document_metadata = root.get_metadata(("apiVersion", "kind", "version", "schema", "quality"))
    _remove_entries(object_metadata, "customProperties", lambda entry: entry.get("property") == EXTENSION_PROPERTY)
    _remove_entries(document_metadata, "slaProperties", _is_freshness_only)
    defaults = {
        **dict.fromkeys(["id", "name"], builder.name),
        "status": "active",
        "team": {"name": _find_owner(root)},
        "support": [{"channel": _find_contact(root)}],
    }
    document_metadata = {key: value for key, value in document_metadata.items() if value != defaults.get(key)}
    object_metadata = {
        key: value for key, value in object_metadata.items() if (key, value) != ("physicalType", "table")
    }
    if isinstance(purpose := document_metadata.get("description"), dict) and list(purpose) == ["purpose"]:
        document_metadata["description"] = purpose["purpose"]
    return prefix_document_metadata(document_metadata) | object_metadata


def _is_freshness_only(entry: dict[str, object]) -> bool:
    is_freshness = str(entry.get("property")).lower() in _FRESHNESS_PROPERTIES
    return is_freshness and set(entry) <= {"property", "value", "unit", "element"}


def _remove_entries(metadata: dict[str, object], key: str, should_remove: Callable[[dict[str, object]], bool]) -> None:
    if isinstance(entries := metadata.get(key), list):
        metadata[key] = [entry for entry in entries if not (isinstance(entry, dict) and should_remove(entry))]
        if not metadata[key]:
            del metadata[key]
