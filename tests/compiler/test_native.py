import pytest
from hypothesis import given
from hypothesis import strategies as st

from enforcer import ContractError
from enforcer.contract.types import Array, Map, Scalar, Struct, parse_type
from enforcer.formats.loading import load_contracts

ORDERS = """
name: orders
version: 1.10
columns:
  order_id: {type: bigint, required: true}
  order_ref: {type: varchar(32), required: true, unique: true}
  customer_id: {type: bigint, references: customers.customer_id}
  status: {type: string, enum: [placed, shipped]}
  amount: {type: "decimal(12,2)", min: 0, unit: USD}
  email: {type: string, pattern: '^[^@ ]+@[^@ ]+$', pii: true}
  ordered_at: timestamp
  shipped_at: timestamp
  day: {type: date, required: true}
  items: "array<struct<sku:string,qty:int>>"
  items[].sku: {required: true}
primary_key: [order_id]
unique: [[customer_id, ordered_at]]
foreign_keys:
  - {columns: [day], references: calendar, to: [day], severity: warn}
checks:
  - {name: shipped_after_order, expression: shipped_at >= ordered_at}
  - {name: plausible_amount, expression: amount < 10000, severity: warn}
audits:
  - {name: recent, metric: freshness, column: ordered_at, max: 36h}
partition_by: [day]
---
consumer: dashboard
reads: orders
columns: {order_id: bigint}
"""


def faults(compiled, text):
    with pytest.raises(ContractError) as caught:
        compiled(text)
    return [(fault.place.line, fault.message) for fault in caught.value.faults]


def test_rule_names_and_who_enforces_them(compiled):
    rules = compiled(ORDERS)
    assert rules.contract.version == "1.10"
    assert {rule.name: rule.enforced_by.value for rule in rules.rules} == {
        "order_id_required": "Delta NOT NULL",
        "order_ref_required": "Delta NOT NULL",
        "order_ref_length": "Delta VARCHAR",
        "status_enum": "Delta CHECK",
        "amount_min": "Delta CHECK",
        "email_pattern": "Delta CHECK",
        "day_required": "Delta NOT NULL",
        "items_sku_required": "Delta CHECK",
        "shipped_after_order": "Delta CHECK",
        "plausible_amount": "audit",
        "orders_primary_key": "audit",
        "order_ref_unique": "audit",
        "customer_id_ordered_at_unique": "audit",
        "customer_id_references": "audit",
        "day_references": "audit",
        "recent": "audit",
    }


def test_values_are_taken_as_written(compiled):
    (rule,) = compiled("name: t\ncolumns: {on: {type: string, enum: [017, NO, 1.10, 2031-01-05, null]}}").rules
    assert rule.predicate == "`on` IS NULL OR `on` IN ('017', 'NO', '1.10', '2031-01-05', 'null')"
    (rule,) = compiled("name: t\ncolumns: {n: {type: int, min: 017}}").rules
    assert rule.predicate.endswith(">= 17")


