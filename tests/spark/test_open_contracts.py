"""Contracts that leave types and columns to the data, as many in dbt do."""

import pytest

from enforcer import ContractError
from tests.support import accounted, counts, plain_append, refused, stored, values, waiting

UNTYPED = """
models:
  - name: t
    columns:
      - name: id
        data_tests: [unique, not_null, {relationships: {to: ref('elsewhere'), field: id}}]
      - name: qty
        data_tests: [{dbt_utils.accepted_range: {min_value: 0}}, our_macro]
      - name: only_documented
"""


@pytest.mark.smoke
def test_a_column_without_a_type_takes_the_batch_s(spark, lake_of, tmp_path):
    table = lake_of(UNTYPED).table("t")
    with pytest.raises(ContractError, match="gives no type for id, qty, only_documented"):
        table.apply()
    (tmp_path / "a.csv").write_text("id,qty,zip\n1,2,01234\n2,-1,2\n")
    report = table.append(tmp_path / "a.csv", "quarantine")
    assert (accounted(report), stored(table), len(report.unenforced)) == ((1, 1, 0, 0), [(1, 2, "01234")], 2)
    assert all("contracts.yaml:" in rule for rule in report.unenforced)
    assert table.schema.simpleString() == "struct<id:bigint,qty:bigint,zip:string>"
    assert [row[0] for row in waiting(table, "id")] == [2]
    assert len(counts(refused(table, "append", values(spark, "id, qty, new", "(1, -1, 0)")))) == 3


def test_a_column_without_a_type_takes_the_stored_table_s(spark, lake_of):
    table = lake_of(UNTYPED).table("t")
    plain_append(values(spark, "qty, id, note", "(1.5, 'a', 'x')"), table)
    table.apply()
    table.append(values(spark, "id, qty", "('b', 2)"))
    assert [(id_, float(qty)) for id_, qty in stored(table, "id", "qty")] == [("a", 1.5), ("b", 2)]
    assert table.audit().ok


def test_a_delete_before_the_types_are_known(lake_of):
    assert lake_of(UNTYPED).table("t").delete("true").status == "skipped"


def test_nothing_declared_is_dropped_while_the_types_are_found(spark, table_of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "open_rules.py").write_text("def every_row(rows):\n    return rows")
    contract = "extra_columns: drop\ncolumns: {id: any, note: {type: any, max_length: 3}}\n"
    table = table_of(contract + "audits: [{validator: open_rules.every_row, where: id > 5}]", validators=["open_rules"])
    assert 'no column "note"' in table.append(spark.range(2)).unenforced[0]
    assert counts(refused(table, "append", spark.range(7))) == {"every_row": 1}
    with pytest.raises(ContractError, match=r'has no column "note"\. Give it a type'):
        table.append(values(spark, "id, note", "(1, 'a')"))
    assert table.delete("id = 0").rows_deleted == 1
