import json
from importlib.resources import files

import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from enforcer.contract.documents import as_native
from enforcer.formats.dumping import dump
from enforcer.formats.loading import load_contracts
from enforcer.formats.odcs.writer import write_odcs
from tests.support import CORPUS

ORDERS = """
name: orders
version: 1.10
owner: checkout
contact: checkout@example.com
timezone: Europe/Oslo
columns:
  id: bigint
  ref: {type: varchar(32), required: true, unique: true, pattern: '^A'}
  customer: {type: bigint, references: customers}
  land: {type: string, enum: [NO, SE], pii: true}
  amount: {type: "decimal(12,2)", min: 0.10, unit: USD, check: this <> 13}
  at: timestamp
  items: "array<struct<sku:string>>"
  items[].sku: {required: true}
primary_key: [id]
unique: [[customer, at]]
checks: [{name: plausible, expression: amount < 10000, severity: warn}]
audits:
  - {metric: freshness, column: at, max: 36h}
  - {metric: row_count, min: 1, scope: result}
partition_by: [land]
---
name: customers
columns: {nr: bigint}
primary_key: [nr]
"""
EDGE_CASES = r"""
name: lake.odd-one
owner: ${HOME}
contact: mailto:${USER}
description: "  Costs ${HOME:-5}.\n\n"
path: s3://lake/odd
types: cast
enforced: false
extra_columns: keep
deprecated: 2031-01-05
properties: {delta.appendOnly: true}
meta: {tags: {not: a list}, domain: sales, team: [ann], support: [{channel: x, odd: y}], servicelevels: daily}
columns:
  "`a.b`": {type: string, min: a, enum: ['${HOME}', '', 'null'], pattern: '[a[b]]', meta: {classification: public}, pii: true}
  order: {type: float, max: 1e3, enum: [1, 1.0, 2], deprecated: soon, renamed_from: rank}
  two words: {type: binary, max_length: 4, unique: true}
  loose: {type: any, min: 1, pattern: x, required: true}
  wall: {type: timestamp_ntz, min: 2020-01-01}
  flag: {type: boolean, enum: [true]}
  bag: {type: "map<varchar(3),struct<x:int,y:variant>>", min_length: 1}
  bag[key]: {pattern: '^k'}
  bag[].x: {check: this > 0, rules: [{min: 1, tolerance: 2}]}
  n: {type: int, rules: [{min: 1, severity: warn}, {enum: [1], where: flag}, {max: 5, name: small, tolerance: 1%}]}
primary_key: {columns: [n], name: pk}
unique: [{columns: [two words, wall], where: flag, tolerance: 3}]
foreign_keys:
  - {columns: [two words], references: other, to: [x y]}
  - {columns: [n, wall], references: main.sales.other, severity: warn}
checks: [{expression: n > 0, where: flag}, {expression: n < 9, tolerance: 5%}, n <> 4]
audits:
  - {metric: mean, column: n, min: 1, max: 2, where: flag}
  - {metric: row_count_ratio, min: 50%, group_by: [flag]}
  - {metric: null_share, column: wall, exclusive_max: 0.2}
  - {metric: freshness, column: wall, max: 1d 12h, name: recent}
  - {sql: "SELECT n FROM {batch} JOIN {other} USING (n) -- why", tolerance: 1}
  - {validator: shop.checks:refunds}
unenforced: [{reason: Ask Ann.}]
"""
HISTORY = "name: h\ncolumns: {id: int, v: string}\nprimary_key: [id]\nsnapshot: {strategy: check}\ntable: a.b.h"


@pytest.fixture(scope="module")
def validator():
    schema = files("open_data_contract_standard") / "schema.json"
    return jsonschema.Draft201909Validator(json.loads(schema.read_text()))


def read_contracts(directory, text, **options):
    (directory / "contract.yaml").write_text(text)
    return [rules.contract for rules in load_contracts(directory / "contract.yaml", **options)]


