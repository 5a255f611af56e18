"""Takes a batch as far as it can go without a commit: judged against one view, and staged where possible."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from enforcer.audit.business import Business, Verdict
from enforcer.audit.keyed import Finding
from enforcer.contract.model import Contract
from enforcer.reporting.report import Violation
from enforcer.rules.ddl import needs_column_mapping
from enforcer.rules.model import AuditRule, EnforcedBy, MetricRule, RowRule, Rule
from enforcer.rules.quoting import identifier
from enforcer.sources.batch import Batch
from enforcer.storage.commands import Merging
from enforcer.storage.failures import SPARK_ERRORS, Refused
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.rewriting import can_rewrite, stage_merge
from enforcer.storage.rows import Rows
from enforcer.storage.staging import Staging
from enforcer.storage.version import Layout
from enforcer.writing import fit
from enforcer.writing.modes.base import Mode, Plan
from enforcer.writing.modes.delete import DeleteWhere
from enforcer.writing.proof import prove_in_delta, prove_in_spark
from enforcer.writing.target import Tables, View


@dataclass(frozen=True)
class Prepared:
    """A batch that may be committed on the view that it was judged against."""

    view: View
    plan: Plan
    columns: Sequence[str]
    rows_read: int
    violations: list[Violation]
    staging: Staging | None = None  # without one, a command publishes the plan
    rows_superseded: int = 0  # before the mode saw them
    invalid_rows: Rows | None = None  # for the quarantine


class Rejected(Exception):
    def __init__(self, violations: list[Violation], rows_read: int, reason: str | None = None) -> None:
        self.violations, self.rows_read, self.reason = violations, rows_read, reason


def has_errors(violations: Sequence[Violation]) -> bool:
    return any(violation.severity == "error" for violation in violations)


def violations_of(findings: Sequence[Finding]) -> list[Violation]:
    return [finding.violation for finding in findings]


def _can_create_with_rows(contract: Contract) -> bool:
    """Delta refuses data files in a commit that turns column mapping on for a table with a change feed."""
    layout = Layout({}, (), contract.properties)
    maps_columns = needs_column_mapping(contract) or layout.maps_columns
    return not (maps_columns and layout.has_change_feed)


class Preparer(ABC):
    """Evaluates its input once, however often it is asked to prepare."""

    def __init__(self, tables: Tables, mode: Mode, batch: Batch, audits: Sequence[AuditRule]) -> None:
        self.audits, self.verdict = audits, Verdict()  # the latest
        self.tables, self.mode, self.work = tables, mode, tables.work
        self.rules, self.contract, self.progress = mode.rules, mode.rules.contract, tables.target.progress
        self.given = batch
        self.batch = batch  # with the stored table's columns
        self.table_rules: list[RowRule] = []
        self.is_contended = False  # a commit has met a conflict
        self._layout: Layout | bool | None = False

    @abstractmethod
    def prepare(self, view: View) -> Prepared:
        """Raises Rejected."""

    @abstractmethod
    def fix(self, view: View) -> None:
        """Evaluates the input, which may take long, so that `prepare` can run under a lock."""

    def stages(self, view: View) -> bool:
        layout = view.table.layout
        if not isinstance(view.table, JvmVersion):
            return False
        if layout is None:
            return _can_create_with_rows(self.contract)
        if not self.mode.replaces_by_key:
            return True
        # Delta's commands can mark rows as deleted, and its DELETE can drop whole files unread.
        copies_less = layout.is_on("delta.enableDeletionVectors") or (
            isinstance(self.mode, DeleteWhere) and not view.children
        )
        return can_rewrite(layout) and (self.is_contended or not copies_less)

    def _adapt(self, view: View) -> bool:
        """Takes up the table's columns and constraints. Says whether they are new."""
        layout, location = view.table.layout, self.tables.target.location
        if layout == self._layout:
            return False
        self.mode.validate_for_table(self.work, layout)
        self.rules = fit.as_bound(self.mode.rules, layout)
        self._layout, self.table_rules = layout, self.rules.rows
        if layout:
            fit.require_fit(self.rules, layout, location)
            self.table_rules += fit.foreign_rules(self.rules, layout, location)
        else:
            self._prove_in_spark()
        self._take(self.given)
        return True

    def _take(self, batch: Batch) -> None:
        self.given = batch
        self.batch = batch.completed(self.contract, self._layout if isinstance(self._layout, Layout) else None)

    def _materialize(self) -> None:
        source = replace(self.given.source, repeatable=True)
        self._take(replace(self.given, frame=self.work.materialize(self.given.frame), source=source))

    def _row_rules(self) -> list[RowRule]:
        return self.mode.row_rules(self.batch, list(filter(self.batch.can_evaluate, self.table_rules)))

    def _set_rules(self) -> list[Rule]:
        """Those that are judged on the rows as they would be stored."""
        later = self.mode.later_rules(self.batch, self.table_rules)
        return list(filter(self.batch.can_evaluate, [*later, *self.rules.set_rules]))

    def _mismatches(self, rows_read: int) -> list[Violation]:
        return [Violation.of(rule, rows_read) for rule in self.batch.mismatches]

    def _measure(self, frame: DataFrame) -> Rows:
        keyed = (name for rule in (*self.rules.keys, *self.rules.references) for name in rule.columns)
        with self.work.sized_for(0):
            return Rows.measured(frame, keyed)

    def _distinct(self, rows: Rows) -> Rows:
        """One of each set of rows that the mode takes for the same."""
        if (sameness := self.mode.sameness(self.batch)) is None:
            return rows
        marked = rows.frame.selectExpr("*", f"{sameness} AS _enforcer_same")
        marked = marked.selectExpr(
            "*", "row_number() OVER (PARTITION BY _enforcer_same ORDER BY 0 + 0) AS _enforcer_copy"
        )
        with self.work.sized_for(rows.count):
            frame = self.work.materialize(marked.where("_enforcer_copy = 1").drop("_enforcer_same", "_enforcer_copy"))
            return replace(rows, frame=frame, count=frame.count(), per_task=rows.count)

    def _audit(self, view: View, plan: Plan, rules: Sequence[Rule], rows_read: int) -> list[Finding]:
        self.progress("auditing")
        auditor = self.tables.auditor(view)
        try:
            with self.work.sized_for(0):
                found = auditor.of_rows(plan.decided, plan.rules) if plan.decided else []
            return found + auditor.findings(rules, plan.outcome, rows_read) + auditor.of_removals(plan.outcome)
        except SPARK_ERRORS:
            self._prove_in_spark()
            raise

    def _evaluate_audits(self, plan: Plan, rows_read: int) -> list[Finding]:
        """By the contract's audits."""
        if not self.audits:
            return []
        unusable = self.batch.unusable
        audits = [
            rule
            for rule in self.audits
            if not (unusable & set(rule.columns) if isinstance(rule, MetricRule) else unusable)
        ]
        self.verdict = Business(self.work, self.contract, self.tables.subject(plan.outcome, rows_read)).judge(audits)
        return self.verdict.findings

    def _new_staging(self, view: View) -> Staging:
        assert isinstance(view.table, JvmVersion)
        staging = Staging(view.table)
        if view.table.layout is None:
            staging.transaction.create(self.rules, self.rules.checks)
        return staging

    def _stage(self, view: View, frame: DataFrame) -> Staging:
        """Raises Refused."""
        self.progress("staging")
        staging = self._new_staging(view)
        try:
            staging.write(frame)
        except Refused:
            staging.discard()
            raise
        except SPARK_ERRORS:
            self._prove_new_checks(view)
            raise
        if not staging.transaction.files:
            self._prove_new_checks(view)  # otherwise the batch itself has proved them
        return staging

    def _staged(self, prepared: Prepared) -> Prepared:
        """With the rows that passed in staged files, unless a command is to publish them."""
        view, plan = prepared.view, prepared.plan
        if not self.stages(view):
            return prepared
        if isinstance(view.table, JvmVersion) and view.table.layout and self.mode.replaces_by_key:
            self.progress("staging")
            merging = plan.merging or Merging.deleting(self.work.spark, str(plan.replaces))
            return replace(prepared, staging=stage_merge(view.table, merging, self.batch.columns))
        staging = self._stage(view, plan.outcome.incoming.frame.selectExpr(*map(identifier, self.batch.columns)))
        # An identity column has values only now.
        unjudged = [rule for rule in self._audited() if not self.batch.can_evaluate(rule)]
        written = replace(plan.outcome, incoming=staging.transaction.rows())
        violations = prepared.violations + violations_of(found := self.tables.auditor(view).findings(unjudged, written))
        if has_errors(violations_of(found)):
            raise Rejected(violations, prepared.rows_read)
        return replace(prepared, staging=staging, violations=violations)

    def _audited(self) -> list[Rule]:
        return [rule for rule in self.rules.rules if rule.enforced_by is EnforcedBy.AUDIT]

    def _prove_in_spark(self) -> None:
        prove_in_spark(self.work.spark, self.contract.row_type, self.rules.rows)

    def _prove_new_checks(self, view: View) -> None:
        if isinstance(view.table, JvmVersion) and view.table.layout is None:
            prove_in_delta(
                view.table, self.rules.checks, lambda transaction, some: transaction.create(self.rules, some)
            )

    def caught(self, refused: Refused, violations: list[Violation]) -> list[Violation]:
        """The violations, with what stopped the write: an input that changes may not show it again."""
        rule = fit.rule_behind(refused, [*self.batch.conversions, *self.table_rules])
        shown = any(found.rule == rule.name for found in violations) or (not rule.columns and has_errors(violations))
        return violations if shown else [Violation.of(rule, 1), *violations]
