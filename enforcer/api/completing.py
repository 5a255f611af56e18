"""Gives an open contract the columns and types that it leaves to the stored table, or else to the batch."""

from collections.abc import Callable
from dataclasses import replace

from enforcer.api.validators import with_imported
from enforcer.config import Config
from enforcer.contract.model import Contract, Field, Unenforced
from enforcer.contract.types import STRING, Struct
from enforcer.errors import ContractError, Fault
from enforcer.formats.loading import Contracts
from enforcer.rules.compiler import compile_contract
from enforcer.rules.ddl import Location
from enforcer.rules.model import EnforcedBy, RuleSet, ValidatorRule
from enforcer.rules.quoting import name_fault
from enforcer.sources.guessing import column_types
from enforcer.sources.source import Source
from enforcer.storage.opening import open_table
from enforcer.storage.workspace import Workspace
from enforcer.writing.target import Target


def _has_pending_reference(rules: RuleSet) -> bool:
    return any(rule.kind == "foreign_key" and rule.enforced_by is EnforcedBy.PENDING for rule in rules.rules)


def completed(
    work: Workspace, target: Target, open_source: Callable[[Contract], Source] | None, config: Config
) -> Target:
    """Where neither tells anything, the contract is completed as far as it goes by itself."""

    def stored(location: Location) -> Struct | None:
        layout = open_table(work, location).pin().layout
        return layout.row_type if layout else None

    def compiled(contract: Contract, row: Struct | None) -> RuleSet:
        contract = _with_types(contract, row or Struct(()))
        return compile_contract(
            contract, target.contracts.known | {contract.name.lower(): contract}, target.contracts.located
        )

    rules, contract = target.rules, target.rules.contract
    if not contract.is_open and not any(map(_has_pending_reference, target.contracts)):
        return target
    if contract.is_open:
        row = stored(target.location)
        if open_source and row is None:
            row = column_types(open_source(contract), contract.timezone)
        elif open_source and row and (unstored := {name.lower() for name in contract.untyped if not row.find(name)}):
            for name in (name for name in open_source(contract).frame.columns if name.lower() in unstored):
                advice = f"Give it a type, and run `enforcer apply {contract.name}`"
                raise ContractError(Fault(f'{target.location} has no column "{name}". {advice}.', contract.place))
        added = [rule for rule in rules.rules if isinstance(rule, ValidatorRule) and rule.place is None]  # in Python
        rules = with_imported(compiled(contract, row), config)
        rules = replace(rules, rules=(*rules.rules, *added), locations=target.rules.locations)
    children = [
        compiled(each.contract, row)
        if _has_pending_reference(each) and (row := stored(target.locate(each.contract.name)))
        else each
        for each in target.contracts
    ]
    return replace(
        target, rules=rules, contracts=Contracts(children, target.contracts.located, target.contracts.consumers)
    )


def _with_types(contract: Contract, row: Struct) -> Contract:
    fields = []
    for field in contract.fields:
        stored = row.find(field.column) or row.find(field.renamed_from or "")
        found = stored if field.column in contract.untyped else (field.column, field.type)
        # Of an optional column that neither has, nothing is known. A required one is then reported as missing.
        if found or field.path in contract.required:
            fields.append(replace(field, type=found[1] if found else STRING))
        elif field.limits or field.checks:
            reason = f'the table has no column "{field.column}"'
            unchecked = Unenforced(reason, name=f"{field.column}_rules", place=field.place)
            contract = replace(contract, unenforced=(*contract.unenforced, unchecked))
    if contract.extra_columns != "keep":
        return replace(contract, fields=tuple(fields))
    others = {name.lower(): Field((name,), type_) for name, type_ in row.fields if not contract.row_type.find(name)}
    for field in contract.columns:
        others.pop((field.renamed_from or "").lower(), None)
    for field in others.values():
        if fault := name_fault(field.column):
            raise ContractError(
                Fault(f"{contract.name} cannot keep the column {field.column!r}: {fault}", contract.place)
            )
    return replace(contract, fields=(*fields, *others.values()), extra_columns="refuse")
