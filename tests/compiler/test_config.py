import pytest

from enforcer import ContractError
from enforcer.config import load_config

CONFIG = """
contracts: contracts
warehouse: ../lake
tables:
  orders:
    source: {path: "${DROP}/orders.csv", options: {null_value: NA}}
  legacy: {table: old.legacy}
environments:
  prod: {namespace: main.sales}
  cloud:
    warehouse: s3a://${BUCKET}/lake
    tables: {legacy: {path: s3a://old/legacy}}
"""


@pytest.fixture
def path(contract_file, monkeypatch):
    monkeypatch.setenv("DROP", "in")
    return contract_file(CONFIG, "conf/enforcer.yaml")


def test_paths_are_relative_to_the_file(path, tmp_path):
    config = load_config(path)
    assert str(config.location("orders")) == str(tmp_path / "lake/orders")
    assert config.table("Orders").source == str(tmp_path / "conf/in/orders.csv")
    assert config.table("orders").options == {"null_value": "NA"}
    assert config.location("legacy").name == ("old", "legacy")


def test_argument_beats_environment_beats_file(path, monkeypatch):
    monkeypatch.setenv("ENFORCER_ENV", "prod")
    monkeypatch.setenv("BUCKET", "b")
    assert load_config(path).location("orders").name == ("main", "sales", "orders")
    assert load_config(path).location("legacy").name == ("main", "sales", "legacy")
    assert str(load_config(path, "cloud").location("orders")) == "s3a://b/lake/orders"
    assert str(load_config(path, "cloud").location("legacy")) == "s3a://old/legacy"
    assert str(load_config(path).moved("/elsewhere").location("legacy")) == "/elsewhere/legacy"


def test_unknown_environment(path):
    with pytest.raises(ContractError, match=r'no environment "prd". Did you mean "prod"'):
        load_config(path, "prd")


def test_unset_variable(path):
    with pytest.raises(ContractError, match=r"enforcer.yaml:10: .* BUCKET, which is not set"):
        load_config(path, "cloud")


def test_settings_for_a_misspelt_table(contract_file):
    contract_file("name: orders\ncolumns: {a: int}", "contracts/orders.yaml")
    config = load_config(contract_file("tables:\n  order: {mode: append}", "enforcer.yaml"))
    with pytest.raises(ContractError, match=r':2: table "order" has no contract. Did you mean "orders"'):
        config.load_contracts()


@pytest.mark.parametrize("key", ["where", "delete_when"])
def test_conditions_read_the_environment(contract_file, monkeypatch, key):
    monkeypatch.setenv("REGION", "7")
    path = contract_file(f"tables:\n  t:\n    mode: overwrite\n    {key}: region = ${{REGION}}", "enforcer.yaml")
    assert getattr(load_config(path).table("t"), key) == "region = 7"
