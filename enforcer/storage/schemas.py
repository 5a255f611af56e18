"""Between our types and the JSON in which Spark and Delta write schemas."""

from collections.abc import Mapping
from typing import Any

from enforcer.contract.model import Contract, Field
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path
from enforcer.contract.types import Array, DataType, Map, Scalar, Struct, parse_type, without_lengths
from enforcer.rules.ddl import is_not_null, stored_type
from enforcer.rules.quoting import cast_type, identifier

Json = dict[str, Any]
DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
_JSON_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}


def type_from_json(node: Json | str) -> DataType:
    if isinstance(node, str):
        try:
            return parse_type(node)
        except ValueError:
            return Scalar(node)  # one that no contract can declare, such as an interval
    match node["type"]:
        case "array":
            return Array(type_from_json(node["elementType"]))
        case "map":
            return Map(type_from_json(node["keyType"]), type_from_json(node["valueType"]))
        case "struct":
            return Struct(tuple((field["name"], _field_type(field)) for field in node["fields"]))
    return Scalar(node["type"])


def _field_type(field: Json) -> DataType:
    # A field with a VARCHAR anywhere in it is stored as STRING, with the declared type beside it.
    declared = field["metadata"].get(DECLARED_TYPE)
    stored = type_from_json(field["type"])
    try:
        return parse_type(declared) if declared else stored
    except ValueError:
        return stored


def row_from_json(schema: Json) -> Struct:
    row = type_from_json(schema)
    assert isinstance(row, Struct)
    return row


def null_of(type_: DataType) -> str:
    return f"CAST(NULL AS {cast_type(type_)})"


def filled(wanted: Struct, given: Struct) -> list[str]:
    """A SELECT list of the wanted columns, with NULL for those that are not given."""
    return [
        f"{identifier(name) if given.find(name) else null_of(type_)} AS {identifier(name)}"
        for name, type_ in wanted.fields
    ]


def contract_schema(contract: Contract, *, lengths: bool = True) -> Json:
    """The table's schema. A DataFrame's has no VARCHAR `lengths`."""
    declared = {field.path: field for field in contract.fields}
    fields = [
        field_json(column.path, stored_type(contract, column) if lengths else without_lengths(column.type), declared)
        | {"nullable": not is_not_null(contract, column)}
        for column in contract.columns
    ]
    return {"type": "struct", "fields": fields}


def field_json(path: Path, type_: DataType, declared: Mapping[Path, Field]) -> Json:
    comment = declared[path].description if path in declared else None
    metadata = {"comment": comment} if comment else {}
    return {"name": path[-1], "type": type_json(type_, path, declared), "nullable": True, "metadata": metadata}


def type_json(type_: DataType, path: Path = (), declared: Mapping[Path, Field] | None = None) -> Json | str:
    match type_:
        case Array(element):
            return {
                "type": "array",
                "elementType": type_json(element, (*path, ELEMENT), declared),
                "containsNull": True,
            }
        case Map(key, element):
            keys, values = type_json(key, (*path, MAP_KEY), declared), type_json(element, (*path, ELEMENT), declared)
            return {"type": "map", "keyType": keys, "valueType": values, "valueContainsNull": True}
        case Struct(members):
            return {
                "type": "struct",
                "fields": [field_json((*path, name), each, declared or {}) for name, each in members],
            }
    return _JSON_NAMES.get(type_.name, str(type_))
