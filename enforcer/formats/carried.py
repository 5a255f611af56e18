"""Makes export lossless: carries what a format's own constructs cannot say, and puts it back on reading.

The remainder is a fragment of a native contract, which adds to what the constructs say, with two more keys:

    instead:  # a construct that reads back as something slightly different; without `read`, one to pass over
      - {of: {column: id, type: string}, read: {column: id, type: varchar(8)}}
    order:    # a list whose order the constructs lose: columns by name, rules by checksum
      - {checks: [f126a1, 09c3be]}

An `instead` holds only while its construct is unchanged, so that a later edit of the exported file takes effect.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from yaml import Node

from enforcer.contract.documents import Data
from enforcer.contract.model import LIMITS, Contract, Declared
from enforcer.contract.paths import parse_path, resolve, spell_path
from enforcer.contract.types import ANY, Struct, parse_type
from enforcer.formats.dumping import dump
from enforcer.formats.facts import Fact, Slot, as_document, as_node, facts_of, read_fact, read_facts
from enforcer.formats.native import read_native
from enforcer.formats.native_keys import AUDIT_KEYS, TABLE_KEYS
from enforcer.formats.nodes import YamlFile
from enforcer.rules.naming import checksum

_COLUMN_RULES = ("required", "unique", "references", "pii", *LIMITS, "rules", "check")
_LENIENCY = "unusable_rules"  # no other format has a word for it, so there is no edit to give way to


def remainder(
    contract: Contract, approximation: Contract, approximate: Callable[[Contract], Contract] | None = None
) -> Data:
    """What `restore` needs to turn the approximation, as read from a format's own constructs, into the contract.

    `approximate` writes and reads any contract that way. It tells which rule an unlike construct stands for.
    """
    wanted, given = _facts(contract), _facts(approximation)
    missing, surplus = _without(wanted, given), _without(given, wanted)
    pairs = _pairs(surplus, missing)
    if approximate:
        unpaired = [fact for fact in missing if fact.is_listed and fact not in pairs.values()]
        pairs |= _traced(
            [fact for fact in surplus if fact.is_listed and fact not in pairs], unpaired, contract, approximate
        )
    added = [fact for fact in missing if fact not in pairs.values()]
    for old in surplus:
        _substitute(given, old, pairs.get(old))
    reached = _orders(given + added)
    more = {
        _LENIENCY: contract.unusable_rules != approximation.unusable_rules and contract.unusable_rules,
        "instead": [
            {"of": old.as_data()} | ({"read": pairs[old].as_data()} if old in pairs else {}) for old in surplus
        ],
        "order": [Fact(*slot, labels).as_data() for slot, labels in _orders(wanted).items() if labels != reached[slot]],
    }
    return as_document(added) | {key: value for key, value in more.items() if value}


def restore(file: YamlFile, node: Node | None, approximation: Contract) -> Contract:
    """Applies the remainder at `node`. Faults are left in the file's list."""
    carried = file.mapping(node, '"enforcer"', (*TABLE_KEYS, "instead", "order"))
    if node is None or not carried:
        return approximation
    leniency = carried.pop(_LENIENCY, approximation.unusable_rules)
    instead, orders = (file.items(carried.pop(key, None)) for key in ("instead", "order"))
    facts = _facts(approximation)
    for item in instead:
        _apply_instead(file, item, facts)
    facts = list(_in_known_columns(_with_additions(file, facts, list(read_facts(file, carried)))))
    for item in orders:
        if order := read_fact(file, item, 'an entry of "order"'):
            facts = _reordered(facts, order)
    restored = read_native(file, as_node(as_document(facts) | {_LENIENCY: leniency}, node))
    return _with_places(restored, approximation) if restored else approximation


def _facts(contract: Contract) -> list[Fact]:
    return [fact for fact in facts_of(contract) if fact.key != _LENIENCY]


def _without(facts: list[Fact], others: list[Fact]) -> list[Fact]:
    unmatched = Counter(fact.text for fact in others)
    left = []
    for fact in facts:
        unmatched[fact.text] -= 1
        if unmatched[fact.text] < 0:
            left.append(fact)
    return left


def _signs(fact: Fact) -> tuple[object, ...]:
    """What shows that two facts are one thing said in two ways, the surest sign first."""
    if not fact.is_listed:
        return (fact.setting, None, None)
    rule = fact.value
    if not isinstance(rule, dict):
        rule = {"columns" if fact.key == "unique" else "expression": rule}
    body = {key: value for key, value in rule.items() if key not in AUDIT_KEYS}
    subject = [key for key in body if key in LIMITS and fact.column]
    subject += [body[key] for key in ("metric", "column", "columns") if key in body]
    return (
        rule.get("name"),
        (fact.slot, re.sub(r"[\s`'\"()]", "", str(body).lower())),
        (fact.slot, str(subject)) if subject else None,
    )


def _pairs(surplus: list[Fact], missing: list[Fact]) -> dict[Fact, Fact]:
    """Which fact each surplus one stands for. A doubtful pair is not made: editing one would remove the other."""
    pairs: dict[Fact, Fact] = {}
    for signs in zip(*map(_signs, [*surplus, *missing]), strict=True):
        taken = {*pairs, *pairs.values()}
        alike: dict[object, tuple[list[Fact], list[Fact]]] = defaultdict(lambda: ([], []))
        for position, (fact, sign) in enumerate(zip([*surplus, *missing], signs, strict=True)):
            if sign is not None and fact not in taken:
                alike[sign][position >= len(surplus)].append(fact)
        pairs |= {old[0]: new[0] for old, new in alike.values() if len(old) == len(new) == 1}
    return pairs


