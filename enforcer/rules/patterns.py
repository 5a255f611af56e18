"""Regular expressions, in Java's syntax, and the named formats built on them."""

import re
import warnings
from collections.abc import Iterator
from itertools import groupby

from enforcer.rules.quoting import literal

_MAX_STACK_FRAMES = 6000  # about half of what the JVM's default stack of 1 MB takes

_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_HEX = "[0-9A-Fa-f]"


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    tails = [f"(?:{group}:){{{count}}}{last_two}" for count in range(5, -1, -1)] + [group, ""]
    heads = [""] + [f"(?:(?:{group}:){{0,{most}}}{group})?" for most in range(7)]
    shortened = [f"{head}::{tail}" for head, tail in zip(heads, tails, strict=True)]
    return "|".join([f"(?:{group}:){{6}}{last_two}", *shortened])


# Repeated groups are bounded or possessive: Java recurses for each repeat, and long text would overflow it.
FORMATS = {
    "email": rf"^(?=.{{1,254}}$)[A-Za-z0-9.!#$%&'*+/=?^_`{{|}}~-]+@{_LABEL}(?:\.{_LABEL})*$",
    "hostname": rf"^(?=.{{1,254}}$){_LABEL}(?:\.{_LABEL})*\.?$",
    "ipv4": f"^{_IPV4}$",
    "ipv6": f"^(?:{_ipv6()})$",
    "uri": rf"^(?!.*%(?!{_HEX}{{2}}))[A-Za-z][A-Za-z0-9+.-]*:[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=%-]*$",
    "uuid": f"^{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}$",
}

_PIECE = re.compile(r"\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\k<\w+>|\\.|\[\^?\]?|\(\?[a-zA-Z-]+[:)]|.", re.DOTALL)


def java_pattern(pattern: str) -> str:
    """The pattern with `$` as the very end of the text; Java's also matches before a last line break.

    Raises ValueError if it is no regular expression.
    """
    if "(?P" in pattern.replace("\\(", ""):
        raise ValueError('Java writes a named group as "(?<name>...)".')
    pieces, outline = [], []
    open_classes = 0
    multiline = [False]  # for each open group
    for piece in _PIECE.findall(pattern):
        inside = open_classes > 0
        if piece[0] == "[":
            open_classes += 1
        elif piece == "]" and inside:
            open_classes -= 1
        elif piece[0] == "(" and not inside:
            enabled, _, disabled = piece.partition("-")
            is_multiline = (multiline[-1] or "m" in enabled) and "m" not in disabled
            multiline[-1:] = [is_multiline] if piece[-1] == ")" else [multiline[-1], is_multiline]
        elif piece == ")" and not inside and len(multiline) > 1:
            multiline.pop()
        pieces.append(r"\z" if piece == "$" and not inside and not multiline[-1] else piece)
        if not inside:
            outline.append(_outline(piece))
    if open_classes:
        raise ValueError('a "[" is never closed.')
    _check_outline("".join(outline))
    return "".join(pieces)


def _outline(piece: str) -> str:
    """Stands in for syntax where Java and Python differ. Spark judges that before a CHECK is installed."""
    if piece.startswith("(?"):
        return "(?:" if piece[-1] == ":" else ""
    return "x" if piece[0] == "[" or (piece[0] == "\\" and len(piece) > 1) else piece


def _check_outline(outline: str) -> None:
    outline = re.sub(r"\(\?(?:<\w+>|<[=!]|>)", "(?:", re.sub(r"(?<=[*+?}])\+", "", outline))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(outline)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{getattr(error, 'msg', 'it is too large')}.") from None


def build_overflow_condition(text_sql: str, pattern: str) -> str | None:
    """Return SQL that is true where matching `pattern` could overflow the JVM's stack; None if it never can.

    Java recurses for each repetition of a group that has alternatives or a quantifier inside. A StackOverflowError
    ends the executor, and in local mode the SparkContext.
    """
    groups = _find_recursive_groups(pattern)
    if not groups:
        return None
    frame_count = sum(_count_stack_frames(group) for group in groups)
    limit = max(_MAX_STACK_FRAMES // frame_count, 1)
    is_long = f"length({text_sql}) > {limit}"
    has_context = any(re.search(r"\\[1-9k]|\(\?<", group) or _find_recursive_groups(group) for group in groups)
    if has_context:  # back-references, look-behind or nested repetition, which a group alone does not show
        return is_long
    flags = "".join(re.findall(r"\(\?[a-zA-Z]+\)", pattern))
    # A possessive quantifier counts the repetitions without recursion.
    probe = flags + "|".join(f"{group}{{{limit + 1}}}+" for group in groups)
    return f"({is_long} AND {text_sql} RLIKE {literal(probe)})"


def _mask_classes(pattern: str) -> Iterator[str]:
    """Yield the tokens of `pattern`, with each character class as one."""
    depth, character_class = 0, ""
    for token in _PIECE.findall(pattern):
        if token[0] == "[" or depth:
            depth += (token[0] == "[") - (token == "]")
            character_class += token
            if not depth:
                yield character_class
                character_class = ""
        else:
            yield token


def _find_recursive_groups(pattern: str) -> list[str]:
    tokens, starts, groups = list(_mask_classes(pattern)), [], []
    for index, token in enumerate(tokens):
        if token[0] == "(" and token[-1] != ")":
            starts.append(index)
        elif token == ")" and starts:
            body = tokens[starts.pop() : index + 1]
            quantifier = re.match(r"([*+]|\{\d+,(?:\d{3,})?\})(\+?)", "".join(tokens[index + 1 : index + 24]))
            has_branches = bool({"|", "*", "+", "?", ","}.intersection(body[1:]))
            if quantifier and not quantifier[2] and has_branches:
                groups.append("".join(body))
    return groups


def _count_stack_frames(group: str) -> int:
    """Estimate the frames of one repetition: one for each token of the longest alternative, and the group's own."""
    tokens = list(_mask_classes(group))[1:-1]
    if any(token[0] == "(" for token in tokens):
        return 5 + len(tokens)
    return 5 + max(len(list(run)) for _, run in groupby(tokens, key="|".__eq__))
