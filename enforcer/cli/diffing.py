"""The command `diff`."""

import os
from argparse import Namespace
from dataclasses import replace
from datetime import date

from enforcer.cli.offline import Result, configuration
from enforcer.config import Config
from enforcer.errors import ContractError
from enforcer.evolution.diff import diff
from enforcer.formats.loading import Declarations, compile_all, read_declarations
from enforcer.reporting.changes import changes_as_data, changes_as_markdown, is_allowed, render_changes
lazy from enforcer.evolution.revisions import read_revision


def run_diff(arguments: Namespace) -> Result:
    if arguments.against is None and len(arguments.paths) != 2:
        raise ContractError("Expected two paths, OLD and NEW, or --against with a git commit, branch or tag.")
    arguments.json |= arguments.format == "json"  # so that errors are printed as JSON too
    paths = arguments.paths or arguments.contracts
    config = configuration(arguments, paths)
    notes: list[str] = []
    if arguments.against is None:
        old, new = (_read_version(path, config) for path in paths)
    else:
        old, new, notes = _read_against_ref(arguments.against, paths or list(config.contracts), config)
    if not old.known and not new.known:
        raise ContractError(f"There is no contract in {', '.join(paths or config.contracts)}.")
    if arguments.paths and arguments.contracts:
        extra_consumers = read_declarations(arguments.contracts, dialect=config.dialect).consumers
        old, new = (replace(version, consumers=(*extra_consumers, *version.consumers)) for version in (old, new))
    _validate_new_version(old, new, config)
    tables = diff(old, new, date.today())
    render = changes_as_markdown if arguments.format == "markdown" else render_changes
    return Result(render(tables, notes), changes_as_data(tables, notes), 0 if is_allowed(tables) else 1)


def _read_version(path: str, config: Config) -> Declarations:
    declarations = read_declarations(path, dialect=config.dialect)
    # An empty directory is valid: the first table is being added, or the last one removed.
    if not declarations.known and not os.path.isdir(path):
        raise ContractError(f"There is no contract in {path}.")
    return declarations


def _read_against_ref(ref: str, paths: list[str], config: Config) -> tuple[Declarations, Declarations, list[str]]:
    old, missing_paths = read_revision(ref, paths, config.dialect)
    # A path that exists only at `ref` was deleted. One that exists in neither is an error, which the reader reports.
    new = read_declarations(
        [path for path in paths if os.path.exists(path) or path in missing_paths], dialect=config.dialect
    )
    return old, new, [f"{path} did not exist at {ref}, so all its contracts are new." for path in missing_paths]


def _validate_new_version(old: Declarations, new: Declarations, config: Config) -> None:
    """Raise ContractError if `new` is invalid. Compile only changed contracts, to avoid importing the SQL parser."""
    if faults := [diagnostic for consumer in new.consumers for diagnostic in consumer.faults]:
        raise ContractError(*faults)
    changed = [contract for name, contract in new.known.items() if contract != old.known.get(name)]
    compile_all(changed, new.known, config.located)
