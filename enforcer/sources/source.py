"""Input as it arrives, before it meets the contract."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from enforcer.contract.types import DataType

# Columns that a reader may add. They travel with each row as far as the quarantine.
MALFORMED = "_enforcer_malformed"  # the text of a record that could not be split into fields, or NULL
UNDECLARED = "_enforcer_undeclared"  # the names of a record's fields that the contract lacks, or NULL
FILE = "_enforcer_file"
RECORD = "_enforcer_record"  # the text of the whole record
ABSENT = "_enforcer_absent"  # the lower-cased names of the columns that this record does not mention
EXTRA = "_enforcer_extra"  # a map of texts that are not the table's, such as a message's offset
ORIGINAL = "_enforcer_original"  # a map of the texts that did not convert, by column


@dataclass(frozen=True)
class Source:
    frame: DataFrame
    repeatable: bool  # known to yield the same rows each time, and cheaply
    name: str = "DataFrame"
    helpers: tuple[str, ...] = ()  # the columns that the reader added
    text_columns: frozenset[str] = frozenset()  # read as text, so converted whatever `types` says
    partial: frozenset[str] = frozenset()  # the names that ABSENT may hold
    retried: frozenset[str] = frozenset()  # the names that ORIGINAL may hold
    parsed_types: Mapping[str, DataType] = field(default_factory=dict)  # of JSON, where the contract is open
    malformed_means: str = "the record can be split into its fields"
    has_options: bool = False  # that tell how its text is spelled
    may_be_garbled: bool = False  # decoded as UTF-8 without having been told so
