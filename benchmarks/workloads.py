"""The workloads. Each first shows that its contenders catch a planted violation of every rule."""

import uuid
from functools import cache, partial
from itertools import count

from delta.tables import DeltaTable

from benchmarks import data
from benchmarks.baselines import expert_joins_hold, joins_hold, rows_and_keys_hold
from benchmarks.peers import PEERS
from benchmarks.race import (
    SCRATCH,
    append,
    checked_append,
    enforced,
    is_accepted,
    race,
    read,
    require_catches,
    warehouse,
)
from enforcer import Enforcer

MILLION = 1_000_000


def first_batch(spark):
    return data.from_parquet("first", data.orders(spark, 0, 5 * MILLION))


def into_empty_table(spark, write):
    folder = warehouse()
    append(first_batch(spark).limit(0), folder)
    return partial(write, first_batch(spark), folder)


def w1(spark, peer=None):
    name, holds = (peer, PEERS[peer](spark)) if peer else ("hand-written", rows_and_keys_hold)
    require_catches(name, holds, data.planted(spark, 0, data.WITHIN_BATCH))
    ours = partial(is_accepted, enforced(spark, warehouse()).append)
    require_catches("enforcer", ours, data.planted(spark, 0, data.WITHIN_BATCH))
    race(
        f"W1: 5M rows into an empty table (beside {name}, on Spark {spark.version})",
        {
            "plain append": lambda: into_empty_table(spark, append),
            "enforcer": lambda: partial(enforced(spark, warehouse()).append, first_batch(spark)),
            f"{name}, then append": lambda: into_empty_table(spark, partial(checked_append, holds)),
        },
    )


@cache
def filled(spark, millions, *, constrained=True, **rules):
    """A warehouse with customers and so many orders."""
    folder = SCRATCH / f"filled_{uuid.uuid4().hex}"
    lake = Enforcer(spark, data.contract(**rules), folder, history=False)
    lake.table("customers").append(spark.range(data.CUSTOMERS).toDF("customer_id"))
    for start in range(0, millions, 5):
        rows = data.orders(spark, start * MILLION, min(5, millions) * MILLION)
        lake.table("orders").append(rows) if constrained else append(rows, folder)
    return folder


def by_hand(spark, folder, joins):
    return lambda batch: (
        rows_and_keys_hold(batch) and joins(batch, read(spark, folder), read(spark, folder, "customers"))
    )


@cache
def against_table(spark):
    """The two warehouses of 20M orders, once every contender has caught what only they can show."""
    plain, constrained = filled(spark, 20, constrained=False), filled(spark, 20, reference=True)
    contenders = {joins.__name__: by_hand(spark, plain, joins) for joins in (joins_hold, expert_joins_hold)}
    contenders["enforcer"] = partial(is_accepted, enforced(spark, constrained, reference=True).append)
    for name, holds in contenders.items():
        require_catches(name, holds, data.planted(spark, 20 * MILLION, data.AGAINST_TABLES))
    return plain, constrained


def race_into_20m(spark, title, batch, folder_like, **how):
    plain, constrained = against_table(spark)

    def hand_written(joins):
        folder = folder_like(plain)
        return partial(checked_append, by_hand(spark, folder, joins), batch(), folder)

    race(
        title,
        {
            "plain append": lambda: partial(append, batch(), folder_like(plain)),
            "enforcer": lambda: partial(enforced(spark, folder_like(constrained), reference=True).append, batch()),
            "hand-written, then append": lambda: hand_written(joins_hold),
            "expert's joins, then append": lambda: hand_written(expert_joins_hold),
        },
        **how,
    )


def w2(spark):
    batch = data.from_parquet("next", data.orders(spark, 20 * MILLION, 5 * MILLION))
    race_into_20m(spark, "W2: 5M rows into 20M, with the reference", lambda: batch, warehouse, warm=False)


