from dataclasses import replace

import pytest
from hypothesis import given, settings

from enforcer.formats.exporting import export, export_files
from enforcer.formats.loading import load_contracts
from tests.compiler.generated import contracts
from tests.compiler.test_native import ORDERS
from tests.support import read_contracts

TARGETS = ["native", "dbt", "odcs"]
CUSTOMERS = """
name: customers
contact: crm@example.com
columns:
  customer_id: bigint
  country: {type: string, enum: [NO, SE]}
primary_key: [customer_id]
"""


def summary(loaded):
    """The contracts, and the rules that they yield."""
    return {
        rules.contract.name: (rules.contract, [replace(rule, place=None) for rule in rules.rules]) for rules in loaded
    }


def exported(loaded, to, folder, *, one_file):
    """The contracts as they load after an export."""
    listed = [rules.contract for rules in loaded]
    folder.mkdir()
    for name, text in ({"all.yaml": export(listed, to)} if one_file else export_files(listed, to)).items():
        (folder / name).write_text(text, encoding="utf-8")
    return load_contracts(folder)


@pytest.mark.parametrize("one_file", [True, False])
@pytest.mark.parametrize("to", TARGETS)
def test_tables_that_refer_to_each_other_survive(contract_file, tmp_path, to, one_file):
    loaded = load_contracts(contract_file(f"{ORDERS}---{CUSTOMERS}"))
    assert summary(exported(loaded, to, tmp_path / "out", one_file=one_file)) == summary(loaded)
    assert len(list((tmp_path / "out").iterdir())) == (1 if one_file else 2)


@pytest.mark.parametrize(("to", "target"), [("dbt", "field: customer_id"), ("odcs", "customers.customer_id")])
def test_a_file_of_its_own_names_the_key_of_its_parent(contract_file, to, target):
    path = contract_file(f"name: t\ncolumns: {{buyer: {{type: bigint, references: customers}}}}\n---{CUSTOMERS}")
    child, _ = export_files(read_contracts(path), to).values()
    assert target in child


@pytest.mark.parametrize("to", TARGETS)
def test_an_edit_of_the_exported_file_takes_effect(compiled, to):
    text = export([compiled(CUSTOMERS).contract], to)
    assert compiled(text.replace("SE", "DK", 1)).contract == compiled(CUSTOMERS.replace("SE", "DK")).contract


@pytest.mark.parametrize(
    ("to", "rule"),
    [
        ("dbt", "{type: int, check: this <> 77}"),
        ("odcs", "{type: int, rules: [{max: 77, tolerance: 2%}]}"),
        ("odcs", "int\naudits: [{metric: mean, column: a, max: 77}]"),
        ("odcs", "int\nchecks: [{expression: a <> 77, where: a > 0}]"),
    ],
)
def test_editing_a_construct_replaces_the_unlike_rule_that_it_stands_for(compiled, to, rule):
    text = export([compiled(f"name: t\ncolumns:\n  a: {rule}").contract], to)
    # The remainder follows the constructs in ODCS, and precedes them in dbt.
    before, _, after = text.partition("77") if to == "odcs" else text.rpartition("77")
    (edited,) = compiled(f"{before}88{after}").rules
    assert "88" in edited.meaning


@pytest.mark.parametrize("to", TARGETS)
@settings(max_examples=40)
@given(contract=contracts())
def test_any_contract_survives(tmp_path_factory, to, contract):
    path = tmp_path_factory.getbasetemp() / "exported.yaml"
    path.write_text(export([contract], to), encoding="utf-8")
    assert read_contracts(path) == [contract]


def test_each_rule_of_a_wide_table_is_traced_to_its_own_construct(compiled):
    columns = "".join(
        f"\n  c{n}: {{type: int, check: {{expression: this <> 7{n}7, where: c5 > 0}}}}" for n in range(12)
    )
    text = export([compiled(f"name: t\ncolumns:{columns}").contract], "odcs")
    meanings = " ".join(rule.meaning for rule in compiled(text.replace("<> 7117", "<> 88", 1)).rules)
    assert ("<> 88" in meanings, "7117" in meanings, "7107" in meanings) == (True, False, True)
