"""Determines which consumers of a table a change affects."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from enforcer.contract.consumers import Consumer
from enforcer.contract.paths import Path
from enforcer.contract.types import ANY, DataType
from enforcer.evolution.changes import Breaks, Change
from enforcer.evolution.column_changes import ColumnDiff
from enforcer.evolution.consumers import is_readable_as
from enforcer.evolution.matching import Renames, apply_renames, index_fields


class AffectedConsumers:
    """The consumers of one table, with the fields that each reads in either version.

    Both versions count, because removing a consumer together with its column gives that consumer no notice.
    """

    def __init__(self, old: Sequence[Consumer], new: Sequence[Consumer], renames: Renames) -> None:
        self._old_consumers = {consumer.name.lower(): consumer for consumer in old}
        self._new_consumers = {consumer.name.lower(): consumer for consumer in new}
        self._consumers_by_name = self._old_consumers | self._new_consumers
        self._read_types: dict[str, dict[Path, DataType]] = {name: {} for name in self._consumers_by_name}
        for consumer in (*old, *new):
            contract = consumer.contract
            read_types = {apply_renames(path, renames): field.type for path, field in index_fields(contract).items()}
            read_types |= {apply_renames(field.path, renames): field.type for field in contract.fields}
            if consumer.faults:
                read_types = {(): ANY}  # the columns of an invalid consumer are unknown, so assume all
            self._read_types[consumer.name.lower()] |= read_types

    @property
    def consumers(self) -> tuple[Consumer, ...]:
        return tuple(self._consumers_by_name.values())

    def find_consumer_changes(self) -> Iterator[Change]:
        """Yield a change for each added or removed consumer."""
        for name, consumer in self._consumers_by_name.items():
            if name not in self._old_consumers:
                yield Change("consumer", f"consumer {consumer} is added", place=consumer.place)
            elif name not in self._new_consumers:
                yield Change("consumer", f"consumer {consumer} is removed", place=consumer.place)

    def classify_change(self, change: Change, columns: ColumnDiff, referenced_paths: Collection[Path]) -> Change:
        """Reclassify `change` by the consumers it affects. `referenced_paths` are the targets of foreign keys."""
        readers = [
            name
            for name, read_types in self._read_types.items()
            if not change.paths or _reads_any(read_types, change.paths)
        ]
        is_used = readers or any(path in referenced_paths or path in columns.added for path in change.paths)
        if self._consumers_by_name and change.breaks and not is_used:
            message = f"{change.message}; no consumer reads it"
            if _affects_writers(change, columns):
                message += ", but writers must be updated"
            return replace(change, breaks=Breaks.NONE, blocking_reason=None, message=message)
        if change.kind == "widened":
            (path,) = change.paths
            old_field, new_field = columns.common[path]
            expected_types = {name: self._read_types[name].get(path, ANY) for name in readers}
            readers = [
                name
                for name, expected_type in expected_types.items()
                if is_readable_as(old_field.type, expected_type) and not is_readable_as(new_field.type, expected_type)
            ]
            if readers:
                message = f"{change.message}, which is wider than the type that a consumer declares"
                change = replace(change, breaks=change.breaks | Breaks.READERS, message=message)
        if Breaks.READERS not in change.breaks:
            readers = []
        return replace(change, hurts=tuple(self._consumers_by_name[name] for name in readers))


def _affects_writers(change: Change, columns: ColumnDiff) -> bool:
    """Return True if a batch in the old schema may be rejected, even if `change` is classified by its readers."""
    if change.kind == "removed":
        return columns.new.extra_columns == "refuse"
    return Breaks.WRITERS in change.breaks or change.kind in ("narrowed", "retyped", "renamed")


def _reads_any(read_types: dict[Path, DataType], paths: Collection[Path]) -> bool:
    """Return True if any of `paths` is read. Reading an untyped column includes all its nested fields."""
    return any(path in read_types or ANY in (read_types.get(path[:1]), read_types.get(())) for path in paths)
