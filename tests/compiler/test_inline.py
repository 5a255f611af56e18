import json
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
import yaml

from enforcer import ContractError
from enforcer.formats.loading import load_contracts
from tests.compiler.test_loading import DBT, DCS, NATIVE, ODCS, PROTO
from tests.support import read_contracts


def refusal(sources):
    with pytest.raises(ContractError) as caught:
        load_contracts(sources)
    return str(caught.value)


def table(**column):
    return {"name": "t", "columns": {"a": column}}


@pytest.mark.parametrize("text", [NATIVE, DBT, ODCS, DCS])
def test_text_and_dicts_mean_what_the_file_does(text, contract_file):
    data = yaml.safe_load(text)
    indented = "\n" + "".join(f"    {line}\n" for line in text.splitlines()) + "    "
    forms = [text, indented, indented.lstrip(), indented.replace("\n", "\r\n"), json.dumps(data), data, [data]]
    expected = read_contracts(contract_file(text))
    assert [read_contracts(form) for form in forms] == [expected] * len(forms)


def test_all_forms_mix_in_a_list(contract_file):
    several = """
        name: b
        columns: {id: {type: bigint, references: native.id}}
        ---
        consumer: report
        reads: b
    """
    dicts = [{"name": name, "columns": {"id": "int"}} for name in "cd"]
    contracts = load_contracts([contract_file(NATIVE), "{name: a, columns: {id: int}}", several, dicts])
    assert contracts.names == ["native", "a", "b", "c", "d"]
    assert [str(each.place) for each in contracts.consumers] == ["<text 3>:5"]


@pytest.mark.parametrize("path", ["ordrs.yaml", "{env}/a.yaml", "[old]", "a: b.yaml", "conf\new.yaml", "a.yaml\n"])
def test_a_mistyped_path_is_missing(path):
    assert refusal(path) == f"{path}: No such file or directory."


def test_faults_are_located(contract_file):
    assert refusal("\n  name: t\n  columns: {a: integr}\n").startswith('<text>:3: column "a" has a faulty type')
    assert refusal("{name: t, columns: {id: int}").startswith("<text>:2: this is not valid YAML")
    assert refusal("name: t\ndescription: \b\n") == "<text>:2: YAML cannot hold the character U+0008."
    assert refusal(table(type="int", minimun=1)).startswith("<dict>['columns']['a']['minimun']: column \"a\" has an")
    path = contract_file(NATIVE + "x: 1")
    lines = refusal([table(type="int") | {"checks": ["a > 0", "b > 0"]}, path, "{name: u}"]).splitlines()
    assert [line.partition(": ")[0] for line in lines] == [f"{path}:3", "<dict 1>['checks'][1]", "<text 3>:1"]


@pytest.mark.parametrize(
    ("type_", "values", "sql"),
    [
        ("string", ("017", "NO", "null", "", "<<", None), "('017', 'NO', 'null', '', '<<')"),
        ("decimal(30,10)", [Decimal("1.10"), Decimal("1E+2"), 0.1, 1e-7, 17], "(1.10, 100, 0.1, 0.0000001, 17)"),
        ("boolean", {True, False}, "(false, true)"),
        ("date", [date(2031, 1, 5)], "(DATE '2031-01-05')"),
        (
            "timestamp",
            [datetime(2031, 1, 5, 1, 2, 3, 40, timezone(timedelta(hours=2)))],
            "(TIMESTAMP_LTZ '2031-01-05 01:02:03.000040+02:00')",
        ),
    ],
)
def test_python_values_keep_their_meaning(type_, values, sql):
    (rule,) = load_contracts(table(type=type_, enum=values, required=False, description=None))["t"].rules
    assert f"IN {sql}" in rule.predicate


def test_what_no_contract_can_hold_is_named():
    assert refusal(table(type=int)).startswith("<dict>['columns']['a']['type']: a contract cannot hold a value of")
    assert refusal(table(type="int") | {"properties": {"p": None}}).endswith('the property "p" cannot be None.')
    assert "is not a number" in refusal(table(type="double", max=float("nan")))
    assert refusal([None]) == "A contract is given as a path, text or a dict, and not as NoneType."
    assert refusal(PROTO).endswith("Give the path of a .proto file.")


def nested(levels, width=1):
    value = "x"
    for _ in range(levels):
        value = [value] * width
    return value


def test_the_limits_hold_for_dicts():
    cycle = {}
    cycle |= {"a": cycle, "b": cycle}
    for value in [cycle, nested(63), nested(5000), nested(30, 9), [0] * 1_000_000]:
        assert "a dict may nest 64 deep and expand to 1,000,000" in refusal(table(type="int") | {"meta": {"m": value}})
    assert "larger than the limit" in refusal(table(type="string", enum=["x" * 1000] * 5001))
    assert load_contracts(table(type="int") | {"meta": {"m": nested(62)}}).names == ["t"]


def aliases(count, width):
    return "x0: &x0 [a]\n" + "".join(f"x{n + 1}: &x{n + 1} [{f'*x{n}, ' * width}]\n" for n in range(count))


EXCESSES = {
    "larger than the limit": "#" * 5_000_001,
    "may nest 64 deep": "x: " + "[" * 10_000 + "]" * 10_000,
    "nest 64 deep": aliases(500, 1),
    "expand to 1,000,000 values": aliases(12, 9),
    "1,000,000 values": "x: &x [*x]",
    "expand to 50,000,000 characters": f"x: &x {'a' * 100_000}\ny: [{'*x, ' * 1000}]",
}


@pytest.mark.parametrize("message", EXCESSES)
def test_the_limits_hold_in_every_yaml_format(message, tmp_path):
    for text in (NATIVE, DBT, ODCS, DCS):
        (tmp_path / "a.yaml").write_text(text + EXCESSES[message])
        assert message in refusal(tmp_path / "a.yaml")
        assert message in refusal(text + EXCESSES[message])


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (f"```yaml\n{NATIVE}```\n", "Remove the ``` lines"),
        ("name:\u00a0t\ncolumns: {a: int}\n", "special space (U+00A0)"),
        ("name: t\ncolumns:\n\u00a0\u00a0a: int\n", "special space (U+00A0)"),
    ],
)
def test_what_pasting_brings_along_is_named(text, hint):
    assert hint in refusal(text)
