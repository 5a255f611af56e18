"""Reading dbt's models, constraints, sources, snapshots, versions and projects."""

from pathlib import Path
from textwrap import dedent

import pytest

from enforcer.contract.model import Check, History, Key, Limit, Metric, Reference
from enforcer.errors import ContractError
from enforcer.formats.dbt.project import property_files
from enforcer.formats.dbt.reader import read_dbt
from enforcer.formats.loading import load_contracts
from enforcer.formats.nodes import YamlFile
from enforcer.rules.compiler import compile_contract
from tests.support import CORPUS

ORDERS = """
- name: orders
  config: {contract: {enforced: true}}
  columns:
    - name: id
      data_type: bigint
      constraints: [{type: not_null}, {type: primary_key}]
      data_tests: [unique, not_null]
    - name: customer_id
      data_type: bigint
      constraints: [{type: foreign_key, expression: ref('customers'), references_field: id}]
      data_tests: [relationships: {to: ref('customers'), field: id}]
    - name: total
      data_type: numeric(12, 2)
      constraints: [{type: check, expression: (total BETWEEN 0 AND 100)}]
      data_tests:
        - dbt_utils.expression_is_true: {expression: ">= 0"}
        - dbt_utils.accepted_range: {min_value: 0, max_value: 100}
    - name: status
      data_type: varchar(20)
      constraints: [{type: check, expression: "status IN ('new', 'done')"}]
      data_tests: [accepted_values: {values: [done, new]}]
    - {name: note, data_type: text, constraints: [{type: not_null}]}
"""


def read_contracts(text, dialect=None):
    file = YamlFile.of_text(dedent(text), "schema.yml")
    contracts = read_dbt([file], dialect)
    assert file.faults == []
    return {contract.name: contract for contract in contracts}


def get_column_types(contract):
    return {field.column: str(field.type) for field in contract.columns}


def get_severities(contract):
    return {rule.name: rule.severity for rule in compile_contract(contract).rules}


def list_unenforced(contract):
    return [(rule.place.line, rule.reason) for rule in contract.unenforced]


def test_rule_declared_as_constraint_and_test_is_deduplicated():
    orders = read_contracts(ORDERS)["orders"]
    assert (orders.types, orders.extra_columns) == ("strict", "refuse")
    assert orders.primary_key == Key((("id",),))
    assert orders.references == (Reference((("customer_id",),), "customers", (("id",),)),)
    assert orders.references[0].place.line == 11
    names = "id_required total_check status_length status_check note_required orders_primary_key customer_id_references"
    assert get_severities(orders) == dict.fromkeys(names.split(), "error")


def test_unenforced_contract_downgrades_constraints_but_not_tests():
    orders = read_contracts(ORDERS.replace("enforced: true", "enforced: false"))["orders"]
    assert (orders.types, orders.extra_columns, orders.enforced) == ("cast", "keep", True)
    assert orders.primary_key == Key((("id",),))
    assert [name for name, severity in get_severities(orders).items() if severity == "warn"] == ["note_required"]
    assert orders.columns[3].limits == (Limit("enum", ("done", "new")),)


def test_unenforced_primary_key_has_warn_severity():
    model = read_contracts("- {name: m, constraints: [{type: primary_key, columns: [a, b]}]}")["m"]
    assert model.primary_key is None
    assert get_severities(model) == {"a_required": "warn", "b_required": "warn", "a_b_unique": "warn"}


@pytest.mark.parametrize(
    ("columns", "expected_key"),
    [
        ("{name: x}, {name: a, tests: [unique, not_null]}", ("a",)),
        ("{name: a, tests: [unique, not_null]}, {name: b, tests: [unique, not_null]}", ("a",)),
        ("{name: x}, {name: a, tests: [unique, not_null]}, {name: b, tests: [unique, not_null]}", ()),
        ("{name: a, tests: [unique]}", ()),
        ("{name: a, tests: [unique: {severity: warn}, not_null]}", ()),
    ],
)
def test_primary_key_is_inferred_from_tests_only_if_unambiguous(columns, expected_key):
    assert read_contracts(f"- {{name: m, columns: [{columns}]}}")["m"].key_columns == expected_key


