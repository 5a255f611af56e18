"""Takes any number of metrics in one scan, whatever their filters and groups."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from statistics import median

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.keyed import Finding
from enforcer.audit.samples import sample, shown, tally
from enforcer.contract.model import Contract
from enforcer.contract.paths import Path, resolve, show_path
from enforcer.contract.types import DOUBLE
from enforcer.reporting.report import MAX_SAMPLES, REMARK, Violation
from enforcer.reporting.text import describe_duration
from enforcer.rules.metrics import INPUT, INSIDE, OPERATORS, describe_bounds
from enforcer.rules.model import MetricRule
from enforcer.rules.quoting import accessor, all_of, any_of, literal

Counts = Mapping[str, int]  # rows by group, each group as JSON
MAX_REMEMBERED_GROUPS = 1000
_SET = "_enforcer_set"
_COUNTING = ("row_count", "null_share", "duplicate_share", "distinct_count", "freshness")


def _reads_floats(rule: MetricRule) -> bool:
    return rule.measure.type.name in ("float", "double") and rule.declared.metric not in _COUNTING


class Measurement:
    """`groups` has a row for each group of each distinct `group_by`, with every rule's value."""

    def __init__(self, rows: DataFrame, rules: Sequence[MetricRule], contract: Contract) -> None:
        self.rules, self.contract = rules, contract
        self._sets = list(dict.fromkeys(rule.declared.group_by for rule in rules))
        self._keys = {path: f"key{n}" for n, path in enumerate(dict.fromkeys(sum(self._sets, ())))}
        inputs, aggregates = [f"{accessor(path)} AS {key}" for path, key in self._keys.items()], []
        for n, rule in enumerate(rules):
            inside = rule.where or "true"
            inputs += [f"{inside} AS inside{n}", f"CASE WHEN {inside} THEN {rule.measure.input} END AS input{n}"]
            value = rule.measure.aggregate.replace(INPUT, f"input{n}").replace(INSIDE, f"inside{n}")
            aggregates += [f"{value} AS value{n}", f"count_if(inside{n}) AS rows{n}", f"count(input{n}) AS given{n}"]
            aggregates += [f"count_if(isnan(input{n})) AS nans{n}"] * _reads_floats(rule)
        frame = rows.selectExpr(*inputs)
        if () in self._sets:  # a row of NULLs, so that there is a total even of no rows
            frame = frame.unionByName(rows.sparkSession.range(0, 1, 1, 1).drop("id"), allowMissingColumns=True)
        frame = frame.selectExpr("*", f"explode(sequence(0, {len(self._sets) - 1})) AS {_SET}")
        keys = [
            expr(f"CASE WHEN {self._in_sets_with(path)} THEN {key} END AS {key}") for path, key in self._keys.items()
        ]
        self.groups = frame.groupBy(_SET, *keys).agg(*map(expr, aggregates))

    def _in_sets_with(self, path: Path) -> str:
        return any_of(f"{_SET} = {number}" for number, paths in enumerate(self._sets) if path in paths)

    def _exists(self, n: int) -> str:
        group_by = self.rules[n].declared.group_by
        return f"{_SET} = {self._sets.index(group_by)}" + f" AND rows{n} > 0" * bool(group_by)

    def _fails(self, n: int) -> str:
        rule = self.rules[n]
        holds = [f"value{n} {OPERATORS[key]} {bound}" for key, bound in rule.bounds.items()]
        holds += [f"NOT isnan(value{n}) AND nans{n} = 0"] * _reads_floats(rule)
        # Of no values there is no mean, and that passes. A sum of some is NULL only if it overflowed.
        unknown = {"freshness": "false", "sum": f"given{n} = 0", "mean": f"given{n} = 0"}.get(
            rule.declared.metric, "true"
        )
        return f"{self._exists(n)} AND NOT CASE WHEN value{n} IS NULL THEN {unknown} ELSE {all_of(holds)} END"

    def _group(self, rule: MetricRule) -> dict[str, str]:
        contract = self.contract
        return {
            show_path(path): shown(
                self._keys[path],
                resolve(contract.row_type, path)[1],
                contract.timezone,
                private=path[0] in contract.pii_columns,
            )
            for path in rule.declared.group_by
        }

    def _sample(self, n: int) -> str:
        rule, contract = self.rules[n], self.contract
        metric = rule.declared
        private = metric.metric not in _COUNTING and any(path[0] in contract.pii_columns for path in metric.columns)
        value, type_ = f"value{n}", rule.measure.type
        if metric.metric == "mean" or (type_ == DOUBLE and metric.metric not in ("min", "max")):
            value, type_ = f"CAST(format_string('%.9g', CAST({value} AS DOUBLE)) AS DOUBLE)", DOUBLE
            value = f"CASE WHEN value{n} IS NOT NULL THEN {value} END"
        measured = {metric.metric: shown(value, type_, contract.timezone, private=private)}
        return sample({**self._group(rule), **measured, REMARK: literal(f"must be {describe_bounds(metric)}")})

    def findings(self) -> list[Finding]:
        """Of the rules that need no history."""
        judged = [n for n, rule in enumerate(self.rules) if not rule.needs_history]
        verdicts = (
            f"CASE WHEN {self._fails(n)} THEN struct({n} AS id, rows{n} AS rows, {self._sample(n)} AS text) END"
            for n in judged
        )
        if not judged:
            return []
        failed = self.groups.selectExpr(f"inline(array({', '.join(verdicts)}))").where("id IS NOT NULL")
        findings = []
        for n, found in sorted(tally(failed, "text", group="id", weight="rows").items()):
            for example in found.samples if self.rules[n].declared.metric == "freshness" else ():
                example["freshness"] = example["freshness"] and describe_duration(float(example["freshness"]))
            findings.append(Finding(self.rules[n], Violation.of(self.rules[n], found.rows, found.samples)))
        return findings

    def counts(self, rule: MetricRule) -> Counts:
        """At most one more group than is remembered."""
        n = self.rules.index(rule)
        groups = self.groups.where(self._exists(n)).selectExpr(sample(self._group(rule)), f"rows{n}")
        return dict(map(tuple, groups.take(MAX_REMEMBERED_GROUPS + 1)))

    def offenders(self, rule: MetricRule, rows: DataFrame) -> DataFrame:
        """The rows of the groups that fail."""
        keys = {path: self._keys[path] for path in rule.declared.group_by}
        failed = self.groups.where(self._fails(self.rules.index(rule)))
        failed = failed.selectExpr(_SET, *(f"{key} AS _enforcer_{key}" for key in keys.values()))
        same = all_of(f"{accessor(path)} <=> _enforcer_{key}" for path, key in keys.items())
        return rows.where(rule.where or "true").join(failed, expr(same), "left_semi")


def against_history(rule: MetricRule, now: Counts, earlier: Sequence[Counts]) -> list[Finding]:
    """Judges each group's rows by their median in earlier runs. A group that is usually absent has no baseline."""
    examples, rows = [], 0
    for group in sorted({group for counts in earlier for group in counts}):
        usual, found = Decimal(median(counts.get(group, 0) for counts in earlier)), now.get(group, 0)
        if usual and not all(_holds(found, key, usual * Decimal(bound)) for key, bound in rule.bounds.items()):
            remark = f"must be {describe_bounds(rule.declared)} of the median, {usual:,}"
            examples.append(json.loads(group) | {"row_count": found, REMARK: remark})
            rows += found
    return [Finding(rule, Violation.of(rule, rows, examples[:MAX_SAMPLES]))] if examples else []


def _holds(value: int, key: str, bound: Decimal) -> bool:
    return "exclusive" not in key if value == bound else (value > bound) == key.endswith("min")
