"""A driver is killed outright. It holds a write at every step, each on its own table, to spare JVM starts."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from filelock import FileLock, Timeout

from tests.promise.crashing import BEFORE, MODES, STEPS, start, table_in, write
from tests.slow.programs import ENVIRONMENT
from tests.support import setting, stored, waiting


def places(table):
    return stored(table, "id", "qty"), [row[:2] for row in waiting(table, "id", "qty")]


@pytest.mark.parametrize(
    ("path", "modes"),
    [
        pytest.param("auto", ["append", "delete"], marks=pytest.mark.slow, id="some"),
        pytest.param("auto", list(MODES), marks=pytest.mark.long, id="staged"),
        pytest.param("portable", ["append", "merge"], marks=pytest.mark.long, id="portable"),
    ],
)
def test_a_retry_after_a_kill_puts_each_row_in_one_place(spark, tmp_path, path, modes):
    cases = {(mode, step): tmp_path / f"{mode}-{step}" for mode in modes for step in STEPS}
    for mode in modes:
        start(spark, tmp_path / mode, mode)
        for step in STEPS:
            shutil.copytree(tmp_path / mode, cases[mode, step])
    command = [sys.executable, "-m", "tests.promise.crashing", path, *cases.values()]
    with subprocess.Popen(
        command, env=ENVIRONMENT, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True
    ) as driver:
        try:
            assert driver.stdout.readline() == b"waiting\n"
            with pytest.raises(Timeout):
                FileLock(cases["append", "quarantined"] / ".t.lock").acquire(timeout=0)
        finally:
            os.killpg(driver.pid, signal.SIGKILL)  # its JVM too
    with FileLock(cases["append", "quarantined"] / ".t.lock").acquire(timeout=5):
        pass
    with setting(spark, "spark.enforcer.writePath", path):
        for (mode, step), folder in cases.items():
            table, after = table_in(spark, folder), MODES[mode][1]
            assert places(table) == (after if step == "committed" else BEFORE), folder.name
            assert write(table, spark, mode).status == ("skipped" if step == "committed" else "committed")
            assert places(table) == after, folder.name
