import uuid
from pathlib import Path

import pytest
from chispa import assert_df_equality

from enforcer import ContractError, ContractViolation, Enforcer
from enforcer.storage.launch import delta_coordinate
from tests.support import counts, plain_append, refused, sql_name, stored, values, version

CONTRACT = r"""
description: "It's ${here}; a \\ table"
columns:
  id: {type: bigint, description: The key.}
  code: {type: varchar(8), enum: ["chef's", 'a\b', "${x}", "a;b"]}
  ratio: {type: float, max: 0.1}
  at: {type: timestamp, min: 2020-01-01, check: hour(at) < 23 AND at <= now() + INTERVAL 1 DAY}
  items: "array<struct<sku:string>>"
  items[].sku: {required: true}
  site: string
primary_key: [id]
partition_by: [site]
"""
GOOD = {
    "id": "1L",
    "code": r"'chef\'s'",
    "ratio": "float(0.1)",
    "at": "TIMESTAMP '2021-01-01'",
    "items": "array(named_struct('sku', 'a'))",
    "site": "'east'",
}
BAD = [
    ("id", "bigint(NULL)", "NOT NULL"),
    ("code", "'chefs'", "code_enum"),
    ("ratio", "float('nan')", "ratio_max"),
    ("at", "TIMESTAMP '2021-01-01 23:30:00'", "at_check"),
    ("items", "array(named_struct('sku', string(NULL)))", "items_sku_required"),
]


def row(spark, **changed):
    return spark.range(1).selectExpr(*(f"{sql} AS {name}" for name, sql in (GOOD | changed).items()))


def assert_binds_plain_writers(spark, write):
    for column, sql, constraint in BAD:
        with pytest.raises(Exception, match=constraint):
            write(row(spark, **{column: sql}))
    write(row(spark, id="2L", code=r"'\u0024{x}'", ratio="float(NULL)", at="timestamp(NULL)"))


def test_the_first_write_creates_the_table_in_one_commit(spark, table_of, first):
    table = table_of(CONTRACT)
    report = table.append(row(spark))
    assert (report.status, report.version, report.rows_read, report.rows_written) == ("committed", first, 1, 1)
    assert_df_equality(table.read(), row(spark), ignore_nullable=True, ignore_metadata=True)
    detail = spark.sql(f"DESCRIBE DETAIL {sql_name(table)}").first()
    assert (detail.description, detail.partitionColumns) == ("It's ${here}; a \\ table", ["site"])
    assert table.read().schema["id"].metadata["comment"] == "The key."
    assert_binds_plain_writers(spark, lambda frame: plain_append(frame, table))


def test_the_printed_script_makes_the_same_table(spark, table_of):
    table = table_of(CONTRACT)
    for statement in str(table.ddl()).split(";")[:-1]:
        spark.sql(statement)
    assert table.append(row(spark)).ok
    assert table.apply().changes == []
    assert_binds_plain_writers(spark, lambda frame: plain_append(frame, table))


def test_by_catalog_name(spark, table_of, first):
    schema = f"s{uuid.uuid4().hex}"
    table = table_of(CONTRACT, warehouse=None, namespace=schema)
    assert table.append(row(spark)).version == first
    assert spark.catalog.getTable(f"{schema}.t").tableType == "MANAGED"
    assert_binds_plain_writers(spark, lambda frame: frame.writeTo(f"{schema}.t").append())
    with pytest.raises(ContractViolation, match="t_primary_key"):
        table.append(row(spark, id="2L"))
    assert table.append(row(spark, id="3L")).version == first + 2
    assert stored(table, "id") == [(1,), (2,), (3,)]
    spark.sql(f"DROP TABLE {schema}.t")
    assert table.append(row(spark)).version == first


def test_a_name_that_belongs_to_another_kind_of_table(spark, lake_of):
    name = f"t{uuid.uuid4().hex}"
    spark.sql(f"CREATE TABLE {name} (id BIGINT) USING parquet")
    with pytest.raises(ContractError, match="is not a Delta table"):
        lake_of(f"name: {name}\ncolumns: {{id: bigint}}", warehouse=None).table(name).append(spark.range(1))


def test_a_refused_first_write_leaves_nothing(spark, table_of):
    table = table_of(CONTRACT)
    assert counts(refused(table, "append", row(spark).union(row(spark)))) == {"t_primary_key": 2}
    assert not Path(table.location).exists()
    assert table.read().count() == 0


def test_an_empty_first_write_creates_the_table(spark, table_of, first):
    table = table_of(CONTRACT)
    assert table.append(spark.createDataFrame([], table.schema)).version == first
    assert table.append(row(spark)).version == first + 1


