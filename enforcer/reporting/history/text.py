"""The history as plain text."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from enforcer.reporting.history.labels import clip, duration, gist, stamp, utc
from enforcer.reporting.history.state import State, effect, gravest_first, outcome, worst_first
from enforcer.reporting.overview import Run, TableOverview
from enforcer.reporting.text import count, grid

_WIDTH = 120
_NAME = 32
_RULES = 3


def render_history(tables: Sequence[TableOverview], limit: int) -> str:
    """Each table's state, the worst first, and then the latest `limit` runs of them all, the newest first."""
    if not tables:
        return "no tables"
    states = worst_first(tables)
    blocks = _one_table(states[0]) if len(states) == 1 else _many_tables(states)
    runs = [(table.name, run) for table in tables for run in reversed(table.runs)]
    runs.sort(key=lambda named: utc(named[1].started_at), reverse=True)
    if shown := runs[: max(limit, 0)]:
        title = count(len(runs), "run") if shown == runs else f"the latest {len(shown):,} of {count(len(runs), 'run')}"
        blocks += [f"{title}:", _runs(shown, named=len(states) > 1)]
    return "\n\n".join(blocks)


def _one_table(state: State) -> list[str]:
    table = state.table
    size = "no table yet" if table.version is None else f"{count(table.rows)} at version {table.version}"
    since = f" since {stamp(table.quarantined_since)} UTC" if table.quarantined_since else ""
    by_rule = Counter(table.quarantined_by_rule).most_common()
    facts = {
        "location": table.location,
        "contract": table.contract_version,
        "owner": table.owner,
        "contact": table.contact,
        "last write": state.write and f"{outcome(state.write).label} at {stamp(state.write.started_at)} UTC",
        "last audit": state.audit and f"{outcome(state.audit).label} at {stamp(state.audit.started_at)} UTC",
        "quarantine": f"{count(table.quarantined)} waiting{since}" if table.quarantined else None,
    }
    lines = [(name, clip(value, _WIDTH - 15)) for name, value in facts.items() if value]
    lines += [("", line) for line in _few([f"{clip(rule, 60)}: {count(rows)}" for rule, rows in by_rule])]
    return [f"{clip(table.name, 60)}: {state.verdict.label}; {size}", *([grid(lines)] if lines else [])]


def _many_tables(states: Sequence[State]) -> list[str]:
    levels = Counter(state.verdict.level for state in states)
    words = {"bad": "failing", "warn": "to look at", "good": "ok", "idle": "idle"}
    columns = [
        ["table", *(clip(state.table.name, _NAME) for state in states)],
        ["state", *(state.verdict.label for state in states)],
        _right("rows", (None if state.table.version is None else state.table.rows for state in states)),
        _right("version", (state.table.version for state in states)),
        _right("waiting", (state.table.quarantined or None for state in states)),
        ["last write (UTC)", *(stamp(state.write.started_at)[:-3] if state.write else "-" for state in states)],
    ]
    room = _room(columns, least=12)
    columns.append(["owner", *(gist(state.table.owner or state.table.contact or "-", room) for state in states)])
    summary = ", ".join(f"{number:,} {words[level]}" for level, number in levels.items())
    return [f"{count(len(states), 'table')}: {summary}", grid(list(zip(*columns, strict=True)))]


def _runs(runs: Sequence[tuple[str, Run]], named: bool) -> str:
    columns = [
        ["started (UTC)", *(stamp(run.started_at) for _, run in runs)],
        *([["table", *(clip(name, 24) for name, _ in runs)]] if named else []),
        ["operation", *(clip(run.operation, 12) for _, run in runs)],
        ["outcome", *(outcome(run).label for _, run in runs)],
    ]
    room = _room(columns, least=40)
    header, *cells = zip(*columns, strict=True)
    lines = [(*header, "details")]
    for left, (_, run) in zip(cells, runs, strict=True):
        first, *more = _details(run, room)
        lines += [(*left, first), *((*[""] * len(left), line) for line in more)]
    return grid(lines)


def _details(run: Run, width: int) -> list[str]:
    committed = run.status == "committed" and run.table_version is not None
    facts = [
        *effect(run).split(", "),
        f"version {run.table_version}" * committed,
        f"batch {clip(run.batch_id, 28)}" if run.batch_id else "",
        duration(run.seconds),
    ]
    lines: list[str] = []
    for fact in filter(None, facts):  # a line breaks between facts, never inside one
        if lines and len(lines[-1]) + len(fact) + 2 <= width:
            lines[-1] += f", {fact}"
        else:
            lines.append(fact)
    rules = [
        f"{clip(broken.rule, width - 3)}{' (warning)' * (broken.severity == 'warn')}: {count(broken.rows)}"
        for broken in gravest_first(run)
    ]
    why = [gist(run.reason or "", 3 * width), *_few(rules)]
    return lines + [f"  {line}" for text in why for line in textwrap.wrap(text, width - 2)]


def _few(rules: list[str]) -> list[str]:
    return rules if len(rules) <= _RULES + 1 else [*rules[:_RULES], f"and {len(rules) - _RULES:,} more rules"]


def _right(title: str, numbers: Iterable[int | None]) -> list[str]:
    cells = [title, *("-" if number is None else f"{number:,}" for number in numbers)]
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]


def _room(columns: Sequence[Sequence[str]], least: int) -> int:
    """The width that `grid` leaves for one more column."""
    return max(least, _WIDTH - 2 - sum(max(map(len, column)) + 3 for column in columns))
