"""Loads a properties file as dictionaries, lists and strings that keep their source locations."""

from collections.abc import Iterator, Mapping
from typing import Any

from yaml import MappingNode, Node, SequenceNode

from enforcer.errors import Place
from enforcer.formats.nodes import YamlFile, is_null

TEST_KEYS = ("tests", "data_tests")
_CONCATENATED_KEYS = (*TEST_KEYS, "constraints", "columns", "models", "sources")
_MERGED_CONFIG_KEYS = ("meta", "contract", "freshness", "column_types")


class LocatedDict(dict[str, Any]):
    node: Node
    location: Place


class LocatedList(list[Any]):
    locations: list[Place]


def load_node(file: YamlFile, node: Node) -> Any:
    """Convert `node` to Python values, with scalars as strings.

    As in dbt, the last duplicate key wins, except that lists of rules are concatenated so that none is lost.
    """
    if isinstance(node, SequenceNode):
        items = LocatedList(load_node(file, item) for item in node.value)
        items.locations = [file.place(item) for item in node.value]
        return items
    if not isinstance(node, MappingNode):
        return None if is_null(node) else str(node.value)
    entry = LocatedDict()
    entry.node, entry.location = node, file.place(node)
    inherited: dict[str, Any] = {}
    for key, child in node.value:
        name, value = str(key.value), load_node(file, child)
        if key.tag == "tag:yaml.org,2002:merge":
            for base in as_list(value):
                inherited = {**as_mapping(base), **inherited}
        elif name in _CONCATENATED_KEYS and isinstance(value, LocatedList) and isinstance(entry.get(name), LocatedList):
            entry[name].extend(value)
            entry[name].locations += value.locations
        else:
            entry[name] = value
    entry.update({name: value for name, value in inherited.items() if name not in entry})
    return entry


def as_mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """Wrap a single value in a list. None becomes an empty list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def iter_with_locations(value: object, default_location: Place) -> Iterator[tuple[Any, Place]]:
    if isinstance(value, LocatedList):
        return zip(value, value.locations, strict=True)
    return ((item, default_location) for item in as_list(value))


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "yes", "on", "1")


def merge_configs(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `layers`, with later ones taking precedence."""
    config: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key in _MERGED_CONFIG_KEYS and isinstance(value, dict):
                config[key] = {**as_mapping(config.get(key)), **value}
            else:
                config[key] = value
    return config
