"""Map the keys that are not rules to `meta`, and export them back to their original keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from enforcer.formats.odcs.sections import has_variable

# A table has these keys too, so the document-level ones are prefixed.
_AMBIGUOUS_KEYS = (
    "id",
    "name",
    "description",
    "tags",
    "customProperties",
    "authoritativeDefinitions",
    "context",
    "links",
)
_PREFIXED_KEYS = {key: f"contract{key[0].upper()}{key[1:]}" for key in (*_AMBIGUOUS_KEYS, "config", "examples")}


@dataclass(frozen=True)
class _MappingShape:
    """The allowed keys of a mapping. Values are strings, except for the keys in `nested_shapes`."""

    required: str
    optional: str
    nested_shapes: Mapping[str, object] = field(default_factory=dict)


_CUSTOM_PROPERTIES = [_MappingShape("property", "description vendor", {"value": Any})]
_LINKS = [_MappingShape("url type", "description")]
_COMMON_SHAPES = {"tags": [str], "customProperties": _CUSTOM_PROPERTIES, "authoritativeDefinitions": _LINKS}
_MEMBERS = [_MappingShape("username", "name description role dateIn dateOut replacedByUsername", _COMMON_SHAPES)]
_EXTENSIBLE = {"customProperties": _CUSTOM_PROPERTIES}
# Metadata may come from any format, so it is exported to an ODCS key only if it matches the ODCS schema.
DOCUMENT_SHAPES: dict[str, object] = {
    **dict.fromkeys(["id", "name", "status", "domain", "dataProduct", "tenant", "contractCreatedTs"], str),
    "description": _MappingShape("", "purpose usage limitations", {"authoritativeDefinitions": _LINKS, **_EXTENSIBLE}),
    "team": (_MappingShape("", "name description", {"members": _MEMBERS, **_COMMON_SHAPES}), _MEMBERS),
    "support": [_MappingShape("channel", "url description tool scope invitationUrl", _EXTENSIBLE)],
    "roles": [_MappingShape("role", "description access firstLevelApprovers secondLevelApprovers", _EXTENSIBLE)],
    "slaProperties": [_MappingShape("property value", "valueExt unit element driver description scheduler schedule")],
    **_COMMON_SHAPES,
}
OBJECT_SHAPES: dict[str, object] = {
    **dict.fromkeys(["physicalType", "businessName", "dataGranularityDescription"], str),
    **_COMMON_SHAPES,
}
PROPERTY_SHAPES: dict[str, object] = {
    **dict.fromkeys(["businessName", "classification", "encryptedName", "transformLogic", "transformDescription"], str),
    "transformSourceObjects": [str],
    "examples": [Any],
    **_COMMON_SHAPES,
}


def prefix_document_metadata(metadata: Mapping[str, object]) -> dict[str, object]:
    """Return document-level `metadata` under the keys that each table's `meta` uses."""
    return {_PREFIXED_KEYS.get(key, key): value for key, value in metadata.items()}


def extract_document_metadata(meta: Mapping[str, object]) -> dict[str, Any]:
    """Invert `prefix_document_metadata` for the keys that ODCS defines."""
    metadata = {key: meta.get(_PREFIXED_KEYS.get(key, key)) for key in DOCUMENT_SHAPES}
    if isinstance(metadata["description"], str):
        metadata["description"] = {"purpose": metadata["description"]}
    return select_exportable(metadata, DOCUMENT_SHAPES)


def select_exportable(meta: Mapping[str, object], shapes: Mapping[str, object]) -> dict[str, Any]:
    """Return the entries of `meta` that match `shapes` and contain no variable reference."""
    matching = {key: meta[key] for key, shape in shapes.items() if meta.get(key) and _matches_shape(meta[key], shape)}
    return {key: value for key, value in matching.items() if not has_variable(value)}


def _matches_shape(value: object, shape: object) -> bool:
    match shape:
        case tuple():
            return any(_matches_shape(value, choice) for choice in shape)
        case [member]:
            return isinstance(value, list) and all(_matches_shape(item, member) for item in value)
        case _MappingShape(required, optional, nested_shapes):
            shapes = {**dict.fromkeys(f"{required} {optional}".split(), str), **nested_shapes}
            required_keys = {
                *required.split(),
                *(key for key, nested_shape in nested_shapes.items() if nested_shape is Any),
            }
            return (
                isinstance(value, dict)
                and required_keys <= set(value) <= set(shapes)
                and all(_matches_shape(item, shapes[key]) for key, item in value.items())
                and (value.get("property") != "enforcer")
            )
    return shape is Any or isinstance(value, str)
