"""Judges a batch as a whole: any error refuses it."""

from collections.abc import Sequence

from enforcer.audit.auditor import Outcome, no_rows
from enforcer.reporting.report import Violation
from enforcer.rules.model import EnforcedBy
from enforcer.storage.failures import Refused
from enforcer.storage.rows import Rows
from enforcer.storage.staging import Staging
from enforcer.writing.preparing import Prepared, Preparer, Rejected, has_errors, violations_of
from enforcer.writing.target import View


class AllOrNothing(Preparer):
    _staging: Staging | None = None
    _input_warnings: Sequence[Violation] = ()

    def fix(self, view: View) -> None:
        self._adapt(view)
        self._materialize()

    def prepare(self, view: View) -> Prepared:
        is_sound = all(rule.severity != "error" for rule in self.batch.mismatches)
        if is_sound and self.mode.publishes_as_given and self.stages(view):
            return self._stage_then_audit(view)
        if is_sound and not self.given.source.repeatable:
            self.fix(view)
        prepared = self.diagnose(view)
        if has_errors(prepared.violations):
            raise Rejected(prepared.violations, prepared.rows_read)
        return self._staged(prepared)

    def check(self, view: View) -> Prepared:
        """Like `diagnose`, and it evaluates the columns that no rule reads too, as a write would."""
        if self.given.source.repeatable and all(rule.severity != "error" for rule in self.batch.mismatches):
            self.given.frame.write.format("noop").mode("append").save()
        return self.diagnose(view)

    def diagnose(self, view: View) -> Prepared:
        """Finds every violation without Delta's help."""
        self._adapt(view)
        if not self.given.source.repeatable:
            self._materialize()
        rows = self._measure(self.batch.frame)
        found = self.tables.auditor(view).findings(self._row_rules(), Outcome(rows, no_rows))
        pool = self._distinct(rows)
        plan = self.mode.plan(self.work, self.batch, pool, view.table)
        # A merge may evaluate a rule both on its changes and on the rows that they result in.
        reported = {finding.rule.name for finding in found}
        found += [
            finding
            for finding in self._audit(view, plan, self._set_rules(), rows.count)
            if finding.rule.name not in reported
        ]
        found += self._evaluate_audits(plan, rows.count)
        violations = self._mismatches(rows.count) + violations_of(found)
        return Prepared(view, plan, self.batch.columns, rows.count, violations, rows_superseded=rows.count - pool.count)

    def _stage_then_audit(self, view: View) -> Prepared:
        """The batch is written once, and Delta checks what it can on the way."""
        staging, layout = self._staging, view.table.layout
        if staging:
            self._take(self.given.holding(staging.transaction.rows().frame))
        # Only the transaction that numbered the rows records the highest number.
        renumber = (
            staging and layout and layout.has_identity and staging.transaction.version.number != view.table.number
        )
        if self._adapt(view) or renumber or not staging:
            staging = self._staging = self._stage_or_diagnose(view)
        rows = staging.transaction.rows()
        plan = self.mode.plan(self.work, self.batch, rows, view.table)
        row_rules = self.mode.row_rules(self.batch.holding(rows.frame), self.rules.rows)
        audited = [rule for rule in row_rules if rule.enforced_by is EnforcedBy.AUDIT]
        found = self._audit(view, plan, [*audited, *self.rules.set_rules], rows.count)
        found += self._evaluate_audits(plan, rows.count)
        violations = [*self._mismatches(rows.count), *self._input_warnings, *violations_of(found)]
        if has_errors(violations):
            raise Rejected(violations, rows.count)
        return Prepared(view, plan, self.batch.columns, rows.count, violations, staging)

    def _stage_or_diagnose(self, view: View) -> Staging:
        batch, pii = self.batch, self.contract.pii_columns
        # We stop first at a failed conversion, and at a value that Delta's error would quote.
        quoted = (EnforcedBy.CHECK, EnforcedBy.LENGTH)
        private = [rule for rule in self.table_rules if rule.enforced_by in quoted and pii & set(rule.columns)]
        # And at a text on which Delta's own check would overflow the stack.
        guarded = [
            rule
            for rule in self.table_rules
            if rule.original_predicate and rule.enforced_by in quoted and rule not in private
        ]
        guards = [*batch.conversions, *batch.excusing(filter(batch.can_evaluate, [*private, *guarded]))]
        if lenient := [rule for rule in guards if rule.severity == "warn"]:
            self._materialize()
            found = self.tables.auditor(view).of_rows(Rows(self.batch.frame, 1, 1), lenient)
            self._input_warnings = violations_of(found)
        try:
            return self._stage(view, self.batch.guarded([rule for rule in guards if rule not in lenient]))
        except Refused as stop:
            refused = stop
        self.progress("finding every violation")
        diagnosis = self.diagnose(view)
        raise Rejected(self.caught(refused, diagnosis.violations), diagnosis.rows_read)
