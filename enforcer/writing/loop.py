"""The one way to a commit: prepare, then commit or look again."""

import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from enforcer.audit.auditor import Outcome, no_rows
from enforcer.contract.model import Contract, Field
from enforcer.contract.types import STRING
from enforcer.errors import ContractViolation, SourceError
from enforcer.reporting.report import Report, Status, Violation, errors_first
from enforcer.reporting.text import describe_unenforced
from enforcer.rules.model import AuditRule, MetricRule
from enforcer.rules.quoting import identifier
from enforcer.sources.alignment import align
from enforcer.sources.batch import Batch
from enforcer.sources.source import Source
from enforcer.storage.commands import Command
from enforcer.storage.commits import Stamp, find_batch
from enforcer.storage.failures import Conflict, Refused
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.version import BatchId, Version
from enforcer.storage.workspace import DELTA, Workspace
from enforcer.writing.all_or_nothing import AllOrNothing
from enforcer.writing.children import describe_unregistered, register_children_again
from enforcer.writing.modes.append import Append
from enforcer.writing.modes.base import Mode, concealed
from enforcer.writing.preparing import Prepared, Preparer, Rejected, violations_of
from enforcer.writing.quarantine.recovery import HAS_ENTRIES, read_backlog
from enforcer.writing.quarantine.replayed_rows import ReplayedRows
from enforcer.writing.quarantine.store import Quarantine
from enforcer.writing.retries import attempts
from enforcer.writing.sequences import SequenceStore
from enforcer.writing.sorting import Allowance, Sorter
from enforcer.writing.target import Tables, Target, View

OpenSource = Callable[[Contract], Source]
EMPTY_BATCH = "the batch is empty"


@dataclass(frozen=True)
class Terms:
    """The choices that every mode shares."""

    allowance: Allowance | None = None  # with one, bad rows are quarantined
    batch_id: BatchId | None = None
    skip_empty: bool = False
    replayed: ReplayedRows | None = None
    attributes: Mapping[str, object] = field(default_factory=dict)  # for the commit's metadata


def given(source: Source) -> OpenSource:
    return lambda contract: source


def quarantine_of(tables: Tables) -> Quarantine:
    """It is written by this same loop."""
    return Quarantine(tables, partial(append_to_companion, tables.work))


def append_to_companion(
    work: Workspace, target: Target, frame: DataFrame, attributes: Mapping[str, object] | None = None
) -> int | None:
    """Append `frame` to a quarantine, history or sequence table, and return the committed version."""
    write = Write(work, target, Append(target.rules), Terms(attributes=attributes or {}))
    return write.run(given(Source(frame, repeatable=True))).version


def _add_audit_result(report: Report, preparer: Preparer) -> Report:
    result = preparer.verdict
    failure = next((finding.failure for finding in result.findings if finding.failure), None)
    return replace(
        report, notes=[*report.notes, *result.notes], baselines=result.counts, reason=failure or report.reason
    )


