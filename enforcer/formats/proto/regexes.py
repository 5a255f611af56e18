"""Translates RE2 regular expressions, which protovalidate uses, to equivalent Java ones."""

import re
from typing import Any

import re2  # type: ignore[import-untyped]

_ESCAPE = r"\\[pP](?:\{[^}]*\}|.)|\\x\{[^}]*\}|\\x..|\\[0-7]{1,3}|\\."
_POSIX = r"\[:\^?[a-z]+:\]"
_TOKEN = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?\]?(?:{_POSIX}|\\.|[^\]])*\]|\(\?P?<\w+>|\(\?[imsU-]*[:)]|\{{\d+,?\d*\}}|.", re.S
)
_CLASS_TOKEN = re.compile(rf"{_POSIX}|{_ESCAPE}|.", re.S)
_WORD = "[0-9A-Za-z_]"
_JAVA_ESCAPES = {
    # In Java, \s includes the vertical tab, \v is a character class, and \b recognizes non-ASCII letters.
    r"\s": r"[\t\n\f\r ]",
    r"\S": r"[^\t\n\f\r ]",
    r"\v": r"\x0B",
    r"\b": f"(?:(?<!{_WORD})(?={_WORD})|(?<={_WORD})(?!{_WORD}))",
    r"\B": f"(?:(?<!{_WORD})(?!{_WORD})|(?<={_WORD})(?={_WORD}))",
}
_MULTILINE_ANCHORS = {"^": r"(?<![^\n])", "$": r"(?![^\n])"}
_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7F",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1F\x7F",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`\{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}


def _compile_re2(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        if isinstance(reason, bytes):
            reason = reason.decode(errors="replace")
        raise ValueError(f"the pattern is not valid RE2: {reason}.") from None


def matches_empty_string(pattern: str) -> bool:
    return _compile_re2(pattern).search("") is not None


def translate_to_java(pattern: str) -> str:
    """Return the Java equivalent of `pattern`. Raise ValueError if it is not valid RE2 or has no equivalent."""
    _compile_re2(pattern)
    flag_stack: list[set[str]] = [set()]  # the active flags of each open group
    java_tokens = []
    for token in _TOKEN.findall(pattern):
        if token[0] == "(":
            java_tokens.append(_translate_group_start(token, flag_stack))
        elif token == ")":
            flag_stack.pop()
            java_tokens.append(token)
        else:
            java_tokens.append(_translate_token(token, flag_stack[-1]))
    return "".join(java_tokens)


def _translate_group_start(token: str, flag_stack: list[set[str]]) -> str:
    """Translate an opening parenthesis or inline flags such as `(?i)`, and update `flag_stack`."""
    enabled_flags = disabled_flags = ""
    if token[-1] in ":)":
        enabled_flags, _, disabled_flags = token[2:-1].partition("-")
    active_flags = (flag_stack[-1] | set(enabled_flags)) - set(disabled_flags)
    case_flags = ""
    if "i" in disabled_flags:
        case_flags = "-iu"
    elif "i" in enabled_flags:
        case_flags = "iu"
    if token[-1] == ")":  # inline flags apply to the enclosing group
        flag_stack[-1] = active_flags
        return f"(?{case_flags})" if case_flags else ""
    flag_stack.append(active_flags)
    return token if token == "(" else f"(?{case_flags}:"


def _translate_token(token: str, flags: set[str]) -> str:
    if token == ".":
        return r"[\s\S]" if "s" in flags else r"[^\n]"
    if token in _MULTILINE_ANCHORS and "m" in flags:
        return _MULTILINE_ANCHORS[token]
    if token[0] == "[":
        opening = "[^" if token[1] == "^" else "["
        class_tokens = _CLASS_TOKEN.findall(token[len(opening) : -1])
        return opening + "".join(map(_translate_class_token, class_tokens)) + "]"
    if token.startswith(r"\Q"):
        return re.escape(token[2:].removesuffix(r"\E"))
    if token in "{}]":
        return "\\" + token
    return _translate_escape(token)


def _translate_class_token(token: str) -> str:
    if token.startswith("[:"):
        characters = _POSIX_CLASSES[token.strip("[:^]")]
        return f"[^{characters}]" if "^" in token else characters
    if token == r"\s":
        return _JAVA_ESCAPES[token][1:-1]
    if token in "[]&^{":
        return "\\" + token
    return _translate_escape(token)


def _translate_escape(token: str) -> str:
    if token == r"\C":
        raise ValueError(r"\C matches a byte, and Spark matches characters.")
    if re.fullmatch(r"\\[0-7]+", token):
        return rf"\x{{{int(token[1:], 8):X}}}"
    if token[:2] in (r"\p", r"\P"):
        return _translate_unicode_class(token)
    return _JAVA_ESCAPES.get(token, token)


def _translate_unicode_class(token: str) -> str:
    name = token[2:].strip("{^}")
    if name == "Any":
        name = "all"
    elif not re.fullmatch("[CLMNPSZ][a-z]?", name):  # a script, not a general category
        name = f"Is{name}"
    is_negated = (token[1] == "P") != ("^" in token)
    escape = r"\P" if is_negated else r"\p"
    return f"{escape}{{{name}}}"