def test_rules_are_exported_as_standard_odcs_constructs(tmp_path):
    document = yaml.safe_load(dump(write_odcs(read_contracts(tmp_path, ORDERS))[:1]))
    (table,) = document["schema"]
    key, ref, customer, land, amount, at, items = table["properties"]
    assert (document["version"], document["team"]) == ("1.10", {"name": "checkout"})
    assert document["support"] == [{"channel": "checkout@example.com"}]
    assert document["slaProperties"] == [{"property": "latency", "value": 36, "unit": "h", "element": "orders.at"}]
    assert (key["primaryKey"], ref["unique"], land["partitioned"], land["classification"]) == (True, True, True, "pii")
    assert ref["logicalTypeOptions"] == {"pattern": "^A", "maxLength": 32}
    assert customer["relationships"] == [{"to": "customers.nr"}]
    assert land["enum"] == [{"value": "NO"}, {"value": "SE"}]
    assert (amount["physicalType"], amount["logicalTypeOptions"]) == ("decimal(12,2)", {"minimum": 0.1})
    assert amount["quality"][0]["query"] == "SELECT COUNT(*) FROM {object} WHERE NOT ({property} <> 13)"
    assert at["logicalTypeOptions"] == {"defaultTimezone": "Europe/Oslo"}
    assert items["items"]["properties"][0]["required"] is True
    assert [rule.get("metric") or rule["name"] for rule in table["quality"]] == [
        "duplicateValues",
        "plausible",
        "rowCount",
    ]
    extension = table["customProperties"][0]["value"]
    assert (extension["columns"], "checks" in extension, "audits" in extension) == (
        {"amount": {"unit": "USD"}},
        False,
        False,
    )


@pytest.mark.parametrize("text", [ORDERS, EDGE_CASES, HISTORY], ids=["orders", "edge_cases", "history"])
def test_export_is_valid_and_round_trips_in_any_environment(tmp_path, monkeypatch, validator, text):
    contracts = read_contracts(tmp_path, text)
    exported = dump(write_odcs(contracts))
    for document in yaml.safe_load_all(exported):
        validator.validate(document)
    monkeypatch.setenv("HOME", "/elsewhere")
    assert read_contracts(tmp_path, exported, dialect="snowflake") == contracts


def test_edit_to_exported_file_takes_effect(tmp_path):
    exported = dump(write_odcs(read_contracts(tmp_path, ORDERS)))
    orders, _ = read_contracts(tmp_path, exported.replace("<> 13", "<> 14").replace("minimum: 0.10", "minimum: 2"))
    amount = orders.fields[4]
    assert ([check.expression for check in amount.checks], amount.limits[0].values) == (["this <> 14"], ("2",))


@settings(max_examples=30, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["${", "A", "}", ":-", " ", "\n", "'", "NO", "1.10", "~", "#", "é"]), min_size=1).map("".join))  # fmt: skip
def test_arbitrary_text_round_trips(tmp_path, text):
    column = {"type": "string", "enum": [text], "description": text, "meta": {"tags": [text]}}
    attributes = dict.fromkeys(["owner", "contact", "version", "description"], text)
    contracts = read_contracts(
        tmp_path, dump([{"name": "t", "columns": {"c": column}, "unenforced": [text], **attributes}])
    )
    assert read_contracts(tmp_path, dump(write_odcs(contracts))) == contracts


@pytest.mark.corpus
@pytest.mark.parametrize("path", sorted(CORPUS.glob("*dcs/*.yaml")), ids=lambda path: path.name)
def test_public_contracts_round_trip_through_odcs_and_native(tmp_path, validator, path):
    contracts = [rules.contract for rules in load_contracts(path)]
    exported = dump(write_odcs(contracts))
    validator.validate(next(yaml.safe_load_all(exported)))  # the schema is slow, and one file has 68 tables
    assert read_contracts(tmp_path, exported) == contracts
    assert read_contracts(tmp_path, dump(list(map(as_native, contracts)))) == contracts
