"""The terms in which keys are defined once, for both a reader and its JSON Schema."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from yaml import Node

from enforcer.formats.nodes import YamlFile

# JSON Schema, with two more words: {"keys": Keys} is a mapping with only those keys, and {"each": Shape} is a list
# for which one value may stand.
Shape = Mapping[str, Any]


class Entry(NamedTuple):
    shape: Shape
    description: str
    needs_value: bool = False  # an empty value is a fault, rather than the same as leaving the key out


Keys = Mapping[str, Entry]

TEXT: Shape = {"type": ["string", "number", "boolean"]}  # any single value, taken as written
TEXTS: Shape = {"each": TEXT}
NUMBER: Shape = {"type": ["number", "string"]}
FLAG: Shape = {"type": "boolean"}


def read_keys(file: YamlFile, node: Node | None, what: str, keys: Keys) -> dict[str, Node]:
    return file.mapping(node, what, keys, [name for name, entry in keys.items() if entry.needs_value])


def read_choice(file: YamlFile, given: Mapping[str, Node], keys: Keys, name: str) -> Any:
    """The first of a key's choices is its default."""
    return file.choice(given.get(name), f'"{name}"', keys[name].shape["enum"])
