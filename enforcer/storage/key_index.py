"""Hashes of a key's stored values, which tell the data files that a small batch cannot collide with.

It only ever rules a file out, and only if the hashes that were read for it add up to its recorded checksum. Data files
never change, so nothing here can go stale: a file that no segment lists is simply read.
"""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

from pyspark.sql import DataFrame
from pyspark.sql.functions import broadcast, expr

from enforcer.contract.paths import Path, resolve
from enforcer.rules.quoting import accessor, all_of, literal
from enforcer.storage.failures import SPARK_ERRORS
from enforcer.storage.hadoop import escape_glob, path_of, read_bytes, write_text
from enforcer.storage.rows import DataFile, Rows, Spans
from enforcer.storage.version import Layout
from enforcer.storage.workspace import Workspace

FOLDER = "_enforcer_index"  # VACUUM and readers pass over a name that begins so
FORMAT = 1
SETTING = "spark.enforcer.keyIndex"
# Reading this much unindexed is worth a segment. Opening a file costs about as much as reading so many rows.
WORTH_INDEXING_ROWS, _ROWS_TO_OPEN_A_FILE = 1_000_000, 10_000
_HASHES_TO_A_FILE = 50_000_000
_SCHEMA = "file INT, hash BIGINT"
_PLAIN_PARQUET = {"compression": "none", "parquet.enable.dictionary#hash": "false"}
_FAULTS = (*SPARK_ERRORS, ValueError, TypeError, KeyError, AttributeError)


@dataclass(frozen=True)
class _Segment:
    name: str
    files: dict[str, tuple[int, int]]  # each one's number in the segment, and its checksum


def _identity(file: DataFile) -> str:
    facts = [file.action.get(key) for key in ("path", "size", "modificationTime", "deletionVector")]
    return _digest(facts)


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


def _cost(files: Sequence[DataFile]) -> int:
    return sum(file.count + _ROWS_TO_OPEN_A_FILE for file in files)


def _by_file(hashes: DataFrame, *more: str) -> dict[int, tuple[Any, ...]]:
    """Each file's checksum, and more. A sum, since with XOR a value that is stored twice would leave no trace."""
    totals = hashes.groupBy("file").agg(expr("sum(shiftright(hash, 32) + (hash & 4294967295))"), *map(expr, more))
    return {number: tuple(rest) for number, *rest in totals.collect()}


class FileVersion(Protocol):
    """A version whose data files are known."""

    @property
    def layout(self) -> Layout | None: ...

    @property
    def table(self) -> Any: ...

    def files(self, spans: Spans) -> list[DataFile]: ...

    def read(self, files: Sequence[DataFile]) -> Rows: ...


