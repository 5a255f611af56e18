import json
from pathlib import Path

import pytest
from pyspark.sql.functions import expr, lit, udf

from enforcer import ContractError
from enforcer.storage import sessions
from enforcer.storage.sessions import is_remote
from enforcer.writing import suspecting
from tests.support import (
    Crash,
    accounted,
    counts,
    crash,
    data_files,
    once,
    plain_append,
    refused,
    setting,
    sql_name,
    stored,
    values,
    waiting,
)

ITEMS = "columns: {id: int, qty: {type: int, min: 0}}\nprimary_key: id\n"
FAMILY = """
name: p
columns: {id: int}
primary_key: id
---
name: c
columns: {id: int, parent: {type: int, references: p.id}, code: {type: varchar(2), required: true}}
primary_key: id
"""


def items(spark, rows):
    return values(spark, "id, qty", rows)


def repair(rows):
    return rows.withColumn("qty", expr("abs(qty)"))


@pytest.mark.smoke
def test_good_rows_land_and_the_others_wait_for_their_parent(spark, lake_of):
    lake = lake_of(FAMILY)
    lake.table("p").append(values(spark, "id", "(1)"))
    child = lake.table("c")
    rows = values(
        spark,
        "id, parent, code",
        "(1, 1, 'a'), (2, 2, 'a'), (3, 2, 'long'), (4, 1, 'a'), (4, 1, 'b'), (5, 1, NULL), (5, 1, 'a')",
    )
    report = child.append(rows, "quarantine", "first")
    assert (report.status, report.ok, accounted(report)) == ("committed", False, (2, 5, 0, 0))
    assert counts(report) == {"code_required": 1, "code_length": 1, "parent_references": 2, "c_primary_key": 2}
    assert stored(child, "id") == [(1,), (5,)]
    assert waiting(child, "id") == [
        (2, "parent_references"),
        (3, "code_length", "parent_references"),
        (4, "c_primary_key"),
        (4, "c_primary_key"),
        (5, "code_required"),
    ]
    assert child.append(rows, "quarantine", "first").status == "skipped"

    lake.table("p").append(values(spark, "id", "(2)"))
    assert accounted(child.replay()) == (1, 4, 0, 0)
    assert accounted(child.replay()) == (0, 4, 0, 0)
    assert stored(child, "id") == [(1,), (2,), (5,)]
    assert {tuple(row) for row in child.quarantined().select("_enforcer_batch_id", "_enforcer_source").collect()} == {
        ("first", "DataFrame")
    }
    assert child.discard("id = 4 OR array_contains(_enforcer_rules, 'code_required')") == 3
    assert waiting(child, "id") == [(3, "code_length")]


@pytest.mark.staged
def test_one_pass_leaves_a_table_like_any_other(spark, table_of):
    table = table_of(
        "columns: {id: bigint, day: bigint, price: {type: 'decimal(30,2)', min: 0}}\nprimary_key: id\npartition_by: day"
    )
    calls = spark.sparkContext.accumulator(0)

    def counted(id_):
        calls.add(1)
        return id_

    rows = (
        spark.range(10)
        .select(udf(counted, "long")("id").alias("id"))
        .selectExpr("id", "id % 2 AS day", "CAST(id - 2 AS DECIMAL(30,2)) AS price")
    )
    assert accounted(table.append(rows, "quarantine")) == (8, 2, 0, 0)
    assert calls.value == 10
    assert table.read().where("day = 1 AND price > 4").select("id").orderBy("id").collect() == [(7,), (9,)]
    log = Path(table.location, "_delta_log", f"{0:020}.json").read_text()
    assert "_enforcer" not in log
    listed = {Path(json.loads(line)["add"]["path"]).name for line in log.splitlines() if line.startswith('{"add"')}
    assert {Path(path).name for path in data_files(table) if path.endswith(".parquet")} == listed
    spark.sql(f"OPTIMIZE {sql_name(table)}")
    assert counts(refused(table, "append", values(spark, "id, day", "(9, 0)"))) == {"t_primary_key": 1}


def test_a_session_that_maps_the_columns_of_new_tables(spark, table_of):
    table = table_of(ITEMS)
    with setting(spark, "spark.databricks.delta.properties.defaults.columnMapping.mode", "name"):
        table.append(items(spark, "(1, 1), (2, -1)"), "quarantine")
    assert (stored(table), waiting(table, "id")) == ([(1, 1)], [(2, "qty_min")])


def test_other_people_s_constraints_sort_rows_too(spark, table_of):
    table = table_of(ITEMS)
    table.apply()
    spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT small CHECK (qty < 10)")
    table.append(items(spark, "(1, 1), (2, 10), (3, NULL)"), "quarantine")
    assert waiting(table, "id") == [(2, "small"), (3, "small")]


