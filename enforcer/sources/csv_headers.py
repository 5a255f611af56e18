"""Finds a CSV file's header and separator among its first lines, by the columns that they yield."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from enforcer.contract.model import Contract
from enforcer.errors import SourceError
from enforcer.rules.terms import MOMENTS
from enforcer.sources.options import ReadOptions
from enforcer.sources.spellings import Spelling
from enforcer.sources.survey import file_name

HEADER_WITHIN_LINES = 25
_DELIMITERS = (",", ";", "\t", "|")


@dataclass(frozen=True)
class Header:
    """Files with equal ones are read together."""

    delimiter: str
    cells: tuple[str, ...]  # as written, but trimmed
    names: tuple[str, ...]  # the contract's, where they are found in it
    is_spaced: bool  # a space follows every separator
    quotes_all: bool  # so that "" is its only way to leave a value out
    has_title: bool
    spelling: Spelling


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


@dataclass(frozen=True)
class HeaderFinder:
    contract: Contract
    options: ReadOptions

    @cached_property
    def _by_loose_name(self) -> dict[str, str | None]:
        """None where two columns differ only so."""
        found: dict[str, str | None] = {}
        for name, _ in self.contract.row_type.fields:
            found[_loose(name)] = None if _loose(name) in found else name
        return found

    def _names(self, cells: Sequence[str]) -> tuple[str, ...]:
        """A cell such as "Order ID" stands for order_id, unless the file has that too."""
        names = [self.options.renamed(cell) for cell in cells]
        taken = {name.lower() for name in names}
        near = (self._by_loose_name.get(_loose(name)) for name in names)
        return tuple(
            other if other and other.lower() not in taken else name for name, other in zip(names, near, strict=True)
        )

    def _known(self, cells: Sequence[str]) -> int:
        return sum(self.contract.row_type.find(name) is not None for name in self._names(cells))

    def _candidates(self, lines: Sequence[str]) -> list[tuple[int, str, list[str]]]:
        """Each line is parsed alone, as a title may leave a quote open."""
        delimiters = [self.options.delimiter] if self.options.delimiter else _DELIMITERS
        found = []
        for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
            found += [(number, delimiter, next(iter(_records([line], delimiter)), [])) for delimiter in delimiters]
            if any(len(cells) > 1 and self._known(cells) == len(cells) for _, _, cells in found[-len(delimiters) :]):
                break
        return found

    def find(self, file: str, lines: Sequence[str]) -> Header:
        name, contract = file_name(file), self.contract
        lines = [line.replace("\0", "\ufffd") for line in lines]
        candidates = self._candidates(lines)
        takes_any = contract.extra_columns == "keep"

        def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
            number, _, cells = candidate
            return self._known(cells), takes_any and sum(map(bool, cells)) > 1, -number, takes_any * len(cells)

        number, delimiter, cells = max(candidates, key=merit)
        if "\ufffd" in lines[number]:
            raise SourceError(
                f"{name} is not {self.options.encoding or 'UTF-8'} text. Name its encoding with the option encoding."
            )
        if not self._known(cells) and (contract.fields or not takes_any):
            # No line is quoted: it may be data.
            raise SourceError(
                f"None of the first {HEADER_WITHIN_LINES} lines of {name} names a column of {contract.name}. "
                "A file needs a header. For other names give the option rename, and for an unusual separator "
                "the option delimiter."
            )
        names = self._hide_possible_values(self._names(cells), name) if contract.pii_columns else self._names(cells)
        named = [column.lower() for column in names if column]
        if len(set(named)) < len(named):
            raise SourceError(f'The header of {name} has the column "{max(named, key=named.count)}" twice.')
        if any(self._is_data(record, names) for record in _records(lines[:number], delimiter)):
            raise SourceError(f"{name} has what looks like a row of data above its header. Move it below.")
        line = lines[number]
        is_spaced = 0 < line.count(delimiter) == line.count(delimiter + " ")
        quoted = re.compile(rf'"[^"]*(?:(?:""|"{re.escape(delimiter)}")[^"]*)*"\s*')
        quotes_all = len(cells) > 1 and all(map(quoted.fullmatch, lines[number:]))
        spelling = self._spelling(names, _records(lines[number + 1 :], delimiter))
        return Header(delimiter, tuple(cells), names, is_spaced, quotes_all, number > 0, spelling)

    def _hide_possible_values(self, names: tuple[str, ...], file: str) -> tuple[str, ...]:
        """A data row is taken for the header if one value is a column's name. Its other values must not be shown."""
        columns = [column.lower() for column, _ in self.contract.row_type.fields]
        unknown = [name for name in names if name and not get_close_matches(name.lower(), columns, n=1, cutoff=0.8)]
        if 2 * len(unknown) < len(names):
            return names
        if not all(re.fullmatch(r"[^\W\d][\w ()#%/-]*", name) for name in unknown):
            raise SourceError(
                f"The first line of {file} that names a column looks like a row of data. A file needs a header."
            )
        if self.contract.extra_columns == "keep":
            return names
        return tuple(f"field {index}" if name in unknown else name for index, name in enumerate(names, 1))

    def _is_data(self, record: Sequence[str], names: Sequence[str]) -> bool:
        types = (self.contract.row_type.find(name) for name in names)
        typed = [
            cell
            for cell, found in zip(record, types, strict=False)
            if found and found[1].family in ("number", *MOMENTS)
        ]
        is_full = len(record) == len(names) and 2 * sum(map(bool, record)) > len(record)
        return is_full and any(typed) and all(re.fullmatch(r"[\d.,:/ TZ+-]*", cell) for cell in typed)

    def _spelling(self, names: Sequence[str], records: Sequence[Sequence[str]]) -> Spelling:
        rows = [record for record in records if len(record) == len(names)]
        columns = {
            name: (found[1], [row[place] for row in rows if row[place] not in ("", self.options.null_value)])
            for place, name in enumerate(names)
            if (found := self.contract.row_type.find(name)) and found[1].family in ("number", *MOMENTS)
        }
        return Spelling.of(self.options, columns)


def _records(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """As far as they can be parsed. Spark judges the rest."""
    records = []
    try:
        for record in csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "):
            records.append([cell.strip() for cell in record])
    except csv.Error:
        pass
    return records
