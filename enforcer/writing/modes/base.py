"""What every mode provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, ClassVar

from pyspark.sql import DataFrame

from enforcer.audit.auditor import Outcome
from enforcer.config import DUPLICATES
from enforcer.contract.model import Contract, Field
from enforcer.errors import ContractError
from enforcer.rules.model import RowRule, RuleSet
from enforcer.rules.quoting import identifier, literal, names_read
from enforcer.sources.batch import Batch
from enforcer.sources.source import Source
from enforcer.storage.commands import Merging
from enforcer.storage.rows import Rows
from enforcer.storage.version import Layout, Version
from enforcer.storage.workspace import Workspace
from enforcer.writing.modes.filters import RowFilter
from enforcer.writing.sequences import SequenceStore


@dataclass(frozen=True)
class Plan:
    """What a mode would do to one version of the table."""

    outcome: Outcome
    replaces: str | None = None  # a predicate on the stored rows that go, where that says it all
    merging: Merging | None = None  # otherwise, changes by key
    only_removes: bool = False
    decided: Rows | None = None  # the batch's rows with what the mode found out about them
    rules: Sequence[RowRule] = ()  # on `decided`
    counts: Mapping[str, int] = field(default_factory=dict)  # of the Report, where not all rows are written
    region: RowFilter | None = None  # of an overwrite
    sequences: SequenceStore | None = None  # of a sequenced merge: the entries that it was decided by
    sequence_entries: DataFrame | None = None  # and those that it adds


@dataclass(frozen=True)
class Mode(ABC):
    rules: RuleSet
    duplicates: str = "refuse"
    allow_empty: bool = True  # whether a batch with no rows may go ahead

    name: ClassVar[str]
    removes: ClassVar[bool] = True  # so children must be looked at
    replaces_by_key: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.duplicates not in DUPLICATES:
            raise ContractError(f'duplicates cannot be "{self.duplicates}". Write {" or ".join(DUPLICATES)}.')

    @abstractmethod
    def plan(self, work: Workspace, batch: Batch, pool: Rows, stored: Version) -> Plan:
        """`pool` holds the batch's rows that are still in the running."""

    @property
    def publishes_as_given(self) -> bool:
        """Whether rows can be staged before anything is known about them."""
        return not self.replaces_by_key and self.duplicates == "refuse"

    @property
    def optional(self) -> Collection[str]:
        """Required columns that a batch may lack."""
        return self.computed

    @property
    def computed(self) -> Collection[str]:
        """Columns that the mode fills itself."""
        return ()

    @property
    def is_ordered(self) -> bool:
        """Whether a stored row tells how new it is."""
        return False

    def validate_for_table(self, work: Workspace, layout: Layout | None) -> None:
        """Raise ContractError if the arguments do not suit the stored table."""
        return

    @property
    def finds_absent_keys(self) -> bool:
        """Whether it means something that a key is not in the batch."""
        return False

    @property
    def control_names(self) -> Sequence[str]:
        """Columns that steer the write and are not stored."""
        return ()

    def for_source(self, source: Source) -> Mode:
        """The mode, now that the types of its control columns are known."""
        return self

    @property
    def controls(self) -> Sequence[Field]:
        return ()

    def row_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        """The rules that each of the batch's rows must meet by itself."""
        return [*batch.conversions, *batch.excusing(rules)]

    def later_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        """The rules that only the rows as they would be stored can be judged by."""
        return []

    def sameness(self, batch: Batch) -> str | None:
        """SQL that is equal for rows of which one is enough; None if each row counts."""
        return fingerprint(batch.columns) if self.duplicates == "drop_identical" else None

    def spec(self) -> dict[str, Any]:
        """What the quarantine must remember to replay a row."""
        return {"mode": self.name, "duplicates": self.duplicates}

    def _require_key(self) -> None:
        contract, keys = self.rules.contract, self.rules.keys
        if not (contract.primary_key and keys and keys[0].key == contract.primary_key.columns):
            lacking = "none that can be enforced" if contract.primary_key else "none"
            raise ContractError(f"{self.name} finds rows by their primary key, and {contract.name} has {lacking}.")


def concealed(condition: str, contract: Contract) -> str | None:
    """If a condition may quote personal data, SQL for all that it reads."""
    named = map(contract.row_type.find, names_read(condition))
    columns = {found[0] for found in named if found}
    return fingerprint(columns) if columns & contract.pii_columns else None


def now() -> str:
    return f"TIMESTAMP_LTZ '{datetime.now(UTC)}'"


def fingerprint(columns: Iterable[str]) -> str:
    """SQL that is equal for equal rows, maps included. A column added later, and so NULL, leaves it as it was."""
    return hash_values({name: identifier(name) for name in columns})


def hash_values(sql_by_name: Mapping[str, str]) -> str:
    """Like `fingerprint`, for any expressions."""
    members = ", ".join(f"{literal(name.lower())}, {sql_by_name[name]}" for name in sorted(sql_by_name, key=str.lower))
    micros = "yyyy-MM-dd HH:mm:ss.SSSSSS"
    options = f"'timestampFormat', '{micros}', 'timestampNTZFormat', '{micros}', "
    options += "'timeZone', 'UTC', 'ignoreNullFields', 'true'"
    return f"sha2(to_json(named_struct({members}), map({options})), 256)" if members else "''"


def staying(rows: Rows | None, replaces: str) -> Rows | None:
    return rows and rows.where(f"NOT coalesce({replaces}, false)")


def with_count(rows: Rows, frame: DataFrame, count: int) -> Rows:
    return replace(rows, frame=frame, count=count)