def test_a_constraint_that_arrives_during_the_write(spark, table_of):
    def add():
        spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT small CHECK (qty < 10)")

    table = table_of(ITEMS, progress=once("committing", add))
    table.apply()
    assert accounted(table.append(items(spark, "(1, 1), (2, 10), (3, -1)"), "quarantine")) == (1, 2, 0, 0)
    assert waiting(table, "id") == [(2, "small"), (3, "qty_min")]


def test_a_rival_moves_the_split(spark, table_of):
    table = table_of(ITEMS)
    table.apply()
    raced = table_of(ITEMS, progress=once("quarantined", lambda: plain_append(items(spark, "(2, 9)"), table)))
    assert accounted(raced.append(items(spark, "(1, 1), (2, 2), (3, -1)"), "quarantine")) == (1, 2, 0, 0)
    assert (stored(table), waiting(table, "id")) == ([(1, 1), (2, 9)], [(2, "t_primary_key"), (3, "qty_min")])


@pytest.mark.slow
def test_setting_one_row_aside_exposes_the_next(spark, table_of):
    table = table_of("columns: {id: {type: int, min: 0}, boss: {type: int, references: t.id}}\nprimary_key: id")
    table.append(
        values(spark, "id, boss", "(-1, NULL), (1, -1), (2, 1), (3, NULL), (3, 4), (4, NULL), (5, 3)"), "quarantine"
    )
    assert stored(table, "id") == [(4,)]
    assert table.quarantined().count() == 6


def test_a_clock_check_puts_each_row_in_one_place(spark, table_of):
    table = table_of("columns: {id: bigint, ts: {type: timestamp, check: ts <= current_timestamp()}}")
    start = spark.sql("SELECT unix_millis(now())").first()[0]
    report = table.append(
        spark.range(600).selectExpr("id", f"timestamp_millis({start} + id * 100) AS ts"), "quarantine"
    )
    assert 0 < report.rows_written < 600
    assert sorted(stored(table, "id") + [row[:1] for row in waiting(table, "id")]) == [(n,) for n in range(600)]


def test_a_batch_that_is_mostly_bad_is_refused(spark, table_of):
    table, rows = table_of(ITEMS), items(spark, "(1, 1), (2, -1), (3, -1)")
    report = refused(table, "append", rows, "quarantine", max_share=0.5)
    assert "2 rows (66.7%) are bad, and max_share is 50.0%" in str(report)
    assert table.quarantined().count() == 0
    assert table.append(rows, "quarantine", max_share=0.5, min_rows=4).rows_quarantined == 2
    assert counts(refused(table, "append", values(spark, "id, other", "(5, 5)"), "quarantine")) == {
        "other_undeclared": 1
    }


def test_original_text_is_kept_and_never_replayed_as_null(table_of, tmp_path):
    table = table_of("columns: {id: int, qty: int}")
    (tmp_path / "a.csv").write_text("id,qty\n1,4\n2,x\n3\n4,5,6\n")
    report = table.append(tmp_path / "a.csv", "quarantine")
    assert (accounted(report), counts(report)) == ((1, 3, 0, 0), {"t_malformed_record": 2, "qty_type": 1})
    assert report.violations[1].samples == [{"qty": "x"}]
    assert waiting(table, "id", "_enforcer_original") == [
        (2, {"qty": "x"}, "qty_type"),
        (None, {"(malformed)": "3"}, "t_malformed_record"),
        (None, {"(malformed)": "4,5,6"}, "t_malformed_record"),
    ]
    assert accounted(table.replay()) == (0, 3, 0, 0)
    with pytest.raises(ContractError, match="must keep the column _enforcer_original"):
        table.replay(lambda rows: rows.select("id", "qty"))
    assert accounted(table.replay(lambda rows: rows.withColumn("qty", lit(10)))) == (1, 2, 0, 0)
    assert stored(table) == [(1, 4), (2, 10)]


@pytest.mark.slow
def test_a_field_that_the_contract_gains_later(table_of, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1}\n{"id": 2, "Size": 7}')
    table_of("columns: {id: int}").append(tmp_path / "a.jsonl", "quarantine")
    table = table_of("columns: {id: int, size: int}")
    table.apply()
    assert waiting(table, "size", "_enforcer_record") == [(None, '{"id": 2, "Size": 7}', "t_undeclared_columns")]
    assert table.replay().ok
    assert (stored(table), table.replay().status) == ([(1, None), (2, 7)], "skipped")


@pytest.mark.slow
def test_replay_never_overwrites_newer_data(spark, table_of):
    table = table_of(ITEMS)
    table.merge(items(spark, "(1, 1), (2, 1), (3, 1), (4, 1)"))
    table.merge(items(spark, "(1, -2), (2, -2), (3, -2), (4, -2), (5, -2)"), on_violation="quarantine")
    table.merge(items(spark, "(2, 3), (3, -3)"), on_violation="quarantine")
    spark.sql(f"DELETE FROM {sql_name(table)} WHERE id = 4")
    assert accounted(table.replay(repair)) == (3, 0, 3, 0)
    assert stored(table) == [(1, 2), (2, 3), (3, 3), (5, 2)]


