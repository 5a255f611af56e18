"""Appends a few rows from the driver. For one row, a Spark job costs more than all the rest of a write."""

import uuid
from contextlib import closing

from pyspark.sql import DataFrame

from enforcer.storage import scala
from enforcer.storage.commits import Stamp
from enforcer.storage.hadoop import path_of
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.rows import DataFile
from enforcer.storage.staging import Staging

_HADOOP = "org.apache.hadoop."


def jot(version: JvmVersion, frame: DataFrame, stamp: Stamp) -> int:
    """Raises Conflict. Nothing is checked, so the table must have the frame's very columns, and be a plain one."""
    table, name = version.table, f"part-{uuid.uuid4()}.parquet"
    session, schema = table.work.session, frame._jdf.schema()
    job = scala.java(_HADOOP + "mapreduce.Job").getInstance(table.log.newDeltaHadoopConf())
    parquet = scala.java("org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat")()
    writers = parquet.prepareWrite(session, job, scala.mapping({}), schema)
    attempt = scala.java(_HADOOP + "mapreduce.TaskAttemptID")()
    task = scala.java(_HADOOP + "mapreduce.task.TaskAttemptContextImpl")(job.getConfiguration(), attempt)
    path = path_of(f"{table.root}/{name}")
    rows = frame._jdf.queryExecution().executedPlan().executeCollect()
    with closing(writers.newInstance(path.toString(), schema, task)) as writer:
        for row in rows:
            writer.write(row)
    written = path.getFileSystem(job.getConfiguration()).getFileStatus(path)
    action = {"path": name, "size": written.getLen(), "modificationTime": written.getModificationTime()}
    staging = Staging(version)
    staging.transaction.include([DataFile(action | {"partitionValues": {}, "dataChange": True})])
    return staging.commit(version, stamp, blind=True)
