"""Sorts a batch into the rows that may land and the rows to set aside.

Row rules come first, then references, then keys, again and again: setting one row aside can expose another.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.auditor import Outcome, no_rows
from enforcer.audit.keyed import Finding
from enforcer.audit.rows import row_violations
from enforcer.reporting.report import Violation
from enforcer.reporting.text import count
from enforcer.rules.model import AuditRule, ReferenceRule, RowRule, Rule
from enforcer.rules.quoting import all_of, identifier, literal
from enforcer.sources.batch import Batch
from enforcer.sources.source import ABSENT, EXTRA, ORIGINAL, RECORD
from enforcer.storage.rows import Rows, hinted
from enforcer.storage.splitting import can_split, split_in_one_pass
from enforcer.storage.staging import Staging
from enforcer.storage.version import ROW_TRACKING
from enforcer.writing.all_or_nothing import AllOrNothing
from enforcer.writing.blaming import by_findings, by_rules
from enforcer.writing.modes.append import Overwrite
from enforcer.writing.modes.base import Mode, Plan
from enforcer.writing.preparing import Prepared, Preparer, Rejected, has_errors, violations_of
from enforcer.writing.quarantine import entries
from enforcer.writing.quarantine.columns import RULES
from enforcer.writing.suspecting import IS_SUSPECT, with_suspicion
from enforcer.writing.target import Tables, View

MAX_ROUNDS = 100
_MAY_CHANGE = re.compile(r"\b(current_|now|curdate|localtime|unix_timestamp|rand|uuid)", re.IGNORECASE)
_ROWS, _REFERENCES, _KEYS, _CHILDREN, _AUDITS, _WHOLE_BATCH = range(6)
_ROW, _FILE = "_enforcer_row", "_enforcer_staged_file"


@dataclass(frozen=True)
class Allowance:
    """A batch of at least `min_rows` is refused if more than `max_share` of it is bad."""

    max_share: float | None = None
    min_rows: int = 0


class Sorter(Preparer):
    def __init__(
        self, tables: Tables, mode: Mode, batch: Batch, audits: Sequence[AuditRule], allowance: Allowance
    ) -> None:
        super().__init__(tables, mode, batch, audits)
        self.allowance = allowance
        self._known: dict[str, Rule] = {}
        self._rows_read: int | None = None
        self._split: tuple[Staging, Rows, DataFrame] | None = None  # from one pass: good files and rows, bad rows
        self._split_by: list[RowRule] = []
        self._invalid_frames: list[DataFrame] = []

    def fix(self, view: View) -> None:
        self._adapt(view)
        if any(rule.severity == "error" for rule in self.batch.mismatches):
            # No row is to blame, so this refuses.
            AllOrNothing(self.tables, self.mode, self.given, self.audits).prepare(view)
        # Files in the table have no room for what a row may yet need in quarantine.
        travels_light = not {RECORD, EXTRA, ABSENT} & set(self.batch.source.helpers)
        lenient = any(rule.severity == "warn" for rule in self.batch.conversions)
        may_split = self.mode.publishes_as_given and travels_light and not lenient and self.stages(view)
        if may_split and can_split(staging := self._new_staging(view)):
            self._split_in_one_pass(view, staging)
        else:
            self._take(
                replace(self.given, frame=self.given.frame.withColumn(_ROW, expr("monotonically_increasing_id()")))
            )
            self._materialize()
            self._rows_read = self.batch.frame.count()

    def _split_in_one_pass(self, view: View, staging: Staging) -> None:
        self.progress("staging")
        self._split_by = self._errors(self._row_rules())
        self._prove_new_checks(view)  # no row will meet them on its way
        batch = self.batch
        binding = list(filter(_admits_no_offender, self._set_rules()))
        judged = by_rules(with_suspicion(self.tables.auditor(view), batch, binding), self._split_by)
        details = {RULES: RULES} | self._details()
        bad = split_in_one_pass(staging, judged, batch.columns, f"{RULES} IS NOT NULL", IS_SUSPECT, details)
        good, layout = staging.transaction.rows(), staging.transaction.layout
        # With row tracking, Delta tells nothing of a file until it is committed.
        if layout and not layout.is_on(ROW_TRACKING):
            good = replace(good, frame=good.frame.selectExpr("*", f"_metadata.file_name AS {_FILE}"))
        self._split, self._rows_read = (staging, good, bad.frame), good.count + bad.count
        self._take(self.given.holding(good.frame))

    def _details(self) -> dict[str, str]:
        return entries.details(self.batch, self.mode.controls, self.contract.timezone)

    def _errors(self, rules: Sequence[RowRule]) -> list[RowRule]:
        for rule in rules:
            keys = {name: entries.original_key(self.batch, sql) for name, sql in rule.shows.items()}
            shows = {name: f"try_element_at({ORIGINAL}, {literal(key)})" for name, key in keys.items() if key}
            self._known.setdefault(rule.name, replace(rule, shows=shows))
        return list(filter(_admits_no_offender, rules))

    def prepare(self, view: View) -> Prepared:
        if self._rows_read is None:
            self.fix(view)
        assert self._rows_read is not None
        self._adapt(view)
        self._invalid_frames = [self._split[2]] if self._split else []
        rules = self._row_rules()
        staging, pool, _ = self._split or (None, None, None)
        fresh = [rule for rule in self._errors(rules) if rule.name not in {done.name for done in self._split_by}]
        if staging is None or pool is None or staging.transaction.version.layout != view.table.layout:
            judged = by_rules(self.batch.frame, fresh)
            if any(_MAY_CHANGE.search(rule.predicate) for rule in fresh):
                judged = self.work.materialize(judged)  # or a row could be good in one scan and bad in the next
            pool = self._measure(self._remove_invalid_rows(judged))
        tolerant = [rule for rule in rules if rule.severity == "error" and rule.tolerance]
        found = self.tables.auditor(view).findings(tolerant, Outcome(pool, no_rows), self._rows_read)
        if exceeded := [
            each.rule for each in found if each.violation.severity == "error" and isinstance(each.rule, RowRule)
        ]:
            judged = self.work.materialize(by_rules(pool.frame, exceeded))
            pool = self._measure(self._remove_invalid_rows(judged))
        warned = [replace(rule, severity="warn") for rule in rules if rule.severity == "warn" or rule in tolerant]
        passed, pool = pool.count, self._distinct(pool)
        superseded = passed - pool.count
        open_rules = self._set_rules()
        for round_ in range(1, MAX_ROUNDS + 1):
            plan = self.mode.plan(self.work, self.batch, pool, view.table)
            findings = self._audit(view, plan, open_rules, self._rows_read)
            if not has_errors(violations_of(findings)):
                findings += self._evaluate_audits(plan, self._rows_read)  # on the rows that would land
            errors = [finding for finding in findings if finding.violation.severity == "error"]
            if not errors:
                break
            fewer = self._without_offenders(pool, plan, errors) if round_ < MAX_ROUNDS else None
            if fewer is None:
                endless = f"setting rows aside still exposed others after {MAX_ROUNDS} rounds"
                earlier = self._summary(self._collect(view, self._rows_read - superseded - pool.count))
                earlier = [each for each in earlier if each.rule not in {finding.rule.name for finding in findings}]
                reason = endless if round_ == MAX_ROUNDS else "setting rows aside cannot mend it"
                raise Rejected(earlier + violations_of(findings), self._rows_read, reason)
            pool = fewer
            if not self.mode.replaces_by_key and min(map(_stage_of, errors)) == _KEYS:
                # Fewer rows cannot repeat a key anew, unless stored rows come back in their place.
                open_rules = [rule for rule in open_rules if rule.kind != "unique" or not _admits_no_offender(rule)]
        invalid_rows = self._collect(view, self._rows_read - superseded - pool.count)
        findings += self.tables.auditor(view).findings(warned, Outcome(pool, no_rows))
        violations = [*self._mismatches(self._rows_read), *self._summary(invalid_rows), *violations_of(findings)]
        self._require_tolerable(view, invalid_rows, plan, violations)
        prepared = Prepared(view, plan, self.batch.columns, self._rows_read, violations, None, superseded, invalid_rows)
        if self._split and pool is self._split[1]:
            return replace(prepared, staging=self._split[0])
        return self._restaged(prepared) or self._staged(prepared)

    def _restaged(self, prepared: Prepared) -> Prepared | None:
        """Keeps the staged files that lost no row, and writes only the others again. None if there are none."""
        view, invalid_rows, incoming = prepared.view, prepared.invalid_rows, prepared.plan.outcome.incoming
        if not (self._split and invalid_rows and _FILE in invalid_rows.frame.columns):
            return None
        first = self._split[0]
        if first.transaction.version.layout != view.table.layout:
            return None
        with self.work.sized_for(0):
            lost = dict(map(tuple, invalid_rows.frame.select(_FILE).dropna().groupBy(_FILE).count().collect()))
        files = first.transaction.files
        whole = [file for file in files if file.name not in lost]
        if not lost or not whole or not lost.keys() <= {file.name for file in files}:
            return None
        thinned = [literal(file.name) for file in files if file.count > lost.get(file.name, file.count)]
        if thinned:
            rest = incoming.frame.where(f"{_FILE} IN ({', '.join(thinned)})")
            staging = self._stage(view, rest.selectExpr(*map(identifier, self.batch.columns)))
        else:
            staging = self._new_staging(view)
        staging.take(first, whole)
        return replace(prepared, staging=staging)

    def _remove_invalid_rows(self, judged: DataFrame) -> DataFrame:
        """The rows that break no rule. The others are kept for the quarantine."""
        kept = [
            *map(identifier, [*self.batch.columns, *self.mode.control_names]),
            RULES,
            *[_FILE] * (_FILE in judged.columns),
            *(f"{sql} AS {name}" for name, sql in self._details().items()),
        ]
        self._invalid_frames.append(judged.where(f"{RULES} IS NOT NULL").selectExpr(*kept))
        return judged.where(f"{RULES} IS NULL").drop(RULES)

    def _without_offenders(self, pool: Rows, plan: Plan, errors: Sequence[Finding]) -> Rows | None:
        """Sets aside the rows behind the errors of the earliest kind. None if no row of the batch is to blame."""
        first = min(map(_stage_of, errors))
        if first == _WHOLE_BATCH or any(finding.failure for finding in errors):
            return None
        chosen = [finding for finding in errors if _stage_of(finding) == first]
        self._errors([finding.rule for finding in chosen if isinstance(finding.rule, RowRule)])
        self._known |= {finding.rule.name: finding.rule for finding in chosen if not isinstance(finding.rule, RowRule)}
        on_decided = [finding for finding in chosen if finding.of_removed_rows or finding.rule in plan.rules]
        with self.work.sized_for(pool.count):
            if on_decided and plan.decided is None:
                return None
            rows = plan.decided.frame if on_decided and plan.decided else plan.outcome.incoming.frame
            rows = plan.outcome.offered if first == _AUDITS and plan.outcome.offered is not None else rows
            marked = by_findings(self.work, rows, on_decided or chosen, plan)
            if _ROW in pool.frame.columns:
                blamed = self.work.materialize(marked.where(f"{RULES} IS NOT NULL").select(_ROW, RULES))
                marked = pool.frame.join(hinted(blamed, blamed.count()), _ROW, "left")
            good = self._remove_invalid_rows(marked)
            self._invalid_frames[-1] = self.work.materialize(self._invalid_frames[-1])
            found = self._invalid_frames[-1].count()
            if not found:
                return None
            # Each round adds a join to the plan, so from time to time it is cut short.
            good = self.work.materialize(good) if len(self._invalid_frames) % 4 == 0 else good
        return replace(pool, frame=good, count=pool.count - found)

    def _collect(self, view: View, rows: int) -> Rows | None:
        """All that was set aside. A row that fell at an earlier hurdle is also told which parents it lacks."""
        if not rows:
            return None
        frame = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), self._invalid_frames)
        with self.work.sized_for(rows):
            invalid_rows = Rows(self.work.materialize(frame), rows, rows)
        outside = [
            rule for rule in self._set_rules() if isinstance(rule, ReferenceRule) and rule.parent in view.parents
        ]
        found = self.tables.auditor(view).findings(
            list(filter(_admits_no_offender, outside)), Outcome(invalid_rows, no_rows)
        )
        if not found:
            return invalid_rows
        self._known |= {finding.rule.name: finding.rule for finding in found}
        with self.work.sized_for(rows):
            marked = by_findings(self.work, invalid_rows.frame.withColumnRenamed(RULES, "_enforcer_earlier"), found)
            every = expr(f"array_union(_enforcer_earlier, coalesce({RULES}, _enforcer_earlier))")
            return replace(
                invalid_rows, frame=self.work.materialize(marked.withColumn(RULES, every).drop("_enforcer_earlier"))
            )

    def _summary(self, invalid_rows: Rows | None) -> list[Violation]:
        if invalid_rows is None:
            return []
        with self.work.sized_for(0):
            named = {name for (name,) in invalid_rows.frame.selectExpr(f"explode({RULES})").distinct().collect()}
            rules = [_as_recorded(rule) for name, rule in self._known.items() if name in named]
            return row_violations(invalid_rows.frame, rules, self.contract)

    def _require_tolerable(
        self, view: View, invalid_rows: Rows | None, plan: Plan, violations: list[Violation]
    ) -> None:
        if invalid_rows is None:
            return
        read, most = self._rows_read or 0, self.allowance.max_share
        if most is not None and read >= self.allowance.min_rows and invalid_rows.count > most * read:
            reason = (
                f"{count(invalid_rows.count)} ({invalid_rows.count / read:.1%}) are bad, and max_share is {most:.1%}"
            )
            raise Rejected(violations, read, reason)
        if plan.replaces and not plan.outcome.incoming.count:
            raise Rejected(violations, read, "every row is bad, so none would replace the stored ones")
        if isinstance(self.mode, Overwrite) and self.mode.skips_stored_partition(invalid_rows, plan, view.table):
            raise Rejected(violations, read, "every row of a partition is bad, so none would replace its stored rows")
        keyless = f"NOT ({all_of(f'{identifier(name)} IS NOT NULL' for name in self.contract.key_columns)})"
        if self.mode.finds_absent_keys and not invalid_rows.frame.where(keyless).isEmpty():
            raise Rejected(violations, read, "a row has no readable key, so it is not known which keys are gone")


def _admits_no_offender(rule: Rule) -> bool:
    return rule.severity == "error" and not rule.tolerance


def _stage_of(finding: Finding) -> int:
    if finding.of_removed_rows:
        return _CHILDREN
    if isinstance(finding.rule, AuditRule):
        return _AUDITS if finding.matching else _WHOLE_BATCH
    return {"foreign_key": _REFERENCES, "unique": _KEYS, "exclusion": _KEYS}.get(finding.rule.kind, _ROWS)


def _as_recorded(rule: Rule) -> RowRule:
    """The rule as it can be read off the rows that were set aside."""
    shared = {name: getattr(rule, name) for name in ("name", "kind", "columns", "meaning", "severity", "enforced_by")}
    shows = rule.shows if isinstance(rule, RowRule) else {}
    return RowRule(**shared, predicate=f"NOT array_contains({RULES}, {literal(rule.name)})", shows=shows)
