"""Works out how a stored schema becomes a contract's, without any data file changing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from enforcer.contract.model import Contract, Field
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path, show_path, spell_path
from enforcer.contract.types import INTEGER_BITS, Array, DataType, Map, Scalar, Struct, widens
from enforcer.errors import Fault
from enforcer.rules.ddl import column_definition, is_not_null, stored_type
from enforcer.rules.quoting import cast_type, identifier, literal
from enforcer.rules.record import Record
from enforcer.storage.schemas import DECLARED_TYPE, Json, field_json, null_of, type_json
from enforcer.storage.version import Layout

Verb = Literal["drop", "rename", "add", "widen", "lengthen", "relax", "comment"]


@dataclass(frozen=True)
class _Site:
    """Where a value lies."""

    path: Path  # by the contract's names
    was: Path  # by the table's
    address: tuple[str, ...]  # as ALTER TABLE names it, once what is around it has been renamed
    value: str  # SQL that reads it from a stored row

    def field(self, name: str, was: str) -> _Site:
        value = ".".join(filter(None, [self.value, identifier(was)]))
        return _Site((*self.path, name), (*self.was, was), (*self.address, name), value)

    def member(self, step: int, word: str) -> _Site:
        return _Site((*self.path, step), (*self.was, step), (*self.address, word), f"_enforcer_{word}{len(self.path)}")


@dataclass(frozen=True)
class Change:
    verb: Verb
    path: Path
    was: Path
    address: tuple[str, ...]
    type: DataType | None = None
    earlier_type: DataType | None = None
    comment: str | None = None
    definition: str | None = None  # SQL for a new column's type and comments

    @property
    def moves_values(self) -> bool:
        """Delta allows these only while no constraint reads the column, and only to newer readers."""
        return self.verb in ("drop", "rename", "widen")


class Reshaping:
    """`layout` has the new schema; `values` is SQL for each of its columns, over a stored row."""

    def __init__(self, stored: Layout, contract: Contract, record: Record) -> None:
        self.changes: list[Change] = []  # in an order in which they can be made
        self.obstacles: list[Fault] = []
        self.foreign: list[str] = []  # columns that no contract declared
        self._contract = contract
        self._declared = {field.path: field for field in contract.fields}
        self._ours, self._required = set(map(str.lower, record.columns)), set(map(str.lower, record.required))
        self._widened: list[Json] = []
        wanted = Struct(tuple((column.column, stored_type(contract, column)) for column in contract.columns))
        fields, self.values = self._fields(stored.schema["fields"], stored.row_type, wanted, _Site((), (), (), ""))
        partition_by = tuple(self.renamed.get(name.lower(), name) for name in stored.partition_by)
        self.layout = replace(stored, schema=stored.schema | {"fields": fields}, partition_by=partition_by)

    @property
    def renamed(self) -> dict[str, str]:
        """The new names of top-level columns, by their lower-cased old ones."""
        renames = (each for each in self.changes if each.verb == "rename" and len(each.path) == 1)
        return {str(each.was[0]).lower(): str(each.path[0]) for each in renames}

    def _note(self, verb: Verb, at: _Site, **more: object) -> None:
        self.changes.append(Change(verb, at.path, at.was, at.address, **more))  # type: ignore[arg-type]

    def _obstruct(self, at: _Site, message: str) -> None:
        place = (self._declared.get(at.path) or self._declared.get(at.path[:1]) or self._contract).place
        self.obstacles.append(Fault(f'"{show_path(at.path)}" {message}', place))

    def _fields(
        self, nodes: list[Json], stored: Struct, wanted: Struct, at: _Site
    ) -> tuple[list[Json], dict[str, str]]:
        """Stored fields keep their places, and new ones follow."""
        renames = dict(self._renames(stored, wanted, at))
        fields, values, taken = [], {}, set()
        for node, (name, type_) in zip(nodes, stored.fields, strict=True):
            found = wanted.find(renames.get(name, name))
            here = at.field(found[0] if found else name, name)
            if found:
                taken.add(found[0])
                node, value = self._field(node | {"name": renames.get(name, name)}, type_, found[1], here)
            elif spell_path(here.was).lower() in self._ours:
                self._note("drop", here)
                continue
            elif at.path:
                self._obstruct(here, "is in the table, and no contract has declared it. Declare it.")
                continue
            else:
                self.foreign.append(name)
                value = here.value
            fields.append(node)
            values[str(here.path[-1])] = value
        for name, type_ in wanted.fields:
            if name not in taken:
                here = at.field(name, name)
                definition = column_definition(here.path, type_, self._declared)
                self._note("add", here, type=type_, definition=definition)
                fields.append(field_json(here.path, type_, self._declared))
                values[name] = null_of(type_)
        return fields, values

    def _declaration(self, at: _Site) -> Field:
        return self._declared.get(at.path) or Field(at.path, Struct(()))

    def _renames(self, stored: Struct, wanted: Struct, at: _Site) -> Iterator[tuple[str, str]]:
        """`renamed_from` may stay in a contract once it has done its work."""
        present = {name.lower(): name for name, _ in stored.fields}
        origins = {
            name: origin
            for name, _ in wanted.fields
            if (origin := _last(self._declaration(at.field(name, name)).renamed_from or "", present))
            if origin != name.lower()
        }
        for name, origin in origins.items():
            here, reused = at.field(name, present[origin]), wanted.find(origin)
            is_new = name.lower() not in present
            if list(origins.values()).count(origin) > 1 or (reused and (is_new or reused[0] in origins)):
                self._obstruct(here, f'is renamed from "{origin}", and that name is used again. Do one step at a time.')
            elif is_new:
                self._note("rename", here)
                yield present[origin], name
            elif not reused:
                advice = "Remove renamed_from, or drop one of them."
                self._obstruct(here, f'is renamed from "{origin}", but the table has both. {advice}')

    def _field(self, node: Json, stored: DataType, wanted: DataType, at: _Site) -> tuple[Json, str]:
        declared, before = self._declaration(at), len(self.changes)
        outer, self._widened = self._widened, []
        type_, value = self._type(node["type"], stored, wanted, at, ())
        metadata, widened, self._widened = dict(node["metadata"]), self._widened, outer
        if len(self.changes) > before or len(at.path) > 1:
            node = node | {"type": type_}
            metadata.pop(DECLARED_TYPE, None)  # Delta derives it again, from the lengths in the type
        if widened:
            metadata["delta.typeChanges"] = [*metadata.get("delta.typeChanges", ()), *widened]
        if declared.description and declared.description != metadata.get("comment"):
            self._note("comment", at, comment=declared.description)
            metadata["comment"] = declared.description
        is_ours = len(at.path) == 1 and str(at.was[0]).lower() in self._required
        if is_ours and not node["nullable"] and not is_not_null(self._contract, declared):
            self._note("relax", at)
            node = node | {"nullable": True}
        return node | {"metadata": metadata}, value

    def _type(
        self, node: Json | str, stored: DataType, wanted: DataType, at: _Site, inside: tuple[str, ...]
    ) -> tuple[Json | str, str]:
        """`inside` leads here from the nearest field."""
        before, type_, value = len(self.changes), node, at.value
        if isinstance(node, dict) and isinstance(stored, Struct) and isinstance(wanted, Struct):
            fields, values = self._fields(node["fields"], stored, wanted, at)
            members = ", ".join(f"{literal(name)}, {sql}" for name, sql in values.items())
            type_, value = node | {"fields": fields}, f"CASE WHEN {value} IS NOT NULL THEN named_struct({members}) END"
        elif isinstance(node, dict) and isinstance(stored, Array) and isinstance(wanted, Array):
            each = at.member(ELEMENT, "element")
            element, sql = self._type(node["elementType"], stored.element, wanted.element, each, (*inside, "element"))
            type_, value = node | {"elementType": element}, f"transform({value}, {each.value} -> {sql})"
        elif isinstance(node, dict) and isinstance(stored, Map) and isinstance(wanted, Map):
            key, each = at.member(MAP_KEY, "key"), at.member(ELEMENT, "value")
            keys, key_sql = self._type(node["keyType"], stored.key, wanted.key, key, (*inside, "key"))
            elements, sql = self._type(node["valueType"], stored.element, wanted.element, each, (*inside, "value"))
            pair = f"({key.value}, {each.value})"
            type_ = node | {"keyType": keys, "valueType": elements}
            value = f"transform_values(transform_keys({value}, {pair} -> {key_sql}), {pair} -> {sql})"
        elif isinstance(stored, Scalar) and isinstance(wanted, Scalar):
            type_ = self._scalar(node, stored, wanted, at, inside)
            value = f"CAST({value} AS {cast_type(wanted)})"
        else:
            self._refuse_retyping(stored, wanted, at)
        return type_, value if len(self.changes) > before else at.value

    def _scalar(
        self, node: Json | str, stored: Scalar, wanted: Scalar, at: _Site, inside: tuple[str, ...]
    ) -> Json | str:
        if stored.family == wanted.family == "text":
            if not is_too_short(stored, wanted):
                return type_json(stored)  # where it is longer, a CHECK holds the contract's length
            self._note("lengthen", at, type=wanted, earlier_type=stored)
        elif stored == wanted:
            return node
        elif self._can_widen(stored, wanted):
            self._note("widen", at, type=wanted, earlier_type=stored)
            where = {"fieldPath": ".".join(inside)} if inside else {}
            self._widened.append({"fromType": node, "toType": type_json(wanted), **where})
        else:
            self._refuse_retyping(stored, wanted, at)
        return type_json(wanted)

    def _can_widen(self, stored: Scalar, wanted: Scalar) -> bool:
        """Delta reads old files as the new type only for some of the changes that lose nothing."""
        if not widens(stored, wanted):
            return False
        if stored.name in INTEGER_BITS and wanted.name == "decimal":
            return wanted.size - wanted.scale >= (20 if stored.name == "bigint" else 10)
        return wanted.name != "float" and (stored.name != "decimal" or wanted.name == "decimal")

    def _refuse_retyping(self, stored: DataType, wanted: DataType, at: _Site) -> None:
        advice = "Add a column of the new type, fill it, and drop the old one."
        self._obstruct(at, f"is {stored} in the table, and Delta cannot make it {wanted} in place. {advice}")


def is_too_short(stored: DataType, wanted: DataType) -> bool:
    return isinstance(stored, Scalar) and isinstance(wanted, Scalar) and 0 < stored.size < (wanted.size or 1 << 31)


def _last(earlier: str, present: Collection[str]) -> str | None:
    """A nested field's old name may be written with its path."""
    return next((name for name in (earlier.lower(), earlier.lower().rpartition(".")[2]) if name in present), None)
