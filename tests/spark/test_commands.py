"""The command line, on the tests' own session."""

import json

import pytest

from enforcer.cli.main import main

CONFIG = """
warehouse: lake
tables:
  items: {source: items.csv, on_violation: quarantine, quarantine: {max_share: 0.5, min_rows: 3}}
"""


@pytest.fixture
def enforcer(spark, contract_file, tmp_path, monkeypatch, capsys):
    contract_file("name: items\ncolumns: {id: int, qty: {type: int, min: 0}}\nprimary_key: id", "contracts/items.yaml")
    contract_file(CONFIG, "enforcer.yaml")
    monkeypatch.chdir(tmp_path)

    def run(*arguments, rows=""):
        (tmp_path / "items.csv").write_text(rows.replace(" ", "\n"))
        status = main([*arguments, "--config", "enforcer.yaml"])
        printed = capsys.readouterr()
        return status, printed.out or printed.err

    return run


def headline(result):
    return result[0], result[1].splitlines()[0]


@pytest.mark.slow
@pytest.mark.staged
def test_each_mode(enforcer):
    assert headline(enforcer("write", "items", rows="id,qty 1,1 2,-2")) == (
        0,
        "items: committed 1 row as version 0, quarantined 1",
    )
    assert enforcer("write", "items", rows="id,qty 3,-1 4,-2 5,1")[0] == 1
    assert enforcer("check", "items", rows="id,qty 1,1")[0] == 1
    assert enforcer("replay", "items", "--set", "qty=abs(qty)") == (0, "items: committed 1 row as version 1\n")
    merged = enforcer(
        "write", "items", "--mode", "merge", "--delete-when", "op = 'D'", "--json", rows="id,qty,op 1,,D 3,3,I"
    )
    assert (json.loads(merged[1])["rows_written"], json.loads(merged[1])["rows_deleted"]) == (1, 1)
    assert enforcer("write", "items", "--mode", "overwrite", "--where", "id = 3", rows="id,qty 3,4")[0] == 0
    assert enforcer("write", "items", "items.csv", "--mode", "delete", rows="id 3") == (
        0,
        "items: deleted 1 row as version 4\n",
    )
    assert enforcer("discard", "items", "--where", "true") == (0, "items: discarded 0 rows\n")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--mode", "overwrite"], "needs --where SQL for the rows to replace, --partitions dynamic, or --all"),
        (["--where", "id = 1"], "--where needs --mode overwrite or delete"),
        (["--mode", "delete"], "either --where SQL or a SOURCE"),
        (["--mode", "delete", "--where", "id ="], "where cannot be used"),
        (["--mode", "snapshot"], "keeps no history"),
        (["--max-share", "5"], "from 0 to 1"),
        (["nowhere.csv"], "nothing is there"),
    ],
)
def test_faulty_usage(enforcer, arguments, complaint):
    status, text = enforcer("write", "items", *arguments)
    assert (status, complaint in text) == (2, True)
