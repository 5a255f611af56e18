"""A data file's statistics from its Parquet footer.

Parquet finds each column's bounds as it writes. Delta finds them again row by row, which is a fifth of a write.
"""

import json
import math
import struct
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from enforcer.contract.types import INTEGER_BITS, DataType, Struct
from enforcer.storage import scala
from enforcer.storage.hadoop import path_of

# A column of the files that a quarantining write stages. It is NULL in valid rows, and their readers ignore it.
ROW_DETAILS = "_enforcer_details"
_EPOCH = datetime(1970, 1, 1)
_KNOWN = {
    *INTEGER_BITS,
    "float",
    "double",
    "decimal",
    "string",
    "varchar",
    "boolean",
    "binary",
    "date",
    "timestamp",
    "timestamp_ntz",
}


@dataclass(frozen=True)
class Footers:
    """Gives the statistics that Delta would. A bound that the footer lacks is left out, which rules no file out."""

    types: Mapping[str, DataType]  # of the columns that have statistics, by physical name
    bounded: frozenset[str]
    has_tight_bounds: bool
    prefix_length: int
    cut_maximum: Callable[[str], str | None]

    @classmethod
    def of(
        cls,
        wanted: Struct,
        columns: Mapping[str, DataType],
        prefix_length: int,
        cut_maximum: Callable[[str], str | None],
    ) -> Footers | None:
        """`wanted` is the schema of the table's statistics. None if a footer does not tell them all."""
        names = {part: [name for name, _ in type_.fields] for part, type_ in wanted.fields if isinstance(type_, Struct)}
        counted = [name for name in names.get("nullCount", ()) if name != ROW_DETAILS]
        types = {name: columns[name] for name in counted if name in columns}
        if not types or len(types) < len(counted) or any(each.name not in _KNOWN for each in types.values()):
            return None
        return cls(
            types, frozenset(names.get("minValues", ())), bool(wanted.find("tightBounds")), prefix_length, cut_maximum
        )

    def statistics(self, uri: str, settings: Any) -> str:
        file = scala.java("org.apache.parquet.hadoop.util.HadoopInputFile").fromPath(path_of(uri), settings)
        with closing(scala.java("org.apache.parquet.hadoop.ParquetFileReader").open(file)) as reader:
            footer = reader.getFooter()
        schema, blocks = footer.getFileMetaData().getSchema(), footer.getBlocks()
        groups = [(block.getRowCount(), block.getColumns()) for block in map(blocks.get, range(blocks.size()))]
        leaves = json.loads(
            scala.java("com.fasterxml.jackson.databind.ObjectMapper")().writeValueAsString(schema.getPaths())
        )
        parts: dict[str, dict[str, str]] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
        for name, type_ in self.types.items():
            if [name] not in leaves:
                continue
            chunks = [(rows, columns.get(leaves.index([name]))) for rows, columns in groups]
            chunks = [(rows, chunk.getStatistics()) for rows, chunk in chunks]
            nulls = [chunk.getNumNulls() for _, chunk in chunks]
            if min(nulls, default=0) >= 0:
                parts["nullCount"][name] = str(sum(nulls))
            filled = [chunk for (rows, chunk), count in zip(chunks, nulls, strict=True) if count != rows]
            if name in self.bounded and filled and (bounds := self._bounds(filled, type_)):
                parts["minValues"][name], parts["maxValues"][name] = bounds
        members = {"numRecords": str(sum(rows for rows, _ in groups))} | {
            key: _object(each) for key, each in parts.items()
        }
        return _object(members | ({"tightBounds": "true"} if self.has_tight_bounds else {}))

    def _bounds(self, chunks: list[Any], type_: DataType) -> tuple[str, str] | None:
        """As JSON. Parquet keeps none for very long texts, or beside a NaN."""
        if not all(chunk.hasNonNullValue() for chunk in chunks):
            return None
        is_big_endian = type_.name == "decimal" and "Binary" in chunks[0].getClass().getSimpleName()
        values = [
            _value(bytes(raw), type_, is_big_endian)
            for each in chunks
            for raw in (each.getMinBytes(), each.getMaxBytes())
        ]
        try:
            if type_.family != "text":
                return (
                    (_spelled(min(values), type_), _spelled(max(values), type_))
                    if all(map(math.isfinite, values))
                    else None
                )
            low, high = min(values).decode()[: self.prefix_length], self.cut_maximum(max(values).decode())
        except UnicodeDecodeError, OverflowError:
            return None
        return None if high is None else (json.dumps(low), json.dumps(high))


def _value(raw: bytes, type_: DataType, is_big_endian: bool) -> Any:
    """In a form that Python orders as Spark does."""
    if type_.family == "text":
        return raw
    if type_.name in ("float", "double"):
        return struct.unpack("<f" if type_.name == "float" else "<d", raw)[0]
    return int.from_bytes(raw, "big" if is_big_endian else "little", signed=True)


def _spelled(value: Any, type_: DataType) -> str:
    if type_.name == "date":
        return f'"{(_EPOCH + timedelta(days=value)).date()}"'
    if type_.name.startswith("timestamp"):
        # Readers know that Delta cuts these to milliseconds.
        moment = (_EPOCH + timedelta(microseconds=value)).isoformat(timespec="milliseconds")
        return f'"{moment}{"Z" * (type_.name == "timestamp")}"'
    if scale := getattr(type_, "scale", 0):
        whole, fraction = divmod(abs(value), 10**scale)
        return f"{'-' * (value < 0)}{whole}.{fraction:0{scale}}"
    return repr(value)


def _object(members: Mapping[str, str]) -> str:
    """By hand, since Python's JSON would round a decimal."""
    return "{" + ",".join(f"{json.dumps(name)}:{text}" for name, text in members.items()) + "}"
