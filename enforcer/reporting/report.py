"""The result of a write or a check."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from enforcer.contract.model import Severity
from enforcer.rules.model import Kind, Rule
lazy from enforcer.reporting.notebook.views import report_html
lazy from enforcer.reporting.text import render_report

Status = Literal["committed", "refused", "skipped", "checked"]
MAX_SAMPLES = 5
HIDDEN = "<pii>"
ROW_COUNTS = ("rows_read", "rows_written", "rows_quarantined", "rows_superseded", "rows_deleted")
REMARK = "_remark"  # the key of a sample that says what is wrong with it


@dataclass(frozen=True)
class Violation:
    """One broken rule. `rows` counts the batch's rows that break it; `samples` shows a few as dicts."""

    rule: str
    kind: Kind
    columns: list[str]
    severity: Severity
    rows: int
    samples: list[dict[str, Any]] = field(default_factory=list)
    enforced_by: str = "audit"
    message: str = ""  # what the rule demands

    @classmethod
    def of(cls, rule: Rule, rows: int, samples: list[dict[str, Any]] | None = None) -> Violation:
        by = rule.enforced_by.value
        return cls(rule.name, rule.kind, list(rule.columns), rule.severity, rows, samples or [], by, rule.meaning)


def errors_first(violations: Iterable[Violation]) -> list[Violation]:
    return sorted(violations, key=lambda violation: violation.severity != "error")


@dataclass(frozen=True)
class Report:
    """`version` is the commit's; for a skipped batch, the first commit's; otherwise the one judged."""

    table: str
    status: Status
    version: int | None
    rows_read: int = 0
    rows_written: int = 0
    rows_quarantined: int = 0
    rows_superseded: int = 0
    rows_deleted: int = 0
    violations: list[Violation] = field(default_factory=list)
    unenforced: list[str] = field(default_factory=list)  # declared rules that nothing checked
    batch_id: str | None = None
    reason: str | None = None  # for the status, where the violations do not say it
    lost_race: bool = False  # committed, but a writer outside our locks broke a reference meanwhile
    changes: list[str] | None = None  # what `apply` did to the table
    run: str | None = None  # its id in the history, and in the commit's metadata
    notes: list[str] = field(default_factory=list)  # an audit that could not be judged, an alert that was lost
    of_stored_rows: bool = False
    baselines: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # what each row_count_ratio counted
    rows_discarded: int = 0  # from the quarantine, because this delete or overwrite covers them

    @property
    def ok(self) -> bool:
        return all(violation.severity != "error" for violation in self.violations)

    @property
    def exit_status(self) -> int:
        """Of the command line. Rows in quarantine are no failure."""
        return 0 if self.ok or (self.status == "committed" and not self.lost_race) else 1

    def to_dict(self) -> dict[str, Any]:
        """Plain data, fit for JSON."""
        return {"ok": self.ok, **asdict(self)}

    def __str__(self) -> str:
        return render_report(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return report_html(self)
