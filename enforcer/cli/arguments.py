"""The command line's grammar."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from enforcer.config import DUPLICATES, MODES, ON_VIOLATION, PARTITIONS, SOURCE_OPTIONS

_EXIT_STATUS = (
    "exit status: 0 fine; 1 the data or change breaks the contract; 2 a faulty contract, input or usage; "
    "3 anything else"
)
_ON_ONE_TABLE = {
    "replay": "try a table's quarantined rows again",
    "discard": "remove rows from a table's quarantine",
}
_UNSET = Namespace(config=None, env=None, warehouse=None, dialect=None, json=False, report=None, verbose=False)


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f'write "{text}" as KEY=VALUE')
    return key, value


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 100_000:
        raise ArgumentTypeError(f'"{text}" is not a whole number from 1 to 100,000')
    return int(text)


def _shared(contracts: str) -> ArgumentParser:
    """`contracts` is where --contracts goes: a command's list would replace one that was begun before the command."""
    # Without defaults, so that they may stand before or after the command.
    parser = ArgumentParser(add_help=False, argument_default=SUPPRESS)
    add = parser.add_argument_group("shared options").add_argument
    add("--config", metavar="FILE", help="the configuration (default: conf/enforcer.yaml, if it exists)")
    add("--env", metavar="NAME", help="an environment of the configuration (default: $ENFORCER_ENV)")
    where = "a contract file or folder; may be repeated"
    add("--contracts", metavar="PATH", dest=contracts, action="append", default=[], help=where)
    add("--warehouse", metavar="PATH", help="the folder or URI that holds the tables")
    add("--dialect", metavar="NAME", help="of the SQL and types in dbt, ODCS and DCS contracts, such as snowflake")
    add("--json", action="store_true", help="print the result alone, as JSON")
    add("--report", metavar="URI", help="also save the result there, as JSON")
    add("--verbose", action="store_true", help="show Spark's log, and stack traces")
    return parser


