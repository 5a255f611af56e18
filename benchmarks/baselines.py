"""Checks as people write them by hand. Each says whether a batch may be appended."""

from pyspark.sql import functions as F

from benchmarks.data import EMAIL, REQUIRED, STATUSES

KEYS = ("order_id", "order_ref")


def rows_and_keys_hold(batch):
    broken = [f"{column} IS NULL" for column in REQUIRED]
    broken += [
        f"status NOT IN {tuple(STATUSES)}",
        "amount < 0",
        "qty NOT BETWEEN 1 AND 99",
        f"email NOT RLIKE '{EMAIL}'",
    ]
    if batch.where(" OR ".join(broken)).count():
        return False
    return not any(batch.groupBy(key).count().where("count > 1").count() for key in KEYS)


def joins_hold(batch, stored, customers):
    """The batch on the left of a semi-join, as most people would put it."""
    if any(batch.join(stored, key, "left_semi").count() for key in KEYS):
        return False
    return not batch.join(customers, "customer_id", "left_anti").count()


def expert_joins_hold(batch, stored, customers):
    """A range filter on the increasing key, and a broadcast of whichever side is small."""
    low, high, rows = batch.selectExpr("min(order_id)", "max(order_id)", "count(1)").first()
    small = F.broadcast if rows < 1_000_000 else lambda frame: frame
    if (
        stored.where(f"order_id BETWEEN {low} AND {high}")
        .join(small(batch.select("order_id")), "order_id", "left_semi")
        .count()
    ):
        return False
    if stored.join(small(batch.select("order_ref")), "order_ref", "left_semi").count():
        return False
    return not batch.join(F.broadcast(customers), "customer_id", "left_anti").count()
