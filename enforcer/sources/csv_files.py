"""Reads CSV files with every value as text, each file by its own header."""

from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.contract.model import Contract
from enforcer.errors import SourceError
from enforcer.rules.quoting import all_of, any_of, identifier, literal
from enforcer.sources.csv_headers import HEADER_WITHIN_LINES, Header, HeaderFinder
from enforcer.sources.source import ABSENT, FILE, MALFORMED, Source
from enforcer.sources.survey import NEVER, Quoting, Survey

_SAMPLED_LINES, _SAMPLED_LINES_OF_ALL_FILES = 1000, 50_000


def read_csv(survey: Survey, contract: Contract) -> Source:
    listing, options = survey.listing, survey.options
    count = max(HEADER_WITHIN_LINES, min(_SAMPLED_LINES, _SAMPLED_LINES_OF_ALL_FILES // len(listing.files)))
    finder = HeaderFinder(contract, options)
    headers = {
        file: finder.find(file, lines) for file, lines in survey.first_lines(count).items() if "".join(lines).strip()
    }
    if not headers:
        raise SourceError(f"{listing.path} is empty: a CSV file needs at least its header line.")
    quoting: dict[str, Quoting] = {}
    for delimiter in {header.delimiter for header in headers.values()}:
        quoting |= survey.quoting([file for file in headers if headers[file].delimiter == delimiter], delimiter)
    groups: dict[tuple[Header, Quoting], list[str]] = {}
    for file, header in headers.items():
        groups.setdefault((header, quoting.get(file, Quoting())), []).append(file)
    frames = [_read(survey, files, *form, contract) for form, files in groups.items()]
    named = [{name.lower() for name in header.names} for header, _ in groups]
    if partial := set.union(*named) - set.intersection(*named):
        absent = (f"CAST(array({', '.join(map(literal, partial - names))}) AS ARRAY<STRING>)" for names in named)
        frames = [frame.withColumn(ABSENT, expr(sql)) for frame, sql in zip(frames, absent, strict=True)]
    frame = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)
    return Source(
        frame,
        repeatable=False,
        name=listing.path,
        helpers=(MALFORMED, FILE, *[ABSENT] * bool(partial)),
        partial=frozenset(partial),
        text_columns=frozenset(frame.columns),
        malformed_means="a record must have as many fields as its header, and close its quotes",
        may_be_garbled=options.encoding is None,
        has_options=True,
    )


def _records(survey: Survey, files: list[str], header: Header, quoting: Quoting, fields: list[str]) -> DataFrame:
    """Those below the header. Unless a record may span lines, several tasks share a file."""
    encoding = survey.options.encoding or "utf-8"
    reader = survey.listing.spark.read.format("csv")
    reader = reader.schema(", ".join(f"{name} STRING" for name in [*fields, MALFORMED])).options(
        header=not header.has_title,
        sep=header.delimiter,
        encoding=encoding,
        escape='"',  # a quote is doubled, as in RFC 4180
        multiLine=quoting.spans_lines or encoding.startswith(("utf-16", "utf-32")),
        ignoreLeadingWhiteSpace=header.is_spaced,
        nullValue=NEVER,  # so that it tells "" from nothing
        columnNameOfCorruptRecord=MALFORMED,
        maxColumns=len(fields) + 20_480,
    )
    rows = survey.listing.load(reader, files).selectExpr("*", f"_metadata.file_name AS {FILE}", "_metadata")
    if quoting.spans_lines:  # where only some lines end in CR LF, the parser leaves the CR in their last field
        last = fields[-1]
        cut = f"CASE WHEN endswith({last}, '\\r') THEN nullif(left({last}, length({last}) - 1), '') ELSE {last} END"
        rows = rows.withColumn(last, expr(cut))
    if not header.has_title:
        return rows
    blanks = literal(" \t\r\u00a0")
    cells = zip(fields, header.cells, strict=True)
    is_header = all_of(f"coalesce(btrim({field}, {blanks}), '') = {literal(cell)}" for field, cell in cells)
    rows = rows.selectExpr("*", "struct(_metadata.file_block_start, monotonically_increasing_id()) AS _enforcer_place")
    first = f"min(CASE WHEN {is_header} THEN _enforcer_place END) OVER (PARTITION BY _metadata.file_path)"
    return rows.selectExpr("*", f"coalesce(_enforcer_place > {first}, true) AS _enforcer_below").where(
        "_enforcer_below"
    )


def _malformed(header: Header, quoting: Quoting, fields: list[str], contract: Contract) -> str:
    """SQL for the text of a record that is faulty, also in ways that the parser lets pass."""
    # A column without a name is what a trailing separator leaves; a value in it belongs nowhere.
    unnamed = [field for field, name in zip(fields, header.names, strict=True) if not name]
    faults = [f"{field} IS NOT NULL" for field in unnamed if contract.extra_columns != "drop"]
    if quoting.is_unbalanced:  # a quote that is never closed takes the rest of the file for the last field
        separator = f"\\x{{{ord(header.delimiter):x}}}"
        record = f"(?:[^\\n{separator}]*{separator}){{{len(fields) - 1}}}"
        faults.append(f"{fields[-1]} RLIKE {literal(f'{chr(10)}(?:{record}|{chr(92)}z)')}")
    text = f"btrim({MALFORMED}, {literal(chr(13) + chr(10))})"
    joined = f"concat_ws({literal(header.delimiter)}, {', '.join(fields)})"
    return f"coalesce({text}, CASE WHEN {any_of(faults)} THEN {joined} END)"


def _read(survey: Survey, files: list[str], header: Header, quoting: Quoting, contract: Contract) -> DataFrame:
    options, fields = survey.options, [f"_enforcer_field{position}" for position in range(len(header.names))]
    separators = literal(header.delimiter + "\r\n")
    is_blank = f"trim(concat_ws('', {', '.join(fields)}, translate({MALFORMED}, {separators}, ''))) = ''"
    # The first field settles it for nearly every row.
    rows = _records(survey, files, header, quoting, fields).where(f"trim({fields[0]}) <> '' OR NOT {is_blank}")
    malformed, values, respelled = _malformed(header, quoting, fields, contract), [], []
    for field, name in zip(fields, header.names, strict=True):
        declared = contract.row_type.find(name)
        present = [f"{malformed} IS NULL"]
        if options.null_value is not None:
            present.append(f"{field} <> {literal(options.null_value)}")
        if declared and declared[1].family != "text":
            present.append(f"trim({field}) <> ''")
        elif header.quotes_all:
            present.append(f"{field} <> ''")
        if name:
            column = identifier(name)
            values.append(f"CASE WHEN {all_of(present)} THEN {field} END AS {column}")
            text = header.spelling.respelled(name, column, declared[1], options) if declared else column
            respelled.append(f"{text} AS {column}")
    folders = {identifier(name): options.renamed(name) for name in survey.listing.folder_columns}
    rows = rows.selectExpr(*values, *folders, FILE, f"{malformed} AS {MALFORMED}")
    return rows.selectExpr(
        *respelled, *(f"{old} AS {identifier(new)}" for old, new in folders.items()), FILE, MALFORMED
    )
