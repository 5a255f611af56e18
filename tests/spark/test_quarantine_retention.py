"""A quarantined row leaves only by a replay, a discard, or a delete or overwrite that covers it."""

from pathlib import Path

import pytest
from pyspark.sql.functions import lit

from enforcer import ContractError
from enforcer.rules.ddl import Location
from enforcer.storage.portable import PortableTable
from enforcer.storage.sessions import workspace
from tests.support import Crash, crash, once, plain_append, setting, sql_name, stored, values, waiting

CONTRACT = "columns: {id: bigint, x: {type: int, min: 0}, y: {type: int, min: 0}}\ntypes: cast\nprimary_key: id"


def test_delete_covers_only_rows_that_certainly_match(spark, table_of):
    table = table_of(CONTRACT)
    table.append(values(spark, "id, x, y", "(1, '12O', 0), (2, NULL, -1), (3, '12O', 0)"), "quarantine")
    report = table.delete("x IS NULL OR id = 3")
    assert (report.rows_discarded, waiting(table, "id")) == (2, [(1, "x_type")])
    assert "discarded from quarantine 2" in str(report)


@pytest.mark.slow
def test_delete_does_not_take_an_unmentioned_column_for_null(spark, table_of):
    table = table_of(CONTRACT)
    table.append(values(spark, "id, x", "(1, 5)"))
    table.merge(values(spark, "id, y", "(1, -1)"), on_violation="quarantine")
    assert table.delete("x IS NULL").rows_discarded == 0
    assert waiting(table, "id") == [(1, "y_min")]


@pytest.mark.slow
def test_overwrites_in_different_clock_windows_keep_each_other_s_rows(spark, table_of):
    table = table_of("columns: {id: int, at: timestamp, x: {type: int, min: 0}}")
    where = "at >= current_timestamp() - INTERVAL 1 HOUR"

    def overwrite_at(microseconds, ids):
        at = f"timestamp_micros({microseconds})"
        return table.overwrite(
            values(spark, "id, at, x", f"({ids[0]}, {at}, 1), ({ids[1]}, {at}, -1)"), where, "quarantine"
        )

    def get_now():
        return spark.sql("SELECT unix_micros(now())").first()[0]

    table.apply()
    window_start = get_now() - 3600 * 10**6
    overwrite_at(window_start + 10**6, (1, 2))  # which the window leaves a second from now
    while get_now() < window_start + 3601 * 10**6:
        pass
    assert overwrite_at(get_now(), (3, 4)).rows_discarded == 0
    assert overwrite_at(get_now(), (5, 6)).rows_discarded == 1
    table.replay(lambda rows: rows.withColumn("x", lit(0)))
    assert stored(table, "id") == [(1,), (2,), (5,), (6,)]


@pytest.mark.slow
def test_any_later_write_confirms_an_interrupted_one(spark, lake_of):
    text = "name: t\n" + CONTRACT
    table = lake_of(text).table("t")
    with pytest.raises(Crash):
        lake_of(text, progress=once("committed", crash)).table("t").append(
            values(spark, "id, x", "(1, 1), (2, -2)"), "quarantine"
        )
    plain_append(values(spark, "id", "(3L)"), table)
    spark.sql(f"ALTER TABLE {sql_name(table)} SET TBLPROPERTIES (delta.checkpointInterval = 1)")
    latest = table.append(values(spark, "id", "(4)")).version
    for path in Path(table.location, "_delta_log").glob("0*"):  # as Delta's log cleanup does
        if int(path.name[:20]) < latest:
            path.unlink()
    assert waiting(table, "id") == [(2, "x_min")]


@pytest.mark.classic
def test_path_without_a_scheme_is_on_the_default_file_system(spark, tmp_path):
    """Only on local disk does the lock show that no other driver's quarantine entries are about to count."""
    settings = {"fs.defaultFS": "viewfs://cluster", "fs.viewfs.mounttable.cluster.link./data": tmp_path.as_uri()}
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    try:
        for key, value in settings.items():
            hadoop.set(key, value)
        with workspace(spark) as work:
            assert PortableTable(work, Location("/data/t")).root == "viewfs://cluster/data/t"
    finally:
        hadoop.set("fs.defaultFS", "file:///")


@pytest.mark.slow
def test_very_long_value_keeps_its_text_and_its_rules(spark, table_of):
    table = table_of(CONTRACT)
    with setting(spark, "spark.sql.parquet.columnarReaderBatchSize", "16"):
        table.append(
            spark.range(2).selectExpr("id", "repeat('x', CAST(id * 21000000 AS INT)) || '1' AS x"), "quarantine"
        )
        assert table.replay().rows_quarantined == 1
        row = table.quarantined().selectExpr("length(_enforcer_original['x'])", "_enforcer_rules").first()
    assert (tuple(row), stored(table, "id")) == ((21_000_001, ["x_type"]), [(0,)])


def test_row_that_a_fix_does_not_repair_keeps_its_original_values(spark, table_of):
    table = table_of(CONTRACT)
    table.append(values(spark, "id, x, y", "(1, -1, 1), (2, 7, -2)"), "quarantine")
    with pytest.raises(ContractError, match="must keep the column _enforcer_row_id"):
        table.replay(lambda rows: rows.selectExpr("id", "0 AS x", "y"))
    table.replay(lambda rows: rows.withColumn("x", lit(0)))
    assert (stored(table), waiting(table, "id", "x", "y")) == ([(1, 0, 1)], [(2, 7, -2, "y_min")])
