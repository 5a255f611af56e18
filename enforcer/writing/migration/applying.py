"""Carries out a migration, after the stored rows have passed."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from enforcer.audit.auditor import Outcome, no_rows
from enforcer.audit.rows import breaks_any
from enforcer.errors import ContractError, ContractViolation
from enforcer.reporting.plan import Step
from enforcer.reporting.report import Report, Violation
from enforcer.rules.model import EnforcedBy, RuleSet
from enforcer.rules.naming import slug
from enforcer.rules.quoting import identifier
from enforcer.storage.altering import Alter
from enforcer.storage.commands import Command
from enforcer.storage.commits import Stamp, has_commits_of_ours
from enforcer.storage.failures import Conflict
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.rows import Rows
from enforcer.storage.staging import Staging
from enforcer.storage.version import Version
from enforcer.writing.children import describe_unregistered
from enforcer.writing.migration.planning import Migration, in_the_past, plan_of
from enforcer.writing.migration.settings import precedes_the_schema
from enforcer.writing.preparing import violations_of
from enforcer.writing.proof import prove_in_delta, prove_in_spark
from enforcer.writing.retries import attempts
from enforcer.writing.target import Tables, View


def reshaped(rows: Rows, migration: Migration) -> Rows:
    """Stored rows as they will read afterwards."""
    values = migration.reshaping.values
    frame = rows.frame.selectExpr(*(f"{sql} AS {identifier(name)}" for name, sql in values.items()))
    return replace(rows, frame=frame, spans={} if migration.changes else rows.spans)


@dataclass(frozen=True)
class Apply:
    tables: Tables
    validate: bool = True
    allow_breaking: bool = False
    before_altering: Callable[[Migration], None] | None = None

    def run(self) -> Report:
        """Raises ContractViolation."""
        target = self.tables.target
        done: list[str] = []
        prove_in_spark(self.tables.work.spark, target.rules.contract.row_type, target.rules.rows)
        with self.tables.locked():
            for _ in attempts(target.location):
                with suppress(Conflict):
                    return self._attempt(self.tables.look(), done)
        raise AssertionError("attempts() raises when it ends")

    def _attempt(self, view: View, done: list[str]) -> Report:
        """`done` collects the steps, since an attempt that meets a conflict may have made some."""
        rules, version = self.tables.target.rules, view.table
        report = Report(rules.contract.name, "checked", version.number, changes=[])
        if version.layout is None:
            steps = plan_of(rules, version).steps
            notes = self._register_in_parents(view, done)
            _create(rules, version)
            done += map(in_the_past, steps)
        else:
            migration = Migration(rules, version)
            if obstacles := migration.obstacles():
                raise ContractError(*obstacles)
            self._require_allowed(migration.steps(), report)
            report = self._audit(view, migration, report)
            not_valid = [each.rule for each in report.violations if each.severity == "error"]
            report = replace(
                report,
                violations=[replace(each, severity="warn") for each in report.violations],
                notes=[f"{name} is not valid: it binds incoming rows only, until a later apply" for name in not_valid],
            )
            notes = self._register_in_parents(view, done)
            if steps := migration.steps(not_valid, upgrades_format=True):
                if self.before_altering:
                    self.before_altering(migration)
                done += [text for text in map(in_the_past, steps) if text not in done]
                self._alter(migration, not_valid)
        report = replace(report, notes=[*report.notes, *notes])
        return (
            replace(report, status="committed", version=self.tables.own.pin().number, changes=done) if done else report
        )

    def _register_in_parents(self, view: View, done: list[str]) -> list[str]:
        """Return a note for each parent that this job cannot alter."""
        name = self.tables.target.rules.contract.name
        registered, read_only = self.tables.register_in_parents(view.parents)
        done += [f"recorded {name} as a child in {parent}" for parent in registered]
        return [describe_unregistered(name, parent) for parent in read_only]

    def _require_allowed(self, steps: list[Step], report: Report) -> None:
        breaking = [
            Violation(
                f"{slug(step.subject)}_{step.action}", "schema", [], "error", 0, [], EnforcedBy.SCHEMA.value, step.text
            )
            for step in steps
            if step.breaking
        ]
        if breaking and not self.allow_breaking:
            reason = "these steps can break its readers, and need --allow-breaking or allow_breaking=True"
            raise ContractViolation(replace(report, status="refused", violations=breaking, reason=reason))

    def _audit(self, view: View, migration: Migration, report: Report) -> Report:
        if not (unproven := migration.unproven) or (rows := view.table.rows()) is None:
            return report
        self.tables.target.progress("auditing")
        rows = replace(reshaped(rows, migration), count=rows.frame.count())
        found = replace(self.tables.auditor(view), holder="the table").findings(unproven, Outcome(rows, no_rows))
        report = replace(report, violations=violations_of(found), rows_read=rows.count)
        if self.validate and not report.ok:
            advice = "mend the rows, or bind only incoming ones with --no-validate or validate=False"
            raise ContractViolation(replace(report, status="refused", notes=[advice]))
        return report

    def _alter(self, audited: Migration, not_valid: Collection[str]) -> None:
        table, migration = self.tables.own, audited
        self.tables.target.progress("committing")
        # Delta's own command checks its settings, and does what they entail, such as numbering the rows.
        if deltas := {key: value for key, value in audited.properties.items() if precedes_the_schema(key)}:
            Alter(table).properties(deltas)
            migration = Migration(audited.rules, table.pin())
            if (migration.changes, migration.stored.constraints) != (audited.changes, audited.stored.constraints):
                raise Conflict
            now = migration.version
            if audited.unproven and isinstance(now, JvmVersion) and now.data_changed_since(audited.version):
                raise Conflict
        wanted = migration.build_expected_layout(not_valid)
        if wanted != migration.stored and isinstance(migration.version, JvmVersion):
            self._commit(migration, migration.version, not_valid)
        elif wanted != migration.stored:
            Alter(table).layout(migration.stored, wanted, migration.changes)
        if migration.clustering:
            Alter(table).cluster_by(migration.clustering)
        self.tables.target.progress("committed")

    def _commit(self, migration: Migration, version: JvmVersion, not_valid: Collection[str]) -> None:
        """Columns, constraints and the record change together."""
        unproven = migration.unproven
        new_checks = [rule for rule in migration.installable(not_valid) if rule in unproven]
        prove_in_delta(
            version,
            new_checks,
            lambda transaction, some: transaction.alter(migration.build_expected_layout(checks=some)),
        )
        for _ in attempts(self.tables.target.location):
            # What was appended since the audit is judged alone, or a steady writer would never let us in.
            then, version = version, version.table.pin()
            # Keys bind only our own writers, so only their rows need the full audit.
            if not version.only_grew_since(then) or has_commits_of_ours(version.table, (then.number or 0) + 1):
                raise Conflict
            added = version.added_since(then) if new_checks else None
            if added and reshaped(added, migration).has(breaks_any(new_checks)):
                raise Conflict
            staging = Staging(version)
            staging.transaction.alter(migration.build_expected_layout(not_valid))
            with suppress(Conflict):
                staging.commit(version, Stamp(migration.contract.version), blind=False)
                return


def _create(rules: RuleSet, version: Version) -> None:
    stamp = Stamp(rules.contract.version)
    if not isinstance(version, JvmVersion):
        Command(version, stamp).create(rules)
        return
    prove_in_delta(version, rules.checks, lambda transaction, some: transaction.create(rules, some))
    staging = Staging(version)
    staging.transaction.create(rules, rules.checks)
    staging.commit(version, stamp, blind=False)
