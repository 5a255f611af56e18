"""Compares the table-level settings of two versions of a contract."""

import os
import re
from collections.abc import Iterator, Sequence

from enforcer.contract.model import Contract, History
from enforcer.contract.paths import Path
from enforcer.contract.versions import is_newer
from enforcer.evolution.changes import Breaks, Change, describe_change
from enforcer.evolution.matching import Renames, apply_renames

_STRICTNESS = {"cast": 0, "widen": 1, "strict": 2}
_UTC_ALIASES = r"(Etc/)?(UTC|UCT|Universal|Zulu|Greenwich|GMT([+-]?0)?)"


def find_setting_changes(old: Contract, new: Contract, renames: Renames) -> Iterator[Change]:
    yield from _compare_enforcement(old, new)
    yield from _compare_storage(old, new, renames)
    yield from _compare_metadata(old, new)


def _build_change(old: Contract, new: Contract, key: str, breaks: Breaks = Breaks.NONE) -> Change:
    return Change(
        key, describe_change(key, _format_setting(getattr(old, key)), _format_setting(getattr(new, key))), breaks
    )


def _compare_enforcement(old: Contract, new: Contract) -> Iterator[Change]:
    if is_newer(old.version, new.version):
        message = f"the version falls from {old.version} to {new.version}"
        blocking_reason = (
            f"a table under version {old.version} refuses jobs with a lower one. Give at least that version."
        )
        yield Change("version", message, Breaks.WRITERS, blocking_reason=blocking_reason)
    if len({re.sub(f"^{_UTC_ALIASES}$", "UTC", contract.timezone) for contract in (old, new)}) > 1:
        yield _build_change(old, new, "timezone", Breaks.READERS)
    if old.enforced != new.enforced:
        yield _build_change(old, new, "enforced", Breaks.WRITERS if new.enforced else Breaks.READERS)
    if old.types != new.types:
        yield _build_change(
            old, new, "types", Breaks.WRITERS if _STRICTNESS[new.types] > _STRICTNESS[old.types] else Breaks.NONE
        )
    if old.extra_columns != new.extra_columns:
        breaks = Breaks.WRITERS if new.extra_columns == "refuse" else Breaks.NONE
        if old.extra_columns == "keep":
            breaks |= Breaks.READERS
        yield _build_change(old, new, "extra_columns", breaks)


def _compare_storage(old: Contract, new: Contract, renames: Renames) -> Iterator[Change]:
    if _normalize_snapshot(old.snapshot, renames) != _normalize_snapshot(new.snapshot, {}):
        yield _build_change(old, new, "snapshot", Breaks.BOTH)
    if _normalize_columns(old.partition_by, renames) != _normalize_columns(new.partition_by, {}):
        yield _build_change(old, new, "partition_by", Breaks.WRITERS)  # the table must be rewritten
    if _normalize_columns(old.cluster_by, renames) != _normalize_columns(new.cluster_by, {}):
        yield _build_change(old, new, "cluster_by")
    if not _get_table_locations(old) & _get_table_locations(new):
        message = describe_change("the table's location", old.path or old.table, new.path or new.table)
        yield Change(
            "location",
            message,
            Breaks.NONE if None in _get_table_locations(old) | _get_table_locations(new) else Breaks.BOTH,
        )
    if old.name != new.name:
        message = f"the name changes from {old.name} to {new.name}, and with it the table's directory in a warehouse"
        yield Change("location", message, Breaks.BOTH)
    for name in sorted({*old.properties, *new.properties}):
        if (old_value := old.properties.get(name) or "") != (new_value := new.properties.get(name) or ""):
            enables_append_only = (name.lower(), new_value.lower()) == (
                "delta.appendonly",
                "true",
            ) and old_value.lower() != "true"
            yield Change(
                "properties",
                describe_change(f"property {name}", old_value, new_value),
                Breaks.WRITERS if enables_append_only else Breaks.NONE,
            )


def _compare_metadata(old: Contract, new: Contract) -> Iterator[Change]:
    yield from (
        _build_change(old, new, key)
        for key in ("owner", "contact", "deprecated")
        if getattr(old, key) != getattr(new, key)
    )
    if (old.description or "").split() != (new.description or "").split():
        yield Change("description", "the description is changed")
    old_rules, new_rules = ({rule.name or rule.reason for rule in contract.unenforced} for contract in (old, new))
    for name in sorted(old_rules ^ new_rules):
        yield Change("unenforced", f'"{name}" is {"now" if name in new_rules else "no longer"} listed as not enforced')


def _format_setting(value: object) -> str:
    if isinstance(value, History):
        compared_columns = (
            value.updated_at if value.strategy == "timestamp" else _format_setting(value.check_cols) or "all columns"
        )
        return f"{value.strategy} of {compared_columns} (hard_deletes: {value.hard_deletes})"
    if isinstance(value, tuple):
        return ", ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value or "")


def _normalize_columns(columns: Sequence[str], renames: Renames) -> list[Path]:
    return [apply_renames((name,), renames) for name in columns]


def _normalize_snapshot(history: History | None, renames: Renames) -> object:
    return history and (
        history.strategy,
        history.hard_deletes,
        apply_renames((history.updated_at or "",), renames),
        set(_normalize_columns(history.check_cols, renames)),
    )


def _get_table_locations(contract: Contract) -> set[str | None]:
    """Return the aliases of the table's location. Copies of a file in two directories share the relative path."""
    if contract.path and contract.place and os.path.isabs(contract.path):
        return {contract.path, os.path.relpath(contract.path, os.path.dirname(contract.place.file) or ".")}
    return {contract.path or (contract.table and contract.table.lower())}
