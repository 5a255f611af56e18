"""A batch id skips only a batch whose rows are in the table."""

import pytest
from pyspark.sql.functions import abs as absolute_value

from tests.support import setting, sql_name, stored, values, waiting

CONTRACT = "columns: {id: bigint, qty: {type: bigint, min: 0}}"


@pytest.mark.slow
@pytest.mark.classic
def test_two_sink_calls_in_one_micro_batch_write_each_row_once(spark, table_of, tmp_path):
    table, failures = table_of(CONTRACT), ["between the calls", "after both"]
    spark.range(4).write.parquet(str(tmp_path / "input"))

    def fail_once(step):
        if failures[:1] == [step]:
            raise RuntimeError(failures.pop(0))

    def write_halves(frame, number):
        table.sink()(frame.where("id < 2"), number)
        fail_once("between the calls")
        spark.sparkContext.setJobGroup("second half", "")
        table.sink()(frame.where("id >= 2"), number)
        table.sink()(frame.where("id >= 2"), number)  # a retry
        fail_once("after both")

    def run_query():
        writer = spark.readStream.schema("id bigint").parquet(str(tmp_path / "input")).writeStream
        writer = writer.option("checkpointLocation", str(tmp_path / "checkpoint")).trigger(availableNow=True)
        writer.foreachBatch(write_halves).start().awaitTermination()

    for step in list(failures):
        with pytest.raises(Exception, match=step):
            run_query()
    run_query()
    assert stored(table, "id") == [(0,), (1,), (2,), (3,)]


@pytest.mark.slow
@pytest.mark.parametrize("travel", [pytest.param("VERSION", marks=pytest.mark.smoke), "TIMESTAMP"])
def test_batch_is_written_again_after_a_restore(spark, table_of, travel):
    table = table_of(CONTRACT)
    kept_version = table.append(values(spark, "id, qty", "(1, 1), (2, -2)"), "quarantine", "day").version
    table.append(values(spark, "id, qty", "(3, 3), (4, -4)"), "quarantine", "night")
    history = spark.sql(f"DESCRIBE HISTORY {sql_name(table)}").where(f"version = {kept_version}")
    point = kept_version if travel == "VERSION" else repr(history.selectExpr("string(timestamp)").first()[0])
    spark.sql(f"RESTORE TABLE {sql_name(table)} TO {travel} AS OF {point}")
    assert waiting(table, "id") == [(2, "qty_min")]

    corrected = values(spark, "id, qty", "(3, 30), (4, 40)")
    assert table.append(corrected, batch_id="day").status == "skipped"
    report = table.append(corrected, batch_id="night")
    repeated = table.append(corrected, batch_id="night")
    assert (report.status, repeated.status, repeated.version) == ("committed", "skipped", report.version)
    assert (stored(table), waiting(table, "id")) == ([(1, 1), (3, 30), (4, 40)], [(2, "qty_min")])


@pytest.mark.slow
def test_restore_returns_replayed_rows_to_the_quarantine(spark, table_of):
    table = table_of(CONTRACT)
    version = table.append(values(spark, "id, qty", "(1, 1), (2, -2)"), "quarantine").version
    for _ in range(2):
        assert table.replay(lambda rows: rows.withColumn("qty", absolute_value("qty"))).rows_written == 1
        assert (stored(table), waiting(table)) == ([(1, 1), (2, 2)], [])
        spark.sql(f"RESTORE TABLE {sql_name(table)} TO VERSION AS OF {version}")
        assert waiting(table, "id", "qty") == [(2, -2, "qty_min")]


@pytest.mark.slow
def test_restore_of_an_undone_write_brings_its_quarantined_rows_back(spark, table_of):
    table = table_of(CONTRACT + "\nprimary_key: id\nproperties: {delta.autoOptimize.autoCompact: 'true'}")
    first_version = table.append(values(spark, "id, qty", "(1, 1), (2, -2)"), "quarantine").version
    with setting(spark, "spark.databricks.delta.autoCompact.minNumFiles", "2"):
        second_version = table.merge(values(spark, "id, qty", "(3, 3), (4, -4)"), on_violation="quarantine").version
    for id_, (version, expected_ids) in enumerate(
        [(second_version, [2, 4]), (first_version, [2]), (second_version, [2, 4])], 10
    ):
        spark.sql(f"RESTORE TABLE {sql_name(table)} TO VERSION AS OF {version}")
        table.append(values(spark, "id", f"({id_})"))
        assert waiting(table, "id") == [(expected_id, "qty_min") for expected_id in expected_ids]
