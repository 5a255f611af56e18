"""Runs a contract's audits: metrics, queries and validators."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame

from enforcer.audit.keyed import Finding
from enforcer.audit.metrics import MAX_REMEMBERED_GROUPS, Counts, Measurement, against_history
from enforcer.audit.samples import sample, shown, tally
from enforcer.contract.model import Contract
from enforcer.errors import ContractError, Fault
from enforcer.reporting.report import Violation
from enforcer.rules.audits import BATCH, THIS
from enforcer.rules.model import AuditRule, MetricRule, QueryRule, ValidatorRule
from enforcer.rules.quoting import identifier
from enforcer.storage.failures import SPARK_ERRORS, cause_of, summary
from enforcer.storage.schemas import row_from_json
from enforcer.storage.workspace import Workspace

_SHOWN_COLUMNS = 6
_RUNS_FOR_A_MEDIAN = 3


@dataclass(frozen=True)
class Subject:
    """The rows under audit, with the contract's columns. A table is read only if an audit asks for it."""

    batch: DataFrame
    rows: int  # in the batch
    result: Callable[[], DataFrame]  # what an audit of another scope than the batch judges
    this: Callable[[], DataFrame]
    other: Callable[[str], DataFrame]
    earlier: Callable[[MetricRule], Sequence[Counts] | None]  # None if no history is kept

    def of(self, rule: AuditRule) -> DataFrame:
        return self.batch if rule.scope == "batch" else self.result()


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    counts: dict[str, Counts] = field(default_factory=dict)  # for the history, by baseline
    notes: list[str] = field(default_factory=list)  # on what could not be judged


