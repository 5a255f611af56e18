"""Time and the driver's memory at ten times the batch, the table, the files and the rules."""

import time
import tracemalloc
from functools import partial
from itertools import count

from benchmarks import data
from benchmarks.race import append, enforced, is_accepted, race, require_catches, warehouse
from benchmarks.shapes import wide
from benchmarks.workloads import MILLION, filled


def w7(spark):
    def writing(columns, is_bad):
        shape = wide(columns, 10)
        table, batch = shape.table(spark, warehouse(among="kept")), shape.frame(spark, 0)
        table.apply()
        starts = count(0, 10)
        if is_bad:
            bad = batch.withColumn(f"c{columns - 1}", batch.c0 - 1000)
            return lambda: partial(require_catches, "enforcer", partial(is_accepted, table.append), [("a bound", bad)])
        return lambda: partial(table.append, shape.frame(spark, next(starts)))

    for title, is_bad in (("accepted", False), ("refused with the full report", True)):
        contenders = {f"enforcer, {3 * columns} rules": writing(columns, is_bad) for columns in (30, 100, 300)}
        race(f"W7: ten rows, {title}", contenders, rounds=2)


def measured(spark, prepare):
    """Seconds, Python's peak, and the most that the JVM's heap held after a collection, in MB."""
    jvm = spark.sparkContext._jvm
    management = jvm.java.lang.management.ManagementFactory
    old = next(
        pool for pool in management.getMemoryPoolMXBeans() if "Old" in pool.getName() or "Tenured" in pool.getName()
    )
    prepare()()
    run = prepare()
    start = time.perf_counter()
    run()
    seconds, run = time.perf_counter() - start, prepare()
    jvm.System.gc()
    old.resetPeakUsage()
    tracemalloc.start()
    run()
    python = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, python / 1e6, old.getPeakUsage().getUsed() / 1e6


def growth(spark):
    starts = count(40 * MILLION, 10_000)

    def small_batch():
        start = next(starts)
        return data.from_parquet(f"small{start}", data.orders(spark, start, 10_000))

    def batch_of(rows):
        batch = data.from_parquet(f"rows{rows}", data.orders(spark, 0, rows))
        return lambda: partial(enforced(spark, warehouse()).append, batch)

    def into(folder, **rules):
        table = enforced(spark, folder, **rules)
        return lambda: partial(table.append, small_batch())

    def files(number):
        folder = warehouse(among="kept")
        enforced(spark, folder)
        spark.conf.set("spark.sql.files.maxRecordsPerFile", 500_000 // number)
        append(data.orders(spark, 0, 500_000), folder)
        spark.conf.unset("spark.sql.files.maxRecordsPerFile")
        return into(folder)

    def rules(number):
        shape = wide(number // 3, 10_000)
        return lambda: partial(shape.table(spark, warehouse()).append, shape.frame(spark, 0))

    print("\nGrowth: seconds, and MB in Python and in the JVM's old generation")
    for title, case, size in (
        ("rows in the batch", batch_of, 500_000),
        ("million rows in the table", lambda millions: into(filled(spark, millions, unique_ref=True)), 2),
        ("files in the table", files, 500),
        ("rules", rules, 90),
    ):
        for each in (size, 10 * size):
            seconds, python, jvm = measured(spark, case(each))
            print(f"  {f'{each:,} {title}':<36}{seconds:7.2f} s {python:7.1f} {jvm:7.0f}", flush=True)
