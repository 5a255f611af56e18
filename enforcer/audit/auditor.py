"""Runs all the audits of one write, side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame

from enforcer.audit import keys
from enforcer.audit.keyed import (
    COPIES,
    Finding,
    join_keys,
    key_finding,
    key_spans,
    keys_of,
)
from enforcer.audit.references import counted, orphans
from enforcer.audit.rows import row_violations
from enforcer.audit.validity import find_overlapping_versions
from enforcer.contract.paths import Path, resolve
from enforcer.contract.types import Scalar
from enforcer.rules.model import KeyRule, ReferenceRule, RowRule, Rule, RuleSet, ValidityRule
from enforcer.rules.quoting import all_of, literal
from enforcer.storage.rows import BROADCAST_ROWS, Rows, Sought, Spans
from enforcer.storage.version import Version
from enforcer.storage.workspace import Workspace

Stored = Callable[[Spans | None], Rows | None]


def no_rows(spans: Spans | None) -> None:
    return None


@dataclass(frozen=True)
class Outcome:
    """The table as a write would leave it."""

    incoming: Rows
    kept: Stored  # the stored rows that stay
    removed: Stored = no_rows
    settled_key: tuple[Path, ...] = ()  # a key that the mode itself keeps unique
    offered: DataFrame | None = None  # the batch without its deletes, where not all of that is incoming


@dataclass(frozen=True)
class Child:
    """A reference to the table that is written."""

    rules: RuleSet
    rule: ReferenceRule
    version: Version | None  # None if the table refers to itself


def _current(rows: Rows | None, *conditions: str | None) -> list[Rows]:
    """In a table with history, keys and references concern only the current rows."""
    return [] if rows is None else [rows.where(all_of(filter(None, conditions))) if any(conditions) else rows]


@dataclass(frozen=True)
class Auditor:
    work: Workspace
    rules: RuleSet
    parents: Mapping[str, Version]  # without the table itself
    children: Sequence[Child] = ()
    holder: str = "this batch"  # of the incoming rows

    def findings(self, rules: Sequence[Rule], outcome: Outcome, total: int | None = None) -> list[Finding]:
        """What the incoming rows break of these rules. A tolerated share is one of them, or of `total`."""
        if not outcome.incoming.count:
            return []
        (incoming,) = _current(outcome.incoming, self.rules.current)
        row_rules = [rule for rule in rules if isinstance(rule, RowRule)]
        tasks = [partial(self.of_rows, outcome.incoming, row_rules)] if row_rules else []
        shuffled = incoming.count
        for rule in rules:
            if isinstance(rule, KeyRule) and rule.key != outcome.settled_key:
                with self.work.sized_for(0):
                    others = _current(outcome.kept(self._sought(rule, incoming)), self.rules.current, rule.where)
                tasks.append(partial(self._key, rule, incoming.where(rule.where) if rule.where else incoming, others))
            elif isinstance(rule, ValidityRule) and rule.key != outcome.settled_key:
                others = _current(outcome.kept(key_spans(outcome.incoming, rule.key, rule.key)))
                tasks.append(partial(self._find_overlaps, rule, outcome.incoming, next(iter(others), None)))
            elif isinstance(rule, ReferenceRule):
                spans = key_spans(incoming, rule.key, rule.to)
                if rule.parent in self.parents:
                    others = _current(self.parents[rule.parent].rows(spans), rule.parent_current)
                else:
                    others = [incoming, *_current(outcome.kept(spans), rule.parent_current)]
                tasks.append(
                    partial(self._reference, rule, incoming.where(rule.where) if rule.where else incoming, others)
                )
            else:
                continue
            if incoming.count > BROADCAST_ROWS:
                shuffled = max(shuffled, incoming.count + sum(rows.count for rows in others))
        with self.work.sized_for(shuffled):
            return [
                finding.tolerating(total or incoming.count) for found in self.work.together(tasks) for finding in found
            ]

    def _sought(self, rule: KeyRule, incoming: Rows) -> Spans:
        contract, spans = self.rules.contract, key_spans(incoming, rule.key, rule.key)
        # The hash of personal data would outlast its deletion. Nested fields can be reordered and renamed.
        is_indexable = not contract.pii_columns & set(rule.columns) and all(
            len(path) == 1 and isinstance(resolve(contract.row_type, path)[1], Scalar) for path in rule.key
        )
        return Sought(spans, rule.key, incoming.frame) if is_indexable and incoming.count <= BROADCAST_ROWS else spans

    def of_rows(self, rows: Rows, rules: Sequence[RowRule]) -> list[Finding]:
        by_name = {rule.name: rule for rule in rules}
        return [Finding(by_name[found.rule], found) for found in row_violations(rows.frame, rules, self.rules.contract)]

    def _key(self, rule: KeyRule, incoming: Rows, stored: list[Rows]) -> list[Finding]:
        offenders = keys.duplicates(rule, incoming, next(iter(stored), None))
        return (
            []
            if offenders is None
            else key_finding(rule, rule.key, offenders, keys.remark(self.holder), self.rules.contract)
        )

    def _find_overlaps(self, rule: ValidityRule, incoming: Rows, stored: Rows | None) -> list[Finding]:
        offenders = find_overlapping_versions(rule, incoming, stored)
        shared = {"name": rule.name, "kind": rule.kind, "columns": rule.columns, "meaning": rule.meaning}
        failing = RowRule(**shared, severity=rule.severity, predicate="false")  # type: ignore[arg-type]
        violations = row_violations(offenders, [failing], self.rules.contract)
        return [Finding(rule, violation, offenders=offenders, matching=rule.columns) for violation in violations]

    def _reference(self, rule: ReferenceRule, incoming: Rows, parents: list[Rows]) -> list[Finding]:
        absent = rule.parent in self.parents and self.parents[rule.parent].layout is None
        remark = f"{rule.parent} has no table yet" if absent else f"not in {rule.parent}"
        offenders = orphans(keys_of(incoming.frame, rule.key), incoming.count, parents, rule.to)
        return key_finding(rule, rule.key, offenders, literal(remark), self.rules.contract)

    def of_removals(self, outcome: Outcome) -> list[Finding]:
        """The children's rows that the write would leave without a parent."""
        children = [child for child in self.children if child.version is None or child.version.layout]
        removed = _current(outcome.removed(None), self.rules.current) if children else []
        return [finding for rows in removed for child in children for finding in self._bereft(child, rows, outcome)]

    def _bereft(self, child: Child, removed: Rows, outcome: Outcome) -> list[Finding]:
        rule, to, current = child.rule, child.rule.to, self.rules.current
        with self.work.sized_for(removed.count):
            gone = orphans(keys_of(removed.frame, to), removed.count, _current(outcome.incoming, current), to)
            gone = self.work.materialize(gone.drop(COPIES))
            if not (count := gone.count()):
                return []
        stored = child.version.rows if child.version else outcome.kept
        findings = []
        for rows in _current(stored(key_spans(removed, to, rule.key)), child.rules.current, rule.where):
            staying = _current(outcome.kept(key_spans(removed, to, to)), current)
            with self.work.sized_for(count if count <= BROADCAST_ROWS else rows.count + removed.count):
                lost = orphans(gone, count, staying, to).drop(COPIES)
                offenders = counted(keys_of(join_keys(rows.frame, rule.key, lost, count, "left_semi"), rule.key))
                name = child.rules.contract.name
                named = replace(rule, name=f"{name}.{rule.name}", columns=tuple(str(path[0]) for path in to))
                # Either side may call the key personal.
                private = child.rules.contract.pii_columns & set(rule.columns)
                contract, key = (child.rules.contract, rule.key) if private else (self.rules.contract, to)
                found = key_finding(named, key, offenders, literal(f"{name} refers to it"), contract)
                whole = stored(None) if found and rule.tolerance else None
                findings += [finding.tolerating(whole.frame.count() if whole else 0) for finding in found]
        return [replace(finding, key=to, of_removed_rows=True) for finding in findings]

    def collides(self, outcome: Outcome, judged: Rows | None, stored: Stored) -> bool:
        """Whether these rows have the key of one that was `judged` or is incoming, or refer to one that goes.

        Rivals keep committing, so this must be quick.
        """
        pairs = [
            (judged if judged and rule.key == outcome.settled_key else outcome.incoming, rule.key, rule.key)
            for rule in self.rules.keys
        ]
        for rule in (child.rule for child in self.children if child.version is None):
            pairs += [(removed, rule.to, rule.key) for removed in filter(None, [outcome.removed(None)])]
        tasks = [
            partial(keys.share_a_key, ours, key, theirs, to)
            for ours, key, to in pairs
            if ours.count and (theirs := stored(key_spans(ours, key, to)))
        ]
        if not tasks:
            return False
        with self.work.sized_for(outcome.incoming.count):
            return any(self.work.together(tasks))
