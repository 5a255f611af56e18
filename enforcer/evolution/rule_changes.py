"""Compares the rules of two versions: each is loosened or tightened unless the other version implies it."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence

from enforcer.contract.paths import Path, listed
from enforcer.errors import Place
from enforcer.evolution.changes import Breaks, Change, describe_change
from enforcer.evolution.column_changes import ColumnDiff
from enforcer.evolution.constraint_set import ConstraintSet
from enforcer.evolution.constraints import Constraint
from enforcer.evolution.matching import fold_case
from enforcer.evolution.ranges import Predicate

_ConstraintPair = tuple[Constraint | None, Constraint | None]
_CHANGE_KINDS = {Breaks.READERS: "loosened", Breaks.WRITERS: "tightened", Breaks.BOTH: "changed"}
# Keys that pair an added rule with the removed rule it replaces, strongest first. Pairing only affects messages.
_PAIRING_KEYS: tuple[Callable[[Constraint], Hashable], ...] = (
    lambda constraint: (constraint.subject, constraint.predicate),
    lambda constraint: (constraint.subject, constraint.paths, constraint.where, constraint.is_enforced),
    lambda constraint: (constraint.subject, constraint.paths),
    lambda constraint: constraint.is_primary,
    lambda constraint: constraint.name,
    lambda constraint: constraint.paths,
)


def find_rule_changes(
    columns: ColumnDiff, old_constraints: Sequence[Constraint], new_constraints: Sequence[Constraint]
) -> Iterator[Change]:
    """Yield a change for each constraint of one version that the other version does not imply."""
    old_version, new_version = _VersionConstraints(old_constraints), _VersionConstraints(new_constraints)
    removed = [
        constraint
        for constraint in old_constraints
        if constraint not in new_version.constraints and not _is_removed_with_column(constraint, columns)
    ]
    added = [
        constraint
        for constraint in new_constraints
        if constraint not in old_version.constraints and not _is_added_with_column(constraint, columns)
    ]
    # Otherwise the change of "enforced" is reported instead, or neither version enforces any rule.
    are_enforced = columns.old.enforced and columns.new.enforced
    has_primary_key_change = False
    for old, new in _pair_constraints(removed, added):
        is_loosened = old is not None and not new_version.implies(old)
        is_tightened = new is not None and not old_version.implies(new)
        if not is_loosened and not is_tightened:
            continue
        breaks = Breaks.NONE
        if is_loosened and old and old.is_enforced and are_enforced:
            breaks |= Breaks.READERS
        if is_tightened and new and new.is_enforced and are_enforced:
            breaks |= Breaks.WRITERS
        pair = [constraint for constraint in (old, new) if constraint]
        if any(constraint.is_primary for constraint in pair):
            has_primary_key_change = True
            paths = frozenset[Path]()  # the primary key defines row identity, which affects every reader
        else:
            paths = frozenset[Path]().union(*(constraint.paths for constraint in pair))
        location = new.place if new else _find_field_location(paths, columns)
        yield Change(
            _CHANGE_KINDS.get(breaks, "warning"),
            _describe_rule_change(old, new, breaks),
            breaks,
            paths,
            location or columns.new.place,
        )
    if not has_primary_key_change:
        yield from _compare_primary_keys(columns)


def _find_field_location(paths: frozenset[Path], columns: ColumnDiff) -> Place | None:
    for path in sorted(paths, key=str):
        if path in columns.new_fields:
            return columns.new_fields[path].place
    return None


class _VersionConstraints:
    def __init__(self, constraints: Sequence[Constraint]) -> None:
        self.constraints = set(constraints)
        self._enforced = ConstraintSet(constraint for constraint in constraints if constraint.is_enforced)
        self._including_warnings = ConstraintSet(constraints)

    def implies(self, constraint: Constraint) -> bool:
        premises = self._enforced if constraint.is_enforced else self._including_warnings
        return premises.implies(constraint)


def _is_removed_with_column(constraint: Constraint, columns: ColumnDiff) -> bool:
    removed = constraint.paths & columns.removed
    return bool(removed) and (constraint.passes_null or removed == constraint.paths) and not constraint.is_primary


def _is_added_with_column(constraint: Constraint, columns: ColumnDiff) -> bool:
    """Return True if `constraint` is part of adding a column.

    Existing writers leave a new column NULL, which most rules pass. Under "extra_columns: keep" they may already
    write it.
    """
    added = constraint.paths & columns.added
    if constraint.kind == "required" and added:
        (path,) = added
        return path[:-1] in columns.added or columns.new_fields[path].path in columns.new.required
    if not added or columns.old.extra_columns == "keep" or constraint.is_primary:
        return False
    return constraint.passes_null or (constraint.kind == "check" and constraint.subject in columns.added)


def _pair_constraints(removed: list[Constraint], added: list[Constraint]) -> Iterator[_ConstraintPair]:
    for get_pairing_key in _PAIRING_KEYS:
        unpaired: dict[Hashable, deque[Constraint]] = {}
        for constraint in removed:
            if pairing_key := get_pairing_key(constraint):
                unpaired.setdefault((_get_category(constraint), pairing_key), deque()).append(constraint)
        pairs = {
            constraint: matches.popleft()
            for constraint in added
            if (matches := unpaired.get((_get_category(constraint), get_pairing_key(constraint))))
        }
        yield from ((old, new) for new, old in pairs.items())
        paired = set(pairs.values())
        removed = [constraint for constraint in removed if constraint not in paired]
        added = [constraint for constraint in added if constraint not in pairs]
    yield from ((constraint, None) for constraint in removed)
    yield from ((None, constraint) for constraint in added)


def _get_category(constraint: Constraint) -> Hashable:
    if isinstance(constraint.predicate, Predicate):
        return constraint.kind, constraint.predicate.key.removeprefix("exclusive_")
    return constraint.kind, None


def _describe_rule_change(old: Constraint | None, new: Constraint | None, breaks: Breaks) -> str:
    if old and new:
        return f'rule "{old.text}" is {_CHANGE_KINDS.get(breaks, "changed")} to "{new.text}"'
    if old:
        return f'rule "{old.text}" is dropped'
    return f'rule "{new and new.text}" is added'


def _compare_primary_keys(columns: ColumnDiff) -> Iterator[Change]:
    """Yield a change if another key is primary. The rules are equivalent, but a merge matches rows by that key."""
    old, new = (contract.primary_key.columns if contract.primary_key else () for contract in (columns.old, columns.new))
    old_paths = {path for path, field in columns.old_fields.items() if field.path in old}
    new_paths = set(map(fold_case, new)) & columns.new_fields.keys()
    if old_paths != new_paths:
        message = describe_change("the primary key, by which a merge matches rows,", listed(old), listed(new))
        yield Change("primary_key", message, Breaks.WRITERS if old else Breaks.NONE, place=columns.new.place)
