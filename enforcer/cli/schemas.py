"""`enforcer schema`: JSON Schemas for editors, made from the tables of keys that the readers use."""

import json
from argparse import Namespace
from typing import Any

from enforcer.cli.offline import Result
from enforcer.config_keys import CONFIG_KEYS
from enforcer.formats.keys import Entry, Shape
from enforcer.formats.native_keys import CONSUMER_KEYS, TABLE_KEYS

_DOCUMENTS: dict[str, Shape] = {
    "contract": {
        "title": "A delta-enforcer contract or consumer",
        "type": "object",
        "if": {"anyOf": [{"required": ["consumer"]}, {"required": ["reads"]}]},
        "then": {"keys": CONSUMER_KEYS, "required": ["consumer", "reads"]},
        "else": {"keys": TABLE_KEYS, "required": ["name"]},
    },
    "config": {"title": "The configuration of delta-enforcer", "keys": CONFIG_KEYS},
}
KINDS = tuple(_DOCUMENTS)


def schema_text(kind: str) -> str:
    """`kind` is "contract" or "config"."""
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", **_schema(_DOCUMENTS[kind])}
    return json.dumps(schema, indent=2) + "\n"


def run_schema(arguments: Namespace) -> Result:
    text = schema_text(arguments.kind)
    return Result(text.removesuffix("\n"), json.loads(text))


def _schema(shape: Shape) -> dict[str, Any]:
    schema: dict[str, Any] = {}
    for word, value in shape.items():
        if word == "keys":
            required = shape.get("required", ())
            properties = {name: _property(entry, is_required=name in required) for name, entry in value.items()}
            # As to the readers, an empty value is a mapping without keys.
            kind = "object" if required else ["object", "null"]
            schema |= {"type": kind, "properties": properties, "additionalProperties": False}
        elif word == "each":
            schema["anyOf"] = [{"type": "array", "items": _schema(value)}, _schema(value)]
        elif word == "anyOf":
            schema[word] = list(map(_schema, value))
        else:
            schema[word] = _schema(value) if isinstance(value, dict) else value
    return schema


def _property(entry: Entry, *, is_required: bool) -> dict[str, Any]:
    schema = {"description": entry.description, **_schema(entry.shape)}
    if is_required or entry.needs_value:
        return schema | {"not": {"type": "null"}}
    if "type" in schema:
        kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        return schema | {"type": list(dict.fromkeys([*kinds, "null"]))}
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], None]}
    return schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}
