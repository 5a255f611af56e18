"""Notices a type that was written without its size, which the type that is read no longer shows."""

import re

# What follows tells a type from a struct's field of the same name.
_END = r"\s*(?:$|[>,)]|\[\s*\])"
_DECIMAL = rf"(?i)\b(?:decimal|dec|numeric|number|bignumeric|bigdecimal){_END}"
_VARCHAR = rf"(?i)\b(?:n?varchar2?|char(?:acter)?\s+varying){_END}"


def unsized(written: str | None, *, lengths: bool = False) -> tuple[str, ...]:
    """Those of "decimal" and, if `lengths` count, "varchar" that the text holds without a size."""
    patterns = {"decimal": _DECIMAL, "varchar": _VARCHAR} if lengths else {"decimal": _DECIMAL}
    return tuple(name for name, pattern in patterns.items() if re.search(pattern, written or ""))
