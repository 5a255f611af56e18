"""The files under a path, listed once so that every read sees the same ones."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import unquote

from pyspark.sql import DataFrame, DataFrameReader, SparkSession

from enforcer.errors import SourceError
from enforcer.storage.hadoop import escape_glob


def _without_scheme(uri: str) -> str:
    return re.sub(r"^\w+:/+", "", uri)


class Listing:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self.spark, self.path = spark, path.rstrip("/")

    @cached_property
    def files(self) -> list[str]:
        """URIs. Left to itself, Spark would pass over the files in subfolders."""
        is_literal = os.path.exists(self.path)  # a local name may hold brackets
        reader = self.spark.read.format("binaryFile").option("recursiveFileLookup", True)
        files = sorted(reader.load(escape_glob(self.path) if is_literal else self.path).inputFiles())
        if not files:
            raise SourceError(f"There are no data files in {self.path}.")
        return files

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Spark lists no row for an empty file."""
        found = self.load(self.spark.read.format("binaryFile")).select("_metadata.file_path", "length").collect()
        return dict.fromkeys(self.files, 0) | {self.listed(file): size for file, size in found}

    def listed(self, uri: str) -> str:
        """A file as `files` has it. Spark spells one URI in several ways."""
        return self._by_path[_without_scheme(unquote(uri))]

    @cached_property
    def _by_path(self) -> dict[str, str]:
        return {_without_scheme(unquote(file)): file for file in self.files}

    @cached_property
    def _base(self) -> str:
        """The folder that the path names, as far as it holds no wildcard."""
        return self.path if os.path.exists(self.path) else re.sub(r"/[^/]*[*?{\[].*", "", self.path)

    @cached_property
    def folder_columns(self) -> list[str]:
        """Columns whose values are folder names, such as day=2031-01-05."""
        base, found = _without_scheme(self._base) + "/", {}
        for below in (unquote(file).partition(base)[2] for file in self.files):
            found[tuple(unquote(folder.partition("=")[0]) for folder in below.split("/")[:-1] if "=" in folder)] = below
        if len(found) > 1:
            one, other, *_ = found.values()
            raise SourceError(
                f"In {self.path}, the folders of {one} and {other} give different columns. Load them apart."
            )
        return list(next(iter(found)))

    def load(self, reader: DataFrameReader, files: Sequence[str] | None = None) -> DataFrame:
        if self.folder_columns:
            reader = reader.option("basePath", self._base)
        return reader.load([escape_glob(unquote(file)) for file in files or self.files])
