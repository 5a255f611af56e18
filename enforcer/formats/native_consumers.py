"""Reads and writes consumers, which are native contracts with fewer keys and optional types."""

from contextlib import suppress

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from enforcer.contract.consumers import Consumer
from enforcer.contract.model import Contract
from enforcer.contract.paths import Path, parse_path, spell_path
from enforcer.contract.types import ANY, DataType
from enforcer.formats.keys import read_keys
from enforcer.formats.native import Reader
from enforcer.formats.native_keys import CONSUMER_KEYS
from enforcer.formats.nodes import TAG, YamlFile
lazy from enforcer.contract.documents import as_native


def read_consumer(file: YamlFile, document: Node) -> Consumer:
    """Its faults move from the file's list to the consumer's own."""
    before = len(file.faults)
    given = read_keys(file, document, "the consumer", CONSUMER_KEYS)
    name, reads = (file.text(given.get(key), f'"{key}"') or "" for key in ("consumer", "reads"))
    contract = None
    if not name or not reads:
        file.fault(document, 'a consumer needs its name in "consumer", and the name of one table in "reads".')
    else:
        own = {key: node for key, node in given.items() if key not in ("consumer", "reads")}
        own |= {"name": given["reads"], "columns": _columns(file, given.get("columns", _nothing(document)))}
        pairs = [(_text(key, node), node) for key, node in own.items()]
        contract = _ConsumerReader(file).contract(_mapping(pairs, document))
    faults = tuple(file.faults[before:])
    del file.faults[before:]
    contract = contract or Contract(reads, ())
    return Consumer(name, reads, contract.contact, contract, file.place(given.get("consumer", document)), faults)


def consumer_document(consumer: Consumer) -> dict[str, object]:
    """Plain data that reads back as the same consumer."""
    document = as_native(consumer.contract)
    del document["name"]
    for field in consumer.contract.fields:
        if field.path[1:] and field.column in consumer.contract.untyped and field.type != ANY:
            name = spell_path(field.path)
            document["columns"][name] = {"type": str(field.type), **document["columns"][name]}
    return {"consumer": consumer.name, "reads": consumer.reads, **document}


class _ConsumerReader(Reader):
    def _type(self, path: Path, key: Node, given: dict[str, Node]) -> DataType:
        return super()._type(path, key, given) if "type" in given else ANY

    def _locate(self, path: Path) -> tuple[Path, DataType]:
        return self._resolve(path)


def _columns(file: YamlFile, node: Node) -> Node:
    """As a mapping that also holds the column around each nested field. A list gives names alone."""
    if isinstance(node, SequenceNode):
        node = _mapping([(item, _nothing(item)) for item in node.value], node)
    entries = file.entries(node, '"columns"')
    paths: dict[str, Path] = {}
    for text in entries:
        with suppress(ValueError):  # the reader reports it
            paths[text] = parse_path(text)
    listed = {str(path[0]).lower() for path in paths.values() if len(path) == 1}
    pairs: list[tuple[Node, Node]] = []
    for text, (key, value) in entries.items():
        if text in paths and (column := str(paths[text][0])).lower() not in listed:
            listed.add(column.lower())
            pairs.append((_text(spell_path((column,)), key), _nothing(key)))
        pairs.append((key, value))
    return _mapping(pairs, node)


def _mapping(pairs: list[tuple[Node, Node]], at: Node) -> Node:
    return MappingNode(TAG + "map", pairs, at.start_mark)


def _text(text: str, at: Node) -> Node:
    return ScalarNode(TAG + "str", text, at.start_mark)


def _nothing(at: Node) -> Node:
    return ScalarNode(TAG + "null", "", at.start_mark)
