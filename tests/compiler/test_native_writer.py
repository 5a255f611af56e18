from textwrap import dedent

import pytest
import yaml
from hypothesis import given, settings

from enforcer.contract.documents import as_native
from enforcer.formats.dumping import dump
from enforcer.formats.native import read_native
from enforcer.formats.nodes import YamlFile
from tests.compiler.generated import TRAPS, contracts


def read(text):
    file = YamlFile.of_text(dedent(text), "t.yaml")
    contract = read_native(file, file.documents[0])
    assert file.faults == []
    return contract


@pytest.mark.parametrize(
    "text",
    [
        """\
        name: orders
        version: '1.10'
        columns:
          id: bigint
          ref: {type: varchar(32), required: true, unique: true}
          customer: {type: bigint, references: customers.id}
          country: {type: string, enum: ['NO', SE]}
          amount: {type: 'decimal(12,2)', min: 0, max: '9.50', check: this <> 5}
          tags: map<string,int>
          tags[key]: {max_length: 8}
        primary_key: [id]
        unique: [[customer, amount]]
        checks:
          - id > 0
          - {name: small, expression: amount < 5, severity: warn}
        audits:
          - {metric: null_share, column: country, max: 0.2}
        snapshot: {strategy: check}
        """,
        """\
        name: t
        columns:
          a:
            type: any
            min: 0
            rules:
              - {min: 5, severity: warn, tolerance: 2%}
        """,
        "name: t\nextra_columns: keep\nprimary_key: [id]\n",
    ],
)
def test_a_contract_is_written_as_a_person_would(text):
    assert dump([as_native(read(text))]) == dedent(text)


@settings(max_examples=100)
@given(contracts())
def test_any_contract_reads_back_the_same(contract):
    assert read(dump([as_native(contract)])) == contract


def test_text_stays_text_for_other_parsers_too():
    texts = [*TRAPS, "y", "089", "0o17", "12:30", "\n", "a\n\n", " a\n b", "a \nb", "=", "a\u2028b"]
    documents = [{"values": texts, "by_key": dict.fromkeys(texts, 1)}, {text: text for text in texts}]
    written = dump(documents)
    assert list(yaml.safe_load_all(written)) == documents
    assert all(f"'{text}'" in written for text in ("y", "089", "0o17", "1e3"))