class KeyIndex:
    def __init__(self, version: FileVersion, key: Sequence[Path]) -> None:
        assert version.layout is not None
        self._version, self._key = version, key
        self._work: Workspace = version.table.work
        # A value hashes differently in another type.
        layout = version.layout
        shape = [(layout.physical_name(str(path[0])), str(resolve(layout.row_type, path)[1])) for path in key]
        self._folder = f"{version.table.root}/{FOLDER}/{_digest([FORMAT, shape])}"
        self._unindexed: list[DataFile] = []
        self._damaged: set[str] = set()

    @property
    def _hash(self) -> str:
        return f"xxhash64({', '.join(map(accessor, self._key))}) AS hash"

    def _path(self, name: str) -> Any:
        return path_of(f"{self._folder}/{name}")

    @cached_property
    def _store(self) -> Any:
        return self._path("").getFileSystem(self._version.table.log.newDeltaHadoopConf())

    @cached_property
    def _segments(self) -> list[_Segment]:
        """A segment counts once its list of files is beside it."""
        segments = []
        with suppress(*SPARK_ERRORS):
            names = [found.getPath().getName() for found in self._store.listStatus(self._path(""))]
            for name in sorted(name.removesuffix(".json") for name in names if name.endswith(".json")):
                self._damaged.add(name)
                with suppress(*_FAULTS):
                    listed = json.loads(read_bytes(self._store, f"{self._folder}/{name}.json"))
                    segments.append(_Segment(name, {key: (int(n), int(total)) for key, (n, total) in listed.items()}))
                    self._damaged.remove(name)
        return segments

    def _hashes(self, name: str) -> DataFrame:
        return self._work.spark.read.schema(_SCHEMA).parquet(escape_glob(f"{self._folder}/{name}"))

    def suspects(self, files: list[DataFile], batch: DataFrame) -> list[DataFile]:
        """Those of the files that may hold the key of one of the batch's rows."""
        if _cost(files) < WORTH_INDEXING_ROWS or self._work.spark.conf.get(SETTING, "true") == "false":
            return files
        batch = batch.where(all_of(f"{accessor(path)} IS NOT NULL" for path in self._key))
        by_identity = {_identity(file): file for file in files}
        sought = broadcast(batch.selectExpr(self._hash, "true AS is_sought"))
        cleared: set[str] = set()
        hit: set[str] = set()
        segments = [segment for segment in self._segments if by_identity.keys() & segment.files.keys()]
        results = self._work.together([partial(self._probe, segment, sought) for segment in segments])
        for segment, found in zip(segments, results, strict=True):
            for identity, (number, checksum) in segment.files.items():
                total, is_hit = found.get(number, (None, None))
                if is_hit:
                    hit.add(identity)
                elif total == checksum:
                    cleared.add(identity)
                else:
                    self._damaged.add(segment.name)
        self._unindexed = [file for identity, file in by_identity.items() if identity not in cleared | hit]
        return [file for identity, file in by_identity.items() if identity not in cleared]

    def _probe(self, segment: _Segment, sought: DataFrame) -> dict[int, tuple[Any, ...]]:
        with suppress(*SPARK_ERRORS):
            return _by_file(self._hashes(segment.name).join(sought, "hash", "left"), "max(is_sought)")
        return {}

    def catch_up(self) -> None:
        """Indexes what the last search had to read, if that was much. Whatever goes wrong costs only time."""
        if _cost(self._unindexed) < WORTH_INDEXING_ROWS:
            return
        with suppress(*SPARK_ERRORS):
            live = {_identity(file): file for file in self._version.files({})}
            files, replaced = {_identity(file): file for file in self._unindexed}, set(self._damaged)
            members = {each.name: [live[key] for key in each.files if key in live] for each in self._segments}
            # A segment joins a new one that is as large, so they stay few and a row is indexed only a few times.
            for segment in sorted(self._segments, key=lambda each: _cost(members[each.name])):
                kept = members[segment.name]
                if (
                    segment.name in replaced
                    or _cost(kept) <= _cost([*files.values()])
                    or 2 * len(kept) < len(segment.files)
                ):
                    files |= {_identity(file): file for file in kept}
                    replaced.add(segment.name)
            name = uuid.uuid4().hex
            try:
                self._write(name, [*files.values()])
            except SPARK_ERRORS:
                replaced = {name}
            for name in replaced:
                self._store.delete(self._path(f"{name}.json"), False)
                self._store.delete(self._path(name), True)

    def _write(self, name: str, files: list[DataFile]) -> None:
        uses = Counter(file.name for file in files)
        files = [file for file in files if uses[file.name] == 1]
        names = literal("/".join(file.name for file in files))
        numbers = self._work.spark.range(0, 1, 1, 1).selectExpr(f"posexplode(split({names}, '/')) AS (file, name)")
        # A file whose name Spark spells otherwise gets no entry.
        hashes = self._version.read(files).frame.selectExpr(self._hash, "_metadata.file_name AS name")
        with self._work.sized_for(0):
            hashes = hashes.join(broadcast(numbers), "name").select("file", "hash")
            hashes = hashes.coalesce(max(self._work.cores, _cost(files) // _HASHES_TO_A_FILE))
            hashes.write.options(**_PLAIN_PARQUET).parquet(f"{self._folder}/{name}")
            totals = _by_file(self._hashes(name))
        listed = {_identity(file): (number, totals[number][0]) for number, file in enumerate(files) if number in totals}
        write_text(self._store, f"{self._folder}/{name}.json", json.dumps(listed))
