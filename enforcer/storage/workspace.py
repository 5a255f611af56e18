"""A private copy of the caller's session, so that a write neither changes nor trips over its settings."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame, SparkSession

DELTA = "spark.databricks.delta."

# None removes a setting.
_NEUTRAL: dict[str, str | None] = {
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.legacy.charVarcharAsString": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.datetime.java8API.enabled": "true",  # or a filter pushed into Parquet moves dates before 1583
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # or a folder code=017 becomes 17
    "spark.sql.sources.partitionOverwriteMode": "static",
    "spark.sql.constraintPropagation.enabled": "false",  # quadratic in the number of columns
    DELTA + "schema.autoMerge.enabled": "false",
    DELTA + "stats.skipping": "true",
    DELTA + "stats.collect": "true",
    DELTA + "replaceWhere.dataColumns.enabled": "true",
    # A rule of ours keeps new rows inside the region. Delta would make a CHECK of it, and reject many expressions.
    DELTA + "replaceWhere.constraintCheck.enabled": "false",
    DELTA + "skipRecordingEmptyCommits": "false",  # an empty commit may be what makes quarantined rows count
    DELTA + "merge.materializeSource": "all",  # so that the guard in it runs, and runs once
    DELTA + "write.txnAppId": None,
    DELTA + "write.txnVersion": None,
}
# Those of the above that Spark defaults to, and that change what an analyzed plan returns.
_EVALUATION_SETTINGS = (
    "spark.sql.caseSensitive",
    "spark.sql.timestampType",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.files.ignoreCorruptFiles",
    "spark.sql.files.ignoreMissingFiles",
)
# Unless the caller has chosen. Spark's default, INT96, is deprecated in Parquet, slower, and has no statistics.
_PREFERRED = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM interprets a longer method, at a third of the speed
    "parquet.size.statistics.enabled": "false",  # optional counts for each page, which Spark does not read
}
_ROWS_PER_TASK = 1_000_000

# A new session generates and warms up its code anew, so idle ones are kept with the settings they copied.
_idle: WeakKeyDictionary[SparkSession, list[tuple[int, SparkSession, bool]]] = WeakKeyDictionary()
_idle_lock = threading.Lock()


class Workspace(ABC):
    """Serves one call. What is registered with `cleanup` is undone when the call ends."""

    def __init__(self, caller: SparkSession, cleanup: ExitStack) -> None:
        self.caller, self.cleanup = caller, cleanup
        fingerprint = self._caller_settings()
        with _idle_lock:
            idle = _idle.setdefault(caller, [])
            idle[:] = [entry for entry in idle if entry[0] == fingerprint]
            _, spark, evaluates_differently = idle.pop() if idle else (None, None, False)
        if spark is None:
            spark = self._clone()
            evaluates_differently = any(
                str(spark.conf.get(key)).lower() != str(_NEUTRAL[key]).lower() for key in _EVALUATION_SETTINGS
            )
            _apply(spark, _NEUTRAL)
            _apply(spark, {key: value for key, value in _PREFERRED.items() if spark.conf.get(key, None) is None})
        self.spark: SparkSession = spark
        self.open_tables: dict[object, object] = {}
        self._evaluates_differently = evaluates_differently
        cleanup.callback(idle.append, (fingerprint, spark, evaluates_differently))

    @abstractmethod
    def _caller_settings(self) -> int:
        """A hash of them."""

    @abstractmethod
    def _clone(self) -> SparkSession: ...

    @property
    @abstractmethod
    def cores(self) -> int: ...

    @abstractmethod
    def move(self, frame: DataFrame, into: SparkSession) -> DataFrame:
        """The same plan in another session."""

    def import_frame(self, frame: DataFrame) -> DataFrame:
        """Return a caller's frame in this session, with the rows that it has in the caller's."""
        if self._evaluates_differently or self._has_jvm_function(frame):
            frame = self._checkpoint_in_place(frame)
        return self.move(frame, self.spark)

    def _has_jvm_function(self, frame: DataFrame) -> bool:
        """A Java UDF gets its dates in the classes that the session's settings choose."""
        return False

    @abstractmethod
    def _checkpoint_in_place(self, frame: DataFrame) -> DataFrame:
        """Evaluate `frame` now, in its own session."""

    def hand_over(self, frame: DataFrame) -> DataFrame:
        """The same plan in the caller's session, to outlast the call. It may rest on nothing materialized."""
        return self.move(frame, self.caller)

    @abstractmethod
    def materialize(self, frame: DataFrame) -> DataFrame:
        """The frame evaluated once, and held until the call ends."""

    def is_repeatable(self, frame: DataFrame) -> bool:
        """Whether the frame is known to yield the same rows each time, and cheaply."""
        return False

    def is_large(self, frame: DataFrame) -> bool:
        """Whether the frame is known to read enough for a shortcut to be worth its own cost."""
        return False

    def muted(self) -> AbstractContextManager[None]:
        """Keeps the stack traces of an expected failure out of the log, where the log is within reach."""
        return nullcontext()

    def mute_failures(self) -> AbstractContextManager[None]:
        """Keep every failure out of the JVM's log, where the log is within reach."""
        return nullcontext()

    def _for_thread[Result](self, task: Callable[[], Result]) -> Callable[[], Result]:
        return task

    @contextmanager
    def settings(self, values: Mapping[str, str | None]) -> Iterator[None]:
        before = {key: self.spark.conf.get(key, None) for key in values}
        _apply(self.spark, values)
        try:
            yield
        finally:
            _apply(self.spark, before)

    def sized_for(self, rows: int) -> AbstractContextManager[None]:
        """Settings for our own queries, which know their sizes and choose their own joins."""
        tasks = max(min(self.cores, 1 + rows // 100_000), rows // _ROWS_PER_TASK)
        return self.settings(
            {
                "spark.sql.adaptive.enabled": "false",
                "spark.sql.autoBroadcastJoinThreshold": "-1",
                "spark.sql.shuffle.partitions": str(tasks),
                "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": str(1 << 20),
                "spark.sql.limit.initialNumPartitions": str(1 << 20),
            }
        )

    def together[Result](self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Runs Spark jobs side by side."""
        if len(tasks) < 2:
            return [task() for task in tasks]
        with ThreadPoolExecutor(min(len(tasks), 8)) as pool:
            return [future.result() for future in [pool.submit(self._for_thread(task)) for task in tasks]]


def _apply(spark: SparkSession, values: Mapping[str, str | None]) -> None:
    for key, value in values.items():
        if value is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, value)
