"""Translate Java regular expressions to ECMA-262 with the `u` flag, for export."""

import re
import string
from collections.abc import Iterator

from enforcer.formats.java_regex import CLASS_TOKEN, FLAG_GROUP, QUANTIFIER, tokenize_pattern
from enforcer.formats.odcs.ecma_to_java import (
    NON_WHITESPACE,
    TRANSLATIONS,
    WHITESPACE,
    has_portable_backreferences,
    translate_to_java,
)
from enforcer.formats.odcs.unicode_properties import POSIX_CLASSES, translate_property_to_ecma
from enforcer.rules.patterns import java_pattern

_SYNTAX_CHARACTERS = r"^$\.*+?()[]{}|/"
_ASSERTION = re.compile(r"[$^]|\\[AbBzZ]|\(\?<?[=!]")
_CONTROL_ESCAPES = {r"\t": "\t", r"\n": "\n", r"\r": "\r", r"\f": "\f", r"\a": "\a", r"\e": "\x1b"}
_CLASS_CONTENTS = {
    "s": POSIX_CLASSES["Space"],
    "h": r"\t \xA0\u1680\u180E\u2000-\u200A\u202F\u205F\u3000",
    "v": r"\n-\r\x85\u2028\u2029",
}
_TRANSLATIONS = {
    r"\A": "^",
    r"\z": "$",
    r"\Z": r"(?=(?:\r\n|(?<!\r)\n|[\r\x85\u2028\u2029])?$)",
    r"\R": rf"(?:\r\n|[{_CLASS_CONTENTS['v']}])",
}
_MULTILINE_ANCHORS = {
    "^": r"(?:^|(?<=[\n\x85\u2028\u2029])|(?<=\r)(?!\n))(?!$)",
    "$": r"(?=$|[\r\x85\u2028\u2029]|(?<!\r)\n)",
}


def translate_to_ecma(pattern: str) -> str | None:
    """Translate `pattern`. Return None if it is invalid or has no translation, as with a possessive quantifier."""
    try:
        java_pattern(pattern)
        if (original := _restore_original(pattern)) is not None:
            return original
        translated = "".join(_translate_tokens(tokenize_pattern(pattern)))
        return translated if has_portable_backreferences(translated) else None
    except ValueError, RecursionError:
        return None


def _restore_original(pattern: str) -> str | None:
    r"""Return the ECMA-262 pattern whose `\s`, `\S`, `\b` or `\B` the reader expanded to `pattern`, if there is one."""
    original = pattern
    for escape, expansion in (*TRANSLATIONS.items(), (r"\s", WHITESPACE), (r"\S", NON_WHITESPACE)):
        original = original.replace(expansion, escape)
    if original == pattern or translate_to_java(original) != pattern:
        return None
    # The reader also passes Java-only syntax through, which needs translation. \d has the syntax of \s.
    probe = re.sub(r"\\[sS]|(\\.)", lambda match: match[1] or r"\d", original)
    return original if "".join(_translate_tokens(tokenize_pattern(probe))) == probe else None


def _wrap_quantified_assertions(tokens: list[str]) -> list[str]:
    """Wrap each quantified assertion in a group, without which ECMA-262 does not allow the quantifier."""
    output: list[str] = []
    open_indexes: list[int] = []
    term_index = 0
    for token in tokens:
        if output and QUANTIFIER.fullmatch(token) and _ASSERTION.fullmatch(output[term_index]):
            output[term_index:] = ["(?:", *output[term_index:], ")"]
        term_index = open_indexes.pop() if token == ")" and open_indexes else len(output)
        if token[0] == "(" and token[-1] != ")":
            open_indexes.append(len(output))
        output.append(token)
    return output


def _translate_tokens(tokens: list[str]) -> Iterator[str]:
    flag_stack: list[set[str]] = [set()]
    for token in _wrap_quantified_assertions(tokens):
        flags = flag_stack[-1]
        if match := FLAG_GROUP.fullmatch(token):
            flags = (flags | set(match[1])) - set(match[2] or "")
            if flags - set("ims"):
                raise ValueError(f"the flags of {token} have no translation.")
            if match[3] == ":":
                flag_stack.append(flags)
                yield "(?:"
            else:
                flag_stack[-1] = flags
        elif token == "(?>" or (len(token) > 1 and token[-1] == "+" and QUANTIFIER.fullmatch(token)):
            raise ValueError(f"ECMA-262 has no {token}.")
        elif token[0] == "(":
            flag_stack.append(flags)
            yield token
        elif token == ")":
            flag_stack[:] = flag_stack[:-1] or flag_stack
            yield token
        else:
            yield _translate_term(token, flags)


def _translate_term(token: str, flags: set[str]) -> str:
    ignores_case = "i" in flags
    if token == "." and "s" in flags:
        return r"[\s\S]"
    if token in _MULTILINE_ANCHORS and "m" in flags:
        return _MULTILINE_ANCHORS[token]
    if token in (".", "^", "$", "|", r"\b", r"\B") or QUANTIFIER.fullmatch(token):
        return token
    if token in _TRANSLATIONS:
        return _TRANSLATIONS[token]
    if re.match(r"\\[1-9k]", token) and not ignores_case:
        return token
    if token[0] == "[":
        return _translate_class(iter(_tokenize_class(token)[1:]), token[1] == "^", ignores_case)
    if class_escape := _translate_class_escape(token, ignores_case):
        contents, is_negated = class_escape
        return contents if re.fullmatch(r"\\\w(\{.*\})?", contents) else f"[{'^' * is_negated}{contents}]"
    character = _decode_character(token)
    if ignores_case and character in string.ascii_letters:
        return f"[{character}{character.swapcase()}]"
    return _encode_character(token, in_class=False)


