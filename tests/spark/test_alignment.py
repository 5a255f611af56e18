import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.contract.model import Contract
from enforcer.contract.types import STRING, parse_type
from enforcer.rules.quoting import literal
from enforcer.sources.conversion import Converter
from tests.support import counts, refused, setting, sql_name, stored, values


def test_columns_match_by_name_in_any_case_and_order(spark, table_of):
    table = table_of("columns: {id: bigint, price: 'decimal(12,2)', s: 'struct<a:bigint,b:string>', note: string}")
    table.append(values(spark, "S, Price, ID", "(named_struct('A', 1), 2.5, 3)"))
    assert stored(table) == [(3, Decimal("2.50"), (1, None), None)]


def test_all_mismatches_are_listed_with_the_other_violations(spark, table_of):
    table = table_of(
        """
        columns:
          id: {type: int, required: true}
          qty: {type: int, min: 0}
          price: {type: int, required: true}
          s: "struct<a:int>"
          twice: int
          fine: {type: int, min: 0}
        """
    )
    report = refused(
        table, "append", spark.sql("SELECT 1L qty, 1 prise, 1 id, named_struct('b', 1) s, 1 twice, 2 TWICE, -1 fine")
    )
    assert {violation.rule: violation.message for violation in report.violations} == {
        "qty_type": '"qty" is bigint, but the contract says int (types: cast would convert each value)',
        "price_missing": '"price" is required, but missing',
        "prise_undeclared": '"prise" is not in the contract. Did you mean "price"?',
        "s_type": '"s.b" is not in the contract',
        "twice_repeated": '"twice" appears 2 times',
        "fine_min": "fine >= 0",
    }
    assert [violation.kind for violation in report.violations] == ["schema"] * 5 + ["check"]


def test_strict_demands_the_declared_type(spark, table_of):
    table = table_of("types: strict\ncolumns: {id: bigint, code: varchar(3)}")
    assert counts(refused(table, "append", values(spark, "id, code", "(1, 'a')"))) == {"id_type": 1}
    assert table.append(values(spark, "id, code", "(1L, 'a')")).ok


def test_extra_columns_can_be_dropped(spark, table_of):
    table = table_of("extra_columns: drop\ncolumns: {s: 'struct<a:int>'}")
    table.append(values(spark, "s, extra", "(named_struct('a', 1, 'b', 2), 3)"))
    assert stored(table) == [((1,),)]


def test_cast_flags_what_does_not_convert_and_keeps_its_text(spark, table_of):
    table = table_of("types: cast\ncolumns: {id: int, due: {type: date, required: true}}\nprimary_key: id")
    report = refused(
        table,
        "append",
        values(spark, "id, due", "('1', 'soon'), ('2', '31/01/2031'), ('02', '2031-01-31'), ('3', NULL)"),
    )
    assert counts(report) == {"due_type": 2, "due_required": 1, "t_primary_key": 2}
    assert report.violations[0].kind == "type"
    assert report.violations[0].samples == [{"id": 1, "due": "soon"}, {"id": 2, "due": "31/01/2031"}]


def test_empty_text_in_a_partition_column(spark, table_of):
    table = table_of("columns: {id: int, site: string}\npartition_by: site")
    assert counts(refused(table, "append", values(spark, "id, site", "(1, ''), (2, NULL), (3, 'a')"))) == {
        "site_type": 1
    }


@pytest.mark.classic
def test_generated_columns(spark, table_of):
    from delta.tables import DeltaTable

    table = table_of("columns: {n: int, twice: {type: int, required: true, unique: true}}")
    builder = DeltaTable.create(spark).location(table.location).addColumn("n", "INT")
    builder.addColumn("twice", "INT", nullable=False, generatedAlwaysAs="n * 2").execute()
    table.append(values(spark, "n", "(1)"))
    assert counts(table.check(values(spark, "n", "(1)"))) == {"twice_unique": 1}
    assert counts(refused(table, "append", values(spark, "n, twice", "(2, 5)"))) == {"twice_generated": 1}
    assert spark.table(sql_name(table)).collect() == [(1, 2)]


