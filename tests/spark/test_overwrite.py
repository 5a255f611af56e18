import pytest

from enforcer import ContractError, ContractViolation, SourceError
from tests.support import accounted, counts, once, plain_append, refused, setting, stored, values, version, waiting

DAYS = "columns: {id: int, day: int, qty: {type: int, min: 0}}\nprimary_key: id\n"
FAMILY = (
    "name: p\ncolumns: {id: int, day: int}\nprimary_key: id\n---\nname: c\ncolumns: {id: {type: int, references: p.id}}"
)


def days(spark, rows):
    return values(spark, "id, day, qty", rows)


def test_the_whole_table(spark, table_of):
    table = table_of(DAYS + "partition_by: day")
    table.overwrite(days(spark, "(1, 1, 1), (2, 2, 2)"))
    assert counts(refused(table, "overwrite", days(spark, "(1, 1, -1), (1, 1, 1)"))) == {
        "qty_min": 1,
        "t_primary_key": 2,
    }
    with pytest.raises(SourceError, match="allow_empty"):
        table.overwrite(days(spark, "(1, 1, 1)").limit(0))
    with setting(spark, "spark.sql.sources.partitionOverwriteMode", "dynamic"):
        assert table.overwrite(days(spark, "(2, 1, 5)"), partitions="all").rows_written == 1
    assert stored(table) == [(2, 1, 5)]
    with pytest.raises(Exception, match="qty_min"):
        plain_append(days(spark, "(3, 1, -1)"), table)
    assert table.overwrite(days(spark, "(1, 1, 1)").limit(0), allow_empty=True).ok
    assert stored(table) == []


@pytest.mark.parametrize("layout", ["partition_by: day", ""], ids=["partition", "other column"])
def test_a_backfill_can_be_rerun(spark, table_of, layout):
    table = table_of(DAYS + layout)
    table.append(days(spark, "(1, 1, 1), (2, 2, 2), (3, NULL, 3)").coalesce(1))
    for _ in range(2):
        assert table.overwrite(days(spark, "(2, 2, 7), (4, 2, 7)"), where="day = 2").rows_written == 2
    assert stored(table) == [(1, 1, 1), (2, 2, 7), (3, None, 3), (4, 2, 7)]
    report = refused(table, "overwrite", days(spark, "(1, 2, 1), (3, 2, 1), (5, 1, 1), (6, NULL, 1)"), where="day = 2")
    assert counts(report) == {"t_overwrite_where": 2, "t_primary_key": 2}


def test_the_change_feed_shows_an_overwrite(spark, table_of):
    table = table_of(DAYS + "properties: {delta.enableChangeDataFeed: true}")
    table.append(days(spark, "(1, 1, 1), (2, 2, 2)").coalesce(1))
    number = table.overwrite(days(spark, "(3, 2, 3)"), where="day = 2").version
    changes = spark.read.format("delta").options(readChangeFeed=True, startingVersion=number).load(table.location)
    assert sorted(changes.select("id", "_change_type").collect()) == [(2, "delete"), (3, "insert")]
    assert stored(table, "id") == [(1,), (3,)]


def test_a_key_that_a_child_refers_to_stays(spark, lake_of):
    lake = lake_of(FAMILY)
    parent = lake.table("p")
    parent.append(values(spark, "id, day", "(1, 1), (2, 2), (3, 2)"))
    lake.table("c").append(values(spark, "id", "(1), (2), (2)"))
    for where in (None, "day = 2"):
        report = refused(parent, "overwrite", values(spark, "id, day", "(3, 2)"), where, on_violation="quarantine")
        assert counts(report) == {"c.id_references": 2 if where else 3}
    assert report.violations[0].samples == [{"id": 2, "_remark": "c refers to it"}]
    assert parent.overwrite(values(spark, "id, day", "(2, 2)"), "day = 2").ok


@pytest.mark.parametrize(("where", "left"), [(None, [2]), ("day = 2", [1, 2, 8])])
def test_rows_that_a_rival_adds_meanwhile_are_replaced_too(spark, table_of, where, left):
    table = table_of(DAYS)
    table.append(days(spark, "(1, 1, 1)"))
    raced = table_of(
        DAYS, progress=once("committing", lambda: plain_append(days(spark, "(8, 1, 1), (9, 2, 1)"), table))
    )
    raced.overwrite(days(spark, "(2, 2, 2)"), where)
    assert stored(table, "id") == [(id_,) for id_ in left]


@pytest.mark.slow
def test_a_rerun_replaces_what_it_quarantined_and_replay_only_adds(spark, table_of):
    table = table_of(DAYS)
    table.append(days(spark, "(1, 1, 1)"))
    for replaced_count in range(2):
        report = table.overwrite(days(spark, "(2, 2, 2), (3, 2, -3)"), "day = 2", "quarantine")
        assert (accounted(report), report.rows_discarded) == ((1, 1, 0, replaced_count), replaced_count)
        table.replay()
    assert waiting(table, "id") == [(3, "qty_min")]
    assert (
        "every row is bad"
        in refused(table, "overwrite", days(spark, "(2, 2, -2)"), "day = 2", "quarantine", allow_empty=True).reason
    )
    table.replay(lambda rows: rows.withColumn("qty", -rows.qty))
    assert stored(table) == [(1, 1, 1), (2, 2, 2), (3, 2, 3)]


def test_a_rival_adds_a_row_that_refers_to_one_that_goes(spark, table_of):
    contract = "columns: {id: int, boss: {type: int, references: t.id}}\nprimary_key: id"
    table = table_of(contract)
    table.append(values(spark, "id, boss", "(1, NULL), (2, 2)"))
    raced = table_of(contract, progress=once("committing", lambda: table.append(values(spark, "id, boss", "(9, 1)"))))
    with pytest.raises(ContractViolation, match=r"t\.boss_references"):
        raced.overwrite(values(spark, "id, boss", "(2, 2)"), "id < 5")


@pytest.mark.parametrize("where", ["day =", "dya = 2", "day", "day = 2; DROP TABLE t", ""])
def test_a_faulty_predicate(spark, table_of, where):
    table = table_of(DAYS)
    for write in (lambda: table.overwrite(days(spark, "(1, 1, 1)"), where), lambda: table.delete(where)):
        with pytest.raises(ContractError, match="where cannot be used"):
            write()
    assert version(table) is None
