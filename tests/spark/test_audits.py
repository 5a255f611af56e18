from datetime import UTC, datetime, timedelta

import pytest

from enforcer import ContractError
from tests.support import accounted, counts, once, plain_append, refused, setting, stored, values, waiting

SALES = "columns: {id: int, shop: string, amount: 'decimal(8,2)'}\nprimary_key: id\n"
PAYMENTS = "---\nname: payments\ncolumns: {id: int, paid: int}\n"


def sales(spark, rows="(1, 'a', 10), (2, 'a', 20), (3, 'b', NULL), (4, NULL, 20)"):
    return values(spark, "id, shop, amount", rows).selectExpr(
        "id", "string(shop) shop", "CAST(amount AS decimal(8,2)) amount"
    )


def samples(report):
    return {
        each.rule: [{k: v for k, v in sample.items() if k != "_remark"} for sample in each.samples]
        for each in report.violations
    }


METRICS = """
audits:
  - {metric: row_count, min: 5}
  - {metric: row_count, name: enough, min: 4, max: 4}
  - {metric: row_count, group_by: shop, exclusive_min: 1}
  - {metric: null_share, column: amount, max: 20%}
  - {metric: null_share, name: a_quarter, column: amount, max: 0.25}
  - {metric: duplicate_share, column: amount, max: 0}
  - {metric: distinct_count, column: [shop, amount], min: 3}
  - {metric: min, column: amount, min: 10.01}
  - {metric: max, column: shop, max: a}
  - {metric: mean, column: amount, where: "shop = 'a'", max: 14.99, severity: warn}
  - {metric: mean, name: of_nothing, column: amount, where: id > 9, min: 1}
  - {metric: sum, column: amount, group_by: [shop], max: 25}
  - {metric: median, column: id, min: 2.5, max: 2.5}
"""


@pytest.mark.smoke
def test_every_metric_in_one_report(spark, table_of):
    report = refused(table := table_of(SALES + METRICS), "append", sales(spark))
    assert samples(report) == {
        "t_row_count": [{"row_count": 4}],
        "t_row_count_by_shop": [{"shop": "b", "row_count": 1}, {"shop": None, "row_count": 1}],
        "amount_null_share": [{"null_share": 0.25}],
        "amount_duplicate_share": [{"duplicate_share": 0.25}],
        "shop_amount_distinct_count": [{"distinct_count": 2}],
        "amount_min": [{"min": "10.00"}],
        "shop_max": [{"max": "b"}],
        "amount_sum_by_shop": [{"shop": "a", "sum": "30.00"}],
        "amount_mean": [{"mean": 15.0}],
    }
    assert (counts(report)["amount_sum_by_shop"], report.violations[-1].severity) == (2, "warn")
    assert "null_share=0.25 (must be at most 20%)" in str(report)
    assert counts(table.check(sales(spark).limit(0))) == {
        "t_row_count": 0,
        "enough": 0,
        "shop_amount_distinct_count": 0,
    }


@pytest.mark.classic
def test_the_metrics_of_a_scope_share_one_scan(spark, compiled):
    from enforcer.audit.metrics import Measurement

    rules = compiled("name: t\n" + SALES + METRICS)
    plan = Measurement(sales(spark), rules.audits, rules.contract).groups._jdf.queryExecution().analyzed().toString()
    assert plan.count("LocalRelation") == 1


def test_scopes(spark, table_of):
    table = table_of(
        """
        columns: {id: int, at: timestamp}
        primary_key: id
        audits:
          - {name: two_or_three, metric: row_count, min: 2, max: 3, scope: result}
          - {name: small_batch, metric: row_count, min: 1, max: 2}
          - {name: recent, metric: freshness, column: at, max: 36h}
        """
    )
    old = (datetime.now(UTC) - timedelta(days=3, hours=4, minutes=1)).isoformat()

    def rows(*ids):
        return values(spark, "id, at", ", ".join(f"({id_}, timestamp'{old}')" for id_ in ids))

    table.append(rows(1, 2))  # a backfill passes
    assert counts(refused(table, "append", rows(3, 4))) == {"two_or_three": 4}
    table.merge(rows(2, 3))
    assert counts(refused(table, "delete", "id > 1")) == {"two_or_three": 1}
    report = table.audit()
    assert samples(report) == {"recent": [{"freshness": "3d4h"}]}
    assert report.notes == ["small_batch was not judged in full: it bounds a batch"]


