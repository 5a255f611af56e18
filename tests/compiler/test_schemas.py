import json
from argparse import Namespace
from copy import deepcopy

import pytest
import yaml
from hypothesis import given, settings
from jsonschema import Draft7Validator

from enforcer import ContractError
from enforcer.cli.offline import COMMANDS
from enforcer.cli.scaffold import init
from enforcer.cli.schemas import schema_text
from enforcer.config import load_config
from enforcer.contract.documents import as_native
from enforcer.contract.model import LIMITS
from enforcer.formats.loading import load_contracts, read_declarations
from enforcer.formats.native_keys import LIMIT_KEYS
from tests.compiler.generated import contracts
from tests.support import ROOT

VALIDATORS = {kind: Draft7Validator(json.loads(schema_text(kind))) for kind in ("contract", "config")}
CONTRACT = """
name: t
columns:
  a: {type: int, required: true, rules: [{min: 1, severity: warn}], check: {expression: a > 0}}
  b: date
primary_key: {columns: [a], name: pk}
unique: [{columns: [b], where: a > 1}]
foreign_keys: [{columns: a, references: p, to: id}]
checks: [a < 9, {expression: a < 8, tolerance: 2%}]
audits: [{metric: row_count, min: 1, scope: table}, {sql: SELECT 1}, {validator: "m:f"}]
snapshot: {strategy: check}
unenforced: [{reason: why}]
description:
"""
CONSUMER = "{consumer: c, reads: t, contact: me, columns: {a: {required: true}, b: }}"
CONFIG = """
warehouse: lake
tables:
  a: {source: {path: a.csv, options: {null_value: NA}}, quarantine: {max_share: 0.1}, mode: merge}
environments: {prod: {namespace: main}}
"""


def errors(kind, document):
    as_json = json.loads(json.dumps(document, default=str))
    return [error.message for error in VALIDATORS[kind].iter_errors(as_json)]


def misspellings(document, part=None, trail=()):
    """The document with one key misspelt, for each key that is not a name of the user's choice."""
    part = document if part is None else part
    for key, value in part.items() if isinstance(part, dict) else enumerate(part):
        if isinstance(key, str) and trail not in [("columns",), ("tables",), ("environments",)]:
            copy = inner = deepcopy(document)
            for step in trail:
                inner = inner[step]
            inner[key + "x"] = inner.pop(key)
            yield copy
        if isinstance(value, dict | list):
            yield from misspellings(document, value, (*trail, key))


@pytest.mark.parametrize("kind", VALIDATORS)
def test_the_command_prints_a_sound_schema(kind):
    result = COMMANDS["schema"](Namespace(kind=kind))
    Draft7Validator.check_schema(result.data)
    assert result.text + "\n" == schema_text(kind)


@pytest.mark.parametrize("conf", [ROOT / "conf", ROOT / "enforcer/cli/starter/conf"])
def test_our_own_files_are_valid(conf):
    documents = [each for path in conf.glob("contracts/*.yaml") for each in yaml.safe_load_all(path.read_text())]
    assert len(documents) >= 2
    assert [error for document in documents for error in errors("contract", document)] == []
    assert errors("config", yaml.safe_load((conf / "enforcer.yaml").read_text())) == []


@settings(max_examples=40, deadline=None)
@given(contracts())
def test_generated_contracts_are_valid_and_read_back_from_dicts(contract):
    document = as_native(contract)
    assert errors("contract", document) == []
    assert list(read_declarations(document).known.values()) == [contract]


@pytest.mark.parametrize(("kind", "text"), [("contract", CONTRACT), ("contract", CONSUMER), ("config", CONFIG)])
def test_schema_and_reader_both_refuse_any_misspelt_key(kind, text, tmp_path):
    def is_read(document):
        (tmp_path / "a.yaml").write_text(yaml.safe_dump(document))
        try:
            if kind == "config":
                return bool(load_config(tmp_path / "a.yaml"))
            return not any(each.faults for each in read_declarations(document).consumers)
        except ContractError:
            return False

    document = yaml.safe_load(text)
    assert (errors(kind, document), is_read(document)) == ([], True)
    misspelt = list(misspellings(document))
    assert len(misspelt) >= 5
    assert [each for each in misspelt if is_read(each) or not errors(kind, each)] == []


@pytest.mark.parametrize("more", [{"types": "wide"}, {"primary_key": None}, {"enforced": "maybe"}, {"owner": ["a"]}])
def test_a_wrong_value_is_invalid(more):
    assert errors("contract", {"name": "t", "columns": {"a": "int"}} | more)


def test_every_limit_of_the_model_has_a_key():
    assert tuple(LIMIT_KEYS) == LIMITS


def test_a_new_project_has_both_and_reads_neither_as_a_contract(tmp_path):
    init(Namespace(folder=str(tmp_path)))
    for kind in VALIDATORS:
        assert (tmp_path / f"conf/schemas/{kind}.json").read_text() == schema_text(kind)
    assert load_contracts(tmp_path / "conf").names == ["customers", "orders"]
