"""Reads JSON records with every value as text, so that one bad field spoils only itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.contract.model import Contract, Field
from enforcer.contract.types import DataType
from enforcer.errors import SourceError, suggest
from enforcer.rules.quoting import identifier, literal
from enforcer.sources import json_text
from enforcer.sources.scalars import as_text
from enforcer.sources.source import ABSENT, EXTRA, FILE, MALFORMED, RECORD, UNDECLARED, Source
from enforcer.sources.spellings import Spelling
from enforcer.sources.survey import Survey, file_name, is_utf8
from enforcer.storage.schemas import row_from_json

MAX_DOCUMENT_BYTES = 64 << 20
_MEMBERS = "_enforcer_members"
_BLANKS = "\ufeff \t\r\n"
_BETWEEN_OBJECTS = r"\}[ \t\r]*\n\s*\{"  # no text in JSON holds a line break


def read_json(survey: Survey, contract: Contract) -> Source:
    """JSON Lines, arrays of objects, and objects printed over several lines."""
    listing, options = survey.listing, survey.options
    starts = {
        file: "".join(lines).lstrip()[:1] + lines[0].strip()[1:2] for file, lines in survey.first_lines(2).items()
    }
    whole = [file for file, start in starts.items() if start.startswith("[") or start == "{" or not options.is_utf8]
    groups = {True: whole, False: sorted({*listing.files} - {*whole})}
    groups = {is_whole: files for is_whole, files in groups.items() if files}
    for file in whole:
        if listing.sizes[file] > MAX_DOCUMENT_BYTES:
            limit = f"{MAX_DOCUMENT_BYTES >> 20} MB"
            raise SourceError(
                f"{file_name(file)} must be read whole, and is larger than {limit}. Use JSON Lines in UTF-8."
            )
    records = reduce(DataFrame.union, (_records(survey, files, is_whole) for is_whole, files in groups.items()))
    parsed_types: dict[str, DataType] = {}
    if contract.is_open:
        for is_whole, files in groups.items():
            reader = listing.spark.read.format("json")
            reader = reader if options.is_utf8 else reader.option("encoding", options.encoding)
            reader = reader.options(columnNameOfCorruptRecord=MALFORMED, allowSingleQuotes=False, multiLine=is_whole)
            seen = listing.load(reader, files).drop(MALFORMED, *listing.folder_columns)
            fields = row_from_json(seen.schema.jsonValue()).fields
            parsed_types |= {options.renamed(name): type_ for name, type_ in fields}
    listed = replace(contract, fields=tuple(Field((name,), type_) for name, type_ in parsed_types.items()))
    folders = {name: options.renamed(name) for name in listing.folder_columns}
    records, wanted = records.withColumnsRenamed(folders), listed if contract.is_open else contract
    source = _split(records, wanted, listing.path, list(folders.values()), FILE, options.rename)
    # JSON's own numbers have one spelling, whatever its texts have.
    spelling = replace(Spelling.of(options, {}), decimal_mark=None)
    columns = []
    for name in source.frame.columns:
        text = identifier(name)
        if declared := contract.row_type.find(name):
            text = text if options.null_value is None else f"nullif({text}, {literal(options.null_value)})"
            text = spelling.respelled(name, text, declared[1], options)
        columns.append(f"{text} AS {identifier(name)}")
    return replace(source, frame=source.frame.selectExpr(*columns), parsed_types=parsed_types, has_options=True)


def _records(survey: Survey, files: list[str], is_whole: bool) -> DataFrame:
    listing, options = survey.listing, survey.options
    reader = listing.spark.read.format("text").option("wholetext", is_whole).schema(f"{RECORD} STRING")
    texts = listing.load(reader, files).selectExpr("*", f"_metadata.file_name AS {FILE}")
    if is_whole:
        text = RECORD if options.is_utf8 else f"decode(CAST({RECORD} AS BINARY), {literal(str(options.encoding))})"
        texts = texts.withColumn(RECORD, expr(f"btrim({text}, {literal(_BLANKS)})"))
        joined = f"concat('[', regexp_replace({RECORD}, {literal(_BETWEEN_OBJECTS)}, '}},{{'), ']')"
        array = f"CASE WHEN startswith({RECORD}, '[') THEN {RECORD} ELSE {joined} END"
        restored = json_text.restored("_enforcer_record_text")
        members = (
            f"transform({json_text.members(array, 'array')}, _enforcer_record_text -> coalesce({restored}, 'null'))"
        )
        # What does not parse as a whole stays one record, unless it is JSON Lines in another encoding.
        rest = f"array({RECORD})" if options.is_utf8 else f"split({RECORD}, '\\r?\\n')"
        texts = texts.withColumn(
            RECORD, expr(f"explode(coalesce(CASE WHEN {is_utf8(RECORD)} THEN {members} END, {rest}))")
        )
    return texts.where(f"trim({RECORD}) <> ''")


def read_json_column(messages: DataFrame, column: str, contract: Contract, name: str) -> Source:
    """The other columns, such as Kafka's topic and offset, go with a message into quarantine."""
    row = row_from_json(messages.schema.jsonValue())
    found = row.find(column)
    if found is None or found[1].family not in ("text", "binary"):
        raise SourceError(f'The stream has no column of text or bytes "{column}".{suggest(column, messages.columns)}')
    # A message's key may be any of its values, personal ones too; it stays out of reports as all of these do.
    others = [
        f"{literal(other)}, {as_text(identifier(other), type_, contract.timezone)}"
        for other, type_ in row.fields
        if other != found[0]
    ]
    extra = f"CAST(map({', '.join(others)}) AS MAP<STRING,STRING>) AS {EXTRA}"
    return _split(
        messages.selectExpr(f"CAST({identifier(column)} AS STRING) AS {RECORD}", extra), contract, name, [], EXTRA, {}
    )


