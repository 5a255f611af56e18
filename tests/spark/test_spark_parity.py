"""A write does what the plain Spark write that it replaces would, or is refused."""

from datetime import date
from pathlib import Path

import pytest

from enforcer import ContractError, Enforcer, EnforcerError
from enforcer.storage.staging import Staging
from tests.support import plain_append, refused, setting, sql_name, stored, values, version

OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"


@pytest.mark.smoke
def test_dynamic_partition_overwrite_must_be_chosen(spark, table_of):
    table = table_of("columns: {id: int, day: date, site: string}\npartition_by: [day, site]")
    rows = "(1, DATE '2021-01-01', 'a'), (2, DATE '2021-01-01', NULL), (3, DATE '2021-01-02', 'a'), (4, DATE '2021-01-02', 'it''s')"
    table.append(values(spark, "id, day, site", rows))
    new_rows = values(spark, "id, day, site", "(5, DATE '2021-01-01', NULL), (6, DATE '2021-01-02', 'a')")
    with setting(spark, OVERWRITE_MODE, "dynamic"):
        with pytest.raises(ContractError, match=r'partitions="dynamic".*partitions="all"'):
            table.overwrite(new_rows)
        assert table.overwrite(new_rows, partitions="dynamic").rows_deleted == 2
        assert stored(table, "id") == [(1,), (4,), (5,), (6,)]
        assert table.overwrite(new_rows, partitions="all").rows_deleted == 4
    assert stored(table, "id") == [(5,), (6,)]


@pytest.mark.smoke
def test_catalog_table_is_overwritten_in_place_and_probed_by_name(spark, tmp_path):
    name = f"external_{tmp_path.name[-20:].lower()}"
    spark.sql(f"CREATE TABLE {name} (id INT, {name} STRUCT<id:INT>) USING delta LOCATION '{tmp_path / 'data'}'")
    contract = {"name": name, "columns": {"id": "int", name: "struct<id:int>"}}
    table = Enforcer(spark, contract, history=False).table(name)
    rows = values(spark, f"id, {name}", "(1, named_struct('id', 2)), (2, named_struct('id', 1))")
    for expected_status in ("committed", "skipped"):
        assert table.overwrite(rows, batch_id="first").status == expected_status
    assert not [row for row in spark.sql(f"DESCRIBE HISTORY {name}").collect() if "REPLACE" in row.operation]
    table.overwrite(rows.where("id = 1"), "abs(id) = 1")
    assert table.delete(f"{name}.id = 1").rows_deleted == 1
    assert stored(table, "id") == [(1,)]


@pytest.mark.slow
def test_dynamic_overwrite_is_refused_if_a_stored_partition_has_only_invalid_rows(spark, table_of):
    table = table_of("columns: {id: {type: int, min: 0}, day: int}\npartition_by: day")
    table.append(values(spark, "id, day", "(1, 1), (2, 2)"))
    report = refused(
        table, "overwrite", values(spark, "id, day", "(3, 1), (-4, 2)"), None, "quarantine", partitions="dynamic"
    )
    assert "every row of a partition" in report.reason
    assert (
        table.overwrite(
            values(spark, "id, day", "(3, 1), (-4, 9)"), None, "quarantine", partitions="dynamic"
        ).rows_quarantined
        == 1
    )


def test_column_default_of_an_adopted_table_is_used(spark, table_of, tmp_path):
    table = table_of("columns: {id: int, status: {type: string, required: true}, note: string}\nprimary_key: id")
    columns = "id INT NOT NULL, status STRING NOT NULL DEFAULT 'new', note STRING DEFAULT 'none'"
    spark.sql(
        f"CREATE TABLE {sql_name(table)} ({columns}) USING delta TBLPROPERTIES (delta.feature.allowColumnDefaults = 'supported')"
    )
    table.append(values(spark, "id", "(1)"))
    (tmp_path / "rows.jsonl").write_text('{"id": 2, "status": "paid", "note": null}\n{"id": 3}\n')
    table.append(tmp_path / "rows.jsonl")
    table.merge(values(spark, "id", "(2), (4)"))
    assert stored(table) == [(1, "new", "none"), (2, "paid", None), (3, "new", "none"), (4, "new", "none")]


