"""Settles a write's arguments, with the configuration for what is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from enforcer.config import ON_VIOLATION, TableConfig
from enforcer.errors import ContractError
from enforcer.rules.model import RuleSet
from enforcer.sources.options import Options
from enforcer.storage.version import BatchId
from enforcer.writing.loop import Terms
from enforcer.writing.modes.append import Append
from enforcer.writing.modes.merge import Merge
from enforcer.writing.sorting import Allowance


class Choices(TypedDict, total=False):
    """What every write takes by keyword."""

    options: Options | None  # how to read files
    duplicates: str | None  # "drop_identical" keeps one of rows that are the same
    max_share: float | None  # in quarantine mode, a larger share of bad rows refuses the batch
    min_rows: int | None  # if it has at least so many rows


@dataclass(frozen=True)
class Call:
    config: TableConfig
    choices: Choices
    on_violation: str | None = None
    batch_id: str | None = None

    def __post_init__(self) -> None:
        if unknown := self.choices.keys() - Choices.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument '{unknown.pop()}'")

    @property
    def duplicates(self) -> str:
        return self.choices.get("duplicates") or self.config.duplicates

    @property
    def terms(self) -> Terms:
        config, on_violation = self.config, self.on_violation or self.config.on_violation
        if on_violation not in ON_VIOLATION:
            raise ContractError(f'on_violation cannot be "{on_violation}". Write {" or ".join(ON_VIOLATION)}.')
        if self.batch_id == "":
            raise ContractError("batch_id is empty. Give each batch an id of its own, or none.")
        share, rows = self.choices.get("max_share"), self.choices.get("min_rows")
        if share is not None and not (isinstance(share, int | float) and 0 <= share <= 1):
            raise ContractError(f"max_share is a number from 0 to 1, such as 0.05, and not {share!r}.")
        allowance = Allowance(config.max_share if share is None else share, config.min_rows if rows is None else rows)
        batch_id = None if self.batch_id is None else BatchId.named(str(self.batch_id))
        return Terms(allowance if on_violation == "quarantine" else None, batch_id)

    def append(self, rules: RuleSet) -> Append:
        return Append(rules, self.duplicates)

    def merge(self, rules: RuleSet, sequence_by: str | Sequence[str] | None, delete_when: str | None) -> Merge:
        sequence_by = self.config.sequence_by if sequence_by is None else sequence_by
        return Merge(
            rules, self.duplicates, True, sequence_by, self.config.delete_when if delete_when is None else delete_when
        )
