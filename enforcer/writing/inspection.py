"""Checks a stored table against its whole contract, and so finds what writers that bypass us have done."""

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.auditor import Outcome, no_rows
from enforcer.audit.business import Business, validated
from enforcer.audit.keyed import join_keys, key_names
from enforcer.audit.metrics import Measurement
from enforcer.contract.model import Severity
from enforcer.errors import ContractError, suggest
from enforcer.reporting.report import Report, Violation, errors_first
from enforcer.reporting.text import describe_unenforced
from enforcer.rules.model import AuditRule, EnforcedBy, MetricRule, QueryRule, RowRule, Rule, SetRule, ValidatorRule
from enforcer.rules.naming import path_slug
from enforcer.storage.rows import Rows
from enforcer.storage.workspace import Workspace
from enforcer.writing import fit
from enforcer.writing.modes.base import fingerprint, staying
from enforcer.writing.modes.filters import compile_filter
from enforcer.writing.preparing import violations_of
from enforcer.writing.target import Tables, Target

_GROW_WITH_THE_ROWS = ("row_count", "distinct_count", "duplicate_share", "sum")


class Inspection:
    def __init__(self, work: Workspace, target: Target, where: str | None) -> None:
        self.work, self.rules, self.contract = work, target.rules, target.rules.contract
        self.tables = Tables(work, target)
        self.view = self.tables.look()
        self.region = (
            None
            if where is None
            else compile_filter(where, "where", self.contract.row_type, self.contract.timezone).sql
        )
        layout = self.view.table.layout
        self.rules = fit.as_bound(self.rules, layout)
        self.gaps = fit.column_gaps(self.contract, layout) if layout else {}

    def _outcome(self) -> Outcome:
        """The rows in question come in, as it were, to a table of the others."""
        version, region = self.view.table, self.region
        stored = version.rows() or Rows(self.tables.typed(self.work.spark.range(0).drop("id")), 0, 0)
        if region is None:
            return Outcome(replace(stored, count=stored.frame.count()), no_rows)
        rows = stored.where(region)
        return Outcome(replace(rows, count=rows.frame.count()), lambda spans: staying(version.rows(spans), region))

    def _business(self, outcome: Outcome) -> Business:
        subject = self.tables.subject(outcome)
        return Business(self.work, self.contract, replace(subject, result=lambda: subject.batch))

    def _can_evaluate(self, rule: Rule) -> bool:
        reads_all = isinstance(rule, QueryRule | ValidatorRule)
        return not (self.gaps if reads_all else self.gaps.keys() & set(rule.columns))

    def _applicable(self, rule: AuditRule) -> AuditRule | None:
        """A table is larger than a batch, and a part of it smaller than the whole."""
        if not isinstance(rule, MetricRule) or (rule.scope != "batch" and self.region is None):
            return rule
        if rule.needs_history:
            return None
        if rule.declared.metric not in _GROW_WITH_THE_ROWS:
            return rule
        side = "min" if rule.scope == "batch" else "max"
        bounds = {key: bound for key, bound in rule.bounds.items() if key.endswith(side)}
        return replace(rule, bounds=bounds) if bounds else None

    def report(self) -> Report:
        report = Report(self.contract.name, "checked", self.view.table.number, of_stored_rows=True)
        report = replace(report, unenforced=list(map(describe_unenforced, self.rules.unenforced)))
        if self.view.table.layout is None:
            return replace(report, status="skipped", reason="there is no table yet")
        outcome, rules = self._outcome(), list(filter(self._can_evaluate, self.rules.rules))
        self.tables.target.progress("auditing")
        found = replace(self.tables.auditor(self.view), holder="the table").findings(rules, outcome)
        audits = [(rule, self._applicable(rule)) for rule in rules if isinstance(rule, AuditRule)]
        # All read the same rows here, and so share one scan.
        verdict = self._business(outcome).judge([replace(rule, scope="table") for _, rule in audits if rule])
        notes = [
            f"{rule.name} was not judged{' in full' * bool(judged)}: "
            f"it bounds {'a batch' if rule.scope == 'batch' else 'the whole table'}"
            for rule, judged in audits
            if judged != rule
        ]
        severity: Severity = "error" if self.contract.enforced else "warn"
        gaps = [
            Violation(
                f"{path_slug((name,))}_stored_type",
                "schema",
                [name],
                severity,
                outcome.incoming.count,
                [],
                EnforcedBy.SCHEMA.value,
                f"the table lacks {gap}, so its rules were not judged",
            )
            for name, gap in self.gaps.items()
        ]
        violations = errors_first(gaps + violations_of(found + verdict.findings))
        return replace(
            report,
            rows_read=outcome.incoming.count,
            violations=violations,
            notes=notes + verdict.notes,
            baselines=verdict.counts,
        )

    def offenders(self, name: str) -> DataFrame:
        """In the caller's session."""
        by_name = {rule.name: rule for rule in self.rules.rules}
        if (rule := by_name.get(name.lower())) is None:
            raise ContractError(f'{self.contract.name} has no rule "{name}".{suggest(name, by_name)}')
        if not isinstance(rule, RowRule | SetRule) or not self._can_evaluate(rule):
            raise ContractError(
                f"{name} cannot be judged: {'run `enforcer apply` first' if self.gaps else rule.meaning}."
            )
        outcome = self._outcome()
        rows = outcome.incoming.frame
        if isinstance(rule, RowRule):
            return self.work.hand_over(rows.where(f"NOT ({rule.predicate})"))
        business, rows = self._business(outcome), rows.where(self.rules.current or "true")
        if isinstance(rule, ValidatorRule):
            return validated(rule, self.work.hand_over(business.subject.batch.where(rule.where or "true")))
        if isinstance(rule, QueryRule):
            return self.work.hand_over(business.query(rule))
        if isinstance(rule, MetricRule):
            if not isinstance(judged := self._applicable(rule), MetricRule) or rule.needs_history:
                raise ContractError(f"{name} bounds a number of rows, so no stored row is to blame.")
            return self.work.hand_over(Measurement(rows, [judged], self.contract).offenders(judged, rows))
        for finding in self.tables.auditor(self.view).findings([rule], outcome):
            assert finding.offenders is not None
            if finding.matching:
                hashes = finding.offenders.selectExpr(f"{fingerprint(finding.matching)} AS _enforcer_hash")
                is_offender = expr(f"{fingerprint(finding.matching)} = _enforcer_hash")
                return self.work.hand_over(outcome.incoming.frame.join(hashes, is_offender, "left_semi"))
            keys = finding.offenders.select(*key_names(finding.key))
            concerned = rows.where(rule.where or "true")
            return self.work.hand_over(join_keys(concerned, finding.key, keys, finding.violation.rows, "left_semi"))
        return self.work.hand_over(rows.limit(0))
