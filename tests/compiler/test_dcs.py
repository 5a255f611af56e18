import textwrap

import pytest

from enforcer import ContractError
from enforcer.contract.model import Key, Limit, Metric, Reference
from enforcer.formats.loading import load_contracts
from tests.compiler.test_odcs import meanings, unenforced


@pytest.fixture
def load_document(tmp_path):
    def load_document(text):
        header = "dataContractSpecification: 1.2.1\nid: shop\n"
        (tmp_path / "shop.yaml").write_text(header + textwrap.dedent(text).lstrip("\n"))
        return load_contracts(tmp_path / "shop.yaml")

    return load_document


@pytest.fixture
def load_field(load_document):
    return lambda keys, extra_yaml="": load_document(f"models: {{t: {{fields: {{c: {{{keys}}}}}}}}}\n{extra_yaml}")["t"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("type: integer", "int"),
        ("type: long", "bigint"),
        ("type: float", "float"),
        ("type: number", "double"),
        ("type: decimal", "decimal(38,18)"),
        ("type: number, precision: 10, scale: 2", "decimal(10,2)"),
        ("type: timestamp", "timestamp"),
        ("type: timestamp_ntz", "timestamp_ntz"),
        ("type: bytes", "binary"),
        ("type: json", "string"),
        ("type: integer, config: {databricksType: SMALLINT, snowflakeType: NUMBER}", "smallint"),
        ("type: map, values: {type: array, items: {type: date}}", "map<string,array<date>>"),
        ("type: record, fields: {type: {type: text}}", "struct<type:string>"),
        ("type: array, fields: {a: {type: text}}", "array<struct<a:string>>"),
        ("type: object", "any"),
        ("", "any"),
    ],
)
def test_field_type_is_resolved(load_field, keys, expected):
    assert str(load_field(keys, "servers: {s: {type: postgres}}").contract.fields[0].type) == expected


def test_models_rules_and_service_levels_are_read(load_document):
    orders, lines = load_document("""
        info: {title: Shop, version: 2.0, owner: Checkout, contact: {name: Ann, email: ann@example.com}}
        models:
          orders:
            additionalFields: true
            fields:
              id: {$ref: '#/definitions/id', primary: true, minLength: 3}
              placed: {type: timestamp}
              loaded: {type: timestamp}
            quality: [{type: library, metric: rowCount, mustBeBetween: [1, 9]}]
          lines:
            primaryKey: [order, nr]
            fields:
              nr: {type: int, exclusiveMinimum: 0}
              order: {$ref: '#/definitions/id', references: orders.id}
              parts: {type: array, items: {fields: {land: {type: text, enum: [NO, SE], required: true}}}}
        definitions:
          id: {type: text, minLength: 1, pii: true}
        servicelevels:
          freshness: {threshold: P1DT1H, timestampField: orders.placed}
          latency: {threshold: 1h, sourceTimestampField: orders.placed, processedTimestampField: orders.loaded}
          retention: {period: P1Y}
    """)
    contract = orders.contract
    assert (contract.version, contract.owner, contract.contact) == ("2.0", "Checkout", "ann@example.com")
    assert (contract.extra_columns, lines.contract.extra_columns) == ("keep", "refuse")
    assert (contract.primary_key, contract.pii_columns) == (Key((("id",),)), {"id"})
    assert contract.fields[0].limits == (Limit("min_length", ("3",)),)
    row_count, freshness, latency = contract.audits
    assert row_count == Metric("row_count", (), (("min", "1"), ("max", "9")), scope="result")
    assert freshness == Metric("freshness", (("placed",),), (("max", "1d1h"),))
    assert (latency.scope, latency.sql.partition("WHERE ")[2]) == ("table", "loaded > placed + INTERVAL '3600' SECOND")
    assert contract.meta["servicelevels"]["retention"] == {"period": "P1Y"}
    assert lines.contract.references == (Reference((("order",),), "orders", (("id",),)),)
    assert meanings(lines)["parts_land_enum"] == "parts[].land is one of NO, SE"
    assert meanings(lines)["lines_primary_key"] == "no two rows share order, nr"
    assert {rule.name: rule.place.line for rule in lines.rules}["order_min_length"] == 19


