import json

import pytest

from enforcer.cli.main import main

MODELS = """
models:
  - name: shops
    meta: {owner: retail}
    columns:
      - {name: id, data_type: int, data_tests: [unique, not_null]}
      - {name: town, data_type: text}
  - name: sales
    columns:
      - name: town
        data_tests:
          - our_macro
          - relationships: {to: ref('shops'), field: town}
"""


@pytest.fixture
def enforcer(contract_file, tmp_path, monkeypatch, capsys):
    contract_file(MODELS, "models.yml")
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(arguments), "".join(capsys.readouterr()))


def test_lint_reports_each_finding_with_its_location(enforcer):
    status, text = enforcer("lint", "models.yml", "--json")
    actual_findings = [
        (finding["table"], finding["kind"], finding["place"]) for finding in json.loads(text)["findings"]
    ]
    assert (status, actual_findings) == (
        0,
        [
            ("sales", "no_owner", "models.yml:7"),
            ("sales", "no_key", "models.yml:7"),
            ("sales", "unenforced", "models.yml:11"),
            ("sales", "reference_not_unique", "models.yml:12"),
        ],
    )
    assert enforcer("lint", "models.yml")[1].endswith("2 contracts: 4 warnings\n")


def test_ddl_reports_tables_without_types(enforcer):
    status, text = enforcer("ddl", "models.yml")
    assert (
        status,
        text.count("CREATE TABLE"),
        "-- models.yml:7: the contract of sales gives no type for town" in text,
    ) == (0, 1, True)
    assert enforcer("ddl", "sales", "--contracts", "models.yml")[0] == 2


def test_export_writes_one_file_per_table_and_never_overwrites_its_source(enforcer):
    assert enforcer("export", "models.yml", "--to", "native", "-o", "out") == (0, "out/shops.yaml\nout/sales.yaml\n")
    status, text = enforcer("export", "out", "--to", "native", "-o", "out")
    assert (status, "would replace its own source" in text) == (2, True)


VALID_CONTRACT = "name: t\nowner: me\nprimary_key: id\ncolumns:\n  id: bigint\n  "


@pytest.fixture
def run_lint(enforcer, contract_file):
    def lint(text):
        contract_file(text, "t.yaml")
        status, output = enforcer("lint", "t.yaml", "--json")
        return status, [finding["kind"] for finding in json.JSONDecoder().raw_decode(output)[0].get("findings", ())]

    return lint


@pytest.mark.parametrize(
    ("column", "status", "kinds"),
    [
        ("a: 'struct<decimal:varchar,b:decimal(10)>'", 0, []),
        ("a: array<DECIMAL>", 0, ["decimal_without_precision"]),
        ("a: {type: int, deprecated: 2020-01-01}", 0, ["deprecation_expired"]),
        ("a: {type: int, deprecated: 2999-01-01}", 0, []),
        ("a: {type: int, deprecated: soon}", 0, ["deprecation_without_date"]),
        ("a: {type: int, references: t.id}", 0, ["reference_type_differs"]),
        ("a: {type: string, references: t.id}\n  b: decimal", 1, ["reference_broken", "decimal_without_precision"]),
        ("a: {type: bigint, references: t.nothing}", 1, ["reference_broken"]),
        ("a: {type: bigint, references: t.nothing}\nunusable_rules: list", 1, ["reference_broken"]),
        ("a: {type: int, exclusive_min: 1, exclusive_max: 2}", 1, ["unsatisfiable"]),
        ("a: {type: double, exclusive_min: 1, exclusive_max: 2}", 0, []),
        ("a: {type: tinyint, min: 200}", 1, ["unsatisfiable"]),
        ("a: {type: varchar(2), min_length: 3}", 1, ["unsatisfiable"]),
        ("a: {type: string, enum: [x, y], pattern: '^\\d+$'}", 1, ["unsatisfiable"]),
        ("a: {type: date, min: 2021-01-01, check: a < '2020-01-01'}", 1, ["unsatisfiable"]),
        ("a: {type: int, min: 5, rules: [{max: 1, severity: warn}]}", 0, ["unsatisfiable"]),
        ("a: {type: int, rules: [{min: 5, where: id > 0}, {max: 1, where: id < 0}]}", 0, []),
        ("a: int\naudits: [{metric: row_count, min: 9, max: 1}]", 1, ["unsatisfiable"]),
        ("a: int\n---\n{consumer: c, reads: t, columns: [b]}", 1, ["consumer_unserved"]),
        ("a: int\n---\n{consumer: c, reads: u, columns: [a]}", 1, ["consumer_unserved"]),
        ("a: {type: int, min: 5}\n---\n{consumer: c, reads: t, columns: {a: {max: 1}}}", 1, ["consumer_conflict"]),
        ("a: {type: int, deprecated: 2999-01-01}\n---\n{consumer: c, reads: t, columns: [a]}", 0, ["consumer_of_deprecated"]),
        ("a: int\n---\n{consumer: c, reads: t, colums: [a]}", 2, []),
        ("a: {type: int, check: nothing > 0}", 2, []),
        ("a: [", 2, []),
    ],
)  # fmt: skip
def test_lint_distinguishes_errors_from_warnings(run_lint, column, status, kinds):
    assert run_lint(VALID_CONTRACT + column) == (status, kinds)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("models: [{name: m, columns: [{name: a, data_type: varchar}, {name: b, data_type: numeric}, {name: c, data_type: text}]}]", ["varchar_without_length", "decimal_without_precision"]),
        ("{kind: DataContract, apiVersion: v3.0.2, schema: [{name: m, properties: [{name: a, physicalType: decimal}]}]}", ["decimal_without_precision"]),
        ("{dataContractSpecification: 1.1.0, models: {m: {fields: {a: {type: decimal}, b: {type: decimal, precision: 5}}}}}", ["decimal_without_precision"]),
    ],
)  # fmt: skip
def test_lint_finds_unsized_types_in_other_formats(run_lint, text, kinds):
    assert run_lint(text) == (0, ["no_owner", "no_key", *kinds])


def test_strict_lint_fails_on_a_warning(enforcer):
    assert [enforcer("lint", table, "--contracts", "models.yml", "--strict")[0] for table in ("shops", "sales")] == [
        0,
        1,
    ]


def test_lint_reports_consumer_requirements_and_conflicts(enforcer, contract_file):
    contract_file(
        """
        {consumer: north, contact: n@example.com, reads: shops, columns: {id: {required: true}, town: {enum: [Oslo]}}}
        ---
        {consumer: south, reads: shops, columns: {town: {enum: [Rome]}}}
        """,
        "readers.yaml",
    )
    status, text = enforcer("lint", "shops", "models.yml", "readers.yaml")
    assert (status, [" ".join(line.split()) for line in text.splitlines() if line]) == (
        1,
        [
            "shops is read by north (n@example.com), south",
            "demand of promised",
            "id: int north yes",
            "town: string north, south yes",
            "id is required north yes",
            "town is one of Oslo north no, checked on read",
            "town is one of Rome south no, checked on read",
            'readers.yaml:3: error: shops: no value of type string can satisfy "town is one of Oslo" (north) and "town is one of Rome" (south)',
            "1 contract and 2 consumers: 1 error, 0 warnings",
        ],
    )


def test_export_writes_consumers_or_reports_their_source_files(enforcer, contract_file):
    contract_file("{consumer: board, reads: shops, columns: [id]}", "board.yaml")
    assert "consumer: board\nreads: shops\n" in enforcer("export", ".", "--to", "native")[1]
    assert "stay in their own files: board (board.yaml:1)." in enforcer("export", ".", "--to", "odcs")[1]