@pytest.mark.staged
def test_a_rival_s_rows_count_for_the_result(spark, table_of):
    contract = "columns: {id: bigint}\naudits: [{metric: row_count, max: 3, scope: result}]"
    rival = table_of(contract)
    rival.append(spark.range(1))
    with pytest.raises(Exception, match="row_count=4"):
        table_of(contract, progress=once("committing", lambda: rival.append(spark.range(1)))).append(spark.range(2))


def test_nan_and_overflow_fail_a_bound(spark, table_of):
    table = table_of(
        "columns: {x: double, n: 'decimal(38,0)'}\naudits: [{metric: min, column: x, min: 0}, {metric: sum, column: n, min: 0}]"
    )
    assert set(counts(table.check(values(spark, "x, n", f"(double('NaN'), {'9' * 38}), (1D, {'9' * 38})")))) == {
        "x_min",
        "n_sum",
    }


@pytest.mark.slow
def test_the_row_count_against_recent_runs(spark, table_of):
    table = table_of(
        "columns: {id: bigint, odd: bigint}\naudits: [{name: usual, metric: row_count_ratio, group_by: odd, min: 50%, max: 2, runs: 2}]",
        history=True,
    )

    def rows(count, step=1):
        return spark.range(0, count, step).selectExpr("id", "id % 2 AS odd")

    assert table.append(rows(8)).notes == ["usual was not judged: the history has 0 of the 2 runs it needs"]
    table.append(rows(12))
    assert samples(refused(table, "append", rows(12, 2))) == {"usual": [{"odd": 1, "row_count": 0}]}
    report = refused(table, "append", rows(21))
    assert "odd=0 row_count=11 (must be at least 50% and at most 2 of the median, 5)" in str(report)
    assert table.append(rows(20)).notes == []


def test_a_query_over_the_batch_the_table_and_another(spark, lake_of):
    lake = lake_of(
        f"""name: t\n{SALES}audits:
  - name: paid
    sql: SELECT id, paid FROM {{batch}} JOIN {{Payments}} USING (id) WHERE payments.paid <> {{batch}}.amount
  - name: total
    sql: |
      -- it's {{not}} a table here
      WITH sums AS (SELECT (SELECT sum(amount) FROM {{this}}) AS sold, (SELECT sum(paid) FROM {{payments}}) AS paid)
      SELECT * FROM sums WHERE sold > paid AND '{{x}}' <> 'it''s';
{PAYMENTS}"""
    )
    table = lake.table("t")
    table.append(sales(spark, "(9, 'a', 5)"))  # payments has no table yet, and so no rows
    lake.table("payments").append(values(spark, "id, paid", "(1, 10), (2, 15), (9, 5)"))
    batch = sales(spark, "(1, 'a', 10), (2, 'a', 20)")
    assert samples(refused(table, "append", batch)) == {
        "paid": [{"id": 2, "paid": 15}],
        "total": [{"sold": "35.00", "paid": 30}],
    }
    assert accounted(table.append(batch, "quarantine")) == (1, 1, 0, 0)
    assert waiting(table, "id") == [(2, "paid")]
    assert (
        refused(table, "append", sales(spark, "(5, 'a', 99)"), "quarantine").reason
        == "setting rows aside cannot mend it"
    )


def test_a_query_does_not_depend_on_the_session(spark, table_of):
    table = table_of(
        """columns: {at: timestamp}\naudits: [{name: late, sql: "SELECT 1 FROM {batch} WHERE hour(at) = 23"}]"""
    )
    with setting(spark, "spark.sql.session.timeZone", "Asia/Tokyo"):
        assert counts(table.check(values(spark, "at", "(timestamp'2031-01-05 23:30:00Z')"))) == {"late": 1}


def test_a_query_that_cannot_run(spark, table_of):
    with pytest.raises(ContractError, match=r'contracts.yaml:4: audit "q" cannot be used: .*nope'):
        table_of(SALES + "audits: [{name: q, sql: 'SELECT nope FROM {batch}'}]").append(sales(spark))
    with pytest.raises(ContractError, match=r"reads \{gone\}, but there is no table"):
        table_of(SALES + "audits: [{sql: 'SELECT * FROM {gone}'}]").append(sales(spark))
    table = table_of(SALES + "audits: [{name: q, severity: warn, sql: 'SELECT * FROM {batch} WHERE 1 / (id - 1) > 9'}]")
    assert "audit q raised" in refused(table, "append", sales(spark)).reason


