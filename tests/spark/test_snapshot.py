import pytest

from enforcer import ContractError, SourceError
from tests.support import accounted, counts, refused, values, waiting

TIERS = "columns: {id: int, tier: string, at: date}\nprimary_key: id\n"
BY_TIME = TIERS + "snapshot: {strategy: timestamp, updated_at: at}"


def tiers(spark, rows):
    return values(spark, "id, tier, month", rows).selectExpr(
        "id", "string(tier) AS tier", "make_date(2021, month, 1) AS at"
    )


def months(table):
    rows = table.read().selectExpr("id", "tier", "month(valid_from)", "month(valid_to)").collect()
    return sorted(map(tuple, rows), key=lambda row: (row[0], row[2]))


def versions(table, *more):
    return [
        tuple(row)
        for row in table.read()
        .orderBy("id", "valid_from")
        .selectExpr("id", "tier", "valid_to IS NULL", *more)
        .collect()
    ]


def test_timestamp_strategy(spark, table_of):
    table = table_of(BY_TIME)
    table.snapshot(tiers(spark, "(1, 'tin', 1), (3, 'gold', 3)"))
    assert accounted(table.snapshot(tiers(spark, "(1, 'gold', 2), (2, 'tin', 2), (3, 'gold', 3)"))) == (2, 0, 1, 0)
    assert counts(refused(table, "snapshot", tiers(spark, "(3, 'tin', 1), (4, 'a', 1), (4, 'b', 2)"))) == {
        "t_primary_key": 2,
        "t_late_row": 1,
    }
    report = table.snapshot(tiers(spark, "(3, 'tin', 1), (2, 'other', 2)"), "quarantine")
    assert (accounted(report), counts(report)) == ((0, 1, 1, 0), {"t_late_row": 1, "t_unseen_change": 1})
    assert months(table) == [(1, "tin", 1, 2), (1, "gold", 2, None), (2, "tin", 2, None), (3, "gold", 3, None)]


def test_check_strategy_compares_nulls_and_only_the_named_columns(spark, table_of):
    table = table_of(TIERS + "snapshot: {strategy: check, check_cols: [tier]}")
    table.snapshot(tiers(spark, "(1, NULL, 1), (2, NULL, 1), (3, 'a', 1), (4, 'a', 1)"))
    assert accounted(table.snapshot(tiers(spark, "(1, NULL, 2), (2, 'a', 2), (3, NULL, 2)"))) == (2, 0, 1, 0)
    assert versions(table) == [
        (1, None, True),
        (2, None, False),
        (2, "a", True),
        (3, "a", False),
        (3, None, True),
        (4, "a", True),
    ]
    first, second = table.read().where("id = 2").orderBy("valid_from").collect()
    assert first.valid_to == second.valid_from


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hard_deletes", "history"),
    [
        ("invalidate", [(2, "b", False), (2, "b", True)]),
        ("new_record", [(2, "b", False), (2, "b", False), (2, "b", True)]),
    ],
)
def test_hard_deletes(spark, table_of, hard_deletes, history):
    table = table_of(TIERS + f"snapshot: {{strategy: check, hard_deletes: {hard_deletes}}}")
    both, first = tiers(spark, "(1, 'a', 1), (2, 'b', 1)"), tiers(spark, "(1, 'a', 1)")
    table.snapshot(both)
    assert [table.snapshot(first).rows_deleted for _ in range(2)] == [1, 0]
    table.snapshot(both)
    assert versions(table) == [(1, "a", True), *history]
    if hard_deletes == "new_record":
        assert [row[-1] for row in versions(table, "is_deleted")] == [False, False, True, False]
    with pytest.raises(SourceError, match="allow_empty"):
        table.snapshot(first.limit(0))


@pytest.mark.slow
def test_a_quarantined_row_is_not_a_deleted_one(spark, table_of):
    table = table_of(
        "columns: {id: int, tier: {type: string, min_length: 1}, at: date}\nprimary_key: id\nsnapshot: {strategy: check, hard_deletes: invalidate}"
    )
    table.snapshot(tiers(spark, "(1, 'a', 1), (2, 'b', 1)"))
    assert accounted(table.snapshot(tiers(spark, "(1, 'a', 1), (2, '', 1)"), "quarantine")) == (0, 1, 1, 0)
    assert (
        "no readable key"
        in refused(table, "snapshot", tiers(spark, "(1, 'a', 1), (NULL, 'b', 1)"), "quarantine").reason
    )
    table.replay(lambda rows: rows.replace("", "c"))
    assert (versions(table), waiting(table)) == ([(1, "a", True), (2, "b", False), (2, "c", True)], [])


@pytest.mark.slow
def test_keys_and_references_concern_current_rows(spark, lake_of):
    lake = lake_of(
        """
        name: t
        columns: {id: int, tier: {type: string, unique: true}, at: date}
        primary_key: id
        snapshot: {strategy: check, hard_deletes: new_record}
        ---
        name: c
        columns: {id: {type: int, references: t.id}}
        """
    )
    table, child = lake.table("t"), lake.table("c")
    table.snapshot(tiers(spark, "(1, 'a', 1), (2, 'b', 1)"))
    table.snapshot(tiers(spark, "(1, 'b', 1), (3, 'a', 1)"))
    assert counts(refused(child, "append", values(spark, "id", "(1), (2)"))) == {"id_references": 1}
    child.append(values(spark, "id", "(1)"))
    assert counts(refused(table, "snapshot", tiers(spark, "(3, 'a', 1)"))) == {"c.id_references": 1}
    assert counts(refused(table, "snapshot", tiers(spark, "(1, 'a', 1), (3, 'a', 1)"))) == {"tier_unique": 1}
    assert table.snapshot(tiers(spark, "(1, 'c', 1)")).ok
    assert table.delete(values(spark, "id", "(2)")).rows_deleted == 2


def test_modes_that_do_not_suit_the_table(spark, table_of):
    with pytest.raises(ContractError, match="keeps no history"):
        table_of(TIERS).snapshot(tiers(spark, "(1, 'a', 1)"))
    with pytest.raises(ContractError, match="written with snapshot"):
        table_of(BY_TIME).merge(tiers(spark, "(1, 'a', 1)"))
    with pytest.raises(SourceError, match='sets "valid_to" itself'):
        table_of(BY_TIME).snapshot(tiers(spark, "(1, 'a', 1)").selectExpr("*", "now() AS valid_to"))
