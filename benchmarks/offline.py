"""The commands that need no Spark, each timed as a whole process, in CPU time."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROUNDS = 9
CONTRACT = """\
name: orders_{number}
version: {major}.0.0
owner: checkout
columns:
  order_id: bigint
  order_ref: {{type: varchar(32), required: true, unique: true}}
  previous_id: {{type: bigint, references: orders_0.order_id}}
  status: {{type: string, enum: [placed, shipped, returned]}}
  amount: {{type: "decimal(12,2)", min: {major}, unit: USD}}
  email: {{type: string, format: email, pii: true}}
  ordered_at: timestamp
  shipped_at: timestamp
primary_key: [order_id]
"""
CHECK = "checks: [shipped_at >= ordered_at]\n"


def commands(folder, contracts, more=""):
    """Every contract differs between the two versions, so that diff can skip none."""
    for major, version in enumerate(("old", "new"), 1):
        (folder / version).mkdir(parents=True)
        for number in range(contracts):
            (folder / version / f"{number}.yaml").write_text(CONTRACT.format(number=number, major=major) + more)
    old, new = folder / "old", folder / "new"
    enforcer = Path(sys.executable).with_name("enforcer")
    return {"ddl": [enforcer, "ddl", new], "lint": [enforcer, "lint", new], "diff": [enforcer, "diff", old, new]}


def cpu_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def best_times(contenders, rounds, env=None):
    """In turns. The first round only warms up."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, command in contenders.items():
            start = cpu_time()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=env)
            times[name].append(cpu_time() - start)
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def w8():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with_check = {f"{name}, with a SQL check": each for name, each in commands(folder / "sql", 1, CHECK).items()}
        contenders = {"python -c pass": [sys.executable, "-c", "pass"]} | commands(folder / "1", 1) | with_check
        # pip compiles what it installs, but a checkout under PYTHONDONTWRITEBYTECODE is compiled on every run.
        compiled = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        for title, env in {"with bytecode, as installed": compiled, "in this environment": None}.items():
            one = best_times(contenders, ROUNDS, env)
            print(f"\nW8: one contract, {title}")
            for name, seconds in one.items():
                print(f"  {name:<36}{seconds:7.3f} s {seconds / one['python -c pass']:7.2f}x", flush=True)
        some, many = (best_times(commands(folder / str(size), size), 2) for size in (250, 1000))
    print("\nW8: 1,000 contracts, and the time for each further one against that at 250 (1x is linear)")
    for name, seconds in many.items():
        print(f"  {name:<36}{seconds:7.3f} s {(seconds - one[name]) / 999 / ((some[name] - one[name]) / 249):7.2f}x")


if __name__ == "__main__":
    w8()