@dataclass(frozen=True)
class Business:
    work: Workspace
    contract: Contract
    subject: Subject

    def judge(self, rules: Sequence[AuditRule]) -> Verdict:
        verdict, metrics = Verdict(), [rule for rule in rules if isinstance(rule, MetricRule)]
        for of_batch in (True, False):
            if chosen := [rule for rule in metrics if (rule.scope == "batch") == of_batch]:
                self._measure(chosen, verdict)
        for rule in rules:
            if isinstance(rule, QueryRule | ValidatorRule):
                verdict.findings += self._returned_by(rule)
        return verdict

    def _measure(self, rules: Sequence[MetricRule], verdict: Verdict) -> None:
        measurement = Measurement(self.subject.of(rules[0]), rules, self.contract)
        remembered = [rule for rule in rules if rule.needs_history]
        is_small = rules[0].scope == "batch" or not any(
            "DISTINCT" in rule.measure.aggregate or rule.declared.group_by for rule in rules
        )
        with self.work.sized_for(self.subject.rows) if is_small else self.work.settings({}):
            if remembered:
                measurement.groups = self.work.materialize(measurement.groups)
            verdict.findings += measurement.findings()
            for rule in remembered:
                counts, earlier = measurement.counts(rule), self.subject.earlier(rule)
                if len(counts) > MAX_REMEMBERED_GROUPS:
                    raise _faulty(rule, f"it has more than {MAX_REMEMBERED_GROUPS:,} groups to remember.")
                verdict.counts[rule.baseline] = counts
                needed = min(_RUNS_FOR_A_MEDIAN, rule.declared.runs)
                if earlier is None or len(earlier) < needed:
                    lack = (
                        "no history is kept"
                        if earlier is None
                        else f"the history has {len(earlier)} of the {needed} runs it needs"
                    )
                    verdict.notes.append(f"{rule.name} was not judged: {lack}")
                else:
                    verdict.findings += against_history(rule, counts, earlier)

    def standard_sql(self) -> AbstractContextManager[None]:
        """So that a query's verdict does not depend on who runs it."""
        return self.work.settings(
            {
                "spark.sql.session.timeZone": self.contract.timezone,
                "spark.sql.ansi.enabled": "true",
                "spark.sql.ansi.doubleQuotedIdentifiers": "false",
                "spark.sql.legacy.ctePrecedencePolicy": "CORRECTED",
            }
        )

    def query(self, rule: QueryRule) -> DataFrame:
        subject, frames = self.subject, {}
        others = {name.lower(): name for name in rule.others}
        for name in rule.placeholders:
            frame = (
                subject.batch if name == BATCH else subject.other(others[name]) if name in others else subject.this()
            )
            # Spark drops the views that it makes of these, and with them any equal plan from the user's cache.
            frames[name] = frame.where(f"'{uuid.uuid4().hex}' IS NOT NULL")
            if name == (BATCH if BATCH in rule.placeholders else THIS) or (
                BATCH not in rule.placeholders and name not in others
            ):
                frames[name] = frames[name].where(rule.where or "true")
        names = ", ".join(
            f"{identifier('{{' + name + '}}')} AS (SELECT * FROM {{table{n}}})" for n, name in enumerate(frames)
        )
        sql = f"WITH {names} " * bool(frames) + f"SELECT * FROM ({rule.sql.replace('{', '{{').replace('}', '}}')})"
        try:
            with self.standard_sql():
                given = {f"table{n}": frame for n, frame in enumerate(frames.values())}
                result = self.work.spark.sql(sql, **given) if given else self.work.spark.sql(rule.sql)  # type: ignore[arg-type]
                _ = result.columns  # Spark Connect analyses it only now
        except SPARK_ERRORS as error:
            raise _faulty(rule, summary(error)) from None
        return result

    def _returned_by(self, rule: QueryRule | ValidatorRule) -> list[Finding]:
        work, is_private = self.work, bool(rule.private if isinstance(rule, QueryRule) else self.contract.pii_columns)
        given = self.query(rule) if isinstance(rule, QueryRule) else self.subject.of(rule).where(rule.where or "true")
        try:
            if isinstance(rule, QueryRule):
                with self.standard_sql():
                    return self._finding(rule, given)
            returned = validated(rule, work.move(given, work.caller))
            return self._finding(rule, work.materialize(work.move(returned, work.spark)))
        except Exception as error:  # whatever the user's code raises, or Spark on its behalf
            kind = "validator" if isinstance(rule, ValidatorRule) else "audit"
            failure = f"{kind} {rule.name} raised {cause_of(error, private=is_private)}"
            return [Finding(rule, replace(Violation.of(rule, 0), severity="error", message=failure), failure=failure)]

    def _finding(self, rule: QueryRule | ValidatorRule, returned: DataFrame) -> list[Finding]:
        contract = self.contract
        row = row_from_json(returned.schema.jsonValue()).fields
        frame = returned.toDF(*(f"_enforcer_column{n}" for n in range(len(row))))
        values: dict[str, str] = {}
        ours: dict[str, str] = {}
        for n, (name, type_) in sorted(enumerate(row), key=lambda each: each[1][0] not in contract.key_columns):
            if len(values) < _SHOWN_COLUMNS:
                values.setdefault(
                    name, shown(f"_enforcer_column{n}", type_, contract.timezone, private=self._hides(rule, name))
                )
            if (found := contract.row_type.find(name)) and found[1].family == type_.family:
                ours.setdefault(found[0], f"_enforcer_column{n} AS {identifier(found[0])}")
        matching = (
            contract.key_columns if contract.key_columns and ours.keys() >= set(contract.key_columns) else tuple(ours)
        )
        offenders = frame.selectExpr(*(ours[name] for name in matching)) if matching else None
        return [
            Finding(
                rule, Violation.of(rule, total.rows, total.samples), offenders=offenders, matching=matching
            ).tolerating(self._judged_by(rule))
            for total in tally(frame, sample(values)).values()
        ]

    def _judged_by(self, rule: AuditRule) -> int:
        """The rows of which a tolerance is a share."""
        return self.subject.result().count() if rule.tolerance and rule.scope != "batch" else self.subject.rows

    def _hides(self, rule: QueryRule | ValidatorRule, name: str) -> bool:
        if isinstance(rule, QueryRule):
            return name.lower() in rule.private or (rule.public is not None and name.lower() not in rule.public)
        found, private = self.contract.row_type.find(name), self.contract.pii_columns
        return found[0] in private if found else bool(private)


def validated(rule: ValidatorRule, rows: DataFrame) -> DataFrame:
    assert rule.function is not None
    returned = rule.function(rows)
    if returned is None:
        return rows.limit(0)
    if not isinstance(returned, DataFrame):
        raise TypeError(f"it returned a {type(returned).__name__}, and not a DataFrame of the offending rows")
    return returned


def _faulty(rule: AuditRule, reason: str) -> ContractError:
    return ContractError(Fault(f'audit "{rule.name}" cannot be used: {reason}', rule.place))
