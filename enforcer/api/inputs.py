"""Turns what a caller hands to a write into a source. Nothing is opened until the write asks for it."""

import os
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from enforcer.config import TableConfig, absolute
from enforcer.contract.model import Contract
from enforcer.contract.types import ANY, Struct
from enforcer.errors import ContractError, SourceError
from enforcer.formats.loading import PathLike
from enforcer.rules.quoting import identifier
from enforcer.sources.files import read_files
from enforcer.sources.json_files import read_json_column
from enforcer.sources.options import Options
from enforcer.sources.source import UNDECLARED, Source
from enforcer.storage.failures import SPARK_ERRORS, summary
from enforcer.storage.schemas import filled
from enforcer.storage.workspace import Workspace
from enforcer.writing.loop import OpenSource


@dataclass(frozen=True)
class Query:
    """A configured `sql` source, with its tables filled in."""

    sql: str


@dataclass(frozen=True)
class Files:
    """Tells a path from a condition. `pathlib` would spoil a URI's double slash."""

    path: str

    def __fspath__(self) -> str:
        return self.path


Data = DataFrame | PathLike | Query


def describe(data: object) -> str:
    """For the history."""
    return absolute(data) if isinstance(data, str | os.PathLike) else "sql" if isinstance(data, Query) else "DataFrame"


@dataclass(frozen=True)
class Inputs:
    work: Workspace
    config: TableConfig
    options: Options | None

    def rows(self, data: Data) -> OpenSource:
        return lambda contract: self._open(data, contract)

    def keys(self, data: Data) -> OpenSource:
        """Only the primary key is read; whatever else the input has is of no concern."""

        def open_keys(contract: Contract) -> Source:
            source = self._open(data, contract)
            helpers = tuple(name for name in source.helpers if name != UNDECLARED)
            wanted = {name.lower() for name in (*contract.key_columns, *helpers)}
            frame = source.frame.selectExpr(
                *(identifier(name) for name in source.frame.columns if name.lower() in wanted)
            )
            return replace(source, frame=frame, helpers=helpers)

        return open_keys

    def nothing(self, contract: Contract) -> Source:
        typed = [(name, type_) for name, type_ in contract.row_type.fields if type_ != ANY]
        columns = filled(Struct(tuple(typed)), Struct(()))
        return Source(self.work.spark.range(0).selectExpr(*columns or ["id"]), repeatable=True)

    def messages(self, frame: DataFrame, json_column: str | None) -> OpenSource:
        def open_messages(contract: Contract) -> Source:
            source = replace(self._open(frame, contract), name="stream")
            if json_column and contract.is_open:
                raise ContractError(
                    f"A stream of JSON needs the types of {contract.name}. Declare them, or write a first batch."
                )
            return read_json_column(source.frame, json_column, contract, source.name) if json_column else source

        return open_messages

    def _open(self, data: Data, contract: Contract) -> Source:
        if isinstance(data, DataFrame):
            return self._frame(data)
        if isinstance(data, Query):
            return replace(self._frame(self._query(data)), name="sql")
        if not isinstance(data, str | os.PathLike):
            raise SourceError(f"A write takes a Spark DataFrame or a path, not a {type(data).__name__}.")
        path, config = absolute(data), self.config
        configured = {
            key: value for key, value in config.options.items() if key != "format" or config.source in (None, path)
        }
        return read_files(self.work, path, configured | dict(self.options or {}), contract)

    def _query(self, query: Query) -> DataFrame:
        try:
            # As a subquery, it cannot be a command.
            frame = self.work.caller.sql(f"SELECT * FROM ({query.sql.rstrip().rstrip(';')}\n)")
            _ = frame.columns  # Spark Connect analyses it only now
        except SPARK_ERRORS as error:
            raise SourceError(f"The sql source must be one query that Spark can run: {summary(error)}") from None
        return frame

    def _frame(self, data: DataFrame) -> Source:
        if data.isStreaming:
            raise SourceError("A stream is written with stream.writeStream.foreachBatch(table.sink()).")
        frame = self.work.import_frame(data)
        return Source(frame, self.work.is_repeatable(frame))
