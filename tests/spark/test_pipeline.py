"""`run`, the history and alerts, through the command line on the tests' own session."""

import json
from pathlib import Path

import pytest

from enforcer import ContractViolation, Enforcer, SourceError
from enforcer.cli.main import main
from enforcer.writing import history
from tests.support import sql_name, stored, values, webhook

CONTRACTS = """
name: totals
columns: {customer: int, orders: bigint}
---
name: orders
version: 2.0.0
owner: checkout-team
contact: checkout@example.com
columns: {id: int, customer: {type: int, references: customers}, after: {type: int, references: orders.id}}
primary_key: id
---
name: customers
columns: {id: {type: int, min: 0}}
primary_key: id
---
name: notes
columns: {text: string}
"""
CONFIG = """
warehouse: lake
tables:
  totals: {source: {sql: "SELECT customer, count(*) AS orders FROM {orders} GROUP BY 1;"}, mode: overwrite}
  orders: {source: orders.csv, mode: merge}
  customers: {source: customers.csv, mode: merge, on_violation: quarantine}
  notes: {source: notes.csv}
alerts: ["${HOOK}"]
"""


@pytest.mark.slow
@pytest.mark.classic
def test_a_pipeline(spark, contract_file, tmp_path, monkeypatch, capsys):
    contract_file(CONTRACTS, "conf/contracts/shop.yaml")
    contract_file(CONFIG, "conf/enforcer.yaml")
    contract_file("id\n1\n-2\n", "conf/customers.csv")
    contract_file("id,customer\n1,1\n2,3\n", "conf/orders.csv")
    monkeypatch.chdir(tmp_path)

    def enforcer(*arguments):
        return main(arguments), capsys.readouterr().out

    with webhook() as (address, received):
        monkeypatch.setenv("HOOK", address)
        status, text = enforcer("run")
        assert status == 2
        assert "4 tables: 1 ok, 1 failed, 1 refused, 1 not run" in text
        assert "totals      not run   it depends on orders" in text
        assert [(each["type"], each["title"].split(" row")[0]) for each in received] == [
            ("warning", "customers: committed 1"),
            ("failure", "orders: refused 2"),
        ]
        for fact in (
            "- customer_references: 1 row",
            "Owner: checkout-team",
            "Contact: checkout@example.com",
            "enforcer history orders",
        ):
            assert fact in received[1]["message"]

        contract_file("id,customer,after\n1,1,2\n2,1,\n", "conf/orders.csv")
        status, text = enforcer("run", "--select", "orders+", "--batch-id", "monday", "--json")
        assert (status, [(each["table"], each["outcome"]) for each in json.loads(text)["tables"]]) == (
            0,
            [("orders", "ok"), ("totals", "ok")],
        )
        lake = Enforcer.from_config(spark)
        assert stored(lake.table("totals")) == [(1, 2)]

        spark.sql(f"DELETE FROM {sql_name(lake.table('customers'))}")
        status, text = enforcer("audit", "orders", "notes")
        assert (status, "2 tables: 1 broken, 1 ok" in text) == (1, True)
        assert "offenders('customer_references')" in received[2]["message"]
        assert len(received) == 3

    status, text = enforcer("history", "--json")
    tables = {each["name"]: each for each in json.loads(text)}
    assert [(run["operation"], run["status"], run["batch_id"]) for run in tables["orders"]["runs"]] == [
        ("merge", "refused", None),
        ("merge", "committed", "monday"),
        ("audit", "checked", None),
    ]
    assert (tables["customers"]["quarantined"], tables["customers"]["quarantined_by_rule"]) == (1, {"id_min": 1})
    assert "customer_references" in enforcer("history", "orders")[1]
    assert enforcer("history", "--html", "out/lake.html") == (0, "Wrote the history of 4 tables to out/lake.html\n")
    assert "checkout-team" in Path("out/lake.html").read_text()


@pytest.mark.smoke
def test_the_history_has_every_run_and_a_commit_names_its_own(spark, table_of, tmp_path):
    table = table_of("version: 1.2.0\ncolumns: {id: {type: int, min: 0}}", history=True)
    assert table.history().count() == 0
    (tmp_path / "a.csv").write_text("id\n1\n2\n")
    report = table.append(tmp_path / "a.csv", batch_id="it's ${x}")
    with pytest.raises(ContractViolation):
        table.append(values(spark, "id", "(-1)"))
    with pytest.raises(SourceError):
        table.append(tmp_path / "gone.csv")
    first, second, third = table.history().orderBy("started_at").collect()
    assert (first.status, first.contract_version, first.batch_id, first.source) == (
        "committed",
        "1.2.0",
        "it's ${x}",
        str(tmp_path / "a.csv"),
    )
    assert (first.table_version, first.rows_written, first.seconds > 0) == (report.version, 2, True)
    assert (second.status, second.violations) == ("refused", [("id_min", "check", "error", 1)])
    assert (third.status, "nothing is there" in third.reason) == ("failed", True)
    commit = spark.sql(f"DESCRIBE HISTORY {sql_name(table)}").first()
    assert json.loads(commit.userMetadata)["run"] == first.run == report.run


def test_a_history_that_cannot_be_written_changes_no_outcome(spark, table_of, tmp_path):
    table = table_of("columns: {id: bigint}", history=True)
    (tmp_path / "lake").mkdir()
    (tmp_path / "lake/t__history").write_text("a file is in the way")
    report = table.append(spark.range(2))
    assert (report.rows_written, report.notes[0].partition(":")[0]) == (2, "this run is missing from the history")


def test_a_sql_source_only_reads(spark, contract_file, tmp_path):
    contract_file("name: t\ncolumns: {id: bigint}", "contracts/t.yaml")
    config = contract_file(
        "warehouse: lake\nhistory: false\ntables: {t: {source: {sql: 'DELETE FROM {t}'}}}", "enforcer.yaml"
    )
    lake = Enforcer.from_config(spark, config)
    lake.table("t").append(spark.range(2))
    summary = lake.run()
    assert (summary.exit_status, "must be one query" in str(summary["t"].error), len(stored(lake.table("t")))) == (
        2,
        True,
        2,
    )


def test_an_incremental_source_reads_its_own_table(spark, contract_file):
    contract_file("name: t\ncolumns: {id: bigint}", "contracts/t.yaml")
    source = "SELECT coalesce(max(id), 0) + 1 AS id FROM {this}"
    lake = Enforcer.from_config(
        spark,
        contract_file(
            f"warehouse: lake\nhistory: false\ntables: {{t: {{source: {{sql: '{source}'}}}}}}", "enforcer.yaml"
        ),
    )
    assert [lake.run().ok, lake.run().ok, stored(lake.table("t"))] == [True, True, [(1,), (2,)]]


@pytest.mark.slow
def test_the_history_is_compacted_and_outlasts_a_change_to_its_table(spark, table_of, monkeypatch):
    monkeypatch.setattr(history, "_RUNS_TO_A_FILE", 2)
    table = table_of("columns: {id: bigint}", history=True)
    runs = [table.append(spark.range(1)).run for _ in range(3)]
    name = f"delta.`{table.location}__history`"
    assert spark.sql(f"DESCRIBE DETAIL {name}").first().numFiles == 1
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES (delta.columnMapping.mode = 'name')")
    spark.sql(f"ALTER TABLE {name} ADD COLUMN ticket STRING")
    runs.append(table.audit().run)
    assert [run.run for run in table.overview().runs] == runs
