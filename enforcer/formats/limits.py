"""Refuses YAML and Python data that is too large or too deep, before anything is built from it."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import yaml

from enforcer.errors import ContractError, Fault, Place

MAX_FILE_BYTES = 5_000_000
# These three are counted with aliases expanded.
MAX_DEPTH = 64
MAX_NODES = 1_000_000
MAX_CHARACTERS = 50_000_000

LISTS = (list, tuple, set, frozenset)
_EXCESS = f"may nest {MAX_DEPTH} deep and expand to {MAX_NODES:,} values"
TOO_MUCH_YAML = f"YAML {_EXCESS}; this is more."


def refuse_large(size: int, name: str, what: str) -> None:
    if size > MAX_FILE_BYTES:
        raise ContractError(f"{name}: the {what} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")


def refuse_excess(events: Iterable[Any], name: str) -> None:
    """Runs on the flat stream of events, because building a deep tree would overflow the stack."""
    values = characters = deepest = 0  # `deepest` is reached within the innermost open collection
    opened: list[tuple[str | None, int, int, int]] = []
    anchored: dict[str | None, tuple[int, int, int]] = {}  # the values, characters and levels that an alias brings
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            anchored[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters, deepest))
            values, deepest = values + 1, len(opened)
            anchored[event.anchor] = MAX_NODES, 0, 0  # an alias to an open collection expands without end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before, deepest_before = opened.pop()
            anchored[anchor] = values - values_before, characters - characters_before, deepest - len(opened)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            more, text, levels = anchored.get(event.anchor, (1, 0, 0))
            values, characters, deepest = values + more, characters + text, max(deepest, len(opened) + levels)
        if deepest > MAX_DEPTH or values > MAX_NODES:
            message = TOO_MUCH_YAML
        elif characters > MAX_CHARACTERS:
            message = f"YAML may expand to {MAX_CHARACTERS:,} characters; this is more."
        elif (getattr(event, "tag", None) or "").startswith("!"):
            message = 'YAML would drop the word that begins with "!". Put the text in quotes.'
        else:
            continue
        raise ContractError(Fault(message, Place(name, event.start_mark.line + 1)))


def refuse_excess_data(data: Mapping[Any, Any], name: str) -> None:
    """Goes level by level and visits a shared part once in each, so that neither a cycle nor repeats take long."""
    values, characters = 1, 0
    level: dict[int, tuple[Any, int]] = {id(data): (data, 1)}  # each collection, and how often it occurs
    for _ in range(MAX_DEPTH):
        values += sum(len(each) * (1 + isinstance(each, Mapping)) * times for each, times in level.values())
        if values > MAX_NODES:
            break
        below: dict[int, tuple[Any, int]] = {}
        for collection, times in level.values():
            for member in chain(collection, collection.values() if isinstance(collection, Mapping) else ()):
                if isinstance(member, str):
                    characters += len(member) * times
                elif isinstance(member, (*LISTS, Mapping)):
                    below[id(member)] = member, times + below.get(id(member), (member, 0))[1]
        refuse_large(characters, name, "dict")
        if not below:
            return
        level = below
    raise ContractError(f"{name}: a dict {_EXCESS}; this is more, or it contains itself.")
