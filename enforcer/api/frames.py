"""Builds a DataFrame for a test from the values that the test is about, and makes up the rest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, islice, product

from pyspark.sql import DataFrame

from enforcer.audit.rows import broken_rules
from enforcer.contract.paths import Path
from enforcer.contract.types import ANY, Array, DataType, Map, Scalar, Struct
from enforcer.errors import ContractError
from enforcer.rules.model import RowRule
from enforcer.rules.quoting import accessor, cast_type, identifier
from enforcer.rules.terms import MOMENTS
from enforcer.samples.candidates import candidates
from enforcer.samples.literals import as_sql, by_field
from enforcer.sources.scalars import as_text
from enforcer.storage.failures import SPARK_ERRORS
from enforcer.storage.schemas import null_of
from enforcer.storage.version import Version
from enforcer.writing.target import Tables

Cells = dict[str, str]  # SQL, by column
_MOST_STORED_KEYS = 10_000
_MOST_TRIALS = 400  # for one check of one row
_NUMBER = "_enforcer_number"


class FrameBuilder:
    def __init__(self, tables: Tables) -> None:
        self.work, self.rules, self.contract = tables.work, tables.target.rules, tables.target.rules.contract
        self.view, self.types = tables.look(), dict(self.contract.row_type.fields)
        if not self.types or ANY in self.types.values():
            raise ContractError(f"frame needs the type of every column of {self.contract.name}.")

    def build(self, rows: Sequence[Mapping[str, object]]) -> DataFrame:
        """In the caller's session."""
        if isinstance(rows, Mapping) or not all(isinstance(row, Mapping) for row in rows):
            raise ContractError('frame takes a list of dicts, such as [{"amount": 5}].')
        given = [self._given(row, number) for number, row in enumerate(rows)]
        cells = [dict(row) for row in given]
        self._fill_references(cells)
        self._fill_keys(cells)
        settled = [set(row) - set(self._keyed) | set(own) for row, own in zip(cells, given, strict=True)]
        for number, row in enumerate(cells):
            row |= {name: self._choices(name, number)[0] for name in self.types if name not in row}
        for number, broken in enumerate(self._broken(cells)):
            if broken:
                cells[number] = self._mended(cells[number], broken, settled[number], number)
        return self.work.hand_over(self._frame(cells))

    def _sql(self, value: object, column: str) -> str:
        return as_sql(value, self.types[column], self.contract.timezone)

    def _given(self, row: Mapping[str, object], number: int) -> Cells:
        cells, what = {}, f"Row {number + 1}"
        try:
            for name, value in by_field(row, self.contract.row_type).items():
                what = f'"{name}" of row {number + 1}'
                cells[name] = self._sql(self._completed(value, (name,), self.types[name], number), name)
        except ValueError as error:
            raise ContractError(f"{what} does not fit {self.contract.name}: {error}") from None
        return cells

    def _completed(self, value: object, path: Path, type_: DataType, serial: int) -> object:
        """With the fields that its structs leave out."""
        if isinstance(type_, Array) and isinstance(value, list):
            return [self._completed(each, (*path, 0), type_.element, serial) for each in value]
        if isinstance(type_, Map) and isinstance(value, Mapping):
            return {key: self._completed(each, (*path, 0), type_.element, serial) for key, each in value.items()}
        if isinstance(type_, Struct) and isinstance(value, Mapping):
            given = by_field(value, type_)
            return {
                name: self._completed(given[name], (*path, name), member, serial)
                if name in given
                else next(iter(candidates(self.contract, (*path, name), serial)), None)
                for name, member in type_.fields
            }
        return value

    def _choices(self, column: str, serial: int) -> list[str]:
        found = [self._sql(value, column) for value in candidates(self.contract, (column,), serial)]
        if not found and (column,) in self.contract.required:
            raise ContractError(f'No value was found that meets the rules of "{column}". Give one.')
        return found + [null_of(self.types[column])] * ((column,) not in self.contract.required)

    @property
    def _keyed(self) -> list[str]:
        return list(dict.fromkeys(name for rule in self.rules.keys for name in rule.columns))

    def _stored(
        self, version: Version, paths: Sequence[Path], columns: Sequence[str], where: str | None
    ) -> list[Cells]:
        """Some of a table's values at these paths, as values of these columns."""
        rows = version.rows()
        if rows is None or not all(isinstance(self.types[name], Scalar) for name in columns):
            return []
        texts = [
            accessor(path) if self.types[name].family == "binary" else as_text(accessor(path), self.types[name], "UTC")
            for path, name in zip(paths, columns, strict=True)
        ]
        found = []
        for row in sorted(rows.frame.where(where or "true").selectExpr(*texts).dropna().take(_MOST_STORED_KEYS)):
            with suppress(ValueError):  # too large for the column
                found.append({name: self._sql(value, name) for name, value in zip(columns, row, strict=True)})
        return found

    def _fill_references(self, cells: list[Cells]) -> None:
        """With the keys of stored parents. Without any, NULL refers to nothing."""
        for rule in self.rules.references:
            open_rows = [row for row in cells if not set(rule.columns) <= row.keys()]
            if not open_rows or any(len(path) > 1 for path in rule.key):
                continue
            parent = self.view.parents.get(rule.parent, self.view.table)
            keys = self._stored(parent, rule.to, rule.columns, rule.parent_current)
            optional = {
                name: null_of(self.types[name]) for name in rule.columns if (name,) not in self.contract.required
            }
            for number, row in enumerate(open_rows):
                fitting = [
                    key for key in keys[number:] + keys if all(row.get(name, key[name]) == key[name] for name in key)
                ]
                row |= (fitting[0] if fitting else optional) | row

    def _fill_keys(self, cells: list[Cells]) -> None:
        """With values that neither the table nor another row has."""
        for name in self._keyed:
            if open_rows := [row for row in cells if name not in row]:
                layout = self.view.table.layout
                stored = (
                    self._stored(self.view.table, [(name,)], [name], None)
                    if layout and name.lower() in layout.fields
                    else []
                )
                taken = {row[name] for row in (*cells, *stored) if name in row}
                serials = count(len(stored))
                for row in open_rows:
                    # A small domain wraps round, and then the key's other columns must tell the rows apart.
                    tried = (self._choices(name, serial)[0] for serial in islice(serials, len(taken) + 1))
                    row[name] = next((sql for sql in tried if sql not in taken), self._choices(name, len(cells))[0])
                    taken.add(row[name])

    def _frame(self, cells: Sequence[Cells]) -> DataFrame:
        # A row of NULLs makes every column nullable, as in a DataFrame that a test makes itself.
        rows = [*([row[name] for name in self.types] for row in cells), list(map(null_of, self.types.values()))]
        listed = ", ".join(f"({', '.join(row)}, {number})" for number, row in enumerate(rows))
        frame = self.work.spark.sql(f"SELECT * FROM VALUES {listed}").toDF(*self.types, _NUMBER)
        return frame.where(f"{_NUMBER} < {len(cells)}").drop(_NUMBER)

    def _broken(self, cells: Sequence[Cells]) -> list[set[str]]:
        rules = self.rules.rows
        if not rules:
            return [set() for _ in cells]
        verdicts = self._frame(cells).selectExpr(broken_rules(rules, [rule.name for rule in rules]))
        return [set(names) for (names,) in verdicts.collect()]

    def _mended(self, row: Cells, broken: set[str], settled: set[str], number: int) -> Cells:
        """Rule by rule, tries other values in the made-up columns. One that mends a rule then stays."""
        kept = set(settled)
        while mendable := [each for each in self.rules.rows if each.name in broken and set(each.columns) - kept]:
            rule = max(mendable, key=lambda each: len(kept & set(each.columns)))  # the one with the least room
            trials = list(islice(self._trials(row, rule, kept, number), _MOST_TRIALS))
            verdicts = self._broken(trials)
            _, _, best = min((rule.name in names, len(names), n) for n, names in enumerate(verdicts))
            broken, mended = verdicts[best], trials[best]
            kept |= {name for name in rule.columns if mended[name] != row[name]} or set(rule.columns)
            row = mended
        for rule in self.rules.rows:
            if rule.name in broken and rule.severity == "error" and not settled & set(rule.columns):
                raise ContractError(f"No values were found that meet {rule.name}. Give {', '.join(rule.columns)}.")
        return row

    def _trials(self, row: Cells, rule: RowRule, settled: set[str], number: int) -> Iterator[Cells]:
        free = [name for name in rule.columns if name not in settled]
        choices = [
            dict.fromkeys(
                [row[name], *self._implied(row, rule, name), *self._choices(name, number), *self._near(row, rule, name)]
            )
            for name in free
        ]
        # Keys vary last, so that they stay apart if they can.
        order = sorted(zip(free, choices, strict=True), key=lambda pair: pair[0] not in self._keyed)
        for values in product(*(each for _, each in order)):
            yield row | dict(zip((name for name, _ in order), values, strict=True))

    def _near(self, row: Cells, rule: RowRule, column: str) -> Iterator[str]:
        """The values of the rule's other columns, and their neighbours."""
        type_ = self.types[column]
        kin, step = (MOMENTS, "INTERVAL 1 DAY") if type_.family in MOMENTS else (("number",), "1")
        for other in rule.columns:
            if other != column and type_.family in kin and self.types[other].family in kin:
                for sql in (row[other], f"try_add({row[other]}, {step})", f"try_subtract({row[other]}, {step})"):
                    yield f"TRY_CAST({sql} AS {cast_type(type_)})"

    def _implied(self, row: Cells, rule: RowRule, column: str) -> list[str]:
        """What the rule compares the column with, as in total = price * qty."""
        sides = re.split(r"(?<![<>!=])(?:<=>|[<>=]?=)(?!=)", rule.meaning)
        others = [side for side in sides if side.strip(" `").lower() != column.lower()]
        type_, zone = self.types[column], self.contract.timezone
        if (len(sides), len(others)) == (2, 1) and isinstance(type_, Scalar):
            with suppress(ValueError, *SPARK_ERRORS), self.work.settings({"spark.sql.session.timeZone": zone}):
                ((text,),) = (
                    self._frame([row]).selectExpr(f"CAST(({others[0]}) AS STRING) AS {identifier(column)}").collect()
                )
                return [self._sql(text, column)]
        return []
