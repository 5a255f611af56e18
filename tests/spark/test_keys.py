from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer import ContractError, Enforcer
from enforcer.audit import keys, references
from tests.support import counts, plain_append, refused, sql_name, stored, values

BINS = """
name: bins
columns: {code: {type: bigint, unique: true}}
---
name: parts
columns: {bin: {type: int, references: bins.code}}
"""


def test_composite_primary_key(spark, table_of):
    table = table_of("columns: {cart: int, line: int}\nprimary_key: [cart, line]")
    report = refused(table, "append", values(spark, "cart, line", "(1, 1), (1, 2), (1, 2), (NULL, 3)"))
    assert counts(report) == {"cart_required": 1, "t_primary_key": 2}
    assert report.violations[1].samples == [{"cart": 1, "line": 2, "_remark": "twice in this batch"}]
    assert (report.violations[0].kind, report.violations[1].kind) == ("not_null", "unique")


def test_keys_with_a_null_never_collide(spark, table_of):
    table = table_of("columns: {a: int, b: int}\nunique: [[a, b]]")
    rows = values(spark, "a, b", "(NULL, NULL), (NULL, NULL), (1, NULL), (1, NULL)")
    assert table.append(rows).ok
    assert table.append(rows).ok


def test_against_stored_rows_counts_the_batch_s_rows(spark, table_of):
    table = table_of("columns: {id: int}\nprimary_key: id")
    table.append(values(spark, "id", "(1), (5)"))
    plain_append(values(spark, "id", "(5), (3), (3)"), table)
    report = refused(table, "append", values(spark, "id", "(2), (5), (6)"))
    assert counts(report) == {"t_primary_key": 1}
    assert report.violations[0].samples == [{"id": 5, "_remark": "already in the table"}]
    assert table.append(values(spark, "id", "(2), (4)")).ok  # what others broke is not this batch's fault


@pytest.mark.parametrize(
    ("type_", "first", "same"),
    [
        ("double", "0.0D", "-0.0D"),
        ("double", "double('nan')", "double('nan')"),
        ("string", "repeat('~', 40)", "repeat('~', 40)"),
        ("string", "repeat('😀', 40)", "repeat('😀', 40)"),
        ("timestamp", "TIMESTAMP '2031-01-01 00:00:00.000999'", "TIMESTAMP '2031-01-01 00:00:00.000999'"),
        ("date", "DATE '2031-01-01'", "DATE '2031-01-01'"),
        ("decimal(38,2)", "123456789012345678901234.56", "123456789012345678901234.56"),
        ("binary", "X'00'", "X'00'"),
    ],
)
def test_keys_of_every_type(spark, table_of, type_, first, same):
    table = table_of(f"columns: {{k: '{type_}'}}\nprimary_key: k")
    table.append(values(spark, "k", f"({first})"))
    assert counts(refused(table, "append", values(spark, "k", f"({same})"))) == {"t_primary_key": 1}


def test_keys_on_partition_and_nested_columns(spark, table_of):
    table = table_of("columns: {site: string, ref: 'struct<n:int>'}\nprimary_key: [site, ref.n]\npartition_by: site")
    table.append(values(spark, "site, ref", "('a', named_struct('n', 1)), ('b', named_struct('n', 2))"))
    rows = values(spark, "site, ref", "('a', named_struct('n', 2)), ('b', named_struct('n', 2)), ('c', NULL)")
    assert counts(refused(table, "append", rows)) == {"ref_required": 1, "t_primary_key": 1}


def test_a_table_of_many_files(spark, table_of):
    table = table_of("columns: {id: bigint, p: bigint}\nprimary_key: id\npartition_by: p")
    table.append(spark.range(120).selectExpr("id * 2 AS id", "id % 60 AS p"))
    assert counts(refused(table, "append", spark.range(100, 104))) == {"t_primary_key": 2}
    assert table.append(spark.range(1000, 1002)).ok


@pytest.mark.parametrize("key", ["id", "id * 1000003", "md5(string(id))"], ids=["dense", "sparse", "text"])
def test_large_batches_are_screened_exactly(spark, table_of, monkeypatch, key):
    monkeypatch.setattr(keys, "_SCREEN_FROM_ROWS", 100)
    monkeypatch.setattr(keys, "BROADCAST_ROWS", 100)
    table = table_of(f"columns: {{k: {'string' if 'md5' in key else 'bigint'}}}\nprimary_key: k")
    assert table.append(spark.range(-2000, 0).selectExpr(f"{key} AS k")).ok
    batch = spark.range(-3, 2000).union(values(spark, "id", "(63L), (64L), (64L)")).selectExpr(f"{key} AS k")
    for limit, value in (("_MOST_SUSPECTS", 1000), ("_MOST_LISTED", 0), ("_MOST_SUSPECTS", 1)):
        monkeypatch.setattr(keys, limit, value)
        assert counts(refused(table, "append", batch)) == {"t_primary_key": 3 + 2 + 3}


