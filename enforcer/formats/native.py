"""Reads a native contract: what it says of the table as a whole."""

from collections.abc import Iterator
from datetime import date
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from yaml import MappingNode, Node, ScalarNode

from enforcer.contract.model import Audit, Contract, History, Key, Reference, Unenforced
from enforcer.contract.paths import Path, show_path
from enforcer.contract.types import ANY, VOID, DataType, Scalar
from enforcer.errors import suggest
from enforcer.formats.keys import read_choice, read_keys
from enforcer.formats.native_columns import TABLE_NAME as TABLE_NAME
from enforcer.formats.native_columns import ColumnReader
from enforcer.formats.native_keys import FOREIGN_KEYS, SNAPSHOT_KEYS, TABLE_KEYS, UNENFORCED_KEYS, UNIQUE_KEYS
from enforcer.formats.native_rules import read_rule, unique_keys
from enforcer.formats.nodes import YamlFile
from enforcer.rules.record import SEQUENCE_RETENTION
from enforcer.rules.terms import MOMENTS
lazy from enforcer.formats.native_audits import read_audits

_TABLE_NOTES = ("version", "owner", "contact", "description")


def read_native(file: YamlFile, document: Node) -> Contract | None:
    """The contract in a document, as far as it is sound. Faults are left in the file's list."""
    if not isinstance(document, MappingNode):
        file.fault(document, 'a contract is a mapping with "name" and "columns".')
        return None
    return Reader(file).contract(document)


@cache
def time_zones() -> set[str]:
    return available_timezones() - {"localtime", "Factory"}


