"""python -m benchmarks [w1 w2 ... peers cuallee ...]"""

import subprocess
import sys
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.growth import growth, w7
from benchmarks.indexes import indexes
from benchmarks.interfaces import calls, interfaces, w9
from benchmarks.offline import w8
from benchmarks.peers import PEERS
from benchmarks.race import session
from benchmarks.shapes import csv, shapes
from benchmarks.workloads import w1, w2, w3, w4, w5, w6

ROOT = Path(__file__).parent.parent
IN_ONE_SESSION = {each.__name__: each for each in (w1, w2, w3, w4, w5, w6, w7, shapes, csv, indexes, growth, calls)}
BY_THEMSELVES = {each.__name__: each for each in (w8, w9, interfaces, chart)}
WORKLOADS = IN_ONE_SESSION | BY_THEMSELVES


def run_beside(peer):
    """The enforcer is installed beside the peer, so that both run in one session."""
    folder = ROOT / "build/peers" / peer
    python = folder / "bin/python"
    if not (folder / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        requirements = ROOT / f"benchmarks/peers/{peer}.txt"
        # Some peers declare an upper bound on Python below the version that the enforcer needs.
        install = [python, "-m", "pip", "install", "-q", "--ignore-requires-python"]
        subprocess.run([*install, "-r", requirements, "-e", ROOT], check=True)
        (folder / ".installed").touch()
    subprocess.run([python, "-m", "benchmarks", "--inside", peer], cwd=ROOT, check=True)


def main(names):
    if names[:1] == ["--inside"]:
        w1(session(), names[1])
        return
    names = names or [*WORKLOADS, "peers"]
    if unknown := set(names) - {*WORKLOADS, *PEERS, "peers"}:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join([*WORKLOADS, 'peers', *PEERS])}.")
    for peer in PEERS:
        if peer in names or "peers" in names:
            run_beside(peer)
    if chosen := [IN_ONE_SESSION[name] for name in names if name in IN_ONE_SESSION]:
        spark = session()
        for workload in chosen:
            workload(spark)
        spark.stop()
    for name in filter(names.__contains__, BY_THEMSELVES):
        BY_THEMSELVES[name]()


main(sys.argv[1:])
