"""Collect the names and values that users' programs and stored tables depend on.

The files in `golden/` hold what release 0.1.0 returned from these functions.
"""

import inspect
import json
import logging
import re
import shutil
from annotationlib import Format
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import enforcer
import enforcer.testing
from enforcer.cli.main import main
from enforcer.formats.loading import load_contracts
from enforcer.rules.model import MetricRule
from enforcer.rules.record import signature
from enforcer.storage.altering import FENCE
from enforcer.testing import plugin
from enforcer.writing.modes.base import fingerprint
from tests.expressions import EXPRESSIONS, ROW

DIRECTORY = Path(__file__).parent
CONTRACTS = DIRECTORY / "format1.yaml"
_VOLATILE_KEYS = {"run", "started_at", "seconds", "quarantined_since"}


def run_command(*arguments):
    """Return the standard output of one command, which may exit through argparse."""
    with redirect_stdout(StringIO()) as output:
        try:
            main(list(map(str, arguments)))
        except SystemExit:
            pass
        finally:
            logging.disable(logging.NOTSET)
    return output.getvalue()


def run_json_command(*arguments):
    return normalize_output(json.loads(run_command(*arguments, "--json").replace(str(Path.cwd()), ".")))


def normalize_output(value):
    """Replace ids and times with the name of their type."""
    if isinstance(value, dict):
        return {
            key: type(item).__name__ if key in _VOLATILE_KEYS else normalize_output(item) for key, item in value.items()
        }
    return list(map(normalize_output, value)) if isinstance(value, list) else value


def collect_rules(spark, directory):
    """Each rule's name, predicate, signature and baseline key, for every rule kind and allowed function."""
    columns = {name: type_ for name, (type_, _) in ROW.items()}
    nested = {
        "items": "array<struct<x1:double,tags:array<string>,m:map<string,int>>>",
        "x1": "string",
        "items[].x1": {"required": True, "min": 0, "exclusive_max": 9, "check": "this <> 5"},
        "items[].tags[]": {"required": True, "enum": ["a", "it's"], "min_length": 1},
        "items[].m[key]": {"pattern": "^a$"},
        "items[].m[]": {"max": 3},
    }
    formats = {
        name: {"type": "string", "format": name} for name in ("email", "hostname", "ipv4", "ipv6", "uri", "uuid")
    }
    documents = [
        {"name": "functions", "columns": columns, "checks": EXPRESSIONS},
        {
            "name": "zoned",
            "timezone": "Europe/Berlin",
            "columns": columns,
            "checks": [text for text in EXPRESSIONS if "ts" in text],
        },
        {"name": "nested", "columns": nested | formats},
    ]
    snapshot = {}
    for rules in load_contracts([CONTRACTS, *documents]):
        for rule in rules.rows:
            snapshot[f"{rules.contract.name}.{rule.name}"] = [rule.predicate, signature(rule)]
        for rule in (*rules.keys, *rules.references):
            snapshot[f"{rules.contract.name}.{rule.name}"] = signature(rule)
        for rule in rules.audits:
            snapshot[f"{rules.contract.name}.{rule.name}"] = rule.baseline if isinstance(rule, MetricRule) else None
    return snapshot


def collect_public_names(spark, directory):
    """The package's exports and their parameters, the commands and options, the fixtures and the schemas' keys."""

    def list_parameters(function):
        parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
        positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        keywords = {each.name: True for each in parameters if each.kind is each.KEYWORD_ONLY}
        return {"positional": dict(enumerate(positional)), "keywords": keywords}

    def list_members(value):
        if not inspect.isclass(value):
            return list_parameters(value)
        names = [name for name in (*vars(value), *getattr(value, "__dataclass_fields__", ())) if name[0] != "_"]
        members = {name: getattr(value, name, None) for name in names}
        if value is enforcer.Enforcer:
            members["__init__"] = value.__init__
        return {
            name: list_parameters(member) if inspect.isroutine(member) else True for name, member in members.items()
        }

    def list_schema_keys(node):
        if isinstance(node, dict):
            yield from node.get("properties", ()) if "type" in node else ()
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            yield from list_schema_keys(child)

    commands = re.findall(r"^    (\w+)  ", run_command("--help"), re.MULTILINE)
    modules = (enforcer, enforcer.testing)
    return {
        "python": {name: list_members(getattr(module, name)) for module in modules for name in module.__all__},
        "fixtures": {name: hasattr(plugin, name) for name in ("lake", "enforcer_spark", "enforcer_contracts")},
        "commands": {
            name: dict.fromkeys(re.findall(r"--[a-z-]+[a-z]", run_command(name, "--help").partition("\n\n")[0]), True)
            for name in commands
        },
        "keys": {
            kind: dict.fromkeys(sorted(list_schema_keys(json.loads(run_command("schema", kind)))), True)
            for kind in ("contract", "config")
        },
    }


