import pytest
import yaml

from enforcer import Enforcer, infer
from tests.support import sql_name, values

CSV = """\
order_id;zip;status;price;ratio;paid;day;at;note;card
1;01234;new;9.50;1.5e-3;true;2031-01-05;2031-01-05 10:00:00;;12345678901234567890123
2;20095;new;120;0.25;FALSE;2031/01/06;2031-01-06;a;1
3;20095;sent;0.125;1;true;2031-01-06;2031-01-06T10:00:00Z;b;2
4;80331;sent;;2;true;2031-01-07;2031-01-07 10:00;c;3
"""


def drafted(spark, tmp_path, source, **arguments):
    """The draft, once its source has passed it."""
    text = infer(spark, source, **arguments)
    (tmp_path / "draft.yaml").write_text(text)
    draft = yaml.safe_load(text)
    data = spark.table(source) if isinstance(source, str) else source
    assert Enforcer(spark, tmp_path / "draft.yaml", tmp_path / "lake").table(draft["name"]).check(data).ok
    return draft


def types(draft):
    return {name: given if isinstance(given, str) else given["type"] for name, given in draft["columns"].items()}


@pytest.mark.smoke
def test_from_csv(spark, tmp_path):
    (tmp_path / "Open Orders.csv").write_text(CSV)
    draft = drafted(spark, tmp_path, tmp_path / "Open Orders.csv")
    assert types(draft) == {
        "order_id": "bigint",
        "zip": "string",
        "status": "string",
        "price": "decimal(18,3)",
        "ratio": "double",
        "paid": "boolean",
        "day": "date",
        "at": "timestamp",
        "note": "string",
        "card": "string",
    }
    assert (draft["name"], draft["primary_key"], draft["columns"]["note"]) == ("open_orders", ["order_id"], "string")
    assert draft["columns"]["status"] == {"type": "string", "required": True, "enum": ["new", "sent"]}


def test_from_json_with_a_key_of_two_columns(spark, tmp_path):
    lines = [
        f'{{"cart": {n // 2}, "line": "{n % 2}", "day": "2031-01-05", "items": [{{"sku": "a", "qty": 1.5}}]}}'
        for n in range(4)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    draft = drafted(spark, tmp_path, tmp_path / "a.jsonl", name="carts")
    assert types(draft) == {
        "cart": "bigint",
        "day": "date",
        "items": "array<struct<qty:double,sku:string>>",
        "line": "string",
    }
    assert draft["primary_key"] == ["cart", "line"]


@pytest.mark.slow
def test_from_a_delta_table_with_checks(spark, tmp_path, table_of):
    table = table_of("columns: {id: {type: int, required: true}, code: varchar(3), qty: {type: int, min: 0}}")
    table.append(values(spark, "id, code, qty", "(1, 'a', 1), (2, NULL, NULL)"))
    for name, check in (("either", "code IS NOT NULL OR id > 1"), ("hashed", "crc32(string(id)) <> xxhash64(id)")):
        spark.sql(f"ALTER TABLE {sql_name(table)} ADD CONSTRAINT {name} CHECK ({check})")
    spark.sql(f"CREATE TABLE adopted USING delta LOCATION '{table.location}'")
    draft = drafted(spark, tmp_path, "adopted")
    assert (types(draft)["code"], sorted(check["name"] for check in draft["checks"])) == (
        "varchar(3)",
        ["either", "qty_min"],
    )
    assert [rule["name"] for rule in draft["unenforced"]] == ["hashed_stored"]
    assert yaml.safe_load(infer(spark, table.location, "adopted")) == draft


def test_a_record_that_cannot_be_read_is_mentioned(spark, tmp_path):
    (tmp_path / "a.csv").write_text("id,qty\n1,2\n3\n")
    assert "# 1 more record could not be read" in infer(spark, tmp_path / "a.csv")
