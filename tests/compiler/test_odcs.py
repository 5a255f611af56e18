import textwrap
from decimal import Decimal

import pytest

from enforcer import ContractError
from enforcer.contract.model import Check, Key, Limit, Metric, Reference, Tolerance
from enforcer.formats.loading import load_contracts
from enforcer.formats.odcs.service_levels import normalize_duration
from enforcer.rules.model import EnforcedBy

HEADER = "apiVersion: v3.2.0\nkind: DataContract\nid: shop\nversion: 1.10\n"
COLUMNS = "[{name: id, logicalType: integer}, {name: code, logicalType: string}, {name: at, logicalType: timestamp}]"


@pytest.fixture
def load_document(tmp_path):
    def load_document(text, **options):
        (tmp_path / "shop.yaml").write_text(HEADER + textwrap.dedent(text).lstrip("\n"))
        return load_contracts(tmp_path / "shop.yaml", **options)

    return load_document


@pytest.fixture
def load_column(load_document):
    return lambda keys, extra_yaml="": load_document(
        f"schema: [{{name: t, properties: [{{name: c, {keys}}}]}}]\n{extra_yaml}"
    )["t"]


@pytest.fixture
def load_quality_rule(load_document):
    return lambda rule, extra_yaml="": load_document(
        f"schema: [{{name: t, properties: {COLUMNS}, quality: [{rule}]}}]\n{extra_yaml}"
    )["t"]


def unenforced(rules):
    return {rule.name: rule.meaning for rule in rules.rules if rule.enforced_by == EnforcedBy.NOBODY}


def meanings(rules):
    assert not unenforced(rules)
    return {rule.name: rule.meaning for rule in rules.rules}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("logicalType: integer", "bigint"),
        ("logicalType: integer, logicalTypeOptions: {format: u16}", "int"),
        ("logicalType: number", "double"),
        ("logicalType: number, physicalType: 'NUMERIC(12, 2)'", "decimal(12,2)"),
        ("physicalType: NUMERIC, customProperties: [{property: precision, value: 5}, {property: scale, value: '3'}]", "decimal(5,3)"),
        ("logicalType: string, physicalType: 'varchar[50]'", "varchar(50)"),
        ("logicalType: string, physicalType: PhoneNumber", "string"),
        ("logicalType: date, physicalType: timestamp", "timestamp"),
        ("logicalType: date, logicalTypeOptions: {format: 'yyyy-MM-dd HH:mm'}", "timestamp"),
        ("logicalType: timestamp, logicalTypeOptions: {timezone: false}", "timestamp_ntz"),
        ("logicalType: time", "string"),
        ("logicalType: vector, logicalTypeOptions: {dimensions: 3}", "array<float>"),
        ("physicalType: 'array<struct<a:int,b:date>>', items: {properties: [{name: b, required: true}]}", "array<struct<a:int,b:date>>"),
        ("logicalType: map, map: {key: {logicalType: string}, value: {items: {logicalType: boolean}}}", "map<string,array<boolean>>"),
        ("logicalType: array", "any"),
        ("logicalType: object, properties: [{name: a}]", "any"),
        ("description: untyped", "any"),
    ],
)  # fmt: skip
def test_property_type_is_resolved(load_column, keys, expected):
    assert str(load_column(keys).contract.fields[0].type) == expected


def test_dialect_is_inferred_from_server_unless_specified(load_document):
    text = "servers: [{server: s, type: snowflake}]\nschema: [{name: t, properties: [{name: c, physicalType: INT}]}]"
    assert str(load_document(text)["t"].contract.fields[0].type) == "decimal(38,0)"
    assert str(load_document(text, dialect="bigquery")["t"].contract.fields[0].type) == "bigint"


