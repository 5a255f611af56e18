"""What lint finds, as text and as data."""

from collections.abc import Sequence
from dataclasses import asdict

from enforcer.evolution.findings import Finding, Needs
from enforcer.reporting.text import count, grid, printable


def render_findings(findings: Sequence[Finding], needs: Sequence[Needs], contracts: int, consumers: int) -> str:
    lines = [f"{each.place}: {each.level}: {each.table}: {each.message.removesuffix('.')}" for each in findings]
    errors = sum(each.level == "error" for each in findings)
    checked = count(contracts, "contract") + f" and {count(consumers, 'consumer')}" * bool(consumers)
    total = f"{checked}: " + f"{count(errors, 'error')}, " * bool(errors) + count(len(findings) - errors, "warning")
    return "\n\n".join([*map(_render_needs, needs), "\n".join([*map(printable, lines), total])])


def findings_as_data(findings: Sequence[Finding], needs: Sequence[Needs], *, ok: bool) -> dict[str, object]:
    return {
        "ok": ok,
        "findings": [vars(each) | {"place": each.place and str(each.place)} for each in findings],
        "needs": [
            {
                "table": each.table,
                "consumers": [{"name": consumer.name, "contact": consumer.contact} for consumer in each.consumers],
                "columns": [{"text": need.text, "consumers": need.consumers} for need in each.columns],
                "rules": list(map(asdict, each.rules)),
            }
            for each in needs
        ],
    }


def _render_needs(needs: Needs) -> str:
    rows = [
        (each.text, ", ".join(each.consumers), "yes" if each.is_promised else "no, checked on read")
        for each in (*needs.columns, *needs.rules)
    ]
    title = printable(f"{needs.table} is read by {', '.join(map(str, needs.consumers))}")
    return f"{title}\n\n{grid([('demand', 'of', 'promised'), *rows])}"
