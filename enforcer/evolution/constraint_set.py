"""Checks implication and satisfiability for a set of constraints."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from enforcer.evolution.constraints import Constraint
from enforcer.evolution.ranges import Predicate, ValueRange


class ConstraintSet:
    """Constraints that are all assumed to be satisfied."""

    def __init__(self, constraints: Iterable[Constraint]) -> None:
        self._constraints_by_key: dict[Hashable, list[Constraint]] = {}
        for constraint in constraints:
            for index_key in _get_index_keys(constraint):
                self._constraints_by_key.setdefault(index_key, []).append(constraint)

    def implies(self, target: Constraint) -> bool:
        """Return True if data that satisfies this set provably satisfies `target`."""
        related = [
            constraint
            for index_key in _get_index_keys(target)
            for constraint in self._constraints_by_key.get(index_key, ())
            if _covers(constraint, target)
        ]
        if isinstance(target.predicate, Predicate):
            strict = [constraint for constraint in related if not constraint.tolerance]
            # Two rules with a tolerance may tolerate different rows, so they cannot be combined.
            groups = [strict, *([*strict, constraint] for constraint in related if constraint.tolerance)]
            if not target.admits_nan:
                groups = [
                    group for group in groups if not group or not all(constraint.admits_nan for constraint in group)
                ]
            return any(_build_range(group, target).implies(target.predicate) for group in groups)
        return any(_get_members(constraint) <= _get_members(target) for constraint in related)

    def find_contradictions(self) -> Iterator[list[Constraint]]:
        """Yield a minimal unsatisfiable subset for each field or metric that has no valid value."""
        for related in self._constraints_by_key.values():
            limits = [constraint for constraint in related if isinstance(constraint.predicate, Predicate)]
            for where in dict.fromkeys(constraint.where for constraint in limits):
                applicable = [constraint for constraint in limits if constraint.where <= where]
                if _build_range(applicable, applicable[0]).is_empty:
                    yield _minimize_contradiction(applicable)
                    break


def _minimize_contradiction(constraints: list[Constraint]) -> list[Constraint]:
    """Drop redundant constraints, warnings first, so that a contradiction among enforced rules is an error."""
    for candidate in sorted(constraints, key=lambda constraint: constraint.is_enforced):
        remaining = [constraint for constraint in constraints if constraint is not candidate]
        if _build_range(remaining, candidate).is_empty:
            constraints = remaining
    return constraints


def _build_range(constraints: Sequence[Constraint], prototype: Constraint) -> ValueRange:
    return ValueRange(
        prototype.type,
        (constraint.predicate for constraint in constraints if isinstance(constraint.predicate, Predicate)),
    )


def _get_members(constraint: Constraint) -> frozenset[Hashable]:
    """Return the columns of a key or the alternatives of a check. A constraint on a subset of them implies it."""
    for members in (constraint.subject, constraint.predicate):
        if isinstance(members, frozenset):
            return members
    return frozenset()


def _get_index_keys(constraint: Constraint) -> list[Hashable]:
    """Return the index keys of `constraint`. Only constraints that share a key can imply each other."""
    subject = None if constraint.kind == "unique" else constraint.subject
    return [(constraint.kind, subject, member) for member in _get_members(constraint) or [None]]


def _covers(premise: Constraint, target: Constraint) -> bool:
    """Return True if `premise` applies to all rows that `target` does, and tolerates no more violations."""
    # A metric or query of all rows implies nothing about a subset of them.
    if premise.kind in ("metric", "audit") and premise.where != target.where:
        return False
    if not premise.where <= target.where:
        return False
    premise_tolerance, target_tolerance = premise.tolerance, target.tolerance
    if premise_tolerance is None or target_tolerance is None:
        return premise_tolerance is None
    has_same_base = not premise_tolerance.is_share or premise.where == target.where
    return (
        has_same_base
        and premise_tolerance.is_share == target_tolerance.is_share
        and premise_tolerance.amount <= target_tolerance.amount
    )