@pytest.mark.parametrize(
    ("logical", "options", "expected"),
    [
        ("integer", "minimum: 1, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false", {"c_max": "c <= 9", "c_exclusive_min": "c > 1"}),
        ("number", "minimum: 0, exclusiveMaximum: 1.50", {"c_min": "c >= 0", "c_exclusive_max": "c < 1.50"}),
        ("integer", "multipleOf: 5", {"c_multiple_of": "c % 5 = 0"}),
        ("number", "multipleOf: 0.1", {"c_multiple_of": "CAST(CAST(c AS STRING) AS DECIMAL(38,18)) % 0.1 = 0"}),
        ("number, physicalType: 'decimal(9,5)'", "multipleOf: 1e-05", {"c_multiple_of": "c % 0.00001 = 0"}),
        ("object, properties: [{name: a, physicalName: b, logicalType: string}]", "required: [a]", {"c_b_required": "c.b is not NULL"}),
        ("integer", "format: u8", {"c_min": "c >= 0", "c_max": "c <= 255"}),
        ("date", "minimum: 2020-01-01, format: yyyy-MM-dd", {"c_min": "c >= 2020-01-01"}),
        ("string", "minLength: 2, pattern: ^a, format: email", {"c_min_length": "length of c >= 2", "c_pattern": "c matches ^a", "c_format": "c has the format email"}),
        ("string, physicalType: varchar(8)", "maxLength: 8", {"c_length": "length of c <= 8"}),
        ("array, items: {logicalType: string}", "maxItems: 3, uniqueItems: true", {"c_max_length": "length of c <= 3", "c_unique_items": "size(array_distinct(c)) = size(c)"}),
        ("object, properties: [{name: a, logicalType: string}]", "required: [A], minProperties: 1", {"c_min_properties": "c IS NULL OR num_nonnulls(c.a) >= 1", "c_a_required": "c.a is not NULL"}),
        ("vector", "dimensions: 3", {"c_min_length": "length of c >= 3", "c_max_length": "length of c <= 3"}),
    ],
)  # fmt: skip
def test_logical_type_options_become_rules(load_column, logical, options, expected):
    assert meanings(load_column(f"logicalType: {logical}, logicalTypeOptions: {{{options}}}")) == expected


def test_keys_names_and_metadata_are_read(load_document):
    contracts = load_document("""
        team: {members: [{username: old, role: owner, dateOut: 2020-01-01}, {username: ann, role: Owner}]}
        support: [{channel: help, url: 'mailto:help@example.com'}]
        slaProperties: [{property: retention, value: 3, unit: y}, {property: latency, value: 4, unit: d, element: orders.placed}]
        schema:
          - name: customers
            id: c
            physicalName: customers_v2
            properties:
              - {name: number, id: n, physicalName: nr, logicalType: integer, primaryKey: true, primaryKeyPosition: 2}
              - {name: land, logicalType: string, primaryKey: true, primaryKeyPosition: 1, enum: [{value: NO}, {value: SE}]}
          - name: orders
            properties:
              - {name: customer, logicalType: integer, relationships: [{to: /schema/c/properties/n}]}
              - {name: land, logicalType: string, partitioned: true, classification: restricted}
              - {name: placed, physicalName: ts, logicalType: timestamp, isNullable: false}
              - {name: total, semanticType: measure, transformLogic: SUM(x)}
            relationships:
              - {from: [orders.land, orders.customer], to: [customers.land, customers.number]}
    """)
    customers, orders = (rules.contract for rules in contracts)
    assert (customers.name, customers.version, customers.owner) == ("customers_v2", "1.10", "ann")
    assert customers.primary_key == Key((("land",), ("nr",)))
    assert customers.fields[1].limits == (Limit("enum", ("NO", "SE")),)
    assert orders.references == (
        Reference((("customer",),), "customers_v2", (("nr",),)),
        Reference((("land",), ("customer",)), "customers_v2", (("land",), ("nr",))),
    )
    assert [reference.place.line for reference in orders.references] == [17, 22]
    assert (orders.partition_by, orders.pii_columns, orders.required) == (("land",), {"land"}, {("ts",)})
    assert orders.audits == (Metric("freshness", (("ts",),), (("max", "4d"),)),)
    assert orders.contact == "help@example.com"
    assert orders.meta["slaProperties"] == [{"property": "retention", "value": "3", "unit": "y"}]
    assert orders.meta["measures"] == {"total": {"transformLogic": "SUM(x)"}}


