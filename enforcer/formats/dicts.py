"""Reads a Python dict as if it were a YAML document, and locates its faults by their keys."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from numbers import Integral
from pathlib import Path
from typing import Any

from yaml import MappingNode, Mark, Node, ScalarNode, SequenceNode

from enforcer.errors import ContractError, Fault, Place
from enforcer.formats.limits import LISTS, refuse_excess_data
from enforcer.formats.nodes import TAG, YamlFile, is_null

_MAX_EXPONENT = 400  # past that of any double; such a number is not spelled out


@dataclass(frozen=True)
class KeyPlace(Place):
    """Its line is only a position, by which faults are sorted among those of files."""

    keys: str

    def __str__(self) -> str:
        return self.file + self.keys

    def __lt__(self, other: Place) -> bool:
        return (self.file, self.line) < (other.file, other.line)

    def __gt__(self, other: Place) -> bool:
        return (self.file, self.line) > (other.file, other.line)


class DictFile(YamlFile):
    def __init__(self, data: Mapping[Any, Any], name: str) -> None:
        refuse_excess_data(data, name)
        self.path, self.name, self.faults = Path(name), name, []
        self._steps: list[tuple[int, object]] = [(0, None)]  # for each position, its parent's and its key there
        self.documents = [self._node(data, 0)]
        if self.faults:
            raise ContractError(*self.faults)

    def place(self, node: Node) -> Place:
        return self._place(node.start_mark.line)

    def text(self, node: Node | None, what: str, *, null_is_text: bool = False) -> str | None:
        if node is not None and null_is_text and is_null(node):
            self.fault(node, f"{what} cannot be None.")
        return super().text(node, what, null_is_text=null_is_text and node is not None and not is_null(node))

    def allowed_values(self, node: Node) -> list[Node]:
        """None is NULL, which passes unlisted."""
        return [item for item in self.items(node) if not is_null(item)]

    def _place(self, position: int) -> Place:
        keys, at = "", position
        while at:
            at, key = self._steps[at]
            keys = f"[{key!r}]{keys}"
        return KeyPlace(self.name, position + 1, keys)

    def _step(self, parent: int, key: object) -> int:
        self._steps.append((parent, key))
        return len(self._steps) - 1

    def _node(self, value: object, position: int) -> Node:
        mark = Mark(self.name, 0, position, 0, None, 0)
        if isinstance(value, Mapping):
            pairs = []
            for key, each in value.items():
                at = self._step(position, key)
                pairs.append((self._node(key, at), self._node(each, at)))
            return MappingNode(TAG + "map", pairs, mark, mark)
        if isinstance(value, LISTS):
            ordered = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            items = [self._node(each, self._step(position, index)) for index, each in enumerate(ordered)]
            return SequenceNode(TAG + "seq", items, mark, mark)
        if (written := _written(value)) is None:
            message = f"a contract cannot hold a value of type {type(value).__name__}. Write it as text."
            self.faults.append(Fault(message, self._place(position)))
        kind, text = written or ("null", "")
        return ScalarNode(TAG + kind, text, mark, mark)


def _written(value: object) -> tuple[str, str] | None:
    """The YAML type and the text that mean the same as a single value."""
    match value:
        case Enum():
            return _written(value.value)
        case None:
            return "null", "null"
        case bool():
            return "bool", str(value).lower()
        case str() | os.PathLike():
            return "str", os.fspath(value)
        case Integral():
            return _written(Decimal(int(value)))
        case float():
            return _written(Decimal(repr(float(value))))
        case Decimal():
            text = format(value, "f" if abs(value.adjusted()) < _MAX_EXPONENT else "e")
            return "int" if text.lstrip("-").isdecimal() else "float", text
        case date():
            return "timestamp", str(value)
    return None
