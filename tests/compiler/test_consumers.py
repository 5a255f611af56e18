import pytest

from enforcer.errors import ContractError
from enforcer.evolution.consumers import consumer_rules
from enforcer.formats.exporting import export, export_files
from enforcer.formats.loading import load_contracts

PRODUCER = """
name: Orders
timezone: Europe/Paris
columns:
  id: int
  ref: varchar(8)
  amount: {type: "decimal(12,2)", min: 0, unit: USD}
  buyer: "struct<age:int,email:string>"
  buyer.email: {pii: true}
---
consumer: board
reads: orders
"""


@pytest.fixture
def compile_consumer(contract_file):
    def compile_text(text):
        loaded = load_contracts(contract_file(PRODUCER + text))
        return consumer_rules(loaded.consumers[0], loaded.known["orders"], loaded.known)

    return compile_text


def test_consumer_has_own_columns_and_rules_and_inherits_pii_flags(compile_consumer):
    rule_set = compile_consumer(
        "columns: {buyer.AGE: {min: 18}, ref: , id: bigint}\nprimary_key: id\nchecks: [{name: c, expression: id > 0}]"
    )
    contract = rule_set.contract
    assert str(contract.row_type) == "struct<buyer:struct<age:int,email:string>,ref:string,id:bigint>"
    assert (contract.name, contract.timezone, contract.pii_columns) == ("Orders", "Europe/Paris", {"buyer"})
    assert [rule.name for rule in rule_set.rules] == ["buyer_age_min", "id_required", "c", "orders_primary_key"]
    assert compile_consumer("columns: {buyer: 'struct<age:bigint>'}").contract.pii_columns == set()


def test_every_incompatible_column_is_reported(compile_consumer):
    with pytest.raises(ContractError) as exc_info:
        compile_consumer("columns:\n  id: smallint\n  amont:\n  amount: {unit: EUR}\n  buyer.age: string")
    assert [(diagnostic.place.line, diagnostic.message) for diagnostic in exc_info.value.faults] == [
        (13, 'board reads "id" as smallint, but Orders has it as int.'),
        (14, 'board reads "amont", but in Orders there is no column "amont". Did you mean "amount"?'),
        (15, 'board reads "amount" in EUR, but Orders has it in USD.'),
        (16, 'board reads "buyer.age" as string, but Orders has it as int.'),
    ]


@pytest.mark.parametrize(
    ("text", "error_message"),
    [
        ("colums: [id]", 'unknown key "colums"'),
        ("columns: {id: intt}", "not a type"),
        ("columns: [id]\nchecks: [amount > 0]", 'no column "amount"'),
        ("columns: [id]\n---\n{consumer: Board, reads: orders, columns: [ref]}", "already reads"),
    ],
)
def test_invalid_consumer_raises_on_use_but_not_on_load(contract_file, compile_consumer, text, error_message):
    assert load_contracts(contract_file(PRODUCER + text)).names == ["Orders"]
    with pytest.raises(ContractError, match=error_message):
        compile_consumer(text)


def test_a_consumer_may_share_a_file_in_a_dbt_project(contract_file, tmp_path):
    contract_file("name: shop", "dbt_project.yml")
    contract_file(
        "models: [{name: m, columns: [{name: a}]}]\n---\n{consumer: c, reads: m, columns: {b: int}}", "models/m.yml"
    )
    loaded = load_contracts(tmp_path)
    assert (
        str(consumer_rules(loaded.consumers[0], loaded.known["m"], loaded.known).contract.row_type) == "struct<b:int>"
    )


def test_consumers_round_trip_through_native_export(contract_file):
    text = "contact: b@example.com\ncolumns: {id: {required: true}, buyer.age: bigint}\nunique: id"
    loaded = load_contracts(contract_file(PRODUCER + text))
    contracts = list(loaded.known.values())
    assert load_contracts(contract_file(export(contracts, "native", loaded.consumers))).consumers == loaded.consumers
    assert list(export_files(contracts, "native", loaded.consumers)) == ["Orders.yaml", "orders_board.consumer.yaml"]
