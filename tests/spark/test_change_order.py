"""A key ends as if its changes had been applied in sequence order, however they arrive."""

import json
import random
import shutil
import time
from itertools import count
from pathlib import Path

import pytest
from pyspark.sql.functions import abs as absolute_value

from enforcer import ContractError
from tests.support import Crash, accounted, counts, crash, once, refused, stored, values, waiting

COLUMNS = "id: int, qty: {type: int, min: 0}, note: string"
WITH_STORED_SEQUENCE = f"columns: {{{COLUMNS}, lsn: bigint}}\nprimary_key: id"
WITHOUT_STORED_SEQUENCE = f"columns: {{{COLUMNS}}}\nprimary_key: id"
BOTH_CONTRACTS = pytest.mark.parametrize(
    "contract", [WITH_STORED_SEQUENCE, WITHOUT_STORED_SEQUENCE], ids=["stored", "control"]
)


@pytest.fixture
def merge_records(tmp_path):
    numbers = count()

    def merge(table, *records, **options):
        path = tmp_path / f"changes{next(numbers)}.jsonl"
        path.write_text("".join(json.dumps({"op": "U"} | record) + "\n" for record in records))
        return table.merge(path, "lsn", "op = 'D'", **options)

    return merge


def fix_quantity(rows):
    return rows.withColumn("qty", absolute_value("qty"))


@pytest.mark.parametrize(
    "contract",
    [pytest.param(WITH_STORED_SEQUENCE, marks=pytest.mark.smoke), WITHOUT_STORED_SEQUENCE],
    ids=["stored", "control"],
)
def test_any_batching_of_partial_changes_and_deletes_ends_in_sequence_order(table_of, merge_records, contract):
    generator, changes, expected = random.Random(7), [], {}
    for key in range(150):
        for lsn in range(7, 13):
            change = {"id": key, "lsn": lsn}
            if generator.random() < 0.25:
                change["op"] = "D"
                expected.pop(key, None)
            else:
                mentioned = {
                    name: value for name, value in (("qty", lsn), ("note", f"n{lsn}")) if generator.random() < 0.5
                }
                change |= {name: generator.choice([value, value, None]) for name, value in mentioned.items()}
                expected[key] = expected.get(key, {}) | change
            changes += [change] * generator.choice([1, 1, 2])
    generator.shuffle(changes)
    table = table_of(contract)
    for batch in (changes[index::4] for index in range(4)):
        assert sum(accounted(merge_records(table, *batch))) == len(batch)
    assert stored(table, "id", "qty", "note") == sorted(
        ((key, row.get("qty"), row.get("note")) for key, row in expected.items()), key=repr
    )


@pytest.mark.slow
@BOTH_CONTRACTS
def test_quarantined_change_does_not_undo_a_later_delete(table_of, merge_records, contract):
    table = table_of(contract)
    merge_records(table, {"id": 1, "qty": -1, "lsn": 2}, {"id": 2, "qty": -2, "lsn": 4}, on_violation="quarantine")
    merge_records(table, {"id": 1, "lsn": 3, "op": "D"}, {"id": 2, "lsn": 3, "op": "D"})
    assert accounted(table.replay(fix_quantity)) == (1, 0, 1, 0)
    assert stored(table, "id", "qty") == [(2, 2)]


@pytest.mark.slow
def test_invalid_change_is_quarantined_although_a_later_one_hides_it(table_of, merge_records):
    table = table_of(WITH_STORED_SEQUENCE)
    changes = [{"id": 1, "qty": -1, "note": "x", "lsn": 1}, {"id": 1, "qty": 2, "lsn": 2}, {"id": 2, "lsn": 1}]
    assert accounted(merge_records(table, *changes, on_violation="quarantine")) == (2, 1, 0, 0)
    table.replay(fix_quantity)
    assert stored(table) == [(1, 2, "x", 2), (2, None, None, 1)]