def member(record: str, name: str) -> str:
    """SQL for one field's text."""
    return _member(json_text.by_lower_case(json_text.members(record, "map")), name)


def _member(members: str, name: str) -> str:
    return json_text.restored(f"try_element_at({members}, {literal(name.lower())})")


def _split(
    records: DataFrame, contract: Contract, name: str, given: Sequence[str], helper: str, rename: Mapping[str, str]
) -> Source:
    """A column of text for each of the contract's that is not `given` otherwise."""
    names = [column.column for column in contract.columns if column.column.lower() not in map(str.lower, given)]
    declared = f"array({', '.join(literal(column.column.lower()) for column in contract.columns)})"
    members = json_text.by_lower_case(json_text.members(RECORD, "map"))
    parsed = f"CASE WHEN {is_utf8(RECORD)} THEN {json_text.renamed(members, rename) if rename else members} END"
    undeclared = f"array_except(map_keys({_MEMBERS}), {declared})"
    # Behind a generator, so that the optimizer cannot copy the parsing into each filter.
    frame = records.selectExpr("*", f"explode(array({parsed})) AS {_MEMBERS}").selectExpr(
        *(f"{_member(_MEMBERS, column)} AS {identifier(column)}" for column in names),
        *map(identifier, given),
        helper,
        RECORD,
        f"CASE WHEN {_MEMBERS} IS NULL THEN coalesce({RECORD}, '') END AS {MALFORMED}",
        f"CASE WHEN size({undeclared}) > 0 THEN array_join({undeclared}, ', ') END AS {UNDECLARED}",
        f"array_except({declared}, map_keys({_MEMBERS})) AS {ABSENT}",
    )
    return Source(
        frame,
        repeatable=False,
        name=name,
        helpers=(helper, RECORD, MALFORMED, UNDECLARED, ABSENT),
        text_columns=frozenset([*names, *given]),
        partial=frozenset(map(str.lower, names)),
        malformed_means="a record must be one JSON object with no key twice, in UTF-8 or as the option encoding says",
    )
