"""Runs one command and turns its outcome into output and an exit status."""

import io
import json
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from enforcer.cli.arguments import parse_arguments
from enforcer.cli.offline import COMMANDS, Result, settings
from enforcer.cli.saving import save
from enforcer.errors import EnforcerError, exit_status
lazy from enforcer.cli.online import draft, run_with_spark
lazy from enforcer.cli.scaffold import init
lazy from enforcer.schedule import schedule


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    arguments = parse_arguments(argv)
    try:
        result = _run(arguments)
        _show(json.dumps(result.data, indent=2) if arguments.json else result.text)
    except KeyboardInterrupt:
        print("Interrupted. A write either committed whole or not at all.", file=sys.stderr)
        return 3
    except Exception as error:
        result = _failure(error, arguments)
    return _save(result, arguments.report) if arguments.report else result.status


def _show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as head, has left


def _run(arguments: Namespace) -> Result:
    if arguments.command == "init":
        return init(arguments)
    if getattr(arguments, "stored", False):
        arguments.tables = list(filter(None, [arguments.path]))
    elif arguments.command in COMMANDS:
        return COMMANDS[arguments.command](arguments)
    if not arguments.verbose:
        warnings.filterwarnings("ignore", module="pyspark")
    if arguments.command == "infer":
        return draft(arguments)
    config, contracts = settings(arguments)
    # A misspelt name or a cycle fails before Spark starts.
    if arguments.command == "run":
        schedule(contracts, config, arguments.select)
    for name in [arguments.table] if "table" in arguments else getattr(arguments, "tables", ()):
        contracts[name]
    return run_with_spark(arguments, config, contracts)


def _failure(error: Exception, arguments: Namespace) -> Result:
    if arguments.verbose:
        sys.excepthook(type(error), error, error.__traceback__)
    message = str(error)
    if not isinstance(error, EnforcerError):
        message = f"Unexpected {type(error).__name__}: {message.partition(chr(10))[0]} (--verbose shows more)"
    print(message, file=sys.stderr)
    data = {"ok": False, "error": type(error).__name__, "message": message}
    if arguments.json:
        _show(json.dumps(data, indent=2))
    return Result(message, data, exit_status(error))


def _save(result: Result, uri: str) -> int:
    try:
        save(uri, json.dumps(result.data, indent=2) + "\n")
    except EnforcerError as error:
        print(f"The report was not saved. {error}", file=sys.stderr)
        return result.status or 3
    return result.status
