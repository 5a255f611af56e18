"""Reports and rules as plain text."""

import json
import re
from collections.abc import Sequence
from typing import Any

from enforcer.contract.model import Contract
from enforcer.reporting.report import REMARK, Report, Violation
from enforcer.rules.model import EnforcedBy, RowRule, Rule, RuleSet

RULE_HEADS = ("rule", "enforced by", "severity", "demands")
VIOLATION_HEADS = ("rule", "enforced by", "rows", "examples")
_EXAMPLES = 3
_VALUE_WIDTH = 48
_MEANING_WIDTH = 200


def count(number: int, noun: str = "row") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def grid(rows: Sequence[Sequence[str]], right: int | None = None) -> str:
    """Printable, aligned columns, of which one may align right."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "   ".join(cell.rjust(widths[n]) if n == right else cell.ljust(widths[n]) for n, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(f"  {line}".rstrip() for line in lines)


def render_report(report: Report) -> str:
    blocks = [headline(report)]
    if report.changes:
        blocks.append("\n".join(f"  {printable(change)}" for change in report.changes))
    if report.changes is not None and report.reason:
        blocks.append("\n".join(f"  {printable(step.message)}" for step in report.violations))
    elif report.violations:
        lines = [line for violation in report.violations for line in violation_lines(violation)]
        blocks.append(grid([VIOLATION_HEADS, *lines], right=2))
    if report.unenforced:
        blocks.append("\n".join(f"  not enforced: {shortened(printable(rule))}" for rule in report.unenforced))
    if report.notes:
        blocks.append("\n".join(f"  note: {printable(note)}" for note in report.notes))
    return "\n\n".join(blocks)


def headline(report: Report) -> str:
    return printable(f"{report.table}: {_outcome(report)}")


def printable(text: str) -> str:
    """Spells out what could steer a terminal, turn a line around or fail to encode."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def without_credentials(text: str) -> str:
    """An address may hold a password, or a token in its query."""
    return re.sub(r"(?<=://)[^/@\s]*:[^@\s]*@|(?<=\w)\?\w+=\S*", "", text)


def describe_duration(seconds: float) -> str:
    """Such as 3d4h: in its two largest units."""
    rest = round(abs(seconds))
    parts: list[str] = []
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        amount, rest = divmod(rest, size)
        parts += [f"{amount}{unit}"] * bool(amount or parts)
    return "-" * (seconds < 0) + ("".join(parts[:2]) or "0s")


def _outcome(report: Report) -> str:
    rows, version = count(report.rows_read), report.version
    warnings = sum(violation.severity == "warn" for violation in report.violations)
    warned = f", with {count(warnings, 'warning')}" if warnings else ""
    if report.changes is not None:
        reason = report.reason or "its stored rows break the contract"
        return {
            "refused": f"{reason}; the table is unchanged at version {version}",
            "committed": f"applied the contract as version {version}{warned}",
        }.get(report.status, f"already under its contract at version {version}")
    if report.status == "refused":
        state = "no table was created" if version is None else f"the table is unchanged at version {version}"
        return (
            f"refused {rows if report.rows_read else 'the write'}{f': {report.reason}' * bool(report.reason)}; {state}"
        )
    if report.status == "checked" and report.of_stored_rows:
        return f"audited {rows} at version {version}; they {'meet' if report.ok else 'break'} the contract{warned}"
    if report.status == "checked":
        verdict = f"they meet the contract{warned}" if report.ok else "a write would be refused"
        return f"checked {rows}; {verdict}"
    if report.status == "skipped":
        when = "earlier" if version is None else f"as version {version}"
        repeated = f"batch {json.dumps(report.batch_id, ensure_ascii=False)} was committed {when}"
        return f"skipped; {report.reason or repeated}"
    others = {
        "quarantined": report.rows_quarantined,
        "superseded": report.rows_superseded,
        "deleted": report.rows_deleted,
        "discarded from quarantine": report.rows_discarded,
    }
    main = f"committed {count(report.rows_written)}"
    if report.rows_deleted and not report.rows_written:
        main = f"deleted {count(others.pop('deleted'))}"
    rest = "".join(f", {what} {number:,}" for what, number in others.items() if number)
    raced = ", but another writer broke a reference at the same moment" * report.lost_race
    return f"{main} as version {version}{rest}{warned}{raced}"


def violation_lines(violation: Violation) -> list[tuple[str, ...]]:
    examples = list(dict.fromkeys(map(_example, violation.samples)))
    first, *more = examples[:_EXAMPLES] or [violation.message]
    if violation.samples and violation.kind == "type":  # the value alone does not show what is wrong with it
        more.append(f"({violation.message})")
    name = violation.rule + " (warning)" * (violation.severity == "warn")
    return [(name, violation.enforced_by, f"{violation.rows:,}", first), *(("", "", "", line) for line in more)]


def _example(sample: dict[str, Any]) -> str:
    values = [f"{name}={_value(value)}" for name, value in sample.items() if name != REMARK]
    return " ".join(values + ([f"({sample[REMARK]})"] if REMARK in sample else []))


def _value(value: object) -> str:
    if value is None:
        return "NULL"
    plain = isinstance(value, str) and value.isprintable() and " " not in value and value not in ("", "NULL")
    text = str(value) if plain else json.dumps(value, ensure_ascii=False)
    return shortened(printable(text[: _VALUE_WIDTH + 1]), _VALUE_WIDTH)


def describe_unenforced(rule: Rule) -> str:
    return f"{rule.name} ({rule.place}): {rule.meaning}"


def demands(rule: Rule) -> str:
    if rule.enforced_by is EnforcedBy.NOBODY:
        return f"{rule.meaning}  [{rule.place}]"
    return shortened(rule.meaning) + f"  [{rule.note}]" * bool(rule.note)


def shortened(text: str, width: int = _MEANING_WIDTH) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def describe_settings(contract: Contract) -> str:
    return f"Types: {contract.types}. Undeclared columns: {contract.extra_columns}. Time zone: {contract.timezone}."


def render_rules(rules: RuleSet) -> str:
    contract = rules.contract
    title = " ".join(filter(None, [contract.name, contract.version])) + f": {count(len(rules.rules), 'rule')}"
    lines = [(rule.name, rule.enforced_by.value, rule.severity, demands(rule)) for rule in rules.rules]
    table = [grid([RULE_HEADS, *lines])] if lines else []
    return "\n\n".join([printable(title), *table, f"  {describe_settings(contract)}"])


def rules_as_data(rules: RuleSet) -> dict[str, Any]:
    listed = [
        {
            "rule": rule.name,
            "kind": rule.kind,
            "columns": list(rule.columns),
            "severity": rule.severity,
            "enforced_by": rule.enforced_by.value,
            "message": rule.meaning,
            "note": rule.note,
            "predicate": rule.predicate if isinstance(rule, RowRule) else None,
            "declared_at": str(rule.place),
        }
        for rule in rules.rules
    ]
    return {"table": rules.contract.name, "version": rules.contract.version, "rules": listed}
