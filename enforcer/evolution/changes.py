"""Result types of a contract diff."""

from dataclasses import dataclass
from enum import Flag

from enforcer.contract.consumers import Consumer
from enforcer.contract.paths import Path
from enforcer.errors import Place


class Breaks(Flag):
    """The clients of a table for which a change is breaking."""

    NONE = 0
    READERS = 1
    WRITERS = 2
    BOTH = 3

    @property
    def sides(self) -> list[str]:
        return [name for name, side in (("readers", Breaks.READERS), ("writers", Breaks.WRITERS)) if side in self]


@dataclass(frozen=True)
class Change:
    kind: str  # such as removed, widened, tightened, or the key of a setting
    message: str
    breaks: Breaks = Breaks.NONE
    paths: frozenset[Path] = frozenset()  # case-folded new paths; empty for a table-level change
    place: Place | None = None
    hurts: tuple[Consumer, ...] = ()
    blocking_reason: str | None = None  # why the change is not allowed even with a new major version


@dataclass(frozen=True)
class TableDiff:
    table: str
    old_version: str | None
    new_version: str | None
    changes: tuple[Change, ...]
    problems: tuple[str, ...] = ()  # why the changes are not allowed

    @property
    def is_breaking(self) -> bool:
        return any(change.breaks for change in self.changes)


def describe_change(subject: str, old: object, new: object) -> str:
    """Format the change of `subject` from `old` to `new`, where a falsy value means unset."""
    if not new:
        return f"{subject} is no longer {old}"
    if not old:
        return f"{subject} is now {new}"
    return f"{subject} was {old} and is now {new}"
