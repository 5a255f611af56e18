from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.evolution.changes import Breaks
from enforcer.evolution.diff import diff
from enforcer.formats.exporting import export
from enforcer.formats.loading import Declarations, read_declarations
from tests.compiler.generated import contracts

TODAY = date(2030, 6, 1)
SAFE, READERS, WRITERS, BOTH = Breaks.NONE, Breaks.READERS, Breaks.WRITERS, Breaks.BOTH
ABC = "columns: {a: int, b: int, s: string}\n"
LENIENT = ABC + "unusable_rules: list\n"


@pytest.fixture
def compare(contract_file):
    def read(text):
        text = text if "\n" in text or text.startswith("columns") else f"columns: {{{text}}}"
        return read_declarations(contract_file(f"name: t\n{text}"))

    return lambda old, new: diff(read(old), read(new), TODAY)


def list_classifications(tables):
    return [(change.kind, change.breaks) for table in tables for change in table.changes]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a: 'decimal(9,2)', b: integer", "B: INT, a: 'NUMERIC(9, 2)'"),
        ("a: 'struct<x:int,y:text>'", "a: 'struct<Y string, x int32>'"),
        ("a: {type: string, enum: [x, y]}", "a: {type: string, check: \"this IN ('y', 'x')\"}"),
        ("a: {type: double, min: 0}", "a: {type: double, min: 0.0}"),
        ("a: {type: int, min: 1}", "a: {type: int, exclusive_min: 0}"),
        ("a: {type: 'decimal(4,2)', max: 0.99}", "a: {type: 'decimal(4,2)', exclusive_max: 1}"),
        ("a: {type: date, min: 2020-01-02}", "a: {type: date, check: \"a > DATE '2020-01-01'\"}"),
        ("a: {type: timestamp, min: '2020-01-01T01:00+01:00'}", "a: {type: timestamp, min: 2020-01-01}"),
        ("a: {type: int, enum: [1, 2, 3]}", "a: {type: int, check: a BETWEEN 1 AND 3}"),
        ("a: {type: double, min: 0, max: 1}", "a: {type: double, check: a BETWEEN 0 AND 1}"),
        ("a: {type: any, enum: [1, 2], min: 0}", "a: {type: any, enum: [2, 1]}"),
        ("a: {type: string, pattern: '^X'}", "a: {type: string, check: a RLIKE r'^X'}"),
        ("a: tinyint", "a: {type: tinyint, max: 127}"),
        ("a: varchar(8)", "a: {type: string, max_length: 8}"),
        ("a: varchar(8)", "a: {type: string, check: length(a) < 9}"),
        ("a: {type: int, min: 0}", "a: {type: int, check: a IS NULL OR a >= 0}"),
        ("a: {type: int, required: true}", "a: {type: int, check: a IS NOT NULL}"),
        ("a: {type: int, unique: true}", "columns: {a: int}\nunique: [[a]]"),
        (ABC + "primary_key: [a, b]", ABC + "primary_key: [b, a]"),
        (ABC + "checks: [a+1<b AND lower(s) != 'x']", ABC + "checks: [(`B` > (1 + A)), {name: n, expression: LOWER( s ) <> 'x'}]"),
        ("a: {type: int, check: this < b}, b: int, s: string", ABC + "checks: [NOT (a >= b)]"),
        (ABC + "audits: [{metric: null_share, column: a, max: 0.05}]", ABC + "audits: [{metric: null_share, column: a, max: 5%, scope: batch}]"),
        (ABC + "audits: [{sql: 'select * from {batch}'}]", ABC + "audits: [{name: n, sql: 'SELECT *  FROM {batch};'}]"),
        ("columns: {a: int, b: {type: int, references: t}}\nprimary_key: a", "columns: {a: int, b: {type: int, references: T.a}}\nprimary_key: a"),
    ],
)  # fmt: skip
def test_equivalent_syntax_is_not_a_change(compare, old, new):
    assert (compare(old, new), compare(new, old)) == ([], [])


