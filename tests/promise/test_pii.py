"""A pii value appears only in the data files of its table and of the quarantine."""

import sys
from pathlib import Path

import pytest

from enforcer import ContractError
from tests.slow.programs import run
from tests.support import setting, sql_name, stored, values, webhook

MARKER = "zqmarker"
CONTRACTS = """
name: people
columns:
  email: {type: varchar(30), format: email, pii: true}
  age: {type: int, min: 0, pii: true}
  note: {type: varchar(20), enum: [a]}
primary_key: email
audits:
  - {name: no_admins, sql: "SELECT email FROM {batch} WHERE email LIKE '%admin%'"}
  - {name: castable, sql: "SELECT * FROM {batch} WHERE CASE WHEN email LIKE '%cast%' THEN CAST(email AS INT) END = 1"}
---
name: visits
columns: {email: {type: string, references: people, pii: true}}
"""
# With Spark's default logging, and everything that a user might print.
PROGRAM = """
import sys, traceback
from pathlib import Path
from pyspark.sql.functions import udf
import enforcer
from enforcer.testing.plugin import SMALL_SESSION

backend, url, marker = sys.argv[1], sys.argv[2], Path("marker").read_text()
spark = enforcer.local_session(SMALL_SESSION | {"spark.enforcer.writePath": backend}, quiet=False)
lake = enforcer.Enforcer(spark, "contracts.yaml", "lake", alerts=[url])
people, visits = lake.table("people"), lake.table("visits")

def create_rows(*rows):
    return spark.createDataFrame([(email.replace("#", marker), age) for email, age in rows], "email string, age int")

def write_file(name, text):
    Path(name).write_text(text.replace("#", marker))
    return name

def raise_with_value(value):
    raise ValueError(value)

def fail_validation(rows):
    raise ValueError(marker)

valid = create_rows(("#1@example.com", 1), ("#2@example.com", 2), ("#3@example.com", 3))
calls = [
    lambda: people.append(valid),
    lambda: visits.append(valid.select("email").where("age = 1")),
    lambda: people.append(valid),
    lambda: people.append(create_rows(("#", 1), ("#" * 5 + "@example.com", -1), ("#admin@example.com", 1))),
    lambda: people.append(create_rows(("#cast@example.com", 1))),
    lambda: people.append(valid.selectExpr("email", "CAST(email AS INT) AS age")),
    lambda: people.check(valid.select("email", valid.email.cast("int").alias("age"))),
    lambda: people.append(valid.withColumn("note", udf(raise_with_value)("email"))),
    lambda: people.append(write_file("headless.csv", "1,#@example.com,email\\n2,#@example.org,post\\n")),
    lambda: people.append(write_file("names.csv", "#,email\\n#,post\\n")),
    lambda: people.append(write_file("broken.csv", "email,age\\n#@example.com,#\\n#,1,2\\n"), "quarantine"),
    lambda: people.append(write_file("broken.jsonl", '{"email": "#\\n')),
    lambda: visits.append(create_rows(("#9@example.com", 1)).select("email")),
    lambda: people.delete(f"email = '{marker}1@example.com'"),
    lambda: people.overwrite(create_rows(("#2@example.com", 5)), f"email = '{marker}2@example.com'"),
    lambda: people.merge(create_rows(("#3@example.com", 9)).selectExpr("*", "1 AS lsn"), "lsn", "age = 9"),
    lambda: people.delete(f"email = '{marker}2@example.com'"),
    lambda: people.replay(lambda rows: rows.withColumn("age", rows.email.cast("int"))),
    lambda: people.discard(f"email = '{marker}@example.com'"),
    lambda: (people.validator(fail_validation), people.audit()),
]
for call in calls:
    try:
        print(call())
    except enforcer.EnforcerError:
        traceback.print_exc()
print("history", people.history().count(), people.history().collect(), visits.history().collect())
print("remaining", people.read().count())
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "portable"])
def test_marker_is_only_in_data_files(tmp_path, backend):
    for name, text in {"contracts.yaml": CONTRACTS, "program.py": PROGRAM, "marker": MARKER}.items():
        (tmp_path / name).write_text(text)
    with webhook() as (url, alerts):
        result = run(sys.executable, "program.py", backend, url, cwd=tmp_path, timeout=600)
    output = result.stdout + result.stderr
    assert (result.returncode, "remaining 1" in output, len(alerts) > 5) == (0, True, True), output[-3000:]
    assert [line[:300] for line in (output + repr(alerts)).splitlines() if MARKER in line] == []
    data_directories = {"people", "visits", "people__quarantine"}
    files = [path.relative_to(tmp_path / "lake") for path in (tmp_path / "lake").rglob("*") if path.is_file()]
    other_files = [path for path in files if "_delta_log" in path.parts or path.parts[0] not in data_directories]
    assert any(path.parts[0] == "people__sequences" for path in other_files)
    assert [str(path) for path in other_files if MARKER.encode() in (tmp_path / "lake" / path).read_bytes()] == []
    assert [str(path) for path in files if MARKER in str(path)] == []


@pytest.mark.slow
def test_adopted_table_gets_no_statistics_of_pii_before_or_after_apply(spark, table_of):
    table = table_of("columns: {id: int, email: {type: string, pii: true}}")
    spark.sql(f"CREATE TABLE {sql_name(table)} (id INT, email STRING) USING delta")
    rows = values(spark, "id, email", f"(7, '{MARKER}')")
    table.append(rows)
    table.apply()
    rows.write.format("delta").mode("append").save(table.location)
    log = "".join(path.read_text() for path in Path(table.location, "_delta_log").glob("0*"))
    assert (MARKER in log, r"\"minValues\":{\"id\":7}" in log, table.read().count()) == (False, True, 2)


def test_table_is_not_partitioned_by_pii(table_of):
    with pytest.raises(ContractError, match='partitioned or clustered by "email"'):
        table_of("columns: {id: int, email: {type: string, pii: true}}\npartition_by: email").apply()


@pytest.mark.slow
def test_portable_overwrite_keeps_its_condition_out_of_the_log(spark, table_of):
    table = table_of("columns: {id: int, email: {type: string, pii: true}}")
    table.append(values(spark, "id, email", f"(1, '{MARKER}'), (2, '{MARKER}'), (3, 'other'), (4, NULL)"))
    with setting(spark, "spark.enforcer.writePath", "portable"):
        report = table.overwrite(values(spark, "id, email", f"(5, '{MARKER}')"), f"email = '{MARKER}'")
    log = "".join(path.read_text() for path in Path(table.location, "_delta_log").glob("0*"))
    assert (report.rows_deleted, stored(table, "id"), MARKER in log) == (2, [(3,), (4,), (5,)], False)
