"""Tokenizes Java regular expressions, and determines whether one can match an empty substring."""

import re
from dataclasses import dataclass

from enforcer.rules.patterns import java_pattern

QUANTIFIER = re.compile(r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})[?+]?")
FLAG_GROUP = re.compile(r"\(\?([a-zA-Z]*)(?:-([a-zA-Z]*))?([:)])")
_QUOTATION = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_ESCAPE = (
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}"
    r"|\\[pPxN]\{[^}]*\}|\\b\{g\}|\\[pPc].|\\0(?:[0-3][0-7]{2}|[0-7]{1,2})|\\[1-9][0-9]*|\\k<\w+>|\\."
)
CLASS_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?|&&|.", re.DOTALL)
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[\^?\]?|{FLAG_GROUP.pattern}|\(\?(?:<?[=!]|>|<\w+>)|{QUANTIFIER.pattern}|.", re.DOTALL
)

# Bit masks of the positions in a text at which a subexpression may match an empty substring.
_AT_END, _BEFORE_END = 1, 2
_ANY_POSITION = _AT_END | _BEFORE_END


def tokenize_pattern(pattern: str) -> list[str]:
    r"""Splits a valid `pattern`. A character class is one token, and `\Q...\E` yields one token per character."""
    pattern = _QUOTATION.sub(lambda match: match[0] if match[1] is None else _quote_text(match[1]), pattern)
    tokens: list[str] = []
    index = class_depth = 0
    while match := (CLASS_TOKEN if class_depth else _TOKEN).match(pattern, index):
        token, index = match[0], match.end()
        if class_depth:
            tokens[-1] += token
        else:
            tokens.append(token)
        class_depth += (token[0] == "[") - (token == "]" and class_depth > 0)
    return tokens


def _quote_text(text: str) -> str:
    return re.sub(r"^[0-9]|[!-/:-@\[-^`{-~]", lambda match: rf"\x{ord(match[0]):02X}", text)


@dataclass
class _Group:
    """The masks of an open group: its finished alternatives, its current sequence, and that sequence's last term."""

    opening: str
    alternatives: int = 0
    sequence: int = _ANY_POSITION
    last_term: int = _ANY_POSITION

    def append_term(self, mask: int) -> None:
        self.sequence, self.last_term = self.sequence & self.last_term, mask

    def compute_mask(self) -> int:
        return self.alternatives | (self.sequence & self.last_term)


def can_match_empty(pattern: str) -> bool:
    """False if every match of `pattern` is proved to hold a character, or if `pattern` is invalid."""
    try:
        tokens = tokenize_pattern(java_pattern(pattern))
    except ValueError:
        return False
    stack = [_Group("")]
    for token in tokens:
        group, flags = stack[-1], FLAG_GROUP.fullmatch(token)
        if flags and "x" in flags[1]:  # whitespace and comments would count as characters
            return True
        if flags and flags[3] == ")":
            continue
        if token[0] == "(":
            stack.append(_Group(token))
        elif token == ")" and len(stack) > 1:
            mask = stack.pop().compute_mask()
            if group.opening == "(?=":
                mask |= _BEFORE_END
            stack[-1].append_term(_ANY_POSITION if group.opening in ("(?!", "(?<=", "(?<!") else mask)
        elif token == "|":
            stack[-1] = _Group(group.opening, group.compute_mask())
        elif QUANTIFIER.fullmatch(token):
            if re.match(r"[*?]|\{0+[,}]", token):
                group.last_term = _ANY_POSITION
        elif token == r"\z":
            group.append_term(_AT_END)
        else:
            group.append_term(_ANY_POSITION if re.match(r"[$^]|\\[AbBGZk1-9]", token) else 0)
    return bool(stack[0].compute_mask())
