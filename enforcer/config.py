"""Where tables live and how they are loaded: `conf/enforcer.yaml`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node

from enforcer.config_keys import CONFIG_KEYS, ENVIRONMENT_KEYS, OPTION_KEYS, QUARANTINE_KEYS, SOURCE_KEYS, TABLE_KEYS
from enforcer.errors import ContractError, Fault, Place, suggest
from enforcer.formats.loading import Contracts, ContractSources, PathLike, load_contracts
from enforcer.formats.native import TABLE_NAME
from enforcer.formats.nodes import YamlFile
from enforcer.rules.ddl import Location
from enforcer.rules.quoting import placeholders

MODES: tuple[str, ...] = TABLE_KEYS["mode"].shape["enum"]
ON_VIOLATION: tuple[str, ...] = TABLE_KEYS["on_violation"].shape["enum"]
DUPLICATES: tuple[str, ...] = TABLE_KEYS["duplicates"].shape["enum"]
PARTITIONS: tuple[str, ...] = TABLE_KEYS["partitions"].shape["enum"]
SOURCE_OPTIONS = tuple(OPTION_KEYS)


@dataclass(frozen=True)
class TableConfig:
    location: Location | None = None
    source: str | None = None
    sql: str | None = None  # a query in the place of a source
    options: Mapping[str, str | Mapping[str, str]] = field(default_factory=dict)  # how to read the source
    mode: str = "append"
    on_violation: str = "fail"
    max_share: float | None = None
    min_rows: int = 0
    sequence_by: str | tuple[str, ...] | None = None
    delete_when: str | None = None
    duplicates: str = "refuse"
    where: str | None = None  # the rows that an overwrite replaces
    partitions: str | None = None
    alerts: tuple[str, ...] = field(default=(), repr=False)
    place: Place | None = None

    @property
    def has_source(self) -> bool:
        return bool(self.source or self.sql)


@dataclass(frozen=True)
class Config:
    contracts: tuple[str, ...] = ()
    warehouse: str | None = None
    namespace: str | None = None
    tables: Mapping[str, TableConfig] = field(default_factory=dict)  # by lower-cased name
    alerts: tuple[str, ...] = field(default=(), repr=False)  # they hold secrets
    validators: tuple[str, ...] = ()  # the modules and packages that contracts may name
    history: bool = True
    dialect: str | None = None  # of the SQL in dbt, ODCS and DCS contracts
    folder: str | None = None  # of the file
    declared: Mapping[str, Location] = field(default_factory=dict)  # what contracts say, by lower-cased name

    @property
    def located(self) -> list[str]:
        """The tables that have a location of their own, and so may be referred to without a contract."""
        return [name for name, table in self.tables.items() if table.location]

    def table(self, name: str) -> TableConfig:
        return self.tables.get(name.lower(), TableConfig())

    def location(self, name: str) -> Location:
        if own := self.table(name).location:
            return own
        if self.warehouse:
            return Location(path=f"{self.warehouse.rstrip('/')}/{name}")
        if not self.namespace and name.lower() in self.declared:
            return self.declared[name.lower()]
        qualified = f"{self.namespace}.{name}" if self.namespace and "." not in name else name
        return Location(name=tuple(qualified.split(".")))

    def overridden(self, **given: Any) -> Config:
        return replace(self, **{key: value for key, value in given.items() if value is not None})

    def knowing(self, contracts: Contracts) -> Config:
        """With the locations that contracts give, to fall back on."""
        located = [rules.contract for rules in contracts if rules.contract.path or rules.contract.table]
        return replace(
            self,
            declared={each.name.lower(): _location(each.path and absolute(each.path), each.table) for each in located},
        )

    def load_contracts(self, instead: ContractSources | None = None) -> Contracts:
        sources = self.contracts if instead is None else instead
        contracts = load_contracts(sources, dialect=self.dialect, located=self.located)
        if instead is not None:
            return contracts
        # Settings under a misspelt name would be ignored. A parent without a contract may have a location.
        parents = {rule.parent.lower() for rules in contracts for rule in rules.references}
        parents |= {name.lower() for rules in contracts for name in rules.audited_against}
        parents |= {name.lower() for table in self.tables.values() for name in placeholders(table.sql or "")}
        for name, table in self.tables.items():
            if name not in contracts and name not in parents:
                raise ContractError(
                    Fault(f'table "{name}" has no contract.{suggest(name, contracts.names)}', table.place)
                )
        return contracts

    def moved(self, warehouse: PathLike | None = None, namespace: str | None = None) -> Config:
        """With every table in another warehouse or namespace, if one is given."""
        if warehouse and namespace:
            raise ContractError("Give a warehouse or a namespace, not both.")
        if not warehouse and not namespace:
            return self
        tables = {name: replace(table, location=None) for name, table in self.tables.items()}
        return replace(self, warehouse=absolute(warehouse) if warehouse else None, namespace=namespace, tables=tables)


def _location(path: str | None, name: str | None) -> Location:
    return Location(path=path) if path else Location(name=tuple(str(name).split(".")))


def absolute(path: PathLike, base: PathLike = ".") -> str:
    """A local path made absolute; a URI as it is."""
    text = os.fspath(path)
    if re.match(r"[A-Za-z][\w+.-]+:/", text):
        return text
    return os.path.abspath(os.path.join(base, os.path.expanduser(text)))


def load_config(path: PathLike, env: str | None = None) -> Config:
    """The configuration under `env`, or under `ENFORCER_ENV`."""
    env = env or os.environ.get("ENFORCER_ENV")
    file = YamlFile(Path(path))
    for extra in file.documents[1:]:
        file.fault(extra, "a configuration is one document.")
    base = file.mapping(next(iter(file.documents), None), "the configuration", CONFIG_KEYS)
    environments = {
        name: file.mapping(node, f'environment "{name}"', ENVIRONMENT_KEYS)
        for name, (_, node) in file.entries(base.get("environments"), '"environments"').items()
    }
    if env and env not in environments:
        raise ContractError(*file.faults, f'{path} has no environment "{env}".{suggest(env, environments)}')
    config = _Reader(file, Path(path).parent).config([base, environments[env]] if env else [base])
    if file.faults:
        raise ContractError(*file.faults)
    return config


class _Reader:
    def __init__(self, file: YamlFile, folder: Path) -> None:
        self.file, self.folder = file, folder

    def config(self, layers: list[dict[str, Node]]) -> Config:
        given = {key: node for layer in layers for key, node in layer.items()}
        home = self._last_of(layers, "warehouse", "namespace")
        tables: dict[str, list[dict[str, Node]]] = {}
        for layer in layers:
            if "warehouse" in layer or "namespace" in layer:
                # An environment that moves the tables moves them all: prod must not write to a path meant for dev.
                for earlier in (given for table in tables.values() for given in table):
                    earlier.pop("path", None)
                    earlier.pop("table", None)
            for name, (_, node) in self.file.entries(layer.get("tables"), '"tables"').items():
                tables.setdefault(name.lower(), []).append(self.file.mapping(node, f'table "{name}"', TABLE_KEYS))
        named = [self._path(node, '"contracts"') for node in self.file.items(given.get("contracts"))]
        return Config(
            # Relative, so that faults name files as the user knows them.
            contracts=tuple(_shortest(path) for path in named or [absolute("contracts", self.folder)] if path),
            warehouse=self._path(home.get("warehouse"), '"warehouse"'),
            namespace=self._name(home.get("namespace"), '"namespace"'),
            tables={name: self._table(table_layers) for name, table_layers in tables.items()},
            alerts=self._texts(given.get("alerts"), "an alert's address"),
            validators=self._texts(given.get("validators"), "a module of validators"),
            history=self.file.flag(given.get("history"), '"history"', default=True),
            dialect=self._text(given.get("dialect"), '"dialect"'),
            folder=absolute(self.folder),
        )

    def _texts(self, node: Node | None, what: str) -> tuple[str, ...]:
        return tuple(filter(None, (self._text(item, what) for item in self.file.items(node))))

    def _last_of(self, layers: list[dict[str, Node]], one: str, other: str) -> dict[str, Node]:
        """Two keys that exclude each other: the last layer that has either decides."""
        for layer in reversed(layers):
            if one in layer and other in layer:
                self.file.fault(layer[other], f'give "{one}" or "{other}", not both.')
            if one in layer or other in layer:
                return layer
        return {}

    def _table(self, layers: list[dict[str, Node]]) -> TableConfig:
        given = {key: node for layer in layers for key, node in layer.items()}
        home = self._last_of(layers, "path", "table")
        path, name = self._path(home.get("path"), '"path"'), self._name(home.get("table"), '"table"')
        source = {"path": given["source"]} if "source" in given else {}
        if isinstance(given.get("source"), MappingNode):
            source = self.file.mapping(given["source"], '"source"', SOURCE_KEYS)
        if "sql" in source and len(source) > 1:
            self.file.fault(given["source"], 'a source is either "sql", or a "path" with its format and options.')
        mode = self.file.choice(given.get("mode"), '"mode"', MODES)
        for key in ("where", "partitions"):
            if key in given and mode != "overwrite":
                self.file.fault(given[key], f'"{key}" needs "mode: overwrite".')
        sequence_by = self._texts(given.get("sequence_by"), '"sequence_by"')
        # Unlike `mapping`, which only checks the keys here, this keeps `null_value: null`.
        options = {key: node for key, (_, node) in self.file.entries(source.get("options"), '"options"').items()}
        self.file.mapping(source.get("options"), '"options"', SOURCE_OPTIONS)
        options |= {"format": source["format"]} if "format" in source else {}
        limits = self.file.mapping(given.get("quarantine"), '"quarantine"', QUARANTINE_KEYS)
        share = self._number(
            limits.get("max_share"), r"0?\.\d+|[01](\.0*)?", '"max_share" is a number from 0 to 1, such as 0.05.'
        )
        return TableConfig(
            max_share=None if share is None else float(share),
            min_rows=int(self._number(limits.get("min_rows"), r"\d{1,18}", '"min_rows" is a whole number.') or 0),
            sequence_by=sequence_by[0] if len(sequence_by) == 1 else sequence_by or None,
            partitions=self.file.choice(given["partitions"], '"partitions"', PARTITIONS)
            if "partitions" in given
            else None,
            delete_when=self._text(given.get("delete_when"), '"delete_when"'),
            duplicates=self.file.choice(given.get("duplicates"), '"duplicates"', DUPLICATES),
            place=next((self.file.place(node) for node in given.values()), None),
            location=_location(path, name) if path or name else None,
            source=self._path(source.get("path"), "the source's path"),
            options={key: self._option(key, node) for key, node in options.items()},
            mode=mode,
            sql=self._text(source.get("sql"), '"sql"'),
            where=self._text(given.get("where"), '"where"'),
            alerts=self._texts(given.get("alerts"), "an alert's address"),
            on_violation=self.file.choice(given.get("on_violation"), '"on_violation"', ON_VIOLATION),
        )

    def _option(self, key: str, node: Node) -> str | dict[str, str]:
        what = f'option "{key}"'
        if key == "rename" and isinstance(node, MappingNode):
            return {old: self._text(new, what) or "" for old, (_, new) in self.file.entries(node, what).items()}
        return self._text(node, what) or ""

    def _text(self, node: Node | None, what: str) -> str | None:
        if node is None:
            return None

        def variable(match: re.Match[str]) -> str:
            if not os.environ.get(match[1]):
                self.file.fault(node, f"{what} needs the environment variable {match[1]}, which is not set.")
            return os.environ.get(match[1], "")

        return re.sub(r"\$\{([^}]*)\}", variable, self.file.text(node, what, null_is_text=True) or "")

    def _name(self, node: Node | None, what: str) -> str | None:
        text = self._text(node, what)
        if node is not None and text and not TABLE_NAME.fullmatch(text):
            self.file.fault(node, f'{what} cannot be "{text}". Write names with dots between them, and no quotes.')
        return text

    def _number(self, node: Node | None, pattern: str, complaint: str) -> str | None:
        text = self._text(node, "a number")
        if node is None or re.fullmatch(pattern, text or ""):
            return text
        self.file.fault(node, complaint)
        return None

    def _path(self, node: Node | None, what: str) -> str | None:
        text = self._text(node, what)
        if node is not None and text and text.startswith("$"):
            self.file.fault(node, f'{what} begins with "$". Write an environment variable as ${{NAME}}.')
        return absolute(text, self.folder) if text else None


def _shortest(path: str) -> str:
    return min(os.path.relpath(path), path, key=len)
