import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql.functions import udf

from enforcer import ContractError, ContractViolation, Enforcer
from enforcer.storage.commands import Command
from tests.support import accounted, counts, plain_append, refused, setting, sql_name, stored, values, version, waiting

USERS = "columns: {id: int, name: {type: string, unique: true}, seq: int}\nprimary_key: id\n"
FAMILY = """
name: p
columns: {id: int, code: {type: string, unique: true}}
primary_key: id
---
name: c
columns: {id: int, code: {type: string, references: p.code}}
primary_key: id
"""


def users(spark, rows):
    return values(spark, "id, name, seq", rows)


@pytest.mark.smoke
def test_upsert_and_swap_of_unique_values(spark, table_of):
    table = table_of(USERS)
    assert counts(refused(table, "merge", users(spark, "(7, 'a', 0), (7, 'b', 0)"))) == {"t_primary_key": 2}
    table.merge(users(spark, "(1, 'a', 0), (2, 'b', 0)"))
    report = table.merge(users(spark, "(1, 'b', 1), (2, 'a', 1), (3, 'c', 1)"), batch_id="x")
    assert (report.version, accounted(report)) == (version(table), (3, 0, 0, 0))
    assert counts(refused(table, "merge", users(spark, "(1, 'c', 2), (NULL, 'd', 2)"))) == {
        "id_required": 1,
        "name_unique": 1,
    }
    assert table.merge(users(spark, "(9, 'z', 9)"), batch_id="x").status == "skipped"
    assert stored(table) == [(1, "b", 1), (2, "a", 1), (3, "c", 1)]


def test_a_missing_column_keeps_its_value_and_is_judged_with_it(spark, table_of):
    table = table_of(
        "columns: {id: int, low: int, high: int}\nprimary_key: id\nchecks: [{name: order, expression: low < high}]"
    )
    table.merge(values(spark, "id, low, high", "(1, 1, 5)"))
    assert counts(refused(table, "merge", values(spark, "id, low", "(1, 6), (2, 6)"))) == {"order": 1}
    table.merge(values(spark, "id, low", "(1, 2), (2, 6)"))
    assert stored(table) == [(1, 2, 5), (2, 6, None)]


def test_a_json_field_that_is_absent_differs_from_null(spark, table_of, tmp_path):
    table = table_of(USERS)
    table.merge(users(spark, "(1, 'a', 0), (2, 'b', 0)"))
    (tmp_path / "a.jsonl").write_text('{"id": 1, "seq": 1}\n{"id": 2, "name": null}')
    table.merge(tmp_path / "a.jsonl")
    assert stored(table) == [(1, "a", 1), (2, None, 0)]


def test_a_change_feed_applies_in_one_commit(spark, table_of, first):
    table = table_of("columns: {id: int, name: {type: string, required: true}, seq: int}\nprimary_key: id")
    table.merge(users(spark, "(1, 'a', 5), (2, 'b', 5), (3, 'c', 5)"))
    feed = values(
        spark,
        "id, name, seq, op",
        "(1, 'x', 6, 'U'), (1, 'y', 7, 'U'), (1, 'y', 7, 'U'), (2, 'old', 4, 'U'), (3, NULL, 6, 'D'),"
        "(4, 'n', 1, 'I'), (4, NULL, 2, 'D'), (5, NULL, 1, 'D'), (5, 'back', 2, 'I')",
    )
    report = table.merge(feed, sequence_by="seq", delete_when="op = 'D'")
    assert (report.version, report.rows_read, accounted(report)) == (first + 1, 9, (2, 0, 5, 2))
    assert accounted(table.merge(feed, sequence_by="seq", delete_when="op = 'D'")) == (0, 0, 9, 0)
    assert stored(table) == [(1, "y", 7), (2, "b", 5), (5, "back", 2)]
    ties = users(spark, "(1, 'other', 7), (8, 'a', 1), (8, 'b', 1), (9, 'c', NULL)")
    assert counts(refused(table, "merge", ties, sequence_by="seq")) == {"seq_sequence": 1, "t_primary_key": 3}


