"""Reads what all rules of a native contract share."""

from typing import Any

from yaml import MappingNode, Node, ScalarNode

from enforcer.contract.model import Tolerance
from enforcer.formats.keys import Keys, read_choice, read_keys
from enforcer.formats.native_keys import RULE_KEYS
from enforcer.formats.nodes import YamlFile


def read_rule(file: YamlFile, node: Node, what: str, keys: Keys) -> tuple[dict[str, Node], dict[str, Any]]:
    """A rule's keys, and what all rules share. A value that is no mapping stands for the first key."""
    first = next(iter(keys))
    given = read_keys(file, node, what, keys) if isinstance(node, MappingNode) else {first: node}
    if first not in given:
        file.fault(node, f'{what} needs "{first}".')
    return given, declared(file, node, given, what)


def unique_keys(file: YamlFile, node: Node | None) -> list[Node]:
    """A list of names is one key, as it is for the primary key."""
    items = file.items(node)
    return [node] if node and items and all(isinstance(item, ScalarNode) for item in items) else items


def declared(file: YamlFile, node: Node, given: dict[str, Node], what: str) -> dict[str, Any]:
    """What every rule may say."""
    tolerance = None
    if text := file.text(given.get("tolerance"), '"tolerance"'):
        try:
            tolerance = Tolerance.parse(text)
        except ValueError as error:
            file.fault(given["tolerance"], str(error))
    return {
        "name": file.text(given.get("name"), f"the name of {what}"),
        "severity": read_choice(file, given, RULE_KEYS, "severity"),
        "tolerance": tolerance,
        "where": file.text(given.get("where"), '"where"'),
        "place": file.place(node),
    }