def test_text_and_several_columns_order_changes(spark, table_of):
    table = table_of(WITHOUT_STORED_SEQUENCE)
    table.merge(
        values(spark, "id, qty, lsn", "(1, 9, '9'), (1, 10, '10'), (3, 1, '0/FFFFFF8'), (3, 2, '0/10000000')"), "lsn"
    )
    assert accounted(table.merge(values(spark, "id, qty, lsn", "(1, 8, 8)"), "lsn")) == (0, 0, 1, 0)
    rows = "(2, 1, DATE '2021-01-02', 1), (2, 2, DATE '2021-01-02', 2), (2, 3, DATE '2021-01-01', 3)"
    table.merge(values(spark, "id, qty, day, line", rows), ["day", "line"])
    assert stored(table, "id", "qty") == [(1, 10), (2, 2), (3, 2)]


@pytest.mark.slow
def test_other_values_under_a_committed_sequence_are_a_violation(spark, table_of):
    table = table_of(WITHOUT_STORED_SEQUENCE)
    table.merge(values(spark, "id, qty, lsn, op", "(1, 1, 5, 'U'), (2, 1, 5, 'D')"), "lsn", "op = 'D'")
    report = refused(
        table, "merge", values(spark, "id, qty, lsn, op", "(1, 2, 5, 'U'), (2, 1, 5, 'U')"), "lsn", "op = 'D'"
    )
    assert counts(report) == {"t_primary_key": 2}
    table.overwrite(values(spark, "id, qty", "(1, 7)"))
    older_changes = values(spark, "id, qty, lsn", "(1, 3, 1), (2, 3, 1)")
    assert table.merge(older_changes, "lsn").rows_written == 0
    shutil.rmtree(table.location + "__sequences")
    assert table.merge(older_changes, "lsn").rows_written == 2


def test_pii_column_cannot_be_a_sequence(spark, table_of):
    table = table_of("columns: {id: int, born: {type: date, pii: true}}\nprimary_key: id")
    with pytest.raises(ContractError, match='pii column "born"'):
        table.merge(spark.range(1), "born")


@pytest.mark.slow
def test_sequences_expire_after_the_retention_unless_a_change_is_pending(spark, table_of, merge_records, monkeypatch):
    table = table_of(WITH_STORED_SEQUENCE + "\nproperties: {enforcer.sequenceRetentionDays: 4}")
    merge_records(table, {"id": 2, "qty": -1, "lsn": 1}, on_violation="quarantine")
    merge_records(table, {"id": 1, "lsn": 3, "op": "D"}, {"id": 2, "lsn": 3, "op": "D"})
    real_time = time.time

    def merge_after(days, *records):
        monkeypatch.setattr(
            "enforcer.writing.sequences.time", type("Clock", (), {"time": lambda: real_time() + days * 86_400})
        )
        return merge_records(table, *records)

    merge_after(6, {"id": 3, "lsn": 1, "op": "D"})
    assert accounted(table.replay(fix_quantity)) == (0, 0, 1, 0)
    merge_after(8, {"id": 4, "lsn": 1, "op": "D"})
    entries = spark.read.format("delta").load(table.location + "__sequences")
    assert entries.select("key_hash").distinct().count() == 4  # the replaced segment is kept for a RESTORE
    merge_after(8, *({"id": key, "qty": 0, "note": "late", "lsn": 0} for key in (1, 3, 4)))
    assert stored(table, "id") == [(1,)]


@pytest.mark.slow
def test_sequences_of_a_merge_that_never_committed_do_not_count(lake_of, merge_records):
    text = "name: t\n" + WITH_STORED_SEQUENCE
    table = lake_of(text).table("t")
    merge_records(table, {"id": 1, "qty": 1, "lsn": 1})
    changes = [{"id": 1, "lsn": 9, "op": "D"}, {"id": 2, "lsn": 9, "op": "D"}, {"id": 3, "qty": -1, "lsn": 1}]
    with pytest.raises(Crash):
        merge_records(
            lake_of(text, progress=once("quarantined", crash)).table("t"), *changes, on_violation="quarantine"
        )
    assert Path(table.location + "__sequences").exists()
    merge_records(table, {"id": 1, "qty": 2, "lsn": 2}, {"id": 2, "qty": 2, "lsn": 2})
    assert stored(table, "id", "qty") == [(1, 2), (2, 2)]


