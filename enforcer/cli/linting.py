"""The command `lint`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from enforcer.cli.offline import Result, configuration, is_table_name
from enforcer.config import Config
from enforcer.contract.model import Contract
from enforcer.errors import ContractError, Place
from enforcer.evolution.consumers import group_by_table
from enforcer.evolution.findings import Finding, Needs
from enforcer.evolution.lint import lint_contract, remove_invalid_foreign_keys
from enforcer.formats.loading import Contracts, compile_all, read_declarations
from enforcer.reporting.findings import findings_as_data, render_findings
lazy from enforcer.evolution.lint_consumers import lint_consumers


def run_lint(arguments: Namespace) -> Result:
    names = list(filter(is_table_name, arguments.paths))
    paths = [path for path in arguments.paths if path not in names] or arguments.contracts
    config = configuration(arguments, paths)
    contracts, findings = _load_contracts(config, paths)
    selected_rules = {name.lower(): contracts[name] for name in names or contracts.names}
    findings = [finding for finding in findings if finding.table.lower() in selected_rules]
    consumers = {
        name: group
        for name, group in group_by_table(contracts.consumers).items()
        if name in selected_rules or not names
    }
    for rules in selected_rules.values():
        findings += lint_contract(rules, contracts.known, contracts.located, date.today())
    needs: list[Needs] = []
    if consumers:
        if faults := [
            diagnostic for group in consumers.values() for consumer in group for diagnostic in consumer.faults
        ]:
            raise ContractError(*faults)
        contracts_by_name = contracts.known
        if not consumers.keys() <= contracts.known.keys():
            contracts_by_name = _read_configured_contracts(config) | contracts.known
        for group in consumers.values():
            group_findings, group_needs = lint_consumers(group, contracts_by_name)
            findings += group_findings
            if group_needs:
                needs.append(group_needs)
    findings.sort(key=lambda finding: finding.place or Place("", 0))
    ok = not any(arguments.strict or finding.level == "error" for finding in findings)
    text = render_findings(findings, needs, len(selected_rules), sum(map(len, consumers.values())))
    return Result(text, findings_as_data(findings, needs, ok=ok), 0 if ok else 1)


def _load_contracts(config: Config, paths: Sequence[str] | None) -> tuple[Contracts, list[Finding]]:
    """Load contracts as other commands do, but report invalid foreign keys and allow consumers without a producer."""
    try:
        contracts = config.load_contracts(paths)
        if not any(rules.unenforced and rules.contract.references for rules in contracts):
            return contracts, []
        known, consumers, load_error = contracts.known, contracts.consumers, None
    except ContractError as error:
        declarations = read_declarations(paths or config.contracts, dialect=config.dialect)
        known, consumers, load_error = declarations.known, declarations.consumers, error
    results = [remove_invalid_foreign_keys(contract, known) for contract in known.values()]
    findings = [finding for _, key_findings in results for finding in key_findings]
    if load_error and not findings and (known or not consumers):
        raise load_error
    compiled = compile_all([contract for contract, _ in results], known, config.located)
    return Contracts(compiled, config.located, consumers), findings


def _read_configured_contracts(config: Config) -> dict[str, Contract]:
    """Read the configured contracts, which may include the producer of a consumer that was passed alone."""
    with suppress(ContractError):
        return read_declarations(config.contracts, dialect=config.dialect).known
    return {}
