"""A look at text files before they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.errors import SourceError
from enforcer.rules.quoting import literal
from enforcer.sources.listing import Listing
from enforcer.sources.options import ReadOptions
from enforcer.storage.workspace import Workspace

NEVER = "\ufdd0"  # a character that Unicode reserves for a program's own use
LINE = "_enforcer_line"
_LARGE_BYTES = 8 << 20  # from here on, a job for the first lines of a file costs less than reading it
_MOST_CHARACTERS = 100_000


def file_name(uri: str) -> str:
    return unquote(uri).rpartition("/")[2]


def is_utf8(text: str) -> str:
    """SQL. Bytes that are not UTF-8 do not survive a trip through a Java string."""
    return f"CAST({text} AS BINARY) = CAST(regexp_replace({text}, '^', '') AS BINARY)"


@dataclass(frozen=True)
class Quoting:
    spans_lines: bool = False  # a quote is open at the end of some line, so the file cannot be split
    is_unbalanced: bool = False


@dataclass(frozen=True)
class Survey:
    work: Workspace
    listing: Listing
    options: ReadOptions

    def _lines(self, files: Sequence[str]) -> DataFrame:
        reader = self.listing.spark.read.schema(f"{LINE} STRING")
        if self.options.is_utf8:
            reader = reader.format("text")
        else:  # only the CSV reader decodes
            reader = reader.format("csv").options(sep=NEVER, quote="", multiLine=True, encoding=self.options.encoding)
        return self.listing.load(reader, files).selectExpr("_metadata.file_path AS file", LINE, "_metadata")

    def first_lines(self, count: int) -> dict[str, list[str]]:
        """Of each file that has any, without the empty ones."""
        files = self.listing.files
        large = files if len(files) == 1 else [file for file in files if self.listing.sizes[file] > _LARGE_BYTES]
        small = sorted({*files} - {*large})

        def starts(some: Sequence[str]) -> DataFrame:
            lines = self._lines(some).where(f"{LINE} <> '' AND _metadata.file_block_start = 0")
            return lines.selectExpr("file", f"left({LINE}, {_MOST_CHARACTERS}) AS line")

        def of_one(file: str) -> dict[str, list[str]]:
            return {file: [row.line for row in starts([file]).take(count)]}

        def of_small() -> dict[str, list[str]]:
            ranked = starts(small).selectExpr("*", "monotonically_increasing_id() AS number")
            ranked = ranked.selectExpr("*", "row_number() OVER (PARTITION BY file ORDER BY number) AS rank")
            lines = expr("sort_array(collect_list(struct(rank, line))).line")
            return dict(map(tuple, ranked.where(f"rank <= {count}").groupBy("file").agg(lines).collect()))

        with self.work.sized_for(0), self.work.settings({"spark.sql.limit.initialNumPartitions": "1"}):
            found = self.work.together([partial(of_one, file) for file in large] + [partial(of_small)] * bool(small))
        heads = {self.listing.listed(file): lines for some in found for file, lines in some.items() if lines}
        return {file: [lines[0].removeprefix("\ufeff"), *lines[1:]] for file, lines in sorted(heads.items())}

    def quoting(self, files: Sequence[str], delimiter: str) -> dict[str, Quoting]:
        """Of the files that have a quote in them."""
        lines = self._lines(files)
        if self.options.encoding == "utf-8":  # otherwise each value is looked at for what decoding leaves
            for (file,) in lines.where(f"NOT {is_utf8(LINE)}").select("file").take(1):
                raise SourceError(f"{file_name(file)} is not UTF-8 text. Name its encoding with the option encoding.")
        separator = f"\\x{{{ord(delimiter):x}}}"
        field = f'(?: *+"(?:[^"]++|"")*+"|(?! *")[^{separator}]*+)'
        closed = literal(f"^\ufeff?+{field}(?:{separator}{field})*+\\z")
        quotes = f"octet_length({LINE}) - octet_length(replace({LINE}, '\"', ''))"
        found = lines.where(f"contains({LINE}, '\"')").groupBy("file")
        with self.work.sized_for(0):
            rows = found.agg(expr(f"NOT every({LINE} RLIKE {closed})"), expr(f"sum({quotes}) % 2 = 1")).collect()
        return {self.listing.listed(file): Quoting(spans, spans and is_odd) for file, spans, is_odd in rows}
