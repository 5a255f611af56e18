from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql.functions import col

from enforcer import ContractError, ContractViolation, Enforcer
from enforcer.storage.altering import Alter
from tests.support import Crash, counts, once, plain_append, refused, sql_name, stored, values, version, waiting


def detail(spark, table):
    return spark.sql(f"DESCRIBE DETAIL {sql_name(table)}").first()


def steps(table):
    return [(step.text, step.remarks) for step in table.plan().steps]


def settles(table, **options):
    """Applies the contract, after which there is nothing left to plan or commit."""
    report = table.apply(**options)
    applied = version(table)
    assert (report.status, report.version) == ("committed", applied)
    assert table.plan().steps == []
    assert (table.apply(**options).changes, version(table)) == ([], applied)
    return report


def test_a_table_that_exists_is_adopted(spark, table_of):
    table = table_of(
        """
        version: 1.0
        description: Stock.
        columns:
          id: {type: int, required: true, description: The key.}
          qty: {type: int, min: 0}
          size: {type: varchar(2), check: "(size in ('s','m'))"}
          note: string
        primary_key: id
        properties: {team: stock, delta.appendonly: false}
        """
    )
    assert [step.action for step in table.plan().steps] == ["create"]
    plain_append(values(spark, "id, qty, size, legacy", "(1, -2, 's', 0), (1, 3, 'm', 0)"), table)
    spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT qty_min CHECK (qty > -9)")
    spark.sql(f"ALTER TABLE {sql_name(table)} SET TBLPROPERTIES (theirs = 'x')")
    assert steps(table) == [
        ("set team to stock", ""),
        ("set delta.appendonly to false", ""),
        ('set the comment of "id"', ""),
        ('add the column "note"', ""),
        *((f"add the constraint {name}", "scans data") for name in ("id_required", "size_length", "qty_min_contract", "size_check")),
        ("validate the key t_primary_key", "scans data"),
        ("set the table's comment", ""),
        ("record version 1.0 of the contract", ""),
    ]  # fmt: skip
    assert counts(refused(table, "apply")) == {"qty_min": 1, "t_primary_key": 2}
    spark.sql(f"UPDATE {sql_name(table)} SET id = 2, qty = 2 WHERE qty < 0")
    settles(table)
    after = detail(spark, table)
    assert (after.description, after.properties["theirs"], after.properties["team"]) == ("Stock.", "x", "stock")
    assert after.properties["delta.constraints.qty_min"] == "qty > - 9"
    assert table.read().schema["id"].metadata["comment"] == "The key."
    assert table.plan().drift == ['the column "legacy" is in the table and not in the contract; it stays']
    for row, constraint in [("int(NULL), 1, 's'", "id_required"), ("3, -1, 's'", "qty_min"), ("3, 1, 'xxl'", "size_")]:
        with pytest.raises(Exception, match=constraint):
            plain_append(values(spark, "id, qty, size", f"({row})"), table)
    assert counts(refused(table, "append", values(spark, "id, qty", "(3, -1)"))) == {"qty_min": 1}
    assert table.append(values(spark, "id, qty", "(3, 1)")).ok


def test_drift_is_shown_and_mended(spark, table_of):
    table = table_of("columns: {id: {type: int, required: true}, qty: {type: int, min: 0}}")
    table.append(values(spark, "id, qty", "(1, 1)"))
    assert not table.plan()
    spark.sql(f"ALTER TABLE {sql_name(table)} DROP CONSTRAINT qty_min")
    spark.sql(f"ALTER TABLE {sql_name(table)} ALTER COLUMN id DROP NOT NULL")
    assert table.plan().drift == ["the constraint qty_min was dropped", 'the column "id" has lost its NOT NULL']
    settles(table)
    assert table.plan().is_empty


def test_a_dirty_table_is_adopted_and_validated_later(spark, table_of):
    table = table_of(
        "columns: {id: int, qty: {type: int, min: 0, max: 9}, tag: varchar(2)}\nprimary_key: id\nunique: [tag]"
    )
    plain_append(values(spark, "id, qty, tag", "(1, -2, 'long'), (2, 1, 'a'), (3, 1, 'a')").coalesce(1), table)
    report = table.apply(validate=False)
    assert (report.ok, counts(report)) == (True, {"qty_min": 1, "tag_length": 1, "tag_unique": 2})
    applied = version(table)
    assert (table.apply(validate=False).changes, version(table)) == ([], applied)
    assert sorted(table.plan().not_valid) == ["qty_min", "tag_length", "tag_unique"]
    assert "qty_min binds incoming rows only" in str(table.plan())
    assert table.explain().count("not valid") == 3
    bad = values(spark, "id, qty, tag", "(4, -1, 'b'), (5, 1, 'a'), (6, 1, 'long!')")
    assert counts(refused(table, "append", bad)) == {"qty_min": 1, "tag_length": 1, "tag_unique": 1}
    assert counts(refused(table, "merge", bad.where("id = 4"))) == {"qty_min": 1}
    with pytest.raises(Exception, match="qty_max"):
        plain_append(values(spark, "id, qty", "(7, 10)"), table)
    assert table.merge(values(spark, "id, qty, tag", "(3, 1, 'c')")).ok  # which copies the dirty row
    assert counts(refused(table, "apply")) == {"qty_min": 1, "tag_length": 1}
    table.merge(values(spark, "id, qty, tag", "(1, 2, 'd')"))
    settles(table)
    assert "not valid" not in table.explain()
    with pytest.raises(Exception, match="qty_min"):
        plain_append(values(spark, "id, qty", "(7, -1)"), table)


