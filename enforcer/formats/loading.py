"""Reads contract files of every format, and compiles them together."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from yaml import Node

from enforcer.contract.consumers import Consumer
from enforcer.contract.model import Contract
from enforcer.errors import ContractError, Fault, suggest
from enforcer.formats.given import ContractSources as ContractSources
from enforcer.formats.given import Inline, listed
from enforcer.formats.given import PathLike as PathLike
from enforcer.formats.native import read_native
from enforcer.formats.nodes import YamlFile
from enforcer.formats.recognising import DBT_PROJECT, files_in, format_of, is_consumer
from enforcer.rules.compiler import compile_contract
from enforcer.rules.model import RuleSet
lazy from enforcer.formats.dbt.reader import read_dbt
lazy from enforcer.formats.dcs.reader import read_dcs
lazy from enforcer.formats.native_consumers import read_consumer
lazy from enforcer.formats.odcs.reader import read_odcs
lazy from enforcer.formats.proto.reader import read_proto
lazy from enforcer.formats.warehouse import dialect_named


class Contracts:
    """Compiled contracts, by table name in any letter case."""

    def __init__(
        self, compiled: Sequence[RuleSet], located: Collection[str] = (), consumers: Sequence[Consumer] = ()
    ) -> None:
        self._by_name = {rules.contract.name.lower(): rules for rules in compiled}
        # What `compile_contract` needs to compile one of them again.
        self.known = {name: rules.contract for name, rules in self._by_name.items()}
        self.located = frozenset(located)
        self.consumers = tuple(consumers)

    def __iter__(self) -> Iterator[RuleSet]:
        return iter(self._by_name.values())

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._by_name

    def __getitem__(self, name: str) -> RuleSet:
        if name not in self:
            raise ContractError(f'There is no contract for "{name}".{suggest(name, self.names)}')
        return self._by_name[name.lower()]

    @property
    def names(self) -> list[str]:
        return [rules.contract.name for rules in self]


@dataclass(frozen=True)
class Declarations:
    """What files say, whether or not their rules compile."""

    known: dict[str, Contract] = field(default_factory=dict)  # by lower-cased name
    consumers: tuple[Consumer, ...] = ()


def load_contracts(sources: ContractSources, *, dialect: str | None = None, located: Collection[str] = ()) -> Contracts:
    """Raises ContractError with the faults of all the files.

    `dialect` is that of the SQL and types in dbt, ODCS and DCS files. `located` names the tables that have a
    configured location, and so need no contract to be referred to.
    """
    faults: list[Fault] = []
    declared = _declarations(sources, dialect, faults)
    located = frozenset(name.lower() for name in located)
    with _collected(faults):
        compiled = compile_all(declared.known.values(), declared.known, located)
    if faults:
        raise ContractError(*faults)
    if not compiled:
        raise ContractError(f"There is no contract in {', '.join(map(str, listed(sources)))}.")
    return Contracts(compiled, located, declared.consumers)


def compile_all(
    contracts: Iterable[Contract], known: Mapping[str, Contract], located: Collection[str]
) -> list[RuleSet]:
    """Raises ContractError with the faults of them all."""
    faults: list[Fault] = []
    compiled = []
    for contract in contracts:
        with _collected(faults):
            compiled.append(compile_contract(contract, known, located))
    if faults:
        raise ContractError(*faults)
    return compiled


def read_declarations(sources: ContractSources, *, dialect: str | None = None) -> Declarations:
    """Raises ContractError with the faults of all the files."""
    faults: list[Fault] = []
    declared = _declarations(sources, dialect, faults)
    if faults:
        raise ContractError(*faults)
    return declared


def _declarations(sources: ContractSources, dialect: str | None, faults: list[Fault]) -> Declarations:
    contracts, consumers = _read(_files(sources), dialect, faults)
    known: dict[str, Contract] = {}
    for contract in contracts:
        first = known.setdefault(contract.name.lower(), contract)
        if first is not contract and contract.name:
            faults.append(Fault(f'"{contract.name}" already has a contract, at {first.place}.', contract.place))
    distinct: dict[tuple[str, str], Consumer] = {}
    for consumer in consumers:
        key = consumer.name.lower(), consumer.reads.lower()
        if (earlier := distinct.setdefault(key, consumer)) is not consumer:
            twice = Fault(f'"{consumer.name}" already reads {consumer.reads}, at {earlier.place}.', consumer.place)
            distinct[key] = replace(earlier, faults=(*earlier.faults, *consumer.faults, twice))
    return Declarations(known, tuple(distinct.values()))


@contextmanager
def _collected(faults: list[Fault]) -> Iterator[None]:
    try:
        yield
    except ContractError as error:
        faults += error.faults


def _files(sources: ContractSources) -> list[tuple[Path | Inline, bool]]:
    """Each file once, and whether it belongs to a dbt project."""
    files: dict[Path | Inline, tuple[Path | Inline, bool]] = {}
    for source in listed(sources):
        if isinstance(source, Inline):
            files[source] = source, False
            continue
        try:
            folder = source.parent if source.name == DBT_PROJECT and source.is_file() else source
            found = list(files_in(folder)) if folder.is_dir() else [(source, False)]
        except OSError as error:
            raise ContractError(f"{error.filename}: {error.strerror}.") from None
        files |= {path.resolve(): (path, in_project) for path, in_project in found}
    return list(files.values())


def _read(
    files: list[tuple[Path | Inline, bool]], dialect: str | None, faults: list[Fault]
) -> tuple[list[Contract], list[Consumer]]:
    """A reader is imported only for its own files, as most take longer to import than a native contract to read."""
    dialect = _checked(dialect) if dialect else None
    contracts: list[Contract] = []
    dbt: list[YamlFile] = []
    consumers: list[Consumer] = []
    protos: list[Path] = []
    for source, in_project in files:
        if isinstance(source, Path) and source.suffix.lower() == ".proto":
            protos.append(source)
            continue
        with _collected(faults):
            file = source.read() if isinstance(source, Inline) else YamlFile(source)
            consumers += _take_consumers(file)
            formats = [format_of(document) for document in file.documents]
            if in_project or set(formats) == {"dbt"}:
                dbt.append(file)
                continue
            for document, format_ in zip(file.documents, formats, strict=True):
                contracts += _read_document(file, document, format_, dialect)
            faults += file.faults
    if dbt:
        with _collected(faults):
            contracts += read_dbt(dbt, dialect)
        faults += [fault for file in dbt for fault in file.faults]
    if protos:
        with _collected(faults):
            contracts += read_proto(protos)
    return contracts, consumers


def _take_consumers(file: YamlFile) -> list[Consumer]:
    """They may share a file with contracts of any format, whose readers then do not see them."""
    documents = list(filter(is_consumer, file.documents))
    if not documents:
        return []
    file.documents = [document for document in file.documents if not is_consumer(document)]
    return [read_consumer(file, document) for document in documents]


def _checked(dialect: str) -> str:
    try:
        return dialect_named(dialect)
    except ValueError as error:
        raise ContractError(str(error)) from None


def _read_document(file: YamlFile, document: Node, format_: str, dialect: str | None) -> list[Contract]:
    if format_ == "odcs":
        return read_odcs(file, document, dialect)
    if format_ == "dcs":
        return read_dcs(file, document, dialect)
    if format_ == "dbt":
        file.fault(document, "dbt properties cannot share a file with contracts of another format.")
        return []
    return list(filter(None, [read_native(file, document)]))
