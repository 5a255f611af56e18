"""The table that a write aims at, and the tables around it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyspark.sql import DataFrame

from enforcer.audit.auditor import Auditor, Child, Outcome
from enforcer.audit.business import Subject
from enforcer.contract.model import Contract
from enforcer.errors import ContractError, Fault, suggest
from enforcer.formats.loading import Contracts
from enforcer.reporting.alerts import Alerts
from enforcer.rules.compiler import key_mismatch
from enforcer.rules.ddl import Location
from enforcer.rules.model import ReferenceRule, RuleSet, current_rows
from enforcer.rules.record import signature
from enforcer.storage.locks import locked
from enforcer.storage.opening import open_table
from enforcer.storage.schemas import filled, row_from_json
from enforcer.storage.version import Layout, StoredTable, Version
from enforcer.storage.workspace import Workspace
from enforcer.writing.applied_contracts import read_applied_contract
from enforcer.writing.children import (
    ChildEntry,
    compile_applied_references,
    is_registered,
    list_child_entries,
    register_child,
)
from enforcer.writing.history import History

Progress = Callable[[str], None]


def no_progress(step: str) -> None:
    pass


def _no_neighbour(name: str) -> Location:
    raise AssertionError(f"a table of our own refers to no other, such as {name}")


@dataclass(frozen=True)
class Target:
    rules: RuleSet
    location: Location
    contracts: Contracts = field(default_factory=lambda: Contracts([]))
    locate: Callable[[str], Location] = field(default_factory=lambda: _no_neighbour)  # finds another table
    progress: Progress = field(default_factory=lambda: no_progress)
    keeps_history: bool = False
    alerts: Alerts | None = None
    is_companion: bool = False  # a table of ours beside a user's, which has no such tables itself

    @cached_property
    def parents(self) -> Mapping[str, Location]:
        """The other tables that it refers to."""
        names = (rule.parent for rule in self.rules.references if rule.parent != self.rules.contract.name)
        return {name: self.locate(name) for name in names}

    @cached_property
    def children(self) -> Sequence[tuple[RuleSet, Location]]:
        """The other tables that refer to it."""
        name = self.rules.contract.name
        return [
            (other, self.locate(other.contract.name))
            for other in self.contracts
            if other.contract.name != name and any(rule.parent == name for rule in other.references)
        ]


@dataclass(frozen=True)
class View:
    """A version of the table and of each of its neighbours."""

    table: Version
    parents: Mapping[str, Version]
    children: Sequence[tuple[RuleSet, Version]]  # with their foreign keys to the table

    def has_the_neighbours_of(self, earlier: View) -> bool:
        """Whether every parent row is still there, and no child row is new."""
        grown = (version.only_grew_since(earlier.parents[name]) for name, version in self.parents.items())
        return all(grown) and self._list_child_versions() == earlier._list_child_versions()

    def _list_child_versions(self) -> list[tuple[str, int | None]]:
        return [(version.table.root, version.number) for _, version in self.children]


class Tables:
    """The open tables of one call. Children matter only to a write that removes rows."""

    def __init__(self, work: Workspace, target: Target, *, with_children: bool = False) -> None:
        self.work, self.target, self._with_children = work, target, with_children
        self.own = open_table(work, target.location)
        self._parents = {name: open_table(work, location) for name, location in target.parents.items()}
        self.history = History(work, target.location)

    def look(self) -> View:
        parents = self.pin_parents()
        for rule in self.target.rules.references:
            if rule.parent in parents:
                self._require_parent(rule, parents[rule.parent].layout)
        version = self.own.pin()
        while self._with_children:
            entries = list(list_child_entries(version))
            if not (children := self._pin_children(entries)):
                break
            # The table itself is pinned last, just before a commit. A child that it has gained by then counts too.
            version = self.own.pin()
            if entries == list(list_child_entries(version)):
                return View(version, parents, children)
        return View(version, parents, [])

    def _pin_children(self, entries: Sequence[ChildEntry]) -> list[tuple[RuleSet, Version]]:
        """Return the existing children that the table records or the job has loaded."""
        contract = self.target.rules.contract
        tables: dict[str, StoredTable] = {}
        parent_names, loaded = defaultdict[str, set[str]](set), dict[str, RuleSet]()
        loaded_entries = [(ChildEntry(location, contract.name), rules) for rules, location in self.target.children]
        for entry, rules in [*((entry, None) for entry in entries), *loaded_entries]:
            table = open_table(self.work, entry.location)
            tables[table.root] = table
            parent_names[table.root].add(entry.parent_name.lower())
            if rules:
                loaded[table.root] = rules
        children = []
        for root, table in tables.items():
            version, names = table.pin(), parent_names[root]
            if version.layout is None or root == self.own.root:
                continue
            applied = [compile_applied_references(version.layout, name, contract) for name in sorted(names)]
            children += [(rules, version) for rules in applied if rules]
            # A loaded contract may have a foreign key that has not been applied yet.
            if (rules := loaded.get(root)) and not (
                any(applied) and version.layout.record.is_newer_than(rules.contract.version)
            ):
                recorded = {signature(rule) for each in applied if each for rule in each.references}
                unapplied = tuple(rule for rule in rules.references if signature(rule) not in recorded)
                children.append((replace(rules, rules=unapplied), version))
        return children

    def list_unregistered_parents(self, parents: Mapping[str, Version]) -> list[str]:
        """Return the names of the existing `parents` that do not record the table as their child."""
        existing = {name: version for name, version in parents.items() if version.layout}
        return [
            name
            for name, version in existing.items()
            if not is_registered(ChildEntry(self.own.location, name), version)
        ]

    def register_in_parents(self, parents: Mapping[str, Version]) -> tuple[list[str], list[str]]:
        """Record the table in the `parents` that lack it. Return the names of those that took it, and of the others."""
        names = self.list_unregistered_parents(parents)
        registered = [name for name in names if register_child(ChildEntry(self.own.location, name), parents[name])]
        return registered, [name for name in names if name not in registered]

    def pin_parents(self) -> dict[str, Version]:
        return {name: table.pin() for name, table in self._parents.items()}

    def _require_parent(self, rule: ReferenceRule, layout: Layout | None) -> None:
        target, reason = self.target, None
        if layout:
            reason = key_mismatch(target.rules.contract.row_type, rule.key, layout.row_type, rule.to)
        elif rule.parent not in target.contracts:
            hint = suggest(rule.parent, target.contracts.names)
            reason = f"it has no contract, and there is no table at {target.parents[rule.parent]}.{hint}"
        if reason:
            raise ContractError(Fault(f'{rule.name} cannot refer to "{rule.parent}": {reason}', rule.place))

    def auditor(self, view: View) -> Auditor:
        own = self.target.rules
        referring = [(own, None), *view.children]
        children = [
            Child(rules, rule, version)
            for rules, version in referring
            for rule in rules.references
            if rule.parent == own.contract.name and self._with_children
            # A child's table may predate its reference.
            if not (version and version.layout) or all(name.lower() in version.layout.fields for name in rule.columns)
        ]
        return Auditor(self.work, own, view.parents, children)

    def subject(self, outcome: Outcome, rows: int | None = None) -> Subject:
        """What the audits see of a write of so many rows."""
        current, incoming = self.target.rules.current or "true", outcome.incoming

        def result() -> DataFrame:
            frame = self.typed(incoming.frame)
            return (frame.unionByName(self.typed(kept.frame)) if (kept := outcome.kept(None)) else frame).where(current)

        batch = self.typed(incoming.frame if outcome.offered is None else outcome.offered).where(current)
        earlier = self.history.earlier if self.target.keeps_history else lambda rule: None
        return Subject(batch, incoming.count if rows is None else rows, result, result, self._other, earlier)

    def typed(self, frame: DataFrame, contract: Contract | None = None) -> DataFrame:
        """With the contract's columns and no others."""
        given, wanted = row_from_json(frame.schema.jsonValue()), (contract or self.target.rules.contract).row_type
        return frame.selectExpr(*filled(wanted, given))

    def _other(self, name: str) -> DataFrame:
        target = self.target
        rules = next((each for each in target.contracts if each.contract.name == name), None)
        table = open_table(self.work, target.locate(name))
        version = table.pin()
        if version.layout:
            frame = rows.frame if (rows := version.rows()) else table.read(self.work.spark, version.number)
        elif rules and not rules.contract.is_open:
            frame = self.typed(self.work.spark.range(0).drop("id"), rules.contract)
        else:
            hint = "" if rules else suggest(name, target.contracts.names)
            raise ContractError(f"An audit reads {{{name}}}, but there is no table at {table.location}.{hint}")
        contract = read_applied_contract(version.layout) or (rules.contract if rules else None)
        return frame.where(current) if contract and (current := current_rows(contract)) else frame

    def locked(self) -> AbstractContextManager[None]:
        """A child holds its parents' locks too, so no parent row goes while it commits."""
        return locked(self.own.root, [table.root for table in self._parents.values()])
