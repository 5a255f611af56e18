import json
import os
import subprocess
import sys

import pytest

from enforcer.cli.main import main
from enforcer.cli.offline import COMMANDS
from enforcer.reporting.report import Report, Violation
from tests.support import ROOT

CONTRACT = """
name: t
description: It's here.
columns:
  id: {type: bigint, description: The key.}
  code: {type: varchar(3), enum: [a]}
  tags: array<string>
  tags[]: {required: true}
primary_key: id
partition_by: code
"""


def test_ddl_is_stable(contract_file, capsys):
    """Writes compare this text with what tables hold, so a change to it needs a migration."""
    assert main(["ddl", str(contract_file(CONTRACT)), "--warehouse", "/lake"]) == 0
    record = (
        '{"name":"t","columns":["id","code","tags"],"required":["id"],"checks":["code_enum","tags_element_required"],'
        '"keys":{"t_primary_key":"unique (id)"},"contract":{"name":"t","columns":{"id":"bigint",'
        '"code":{"type":"varchar(3)","enum":["a"]},"tags":"array<string>","tags[]":{"required":true}},'
        '"primary_key":["id"],"partition_by":["code"]}}'
    )
    assert capsys.readouterr().out.splitlines() == [
        "CREATE TABLE delta.`/lake/t` (",
        "  `id` BIGINT NOT NULL COMMENT 'The key.',",
        "  `code` VARCHAR(3),",
        "  `tags` ARRAY<STRING>",
        ") USING delta",
        "PARTITIONED BY (`code`)",
        r"COMMENT 'It\'s here.'",
        "TBLPROPERTIES (",
        """  'enforcer.contract' = '{"format": 2, "parts": 2}',""",
        f"  'enforcer.contract.0' = '{record[:255]}',",
        f"  'enforcer.contract.1' = '{record[255:]}',",
        "  'delta.constraints.tags_element_required' = '`tags` IS NULL OR forall(`tags`, x1 -> x1 IS NOT NULL)'",
        ");",
        "",
        "ALTER TABLE delta.`/lake/t` ADD CONSTRAINT code_enum CHECK (`code` IS NULL OR `code` IN ('a'));",
    ]


def test_explain_as_json_and_into_a_report(contract_file, capsys, tmp_path):
    assert main(["--json", "explain", str(contract_file(CONTRACT)), "--report", str(tmp_path / "out/r.json")]) == 0
    (table,) = printed = json.loads(capsys.readouterr().out)
    assert table["rules"][-1]["rule"] == "t_primary_key"
    assert json.loads((tmp_path / "out/r.json").read_text()) == printed


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["ddl", "nowhere.yaml"], "nowhere.yaml: No such file"),
        (["write", "vists", "x.csv"], 'Did you mean "visits"'),
        (["explain", "--env", "nope"], 'no environment "nope"'),
    ],
)
def test_faulty_usage_exits_2(arguments, complaint, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main(arguments) == 2
    assert complaint in capsys.readouterr().err


def test_ddl_and_explain_do_not_import_spark():
    code = "import sys; from enforcer.cli.main import main; main(['ddl']); main(['explain']); print('pyspark' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("False\n")


def test_missing_java_is_one_line(tmp_path):
    environment = {**os.environ, "JAVA_HOME": "", "PATH": str(tmp_path)}
    command = [sys.executable, "-m", "enforcer", "check", "pages"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr == "Java was not found on the PATH. Spark needs Java: install Java 25, or set JAVA_HOME.\n"


def test_a_refusal_reads_as_a_table():
    violations = [
        Violation("amount_min", "check", ["amount"], "error", 3, [{"id": 17, "amount": "-4.00"}], "Delta CHECK"),
        Violation("note_check", "check", ["note"], "warn", 1200, [{"note": "\x1b[2J a"}, {"note": None}]),
        Violation("t_primary_key", "unique", ["id"], "error", 2, [{"id": 88, "_remark": "twice in this batch"}]),
    ]
    assert str(Report("t", "refused", 12, 5000, violations=violations)).splitlines() == [
        "t: refused 5,000 rows; the table is unchanged at version 12",
        "",
        "  rule                   enforced by    rows   examples",
        "  amount_min             Delta CHECK       3   id=17 amount=-4.00",
        r'  note_check (warning)   audit         1,200   note="\u001b[2J a"',
        "                                               note=NULL",
        "  t_primary_key          audit             2   id=88 (twice in this batch)",
    ]


def test_no_part_of_a_table_steers_the_terminal():
    wrong = Violation("a_type", "type", ["a"], "error", 1, [{"a": "x", "_remark": "\x1b[2J"}], message="\x1b[1m")
    lines = str(Report("t", "refused", 1, 1, violations=[wrong])).splitlines()
    assert [line.split()[-1] for line in lines[-2:]] == [r"(\x1b[2J)", r"(\x1b[1m)"]


def test_contracts_before_and_after_the_command_add_up(contract_file, capsys):
    one, other = (str(contract_file(f"name: {name}\ncolumns: {{id: int}}", f"{name}.yaml")) for name in "ab")
    assert main(["--contracts", one, "explain", "--contracts", other, "--json"]) == 0
    assert [each["table"] for each in json.loads(capsys.readouterr().out)] == ["a", "b"]


def test_a_broken_pipe_inside_a_command_is_a_failure(monkeypatch, capsys):
    def command(arguments):
        raise BrokenPipeError

    monkeypatch.setitem(COMMANDS, "ddl", command)
    assert main(["ddl"]) == 3
    assert "Unexpected BrokenPipeError" in capsys.readouterr().err
