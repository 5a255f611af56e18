"""Builds the SQL that represents a rule in a properties file, and parses it back."""

import re
from collections.abc import Iterator, Sequence

from sqlglot.dialects.spark import Spark

from enforcer.contract.model import BOUNDS, LENGTHS, Limit
from enforcer.contract.paths import Path, resolve
from enforcer.contract.types import ANY, DataType, Struct, backticked
from enforcer.rules.fields import Site, wherever_present
from enforcer.rules.patterns import FORMATS
from enforcer.rules.quoting import literal, tokens

OPERATORS = dict(zip((*BOUNDS, *LENGTHS), (">=", "<=", ">", "<", ">=", "<="), strict=True))
NUMBER_LITERAL = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?"
STRING_LITERAL = r"'(?:[^'\\]|\\.|'')*'"
_NON_RESERVED_KEYWORDS = ("DATE", "TIME", "TIMESTAMP", "TEXT", "NAME", "COMMENT", "FORMAT", "INDEX", "KEY")


def format_identifier(name: str) -> str:
    """Return `name`, in backticks only if it requires quoting."""
    upper_name = name.upper()
    is_keyword = upper_name in Spark.Tokenizer.KEYWORDS and upper_name not in _NON_RESERVED_KEYWORDS
    if is_keyword or upper_name.startswith("CURRENT_") or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return backticked(name)
    return name


def build_path_sql(path: Path) -> str:
    return ".".join(format_identifier(part) for part in path if isinstance(part, str))


def parse_literal(sql: str) -> str:
    """Return the value of a string literal. Return any other literal unchanged."""

    def unescape(match: re.Match[str]) -> str:
        if match[1]:
            return chr(int(match[1], 16))
        return match[2] or match[3]

    if not sql.startswith("'"):
        return sql
    return re.sub(r"\\u([0-9A-F]{4})|\\([\\'])|'(')", unescape, sql[1:-1])


def is_number_or_boolean(value: str) -> bool:
    return bool(re.fullmatch(f"{NUMBER_LITERAL}|true|false", value, re.IGNORECASE))


def _format_literal(value: str, type_: DataType) -> str:
    if type_.family in ("number", "boolean", ANY.family) and is_number_or_boolean(value):
        return value
    return literal(value)


def build_limit_sql(operand: str, type_: DataType, limit: Limit) -> str:
    key, value = limit.key, limit.values[0]
    if key == "enum":
        members = ", ".join(_format_literal(member, type_) for member in limit.values)
        return f"{operand} IN ({members})"
    if key in LENGTHS:
        function = "size" if type_.family in ("array", "map") else "length"
        return f"{function}({operand}) {OPERATORS[key]} {value}"
    if key in BOUNDS:
        return f"{operand} {OPERATORS[key]} {_format_literal(value, type_)}"
    pattern = FORMATS.get(value.lower(), value) if key == "format" else value
    return f"{operand} RLIKE {literal(pattern)}"


def build_field_sql(row_type: Struct, path: Path, limit: Limit | None) -> str:
    """Return the predicate for `limit` on the field at `path`, or for `required` if `limit` is None.

    It never evaluates to NULL, which a Delta CHECK constraint treats as a violation.
    """

    def build_condition(access: Site) -> str:
        if limit is None:
            return f"{access.value} IS NOT NULL"
        return f"{access.value} IS NULL OR {build_limit_sql(access.value, resolve(row_type, path)[1], limit)}"

    sql = wherever_present(row_type, path, build_condition)
    return re.sub(rf"{STRING_LITERAL}|`((?:[^`]|``)*)`", _remove_redundant_backticks, sql)


def _remove_redundant_backticks(match: re.Match[str]) -> str:
    return format_identifier(match[1].replace("``", "`")) if match[1] else match[0]


def iter_candidate_limits(key: str, sql: str) -> Iterator[Limit]:
    """Yield the limits of kind `key` for which `build_field_sql` might return `sql`."""
    if key == "format":
        yield from (Limit(key, (name,)) for name in FORMATS)
        return
    literal_pattern = rf"{STRING_LITERAL}|(?<![\w.]){NUMBER_LITERAL}|\btrue\b|\bfalse\b"
    if values := list(map(parse_literal, re.findall(literal_pattern, sql, re.IGNORECASE | re.DOTALL))):
        yield Limit(key, tuple(values if key == "enum" else values[-1:]))


def replace_this(expression: str, column_sql: str) -> str:
    """Replace `this` with `column_sql`, since dbt has no placeholder for the column of a check."""
    token_pattern = rf"""{STRING_LITERAL}|"[^"]*"|`[^`]*`|[\w]+|\.\w+"""
    return re.sub(token_pattern, lambda match: column_sql if match[0].lower() == "this" else match[0], expression)


def build_composite_key_sql(names: Sequence[str], *, are_required: bool) -> str:
    """Return a `column_name` that makes dbt's `unique` test check several columns without a package."""
    struct_sql = f"struct({', '.join(names)})"
    if are_required:
        return struct_sql
    all_not_null = " AND ".join(f"{name} IS NOT NULL" for name in names)
    return f"CASE WHEN {all_not_null} THEN {struct_sql} END"


def build_not_false_sql(expression: str) -> str:
    return f"({expression}) IS NOT FALSE"


def build_null_on_violation_sql(expression: str) -> str:
    """Return a `column_name` that makes dbt's `not_null` test check `expression` without a package."""
    return f"CASE WHEN NOT ({expression}) THEN NULL ELSE 1 END"


def find_wrapped_expression(sql: str, template: str) -> str | None:
    """Return the part of `sql` that corresponds to the `_` in `template`, or None if they do not match."""
    prefix, _, suffix = template.partition("_")
    expression = sql[len(prefix) : -len(suffix)]
    if sql.startswith(prefix) and sql.endswith(suffix) and has_balanced_parentheses(tokens(expression)):
        return expression
    return None


def has_balanced_parentheses(sql_tokens: list[str]) -> bool:
    depth = 0
    for token in sql_tokens:
        depth += {"(": 1, ")": -1}.get(token, 0)
        if depth < 0:
            return False
    return depth == 0


def build_where_clause(condition: str | None) -> str:
    """Return the clause with a leading space, or "" if there is no `condition`."""
    return f" WHERE {condition}" if condition else ""


def build_group_by_clause(keys_sql: str) -> str:
    """Return the clause with a leading space, or "" if `keys_sql` is empty."""
    return f" GROUP BY {keys_sql}" if keys_sql else ""
