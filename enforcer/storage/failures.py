"""Reads the errors that Spark and Delta raise. Their text may hold row values, so it is passed on with care."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, IllegalArgumentException, PySparkException

from enforcer.errors import ContractError, EnforcerError, SourceError
from enforcer.rules.model import RuleSet
from enforcer.rules.quoting import literal

SPARK_ERRORS = (Py4JError, PySparkException)
STOP_MARK = "ENFORCER_STOPPED_AT"
STALE = "STALE"  # where a guard stops; no rule has capitals in its name
_CONFLICT = re.compile(
    r"Concurrent(?:Append|Delete\w+|Transaction|Write)Exception|(?:Metadata|Protocol)ChangedException"
)
_UNREADABLE = re.compile(
    "FAILED_READ_FILE|CANNOT_READ_FILE|CANNOT_MERGE_SCHEMAS|MALFORMED_|PythonException|TextParsingException"
    "|while reading file|not a Parquet file|Could not read footer"
)


@dataclass(frozen=True)
class Cause:
    kind: str  # the exception's class
    message: str


class Refused(Exception):
    """A row broke a rule while it was being written. Holds names, never values."""

    def __init__(self, rule: str | None = None, *, null_in: str | None = None, too_long: str | None = None) -> None:
        self.rule, self.null_in, self.too_long = rule, null_in, too_long


class Conflict(Exception):
    """Another writer committed first."""


def stop_at(rule: str) -> str:
    """SQL that fails the query in a way that `refusal` recognises."""
    return f"raise_error({literal(f'{STOP_MARK} {rule}.')})"


def causes(error: BaseException) -> list[Cause]:
    """From the outermost to the root."""
    throwable = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
    found: list[Cause] = []
    while throwable is not None and len(found) < 20:
        found.append(Cause(throwable.getClass().getSimpleName(), throwable.getMessage() or ""))
        throwable = throwable.getCause()
    return found or [Cause(type(error).__name__, str(error))]


def refusal(error: BaseException) -> Refused | None:
    # Each pattern is anchored on the part of the message that precedes any value.
    for cause in reversed(causes(error)):
        text = cause.message
        if found := re.search(
            rf"\[(DELTA_(?:VIOLATE|NOT_NULL|MISSING_NOT_NULL|EXCEED_CHAR)\w+)\]|{STOP_MARK} (\w+)", text
        ):
            rest = text[found.end() :]
            if found[2]:
                return Refused(found[2])
            if "EXCEED" in found[1]:
                return Refused(too_long=rest.rpartition("Failed check: ")[2])
            if found[1].startswith("DELTA_VIOLATE"):
                return Refused(rest.split()[2].lower())
            column = re.match(r".*?(?:for column: |Column )(.*?)(?:\.?\s*$|\.? SQLSTATE|, which)", rest, re.MULTILINE)
            return Refused(null_in=column[1] if column else "")
    return None


def is_conflict(error: BaseException) -> bool:
    if (stop := refusal(error)) and stop.rule == STALE:
        return True
    return any(
        _CONFLICT.search(cause.kind)
        or re.match(
            r"(\(\S+\) )?\[DELTA_(CONCURRENT|METADATA_CHANGED|PROTOCOL_CHANGED|MAX_COMMIT_RETRIES)", cause.message
        )
        for cause in causes(error)
    )


def is_in_transit(error: BaseException) -> bool:
    return any(re.search("IO|Timeout|Socket|Network|Grpc|Sdk|Commit", cause.kind) for cause in causes(error))


def is_about_a_plan(error: BaseException) -> bool:
    return isinstance(error, AnalysisException | IllegalArgumentException)


def cannot_create(rules: RuleSet, error: BaseException) -> ContractError:
    return ContractError(f"{rules.contract.place}: Delta cannot create this table: {summary(error)}")


def summary(error: BaseException) -> str:
    """The cause in a line or two, without stack traces."""
    chain = [cause for cause in causes(error) if cause.message and not cause.message.startswith("Job aborted")]
    chain = chain or causes(error)
    chain = [cause for cause in chain if not cause.message.startswith("[TASK_WRITE_FAILED]")] or chain
    lines = [_first_line(cause) for cause in (chain[0], chain[-1])]
    return (lines[0] if lines[1] in lines[0] else " ".join(lines))[:1000]


def _first_line(cause: Cause) -> str:
    lines = [line for line in cause.message.splitlines() if line.strip()] or [cause.kind]
    if lines[0].endswith("Trace:"):
        lines = lines[1:]
    # A Python traceback ends with its point.
    raised = re.findall(r"^[\w.]+(?:Error|Exception): .*", cause.message, re.MULTILINE)
    line = raised[-1] if raised and "Traceback (most" in cause.message else lines[0]
    return re.sub(r" ?SQLSTATE: \w+.*", "", line)


def cause_of(error: BaseException, *, private: bool) -> str:
    """Any error in one line. `private` withholds a message that could quote personal data."""
    is_sparks = isinstance(error, SPARK_ERRORS)
    kind = causes(error)[-1].kind if is_sparks else type(error).__name__
    if private and not isinstance(error, ContractError):
        return f"{kind} (its message is withheld, as it may quote pii values)"
    return f"{kind}: {summary(error) if is_sparks else ' '.join(str(error).split())[:1000]}"


def explained(error: BaseException, doing: str, *, private: bool) -> EnforcerError:
    """`private` withholds a message that could quote personal data."""
    chain = causes(error)
    text = " ".join(f"{cause.kind} {cause.message[:2000]}" for cause in chain)
    reason = summary(error)
    harmless = re.search("IOException|FileNotFound|AccessDenied|FileSystemException|AnalysisException", chain[-1].kind)
    if private and not harmless:
        codes = dict.fromkeys(re.findall(r"\[[A-Z][A-Z_.]{8,}\]", " ".join(cause.message[:80] for cause in chain)))
        reason = f"{' '.join(codes) or chain[-1].kind}. Spark's message is withheld, as it may quote pii values."
    if "ChecksumException" in text and (commit_file := re.search(r"(\S+/_delta_log)/(\d+\.(?:json|crc))", text)):
        directory, name = commit_file.groups()
        return EnforcerError(
            f"{doing} failed: {name} in {directory} does not match its checksum. On local disk, two processes can "
            "commit the same version, and one overwrites the other; a writer outside the enforcer has done that. "
            f"To repair the table, delete .{name}.crc in that directory, run `enforcer audit`, and repeat the write "
            "that DESCRIBE HISTORY no longer shows."
        )
    if _UNREADABLE.search(text):
        return SourceError(f"{doing} failed while reading: {reason}")
    return EnforcerError(f"{doing} failed: {reason}")


@contextmanager
def translated(doing: str, *, private: bool) -> Iterator[None]:
    """Turns Spark's errors into ours, and cuts what may hold row values out of the chain of causes."""
    try:
        try:
            yield
        except SPARK_ERRORS as error:
            raise explained(error, doing, private=private) from error
    except EnforcerError as error:
        if private:
            error.__cause__ = error.__context__ = None
        raise
