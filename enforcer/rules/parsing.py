"""Parses the text of one SQL expression or query, and refuses anything that is more than that."""

import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.spark import SparkParser

from enforcer.rules.quoting import tokens

MAX_EXPRESSION_LENGTH = 100_000
MAX_PARENTHESES = 30
TOO_DEEP = "it is nested too deeply."


class AsWritten(Spark):
    """Spark SQL in which calls keep their name and arguments, so that we decide what each means."""

    # In a pattern these mean more than the control characters that Spark would make of them.
    UNESCAPED_SEQUENCES = {f"\\{letter}": f"\\{letter}" for letter in "abfvZ"}  # noqa: RUF012

    class Tokenizer(Spark.Tokenizer):
        # 'it''s' holds an apostrophe, and '\d' keeps its backslash, as in standard SQL.
        STRING_ESCAPES: ClassVar[list[str]] = ["\\", "'"]
        DROP_UNKNOWN_ESCAPES = False

    class Parser(SparkParser):
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        ARRAY_CONSTRUCTORS: ClassVar[dict[str, Any]] = {}  # `list[0]` reads a column
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
            name: SparkParser.FUNCTION_PARSERS[name]
            for name in ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM")
        }
        NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]}


def parse_expression(text: str) -> exp.Expr:
    """Raises ValueError with the reason."""
    code = _code(text)
    if "--" in code or "/*" in code or "{#" in code:
        raise ValueError("an expression cannot hold a comment.")
    if ";" in code:
        raise ValueError('write one expression, without ";".')
    if "select" in map(str.lower, tokens(code)):
        raise ValueError("a check sees one row and cannot hold a subquery. Use a foreign key.")
    if "^" in code:
        raise ValueError('"^" is a power to some systems and XOR to others. Write power(a, b).')
    if re.search(r"\w\s*!?~", code):
        raise ValueError("write a match as \"column RLIKE 'pattern'\".")
    tree = _parsed(text, lambda dialect: dialect.parse_into(exp.Condition, text))
    is_wrapped = isinstance(tree, exp.Anonymous) and tree.name.lower() == "check" and len(tree.expressions) == 1
    return tree.expressions[0] if is_wrapped else tree


def parse_statement(text: str) -> exp.Expr:
    """Raises ValueError with the reason."""
    _code(text)
    first = re.sub(r"--[^\n]*|/\*.*?\*/", " ", text, flags=re.DOTALL).strip(" \t\n(").lower()
    if not first.startswith(("select", "with")):  # of some others sqlglot would log a warning
        raise ValueError("an audit is one SELECT, which only reads.")
    return _parsed(text, lambda dialect: dialect.parse(text))


def refuse_substitution(sql: str) -> None:
    if "${" in sql:
        raise ValueError('Spark would replace "${...}" with a setting or an environment variable.')


def _code(text: str) -> str:
    """The text without what is in quotes. Raises ValueError if it is too large, or reads settings."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"an expression has at most {MAX_EXPRESSION_LENGTH:,} characters.")
    refuse_substitution(text)
    code = re.sub(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`""", "_", text, flags=re.DOTALL)
    depths = accumulate({"(": 1, ")": -1}.get(char, 0) for char in code)
    if max(depths, default=0) > MAX_PARENTHESES:
        raise ValueError(TOO_DEEP)
    return code


def _parsed(text: str, parse: Callable[[AsWritten], list[exp.Expr | None]]) -> exp.Expr:
    try:
        trees = [tree for tree in parse(AsWritten()) if tree and not isinstance(tree, exp.Semicolon)]
    except TokenError:
        raise ValueError("a quote is never closed.") from None
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise ValueError(f'it is not valid SQL near "{near or text}".') from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if len(trees) != 1:
        raise ValueError("it holds more than one statement." if trees else "it is empty.")
    return trees[0]


def names_in(text: str) -> list[str]:
    """The columns that an expression reads."""
    return [column.parts[0].name for column in parse_expression(text).find_all(exp.Column)]
