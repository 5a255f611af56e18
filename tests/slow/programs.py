"""Runs the product as users do: in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

BIN = Path(sys.executable).parent
ENVIRONMENT = {
    **{key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_")},
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": str(ROOT),
    "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1",  # these JVMs end before their optimising compiler pays off
    "SPARK_LOCAL_IP": "127.0.0.1",
}


def run(*command, cwd, timeout=300):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=timeout
    )


def enforcer(*arguments, cwd):
    return run(sys.executable, "-m", "enforcer", *arguments, cwd=cwd)


def spark_submit(*arguments, cwd, settings=()):
    return run(
        BIN / "spark-submit",
        "--conf",
        "spark.ui.enabled=false",
        *settings,
        ROOT / "jobs/enforce.py",
        *arguments,
        cwd=cwd,
    )
