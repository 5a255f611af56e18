"""What the text views say, as HTML for a notebook's cell."""

from collections import Counter, defaultdict
from functools import cache

from jinja2 import Environment

from enforcer.contract.paths import Path, show_path
from enforcer.reporting.plan import Plan
from enforcer.reporting.report import Report
from enforcer.reporting.summary import Step, Summary
from enforcer.reporting.templates import templates_of
from enforcer.reporting.text import (
    RULE_HEADS,
    VIOLATION_HEADS,
    demands,
    describe_settings,
    headline,
    shortened,
    violation_lines,
    without_credentials,
)
from enforcer.rules.model import RuleSet


def report_html(report: Report) -> str:
    return _render("report.html", report=report)


def plan_html(plan: Plan) -> str:
    level = "bad" if plan.obstacles else "warn" if plan else "good"
    return _render("plan.html", plan=plan, level=level)


def summary_html(summary: Summary) -> str:
    return _render("summary.html", summary=summary)


def table_html(rules: RuleSet, location: str) -> str:
    return _render(
        "table.html",
        rules=rules,
        contract=rules.contract,
        location=without_credentials(location),
        settings=describe_settings(rules.contract),
        keys=_keys(rules),
        enforcers=Counter(rule.enforced_by.value for rule in rules.rules),
    )


def _keys(rules: RuleSet) -> dict[Path, list[str]]:
    """The keys and references that each field is part of."""
    contract = rules.contract
    labels: dict[Path, list[str]] = defaultdict(list)
    for path in contract.primary_key.columns if contract.primary_key else ():
        labels[path].append("primary key")
    for key in contract.unique:
        for path in key.columns:
            others = ", ".join(show_path(other) for other in key.columns if other != path)
            labels[path].append(f"unique with {others}" if others else "unique")
    for reference in rules.references:
        for path, to in zip(reference.key, reference.to, strict=False):
            labels[path].append(f"references {reference.parent}.{show_path(to)}")
    # A nested field that a key alone names has no row of its own.
    for path in sorted(labels.keys() - {field.path for field in contract.fields}, key=show_path):
        labels[path[:1]] += [f"{show_path(path)}: {label}" for label in labels[path]]
    return labels


def _report_level(report: Report) -> str:
    if report.exit_status or report.status == "refused":
        return "bad"
    return "warn" if report.violations or report.unenforced else "plain" if report.status == "skipped" else "good"


def _step_level(step: Step) -> str:
    return _report_level(step.report) if step.report else "bad" if step.error else "plain"


def _render(template: str, **values: object) -> str:
    # One line, since a host that reads it as Markdown ends the HTML at a blank line.
    lines = _environment().get_template(template).render(values).split("\n")
    return " ".join(filter(None, map(str.strip, lines)))


@cache
def _environment() -> Environment:
    environment = templates_of("enforcer.reporting.notebook")
    environment.globals.update(RULE_HEADS=RULE_HEADS, VIOLATION_HEADS=VIOLATION_HEADS)
    environment.filters.update(
        demands=demands,
        headline=headline,
        path=show_path,
        report_level=_report_level,
        shortened=shortened,
        step_level=_step_level,
        violation_lines=violation_lines,
    )
    return environment
