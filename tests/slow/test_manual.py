"""Runs the examples of the README and the manual. Each page begins in the project that `enforcer init` writes."""

import logging
import re
import shlex
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

import enforcer
from enforcer.cli.arguments import parse_arguments
from enforcer.cli.main import main
from enforcer.config import load_config
from tests.support import ROOT, read_contracts

pytestmark = pytest.mark.slow
BLOCK = re.compile(r"^```(python|sh|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text())]


@pytest.fixture(scope="module")
def loaded(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual") / "project"
    assert main(["init", str(folder)]) == 0
    git = "git init -qb main && git add . && git -c user.name=test -c user.email=test@example.com commit -qm All"
    subprocess.run(git, shell=True, cwd=folder, check=True)
    assert enforcer.Enforcer.from_config(spark, folder / "conf/enforcer.yaml").run().ok
    return folder


def run_shell(text):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["spark-submit"]:
            parse_arguments(words[words.index("jobs/enforce.py") + 1 :])
        elif words[:1] == ["enforcer"]:
            assert main(words[1:]) == ("# exit 1" in line), line
        elif words[:1] in (["cp"], ["sed"]):
            subprocess.run(line, shell=True, check=True)


def read_yaml(text, folder):
    data, file = yaml.safe_load(text) or {}, folder / "example.yaml"
    if data.keys() & {"contracts", "tables", "alerts"}:
        file.write_text(text)
        load_config(file)
    elif data.get("kind") == "CronJob":
        (container,) = data["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
        parse_arguments(shlex.split(container["args"][0].partition("jobs/enforce.py")[2]))
    elif not data.keys() & {"repos", "jobs", "enforcer"}:  # other programs' files, and what an export adds to them
        columns = "order_id customer_id email country amount ordered_at".split()  # noqa: SIM905
        around = {"name": "orders", "columns": dict.fromkeys(columns, "any") | {"changed_at": "timestamp"}}
        read_contracts(text if data.keys() & {"name", "consumer"} else around | data)


@pytest.fixture
def airflow(monkeypatch):
    """Airflow is not installed for this. Only the arguments that a task gives the job are checked."""
    operators = SimpleNamespace(SparkSubmitOperator=lambda application_args, **_: parse_arguments(application_args))
    monkeypatch.setitem(sys.modules, "airflow.sdk", SimpleNamespace(dag=lambda **_: lambda function: function))
    monkeypatch.setitem(sys.modules, "airflow.providers.apache.spark.operators.spark_submit", operators)


@pytest.mark.usefixtures("airflow")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, spark, loaded, tmp_path, monkeypatch, request):
    if page.stem != "README":
        shutil.copytree(loaded, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLACK_URL", "json://127.0.0.1")
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    names = {"spark": spark, "Enforcer": enforcer.Enforcer}
    if page.stem != "README":
        names["lake"] = enforcer.Enforcer.from_config(spark)
        names["orders"] = names["lake"].table("orders")
        names["frame"] = names["orders"].frame([{}, {}])
    for language, text in BLOCK.findall(page.read_text()):
        if language == "sh":
            run_shell(text)
        elif language == "yaml":
            read_yaml(text, tmp_path)
        else:
            exec(compile(text, page.name, "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name](enforcer.Enforcer(spark, "conf/contracts", tmp_path / name, history=False))
