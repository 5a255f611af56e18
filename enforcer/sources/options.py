"""How to read files, where they do not tell it themselves."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from enforcer.config import SOURCE_OPTIONS
from enforcer.errors import SourceError, suggest

Options = Mapping[str, str | Mapping[str, str]]
_STRFTIME = {"Y": "yyyy", "y": "yy", "m": "MM", "d": "dd", "b": "MMM", "B": "MMMM", "H": "HH", "I": "hh"}
_STRFTIME |= {"M": "mm", "S": "ss", "f": "SSSSSS", "p": "a", "z": "XX"}
_STRFTIME |= {"F": "yyyy-MM-dd", "T": "HH:mm:ss", "R": "HH:mm", "e": "d", "%": "%"}
_MINUTES = r"[Hh]\W*m+"


@dataclass(frozen=True)
class ReadOptions:
    format: str = ""
    delimiter: str | None = None
    encoding: str | None = None  # as Java names it
    null_value: str | None = None
    date_format: str | None = None  # as Spark writes it
    timestamp_format: str | None = None
    decimal_mark: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)  # by the file's name, lower-cased

    @classmethod
    def parse(cls, given: Options) -> ReadOptions:
        for key, value in given.items():
            if key not in SOURCE_OPTIONS:
                raise SourceError(f'"{key}" is not an option.{suggest(key, SOURCE_OPTIONS)}')
            if not isinstance(value, str) and not (key == "rename" and isinstance(value, Mapping)):
                raise SourceError(f"The option {key} takes text, not a {type(value).__name__}.")
        texts = {key: value for key, value in given.items() if isinstance(value, str)}
        delimiter = texts.get("delimiter", "").replace("\\t", "\t") or None
        if delimiter and (len(delimiter) > 1 or delimiter in '"\r\n'):
            raise SourceError(f"The delimiter is one character, other than a quote or line end, and not {delimiter!r}.")
        if texts.get("decimal_mark", ".") not in (".", ","):
            raise SourceError(f'The decimal_mark is "." or ",", and not "{texts["decimal_mark"]}".')
        return cls(
            texts.get("format", "").lower(),
            delimiter,
            _charset(texts["encoding"]) if "encoding" in texts else None,
            texts.get("null_value"),
            _pattern(texts.get("date_format"), "date_format"),
            _pattern(texts.get("timestamp_format"), "timestamp_format"),
            texts.get("decimal_mark"),
            _renames(given.get("rename", {})),
        )

    def renamed(self, name: str) -> str:
        return self.rename.get(name.lower(), name)

    @property
    def is_utf8(self) -> bool:
        return self.encoding in (None, "utf-8")


def _charset(name: str) -> str:
    try:
        known = codecs.lookup(name).name
    except LookupError:
        raise SourceError(f'"{name}" is not an encoding. Write one such as windows-1252 or UTF-16.') from None
    return re.sub(r"-sig$|-(?=[lb]e$)", "", known).replace("mac-roman", "MacRoman")


def _pattern(text: str | None, option: str) -> str | None:
    """Takes strftime's spelling too, and DD/MM/YYYY, which to Spark would mean days of a year of weeks."""
    if text is None:
        return None
    pattern = text.replace("YY", "yy").replace("DD", "dd")
    if "%" in text:
        if unknown := set(re.findall("%-?(.)", text)) - _STRFTIME.keys():
            known = " ".join(f"%{code}" for code in _STRFTIME)
            raise SourceError(f'The {option} "{text}" cannot be used: %{min(unknown)} is not one of {known}.')
        pattern = re.sub("%-?(.)|([A-Za-z]+)", lambda m: _STRFTIME[m[1]] if m[1] else f"'{m[2]}'", text)
    if "M" not in pattern:
        pattern = re.sub(f"({_MINUTES})|mm", lambda found: found[1] or "MM", pattern)
    letters = re.sub("'[^']*'", "", pattern)
    # In the other letter case, a month is a minute and a second is a fraction of one.
    is_confused = re.search("[Hh][:.]?M", letters) or set("mS") & set(re.sub(rf"{_MINUTES}|s\W?S+", "", letters))
    has_one_date = set("yMd") <= set(letters) and len(re.findall("M+", letters)) == 1
    if is_confused or not has_one_date or ("h" in letters) != ("a" in letters):
        raise SourceError(
            f'The {option} "{text}" cannot be used. It needs a year, one month and a day, as in dd/MM/yyyy; '
            "a time is HH:mm:ss, or hh:mm:ss a."
        )
    # Between separators, 3/4/2031 is as good as 03/04/2031.
    return re.sub(r"(?<![A-Za-z])([dMHh])\1(?![A-Za-z])", r"\1", pattern)


def _renames(given: str | Mapping[str, str]) -> dict[str, str]:
    pairs = [pair.rpartition(":")[::2] for pair in given.split(",")] if isinstance(given, str) else given.items()
    renames = {str(old).strip().lower(): str(new).strip() for old, new in pairs}
    if not all(renames) or not all(renames.values()):
        raise SourceError('Write rename as "Name in file:column,Another:other", or as a mapping.')
    return renames
