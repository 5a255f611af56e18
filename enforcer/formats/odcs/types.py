"""Resolve the type of an ODCS property: its physical type if recognized, otherwise its logical type."""

import re

from enforcer.contract.types import (
    ANY,
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    MAX_TYPE_DEPTH,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    Array,
    DataType,
    Map,
    Scalar,
    Struct,
)
from enforcer.formats.odcs.contract_builder import deduplicate_members
from enforcer.formats.odcs.sections import Section
from enforcer.formats.warehouse import warehouse_type

# The widest type of each family, so that narrower input is accepted too.
_LOGICAL_TYPES = {
    "string": STRING,
    "time": STRING,
    "integer": BIGINT,
    "number": DOUBLE,
    "boolean": BOOLEAN,
    "date": DATE,
}
_TYPES_BY_FORMAT = {
    **dict.fromkeys(["i16", "u8"], Scalar("smallint")),
    **dict.fromkeys(["i32", "u16"], Scalar("int")),
    **dict.fromkeys(["i128", "u128"], Scalar("decimal", 38)),
    "i8": Scalar("tinyint"),
    "u64": Scalar("decimal", 20),
    "f32": Scalar("float"),
}
_VECTOR_ELEMENT_TYPES = {
    "float64": DOUBLE,
    "int8": Scalar("tinyint"),
    "uint8": Scalar("smallint"),
    "binary": Scalar("smallint"),
}


def list_properties(owner: Section) -> list[tuple[str, Section]]:
    """Return the properties of `owner`, each with its physical name."""
    properties = []
    for member in owner.get_sections("properties"):
        if name := member.get_text("physicalName") or member.get_text("name"):
            properties.append((name, member))
        else:
            member.report_error("", 'a property requires a "name".')
    return deduplicate_members(properties)


def get_custom_properties(owner: Section) -> Section:
    entries = (
        [] if owner.is_mapping("customProperties") else owner.get_sections("customProperties", scalar_key="property")
    )
    values = {entry.get_free_text("property") or "": entry.values["value"] for entry in entries if "value" in entry}
    return Section(owner.file, owner.node, values) if entries else owner.get_section("customProperties")


def get_type_options(section: Section) -> Section:
    """Return `logicalTypeOptions`, merged with options written directly on the property, as in DCS."""
    custom = get_custom_properties(section)
    decimal_options = custom.without_keys(*(key for key in custom if key not in ("precision", "scale")))
    return (
        section.get_section("logicalTypeOptions")
        .with_defaults(section.without_keys("required"))
        .with_defaults(decimal_options)
    )


def find_physical_type(text: str | None, dialect: str | None) -> DataType | None:
    try:
        return warehouse_type(text, dialect) if text else None
    except ValueError:
        return None


def find_sized_decimal(options: Section) -> Scalar | None:
    """Return the decimal type for `precision` and `scale`, or None if both are absent or Spark has no such type."""
    precision, scale = options.get_keyword("precision") or "38", options.get_keyword("scale") or "0"
    if ("precision" in options or "scale" in options) and re.fullmatch(
        r"[1-9]\d? \d\d?", f"{precision} {scale}", re.ASCII
    ):
        return Scalar("decimal", int(precision), int(scale)) if int(scale) <= int(precision) <= 38 else None
    return None


def resolve_property_type(
    section: Section, dialect: str | None, inherited_type: DataType | None = None, depth: int = 0
) -> DataType:
    """Return the type of the property `section`, with ANY for its unknown parts.

    `inherited_type` is the type that the parent's physical type declares for this property.
    """
    if depth > MAX_TYPE_DEPTH:
        section.report_error("", f"the type exceeds the maximum nesting depth of {MAX_TYPE_DEPTH}.")
        return ANY
    physical_name, logical, options = (
        section.get_keyword("physicalType"),
        section.get_keyword("logicalType"),
        get_type_options(section),
    )
    physical = find_physical_type(section.get_text("physicalType"), dialect) or inherited_type

    def resolve_child(member: Section, physical_type: DataType | None) -> DataType:
        return resolve_property_type(member, dialect, physical_type, depth + 1)

    if "map" in section:
        key, value = (section.get_section("map").get_section(side) for side in ("key", "value"))
        physical_type = physical if isinstance(physical, Map) else None
        return Map(
            resolve_child(key, physical_type and physical_type.key) if key.values else STRING,
            resolve_child(value, physical_type and physical_type.element),
        )
    element = physical.element if isinstance(physical, Array) else None
    if section.is_mapping("items"):
        return Array(resolve_child(section.get_section("items"), element))
    if (properties := list_properties(section)) and not isinstance(physical, Map):
        enclosing_type = element or physical
        physical_struct = enclosing_type if isinstance(enclosing_type, Struct) else Struct(())
        fields_by_name = {name.lower(): (name, type_) for name, type_ in physical_struct.fields}
        for name, member in properties:
            physical_field = physical_struct.find(name)
            fields_by_name[name.lower()] = (name, resolve_child(member, physical_field[1] if physical_field else None))
        struct = Struct(tuple(fields_by_name.values()))
        return Array(struct) if element or logical == "array" else struct
    if logical == "vector" and not element:
        return Array(_VECTOR_ELEMENT_TYPES.get(options.get_keyword("elementType"), Scalar("float")))
    type_ = physical or _resolve_logical_type(logical, options, dialect)
    if type_.family in ("timestamp", "timestamp_ntz") and physical_name in ("", "timestamp") and "timezone" in options:
        return TIMESTAMP if options.get_flag("timezone") else TIMESTAMP_NTZ
    is_unsized = (type_.name == "decimal" and "(" not in physical_name) if physical else logical == "number"
    if is_unsized and not inherited_type:
        return find_sized_decimal(options) or type_
    return type_


def _resolve_logical_type(logical: str, options: Section, dialect: str | None) -> DataType:
    format_name = options.get_text("format") or ""
    if logical == "string" and format_name == "binary":
        return Scalar("binary")
    if logical == "date" and re.search("[Hh]", re.sub("'[^']*'", "", format_name)):  # ODCS 3.0 has no time types
        return TIMESTAMP if re.search("[yYd]", format_name) else STRING
    if logical in ("integer", "number") and format_name in _TYPES_BY_FORMAT:
        return _TYPES_BY_FORMAT[format_name]
    if logical in ("object", "array", "map"):
        return ANY
    if logical == "timestamp":
        return TIMESTAMP
    return _LOGICAL_TYPES.get(logical) or find_physical_type(logical, dialect) or ANY