def test_audits_show_no_personal_data(spark, table_of):
    table = table_of(
        """
        columns: {id: int, email: {type: string, pii: true}}
        audits:
          - {metric: max, column: email, group_by: email, max: A}
          - {name: all, sql: "SELECT * FROM {batch}"}
          - {name: renamed, sql: "SELECT upper(email) AS id FROM {batch}"}
          - {name: packed, sql: "SELECT to_json(struct(*)) FROM {batch}"}
          - {name: relabelled, sql: "SELECT id FROM {batch} AS b(email, id)"}
          - {name: counted, sql: "SELECT count(*) AS n FROM {batch}"}
        """
    )
    table.validator(lambda rows: rows.selectExpr("*", "email AS other"), name="returns")
    table.validator(lambda rows: {}[rows.first().email], name="raises")
    report = table.check(values(spark, "id, email", "(1, 'SECRET')"))
    assert len(report.violations) == 8
    assert "SECRET" not in str(report.to_dict())
    assert (samples(report)["all"], samples(report)["counted"]) == ([{"id": 1, "email": "<pii>"}], [{"n": 1}])


@pytest.mark.smoke
def test_a_validator_s_rows_are_refused_or_quarantined(spark, lake_of):
    lake = lake_of("name: t\n" + SALES)

    @lake.table("t").validator
    def nothing_dear(batch):
        assert batch.columns == ["id", "shop", "amount"]
        return batch.where("amount > 15")

    table = lake.table("T")
    assert counts(refused(table, "append", sales(spark))) == {"nothing_dear": 2}
    assert accounted(table.merge(sales(spark), on_violation="quarantine")) == (2, 2, 0, 0)
    assert waiting(table, "id") == [(2, "nothing_dear"), (4, "nothing_dear")]
    assert "nothing_dear" in table.explain()


def test_rows_without_a_key_are_told_by_what_is_returned(spark, table_of):
    table = table_of("columns: {id: int, shop: string, amount: 'decimal(8,2)'}\naudits: [{metric: row_count, min: 2}]")
    table.validator(name="lonely")(lambda batch: batch.groupBy("shop").count().where("count = 1"))
    assert accounted(table.append(sales(spark), "quarantine")) == (2, 2, 0, 0)
    assert waiting(table, "id") == [(3, "lonely"), (4, "lonely")]
    assert counts(refused(table, "append", sales(spark, "(1, 'a', 1), (2, 'b', 1)"), "quarantine")) == {
        "lonely": 2,
        "t_row_count": 0,
    }


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda batch: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda batch: False, "returned a bool"),
        (lambda batch: batch.where("raise_error('late') IS NULL"), "late"),
    ],
)
def test_a_validator_that_raises_refuses_the_write(spark, table_of, function, complaint):
    table = table_of(SALES)
    table.validator(function, name="broken", severity="warn")
    report = refused(table, "append", sales(spark), "quarantine")
    assert report.reason.startswith("validator broken raised")
    assert complaint in report.reason


def test_a_contract_names_only_validators_that_are_allowed(spark, table_of, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shop_rules.py").write_text(
        "from os import system\n\ndef shopless(rows):\n    return rows.where('shop IS NULL')"
    )
    contract = SALES + "audits: [{validator: 'shop_rules:shopless'}]"
    assert counts(table_of(contract, validators=["shop_rules"]).check(sales(spark))) == {"shopless": 1}
    for allowed in ([], ["shop"]):
        with pytest.raises(ContractError, match=r'contracts.yaml:4: .*Add "validators: \[shop_rules\]"'):
            table_of(contract, validators=allowed)
    with pytest.raises(ContractError, match="does not allow"):
        table_of(contract.replace("shopless", "system"), validators=["shop_rules"])


TOLERANT = """
columns: {id: int, shop: string, amount: 'decimal(8,2)'}
checks: [{name: cheap, expression: amount < 15, tolerance: 50%}]
unique: [{columns: [amount], tolerance: 2}]
foreign_keys: [{columns: [id], references: t, to: [id], tolerance: 1}]
"""


