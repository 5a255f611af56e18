import csv
import shlex
from argparse import Namespace
from pathlib import Path

import pytest

from enforcer.cli.arguments import parse_arguments
from enforcer.cli.main import main
from enforcer.cli.scaffold import init
from enforcer.config import load_config
from enforcer.errors import ContractError
from tests.support import ROOT


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def test_it_lists_what_it_wrote_and_what_to_do_next():
    result = init(Namespace(folder="my lake"))
    assert sorted(result.data["files"]) == files()
    assert Path("my lake/.gitignore").read_text() == "build/\n"
    assert result.data["next"] == [
        "cd 'my lake'",
        "enforcer run",
        "enforcer write orders conf/sample/bad_orders.csv",
        "pytest",
    ]
    assert all(line in result.text for line in [*files(), *result.data["next"]])
    assert parse_arguments(shlex.split(result.data["next"][2])[1:]).table == "orders"


def test_the_project_is_sound(capsys):
    assert init(Namespace(folder=".")).data["next"][0] == "enforcer run"
    assert main(["lint"]) == 0
    assert "warning:" not in capsys.readouterr().out
    config = load_config("conf/enforcer.yaml")
    contracts = config.load_contracts()
    assert contracts.names == ["customers", "orders"]
    assert "amount_min" in [rule.name for rule in contracts["orders"].rules]
    for rules in contracts:
        table = config.table(rules.contract.name)
        header, *rows = csv.reader(Path(table.source).read_text().splitlines())
        assert (table.mode, header) == ("merge", [column.column for column in rules.contract.columns])
        assert {len(row) for row in rows} == {len(header)}
    compile(Path("tests/test_contracts.py").read_text(), "test_contracts.py", "exec")


def test_the_job_is_the_one_that_this_repository_runs():
    init(Namespace(folder="."))
    assert (
        Path("jobs/enforce.py").read_text().splitlines()[1:] == (ROOT / "jobs/enforce.py").read_text().splitlines()[1:]
    )


def test_nothing_is_written_if_anything_is_in_the_way():
    Path("pytest.ini").write_text("mine")
    Path("jobs").write_text("a file")
    Path("conf").mkdir()
    Path("conf/enforcer.yaml").symlink_to("nowhere")
    with pytest.raises(ContractError, match=r"would replace conf/enforcer\.yaml, jobs, pytest\.ini\. Give"):
        init(Namespace(folder="."))
    assert files() == ["jobs", "pytest.ini"]
    assert Path("pytest.ini").read_text() == "mine"


def test_a_gitignore_is_left_alone():
    Path(".gitignore").write_text("mine")
    assert ".gitignore" not in init(Namespace(folder=".")).data["files"]
    assert Path(".gitignore").read_text() == "mine"


def test_an_address_is_no_folder():
    with pytest.raises(ContractError, match="local folder"):
        init(Namespace(folder="file:///lake"))
    assert files() == []