@settings(max_examples=10)
@given(
    st.lists(st.integers(-70, 70) | st.integers(62, 65), min_size=1, max_size=30),
    st.sampled_from([0, 71 - 2**63, 2**63 - 71]),
)
def test_the_screen_of_dense_keys_misses_no_repeat(spark, numbers, offset):
    numbers = [number + offset for number in numbers]
    frame = values(spark, "_enforcer_key0", ", ".join(f"({number}L)" for number in numbers))
    suspects = {number for (number,) in keys._dense_screen(frame)[1].collect()}
    copies = Counter(numbers)
    repeated = {number for number in copies if copies[number] > 1}
    assert repeated <= suspects <= set(numbers)
    assert suspects == repeated or max(copies.values()) > 2


def test_a_null_in_the_parent_hides_nothing(spark, lake_of):
    lake = lake_of(BINS)
    lake.table("bins").append(values(spark, "code", "(1), (NULL)"))
    report = refused(lake.table("parts"), "append", values(spark, "bin", "(1), (2), (2), (NULL)"))
    assert counts(report) == {"bin_references": 2}
    assert report.violations[0].samples == [{"bin": 2, "_remark": "not in bins"}]
    assert lake.table("parts").append(values(spark, "bin", "(1), (NULL)")).ok


@pytest.mark.parametrize("children", [5, 50])
def test_references_to_a_parent_too_large_to_broadcast(spark, lake_of, monkeypatch, children):
    monkeypatch.setattr(references, "BROADCAST_ROWS", 10)
    lake = lake_of(BINS)
    lake.table("bins").append(spark.range(0, 200, 2).toDF("code"))
    report = refused(lake.table("parts"), "append", spark.range(children).selectExpr("int(id) AS bin"))
    assert counts(report) == {"bin_references": children // 2}


def test_a_parent_that_has_no_table_yet(spark, lake_of):
    report = refused(lake_of(BINS).table("parts"), "append", values(spark, "bin", "(1), (NULL)"))
    assert report.violations[0].samples == [{"bin": 1, "_remark": "bins has no table yet"}]


def test_a_parent_without_a_contract(spark, table_of, tmp_path):
    table = table_of("columns: {bin: {type: int, references: bins.code}}")
    with pytest.raises(ContractError, match=r"contracts.yaml:2: .*no contract, and there is no table"):
        table.append(values(spark, "bin", "(1)"))
    values(spark, "CODE", "(1)").write.format("delta").save(str(tmp_path / "lake/bins"))
    assert counts(refused(table, "append", values(spark, "bin", "(1), (2)"))) == {"bin_references": 1}


def test_composite_self_reference(spark, table_of):
    table = table_of(
        """
        columns: {org: string, id: int, boss: int}
        primary_key: [org, id]
        foreign_keys: [{columns: [org, boss], references: t}]
        """
    )
    assert table.append(values(spark, "org, id, boss", "('a', 2, 1), ('a', 1, NULL), ('a', 3, 3)")).ok
    report = refused(table, "append", values(spark, "org, id, boss", "('a', 4, 2), ('a', 5, 4), ('b', 1, 2)"))
    assert counts(report) == {"org_boss_references": 1}


def test_warnings_do_not_stop_a_write(spark, table_of):
    table = table_of(
        """
        columns: {id: int, boss: int}
        unique: [{columns: [id], severity: warn}]
        foreign_keys: [{columns: [boss], references: t, to: [id], severity: warn}]
        checks: [{name: small, expression: id < 2, severity: warn}]
        """
    )
    rows = values(spark, "id, boss", "(1, 9), (1, 1), (2, 1)")
    checked, written = table.check(rows), table.append(rows)
    assert (written.ok, written.rows_written) == (True, 3)
    assert counts(checked) == counts(written) == {"small": 1, "id_unique": 2, "boss_references": 1}


def test_a_deleted_row_frees_its_key(spark, table_of):
    table = table_of("columns: {id: bigint}\nprimary_key: id\nproperties: {delta.enableDeletionVectors: true}")
    table.append(spark.range(0, 9, 1, 1))
    spark.sql(f"DELETE FROM {sql_name(table)} WHERE id = 4")
    assert counts(refused(table, "append", spark.range(4, 6))) == {"t_primary_key": 1}


cell = st.none() | st.integers(0, 3)


@pytest.mark.long
@settings(max_examples=6)
@given(st.lists(st.lists(st.tuples(st.integers(0, 9), cell, cell), min_size=1, max_size=4), min_size=3, max_size=3))
def test_verdicts_match_a_model(spark, tmp_path_factory, batches):
    folder = tmp_path_factory.mktemp("model")
    (folder / "t.yaml").write_text(
        "name: t\ncolumns: {id: int, a: int, b: {type: int, references: t.id}}\nprimary_key: id\nunique: [[a, b]]"
    )
    table, held = Enforcer(spark, folder / "t.yaml", folder).table("t"), []
    for batch in batches:
        ids, pairs = Counter(row[0] for row in held + batch), Counter(row[1:] for row in held + batch)
        expected = +Counter(
            t_primary_key=sum(ids[id_] > 1 for id_, _, _ in batch),
            a_b_unique=sum(None not in (a, b) and pairs[a, b] > 1 for _, a, b in batch),
            b_references=sum(b is not None and b not in ids for _, _, b in batch),
        )
        rows = values(spark, "id, a, b", str(batch)[1:-1].replace("None", "NULL"))
        assert counts(refused(table, "append", rows) if expected else table.append(rows)) == expected
        held += [] if expected else batch
    assert stored(table) == sorted(held, key=repr)
