"""Writes contracts in a chosen format, so that they read back the same."""

from collections.abc import Sequence
from typing import Literal

from enforcer.contract.consumers import Consumer
from enforcer.contract.documents import Data, as_native
from enforcer.contract.model import Contract
from enforcer.formats.dumping import dump
from enforcer.formats.native_consumers import consumer_document
from enforcer.rules.naming import field_stems
lazy from enforcer.formats.dbt.writer import write_dbt
lazy from enforcer.formats.odcs.writer import write_odcs

Target = Literal["native", "dbt", "odcs"]
_SUFFIXES = {"native": ".yaml", "dbt": ".yml", "odcs": ".odcs.yaml"}


def export(contracts: Sequence[Contract], to: Target, consumers: Sequence[Consumer] = ()) -> str:
    """The text of one file that holds them all."""
    return dump([*_documents(contracts, to), *map(consumer_document, consumers)])


def export_files(contracts: Sequence[Contract], to: Target, consumers: Sequence[Consumer] = ()) -> dict[str, str]:
    """A file for each table and each consumer: its text, by its name."""
    # They are written together, since a reference needs its parent's key.
    documents = _documents(contracts, to)
    if to == "dbt":
        (whole,) = documents
        entries = {kind: iter(whole.pop(kind, ())) for kind in ("models", "snapshots")}
        kinds = ["snapshots" if contract.snapshot else "models" for contract in contracts]
        documents = [whole | {kind: [next(entries[kind])]} for kind in kinds]
    files = {each.name + _SUFFIXES[to]: dump([document]) for each, document in zip(contracts, documents, strict=True)}
    stems = field_stems((each.reads, each.name) for each in consumers)  # a consumer's name may be any text
    return files | {
        f"{stems[each.reads, each.name]}.consumer.yaml": dump([consumer_document(each)]) for each in consumers
    }


def _documents(contracts: Sequence[Contract], to: Target) -> list[Data]:
    if to == "dbt":
        return [write_dbt(contracts)]
    if to == "odcs":
        return write_odcs(contracts)
    return [as_native(contract) for contract in contracts]
