"""Keys, conditions and patterns on names and values that Spark treats specially."""

import json
import re

import pytest

from enforcer import EnforcerError
from enforcer.rules.patterns import build_overflow_condition
from tests.support import ROOT, counts, refused, sql_name, stored, values, waiting


def list_internal_aliases():
    """Every name after AS, or given to alias(), in the SQL of the packages that touch rows."""
    packages = ("audit", "storage", "sources", "writing")
    sources = (path.read_text() for name in packages for path in (ROOT / "enforcer" / name).rglob("*.py"))
    names = {name for source in sources for name in re.findall(r'(?:\bAS |alias\(")([a-z][a-z_]*)\b(?!\{)', source)}
    return sorted(
        names | {"old", "new", "v", "x1", "v1", "count", "key0", "value0", "column0", "part0", "found"} - {"id"}
    )


@pytest.mark.slow
@pytest.mark.parametrize("column_type", ["struct<v:int,id:int>", "int"])
def test_internal_aliases_capture_no_column(spark, lake_of, column_type):
    names = [name for name in list_internal_aliases() if name not in ("id", "v")]
    assert len(names) > 20
    parent = {
        "name": "p",
        "columns": {"id": "int", "v": {"type": "int", "min": 0}} | dict.fromkeys(names, column_type),
        "primary_key": ["id"],
    }
    child = {"name": "c", "columns": {"p_id": {"type": "int", "references": "p"}}}
    lake = lake_of(f"{json.dumps(parent)}\n---\n{json.dumps(child)}")
    table, is_struct = lake.table("p"), column_type != "int"

    def create_rows(rows):
        value = "named_struct('v', 3 - v, 'id', 0)" if is_struct else "3 - v"
        return values(spark, "id, v", rows).selectExpr("*", *(f"{value} AS `{name}`" for name in names))

    table.append(create_rows("(1, 1), (2, 2), (3, -1)"), "quarantine")
    lake.table("c").append(values(spark, "p_id", "(1)"))
    table.merge(create_rows("(1, 1), (2, 2), (4, 0)"), "v")
    table.merge(values(spark, "id, v", "(4, 7), (4, -7)"), "v", on_violation="quarantine")
    assert counts(refused(table, "append", create_rows("(1, 1)"))) == {"p_primary_key": 1}
    table.delete(" AND ".join(f"`{name}`{'.v' if is_struct else ''} = 1" for name in names))
    assert (stored(table, "id", "v"), waiting(table, "id")) == ([(1, 1), (4, 7)], [(3, "v_min"), (4, "v_min")])


def test_date_in_the_gregorian_gap_is_a_key(spark, table_of):
    table = table_of("columns: {day: date}\nprimary_key: day")
    row = values(spark, "day", "(DATE '1582-10-10')")
    table.append(row)
    assert counts(refused(table, "append", row)) == {"t_primary_key": 1}
    assert table.delete("day = '1582-10-10'").rows_deleted == 1


@pytest.mark.parametrize(("is_adopted", "expected_code"), [(False, "AB"), (True, "AB  ")])
def test_trailing_spaces_are_not_part_of_a_char_value(spark, table_of, is_adopted, expected_code):
    table = table_of("columns: {code: char(4), x: int}\nprimary_key: code")
    if is_adopted:
        spark.sql(f"CREATE TABLE {sql_name(table)} (code CHAR(4) NOT NULL, x INT) USING delta")
    table.append(values(spark, "code, x", "('AB', 1)"))
    table.merge(values(spark, "code, x", "('AB  ', 2)"))
    table.merge(values(spark, "code, x", "('AB', 3)"))
    assert stored(table) == [(expected_code, 3)]


def test_negative_zero_matches_zero(spark, table_of):
    table = table_of("columns: {id: int, z: double, s: 'struct<f:float>'}")
    rows = "(1, double('-0.0'), named_struct('f', 1F)), (2, 1D, named_struct('f', float('-0.0'))), (3, 1D, NULL)"
    table.append(values(spark, "id, z, s", rows))
    assert [table.delete(where).rows_deleted for where in ("z = 0", "s.f IN (0)")] == [1, 1]


def test_overlapping_versions_are_flagged(spark, table_of):
    table = table_of("columns: {id: int}\nprimary_key: id\nsnapshot: {strategy: check}")

    def create_versions(*versions):
        rows = (
            f"({id_}, timestamp_seconds({start}), timestamp_seconds({end or 'NULL'}))" for id_, start, end in versions
        )
        return values(spark, "id, valid_from, valid_to", ", ".join(rows))

    table.append(create_versions((1, 10, 20), (1, 20, None), (2, 10, 20)))
    batch = create_versions((1, 5, 10), (1, 25, 30), (2, 15, None), (3, 1, 9), (3, 2, 3), (3, 9, None), (3, 2, 2))
    assert counts(refused(table, "append", batch)) == {"t_validity_overlap": 4}
    batch.write.format("delta").mode("append").save(table.location)
    assert counts(table.audit()) == {"t_validity_overlap": 6}
    assert table.offenders("t_validity_overlap").count() == 6


@pytest.mark.slow
def test_overlapping_versions_are_quarantined(spark, table_of):
    table = table_of("columns: {id: int}\nprimary_key: id\nsnapshot: {strategy: check}")
    ranges = values(spark, "id, start, end", "(1, 1, 5), (1, 4, 6), (1, 6, 9)")
    table.append(
        ranges.selectExpr("id", "timestamp_seconds(start) AS valid_from", "timestamp_seconds(end) AS valid_to"),
        "quarantine",
    )
    assert (table.read().count(), waiting(table)) == (1, [("t_validity_overlap",)] * 2)


@pytest.mark.parametrize("rule", ["pattern: '^([a-z]|-)+$'", "check: \"s RLIKE '^([a-z]|-)+$'\""])
def test_text_that_would_overflow_the_stack_fails_its_row(spark, table_of, rule):
    table = table_of(f"columns: {{s: {{type: string, {rule}}}, t: string}}")
    rows = spark.range(2).selectExpr("repeat('a', IF(id = 0, 900, 20000)) AS s", "repeat('a', 20000) AS t")
    (violation,) = refused(table, "append", rows).violations
    assert (violation.rows, "too often" in violation.message) == (1, True)
    assert table.append(rows.where("length(s) = 900")).ok
    with pytest.raises(EnforcerError, match="too often"):
        table.delete("t RLIKE '^([a-z]|-)+$'")


@pytest.mark.parametrize(
    ("pattern", "text", "overflows"),
    [
        (r"^\w+(\.\w+)*$", "repeat('a', 20000)", False),
        (r"^\w+(\.\w+)*$", "repeat('a.', 20000)", True),
        (r"(?i)^(A|B)*$", "repeat('a', 20000)", True),
        (r"^((a|b)+-)+$", "repeat('a', 20000)", True),
    ],
)
def test_overflow_depends_on_repetitions_and_not_on_length(spark, pattern, text, overflows):
    assert spark.sql(f"SELECT {build_overflow_condition(text, pattern)}").first()[0] is overflows


@pytest.mark.parametrize("pattern", ["^[a-z(|)]+$", "^(a|b)++$", "^(ab)+$", "^(a|b){1,20}$", r"^\(a|b\)+$", "^(a|b)?$"])
def test_pattern_without_recursion_has_no_guard(pattern):
    assert build_overflow_condition("s", pattern) is None
