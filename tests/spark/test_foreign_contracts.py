"""The rules of other formats, run on Spark."""

import pytest

from tests.support import counts, values

pytestmark = pytest.mark.slow
DBT = """
models:
  - name: shops
    columns: [{name: id, data_type: int}, {name: open, data_type: boolean}]
  - name: t
    data_tests:
      - dbt_utils.mutually_exclusive_ranges: {name: ranges, lower_bound_column: low, upper_bound_column: high}
      - dbt_utils.equal_rowcount: {name: as_many, compare_model: ref('shops')}
      - dbt_utils.fewer_rows_than: {name: fewer, compare_model: ref('shops')}
      - dbt_utils.unique_combination_of_columns: {name: pairs, combination_of_columns: [shop, note]}
      - dbt_utils.equality: {name: same, compare_model: ref('shops'), compare_columns: [id]}
    columns:
      - name: id
        data_tests:
          - dbt_utils.sequential_values: {name: gapless}
          - dbt_utils.cardinality_equality: {name: same_counts, to: ref('shops'), field: id}
      - name: shop
        data_tests:
          - dbt_utils.relationships_where: {name: open_shop, to: ref('shops'), field: id, to_condition: open}
          - dbt_utils.not_constant: {name: varies}
      - name: note
        data_tests: [{dbt_utils.not_null_proportion: {name: noted, at_least: 0.5}}]
      - name: low
      - name: high
"""
ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: t
version: 1.0.0
schema:
  - name: t
    quality:
      - {name: enough, metric: rowCount, mustBeGreaterThan: 2}
      - {name: typical, type: sql, query: "SELECT avg(qty) FROM {object}", mustBeBetween: [1, 5]}
    properties:
      - name: qty
        logicalType: integer
        logicalTypeOptions: {multipleOf: 2}
        quality: [{name: mostly, metric: nullValues, unit: percent, mustBeLessThan: 30}]
"""


def test_dbt_s_tests_of_many_rows(spark, lake_of):
    lake, columns = lake_of(DBT), "id, shop, note, low, high"
    lake.table("shops").append(values(spark, "id, open", "(1, true), (2, true), (3, false)"))
    good = lake.table("t").check(values(spark, columns, "(1, 1, 'a', 0, 1), (2, 2, 'a', 1, 2), (3, 1, NULL, 5, 6)"))
    assert (set(counts(good)), good.unenforced) == ({"fewer"}, [])
    bad = lake.table("t").check(values(spark, columns, "(1, 3, string(NULL), 0, 2), (4, 3, NULL, 1, 3)"))
    assert set(counts(bad)) == {
        "ranges",
        "as_many",
        "pairs_with_nulls",
        "same",
        "gapless",
        "same_counts",
        "open_shop",
        "varies",
        "noted",
    }


def test_odcs_quality_rules(spark, lake_of):
    table = lake_of(ODCS).table("t")
    assert table.check(values(spark, "qty", "(2), (2), (4)")).ok
    assert len(counts(table.check(values(spark, "qty", "(9), (NULL)")))) == 4
