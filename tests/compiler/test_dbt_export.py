"""Writing contracts as dbt properties."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from enforcer.contract.model import Limit
from enforcer.formats.dbt.reader import read_dbt
from enforcer.formats.dbt.writer import write_dbt
from enforcer.formats.dumping import dump
from enforcer.formats.loading import load_contracts
from enforcer.formats.nodes import YamlFile
from tests.support import CORPUS

ROOT = Path(__file__).parents[2]
DBT = ROOT / "build/dbt/bin/dbt"
NATIVE = """
name: orders
version: 1.2.0
contact: shop@example.com
deprecated: 2031-01-05
columns:
  id: bigint
  customer_id: {type: bigint, required: true, references: customers}
  parent_id: {type: bigint, references: orders.id}
  status: {type: string, enum: [placed, "NO", "ref('x')"]}
  size: {type: int, enum: [1, 2]}
  amount: {type: "decimal(12,2)", min: 0, unit: USD}
  email: {type: string, format: email, pii: true}
  Full name: {type: string, description: "a {{ b }} {% endraw %}", pattern: '^\\w{#', check: length(this) > 1}
  order: {type: float, unique: true}
  day: {type: date, required: true, min: 2020-01-01}
  items: "array<struct<sku:string,qty:int>>"
  items[].sku: {required: true, max_length: 8}
primary_key: [id]
unique:
  - [customer_id, amount]
  - {columns: [email], where: size = 1}
  - {columns: [email], where: size = 2, tolerance: 3, name: few_repeats}
foreign_keys:
  - {columns: [day], references: calendar, to: [day], severity: warn}
  - {columns: [day, size], references: prices, to: [day, size]}
checks:
  - {name: plausible, expression: amount < 10000, tolerance: 5}
  - {expression: "status <> '{{'", severity: warn}
audits: [{name: recent, metric: freshness, column: day, max: 36h, description: "{{ x }}"}]
partition_by: [day]
---
name: customers
columns: {id: bigint, name: string}
primary_key: [id]
snapshot: {strategy: check, hard_deletes: new_record}
---
name: trial
enforced: false
columns: {a: {type: int, required: true, max: 5}, b: string}
primary_key: [a, b]
"""


@pytest.fixture
def contracts(tmp_path):
    (tmp_path / "native.yaml").write_text(NATIVE)
    return [rules.contract for rules in load_contracts(tmp_path / "native.yaml")]


def read_contracts(text, dialect=None):
    file = YamlFile.of_text(text, "schema.yml")
    contracts = read_dbt([file], dialect)
    assert file.faults == []
    return {contract.name: contract for contract in contracts}


@pytest.mark.parametrize("dialect", [None, "snowflake"])
def test_export_round_trips(contracts, dialect):
    assert read_contracts(dump([write_dbt(contracts)]), dialect) == {contract.name: contract for contract in contracts}


def test_rules_are_exported_as_dbt_constraints_and_tests(contracts):
    document = write_dbt(contracts)
    orders = document["models"][0]
    columns = {column["name"]: column for column in orders["columns"]}
    assert orders["config"]["contract"] == {"enforced": True}
    assert columns["id"]["constraints"] == [{"type": "primary_key"}]
    assert {"type": "foreign_key", "to": "ref('customers')", "to_columns": ["id"]} in columns["customer_id"][
        "constraints"
    ]
    assert columns["size"]["data_tests"] == [{"accepted_values": {"arguments": {"values": [1, 2], "quote": False}}}]
    assert columns["amount"]["constraints"] == [
        {"type": "check", "name": "amount_min", "expression": "amount IS NULL OR amount >= 0"}
    ]
    assert {
        "name": "plausible",
        "arguments": {"column_name": "CASE WHEN NOT (amount < 10000) THEN NULL ELSE 1 END"},
        "config": {"error_if": ">5"},
    } in [test.get("not_null") for test in orders["data_tests"]]
    assert document["snapshots"][0]["config"]["hard_deletes"] == "new_record"
    assert "columns" not in orders["config"]["meta"]["enforcer"]


def test_an_edit_of_the_exported_file_takes_effect(contracts):
    orders = read_contracts(dump([write_dbt(contracts)]).replace("amount >= 0", "amount >= 5"))["orders"]
    assert orders.columns[5].limits == (Limit("min", ("5",)),)


def run_dbt_parse(project, contracts):
    """Run `dbt parse` on the export of `contracts`, with stub models, and return the manifest nodes by name."""
    (project / "models").mkdir(parents=True)
    (project / "snapshots").mkdir()
    (project / "dbt_project.yml").write_text("{name: exported, profile: local, flags: {use_colors: false}}")
    (project / "profiles.yml").write_text("local: {target: a, outputs: {a: {type: duckdb, path: ':memory:'}}}")
    (project / "models/schema.yml").write_text(dump([write_dbt(contracts)]))
    for contract in contracts:
        block = f"{{% snapshot {contract.name} %}} select 1 {{% endsnapshot %}}"
        directory, sql = ("snapshots", block) if contract.snapshot else ("models", "select 1")
        (project / directory / f"{contract.name}.sql").write_text(sql)
    environment = os.environ | {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
    command = [DBT, "parse", "--no-version-check", "--profiles-dir", "."]
    result = subprocess.run(
        command, cwd=project, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "deprecated functionality" not in result.stdout.lower(), result.stdout
    return {node["name"]: node for node in json.loads((project / "target/manifest.json").read_text())["nodes"].values()}


requires_dbt = pytest.mark.skipif(
    not DBT.exists(), reason="install tests/releases/dbt.txt in the environment build/dbt"
)


@pytest.mark.slow
@requires_dbt
def test_dbt_parses_the_export(contracts, tmp_path):
    nodes = run_dbt_parse(tmp_path / "project", contracts)
    assert nodes["orders"]["contract"]["enforced"]
    assert nodes["orders"]["columns"]["Full name"]["description"] == "a {{ b }} {% endraw %}"
    assert nodes["plausible"]["config"]["error_if"] == ">5"
    assert nodes["customers"]["config"]["unique_key"] == ["id"]


@pytest.mark.slow
@requires_dbt
@pytest.mark.corpus
def test_dbt_parses_the_export_of_public_contracts(tmp_path):
    paths = [path for path in sorted(CORPUS.glob("*/*")) if path.suffix in (".yml", ".yaml", ".proto")]
    contracts = {rules.contract.name.lower(): rules.contract for path in paths for rules in load_contracts(path)}
    assert run_dbt_parse(tmp_path, list(contracts.values())).keys() >= {
        contract.name for contract in contracts.values()
    }