class Write:
    """One call's way from a source to a report."""

    def __init__(self, work: Workspace, target: Target, mode: Mode, terms: Terms | None = None) -> None:
        self.work, self.target, self.mode, self.terms = work, target, mode, terms or Terms()
        self.contract = target.rules.contract
        self.tables = Tables(work, target, with_children=mode.removes)
        self.quarantine = quarantine_of(self.tables)
        note = work.spark.conf.get(DELTA + "commitInfo.userMetadata", None)
        self.stamp = Stamp(self.contract.version, self.terms.batch_id, note, attributes=self.terms.attributes)
        self.view = self.tables.look()
        self._judged: Version | None = None  # the version that a committed batch was audited against
        self._read_only_parents: list[str] | None = None  # known once the table has tried to register in its parents

    def check(self, open_source: OpenSource) -> Report:
        batch = self._align(open_source)
        preparer = AllOrNothing(self.tables, self.mode, batch, self._audits())
        diagnosis = preparer.check(self.view)
        return _add_audit_result(self._report("checked", diagnosis.violations, rows_read=diagnosis.rows_read), preparer)

    def run(self, open_source: OpenSource) -> Report:
        """Raises ContractViolation."""
        if skipped := self._skipped():
            return skipped
        self._register_restored_children()
        batch, allowance = self._align(open_source), self.terms.allowance
        preparer = (
            Sorter(self.tables, self.mode, batch, self._audits(), allowance)
            if allowance
            else AllOrNothing(self.tables, self.mode, batch, self._audits())
        )
        # Parquet would build a dictionary of a key's values, only to find that none repeats.
        keys = (rule.columns[0] for rule in self.target.rules.keys if len(rule.key) == 1)
        try:
            with self.work.settings({f"parquet.enable.dictionary#{name}": "false" for name in keys}):
                report = self._publish(preparer)
                if self._judged:
                    self._judged.index_keys()
                return _add_audit_result(report, preparer) if report.status == "committed" else report
        except Rejected as rejected:
            if (
                self.terms.skip_empty
                and not rejected.rows_read
                and all(each.kind == "audit" for each in rejected.violations)
            ):
                return self._report("skipped", reason=EMPTY_BATCH)
            report = self._report("refused", rejected.violations, rows_read=rejected.rows_read, reason=rejected.reason)
        except Refused as refused:  # by a constraint that could not be judged beforehand
            report = self._report("refused", preparer.caught(refused, []))
        raise ContractViolation(_add_audit_result(report, preparer))

    def _audits(self) -> list[AuditRule]:
        """A delete has no batch to judge, and a replay's few rows are not one to be measured."""
        return [
            rule
            for rule in self.target.rules.audits
            if rule.scope == "result"
            or (
                rule.scope == "batch"
                and self.mode.name != "delete"
                and not (self.terms.replayed and isinstance(rule, MetricRule))
            )
        ]

    def _align(self, open_source: OpenSource) -> Batch:
        contract, layout, mode = self.contract, self.view.table.layout, self.mode
        automatic = {*mode.computed, *(filter(layout.must_fill, layout.fields) if layout else ())}
        readable = [field for field in contract.fields if field.column.lower() not in automatic]
        source = open_source(
            replace(contract, fields=(*readable, *(Field((name,), STRING) for name in mode.control_names)))
        )
        self.mode = mode.for_source(source)
        return align(source, contract, layout, self.mode.controls, self.mode.optional)

    def _publish(self, preparer: Preparer) -> Report:
        # Staged files outlast other writers' commits. A command's audit does not, so it waits for the lock.
        prepared = self._prepare(preparer) if preparer.stages(self.view) else None
        if prepared is None:
            preparer.fix(self.view)
        self.target.progress("committing")
        recorded, holds_on = None, self.view
        with self.tables.locked():
            for _ in attempts(self.target.location):
                self.view = self.tables.look()
                if skipped := self._skipped():
                    return skipped
                if prepared is None or not self._still_holds(prepared, holds_on):
                    prepared = self._prepare(preparer)
                holds_on = self.view
                if idle := self._idle(prepared):
                    return idle
                if self._register_in_parents():
                    continue
                if prepared.staging is None and self.view.table.layout is None:
                    Command(self.view.table, self.stamp).create(self.target.rules)
                    continue
                if recorded is not prepared or (prepared.plan.only_removes and self.quarantine.changed_since_marking()):
                    recorded = self._record(prepared, preparer)
                try:
                    number, counts = self._commit(prepared)
                except Conflict:
                    preparer.is_contended = True
                    prepared = prepared if prepared.staging or not preparer.stages(self.view) else None
                    continue
                except Refused:
                    if self.tables.own.pin().layout == self.view.table.layout:
                        raise
                    continue  # a rival has added a constraint
                self.target.progress("committed")
                self.quarantine.confirm(self.stamp.run, number)
                if prepared.plan.sequences:
                    prepared.plan.sequences.delete_expired_segments()
                self._judged = prepared.view.table
                return self._committed(prepared, number, counts)
        raise AssertionError("attempts() raises when it ends")

    def _register_restored_children(self) -> None:
        """A RESTORE takes the table's properties back too, and with them the children that it has recorded since."""
        if self.target.is_companion:
            return
        restore_versions = read_backlog(self.view.table, self.quarantine.table).restore_versions
        if restore_versions and register_children_again(self.view.table, restore_versions):
            self.view = self.tables.look()

    def _register_in_parents(self) -> bool:
        """Record the table in the parents that lack it, before a row refers to them. Return True if one changed."""
        layout = self.view.table.layout
        # A parent reads the foreign keys from its child's record, and one in format 1 does not contain them.
        if self._read_only_parents is not None or (layout and not layout.record.contract):
            return False
        registered, self._read_only_parents = self.tables.register_in_parents(self.view.parents)
        return bool(registered)

    def _prepare(self, preparer: Preparer) -> Prepared:
        prepared, version = preparer.prepare(self.view), self.view.table
        replaces = None if prepared.plan.only_removes else prepared.plan.replaces
        if replaces and prepared.staging and isinstance(version, JvmVersion) and version.layout:
            prepared.staging.replace(version, replaces, prepared.columns)
        return prepared

    def _report(self, status: Status, violations: Sequence[Violation] = (), **more: Any) -> Report:
        report = Report(
            self.contract.name,
            status,
            self.view.table.number,
            violations=errors_first(violations),
            unenforced=[describe_unenforced(rule) for rule in self.target.rules.unenforced],
            batch_id=self.stamp.batch.text if self.stamp.batch else None,
        )
        return replace(report, **more)

    def _skipped(self) -> Report | None:
        if self.terms.batch_id is None:
            return None
        status = find_batch(self.terms.batch_id, self.view.table)
        self.stamp = replace(self.stamp, batch=status.batch)
        if not status.is_committed:
            return None
        self.quarantine.recover()  # the first commit's writer may have died just after it
        return self._report("skipped", version=status.version)

    def _idle(self, prepared: Prepared) -> Report | None:
        if prepared.plan.only_removes and self.view.table.layout is None:
            return self._report("skipped", reason="there is no table yet")
        if not prepared.rows_read and self.terms.skip_empty:
            return self._report("skipped", reason=EMPTY_BATCH)
        if not prepared.rows_read and not self.mode.allow_empty:
            hint = "To allow that, pass allow_empty=True, or --allow-empty."
            raise SourceError(f"The batch is empty, so this {self.mode.name} would only remove rows. {hint}")
        return None

    def _still_holds(self, prepared: Prepared, earlier: View) -> bool:
        """Whether the verdict stands, judged by what has been committed since it last did."""
        now, then, judged = self.view.table, earlier.table, prepared.view
        if now.layout != then.layout or not self.view.has_the_neighbours_of(earlier):
            return False
        if now.number == then.number:
            return True
        if now.layout and now.layout.has_identity:
            return False
        plan, staging = prepared.plan, prepared.staging
        if plan.sequences and SequenceStore(now).segments != plan.sequences.segments:
            return False
        if not judged.table.reads and not plan.replaces:
            return True
        if not (staging and isinstance(now, JvmVersion) and isinstance(then, JvmVersion) and now.only_grew_since(then)):
            return False
        has_grown = bool(now.files_added_since(then))
        if has_grown and any(rule.reads_the_table for rule in self._audits()):
            return False
        if not has_grown or (plan.replaces == "true" and not plan.only_removes):
            return staging.follow(now, then)
        added = partial(now.added_since, then)
        if self.mode.finds_absent_keys or (plan.replaces and (rows := added()) and rows.has(plan.replaces)):
            return False
        return not self.tables.auditor(self.view).collides(plan.outcome, plan.decided, added) and staging.follow(
            now, then
        )

    def _record(self, prepared: Prepared, preparer: Preparer) -> Prepared:
        """Does all that must precede this verdict's commit. A new id voids what an earlier verdict recorded."""
        self.stamp = replace(self.stamp, run=uuid.uuid4().hex)
        attributes = dict(self.terms.attributes)
        if not self.target.is_companion:
            source = preparer.batch.source.name
            attributes |= self.quarantine.write(
                self.stamp, self.view.table, self.mode, prepared, source, self.terms.replayed
            )
            if sequences := prepared.plan.sequences:
                attributes |= sequences.write_entries(
                    prepared.plan.sequence_entries,
                    self.quarantine.find_oldest_sequenced_time,
                    partial(append_to_companion, self.work),
                )
        self.stamp = replace(self.stamp, attributes=attributes)
        if attributes.get(HAS_ENTRIES):
            self.target.progress("quarantined")
        return prepared

    def _commit(self, prepared: Prepared) -> tuple[int, dict[str, int]]:
        plan, version, pii_columns = prepared.plan, self.view.table, self.contract.pii_columns
        counts = {"rows_deleted": version.count_rows(plan.region.sql)} if plan.region else {}
        if prepared.staging and isinstance(version, JvmVersion):
            is_blind = not prepared.view.table.reads and plan.replaces is None
            deleted = prepared.staging.transaction.merge_metrics.get("numTargetRowsDeleted", 0)
            number = prepared.staging.commit(version, self.stamp, pii_columns, blind=is_blind)
            return number, {"rows_deleted": deleted} if plan.only_removes else counts
        command = Command(prepared.view.table, self.stamp, pii_columns)
        identity = concealed(plan.replaces, self.contract) if plan.replaces else None
        if plan.merging:
            number = command.merge(plan.merging, prepared.columns)
        elif plan.only_removes:
            number = command.delete(str(plan.replaces), identity)
        else:
            rows = plan.outcome.incoming.frame.selectExpr(*map(identifier, prepared.columns))
            number = command.write(rows, plan.replaces, identity)
        return number, {"rows_deleted": command.rows_deleted} if plan.only_removes else counts

    def _committed(self, prepared: Prepared, number: int, counts: dict[str, int]) -> Report:
        plan, lost = prepared.plan, self._lost_races(prepared)
        counts = {"rows_superseded": 0, **plan.counts, **counts}
        counts["rows_superseded"] += prepared.rows_superseded
        return self._report(
            "committed",
            prepared.violations + lost,
            version=number,
            run=self.stamp.run,
            rows_read=prepared.rows_read,
            rows_written=plan.outcome.incoming.count,
            rows_quarantined=prepared.invalid_rows.count if prepared.invalid_rows else 0,
            lost_race=bool(lost),
            rows_discarded=self.quarantine.covered_row_count,
            notes=[describe_unregistered(self.contract.name, parent) for parent in self._read_only_parents or ()],
            **counts,
        )

    def _lost_races(self, prepared: Prepared) -> list[Violation]:
        """A commit covers one table, so a writer outside our locks may have broken a reference meanwhile."""
        if not self.view.parents and not self.view.children:
            return []
        after = self.tables.look()
        if after.has_the_neighbours_of(self.view):
            return []
        auditor, outcome = self.tables.auditor(after), prepared.plan.outcome
        rules = [rule for rule in self.target.rules.references if rule.parent in after.parents]
        found = auditor.findings(rules, Outcome(outcome.incoming, no_rows), prepared.rows_read) + auditor.of_removals(
            outcome
        )
        if lost := [violation for violation in violations_of(found) if violation.severity == "error"]:
            warnings.warn(
                f"{self.contract.name}: committed, but another writer broke a reference meanwhile.", stacklevel=2
            )
        return lost
