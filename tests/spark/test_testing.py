from datetime import date, datetime
from decimal import Decimal

import pytest
from chispa import assert_df_equality

from enforcer import ContractError
from enforcer.testing import assert_conforms, assert_violates
from tests.support import stored

SHOP = """
name: customers
columns: {id: {type: int, min: 700}}
primary_key: id
---
name: orders
columns:
  id: bigint
  ref: {type: varchar(12), required: true, unique: true, pattern: '^ORD-[0-9]{4}$'}
  customer: {type: bigint, required: true, references: customers.id}
  status: {type: string, required: true, enum: [placed, shipped]}
  price: {type: "decimal(12,2)", required: true, min: 0}
  qty: {type: int, required: true, min: 2}
  total: {type: "decimal(14,2)", required: true}
  at: {type: timestamp, required: true}
  day: {type: date, required: true}
  shipped: date
  items: "array<struct<sku:string,n:int>>"
  items[].sku: {required: true, min_length: 8}
  tags: map<string,binary>
primary_key: id
checks:
  - {name: adds_up, expression: total = price * qty}
  - {name: same_day, expression: day = to_date(at)}
  - {name: in_order, expression: shipped > day}
"""


def test_frame_fills_what_is_left_out_with_valid_values(lake_of):
    lake = lake_of(SHOP)
    customers, orders = lake.table("customers"), lake.table("orders")
    rows = [
        {},
        {"id": 1, "PRICE": 2.5, "qty": 3, "items": [{"n": 4}]},
        {"shipped": "1990-01-02"},
        {"at": "2031-01-05 23:30Z"},
    ]
    frame = orders.frame(rows)
    assert frame.dtypes == orders.read().dtypes
    assert_conforms(frame, orders, references=False)
    assert_violates(frame, orders, "customer_references")
    second = frame.collect()[1]
    assert (second.id, second.total, second["items"][0].n) == (1, Decimal("7.50"), 4)
    customers.append(customers.frame([{}]))
    for _ in range(2):
        orders.append(orders.frame([{}, {}]))
    assert stored(orders, "customer") == [(700,)] * 4


def test_frames_compare_with_chispa(spark, table_of):
    table = table_of("columns: {id: {type: int, required: true}, day: date, at: timestamp_ntz, x: double, s: string}")
    row = {"id": 1, "day": date(2031, 1, 5), "at": datetime(2031, 1, 5, 8), "x": float("inf"), "s": "it's ${x}"}
    expected = spark.sql("SELECT * FROM VALUES (1, DATE '2031-01-05', TIMESTAMP_NTZ '2031-01-05 08:00:00', double('inf'), 'it\\'s $' '{x}'), (NULL, NULL, NULL, NULL, NULL) AS t(id, day, at, x, s)")  # fmt: skip
    assert_df_equality(table.frame([row, dict.fromkeys(row)]), expected)
    assert table.frame([]).count() == 0


def test_frame_changes_no_value(table_of):
    table = table_of("columns: {n: tinyint, d: 'decimal(4,1)', s: string}")
    for row, complaint in [
        ({"n": 128}, '"n" of row 1'),
        ({"d": 1.25}, "1.25"),
        ({"s": 1}, "string"),
        ({"x": 1}, 'no "x"'),
    ]:
        with pytest.raises(ContractError, match=complaint):
            table.frame([row])


def test_assertions_fail_with_the_report(table_of):
    table = table_of("columns: {id: int, qty: {type: int, min: 0}}\nprimary_key: id")
    assert assert_violates([{"qty": -1}], table, "qty_min").violations[0].rows == 1
    with pytest.raises(AssertionError, match=r"(?s)should meet the contract.*qty_min +Delta CHECK +1 +id=1 qty=-1"):
        assert_conforms(table.frame([{"qty": -1}]), table)
    with pytest.raises(AssertionError, match=r"(?s)should break t_primary_key, and do not\.\n.*qty_min"):
        assert_violates([{"qty": -1}], table, "t_primary_key")
    with pytest.raises(AssertionError, match=r'no such rule\. Did you mean "qty_min"'):
        assert_violates([{"qty": -1}], table, "qty_mn")
    with pytest.raises(AssertionError, match="should break the contract"):
        assert_violates([{}], table)


def test_results_show_as_html(table_of):
    table = table_of("columns: {note: {type: string, max_length: 1}}")
    assert "note_max_length" in table._repr_html_()
    assert "create the table" in table.plan()._repr_html_()
    assert "&lt;b&gt;" in table.check(table.frame([{"note": "<b>"}]))._repr_html_()
