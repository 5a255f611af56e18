"""Paths to nested fields, such as `items[].sku`."""

import re
from collections.abc import Iterable, Iterator

from enforcer.contract.types import Array, DataType, Map, Struct, backticked, members
from enforcer.errors import suggest

# A step is a field name, or one of these two.
ELEMENT = 0  # each element of an array, each value of a map
MAP_KEY = 1  # each key of a map
Path = tuple[str | int, ...]

_NAME = r"`(?:[^`]|``)+`|[^.`\[\]]+"
_MEMBERS = {"[]": ELEMENT, "[key]": MAP_KEY}


def parse_path(text: str) -> Path:
    """Raises ValueError if the text is no path."""
    if not re.fullmatch(rf"(?:{_NAME})(?:\[(?:key)?\]|\.(?:{_NAME}))*", text):
        raise ValueError('write a nested field as "a.b" or "items[].sku", and any other name in backticks.')
    return tuple(
        _MEMBERS[step] if step in _MEMBERS else step[1:-1].replace("``", "`") if step[0] == "`" else step
        for step in re.findall(rf"\[(?:key)?\]|{_NAME}", text)
    )


def show_path(path: Path) -> str:
    return str(path[0]) if len(path) == 1 else spell_path(path)


def spell_path(path: Path) -> str:
    """The text that `parse_path` reads as this path."""
    steps = (
        "." + (step if re.fullmatch(r"[^.`\[\]]+", step) else backticked(step))
        if isinstance(step, str)
        else ("[]" if step == ELEMENT else "[key]")
        for step in path
    )
    return "".join(steps)[1:]


def resolve(row: Struct, path: Path) -> tuple[Path, DataType]:
    """The path in its declared letter case, and the type there. Raises ValueError if there is none."""
    found: Path = ()
    type_: DataType = row
    for step in path:
        if isinstance(step, int):
            if not isinstance(type_, Array | Map):
                raise ValueError(f'"{show_path(found)}" is {type_}, not an array or a map.')
            if step == MAP_KEY and not isinstance(type_, Map):
                raise ValueError(f'"{show_path(found)}" is {type_}, and only a map has keys.')
            type_ = type_.key if isinstance(type_, Map) and step == MAP_KEY else type_.element
        elif isinstance(type_, Array | Map):
            raise ValueError(f'write "{show_path((*found, ELEMENT, step))}" for a field of each element.')
        elif isinstance(type_, Struct) and (field := type_.find(step)):
            step, type_ = field
        else:
            names = [name for name, _ in type_.fields] if isinstance(type_, Struct) else []
            missing = f'"{show_path(found)}" has no field' if found else "there is no column"
            raise ValueError(f'{missing} "{step}".{suggest(step, names)}')
        found = (*found, step)
    return found, type_


def children(path: Path, type_: DataType) -> list[tuple[Path, DataType]]:
    """The fields directly inside this one."""
    if isinstance(type_, Struct):
        return [((*path, name), member) for name, member in type_.fields]
    steps = (MAP_KEY, ELEMENT) if isinstance(type_, Map) else (ELEMENT,)
    return [((*path, step), member) for step, member in zip(steps, members(type_), strict=False)]


def walk(path: Path, type_: DataType) -> Iterator[tuple[Path, DataType]]:
    """This field and every field inside it."""
    yield path, type_
    for child in children(path, type_):
        yield from walk(*child)


def columns_of(paths: Iterable[Path]) -> tuple[str, ...]:
    """The top-level columns that are, or hold, these fields."""
    return tuple(dict.fromkeys(str(path[0]) for path in paths))


def listed(paths: Iterable[Path]) -> str:
    return ", ".join(map(show_path, paths))
