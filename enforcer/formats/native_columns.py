"""Reads the columns of a native contract, and finds those that its other parts name."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from yaml import Node, ScalarNode, SequenceNode

from enforcer.contract.model import LIMITS, Check, Field, Key, Limit, Reference
from enforcer.contract.paths import Path, parse_path, resolve, show_path
from enforcer.contract.types import ANY, VOID, DataType, Struct, field_names, parse_type, without_lengths
from enforcer.formats.keys import read_keys
from enforcer.formats.native_keys import CHECK_KEYS, COLUMN_KEYS, COLUMN_RULE_KEYS
from enforcer.formats.native_rules import declared, read_rule
from enforcer.formats.nodes import YamlFile, is_null
from enforcer.formats.unsized import unsized
from enforcer.rules.quoting import name_fault

TABLE_NAME = re.compile(r"\w[\w-]*(?:\.\w[\w-]*){0,2}")
_COLUMN_NOTES = ("description", "unit", "deprecated", "renamed_from")


class ColumnReader:
    """Collects the row's type, and the keys and references that columns declare, for the table's reader."""

    def __init__(self, file: YamlFile) -> None:
        self.file = file
        self.row = Struct(())
        self.unique: list[Key] = []
        self.references: list[Reference] = []
        self.keeps_columns = self.is_lenient = False

    def _fields(self, node: Node | None, implied: dict[str, DataType]) -> tuple[Field, ...]:
        listed: dict[str, tuple[Path, Node, dict[str, Node]]] = {}
        for text, (key, value) in self.file.entries(node, '"columns"').items():
            what = f'column "{text}"'
            is_bare_type = isinstance(value, ScalarNode) and not is_null(value)
            given = {"type": value} if is_bare_type else read_keys(self.file, value, what, COLUMN_KEYS)
            try:
                path = parse_path(text)
            except ValueError as error:
                self.file.fault(key, f"{what} has a faulty name: {error}")
                continue
            if repr(path).lower() in listed:
                self.file.fault(key, f"{what} is declared twice: names ignore letter case.")
            listed.setdefault(repr(path).lower(), (path, key, given))
        columns = [(path, key, given) for path, key, given in listed.values() if len(path) == 1]
        self.row = Struct(tuple((str(path[0]), self._type(path, key, given)) for path, key, given in columns))
        implied = {name: type_ for name, type_ in implied.items() if not self.row.find(name)}
        if not columns and not self.keeps_columns:
            implied = {}
        self.row = Struct((*self.row.fields, *implied.items()))
        fields = [field for entry in listed.values() if (field := self._field(*entry))]
        return (*fields, *(Field((name,), type_) for name, type_ in implied.items()))

    def _type(self, path: Path, key: Node, given: dict[str, Node]) -> DataType:
        what = f'column "{show_path(path)}"'
        text = self.file.text(given.get("type"), f"the type of {what}")
        if text is None:
            self.file.fault(key, f'{what} needs a "type", such as string or bigint.')
            return VOID
        try:
            type_ = ANY if text.strip().lower() == ANY.name and len(path) == 1 else parse_type(text)
        except ValueError as error:
            self.file.fault(given["type"], f"{what} has a faulty type: {error}")
            return VOID
        for fault in filter(None, map(name_fault, [str(path[0]), *field_names(type_)])):
            self.file.fault(key, f"{what} has a faulty name: {fault}")
        return type_

    def _locate(self, path: Path) -> tuple[Path, DataType]:
        return resolve(self.row, path)

    def _field(self, path: Path, key: Node, given: dict[str, Node]) -> Field | None:
        file, what = self.file, f'column "{show_path(path)}"'
        try:
            path, type_ = self._locate(path)
        except ValueError as error:
            if dict(self.row.fields).get(str(path[0])) != VOID:
                file.fault(key, f"{what} is read as a nested field, but {error} A name with a dot needs backticks.")
            return None
        if len(path) > 1 and "type" in given:
            repeated = self._type(path, key, given)
            if type_ == ANY:
                type_ = repeated
            elif repeated not in (VOID, type_, without_lengths(type_)):
                file.fault(given["type"], f'{what} is {type_} in the type of "{path[0]}", not {repeated}.')
        if file.flag(given.get("unique"), f'"unique" of {what}'):
            self.unique.append(Key((path,), place=file.place(given["unique"])))
        if "references" in given:
            self._column_reference(path, given["references"])
        notes: dict[str, Any] = {note: file.text(given.get(note), f'"{note}" of {what}') for note in _COLUMN_NOTES}
        return Field(
            path,
            type_,
            required=file.flag(given.get("required"), f'"required" of {what}'),
            pii=file.flag(given.get("pii"), f'"pii" of {what}'),
            # Without a type, every limit would be a second complaint about the same mistake.
            limits=tuple(self._column_limits(given, what)) if type_ != VOID else (),
            checks=tuple(self._checks(given.get("check"))),
            meta=self._meta(given.get("meta")),
            place=file.place(key),
            unsized=unsized(given["type"].value) if isinstance(given.get("type"), ScalarNode) else (),
            **notes,
        )

    def _column_limits(self, given: dict[str, Node], what: str) -> Iterator[Limit]:
        yield from self._limits(given, what, {})
        for item in self.file.items(given.get("rules")):
            faults_before = len(self.file.faults)
            rule = read_keys(self.file, item, f"a rule of {what}", COLUMN_RULE_KEYS)
            if rule.keys().isdisjoint(LIMITS) and len(self.file.faults) == faults_before:
                self.file.fault(item, f"a rule of {what} needs one of {', '.join(LIMITS)}.")
            yield from self._limits(rule, what, declared(self.file, item, rule, f"a rule of {what}"))

    def _limits(self, given: dict[str, Node], what: str, shared: dict[str, Any]) -> Iterator[Limit]:
        for key in (key for key in LIMITS if key in given):
            nodes = self.file.allowed_values(given[key]) if key == "enum" else [given[key]]
            texts = [self.file.text(node, f'"{key}" of {what}', null_is_text=True) for node in nodes]
            if key == "pattern" and getattr(given[key], "style", None) in ("|", ">"):
                texts = [text and text.rstrip("\n") for text in texts]
            if key == "enum" and not isinstance(given[key], SequenceNode):
                self.file.fault(given[key], f'"enum" of {what} takes a list, such as [a, b].')
            elif not texts:
                self.file.fault(given[key], f'"{key}" of {what} is empty. List the values that are allowed.')
            elif None not in texts:
                yield replace(Limit(key, tuple(map(str, texts)), **shared), place=self.file.place(given[key]))

    def _checks(self, node: Node | None) -> Iterator[Check]:
        for item in self.file.items(node):
            given, shared = read_rule(self.file, item, "a check", CHECK_KEYS)
            expression = self.file.text(given.get("expression"), "a check's expression", null_is_text=True)
            if expression is not None:
                yield Check(expression, **shared)

    def _paths(self, node: Node | None, what: str, *, ours: bool = True) -> tuple[Path, ...]:
        """The columns in a list; none if any is faulty."""
        items = self.file.items(node)
        if node is not None and not items:
            self.file.fault(node, f"{what} lists no column.")
        paths = []
        for item in items:
            if (text := self.file.text(item, f"a column of {what}", null_is_text=True)) is None:
                continue
            try:
                path = (text,) if ours and self.row.find(text) else parse_path(text)
                path = self._resolve(path)[0] if ours else path
            except ValueError as error:
                self.file.fault(item, f"{what} cannot be used: {error}")
                continue
            if path in paths and (ours or not self.is_lenient):
                self.file.fault(item, f'{what} lists "{text}" twice.')
            paths.append(path)
        return tuple(paths) if len(paths) == len(items) else ()

    def _resolve(self, path: Path) -> tuple[Path, DataType]:
        """A column that the contract does not describe is left to the compiler, if it may wait for it or list it."""
        try:
            return resolve(self.row, path)
        except ValueError:
            column = self.row.find(str(path[0]))
            if self.is_lenient or (column[1] == ANY if column else self.keeps_columns):
                return path, ANY
            raise

    def _column_reference(self, path: Path, node: Node) -> None:
        text = self.file.text(node, '"references"') or ""
        target = re.fullmatch(rf"({TABLE_NAME.pattern})\.(`(?:[^`]|``)+`|[^.`\[\]]+)|([\w-]+)", text)
        if target:
            to = (parse_path(target[2]),) if target[2] else ()
            self.references.append(Reference((path,), target[1] or target[3], to, place=self.file.place(node)))
        elif isinstance(node, ScalarNode):
            self.file.fault(node, f'"references" cannot be "{text}". Write it as table.column.')

    def _meta(self, node: Node | None) -> dict[str, object]:
        entries = self.file.entries(node, '"meta"')
        return {name: self.file.plain(value, '"meta"') for name, (_, value) in entries.items()}
