"""Tells each row of a batch which rules it breaks."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.keyed import Finding, join_keys, key_names, keys_of
from enforcer.audit.rows import breaks_any, broken_rules
from enforcer.rules.model import RowRule, SetRule
from enforcer.storage.rows import hinted
from enforcer.storage.workspace import Workspace
from enforcer.writing.modes.base import Plan, fingerprint
from enforcer.writing.quarantine.columns import RULES


def by_rules(frame: DataFrame, rules: Sequence[RowRule]) -> DataFrame:
    """The rows with RULES, which is NULL for a good one."""
    names = f"CASE WHEN {breaks_any(rules)} THEN {broken_rules(rules, [rule.name for rule in rules])} END"
    return frame.withColumn(RULES, expr(names if rules else "CAST(NULL AS ARRAY<STRING>)"))


def by_findings(work: Workspace, frame: DataFrame, findings: Sequence[Finding], plan: Plan | None = None) -> DataFrame:
    """The rows with RULES: which of the findings each is to blame for."""
    verdicts = []
    for number, finding in enumerate(findings):
        rule, hit = finding.rule, f"_enforcer_hit{number}"
        concerned = rule.where if isinstance(rule, SetRule) and not finding.of_removed_rows else None
        predicate = rule.predicate if isinstance(rule, RowRule) else f"{hit} IS NULL OR NOT {concerned or 'true'}"
        verdicts.append(RowRule(name=finding.rule.name, kind="check", columns=(), meaning="", predicate=predicate))
        if finding.offenders is not None and finding.matching:
            same = fingerprint(finding.matching)
            hits = work.materialize(finding.offenders.selectExpr(f"{same} AS {hit}").distinct())
            frame = frame.join(hinted(hits, finding.violation.rows), expr(f"{same} = {hit}"), "left")
        elif finding.offenders is not None:
            key, most = finding.key, finding.violation.rows
            keys = finding.offenders.select(*key_names(key))
            if finding.of_removed_rows and plan and (removed := plan.outcome.removed(None)):
                replaced = join_keys(removed.frame, key, keys, most, "left_semi")
                key, most = plan.outcome.settled_key, removed.count
                keys = keys_of(replaced, key).distinct()
            hits = work.materialize(keys).selectExpr("*", f"true AS {hit}")
            frame = join_keys(frame, key, hits, most, "left")
    marked = by_rules(frame, verdicts)
    return marked.drop(*(f"_enforcer_hit{number}" for number in range(len(findings))))
