r"""Translate the property names in `\p{...}`, which differ between ECMA-262 and Java."""

import re

_CATEGORY_ALIASES = """
L:Letter LC:Cased_Letter Lu:Uppercase_Letter Ll:Lowercase_Letter Lt:Titlecase_Letter Lm:Modifier_Letter Lo:Other_Letter
M:Mark:Combining_Mark Mn:Nonspacing_Mark Mc:Spacing_Mark Me:Enclosing_Mark
N:Number Nd:Decimal_Number:digit Nl:Letter_Number No:Other_Number
P:Punctuation:punct Pc:Connector_Punctuation Pd:Dash_Punctuation Ps:Open_Punctuation Pe:Close_Punctuation
Pi:Initial_Punctuation Pf:Final_Punctuation Po:Other_Punctuation
S:Symbol Sm:Math_Symbol Sc:Currency_Symbol Sk:Modifier_Symbol So:Other_Symbol
Z:Separator Zs:Space_Separator Zl:Line_Separator Zp:Paragraph_Separator
C:Other Cc:Control:cntrl Cf:Format Cs:Surrogate Co:Private_Use Cn:Unassigned
"""
# The name in Java, then those in ECMA-262.
_BINARY_ALIASES = """
ASCII:ASCII all:Any XDigit:ASCII_Hex_Digit:AHex IsAlphabetic:Alphabetic:Alpha IsAssigned:Assigned
IsLowercase:Lowercase:Lower IsUppercase:Uppercase:Upper IsWhite_Space:White_Space:space:WSpace
IsIdeographic:Ideographic:Ideo IsJoin_Control:Join_Control:Join_C
IsNoncharacter_Code_Point:Noncharacter_Code_Point:NChar IsEmoji:Emoji IsEmoji_Presentation:Emoji_Presentation:EPres
IsEmoji_Modifier:Emoji_Modifier:EMod IsEmoji_Modifier_Base:Emoji_Modifier_Base:EBase
IsEmoji_Component:Emoji_Component:EComp IsExtended_Pictographic:Extended_Pictographic:ExtPict
"""
_CATEGORIES = {name: entry.split(":")[0] for entry in _CATEGORY_ALIASES.split() for name in entry.split(":")}
_JAVA_NAMES = {name: entry.split(":")[0] for entry in _BINARY_ALIASES.split() for name in entry.split(":")[1:]}
_ECMA_NAMES = {entry.split(":")[0]: entry.split(":")[1] for entry in _BINARY_ALIASES.split()}

# Java's POSIX classes, as contents of a character class.
POSIX_CLASSES = {
    "ASCII": r"\x00-\x7F",
    "Alnum": "0-9A-Za-z",
    "Alpha": "A-Za-z",
    "Blank": r"\t ",
    "Cntrl": r"\x00-\x1F\x7F",
    "Digit": "0-9",
    "Graph": "!-~",
    "Lower": "a-z",
    "Print": " -~",
    "Punct": r"!-/:-@\[-`{-~",
    "Space": r"\t-\r ",
    "Upper": "A-Z",
    "XDigit": "0-9A-Fa-f",
}


def translate_property_to_java(name: str) -> str:
    """Translate `name`, or raise ValueError if Java has no such property. A Java-only `name` is left unchanged."""
    key, separator, value = name.rpartition("=")
    if key in ("", "gc", "General_Category") and value in _CATEGORIES:
        return key + separator + _CATEGORIES[value]
    if name in _JAVA_NAMES:
        return _JAVA_NAMES[name]
    is_java_key = key.lower() in ("sc", "script", "blk", "block", "gc", "general_category")
    if is_java_key or name in POSIX_CLASSES or re.fullmatch(r"(?:Is|In|java)[\w -]+|all|L[D1]", name):
        return name
    raise ValueError(f'Java has no Unicode property "{name}".')


def translate_property_to_ecma(name: str) -> str:
    """Translate `name`, or raise ValueError if no equivalent is known."""
    key, _, value = name.rpartition("=")
    category = value.removeprefix("Is")
    if key.lower() in ("", "gc", "general_category") and (category in _CATEGORIES.values() or name == "IsLetter"):
        return _CATEGORIES[category]
    if name in _ECMA_NAMES:
        return _ECMA_NAMES[name]
    if key.lower() in ("sc", "script"):
        return f"Script={value.title()}"
    if re.fullmatch("Is(?:Arabic|Cyrillic|Devanagari|Greek|Han|Hangul|Hebrew|Hiragana|Katakana|Latin|Thai)", name):
        return f"Script={category}"
    raise ValueError(f'no ECMA-262 equivalent of the Unicode property "{name}" is known.')
