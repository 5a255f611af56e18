"""Opens a path: a file, a folder, a glob or a Delta table."""

import re

from pyspark.sql import DataFrame

from enforcer.contract.model import Contract
from enforcer.errors import SourceError, suggest
from enforcer.sources.csv_files import read_csv
from enforcer.sources.json_files import read_json
from enforcer.sources.listing import Listing
from enforcer.sources.options import Options, ReadOptions
from enforcer.sources.source import Source
from enforcer.sources.spellings import require_usable_patterns
from enforcer.sources.survey import Survey, file_name
from enforcer.storage.failures import SPARK_ERRORS, summary
from enforcer.storage.workspace import Workspace

_EXTENSIONS = {"parquet": "parquet", "orc": "orc", "csv": "csv", "tsv": "csv", "psv": "csv"}
_EXTENSIONS |= dict.fromkeys(("json", "jsonl", "ndjson"), "json")
_FORMATS = ("parquet", "orc", "delta", "csv", "json")
_READER_SETTINGS = {
    "spark.sql.legacy.javaCharsets": "true",  # or Spark would not read windows-1252
    "spark.sql.csv.parser.columnPruning.enabled": "false",  # or short records pass when few columns are read
}


def read_files(work: Workspace, path: str, options: Options, contract: Contract) -> Source:
    work.cleanup.enter_context(work.settings(_READER_SETTINGS))
    try:
        return _read(work, path, ReadOptions.parse(options), contract)
    except SPARK_ERRORS as error:
        reason = "nothing is there." if "PATH_NOT_FOUND" in summary(error) else summary(error)
    raise SourceError(f"Cannot read {path}: {reason}")


def _read(work: Workspace, path: str, options: ReadOptions, contract: Contract) -> Source:
    format_ = _EXTENSIONS.get(options.format, options.format) or ("delta" if is_delta(work, path) else "")
    if format_ and format_ not in _FORMATS:
        raise SourceError(f'"{options.format}" is not a format.{suggest(options.format, _FORMATS)}')
    listing = Listing(work.spark, path)
    format_ = format_ or _format_of(listing)
    if format_ in ("csv", "json"):
        require_usable_patterns(work.spark, options)
        return (read_csv if format_ == "csv" else read_json)(Survey(work, listing, options), contract)
    if format_ == "delta":
        return Source(_renamed(work.spark.read.format("delta").load(path), options), repeatable=False, name=path)
    # Without merging, Spark reads the columns of one file and drops those that only others have.
    frame = listing.load(work.spark.read.format(format_).option("mergeSchema", len(listing.files) > 1))
    folders = frozenset(options.renamed(name) for name in listing.folder_columns)
    return Source(_renamed(frame, options), repeatable=True, name=path, text_columns=folders)


def _renamed(frame: DataFrame, options: ReadOptions) -> DataFrame:
    return frame.toDF(*(options.renamed(name) for name in frame.columns)) if options.rename else frame


def is_delta(work: Workspace, path: str) -> bool:
    if _extension(path) in _EXTENSIONS and re.search(r"[*?{\[]", path):
        return False
    try:
        work.spark.read.format("binaryFile").option("pathGlobFilter", "none").load(f"{path}/_delta_log").inputFiles()
    except SPARK_ERRORS:
        return False
    return True


def _extension(path: str) -> str:
    return re.sub(r"\.(gz|bz2|zst)$", "", path.lower()).rpartition(".")[2]


def _format_of(listing: Listing) -> str:
    formats = {_EXTENSIONS.get(_extension(file)): file for file in listing.files}
    if len(formats) == 1 and (format_ := next(iter(formats))):
        return format_
    examples = " and ".join(file_name(file) for file in formats.values())
    raise SourceError(
        f"Cannot tell the format of {listing.path} from {examples}. "
        "Give the option format (parquet, orc, delta, csv or json), or a glob such as *.csv."
    )
