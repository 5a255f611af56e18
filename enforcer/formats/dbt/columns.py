"""Parses the names and types of columns, where `a.b` is a field of `a`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from enforcer.contract.paths import ELEMENT, Path
from enforcer.contract.types import ANY, MAX_TYPE_DEPTH, Array, DataType, Struct
from enforcer.formats.dbt.yaml_values import is_true
from enforcer.formats.warehouse import warehouse_type

NameParts = tuple[str, ...]
Declaration = tuple[NameParts, str | None]  # a name and its data_type
_QUOTED_PART = r""""(?:[^"]|"")+"|`(?:[^`]|``)+`|\[[^\]]+\]"""
_STRUCT_TYPES = ("struct", "record")
_ARRAY_TYPES = ("array", "array<struct>", "array<record>")


def split_name(name: str, *, identifiers_only: bool = False) -> NameParts:
    """Split a dotted `name` into unquoted parts. With `identifiers_only`, return () for an expression."""
    unquoted_pattern = r"[^\W\d]\w*" if identifiers_only else r"[^.]+"
    part_pattern = f"{_QUOTED_PART}|{unquoted_pattern}"
    name = name.strip()
    if not re.fullmatch(rf"(?:{part_pattern})(?:\.(?:{part_pattern})){{0,{MAX_TYPE_DEPTH}}}", name):
        return () if identifiers_only else (name,)
    return tuple(map(_unquote_part, re.findall(part_pattern, name)))


def _unquote_part(part: str) -> str:
    if not re.fullmatch(_QUOTED_PART, part):
        return part
    quote = part[0]
    return part[1:-1].replace(quote + quote, quote)


def split_column_name(name: str, column: Mapping[str, Any]) -> NameParts:
    return (name,) if is_true(column.get("quote")) else split_name(name)


def find_field(row_type: Struct, name_parts: NameParts) -> tuple[Path, DataType] | None:
    """Return the path and type of a field. dbt addresses a field of array elements like a field of a struct."""
    path: Path = ()
    type_: DataType = row_type
    for part in name_parts:
        while isinstance(type_, Array):
            path, type_ = (*path, ELEMENT), type_.element
        if not isinstance(type_, Struct) or not (member := type_.find(part)):
            return None
        name, type_ = member
        path = (*path, name)
    return path, type_


def group_declarations(declarations: Sequence[Declaration]) -> Iterator[tuple[str, str | None, list[Declaration]]]:
    """Yield each top-level name once, with its data_type and the declarations of its nested fields."""
    groups: dict[str, list[Declaration]] = {}
    for parts, data_type in declarations:
        groups.setdefault(parts[0].lower(), []).append((parts, data_type))
    for group in groups.values():
        first_parts, _ = group[0]
        data_types = [data_type for parts, data_type in group if len(parts) == 1 and data_type]
        nested = [(parts[1:], data_type) for parts, data_type in group if len(parts) > 1]
        yield first_parts[0], data_types[-1] if data_types else None, nested


def build_type(data_type: str | None, nested: Sequence[Declaration], dialect: str | None) -> DataType:
    """Parse `data_type`, taking a bare container's fields from `nested`. Raise ValueError if it is invalid."""
    container = (data_type or "struct").lower().replace(" ", "")
    if not nested or container not in (*_STRUCT_TYPES, *_ARRAY_TYPES):
        return warehouse_type(data_type, dialect) if data_type else ANY
    fields = tuple(
        (name, build_type(field_type, children, dialect)) for name, field_type, children in group_declarations(nested)
    )
    if untyped_names := [name for name, type_ in fields if type_ == ANY]:
        raise ValueError(f'field "{untyped_names[0]}" has no data_type.')
    return Array(Struct(fields)) if container in _ARRAY_TYPES else Struct(fields)
