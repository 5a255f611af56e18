"""Guesses which rows of a large batch will fall to a key or a reference, so that they get files of their own.

Only those files are then written twice. The audit of the staged files still decides, so a bad guess costs only time.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.auditor import Auditor, Outcome, no_rows
from enforcer.rules.model import KeyRule, ReferenceRule, Rule
from enforcer.sources.batch import Batch
from enforcer.storage.rows import BROADCAST_ROWS, Rows
from enforcer.writing.blaming import by_findings
from enforcer.writing.quarantine.columns import RULES

IS_SUSPECT = "_enforcer_suspect"
_FIRST_ROWS = 10_000


def with_suspicion(auditor: Auditor, batch: Batch, rules: Sequence[Rule]) -> DataFrame:
    """The batch's rows with IS_SUSPECT. The input is audited only by the rules that its first rows break."""
    work, frame, found = auditor.work, batch.frame, []
    if batch.source.repeatable and work.is_large(frame):
        first = Rows(frame.coalesce(1).limit(_FIRST_ROWS), _FIRST_ROWS, _FIRST_ROWS)
        found = auditor.findings([rule for rule in rules if _is_quick(auditor, rule)], Outcome(first, no_rows))
    if not found:
        return frame.withColumn(IS_SUSPECT, expr("false"))
    with work.sized_for(0):
        rows = Rows.measured(frame, (name for finding in found for name in finding.rule.columns))
    found = auditor.findings([finding.rule for finding in found], Outcome(rows, no_rows))
    few = [finding for finding in found if finding.violation.rows <= BROADCAST_ROWS]
    with work.sized_for(rows.count):
        return by_findings(work, frame, few).withColumn(IS_SUSPECT, expr(f"{RULES} IS NOT NULL")).drop(RULES)


def _is_quick(auditor: Auditor, rule: Rule) -> bool:
    if isinstance(rule, ReferenceRule) and rule.parent in auditor.parents:
        parent = auditor.parents[rule.parent].rows()
        return parent is not None and parent.count <= BROADCAST_ROWS
    return isinstance(rule, KeyRule)