def test_control_columns_from_csv(spark, table_of, tmp_path):
    table = table_of("columns: {id: int, qty: {type: int, required: true}}\nprimary_key: id")
    (tmp_path / "a.csv").write_text("id,qty,lsn,op\n1,1,9,U\n1,2,10,U\n2,n/a,3,D\n")
    assert accounted(table.merge(tmp_path / "a.csv", "lsn", "op = 'D'")) == (1, 0, 1, 1)
    assert stored(table) == [(1, 2)]


def test_text_that_does_not_convert_is_not_merged_as_null(spark, table_of):
    table = table_of("types: cast\ncolumns: {id: int, due: date}\nprimary_key: id")
    table.merge(values(spark, "id, due", "(1, '2031-01-01')"))
    table.merge(values(spark, "id, due", "(1, 'soon'), (2, '31/01/2031')"), on_violation="quarantine")
    assert waiting(table, "id", "_enforcer_original") == [
        (1, {"due": "soon"}, "due_type"),
        (2, {"due": "31/01/2031"}, "due_type"),
    ]
    assert str(stored(table)[0][1]) == "2031-01-01"


@pytest.mark.classic
def test_the_input_is_evaluated_once(spark, table_of):
    calls = spark.sparkContext.accumulator(0)

    def draw():
        calls.add(1)
        return random.getrandbits(30)

    table = table_of(USERS)
    table.apply()
    table.merge(spark.range(50).select(udf(draw, "int")().alias("id")))
    assert calls.value == len(set(stored(table))) == 50


@pytest.mark.slow
def test_identical_rows_of_an_at_least_once_feed(spark, table_of):
    table = table_of(USERS)
    assert accounted(table.append(users(spark, "(1, 'a', 0), (1, 'a', 0)"), duplicates="drop_identical")) == (
        1,
        0,
        1,
        0,
    )
    assert accounted(table.append(users(spark, "(1, 'a', 0), (2, 'b', 0)"), duplicates="drop_identical")) == (
        1,
        0,
        1,
        0,
    )
    assert counts(refused(table, "append", users(spark, "(1, 'z', 0)"), duplicates="drop_identical")) == {
        "t_primary_key": 1
    }
    assert accounted(table.merge(users(spark, "(2, 'c', 0), (2, 'c', 0)"), duplicates="drop_identical")) == (1, 0, 1, 0)


@pytest.mark.slow
def test_a_referenced_key_cannot_change_or_go(spark, lake_of):
    lake = lake_of(FAMILY)
    parent, child = lake.table("p"), lake.table("c")
    parent.merge(values(spark, "id, code", "(1, 'a'), (2, 'b'), (3, 'c')"))
    child.merge(values(spark, "id, code", "(1, 'a'), (2, 'a')"))
    assert counts(refused(child, "merge", values(spark, "id, code", "(1, 'z')"))) == {"code_references": 1}
    renamed = values(spark, "id, code", "(1, 'x'), (3, 'y')")
    assert counts(refused(parent, "merge", renamed)) == {"c.code_references": 2}
    assert counts(refused(parent, "delete", "id < 3")) == {"c.code_references": 2}
    assert counts(refused(parent, "delete", values(spark, "id", "(1)"))) == {"c.code_references": 2}
    assert accounted(parent.merge(renamed, on_violation="quarantine")) == (1, 1, 0, 0)
    assert parent.merge(values(spark, "id, code", "(1, 'b'), (2, 'a')")).ok  # the key only moves
    assert parent.delete("code = 'y'").rows_deleted == 1
    assert stored(parent) == [(1, "b"), (2, "a")]


