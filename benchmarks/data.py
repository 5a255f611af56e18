"""The `orders` data, its contract, and one planted violation of each rule."""

from pathlib import Path

FOLDER = Path(__file__).parent.parent / "build/bench"
CUSTOMERS = 200_000
STATUSES = ["placed", "paid", "shipped", "returned"]
EMAIL = "^[^@ ]+@[^@ ]+$"
REQUIRED = ["order_id", "order_ref", "customer_id", "status", "amount", "qty", "ordered_at"]
COLUMNS = {
    "order_id": "id",
    "order_ref": "md5(string(id))",
    "customer_id": f"pmod(xxhash64(id), {CUSTOMERS})",
    "status": f"array{tuple(STATUSES)}[pmod(hash(id, 1), 4)]",
    "amount": "CAST(pmod(hash(id, 2), 100000) / 100 AS DECIMAL(12,2))",
    "qty": "1 + pmod(hash(id, 3), 99)",
    "email": f"CASE WHEN id % 10 > 0 THEN concat('user', pmod(xxhash64(id), {CUSTOMERS}), '@example.com') END",
    "ordered_at": "timestamp_seconds(1700000000 + id)",
}
# Each replaces one value of a row whose id is not the batch's first.
WITHIN_BATCH = [
    *((column, "NULL") for column in REQUIRED),
    ("order_id", "id - 1"),
    ("order_ref", "md5(string(id - 1))"),
    ("status", "'lost'"),
    ("amount", "-1"),
    ("qty", "0"),
    ("qty", "100"),
    ("email", "'nobody'"),
]
AGAINST_TABLES = [("order_id", "5"), ("order_ref", "md5('5')"), ("customer_id", "-1")]


def contract(*, reference=False, unique_ref=True):
    path = FOLDER / f"orders_{reference}_{unique_ref}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""
name: orders
columns:
  order_id: bigint
  order_ref: {{type: string, required: true, unique: {unique_ref}}}
  customer_id: {{type: bigint, required: true{", references: customers.customer_id" * reference}}}
  status: {{type: string, required: true, enum: {STATUSES}}}
  amount: {{type: "decimal(12,2)", required: true, min: 0}}
  qty: {{type: int, required: true, min: 1, max: 99}}
  email: {{type: string, pattern: '{EMAIL}'}}
  ordered_at: {{type: timestamp, required: true}}
primary_key: [order_id]
---
name: customers
columns: {{customer_id: bigint}}
primary_key: [customer_id]
""")
    return path


def orders(spark, start, count, spoil=None, where="false"):
    """`spoil` is a column and the value that it takes in the rows `where`."""
    columns = dict(COLUMNS)
    if spoil:
        columns[spoil[0]] = f"CASE WHEN {where} THEN {spoil[1]} ELSE {columns[spoil[0]]} END"
    ids = spark.range(start, start + count, 1, 2 if count > 100_000 else 1)
    return ids.selectExpr(*(f"{sql} AS {name}" for name, sql in columns.items()))


def from_parquet(name, frame):
    """The frame, written once and read back."""
    path = FOLDER / "input" / name
    if not (path / "_SUCCESS").exists():
        frame.write.mode("overwrite").parquet(str(path))
    return frame.sparkSession.read.parquet(str(path))


def planted(spark, start, plants):
    for spoil in plants:
        yield spoil, orders(spark, start, 100, spoil, f"id = {start + 50}")