def test_a_tolerance(spark, table_of):
    table = table_of(TOLERANT)
    report = table.append(sales(spark))
    assert (report.ok, counts(report), len(stored(table))) == (True, {"cheap": 2, "amount_unique": 2}, 4)
    more = sales(spark, "(5, 'a', 31), (6, 'a', 32), (7, 'a', 1)")
    assert counts(refused(table, "append", more)) == {"cheap": 2}
    assert accounted(table.append(more, "quarantine")) == (1, 2, 0, 0)
    report = table.append(sales(spark, "(8, 'a', 33), (9, 'a', 1)"), "quarantine")
    assert (report.ok, accounted(report), counts(report)) == (True, (2, 0, 0, 0), {"cheap": 1, "amount_unique": 1})


def test_a_rule_with_where_concerns_only_those_rows(spark, table_of):
    table = table_of(
        SALES
        + """unique: [{columns: [amount], where: "shop = 'a'"}]\nchecks: [{name: low, expression: amount < 15, where: id > 4}]"""
    )
    table.append(sales(spark))
    table.append(sales(spark, "(5, 'a', 10), (6, 'b', 10), (7, 'c', 20)"), "quarantine")
    assert waiting(table, "id") == [(5, "amount_unique"), (7, "low")]


@pytest.mark.smoke
def test_an_audit_finds_what_other_writers_did(spark, lake_of):
    lake = lake_of(
        f"""name: t\n{SALES}checks: [{{name: low, expression: amount < 15, severity: warn}}]
foreign_keys: [{{columns: [id], references: payments}}]
audits:
  - {{name: shop_total, metric: sum, column: amount, group_by: shop, max: 25, scope: table}}
  - {{name: shopless, sql: "SELECT id FROM {{this}} WHERE shop IS NULL"}}
{PAYMENTS}"""
    )
    table = lake.table("t")
    assert table.audit().status == "skipped"
    lake.table("payments").append(values(spark, "id", "(1), (2), (3)"))
    table.append(sales(spark, "(1, 'c', 1)"))
    assert "audited 1 row at version" in str(table.audit())
    plain_append(sales(spark), table)
    table.validator(lambda rows: rows.where("amount IS NULL"), name="unpriced")
    report = table.audit()
    offenders = {
        "t_primary_key": [1, 1],
        "id_references": [4],
        "shop_total": [1, 2],
        "shopless": [4],
        "unpriced": [3],
        "low": [2, 4],
    }
    assert (report.ok, report.rows_read, counts(report)) == (
        False,
        5,
        {rule: len(ids) for rule, ids in offenders.items()},
    )
    assert "id=1 (twice in the table)" in str(report)
    assert {rule: sorted(row.id for row in table.offenders(rule).collect()) for rule in offenders} == offenders
    assert counts(table.audit("shop = 'c'")) == {"t_primary_key": 1, "shopless": 1}
    with pytest.raises(ContractError, match='Did you mean "shopless"'):
        table.offenders("shoples")


def test_an_audit_of_a_table_that_lacks_a_column(spark, table_of):
    table = table_of(SALES + "checks: [{name: low, expression: amount < 15}, {name: few, expression: id < 2}]")
    plain_append(values(spark, "id, shop", "(1, 'a'), (2, 'b')"), table)
    assert counts(table.audit()) == {"amount_stored_type": 2, "few": 1}


def test_no_validator_takes_another_s_place_unasked(table_of):
    def above(limit):
        def too_much(batch):
            return batch.where(f"amount > {limit}")

        return too_much

    table = table_of(SALES)
    table.validator(above(1))
    for function, complaint in ((above(2), "already has a rule"), (lambda batch: None, "needs name=")):
        with pytest.raises(ContractError, match=complaint):
            table.validator(function)


def test_a_tolerance_on_the_result_is_a_share_of_the_table(spark, table_of):
    table = table_of(
        "columns: {id: bigint}\naudits: [{name: q, sql: 'SELECT * FROM {this} WHERE id < 2', tolerance: 20%}]"
    )
    table.append(spark.range(10))
    assert counts(table.append(spark.range(10, 11))) == {"q": 2}
