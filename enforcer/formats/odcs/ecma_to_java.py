r"""Translate the ECMA-262 regular expressions of ODCS and DCS to Java's syntax.

A pattern is read as with the `u` flag. Syntax that this flag rejects keeps its Java meaning if it has one, such as
`(?i)` and `\z`, and otherwise follows Annex B of ECMA-262.

Tables store the SQL of their rules, so a token is rewritten only if Java would read it differently. The exception is
`.`, which stays although Java's does not match U+0085. The compiler rewrites `$`.
"""

import re
from collections import Counter
from dataclasses import dataclass

from enforcer.formats.java_regex import FLAG_GROUP, QUANTIFIER
from enforcer.formats.odcs.unicode_properties import translate_property_to_java

# Both are contents of a character class. Neither ends in a single character, so a following "-" starts no range.
WHITESPACE = r"\xA0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000\uFEFF\s"
NON_WHITESPACE = (
    r"\x00-\x08\x0E-\x1F!-\x9F\xA1-\u167F\u1681-\u1FFF\u200B-\u2027\u202A-\u202E\u2030-\u205E\u2060-\u2FFF"
    r"\u3001-\uFEFE\uFF00-\x{10FFFF}"
)
TRANSLATIONS = {
    r"\s": f"[{WHITESPACE}]",
    r"\S": f"[^{WHITESPACE}]",
    # Java's \b counts combining marks as word characters, and before Java 19 all letters.
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
}
_MULTILINE_ANCHORS = {"^": r"(?<![^\n\r\u2028\u2029])", "$": r"(?![^\n\r\u2028\u2029])"}
_ESCAPE = (
    r"\\Q.*?(?:\\E|\Z)|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}"
    r"|\\[ux]\{[0-9a-fA-F]+\}|\\[pPN]\{[^}]*\}|\\[pP][CLMNPSZ]|\\c[A-Za-z]"
)
_OCTAL = r"[0-3][0-7]{0,2}|[4-7][0-7]?"
_CLASS_TOKEN = re.compile(rf"{_ESCAPE}|\\c[0-9_]|\\(?:{_OCTAL})|\\[^c]|.", re.DOTALL)
_CLASS_ESCAPE = re.compile(r"\\(?:[dDsSwWhHV]|[pP].+)")
_MEMBER = r"(?:\\.|[^\[\]\\])"
_JAVA_INTERSECTION = re.compile(rf"\[(?:(?!&&\[){_MEMBER})*+&&\[{_MEMBER}++\](?:{_MEMBER}|\[{_MEMBER}++\])*+\]")
_TOKEN = re.compile(
    rf"{_ESCAPE}|\\[0-9]+|\\k<[\w$]+>|\\.|{_JAVA_INTERSECTION.pattern}|\[(?:\\.|[^\]\\])*+\]"
    rf"|{FLAG_GROUP.pattern}|\(\?(?:<?[=!]|>|<[\w$]+>)|{QUANTIFIER.pattern}|.",
    re.DOTALL,
)


def translate_to_java(pattern: str) -> str:
    """Translate `pattern`, or raise ValueError if Java has no equivalent. The compiler reports syntax errors."""
    tokens = [match[0] for match in _TOKEN.finditer(pattern.rstrip("\n"))]  # a YAML block scalar ends in a newline
    groups, scopes = _parse_groups(tokens)
    capture_tokens = _translate_captures(tokens, groups, scopes)
    has_non_ascii = not pattern.isascii() or bool(re.search(r"\\(?:[upP]|x[89a-fA-F])", pattern))
    output = []
    for index, token in enumerate(tokens):
        if index in capture_tokens:
            token = capture_tokens[index]
        elif token in TRANSLATIONS:
            token = TRANSLATIONS[token]
        elif token[0] == "\\" and len(token) > 1:
            token = _translate_escape(token, in_class=False)
        elif token[0] == "[" and len(token) > 1:
            token = _translate_class(token)
        elif token == "{":
            token = r"\{"
        elif token in _MULTILINE_ANCHORS and _is_multiline(scopes[index]):
            token = _MULTILINE_ANCHORS[token]
        elif flags := re.fullmatch(r"\(\?([ims]*)(?:-([ims]*))?:", token):
            # Java folds the case of non-ASCII letters only with "u". `_MULTILINE_ANCHORS` replaces "m".
            enabled = flags[1].replace("m", "").replace("i", "iu" if has_non_ascii else "i")
            token = f"(?{enabled}{f'-{flags[2]}' if flags[2] else ''}:"
        output.append(token)
    return "".join(output)


