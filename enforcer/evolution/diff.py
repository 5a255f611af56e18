"""Compares two versions of a set of contracts, and decides whether the changes are allowed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date

from enforcer.contract.model import Contract
from enforcer.contract.paths import Path
from enforcer.contract.versions import major
from enforcer.evolution.affected_consumers import AffectedConsumers
from enforcer.evolution.changes import Breaks, Change, TableDiff
from enforcer.evolution.column_changes import ColumnDiff
from enforcer.evolution.constraints import NormalizationContext, extract_constraints, get_referenced_columns
from enforcer.evolution.consumers import group_by_table
from enforcer.evolution.deprecation import find_removal_error
from enforcer.evolution.matching import Renames, apply_renames, find_renames
from enforcer.evolution.rule_changes import find_rule_changes
from enforcer.evolution.setting_changes import find_setting_changes
from enforcer.formats.loading import Declarations


def diff(old: Declarations, new: Declarations, today: date) -> list[TableDiff]:
    """Return a diff for each table that changed from `old` to `new`. Deprecation dates are compared with `today`."""
    renames = {
        name: find_renames(old.known[name], contract) for name, contract in new.known.items() if name in old.known
    }
    old_consumers, new_consumers = group_by_table(old.consumers), group_by_table(new.consumers)
    referenced_paths = _find_referenced_paths(new.known, renames)
    table_diffs = []
    for name in {**new.known, **old.known}:
        old_contract, new_contract = old.known.get(name), new.known.get(name)
        affected_consumers = AffectedConsumers(
            old_consumers.get(name, ()), new_consumers.get(name, ()), renames.get(name, {})
        )
        if old_contract and new_contract:
            changes = list(affected_consumers.find_consumer_changes())
            if old_contract != new_contract:
                columns = ColumnDiff(old_contract, new_contract, renames[name])
                contract_changes = _compare_contracts(columns, old.known, new.known, renames, today)
                changes += [
                    affected_consumers.classify_change(change, columns, referenced_paths.get(name, ()))
                    for change in contract_changes
                ]
            table_diffs.append(_build_table_diff(old_contract, new_contract, changes))
        elif old_contract:
            table_diffs.append(_build_removal_diff(old_contract, affected_consumers, today))
        elif new_contract:
            addition = Change("added", "the table is added", place=new_contract.place)
            table_diffs.append(TableDiff(new_contract.name, None, new_contract.version, (addition,)))
    return [table for table in table_diffs if table.changes]


def _compare_contracts(
    columns: ColumnDiff,
    old: Mapping[str, Contract],
    new: Mapping[str, Contract],
    renames: Mapping[str, Renames],
    today: date,
) -> Iterator[Change]:
    old_contract, new_contract = columns.old, columns.new
    yield from columns.find_changes(today)
    # Use one time zone for both versions, so that changing it does not also change every bound.
    context = NormalizationContext(
        new, types=columns.get_common_types(), time_zone=min(old_contract.timezone, new_contract.timezone)
    )
    yield from find_rule_changes(
        columns,
        extract_constraints(old_contract, replace(context, contracts_by_name=old, renames=renames)),
        extract_constraints(new_contract, context),
    )
    yield from (
        replace(change, place=new_contract.place)
        for change in find_setting_changes(old_contract, new_contract, renames[new_contract.name.lower()])
    )


def _find_referenced_paths(contracts: Mapping[str, Contract], renames: Mapping[str, Renames]) -> dict[str, set[Path]]:
    """Return the fields that foreign keys refer to, by lower-cased parent table name."""
    paths_by_table: dict[str, set[Path]] = {}
    for contract in contracts.values():
        for reference in contract.references:
            parent = reference.table.lower()
            paths = get_referenced_columns(reference, contracts.get(parent))
            paths_by_table.setdefault(parent, set()).update(
                apply_renames(path, renames.get(parent, {})) for path in paths
            )
    return paths_by_table


def _build_table_diff(old: Contract, new: Contract, changes: list[Change]) -> TableDiff:
    problems = [change.blocking_reason for change in changes if change.blocking_reason]
    required_major = major(old.version) + 1
    if any(change.breaks and change.kind != "version" for change in changes) and major(new.version) < required_major:
        problems.insert(0, f'a breaking change needs a new major version. Write "version: {required_major}.0.0".')
    breaking_first = sorted(changes, key=lambda change: not change.breaks)
    return TableDiff(new.name, old.version, new.version, tuple(breaking_first), tuple(problems))


def _build_removal_diff(old: Contract, affected_consumers: AffectedConsumers, today: date) -> TableDiff:
    """Build the diff of a removed table. It has no new version, so only its deprecation date is checked."""
    blocking_reason = find_removal_error("the table", [old.deprecated], today)
    change = Change(
        "removed",
        "the table is removed",
        Breaks.BOTH,
        place=old.place,
        hurts=affected_consumers.consumers,
        blocking_reason=blocking_reason,
    )
    return TableDiff(old.name, old.version, None, (change,), (blocking_reason,) if blocking_reason else ())
