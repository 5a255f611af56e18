"""Read a DCS document, in which each model is a table."""

from collections.abc import Mapping

from yaml import Node

from enforcer.contract.model import Contract, Reference, SqlAudit
from enforcer.contract.paths import Path, show_path
from enforcer.formats.dcs.fields import ExpandedField, FieldExpander, read_field
from enforcer.formats.native import TABLE_NAME
from enforcer.formats.nodes import YamlFile
from enforcer.formats.odcs import servers
from enforcer.formats.odcs.contract_builder import (
    ContractBuilder,
    choose_table_name,
    deduplicate_members,
    is_single_valued,
    path_to_sql,
    split_target,
)
from enforcer.formats.odcs.metadata import prefix_document_metadata
from enforcer.formats.odcs.options import report_misspelled_keys
from enforcer.formats.odcs.quality import QualityContext, read_quality
from enforcer.formats.odcs.sections import Section
from enforcer.formats.odcs.service_levels import find_element, normalize_duration, read_freshness
from enforcer.rules.metrics import duration
from enforcer.rules.naming import slug
from enforcer.rules.terms import MOMENTS

_MODEL_RULE_KEYS = ("fields", "primaryKey", "quality", "additionalFields")
_LATENCY_FIELD_KEYS = ("sourceTimestampField", "processedTimestampField")


def read_dcs(file: YamlFile, document: Node, dialect: str | None) -> list[Contract]:
    """Return one contract for each model in `document`. Errors are appended to `file.faults`."""
    root = Section.from_node(file, document, "the contract")
    builders = {
        name.lower(): ContractBuilder(choose_table_name(name), model)
        for name, model in deduplicate_members(root.get_named_sections("models").items())
    }
    tables = list(builders.values())
    if not tables:
        if "schema" in root:
            root.report_error(
                "schema", 'a "schema" in another language is not supported. Describe the tables under "models".'
            )
        return []
    builders |= {builder.name.lower(): builder for builder in tables}
    server_sections = list(root.get_named_sections("servers").values())
    dialect = dialect or servers.infer_dialect(server_sections)
    context = QualityContext(builders, servers.list_query_dialects(dialect, server_sections), is_between_inclusive=True)
    expander = FieldExpander(root, dialect)
    for builder, fields_with_paths in [(builder, expander.declare_columns(builder)) for builder in tables]:
        _read_model(builder, fields_with_paths, context)
    for builder in tables:  # before DCS 1.1, one top-level block for another engine applied to all models
        read_quality(builder, (), root, context)
    _read_service_levels(root.get_section("servicelevels"), builders)
    info = root.get_section("info")
    document_metadata = root.get_metadata(("dataContractSpecification", "info", "models", "definitions", "quality"))
    document_metadata |= {
        "name" if key == "title" else key: value for key, value in info.get_metadata(("version", "owner")).items()
    }
    for builder in tables:
        builder.meta |= prefix_document_metadata(document_metadata) | builder.meta
    return [
        builder.build(
            version=info.get_free_text("version"),
            owner=info.get_free_text("owner"),
            contact=_find_contact(info),
            description=builder.section.get_free_text("description"),
            extra_columns="keep" if builder.section.get_flag("additionalFields") else "refuse",
            **servers.find_table_location(server_sections, builder.name, is_only_table=len(tables) == 1),
        )
        for builder in tables
    ]


def _read_model(
    builder: ContractBuilder, fields_with_paths: list[tuple[Path, ExpandedField]], context: QualityContext
) -> None:
    model = builder.section
    metadata = model.get_metadata((*_MODEL_RULE_KEYS, "description"))
    report_misspelled_keys(builder, (), model, _MODEL_RULE_KEYS, metadata)
    builder.meta |= {key: value for key, value in metadata.items() if (key, value) != ("type", "table")}
    for path, expanded in fields_with_paths:
        read_field(builder, path, expanded)
        _read_reference(builder, path, expanded.section, context.builders)
        read_quality(builder, path, expanded.section, context)
    listed_paths = [builder.find_path(name) or (name,) for name in model.get_texts("primaryKey") if name]
    flagged_fields = {
        path: expanded.section
        for path, expanded in fields_with_paths
        if any(map(expanded.section.get_flag, ("primaryKey", "primary")))
    }
    key_section = model if listed_paths else next(iter(flagged_fields.values()), model)
    builder.set_primary_key([*listed_paths, *flagged_fields], key_section.get_location("primaryKey"))
    read_quality(builder, (), model, context)


def _read_reference(
    builder: ContractBuilder, path: Path, field: Section, builders: Mapping[str, ContractBuilder]
) -> None:
    if text := field.get_text("references"):
        table, parent_path = split_target(text, builders)
        if TABLE_NAME.fullmatch(table):
            builder.add_reference(
                Reference((path,), table, (parent_path,) if parent_path else (), place=field.get_location("references"))
            )
        else:
            reason = f'{show_path(path)} refers to "{text}": write it as model.field.'
            builder.add_unenforced(path, "references", reason, field.get_location("references"))


def _find_contact(info: Section) -> str | None:
    if not info.is_mapping("contact"):
        return info.get_free_text("contact")
    contact = info.get_section("contact")
    return contact.get_free_text("email") or contact.get_free_text("url") or contact.get_free_text("name")


def _read_service_levels(levels: Section, builders: Mapping[str, ContractBuilder]) -> None:
    freshness, latency = levels.get_section("freshness"), levels.get_section("latency")
    if threshold := freshness.get_text("threshold"):
        read_freshness(freshness, freshness.get_text("timestampField") or "", threshold, builders)
    if threshold := latency.get_text("threshold"):
        _read_latency(latency, threshold, builders)


def _read_latency(latency: Section, threshold: str, builders: Mapping[str, ContractBuilder]) -> None:
    (builder, start), (end_builder, end) = (
        find_element(latency.get_text(key) or "", builders) for key in _LATENCY_FIELD_KEYS
    )
    description = f"each row is processed within {threshold}"
    try:
        if builder is not end_builder or not (start and end and is_single_valued((*start, *end))):
            raise ValueError(f"{' and '.join(_LATENCY_FIELD_KEYS)} must name two fields of one model.")
        if not all(builder.types[path].family in (*MOMENTS, "any") for path in (start, end)):
            raise ValueError("both fields must be dates or timestamps.")
        start_sql, end_sql = path_to_sql(start), path_to_sql(end)
        is_late_sql = f"{end_sql} > {start_sql} + INTERVAL '{duration(normalize_duration(threshold)):f}' SECOND"
    except ValueError as error:
        builder.add_unenforced((), "latency", f"{description}: {error}", latency.get_location())
        return
    # Like freshness, latency has table scope, so that it does not reject a backfill.
    sql, name = f"SELECT {start_sql}, {end_sql} FROM {{this}} WHERE {is_late_sql}", f"{slug(builder.name)}_latency"
    builder.audits.append(
        SqlAudit(sql, name=name, scope="table", description=description, place=latency.get_location())
    )
