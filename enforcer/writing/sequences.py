"""The Delta table beside a target that keeps what its rows do not tell about the order of changes to their keys.

Entries are appended in segments before the target's commit, whose metadata lists the segments that are valid from then
on. So they take effect atomically with that commit, and a RESTORE of the target restores them too.
"""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.contract.model import Contract, Field
from enforcer.contract.types import parse_type
from enforcer.errors import ContractError
from enforcer.rules.compiler import compile_contract
from enforcer.rules.ddl import Location
from enforcer.rules.model import RuleSet
from enforcer.rules.quoting import literal
from enforcer.rules.record import SEQUENCE_RETENTION
from enforcer.storage.commands import Command
from enforcer.storage.commits import Stamp, iterate_commits_backwards, iterate_lineage
from enforcer.storage.failures import SPARK_ERRORS, Conflict
from enforcer.storage.locks import locked
from enforcer.storage.opening import open_table
from enforcer.storage.rows import hinted
from enforcer.storage.version import StoredTable, Version
from enforcer.writing.target import Target

SUFFIX = "__sequences"
FORMAT = 1
MANIFEST = "sequences"  # the key in a commit's metadata
_MANIFEST_BASE = "sequences_base"  # the version whose manifest it extends
DEFAULT_RETENTION_DAYS = 30
# A sequence is stored as the text of each of its columns.
ENTRY_COLUMNS = {
    "key_hash": "string",
    "sequence": "array<string>",  # of the key's latest change
    "is_deleted": "boolean",
    "delete_sequence": "array<string>",  # of its latest delete
    "column_sequences": "map<string,array<string>>",  # of the columns that an earlier change set; empty if none did
}
_COLUMNS = {
    "segment": "string",
    "written_at": "bigint",
    "recorded_at": "bigint",
    "base_version": "bigint",
    **ENTRY_COLUMNS,
}


@cache
def compile_sequence_rules() -> RuleSet:
    fields = tuple(Field((name,), parse_type(type_)) for name, type_ in _COLUMNS.items())
    properties = {"delta.dataSkippingNumIndexedCols": "2"}
    return compile_contract(Contract("sequences", fields, version=str(FORMAT), properties=properties))


@dataclass(frozen=True)
class Segment:
    id: str
    entry_count: int
    oldest: int  # the epoch second from which the retention of its oldest entry is counted
    has_partial_changes: bool


