"""Translates Java regular expressions for Python's `re`."""

import re
import warnings
from functools import lru_cache

from enforcer.rules.patterns import java_pattern

# Only the ASCII subset of each Unicode class, which is enough to generate matching strings.
_NAMED_CLASSES = {
    **dict.fromkeys(["alpha", "alphabetic", "l", "letter", "latin"], "a-zA-Z"),
    **dict.fromkeys(["lower", "lowercase", "ll"], "a-z"),
    **dict.fromkeys(["upper", "uppercase", "lu"], "A-Z"),
    **dict.fromkeys(["digit", "n", "nd"], "0-9"),
    **dict.fromkeys(["z", "zs"], " "),
    "alnum": "a-zA-Z0-9",
    "ascii": r"\x00-\x7f",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "graph": "!-~",
    "m": r"\u0300-\u036f",
    "p": r"!-#%-*,-/:;?@\[-\]_{}",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "xdigit": "0-9a-fA-F",
}
_ESCAPE = r"(?>\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\[pP]\w|\\k<\w+>|\\.)"  # atomic, as the alternatives overlap
_CLASS = rf"\[\^?\]?(?:{_ESCAPE}|\[(?:{_ESCAPE}|[^\\\[\]])*\]|[^\\\[\]])*\]"
_TOKEN = re.compile(rf"{_ESCAPE}|{_CLASS}|\(\?<(?=\w)|\(\?i\)", re.DOTALL)
_CLASS_MEMBER = re.compile(rf"{_ESCAPE}|\[[^\]]*\]", re.DOTALL)


@lru_cache(maxsize=1024)
def python_regex(pattern: str) -> re.Pattern[str] | None:
    """Compile the Java `pattern`, or return None if it has no Python equivalent."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return re.compile(_TOKEN.sub(_translate_token, java_pattern(pattern)), re.ASCII)
    except re.error, KeyError, ValueError, OverflowError, RecursionError:
        return None


def _translate_token(match: re.Match[str]) -> str:
    token = match[0]
    if token[0] == "[":
        parts = [part if part[:1] == "[" else f"[{part}]" for part in token[1:-1].split("&&")]
        *intersected, last = map(_translate_class, parts if len(parts) > 1 else [token])
        return f"(?:{''.join(f'(?={char_class})' for char_class in intersected)}{last})"
    if token[:2] in (r"\p", r"\P", r"\h"):
        negation = "^" if token[1] == "P" else ""
        return f"[{negation}{_translate_escape(token[:2].lower() + token[2:])}]"
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if token == "(?i)":
        # Python accepts this flag only at the start. Dropping it elsewhere matches fewer strings.
        return token if match.start() == 0 else ""
    return {r"\Z": r"(?=\n?\z)", "(?<": "(?P<"}.get(token) or _translate_escape(token)


def _translate_class(text: str) -> str:
    def translate_member(match: re.Match[str]) -> str:
        if match[0].startswith("[^"):
            raise ValueError("A union with a negated character class is not supported.")
        return _translate_class(match[0])[1:-1] if match[0][0] == "[" else _translate_escape(match[0])

    return f"[{_CLASS_MEMBER.sub(translate_member, text[1:-1])}]"


def _translate_escape(token: str) -> str:
    if token.startswith(r"\Q"):
        return re.escape(token[2:].removesuffix(r"\E"))
    if token.startswith(r"\p"):
        return _NAMED_CLASSES[token[2:].strip("{}").lower().removeprefix("is")]
    if token.startswith(r"\x{"):
        return re.escape(chr(int(token[3:-1], 16)))
    return r" \t" if token == r"\h" else token
