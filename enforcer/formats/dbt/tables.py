"""Finds the tables of properties files: models and their versions, seeds, snapshots and the tables of sources."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from enforcer.errors import ContractError, Fault, Place
from enforcer.formats.dbt.jinja import JinjaEvaluator
from enforcer.formats.dbt.project import DbtProject, find_project_file
from enforcer.formats.dbt.yaml_values import (
    TEST_KEYS,
    LocatedDict,
    as_list,
    as_mapping,
    iter_with_locations,
    load_node,
    merge_configs,
)
from enforcer.formats.native_columns import TABLE_NAME
from enforcer.formats.nodes import YamlFile

# Config keys that dbt also accepts outside `config`.
_TOP_LEVEL_CONFIG_KEYS = ("meta", "group", "contract", "database", "schema", "identifier")
_FRESHNESS_KEYS = ("freshness", "loaded_at_field", "loaded_at_query")


@dataclass
class DbtTable:
    file: YamlFile
    project: DbtProject
    jinja: JinjaEvaluator
    resource_type: str  # the top-level key that lists the table, such as "models"
    name: str
    properties: Mapping[str, Any]
    config: dict[str, Any]
    columns: list[LocatedDict]
    location: Place
    dbt_name: str = ""  # the argument of ref() or source()
    source: str | None = None
    version: str | None = None
    is_latest: bool = True
    singular_tests: tuple[tuple[Path, str], ...] = ()  # each file with its SQL


class DbtCatalog:
    """The tables of one load, and the names by which they refer to each other."""

    def __init__(self, files: Sequence[YamlFile], dialect: str | None) -> None:
        self.dialect = dialect
        self.group_owners: dict[str, Mapping[str, Any]] = {}
        self._projects: dict[Path | None, DbtProject] = {}
        self.tables = [table for file in files for table in self._read_tables(file)]
        name_counts = Counter(table.name.lower() for table in self.tables)
        for table in self.tables:
            if table.source and name_counts[table.name.lower()] > 1:
                table.name = _build_table_name(f"{table.source}_{table.name}")
        self.table_names = {table.name.lower() for table in self.tables}
        self._latest_names = {(table.source, table.dbt_name): table.name for table in self.tables if table.is_latest}
        for project in self._projects.values():
            self._assign_singular_tests(project)

    def _assign_singular_tests(self, project: DbtProject) -> None:
        """Assign each singular test to the first table that it references."""
        tables = {f"{{{table.name}}}": table for table in self.tables if table.project is project}
        if not tables:
            return
        jinja = next(iter(tables.values())).jinja
        for path, sql in project.iter_singular_tests():
            for call in re.findall(r"\b(?:ref|source)\s*\([^()]*\)", sql):
                placeholder = jinja.try_render_string("{{ " + call + " }}")
                if placeholder in tables:
                    tables[placeholder].singular_tests += ((path, sql),)
                    break

    def _resolve_ref(self, model: str, version: str | None) -> str:
        if version:
            return _build_table_name(model, version)
        return self._latest_names.get((None, model), _build_table_name(model))

    def _resolve_source(self, source: str, name: str) -> str:
        default_name = f"{source}_{name}" if name.lower() in self.table_names else name
        return self._latest_names.get((source, name), _build_table_name(default_name))

    def _load_project(self, file: YamlFile) -> DbtProject:
        path = find_project_file(file.path)
        if path not in self._projects:
            try:
                self._projects[path] = DbtProject(path)
            except ContractError as error:
                file.faults += error.faults
                self._projects[path] = DbtProject()
        return self._projects[path]

    def _read_tables(self, file: YamlFile) -> Iterator[DbtTable]:
        project = self._load_project(file)
        adapter = self.dialect or "spark"
        jinja = JinjaEvaluator(adapter, project.variables, project.find_doc, self._resolve_ref, self._resolve_source)
        for document in file.documents:
            content = load_node(file, document)
            sections = {"models": content} if isinstance(content, list) else as_mapping(content)
            for group in map(as_mapping, as_list(sections.get("groups"))):
                self.group_owners[str(group.get("name"))] = as_mapping(group.get("owner"))
            for resource_type in ("models", "seeds", "snapshots", "sources"):
                for entry in _read_named_entries(file, sections, resource_type, file.place(document)):
                    name = jinja.try_render_string(entry["name"]) or entry["name"]
                    table = DbtTable(
                        file,
                        project,
                        jinja,
                        resource_type,
                        name=_build_table_name(name),
                        properties=entry,
                        config={},
                        columns=[],
                        location=entry.location,
                        dbt_name=name,
                    )
                    if resource_type == "sources":
                        yield from _expand_source(table)
                    elif entry.get("versions"):
                        yield from _expand_versions(table)
                    else:
                        config = _resolve_config(table, [name], [name], [entry])
                        columns = _read_named_entries(file, entry, "columns", entry.location)
                        yield replace(table, config=config, columns=columns)


def _build_table_name(name: str, version: str | None = None) -> str:
    if version:
        name += f"_v{version.replace('.', '_')}"
    if TABLE_NAME.fullmatch(name):
        return name
    return re.sub(r"\W+", "_", name).strip("_") or "_"


def _read_named_entries(
    file: YamlFile, parent: Mapping[str, Any], key: str, default_location: Place, name_key: str = "name"
) -> list[LocatedDict]:
    entries = []
    for entry, location in iter_with_locations(parent.get(key), default_location):
        if isinstance(entry, LocatedDict) and isinstance(entry.get(name_key), str) and entry[name_key].strip():
            entries.append(entry)
        elif entry is not None and not _is_column_selector(entry):
            message = f'"{key}" must be a list whose items begin with "- {name_key}: ...".'
            file.faults.append(Fault(message, location))
    return entries


def _is_column_selector(entry: object) -> bool:
    return bool(as_mapping(entry).keys() & {"include", "exclude"})


def _read_entry_config(entry: Mapping[str, Any]) -> dict[str, Any]:
    top_level = {key: entry[key] for key in (*_TOP_LEVEL_CONFIG_KEYS, *_FRESHNESS_KEYS) if key in entry}
    return merge_configs(top_level, as_mapping(entry.get("config")))


def _resolve_config(
    table: DbtTable, file_stems: list[str], project_keys: list[str], entries: list[LocatedDict]
) -> dict[str, Any]:
    project = table.project
    path = project.find_definition(file_stems)
    inline_config = project.read_inline_config(path, table.dbt_name, table.jinja) if path else {}
    project_config = project.resolve_config(table.resource_type, path or table.file.path, *project_keys)
    return merge_configs(project_config, *map(_read_entry_config, entries), inline_config)


def _expand_source(source: DbtTable) -> Iterator[DbtTable]:
    source_config = _read_entry_config(source.properties)
    for entry in _read_named_entries(source.file, source.properties, "tables", source.location):
        name = source.jinja.try_render_string(entry["name"]) or entry["name"]
        project_config = source.project.resolve_config("sources", source.file.path, source.dbt_name, name)
        yield replace(
            source,
            name=_build_table_name(name),
            properties=entry,
            config=merge_configs({"schema": source.dbt_name}, project_config, source_config, _read_entry_config(entry)),
            columns=_read_named_entries(source.file, entry, "columns", entry.location),
            location=entry.location,
            dbt_name=name,
            source=source.dbt_name,
        )


def _expand_versions(model: DbtTable) -> Iterator[DbtTable]:
    model_entry = model.properties
    assert isinstance(model_entry, LocatedDict)
    entries = _read_named_entries(model.file, model_entry, "versions", model.location, name_key="v")
    latest_version = model.jinja.try_render_string(model_entry.get("latest_version"))
    latest_version = latest_version or _get_max_version([entry["v"] for entry in entries])
    model_columns = _read_named_entries(model.file, model_entry, "columns", model.location)
    for entry in entries:
        version = entry["v"]
        columns = _resolve_version_columns(model.file, entry, model_columns)
        non_inherited_keys = {"deprecation_date"}
        if entry.keys() & TEST_KEYS:
            non_inherited_keys.update(TEST_KEYS)
        properties = {key: value for key, value in model_entry.items() if key not in non_inherited_keys}
        properties |= {key: value for key, value in entry.items() if value or key in TEST_KEYS}
        file_stems = [str(entry.get("defined_in")), f"{model.dbt_name}_v{version}"]
        if version == latest_version:
            file_stems.append(model.dbt_name)
        yield replace(
            model,
            name=_build_table_name(model.dbt_name, version),
            properties=properties,
            config=_resolve_config(model, file_stems, [model.dbt_name, f"v{version}"], [model_entry, entry]),
            columns=columns,
            location=entry.location,
            version=version,
            is_latest=version == latest_version,
        )


def _get_max_version(versions: list[str]) -> str:
    if all(re.fullmatch(r"\d+(\.\d+)?", version) for version in versions):
        return max(versions, key=float, default="")
    return max(versions)


def _resolve_version_columns(file: YamlFile, entry: LocatedDict, model_columns: list[LocatedDict]) -> list[LocatedDict]:
    """Return the `model_columns` that the version `entry` selects, followed by its own columns."""
    version_columns = _read_named_entries(file, entry, "columns", entry.location)
    selector = as_mapping(next(filter(_is_column_selector, as_list(entry.get("columns"))), None))
    included = {str(name).lower() for name in as_list(selector.get("include"))}
    excluded = {str(name).lower() for name in as_list(selector.get("exclude"))}
    excluded |= {column["name"].lower() for column in version_columns}
    inherited = [column for column in model_columns if column["name"].lower() not in excluded]
    if included and not included & {"all", "*"}:
        inherited = [column for column in inherited if column["name"].lower() in included]
    return [*inherited, *version_columns]
