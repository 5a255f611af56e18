"""What became of several tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from enforcer.errors import exit_status
from enforcer.reporting.report import Report
from enforcer.reporting.text import count, grid, headline
lazy from enforcer.reporting.notebook.views import summary_html


@dataclass(frozen=True)
class Step:
    """One table's turn. It ended in a report or an error, or did not begin because of another table."""

    table: str
    report: Report | None = None
    error: Exception | None = None
    blocked_by: str | None = None

    @property
    def exit_status(self) -> int:
        return exit_status(self.error) if self.error else self.report.exit_status if self.report else 0

    @property
    def outcome(self) -> str:
        if self.report is None:
            return "failed" if self.error else "not run"
        return "ok" if not self.exit_status else "refused" if self.report.status == "refused" else "broken"

    @property
    def gist(self) -> str:
        if self.report:
            return headline(self.report).removeprefix(f"{self.report.table}: ")
        return type(self.error).__name__ if self.error else f"it depends on {self.blocked_by}"

    def to_dict(self) -> dict[str, Any]:
        error = self.error and {"error": type(self.error).__name__, "message": str(self.error)}
        report = self.report and self.report.to_dict()
        return {
            "table": self.table,
            "outcome": self.outcome,
            "blocked_by": self.blocked_by,
            "report": report,
            **(error or {}),
        }


@dataclass(frozen=True)
class Summary:
    steps: Sequence[Step]

    def __getitem__(self, table: str) -> Step:
        return {step.table.lower(): step for step in self.steps}[table.lower()]

    @property
    def exit_status(self) -> int:
        """The gravest of the tables'."""
        return max((step.exit_status for step in self.steps), default=0)

    @property
    def ok(self) -> bool:
        return not self.exit_status

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "tables": [step.to_dict() for step in self.steps]}

    @property
    def headline(self) -> str:
        outcomes = Counter(step.outcome for step in self.steps)
        totals = ", ".join(f"{number} {outcome}" for outcome, number in outcomes.items())
        return count(len(self.steps), "table") + f": {totals}" * bool(totals)

    def __str__(self) -> str:
        details = []
        for step in self.steps:
            if (report := step.report) is None:
                details += [f"{step.table}: {step.error}"] * bool(step.error)
            elif report.violations or report.changes or report.notes or report.unenforced:
                details.append(str(report))
        lines = [(step.table, step.outcome, step.gist) for step in self.steps]
        return "\n\n".join([*details, self.headline, grid(lines)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return summary_html(self)
