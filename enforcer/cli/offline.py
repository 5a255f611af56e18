"""The commands that need no Spark, and must not import it. Each imports only what it needs, to start quickly."""

import atexit
import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from enforcer.cli.saving import save
from enforcer.config import Config, load_config
from enforcer.errors import ContractError
from enforcer.formats.loading import Contracts
from enforcer.rules.ddl import script
from enforcer.rules.model import RuleSet
lazy from enforcer.cli.diffing import run_diff
lazy from enforcer.cli.linting import run_lint
lazy from enforcer.cli.schemas import run_schema
lazy from enforcer.formats.exporting import export, export_files
lazy from enforcer.reporting.text import printable, render_rules, rules_as_data

DEFAULT_CONFIG = "conf/enforcer.yaml"
_SUFFIXES = (".yaml", ".yml", ".json", ".proto")


@dataclass(frozen=True)
class Result:
    text: str
    data: object
    status: int = 0


Command = Callable[[Namespace], Result]


def configuration(arguments: Namespace, given: str | Sequence[str] | None) -> Config:
    """`given` are the contracts that were named in the place of the configured ones."""
    file = arguments.config or (DEFAULT_CONFIG if os.path.exists(DEFAULT_CONFIG) else None)
    if arguments.env and not file:
        raise ContractError(f"--env needs a configuration. Give --config, or write {DEFAULT_CONFIG}.")
    config = (load_config(file, arguments.env) if file else Config()).moved(arguments.warehouse)
    if not file and not given:
        raise ContractError(f"No contracts are given. Give --contracts or --config, or write {DEFAULT_CONFIG}.")
    return config.overridden(dialect=arguments.dialect)


def settings(arguments: Namespace, path: str | None = None) -> tuple[Config, Contracts]:
    given = path or arguments.contracts
    config = configuration(arguments, given)
    contracts = config.load_contracts(given)
    return config.knowing(contracts), contracts


def is_table_name(text: str) -> bool:
    return not os.path.exists(text) and os.sep not in text and not text.endswith(_SUFFIXES)


def _chosen(arguments: Namespace) -> tuple[Config, Contracts, list[RuleSet]]:
    path = arguments.path
    is_name = path and is_table_name(path)
    config, contracts = settings(arguments, None if is_name else path)
    return config, contracts, [contracts[path]] if is_name else list(contracts)


def _ddl(arguments: Namespace) -> Result:
    config, _, chosen = _chosen(arguments)
    texts, data = [], []
    for rules in chosen:
        name = rules.contract.name
        try:
            statements = script(rules, config.location(name))
        except ContractError as untyped:
            if len(chosen) == 1:
                raise
            texts.append(f"-- {printable(str(untyped))}")
            data.append({"table": name, "statements": [], "reason": str(untyped)})
        else:
            texts.append(str(statements))
            data.append({"table": name, "statements": statements})
    return Result("\n\n".join(texts), data)


def _explain(arguments: Namespace) -> Result:
    _, _, chosen = _chosen(arguments)
    return Result("\n\n".join(map(render_rules, chosen)), list(map(rules_as_data, chosen)))


def _export(arguments: Namespace) -> Result:
    _, loaded, chosen = _chosen(arguments)
    contracts, to, folder = [rules.contract for rules in chosen], arguments.to, arguments.output
    names = {contract.name.lower() for contract in contracts}
    consumers = [each for each in loaded.consumers if each.reads.lower() in names or names == loaded.known.keys()]
    places = [*(each.place for each in contracts), *(each.place for each in loaded.consumers)]
    if consumers and to != "native":
        listed = ", ".join(f"{each.name} ({each.place})" for each in consumers)
        print(
            printable(f"{to} has no form for consumers, so these stay in their own files: {listed}."), file=sys.stderr
        )
        consumers = []
    if faults := [fault for consumer in consumers for fault in consumer.faults]:
        raise ContractError(*faults)
    if folder is None:
        text = export(contracts, to, consumers)
        return Result(text.removesuffix("\n"), {"format": to, "text": text})
    files = {os.path.join(folder, name): text for name, text in export_files(contracts, to, consumers).items()}
    sources = {os.path.realpath(place.file) for place in places if place}
    if own := next((path for path in files if os.path.realpath(path) in sources), None):
        raise ContractError(f"The export would replace its own source, {own}. Give another --output folder.")
    for path, text in files.items():
        save(path, text)
    return Result("\n".join(files), {"format": to, "files": list(files)})


def _lint(arguments: Namespace) -> Result:
    return run_lint(arguments)


def _diff(arguments: Namespace) -> Result:
    return run_diff(arguments)


def _schema(arguments: Namespace) -> Result:
    return run_schema(arguments)


def _without_collecting(command: Command) -> Command:
    """Nearly all that a command allocates is modules and contracts, which live until it exits: no garbage to find."""

    def run(arguments: Namespace) -> Result:
        atexit.register(gc.freeze)  # spares the interpreter's last collections
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return command(arguments)
        finally:
            if was_enabled:
                gc.enable()

    return run


COMMANDS: dict[str, Command] = {
    "ddl": _without_collecting(_ddl),
    "explain": _without_collecting(_explain),
    "export": _export,
    "lint": _without_collecting(_lint),
    "diff": _without_collecting(_diff),
    "schema": _schema,
}
