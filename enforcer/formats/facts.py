"""A contract as a flat list of facts in the native format's words, which can be compared and patched."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from enforcer.contract.documents import Data, spelled_out
from enforcer.contract.model import Contract
from enforcer.formats.dumping import scalar
from enforcer.formats.native_keys import COLUMN_KEYS
from enforcer.formats.native_rules import unique_keys
from enforcer.formats.nodes import YamlFile

MAPPINGS = ("meta", "properties")
_LISTS = ("rules", "check", "foreign_keys", "checks", "audits", "unenforced")
Slot = tuple[str | None, str]


@dataclass(frozen=True, eq=False)
class Fact:
    """A setting, one rule of a list, or one entry of a mapping."""

    column: str | None
    key: str
    value: Any
    node: Node | None = None  # the value, if a file gives it

    @property
    def slot(self) -> Slot:
        return self.column, self.key

    @property
    def is_listed(self) -> bool:
        return self.key in _LISTS or self.slot == (None, "unique")

    @property
    def setting(self) -> tuple[Slot, str | None] | None:
        """What it sets, unless it is one of a list."""
        return None if self.is_listed else (self.slot, next(iter(self.value)) if self.key in MAPPINGS else None)

    @cached_property
    def text(self) -> str:
        """The same before and after a trip through YAML."""
        return json.dumps([self.column, self.key, _as_text(self.value)], sort_keys=True)

    def as_data(self) -> Data:
        return {self.key: self.value} if self.column is None else {"column": self.column, self.key: self.value}


def facts_of(contract: Contract) -> list[Fact]:
    table = spelled_out(contract)
    facts = []
    for column, section in [*table.pop("columns", {}).items(), (None, table)]:
        for key, value in section.items():
            whole = Fact(column, key, value)
            if key in MAPPINGS:
                facts += [Fact(column, key, {name: each}) for name, each in value.items()]
            else:
                facts += [Fact(column, key, each) for each in value] if whole.is_listed else [whole]
    return facts


def read_facts(file: YamlFile, section: dict[str, Node], column: str | None = None) -> Iterator[Fact]:
    """Those in a fragment of a native contract."""
    for key, node in section.items():
        if key == "columns":
            for name, (_, value) in file.entries(node, '"columns"').items():
                is_bare_type = isinstance(value, ScalarNode)
                given = {"type": value} if is_bare_type else file.mapping(value, f'column "{name}"', COLUMN_KEYS)
                yield from read_facts(file, given, name)
        elif key in MAPPINGS:
            for name, (_, value) in file.entries(node, f'"{key}"').items():
                yield Fact(column, key, {name: file.plain(value, f'"{key}"')})
        else:
            items = unique_keys(file, node) if key == "unique" else file.items(node)
            for item in items if Fact(column, key, None).is_listed else [node]:
                yield Fact(column, key, file.plain(item, f'"{key}"'), item)


def read_fact(file: YamlFile, node: Node, what: str) -> Fact | None:
    """The inverse of `Fact.as_data`."""
    given = {key: value for key, (_, value) in file.entries(node, what).items()}
    column = file.text(given.pop("column", None), '"column"')
    key, value = next(iter(given.items()), ("", node))
    if len(given) != 1 or (key in MAPPINGS and len(file.entries(value, what)) != 1):
        file.fault(node, f'{what} holds one setting or rule, and perhaps its "column".')
        return None
    return Fact(column, key, file.plain(value, what), None if key in MAPPINGS else value)


def as_document(facts: Iterable[Fact]) -> Data:
    """A native contract, or a fragment of one. Values from a file stay nodes, and so keep their lines."""
    document: Data = {}
    # The columns are in the order of their types.
    for fact in sorted(facts, key=lambda fact: (fact.column is not None, fact.key != "type")):
        section = document if fact.column is None else document.setdefault("columns", {}).setdefault(fact.column, {})
        if fact.is_listed:
            section.setdefault(fact.key, []).append(fact.node or fact.value)
        elif fact.key in MAPPINGS:
            section.setdefault(fact.key, {}).update(fact.value)
        else:
            section[fact.key] = fact.node or fact.value
    return document


def as_node(value: object, beside: Node) -> Node:
    """What is no node yet gets the line of `beside`."""
    node: Node
    if isinstance(value, Node):
        return value
    if isinstance(value, dict):
        node = MappingNode("", [(as_node(key, beside), as_node(each, beside)) for key, each in value.items()])
    elif isinstance(value, list | tuple):
        node = SequenceNode("", [as_node(each, beside) for each in value])
    else:
        node = scalar(value)
    node.start_mark = beside.start_mark
    return node


def _as_text(value: object) -> object:
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(each) for each in value]
    return None if value is None else scalar(value).value
