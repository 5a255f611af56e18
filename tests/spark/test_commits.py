from concurrent.futures import ThreadPoolExecutor

import pytest

from enforcer import CommitConflict, ContractError, ContractViolation
from enforcer.storage.commands import Command
from enforcer.storage.jvm import table as jvm_table
from enforcer.storage.jvm.transaction import Transaction
from enforcer.writing import retries
from tests.support import counts, data_files, once, plain_append, refused, sql_name, stored, values, version

KEYED = "columns: {id: bigint, site: string}\nprimary_key: id\n"
FAMILY = (
    "name: p\ncolumns: {id: bigint}\nprimary_key: id\n---\nname: c\ncolumns: {id: {type: bigint, references: p.id}}"
)


def rival_commits(monkeypatch, rivals):
    """Lets a rival in between our last look at the table and each commit."""
    pending = list(rivals)

    def late(commit):
        def after_a_rival(*arguments, **options):
            if pending:
                pending.pop(0)()
            return commit(*arguments, **options)

        return after_a_rival

    monkeypatch.setattr(Transaction, "commit", late(Transaction.commit))
    monkeypatch.setattr(Command, "_run", late(Command._run))


def test_a_batch_id_lands_once(spark, table_of, first):
    table = table_of(KEYED)
    refused(table, "append", values(spark, "id", "(1), (1)"), batch_id="b'2")
    assert table.append(spark.range(2), batch_id="b'2").version == first
    assert table.append(spark.range(2, 4), batch_id="a").version == first + 1
    again = table.append("gone.csv", batch_id="b'2")
    assert (again.status, again.ok, again.version, again.rows_written, version(table)) == (
        "skipped",
        True,
        first,
        0,
        first + 1,
    )
    assert str(again) == f"""t: skipped; batch "b'2" was committed as version {first}"""
    with pytest.raises(ContractError, match="batch_id is empty"):
        table.append(spark.range(1), batch_id="")


def test_a_rival_with_the_same_batch_id(spark, table_of):
    rival = table_of(KEYED)
    table = table_of(KEYED, progress=once("committing", lambda: rival.append(spark.range(2), batch_id="x")))
    assert table.append(spark.range(2), batch_id="x").status == "skipped"
    assert len(stored(table)) == 2


@pytest.mark.staged
def test_the_same_files_commit_after_a_conflict(spark, table_of, monkeypatch):
    table = table_of(KEYED)
    table.append(spark.range(1))
    staged = []

    def rival():
        staged.extend(data_files(table))
        plain_append(spark.range(6, 7), table)

    rival_commits(monkeypatch, [rival])
    assert table.append(values(spark, "id", "(5), (7)"), batch_id="x").version == 2
    assert set(staged) <= set(data_files(table))
    assert stored(table, "id") == [(0,), (5,), (6,), (7,)]
    assert table.append(spark.range(1), batch_id="x").version == 2


def test_a_rival_takes_the_key_in_another_partition(spark, table_of, monkeypatch, first):
    table = table_of(KEYED + "partition_by: site")
    table.apply()
    rival_commits(monkeypatch, [lambda: plain_append(values(spark, "id, site", "(9L, 'west')"), table)])
    with pytest.raises(ContractViolation) as caught:
        table.append(values(spark, "id, site", "(9, 'east')"))
    assert (counts(caught.value.report), caught.value.report.version) == ({"t_primary_key": 1}, 1)
    assert stored(table) == [(9, "west")]
    assert first or not any("east" in path for path in data_files(table))  # Delta's commands leave theirs to VACUUM


def test_a_rival_adds_a_constraint(spark, table_of):
    def add():
        spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT small CHECK (id < 5)")

    table = table_of(KEYED, progress=once("committing", add))
    table.apply()
    with pytest.raises(ContractViolation) as caught:
        table.append(spark.range(7))
    assert counts(caught.value.report) == {"small": 2}
    assert not any(path.endswith(".parquet") for path in data_files(table))


def test_a_rival_creates_the_table(spark, table_of, first):
    rival = table_of(KEYED)
    table = table_of(KEYED, progress=once("committing", lambda: rival.append(spark.range(2))))
    assert table.append(spark.range(2, 4)).version == first + 1
    assert len(stored(table)) == 4