def test_relationship_resolves_target_in_another_file(load_column, tmp_path):
    other_document = "schema: [{id: s, name: people, properties: [{id: p, name: nr, logicalType: integer}]}]"
    (tmp_path / "other.yaml").write_text(HEADER + other_document)
    rules = load_column("logicalType: integer, relationships: [{to: 'other.yaml#/schema/s/properties/p'}]")
    assert rules.contract.references == (Reference((("c",),), "people", (("nr",),)),)


@pytest.mark.parametrize(
    ("keys", "name", "reason"),
    [
        ("relationships: [{to: 'https://example.com/a.yaml#/schema/s/properties/p'}]", "c_references", "remote references are not supported"),
        ("relationships: [{to: schema/s/properties/p}]", "c_references", 'no object or property has the id "s"'),
        ("relationships: [{to: people.id}]", "c_references", '"people" has no contract'),
        ("relationships: [{to: people..id}]", "c_references", "as object.property"),
        ("logicalType: string, logicalTypeOptions: {format: iban}", "c_format", '"iban" of c is not known'),
        ("logicalType: string, logicalTypeOptions: {minLen: 3}", "c_minlen", '"minLen: 3" of c is not known'),
        ("relationships: [{too: people.id}]", "c_references", '"to" is required'),
        ("logicalType: integer, logicalTypeOptions: {multipleOf: 2 + 3}", "c_multiple_of", "expected a number"),
        ("logicalType: integer, logicalTypeOptions: {multipleOf: 0}", "c_multiple_of", "other than 0"),
        ("properties: [{name: a, logicalType: string}], minProperties: 1 OR true", "c_min_properties", "non-negative integer"),
        ("logicalType: string, enum: [{label: a}]", "c_enum", 'no entry has a "value"'),
        ("logicalType: array, items: [{logicalType: string, required: true}]", "c_items", "must be a single mapping"),
        ("logicalType: timestamp, logicalTypeOptions: {defaultTimezone: localtime}", "c_timezone", "is not known"),
        ("quality: [{metric: nullValues, mustNotBe: 1, mustBeLesThan: 4}]", "c_mustbelesthan", '"mustBeLessThan"?'),
        ("quality: [{metric: missingValues, arguments: {missingValue: [x]}}]", "c_missingvalue", '"missingValues"?'),
        ("logicalType: string, requierd: true", "c_requierd", 'Did you mean "required"?'),
        ("properties: [{name: a, required: true}]", "c_a_required", '"c" has an incomplete type'),
        ("quality: [{type: text, description: Looks right.}]", "c_quality", "prose: Looks right."),
        ("quality: [{type: custom, engine: soda, implementation: {type: x}}]", "c_quality", "a rule for soda: {type: x}"),
        ("quality: [{rule: lovely, mustBe: 1}]", "c_quality", '"lovely" is not a standard ODCS metric'),
        ("quality: [{metric: nullValues, mustBeBelow: 1}]", "c_quality", "no known operator"),
        ("quality: [{metric: nullValues, mustBeLessThan: few}]", "c_quality", 'requires a number, got "few"'),
        ("quality: [{query: 'SELECT avg(d) FROM t', mustBe: 1}]", "c_quality", 'no column "d"'),
        ("quality: [{query: 'SELECT min(c), max(c) FROM t', mustBe: 1}]", "c_quality", "several columns"),
        ("quality: [{query: 'DELETE FROM t', mustBe: 1}]", "c_quality", "one SELECT"),
        ("quality: [{query: 'SELECT ${UNSET_LIMIT}', mustBe: 1}]", "c_quality", "UNSET_LIMIT is not set"),
    ],
)  # fmt: skip
def test_unenforced_rule_has_reason_and_line_number(load_column, keys, name, reason):
    rules = load_column(keys)
    assert reason in unenforced(rules)[name]
    assert {rule.place.line for rule in rules.rules} == {5}


