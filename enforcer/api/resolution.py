"""Resolve a job's contract against what its table and the tables that it reads record."""

from collections.abc import Mapping
from dataclasses import replace

from enforcer.api.validators import with_imported
from enforcer.config import Config
from enforcer.contract.model import Contract, SqlAudit
from enforcer.formats.loading import Contracts
from enforcer.rules.audits import BATCH, THIS
from enforcer.rules.compiler import compile_contract
from enforcer.rules.ddl import Location
from enforcer.rules.model import RuleSet, ValidatorRule
from enforcer.rules.quoting import placeholders
from enforcer.storage.opening import open_table
from enforcer.storage.workspace import Workspace
from enforcer.writing.applied_contracts import choose_contract, read_applied_contract
from enforcer.writing.target import Target


def resolve_target(work: Workspace, target: Target, config: Config, *, migrates: bool) -> Target:
    """Return `target` with the rules that its table is under. `plan` and `apply`, which `migrates`, keep the job's."""
    table, loaded = open_table(work, target.location), target.rules.contract
    layout = table.pin().layout
    contract = loaded if migrates else choose_contract(loaded, layout)
    recorded = layout.record.locations if layout else {}

    def locate(name: str) -> Location:
        is_known = name in target.contracts or config.table(name).location is not None
        if is_known or name.lower() not in recorded:
            return target.locate(name)
        return table.location.resolve_reference(recorded[name.lower()])

    others = {name: open_table(work, locate(name)) for name in _list_read_tables(contract)}
    known, located = dict(target.contracts.known), set(target.contracts.located)
    for name, other in others.items():
        if other_layout := other.pin().layout:
            applied, own = read_applied_contract(other_layout), known.get(name.lower())
            if applied and not (own and _has_same_semantics(own, applied)):
                known[name.lower()] = replace(applied, name=own.name if own else name)
            if own is None and contract.unusable_rules == "list" and layout and layout.record.contract:
                located.add(name.lower())
    rules, contracts = target.rules, target.contracts
    if contract is not loaded or known != contracts.known or located != contracts.located:
        rules = _recompile(rules, contract, known, located, config)
        changed = [RuleSet(each, ()) for name, each in known.items() if each is not contracts.known.get(name)]
        contracts = Contracts([*contracts, *changed], located, contracts.consumers)
    references = {name.lower(): (name, other.location.to_reference(table.location)) for name, other in others.items()}
    locations = {key: text for key, (name, text) in references.items() if text not in (f"../{name}", f".{name}")}
    return replace(target, rules=replace(rules, locations=locations), contracts=contracts, locate=locate)


def _list_read_tables(contract: Contract) -> list[str]:
    names = [reference.table for reference in contract.references]
    names += [name for audit in contract.audits if isinstance(audit, SqlAudit) for name in placeholders(audit.sql)]
    others = {name.lower(): name for name in names if name.lower() not in (contract.name.lower(), BATCH, THIS)}
    return list(others.values())


def _has_same_semantics(loaded: Contract, applied: Contract) -> bool:
    """Return True if a rule that reads the table compiles the same against either contract."""
    keys = [contract.primary_key and contract.primary_key.columns for contract in (loaded, applied)]
    return keys[0] == keys[1] and loaded.snapshot == applied.snapshot and applied.pii_columns <= loaded.pii_columns


def _recompile(
    rules: RuleSet, contract: Contract, known: Mapping[str, Contract], located: set[str], config: Config
) -> RuleSet:
    compiled = with_imported(compile_contract(contract, {**known, contract.name.lower(): contract}, located), config)
    added_in_python = [rule for rule in rules.rules if isinstance(rule, ValidatorRule) and rule.place is None]
    return replace(compiled, rules=(*compiled.rules, *added_in_python))
