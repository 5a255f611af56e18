"""Writes good and bad rows to different files in one pass over the input.

A transaction that is thrown away partitions by row validity. Delta's own checks are off in it, so the validity
must cover every constraint of the table.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType

from enforcer.rules.quoting import identifier
from enforcer.storage.footers import ROW_DETAILS
from enforcer.storage.rows import DataFile, Rows
from enforcer.storage.schemas import Json
from enforcer.storage.staging import Staging
from enforcer.storage.version import Layout

_VALIDITY = "_enforcer_validity"
_SPECIAL = ("delta.columnMapping.mode", "delta.enableIcebergCompat")
_SHAPE_FILES = ("delta.dataSkipping", "delta.parquet", "parquet.", "delta.autoOptimize.optimizeWrite")


def can_split(staging: Staging) -> bool:
    """Not where files hold other names, ids or values than the frame does."""
    layout = staging.transaction.layout
    return (
        layout is not None
        and not layout.has_identity
        and not any(key.startswith(_SPECIAL) for key in layout.properties)
    )


def split_in_one_pass(
    staging: Staging, frame: DataFrame, columns: Sequence[str], is_bad: str, is_suspect: str, details: Mapping[str, str]
) -> Rows:
    """Gives the good rows' files to `staging`, and returns the bad rows with their `details`.

    Good rows that are suspect share no file with the others.
    """
    layout, work = staging.transaction.layout, staging.transaction.table.work
    assert layout is not None
    packed = f"named_struct({', '.join(f'{name!r}, {sql}' for name, sql in details.items())})"
    # In an array, it has a single entry in the statistics.
    details_type = ArrayType(frame.selectExpr(packed).schema.toNullable()[0].dataType).jsonValue()
    names = list(map(identifier, columns))
    scratch = Staging(staging.transaction.version)
    scratch.transaction.alter(_unconstrained(layout, details_type))
    validity = f"CASE WHEN {is_bad} THEN 'bad' WHEN {is_suspect} THEN 'suspect' ELSE 'good' END AS {_VALIDITY}"
    # With room for each file to be open, and one to spare, Spark does not sort the rows by validity.
    with work.settings({"spark.sql.maxConcurrentOutputFileWriters": "0" if layout.partition_by else "4"}):
        scratch.write(
            frame.selectExpr(*names, f"CASE WHEN {is_bad} THEN array({packed}) END AS {ROW_DETAILS}", validity)
        )
    files = scratch.transaction.files
    bad = [file for file in files if file.action["partitionValues"][_VALIDITY] == "bad"]
    staging.take(scratch, [_stripped(file) for file in files if file.action["partitionValues"][_VALIDITY] != "bad"])
    rows = scratch.transaction.rows(bad)
    unpacked = rows.frame.selectExpr(*names, f"{ROW_DETAILS}[0] AS {ROW_DETAILS}")
    return replace(rows, frame=unpacked.selectExpr(*names, f"{ROW_DETAILS}.*"))


def _unconstrained(layout: Layout, details_type: Json) -> Layout:
    added = [{"name": ROW_DETAILS, "type": details_type}, {"name": _VALIDITY, "type": "string"}]
    schema = _plain(layout.schema | {"fields": [*layout.schema["fields"], *added]})
    properties = {key: value for key, value in layout.properties.items() if key.startswith(_SHAPE_FILES)}
    # Or the good files would lie in a directory named after the validity.
    properties["delta.randomizeFilePrefixes"] = "true"
    return Layout(schema, (*layout.partition_by, _VALIDITY), properties)


def _plain(node: Json) -> Json:
    """A schema without NOT NULL, lengths and generation expressions."""
    plain = {
        key: _plain(value) if isinstance(value, dict) and key != "metadata" else value for key, value in node.items()
    }
    if "fields" in node:
        plain["fields"] = [_plain(field) | {"nullable": True, "metadata": {}} for field in node["fields"]]
    return plain


def _stripped(file: DataFile) -> DataFile:
    values = {name: value for name, value in file.action["partitionValues"].items() if name != _VALIDITY}
    # Edited as text, since parsing would round the bounds of decimals.
    statistics = re.sub(rf',"{ROW_DETAILS}":\d+(?=}}(?:,"\w+":\w+)*}}$)', "", file.action["stats"])
    return DataFile(file.action | {"partitionValues": values, "stats": statistics})