def test_precision_not_enforced_by_type_becomes_check(load_field):
    assert meanings(load_field("type: double, precision: 5, scale: 3")) == {
        "c_precision": "abs(c) < 1e2 AND round(c, 3) = c"
    }


def test_negative_scale_is_unenforced(load_field):
    assert unenforced(load_field("type: double, scale: -1")) == {
        "c_scale": '"scale: -1" of c: expected a non-negative integer.'
    }


def test_model_names_differing_only_in_case_raise(load_document):
    with pytest.raises(ContractError, match='"t" is declared twice'):
        load_document("models: {T: {fields: {a: {type: int}}}, t: {fields: {b: {type: int}}}}")


def test_definition_in_another_file_keeps_source_location(load_field, tmp_path):
    (tmp_path / "shared").mkdir()
    other_document = "definitions:\n  a: {$ref: '#/definitions/b'}\n  b: {type: int, minimum: 1}"
    (tmp_path / "shared/types.yaml").write_text(other_document)
    (rule,) = load_field("$ref: 'shared/types.yaml#/definitions/a'").rules
    assert (rule.meaning, str(rule.place)) == ("c >= 1", f"{tmp_path}/shared/types.yaml:3")


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("https://example.com/a.yaml", "remote references are not supported"),
        ("absent.yaml#/a", 'no YAML document was found in "absent.yaml"'),
        ("#/definitions/lop", 'Did you mean "loop"?'),
        ("#/definitions/loop", "is recursive"),
        ("#/definitions/tree", "is recursive"),
    ],
)
def test_unresolved_definition_is_unenforced_and_field_rules_are_retained(load_field, target, reason):
    definitions = "definitions: {loop: {$ref: '#/definitions/loop'}, tree: {items: {$ref: '#/definitions/tree'}}}"
    rules = load_field(f"$ref: '{target}', required: true", definitions)
    (message,) = unenforced(rules).values()
    assert reason in message
    assert (rules.contract.untyped, rules.contract.required) == ({"c"}, {("c",)})


def test_exponential_definition_expansion_raises(load_field):
    definition_template = "d{0}: {{fields: {{a: {{$ref: '#/definitions/d{1}'}}, b: {{$ref: '#/definitions/d{1}'}}}}}}"
    definitions = ", ".join(definition_template.format(level, level + 1) for level in range(30))
    with pytest.raises(ContractError, match=r"exceed .* the maximum count of 100,000"):
        load_field("$ref: '#/definitions/d0'", f"definitions: {{{definitions}}}")


def test_legacy_quality_block_is_unenforced_and_stored_in_metadata(load_field):
    rules = load_field("type: int", "quality: {type: SodaCL, specification: 'checks for t: [row_count > 5]'}")
    assert unenforced(rules) == {"t_quality": "a rule for SodaCL: checks for t: [row_count > 5]"}
    assert rules.contract.meta["quality"] == [{"type": "SodaCL", "specification": "checks for t: [row_count > 5]"}]


def test_query_is_translated_from_rule_dialect(load_field):
    query = "SELECT max(EXTRACT(EPOCH FROM (now() - {field}))) FROM {model}"
    rule = f"{{type: sql, dialect: postgres, query: '{query}', mustBeLessThanOrEqualTo: 60}}"
    (audit,) = load_field(f"type: timestamp, quality: [{rule}]").contract.audits
    assert "- UNIX_MICROS(CAST(c AS TIMESTAMP))) / 1000000" in audit.sql
    assert audit.sql.endswith("FROM {this}) AS measured(value) WHERE NOT (value <= 60)")
