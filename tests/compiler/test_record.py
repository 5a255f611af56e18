import pytest

from enforcer import ContractError
from enforcer.rules.record import PROPERTY, Record


def test_a_record_reads_back_whole(compiled):
    rules = compiled(
        """
        name: t
        version: 1.10
        columns: {id: int, at: "struct<x:int>", n: {type: int, min: 0, references: p.id}}
        primary_key: id
        checks: [{name: few, expression: n < 9, tolerance: 2}]
        """
    )
    record = Record.of(rules, rules.checks, ["few"])
    assert Record.read(record.to_properties()) == record
    assert record.columns == ("id", "at", "at.x", "n")
    assert record.keys == {"t_primary_key": "unique (id)", "n_references": "(n) references p (id)"}
    assert [record.is_newer_than(version) for version in ("1.9", "1.10.0", "2", None)] == [True, False, False, False]
    assert Record(version="1.0").is_newer_than("1.0.0-rc2")
    assert not Record(version="1.0.0-rc2").is_newer_than("1.0.0-rc10")


def test_a_record_may_lack_any_list():
    text = '{"format": 1, "name": "t", "version": null, "required": ["id"], "checks": ["n_min"]}'
    assert Record.read({PROPERTY: text}) == Record("t", required=("id",), checks=("n_min",))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format": 2, "parts": 1}', "damaged"), ('{"format": 3}', "Upgrade")],
)
def test_a_record_that_cannot_be_read(text, complaint):
    with pytest.raises(ContractError, match=complaint):
        Record.read({PROPERTY: text})
