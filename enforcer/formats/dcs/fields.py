"""Read the fields of a DCS model: first their types, then their rules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from enforcer.contract.model import Check
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path, show_path
from enforcer.contract.types import (
    ANY,
    DOUBLE,
    INTEGER_BITS,
    MAX_TYPE_DEPTH,
    STRING,
    TIMESTAMP,
    Array,
    DataType,
    Map,
    Struct,
)
from enforcer.errors import ContractError, Fault
from enforcer.formats.dcs.definitions import ActiveDefinitions, DefinitionResolver
from enforcer.formats.odcs.contract_builder import ContractBuilder, deduplicate_members, get_check_subject
from enforcer.formats.odcs.options import (
    OPTIONS,
    is_pii,
    read_options,
    read_required_and_unique,
    report_misspelled_keys,
)
from enforcer.formats.odcs.sections import Section
from enforcer.formats.odcs.types import find_physical_type, find_sized_decimal
from enforcer.formats.unsized import unsized
from enforcer.rules.naming import path_slug

MAX_FIELDS = 100_000  # definitions that each reference the next one twice expand exponentially
_RULE_KEYS = ("required", "unique", "primaryKey", "primary", "references", "quality", *OPTIONS)
_PRECISION_KEYS = ("precision", "scale")
_KNOWN_KEYS = (*_RULE_KEYS, "type", "description", "pii", *_PRECISION_KEYS, "$ref")
_NESTING_KEYS = ("fields", "items", "keys", "values")
# Types whose DCS meaning differs from the warehouses'. "number" is any number, so it must preserve fractions.
_TYPE_OVERRIDES = {"number": DOUBLE, "null": STRING, "timestamp": TIMESTAMP, "float": find_physical_type("real", None)}


@dataclass
class ExpandedField:
    """A field with its definition merged in."""

    section: Section
    type: DataType = ANY
    children: dict[str | int, ExpandedField] = field(default_factory=dict)
    definition_error: str | None = None  # why `$ref` could not be resolved

    def walk(self, path: Path) -> Iterator[tuple[Path, ExpandedField]]:
        yield path, self
        for step, expanded in self.children.items():
            yield from expanded.walk((*path, step))


class FieldExpander:
    """Expander of the field definitions in one document."""

    def __init__(self, root: Section, dialect: str | None) -> None:
        self.definitions, self.dialect = DefinitionResolver(root), dialect
        self.field_count = self.error_count = 0
        self._cache: dict[object, tuple[ExpandedField, int, int]] = {}  # with field count and error count

    def declare_columns(self, builder: ContractBuilder) -> list[tuple[Path, ExpandedField]]:
        """Declare the columns of `builder`, and return every field, nested ones included, with its path."""
        columns = {
            name: self._expand_cached(child_section, frozenset(), 0)
            for name, child_section in _list_fields(builder.section)
        }
        builder.declare_columns((name, expanded.type, expanded.section) for name, expanded in columns.items())
        return [entry for name, expanded in columns.items() for entry in expanded.walk((name,))]

    def _expand_cached(self, section: Section, active_definitions: ActiveDefinitions, depth: int) -> ExpandedField:
        """Expand `section`. A repeated field is only counted, so that exceeding `MAX_FIELDS` is detected quickly."""
        cache_key = tuple(section.values.items()), depth
        if cached := self._cache.get(cache_key) or self._cache.get((cache_key, active_definitions)):
            expanded, field_count, error_count = cached
            self._add_field_count(section, field_count, depth)
            self.error_count += error_count
            return expanded
        field_count, error_count = self.field_count, self.error_count
        self._add_field_count(section, 1, depth)
        expanded = self._expand_field(section, active_definitions, depth)
        if expanded.children:
            # Where recursion is detected depends on the active definitions, so they are part of the key.
            key = cache_key if self.error_count == error_count else (cache_key, active_definitions)
            self._cache[key] = expanded, self.field_count - field_count, self.error_count - error_count
        return expanded

    def _add_field_count(self, section: Section, added_count: int, depth: int) -> None:
        self.field_count += added_count
        if depth > MAX_TYPE_DEPTH or self.field_count > MAX_FIELDS:
            message = f"fields exceed the maximum depth of {MAX_TYPE_DEPTH} or the maximum count of {MAX_FIELDS:,}."
            raise ContractError(Fault(message, section.get_location()))

    def _expand_field(self, section: Section, active_definitions: ActiveDefinitions, depth: int) -> ExpandedField:
        expanded = ExpandedField(section)
        try:
            expanded.section, active_definitions = self.definitions.merge_definition(section, active_definitions)
        except ValueError as error:
            expanded.definition_error = str(error)
            self.error_count += 1
        section = expanded.section

        def expand_child(step: str | int, child_section: Section) -> DataType:
            expanded.children[step] = self._expand_cached(child_section, active_definitions, depth + 1)
            return expanded.children[step].type

        type_name = section.get_keyword("type")
        if "values" in section and type_name in ("map", ""):
            key = expand_child(MAP_KEY, section.get_section("keys")) if "keys" in section else ANY
            expanded.type = Map(STRING if key == ANY else key, expand_child(ELEMENT, section.get_section("values")))
        elif "items" in section:
            expanded.type = Array(expand_child(ELEMENT, section.get_section("items")))
        elif type_name == "array" and "fields" in section:
            expanded.type = Array(
                expand_child(ELEMENT, section.without_keys(*(key for key in section if key != "fields")))
            )
        elif named_fields := _list_fields(section):
            expanded.type = Struct(
                tuple((name, expand_child(name, child_section)) for name, child_section in named_fields)
            )
        else:
            expanded.type = self._resolve_scalar_type(section, type_name)
        return expanded

    def _resolve_scalar_type(self, section: Section, type_name: str) -> DataType:
        # Only databricksType describes a Delta table. The other physical types describe copies in other systems.
        config = section.get_section("config")
        if physical := find_physical_type(config.get_text("databricksType"), "databricks"):
            return physical
        decimal_type = find_sized_decimal(section) if type_name in ("number", "decimal", "numeric") else None
        dialect_type = find_physical_type(config.get_text(f"{self.dialect}Type"), self.dialect)
        return (
            decimal_type
            or _TYPE_OVERRIDES.get(type_name)
            or find_physical_type(section.get_text("type"), None)
            or dialect_type
            or ANY
        )


def _list_fields(owner: Section) -> list[tuple[str, Section]]:
    return deduplicate_members(owner.get_named_sections("fields").items())


def read_field(builder: ContractBuilder, path: Path, expanded: ExpandedField) -> None:
    section = expanded.section
    metadata = section.get_metadata(_KNOWN_KEYS + _NESTING_KEYS if expanded.children else _KNOWN_KEYS)
    report_misspelled_keys(builder, path, section, _RULE_KEYS, metadata)
    if expanded.type == ANY and "type" in section:
        metadata["type"] = section.get_text("type")
    has_default_precision = expanded.type.name == "decimal" and "precision" not in section and "config" not in section
    builder.describe_field(
        path,
        pii=is_pii(section),
        meta=metadata,
        description=section.get_free_text("description"),
        place=section.get_location(),
        unsized=unsized(section.get_text("type")) if has_default_precision else (),
    )
    if expanded.definition_error:
        target = section.get_text("$ref") or section.get_text("ref")
        reason = f"{show_path(path)} is defined by {target}: {expanded.definition_error}"
        builder.add_unenforced(path, "definition", reason, section.get_location("$ref"))
    read_required_and_unique(builder, path, section)
    read_options(builder, path, section)
    if expanded.type.family == "number" and expanded.type != find_sized_decimal(section):
        _read_precision(builder, path, expanded)


def _read_precision(builder: ContractBuilder, path: Path, expanded: ExpandedField) -> None:
    """Add a check for a precision and scale that the column type does not enforce."""
    section, subject = expanded.section, get_check_subject(path)
    precision, scale = (
        int(text) if re.fullmatch("[0-9]{1,4}", text) else None for text in map(section.get_keyword, _PRECISION_KEYS)
    )
    for key, digits in zip(_PRECISION_KEYS, (precision, scale), strict=True):
        if digits is None and key in section:
            reason = f'"{key}: {section.get_text(key)}" of {show_path(path)}: expected a non-negative integer.'
            builder.add_unenforced(path, key, reason, section.get_location(key))
    predicates = []
    if precision and (integer_digits := precision - (scale or 0)) < 38:
        predicates.append(f"abs({subject}) < 1e{integer_digits}")
    if scale is not None and expanded.type.name not in INTEGER_BITS:
        predicates.append(f"round({subject}, {scale}) = {subject}")
    if predicates:
        location = section.get_location("precision" if precision else "scale")
        builder.add_check(path, Check(" AND ".join(predicates), name=f"{path_slug(path)}_precision", place=location))
