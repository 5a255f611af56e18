"""Workspaces for the two kinds of session: one beside its JVM, and one over Spark Connect."""

import atexit
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from enforcer.errors import EnforcerError
from enforcer.storage import scala
from enforcer.storage.failures import SPARK_ERRORS
from enforcer.storage.launch import DELTA_SETTINGS, installed_coordinate
from enforcer.storage.logs import ALL_FAILURES, CONSTRAINT_FAILURES, mute_jvm_log
from enforcer.storage.workspace import DELTA, Workspace

_SIMPLE_PLAN_NODES = {"Project", "Filter", "Union", "SubqueryAlias", "View", "Range", "LocalRelation"}
_SECONDS_TO_KEEP = 900
LARGE_INPUT_BYTES = 16 << 20
_UNKNOWN_SIZE = 1 << 60
_FEW_CORES = 16
_SESSIONS = "org.apache.spark.sql.SparkSession"


def is_remote(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


@contextmanager
def workspace(caller: SparkSession) -> Iterator[Workspace]:
    if not is_remote(caller) and (caller.sparkContext._jsc is None or caller.sparkContext._jsc.sc().isStopped()):
        raise EnforcerError(
            "The SparkContext has been stopped. Start a new session, and create a new Enforcer with it."
        )
    with ExitStack() as cleanup:
        yield ConnectWorkspace(caller, cleanup) if is_remote(caller) else JvmWorkspace(caller, cleanup)


class JvmWorkspace(Workspace):
    def __init__(self, caller: SparkSession, cleanup: ExitStack) -> None:
        super().__init__(caller, cleanup)
        self.session: Any = self.spark._jsparkSession
        # Delta takes its settings from the thread's active session.
        sessions = scala.java(_SESSIONS)
        active = sessions.getActiveSession()
        cleanup.callback(sessions.setActiveSession, active.get() if active.isDefined() else caller._jsparkSession)
        sessions.setActiveSession(self.session)

    def _caller_settings(self) -> int:
        return int(self.caller._jsparkSession.conf().getAll().hashCode())

    def _clone(self) -> SparkSession:
        caller, context = self.caller, self.caller.sparkContext
        extensions = f"{caller.conf.get('spark.sql.extensions', '')} {caller._jsparkSession.sessionState().sqlParser()}"
        if not re.search("delta|databricks", extensions, re.IGNORECASE):
            needed = {"spark.jars.packages": installed_coordinate(), **DELTA_SETTINGS}
            listed = "".join(f"\n  {key}={value}" for key, value in needed.items())
            raise EnforcerError(f"This Spark session has no Delta. Use enforcer.local_session(), or set:{listed}")
        spark = SparkSession(context, caller._jsparkSession.cloneSession())
        if str(context.master).startswith("local") and spark.conf.get(DELTA + "snapshotPartitions", None) is None:
            spark.conf.set(DELTA + "snapshotPartitions", str(self.cores))
        return spark

    @property
    def cores(self) -> int:
        return self.caller.sparkContext.defaultParallelism

    def move(self, frame: DataFrame, into: SparkSession) -> DataFrame:
        datasets = scala.java(frame._jdf.getClass().getName())
        return DataFrame(datasets.ofRows(into._jsparkSession, frame._jdf.queryExecution().analyzed()), into)

    def materialize(self, frame: DataFrame) -> DataFrame:
        held = frame.localCheckpoint(eager=False)
        rows = held._jdf.queryExecution().analyzed().rdd()
        self.cleanup.callback(rows.unpersist, False)
        rows.count()
        return held

    def _has_jvm_function(self, frame: DataFrame) -> bool:
        pattern = scala.java("org.apache.spark.sql.catalyst.trees.TreePattern").SCALA_UDF()
        return bool(frame._jdf.queryExecution().analyzed().containsPattern(pattern))

    def _checkpoint_in_place(self, frame: DataFrame) -> DataFrame:
        checkpoint = frame.localCheckpoint()
        self.cleanup.callback(checkpoint._jdf.queryExecution().analyzed().rdd().unpersist, False)
        return checkpoint

    def is_repeatable(self, frame: DataFrame) -> bool:
        plan = frame._jdf.queryExecution().analyzed()
        patterns = scala.java("org.apache.spark.sql.catalyst.trees.TreePattern")
        # A UDF counts as deterministic unless its author said otherwise.
        unknown = ("PYTHON_UDF", "SCALA_UDF", "PLAN_EXPRESSION", "CURRENT_LIKE")
        if not plan.deterministic() or any(plan.containsPattern(getattr(patterns, name)()) for name in unknown):
            return False
        pending = [plan]
        while pending:
            node = pending.pop()
            kind = node.nodeName()
            if kind == "LogicalRelation":
                relation = node.relation()
                # These list their files once. A Delta table is read at its latest version each time.
                is_files = relation.getClass().getSimpleName() == "HadoopFsRelation"
                if not is_files or relation.location().getClass().getSimpleName() != "InMemoryFileIndex":
                    return False
            elif kind not in _SIMPLE_PLAN_NODES:
                return False
            children = node.children()
            pending += [children.apply(n) for n in range(children.size())]
        return True

    def is_large(self, frame: DataFrame) -> bool:
        leaves = frame._jdf.queryExecution().analyzed().collectLeaves()
        sizes = []
        with suppress(*SPARK_ERRORS):  # not every kind of source can tell before it is planned
            sizes = [int(str(leaves.apply(n).stats().sizeInBytes())) for n in range(min(leaves.size(), 8))]
        return sum(size for size in sizes if size < _UNKNOWN_SIZE) >= LARGE_INPUT_BYTES

    def writes_large_plain_files(self, frame: DataFrame) -> bool:
        """Whether the frame is likely to make a few large files, whose values Parquet holds as Spark does."""
        setting = self.spark.conf.get
        return (
            self.is_large(frame)
            and self.cores <= _FEW_CORES
            and setting("spark.sql.parquet.outputTimestampType") == "TIMESTAMP_MICROS"
            and setting("spark.sql.parquet.datetimeRebaseModeInWrite") != "LEGACY"
            and setting("spark.sql.files.maxRecordsPerFile") == "0"
        )

    def muted(self) -> AbstractContextManager[None]:
        return mute_jvm_log(self.spark.sparkContext, CONSTRAINT_FAILURES)

    def mute_failures(self) -> AbstractContextManager[None]:
        return mute_jvm_log(self.spark.sparkContext, ALL_FAILURES)

    def _for_thread[Result](self, task: Callable[[], Result]) -> Callable[[], Result]:
        """In the caller's job group, so that cancelling it cancels this too."""
        context = self.session.sparkContext()
        properties = context.getLocalProperties().clone()

        def run() -> Result:
            context.setLocalProperties(properties)
            scala.java(_SESSIONS).setActiveSession(self.session)
            return task()

        return run


class ConnectWorkspace(Workspace):
    cores = 8  # the client is not told

    def _caller_settings(self) -> int:
        # With the time, because a server closes a session that has been idle for long.
        return hash((frozenset(self.caller.conf.getAll.items()), time.monotonic() // _SECONDS_TO_KEEP))

    def _clone(self) -> SparkSession:
        caller: Any = self.caller
        spark: SparkSession = caller.cloneSession()
        # At exit it would call for ten minutes on a server that the caller's stop() has ended.
        if farewell := getattr(spark.client, "_on_exit", None):
            atexit.unregister(farewell)
        return spark

    def move(self, frame: DataFrame, into: SparkSession) -> DataFrame:
        name = f"enforcer_{uuid.uuid4().hex}"
        # Dropping a view also drops an equal plan from the cache, so this one is made unlike any other.
        frame.where(f"'{name}' IS NOT NULL").createGlobalTempView(name)
        self.cleanup.callback(into.catalog.dropGlobalTempView, name)
        return into.table(f"{into.conf.get('spark.sql.globalTempDatabase')}.{name}")

    def hand_over(self, frame: DataFrame) -> DataFrame:
        remote: Any = frame
        handed: DataFrame = type(remote)(remote._plan, self.caller)
        return handed

    def materialize(self, frame: DataFrame) -> DataFrame:
        return self._checkpoint_in_place(frame)

    def _checkpoint_in_place(self, frame: DataFrame) -> DataFrame:
        # Behind a view, because a checkpoint that an error keeps alive would hang the client as it exits.
        name, spark = f"enforcer_{uuid.uuid4().hex}", frame.sparkSession
        # PySpark ties a checkpoint to the thread's active session, whichever session made it.
        active: Any = getattr(type(spark), "_active_session")  # noqa: B009
        before, active.session = getattr(active, "session", None), spark
        try:
            frame.localCheckpoint().createTempView(name)
        finally:
            active.session = before
        self.cleanup.callback(spark.catalog.dropTempView, name)
        return spark.table(name)