BEFORE = """
version: 1.0
columns:
  id: {type: smallint, min: 0}
  qty: {type: int, required: true, max: 9}
  secret: {type: string, min_length: 1}
  code: varchar(2)
  at: "struct<x:smallint,y:int,old:int>"
  at.y: {min: 0}
  parts: "array<struct<n:smallint>>"
  site: string
primary_key: id
partition_by: site
"""
AFTER = """
version: 2.0
columns:
  id: {type: int, min: 0}
  quantity: {type: int, renamed_from: qty, max: 9}
  code: varchar(4)
  at: "struct<x:int,north:int,z:string>"
  at.north: {renamed_from: y, min: 0}
  at.z: {description: Height.}
  parts: "array<struct<n:int,sku:string>>"
  plant: {type: string, renamed_from: site}
  seen: timestamp_ntz
primary_key: id
partition_by: plant
"""
ROW = "(1S, 5, 's', 'ab', named_struct('x', 1S, 'y', 2, 'old', 3), array(named_struct('n', 4S)), 'east')"
MIGRATED = [(1, 5, "ab", (1, 2, None), [(4, None)], "east", None)]


@pytest.fixture
def old_table(spark, table_of):
    table_of(BEFORE).append(values(spark, "id, qty, secret, code, at, parts, site", ROW))


@pytest.mark.smoke
@pytest.mark.usefixtures("old_table")
def test_drops_renames_and_widening(spark, table_of):
    table = table_of(AFTER)
    assert [violation.message for violation in refused(table, "apply").violations] == [
        "set delta.columnMapping.mode to name, so readers need columnMapping",
        "set delta.enableTypeWidening to true, so readers need typeWidening",
        "set delta.feature.timestampNtz to supported, so readers need timestampNtz",
        'rename "qty" to "quantity"',
        'rename "site" to "plant"',
        'drop the column "secret"',
        'rename "at.y" to "at.north"',
        'drop the column "at.old"',
    ]
    settles(table, allow_breaking=True)
    assert stored(table) == MIGRATED
    assert table.read().schema["at"].dataType["z"].metadata["comment"] == "Height."
    assert table.append(values(spark, "id, code, plant", "(100000, 'abcd', 'west')")).ok
    bad = values(spark, "id, quantity, code", "(1, 1, 'a'), (-1, 10, 'abcde')")
    assert counts(refused(table, "append", bad)) == {"id_min": 1, "quantity_max": 1, "code_length": 1} | {
        "t_primary_key": 1
    }
    with pytest.raises(Exception, match="id_min"):
        plain_append(values(spark, "id, plant", "(-1, 'a')"), table)
    with pytest.raises(ContractError, match=r"under version 2\.0"):
        table_of(BEFORE).append(values(spark, "id, qty", "(2S, 2)"))