def w3(spark):
    starts = count(30 * MILLION, 10_000)

    def batch():
        start = next(starts)
        return data.from_parquet(f"small{start}", data.orders(spark, start, 10_000))

    # The first small write to a large table also indexes it.
    table = enforced(spark, against_table(spark)[1], reference=True)
    first = {"enforcer": lambda: partial(table.append, batch())}
    race("The first 10,000 rows into 20M, with the indexing", first, rounds=1, warm=False)
    race_into_20m(spark, "W3: 10,000 rows into 20M, with the reference", batch, warehouse)
    history_cost(spark, batch)
    for title, unique_ref in (("increasing key alone", False), ("with the random key", True)):
        tables = {
            size: enforced(spark, filled(spark, size, unique_ref=unique_ref), unique_ref=unique_ref) for size in (2, 20)
        }
        contenders = {
            f"enforcer, into {size}M": lambda table=table: partial(table.append, batch())
            for size, table in tables.items()
        }
        race(f"W3, by the table's size: {title}", contenders, rounds=5)


def history_cost(spark, batch):
    """The history is there before the first round, as it is for all but a table's first write."""
    tables = {}
    for name, history in (("enforcer, without a history", False), ("enforcer, with one", True)):
        folder = warehouse(against_table(spark)[1], among="kept")
        tables[name] = enforced(spark, folder, history=history, reference=True)
    contenders = {name: lambda table=table: partial(table.append, batch()) for name, table in tables.items()}
    race("W3, with and without a history", contenders, rounds=8)


def w4(spark):
    def quarantining(name, spoil, where, rows=50_000):
        batch = data.from_parquet(name, data.orders(spark, 0, 5 * MILLION, spoil, where))
        table = enforced(spark, warehouse())

        def run():
            if table.append(batch, "quarantine").rows_quarantined != rows:
                raise AssertionError(f"{rows} rows should have been quarantined")

        return run

    race(
        "W4: 5M rows, 1% of them quarantined",
        {
            "plain append": lambda: into_empty_table(spark, append),
            "enforcer, a check broken": lambda: quarantining("bad_checks", ("amount", "-1"), "id % 100 = 99"),
            "enforcer, the key broken": lambda: quarantining("bad_keys", ("order_id", "id - 1"), "id % 200 = 199"),
            "enforcer, one late pair of keys": lambda: quarantining(
                "bad_key", ("order_id", "id - 1"), "id = 4000000", 2
            ),
        },
        against="plain append",
    )


def w6(spark):
    plain, constrained = filled(spark, 20, constrained=False), filled(spark, 20, reference=True)
    ours = partial(is_accepted, enforced(spark, constrained, reference=True).merge)
    plants = [*data.AGAINST_TABLES[1:], ("order_id", "id - 1"), ("qty", "0")]
    require_catches(
        "enforcer",
        ours,
        data.planted(spark, 20 * MILLION, plants),
    )
    batch = data.from_parquet("changes", data.orders(spark, 20 * MILLION - 250_000, 500_000, ("qty", "1"), "true"))

    def plain_merge(folder):
        merge = (
            DeltaTable.forPath(spark, str(folder / "orders"))
            .alias("old")
            .merge(batch.alias("new"), "old.order_id = new.order_id")
        )
        merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute()

    race(
        "W6: a merge of 500,000 rows, half of them new, into 20M, with the reference",
        {
            "plain MERGE": lambda: partial(plain_merge, warehouse(plain)),
            "enforcer": lambda: partial(enforced(spark, warehouse(constrained), reference=True).merge, batch),
        },
        against="plain MERGE",
    )


def w5(spark):
    def refusal(name, where):
        batch = data.from_parquet(name, data.orders(spark, 0, 5 * MILLION, ("amount", "-1"), where))
        table = enforced(spark, warehouse())
        return lambda: require_catches("enforcer", partial(is_accepted, table.append), [(name, batch)])

    race(
        "W5: 5M rows refused, with the full report",
        {
            "enforcer, clean (W1)": lambda: partial(enforced(spark, warehouse()).append, first_batch(spark)),
            "1% bad, spread evenly": lambda: refusal("bad_checks", "id % 100 = 99"),
            "only the last row bad": lambda: refusal("bad_last", f"id = {5 * MILLION - 1}"),
        },
    )