def collect_json_output(spark, directory):
    """The `--json` output of each command in the starter project."""
    with chdir(directory):
        run_command("init")
        shutil.copytree("conf/contracts", "previous")
        commands = {
            "run": ["run", "--batch-id", "first"],
            "check": ["check", "orders", "conf/sample/bad_orders.csv"],
            "write refused": ["write", "orders", "conf/sample/bad_orders.csv"],
            "write quarantining": ["write", "orders", "conf/sample/bad_orders.csv", "--on-violation", "quarantine"],
            "write skipped": ["write", "customers", "--batch-id", "first"],
            "history": ["history", "orders"],
            "discard": ["discard", "orders", "--where", "order_id <> 106"],
            "replay": ["replay", "orders", "--set", "amount=abs(amount)"],
            "audit": ["audit", "customers"],
            "error": ["write", "unknown", "file.csv"],
            "explain": ["explain", "orders"],
        }
        snapshot = {name: run_json_command(*arguments) for name, arguments in commands.items()}
        contract = Path("conf/contracts/orders.yaml")
        changed = (
            contract.read_text().replace("min: 0", "min: 1").replace("columns:\n", "columns:\n  price: double\n", 1)
        )
        contract.write_text(changed)
        commands = {
            "diff": ["diff", "previous", "conf/contracts"],
            "lint": ["lint", "--contracts", "{name: weak, columns: {id: bigint}}"],
            "plan": ["plan", "orders"],
            "apply": ["apply", "orders"],
        }
        return snapshot | {name: run_json_command(*arguments) for name, arguments in commands.items()}


def collect_stored_formats(spark, directory):
    """The columns of the quarantine and history tables, the quarantine's entries, and the row hash."""
    contract = "{name: t, columns: {id: int, size: {type: int, min: 0}}, primary_key: [id]}"
    table = enforcer.Enforcer(spark, contract, directory).table("t")
    table.append(spark.sql("VALUES (1, 1), (2, -1) AS input(id, size)"), "quarantine", "first")
    changes = spark.sql("VALUES (1, -2, 5L, 'U') AS input(id, size, lsn, op)")
    table.merge(changes, "lsn", "op = 'D'", "quarantine", "second")
    quarantine, history = (
        spark.read.format("delta").load(table.location + name) for name in ("__quarantine", "__history")
    )
    entries = quarantine.selectExpr("_enforcer_entry", "_enforcer_mode", "_enforcer_seen", "_enforcer_base_version")
    commits = spark.sql(f"DESCRIBE HISTORY delta.`{table.location}`").where("contains(userMetadata, 'batch_id')")
    row = "1 AS a, 'é' AS B, NULL AS c, 1.50 AS d, TIMESTAMP '2021-01-01 00:00:00.000001Z' AS e, map('k', array(0.5D)) AS f"
    return {
        "quarantine": dict(quarantine.dtypes),
        "history": dict(history.dtypes),
        "entry kinds": {entry: True for entry, *_ in entries.collect()},
        "rows": [
            [json.loads(mode), seen]
            for _, mode, seen, _ in entries.where("_enforcer_entry = 'row'").orderBy("_enforcer_base_version").collect()
        ],
        "commit metadata": [normalize_output(json.loads(commit.userMetadata)) for commit in commits.collect()],
        "row hash": spark.sql(f"SELECT {row}").selectExpr(fingerprint("aBcdef")).first()[0],
        "apply fence": FENCE,
    }


COLLECTORS = {
    "rules": collect_rules,
    "public_names": collect_public_names,
    "json_output": collect_json_output,
    "stored_formats": collect_stored_formats,
}
