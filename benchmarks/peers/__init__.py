"""Other tools, given the same rules. Each function returns a test of whether a batch may be appended.

Each tool is installed in an environment of its own, from the requirements file of its name.
"""

import os

from benchmarks.data import EMAIL, REQUIRED, STATUSES


def great_expectations(spark):
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations import expectations as e
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_spark("spark", persist=False)
    definition = source.add_dataframe_asset("orders").add_batch_definition_whole_dataframe("all")
    suite = gx.ExpectationSuite(
        "orders",
        expectations=[
            *(e.ExpectColumnValuesToNotBeNull(column=column) for column in REQUIRED),
            e.ExpectColumnValuesToBeUnique(column="order_id"),
            e.ExpectColumnValuesToBeUnique(column="order_ref"),
            e.ExpectColumnValuesToBeInSet(column="status", value_set=STATUSES),
            e.ExpectColumnValuesToBeBetween(column="amount", min_value=0),
            e.ExpectColumnValuesToBeBetween(column="qty", min_value=1, max_value=99),
            e.ExpectColumnValuesToMatchRegex(column="email", regex=EMAIL),
        ],
    )
    return lambda batch: (
        definition.get_batch({"dataframe": batch}).validate(suite, result_format="BOOLEAN_ONLY").success
    )


def cuallee(spark):
    from cuallee import Check, CheckLevel

    def holds(batch):
        check = Check(CheckLevel.ERROR, "orders")
        for column in REQUIRED:
            check.is_complete(column)
        check.is_unique("order_id").is_unique("order_ref").is_contained_in("status", tuple(STATUSES))
        check.is_greater_or_equal_than("amount", 0).is_between("qty", (1, 99))
        check.satisfies("email", f"email IS NULL OR email RLIKE '{EMAIL}'")
        # Its PASS is rounded; the count of violations is not.
        return not any(row.violations for row in check.validate(batch).collect())

    return holds


def pandera(spark):
    import pandera.pyspark as pa
    from pyspark.sql import types as t

    columns = {
        "order_id": pa.Column(t.LongType()),
        "order_ref": pa.Column(t.StringType()),
        "customer_id": pa.Column(t.LongType()),
        "status": pa.Column(t.StringType(), pa.Check.isin(STATUSES)),
        "amount": pa.Column(t.DecimalType(12, 2), pa.Check.ge(0)),
        "qty": pa.Column(t.IntegerType(), pa.Check.in_range(1, 99)),
        "email": pa.Column(t.StringType(), pa.Check.str_contains(EMAIL), nullable=True),
        "ordered_at": pa.Column(t.TimestampType()),
    }
    # A schema holds one unique key.
    schemas = [pa.DataFrameSchema(columns, unique=["order_id"]), pa.DataFrameSchema({}, unique=["order_ref"])]
    return lambda batch: not any(schema.validate(batch.select("*")).pandera.errors for schema in schemas)


def datacontract(spark):
    import yaml
    from datacontract.data_contract import DataContract

    def column(name, logical, unique=False, **options):
        given = {"name": name, "logicalType": logical, "required": name in REQUIRED, "unique": unique}
        return given | ({"logicalTypeOptions": options} if options else {})

    allowed = {"metric": "invalidValues", "arguments": {"validValues": STATUSES}, "mustBe": 0}
    properties = [
        column("order_id", "integer", unique=True),
        column("order_ref", "string", unique=True),
        column("customer_id", "integer"),
        column("status", "string") | {"quality": [allowed]},
        column("amount", "number", minimum=0),
        column("qty", "integer", minimum=1, maximum=99),
        column("email", "string", pattern=EMAIL),
        column("ordered_at", "timestamp"),
    ]
    server = {
        "server": "spark",
        "type": "custom",
        "customProperties": [{"property": "customType", "value": "dataframe"}],
    }
    head = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "orders", "version": "1.0.0", "status": "active"}
    text = yaml.safe_dump(head | {"servers": [server], "schema": [{"name": "orders", "properties": properties}]})

    def holds(batch):
        batch.createOrReplaceTempView("orders")
        return DataContract(data_contract_str=text, spark=spark).test().has_passed()

    return holds


PEERS = {peer.__name__: peer for peer in (great_expectations, cuallee, pandera, datacontract)}
