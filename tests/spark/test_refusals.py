import json
import pickle
import random
import traceback

import pytest
from pyspark.sql.functions import udf

from enforcer import ContractError, ContractViolation, EnforcerError, SourceError
from tests.support import counts, data_files, refused, setting, sql_name, stored, values, version

ORDERS = """
columns:
  id: bigint
  amount: {type: "decimal(6,2)", min: 0}
  code: {type: varchar(2), required: true}
primary_key: id
"""


def test_one_report_lists_every_broken_rule(spark, table_of, first):
    table = table_of(ORDERS)
    table.append(values(spark, "id, amount, code", "(1, 1.5, 'a')"))
    rows = values(spark, "id, amount, code", "(1, 1.0, 'a'), (2, -4.0, NULL), (3, -1.0, 'abc'), (4, 0.0, 'ok')")
    report = refused(table, "append", rows)
    assert counts(report) == {"amount_min": 2, "code_required": 1, "code_length": 1, "t_primary_key": 1}
    assert report.violations[0].samples == [{"id": 2, "amount": "-4.00"}, {"id": 3, "amount": "-1.00"}]
    assert str(report).startswith(f"t: refused 4 rows; the table is unchanged at version {first}\n")
    assert json.loads(json.dumps(report.to_dict()))["violations"][0]["columns"] == ["amount"]
    checked = table.check(rows)
    assert (checked.status, checked.ok, checked.violations, version(table)) == (
        "checked",
        False,
        report.violations,
        first,
    )
    assert pickle.loads(pickle.dumps(ContractViolation(report))).report == report


def test_files_of_other_tasks_are_removed(spark, table_of):
    table = table_of("columns: {id: {type: bigint, max: 199990}, p: bigint}\npartition_by: p")
    table.append(spark.range(1))
    report = refused(table, "append", spark.range(0, 200_000, 1, 8).selectExpr("id", "id % 3 AS p"))
    assert counts(report) == {"id_max": 9}
    assert len(report.violations[0].samples) == 5


def test_a_rare_violation_has_samples_beside_a_common_one(spark, table_of):
    table = table_of("columns: {id: {type: bigint, min: 5000, max: 5000}}")
    assert table.check(spark.range(0, 5002, 1, 1)).violations[1].samples == [{"id": 5001}]


def test_other_people_s_constraints(spark, table_of):
    table = table_of("columns: {id: {type: int, min: 0}, qty: int, name: string}")
    spark.sql(f"CREATE TABLE {sql_name(table)} (id INT, qty INT, name STRING NOT NULL, theirs VARCHAR(2)) USING delta")
    table.apply()
    spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT Small CHECK (qty < 10)")
    report = refused(table, "append", values(spark, "id, qty, name", "(-1, 1, 'a'), (2, 10, 'b'), (3, NULL, NULL)"))
    assert counts(report) == {"id_min": 1, "small": 2, "name_required": 1}
    assert table.append(values(spark, "id, qty, name", "(1, 1, 'a')")).ok


def test_a_stored_constraint_that_runs_java_is_not_run(spark, table_of):
    table = table_of("columns: {id: bigint}")
    table.apply()
    # As a writer on an older Delta could have installed it.
    with setting(spark, "spark.databricks.delta.checkConstraints.validation.enabled", "OFF"):
        spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT c CHECK (reflect('java.lang.Math', 'abs', id) = '0')")
    with pytest.raises(ContractError, match='constraint "c" that runs Java code'):
        table.append(spark.range(1))


@pytest.mark.parametrize(("bad", "rule"), [("-1", "n_min"), ("", "n_required"), ("111", "text_length")])
def test_what_stopped_the_write_is_reported_even_if_the_input_changes(spark, table_of, tmp_path, bad, rule):
    flag = tmp_path / "seen"

    def first_time_bad():
        seen = flag.exists()
        flag.touch()
        return "1" if seen else bad or None

    table = table_of("columns: {n: {type: int, min: 0, required: true}, text: varchar(2)}")
    rows = (
        spark.range(0, 1, 1, 1)
        .select(udf(first_time_bad).asNondeterministic()().alias("text"))
        .selectExpr("int(text) AS n", "text")
    )
    assert counts(refused(table, "append", rows)) == {rule: 1}


