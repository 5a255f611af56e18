"""Constraints belong to the table: no result depends on which contracts a job has loaded."""

import json
import shutil

import pytest

from enforcer import ContractError, ContractViolation, Enforcer
from enforcer.rules.ddl import Location
from tests.support import counts, once, refused, sql_name, stored, values

PARENT = {"name": "customers", "columns": {"id": "int", "plan": "string"}, "primary_key": ["id"]}
CHILD = {"name": "orders", "columns": {"order_id": "int", "customer_id": {"type": "int", "references": "customers"}}}
VERSION_1_0 = {"name": "t", "version": "1.0.0", "columns": {"id": "int", "code": "string"}, "primary_key": ["id"]}
VERSION_1_1 = VERSION_1_0 | {
    "version": "1.1.0",
    "columns": {"id": "int", "code": {"type": "string", "unique": True}, "note": "string"},
    "audits": [{"name": "small", "metric": "max", "column": "id", "max": 100}],
}


@pytest.fixture
def open_table(spark, tmp_path):
    """The table of the first contract, in a job that has loaded only these."""

    def open_(*contracts, warehouse="lake", **options):
        return Enforcer(spark, list(contracts), tmp_path / warehouse, history=False, **options).table(
            contracts[0]["name"]
        )

    return open_


def read_properties(spark, table):
    return spark.sql(f"DESCRIBE DETAIL {sql_name(table)}").first().properties