@pytest.mark.parametrize(
    ("loose", "tight"),
    [
        ("a: int", "a: {type: int, required: true}"),
        ("a: {type: double, min: 0}", "a: {type: double, exclusive_min: 0}"),
        ("a: {type: string, enum: [x, y]}", "a: {type: string, enum: [x]}"),
        ("a: {type: double, check: a >= 0}", "a: {type: double, min: 0}"),
        ("a: {type: float, check: a > 0}", "a: {type: float, check: a > 1}"),
        ("a: {type: any, max: 9007199254740993}", "a: {type: any, max: 9007199254740992}"),
        ("a: varchar(9)", "a: {type: string, max_length: 8}"),
        ("a: {type: string, pattern: '^x'}", "a: {type: string, pattern: '^x', format: uuid}"),
        ("a: 'array<struct<n:int>>'", "a: 'array<struct<n:int>>', 'a[].n': {min: 0}"),
        (ABC + "checks: [a < 10]", ABC + "checks: [5 > a]"),
        (ABC + "checks: [a < b OR s = 'x']", ABC + "checks: [a < b]"),
        (ABC + "unique: [[a, b]]", ABC + "unique: [[a]]"),
        (ABC + "checks: [{expression: a < b, severity: warn}]", ABC + "checks: [a < b]"),
        (ABC + "checks: [{expression: a < b, tolerance: 5}]", ABC + "checks: [{expression: a < b, tolerance: 2}]"),
        (ABC + "unique: [{columns: a, where: b > 0 AND s = 'x'}]", ABC + "unique: [{columns: a, where: b > 0}]"),
        (ABC, ABC + "foreign_keys: [{columns: a, references: other}]"),
        (ABC + "audits: [{metric: row_count, min: 1}]", ABC + "audits: [{metric: row_count, min: 9}]"),
    ],
)
def test_tightening_breaks_writers_and_loosening_breaks_readers(compare, loose, tight):
    assert list_classifications(compare(loose, tight)) == [("tightened", WRITERS)]
    assert list_classifications(compare(tight, loose)) == [("loosened", READERS)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (ABC + "checks: [trim(s) = r'X']", ABC + "checks: [trim(s) = r'x']", [("changed", BOTH)]),
        (ABC + "version: 1.2.0", ABC + "version: 1.2.0-rc1", [("version", WRITERS)]),
        (ABC + "version: 2030-01-05", ABC + "version: 2030-01-04", [("version", WRITERS)]),
        ("a: 'decimal(9,2)'", "a: 'decimal(9,1)'", [("retyped", READERS)]),
        ("a: {type: int, min: 0}", "a: {type: bigint, min: 0}", [("widened", SAFE)]),
        ("a: 'map<string,bigint>'", "a: 'map<string,int>'", [("narrowed", READERS)]),
        ("a: 'struct<x:int>', a.x: {min: 0}", "a: 'array<int>'", [("retyped", READERS)]),
        ("a: {type: int, min: 0}", "a: {type: date, min: 2020-01-01}", [("retyped", READERS), ("changed", BOTH)]),
        ("columns: {a: int}\ntypes: strict", "columns: {a: bigint}\ntypes: strict", [("widened", WRITERS)]),
        ("a: int", "a: int, b: {type: int, min: 0, unique: true, check: b > a}", [("added", SAFE)]),
        ("a: int", "a: int, b: {type: int, check: 'coalesce(b, a) > 0'}", [("tightened", WRITERS), ("added", SAFE)]),
        ("a: int", "a: int, b: {type: int, required: true}", [("added", WRITERS)]),
        ("a: int", "a: int, b: 'struct<x:int>', b.x: {required: true}", [("added", SAFE)]),
        ("a: 'struct<x:int>'", "a: 'struct<x:int,y:int>', a.y: {required: true}", [("added", WRITERS)]),
        ("a: int, b: {type: int, min: 0, check: b > a}", "a: int", [("removed", READERS)]),
        ("columns: {a: {type: int, min: 0}, c: int}\nprimary_key: a\nchecks: [a < c]\npartition_by: a", "columns: {b: {type: int, min: 0, renamed_from: a}, c: int}\nprimary_key: b\nchecks: [b < c]\npartition_by: b", [("renamed", READERS)]),
        ("a: 'struct<x:int>', a.x: {min: 0}", "b: {type: 'struct<y:int>', renamed_from: a}, b.y: {min: 0, renamed_from: x}", [("renamed", READERS)] * 2),
        ("b: {type: int, renamed_from: a}", "b: {type: int, renamed_from: a, pii: true}", [("pii", SAFE)]),
        ("a: {type: int, unit: s}", "a: {type: int, unit: ms}", [("unit", READERS)]),
        ("a: {type: string, enum: [x, y]}", "a: {type: string, enum: [x, z]}", [("changed", BOTH)]),
        ("a: {type: any, enum: ['01']}", "a: {type: any, enum: ['1']}", [("changed", BOTH)]),
        ("a: {type: any, enum: ['1.10']}", "a: {type: any, enum: ['1.1']}", [("changed", BOTH)]),
        (LENIENT + "checks: [a > 0 AND b > 0]", LENIENT.replace("b: int, ", "") + "checks: [a > 0 AND b > 0]", [("removed", READERS), ("loosened", READERS), ("warning", SAFE)]),
        (LENIENT + "unique: [{columns: a, where: b > 0}]", LENIENT.replace("b: int, ", "") + "unique: [{columns: a, where: b > 0}]", [("removed", READERS), ("loosened", READERS)]),
        (LENIENT, LENIENT + "foreign_keys: [{columns: a, references: elsewhere}]", [("tightened", WRITERS)]),
        (LENIENT + "checks: [a > 0]", LENIENT + "checks: [a > 0 AND my_udf(b)]", [("loosened", READERS), ("warning", SAFE)]),
        (LENIENT + "checks: [a > 0 AND my_udf(b)]", LENIENT + "checks: [a > 0]", [("tightened", WRITERS), ("warning", SAFE)]),
        (ABC + "checks: [s <> 'x']", ABC + "checks: [s <> 'X']", [("changed", BOTH)]),
        (ABC + "checks: [(a + 1) * 2 < b]", ABC + "checks: [a + 1 * 2 < b]", [("changed", BOTH)]),
        (ABC, ABC + "checks: [{expression: a < b, severity: warn}]", [("warning", SAFE)]),
        ("columns: {a: int}\nprimary_key: a", "a: {type: int, required: true, unique: true}", [("primary_key", WRITERS)]),
        (ABC, ABC + "timezone: Europe/Paris", [("timezone", READERS)]),
        (ABC + "unique: a", ABC + "unique: a\nenforced: false", [("enforced", READERS)]),
        (ABC + "extra_columns: drop\ntypes: cast", ABC, [("types", WRITERS), ("extra_columns", WRITERS)]),
        (ABC, ABC + "partition_by: a\nowner: me", [("partition_by", WRITERS), ("owner", SAFE)]),
        (ABC + "primary_key: a\nsnapshot: {check_cols: b}", ABC + "primary_key: a\nsnapshot: {strategy: check}", [("snapshot", BOTH)]),
    ],
)  # fmt: skip
def test_changes_are_classified(compare, old, new, expected):
    assert list_classifications(compare(old, new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "deprecated", "problems"),
    [
        ("1.2.0", "2.0.0", "2030-06-01", []),
        ("v9", "v10", "2020-01-01", []),
        ("", "1.0.0", "2020-01-01", []),
        ("1.2.0", "1.3.0", "2020-01-01", ['Write "version: 2.0.0"']),
        ("1.2.0", "", "2020-01-01", ['Write "version: 2.0.0"']),
        ("2.0.0", "1.0.0", "2020-01-01", ['Write "version: 3.0.0"', "refuses jobs with a lower one"]),
        ("1.2.0", "2.0.0", "2030-06-02", ["before its deprecation date, 2030-06-02"]),
        ("1.2.0", "2.0.0", "soon", ['no "deprecated" date in the old contract']),
    ],
)
def test_column_removal_requires_major_version_and_deprecation_date(compare, old, new, deprecated, problems):
    (table,) = compare(
        f"version: {old}\ncolumns: {{a: int, b: {{type: int, deprecated: {deprecated}}}}}",
        f"version: {new}\ncolumns: {{a: int}}",
    )
    assert all(part in problem for part, problem in zip(problems, table.problems, strict=True))


