"""A diff of contracts as text, as Markdown and as data."""

import re
from collections.abc import Sequence

from enforcer.contract.paths import show_path
from enforcer.evolution.changes import Change, TableDiff
from enforcer.reporting.text import count, printable


def is_allowed(tables: Sequence[TableDiff]) -> bool:
    return not any(table.problems for table in tables)


def render_changes(tables: Sequence[TableDiff], notes: Sequence[str] = ()) -> str:
    blocks = []
    for table in tables:
        width = max(len(_class(change)) for change in table.changes)
        lines = [_title(table)]
        for change in table.changes:
            lines.append(f"  {_class(change):<{width}}   {change.message}" + f"  ({change.place})" * bool(change.place))
            lines += [f"  {'':<{width}}     hurts {consumer}" for consumer in change.hurts]
        blocks.append([*lines, *(f"  not allowed: {problem}" for problem in table.problems)])
    blocks.append([*(f"note: {note}" for note in notes), _summary(tables)])
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks)


def changes_as_markdown(tables: Sequence[TableDiff], notes: Sequence[str] = ()) -> str:
    blocks = ["## Contract changes", _summary(tables), *(f"Note: {_escaped(note)}" for note in notes)]
    for table in tables:
        rows = [("class", "change", "hurts", "where"), ("---",) * 4]
        for change in table.changes:
            label = f"**{_class(change)}**" if change.breaks else _class(change)
            hurts = ", ".join(map(str, change.hurts))
            rows.append((label, _escaped(change.message), _escaped(hurts), _escaped(str(change.place or ""))))
        blocks += [f"### {_escaped(_title(table))}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks += [f"**Not allowed:** {_escaped(problem)}" for problem in table.problems]
    return "\n\n".join(blocks)


def changes_as_data(tables: Sequence[TableDiff], notes: Sequence[str] = ()) -> dict[str, object]:
    return {
        "ok": is_allowed(tables),
        "breaking": any(table.is_breaking for table in tables),
        "tables": [vars(table) | {"changes": list(map(_as_data, table.changes))} for table in tables],
        "notes": notes,
    }


def _as_data(change: Change) -> dict[str, object]:
    return {
        "kind": change.kind,
        "breaks": change.breaks.sides,
        "columns": sorted(map(show_path, change.paths)),
        "message": change.message,
        "hurts": [{"name": consumer.name, "contact": consumer.contact} for consumer in change.hurts],
        "place": change.place and str(change.place),
    }


def _class(change: Change) -> str:
    return f"breaks {' and '.join(change.breaks.sides)}" if change.breaks else "safe"


def _title(table: TableDiff) -> str:
    versions = " to ".join(dict.fromkeys(filter(None, [table.old_version, table.new_version])))
    return f"{table.table}, version {versions}" if versions else table.table


def _summary(tables: Sequence[TableDiff]) -> str:
    changes = [change for table in tables for change in table.changes]
    if not changes:
        return "No changes."
    breaking = sum(bool(change.breaks) for change in changes)
    verdict = ("Allowed." if is_allowed(tables) else "Not allowed.") if breaking else "All safe."
    total = f"{count(len(changes), 'change')} in {count(len(tables), 'table')}"
    return total + f", {breaking:,} breaking" * bool(breaking) + f". {verdict}"


def _escaped(text: str) -> str:
    """No markup, link or image. A zero-width space keeps "@team" and "#12" from notifying anyone."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"(?<!\w)@(?=\w)|#(?=\d)", r"\g<0>&#8203;", text)
