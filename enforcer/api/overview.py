"""Gathers what `enforcer history` shows of a table."""

from datetime import UTC, datetime

from pyspark.sql.functions import expr

from enforcer.reporting.overview import Link, TableOverview
from enforcer.reporting.text import without_credentials
from enforcer.storage.workspace import Workspace
from enforcer.writing.loop import quarantine_of
from enforcer.writing.quarantine.columns import QUARANTINED_AT, RULES
from enforcer.writing.target import Tables, Target


def overview(work: Workspace, target: Target, runs: int) -> TableOverview:
    tables, contract = Tables(work, target), target.rules.contract
    version, quarantine = tables.own.pin(), quarantine_of(tables)
    state, stored = quarantine.state(), version.rows()
    by_rule, waiting, since = {}, 0, None
    if state.waiting:
        # Each row counts for its rules, and once under NULL for the total.
        rules = quarantine.rows(state, state.waiting, work.spark).selectExpr(
            f"explode(array_append({RULES}, NULL)) AS rule", QUARANTINED_AT
        )
        with work.sized_for(0):
            totals = rules.groupBy("rule").agg(expr("count(1)"), expr(f"unix_seconds(min({QUARANTINED_AT}))")).collect()
        for rule, rows, seconds in sorted(totals, key=lambda total: -total[1]):
            if rule is None:
                waiting, since = rows, datetime.fromtimestamp(seconds, UTC)
            else:
                by_rule[rule] = rows
    return TableOverview(
        contract.name,
        without_credentials(str(target.location)),
        version.number,
        stored.frame.count() if stored else 0,
        tables.history.runs(runs),
        contract.version,
        contract.owner,
        contract.contact,
        [Link(rule.parent, rule.columns) for rule in target.rules.references],
        waiting,
        by_rule,
        since,
    )
