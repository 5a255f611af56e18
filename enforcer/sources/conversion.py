"""Converts a column, however nested, to its declared type."""

from collections.abc import Callable
from dataclasses import dataclass, field

from enforcer.contract.model import Contract, TypeMode
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path, show_path
from enforcer.contract.types import STRING, VOID, Array, DataType, Map, Scalar, Struct, widens, without_lengths
from enforcer.rules.quoting import all_of, cast_type, identifier, literal
from enforcer.sources import json_text, scalars
from enforcer.sources.json_text import bind
from enforcer.storage.schemas import null_of


@dataclass(frozen=True)
class Converted:
    sql: str
    can_fail: bool = False  # if so, a value that would not survive becomes NULL, whole


@dataclass
class Converter:
    """Collects in `mismatches` what is wrong with the types themselves."""

    contract: Contract
    mode: TypeMode
    mismatches: list[str] = field(default_factory=list)

    def convert(self, value: str, source: DataType, target: DataType, path: Path) -> Converted:
        source, target = without_lengths(source), without_lengths(target)
        if source in (target, VOID):
            return Converted(f"CAST({value} AS {cast_type(target)})")  # the cast sheds a collation
        if isinstance(source, Scalar) and isinstance(target, Scalar):
            return self._scalar(value, source, target, path)
        if source == STRING and self.mode == "cast":
            return self._from_json(value, target, path)
        if isinstance(source, Struct) and isinstance(target, Struct):
            return self._struct(value, source, target, path)
        if isinstance(source, Array) and isinstance(target, Array):
            return self._array(value, source, target, path, str)
        if isinstance(source, Map) and isinstance(target, Map):
            return self._map(value, source, target, path, str)
        return self._mismatch(source, target, path, "")

    def _mismatch(self, source: DataType, target: DataType, path: Path, hint: str) -> Converted:
        self.mismatches.append(f'"{show_path(path)}" is {source}, but the contract says {target}{hint}')
        return Converted(null_of(target))

    def _scalar(self, value: str, source: Scalar, target: Scalar, path: Path) -> Converted:
        if widens(source, target):
            if self.mode == "strict":
                return self._mismatch(source, target, path, " (types: strict)")
            return Converted(f"CAST({value} AS {cast_type(target)})")
        sql = scalars.convert(value, source, target, self.contract.timezone)
        if sql and self.mode == "cast":
            return Converted(sql, can_fail=True)
        return self._mismatch(source, target, path, " (types: cast would convert each value)" if sql else "")

    def _struct(self, value: str, source: Struct, target: Struct, path: Path) -> Converted:
        names = [name.lower() for name, _ in source.fields]
        for name, _ in source.fields:
            if names.count(name.lower()) > 1:
                self.mismatches.append(f'"{show_path((*path, name))}" appears more than once')
                return Converted(null_of(target))
            if not target.find(name) and self.contract.extra_columns == "refuse":
                self.mismatches.append(f'"{show_path((*path, name))}" is not in the contract')
        for name, _ in target.fields:
            if not source.find(name) and (*path, name) in self.contract.required:
                self.mismatches.append(f'"{show_path((*path, name))}" is required, but missing')
        given = {name.lower(): (f"{value}.{identifier(name)}", type_) for name, type_ in source.fields}
        return self._assemble(f"{value} IS NOT NULL", given, target, path)

    def _assemble(self, present: str, given: dict[str, tuple[str, DataType]], target: Struct, path: Path) -> Converted:
        result = f"_enforcer_struct{len(path)}"
        members, survived = [], []
        for name, type_ in target.fields:
            value, source = given.get(name.lower(), ("NULL", VOID))
            member = self.convert(value, source, type_, (*path, name))
            members.append(f"{literal(name)}, {member.sql}")
            if member.can_fail:
                survived.append(f"{value} IS NULL OR {result}.{identifier(name)} IS NOT NULL")
        return _checked(f"CASE WHEN {present} THEN named_struct({', '.join(members)}) END", result, survived)

    def _array(self, value: str, source: Array, target: Array, path: Path, read: Callable[[str], str]) -> Converted:
        item, result = f"_enforcer_item{len(path)}", f"_enforcer_array{len(path)}"
        element = self.convert(read(item), source.element, target.element, (*path, ELEMENT))
        survived = [_no_new_nulls(result, value)] * element.can_fail
        return _checked(f"transform({value}, {item} -> {element.sql})", result, survived)

    def _map(self, value: str, source: Map, target: Map, path: Path, read: Callable[[str], str]) -> Converted:
        keys = self._array(f"map_keys({value})", Array(source.key), Array(target.key), (*path, MAP_KEY), str)
        values = self._array(f"map_values({value})", Array(source.element), Array(target.element), path, read)
        name = f"_enforcer_keys{len(path)}"
        # Two keys may convert to one.
        joined = f"CASE WHEN size(array_distinct({name})) = size({name}) THEN map_from_arrays({name}, {values.sql}) END"
        return Converted(bind(keys.sql, name, joined), keys.can_fail or values.can_fail)

    def _from_json(self, text: str, target: DataType, path: Path) -> Converted:
        name = f"_enforcer_members{len(path)}"
        parsed = json_text.members(text, "array" if isinstance(target, Array) else "map")
        if isinstance(target, Array):
            body = self._array(name, Array(STRING), target, path, json_text.restored)
        elif isinstance(target, Map):
            body = self._map(name, Map(STRING, STRING), target, path, json_text.restored)
        else:
            assert isinstance(target, Struct)
            parsed, keys = json_text.by_lower_case(parsed), [field.lower() for field, _ in target.fields]
            present = f"{name} IS NOT NULL"
            if self.contract.extra_columns == "refuse":
                present += f" AND size(array_except(map_keys({name}), array({', '.join(map(literal, keys))}))) = 0"
            given: dict[str, tuple[str, DataType]] = {
                key: (json_text.restored(f"try_element_at({name}, {literal(key)})"), STRING) for key in keys
            }
            body = self._assemble(present, given, target, path)
        return Converted(bind(parsed, name, body.sql), can_fail=True)


def _no_new_nulls(converted: str, original: str) -> str:
    return f"size(array_compact({converted})) = size(array_compact({original}))"


def _checked(sql: str, name: str, survived: list[str]) -> Converted:
    if not survived:
        return Converted(sql)
    return Converted(bind(sql, name, f"CASE WHEN {all_of(survived)} THEN {name} END"), can_fail=True)
