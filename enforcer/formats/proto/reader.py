"""Reads .proto files as contracts, with one table for each selected message."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from enforcer.contract.model import Contract, Unenforced
from enforcer.errors import ContractError
lazy from enforcer.formats.proto.contract_builder import MessageContractBuilder
lazy from enforcer.formats.proto.linking import Linker
lazy from enforcer.formats.proto.schema import Message
lazy from enforcer.formats.proto.selection import assign_table_names, select_table_messages
lazy from enforcer.formats.proto.type_resolver import TypeResolver
lazy from enforcer.formats.proto.unmapped_rules import find_unmapped_rules


def read_proto(paths: Sequence[Path]) -> list[Contract]:
    """Read the contracts in `paths`. Imported files provide types and rules, but no tables.

    Raises:
        ContractError: With all errors in the files, or if the `proto` extra is not installed.
    """
    if not paths:
        return []
    if not all(map(find_spec, ("proto_schema_parser", "celpy", "re2"))):
        raise ContractError(f"{paths[0]}: reading .proto files needs an extra: pip install 'delta-enforcer[proto]'")
    linker = Linker(paths)
    resolver = TypeResolver(linker)
    table_names = assign_table_names(select_table_messages(linker))
    builders = [MessageContractBuilder(name, message, resolver) for message, name in table_names.items()]
    contracts = [builder.build_contract() for builder in builders]
    if resolver.diagnostics:
        raise ContractError(*resolver.diagnostics)
    if not contracts:
        return []
    mapped_messages = {message for builder in builders for message in builder.mapped_messages}
    for message, rule in find_unmapped_rules(linker, mapped_messages):
        index = _select_table_index(builders, message, rule)
        contracts[index] = replace(contracts[index], unenforced=(*contracts[index].unenforced, rule))
    return contracts


def _select_table_index(builders: list[MessageContractBuilder], message: Message | None, rule: Unenforced) -> int:
    """Select the table that reports `rule`: one that contains `message`, else one in the same file, else the first."""
    for index, builder in enumerate(builders):
        if message in builder.mapped_messages:
            return index
    for index, builder in enumerate(builders):
        if rule.place and builder.message.file.name == rule.place.file:
            return index
    return 0