@pytest.mark.parametrize(
    ("deprecation", "problems"), [("", 1), ("deprecated: 2031-01-01", 1), ("deprecated: 2030-01-01", 0)]
)
def test_table_removal_requires_its_deprecation_date(compare, deprecation, problems):
    two_tables = f"{ABC}---\nname: u\n{ABC}{deprecation}"
    (table,) = compare(two_tables, ABC)
    assert (list_classifications([table]), len(table.problems)) == ([("removed", BOTH)], problems)
    assert list_classifications(compare(ABC, two_tables)) == [("added", SAFE)]


CONSUMERS = """
---
{consumer: sales, contact: s@example.com, reads: t, columns: {a: int, n: 'struct<x:int>'}}
---
{consumer: ops, reads: T, columns: [a, b]}
"""
PRODUCER = "columns: {a: int, b: int, c: int, n: 'struct<x:int,y:int>'}"


@pytest.mark.parametrize(
    ("old", "new", "breaks", "expected_consumers"),
    [
        (" b: int,", "", READERS, ["ops"]),
        ("a: int", "a: string", READERS, ["sales (s@example.com)", "ops"]),
        ("a: int", "a: bigint", READERS, ["sales (s@example.com)"]),
        ("b: int", "b: bigint", SAFE, []),
        ("b: int", "z: {type: int, renamed_from: b}", READERS, ["ops"]),
        ("x:int,", "", READERS, ["sales (s@example.com)"]),
        (",y:int", "", SAFE, []),
        (" c: int,", "", SAFE, []),
        ("c: int", "c: {type: int, min: 0}", SAFE, []),
        ("c: int", "c: int, d: {type: int, required: true}", WRITERS, []),
    ],
)
def test_change_affects_consumers_of_its_column(compare, old, new, breaks, expected_consumers):
    (table,) = compare(PRODUCER + CONSUMERS, PRODUCER.replace(old, new) + CONSUMERS)
    assert [(change.breaks, list(map(str, change.hurts))) for change in table.changes] == [(breaks, expected_consumers)]
    assert bool(table.problems) == bool(breaks)


