"""What export carries beside a format's own constructs. A native contract stands in for those."""

import pytest
from hypothesis import given, settings

from enforcer.errors import Place
from enforcer.formats.carried import remainder, restore
from enforcer.formats.dumping import dump
from enforcer.formats.nodes import YamlFile
from tests.compiler.generated import contracts
from tests.compiler.test_native_writer import read

CONTRACT = """
name: t
contact: a@example.com
columns:
  id: {type: varchar(8), pii: true, pattern: x}
  n: {type: int, rules: [{min: 0, tolerance: 3}]}
checks: [n <> 1, n <> 2]
"""
CONSTRUCTS = """
name: t
columns:
  id: string
  n: {type: int, min: 0}
checks: [n <> 2]
"""


def restored(carried, approximation):
    file = YamlFile.of_text(carried, "carried.yaml")
    return restore(file, file.documents[0], approximation), file.faults


def after_edit(old, new):
    assert old in CONSTRUCTS
    contract, faults = restored(dump([remainder(read(CONTRACT), read(CONSTRUCTS))]), read(CONSTRUCTS.replace(old, new)))
    assert faults == []
    return contract


def test_only_what_is_missing_is_carried():
    assert remainder(read(CONTRACT), read(CONTRACT)) == {}
    carried = remainder(read(CONTRACT), read(CONSTRUCTS))
    assert [list(entry) for entry in carried.pop("order")] == [["checks"]]
    assert carried == {
        "contact": "a@example.com",
        "columns": {"id": {"pii": True, "rules": [{"pattern": "x"}]}},
        "checks": ["n <> 1"],
        "instead": [
            {"of": {"column": "id", "type": "string"}, "read": {"column": "id", "type": "varchar(8)"}},
            {"of": {"column": "n", "rules": {"min": 0}}, "read": {"column": "n", "rules": {"min": 0, "tolerance": 3}}},
        ],
    }


@settings(max_examples=40)
@given(contracts(), contracts())
def test_any_contract_is_restored_from_any_other(contract, approximation):
    assert restored(dump([remainder(contract, approximation)]), approximation) == (contract, [])


@pytest.mark.parametrize(
    ("edit", "effect"),
    [
        (("min: 0", "min: 5"), ("rules: [{min: 0, tolerance: 3}]", "min: 5")),
        ((", min: 0", ""), (", rules: [{min: 0, tolerance: 3}]", "")),
        (("min: 0", "min: 0, max: 9"), ("type: int", "type: int, max: 9")),
        (("id: string", "id: varchar(3)"), ("varchar(8)", "varchar(3)")),
        (("checks: [n <> 2]", ""), (", n <> 2", "")),
        (("[n <> 2]", "[n <> 3, n <> 2]"), ("n <> 2]", "n <> 2, n <> 3]")),
        (("checks:", "  day: date\nchecks:"), ("checks:", "  day: date\nchecks:")),
        (("name: t", "name: u\ncontact: b"), ("name: t\ncontact: a@example.com", "name: u\ncontact: b")),
    ],
)
def test_a_later_edit_takes_effect(edit, effect):
    assert after_edit(*edit) == read(CONTRACT.replace(*effect))


def test_the_rules_of_a_renamed_column_are_listed():
    contract = after_edit("id: string", "key: string")
    assert [column.column for column in contract.columns] == ["key", "n"]
    assert [(entry.reason, entry.place.file) for entry in contract.unenforced] == [
        (f'"{rule}" of column "id", which is no longer declared', "carried.yaml") for rule in ("pattern", "pii")
    ]


def test_rules_keep_their_lines():
    contract, _ = restored("contact: x\nchecks:\n  - n <> 1", read(CONSTRUCTS))
    assert [check.place for check in contract.checks] == [Place("t.yaml", 6), Place("carried.yaml", 3)]
    assert (contract.place, contract.fields[1].limits[0].place) == (Place("t.yaml", 2), Place("t.yaml", 5))


@pytest.mark.parametrize(
    ("carried", "complaint"),
    [
        ("chekcs: [n > 0]", 'Did you mean "checks"'),
        ("columns: {n: {minimum: 0}}", 'Did you mean "min"'),
        ("unique: [[gone]]", 'no column "gone"'),
        ("primary_key: [n]", "Remove one of them"),
        ("instead: [{read: {owner: x}}]", 'needs "of"'),
        ("instead: [{of: {owner: x, contact: y}}]", "one setting or rule"),
    ],
)
def test_a_faulty_remainder_is_located(carried, complaint):
    _, (fault,) = restored(f"owner: x\n{carried}", read(CONSTRUCTS + "primary_key: [id]"))
    assert complaint in fault.message
    assert fault.place == Place("carried.yaml", 2)