def test_delete(spark, table_of):
    table = table_of("columns: {id: int, boss: {type: int, references: t.id}}\nprimary_key: id")
    assert table.delete("true").status == "skipped"
    table.append(values(spark, "id, boss", "(1, NULL), (2, 1), (3, 2), (4, 1), (5, 1)"))
    assert counts(refused(table, "delete", "id = 2")) == {"t.boss_references": 1}
    report = table.delete("id IN (2, 3)")
    assert str(report) == f"t: deleted 2 rows as version {version(table)}"
    assert table.delete(values(spark, "ID, other", "(4, 'x'), (4, 'y'), (9, 'z')")).rows_deleted == 1
    assert table.delete("boss > 5").rows_deleted == 0
    assert stored(table, "id") == [(1,), (5,)]


def test_what_a_merge_needs(spark, table_of):
    with pytest.raises(ContractError, match="primary key, and t has none"):
        table_of("columns: {id: int}").merge(spark.range(1))
    table = table_of(USERS)
    for options, complaint in [
        ({"sequence_by": "sq"}, 'Did you mean "seq"'),
        ({"delete_when": "seq >"}, "delete_when cannot be used"),
        ({"delete_when": "name"}, "true or false"),
        ({"on_violation": "ignore"}, "fail or quarantine"),
        ({"duplicates": "first"}, "drop_identical"),
    ]:
        with pytest.raises(ContractError, match=complaint):
            table.merge(users(spark, "(1, 'a', 0)"), **options)
    assert version(table) is None


@pytest.mark.slow
@pytest.mark.parametrize("write", ["merge", "append"])
def test_the_guard_stops_a_command_whose_audit_is_stale(spark, table_of, monkeypatch, write):
    with setting(spark, "spark.enforcer.writePath", "portable"):
        table = table_of(USERS)
        table.append(users(spark, "(1, 'a', 0)"))
        held = table.read().cache()  # a guard that read the cache would see nothing new
        held.count()
        guard, pending = Command._guard, [lambda: plain_append(users(spark, "(8, 'taken', 0)"), table)]

        def after_a_rival(command):
            sql = guard(command)
            while pending:
                pending.pop()()
            return sql

        monkeypatch.setattr(Command, "_guard", after_a_rival)
        with pytest.raises(ContractViolation, match="name_unique"):
            getattr(table, write)(users(spark, "(2, 'taken', 0)"))
        assert stored(table, "id") == [(1,), (8,)]
        assert getattr(table, write)(users(spark, "(2, 'free', 0)")).ok
        assert spark.sql(f"DESCRIBE HISTORY {sql_name(table)}").first().isBlindAppend is False
        held.unpersist()


@pytest.mark.slow
def test_merges_into_separate_partitions_all_land(spark, table_of):
    table = table_of("columns: {id: int, site: string}\nprimary_key: id\npartition_by: site")
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda row: table.merge(values(spark, "id, site", str(row))), [(1, "east"), (2, "west"), (3, "north")]
            )
        )
    assert stored(table, "id") == [(1,), (2,), (3,)]


@pytest.mark.long
@settings(max_examples=3)
@given(st.permutations(range(8)), st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=8, max_size=8))
def test_a_feed_in_any_order_ends_as_if_applied_one_by_one(spark, tmp_path_factory, order, changes):
    folder = tmp_path_factory.mktemp("feed")
    (folder / "t.yaml").write_text("name: t\ncolumns: {id: int, seq: int}\nprimary_key: id")
    table, expected = Enforcer(spark, folder / "t.yaml", folder).table("t"), {}
    for seq, (id_, deletes) in enumerate(changes):
        expected[id_] = None if deletes else seq
    for half in (range(4), range(4, 8)):
        rows = ", ".join(f"({changes[seq][0]}, {seq}, {changes[seq][1]})" for seq in order if seq in half)
        assert sum(accounted(table.merge(values(spark, "id, seq, gone", rows), "seq", "gone"))) == 4
    assert stored(table) == sorted((id_, seq) for id_, seq in expected.items() if seq is not None)


def test_both_zeros_are_one_key_to_delete(spark, table_of):
    table = table_of("columns: {id: double}\nprimary_key: id")
    table.append(values(spark, "id", "(0D), (1D)"))
    assert table.delete(values(spark, "id", "(0D), (double('-0.0'))")).rows_deleted == 1
    assert stored(table) == [(1.0,)]