@pytest.mark.parametrize("stride", [pytest.param(6, marks=pytest.mark.slow), pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.classic
@pytest.mark.usefixtures("old_table")
def test_an_interrupted_apply_lets_no_bad_row_in_and_can_be_rerun(spark, table_of, monkeypatch, stride):
    """By statements. Each run dies after so many."""
    table, run, statements = table_of(AFTER), Alter._run, count(1)

    def run_and_die(alter, statement):
        run(alter, statement)
        if next(statements) % stride == 0:
            raise Crash

    monkeypatch.setattr(Alter, "_run", run_and_die)
    before, interruptions = spark.conf.get("spark.enforcer.writePath"), 0
    spark.conf.set("spark.enforcer.writePath", "portable")
    try:
        while table.plan().steps:
            with suppress(Crash):
                table.apply(allow_breaking=True)
            interruptions += 1
            bad = table.read().withColumn("id", -col("id"))
            with pytest.raises(Exception, match="CHECK constraint"):
                plain_append(bad, table)
    finally:
        spark.conf.set("spark.enforcer.writePath", before)
    assert (interruptions > 15 // stride, stored(table), bool(table.plan())) == (True, MIGRATED, False)


@pytest.mark.parametrize(
    ("contract", "complaint"),
    [
        ("columns: {id: string, b: int, c: int}", '"id" is int in the table, and Delta cannot make it string'),
        ("columns: {id: smallint, b: int, c: int}", "cannot make it smallint"),
        ("columns: {id: int, b: int, c: int}\npartition_by: b", "not partitioned"),
        ("columns: {id: int, b: int}", 'cannot drop "c", as the constraint theirs'),
        ("columns: {id: int, c: {type: int, renamed_from: b}}", "the table has both"),
        ("columns: {id: {type: int, renamed_from: b}, b: {type: int, renamed_from: id}, c: int}", "one step at a time"),
        ("columns: {id: int, b: int, c: int, d: {type: int, renamed_from: b}}", "one step at a time"),
        ("columns: {id: int, b: int, c: int, d: boolean}\ncluster_by: d", "cannot cluster by it"),
        ("columns: {id: int, b: int, c: int}\nproperties: {delta.nonsense: 1}", "delta.nonsense"),
    ],
)
def test_what_cannot_be_done_in_place_changes_nothing(spark, table_of, contract, complaint):
    table = table_of("columns: {id: int, b: int, c: int}")
    table.apply()
    spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT theirs CHECK (c > 0)")
    before = version(table)
    with pytest.raises(ContractError, match=complaint):
        table_of(contract).apply(allow_breaking=True)
    assert version(table) == before


def test_a_job_with_a_weaker_contract_is_refused(spark, table_of):
    weak = table_of("columns: {id: int, ref: int}")
    weak.append(values(spark, "id, ref", "(1, 1)"))
    settles(table_of("columns: {id: int, ref: {type: int, unique: true}}"))
    with pytest.raises(ContractError, match=r"(?s)stronger contract.*ref_unique: unique \(ref\)"):
        weak.append(values(spark, "id, ref", "(2, 1)"))
    assert settles(weak).changes == ["stopped enforcing ref_unique"]
    assert weak.append(values(spark, "id, ref", "(2, 1)")).ok


def test_going_back_is_breaking_and_properties_follow(spark, table_of):
    table_of("version: 2\ncolumns: {id: int}\nproperties: {team: a}").apply()
    table = table_of("version: 1\ncolumns: {id: int}\ncluster_by: id\nproperties: {delta.enableChangeDataFeed: true}")
    assert "go back from version 2 of the contract to 1" in str(refused(table, "apply"))
    settles(table, allow_breaking=True)
    after = detail(spark, table)
    assert (after.clusteringColumns, "team" in after.properties) == (["id"], False)


def test_new_columns_may_be_described_clustered_and_given_statistics_at_once(table_of):
    table_of("columns: {id: int, gone: int}").apply()
    contract = """
        columns: {a b: int, at: "struct<x:int>", at.x: {description: East.}}
        cluster_by: [a b]
        properties: {delta.dataskippingstatscolumns: "`a b`"}
        """
    settles(table_of(contract), allow_breaking=True)


@pytest.mark.slow
def test_a_waiting_row_outlasts_the_declaring_of_a_column(spark, table_of):
    table = table_of("columns: {id: int, qty: {type: int, max: 9}}\nprimary_key: id")
    plain_append(values(spark, "id, qty, note", "(1, 1, 'x')"), table)
    table.apply()
    table.merge(values(spark, "id, qty", "(1, 10)"), on_violation="quarantine")
    table = table_of("columns: {id: int, qty: int, note: string}\nprimary_key: id")
    table.apply()
    assert (table.replay().rows_written, stored(table)) == (1, [(1, 10, "x")])


def test_a_rule_with_a_lambda_binds_on_every_path(spark, table_of):
    table = table_of("columns:\n  tags: array<string>\n  tags[]: {min_length: 1}")
    plain_append(values(spark, "tags", "(array('a'))"), table)
    settles(table)
    assert counts(refused(table, "append", values(spark, "tags", "(array(''))"))) == {"tags_element_min_length": 1}


def test_a_bad_row_that_lands_during_the_audit_is_found(spark, table_of):
    def rival():
        plain_append(values(spark, "qty", "(-1)"), table)

    table = table_of("columns: {qty: {type: int, min: 0}}", progress=once("committing", rival))
    plain_append(values(spark, "qty", "(1)"), table)
    with pytest.raises(ContractViolation, match="qty_min"):
        table.apply()


@pytest.mark.slow
def test_waiting_rows_follow_a_rename_and_a_widening(spark, table_of):
    old = table_of("columns: {id: int, qty: smallint, note: string}\nprimary_key: id\ntypes: cast")
    old.append(values(spark, "id, qty, note", "(1, 1, 'x'), (2, 2, 'x')"))
    old.merge(values(spark, "id, qty, note", "(1, 70000, 'y'), (2, 80000, 'y')"), on_violation="quarantine")
    old.merge(values(spark, "id, qty, note", "(2, 3, 'z')"))
    table = table_of("columns: {id: int, quantity: {type: int, renamed_from: qty}}\nprimary_key: id")
    table.apply(allow_breaking=True)
    assert waiting(table, "id") == [(1, "qty_type"), (2, "qty_type")]
    report = table.replay()
    assert (report.rows_written, report.rows_superseded, stored(table)) == (1, 1, [(1, 70000), (2, 3)])


def test_all_tables_are_applied_parents_first(lake_of):
    lake = lake_of(
        "name: child\ncolumns: {p: {type: int, references: parent.id}}\n---\nname: parent\ncolumns: {id: int}\nprimary_key: id"
    )
    assert [step.table for step in lake.apply().steps] == ["parent", "child"]
    assert not any(lake.plan())


def test_a_consumer_reads_its_columns_under_its_rules(spark, lake_of):
    table = lake_of(
        """
        name: t
        columns: {id: int, amount: int, note: string}
        ---
        consumer: dashboard
        reads: t
        columns: {amount: {type: bigint, required: true}, id: {unique: true}}
        """
    ).table("t")
    assert table.read(consumer="dashboard").columns == ["amount", "id"]
    table.append(values(spark, "id, amount, note", "(1, 5, 'a')"))
    seen = table.read(consumer="dashboard")
    table.append(values(spark, "id, amount, note", "(1, NULL, 'b'), (2, 6, 'c')"))
    assert (seen.dtypes, seen.collect()) == ([("amount", "bigint"), ("id", "int")], [(5, 1)])
    with pytest.raises(ContractViolation, match="as dashboard reads it") as caught:
        table.read(consumer="dashboard")
    assert counts(caught.value.report) == {"amount_required": 1, "id_unique": 2}
    with pytest.raises(ContractError, match='Did you mean "dashboard"'):
        table.read(consumer="dashbord")


TYPES = {
    "a": ["smallint", "int", "bigint", "decimal(12,2)"],
    "b": ["string", "varchar(1)", "varchar(5)"],
    "c": ["struct<x:int>", "struct<x:bigint,y:varchar(3)>", "array<struct<x:int>>", "map<string,struct<x:int,y:date>>"],
    "d": ["int", "double"],
}
RULES = {"a": [{}, {"min": 0}, {"min": 2}], "b": [{}, {"enum": ["ab", "c"]}], "c": [{}], "d": [{}, {"max": 9}]}


@st.composite
def contracts(draw):
    columns = {}
    for name in draw(st.lists(st.sampled_from("abcd"), min_size=2, unique=True)):
        column = {"type": draw(st.sampled_from(TYPES[name])), **draw(st.sampled_from(RULES[name]))}
        column |= draw(st.sampled_from([{}, {}, {"required": True}, {"description": name}]))
        column |= {"unique": True} if name != "c" and draw(st.booleans()) else {}
        is_renamed = draw(st.integers(0, 4)) == 4
        columns[name + "2" * is_renamed] = column | ({"renamed_from": name} if is_renamed else {})
    more = [{}, {"version": "1"}, {"enforced": False}, {"properties": {"delta.enableChangeDataFeed": "true"}}]
    return {"name": "t", "columns": columns, **draw(st.sampled_from(more))}


def migrates_or_refuses(spark, folder, old, new, validate):
    def table(contract):
        (folder / "t.yaml").write_text(repr(contract))
        return Enforcer(spark, folder / "t.yaml", folder, history=False).table("t")

    before, after = table(old), table(new)
    before.apply()
    samples = {"a": "1", "b": "'c'", "d": "7"}
    given = [f"CAST({samples[name[0]]} AS {type_}) AS {name}" for name, type_ in before.read().dtypes if name[0] != "c"]
    try:
        before.append(spark.range(1).selectExpr(*given))
    except ContractViolation:
        assert before.read().isEmpty()
    number, rows = version(before), before.read().count()
    try:
        after.apply(validate=validate, allow_breaking=True)
    except ContractError, ContractViolation:
        assert version(before) == number
        return
    plan, number = after.plan(), version(after)
    assert not plan or (plan.not_valid and not validate and not plan.drift), plan
    after.apply(validate=validate)
    assert (version(after), len(after.read().collect())) == (number, rows)
    assert after.audit().ok or plan.not_valid
    assert after.append(spark.createDataFrame([], after.schema)).ok


@pytest.mark.parametrize("examples", [6, pytest.param(300, marks=pytest.mark.long)])
def test_for_any_two_contracts_apply_leaves_no_plan_or_refuses_cleanly(spark, tmp_path_factory, examples):
    @settings(max_examples=examples)
    @given(contracts(), contracts(), st.booleans())
    def run(old, new, validate):
        migrates_or_refuses(spark, tmp_path_factory.mktemp("pair"), old, new, validate)

    run()
