"""The package as others get it: outside the checkout, in an environment of its own."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pyspark
import pytest

from tests.slow.programs import ENVIRONMENT
from tests.support import ROOT

pytestmark = pytest.mark.slow


def run(*command, cwd, **environment):
    outside = {key: value for key, value in ENVIRONMENT.items() if key != "PYTHONPATH"} | environment
    return subprocess.run(list(map(str, command)), cwd=cwd, env=outside, capture_output=True, text=True, timeout=900)


def succeeds(*command, cwd, **environment):
    done = run(*command, cwd=cwd, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a git URL, so a file that is not declared as package data is missed."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT / "enforcer", folder / "source/enforcer", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder / "source")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "All")):
        succeeds("git", *command, cwd=folder / "source")
    succeeds(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{(folder / 'source').as_uri()}", cwd=folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = {path for path in (ROOT / "enforcer").rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("enforcer/")}
    assert packed == {str(path.relative_to(ROOT)) for path in files}


def test_a_newcomer_gets_running_in_an_empty_folder(wheel, tmp_path):
    environment, project = tmp_path / "venv", tmp_path / "project"
    project.mkdir()
    succeeds(sys.executable, "-m", "venv", environment, cwd=tmp_path)
    # Spark is lent as a cluster would have it, which also spares its 400 MB.
    (packages,), ours = environment.glob("lib/*/site-packages"), Path(sysconfig.get_path("purelib"))
    for lent in (*ours.glob("pyspark*"), *ours.glob("py4j*"), *ours.glob("delta"), *ours.glob("delta_spark*")):
        (packages / lent.name).symlink_to(lent)
    installed = succeeds(environment / "bin/pip", "install", "--quiet", "--report", "-", wheel, "pytest", cwd=project)
    assert [each for each in json.loads(installed)["install"] if "spark" in each["metadata"]["name"]] == []
    spark_home, path = Path(pyspark.__file__).parent, f"{environment / 'bin'}:{ENVIRONMENT['PATH']}"
    within = {"cwd": project, "PATH": path, "SPARK_HOME": str(spark_home)}

    assert "2 tables: 2 ok" in succeeds("sh", "-c", "enforcer init && enforcer run", **within)
    refusal = run(
        spark_home / "bin/spark-submit", "jobs/enforce.py", "write", "orders", "conf/sample/bad_orders.csv", **within
    )
    assert (refusal.returncode, refusal.stdout in (ROOT / "README.md").read_text()) == (1, True), refusal.stdout
    assert "2 passed" in succeeds("pytest", **within)

    (project / "tests/test_other.py").write_text(
        "import sys\ndef test_free():\n    assert not {'pyspark', 'sqlglot', 'yaml'} & sys.modules.keys()\n"
    )
    assert "1 passed" in succeeds("pytest", "tests/test_other.py", **within)