def test_clustering_and_properties(spark, table_of):
    table = table_of("columns: {id: bigint, b: int}\ncluster_by: [id]\nproperties: {delta.enableChangeDataFeed: true}")
    table.append(spark.range(2))
    detail = spark.sql(f"DESCRIBE DETAIL {sql_name(table)}").first()
    assert (detail.clusteringColumns, detail.properties["delta.enableChangeDataFeed"]) == (["id"], "true")


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ("properties: {delta.nonsense: 1}", "delta.nonsense"),
        (r"""checks: [{name: c, expression: "forall(tags, x -> x RLIKE '\\p{Nope}')"}]""", 'check "c" cannot be used'),
        ('checks: [{name: c, expression: "array_union(tags, array(id)) IS NULL OR tags < array(true)"}]', 'check "c"'),
    ],
)
def test_what_spark_cannot_use_is_never_installed(spark, table_of, more, complaint):
    table = table_of(f"columns: {{id: bigint, tags: array<string>}}\n{more}")
    with pytest.raises(ContractError, match=complaint):
        table.append(spark.range(1))
    assert version(table) is None


def test_a_field_of_each_element_makes_a_usable_check(spark, table_of):
    table = table_of(
        "columns: {items: 'array<struct<sku:string>>'}\nchecks: [size(array_compact(items.sku)) = size(items)]"
    )
    table.apply()
    plain_append(row(spark).select("items"), table)
    assert refused(table, "append", row(spark, items=BAD[-1][1]).select("items")).violations[0].rows == 1


def test_awkward_column_names(spark, table_of):
    table = table_of(
        """
        columns:
          unit cost: &required {type: int, required: true, min: 0}
          größe: *required
          "`a.b`": *required
          "`it's ``x```": *required
        unique: [[unit cost, a.b]]
        """
    )
    columns = "`unit cost`, `größe`, `a.b`, `it's ``x```"
    assert table.append(values(spark, columns, "(1, 1, 1, 1)")).ok
    report = refused(
        table, "append", values(spark, columns, "(NULL, 2, 2, 2), (3, NULL, 3, 3), (4, 4, NULL, 4), (1, 1, 1, -1)")
    )
    assert counts(report) == dict.fromkeys(
        ["unit_cost_required", "grosse_required", "a_b_required", "it_s_x_min", "unit_cost_a_b_unique"], 1
    )


def test_a_write_never_alters_the_table_and_apply_does(spark, table_of, first):
    table_of("version: 1.0\ncolumns: {id: int, qty: {type: int, max: 9}}").append(values(spark, "id, qty", "(1, -2)"))
    stricter = "version: 1.1\ncolumns: {id: {type: int, required: true}, qty: {type: int, min: 0}, note: string}"
    table = table_of(stricter)
    with pytest.raises(ContractError, match=r'(?s)column "note".*id_required.*qty_min.*enforcer apply t'):
        table.append(values(spark, "id, qty", "(2, 2)"))
    assert counts(refused(table, "apply")) == {"qty_min": 1}
    spark.sql(f"UPDATE {sql_name(table)} SET qty = 2")
    assert table.apply().changes == [
        'added the column "note"',
        "added the constraint id_required",
        "added the constraint qty_min",
        "dropped the constraint qty_max",
        "recorded version 1.1 of the contract",
    ]
    applied = version(table)
    assert (table.apply().status, version(table)) == ("checked", applied)
    assert first or applied == 2
    with pytest.raises(Exception, match="id_required"):
        plain_append(values(spark, "id, qty", "(int(NULL), 2)"), table)
    assert counts(refused(table, "append", values(spark, "id, qty", "(int(NULL), 20)"))) == {"id_required": 1}
    with pytest.raises(ContractError, match=r"under version 1.1 of its contract, and this job has 0.9"):
        table_of("version: 0.9\ncolumns: {id: int, qty: int}").append(values(spark, "id, qty", "(2, 2)"))


def test_a_warehouse_with_an_awkward_path(spark, contract_file, tmp_path):
    contract = contract_file(
        "name: t\ncolumns: {id: bigint, p: {type: string, max_length: 5}}\nprimary_key: id\npartition_by: p"
    )
    table = Enforcer(spark, contract, tmp_path / "a b%20+ü").table("t")
    table.append(values(spark, "id, p", "(1, 'x y%/')"))
    assert counts(refused(table, "append", values(spark, "id, p", "(1, 'a b%/')"))) == {"t_primary_key": 1}
    assert counts(refused(table, "append", values(spark, "id, p", "(2, 'a'), (3, 'too long')"))) == {"p_max_length": 1}
    assert stored(table) == [(1, "x y%/")]


@pytest.mark.parametrize(
    ("versions", "coordinate"),
    [
        (("4.3.0", "4.5.0"), "io.delta:delta-spark_4.3_2.13:4.5.0"),
        (("4.1.1", "4.2.0"), "io.delta:delta-spark_4.1_2.13:4.2.0"),
    ],
)
def test_maven_coordinate(versions, coordinate):
    assert delta_coordinate(*versions) == coordinate