@pytest.mark.parametrize(
    "target",
    [
        "to: \"ref('package', 'parent')\", to_columns: [x, y]",
        "expression: 'sales.parent (x, y)'",
        "expression: '{{ target.schema }}.parent(x, y) on delete cascade'",
        "expression: \"{{ ref('parent') }} (x, y)\"",
        "to: \"source('shop', 'parent')\", to_columns: [x, y]",
    ],
)
def test_every_foreign_key_syntax_is_parsed(target):
    (reference,) = read_contracts(f"- {{name: m, constraints: [{{type: foreign_key, columns: [a, b], {target}}}]}}")[
        "m"
    ].references
    assert (reference.columns, reference.table, reference.to) == ((("a",), ("b",)), "parent", (("x",), ("y",)))


def test_types_names_and_expressions_follow_the_dialect():
    model = read_contracts(
        """
        - name: m
          config: {contract: {enforced: true}}
          columns:
            - {name: '"Order Total"', data_type: numeric, constraints: [{type: check, expression: '"Order Total" > 0'}]}
            - {name: a.b, quote: true, data_type: timestamp}
            - {name: items, data_type: array}
            - {name: items.sku, data_type: string, constraints: [{type: not_null}]}
            - {name: address.zip, data_type: int}
        """,
        "snowflake",
    )["m"]
    assert get_column_types(model) == {
        "Order Total": "decimal(38,0)",
        "a.b": "timestamp_ntz",
        "items": "array<struct<sku:string>>",
        "address": "struct<zip:decimal(38,0)>",
    }
    assert model.columns[0].checks == (Check("`Order Total` > 0"),)
    assert model.required == {("items", 0, "sku")}


def test_unenforced_rules_are_reported_with_line_numbers():
    model = read_contracts("""\
        - name: m
          config: {contract: {enforced: true}}
          constraints:
            - {type: custom, expression: masking policy p}
            - {type: unique, columns: [amout]}
          columns:
            - name: amount
              data_type: "{{ money() }}"
              test: [unique]
              tests:
                - notnull
                - dbt_utils.accepted_range: {min_value: "{{ floor() }}"}
                - not_null: {config: {enabled: false}}
                - unique: {error_if: "=0"}
        """)["m"]
    assert get_column_types(model) == {"amount": "any"}
    assert sorted(list_unenforced(model)) == [
        (4, "the constraint custom: warehouse-specific DDL is not supported: masking policy p."),
        (5, 'the constraint unique: there is no column "amout". Did you mean "amount"?'),
        (7, 'dbt ignores the entries under "test" here. Did you mean "tests"?'),
        (7, 'the type of "amount" is taken from the table or the batch: only dbt can evaluate {{ money() }}.'),
        (11, 'the test notnull of amount: it is a macro that only dbt can run. Did you mean "not_null"?'),
        (12, "the test dbt_utils.accepted_range of amount: only dbt can evaluate {{ floor() }}."),
        (13, "the test not_null of amount: it is disabled."),
        (14, 'the test unique of amount: unsupported threshold "=0": expected "!=0", ">N" or ">=N".'),
    ]


def test_duplicate_yaml_key_concatenates_tests():
    model = read_contracts("- {name: m, columns: [{name: a, tests: [unique], tests: [not_null]}]}")["m"]
    assert model.key_columns == ("a",)


def test_invalid_structure_raises_with_line_number(tmp_path):
    (tmp_path / "schema.yml").write_text("models:\n  - name: m\n    columns:\n      - data_type: int\n")
    with pytest.raises(ContractError, match=r'schema.yml:4: "columns" must be a list whose items begin with'):
        load_contracts(tmp_path)


