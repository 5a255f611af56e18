"""A disk that fills up or turns read-only: a small one in memory, which only the test's own process can see."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.slow.programs import run

pytestmark = pytest.mark.slow
PROGRAM = """
import contextlib, json, pathlib, subprocess
import enforcer
from enforcer.testing.plugin import SMALL_SESSION
from tests.support import data_files, once, stored, version

spark, disk = enforcer.local_session(SMALL_SESSION), pathlib.Path("disk")
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", disk], check=True)


def fill():
    with contextlib.suppress(OSError):
        (disk / "ballast").write_bytes(bytes(1 << 20))


def remount(how):
    subprocess.run(["mount", "-o", f"remount,bind,{how}", disk], check=True)


def table(progress=None):
    return enforcer.Enforcer(spark, "t.yaml", disk, progress=progress).table("t")


table().append(spark.range(3))
for trouble, step, mode, on_violation in [
    # These first: a file that met a full disk may stay open, and then the disk cannot be made read-only.
    (lambda: remount("ro"), "staging", "overwrite", "fail"),
    (lambda: remount("ro"), "committing", "merge", "fail"),
    (fill, "staging", "append", "fail"),
    (fill, "committing", "append", "fail"),
    (fill, "committing", "merge", "quarantine"),
]:
    rows = spark.range(-(on_violation == "quarantine"), 9).where("id NOT BETWEEN 0 AND 2")
    try:
        message = getattr(table(once(step, trouble)), mode)(rows, on_violation=on_violation, batch_id="x")
    except enforcer.EnforcerError as error:
        message = error
    remount("rw")
    (disk / "ballast").unlink(missing_ok=True)
    print(json.dumps([str(message), version(table()), stored(table()), table().quarantined().count()]))
print(json.dumps(table().append(spark.range(3, 9), batch_id="x").rows_written))
"""


def test_the_error_names_the_cause_and_the_table_is_unchanged(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system of its own")
    (tmp_path / "disk").mkdir()
    (tmp_path / "t.yaml").write_text("name: t\ncolumns: {id: {type: bigint, min: 0}}\nprimary_key: id")
    done = run(*private, sys.executable, "-c", PROGRAM, cwd=tmp_path)
    assert done.returncode == 0, done.stderr[-3000:]
    *failures, retried = map(json.loads, done.stdout.splitlines())
    for (message, *state), cause in zip(failures, ["Read-only file system"] * 2 + ["No space left"] * 3, strict=True):
        assert cause in message
        assert len(message.splitlines()) == 1
        assert state == [0, [[0], [1], [2]], 0]
    assert retried == 6