def test_library_rules_with_upper_bound_become_row_rules(load_column):
    rules = """logicalType: string, quality: [
        {metric: nullValues, mustBe: 0},
        {metric: missingValues, arguments: {missingValues: [null, '', N/A]}, mustBeLessThan: 3, severity: warning},
        {metric: invalidValues, arguments: {validValues: [a, null]}, mustBeLessOrEqualTo: 5, unit: percent},
        {rule: validValues, validValues: [a, b], id: old},
        {metric: duplicateValues, mustBe: 0}]"""
    contract = load_column(rules).contract
    (field,) = contract.fields
    assert field.required
    not_missing_sql = "c IS NOT NULL AND c NOT IN ('', 'N/A')"
    assert field.checks == (
        Check(not_missing_sql, name="c_missing_values", severity="warn", tolerance=Tolerance(2, False)),
    )
    assert field.limits == (
        Limit("enum", ("a",), tolerance=Tolerance(Decimal("0.05"), True)),
        Limit("enum", ("a", "b"), name="old"),
    )
    assert contract.unique == (Key((("c",),)),)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("metric: rowCount, mustBeBetween: [1, 9]", Metric("row_count", (), (("exclusive_min", "1"), ("exclusive_max", "9")), scope="result")),
        ("metric: rowCount, mustBe: 1_000", Metric("row_count", (), (("min", "1000"), ("max", "1000")), scope="result")),
        ("metric: nullValues, arguments: {properties: [id]}, unit: percent, mustBeBetween: [0, 5]", Metric("null_share", (("id",),), (("min", "0%"), ("exclusive_max", "5%")), scope="result")),
    ],
)  # fmt: skip
def test_library_rule_becomes_metric(load_quality_rule, rule, expected):
    assert load_quality_rule(f"{{{rule}}}").contract.audits == (expected,)


@pytest.mark.parametrize(
    ("rule", "query", "condition"),
    [
        ("metric: rowCount, mustNotBeBetween: [1, 9]", "SELECT count(*) FROM {this}", "value <= 1 OR value >= 9"),
        ("metric: duplicateValues, arguments: {properties: [id]}, mustBeLessThan: 3", "SELECT count(*) FROM (SELECT 1 FROM {this} WHERE id IS NOT NULL GROUP BY id HAVING count(*) > 1) AS repeated", "value < 3"),
        ("query: 'SELECT max(id) FROM ${schema}.${object};', mustBeLessThan: 5", "SELECT max(id) FROM {this}", "value < 5"),
        ("query: 'SELECT max(t.id) FROM shop.T', mustNotBe: 5", "SELECT MAX(t.id) FROM {this} AS T", "value <> 5"),
        ("query: 'SELECT count(*) FROM t WHERE id > 0', mustBeLessThan: 9", "SELECT COUNT(*) FROM {this} WHERE id > 0", "value < 9"),
        ("query: 'SELECT min(id) > 0 FROM {object}', mustBe: true", "SELECT min(id) > 0 FROM {this}", "CAST(value AS DOUBLE) = 1"),
        ("query: 'SELECT sum(id) / count(*) FROM t', mustBe: 2", "SELECT SUM(id) / NULLIF(COUNT(*), 0) FROM {this}", "value = 2"),
        ("query: 'SELECT quantile_cont(id, 0.5) FROM t', mustBe: 2", "SELECT PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY id) FROM {this}", "value = 2"),
        ("query: 'SELECT max(\"id\") FROM \"t\"', mustBe: 2", "SELECT MAX(`id`) FROM {this}", "value = 2"),
    ],
)  # fmt: skip
def test_query_result_is_compared_with_threshold(load_quality_rule, rule, query, condition):
    rules = load_quality_rule(f"{{{rule}}}")
    assert rules.contract.audits[0].sql == f"SELECT value FROM ({query}) AS measured(value) WHERE NOT ({condition})"
    assert [rule.scope for rule in rules.rules] == ["result"]


def test_query_counting_invalid_rows_becomes_check(load_quality_rule):
    rule = """{name: coded, query: "SELECT COUNT(*) FROM t WHERE code !~ '^A'", mustBe: 0}"""
    (compiled,) = load_quality_rule(rule, "servers: [{server: s, type: postgres}]").rules
    assert (compiled.name, compiled.enforced_by) == ("coded", EnforcedBy.CHECK)
    assert compiled.meaning == "NOT (NOT code RLIKE '^A')"