def _traced(
    surplus: list[Fact], missing: list[Fact], contract: Contract, approximate: Callable[[Contract], Contract]
) -> dict[Fact, Fact]:
    """Pairs each rule with the surplus construct that it yields when it is written alone."""
    first = next((spell_path(column.path) for column in contract.columns), None)  # a contract needs one
    frame = {
        fact: [] if fact.column in (None, first) else re.findall(r"\w+", str(fact.column).lower())
        for fact in facts_of(contract)
        if fact.key in ("name", "type", "timezone", "extra_columns", _LENIENCY)
    }

    def written(*rules: Fact) -> set[str]:
        # With every column each time, a wide table would take quadratic time.
        said = " ".join(f"{rule.column} {rule.value}" for rule in rules).lower()
        needed = [fact for fact, words in frame.items() if all(word in said for word in words)]
        file = YamlFile.of_text(dump([as_document([*needed, *rules])]), contract.name)
        alone = read_native(file, file.documents[0])
        return {fact.text for fact in facts_of(approximate(alone))} if alone else set()

    pairs: dict[Fact, Fact] = {}
    regardless = written() if surplus and missing else set()
    for new in missing:
        if free := [old for old in surplus if old not in pairs and old.text not in regardless]:
            yielded = written(new)
            pairs |= dict.fromkeys([old for old in free if old.text in yielded][:1], new)
    return pairs


def _substitute(facts: list[Fact], old: Fact, new: Fact | None) -> None:
    position = next((position for position, fact in enumerate(facts) if fact.text == old.text), None)
    if position is not None:
        facts[position : position + 1] = [new] if new else []


def _apply_instead(file: YamlFile, node: Node, facts: list[Fact]) -> None:
    given = file.mapping(node, 'an entry of "instead"', ("of", "read"))
    old, new = (read_fact(file, given[key], f'"{key}"') if key in given else None for key in ("of", "read"))
    if old:
        _substitute(facts, old, new)
    elif "of" not in given:
        file.fault(node, 'an entry of "instead" needs "of".')


def _with_additions(file: YamlFile, facts: list[Fact], additions: list[Fact]) -> list[Fact]:
    """A setting that the constructs have gained since the export wins."""
    settings = {fact.setting: fact for fact in facts if fact.setting}
    for fact in additions:
        rival = settings.get(fact.setting) if fact.setting else None
        if rival and fact.node and fact.key in ("primary_key", "snapshot") and rival.text != fact.text:
            file.fault(fact.node, f'"{fact.key}" differs from the one declared outside "enforcer". Remove one of them.')
    return facts + [fact for fact in additions if fact.setting not in settings]


def _in_known_columns(facts: list[Fact]) -> Iterator[Fact]:
    """The rules of a column that is gone are listed, since it may only have been renamed."""
    types = {fact.column: str(fact.value) for fact in facts if fact.key == "type" and fact.column}
    for fact in facts:
        if fact.column is None or fact.column in types or _is_nested_in(types, fact.column):
            yield fact
        elif fact.key in _COLUMN_RULES:
            said = ", ".join(fact.value) if fact.key == "rules" and isinstance(fact.value, dict) else fact.key
            entry = {"reason": f'"{said}" of column "{fact.column}", which is no longer declared'}
            yield Fact(None, "unenforced", entry, fact.node and as_node(entry, fact.node))


def _is_nested_in(types: dict[str, str], name: str) -> bool:
    with suppress(ValueError):
        path = parse_path(name)
        for column, type_ in types.items():
            if name.startswith(column) and parse_path(column) == path[:1] and type_ != ANY.name:
                return bool(resolve(Struct(((str(path[0]), parse_type(type_)),)), path))
    return False


def _label(fact: Fact) -> tuple[Slot, str] | None:
    """The list in which a fact's position matters, and what it is called there."""
    if fact.key == "type":
        return (None, "columns"), str(fact.column)
    return (fact.slot, checksum(fact.text)) if fact.is_listed else None


def _orders(facts: list[Fact]) -> dict[Slot, list[str]]:
    def rank(fact: Fact) -> int:  # as the model sorts limits
        return next(LIMITS.index(key) for key in fact.value if key in LIMITS) if fact.key == "rules" else 0

    orders = defaultdict(list)
    for slot, label in filter(None, map(_label, sorted(facts, key=rank))):
        orders[slot].append(label)
    return orders


def _reordered(facts: list[Fact], order: Fact) -> list[Fact]:
    """What the order does not name comes last."""
    ranks: dict[object, list[int]] = defaultdict(list)
    for rank, name in enumerate(order.value if isinstance(order.value, list) else ()):
        ranks[order.slot, str(name)].append(rank)
    return sorted(facts, key=lambda fact: free.pop(0) if (free := ranks.get(_label(fact))) else len(facts) * 2)


def _with_places(contract: Contract, approximation: Contract) -> Contract:
    """What the constructs declare stays at their lines."""

    def placed[Rule: Declared](rules: tuple[Rule, ...], originals: tuple[Rule, ...]) -> tuple[Rule, ...]:
        same = {original: original for original in originals}
        return tuple(same.get(rule, rule) for rule in rules)

    originals = {field.path: field for field in approximation.fields}
    fields = tuple(
        replace(
            field, limits=placed(field.limits, old.limits), checks=placed(field.checks, old.checks), place=old.place
        )
        if (old := originals.get(field.path))
        else field
        for field in contract.fields
    )
    lists: Data = {
        name: placed(getattr(contract, name), getattr(approximation, name))
        for name in ("unique", "references", "checks", "audits", "unenforced")
    }
    key = approximation.primary_key if approximation.primary_key == contract.primary_key else contract.primary_key
    return replace(contract, fields=fields, primary_key=key, place=approximation.place, **lists)
