"""Rules: what a contract compiles to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from enforcer.contract.model import IS_DELETED, VALID_TO, Contract, Metric, Scope, Severity, Tolerance
from enforcer.contract.paths import Path
from enforcer.errors import Place
from enforcer.rules.metrics import Measure
from enforcer.rules.naming import checksum

Kind = Literal["schema", "type", "not_null", "check", "unique", "foreign_key", "exclusion", "audit"]


class EnforcedBy(StrEnum):
    NOT_NULL = "Delta NOT NULL"
    LENGTH = "Delta VARCHAR"
    CHECK = "Delta CHECK"
    AUDIT = "audit"
    SCHEMA = "schema"
    PENDING = "on first use"  # in an open contract, until the types are known
    NOBODY = "not enforced"


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    kind: Kind
    columns: tuple[str, ...]  # the top-level columns that it reads
    meaning: str  # for people
    severity: Severity = "error"
    enforced_by: EnforcedBy = EnforcedBy.AUDIT
    tolerance: Tolerance | None = None
    note: str | None = None  # why Delta does not enforce it
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class RowRule(Rule):
    """Judges each row alone. The CHECK constraint and the audit compile from the same declaration."""

    predicate: str  # true for a good row, false for a bad one, never NULL
    shows: Mapping[str, str] = field(default_factory=dict)  # SQL for sample values, if not the columns
    is_rejected_by_delta: bool = False  # whether `predicate` itself would be an invalid CHECK constraint
    constraint: str | None = None  # if so, its equivalent in ConstraintDialect, where there is one
    original_predicate: str | None = None  # in the plain Dialect, if `predicate` is in GuardedDialect

    @property
    def unguarded_predicate(self) -> str:
        return self.original_predicate or self.predicate

    @property
    def constraint_sql(self) -> str:
        """The text of the CHECK constraint that enforces this rule."""
        return self.constraint or self.unguarded_predicate


@dataclass(frozen=True, kw_only=True)
class SetRule(Rule):
    """Judges rows by other rows."""

    where: str | None = None  # SQL for those that it concerns, never NULL


@dataclass(frozen=True, kw_only=True)
class KeyRule(SetRule):
    key: tuple[Path, ...]


@dataclass(frozen=True, kw_only=True)
class ValidityRule(SetRule):
    """The versions of a key in a snapshot table have disjoint ranges from VALID_FROM to VALID_TO."""

    key: tuple[Path, ...]


@dataclass(frozen=True, kw_only=True)
class ReferenceRule(SetRule):
    key: tuple[Path, ...]
    parent: str
    to: tuple[Path, ...]
    parent_current: str | None = None  # which of the parent's rows count


@dataclass(frozen=True, kw_only=True)
class AuditRule(SetRule):
    scope: Scope

    @property
    def reads_the_table(self) -> bool:
        return self.scope != "batch"


@dataclass(frozen=True, kw_only=True)
class MetricRule(AuditRule):
    declared: Metric
    measure: Measure
    bounds: Mapping[str, str]  # SQL literals, by key

    @property
    def needs_history(self) -> bool:
        return self.declared.metric == "row_count_ratio"

    @property
    def baseline(self) -> str:
        """Names its counts in the history. Those of other rows or groups are not to be compared."""
        counted = self.declared.scope or "batch", self.declared.where, self.declared.group_by
        return f"{self.name}:{checksum(repr(counted))}"


@dataclass(frozen=True, kw_only=True)
class QueryRule(AuditRule):
    sql: str
    placeholders: tuple[str, ...]
    others: tuple[str, ...]  # the tables among them, other than its own
    private: frozenset[str]  # the names of result columns that hold personal data
    public: frozenset[str] | None  # if it computes with such data, the only names that are known not to

    @property
    def reads_the_table(self) -> bool:
        return len(self.placeholders) > len(self.others) + ("batch" in self.placeholders)


@dataclass(frozen=True, kw_only=True)
class ValidatorRule(AuditRule):
    path: str
    function: Callable[[Any], Any] | None = None  # until it is imported


def current_rows(contract: Contract) -> str | None:
    """In a table with history, SQL for the rows that keys and references concern."""
    history = contract.snapshot
    if history is None:
        return None
    return f"{VALID_TO} IS NULL" + f" AND NOT {IS_DELETED}" * (IS_DELETED in history.columns)


@dataclass(frozen=True)
class RuleSet:
    """A compiled contract."""

    contract: Contract
    rules: tuple[Rule, ...]
    # Of the tables that it reads and that do not lie beside it: `Location.to_reference`, by lower-cased name.
    locations: Mapping[str, str] = field(default_factory=dict)

    @property
    def current(self) -> str | None:
        return current_rows(self.contract)

    @property
    def rows(self) -> list[RowRule]:
        return [rule for rule in self.rules if isinstance(rule, RowRule)]

    @property
    def keys(self) -> list[KeyRule]:
        return [rule for rule in self.rules if isinstance(rule, KeyRule)]

    @property
    def references(self) -> list[ReferenceRule]:
        return [rule for rule in self.rules if isinstance(rule, ReferenceRule)]

    @property
    def set_rules(self) -> list[SetRule]:
        """The rules that compare a row with other rows."""
        return [*self.keys, *(rule for rule in self.rules if isinstance(rule, ValidityRule)), *self.references]

    @property
    def audits(self) -> list[AuditRule]:
        return [rule for rule in self.rules if isinstance(rule, AuditRule)]

    @property
    def audited_against(self) -> list[str]:
        """The other tables that its SQL audits read."""
        return list(dict.fromkeys(name for rule in self.rules if isinstance(rule, QueryRule) for name in rule.others))

    @property
    def checks(self) -> list[RowRule]:
        """The rules that are installed as CHECK constraints."""
        return [rule for rule in self.rows if rule.enforced_by is EnforcedBy.CHECK]

    def without_references(self) -> RuleSet:
        return replace(self, rules=tuple(rule for rule in self.rules if rule.kind != "foreign_key"))

    @property
    def unenforced(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.enforced_by is EnforcedBy.NOBODY]