def test_versions_inherit_select_and_override_properties():
    contracts = read_contracts("""
        - name: m
          latest_version: 2
          deprecation_date: 2031-01-05
          tests: [unique: {column_name: a}]
          columns: [{name: a, data_type: int}, {name: b, data_type: int}, {name: c, data_type: int}]
          versions:
            - {v: 1, deprecation_date: 2030-01-05 10:00:00+00:00, config: {alias: old}}
            - {v: 2, columns: [{include: all, exclude: [b]}, {name: c, data_type: date}]}
            - {v: 3, columns: [{include: [b]}], tests: [unique: {column_name: b}]}
        - name: child
          columns:
            - {name: x, tests: [relationships: {to: ref('m'), field: a}]}
            - {name: y, tests: [relationships: {to: "ref('m', v=1)", field: a}]}
        """)
    first, second, third, child = contracts.values()
    assert (first.name, first.version, first.table, first.deprecated) == ("m_v1", "1", "old", "2030-01-05")
    assert (get_column_types(second), second.deprecated, second.unique) == (
        {"a": "int", "c": "date"},
        None,
        (Key((("a",),)),),
    )
    assert (get_column_types(third), third.unique) == ({"b": "int"}, (Key((("b",),)),))
    assert [reference.table for reference in child.references] == ["m_v2", "m_v1"]


def test_sources_have_locations_and_freshness():
    contracts = read_contracts("""
        models:
          - {name: orders, columns: [{name: id, tests: [relationships: {to: "source('shop', 'orders')", field: id}]}]}
        sources:
          - name: shop
            database: raw
            loaded_at_field: at
            freshness: {warn_after: {count: 12, period: hour}, error_after: {count: 2, period: day}}
            tables:
              - {name: orders, identifier: orders_2, config: {freshness: {filter: id > 0}}}
              - {name: people, freshness: null}
        """)
    assert contracts["orders"].references[0].table == "shop_orders"
    assert contracts["shop_orders"].table == "raw.shop.orders_2"
    assert [(audit.bounds, audit.severity, audit.where) for audit in contracts["shop_orders"].audits] == [
        ((("max", "2d"),), "error", "id > 0"),
        ((("max", "12h"),), "warn", "id > 0"),
    ]
    assert isinstance(contracts["shop_orders"].audits[0], Metric)
    assert contracts["people"].audits == ()


def test_snapshot_config_is_read_as_history():
    snapshot = read_contracts("""
        snapshots:
          - name: s
            config: {strategy: timestamp, updated_at: at, unique_key: "a || '-' || b", invalidate_hard_deletes: true}
            tests: [dbt_utils.expression_is_true: {expression: dbt_valid_from < dbt_valid_to}]
            columns: [{name: dbt_scd_id, tests: [unique]}]
        """)["s"]
    assert (snapshot.snapshot, snapshot.key_columns) == (History("timestamp", "at", (), "invalidate"), ("a", "b"))
    assert list(get_column_types(snapshot)) == ["a", "b", "at", "valid_from", "valid_to"]
    assert snapshot.checks == (Check("valid_from < valid_to"),)
    assert list_unenforced(snapshot) == [
        (6, "the test unique of dbt_scd_id: the snapshot column dbt_scd_id is not supported.")
    ]