@pytest.mark.slow
def test_a_change_feed_is_replayed_as_one(spark, table_of):
    table = table_of("columns: {id: int, qty: {type: int, min: 0}, note: string, seq: int}\nprimary_key: id")
    table.merge(values(spark, "id, qty, note, seq", "(1, 1, 'kept', 1), (2, 1, 'kept', 1)"))
    feed = values(spark, "id, qty, seq, op", "(1, 2, 2, 'U'), (1, -3, 3, 'U'), (2, -2, 2, 'U'), (2, 4, 4, 'U')")
    assert accounted(table.merge(feed, "seq", "op = 'D'", "quarantine")) == (2, 2, 0, 0)
    assert accounted(table.replay(repair)) == (1, 0, 1, 0)
    assert stored(table) == [(1, 3, "kept", 3), (2, 4, "kept", 4)]


@pytest.mark.slow
def test_a_change_that_its_own_batch_overtook_is_not_replayed(spark, table_of):
    table = table_of(ITEMS)
    feed = values(spark, "id, qty, lsn, op", "(1, -1, 1, 'U'), (1, 2, 2, 'U'), (2, -1, 3, 'U'), (2, NULL, 4, 'D')")
    table.merge(feed, "lsn", "op = 'D'", "quarantine")
    assert accounted(table.replay(repair)) == (0, 0, 2, 0)
    assert stored(table) == [(1, 2)]


@pytest.mark.slow
def test_an_erased_value_is_not_in_the_log(spark, table_of):
    table = table_of("columns: {email: {type: string, pii: true}, qty: {type: int, min: 0}}")
    table.append(
        values(spark, "email, qty", "('SECRET', 1), ('SECRET', -1), ('other', 1), ('other', -1)"), "quarantine"
    )
    assert table.delete("email = 'SECRET'").rows_deleted == 1
    assert (stored(table), waiting(table, "email")) == ([("other", 1)], [("other", "qty_min")])
    for suffix in ("", "__quarantine"):
        assert "SECRET" not in str(spark.sql(f"DESCRIBE HISTORY delta.`{table.location}{suffix}`").collect())