def test_a_parent_loses_its_row_before_the_commit(spark, lake_of):
    parent = lake_of(FAMILY).table("p")
    parent.append(spark.range(3))
    child = lake_of(
        FAMILY, progress=once("committing", lambda: spark.sql(f"DELETE FROM {sql_name(parent)} WHERE id = 1"))
    ).table("c")
    with pytest.raises(ContractViolation, match="id_references"):
        child.append(spark.range(2))
    assert stored(child) == []


def test_a_race_with_a_writer_outside_our_locks_is_reported(spark, lake_of, monkeypatch):
    lake = lake_of(FAMILY)
    lake.table("p").append(spark.range(3))
    rival_commits(monkeypatch, [lambda: spark.sql(f"DELETE FROM {sql_name(lake.table('p'))} WHERE id = 1")])
    with pytest.warns(UserWarning, match="another writer"):
        report = lake.table("c").append(spark.range(2))
    assert (report.status, report.ok, counts(report)) == ("committed", False, {"id_references": 1})


def test_optimize_replaces_the_files_that_an_overwrite_would_remove(spark, table_of, monkeypatch):
    table = table_of(KEYED)
    table.append(spark.range(0, 4, 1, 2))
    rival_commits(monkeypatch, [lambda: spark.sql(f"OPTIMIZE {sql_name(table)}")])
    table.overwrite(values(spark, "id, site", "(0, 'new')"), "id = 0")
    assert stored(table) == [(0, "new"), (1, None), (2, None), (3, None)]


@pytest.mark.staged
def test_a_commit_whose_answer_is_lost(spark, table_of, monkeypatch):
    table, commit = table_of(KEYED), Transaction.commit
    table.apply()

    def twice(transaction, *arguments, **options):
        commit(transaction, *arguments, **options)
        return commit(transaction, *arguments, **options)

    monkeypatch.setattr(Transaction, "commit", twice)
    assert table.append(spark.range(2)).version == 1
    assert len(stored(table)) == 2


def test_retries_run_out(spark, table_of, monkeypatch):
    table = table_of(KEYED)
    table.apply()
    monkeypatch.setattr(retries, "MAX_ATTEMPTS", 2)
    rival_commits(monkeypatch, [lambda n=n: plain_append(spark.range(n, n + 1), table) for n in (10, 11)])
    with pytest.raises(CommitConflict, match="Nothing was written"):
        table.append(values(spark, "id", "(0), (20)"))
    assert stored(table, "id") == [(10,), (11,)]


def test_threads_with_overlapping_keys(spark, table_of):
    table = table_of(KEYED)

    def write(start):
        try:
            return table.append(spark.range(start, start + 2)).rows_written
        except ContractViolation:
            return 0

    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(write, [0, 1, 10, 20]))
    assert sorted(written) == [0, 2, 2, 2]
    assert len(set(stored(table))) == len(stored(table)) == 6


def test_an_unknown_release_of_delta_takes_the_portable_path(spark, table_of, monkeypatch):
    monkeypatch.setattr(jvm_table, "_NEWEST_KNOWN", (3, 2))
    monkeypatch.setattr(Transaction, "__init__", lambda *_: pytest.fail("Delta's classes were used"))
    table = table_of(KEYED)
    table.append(spark.range(2))
    assert counts(refused(table, "append", spark.range(1, 3))) == {"t_primary_key": 1}


@pytest.mark.slow
def test_a_merge_gives_way_to_optimize_and_to_a_rival_s_row(spark, table_of, monkeypatch):
    table = table_of(KEYED)
    table.append(spark.range(0, 4, 1, 2))
    rival_commits(
        monkeypatch, [lambda: spark.sql(f"OPTIMIZE {sql_name(table)}"), lambda: plain_append(spark.range(7, 9), table)]
    )
    table.merge(values(spark, "id, site", "(0, 'new'), (7, 'gone')"), delete_when="site = 'gone'")
    assert stored(table) == [(0, "new"), (1, None), (2, None), (3, None), (8, None)]
