"""Matches a source's columns with the contract's, and converts them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from enforcer.contract.model import Contract, Field, Severity
from enforcer.contract.types import STRING, DataType, Scalar
from enforcer.errors import suggest
from enforcer.rules.model import EnforcedBy, Kind, RowRule, Rule
from enforcer.rules.naming import field_stems, slug
from enforcer.rules.quoting import all_of, identifier, literal
from enforcer.sources.batch import Batch
from enforcer.sources.conversion import Converted, Converter
from enforcer.sources.scalars import as_text
from enforcer.sources.source import FILE, MALFORMED, ORIGINAL, UNDECLARED, Source
from enforcer.sources.spellings import hint
from enforcer.storage.schemas import null_of, row_from_json
from enforcer.storage.version import Layout

_SPELLINGS = {
    **dict.fromkeys(["decimal", "float", "double"], "1234.5"),
    "date": "2031-01-25",
    **dict.fromkeys(["timestamp", "timestamp_ntz"], "2031-01-25 14:30:00"),
}


def align(
    source: Source, contract: Contract, layout: Layout | None, controls: Sequence[Field], optional: Collection[str]
) -> Batch:
    """`controls` steer the write and are not stored. Required columns named as `optional` may be missing."""
    extended = replace(contract, fields=(*contract.fields, *controls))
    batch = _Aligner(source, extended, layout, optional).batch()
    return replace(batch, columns=batch.columns[: len(contract.columns)])


def _normalize_padding(text: str, declared: DataType, stored: DataType | None) -> str:
    """Trailing spaces are not part of a char(n) value. Give it the form that the table holds, so keys compare."""
    if isinstance(stored, Scalar) and stored.is_char:
        return f"rpad(rtrim({text}), greatest(length(rtrim({text})), {stored.size}))"
    return f"rtrim({text})" if isinstance(declared, Scalar) and declared.is_char else text


class _Aligner:
    def __init__(self, source: Source, contract: Contract, layout: Layout | None, optional: Collection[str]) -> None:
        self.source, self.contract, self.layout, self.optional = source, contract, layout, optional
        self.stems = field_stems(column.path for column in contract.columns)
        self.severity: Severity = "error" if contract.enforced else "warn"
        self.mismatches: list[Rule] = []
        self.conversions: list[RowRule] = []
        self.originals: dict[str, str] = {}
        self.failures: list[str] = []
        # Columns are renamed by position, because input names may repeat or hold anything.
        self.renamed = []
        self.given: dict[str, list[tuple[str, str, DataType]]] = {}
        for position, (name, type_) in enumerate(row_from_json(source.frame.schema.jsonValue()).fields):
            self.renamed.append(name if name in source.helpers else f"_enforcer_in{position}")
            if name not in source.helpers:
                self.given.setdefault(name.lower(), []).append((name, self.renamed[-1], type_))

    def batch(self) -> Batch:
        self._record_rules()
        values = {column.column: self._column(column) for column in self.contract.columns}
        self._undeclared()
        frame = self.source.frame.toDF(*self.renamed)
        frame = frame.selectExpr("*", *(f"{sql} AS {identifier(name)}" for name, sql in values.items()))
        return Batch(
            frame.selectExpr(*map(identifier, values), *self.failures, *self.source.helpers),
            tuple(values),
            self.source,
            frozenset(name for name in values if name.lower() in self.given),
            tuple(self.mismatches),
            tuple(self.conversions),
            self.originals,
        )

    def _mismatch(self, column: str, suffix: str, message: str, severity: Severity | None = None) -> None:
        rule = Rule(
            name=f"{self.stems.get((column,)) or slug(column)}_{suffix}",
            kind="schema",
            columns=(column,),
            meaning=message,
            severity=severity or self.severity,
            enforced_by=EnforcedBy.SCHEMA,
        )
        self.mismatches.append(rule)

    def _undeclared(self) -> None:
        absent = [column.column for column in self.contract.columns if column.column.lower() not in self.given]
        for (name, _, _), *_ in self.given.values():
            if not self.contract.row_type.find(name) and self.contract.extra_columns == "refuse":
                advice = suggest(name, absent)
                advice = advice if "Did you" in advice else " Declare it, or set extra_columns: drop."
                advice += " The option rename maps a file's names." * (self.source.has_options and bool(absent))
                self._mismatch(name, "undeclared", f'"{name}" is not in the contract.{advice}')

    def _column(self, column: Field) -> str:
        name = column.column
        layout = self.layout if self.layout and name.lower() in self.layout.fields else None
        matches = self.given.get(name.lower(), [])
        if not matches:
            automatic = layout and (layout.can_fill(name) or layout.default_of(name))
            if column.path in self.contract.required and not automatic and name not in self.optional:
                self._mismatch(name, "missing", f'"{name}" is required, but missing')
            return null_of(column.type)
        if len(matches) > 1:
            self._mismatch(name, "repeated", f'"{name}" appears {len(matches)} times', "error")
        elif layout and layout.refuses_values(name):
            self._mismatch(name, "generated", f'"{name}" is numbered by the table, so leave it out', "error")
        given_name, value, type_ = matches[0]
        is_text = given_name in self.source.text_columns
        converted, text = self._convert(column, value, type_, is_text), as_text(value, type_, self.contract.timezone)
        if name in self.source.retried:
            earlier = f"try_element_at({ORIGINAL}, {literal(name)})"
            again = Converter(self.contract, "cast").convert(earlier, STRING, column.type, column.path)
            converted = Converted(f"coalesce({converted.sql}, {again.sql})", can_fail=True)
            text, is_text = f"coalesce({text}, {earlier})", True
        stored = layout.row_type.find(name) if layout else None
        converted = replace(converted, sql=_normalize_padding(converted.sql, column.type, stored and stored[1]))
        demands = self._text_demands(name, converted.sql, is_text) if column.type.family == "text" else {}
        if not (converted.can_fail or demands):
            return converted.sql
        helper = self.originals[name] = f"{ORIGINAL}{len(self.originals)}"
        self.failures.append(f"CASE WHEN {identifier(name)} IS NULL THEN {text} END AS {helper}")
        meaning = ", and ".join([f"{name} must convert to {column.type} without loss", *demands])
        if column.type.name in _SPELLINGS and type_.family == "text":
            meaning += f", such as {_SPELLINGS[column.type.name]}"
        if is_text and self.source.has_options and column.type.family != "text":
            meaning += f"; {hint(column.type)}"
        self._conversion(f"{self.stems[column.path]}_type", "type", meaning, {name: helper}, (name,))
        return f"CASE WHEN {all_of(demands.values())} THEN {converted.sql} END" if demands else converted.sql

    def _convert(self, column: Field, value: str, type_: DataType, is_text: bool) -> Converted:
        converter = Converter(self.contract, "cast" if is_text else self.contract.types)
        converted = converter.convert(value, type_, column.type, column.path)
        if converter.mismatches:
            # A contract that is not enforced still cannot store what does not convert.
            lenient = Converter(replace(self.contract, extra_columns="drop"), "cast")
            if not self.contract.enforced:
                converted = lenient.convert(value, type_, column.type, column.path)
            severity = "error" if lenient.mismatches else self.severity
            self._mismatch(column.column, "type", "; ".join(converter.mismatches), severity)
        return converted

    def _text_demands(self, name: str, value: str, is_text: bool) -> dict[str, str]:
        """How text could still change on its way into the table: conditions, by what they mean."""
        demands = {}
        if name.lower() in map(str.lower, (self.layout or self.contract).partition_by):
            meaning = "not be empty: Delta stores an empty partition value as NULL"
            demands[meaning] = f"{value} NOT IN ('', '__HIVE_DEFAULT_PARTITION__')"
        if is_text and self.source.may_be_garbled:
            meaning = "be UTF-8: for another encoding, name it with the option encoding"
            demands[meaning] = f"NOT contains({value}, '\N{REPLACEMENT CHARACTER}')"
        return demands

    def _record_rules(self) -> None:
        table, helpers = slug(self.contract.name), self.source.helpers
        if MALFORMED in helpers:
            shows = {"record": MALFORMED} | ({"file": FILE} if FILE in helpers else {})
            self._conversion(f"{table}_malformed_record", "type", self.source.malformed_means, shows)
        if UNDECLARED in helpers and self.contract.extra_columns == "refuse":
            meaning = "a record has only the contract's columns"
            self._conversion(f"{table}_undeclared_columns", "schema", meaning, {"undeclared": UNDECLARED})

    def _conversion(
        self, name: str, kind: Kind, meaning: str, shows: dict[str, str], columns: tuple[str, ...] = ()
    ) -> None:
        rule = RowRule(
            name=name,
            kind=kind,
            columns=columns,
            meaning=meaning,
            severity=self.severity if kind == "schema" else "error",
            enforced_by=EnforcedBy.SCHEMA,
            predicate=f"{next(iter(shows.values()))} IS NULL",
            shows=shows,
        )
        self.conversions.append(rule)
