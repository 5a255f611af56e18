"""Keep the stack traces of expected failures, and any message that may quote a pii value, out of the driver's log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.logger import PySparkLogger

from enforcer.storage import scala
from enforcer.storage.failures import STOP_MARK

_LOG4J = "org.apache.logging.log4j."
_TAG = "mdc.enforcer"  # Spark copies properties that begin with "mdc." into its tasks' logging context
CONSTRAINT_FAILURES = f"{STOP_MARK}|DeltaInvariantViolationException"
ALL_FAILURES = "Exception|Error|Job aborted|Lost task"


@contextmanager
def mute_jvm_log(context: Any, pattern: str) -> Iterator[None]:
    """Drop what this thread and its tasks log, and other threads' messages that contain the regex `pattern`."""
    results, filters = scala.java(_LOG4J + "core.Filter$Result"), _LOG4J + "core.filter."
    deny, neutral = results.DENY, results.NEUTRAL
    thread = scala.java(_LOG4J + "ThreadContext")
    pairs = context._gateway.new_array(scala.java(_LOG4J + "core.util.KeyValuePair"), 1)
    pairs[0] = scala.java(_LOG4J + "core.util.KeyValuePair")(_TAG, "muted")
    added = [
        scala.java(filters + "ThreadContextMapFilter").createFilter(pairs, "and", deny, neutral),
        scala.java(filters + "RegexFilter").createFilter(f"(?s).*(?:{pattern}).*", None, False, deny, neutral),
    ]
    root = scala.java(_LOG4J + "LogManager").getRootLogger().get()
    for log_filter in added:
        root.addFilter(log_filter)
    outer_tag = context.getLocalProperty(_TAG)
    thread.put(_TAG, "muted")
    context.setLocalProperty(_TAG, "muted")
    try:
        yield
    finally:
        context.setLocalProperty(_TAG, outer_tag)
        if outer_tag is None:
            thread.remove(_TAG)
        for log_filter in added:
            root.removeFilter(log_filter)


@contextmanager
def mute_query_context_loggers() -> Iterator[None]:
    """Stop PySpark from printing the message of each error that it raises."""

    def drop_record(record: logging.LogRecord) -> bool:
        return False

    loggers = [PySparkLogger.getLogger(f"{kind}QueryContextLogger") for kind in ("SQL", "DataFrame")]
    for logger in loggers:
        logger.addFilter(drop_record)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop_record)
