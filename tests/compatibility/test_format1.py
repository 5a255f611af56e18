"""Tables that release 0.1.0 wrote open whole. `write_format1.py` shows what each contains."""

import re
import tarfile
from datetime import date
from pathlib import Path

import pytest

from enforcer import ContractError, Enforcer
from enforcer.storage import key_index
from tests.compatibility.snapshots import CONTRACTS, DIRECTORY
from tests.support import accounted, counts, plain_append, refused, stored, values, version, waiting

ARCHIVE = DIRECTORY / "format1.tar.xz"
ORDER_COLUMNS = "order_id, reference, customer_id, status, amount, day"
SHIPMENT_COLUMNS = "id, day, shipped_at, card, items"


@pytest.fixture
def released_lake(spark, tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        # With the original modification times, Delta would expire the logs at its next checkpoint.
        archive.extractall(tmp_path, filter=lambda member, _: member.replace(mtime=None))
    return Enforcer(spark, CONTRACTS, tmp_path / "lake")


def create_order(spark, order_id, customer_id=1, amount=5):
    return values(
        spark, ORDER_COLUMNS, f"({order_id}, 'R{order_id}', {customer_id}, 'shipped', {amount}, DATE '2021-01-03')"
    )


def set_column(name, sql):
    return lambda rows: rows.selectExpr(f"* EXCEPT ({name})", f"{sql} AS {name}")


def test_archive_contains_no_machine_path():
    with tarfile.open(ARCHIVE) as archive:
        contents = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    assert len(contents) > 100
    assert [name for name, data in contents.items() if re.search(rb"file:|/(tmp|home|root|work|Users)/", data)] == []


@pytest.mark.smoke
def test_rows_quarantine_and_history_are_read(released_lake):
    orders = released_lake.table("orders")
    assert stored(orders, "order_id", "day") == [(1, date(2021, 1, 1)), (3, date(2021, 1, 1)), (5, date(2021, 1, 2))]
    assert waiting(orders, "order_id") == [(4, "customer_id_references"), (6, "customer_id_references")]
    overview = orders.overview()
    assert [(run.operation, run.status) for run in overview.runs] == [
        ("append", "committed"),
        ("append", "refused"),
        ("append", "committed"),
        ("overwrite", "committed"),
        ("audit", "checked"),
    ]
    assert [rule.rule for rule in overview.runs[1].violations] == [
        "amount_min",
        "shipped_has_amount",
        "orders_primary_key",
        "reference_unique",
    ]


def test_tables_with_accepted_constraints_need_no_apply(released_lake):
    plans = {plan.table: plan for plan in released_lake.plan()}
    assert {name for name, plan in plans.items() if plan} == {"shipments", "adopted", "customers"}
    # Which keeps other writers' statistics of its pii column out of the log. Writes work without it.
    assert [step.subject for step in plans["customers"].steps] == ["delta.dataSkippingStatsColumns"]
    assert plans["adopted"].not_valid == ["score_min", "adopted_primary_key"]


def test_constraints_batch_ids_and_history_keep_working(spark, released_lake):
    orders = released_lake.table("orders")
    repeated = orders.append(create_order(spark, 1), batch_id="day-2")
    assert (repeated.status, repeated.version) == ("skipped", 1)
    assert counts(refused(orders, "append", create_order(spark, 1, customer_id=7, amount=-1))).keys() == {
        "amount_min",
        "shipped_has_amount",
        "orders_primary_key",
        "reference_unique",
        "customer_id_references",
    }
    report = orders.append(create_order(spark, 7), batch_id="day-3")
    assert (report.status, report.notes) == ("committed", [])
    assert orders.history().count() == 8
    plain_append(spark.createDataFrame([], orders.schema), orders)


def test_rules_that_are_not_valid_bind_incoming_rows(spark, released_lake):
    adopted = released_lake.table("adopted")
    assert counts(refused(adopted, "append", values(spark, "id, score", "(1, -1)"))) == {
        "score_min": 1,
        "adopted_primary_key": 1,
    }
    assert adopted.append(values(spark, "id, score", "(2, 1)")).ok


@pytest.mark.slow
def test_stream_resumes_and_key_index_is_used(spark, released_lake, monkeypatch):
    events = released_lake.table("events")
    sink = events.sink("append", "quarantine", json="value", stream_id="events-stream")
    message = values(spark, "value", """('{"event_id": "p", "size": 1}')""")
    sink(message, 1)
    assert stored(events, "event_id") == [("a",), ("m",), ("z",)]
    sink(message, 2)
    assert stored(events, "event_id") == [("a",), ("m",), ("p",), ("z",)]
    assert accounted(events.replay(set_column("size", "4"))) == (1, 0, 0, 0)

    monkeypatch.setattr(key_index, "WORTH_INDEXING_ROWS", 1)
    index = Path(events.location, "_enforcer_index")
    released_keys = list(index.iterdir())
    assert len(released_keys) == 1
    assert counts(refused(events, "append", values(spark, "event_id", "('z')"))) == {"events_primary_key": 1}
    assert events.append(values(spark, "event_id", "('b'), ('y')")).ok
    assert list(index.iterdir()) == released_keys


@pytest.mark.slow
def test_appends_overwrites_and_deletes_are_replayed(spark, released_lake):
    customers, orders = released_lake.table("customers"), released_lake.table("orders")
    customers.append(values(spark, "customer_id, country", "(9, 'FI')"))
    assert accounted(orders.replay()) == (2, 0, 0, 0)
    assert stored(orders, "order_id") == [(1,), (3,), (4,), (5,), (6,)]
    assert waiting(customers, "customer_id") == [(1, "orders.customer_id_references")]
    orders.delete("customer_id = 1")
    assert accounted(customers.replay()) == (0, 0, 0, 1)
    assert stored(customers, "customer_id") == [(2,), (9,)]


@pytest.mark.slow
def test_merges_and_an_unconfirmed_append_are_replayed(released_lake):
    stock = released_lake.table("stock")
    assert waiting(stock, "sku") == [("a", "quantity_min"), ("b", "quantity_min"), ("d", "quantity_min")]
    assert accounted(stock.replay(set_column("quantity", "abs(quantity)"))) == (3, 0, 0, 0)
    assert stored(stock) == [("a", 5, "first", 2), ("b", 6, None, 1), ("d", 7, None, None), ("e", 5, None, None)]
    assert waiting(stock) == []


def test_snapshot_is_replayed(released_lake):
    plans = released_lake.table("plans")
    assert accounted(plans.replay(set_column("plan", "lower(plan)"))) == (1, 0, 0, 0)
    assert sorted(map(tuple, plans.read().selectExpr("customer_id", "plan", "valid_to IS NULL").collect())) == [
        (1, "free", False),
        (1, "paid", True),
        (2, "free", False),
        (2, "paid", True),
    ]


@pytest.mark.smoke
def test_apply_repairs_constraints_that_delta_rejects(spark, released_lake, request):
    shipments = released_lake.table("shipments")

    def create_shipment(id_, day="2021-01-01", card="18", quantity=1):
        items = f"array(named_struct('sku', 'a', 'quantity', {quantity}))"
        return values(
            spark, SHIPMENT_COLUMNS, f"({id_}L, DATE '{day}', TIMESTAMP '2021-01-01 10:00:00Z', '{card}', {items})"
        )

    for on_violation in ("fail", "quarantine"):
        with pytest.raises(ContractError, match="enforcer apply shipments") as caught:
            shipments.append(create_shipment(2), on_violation)
        assert re.findall(r"- (\w+)", str(caught.value)) == [
            "items_sku_required",
            "items_quantity_min",
            "same_day",
            "valid_card",
        ]

    assert shipments.apply().status == "committed"
    if request.config.getoption("engine") == "staged":
        assert version(shipments) == 1
    assert not shipments.plan()
    assert shipments.append(create_shipment(2)).ok
    plain_append(create_shipment(3), shipments)
    report = refused(shipments, "append", create_shipment(4, "2021-01-02", "17", -1))
    assert counts(report) == {"items_quantity_min": 1, "same_day": 1, "valid_card": 1}
    with pytest.raises(Exception, match="CHECK constraint same_day"):
        plain_append(create_shipment(5, "2021-01-02"), shipments)


@pytest.mark.slow
def test_apply_migrates_the_record_and_registers_the_child(spark, released_lake):
    orders, customers = released_lake.table("orders"), released_lake.table("customers")
    rows = stored(orders)
    assert orders.apply().changes == [
        "recorded orders as a child in customers",
        "recorded version 1.2.0 of the contract",
    ]
    assert (orders.plan().is_empty, orders.plan().notes, stored(orders), len(waiting(orders))) == (True, [], rows, 2)
    parent_contract = CONTRACTS.read_text().partition("---")[0]
    alone = Enforcer(spark, parent_contract, Path(customers.location).parent).table("customers")
    assert counts(refused(alone, "delete", "customer_id = 1")) == {"orders.customer_id_references": 3}