LOST = None
CONVERSIONS = {
    ("string", "int"): {"' 7 '": "7", "'7.0'": "7", "'7.5'": LOST, "'2147483648'": LOST, "''": LOST, "'1,234'": LOST},
    ("string", "decimal(4,2)"): {
        "'1.5'": "1.50",
        "'1.500'": "1.50",
        "'1.005'": LOST,
        "'100'": LOST,
        "'15e-1'": "1.50",
        "'1.5e1'": "15.00",
        "'1e-3'": LOST,
    },
    ("string", "double"): {
        "'0.1'": "0.1",
        "'1e999'": LOST,
        "'1e-999'": LOST,
        "'1d'": LOST,
        "'NaN'": "NaN",
        "'9007199254740993'": LOST,
        "'9007199254740992'": "9.007199254740992E15",
    },
    ("string", "float"): {"'0.1'": "0.1", "'16777217'": LOST, "'1e39'": LOST},
    ("string", "boolean"): {"'Yes'": "true", "'0'": "false", "'2'": LOST},
    ("string", "date"): {
        "'2031/1/5'": "2031-01-05",
        "'2031-01-05 00:00:00'": "2031-01-05",
        "'2031'": LOST,
        "'2031-01-05 10:00'": LOST,
        "'2031-02-30'": LOST,
    },
    ("string", "timestamp"): {
        "'2031-01-05 10:00'": "2031-01-05 09:00:00",
        "'2031-01-05T10:00Z'": "2031-01-05 10:00:00",
        "'2031-01-05T10:00:00.5+02:00'": "2031-01-05 08:00:00.5",
        "'2031-01-05'": "2031-01-04 23:00:00",
        "'2031-01-05 10:00:00.1234567'": LOST,
        "'10:00'": LOST,
    },
    ("string", "timestamp_ntz"): {"'2031-01-05T10:00:00'": "2031-01-05 10:00:00", "'2031-01-05T10:00:00+02:00'": LOST},
    ("bigint", "int"): {"7": "7", "2147483648": LOST},
    ("bigint", "double"): {"7": "7.0", "9007199254740993": LOST},
    ("double", "int"): {"7": "7", "7.5": LOST, "'nan'": LOST},
    ("double", "float"): {"0.1": "0.1", "0.123456789012": LOST, "1e39": LOST},
    ("double", "decimal(4,2)"): {"0.1": "0.10", "0.125": LOST},
    ("decimal(5,3)", "decimal(4,2)"): {"1.25": "1.25", "1.255": LOST},
    ("int", "boolean"): {"1": "true", "2": LOST},
    ("timestamp", "date"): {"'2031-01-04T23:00:00Z'": "2031-01-05", "'2031-01-05T00:00:00Z'": LOST},
    ("date", "timestamp"): {"'2031-01-05'": "2031-01-04 23:00:00"},
    ("array<string>", "array<int>"): {"array('1', NULL)": "[1, null]", "array('1', 'x')": LOST},
    ("map<string,string>", "map<int,int>"): {
        "map('1', '2')": "{1 -> 2}",
        "map('x', '2')": LOST,
        "map('1', '2', '01', '3')": LOST,
        "map('1', 'x')": LOST,
    },
    ("struct<a:array<string>>", "struct<a:array<int>>"): {"struct(array('1'))": "{[1]}", "struct(array('x'))": LOST},
    ("string", "array<struct<n:decimal(20,2),s:string>>"): {
        literal('[{"N": 12345678901234567.89, "s": {"x": 1.10}}, null]'): '[{12345678901234567.89, {"x":1.10}}, null]',
        literal('[{"n": "x"}]'): LOST,
        literal('[{"other": 1}]'): LOST,
        literal('{"n": 1}'): LOST,
        literal("[] []"): LOST,
    },
}


def converted(sql, source, target):
    converter = Converter(Contract("t", (), timezone="Europe/Paris"), "cast")
    return converter.convert(f"CAST({sql} AS {source})", source, target, ("c",)).sql


@pytest.mark.parametrize(("zone", "ansi"), [("UTC", "true"), ("Asia/Tokyo", "false")])
def test_a_value_converts_whole_or_not_at_all(spark, zone, ansi):
    cases = {(*types, sql): result for types, results in CONVERSIONS.items() for sql, result in results.items()}
    columns = [
        f"{converted(sql, parse_type(source), parse_type(target))} AS c{n}"
        for n, (source, target, sql) in enumerate(cases)
    ]
    with setting(spark, "spark.sql.session.timeZone", zone), setting(spark, "spark.sql.ansi.enabled", ansi):
        frame = spark.sql("VALUES (1)").selectExpr(*columns)
    found = frame.selectExpr(*(f"string({name})" for name in frame.columns)).first()
    assert dict(zip(cases, found, strict=True)) == cases


@settings(max_examples=10)
@given(st.lists(st.decimals(-1000, 1000, places=3) | st.decimals(-1000, 1000, places=1), min_size=1, max_size=20))
def test_decimals_are_never_rounded(spark, numbers):
    sql = converted("text", STRING, parse_type("decimal(4,2)"))
    found = values(spark, "text", ", ".join(f"('{number:f}')" for number in numbers)).selectExpr(sql).collect()
    assert [value for (value,) in found] == [n if n == round(n, 2) and abs(n) < 100 else None for n in numbers]


@settings(max_examples=10)
@given(st.lists(st.text(st.sampled_from('"\\1.e-, {}[]ü\n')), max_size=6))
def test_json_text_survives(spark, texts):
    sql = converted(literal(json.dumps(texts)), STRING, parse_type("array<string>"))
    assert spark.sql(f"SELECT {sql}").first()[0] == texts
