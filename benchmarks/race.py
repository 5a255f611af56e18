"""Times contenders side by side: in turns, warm, best of three."""

import json
import os
import shutil
import time
import uuid

import enforcer
from benchmarks import data
from enforcer import ContractViolation, Enforcer

ROUNDS = 3
RESULTS = data.FOLDER / "results.json"
SCRATCH = data.FOLDER / "scratch"


def session():
    """Spark's defaults, with the 1 GB driver that the memory bound names."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)
    return enforcer.local_session({"spark.driver.memory": "1g", "spark.sql.session.timeZone": "UTC"})


def race(title, contenders, *, rounds=ROUNDS, warm=True, against="enforcer"):
    """Each contender is a function that prepares, untimed, and returns what to time.

    With `warm`, a first round is not counted. Ratios are to the first contender whose name begins with `against`.
    """
    times = {name: [] for name in contenders}
    for _ in range(rounds + warm):
        for name, prepare in contenders.items():
            run = prepare()
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
        shutil.rmtree(SCRATCH / "tables", ignore_errors=True)
    best = {name: min(seconds[warm:]) for name, seconds in times.items()}
    unit = next(seconds for name, seconds in best.items() if name.startswith(against))
    print(f"\n{title}")
    for name, seconds in best.items():
        print(f"  {name:<36}{seconds:7.2f} s {seconds / unit:7.2f}x", flush=True)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(results | {title: best}, indent=1))
    return best


def warehouse(like=None, among="tables"):
    """A new folder, or one with the same tables as another; data files never change, so links do."""
    path = SCRATCH / among / uuid.uuid4().hex
    if like:
        shutil.copytree(like, path, copy_function=os.link, ignore=shutil.ignore_patterns("*.lock"))
    return path


def enforced(spark, folder, history=False, **rules):
    table = Enforcer(spark, data.contract(**rules), folder, history=history).table("orders")
    table.apply()
    return table


def read(spark, folder, name="orders"):
    return spark.read.format("delta").load(str(folder / name))


def append(batch, folder):
    batch.write.format("delta").mode("append").save(str(folder / "orders"))


def checked_append(holds, batch, folder):
    if not holds(batch):
        raise AssertionError("a clean batch was rejected")
    append(batch, folder)


def is_accepted(write, batch):
    try:
        return write(batch).ok
    except ContractViolation:
        return False


def require_catches(name, holds, planted):
    if missed := [spoil for spoil, batch in planted if holds(batch)]:
        raise AssertionError(f"{name} missed {missed}")