def test_faults_are_reported_together_with_lines_and_hints(compiled):
    found = faults(
        compiled,
        """
        name: orders
        columns:
          amount: {type: int, minimun: 0}
          id: {type: bigint, requierd: true}
          day: {type: dat}
          qty: {type: int, max: many}
        checks: [amout > 0]
        checks: [qty > 0]
        primary_key: [idd]
        """,
    )
    assert found == [
        (3, 'column "amount" has an unknown key "minimun". Did you mean "min"?'),
        (4, 'column "id" has an unknown key "requierd". Did you mean "required"?'),
        (5, 'column "day" has a faulty type: "dat" is not a type. Did you mean "date"?'),
        (6, 'column "qty" has a faulty "max": "many" is not a number.'),
        (7, 'check "orders_check_f126a1" cannot be used: there is no column "amout". Did you mean "amount"?'),
        (8, 'the contract repeats the key "checks" of line 7. Join the two.'),
        (9, 'the primary key cannot be used: there is no column "idd". Did you mean "id"?'),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("columns: {a: {type: decimal(12,2)}}", "comma in quotes"),
        ("columns: {a: {required: true}}", 'needs a "type"'),
        ("columns: {a: int, A: int}", "declared twice"),
        ("columns: {a.b: int}", "needs backticks"),
        ("columns: {'a\"b': int}", "double quote"),
        ("columns: {'${x}': int}", '"${"'),
        ("columns: {_enforcer_x: int}", "reserved"),
        ("columns: {a: 'struct<b:int not null>'}", "required: true"),
        ("columns: {a: 'array<struct<b:int>>', a.b: {min: 0}}", '"a[].b"'),
        ("columns: {a: 'struct<b:int>', a.b: string}", "is int in the type"),
        ("columns: {a: {type: int, pattern: x}}", "does not apply to int"),
        ("columns: {a: {type: string, pattern: '(x'}}", "missing )"),
        ("columns: {a: {type: string, pattern: '[x'}}", "never closed"),
        ("columns: {a: {type: string, format: emial}}", 'Did you mean "email"'),
        ("columns: {a: {type: string, enum: []}}", "is empty"),
        ("columns: {a: {type: string, max_length: -1}}", "whole number"),
        ("columns: {a: {type: date, min: 2031-02-30}}", '"2031-02-30" is not a valid date or time'),
        ("columns: {a: {type: timestamp, min: 2031-02-03 25:00}}", '"2031-02-03 25:00" is not a valid date or time'),
        ("columns: {a: {type: int, required: maybe}}", "Write false or true"),
        ("columns: {a: {type: 'map<int,int>', unique: true}}", "cannot be part of a key"),
        ("columns: {a: 'array<int>', 'a[]': {unique: true}}", "cannot be part of a key"),
        ("columns: {a: {type: int, references: t.b}}", 'no column "b"'),
        ("columns: {a: {type: int, references: t.b}, b: string}", "is string"),
        ("columns: {a: int}\npartition_by: [a]", "at least one column"),
        ("columns: {a: int}\ntimezone: Europe/Pariss", 'Did you mean "Europe/Paris"'),
        ("columns: {a: int}\nproperties: {delta.constraints.x: 'true'}", "reserved"),
        ("columns: {a: {type: int, min: 0}}\nchecks: [{name: a_min, expression: a > 1}]", "two rules are named"),
        ("columns: {a: int}\nforeign_keys: [{columns: [a], references: p, to: [x, y]}]", "as many columns"),
        ("columns: {a: int}\n---\nname: T\ncolumns: {a: int}", "already has a contract"),
        ("columns: {a: [int}", "not valid YAML"),
        ("columns:\n  a:\n    type: string\n    pattern: #[0-9]", "has no value"),
        ("columns:\n  a:\n    type: string\n    enum: a, b", "takes a list"),
        ("columns: {a: {type: string, min: 3}}", "min_length"),
        ("columns: {a: datetime}", "timestamp_ntz"),
        ("columns: {a: boolean}\nchecks:\n  - ! a", "Put the text in quotes"),
        ("columns:\n\ta: int", "not tabs"),
        ('columns: {a: {type: string, pattern: "\\d"}}', "single quotes"),
        ("columns: {a: int}\nconsumer: finance", 'unknown key "consumer"'),
        ("columns: {a: int}\nsnapshot: {strategy: check}", 'needs a "primary_key"'),
        ("columns: {a: int}\nprimary_key: a\nsnapshot: {strategy: timestamp}", 'needs "updated_at"'),
        ("columns: {a: int}\nprimary_key: a\nsnapshot: {strategy: timestamp, updated_at: a}", "dates or timestamps"),
        ("columns: {a: int, valid_to: date}\nprimary_key: a\nsnapshot: {strategy: check}", "valid_to: timestamp"),
        ("columns: [a, b]", "must be a mapping"),
        ("extra_columns: drop", 'needs "columns"'),
        ("columns: {a: 'array<any>'}", "not a type"),
        ("columns: {a: 'array<int>', 'a[key]': {min: 0}}", "only a map has keys"),
        ("columns: {a: {type: int, rules: [{severity: warn}]}}", "needs one of min, max"),
        ("columns: {a: {type: int, rules: [{minimum: 0}]}}", 'Did you mean "min"'),
        ("columns: {a: int, b: int}\nunusable_rules: list\npartition_by: [c]", 'no column "c"'),
    ],
)
def test_a_fault_names_its_cause(compiled, text, complaint):
    assert any(complaint in message for _, message in faults(compiled, f"name: t\n{text}"))


def test_a_table_name_cannot_leave_the_warehouse(compiled):
    assert "cannot name a table" in faults(compiled, "name: ../t\ncolumns: {a: int}")[0][1]


def test_a_list_of_names_is_one_unique_key(compiled):
    columns = "name: t\ncolumns: {a: int, b: int}\n"
    assert [rule.name for rule in compiled(columns + "unique: [a, b]").rules] == ["a_b_unique"]
    assert [rule.name for rule in compiled(columns + "unique: [[a], [b]]").rules] == ["a_unique", "b_unique"]


def test_limits_that_say_more_or_repeat(compiled):
    rules = compiled(
        """
        name: t
        columns:
          a: {type: int, min: 0, rules: [{min: 5, severity: warn}, {name: small, max: 9, where: a <> 99}]}
          m: map<string,int>
          m[key]: {min_length: 1}
        """
    )
    assert [(rule.name, rule.severity, rule.meaning) for rule in rules.rules] == [
        ("a_min", "error", "a >= 0"),
        ("a_min_2", "warn", "a >= 5"),
        ("small", "error", "a <= 9, where a <> 99"),
        ("m_key_min_length", "error", "length of m[key] >= 1"),
    ]


