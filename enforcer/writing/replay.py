"""Gives quarantined rows another try, in the mode that they came in."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.keyed import key_names, keys_of
from enforcer.contract.model import Contract
from enforcer.errors import ContractError
from enforcer.reporting.report import ROW_COUNTS, Report
from enforcer.rules.model import RuleSet
from enforcer.rules.quoting import identifier, literal
from enforcer.sources.json_files import member
from enforcer.sources.source import ABSENT, EXTRA, MALFORMED, ORIGINAL, RECORD, UNDECLARED, Source
from enforcer.storage.rows import Rows
from enforcer.storage.version import BatchId, Layout
from enforcer.storage.workspace import Workspace
from enforcer.writing import fit
from enforcer.writing.journal import Journal
from enforcer.writing.loop import Terms, Write, given, quarantine_of
from enforcer.writing.modes.append import Append
from enforcer.writing.modes.base import Mode
from enforcer.writing.modes.delete import DeleteKeys
from enforcer.writing.modes.merge import Merge
from enforcer.writing.modes.snapshot import Snapshot
from enforcer.writing.quarantine.attempts import Attempt, State
from enforcer.writing.quarantine.columns import ATTEMPT, PROVENANCE, ROW_ID, RULES, TEXTS
from enforcer.writing.quarantine.entries import RECORD_FAULTS
from enforcer.writing.quarantine.replayed_rows import ReplayedRows
from enforcer.writing.quarantine.superseded_rows import not_overtaken
from enforcer.writing.sorting import Allowance
from enforcer.writing.target import Tables, Target

Fix = Callable[[DataFrame], DataFrame]
_ADDING_MODES = ("append", "overwrite")


def replay(work: Workspace, target: Target, fix: Fix | None) -> Report:
    """Replay the pending rows in the order in which they came, with one commit for each run of one mode."""
    tables = Tables(work, target)
    quarantine, reports = quarantine_of(tables), []
    with tables.locked():
        if layout := tables.own.pin().layout:
            fit.require_fit(target.rules, layout, target.location)
        state = quarantine.recover()
        quarantine.follow()
        groups = _group_attempts(state.waiting, keeps_order=target.rules.contract.primary_key is not None)
        groups = [part for group in groups for part in _split_partial_changes(tables, state, group)]
        for index, attempts in enumerate(groups):
            target.progress("reading the quarantine")
            later_changes = [
                each.id for group in groups[index + 1 :] for each in group if each.mode_name not in _ADDING_MODES
            ]
            # An earlier commit of this replay may have changed or erased some.
            rows = work.materialize(quarantine.rows(quarantine.state() if index else state, attempts, work.spark))
            replayed = ReplayedRows(sorted(attempt.id for attempt in attempts), later_changes)
            mode = _mode(target.rules, dict(attempts[0].spec or {}))
            reports.append(_replay_rows(tables, mode, rows, replayed, fix))
        quarantine.tidy()
        if not reports:
            return Report(
                target.rules.contract.name, "skipped", tables.own.pin().number, reason="no rows are in quarantine"
            )
    totals: dict[str, Any] = {
        name: sum(getattr(report, name) for report in reports) for name in (*ROW_COUNTS, "rows_discarded")
    }
    totals["notes"] = [note for report in reports for note in report.notes]
    totals["lost_race"] = any(report.lost_race for report in reports)
    return replace(
        reports[-1], batch_id=None, violations=[each for report in reports for each in report.violations], **totals
    )


def _group_attempts(attempts: Sequence[Attempt], *, keeps_order: bool) -> list[list[Attempt]]:
    """Group the attempts of one mode, except across an attempt whose order against theirs matters."""

    def commute(one: Attempt, other: Attempt) -> bool:
        only_add = all(attempt.mode_name in _ADDING_MODES for attempt in (one, other))
        return not keeps_order or only_add

    groups: list[list[Attempt]] = []
    for attempt in attempts:
        candidates = (
            group for group in reversed(groups) if group[0].spec == attempt.spec or not commute(group[0], attempt)
        )
        if (group := next(candidates, None)) and group[0].spec == attempt.spec:
            group.append(attempt)
        else:
            groups.append([attempt])
    return groups


def _split_partial_changes(tables: Tables, state: State, group: list[Attempt]) -> list[list[Attempt]]:
    """Without a sequence a merge applies one change to a key, so changes that add up take a commit for each attempt."""
    if len(group) == 1 or group[0].is_sequenced or group[0].mode_name != "merge":
        return [group]
    rows, key = quarantine_of(tables).rows(state, group, tables.work.spark), tables.target.rules.keys[0].key
    changes = keys_of(rows, key, ATTEMPT, f"size({ABSENT}) > 0 AS is_partial").groupBy(*key_names(key))
    adding_up = changes.agg(expr(f"min({ATTEMPT}) <> max({ATTEMPT}) AND bool_or(is_partial) AS adds_up")).where(
        "adds_up"
    )
    with tables.work.sized_for(0):
        return [group] if adding_up.isEmpty() else [[attempt] for attempt in group]


def _replay_rows(tables: Tables, mode: Mode, rows: DataFrame, replayed: ReplayedRows, fix: Fix | None) -> Report:
    work, target, version = tables.work, tables.target, tables.own.pin()
    row_count = rows.count()
    if mode.replaces_by_key:
        rows = not_overtaken(Rows(rows, row_count, row_count), mode, version)
    rows = quarantine_of(tables).visible(rows)
    if fix:
        original_rows = work.materialize(rows.withColumn(ROW_ID, expr("monotonically_increasing_id()")))
        rows = _fixed(work, original_rows, fix)
        replayed = replace(replayed, original_rows=original_rows, fixed_rows=rows)
    source = _source(rows, mode, version.layout)
    # Should another machine replay the same rows at the same time, only one commit goes through.
    batch_id = BatchId.named(f"replay:{hashlib.sha256(' '.join(replayed.attempt_ids).encode()).hexdigest()[:32]}")
    write = Write(work, target, mode, Terms(Allowance(), batch_id, replayed=replayed))
    report = Journal(work, target, "replay", source.name).around(partial(write.run, given(source)))
    passed_over = row_count - report.rows_read if report.status == "committed" else 0
    return replace(
        report, rows_read=report.rows_read + passed_over, rows_superseded=report.rows_superseded + passed_over
    )


def _mode(rules: RuleSet, spec: dict[str, Any]) -> Mode:
    name = spec.pop("mode")
    if name == "snapshot":
        return Snapshot(rules, is_whole=False, **spec)
    if name in _ADDING_MODES:
        # The rest of an overwrite's batch has replaced the old rows already, so its stragglers are only added.
        return Append(rules, came_as=name, **spec)
    return (Merge if name == "merge" else DeleteKeys)(rules, **spec)


def _fixed(work: Workspace, rows: DataFrame, fix: Fix) -> DataFrame:
    result = fix(work.move(rows, work.caller))
    if not isinstance(result, DataFrame):
        raise ContractError(f"fix must return a DataFrame, and returned a {type(result).__name__}.")
    if ORIGINAL not in result.columns and not rows.where(f"size({ORIGINAL}) > 0").isEmpty():
        raise ContractError(f"fix must keep the column {ORIGINAL}, or values that did not convert would become NULL.")
    return work.materialize(work.move(result, work.spark))


def _source(rows: DataFrame, mode: Mode, layout: Layout | None) -> Source:
    """The rows as input again. Text that did not convert is tried anew wherever its column is still NULL."""
    contract = mode.rules.contract
    empty = {
        ORIGINAL: f"CAST(map() AS {TEXTS})",
        EXTRA: f"CAST(map() AS {TEXTS})",
        ABSENT: "CAST(array() AS ARRAY<STRING>)",
        RECORD: "CAST(NULL AS STRING)",
    }
    rows = rows.drop(RULES).withColumns(
        {name: expr(f"coalesce({name}, {sql})" if name in rows.columns else sql) for name, sql in empty.items()}
    )
    rows = _with_newly_declared(rows, contract)
    given = [name for name in rows.columns if contract.row_type.find(name)]
    still_absent = (
        f"CASE WHEN array_contains({ABSENT}, {lower}) AND {_build_is_unset(name, layout)} THEN {lower} END"
        for name, lower in ((name, literal(name.lower())) for name in given)
    )
    rows = rows.withColumns(
        {
            ABSENT: expr(f"array_compact(CAST(array({', '.join(still_absent)}) AS ARRAY<STRING>))"),
            MALFORMED: expr(_original(RECORD_FAULTS[MALFORMED])),
        }
        | {name: expr(f"try_element_at({EXTRA}, {literal(name)})") for name in mode.control_names}
    )
    automatic = [name for name in given if name in mode.computed or (layout and _is_automatic(rows, name, layout))]
    return Source(
        rows.drop(*automatic),
        repeatable=True,
        name="quarantine",
        helpers=(
            ORIGINAL,
            EXTRA,
            ABSENT,
            RECORD,
            MALFORMED,
            UNDECLARED,
            *(name for name in (*PROVENANCE, ROW_ID) if name in rows.columns),
        ),
        text_columns=frozenset(mode.control_names),
        partial=frozenset(_distinct(rows, ABSENT)),
        retried=frozenset(_distinct(rows, f"map_keys({ORIGINAL})")),
        may_be_garbled=True,
    )


def _build_is_unset(column: str, layout: Layout | None) -> str:
    """Return SQL for whether a column that the input did not mention still has the value that it got for that."""
    default = layout.default_of(column) if layout and column.lower() in layout.fields else None
    is_null = f"{identifier(column)} IS NULL"
    return f"({is_null} OR {identifier(column)} = ({default}))" if default else is_null


def _original(key: str) -> str:
    return f"try_element_at({ORIGINAL}, {literal(key)})"


def _distinct(rows: DataFrame, lists: str) -> Sequence[str]:
    return [name for (name,) in rows.selectExpr(f"explode({lists})").distinct().collect()]


def _is_automatic(rows: DataFrame, name: str, layout: Layout) -> bool:
    return layout.must_fill(name) or (layout.can_fill(name) and rows.where(f"{identifier(name)} IS NOT NULL").isEmpty())


def _with_newly_declared(rows: DataFrame, contract: Contract) -> DataFrame:
    """A JSON field that the contract lacked, and has by now, is read from its record."""
    undeclared = f"split({_original(RECORD_FAULTS[UNDECLARED])}, ', ')"
    declared = [found[0] for name in _distinct(rows, undeclared) if (found := contract.row_type.find(name))]
    names = ", ".join(literal(name.lower()) for name in declared)
    rest = f"array_except({undeclared}, CAST(array({names}) AS ARRAY<STRING>))"
    rows = rows.withColumn(UNDECLARED, expr(f"CASE WHEN size({rest}) > 0 THEN array_join({rest}, ', ') END"))
    for name in declared:
        added = f"map_concat({ORIGINAL}, map({literal(name)}, {member(RECORD, name)}))"
        rows = rows.withColumn(
            ORIGINAL,
            expr(f"CASE WHEN array_contains({undeclared}, {literal(name.lower())}) THEN {added} ELSE {ORIGINAL} END"),
        )
    return rows