@pytest.mark.slow
@pytest.mark.classic
def test_concurrent_delete_of_an_absent_key_is_a_conflict(lake_of, merge_records):
    text = "name: t\n" + WITH_STORED_SEQUENCE
    other = lake_of(text).table("t")
    merge_records(other, {"id": 9, "lsn": 1})
    delete = once("committing", lambda: merge_records(other, {"id": 1, "lsn": 3, "op": "D"}))
    assert accounted(merge_records(lake_of(text, progress=delete).table("t"), {"id": 1, "lsn": 2})) == (0, 0, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("crashes", [False, True])
def test_replay_applies_modes_in_the_order_in_which_they_came(spark, lake_of, crashes):
    text = "name: t\n" + WITHOUT_STORED_SEQUENCE
    table = lake_of(text).table("t")
    table.append(values(spark, "id, qty, note", "(1, -1, 'appended')"), "quarantine")
    table.merge(values(spark, "id, qty", "(1, -2)"), on_violation="quarantine")
    if crashes:
        with pytest.raises(Crash):
            lake_of(text, progress=once("committed", crash)).table("t").replay(fix_quantity)
    table.replay(fix_quantity)
    assert (stored(table), waiting(table)) == ([(1, 2, "appended")], [])


@pytest.mark.slow
def test_delete_in_a_merge_discards_the_earlier_rows_of_its_key(spark, table_of):
    table = table_of(WITH_STORED_SEQUENCE)
    table.append(values(spark, "id, qty, lsn", "(1, -1, 2), (2, -2, 4), (3, -3, 1)"), "quarantine")
    assert table.merge(values(spark, "id, lsn", "(1, 3), (2, 3)"), "lsn", "true").rows_discarded == 1
    assert table.merge(values(spark, "id", "(3)"), delete_when="true").rows_discarded == 1
    assert waiting(table, "id") == [(2, "qty_min")]


@pytest.mark.slow
def test_row_that_a_late_change_results_in_is_validated(table_of, merge_records):
    table = table_of(
        "columns: {id: int, a: int, b: int, lsn: int}\nprimary_key: id\nchecks: [{name: ordered, expression: a <= b}]"
    )
    merge_records(table, {"id": 1, "lsn": 1, "a": 1, "b": 20}, {"id": 1, "lsn": 5, "a": 10})
    report = merge_records(table, {"id": 1, "lsn": 3, "a": 1, "b": 2}, on_violation="quarantine")
    assert (counts(report), stored(table), waiting(table, "a", "b")) == (
        {"ordered": 1},
        [(1, 10, 20, 5)],
        [(1, 2, "ordered")],
    )


@pytest.mark.slow
def test_order_outlasts_renamed_columns(spark, table_of):
    table_of(WITH_STORED_SEQUENCE).merge(values(spark, "id, qty, lsn", "(1, 0, 3), (2, 1, 3)"), "lsn", "qty = 0")
    columns = (
        "id: int, qty: int, remark: {type: string, renamed_from: note}, position: {type: bigint, renamed_from: lsn}"
    )
    table = table_of(f"columns: {{{columns}}}\nprimary_key: id")
    table.apply(allow_breaking=True)
    table.merge(values(spark, "id, qty, remark, position", "(1, 5, 'late', 2), (2, 5, 'late', 2)"), "position")
    assert stored(table) == [(2, 1, "late", 3)]


@pytest.mark.slow
def test_partial_changes_without_a_sequence_are_replayed_one_after_the_other(spark, table_of):
    table = table_of(WITHOUT_STORED_SEQUENCE)
    table.merge(values(spark, "id, qty, note", "(1, -1, 'x')"), on_violation="quarantine")
    table.merge(values(spark, "id, qty", "(1, -2)"), on_violation="quarantine")
    table.replay(fix_quantity)
    assert stored(table) == [(1, 2, "x")]