def _tokenize_class(token: str) -> list[str]:
    """Tokenize a character class. A "]" directly after an opening bracket is a literal, and a separate token."""
    return [
        part
        for member in CLASS_TOKEN.findall(token)
        for part in ([member[:-1], r"\]"] if member in ("[]", "[^]") else [member])
    ]


def _translate_class(tokens: Iterator[str], is_negated: bool, ignores_case: bool) -> str:
    """Consume `tokens` up to the closing bracket. Nested classes and intersections become groups and lookaheads."""
    operands: list[list[str]] = [[]]
    for token in tokens:
        if token == "]":
            break
        if token == "&&":
            operands.append([])
        else:
            operands[-1].append(
                f"[{_translate_class(tokens, token == '[^', ignores_case)}" if token[0] == "[" else token
            )
    *others, (last, is_plain) = (_translate_union(members, ignores_case) for members in operands)
    if not others and is_plain:
        return "[" + "^" * is_negated + last[1:]
    intersection = "".join(f"(?={other})" for other, _ in others) + last
    return rf"(?:(?!{intersection})[\s\S])" if is_negated else f"(?:{intersection})"


def _translate_union(members: list[str], ignores_case: bool) -> tuple[str, bool]:
    """Return the translation, and whether it is one non-negated class.

    A member that starts with "[" is already translated.
    """
    if not members:
        raise ValueError('an operand of "&&" is empty.')
    if {r"\s", r"\S"} <= set(members):
        return r"[\s\S]", True
    parts, alternatives, index = [], [], 0
    while index < len(members):
        # Java reads \v as U+000B where it is a bound of a range.
        member = r"\x0B" if members[index : index + 2] == [r"\v", "-"] else members[index]
        if member[0] == "[":
            alternatives.append(member[1:])
        elif class_escape := _translate_class_escape(member, ignores_case):
            contents, is_negated = class_escape
            if is_negated:
                alternatives.append(f"[^{contents}]")
            else:
                parts.append(contents)
        else:
            is_range = index + 2 < len(members) and members[index + 1] == "-" and members[index + 2][0] != "["
            bounds = [member, members[index + 2]] if is_range else [member]
            is_plain_hyphen = bounds == ["-"] and index in (0, len(members) - 1) and not ignores_case
            parts.append("-" if is_plain_hyphen else "-".join(_encode_character(b, in_class=True) for b in bounds))
            if ignores_case:
                parts.append(_swap_range_case(_decode_character(bounds[0]), _decode_character(bounds[-1])))
            index += 2 * is_range
        index += 1
    contents = re.sub(r"^\^", r"\\^", "".join(parts))
    if not alternatives:
        return f"[{contents}]", True
    return f"(?:{'|'.join([f'[{contents}]'] * bool(contents) + alternatives)})", False


def _swap_range_case(low: str, high: str) -> str:
    """Return the class contents that Java's ASCII-only case folding adds to the range from `low` to `high`."""
    ranges = [(max(low, first), min(high, last)) for first, last in ("az", "AZ")]
    return "".join((start if start == end else f"{start}-{end}").swapcase() for start, end in ranges if start <= end)


def _translate_class_escape(token: str, ignores_case: bool) -> tuple[str, bool] | None:
    """Return the class contents for an escape that matches a set of characters, and whether they are to be negated."""
    if token in (r"\d", r"\D", r"\w", r"\W"):
        return token, False
    if token[0] == "\\" and token[1:].lower() in _CLASS_CONTENTS:
        return _CLASS_CONTENTS[token[1].lower()], token[1].isupper()
    if not token.startswith((r"\p", r"\P")):
        return None
    name = token[2:].strip("{}")
    if ignores_case and re.search("Lower|Upper|L[ult]$", name):
        raise ValueError(f"{token} has no translation with the flag i.")
    if name in POSIX_CLASSES:
        return POSIX_CLASSES[name], token[1] == "P"
    return f"{token[:2]}{{{translate_property_to_ecma(name)}}}", False


def _decode_character(token: str) -> str:
    if len(token) == 1 or (len(token) == 2 and not (token[1].isascii() and token[1].isalnum())):
        return token[-1]
    if token in _CONTROL_ESCAPES:
        return _CONTROL_ESCAPES[token]
    if token[1] == "u":
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    if token[1] in "x0" and (code_point := int(token[2:].strip("{}"), 16 if token[1] == "x" else 8)) <= 0x10FFFF:
        return chr(code_point)
    if token[1] == "c" and len(token) == 3:
        return chr(ord(token[2]) ^ 64)
    raise ValueError(f"the escape {token} has no translation.")


def _encode_character(token: str, *, in_class: bool) -> str:
    """Encode `token` for ECMA-262, leaving it unchanged if it has the same meaning there."""
    character = _decode_character(token)
    if re.fullmatch(r"\\(?:[tnrf]|x\w\w|u.+|c[A-Z])", token):
        return token
    if character in (r"\[]-" if in_class else _SYNTAX_CHARACTERS.removesuffix("/")):
        return "\\" + character
    if character in _SYNTAX_CHARACTERS and token == "\\" + character:
        return token
    if character.isprintable() and not (token != character and character.isalnum()):
        return character
    return rf"\u{ord(character):04X}" if ord(character) <= 0xFFFF else rf"\u{{{ord(character):X}}}"
