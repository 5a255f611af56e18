import re
from dataclasses import replace
from html import unescape

import pytest

from enforcer.errors import SourceError
from enforcer.formats.loading import load_contracts
from enforcer.reporting import plan, summary
from enforcer.reporting.notebook.views import plan_html, report_html, summary_html, table_html
from enforcer.reporting.report import HIDDEN, REMARK, Report, Violation
from enforcer.reporting.text import render_rules

NEGATIVE = Violation(
    "amount_min",
    "check",
    ["amount"],
    "error",
    3,
    [{"order_id": 17, "amount": "-4.00"}, {"order_id": 18, "email": HIDDEN}],
    "Delta CHECK",
    "amount >= 0",
)
ORPHAN = Violation(
    "customer_id_references",
    "foreign_key",
    ["customer_id"],
    "warn",
    4100,
    [{"customer_id": 9001, REMARK: "not in customers"}],
)
REFUSED = Report(
    "orders",
    "refused",
    12,
    5000,
    violations=[NEGATIVE, ORPHAN],
    unenforced=["orders_audit (orders.yaml:9): a Soda check"],
    notes=["an alert was lost"],
)
WRITTEN = Report("customers", "committed", 3, 20, 20)
APPLIED = Report("orders", "committed", 13, changes=["add column note string"])
PLAN = plan.Plan(
    "orders",
    12,
    [
        plan.Step("add_column", "note", "add column note string"),
        plan.Step("drop", "day", "drop column day", True, True),
    ],
    drift=["amount_min was dropped"],
    not_valid=["status_enum"],
)
SUMMARY = summary.Summary(
    [
        summary.Step("customers", WRITTEN),
        summary.Step("orders", REFUSED),
        summary.Step("rates", error=SourceError("rates.csv: No such file")),
        summary.Step("items", blocked_by="orders"),
    ]
)
CONTRACT = """
name: orders
version: 1.2.0
owner: checkout-team
description: One row per order.
columns:
  order_id: bigint
  customer_id: {type: bigint, references: customers.id}
  email: {type: string, pii: true, pattern: '^[^@]+@[^@]+$'}
  address: "struct<zip:string>"
primary_key: [order_id]
unique: [[email, address.zip]]
"""


def words(html):
    """What a reader sees, with every fold open."""
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html)).split())


def squeezed(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize(
    "report",
    [REFUSED, WRITTEN, APPLIED, replace(APPLIED, status="refused", reason="it is breaking", violations=[NEGATIVE])],
)
def test_a_report_says_what_its_text_says(report):
    assert words(report_html(report)) == squeezed(report)


def test_a_plan_says_what_its_text_says():
    assert words(plan_html(PLAN)) == squeezed(PLAN)


def test_a_summary_has_the_totals_each_outcome_and_the_details():
    shown = words(summary_html(SUMMARY))
    *_, totals, outcomes = str(SUMMARY).split("\n\n")
    for line in [totals, *outcomes.splitlines(), "order_id=17 amount=-4.00", "rates.csv: No such file"]:
        assert squeezed(line) in shown


def test_a_table_shows_its_keys_and_rules(contract_file):
    rules = load_contracts(contract_file(CONTRACT))["orders"]
    shown = words(table_html(rules, "s3a://key:secret@lake/orders"))
    assert shown.startswith(
        "orders 1.2.0 owned by checkout-team at s3a://lake/orders One row per order. column type "
        "order_id bigint primary key, required customer_id bigint references customers.id "
        "email string unique with address.zip, pii address struct<zip:string> address.zip: unique with email"
    )
    assert shown.endswith(squeezed(render_rules(rules).partition("\n")[2]))


def test_a_wide_table_folds(contract_file):
    columns = "".join(f"  c{number}: {{type: int, min: 0}}\n" for number in range(300))
    html = table_html(load_contracts(contract_file(f"name: t\nprimary_key: c0\ncolumns:\n{columns}"))["t"], "/lake/t")
    assert "c299 >= 0" in words(html)
    assert words(re.sub("</summary>.*?</details>", "", html)).startswith(
        "t at /lake/t 300 columns; primary key c0 302 rules: 300 Delta CHECK, 1 Delta NOT NULL, 1 audit Types:"
    )


def test_stored_text_stays_text(contract_file):
    text = '"><script>x</script>\u202e'
    report = Report(
        text,
        "refused",
        1,
        violations=[Violation(text, "type", [], "error", 1, [{text: text, REMARK: text}], text, text)],
        notes=[text],
        unenforced=[text],
    )
    rules = load_contracts(contract_file(CONTRACT))["orders"]
    rules = replace(rules, contract=replace(rules.contract, name=text, owner=text, version=text, description=text))
    for html in [
        report_html(report),
        plan_html(plan.Plan(text, 1, [plan.Step("", "", text)], drift=[text])),
        summary_html(
            summary.Summary(
                [
                    summary.Step(text, report),
                    summary.Step(text, error=SourceError(text)),
                    summary.Step(text, blocked_by=text),
                ]
            )
        ),
        table_html(rules, text),
    ]:
        assert "<script" not in html
        assert "\u202e" not in html
        assert r'"><script>x</script>\u202e' in words(html)


def test_styles_stay_inside_the_fragment_and_leave_the_text_colour_to_the_host():
    (style,) = re.findall("<style>(.*?)</style>", report_html(WRITTEN))
    selectors = [
        each.strip()
        for group in re.findall(r"([^{}]+)\{", re.sub(r":is\(.*?\)", "", style))
        for each in group.split(",")
    ]
    assert all(selector.startswith(".enforcer-view") for selector in selectors)
    assert set(re.findall(r"[ ;]color: (\w+)", style)) == {"inherit"}
