"""Judges every row by every row rule, in one scan."""

import json
from collections.abc import Sequence

from pyspark.sql import DataFrame

from enforcer.audit.samples import sample, shown, tally
from enforcer.contract.model import Contract
from enforcer.contract.types import STRING, Struct
from enforcer.reporting.report import MAX_SAMPLES, Violation
from enforcer.rules.model import RowRule
from enforcer.rules.quoting import all_of, identifier, literal
from enforcer.storage.schemas import row_from_json

_RULE = "_enforcer_rule"
# A longer conjunction does not fit into one generated method.
_MOST_IN_ONE_FILTER = 40


def broken_rules(rules: Sequence[RowRule], labels: Sequence[str]) -> str:
    """SQL for an array of the labels of the rules that a row breaks. `array_compact` would prevent code generation."""
    labelled = zip(rules, map(literal, labels), strict=True)
    cases = (f"CASE WHEN {rule.predicate} THEN '' ELSE {label} END" for rule, label in labelled)
    return f"array_remove(array({', '.join(cases)}), '')"


def breaks_any(rules: Sequence[RowRule]) -> str:
    if len(rules) <= _MOST_IN_ONE_FILTER:
        return f"NOT ({all_of(rule.predicate for rule in rules)})"
    return f"array_contains(array({', '.join(rule.predicate for rule in rules)}), false)"


def row_violations(frame: DataFrame, rules: Sequence[RowRule], contract: Contract) -> list[Violation]:
    if not rules:
        return []
    row = row_from_json(frame.schema.jsonValue())
    samples = [_sample(rule, row, contract) for rule in rules]
    numbers = broken_rules(rules, list(map(str, range(len(rules)))))
    offenders = frame.where(breaks_any(rules)).selectExpr("*", f"explode(CAST({numbers} AS ARRAY<INT>)) AS {_RULE}")
    by_rule = " ".join(f"WHEN {number} THEN {sql}" for number, sql in enumerate(samples))
    violations = []
    for number, found in sorted(tally(offenders, f"CASE {_RULE} {by_rule} END", group=_RULE).items()):
        examples = found.samples
        if not examples:  # other rules' offenders crowded them out
            rows = frame.where(f"NOT ({rules[number].predicate})").selectExpr(samples[number]).take(MAX_SAMPLES)
            examples = [json.loads(text) for (text,) in rows]
        violations.append(Violation.of(rules[number], found.rows, examples))
    return violations


def _sample(rule: RowRule, row: Struct, contract: Contract) -> str:
    """The row's key and what the rule reads."""
    is_record = "record" in rule.shows and not rule.columns
    values = {}
    for name in () if is_record else (*contract.key_columns, *rule.columns):
        if found := row.find(name):
            values[name] = shown(identifier(name), found[1], contract.timezone, private=name in contract.pii_columns)
    for name, sql in rule.shows.items():
        private = bool(contract.pii_columns) if is_record and name == "record" else name in contract.pii_columns
        values[name] = shown(sql, STRING, contract.timezone, private=private)
    return sample(values)