@pytest.mark.classic
def test_an_input_is_evaluated_once(spark, table_of):
    calls = spark.sparkContext.accumulator(0)

    def draw():
        calls.add(1)
        return random.getrandbits(60)

    table = table_of("columns: {id: bigint}\nprimary_key: id")
    assert table.append(spark.range(50).select(udf(draw, "long")().alias("id"))).rows_written == 50
    assert calls.value == len(set(stored(table))) == 50


def test_pii_is_nowhere_in_the_error(spark, table_of):
    table = table_of(
        """
        types: cast
        columns:
          email: {type: varchar(20), pattern: '@', pii: true, references: t.note}
          born: {type: date, pii: true}
          person: "struct<name:string>"
          person.name: {pii: true, min_length: 20}
          note: {type: string, min_length: 2}
        primary_key: email
        """
    )
    secret = "concat('SEC', 'RET')"
    rows = spark.sql(f"SELECT explode(array({secret}, {secret}, repeat({secret}, 9))) AS email").selectExpr(
        "*", "email AS born", "named_struct('name', email) AS person", "'n' AS note"
    )
    with pytest.raises(ContractViolation) as caught:
        table.append(rows)
    error = caught.value
    assert len(error.report.violations) == 7
    assert error.__cause__ is error.__context__ is None
    assert "SECRET" not in "".join(traceback.format_exception(error)) + repr(error) + json.dumps(error.report.to_dict())

    with pytest.raises(EnforcerError, match="withheld") as caught:
        table.append(rows.selectExpr("raise_error(email) AS email"))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_failing_input_is_a_clear_error(spark, table_of):
    table = table_of("columns: {id: bigint}")
    with pytest.raises(SourceError, match="ZeroDivisionError"):
        table.append(spark.range(3).select(udf(lambda n: 6 // n, "long")("id").alias("id")))
    assert data_files(table) == []


def test_a_contract_that_is_not_enforced_lets_all_through(spark, table_of):
    table = table_of("enforced: false\n" + ORDERS.lstrip())
    report = table.append(values(spark, "id, amount, code, extra", "(1, -1.0D, 'abc', 0), (1, 0D, NULL, 0)"))
    assert (report.ok, report.rows_written) == (True, 2)
    assert counts(report).keys() == {
        "amount_type",
        "extra_undeclared",
        "amount_min",
        "code_required",
        "code_length",
        "t_primary_key",
    }
    assert counts(refused(table, "append", values(spark, "id, amount, code", "(2, 'x', 'a')")))["amount_type"] == 1


def test_an_unenforced_rule_is_in_every_report(spark, table_of):
    report = table_of("columns: {id: bigint}\nunenforced: [{name: some, reason: prose}]").append(spark.range(1))
    assert "not enforced: some (" in str(report)


@pytest.mark.classic
def test_the_caller_s_session_is_left_alone(spark, table_of):
    table = table_of("columns: {id: {type: bigint, min: 0}}\nprimary_key: id")
    table.append(spark.range(2))
    cached = table.read().cache()
    assert cached.count() == 2

    def state():
        held = {
            name
            for name in spark.sparkContext._jsc.getPersistentRDDs().values()
            if "Checkpoint" in name.toDebugString()
        }
        return (spark.sql("SET").collect(), spark.catalog.listTables(), held, spark.getActiveSession()._jsparkSession)

    with (
        setting(spark, "spark.databricks.delta.write.txnAppId", "theirs"),
        setting(spark, "spark.sql.caseSensitive", "true"),
        setting(spark, "spark.databricks.delta.commitInfo.userMetadata", "nightly"),
    ):
        before = state()
        refused(table, "append", spark.createDataFrame([(-1,), (1,)], "ID bigint"))
        table.append(spark.range(2, 4))
        assert state() == before
    assert (cached.count(), cached.is_cached) == (4, True)
    cached.unpersist()
    assert json.loads(spark.sql(f"DESCRIBE HISTORY {sql_name(table)}").first().userMetadata)["note"] == "nightly"