def has_portable_backreferences(pattern: str) -> bool:
    """Return True if every backreference's target exists and always participates. May raise ValueError if not."""
    tokens = [match[0] for match in _TOKEN.finditer(pattern)]
    groups, scopes = _parse_groups(tokens)
    targets = _resolve_backreferences(tokens, groups)
    indexes = (index for index, token in enumerate(tokens) if re.match(r"\\[1-9k]", token))
    return all(index in targets and _find_participation(targets[index], index, scopes) for index in indexes)


@dataclass(eq=False)
class _Group:
    opening: str
    start_index: int
    end_index: int = -1
    quantifier: str = ""
    alternative_count: int = 1


type _Scope = dict[_Group, int]  # the groups around a token, outermost first, each with the token's alternative


def _parse_groups(tokens: list[str]) -> tuple[list[_Group], list[_Scope]]:
    """Return the capturing groups, and the scope of each token."""
    stack, groups, scopes = [_Group("", -1)], [], []
    for index, token in enumerate(tokens):
        if token[0] == "(" and token[-1] != ")":
            stack.append(_Group(token, index))
            if token == "(" or (token.startswith("(?<") and token[-1] == ">"):
                groups.append(stack[-1])
        elif token == ")" and len(stack) > 1:
            group, following = stack.pop(), "".join(tokens[index + 1 : index + 2])
            group.end_index, group.quantifier = index, following if QUANTIFIER.fullmatch(following) else ""
        elif token == "|":
            stack[-1].alternative_count += 1
        scopes.append({group: group.alternative_count for group in stack})
    return groups, scopes


def _is_multiline(scope: _Scope) -> bool:
    for group in reversed(scope):
        if (flags := FLAG_GROUP.fullmatch(group.opening)) and "m" in group.opening:
            return "m" in flags[1]
    return False


def _resolve_backreferences(tokens: list[str], groups: list[_Group]) -> dict[int, _Group]:
    """Return the target of each backreference that has one, by token index."""
    targets: dict[int, _Group] = {}
    for index, token in enumerate(tokens):
        if re.fullmatch(r"\\[1-9][0-9]{0,5}", token) and int(token[1:]) <= len(groups):
            targets[index] = groups[int(token[1:]) - 1]
        elif token.startswith(r"\k<") and (named := [group for group in groups if group.opening[2:] == token[2:]]):
            if len(named) > 1:
                raise ValueError(f"the backreference {token} refers to {len(named)} groups, and Java allows one.")
            targets[index] = named[0]
    return targets


def _translate_captures(tokens: list[str], groups: list[_Group], scopes: list[_Scope]) -> dict[int, str]:
    """Return replacements for capturing groups and backreferences, by token index.

    A backreference to a group that did not participate matches the empty string in ECMA-262, and fails in Java. Such a
    group gets an empty marker group, to which a backreference succeeds exactly if the group participated.
    """
    targets = _resolve_backreferences(tokens, groups)
    participation = {index: _find_participation(group, index, scopes) for index, group in targets.items()}
    marked = {targets[index] for index, participates in participation.items() if participates is None}
    name_counts = Counter(group.opening for group in groups)
    replacements, numbers, number = {}, {}, 1
    for group in groups:
        is_valid_name = re.fullmatch(r"\(\?<[A-Za-z][A-Za-z0-9]*>", group.opening) and name_counts[group.opening] == 1
        replacements[group.start_index] = (group.opening if is_valid_name else "(") + "()(?:" * (group in marked)
        if group in marked:
            # Java restores nested captures when it backtracks out of a repetition only if that contains an alternation.
            is_repeated = any(outer.quantifier[:1] not in ("", "?") for outer in scopes[group.start_index])
            replacements[group.end_index] = "|(?!)" * is_repeated + "))"
        numbers[group], number = number, number + 1 + (group in marked)
    for index, group in targets.items():
        if participation[index] is None:
            replacements[index] = rf"(?:\{numbers[group]}|(?!\{numbers[group] + 1}))"
        elif not participation[index]:
            replacements[index] = "(?:)"
        elif tokens[index][1] == "k" and replacements[group.start_index].startswith("(?<"):
            replacements[index] = tokens[index]
        else:
            precedes_digit = "".join(tokens[index + 1 : index + 2]).isdigit()
            replacements[index] = rf"(?:\{numbers[group]})" if precedes_digit else rf"\{numbers[group]}"
    return replacements