def test_project_provides_config_variables_and_docs(tmp_path, monkeypatch):
    files = {
        "dbt_project.yml": """
            name: shop
            model-paths: [transform]
            vars: {states: [new, done], shop: {minimum: 5}}
            models:
              +meta: {owner: data}
              shop: {marts: {+contract: {enforced: true}, schema: marts}}
            data_tests: {shop: {staging: {+severity: warn}}}
            """,
        "transform/schema.yml": """
            models:
              - name: orders
                description: "{{ doc('orders') }}"
                config: {alias: overridden}
                columns:
                  - name: state
                    data_type: "{{ 'text' if target.type != 'bigquery' else 'string' }}"
                    config: {meta: {contains_pii: true}}
                    tests: [accepted_values: {values: "{{ var('states') }}"}]
                  - name: n
                    data_type: "{{ dbt.type_int() }}"
                    tests: [dbt_utils.accepted_range: {min_value: var('minimum'), max_value: "{{ env_var('MAXIMUM') }}"}]
            """,
        "transform/marts/orders.sql": "{{ config(alias='o', partition_by=['state'], post_hook='a' ~ f()) }} select 1",
        "transform/docs.md": "{% docs orders %}\nOne row per order.\n{% enddocs %}",
        "transform/staging/stg.yaml": "models: [{name: stg, columns: [{name: id, tests: [unique]}]}]",
        "snapshots/all.sql": "{% snapshot s %}{{ config(strategy='check', unique_key='id') }}{% endsnapshot %}",
        "snapshots/s.yml": "snapshots: [{name: s}]",
        "tests/no_loss.sql": "{{ config(severity='warn') }}\nselect * from {{ ref('orders') }} where n < 0 -- why",
        "tests/agree.sql": "select n from {{ ref('orders') }} except select id from {{ ref('stg') }}",
        "tests/looped.sql": "{% for x in y %} select 1 from {{ ref('stg') }} {% endfor %}",
        "tests/generic/own.sql": "{% test own(model) %} select 1 from {{ ref('stg') }} {% endtest %}",
        "dbt_packages/other/models/schema.yml": "models: [{name: package_model}]",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(dedent(text))
    monkeypatch.setenv("MAXIMUM", "9")
    assert [path.name for path in property_files(tmp_path)] == ["schema.yml", "stg.yaml", "s.yml"]
    orders, staging, snapshot = (rules.contract for rules in load_contracts(tmp_path))
    assert (orders.types, orders.table, orders.partition_by, orders.owner) == ("strict", "marts.o", ("state",), "data")
    assert (orders.description, orders.pii_columns) == ("One row per order.", {"state"})
    assert get_column_types(orders) == {"state": "string", "n": "int"}
    assert [limit.values for field in orders.fields for limit in field.limits] == [("new", "done"), ("5",), ("9",)]
    assert [(audit.name, audit.sql, audit.severity, audit.scope) for audit in orders.audits] == [
        ("agree", "select n from {this} except select id from {stg}", "error", "table"),
        ("no_loss", "select * from {this} where n < 0", "warn", "result"),
    ]
    assert (staging.types, staging.unique[0].severity) == ("cast", "warn")
    assert [Path(rule.place.file).name for rule in staging.unenforced] == ["looped.sql"]
    assert snapshot.snapshot == History("check")
    assert load_contracts(tmp_path / "transform/schema.yml")["orders"].contract == orders


@pytest.mark.parametrize(
    "template",
    ["{{ ''.__class__ }}", "{{ 9 ** 9 ** 9 }}", "{% if x %}a{% endif %}", "{{ env_var('DBT_ENV_SECRET_X') }}"],
)
def test_jinja_is_never_executed(template, monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_X", "hidden")
    model = read_contracts(
        f'- {{name: m, columns: [{{name: a, tests: [accepted_values: {{values: ["{template}"]}}]}}]}}'
    )["m"]
    assert list_unenforced(model) == [(1, f"the test accepted_values of a: only dbt can evaluate {template}.")]


@pytest.mark.corpus
def test_public_files_are_read():
    contracts_by_file = {path.stem: load_contracts(path) for path in (CORPUS / "dbt").iterdir()}
    assert contracts_by_file["bouncer__finance__models"]["orders"].contract.references[0].table == "customers_v3"
    assert get_column_types(contracts_by_file["evaluator__dim_model_7"]["dim_model_7"].contract) == {
        "id": "int",
        "date_day": "date",
    }
    assert contracts_by_file["jaffle__orders"]["orders"].contract.key_columns == ("order_id",)


@pytest.mark.parametrize(("max_failures", "expected_rule_count"), [(0, 2), (3, 3)])
def test_two_rules_with_tolerance_do_not_subsume_a_combined_rule(max_failures, expected_rule_count):
    bounds = ["min_value: 0", "max_value: 9", "min_value: 0, max_value: 9"]
    tests = ", ".join(
        f"dbt_utils.accepted_range: {{{bound}, config: {{error_if: '>{max_failures}'}}}}" for bound in bounds
    )
    model = read_contracts(f"- {{name: m, columns: [{{name: a, data_type: int, tests: [{tests}]}}]}}")["m"]
    assert len(compile_contract(model).rows) == expected_rule_count


@pytest.mark.parametrize("hook", ['"{{ grant(this) }}"', "'a'~b", "['a', f(1, 2) if b]", '"two\nlines"', r"'it\'s'"])
def test_hook_does_not_discard_other_config_arguments(hook, tmp_path):
    files = {
        "dbt_project.yml": "name: shop",
        "models/schema.yml": "models: [{name: m, columns: [{name: a, data_type: int}]}]",
        "models/m.sql": "{{ config(post_hook=HOOK, contract={'enforced': true}) }} select 1",
        "tests/own.sql": "{{ config(post_hook=HOOK, severity='warn') }} select a from {{ ref('m') }}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text.replace("HOOK", hook))
    model = load_contracts(tmp_path)["m"].contract
    assert model.types == "strict"
    assert [(audit.sql, audit.severity) for audit in model.audits] == [("select a from {this}", "warn")]


@pytest.mark.parametrize(
    ("condition", "severity", "is_unresolved"),
    [
        ("var('lax', 0)", "error", False),
        ("var('lax', default=1)", "warn", False),
        ("env_var('NOT_SET', false)", "error", False),
        ("env_var('NOT_SET', '0') | int", "warn", True),
    ],
)
def test_condition_on_variable_is_evaluated_only_if_unambiguous(condition, severity, is_unresolved):
    test = f"unique: {{severity: \"{{{{ 'warn' if {condition} else 'error' }}}}\"}}"
    model = read_contracts(f"- {{name: m, columns: [{{name: a, tests: [{test}]}}]}}")["m"]
    assert (model.unique[0].severity, bool(model.unenforced)) == (severity, is_unresolved)


@pytest.mark.parametrize(
    ("test", "expected_sql"),
    [
        ("not_null", "s.x IS NOT NULL"),
        ("dbt_expectations.expect_column_values_to_be_in_set: {value_set: [1]}", "s.x IS NOT NULL AND s.x IN (1)"),
    ],
)
def test_nested_field_test_rejects_null_struct_unlike_its_constraint(test, expected_sql):
    column = f"{{name: s.x, data_type: int, constraints: [{{type: not_null}}], tests: [{test}]}}"
    model = read_contracts(f"- {{name: m, config: {{contract: {{enforced: true}}}}, columns: [{column}]}}")["m"]
    assert [check.expression for check in model.checks] == [expected_sql]


@pytest.mark.parametrize(
    ("test", "expected_reason"),
    [
        ("dbt_utils.accepted_range: {min_value: 0, max_valeu: 5}", '"max_valeu". Did you mean "max_value"?'),
        ("unique: {serverity: warn}", 'has no argument "serverity". Did you mean "severity"?'),
        ("{unique: , not_null: }", 'the test unique has no argument "not_null". Begin each test with "- ".'),
        ("dbt_utils.not_null_proportion: {at_least: 1e-99999999999999999999}", '"at_least" must be a number'),
        ("dbt_expectations.expect_multicolumn_sum_to_equal: {sum_total: 4}", "at least one column is required."),
        ("dbt_expectations.equal_expression: {expression: sum(a), compare_group_by: [a]}", "as many columns as"),
    ],
)
def test_invalid_argument_is_reported_as_unenforced(test, expected_reason):
    ((_, actual_reason),) = list_unenforced(
        read_contracts(f"- {{name: m, columns: [{{name: a, tests: [{test}]}}]}}")["m"]
    )
    assert expected_reason in actual_reason
