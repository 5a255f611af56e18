"""The metadata of our commits, and how a commit is found again in the log."""

import json
import math
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from enforcer.errors import CommitUnknown
from enforcer.rules.quoting import literal
from enforcer.storage.failures import SPARK_ERRORS, is_conflict, is_in_transit, summary
from enforcer.storage.locks import local_path
from enforcer.storage.version import BatchId, Commit, StoredTable, Version
from enforcer.storage.workspace import DELTA

STAMP_FORMAT = 1
# Any concurrent commit is then a conflict, whatever Delta's conflict checker would say at the table's isolation level.
NO_COMMIT_RETRIES: dict[str, str] = {DELTA + "maxCommitAttempts": "0"}


@dataclass(frozen=True)
class Stamp:
    """A commit's user metadata."""

    contract_version: str | None
    batch: BatchId | None = None
    note: str | None = None  # the user metadata that the caller's session asks for
    run: str = field(default_factory=lambda: uuid.uuid4().hex)
    attributes: Mapping[str, object] = field(default_factory=dict)  # what ties the commit to a companion table

    @property
    def text(self) -> str:
        optional = {
            "contract_version": self.contract_version,
            "batch_id": self.batch and self.batch.text,
            "note": self.note,
        }
        given = {key: value for key, value in optional.items() if value is not None}
        return json.dumps({"enforcer": STAMP_FORMAT, "run": self.run, **given, **self.attributes})

    @property
    def setting(self) -> dict[str, str]:
        """For the operations that take it only from the session."""
        return {DELTA + "commitInfo.userMetadata": self.text}


def iterate_commits_backwards(latest: Version) -> Iterator[Commit]:
    """Yield the commits up to `latest` that the log still contains, newest first.

    Callers usually stop early, so the log is read in ranges of growing size.
    """
    end, size = latest.base_version, 1
    while end >= 0:
        start = max(end - size + 1, 0)
        commits = latest.table.read_commits(start, end)
        yield from reversed(commits)
        if len(commits) <= end - start:
            return
        end, size = start - 1, size * 8


def iterate_lineage(latest: Version) -> Iterator[tuple[Commit, bool]]:
    """Yield each commit, newest first, and whether it is live in `latest`, that is, not undone by a RESTORE."""
    max_version = max_timestamp = math.inf
    for commit in iterate_commits_backwards(latest):
        is_live = commit.version <= max_version and commit.timestamp <= max_timestamp
        yield commit, is_live
        if is_live:
            max_version = math.inf if commit.restored_version is None else commit.restored_version
            max_timestamp = math.inf
            if text := commit.restored_timestamp:
                sql = f"SELECT unix_millis(CAST({literal(text)} AS TIMESTAMP_LTZ))"
                ((max_timestamp,),) = latest.table.work.spark.sql(sql).collect()


def find_live_runs(latest: Version, start: int) -> set[str]:
    """Return the run ids of our live commits from version `start` on."""
    runs = set()
    for commit, is_live in iterate_lineage(latest):
        if commit.version < start:
            break
        if is_live and "run" in commit.stamp:
            runs.add(commit.stamp["run"])
    return runs


@dataclass(frozen=True)
class BatchStatus:
    batch: BatchId  # with the application id under which it can be committed
    is_committed: bool
    version: int | None = None  # of its commit, if the log still contains that


def find_batch(batch: BatchId, latest: Version) -> BatchStatus:
    """Look up a batch id. RESTORE keeps Delta's record of a batch that it undoes, so that one needs a new record."""
    if not latest.has_batch(batch):
        return BatchStatus(batch, is_committed=False)
    undone_versions = []
    for commit, is_live in iterate_lineage(latest):
        if commit.stamp.get("batch_id") == batch.text:
            if is_live:
                return BatchStatus(batch, is_committed=True, version=commit.version)
            undone_versions.append(commit.version)
    if not undone_versions:
        return BatchStatus(batch, is_committed=True)
    return BatchStatus(replace(batch, app=f"{batch.app}@{undone_versions[0]}"), is_committed=False)


def has_commits_of_ours(table: StoredTable, start: int) -> bool:
    return any(commit.stamp for commit in table.read_commits(start))


def version_of(stamp: Stamp, onto: Version) -> int | None:
    """Where the commit that was made on this version landed, if it did."""
    commits = onto.table.read_commits(0 if onto.number is None else onto.number + 1)
    return next((commit.version for commit in commits if commit.stamp.get("run") == stamp.run), None)


def version_despite(error: Exception, stamp: Stamp, onto: Version) -> int | None:
    """The version of a commit that happened although it raised; None if it certainly did not happen."""
    # Even a conflict may be with our own commit, if the store's client sent it twice.
    with suppress(*SPARK_ERRORS):
        number = version_of(stamp, onto)
        # A request that failed on its way to a store may still arrive.
        if number is not None or local_path(onto.table.root) or is_conflict(error) or not is_in_transit(error):
            return number
    location = onto.table.location
    again = " Or repeat the write: its batch id lets it land only once." if stamp.batch else ""
    raise CommitUnknown(
        f"The commit to {location} may or may not have happened: {summary(error)}\n"
        f"It did if DESCRIBE HISTORY {location.sql} shows {stamp.run} in userMetadata.{again}"
    ) from None
