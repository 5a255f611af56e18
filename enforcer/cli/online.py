"""The commands that need Spark."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.functions import expr
lazy from rich import progress as rich
lazy from rich.console import Console

from enforcer.api.lake import NEXT_TABLE, Enforcer
from enforcer.cli.offline import Result
from enforcer.cli.saving import save
from enforcer.config import Config, TableConfig
from enforcer.errors import ContractError, ContractViolation
from enforcer.formats.loading import Contracts
from enforcer.reporting.history.text import render_history
from enforcer.reporting.report import Report
from enforcer.reporting.summary import Summary
from enforcer.reporting.text import count, render_rules, rules_as_data
from enforcer.storage.launch import job_session
from enforcer.writing.target import Progress
lazy from enforcer.api.inferring import infer
lazy from enforcer.reporting.history.page import render_page

# The modes that each option belongs to.
_MODES_OF = {
    "where": ("overwrite", "delete"),
    "all": ("overwrite",),
    "partitions": ("overwrite",),
    "allow_empty": ("overwrite", "snapshot"),
    "sequence_by": ("merge",),
    "delete_when": ("merge",),
}


def run_with_spark(arguments: Namespace, config: Config, contracts: Contracts) -> Result:
    if "source" in arguments:
        _settle(arguments, config.table(arguments.table))
    with _progress(getattr(arguments, "table", arguments.command)) as progress:
        progress("starting Spark")
        lake = Enforcer(_session(arguments), contracts, config=config, progress=progress)
        progress("reading")
        if arguments.command in _WITHOUT_A_REPORT:
            return _WITHOUT_A_REPORT[arguments.command](lake, arguments)
        try:
            outcome = _call(lake, arguments)
        except ContractViolation as refusal:
            outcome = refusal.report
    return Result(str(outcome), outcome.to_dict(), outcome.exit_status)


def draft(arguments: Namespace) -> Result:
    with _progress("infer") as progress:
        progress("starting Spark")
        spark = _session(arguments)
        progress("reading")
        text = infer(spark, arguments.source, arguments.name, dict(arguments.option))
    return Result(text.removesuffix("\n"), {"contract": text})


def _session(arguments: Namespace) -> SparkSession:
    if not arguments.verbose:
        logging.disable(logging.CRITICAL)  # PySpark logs each error that it raises
    return job_session(quiet=not arguments.verbose)


def _settle(arguments: Namespace, config: TableConfig) -> None:
    """Fills in the mode, and refuses what does not go together, before Spark starts."""
    mode = arguments.mode = getattr(arguments, "mode", "append") or config.mode
    for name, modes in _MODES_OF.items():
        if getattr(arguments, name, None) not in (None, False) and mode not in modes:
            raise ContractError(f"--{name.replace('_', '-')} needs --mode {' or '.join(modes)}.")
    if mode == "overwrite" and arguments.where is None and arguments.partitions is None:
        arguments.where, arguments.partitions = (None, "all") if arguments.all else (config.where, config.partitions)
        if arguments.where is None and arguments.partitions is None:
            raise ContractError(
                "An overwrite needs --where SQL for the rows to replace, --partitions dynamic, or --all."
            )
    if mode == "delete" and (arguments.where is None) == (arguments.source is None):
        raise ContractError("A delete needs either --where SQL or a SOURCE of keys.")
    if mode != "delete" and not arguments.source and not config.has_source:
        raise ContractError(f'Give a SOURCE, or configure one for "{arguments.table}".')


def _call(lake: Enforcer, arguments: Namespace) -> Report | Summary:
    if arguments.command == "run":
        return lake.run(arguments.select, arguments.batch_id)
    if arguments.command in ("audit", "apply"):
        more = (arguments.where,) if arguments.command == "audit" else (arguments.validate, arguments.allow_breaking)
        outcome: Report | Summary = (
            getattr(lake.table(arguments.tables[0]), arguments.command)(*more)
            if len(arguments.tables) == 1
            else getattr(lake, arguments.command)(arguments.tables, *more)
        )
        return outcome
    table = lake.table(arguments.table)
    if arguments.command == "replay":
        values = dict(arguments.set)
        return table.replay(
            (lambda rows: rows.withColumns({name: expr(sql) for name, sql in values.items()})) if values else None
        )
    given: dict[str, Any] = {"options": dict(arguments.option), "duplicates": arguments.duplicates}
    if arguments.command == "check":
        return table.check(arguments.source, **given)
    given |= {name: getattr(arguments, name) for name in ("on_violation", "batch_id", "max_share", "min_rows")}
    if arguments.mode == "delete" and not arguments.source:
        return table.delete(arguments.where, **given)
    own = [name for name, modes in _MODES_OF.items() if arguments.mode in modes and name != "all"]
    given |= {name: getattr(arguments, name) for name in own if arguments.mode != "delete"}
    return table.load(arguments.source, arguments.mode, **given)


def _history(lake: Enforcer, arguments: Namespace) -> Result:
    tables = [lake.table(name).overview(max(arguments.limit or 0, 200)) for name in arguments.tables or lake.tables]
    data = json.loads(json.dumps(list(map(asdict, tables)), default=datetime.isoformat))
    if not arguments.html:
        return Result(render_history(tables, arguments.limit or 20), data)
    save(arguments.html, render_page(tables, datetime.now(UTC)))
    return Result(f"Wrote the history of {count(len(tables), 'table')} to {arguments.html}", data)


def _discard(lake: Enforcer, arguments: Namespace) -> Result:
    table = lake.table(arguments.table)
    rows = table.discard(arguments.where)
    return Result(f"{table.name}: discarded {count(rows)}", {"table": table.name, "rows_discarded": rows})


def _plan(lake: Enforcer, arguments: Namespace) -> Result:
    plans = lake.plan(arguments.tables)
    status = int(arguments.check and any(plans))
    return Result("\n\n".join(map(str, plans)), [plan.to_dict() for plan in plans], status)


def _explain(lake: Enforcer, arguments: Namespace) -> Result:
    bound = [lake.table(name)._bound_rules() for name in arguments.tables or lake.tables]
    return Result("\n\n".join(map(render_rules, bound)), list(map(rules_as_data, bound)))


_WITHOUT_A_REPORT = {"history": _history, "discard": _discard, "plan": _plan, "explain": _explain}


@contextmanager
def _progress(table: str) -> Iterator[Progress]:
    """One line that shows the step and the time, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    columns = (rich.SpinnerColumn(), rich.TextColumn("{task.description}", markup=False), rich.TimeElapsedColumn())
    with rich.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task(table, total=None)

        def show(step: str) -> None:
            nonlocal table
            if step.startswith(NEXT_TABLE):
                table, step = step.removeprefix(NEXT_TABLE), "reading"
            display.update(task, description=f"{table}: {step}", refresh=True)

        yield show