class Reader(ColumnReader):
    def contract(self, document: Node) -> Contract | None:
        file = self.file
        given = read_keys(file, document, "the contract", TABLE_KEYS)
        name = file.text(given.get("name"), '"name"')
        if name is None:
            file.fault(document, 'the contract needs a "name": that of its table.')
        elif not TABLE_NAME.fullmatch(name):
            file.fault(given["name"], f'"{name}" cannot name a table. Use letters, digits, "_" and "-".')
        extra_columns = read_choice(file, given, TABLE_KEYS, "extra_columns")
        unusable_rules = read_choice(file, given, TABLE_KEYS, "unusable_rules")
        self.keeps_columns, self.is_lenient = extra_columns == "keep", unusable_rules == "list"
        fields = self._fields(given.get("columns"), self._history_columns(given.get("snapshot")))
        if not fields and not self.keeps_columns:
            file.fault(document, 'the contract needs "columns", each as "name: type".')
            return None
        for item in unique_keys(file, given.get("unique")):
            self.unique += self._key(item, "a unique key")
        for item in file.items(given.get("foreign_keys")):
            self._foreign_key(item)
        notes: dict[str, Any] = {key: file.text(given.get(key), f'"{key}"') for key in _TABLE_NOTES}
        primary_key = next(self._key(given.get("primary_key"), "the primary key"), None)
        path = file.text(given.get("path"), '"path"')
        contract = Contract(
            name=name or "",
            fields=fields,
            primary_key=primary_key,
            snapshot=self._history(given.get("snapshot"), primary_key),
            unique=tuple(self.unique),
            references=tuple(self.references),
            checks=tuple(self._checks(given.get("checks"))),
            audits=self._audits(given.get("audits")),
            unenforced=tuple(self._unenforced(given.get("unenforced"))),
            partition_by=self._layout(given.get("partition_by"), "partition_by"),
            cluster_by=self._layout(given.get("cluster_by"), "cluster_by"),
            properties=dict(self._properties(given.get("properties"))),
            timezone=self._timezone(given.get("timezone")),
            types=read_choice(file, given, TABLE_KEYS, "types"),
            extra_columns=extra_columns,
            unusable_rules=unusable_rules,
            path=path and file.location(path),
            table=file.text(given.get("table"), '"table"'),
            enforced=file.flag(given.get("enforced"), '"enforced"', default=True),
            deprecated=self._date(given.get("deprecated")),
            meta=self._meta(given.get("meta")),
            place=file.place(given.get("name", document)),
            **notes,
        )
        if contract.cluster_by and (contract.partition_by or len(contract.cluster_by) > 4):
            file.fault(given["cluster_by"], '"cluster_by" takes at most 4 columns, and no "partition_by".')
        if len(contract.partition_by) == len(contract.columns) and not self.keeps_columns:
            file.fault(given["partition_by"], '"partition_by" must leave at least one column out.')
        return contract

    def _key(self, node: Node | None, what: str) -> Iterator[Key]:
        if node is not None:
            given, shared = read_rule(self.file, node, what, UNIQUE_KEYS)
            if columns := self._paths(given.get("columns"), what):
                yield Key(columns, **shared)

    def _foreign_key(self, node: Node) -> None:
        what = "a foreign key"
        given, shared = read_rule(self.file, node, what, FOREIGN_KEYS)
        columns = self._paths(given.get("columns"), what)
        to = self._paths(given.get("to"), f'"to" of {what}', ours=False)
        table = self.file.text(given.get("references"), '"references"')
        if table is None or not TABLE_NAME.fullmatch(table):
            self.file.fault(node, f'{what} needs "references": the name of the parent table.')
        elif columns and to and len(to) != len(columns):
            self.file.fault(node, f'{what} needs as many columns in "to" as in "columns".')
        elif columns:
            self.references.append(Reference(columns, table, to, **shared))

    def _audits(self, node: Node | None) -> tuple[Audit, ...]:
        if node is None:
            return ()
        return tuple(read_audits(self.file, node, self._paths))

    def _unenforced(self, node: Node | None) -> Iterator[Unenforced]:
        for item in self.file.items(node):
            given, shared = read_rule(self.file, item, "an unenforced rule", UNENFORCED_KEYS)
            yield Unenforced(self.file.text(given.get("reason"), '"reason"') or "", **shared)

    def _history_columns(self, node: Node | None) -> dict[str, DataType]:
        _, hard_deletes = self.file.entries(node, '"snapshot"').get("hard_deletes", (None, None))
        marks = isinstance(hard_deletes, ScalarNode) and hard_deletes.value.lower() == "new_record"
        return History("check", hard_deletes="new_record" if marks else "ignore").columns if node else {}

    def _history(self, node: Node | None, key: Key | None) -> History | None:
        if node is None:
            return None
        file = self.file
        given = read_keys(file, node, '"snapshot"', SNAPSHOT_KEYS)
        compares_all = getattr(given.get("check_cols"), "value", "all") == "all"
        updated_at = self._paths(given.get("updated_at"), '"updated_at"')
        compared = () if compares_all else self._paths(given["check_cols"], '"check_cols"')
        history = History(
            read_choice(file, given, SNAPSHOT_KEYS, "strategy"),
            str(updated_at[0][0]) if updated_at else None,
            tuple(str(path[0]) for path in compared),
            read_choice(file, given, SNAPSHOT_KEYS, "hard_deletes"),
        )
        if key is None:
            file.fault(node, '"snapshot" needs a "primary_key": the columns that tell whose version a row is.')
        if history.strategy == "timestamp" and ("updated_at" not in given or not compares_all):
            file.fault(node, 'the strategy timestamp needs "updated_at", and takes no "check_cols".')
        if updated_at and (
            updated_at[1:] or updated_at[0][1:] or self._stored_type(updated_at[0]).family not in (*MOMENTS, ANY.family)
        ):
            file.fault(given["updated_at"], '"updated_at" takes one column that holds dates or timestamps.')
        if any(path[1:] for path in compared):
            file.fault(given["check_cols"], '"check_cols" takes whole columns, and no nested fields.')
        for name, type_ in history.columns.items():
            if self.row.find(name) != (name, type_):
                file.fault(node, f'a snapshot fills "{name}", so declare it as "{name}: {type_}" or leave it out.')
        return history

    def _stored_type(self, path: Path) -> DataType:
        """VOID if the table will have no such column."""
        return self._resolve(path)[1] if self.keeps_columns or self.row.find(str(path[0])) else VOID

    def _layout(self, node: Node | None, key: str) -> tuple[str, ...]:
        paths = self._paths(node if self.file.items(node) else None, f'"{key}"')
        for path in paths:
            type_ = self._stored_type(path)
            if node and type_ == VOID and not self.row.find(str(path[0])):
                self.file.fault(node, f'"{key}" cannot be used: there is no column "{show_path(path)}".')
            elif node and (len(path) > 1 or not isinstance(type_, Scalar) or type_.name in ("binary", "variant")):
                self.file.fault(node, f'"{key}" takes columns of simple types, and not "{show_path(path)}".')
        return tuple(str(path[0]) for path in paths)

    def _properties(self, node: Node | None) -> Iterator[tuple[str, str]]:
        for name, (key, value) in self.file.entries(node, '"properties"').items():
            if name.lower().startswith(("delta.constraints.", "enforcer.")) and name != SEQUENCE_RETENTION:
                self.file.fault(key, f'the property "{name}" is reserved. Declare a constraint under "checks".')
            else:
                yield name, self.file.text(value, f'the property "{name}"', null_is_text=True) or ""

    def _timezone(self, node: Node | None) -> str:
        name = self.file.text(node, '"timezone"')
        if node is None or name is None or name.upper() == "UTC":
            return "UTC"
        zones = time_zones()
        if name not in zones:
            self.file.fault(
                node, f'"{name}" is not a time zone.{suggest(name, zones) or " Write one such as Europe/Paris."}'
            )
        return name if name in zones else "UTC"

    def _date(self, node: Node | None) -> str | None:
        text = self.file.text(node, '"deprecated"')
        try:
            return text and str(date.fromisoformat(text))
        except ValueError:
            assert node is not None
            self.file.fault(node, f'"deprecated" takes a date, such as 2031-01-05, and not "{text}".')
            return None
