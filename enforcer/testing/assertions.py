"""Assertions that fail with the readable report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from enforcer.errors import suggest

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from enforcer.api.table import Table
    from enforcer.reporting.report import Report

    Rows = DataFrame | Sequence[Mapping[str, object]]


def assert_conforms(rows: Rows, table: Table, *, references: bool = True) -> Report:
    """That an append would accept the rows. With `references=False` no parent table need be filled."""
    __tracebackhide__ = True
    report = _check(rows, table, references)
    if not report.ok:
        raise AssertionError(f"The rows should meet the contract.\n\n{report}")
    return report


def assert_violates(rows: Rows, table: Table, *rules: str, references: bool = True) -> Report:
    """That the rows break each of these rules, warnings included; without any, that an append would refuse them."""
    __tracebackhide__ = True
    report = _check(rows, table, references)
    broken = [violation.rule for violation in report.violations]
    for rule in rules:
        if rule.lower() not in broken:
            hint = (
                ""
                if rule.lower() in table.rules
                else f" There is no such rule.{suggest(rule, [*broken, *table.rules])}"
            )
            raise AssertionError(f"The rows should break {rule}, and do not.{hint}\n\n{report}")
    if not rules and report.ok:
        raise AssertionError(f"The rows should break the contract, and do not.\n\n{report}")
    return report


def _check(rows: Rows, table: Table, references: bool) -> Report:
    return table.check(table.frame(rows) if isinstance(rows, list | tuple) else rows, references=references)  # type: ignore[arg-type]