@pytest.mark.slow
def test_delete_erases_quarantined_rows_too(spark, table_of):
    table = table_of(ITEMS)
    table.append(items(spark, "(1, 1), (2, -1), (3, -1), (4, -1)"), "quarantine")
    table.delete("id <= 2")
    table.delete(values(spark, "id", "(3)"))
    table.replay(repair)
    assert stored(table) == [(4, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("step", ["quarantined", "committed"])
def test_a_crash_between_the_two_tables_loses_and_repeats_nothing(spark, table_of, step):
    contract, rows = "columns: {id: int, qty: {type: int, min: 0}}", items(spark, "(1, 1), (2, -1)")
    table = table_of(contract)
    with pytest.raises(Crash):
        table_of(contract, progress=once(step, crash)).append(rows, "quarantine", "b")
    assert len(stored(table)) == table.quarantined().count() == (step == "committed")
    table.append(rows, "quarantine", "b")
    assert (stored(table), waiting(table, "id")) == ([(1, 1)], [(2, "qty_min")])
    with pytest.raises(Crash):
        table_of(contract, progress=once(step, crash)).replay(repair)
    table.replay(repair)
    assert (stored(table), waiting(table, "id")) == ([(1, 1), (2, 1)], [])
    # Without a lock on the disk, an attempt that never committed is kept for a day: it may be under way.
    assert is_remote(spark) or spark.read.format("delta").load(table.location + "__quarantine").count() == 0


def test_quarantined_rows_outlive_the_target_s_history(spark, table_of):
    table = table_of(ITEMS + "properties: {delta.checkpointInterval: 1}")
    table.append(items(spark, "(1, 1), (2, -1)"), "quarantine")
    table.append(items(spark, "(3, 1)"))
    for path in Path(table.location, "_delta_log").glob(f"*{0:020}*"):
        path.unlink()
    assert waiting(table, "id") == [(2, "qty_min")]


@pytest.mark.smoke
def test_catalog_tables_and_awkward_names(spark, table_of):
    table = table_of("columns: {unit cost: {type: int, min: 0}, _source: string}", warehouse=None, namespace="q")
    table.append(values(spark, "`unit cost`, _source", "(1, 'a'), (-1, 'b')"), "quarantine")
    assert waiting(table, "_source") == [("b", "unit_cost_min")]
    table.replay(lambda rows: rows.withColumn("unit cost", lit(0)))
    table.overwrite(values(spark, "`unit cost`, _source", "(2, 'a')"), "_source = 'a'")
    assert stored(table) == [(0, "b"), (2, "a")]
    assert spark.catalog.tableExists("q.t__quarantine")


@pytest.mark.slow
def test_a_delete_that_does_not_commit_erases_nothing(spark, table_of):
    table = table_of(ITEMS)
    table.append(items(spark, "(1, 1), (2, -1), (3, -1)"), "quarantine")
    with pytest.raises(Crash):
        table_of(ITEMS, progress=once("quarantined", crash)).delete("id <= 2")
    assert waiting(table, "id") == [(2, "qty_min"), (3, "qty_min")]
    table.delete("id <= 2")
    kept = (
        spark.read.format("delta")
        .load(table.location + "__quarantine")
        .where("id IS NOT NULL OR _enforcer_entry = 'erases'")
    )
    assert [row.id for row in kept.collect()] == [3]


@pytest.mark.staged
@pytest.mark.parametrize(
    ("mode", "layout", "kept"),
    [
        pytest.param("append", "", 2, marks=pytest.mark.smoke),
        ("overwrite", "partition_by: [part]", 6),
        ("append", "properties: {delta.enableDeletionVectors: true, delta.feature.rowTracking: supported}", 2),
        ("append", "properties: {delta.enableRowTracking: true}", 0),
    ],
)
def test_only_the_files_that_lose_a_row_are_written_again(spark, table_of, mode, layout, kept):
    staged = []
    table = table_of(
        f"columns: {{id: bigint, qty: {{type: bigint, min: 0}}, part: string}}\nprimary_key: id\n{layout}",
        progress=lambda step: step == "auditing" and staged.extend(data_files(table)),
    )
    batch = spark.range(0, 40, 1, 4).selectExpr(
        "if(id = 15, 25, id) AS id", "id - 1 AS qty", "concat('a b:', id % 2) AS part"
    )
    assert accounted(getattr(table, mode)(batch, on_violation="quarantine")) == (37, 3, 0, 0)
    assert stored(table, "id") == sorted(((n,) for n in range(1, 40) if n not in (15, 25)), key=repr)
    assert waiting(table, "id") == [(0, "qty_min"), (25, "t_primary_key"), (25, "t_primary_key")]
    left = {Path(path).name for path in data_files(table) if path.endswith(".parquet")}
    assert left == {uri.rpartition("/")[2] for uri in table.read().inputFiles()}
    assert len(left & {Path(path).name for path in staged}) == kept


@pytest.mark.slow
@pytest.mark.staged
@pytest.mark.parametrize("first_rows", [3, 10_000], ids=["unforeseen", "foreseen"])
def test_a_guess_at_the_offenders_changes_only_which_files_are_written_again(spark, lake_of, monkeypatch, first_rows):
    monkeypatch.setattr(sessions, "LARGE_INPUT_BYTES", 0)
    monkeypatch.setattr(suspecting, "_FIRST_ROWS", first_rows)
    staged = []
    lake = lake_of(FAMILY, progress=lambda step: step == "auditing" and staged.extend(data_files(child)))
    child = lake.table("c")
    lake.table("p").append(values(spark, "id", "(1)"))
    # 7 is an orphan, 11 repeats 10, and 21 repeats 20 but falls to a row rule first, which spares 20.
    columns = [
        "int(if(id IN (11, 21), id - 1, id)) AS id",
        "if(id = 7, 2, 1) AS parent",
        "if(id = 21, 'long', 'a') AS code",
    ]
    report = child.append(spark.range(0, 30, 1, 1).selectExpr(*columns), "quarantine")
    assert accounted(report) == (26, 4, 0, 0)
    assert counts(report) == {"code_length": 1, "parent_references": 1, "c_primary_key": 2}
    assert sorted(stored(child, "id")) == [(n,) for n in range(30) if n not in (7, 10, 11, 21)]
    left = {Path(uri).name for uri in child.read().inputFiles()}
    assert len(left & {Path(path).name for path in staged}) == (first_rows > 3)


@pytest.mark.staged
def test_a_right_guess_writes_nothing_again(spark, table_of, monkeypatch):
    monkeypatch.setattr(sessions, "LARGE_INPUT_BYTES", 0)
    table = table_of(ITEMS)
    for start in (0, 10):  # into a new table, and into one that exists
        batch = spark.range(start, start + 10, 1, 1).selectExpr(f"int(least(id, {start + 8})) AS id", "1 AS qty")
        assert accounted(table.append(batch, "quarantine")) == (8, 2, 0, 0)
    assert sorted(stored(table, "id")) == [(n,) for n in range(20) if n % 10 < 8]
    assert len([path for path in data_files(table) if path.endswith(".parquet")]) == 2
