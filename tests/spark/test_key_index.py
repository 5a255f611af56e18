import shutil
from pathlib import Path

import pytest

from enforcer.storage import key_index
from enforcer.storage.jvm.table import JvmVersion
from tests.support import counts, plain_append, refused, setting, sql_name

pytestmark = pytest.mark.staged
CONTRACT = "columns: {id: bigint, ref: {type: string, unique: true}}\nprimary_key: id"


def rows(spark, *refs, start=None):
    start = refs[0] if start is None else start
    listed = ", ".join(f"({start + n}L, md5('{ref}'))" for n, ref in enumerate(refs))
    return spark.sql(f"SELECT * FROM VALUES {listed} AS given(id, ref)").coalesce(1)


def segments(table):
    return sorted(Path(table.location, key_index.FOLDER).glob("*/*.json"))


@pytest.fixture(autouse=True)
def small_tables_are_indexed(monkeypatch):
    monkeypatch.setattr(key_index, "WORTH_INDEXING_ROWS", 20_000)  # two files


@pytest.fixture
def indexed(spark, table_of):
    """Three files, of which the first two are indexed."""
    table = table_of(CONTRACT + "\nproperties: {delta.enableDeletionVectors: true}")
    for start in (10, 20, 30):
        table.append(rows(spark, start, start + 1, start + 2))
    assert len(segments(table)) == 1
    return table


def assert_knows(spark, table, *stored):
    batch = rows(spark, *stored, 999, start=5000)
    assert counts(refused(table, "append", batch)) == {"ref_unique": len(stored)}


@pytest.mark.slow
@pytest.mark.smoke
def test_only_files_that_may_collide_are_read(spark, indexed, monkeypatch):
    read, sizes = JvmVersion.read, []
    monkeypatch.setattr(
        JvmVersion, "read", lambda self, files, *more: sizes.append(len(files)) or read(self, files, *more)
    )
    assert (indexed.check(rows(spark, *range(40, 50))).ok, sizes) == (True, [1])
    sizes.clear()
    assert (counts(indexed.check(rows(spark, 21, *range(40, 50), start=40))), sizes) == ({"ref_unique": 1}, [2])
    assert counts(refused(indexed, "merge", rows(spark, 11, start=20))) == {"ref_unique": 1}
    assert indexed.merge(rows(spark, 11, 10, start=10)).ok  # a swap


def test_a_damaged_index_changes_no_verdict_and_is_replaced(spark, indexed):
    (listing,) = segments(indexed)
    folder = listing.with_suffix("")
    spark.read.parquet(str(folder)).where("hash > 0 AND file = 0").localCheckpoint().write.mode("overwrite").parquet(
        str(folder)
    )
    assert_knows(spark, indexed, 10, 11, 12, 20, 21, 22)
    for part in folder.glob("*.parquet"):
        part.write_bytes(b"garbage")
    assert_knows(spark, indexed, 10, 22)
    shutil.rmtree(folder)
    assert_knows(spark, indexed, 10, 22)
    listing.write_text('{"a": 1')
    indexed.append(rows(spark, *range(40, 50)))
    assert (len(segments(indexed)), listing.exists()) == (1, False)
    assert_knows(spark, indexed, 10, 22, 31, 40)


@pytest.mark.slow
def test_other_writers_change_no_verdict(spark, indexed):
    plain_append(rows(spark, 50), indexed)
    spark.sql(f"DELETE FROM {sql_name(indexed)} WHERE id IN (10, 20)")
    indexed.append(rows(spark, 60))
    spark.sql(f"RESTORE {sql_name(indexed)} VERSION AS OF 3")
    assert_knows(spark, indexed, 10, 20, 50)
    spark.sql(f"OPTIMIZE {sql_name(indexed)}")
    indexed.append(rows(spark, 70))
    assert_knows(spark, indexed, 11, 50, 70)
    indexed.append(rows(spark, *range(80, 90)))
    assert len(segments(indexed)) == 1


def test_personal_data_is_not_indexed_and_nothing_if_the_session_says_so(spark, table_of):
    table = table_of(CONTRACT.replace("unique: true", "unique: true, pii: true"))
    for start in (10, 20, 30):
        table.append(rows(spark, *range(start, start + 9)))
    with setting(spark, key_index.SETTING, "false"):
        table_of(CONTRACT).append(rows(spark, *range(40, 50)))
    assert segments(table) == []
