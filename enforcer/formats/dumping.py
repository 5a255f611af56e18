"""Writes plain data as YAML in which text stays text."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from enforcer.formats.nodes import TAG

_WIDTH = 120
# PyYAML quotes what it would misread itself. Other parsers also take these for numbers or truth values.
_AMBIGUOUS = re.compile(r"[yn]|[-+]?(\.\d+|\d[\d_]*\.?\d*)(e[-+]?\d+)?|0o\d+", re.IGNORECASE)


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def dump(documents: Sequence[Mapping[str, object]]) -> str:
    """One YAML document for each. A short list or mapping of simple values takes one line."""
    nodes = [_node(document, "", 0) for document in documents]
    return str(yaml.serialize_all(nodes, Dumper=_Dumper, allow_unicode=True, width=2**30))


def scalar(value: object) -> ScalarNode:
    if isinstance(value, str):
        return ScalarNode(TAG + "str", str(value))
    if isinstance(value, Decimal):
        text = format(value, "f")
        return ScalarNode(TAG + ("float" if "." in text else "int"), text)
    node = yaml.representer.SafeRepresenter().represent_data(value)
    assert isinstance(node, ScalarNode)
    return node


def _node(value: object, key: str, depth: int) -> Node:
    node: MappingNode | SequenceNode
    if isinstance(value, Mapping):
        pairs = [(_node(name, "", depth), _node(each, str(name), depth + 1)) for name, each in value.items()]
        node, members = MappingNode(TAG + "map", pairs), [each for _, each in pairs]
        is_simple = (depth > 1 or key == "snapshot") and not any(isinstance(each, MappingNode) for each in members)
    elif isinstance(value, list | tuple):
        members = [_node(each, "", depth + 1) for each in value]
        node = SequenceNode(TAG + "seq", members)
        # Expressions read better on lines of their own.
        are_expressions = key in ("checks", "check") and any(" " in str(each) for each in value)
        is_simple = not are_expressions and not any(isinstance(each, MappingNode) for each in members)
    else:
        leaf = scalar(value)
        leaf.style = _style(value, key) if isinstance(value, str) else None
        return leaf
    is_flat = all(each.flow_style if isinstance(each, SequenceNode) else "\n" not in each.value for each in members)
    node.flow_style = is_simple and is_flat and 2 * depth + len(key) + _length(node) < _WIDTH - 4
    return node


def _length(node: Node) -> int:
    """Roughly, on one line."""
    if isinstance(node, MappingNode):
        return sum(_length(key) + _length(value) + 4 for key, value in node.value)
    if isinstance(node, SequenceNode):
        return sum(_length(each) + 2 for each in node.value)
    return len(node.value) + 2 * bool(re.search(r"[^\w ]", node.value))


def _style(text: str, key: str) -> str | None:
    if re.search("[\x85\u2028\u2029]", text):  # line breaks to YAML 1.1 only
        return '"'
    if "\n" in text:
        # A pattern in a block is read without its last line break.
        return '"' if key == "pattern" or text.endswith("\n\n") or not text.strip() else "|"
    return "'" if _AMBIGUOUS.fullmatch(text) else None
