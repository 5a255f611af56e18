"""Parses CEL with cel-python's grammar into an AST in which every operation has the form of a call."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

lazy from celpy.celparser import CELParseError, CELParser

from enforcer.formats.proto.literals import unescape_string

MAX_LENGTH = 10_000
MAX_DEPTH = 24
MAX_DEPTH_MESSAGE = "the expression is nested too deeply."
_STRING_OR_COMMENT = re.compile(
    r"""//[^\n]*|(?:\b[bB]?[rR](?P<raw_quote>'{3}|"{3}|'|")(?P<raw_body>.*?)(?P=raw_quote)"""
    r"""|(?:\b[bB])?(?P<quote>'{3}|"{3}|'|")(?P<body>(?:\\.|[^\\])*?)(?P=quote))|(?P<unterminated>['"]).*""",
    re.S,
)
_OPERATOR_BY_RULE_SUFFIX = {
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "in": "in"},
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "not": "!", "neg": "neg"},
}
_OPERATOR_BY_RULE = {"expr": "?", "conditionalor": "||", "conditionaland": "&&", "member_index": "[]"}
_KEYWORD_LITERALS = ("true", "false", "null")


@dataclass(frozen=True)
class CelNode:
    op: str  # an operator, "name", "select", "call", "list", "map", or the kind of a literal
    args: tuple[CelNode, ...] = ()  # the receiver of a method comes first
    value: Any = None  # an identifier, or the value of a literal

    @property
    def dotted_name(self) -> str | None:
        """The name, such as `a.b.c`, if this node consists only of an identifier and field selections."""
        if self.op == "name":
            return str(self.value)
        if self.op == "select" and (prefix := self.args[0].dotted_name):
            return f"{prefix}.{self.value}"
        return None


@lru_cache(maxsize=1024)
def parse_expression(source: str) -> CelNode:
    """Parse `source`. Raise ValueError if it is invalid or exceeds a limit."""
    if len(source) > MAX_LENGTH:
        raise ValueError(f"the expression exceeds the limit of {MAX_LENGTH:,} characters.")
    code, string_literals = _extract_string_literals(source)
    _validate_depth(code)
    try:
        return _convert_tree(CELParser().parse(code), string_literals)
    except CELParseError:
        raise ValueError("the expression is not valid CEL.") from None


def _extract_string_literals(source: str) -> tuple[str, list[CelNode]]:
    """Remove comments from `source`, and replace each string literal with its index in the returned list.

    The grammar's own string pattern takes exponential time on an unterminated literal.
    """
    string_literals: list[CelNode] = []

    def replace_literal(match: re.Match[str]) -> str:
        if match["unterminated"]:
            raise ValueError("unterminated string literal.")
        if match[0].startswith("//"):
            return ""
        is_bytes = match[0][0] in "bB"
        if match["raw_quote"]:
            data = match["raw_body"].encode()
        else:
            data = unescape_string(match["body"], as_text=not is_bytes)
        if is_bytes:
            string_literals.append(CelNode("bytes", value=data))
        else:
            string_literals.append(CelNode("string", value=data.decode()))
        return f'"{len(string_literals) - 1}"'

    return _STRING_OR_COMMENT.sub(replace_literal, source), string_literals


def _validate_depth(code: str) -> None:
    depth = 0
    for character in code:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if depth > MAX_DEPTH:
            raise ValueError(MAX_DEPTH_MESSAGE)


def _convert_tree(tree: Any, string_literals: list[CelNode]) -> CelNode:
    while len(tree.children) == 1 and tree.data not in ("list_lit", "map_lit"):
        if isinstance(tree.children[0], str):
            break
        tree = tree.children[0]
    rule_name, children = str(tree.data), tree.children

    def convert_arguments(subtrees: list[Any]) -> tuple[CelNode, ...]:
        arguments = []
        for subtree in subtrees:
            if subtree.data in ("exprlist", "mapinits"):
                arguments += subtree.children
            else:
                arguments.append(subtree)
        return tuple(_convert_tree(argument, string_literals) for argument in arguments)

    match rule_name:
        case "literal":
            return _parse_literal(str(children[0]), string_literals)
        case "ident" | "dot_ident":
            identifier = str(children[0])
            if identifier in _KEYWORD_LITERALS:
                return _parse_literal(identifier, string_literals)
            return CelNode("name", value=identifier)
        case "ident_arg" | "dot_ident_arg":
            return CelNode("call", convert_arguments(children[1:]), str(children[0]))
        case "member_dot" | "member_dot_arg":
            op = "select" if rule_name == "member_dot" else "call"
            return CelNode(op, convert_arguments([children[0], *children[2:]]), str(children[1]))
        case "relation" | "addition" | "multiplication" | "unary":
            op = _OPERATOR_BY_RULE_SUFFIX[children[0].data.partition("_")[2]]
            return CelNode(op, convert_arguments([*children[0].children, children[1]]))
        case "member_object":
            raise ValueError("a message literal is not supported.")
    return CelNode(_OPERATOR_BY_RULE.get(rule_name, rule_name.removesuffix("_lit")), convert_arguments(children))


def _parse_literal(token: str, string_literals: list[CelNode]) -> CelNode:
    if token[0] == '"':
        return string_literals[int(token[1:-1])]
    if token == "null":
        return CelNode("null")
    if token in ("true", "false"):
        return CelNode("bool", value=token == "true")
    is_hexadecimal = "x" in token
    if not is_hexadecimal and re.search("[.eE]", token):
        return CelNode("double", value=float(token))
    kind = "uint" if token.endswith(("u", "U")) else "int"
    return CelNode(kind, value=int(token.rstrip("uU"), 16 if is_hexadecimal else 10))
