"""What the runs of a table add up to. Both views judge by this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from enforcer.reporting.history.labels import clip
from enforcer.reporting.overview import BrokenRule, Run, TableOverview
from enforcer.reporting.text import count

Level = Literal["bad", "warn", "good", "idle"]
LEVELS: tuple[Level, ...] = ("bad", "warn", "good", "idle")  # the worst first


@dataclass(frozen=True)
class Verdict:
    level: Level
    label: str


@dataclass(frozen=True)
class State:
    table: TableOverview
    verdict: Verdict
    write: Run | None  # the latest one that was not skipped
    audit: Run | None


@dataclass(frozen=True)
class Tally:
    """One rule over many runs."""

    rule: str
    kind: str
    severity: str
    runs: int
    rows: int


def outcome(run: Run) -> Verdict:
    if run.status == "skipped":
        return Verdict("idle", "skipped")
    if run.status == "failed":
        return Verdict("bad", "audit error" if run.operation == "audit" else "failed")
    if run.status == "refused":
        return Verdict("bad", "refused")
    if run.rows_quarantined:
        return Verdict("warn", "quarantined")
    if not run.ok:  # a write gets here when a rival broke a reference during its commit
        return Verdict("bad", "audit failed" if run.operation == "audit" else "rules broken")
    if run.violations:
        return Verdict("warn", "warnings")
    return Verdict("good", "passed" if run.status == "checked" else clip(run.status, 12))


def state_of(table: TableOverview) -> State:
    """The worse of the latest write and the latest audit: neither says anything about what the other found."""
    runs = [run for run in reversed(table.runs) if run.status != "skipped"]
    write = next((run for run in runs if run.operation != "audit" and run.status != "checked"), None)
    audit = next((run for run in runs if run.operation == "audit"), None)
    verdicts = [outcome(run) for run in (write, audit) if run and outcome(run).level != "good"]
    if table.quarantined:
        verdicts.append(Verdict("warn", "rows waiting"))
    verdicts.append(
        Verdict("good", "ok") if write or audit else Verdict("idle", "no writes" if table.runs else "no runs")
    )
    return State(table, min(verdicts, key=lambda verdict: LEVELS.index(verdict.level)), write, audit)


def worst_first(tables: Sequence[TableOverview]) -> list[State]:
    return sorted(map(state_of, tables), key=lambda state: LEVELS.index(state.verdict.level))


def gravest_first(run: Run) -> list[BrokenRule]:
    return sorted(run.violations, key=lambda broken: (broken.severity == "warn", -broken.rows))


def most_broken(runs: Sequence[Run]) -> list[Tally]:
    times: Counter[str] = Counter()
    rows: Counter[str] = Counter()
    latest: dict[str, BrokenRule] = {}
    for run in runs:
        times.update({broken.rule for broken in run.violations})
        for broken in run.violations:
            rows[broken.rule] += broken.rows
            latest[broken.rule] = broken
    tallies = [Tally(rule, last.kind, last.severity, times[rule], rows[rule]) for rule, last in latest.items()]
    return sorted(tallies, key=lambda tally: (-tally.runs, -tally.rows, tally.rule))


def effect(run: Run) -> str:
    """What became of the rows, such as "980 rows written, 20 quarantined"."""
    if run.status == "skipped":
        return "nothing written"
    if run.status != "committed":
        verb = {"refused": "refused", "checked": "checked"}.get(run.status, "read")
        return f"{count(run.rows_read)} {verb}" if run.rows_read or run.status == "checked" else ""
    counts = {
        "written": run.rows_written,
        "quarantined": run.rows_quarantined,
        "superseded": run.rows_superseded,
        "deleted": run.rows_deleted,
    }
    (verb, first), *rest = [(what, number) for what, number in counts.items() if number] or [("written", 0)]
    return ", ".join([f"{count(first)} {verb}", *(f"{number:,} {what}" for what, number in rest)])
