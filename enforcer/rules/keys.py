"""Compiles unique keys and references."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from enforcer.contract.model import Contract, Key, Reference
from enforcer.contract.paths import Path, columns_of, listed, resolve, show_path
from enforcer.contract.types import ANY, Struct, parts
from enforcer.errors import suggest
from enforcer.rules.model import KeyRule, ReferenceRule, current_rows

_MAX_COMPARED = 25  # with more contracts, comparing each unknown parent with them all would be quadratic


class Keys:
    """Builds the rules of one contract. Each method raises ValueError with a reason."""

    def __init__(self, contract: Contract, known: Mapping[str, Contract], located: Collection[str] | None) -> None:
        self.contract, self.known, self.located = contract, known, located
        self.row = contract.row_type

    def meaning(self, key: Key) -> str:
        return f"no two {'current ' * bool(self.contract.snapshot)}rows share {listed(key.columns)}"

    def key(self, key: Key, where: str | None, **shared: Any) -> KeyRule:
        if key is self.contract.primary_key and (where or key.tolerance):
            raise ValueError('a primary key holds for every row, so it takes no "where" or "tolerance".')
        self._require_comparable(key.columns)
        columns, meaning = columns_of(key.columns), self.meaning(key)
        return KeyRule(kind="unique", columns=columns, meaning=meaning, key=key.columns, where=where, **shared)

    def reference(self, reference: Reference, where: str | None, **shared: Any) -> ReferenceRule:
        key, to = reference.columns, reference.to
        self.require_known(reference.table)
        parent = self.known.get(reference.table.lower())
        if not to and parent:
            to = parent.primary_key.columns if parent.primary_key else key
        # Only its table can tell an open parent's columns.
        if parent and not (
            parent.extra_columns == "keep" and any(not parent.row_type.find(str(path[0])) for path in to)
        ):
            if mismatch := key_mismatch(self.row, key, parent.row_type, to):
                raise ValueError(f'{listed(key)} cannot refer to "{reference.table}": {mismatch}')
            to = tuple(resolve(parent.row_type, path)[0] for path in to)
        self._require_comparable(key)
        table = parent.name if parent else reference.table
        return ReferenceRule(
            kind="foreign_key",
            columns=columns_of(key),
            meaning=f"{listed(key)} is in {table} ({listed(to or key)})",
            key=key,
            parent=table,
            parent_current=current_rows(parent) if parent else None,
            note=None if parent else self._unknown_parent(table),
            to=to or key,
            where=where,
            **shared,
        )

    def require_known(self, table: str) -> None:
        """Without `located`, the configuration is not known, so any table may have a location."""
        is_found = self.located is None or table.lower() in self.known or table.lower() in self.located
        if self.contract.unusable_rules == "list" and not is_found:
            raise ValueError(f'"{table}" has no contract and no configured location.')

    def _unknown_parent(self, table: str) -> str:
        names: Collection[str] = self.known
        if len(names) > _MAX_COMPARED:
            names = sorted({name for name in _one_slip_from(table.lower()) if name in self.known})
        hint = suggest(table, names) if len(self.known) > 1 else ""
        return f"{table} has no contract here, so its table must exist" + f".{hint}" * ("Did you" in hint)

    def _require_comparable(self, paths: Sequence[Path]) -> None:
        for path in paths:
            inside = {part.family for part in parts(resolve(self.row, path)[1])}
            if any(isinstance(step, int) for step in path) or inside & {"map", "variant"}:
                reason = "a key has one comparable value per row, so no array element, map or variant"
                raise ValueError(f'"{show_path(path)}" cannot be part of a key: {reason}.')


def key_mismatch(child: Struct, key: Sequence[Path], parent: Struct, to: Sequence[Path]) -> str | None:
    """Why the key cannot refer to those columns of the parent, if it cannot."""
    if len(key) != len(to):
        return f"it has {len(key)} column{'s' * (len(key) > 1)} and the parent's key has {len(to)}."
    for ours, theirs in zip(key, to, strict=True):
        try:
            one, other = resolve(child, ours)[1], resolve(parent, theirs)[1]
        except ValueError as error:
            return str(error)
        if one.family != other.family and ANY not in (one, other):
            return f'"{show_path(ours)}" is {one}, but "{show_path(theirs)}" there is {other}.'
    return None


def _one_slip_from(name: str) -> Iterator[str]:
    """The name with a character dropped, added, changed or swapped with the next."""
    for index in range(len(name) + 1):
        head, tail = name[:index], name[index:]
        yield from (head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:])
        for char in "abcdefghijklmnopqrstuvwxyz0123456789_-.":
            yield from (head + char + tail, head + char + tail[1:])
