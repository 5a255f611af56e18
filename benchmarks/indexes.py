"""Ways to look for 10,000 random keys among 5M stored ones, with what each costs to write."""

import shutil
from functools import partial
from pathlib import Path

from pyspark.sql.functions import broadcast

from benchmarks import data
from benchmarks.race import SCRATCH, race
from benchmarks.workloads import first_batch

BLOOM = {"parquet.bloom.filter.enabled#order_ref": "true", "parquet.bloom.filter.expected.ndv#order_ref": "2500000"}
BLOOM |= {"parquet.bloom.filter.fpp#order_ref": "0.00001", "parquet.bloom.filter.max.bytes": str(1 << 26)}


def indexes(spark):
    plain, bloom, hashes = (str(SCRATCH / "indexes" / name) for name in ("plain", "bloom", "hashes"))
    sought = data.from_parquet("sought", data.orders(spark, 30_000_000, 10_000).select("order_ref"))
    hashed = "xxhash64(order_ref) AS hash"

    def write(path, options):
        first_batch(spark).write.mode("overwrite").options(**options).parquet(path)

    def write_hashes():
        spark.read.parquet(plain).selectExpr(hashed).write.mode("overwrite").parquet(hashes, compression="none")

    def by_bloom():
        values = ", ".join(f"'{row.order_ref}'" for row in sought.collect())
        spark.read.parquet(bloom).where(f"order_ref IN ({values})").select("order_ref").count()

    def by_join(path, value):
        spark.read.parquet(path).selectExpr(value).join(broadcast(sought.selectExpr(hashed)), "hash").count()

    writes = {
        "plain files": partial(write, plain, {}),
        "files with bloom filters": partial(write, bloom, BLOOM),
        "hashes, besides plain files": write_hashes,
    }
    race("Indexes: writing", {name: lambda run=run: run for name, run in writes.items()}, rounds=1, against="plain")
    searches = {
        "reading the keys": partial(by_join, plain, hashed),
        "bloom filters": by_bloom,
        "hashes": partial(by_join, hashes, "hash"),
    }
    race("Indexes: searching", {name: lambda run=run: run for name, run in searches.items()}, against="reading")
    sizes = [sum(file.stat().st_size for file in Path(path).glob("*.parquet")) for path in (plain, bloom, hashes)]
    print(f"  storage: bloom filters add {sizes[1] / sizes[0] - 1:.0%}, hashes {sizes[2] / sizes[0]:.0%}")
    shutil.rmtree(SCRATCH / "indexes")