def test_rules_wait_for_what_only_the_data_can_tell(compiled):
    rules = compiled("name: t\nextra_columns: keep\ncolumns: {a: {type: any, min: 0}}\nunique: [b]\npartition_by: [b]")
    assert {rule.name: rule.enforced_by.value for rule in rules.rules} == dict.fromkeys(
        ["a_min", "b_unique"], "on first use"
    )


def test_unusable_rules_can_be_listed_instead_of_refused(compiled):
    rules = compiled(
        """
        name: t
        unusable_rules: list
        columns: {a: int}
        checks: [{name: odd, expression: my_udf(a)}]
        unique: [b]
        unenforced: [{name: kind, reason: the rows are friendly}]
        """
    )
    assert [(rule.name, rule.place.line) for rule in rules.unenforced] == [("odd", 4), ("b_unique", 5), ("kind", 6)]


@pytest.mark.parametrize(
    ("path", "meant"),
    [("../lake/t", "{}/lake/t"), ("/lake/t", "/lake/t"), ("s3://b/t", "s3://b/t"), ("dbfs:/t", "dbfs:/t")],
)
def test_a_relative_path_starts_at_the_file(tmp_path, path, meant):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "t.yaml").write_text(f"name: t\npath: {path}\ncolumns: {{a: int}}")
    assert load_contracts(tmp_path)["t"].contract.path == meant.format(tmp_path)


def test_anchors_and_merge_keys(compiled):
    rules = compiled("name: t\ncolumns:\n  a: &money {type: int, min: 0}\n  b: {<<: *money, min: 5}")
    assert [rule.meaning for rule in rules.rules] == ["a >= 0", "b >= 5"]


def test_names_that_would_clash_get_distinct_rules(compiled):
    rules = compiled(
        "name: t\ncolumns: {unit_cost: &r {type: int, required: true}, unit cost: *r, größe: *r, 価格: *r}"
    )
    assert [rule.name for rule in rules.rules] == [
        "unit_cost_required",
        "unit_cost_795923_required",
        "grosse_required",
        "ca788df_required",
    ]


def test_a_contract_that_is_not_enforced_only_warns(compiled):
    rules = compiled("name: t\nenforced: false\ncolumns: {a: {type: varchar(2), min_length: 1}}\nprimary_key: a")
    assert {(rule.severity, rule.enforced_by.value) for rule in rules.rules} == {("warn", "audit")}


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 100 + "]" * 100,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "a: &a [*a]",
        "#" * 5_000_001,
    ],
    ids=["deep", "aliases", "cycle", "large"],
)
def test_excessive_yaml_is_refused(compiled, text):
    with pytest.raises(ContractError, match=r"limit|this is more"):
        compiled(text)


def test_a_folder_with_files_as_windows_saves_them(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.yaml").write_bytes(b"\xef\xbb\xbfname: a\r\ncolumns:\r\n  x: INT\r\n")
    (tmp_path / "sub" / "b.YML").write_text("name: b\ncolumns: {x: {type: bigint, references: A.X}}")
    contracts = load_contracts(tmp_path)
    assert contracts.names == ["a", "b"]
    assert (contracts["B"].references[0].parent, contracts["b"].references[0].to) == ("a", (("x",),))


def test_respelling_a_type_changes_nothing():
    assert parse_type("DECIMAL(9, 2)") == parse_type("numeric(9,2)") != parse_type("decimal(9,1)")


names = st.text(min_size=1, max_size=5)
types = st.recursive(
    st.sampled_from([Scalar("int"), Scalar("decimal", 9, 2), Scalar("varchar", 3), Scalar("timestamp_ntz")]),
    lambda inner: (
        st.builds(Array, inner)
        | st.builds(Map, inner, inner)
        | st.builds(
            Struct,
            st.lists(st.tuples(names, inner), min_size=1, max_size=3, unique_by=lambda f: f[0].lower()).map(tuple),
        )
    ),
)


@given(types)
def test_types_survive_being_spelled(type_):
    assert parse_type(str(type_)) == type_


@given(st.integers(0, len(ORDERS) - 1), st.integers(0, 12), st.text("{}[]:,-&*'\"`. \nab0", max_size=3))
def test_a_damaged_contract_is_read_or_refused_with_a_place(tmp_path_factory, start, length, inserted):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(ORDERS[:start] + inserted + ORDERS[start + length :])
    try:
        outcome = load_contracts(path).names
    except ContractError as error:
        outcome = [str(path) in str(fault) for fault in error.faults]
    assert outcome
    assert all(outcome)


def test_a_snapshot_compares_whole_columns(compiled):
    with pytest.raises(ContractError, match='"check_cols" takes whole columns'):
        compiled("name: t\ncolumns: {a: int, s: 'struct<x:int>'}\nprimary_key: [a]\nsnapshot: {check_cols: [s.x]}")
