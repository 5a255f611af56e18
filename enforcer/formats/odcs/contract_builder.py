"""Build a contract incrementally. A rule that cannot be attached to a field is recorded as unenforced."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from enforcer.contract.model import Audit, Check, Contract, Field, Key, Limit, Reference, Unenforced
from enforcer.contract.paths import ELEMENT, Path, show_path, walk
from enforcer.contract.types import ANY, Array, DataType, Struct, as_written, field_names, parts
from enforcer.errors import Place
from enforcer.formats.native import TABLE_NAME
from enforcer.formats.odcs.sections import Section
from enforcer.rules.naming import path_slug, slug
from enforcer.rules.quoting import name_fault

_SQL_KEYWORDS = """
all and any array as between case cast check column create cross current_date current_time current_timestamp
current_user default distinct else end except exists false fetch filter for from full grant group having in inner
intersect interval into is join lateral left like limit map not null offset on or order outer qualify range right rows
select set some struct table then true union unique user using values when where window with
"""
_RESERVED_KEYWORDS = frozenset(_SQL_KEYWORDS.split())


def choose_table_name(*candidates: str | None) -> str:
    """Return the first of `candidates` that is a valid table name, or else a slug of the last."""
    names = [name for name in candidates if name]
    for name in names:
        if TABLE_NAME.fullmatch(name):
            return name
    return slug(names[-1] if names else "")


def path_to_sql(path: Path) -> str:
    """Format the `path` of a column or struct field as SQL, quoting names where necessary."""
    return ".".join(f"`{step}`" if str(step).lower() in _RESERVED_KEYWORDS else as_written(str(step)) for step in path)


def get_check_subject(path: Path) -> str:
    """Return the name by which a field-level check refers to the field at `path`."""
    return path_to_sql(path[-1:]) if isinstance(path[-1], str) else "this"


def is_single_valued(path: Path) -> bool:
    """Return True if `path` traverses no array or map, and so has one value per row."""
    return all(isinstance(step, str) for step in path)


def _normalize_name(name: str) -> str:
    return name.lower().replace("[]", "")


@dataclass
class ContractBuilder:
    """Mutable state of one table's contract while its document is read."""

    name: str
    section: Section
    aliases: dict[str, Path] = field(default_factory=dict)  # keyed by lower-case logical name
    types: dict[Path, DataType] = field(default_factory=dict)
    row_type: Struct = field(default=Struct(()), init=False)
    time_zones: dict[Path, str] = field(default_factory=dict)  # for timestamp values without a UTC offset
    fields: dict[Path, Field] = field(default_factory=dict)
    primary_key: Key | None = None
    unique: list[Key] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    unenforced: list[Unenforced] = field(default_factory=list)
    meta: dict[str, object] = field(default_factory=dict)
    _paths_by_name: dict[str, Path] = field(default_factory=dict)

    def declare_columns(self, entries: Iterable[tuple[str, DataType, Section]]) -> None:
        """Declare the columns in `entries`. A column with an incomplete type takes its whole type from the data."""
        for name, type_, section in entries:
            for message in filter(None, map(name_fault, [name, *field_names(type_)])):
                section.report_error("name", f'column "{name}" has an invalid name: {message}')
            for path, field_type in walk((name,), ANY if ANY in parts(type_) else type_):
                self.types[path] = field_type
                self.fields[path] = Field(path, field_type, place=section.get_location())
                self._paths_by_name.setdefault(_normalize_name(show_path(path)), path)
        self.row_type = Struct(tuple((str(path[0]), type_) for path, type_ in self.types.items() if len(path) == 1))

    def find_path(self, text: str) -> Path | None:
        """Find a field by its dotted logical or physical name, in which `[]` is optional."""
        text = _normalize_name(text.strip())
        if self.aliases.get(text) in self.types:
            return self.aliases[text]
        return self._paths_by_name.get(text)

    def describe_field(self, path: Path, *, pii: bool, meta: Mapping[str, object], **attributes: Any) -> None:
        if path in self.fields:
            self.update_field(path, pii=pii or self.fields[path].pii, meta=meta, **attributes)
        elif pii and path[:1] in self.fields:
            self.update_field(path[:1], pii=True)

    def update_field(self, path: Path, **changes: Any) -> None:
        self.fields[path] = replace(self.fields[path], **changes)

    def add_unenforced(
        self, path: Path, rule_kind: str, reason: str, location: Place | None, name: str | None = None
    ) -> None:
        prefix = path_slug(path) if path else slug(self.name)
        self.unenforced.append(Unenforced(reason, name=name or f"{prefix}_{slug(rule_kind)}", place=location))

    def check_field_exists(self, path: Path, rule_kind: str, location: Place | None, name: str | None = None) -> bool:
        """Return True if the field at `path` exists. Otherwise record its rule as unenforced and return False."""
        if path in self.fields:
            return True
        if path[:1] not in self.types:
            cause = "is not a stored column"
        elif self.types[path[:1]] == ANY:
            cause = "has an incomplete type"
        else:
            cause = "has no such field"
        self.add_unenforced(
            path, rule_kind, f'"{rule_kind}" of {show_path(path)}: "{path[0]}" {cause}.', location, name
        )
        return False

    def mark_required(self, path: Path, location: Place) -> None:
        if self.check_field_exists(path, "required", location):
            self.update_field(path, required=True)

    def add_limit(self, path: Path, limit: Limit) -> None:
        if self.check_field_exists(path, limit.key, limit.place, limit.name) and limit not in self.fields[path].limits:
            self.update_field(path, limits=(*self.fields[path].limits, limit))

    def add_check(self, path: Path, check: Check) -> None:
        if not path:
            self.checks.append(check)
        elif self.check_field_exists(path, "check", check.place, check.name):
            self.update_field(path, checks=(*self.fields[path].checks, check))

    def add_unique_key(self, key: Key) -> None:
        if all(self.check_field_exists(path, "unique", key.place, key.name) for path in key.columns):
            self.unique.append(key)

    def set_primary_key(self, columns: Iterable[Path], location: Place) -> None:
        paths = tuple(dict.fromkeys(columns))
        if paths and all(self.check_field_exists(path, "primary key", location) for path in paths):
            self.primary_key = Key(paths, place=location)

    def add_reference(self, reference: Reference) -> None:
        if any(len(set(paths)) < len(paths) for paths in (reference.columns, reference.to)):
            self.add_unenforced(
                (), "references", f"a reference to {reference.table} lists a field twice.", reference.place
            )
        elif all(self.check_field_exists(path, "references", reference.place) for path in reference.columns):
            self.references.append(reference)

    def build(self, **settings: Any) -> Contract:
        if not self.fields:  # the whole schema comes from the data
            settings["extra_columns"] = "keep"
        return Contract(
            name=self.name,
            fields=tuple(self.fields.values()),
            primary_key=self.primary_key,
            unique=tuple(self.unique),
            references=tuple(self.references),
            checks=tuple(self.checks),
            audits=tuple(self.audits),
            unenforced=tuple(self.unenforced),
            unusable_rules="list",
            meta=self.meta,
            place=self.section.get_location("name"),
            **settings,
        )


def deduplicate_members(entries: Iterable[tuple[str, Section]]) -> list[tuple[str, Section]]:
    """Return the first of `entries` for each case-insensitive name, and report an error for each duplicate."""
    entries_by_name: dict[str, tuple[str, Section]] = {}
    for name, section in entries:
        if name.lower() in entries_by_name:
            section.report_error("name", f'"{name}" is declared twice: names are case-insensitive.')
        entries_by_name.setdefault(name.lower(), (name, section))
    return list(entries_by_name.values())


def split_target(text: str, builders: Mapping[str, ContractBuilder]) -> tuple[str, Path]:
    """Split `table.field` into a table name and a path. `builders` is keyed by each lower-case table name."""
    if "" in text.split("."):
        return "", ()
    for dot in re.finditer(r"\.", text):
        if builder := builders.get(text[: dot.start()].lower()):
            field_name = text[dot.end() :]
            return builder.name, builder.find_path(field_name) or tuple(field_name.split("."))
    table, *steps = text.split(".")
    return table, tuple(steps)


def get_children_path(path: Path, type_: DataType | None) -> Path:
    """Return the parent path of the properties listed under `path`. Some files omit an array's `items` level."""
    return (*path, ELEMENT) if isinstance(type_, Array) else path
