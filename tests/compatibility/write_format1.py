"""Write format1.tar.xz, the tables that the compatibility tests open.

Run it with delta-enforcer 0.1.0 (commit 37b02e7), pyspark 4.2.0 and delta-spark 4.4.1. It is kept as the record of
what the archive contains: the archive itself must never be written by a later release.
"""

import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import enforcer
from enforcer.storage import key_index

DIRECTORY = Path(__file__).parent
ORDER_COLUMNS = "order_id, reference, customer_id, status, amount, day"


class SimulatedCrash(BaseException):
    pass


def crash_after_commit(step):
    if step == "committed":
        raise SimulatedCrash


def write_tables(spark, warehouse):
    def create_rows(columns, rows):
        return spark.sql(f"SELECT * FROM VALUES {rows} AS input({columns})")

    def create_orders(*rows):
        values = (
            f"({id_}, 'R{id_}', {customer}, 'shipped', {amount}, DATE '{day}')" for id_, customer, amount, day in rows
        )
        return create_rows(ORDER_COLUMNS, ", ".join(values))

    lake = enforcer.Enforcer(spark, DIRECTORY / "format1.yaml", warehouse)
    customers, orders, stock, plans, events, adopted, shipments = map(lake.table, lake.tables)

    people = "(1, 'a@example.com', 'NO'), (2, 'b@example.com', 'SE'), (3, 'c@example.com', 'DK')"
    customers.append(create_rows("customer_id, email, country", people), batch_id="customers-1")

    orders.append(create_orders((1, 1, 10, "2021-01-01"), (2, 2, 20, "2021-01-02")), batch_id="day-1")
    with suppress(enforcer.ContractViolation):
        orders.append(create_orders((1, 1, -1, "2021-01-01")))
    orders.append(create_orders((3, 1, 30, "2021-01-01"), (4, 9, 40, "2021-01-01")), "quarantine", "day-2")
    replacement = create_orders((5, 1, 50, "2021-01-02"), (6, 9, 60, "2021-01-02"))
    orders.overwrite(replacement, "day = '2021-01-02'", "quarantine")
    orders.audit()
    customers.delete(create_rows("customer_id", "(1), (3)"), "quarantine")

    stock.merge(create_rows("sku, quantity, note, lsn", "('a', 1, 'first', 1), ('b', 2, NULL, 1), ('c', 3, NULL, 1)"))
    stock.merge(create_rows("sku, quantity, lsn", "('a', -5, 2)"), "lsn", on_violation="quarantine")
    changes = create_rows("sku, quantity, position, op", "('b', -6, 7, 'U'), ('c', 0, 8, 'D')")
    stock.merge(changes, "position", "op = 'D'", "quarantine")
    # This writer dies before it confirms its quarantine entry.
    crashing = enforcer.Enforcer(spark, DIRECTORY / "format1.yaml", warehouse, progress=crash_after_commit)
    with suppress(SimulatedCrash):
        crashing.table("stock").append(create_rows("sku, quantity", "('d', -7), ('e', 5)"), "quarantine")

    plan_columns = "customer_id, plan, changed_at"
    plans.snapshot(
        create_rows(plan_columns, "(1, 'free', TIMESTAMP '2021-01-01'), (2, 'free', TIMESTAMP '2021-01-01')")
    )
    later = create_rows(plan_columns, "(1, 'paid', TIMESTAMP '2021-02-01'), (2, 'PAID', TIMESTAMP '2021-02-01')")
    plans.snapshot(later, "quarantine")

    sink = events.sink("append", "quarantine", json="value", stream_id="events-stream")
    sink(
        create_rows("value, offset", """('{"event_id": "a", "size": 1}', 0), ('{"event_id": "z", "size": 2}', 1)"""), 0
    )
    key_index.WORTH_INDEXING_ROWS = 1
    sink(
        create_rows("value, offset", """('{"event_id": "m", "size": 3}', 2), ('{"event_id": "n", "size": "x"}', 3)"""),
        1,
    )
    key_index.WORTH_INDEXING_ROWS = 1_000_000

    dirty = create_rows("id, score", "(1L, -1), (1L, 2)")
    dirty.write.format("delta").save(adopted.location)
    adopted.apply(validate=False)

    shipment = (
        "(1, DATE '2021-01-01', TIMESTAMP '2021-01-01 10:00:00', '18', array(named_struct('sku', 'a', 'quantity', 1)))"
    )
    shipments.append(create_rows("id, day, shipped_at, card, items", shipment))


def anonymize_member(member):
    """Drop lock files, Hadoop's hidden checksums and the owner's name."""
    name = Path(member.name).name
    if name.startswith(".") or name.endswith(".lock"):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    settings = {"spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "1", "spark.master": "local[1]"}
    with tempfile.TemporaryDirectory() as warehouse:
        write_tables(enforcer.local_session(settings), warehouse)
        with tarfile.open(DIRECTORY / "format1.tar.xz", "w:xz") as archive:
            archive.add(warehouse, "lake", filter=anonymize_member)