class SequenceStore:
    """The entries that are valid in one version of the target."""

    def __init__(self, version: Version) -> None:
        self._version, self._work = version, version.table.work
        self._expired_before: int | None = None

    @property
    def location(self) -> Location:
        return self._version.table.location.beside(SUFFIX)

    @cached_property
    def _table(self) -> StoredTable:
        return open_table(self._work, self.location)

    @cached_property
    def _latest(self) -> Version:
        return self._table.pin()

    @cached_property
    def segments(self) -> list[Segment]:
        """Of two entries for a key, that with the higher `base_version` is valid."""
        if self._version.layout is None or self._latest.layout is None:
            return []
        segments: dict[str, Segment] = {}
        version, base_version = 0, None
        for commit, is_live in iterate_lineage(self._version):
            version = commit.version
            # A Delta command may commit after a concurrent merge of other keys, whose segments it does not list.
            if is_live and MANIFEST in commit.stamp:
                segments |= {fields[0]: Segment(*fields) for fields in commit.stamp[MANIFEST]}
                base_version = min(commit.stamp[_MANIFEST_BASE], version if base_version is None else base_version)
            if base_version is not None and version <= base_version + 1:
                break
        if base_version is not None or version == 0:
            return list(segments.values())
        # The commit that listed them has expired from the log, so the last attempt is presumed to have committed.
        stamps = (commit.stamp for commit in iterate_commits_backwards(self._latest))
        return next(([Segment(*fields) for fields in stamp[MANIFEST]] for stamp in stamps if MANIFEST in stamp), [])

    def write_entries(
        self,
        entries: DataFrame | None,
        find_oldest_pending_time: Callable[[], int | None],
        append_rows: Callable[[Target, DataFrame, Mapping[str, object]], object],
    ) -> dict[str, object]:
        """Append `entries`, and return the manifest for the metadata of the target's commit."""
        if entries is None:
            return self._serialize_manifest(self.segments)
        segments, rows = self._build_segment(entries, find_oldest_pending_time)
        manifest = self._serialize_manifest(segments)
        if rows is not None:
            append_rows(Target(compile_sequence_rules(), self.location, is_companion=True), rows, manifest)
        return manifest

    def _serialize_manifest(self, segments: Sequence[Segment]) -> dict[str, object]:
        listed = [
            [segment.id, segment.entry_count, segment.oldest, segment.has_partial_changes] for segment in segments
        ]
        return {MANIFEST: listed, _MANIFEST_BASE: self._version.base_version}

    def find_entries(self, key_hashes: DataFrame, key_count: int) -> DataFrame | None:
        """Return the valid entry of each `key_hash` that has one; None if there are no entries at all."""
        if not self.segments:
            return None
        entries = self._read_segments(self.segments).join(hinted(key_hashes, key_count), "key_hash", "left_semi")
        return _keep_latest(entries)

    def _read_segments(self, segments: Sequence[Segment]) -> DataFrame:
        ids = ", ".join(literal(segment.id) for segment in segments)
        entries = self._table.read(self._work.spark, self._latest.number).where(f"segment IN ({ids})")
        return entries.selectExpr(*ENTRY_COLUMNS, "recorded_at", "base_version")

    @property
    def _retention_seconds(self) -> int:
        properties = self._version.layout.properties if self._version.layout else {}
        days = properties.get(SEQUENCE_RETENTION, str(DEFAULT_RETENTION_DAYS))
        if not days.isdecimal() or int(days) < 1:
            raise ContractError(
                f'The table property {SEQUENCE_RETENTION} is "{days}": expected a whole number of days.'
            )
        return int(days) * 86_400

    def _build_segment(
        self, entries: DataFrame, find_oldest_pending_time: Callable[[], int | None]
    ) -> tuple[list[Segment], DataFrame | None]:
        """Return the segments that are valid once `entries` are committed, and the rows to append for that.

        `find_oldest_pending_time` gives the epoch second since which a quarantined change has been pending. No entry
        that is younger expires, because it may have to supersede that change.
        """
        with self._work.sized_for(0):
            entry_count, has_partial_changes = _summarize_entries(entries)
        if not entry_count:
            return self.segments, None
        now, retention = int(time.time()), self._retention_seconds
        kept, merged = list(self.segments), list[Segment]()
        # With slack, so that all entries are rewritten only a few times in each retention period.
        has_expired = any(segment.oldest < now - 1.25 * retention for segment in kept)
        # A segment joins a new one that is as large, so they stay few and an entry is rewritten only a few times.
        while kept and (has_expired or kept[-1].entry_count <= entry_count):
            merged.insert(0, kept.pop())
            entry_count += merged[0].entry_count
        rows = entries.selectExpr(
            *ENTRY_COLUMNS, f"{now}L AS recorded_at", f"{self._version.base_version}L AS base_version"
        )
        if merged:
            rows = _keep_latest(rows.unionByName(self._read_segments(merged)))
        oldest = min([now, *(segment.oldest for segment in merged)])
        if has_expired:
            oldest = self._expired_before = now - retention
            rows = rows.where(f"recorded_at >= {min(oldest, find_oldest_pending_time() or oldest)}")
        if merged:
            with self._work.sized_for(entry_count):
                rows = self._work.materialize(rows)
                entry_count, has_partial_changes = _summarize_entries(rows)
        segment = Segment(uuid.uuid4().hex[:16], entry_count, oldest, has_partial_changes)
        rows = rows.selectExpr(
            f"'{segment.id}' AS segment", f"{now}L AS written_at", "recorded_at", "base_version", *ENTRY_COLUMNS
        )
        return [*kept, segment], rows

    def delete_expired_segments(self) -> None:
        """Call this after the target's commit. Replaced segments are kept for a RESTORE until they expire."""
        if self._expired_before is not None:
            with locked(self._table.root), suppress(Conflict, *SPARK_ERRORS):  # the next expiry deletes them too
                Command(self._table.pin(), Stamp(None)).delete(f"written_at < {self._expired_before}")


def _summarize_entries(entries: DataFrame) -> tuple[int, bool]:
    """Return the number of `entries`, and whether any has sequences of single columns."""
    ((entry_count, has_partial_changes),) = entries.selectExpr(
        "count(1)", "bool_or(size(column_sequences) > 0)"
    ).collect()
    return entry_count, has_partial_changes


def _keep_latest(entries: DataFrame) -> DataFrame:
    latest = entries.groupBy("key_hash").agg(expr("max_by(struct(*), base_version) AS entry"))
    return latest.select("entry.*")
