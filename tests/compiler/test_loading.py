import json
import subprocess
import sys

import pytest
import yaml

from enforcer import ContractError
from enforcer.formats.loading import load_contracts

NATIVE = "name: native\ncolumns: {id: bigint}\n"
DBT = "models:\n  - name: dbt\n    columns: [{name: id, data_type: bigint}]\n"
ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: odcs
version: 1.0.0
status: active
schema: [{name: odcs, properties: [{name: id, logicalType: integer, relationships: [{to: native.id}]}]}]
"""
DCS = """
dataContractSpecification: 1.2.0
id: dcs
info: {title: dcs, version: 1.0.0}
models: {dcs: {fields: {id: {type: long}}}}
"""
PROTO = 'syntax = "proto3";\nmessage proto { int64 id = 1; }\n'


def test_a_folder_may_mix_formats_that_refer_to_each_other(tmp_path, contract_file):
    for name, text in {"a.yaml": NATIVE, "b.yml": DBT, "c.yaml": ODCS, "d/d.yaml": DCS, "e.proto": PROTO}.items():
        contract_file(text, name)
    contracts = load_contracts(tmp_path)
    assert sorted(contracts.known) == ["dbt", "dcs", "native", "odcs", "proto"]
    assert [rule.parent for rule in contracts["odcs"].references] == ["native"]


def test_a_bare_list_of_models_is_dbt(contract_file):
    assert load_contracts(contract_file(DBT.removeprefix("models:"))).names == ["dbt"]


def test_json_in_a_folder_is_read_only_if_it_is_a_contract(tmp_path, contract_file):
    contract_file(json.dumps(yaml.safe_load(ODCS)), "a.json")
    contract_file(json.dumps(yaml.safe_load(DCS), indent="\t"), "b.json")
    contract_file('{"id": 1}\n{"id": 2}\n', "rows.json")
    assert load_contracts(tmp_path).names == ["odcs", "dcs"]


@pytest.mark.parametrize("source", ["", "shop", "shop/dbt_project.yml"])
def test_only_the_properties_of_a_dbt_project_are_read(tmp_path, contract_file, source):
    contract_file("name: shop\n", "shop/dbt_project.yml")
    contract_file("packages: []\n", "shop/packages.yml")
    contract_file(DBT, "shop/models/a.yml")
    contract_file("version: 2\n", "shop/models/empty.yml")
    contract_file(DBT, "shop/dbt_packages/other/models/a.yml")
    assert load_contracts(tmp_path / source).names == ["dbt"]


def test_a_reference_needs_a_contract_or_a_location(contract_file):
    path = contract_file(ODCS)
    assert [rule.name for rule in load_contracts(path)["odcs"].unenforced] == ["id_references"]
    contracts = load_contracts(path, located=["Native"])
    assert (contracts["odcs"].unenforced, contracts.located) == ([], {"native"})


def test_the_dialect_reaches_the_reader(contract_file):
    path = contract_file(DBT.replace("bigint", "int"))
    types = [load_contracts(path, dialect=name)["dbt"].contract.columns[0].type for name in ("postgres", "bigquery")]
    assert list(map(str, types)) == ["int", "bigint"]


def test_an_unknown_dialect_is_refused(contract_file):
    with pytest.raises(ContractError, match='Did you mean "snowflake"'):
        load_contracts(contract_file(DBT), dialect="snowflak")


def test_the_faults_of_all_formats_are_reported_together(tmp_path, contract_file):
    contract_file(NATIVE + "primary_key: x", "a.yaml")
    contract_file(DBT + "  - name: native\n", "b.yml")
    contract_file(DCS + "---\n" + DBT, "c.yaml")
    contract_file(PROTO + "message {", "d.proto")
    with pytest.raises(ContractError) as caught:
        load_contracts(tmp_path)
    places = [str(fault.place).removeprefix(f"{tmp_path}/") for fault in caught.value.faults]
    assert places == ["a.yaml:3", "b.yml:4", "c.yaml:6", "d.proto:3"]


def test_a_native_contract_imports_no_other_reader(contract_file):
    program = "import sys, enforcer.formats.loading as l; l.load_contracts(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, contract_file(NATIVE)], text=True).split()
    slow = {"dbt", "odcs", "dcs", "proto", "sqlglot", "jinja2", "pyspark"}
    assert "enforcer.formats.native" in modules
    assert [name for name in modules if slow & set(name.split("."))] == []


@pytest.mark.parametrize("others", [1, 100])
@pytest.mark.parametrize("slip", ["custmers", "Custoemrs", "customerss", "kustomers"])
def test_a_misspelt_parent_gets_a_hint_among_few_contracts_or_many(others, slip):
    tables = [{"name": name, "columns": {"id": "int"}} for name in ["customers", *(f"t{n}" for n in range(others))]]
    child = {"name": "child", "columns": {"id": {"type": "int", "references": slip}}}
    (rule,) = load_contracts([*tables, child])["child"].references
    assert rule.note.endswith('Did you mean "customers"?')
