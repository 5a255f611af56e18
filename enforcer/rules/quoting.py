"""Puts names, text and types into SQL so that they stay what they are."""

import re
from collections.abc import Callable, Iterable

from enforcer.contract.paths import Path
from enforcer.contract.types import DataType, backticked, spell, without_lengths

identifier = backticked

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)*`|\w+|\S""", re.DOTALL)
# Spark substitutes `${...}` even inside literals, and tools split scripts at semicolons and line ends.
_ESCAPED_BY_NUMBER = re.compile(r"[\x00-\x1f\x7f;]|\$(?=\{)")


def literal(text: str) -> str:
    """A string literal. Quotes take a backslash, since ALTER TABLE reads 'it''s' as two literals."""
    text = text.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + _ESCAPED_BY_NUMBER.sub(lambda match: f"\\u{ord(match[0]):04X}", text) + "'"


def accessor(path: Path) -> str:
    """A column, or a field inside structs."""
    return ".".join(identifier(str(step)) for step in path)


def column_type(type_: DataType) -> str:
    return spell(type_, identifier, str.upper)


def cast_type(type_: DataType) -> str:
    """A type for CAST. A bare TIMESTAMP would follow the session's `spark.sql.timestampType`."""
    return spell(without_lengths(type_), identifier, lambda word: (word + "_ltz" * (word == "timestamp")).upper())


def any_of(conditions: Iterable[str]) -> str:
    return " OR ".join(f"({condition})" for condition in conditions) or "false"


def all_of(conditions: Iterable[str]) -> str:
    return " AND ".join(f"({condition})" for condition in conditions) or "true"


def tokens(sql: str) -> list[str]:
    """SQL without its spacing, which Delta changes when it stores a constraint."""
    return _TOKEN.findall(sql)


def names_read(sql: str) -> list[str]:
    """Lower-cased, every word that may name a column."""
    return [word.strip("`").replace("``", "`").lower() for word in tokens(sql)]


def replace_call(sql: str, call: str, value: str) -> str:
    """Replaces a call such as `now()`, except inside quotes."""
    return re.sub(f"{re.escape(call)}|{_TOKEN.pattern}", lambda found: value if found[0] == call else found[0], sql)


def replace_placeholders(sql: str, value: Callable[[str], str]) -> str:
    """Replaces each `{name}`, except inside quotes and comments."""
    pattern = rf"(?<!\$)\{{\s*(\w[\w.-]*)\s*\}}|--[^\n]*|/\*.*?\*/|{_TOKEN.pattern}"
    return re.sub(pattern, lambda found: value(found[1]) if found[1] else found[0], sql, flags=re.DOTALL)


def placeholders(sql: str) -> list[str]:
    names: list[str] = []
    replace_placeholders(sql, lambda name: names.append(name) or name)  # type: ignore[func-returns-value]
    return list(dict.fromkeys(names))


def name_fault(name: str) -> str | None:
    """Why this cannot name a column, if it cannot."""
    # Delta pastes the names that a CHECK uses into Java source, unescaped.
    if re.search(r'["\\\x00-\x1f\x7f]|\$\{', name):
        return 'a name cannot hold a double quote, a backslash, a control character or "${".'
    if name.lower().startswith("_enforcer") or name.lower() == "_metadata":
        return 'the name "_metadata" and names that begin with "_enforcer" are reserved.'
    return None
