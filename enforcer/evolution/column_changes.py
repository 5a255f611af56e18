"""Compares the columns of two versions of a contract, including nested fields."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from enforcer.contract.model import Contract, Field
from enforcer.contract.paths import Path, show_path
from enforcer.contract.types import ANY, DataType, Scalar, widens, without_lengths
from enforcer.evolution.changes import Breaks, Change, describe_change
from enforcer.evolution.deprecation import find_removal_error
from enforcer.evolution.matching import Renames, apply_renames, index_fields


class ColumnDiff:
    """The fields of both versions, keyed by their new, case-folded paths."""

    def __init__(self, old: Contract, new: Contract, renames: Renames) -> None:
        self.old, self.new = old, new
        self.old_fields = {apply_renames(path, renames): field for path, field in index_fields(old).items()}
        self.new_fields = index_fields(new)
        self.added = self.new_fields.keys() - self.old_fields.keys()
        self.removed = self.old_fields.keys() - self.new_fields.keys()
        self.common = {
            path: (self.old_fields[path], field) for path, field in self.new_fields.items() if path in self.old_fields
        }

    def get_common_types(self) -> dict[Path, DataType]:
        """Return each field's wider type. Limits are compared in it, so that a type change is not reported twice."""
        return {path: _get_wider_type(old.type, new.type) for path, (old, new) in self.common.items()}

    def find_changes(self, today: date) -> Iterator[Change]:
        for path, field in self.old_fields.items():
            if path in self.removed and self._is_independent(path):
                subject = f"column {show_path(field.path)}"
                deprecations = [self.old_fields[path[:length]].deprecated for length in range(1, len(path) + 1)]
                blocking_reason = find_removal_error(subject, deprecations, today)
                yield Change(
                    "removed",
                    f"{subject} is removed",
                    Breaks.READERS,
                    frozenset([path]),
                    field.place,
                    blocking_reason=blocking_reason,
                )
        for path, field in self.new_fields.items():
            if self._is_independent(path):
                field_changes = (
                    self._compare_fields(*self.common[path])
                    if path in self.common
                    else [self._describe_addition(field)]
                )
                yield from (replace(change, paths=frozenset([path]), place=field.place) for change in field_changes)

    def _is_independent(self, path: Path) -> bool:
        """Return False if an ancestor of `path` was added, removed or retyped: that change includes `path`."""
        ancestors = (self.common.get(path[:length]) for length in range(1, len(path)))
        return all(pair and pair[0].type.name == pair[1].type.name for pair in ancestors)

    def _describe_addition(self, field: Field) -> Change:
        is_required = field.path in self.new.required
        nullability = "required" if is_required else "optional"
        message = f"{nullability} column {show_path(field.path)} is added, as {field.type}"
        if is_required and self.new.enforced:
            return Change("added", message, Breaks.WRITERS)
        return Change("added", message)

    def _compare_fields(self, old: Field, new: Field) -> Iterator[Change]:
        name = show_path(new.path)
        if str(old.path[-1]).lower() != str(new.path[-1]).lower():
            yield Change("renamed", f"column {show_path(old.path)} is renamed to {name}", Breaks.READERS)
        if kind := _classify_type_change(old.type, new.type):
            # Under "types: strict" a writer's narrower type is rejected.
            widening_breaks = Breaks.WRITERS if self.new.types == "strict" else Breaks.NONE
            breaks = {"widened": widening_breaks, "typed": Breaks.WRITERS}.get(kind, Breaks.READERS)
            yield Change(kind, f"column {name} is {kind} from {old.type} to {new.type}", breaks)
        if (old.unit or None) != (new.unit or None):
            message = describe_change(f"the unit of {name}", old.unit, new.unit)
            yield Change("unit", message, Breaks.READERS if old.unit else Breaks.NONE)
        if old.pii != new.pii:
            yield Change("pii", f"column {name} is {'now' if new.pii else 'no longer'} marked pii")
        if old.deprecated != new.deprecated:
            yield Change(
                "deprecated", describe_change(f"the deprecation date of {name}", old.deprecated, new.deprecated)
            )
        if (old.description or "").split() != (new.description or "").split():
            yield Change("description", f"the description of {name} is changed")


def _classify_type_change(old: DataType, new: DataType) -> str | None:
    if not isinstance(old, Scalar) or not isinstance(new, Scalar):
        if old.name == new.name:
            return None  # the nested fields are compared separately
    elif without_lengths(old) == without_lengths(new):
        return None  # a length is compared as a rule
    elif widens(old, new):
        return "widened"
    elif widens(new, old):
        return "narrowed"
    return "typed" if old == ANY else "retyped"


def _get_wider_type(old: DataType, new: DataType) -> DataType:
    kind = _classify_type_change(old, new)
    if kind == "narrowed" or new == ANY:
        return old
    return ANY if kind == "retyped" else new