@pytest.mark.smoke
def test_parent_protects_children_that_its_job_has_not_loaded(spark, open_table, tmp_path):
    customers, orders = open_table(PARENT), open_table(CHILD)
    customers.append(values(spark, "id", "(1), (2)"))
    assert orders.append(values(spark, "order_id, customer_id", "(7, 1)")).notes == []
    assert counts(refused(customers, "delete", "id = 1")) == {"orders.customer_id_references": 1}
    assert counts(refused(customers, "overwrite", values(spark, "id", "(2)"))) == {"orders.customer_id_references": 1}
    assert not open_table(CHILD, PARENT).plan()

    # A copy of the lake refers to its own tables, and a dropped child stops blocking.
    shutil.copytree(tmp_path / "lake", tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy/orders")
    assert open_table(PARENT, warehouse="copy").delete("id = 1").rows_deleted == 1


@pytest.mark.slow
def test_apply_registers_a_new_foreign_key_and_a_dropped_one_stops_blocking(spark, open_table):
    customers, unlinked = open_table(PARENT), CHILD | {"columns": {"order_id": "int", "customer_id": "int"}}
    customers.append(values(spark, "id", "(1)"))
    open_table(unlinked).append(values(spark, "order_id, customer_id", "(7, 1)"))
    assert "recorded orders as a child in customers" in open_table(CHILD).apply().changes
    customers.apply()
    assert not refused(customers, "delete", "id = 1").ok
    open_table(unlinked).apply()
    assert customers.delete("id = 1").rows_deleted == 1


@pytest.mark.slow
def test_restored_parent_still_protects_its_children(spark, open_table):
    customers = open_table(PARENT)
    version = customers.append(values(spark, "id", "(1)")).version
    open_table(CHILD).append(values(spark, "order_id, customer_id", "(7, 1)"))
    spark.sql(f"RESTORE TABLE {sql_name(customers)} TO VERSION AS OF {version}")
    with pytest.raises(ContractViolation, match=r"orders\.customer_id_references"):
        customers.delete("id = 1")


@pytest.mark.slow
def test_child_that_appears_during_a_delete_is_protected(spark, open_table):
    open_table(PARENT).append(values(spark, "id", "(1)"))
    insert = once("committing", lambda: open_table(CHILD).append(values(spark, "order_id, customer_id", "(7, 1)")))
    with pytest.raises(ContractViolation, match=r"orders\.customer_id_references"):
        open_table(PARENT, progress=insert).delete(values(spark, "id", "(1)"))


@pytest.mark.slow
def test_plan_and_explain_name_a_parent_that_cannot_record_its_child(spark, open_table, monkeypatch):
    open_table(PARENT).append(values(spark, "id", "(1)"))
    orders = open_table(CHILD)

    def deny_access(self, properties):
        raise ContractError("Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr("enforcer.writing.children.Alter.properties", deny_access)
        report = orders.append(values(spark, "order_id, customer_id", "(7, 1)"))
    assert report.status == "committed"
    for text in (report, orders.plan(), orders.explain()):
        assert "deletes from customers are not checked" in str(text)
    orders.apply()
    assert "not checked" not in f"{orders.plan()} {orders.explain()}"


@pytest.mark.slow
def test_child_reads_a_snapshot_parent_as_its_table_records(spark, open_table):
    parent = PARENT | {"snapshot": {"strategy": "check", "hard_deletes": "invalidate"}}
    open_table(parent).snapshot(values(spark, "id", "(1), (2)"))
    open_table(parent).snapshot(values(spark, "id", "(2)"))
    child = CHILD | {"audits": [{"name": "one_customer", "sql": "SELECT count(*) AS n FROM {customers} HAVING n > 1"}]}
    rows = values(spark, "order_id, customer_id", "(7, 1), (8, 2)")
    reports = [table.check(rows).violations for table in (open_table(child), open_table(child, parent))]
    assert reports[0] == reports[1]
    assert [(violation.rule, violation.rows) for violation in reports[0]] == [("customer_id_references", 1)]


@pytest.mark.slow
def test_job_one_minor_version_behind_writes_under_the_recorded_rules(spark, open_table):
    old = open_table(VERSION_1_0)
    old.append(values(spark, "id, code", "(1, 'a')"))
    open_table(VERSION_1_1).apply()
    assert old.append(values(spark, "id, code", "(2, 'b')")).ok
    assert counts(refused(old, "append", values(spark, "id, code", "(101, 'a')"))) == {"code_unique": 1, "small": 1}
    assert "code_unique" in old.explain()
    assert any(step.breaking for step in old.plan().steps)
    open_table(VERSION_1_1 | {"version": "2.0.0"}).apply()
    with pytest.raises(ContractError, match=r"under version 2\.0\.0"):
        old.append(values(spark, "id, code", "(3, 'c')"))


@pytest.mark.slow
def test_write_starts_again_if_a_minor_version_is_applied_meanwhile(spark, open_table):
    open_table(VERSION_1_0).append(values(spark, "id, code", "(1, 'a')"))
    old = open_table(VERSION_1_0, progress=once("committing", open_table(VERSION_1_1).apply))
    assert old.append(values(spark, "id, code", "(2, 'b')")).ok
    assert stored(old) == [(1, "a", None), (2, "b", None)]


def test_job_that_lacks_a_recorded_audit_is_refused(spark, open_table):
    open_table(VERSION_1_1).apply()
    with pytest.raises(ContractError, match=r'(?s)stronger contract.*"name": "small"'):
        open_table(VERSION_1_1 | {"audits": []}).append(values(spark, "id", "(101)"))


@pytest.mark.smoke
def test_no_property_of_ours_exceeds_255_characters(spark, open_table):
    columns = {f"a_long_column_name_{index}": {"type": "int", "min": 0} for index in range(30)}
    wide = {
        "name": "w" * 230,
        "columns": columns | {"customer_id": {"type": "int", "references": "customers", "pii": True}},
    }
    customers, table = open_table(PARENT), open_table(wide)
    customers.apply()
    table.apply()
    narrow = open_table(wide | {"columns": dict.fromkeys([*columns, "customer_id"], "int")})
    for change in (lambda: None, narrow.apply):
        change()
        properties = read_properties(spark, table) | read_properties(spark, customers)
        assert max(map(len, properties.values())) <= 255
        part_count = json.loads(read_properties(spark, table)["enforcer.contract"])["parts"]
        assert sum(key.startswith("enforcer.contract.") for key in read_properties(spark, table)) == part_count > 1
    assert not narrow.plan()


@pytest.mark.parametrize(
    ("origin", "other", "reference"),
    [
        (Location("/lake/a"), Location("/lake/b"), "../b"),
        (Location("/lake/x/a"), Location("/lake/y/b"), "../../y/b"),
        (Location("/a"), Location("/b"), "/b"),
        (Location("s3a://bucket/a"), Location("s3a://bucket/b"), "../b"),
        (Location("s3a://bucket/a"), Location("s3a://other/b"), "s3a://other/b"),
        (Location(name=("c", "s", "a")), Location(name=("c", "s", "b")), ".b"),
        (Location(name=("c", "s", "a")), Location(name=("c", "t", "b")), "c.t.b"),
        (Location(name=("c", "s", "a")), Location("/lake/b"), "/lake/b"),
        (Location("/lake/a"), Location(name=("c", "t", "b")), "c.t.b"),
    ],
)
def test_location_reads_back_from_its_reference(origin, other, reference):
    assert other.to_reference(origin) == reference
    assert origin.resolve_reference(reference) == other
