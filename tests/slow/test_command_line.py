import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

from tests.slow.programs import ENVIRONMENT, enforcer, run, spark_submit
from tests.support import ROOT

pytestmark = pytest.mark.slow
BAD = "conf/sample/bad_visits.csv"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    return tmp_path


def test_the_example_prints_results_and_nothing_else(project):
    done = enforcer("write", "pages", cwd=project)
    assert (done.returncode, done.stdout, done.stderr) == (0, "pages: committed 4 rows as version 0\n", "")
    done = spark_submit("write", "visits", "--report", "out/report.json", cwd=project)
    assert (done.returncode, done.stdout) == (0, "visits: committed 5 rows as version 0\n")
    assert [line for line in done.stderr.splitlines() if not line.startswith("WARNING: ")] == []  # the JVM's own
    assert json.loads((project / "out/report.json").read_text())["rows_written"] == 5
    done = enforcer("write", "visits", BAD, cwd=project)
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("visits: refused 7 rows; the table is unchanged at version 0\n\n  rule ")
    assert "visit_id=9 email=<pii>" in done.stdout


def test_catalog_names_work_without_a_metastore(project):
    assert enforcer("write", "pages", "--env", "prod", cwd=project).returncode == 0
    done = enforcer("check", "visits", "--env", "prod", "--json", cwd=project)
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "checked")


def test_a_terminal_shows_progress(project):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "enforcer", "write", "pages", "missing.csv"]
    with subprocess.Popen(command, cwd=project, env={**ENVIRONMENT, "TERM": "xterm"}, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        while b"nothing is there" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    assert b"pages: starting Spark" in screen
    assert process.returncode == 2


def test_a_session_that_logs_shows_no_pii_and_no_stack_trace(project):
    script = """if True:
        import enforcer
        spark = enforcer.local_session(quiet=False)
        table = enforcer.Enforcer.from_config(spark).table("visits")
        for email, seconds in (("concat('SEC', 'RET')", 1), ("string(NULL)", -1)):
            try:
                table.append(spark.range(9).selectExpr(
                    "id visit_id", "id page_id", "now() event_time", f"{seconds} seconds", f"concat({email}, id) email"
                ))
            except enforcer.ContractViolation as refusal:
                print(refusal)
    """
    done = run(sys.executable, "-c", script, cwd=project)
    assert "email_format" in done.stdout
    assert "seconds_min" in done.stdout
    assert "SECRET" not in done.stdout + done.stderr
    assert "\tat " not in done.stderr
