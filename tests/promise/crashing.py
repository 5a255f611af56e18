"""A driver that takes one write of each mode to each step, and waits there to be killed."""

import sys
import threading
from pathlib import Path

from enforcer import Enforcer, local_session
from enforcer.testing.plugin import SMALL_SESSION
from tests.support import once, values

STEPS = ("auditing", "committing", "quarantined", "committed")
ITEMS = "name: t\ncolumns: {id: int, qty: {type: int, min: 0}}\nprimary_key: id\n"
# After the first write: the stored rows, and those in quarantine.
BEFORE = [(1, 1), (2, 2)], [(3, -3)]
# The call, and what it leaves.
MODES = {
    "append": ("(4, 4), (5, -5), (1, 9)", ([(1, 1), (2, 2), (4, 4)], [(1, 9), (3, -3), (5, -5)])),
    "overwrite": ("(4, 4), (5, -5)", ([(4, 4)], [(3, -3), (5, -5)])),
    "merge": ("(2, 20), (4, 4), (5, -5)", ([(1, 1), (2, 20), (4, 4)], [(3, -3), (5, -5)])),
    "snapshot": ("(2, 20), (5, -5)", ([(1, 1), (2, 2), (2, 20)], [(3, -3), (5, -5)])),
    "delete": ("(2, 0), (3, 0)", ([(1, 1)], [])),
}


def table_in(spark, folder, progress=None):
    return Enforcer(spark, folder / "t.yaml", folder, history=False, progress=progress).table("t")


def start(spark, folder, mode):
    folder.mkdir()
    (folder / "t.yaml").write_text(ITEMS + "snapshot: {strategy: check}" * (mode == "snapshot"))
    table = table_in(spark, folder)
    first = table.snapshot if mode == "snapshot" else table.append
    first(values(spark, "id, qty", "(1, 1), (2, 2), (3, -3)"), on_violation="quarantine")


def write(table, spark, mode):
    rows = values(spark, "id, qty", MODES[mode][0])
    return getattr(table, mode)(rows, on_violation="quarantine", batch_id="second")


if __name__ == "__main__":
    spark, waiting = local_session(SMALL_SESSION | {"spark.enforcer.writePath": sys.argv[1]}), threading.Semaphore(0)
    threading.excepthook = lambda failure: print(f"failed: {failure.exc_value!r}", flush=True)

    def wait():
        waiting.release()
        threading.Event().wait()

    for folder in map(Path, sys.argv[2:]):
        mode, step = folder.name.split("-")
        threading.Thread(target=write, args=(table_in(spark, folder, once(step, wait)), spark, mode)).start()
        if not waiting.acquire(timeout=120):
            print(f"{folder.name} was not reached", flush=True)
    print("waiting", flush=True)