def test_query_resolves_logical_column_names(load_column):
    rules = load_column("physicalName: p, logicalType: integer, quality: [{query: 'SELECT max(c) FROM t', mustBe: 2}]")
    assert "SELECT MAX(`p`) FROM {this}" in rules.contract.audits[0].sql


def test_environment_variables_are_expanded_except_in_metadata(load_column, monkeypatch):
    keys = "logicalType: integer, logicalTypeOptions: {minimum: '${LOW}', maximum: '${HIGH:-9}'}"
    unused_server = "servers: [{server: s, type: postgres, host: '${SECRET}'}]"
    monkeypatch.setenv("SECRET", "hidden")
    with pytest.raises(ContractError, match=r'shop.yaml:5: "minimum" cannot be read: .* LOW is not set'):
        load_column(keys)
    monkeypatch.setenv("LOW", "2")
    rules = load_column(keys, unused_server)
    assert meanings(rules) == {"c_min": "c >= 2", "c_max": "c <= 9"}
    assert rules.contract.meta["servers"][0]["host"] == "${SECRET}"


@pytest.mark.parametrize(
    ("servers", "path", "table"),
    [
        ("{type: databricks, catalog: main, schema: sales}", None, "main.sales.t"),
        ("{type: databricks, catalog: dev, schema: sales}, {type: databricks, catalog: main, schema: sales}", None, None),
        ("{type: s3, format: delta, location: 's3://lake/{model}'}", "s3://lake/t", None),
        ("{type: s3, format: parquet, location: 's3://lake/{model}'}", None, None),
    ],
)  # fmt: skip
def test_table_location_requires_unambiguous_delta_server(load_column, servers, path, table):
    contract = load_column("logicalType: string", f"servers: [{servers}]").contract
    assert (contract.path, contract.table) == (path, table)


def test_default_time_zone_applies_to_contract_or_limits(load_document):
    options = "{minimum: '2020-01-01 00:00:00', defaultTimezone: Asia/Tokyo}"
    zoned_property = f"{{name: a, logicalType: timestamp, logicalTypeOptions: {options}}}"
    assert (
        load_document(f"schema: [{{name: t, properties: [{zoned_property}]}}]")["t"].contract.timezone == "Asia/Tokyo"
    )
    mixed = load_document(
        f"schema: [{{name: t, properties: [{zoned_property}, {{name: b, logicalType: timestamp}}]}}]"
    )["t"].contract
    assert (mixed.timezone, mixed.fields[0].limits[0].values) == ("UTC", ("2020-01-01 00:00:00+09:00",))


def test_timestamp_literals_use_property_time_zone(load_document):
    (rules,) = load_document("""
        schema:
          - name: t
            properties:
              - name: a
                logicalType: timestamp
                logicalTypeOptions: {defaultTimezone: Asia/Tokyo}
                enum: ['2020-01-01 00:00:00']
                quality: [{metric: missingValues, arguments: {missingValues: ['1970-01-01 00:00:00']}}]
              - {name: b, logicalType: timestamp}
    """)
    field = rules.contract.fields[0]
    assert field.limits[0].values == ("2020-01-01 00:00:00+09:00",)
    assert field.checks[0].expression.endswith("NOT IN (TIMESTAMP_LTZ '1970-01-01 00:00:00+09:00')")


def test_all_errors_are_reported_together(load_document):
    with pytest.raises(ContractError) as raised:
        load_document("""
            schema:
              - name: t
                properties:
                  - {name: a, required: maybe}
                  - {name: A}
                  - {logicalType: string}
              - description: nameless
        """)
    assert [(fault.place.line, fault.message) for fault in raised.value.faults] == [
        (8, '"required" has the invalid value "maybe": expected true or false.'),
        (9, '"A" is declared twice: names are case-insensitive.'),
        (10, 'a property requires a "name".'),
        (11, 'a schema object requires a "name": the name of its table.'),
    ]


@pytest.mark.parametrize(
    ("text", "expected"), [("PT1H30M", "1h30m"), ("P1M", "30d"), ("1 year", "365d"), ("500 ms", "0.5s"), ("2 days", "2days")]
)  # fmt: skip
def test_duration_is_normalized(text, expected):
    assert normalize_duration(text) == expected