def _find_participation(target: _Group, index: int, scopes: list[_Scope]) -> bool | None:
    """Return whether `target` has captured before the backreference at `index`; None if that depends on the input."""
    target_scope, reference_scope = scopes[target.start_index], scopes[index]
    if any(group.opening in ("(?<=", "(?<!") for group in reference_scope):
        raise ValueError("Java allows no backreference in a lookbehind.")
    closed = [group for group in target_scope if group not in reference_scope]
    if (
        not 0 <= target.end_index < index
        or any(reference_scope.get(group, alternative) != alternative for group, alternative in target_scope.items())
        or any(group.opening in ("(?!", "(?<!") for group in closed)
    ):
        return False
    optional = [
        group
        for group in closed
        if re.match(r"[*?]|\{0+[,}]", group.quantifier) or (group is not target and group.alternative_count > 1)
    ]
    if not optional:
        return True
    for group in target_scope:
        can_skip_target = group.start_index < optional[-1].start_index or (
            group is optional[-1] and group is not target and group.alternative_count > 1
        )
        if can_skip_target and group.quantifier[:1] not in ("", "?"):
            raise ValueError("a backreference refers to an optional group in a repetition, which Java does not reset.")
    return None


def _translate_escape(token: str, *, in_class: bool) -> str:
    letter, argument = token[1], token[2:]
    if octal := re.fullmatch(rf"\\({_OCTAL})([0-9]*)", token):
        is_same = not in_class and letter == "0" and len(octal[1]) > 1 and not octal[2]
        return token if is_same else rf"\x{int(octal[1], 8):02X}{octal[2]}"
    if letter in "89":
        return rf"\x3{letter}{argument}"
    if letter == "c":
        return r"\\c" if not argument else token if argument.isupper() else rf"\x{ord(argument) % 32:02X}"
    if letter == "u" and argument.startswith("{"):
        return rf"\x{argument}"
    if letter in "pP" and argument.startswith("{"):
        return rf"\{letter}{{{translate_property_to_java(argument[1:-1])}}}"
    if letter in "vb":  # outside a class, `TRANSLATIONS` covers \b
        return r"\x0B" if letter == "v" else r"\x08"
    java_letters = "adDefhHnQrsStVwW" + "AGRXzZ" * (not in_class)
    return letter if not argument and letter.isascii() and letter.isalpha() and letter not in java_letters else token


def _translate_class(token: str) -> str:
    if token in ("[]", "[^]"):
        return r"[^\s\S]" if token == "[]" else r"[\s\S]"
    if _JAVA_INTERSECTION.fullmatch(token) or re.search(r"\[:\w+:\]", token):
        return token
    opening = "[^" if token[1] == "^" else "["
    members = _CLASS_TOKEN.findall(token[len(opening) : -1])
    # A class with both \s and \S matches every character in either engine.
    expansions = {} if {r"\s", r"\S"} <= set(members) else {r"\s": WHITESPACE, r"\S": NON_WHITESPACE}
    output: list[str] = []
    for index, member in enumerate(members):
        if member in expansions:
            member = expansions[member]
        elif member in ("[", "\\") or (member == "&" and members[index - 1 : index] == ["&"]):
            member = "\\" + member
        elif member[0] == "\\":
            keeps_octal = re.fullmatch(r"\\0[0-7]+", member) and not "".join(members[index + 1 : index + 2]).isdigit()
            member = member if keeps_octal else _translate_escape(member, in_class=True)
        output.append(member)
    _escape_literal_hyphens(members, output)
    return f"{opening}{''.join(output)}]"


def _escape_literal_hyphens(members: list[str], output: list[str]) -> None:
    r"""Escape in `output` each "-" that is a range operator only for Java, as in `[a-\d]` and `[\d-a-z]`."""
    operator_indexes, index = set(), 0
    while index + 2 < len(members):
        if members[index + 1] != "-":
            index += 1
            continue
        if not any(_CLASS_ESCAPE.fullmatch(members[bound]) for bound in (index, index + 2)):
            operator_indexes.add(index + 1)
        index += 3
    for index in range(1, len(members) - 1):
        can_start_range = not _CLASS_ESCAPE.fullmatch(members[index - 1]) and index - 2 not in operator_indexes
        if members[index] == "-" and can_start_range and not {index, index - 1} & operator_indexes:
            output[index] = r"\-"
