"""The errors that callers catch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING
lazy from difflib import get_close_matches

if TYPE_CHECKING:
    from enforcer.reporting.report import Report


@dataclass(frozen=True, order=True)
class Place:
    """Where something was declared."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Fault:
    """One mistake in a contract or a configuration."""

    message: str
    place: Place | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class EnforcerError(Exception):
    """The base of every error raised by the enforcer."""


class ContractError(EnforcerError):
    """A faulty contract, configuration or argument. `faults` holds every mistake found."""

    def __init__(self, *faults: Fault | str) -> None:
        unique = dict.fromkeys(Fault(fault) if isinstance(fault, str) else fault for fault in faults)
        self.faults = tuple(sorted(unique, key=lambda fault: fault.place or Place("", 0)))
        super().__init__(*self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class ContractViolation(EnforcerError):
    """The data breaks the contract and nothing was written. `report` lists every broken rule."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class SourceError(EnforcerError):
    """The input cannot be read."""


class CommitConflict(EnforcerError):
    """Other writers kept getting in first. Nothing was written."""


class CommitUnknown(EnforcerError):
    """The commit may or may not have happened. The message says how to find out."""


def exit_status(error: Exception) -> int:
    """Of the command line."""
    return 2 if isinstance(error, ContractError | SourceError) else 3


def find_nearest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice of which `word` is probably a misspelling."""
    by_lower = {choice.lower(): choice for choice in choices}
    prefixes = [choice for choice in by_lower if len(choice) > 2 and word.lower().startswith(choice)]
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7) or prefixes
    return by_lower[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest valid spelling or else all of them."""
    names = list({choice.lower(): choice for choice in choices}.values())
    if nearest := find_nearest(word, names):
        return f' Did you mean "{nearest}"?'
    return f" Known: {', '.join(names)}." if 0 < len(names) <= 25 else ""
