"""Inputs unlike `orders`. Each is appended to a table that holds as much again, against a plain append."""

from dataclasses import dataclass, field
from functools import partial

from benchmarks import data
from benchmarks.race import append, enforced, is_accepted, race, read, require_catches, warehouse
from enforcer import Enforcer


@dataclass
class Shape:
    rows: int
    columns: dict  # each one's SQL and declaration
    key: list
    more: dict = field(default_factory=dict)
    files: int = 2

    def frame(self, spark, start, rows=None):
        ids = spark.range(start, start + (rows or self.rows), 1, 1 if rows else self.files)
        return ids.selectExpr(*(f"{sql} AS {name}" for name, (sql, _) in self.columns.items() if sql))

    def table(self, spark, folder):
        columns = {name: declared for name, (_, declared) in self.columns.items()}
        contract = {"name": "orders", "columns": columns, "primary_key": self.key, **self.more}
        return Enforcer(spark, contract, folder, history=False).table("orders")


def wide(columns, rows):
    rules = {"type": "int", "required": True, "min": 0, "max": 999}
    others = {f"c{n}": (f"pmod(hash(id, {n}), 1000)", rules) for n in range(columns)}
    return Shape(rows, {"id": ("id", "bigint"), **others}, ["id"])


PAYLOAD = {
    "note": ("concat('note ', pmod(hash(id), 50000))", {"type": "string", "max_length": 20}),
    "amount": ("pmod(hash(id, 1), 100000) / 100", {"type": "double", "min": 0}),
}
ID = {"id": ("id", "bigint")}
ITEMS = "transform(sequence(1, 3), n -> named_struct('sku', concat('s', pmod(hash(id, n), 999)), 'qty', n))"
SHAPES = {
    "a composite key": Shape(
        2_000_000, {"cart": ("id DIV 5", "bigint"), "line": ("int(id % 5)", "int"), **PAYLOAD}, ["cart", "line"]
    ),
    "a string key": Shape(2_000_000, {"id": ("sha1(string(id))", "string"), **PAYLOAD}, ["id"]),
    "a skewed key": Shape(
        2_000_000,
        {"tenant": ("int(if(id % 10 > 0, 0, id % 997))", "int"), "id": ("xxhash64(id)", "bigint"), **PAYLOAD},
        ["tenant", "id"],
    ),
    "300 columns": wide(300, 100_000),
    "nested columns": Shape(
        1_000_000,
        {
            **ID,
            "items": (ITEMS, "array<struct<sku:string,qty:int>>"),
            "items[].sku": (None, {"required": True}),
            "items[].qty": (None, {"min": 1}),
        },
        ["id"],
    ),
    "1,000 partitions": Shape(
        1_000_000, {**ID, "site": ("int(id DIV 1000 % 1000)", "int"), **PAYLOAD}, ["id"], {"partition_by": ["site"]}
    ),
    "5,000 small files": Shape(500_000, ID | PAYLOAD, ["id"], files=5000),
}


def race_shape(spark, number, title, shape):
    batch = data.from_parquet(f"shape{number}", shape.frame(spark, shape.rows))
    base, plain = warehouse(among="kept"), warehouse(among="kept")
    table = shape.table(spark, base)
    table.append(Shape(shape.rows, shape.columns, shape.key).frame(spark, 0))
    require_catches("enforcer", partial(is_accepted, table.append), [("a stored key", shape.frame(spark, 7, 1))])
    writer = read(spark, base).limit(0).write.format("delta").partitionBy(*shape.more.get("partition_by", ()))
    writer.save(str(plain / "orders"))
    contenders = {
        "plain append": lambda: partial(append, batch, warehouse(plain)),
        "enforcer": lambda: partial(shape.table(spark, warehouse(base)).append, batch),
    }
    race(f"{title}: {shape.rows:,} rows", contenders, rounds=2, against="plain append")


def shapes(spark):
    for number, (title, shape) in enumerate(SHAPES.items()):
        race_shape(spark, number, title, shape)


def csv_file(spark, rows):
    folder = data.FOLDER / "input" / f"csv{rows}"
    if not (folder / "_SUCCESS").exists():
        data.orders(spark, 0, rows).coalesce(1).write.mode("overwrite").csv(str(folder), header=True)
    return str(next(folder.glob("*.csv")))


def csv(spark):
    path, schema = csv_file(spark, 2_000_000), data.orders(spark, 0, 1).schema

    def typed_read():
        folder = warehouse()
        append(data.orders(spark, 0, 1).limit(0), folder)
        return lambda: append(spark.read.csv(path, schema, header=True), folder)

    def types_alone():
        contract = {"name": "orders", "columns": {each.name: each.dataType.simpleString() for each in schema}}
        return Enforcer(spark, contract, warehouse(), history=False).table("orders")

    contenders = {
        "Spark's typed read and append": typed_read,
        "enforcer": lambda: partial(enforced(spark, warehouse()).append, path),
        "enforcer, types alone": lambda: partial(types_alone().append, path),
    }
    race("CSV: 2M orders in one file", contenders, against="Spark")
