"""The order in which the configured tables are loaded."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from enforcer.config import Config
from enforcer.errors import ContractError, suggest
from enforcer.formats.loading import Contracts
from enforcer.rules.quoting import placeholders

Graph = Mapping[str, Iterable[str]]


def schedule(contracts: Contracts, config: Config, select: Iterable[str] = ()) -> dict[str, list[str]]:
    """The tables that have a source, each after those that it needs, and with those."""
    loaded = {name.lower(): name for name in contracts.names if config.table(name).has_source}
    if not loaded:
        raise ContractError('No table has a "source" in the configuration, so there is nothing to run.')

    def among_loaded(names: Iterable[str], own: str) -> list[str]:
        return list(dict.fromkeys(loaded[name.lower()] for name in names if loaded.get(name.lower(), own) != own))

    needs = {
        name: among_loaded(
            [*(rule.parent for rule in contracts[name].references), *placeholders(config.table(name).sql or "")], name
        )
        for name in loaded.values()
    }
    chosen = _selected(needs, contracts, select)
    after = {name: [other for other in needs[name] if other in chosen] for name in needs if name in chosen}
    needs = {name: list(others) for name, others in after.items()}
    for name in after:
        # What an audit compares with is best loaded first, but two tables may well be audited against each other.
        for other in among_loaded(contracts[name].audited_against, name):
            after[name] += [other] * (other in after and name not in _reached(after, other))
    try:
        return {name: needs[name] for name in TopologicalSorter(after).static_order()}
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise ContractError(f"These tables need each other, so none can be loaded first: {cycle}.") from None


def parents_first(contracts: Contracts, names: Sequence[str]) -> dict[str, list[str]]:
    """Each table after those that it refers to, and with those. A reference that closes a cycle is passed over."""
    needs: dict[str, list[str]] = {name: [] for name in names}
    for name in names:
        for parent in (rule.parent for rule in contracts[name].references):
            needs[name] += [parent] * (parent in needs and name not in _reached(needs, parent))
    return {name: needs[name] for name in TopologicalSorter(needs).static_order()}


def _selected(needs: Graph, contracts: Contracts, select: Iterable[str]) -> set[str]:
    """`+name` adds what a table needs, and `name+` what needs it."""
    words = [word for text in select for word in text.replace(",", " ").split()]
    needed_by = {name: [other for other in needs if name in needs[other]] for name in needs}
    chosen = set() if words else set(needs)
    for word in words:
        name = contracts[word.strip("+")].contract.name
        if name not in needs:
            raise ContractError(f'"{name}" has no "source" in the configuration.{suggest(name, needs)}')
        chosen |= {
            name,
            *(_reached(needs, name) if word[0] == "+" else ()),
            *(_reached(needed_by, name) if word[-1] == "+" else ()),
        }
    return chosen


def _reached(graph: Graph, start: str) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        new = set(graph[pending.pop()]) - found
        found |= new
        pending += new
    return found
