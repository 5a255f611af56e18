"""Read the properties of an ODCS object: first their types, then their rules."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from enforcer.contract.model import BOUNDS, Limit
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path, show_path
from enforcer.contract.types import ANY, INTEGER_BITS, TIMESTAMP, Scalar
from enforcer.formats.native import time_zones
from enforcer.formats.odcs.contract_builder import ContractBuilder, get_children_path
from enforcer.formats.odcs.options import (
    OPTIONS,
    is_pii,
    read_options,
    read_required_and_unique,
    report_misspelled_keys,
)
from enforcer.formats.odcs.sections import Section
from enforcer.formats.odcs.types import (
    find_physical_type,
    get_custom_properties,
    get_type_options,
    list_properties,
    resolve_property_type,
)
from enforcer.formats.unsized import unsized

# Files still use the key names of ODCS 2.
_LEGACY_KEYS = {
    "isUnique": "unique",
    "isPrimaryKey": "primaryKey",
    "isPrimary": "primaryKey",
    "partitionStatus": "partitioned",
}
_RULE_KEYS = ("required", "unique", "primaryKey", "logicalTypeOptions", "relationships", "quality", *OPTIONS)
_KNOWN_KEYS = (
    *(*_RULE_KEYS, *_LEGACY_KEYS, "isNullable", "name", "physicalName", "logicalType", "physicalType", "description"),
    *("primaryKeyPosition", "partitioned", "partitionKeyPosition", "properties", "items", "map", "deprecated"),
)
_OTHER_OPTIONS = ("required", "precision", "scale", "timezone", "defaultTimezone", "dimensions", "elementType")
_METADATA_OPTIONS = ("distanceMetric", "embeddingModel", "embeddingModelVersion")

LocatedProperty = tuple[Path, Section]


def declare_properties(builder: ContractBuilder, dialect: str | None) -> list[LocatedProperty]:
    """Declare the columns of `builder`, and return every property, nested ones included, with its path."""
    columns = []
    for name, section in list_properties(builder.section):
        if section.get_keyword("semanticType") == "measure":  # an aggregate, not a stored column
            measures = builder.meta.setdefault("measures", {})
            assert isinstance(measures, dict)
            measures[name] = section.get_metadata(["name", "semanticType"])
        else:
            columns.append((name, resolve_property_type(section, dialect), section))
    builder.declare_columns(columns)
    return list(_walk_properties(builder, (), "", builder.section))


def _walk_properties(
    builder: ContractBuilder, path: Path, logical_name: str, owner: Section
) -> Iterator[LocatedProperty]:
    parent_path = get_children_path(path, builder.types.get(path))
    children: list[tuple[Path, str, Section]] = [
        ((*parent_path, name), f"{logical_name}.{child.get_text('name') or name}", child)
        for name, child in list_properties(owner)
    ]
    if path and owner.is_mapping("items"):
        children.append(((*path, ELEMENT), logical_name, owner.get_section("items")))
    if path and "map" in owner:
        sides = {"key": MAP_KEY, "value": ELEMENT}
        children += [
            ((*path, step), f"{logical_name}.{side}", owner.get_section("map").get_section(side))
            for side, step in sides.items()
        ]
    for child_path, name, section in children:
        builder.aliases.setdefault(name[1:].lower(), child_path)
        legacy_values = {new: section.values[old] for old, new in _LEGACY_KEYS.items() if old in section}
        yield child_path, section.with_defaults(replace(section, values=legacy_values))
        yield from _walk_properties(builder, child_path, name, section)


def read_property(builder: ContractBuilder, path: Path, section: Section, dialect: str | None) -> None:
    options = get_type_options(section)
    metadata = section.get_metadata(_KNOWN_KEYS)
    report_misspelled_keys(builder, path, section, _RULE_KEYS, metadata)
    if metadata.get("classification") == "pii":
        del metadata["classification"]
    if "name" in section and isinstance(path[-1], str) and section.get_text("name") != path[-1]:
        metadata["logicalName"] = section.get_text("name")
    if "physicalType" in section and builder.types.get(path, ANY).family not in ("array", "map", "struct"):
        physical_name = section.get_text("physicalType")
        if not find_physical_type(physical_name, dialect):
            metadata["physicalType"] = physical_name
    if builder.types.get(path) == ANY and section.get_keyword("logicalType") not in ("", "object"):
        metadata["logicalType"] = section.get_text("logicalType")
    metadata |= {key: options.get_text(key) for key in _METADATA_OPTIONS if key in options}
    is_marked_pii = is_pii(section.with_defaults(get_custom_properties(section)))
    builder.describe_field(
        path,
        pii=is_marked_pii or options.get_keyword("format") == "password",
        meta=metadata,
        description=section.get_free_text("description"),
        deprecated=None if section.get_keyword("deprecated") in ("", "false") else section.get_text("deprecated"),
        place=section.get_location(),
        unsized=() if "precision" in options else unsized(section.get_text("physicalType")),
    )
    read_required_and_unique(builder, path, section)
    if not section.get_flag("isNullable", default=True):
        builder.mark_required(path, section.get_location("isNullable"))
    read_options(builder, path, options)
    _read_logical_type_options(builder, path, section)
    if builder.types.get(path) == TIMESTAMP:
        _read_time_zone(builder, path, options)
    if "items" in section and not section.is_mapping("items"):
        builder.add_unenforced(
            path, "items", f'"items" of {show_path(path)} must be a single mapping.', section.get_location("items")
        )


def _read_time_zone(builder: ContractBuilder, path: Path, options: Section) -> None:
    name = options.get_text("defaultTimezone") or "UTC"
    if name.upper() in ("UTC", "ETC/UTC", "Z"):
        builder.time_zones[path] = "UTC"
    elif name in time_zones():
        builder.time_zones[path] = name
    else:
        reason = f'the default time zone of {show_path(path)}, "{name}", is not known.'
        builder.add_unenforced(path, "timezone", reason, options.get_location("defaultTimezone"))


def _read_logical_type_options(builder: ContractBuilder, path: Path, section: Section) -> None:
    options = section.get_section("logicalTypeOptions")
    if required := list(filter(None, options.get_texts("required"))):
        steps: dict[str, str | int] = {child.get_keyword("name"): name for name, child in list_properties(section)}
        steps |= {
            str(child_path[-1]).lower(): child_path[-1] for child_path in builder.types if child_path[:-1] == path
        }
        for name in required:
            builder.mark_required((*path, steps.get(name.lower(), name)), options.get_location("required"))
    if size := options.get_text("dimensions"):
        for key in ("min_length", "max_length"):
            builder.add_limit(path, Limit(key, (size,), place=options.get_location("dimensions")))
    if width := re.fullmatch(r"([iu])(8|16|32|64|128)", options.get_keyword("format")):
        _read_integer_bounds(builder, path, options, is_signed=width[1] == "i", bit_count=int(width[2]))
    for key, value in options.get_metadata((*OPTIONS, *_OTHER_OPTIONS, *_METADATA_OPTIONS)).items():
        builder.add_unenforced(
            path, key, f'the option "{key}: {value}" of {show_path(path)} is not known.', options.get_location(key)
        )


def _read_integer_bounds(
    builder: ContractBuilder, path: Path, options: Section, *, is_signed: bool, bit_count: int
) -> None:
    """Add bounds for values that the column type allows but the integer format does not."""
    if path not in builder.fields or builder.types[path].family != "number":
        return
    value_bit_count = bit_count - 1 if is_signed else bit_count
    maximum = 2**value_bit_count - 1
    is_wider = bit_count < INTEGER_BITS.get(builder.types[path].name, 128)
    bounds = {}
    if not is_signed:
        bounds["min"] = 0
    elif is_wider:
        bounds["min"] = -maximum - 1
    if is_wider:
        bounds["max"] = maximum
    for key, value in bounds.items():
        builder.add_limit(path, Limit(key, (str(value),), place=options.get_location("format")))


def select_flagged(properties: list[LocatedProperty], flag_key: str, position_key: str) -> list[LocatedProperty]:
    """Return the `properties` that set `flag_key`, ordered by `position_key`."""

    def get_position(located: LocatedProperty) -> float:
        text = located[1].get_keyword(position_key)
        return float(text) if text.isascii() and text.isdigit() else float("inf")

    return sorted((located for located in properties if located[1].get_flag(flag_key)), key=get_position)


def resolve_partition_columns(builder: ContractBuilder, properties: list[LocatedProperty]) -> tuple[str, ...]:
    paths = [path for path, _ in select_flagged(properties, "partitioned", "partitionKeyPosition")]
    types = [builder.types.get(path) if len(path) == 1 else None for path in paths]
    are_partitionable = all(isinstance(type_, Scalar) and type_.name not in ("binary", "variant") for type_ in types)
    if are_partitionable and len(paths) < len(builder.row_type.fields):
        return tuple(str(path[0]) for path in paths)
    if paths:  # Delta does not support this partitioning, and it does not constrain the data
        builder.meta["partitioned"] = list(map(show_path, paths))
    return ()


def resolve_time_zone(builder: ContractBuilder) -> str:
    """Return the time zone shared by all timestamp fields.

    If they differ, add each field's UTC offset to its limits and return UTC.
    """
    if len(names := set(builder.time_zones.values())) == 1:
        return names.pop()
    for path, time_zone in builder.time_zones.items():
        if time_zone != "UTC":
            builder.update_field(
                path, limits=tuple(_localize_limit(limit, ZoneInfo(time_zone)) for limit in builder.fields[path].limits)
            )
    return "UTC"


def _localize_limit(limit: Limit, time_zone: ZoneInfo) -> Limit:
    def add_offset(text: str) -> str:
        try:
            timestamp = datetime.fromisoformat(text)
        except ValueError:
            return text
        return text if timestamp.tzinfo else str(timestamp.replace(tzinfo=time_zone))

    if limit.key not in (*BOUNDS, "enum"):
        return limit
    return replace(limit, values=tuple(map(add_offset, limit.values)))
