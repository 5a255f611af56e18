"""Give each write of a micro-batch a batch id that is the same when the micro-batch is repeated."""

import threading
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession

from enforcer.errors import ContractError
from enforcer.storage import scala
from enforcer.storage.sessions import is_remote
from enforcer.storage.version import BatchId


@dataclass
class _MicroBatch:
    execution: tuple[str | None, int]  # the query's run id, which changes at a restart, and the batch's number
    writes: list[tuple[object, DataFrame]] = field(default_factory=list)


# By stream id and table. It is not kept in the sink, because a foreachBatch function may create one for each call.
_latest_batches: dict[tuple[str, str], _MicroBatch] = {}
_lock = threading.Lock()


def assign_batch_id(
    spark: SparkSession, stream_id: str | None, location: str, number: int, frame: DataFrame, options: object
) -> BatchId:
    """Return the batch id for writing `frame` of micro-batch `number` to the table at `location`.

    The writes of one micro-batch to a table are told apart by their order. One with the same plan and `options` as
    an earlier one is a retry of it. A query keeps its id across restarts, and gets a new one with a new checkpoint.
    """
    run_id = None
    if not is_remote(spark):  # Spark Connect starts a process for each run
        query_id = spark.sparkContext.getLocalProperty("sql.streaming.queryId")
        stream_id = stream_id or query_id
        if query_id:  # a query of another session is found only in the state that the sessions share
            queries = spark._jsparkSession.sharedState().activeStreamingQueries()
            query = queries.get(scala.java("java.util.UUID").fromString(query_id))
            run_id = None if query is None else str(query.runId())
    if not stream_id:
        raise ContractError("The streaming query's id is not known here. Call sink() with stream_id.")
    with _lock:
        batch = _latest_batches.get((stream_id, location))
        if batch is None or batch.execution != (run_id, number):
            batch = _latest_batches[stream_id, location] = _MicroBatch((run_id, number))
        retries = (
            index
            for index, (its_options, its_frame) in enumerate(batch.writes)
            if its_options == options and frame.sameSemantics(its_frame)
        )
        index = next(retries, len(batch.writes))
        if index == len(batch.writes):
            batch.writes.append((options, frame))
    suffix = f"#{index}" if index else ""
    return BatchId(f"{stream_id}:{number}{suffix}", f"enforcer:stream:{stream_id}{suffix}", number)
