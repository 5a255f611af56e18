"""Tells apart the ways in which contracts are given: as paths, as text and as dicts."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
lazy from textwrap import dedent

from enforcer.errors import ContractError
from enforcer.formats.limits import refuse_large
from enforcer.formats.nodes import YamlFile
lazy from enforcer.formats.dicts import DictFile

PathLike = str | os.PathLike[str]
ContractSource = PathLike | Mapping[str, Any]
ContractSources = ContractSource | Sequence[ContractSource | Sequence[ContractSource]]

_KEY = r"""["']:|:\s"""
_FLOW = r"\s*(?:-+\s+)?(?:\w+:\s+)?[{\[]"


class Inline:
    """Text or a dict, under the name that its faults show."""

    def __init__(self, content: str | Mapping[str, Any], number: int | None) -> None:
        self.content = content
        self.name = f"<{'text' if isinstance(content, str) else 'dict'}{f' {number}' if number else ''}>"

    def __str__(self) -> str:
        return self.name

    def read(self) -> YamlFile:
        if not isinstance(self.content, str):
            return DictFile(self.content, self.name)
        refuse_large(len(self.content.encode(errors="replace")), self.name, "text")
        if re.search(r"""^[ \t]*syntax *= *["']proto""", self.content, re.MULTILINE):
            raise ContractError(f"{self.name}: protobuf is read from files only. Give the path of a .proto file.")
        return YamlFile.of_text(_unindented(self.content), self.name)


def listed(sources: ContractSources) -> list[Path | Inline]:
    """Among several sources, text and dicts are numbered by their position."""
    flat = [source for group in _members(sources) for source in _members(group)]
    return [_source(source, number if len(flat) > 1 else None) for number, source in enumerate(flat, 1)]


def _members(given: object) -> Iterable[object]:
    return given if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping) else [given]


def _source(given: object, number: int | None) -> Path | Inline:
    if isinstance(given, Mapping) or (isinstance(given, str) and _is_text(given)):
        return Inline(given, number)
    if isinstance(given, str | os.PathLike):
        return Path(given)
    raise ContractError(f"A contract is given as a path, text or a dict, and not as {type(given).__name__}.")


def _is_text(given: str) -> bool:
    """When in doubt it is a path, so that a mistyped one is reported as missing."""
    if given.count("\n") > 1:
        return True
    return bool(("\n" in given or re.match(_FLOW, given)) and re.search(_KEY, given)) and not os.path.exists(given)


def _unindented(text: str) -> str:
    """Every line keeps its number."""
    text = text.replace("\r\n", "\n")
    first, newline, rest = text.partition("\n")
    # A line that follows the opening quotes lacks the indentation of the others.
    return first + newline + dedent(rest) if re.match(r"[\w#]|---", first) else dedent(text)