def test_consumer_removed_with_its_column_is_still_affected(compare):
    (table,) = compare(PRODUCER + CONSUMERS, PRODUCER.replace(" b: int,", "") + CONSUMERS.rpartition("---")[0])
    assert [(change.message, [consumer.name for consumer in change.hurts]) for change in table.changes] == [
        ("column b is removed", ["ops"]),
        ("consumer ops is removed", []),
    ]


def test_foreign_key_counts_as_reader_of_renamed_column(compare):
    child = "---\nname: u\ncolumns: {k: {type: int, references: t.%s}}"
    renamed = PRODUCER.replace("c: int", "d: {type: int, renamed_from: c}")
    assert list_classifications(compare(PRODUCER + CONSUMERS + child % "c", renamed + CONSUMERS + child % "d")) == [
        ("renamed", READERS)
    ]


def diff_contracts(old, new):
    return diff(*(Declarations({contract.name.lower(): contract}) for contract in (old, new)), TODAY)


@settings(max_examples=40)
@given(contracts(), st.sampled_from(["native", "dbt", "odcs"]))
def test_neither_order_nor_format_is_a_change(tmp_path_factory, contract, export_format):
    path = tmp_path_factory.mktemp("diff") / "exported.yaml"
    path.write_text(export([contract], export_format), encoding="utf-8")
    (exported,) = read_declarations(path).known.values()
    reversed_rules = {
        key: getattr(exported, key)[::-1] for key in ("fields", "checks", "unique", "references", "audits")
    }
    assert diff_contracts(contract, contract) == diff_contracts(contract, replace(exported, **reversed_rules)) == []


@settings(max_examples=60)
@given(contracts(), st.randoms(use_true_random=False))
def test_swapping_the_versions_swaps_tightened_and_loosened(contract, random):
    def sample_rules(rules):
        return tuple(rule for rule in rules if random.random() < 0.6)

    def build_version():
        fields = tuple(
            replace(field, limits=sample_rules(field.limits), checks=sample_rules(field.checks))
            for field in contract.fields
        )
        rules = {key: sample_rules(getattr(contract, key)) for key in ("checks", "unique", "references", "audits")}
        return replace(contract, fields=fields, **rules)

    first, second = build_version(), build_version()
    forward, backward = (
        [breaks for _, breaks in list_classifications(diff_contracts(*pair))]
        for pair in ((first, second), (second, first))
    )
    assert [forward.count(breaks) for breaks in (READERS, WRITERS, BOTH)] == [
        backward.count(breaks) for breaks in (WRITERS, READERS, BOTH)
    ]


def test_changing_name_case_changes_table_location():
    old, new = (read_declarations({"name": name, "columns": {"a": "int"}}) for name in ("Orders", "orders"))
    assert list_classifications(diff(old, new, TODAY)) == [("location", BOTH)]


@pytest.mark.parametrize(
    ("new", "affects_writers"),
    [
        ("{a: int, b: int}", True),
        ("{a: int, b: date}", True),
        ("{a: int, c: {type: bigint, renamed_from: b}}", True),
        ("{a: int}", True),
        ("{a: int}\nextra_columns: drop", False),
    ],
)
def test_change_to_unread_column_reports_whether_writers_are_affected(compare, new, affects_writers):
    reader = "\n---\nconsumer: c\nreads: t\ncolumns: [a]"
    (table,) = compare("columns: {a: int, b: bigint}" + reader, f"columns: {new}{reader}")
    assert not table.is_breaking
    assert ("writers must be updated" in table.changes[0].message) == affects_writers
