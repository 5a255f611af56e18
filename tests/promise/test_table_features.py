"""The five promises, on tables with Delta's optional features."""

import pytest

from enforcer import ContractViolation
from tests.support import accounted, counts, once, refused, sql_name, stored, values, waiting

pytestmark = pytest.mark.slow
ITEMS = """
types: cast
columns: {id: int, qty: {type: int, min: 0}, parent: {type: int, references: t.id}, note: string}
primary_key: id
"""
FEATURES = {
    "mapping": "properties: {delta.columnMapping.mode: id}",
    "vectors": "properties: {delta.enableDeletionVectors: true}",
    "feed": "properties: {delta.enableChangeDataFeed: true}",
    "tracking": "properties: {delta.enableDeletionVectors: true, delta.enableChangeDataFeed: true, delta.enableRowTracking: true}",
    "untracked": "properties: {delta.enableDeletionVectors: true, delta.feature.rowTracking: supported}",
    "clustering": "cluster_by: [id]",
    "generated": "",
    "identity": "",
}
_IN_CI = ("mapping", "tracking", "identity")


def create_with_computed_columns(spark, table, identity):
    from delta.tables import DeltaTable, IdentityGenerator

    builder = DeltaTable.create(spark).location(table.location).addColumn("id", "INT").addColumn("qty", "INT")
    builder = builder.addColumn("twice", "INT", generatedAlwaysAs="qty * 2")
    (builder.addColumn("number", "BIGINT", generatedAlwaysAs=IdentityGenerator()) if identity else builder).execute()
    table.apply()


@pytest.mark.parametrize(
    "feature", [each if each in _IN_CI else pytest.param(each, marks=pytest.mark.long) for each in FEATURES]
)
def test_every_promise(spark, table_of, feature):
    def items(rows):
        return values(spark, "id, qty, parent", rows).coalesce(1)

    contract = ITEMS + FEATURES[feature]
    table = table_of(contract)
    if not FEATURES[feature]:
        create_with_computed_columns(spark, table, feature == "identity")

    # Each row is accounted for once, and no value is rounded.
    first = items("(1, 1, 1), (2, 2, 1), (3, -3, 1), (6, 6.5, 1)")
    assert accounted(table.append(first, "quarantine", "first")) == (2, 2, 0, 0)
    assert table.append(first, "quarantine", "first").status == "skipped"
    assert waiting(table, "id", "_enforcer_original") == [(3, {}, "qty_min"), (6, {"qty": "6.5"}, "qty_type")]

    # No commit breaks a key, even if a rival takes it after the audit.
    late = table_of(contract, progress=once("committing", lambda: table.append(items("(4, 4, 2)"))))
    with pytest.raises(ContractViolation, match="t_primary_key"):
        late.append(items("(4, 0, 2)"))
    late = table_of(contract, progress=once("committing", lambda: table.append(items("(7, 7, 2)"))))
    late.append(items("(8, 8, 2)"))

    # A refusal changes nothing, and names every rule that `explain` does.
    found = counts(refused(table, "append", items("(2, 0, 1), (9, -1, 0), (NULL, 0, 1)")))
    assert found == {"id_required": 1, "qty_min": 1, "t_primary_key": 1, "parent_references": 1}
    assert all(rule in table.explain() for rule in found)
    assert counts(refused(table, "delete", "id = 2")) == {"t.parent_references": 3}

    table.merge(items("(2, 20, 1), (5, 5, 1), (7, -1, 1)"), delete_when="qty < 0")
    assert table.delete("id = 8").rows_deleted == 1
    table.overwrite(items("(4, 40, 2)"), "id = 4")
    table.append(items("(7, 70, 1)"))  # a deleted row's key is free, though its file may still hold it
    assert stored(table, "id", "qty") == [(1, 1), (2, 20), (4, 40), (5, 5), (7, 70)]
    if not FEATURES[feature]:
        numbers = "number" if feature == "identity" else "id"
        assert spark.sql(f"SELECT count(DISTINCT {numbers}), sum(twice) FROM {sql_name(table)}").first() == (5, 272)


def changes(spark, table, version, *columns):
    feed = spark.sql(f"SELECT * FROM table_changes('{sql_name(table)}', {version}, {version})")
    return sorted(map(tuple, feed.select("_change_type", *columns).collect()))


def test_the_change_feed_and_the_history_tell_what_a_merge_did(spark, table_of):
    table = table_of("columns: {id: int, qty: int}\nprimary_key: id\n" + FEATURES["feed"])
    table.append(values(spark, "id, qty", "(1, 1), (2, 2), (3, 3)").coalesce(1))
    merged = table.merge(values(spark, "id, qty", "(2, 20), (3, -1), (4, 4), (5, -1)"), delete_when="qty < 0").version
    assert changes(spark, table, merged, "id", "qty") == [
        ("delete", 3, 3),
        ("insert", 4, 4),
        ("update_postimage", 2, 20),
        ("update_preimage", 2, 2),
    ]
    commit = spark.sql(f"DESCRIBE HISTORY {sql_name(table)}").first()
    rows = [commit.operationMetrics[f"numTargetRows{what}"] for what in ("Inserted", "Updated", "Deleted")]
    assert (commit.operation, rows) == ("MERGE", ["1", "1", "1"])
    assert changes(spark, table, table.delete(values(spark, "id", "(1)")).version, "id") == [("delete", 1)]


def test_a_merge_matches_the_fields_of_a_struct_by_name(spark, table_of):
    table = table_of('columns: {id: int, at: "array<struct<x:int,y:int>>"}\nprimary_key: id')
    rows = spark.sql("SELECT int(id) id, array(named_struct('y', 2, 'x', 1)) at FROM range(0, 2, 1, 1)")
    rows.write.format("delta").save(table.location)
    table.apply()
    table.merge(spark.sql("SELECT 1 id, array(named_struct('x', 3, 'y', 4)) at"))
    assert stored(table, "id", "at.x", "at.y") == [(0, [1], [2]), (1, [3], [4])]