@pytest.mark.smoke
def test_input_is_evaluated_under_the_caller_s_settings(spark, table_of):
    table = table_of("columns: {day: date}")
    with (
        setting(spark, "spark.sql.legacy.timeParserPolicy", "LEGACY"),
        setting(spark, "spark.sql.ansi.enabled", "false"),
    ):
        frame = spark.range(1, 2).selectExpr("to_date(concat('2021-1-', id, ' and more'), 'yyyy-MM-dd') AS day")
        assert frame.first().day == date(2021, 1, 1)
        table.append(frame)
    assert stored(table) == [(date(2021, 1, 1),)]


@pytest.mark.slow
def test_quarantining_append_has_metrics_and_triggers_auto_compaction(spark, table_of):
    table = table_of("columns: {id: {type: bigint, min: 0}}\nproperties: {delta.autoOptimize.autoCompact: 'true'}")
    with setting(spark, "spark.databricks.delta.autoCompact.minNumFiles", "3"):
        for _ in range(3):
            table.append(spark.range(-1, 2, 1, 1), "quarantine")
    history = spark.sql(f"DESCRIBE HISTORY {sql_name(table)}").collect()
    assert [row.operationMetrics["numOutputRows"] for row in history if row.operation == "WRITE"] == ["2"] * 3
    assert spark.sql(f"DESCRIBE DETAIL {sql_name(table)}").first().numFiles == 1


def test_change_feed_under_its_alias_lists_only_changed_rows(spark, table_of):
    table = table_of(
        "columns: {id: bigint, x: int}\nprimary_key: id\nproperties: {delta.enableChangeDataCapture: 'true'}"
    )
    table.append(spark.range(0, 5, 1, 1))
    merged_version = table.merge(values(spark, "id, x", "(1, 1)")).version
    feed = spark.read.format("delta").options(readChangeFeed=True, startingVersion=merged_version).load(table.location)
    assert sorted(map(tuple, feed.select("id", "_change_type").collect())) == [
        (1, "update_postimage"),
        (1, "update_preimage"),
    ]


def test_first_write_creates_a_table_with_column_mapping_and_a_change_feed(spark, table_of):
    table = table_of("columns: {a b: bigint}\nproperties: {delta.enableChangeDataFeed: 'true'}")
    table.append(spark.range(1).toDF("a b"))
    assert stored(table) == [(0,)]


def test_check_fails_where_append_does(spark, table_of):
    table = table_of("columns: {id: bigint, x: int}")
    frame = spark.range(1).selectExpr("id", "CAST(concat('x', id) AS INT) AS x")
    for call in (table.check, table.append):
        with pytest.raises(EnforcerError, match="CAST_INVALID_INPUT"):
            call(frame)


@pytest.mark.staged
@pytest.mark.slow
def test_key_holds_against_a_blind_append_under_write_serializable(spark, table_of, monkeypatch):
    table = table_of("columns: {id: bigint}\nprimary_key: id")
    table.append(spark.range(1))
    # Open-source Delta does not set this level, but honours it.
    log = Path(table.location, "_delta_log")
    commit = log / f"{0:020}.json"
    commit.write_text(
        commit.read_text().replace('"configuration":{', '"configuration":{"delta.isolationLevel":"WriteSerializable",')
    )
    for checksum in log.glob("*.crc"):
        checksum.unlink()
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    commit_staged, pending = Staging.commit, [lambda: plain_append(spark.range(5, 6), table)]

    def commit_after_blind_append(self, *arguments, **options):
        if pending:
            pending.pop()()
        return commit_staged(self, *arguments, **options)

    monkeypatch.setattr(Staging, "commit", commit_after_blind_append)
    with pytest.raises(EnforcerError, match="t_primary_key"):
        table.append(spark.range(5, 6))
    assert stored(table) == [(0,), (5,)]


@pytest.mark.staged
def test_overwritten_commit_file_is_explained(spark, table_of):
    table = table_of("columns: {id: bigint}")
    table.append(spark.range(1))
    table.append(spark.range(1))
    commit = Path(table.location, "_delta_log", f"{version(table):020}.json")
    commit.write_text(commit.read_text().replace('"engineInfo":"A', '"engineInfo":"B'))
    commit.with_suffix(".crc").unlink()
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    with pytest.raises(EnforcerError, match=rf"two processes.*delete \.{commit.name}\.crc"):
        table.append(spark.range(1))
    commit.with_name(f".{commit.name}.crc").unlink()
    assert table.append(spark.range(1)).ok
