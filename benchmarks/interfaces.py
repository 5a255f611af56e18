"""What a user waits for: whole processes, and a small test."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from py4j.clientserver import ClientServerConnection

from benchmarks import data
from benchmarks.race import enforced, race, warehouse
from benchmarks.workloads import filled

BIN, JOB = Path(sys.executable).parent, Path(__file__).parent.parent / "jobs/enforce.py"
ENVIRONMENT = {key: value for key, value in os.environ.items() if "PYSPARK_GATEWAY" not in key}
ENVIRONMENT |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
STOCK_SESSION = """
import sys
from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession
builder = SparkSession.builder.config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
builder = builder.config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
spark = configure_spark_with_delta_pip(builder).getOrCreate()
"""
PLAIN_JOB = STOCK_SESSION + 'spark.read.parquet(sys.argv[1]).write.format("delta").mode("append").save(sys.argv[2])'
PYTHON_JOB = """
import sys, enforcer
enforcer.Enforcer(enforcer.local_session(), sys.argv[1], sys.argv[3]).table("orders").append(sys.argv[2])
"""
SMALL_TESTS = """
import json, sys, tempfile, time
times = []
for _ in range(6):
    start, folder = time.perf_counter(), tempfile.mkdtemp(dir=sys.argv[1])
    {test}
    assert len(rows) == 2
    times.append(time.perf_counter() - start)
print(json.dumps(times))
"""
STOCK_TEST = """spark.sql(f"CREATE TABLE delta.`{folder}` (id BIGINT NOT NULL, qty INT) USING delta")
    spark.createDataFrame([(1, 2), (2, 3)], "id bigint, qty int").write.format("delta").mode("append").save(folder)
    rows = spark.read.format("delta").load(folder).collect()"""
OUR_TEST = """contract = {"name": "t", "columns": {"id": "bigint", "qty": {"type": "int", "min": 0}}}
    contract["primary_key"] = "id"
    table = enforcer.Enforcer(spark, contract, folder, history=False).table("t")
    table.append(table.frame([{"id": 1, "qty": 2}, {"id": 2, "qty": 3}]))
    rows = table.read().collect()"""


def run(*command):
    return subprocess.run(list(map(str, command)), env=ENVIRONMENT, check=True, capture_output=True, text=True).stdout


def interfaces():
    """With the defaults, history included. The inputs are those that W1 and `calls` have left."""
    contract = data.contract()
    for title, name in (("10,000 rows", "tiny"), ("5M rows", "first")):
        source = data.FOLDER / "input" / name
        write = ("write", "orders", source, "--contracts", contract, "--warehouse")
        commands = {
            "a plain PySpark job": (sys.executable, "-c", PLAIN_JOB, source),
            "Python": (sys.executable, "-c", PYTHON_JOB, contract, source),
            "command line": (BIN / "enforcer", *write),
            "spark-submit": (BIN / "spark-submit", JOB, *write),
        }
        contenders = {name: lambda each=each: partial(run, *each, warehouse()) for name, each in commands.items()}
        race(f"A whole process: {title} into a new table", contenders, rounds=1, warm=False, against="a plain")


def w9():
    from enforcer.testing.plugin import SMALL_SESSION  # the peers' environments have no pytest

    ours = f"import enforcer\nspark = enforcer.local_session({SMALL_SESSION})\n"
    programs = {
        "a stock session, plain Delta": STOCK_SESSION + SMALL_TESTS.format(test=STOCK_TEST),
        "the fixture, plain Delta": ours + SMALL_TESTS.format(test=STOCK_TEST),
        "the fixture, enforcer": ours + SMALL_TESTS.format(test=OUR_TEST),
    }
    (folder := warehouse()).mkdir(parents=True)
    times = {
        name: json.loads(run(sys.executable, "-c", text, folder).splitlines()[-1]) for name, text in programs.items()
    }
    print("\nW9: create, write and read; the first test, the best of five more, and how much faster that is")
    stock = min(next(iter(times.values()))[1:])
    for name, (first, *later) in times.items():
        print(f"  {name:<36}{first:7.2f} s {min(later):7.2f} s {stock / min(later):7.2f}x")


def calls(spark):
    """Spark jobs and round trips to the JVM, other than those that only release an object."""
    tracker, send, sent = spark.sparkContext.statusTracker(), ClientServerConnection.send_command, []
    data.from_parquet("tiny", data.orders(spark, 0, 10_000))
    table = enforced(spark, warehouse(filled(spark, 2, reference=True)), reference=True)
    print("\nFor one write of 10,000 rows into 2M, with the reference: Spark jobs, and round trips to the JVM")
    ClientServerConnection.send_command = lambda self, command: sent.append(command[0]) or send(self, command)
    for number, mode in enumerate(["append", "append", "merge", "merge"]):
        batch = data.from_parquet(f"counted{number}", data.orders(spark, 50_000_000 + 10_000 * number, 10_000))
        spark.sparkContext.setJobGroup(f"counted{number}", mode)
        sent.clear()
        getattr(table, mode)(batch)
        trips = len(sent) - sent.count("m")
        if number % 2:
            print(f"  {mode:<36}{len(tracker.getJobIdsForGroup(f'counted{number}')):7} {trips:7}")
    ClientServerConnection.send_command = send
