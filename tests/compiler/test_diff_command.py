import json
import subprocess

import pytest

from enforcer.cli.main import main

ORDERS = "name: orders\nversion: 1.0.0\ncolumns:\n  id: bigint\n  note: string\n"
WITHOUT_NOTE = ORDERS.replace("  note: string\n", "")
CONSUMER = "consumer: board\ncontact: b@example.com\nreads: orders\ncolumns: [note]\n"


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    return lambda *arguments: (main(["diff", *arguments]), "".join(capsys.readouterr()))


@pytest.fixture
def git(tmp_path):
    def run(*arguments):
        git_options = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *git_options, *arguments], cwd=tmp_path, check=True, capture_output=True).stdout

    run("init")
    return run


@pytest.fixture
def commit(git, contract_file):
    def commit_files(texts):
        for name, text in texts.items():
            contract_file(text, name)
        git("add", ".")
        git("commit", "-m", "contracts")

    return commit_files


def test_text_and_json_report_change_and_affected_consumers(diff, contract_file):
    for name, text in {"old.yaml": ORDERS, "new.yaml": WITHOUT_NOTE, "board.yaml": CONSUMER}.items():
        contract_file(text, name)
    status, text = diff("old.yaml", "new.yaml", "--contracts", "board.yaml")
    assert (status, text.splitlines()[:4]) == (
        1,
        [
            "orders, version 1.0.0",
            "  breaks readers   column note is removed  (old.yaml:5)",
            "                     hurts board (b@example.com)",
            '  not allowed: a breaking change needs a new major version. Write "version: 2.0.0".',
        ],
    )
    data = json.loads(diff("old.yaml", "new.yaml", "--format", "json")[1])
    (change,) = data["tables"][0]["changes"]
    assert (data["ok"], change["kind"], change["breaks"], change["columns"]) == (
        False,
        "removed",
        ["readers"],
        ["note"],
    )
    assert diff("old.yaml", "old.yaml") == (0, "No changes.\n")
    assert [diff(*paths)[0] for paths in (["old.yaml"], ["old.yaml", "none.yaml"], ["board.yaml", "old.yaml"])] == [
        2
    ] * 3


def test_contract_text_is_escaped(diff, contract_file):
    contract_file(ORDERS, "old.yaml")
    contract_file(ORDERS + 'owner: "<b>|[x](y) *z* @all\\n\\e[2J"', "new.yaml")
    markdown = diff("old.yaml", "new.yaml", "--format", "markdown")[1]
    assert r"| safe | owner is now &lt;b&gt;\|\[x\](y) \*z\* @&#8203;all\\n\\x1b\[2J |  | new.yaml:1 |" in markdown
    assert r"@all\n\x1b[2J" in diff("old.yaml", "new.yaml")[1]


def test_only_the_new_contract_must_compile(diff, contract_file):
    contract_file(ORDERS + "checks: [nonsense(, gone > 0]", "broken.yaml")
    contract_file(ORDERS.replace("1.0", "2.0"), "valid.yaml")
    status, text = diff("broken.yaml", "valid.yaml")
    assert (status, 'rule "nonsense(" is dropped' in text, diff("valid.yaml", "broken.yaml")[0]) == (0, True, 2)


def test_against_reads_configured_contracts_without_modifying_git_state(diff, commit, git, contract_file, monkeypatch):
    commit({"job/conf/enforcer.yaml": "warehouse: lake", "job/conf/contracts/o.yaml": ORDERS + "path: ../lake"})
    path = contract_file(WITHOUT_NOTE + "path: ../lake", "job/conf/contracts/o.yaml")
    git("add", ".")
    monkeypatch.chdir("job")
    status, text = diff("--against", "HEAD")
    assert (status, "(HEAD:job/conf/contracts/o.yaml:5)" in text, "1 change in" in text) == (1, True, True)
    assert git("status", "--short") == b"M  job/conf/contracts/o.yaml\n"
    path.unlink()
    assert "the table is removed" in diff("--against", "HEAD", "conf/contracts/o.yaml")[1]


def test_against_ref_that_lacks_the_file(diff, commit, contract_file):
    contract_file(ORDERS, "first.yaml")
    assert diff("--against", "HEAD", "first.yaml")[0] == 0
    commit({"bad.yaml": "name: t\ncolums: {}"})
    contract_file(ORDERS, "later.yaml")
    status, text = diff("--against", "HEAD", "later.yaml")
    assert (status, "later.yaml did not exist at HEAD" in text) == (0, True)
    assert diff("--against", "HEAD", "never.yaml") == (2, "never.yaml: No such file or directory.\n")
    assert "HEAD:bad.yaml:2: the contract has an unknown key" in diff("--against", "HEAD", "bad.yaml")[1]


@pytest.mark.parametrize("ref", ["nowhere", "--empty", ""])
def test_against_rejects_invalid_ref(diff, commit, ref):
    commit({"o.yaml": ORDERS})
    status, text = diff(f"--against={ref}", "o.yaml")
    assert (status, text.startswith(f'"{ref}" is not a')) == (2, True)


def test_against_requires_a_repository(diff, contract_file):
    contract_file(ORDERS, "o.yaml")
    status, text = diff("--against", "HEAD", "o.yaml")
    assert (status, "needs o.yaml to be in a git repository" in text) == (2, True)


@pytest.mark.parametrize(
    ("contract_files", "dependency_files", "edit", "message"),
    [
        (
            {"p/shop/order.proto": 'syntax = "proto3"; import "common/money.proto"; message Order { Money price = 1; }'},
            {"p/common/money.proto": 'syntax = "proto3"; message Money { int64 cents = 1; }'},
            ("int64", "int32"),
            "column price.cents is narrowed from bigint to int",
        ),
        (
            {"d/models/m.yml": "models: [{name: m, columns: [{name: a, data_type: int, tests: [accepted_values: {values: ['{{ var(\"top\") }}']}]}]}]"},
            {"d/dbt_project.yml": "name: d\nvars: {top: 5}"},
            ("5", "6"),
            'rule "a is one of 5" is changed to "a is one of 6"',
        ),
    ],
)  # fmt: skip
def test_against_reads_dependencies_at_the_ref(
    diff, commit, contract_file, contract_files, dependency_files, edit, message
):
    commit(contract_files | dependency_files)
    ((name, text),) = dependency_files.items()
    contract_file(text.replace(*edit), name)
    assert message in diff("--against", "HEAD", *contract_files)[1]