def _write_options(write: ArgumentParser) -> None:
    add = write.add_argument
    add("--mode", choices=MODES, help="default: as configured, or append")
    add("--on-violation", choices=ON_VIOLATION, help="default: as configured, or fail")
    add("--batch-id", metavar="TEXT", help="skip the write if this id was committed before")
    add("--max-share", metavar="SHARE", type=float, help="quarantine: refuse a batch with a larger share of bad rows")
    add("--min-rows", metavar="N", type=int, help="quarantine: smaller batches are exempt from --max-share")
    region = write.add_mutually_exclusive_group().add_argument
    region("--where", metavar="SQL", help="overwrite, delete: the stored rows that go")
    region("--all", action="store_true", help="overwrite: replace the whole table")
    region("--partitions", choices=PARTITIONS, help="overwrite: dynamic replaces the partitions that have new rows")
    add("--allow-empty", action="store_true", help="overwrite, snapshot: let an empty batch remove rows")
    add("--sequence-by", metavar="COLUMN", action="append", help="merge: orders the changes to a key; may be repeated")
    add("--delete-when", metavar="SQL", help="merge: rows that match delete their key")


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    shared = _shared("contracts")
    about = "The constraints of a relational database for Delta Lake tables, from data contracts."
    parser = ArgumentParser(prog="enforcer", description=about, epilog=_EXIT_STATUS, parents=[_shared("leading")])
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> ArgumentParser:
        return commands.add_parser(name, help=text, description=text, epilog=_EXIT_STATUS, parents=[shared])

    init = command("init", "write a small project that runs as it is")
    init.add_argument("folder", metavar="FOLDER", nargs="?", default=".", help="default: this one")
    schema = command("schema", "print the JSON Schema that gives editors completion")
    schema.add_argument("kind", choices=("contract", "config"))
    run = command("run", "load every table that has a source, each after those that it needs")
    chosen = "only these; +TABLE adds what it needs, and TABLE+ what needs it"
    run.add_argument("--select", "-s", metavar="TABLE", nargs="+", action="extend", default=[], help=chosen)
    run.add_argument("--batch-id", metavar="TEXT", help="skip each table that has committed this id before")
    write = command("write", "write files to a table, in one commit")
    check = command("check", "report what a write would find, and write nothing")
    for each in (write, check):
        each.add_argument("table", metavar="TABLE")
        each.add_argument(
            "source", metavar="SOURCE", nargs="?", help="Parquet, ORC, Delta, CSV or JSON (default: as configured)"
        )
        each.add_argument("--duplicates", choices=DUPLICATES, help="drop_identical keeps one of rows that are the same")
    _write_options(write)
    infer = command("infer", "draft a contract from files or a table")
    infer.add_argument("source", metavar="SOURCE", help="a path, or the name of a table in the catalog")
    infer.add_argument("--name", help="of the table (default: from the source)")
    for each in (write, check, infer):
        how = f"how to read the source: {', '.join(SOURCE_OPTIONS)}"
        each.add_argument("--option", metavar="KEY=VALUE", type=_option, action="append", default=[], help=how)
    audit = command("audit", "check stored tables against every rule")
    history = command("history", "show the latest writes and audits")
    plan = command("plan", "show what apply would do, and how tables have drifted from their contracts")
    apply = command("apply", "create tables, or bring them under their contracts")
    for each in (audit, history, plan, apply):
        each.add_argument("tables", metavar="TABLE", nargs="*", help="default: all")
    plan.add_argument("--check", action="store_true", help="exit 1 if a table differs from its contract")
    dirty = "let rules that stored rows break bind incoming rows only"
    apply.add_argument("--no-validate", dest="validate", action="store_false", help=dirty)
    breaking = "allow drops, renames, an older version, and what locks out older readers"
    apply.add_argument("--allow-breaking", action="store_true", help=breaking)
    audit.add_argument("--where", metavar="SQL", help="only the rows that match")
    history.add_argument("--limit", metavar="N", type=_positive, help="how many runs to list (default: 20)")
    history.add_argument(
        "--html", metavar="URI", nargs="?", const="history.html", help="write one page (default: history.html)"
    )
    for name, text in _ON_ONE_TABLE.items():
        each = command(name, text)
        each.add_argument("table", metavar="TABLE")
        if name == "replay":
            fix = "first give a column of the quarantined rows a new value; may be repeated"
            each.add_argument("--set", metavar="COLUMN=SQL", type=_option, action="append", default=[], help=fix)
        if name == "discard":
            each.add_argument("--where", metavar="SQL", required=True, help="which rows; true for all")
    diff = command("diff", "class each change between two versions of the contracts, and fail on a breaking one")
    diff.add_argument(
        "paths", metavar="PATH", nargs="*", help="OLD and NEW, files or folders; with --against, only NEW"
    )
    diff.add_argument("--against", metavar="GIT_REF", help="take the old contracts from this commit, branch or tag")
    diff.add_argument("--format", choices=("text", "json", "markdown"), default="text", help="default: text")
    lint = command("lint", "find what is weak or contradictory in contracts and their consumers")
    lint.add_argument("paths", metavar="PATH", nargs="*", help="contract files or folders, or a table (default: all)")
    lint.add_argument("--strict", action="store_true", help="exit 1 on a warning too")
    export = command("export", "write contracts in another format, with nothing lost")
    export.add_argument("--to", choices=("native", "dbt", "odcs"), required=True)
    export.add_argument("--output", "-o", metavar="FOLDER", help="a file for each table (default: standard output)")
    explain = command("explain", "list each rule and who enforces it")
    explain.add_argument("--stored", action="store_true", help="in the tables as they are, which needs Spark")
    for each in (export, command("ddl", "print the SQL that creates the tables"), explain):
        each.add_argument(
            "path", metavar="PATH", nargs="?", help="a contract file or folder, or a table's name (default: all)"
        )
    arguments = parser.parse_args(argv, Namespace(**vars(_UNSET)))
    arguments.contracts = arguments.leading + arguments.contracts or None
    return arguments
