"""Splits a SQL condition into conjuncts in a canonical form that is independent of syntax."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from sqlglot import exp

from enforcer.contract.paths import Path
from enforcer.rules.parsing import AsWritten, parse_expression

PathResolver = Callable[[Sequence[str]], Path]
_MIRRORED_OPERATORS: dict[type, type] = {
    exp.GT: exp.LT,
    exp.GTE: exp.LTE,
    exp.LT: exp.GT,
    exp.LTE: exp.GTE,
    exp.EQ: exp.EQ,
}
_NEGATED_OPERATORS: dict[type, type] = {
    **{exp.GT: exp.LTE, exp.GTE: exp.LT, exp.LT: exp.GTE, exp.LTE: exp.GT},
    **{exp.EQ: exp.NEQ, exp.NEQ: exp.EQ},
}
_LIMIT_KEYS: dict[type, str] = {
    exp.GTE: "min",
    exp.GT: "exclusive_min",
    exp.LTE: "max",
    exp.LT: "exclusive_max",
    exp.EQ: "enum",
}
_FUNCTION_ALIASES = {
    **dict.fromkeys(["len", "char_length", "character_length"], "length"),
    **{"now": "current_timestamp", "cardinality": "size", "ucase": "upper", "lcase": "lower"},
    **dict.fromkeys(["nvl", "ifnull"], "coalesce"),
}
_NULL_PROPAGATING_FUNCTIONS = (
    "length",
    "upper",
    "lower",
    "abs",
    "round",
    "year",
    "month",
    "day",
    "current_timestamp",
    "current_date",
)
_NULL_MASKING_NODES = (exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Case, exp.Connector, exp.In, exp.Between)


@dataclass(frozen=True)
class Clause:
    """One conjunct. A row violates a condition if and only if it violates one of its clauses."""

    alternatives: frozenset[Hashable]  # the operands of OR
    paths: frozenset[Path]
    sql: str
    passes_null: bool  # satisfied whenever any of its columns is NULL
    limit: tuple[str, tuple[str, ...]] | None  # key and values of the equivalent limit on its only column


def split_clauses(sql: str, resolve_path: PathResolver, *, null_passes: bool) -> list[Clause]:
    """Split `sql` into its conjuncts. `resolve_path` maps a dotted name to its field.

    Raises:
        ValueError: If `sql` is not an expression.
    """
    tree = parse_expression(sql)
    nodes = list(_strip_null_guards(tree) if null_passes else _flatten_operands(tree, exp.And))
    conjuncts = []
    for node in nodes:
        clause_sql = node.sql(AsWritten, normalize_functions=False) if len(nodes) > 1 else " ".join(sql.split())
        clause = Clause(
            alternatives=frozenset(_canonicalize(operand, resolve_path) for operand in _flatten_operands(node, exp.Or)),
            paths=frozenset(_resolve_column(column, resolve_path) for column in node.find_all(exp.Column)),
            sql=clause_sql,
            passes_null=not any(map(_may_mask_null, node.walk())),
            limit=_extract_limit(node),
        )
        conjuncts.append(clause)
    return conjuncts


def _may_mask_null(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        return _normalize_function_name(node) not in _NULL_PROPAGATING_FUNCTIONS
    return isinstance(node, _NULL_MASKING_NODES)


def _simplify_node(node: exp.Expr) -> exp.Expr:
    """Remove parentheses, expand BETWEEN, and fold NOT into a comparison."""
    node = node.unnest()
    if isinstance(node, exp.Between):
        low, high = node.args["low"].copy(), node.args["high"].copy()
        lower_bound, upper_bound = (
            exp.GTE(this=node.this.copy(), expression=low),
            exp.LTE(this=node.this.copy(), expression=high),
        )
        return exp.And(this=lower_bound, expression=upper_bound)
    if isinstance(node, exp.Not) and type(inner := node.this.unnest()) in _NEGATED_OPERATORS:
        negated: exp.Expr = _NEGATED_OPERATORS[type(inner)](this=inner.this.copy(), expression=inner.expression.copy())
        return negated
    return node


def _flatten_operands(node: exp.Expr, connector: type) -> Iterator[exp.Expr]:
    pending = [node]  # iterative, since a generated condition may have thousands of operands
    while pending:
        if type(node := _simplify_node(pending.pop())) is connector:
            pending += [node.expression, node.this]
        else:
            yield node


def _strip_null_guards(tree: exp.Expr) -> Iterator[exp.Expr]:
    for node in _flatten_operands(tree, exp.And):
        # NULL passes anyway, so "a IS NULL OR a > 0" is "a > 0".
        match list(_flatten_operands(node, exp.Or)):
            case [exp.Is(expression=exp.Null()) as guard, guarded] | [
                guarded,
                exp.Is(expression=exp.Null()) as guard,
            ] if not guard.args.get("negate") and _has_only_limits_on(guarded, guard.this):
                yield from _flatten_operands(guarded, exp.And)
            case _:
                yield node


def _has_only_limits_on(node: exp.Expr, column: exp.Expr) -> bool:
    limits = [_extract_limit(operand) for operand in _flatten_operands(node, exp.And)]
    names = {reference.sql().lower() for reference in node.find_all(exp.Column)}
    return all(limit and limit[0] != "required" for limit in limits) and names == {column.sql().lower()}


def _resolve_column(column: exp.Column, resolve_path: PathResolver) -> Path:
    return resolve_path([part.name.lower() for part in column.parts])


def _normalize_function_name(node: exp.Anonymous) -> str:
    return _FUNCTION_ALIASES.get(node.name.lower(), node.name.lower())


def _canonicalize(node: object, resolve_path: PathResolver) -> Hashable:
    if isinstance(node, list):
        return tuple(_canonicalize(operand, resolve_path) for operand in node)
    if not isinstance(node, exp.Expr):
        return str(node).lower()
    match node := _simplify_node(node):
        case exp.Column():
            return "column", _resolve_column(node, resolve_path)
        case exp.Literal(is_string=True) | exp.RawString():
            return "text", node.name
        case exp.Literal():
            return _parse_number(node.name)
        case exp.Identifier():
            return node.name.lower()
        case exp.Anonymous():
            return _normalize_function_name(node), _canonicalize(node.expressions, resolve_path)
        case exp.CurrentTimestamp() | exp.CurrentDate():
            return node.sql_name().lower(), ()
        case exp.And() | exp.Or():
            return node.key, frozenset(
                _canonicalize(operand, resolve_path) for operand in _flatten_operands(node, type(node))
            )
        case exp.EQ() | exp.NEQ() | exp.NullSafeEQ() | exp.Add() | exp.Mul():
            return node.key, frozenset(
                [_canonicalize(node.this, resolve_path), _canonicalize(node.expression, resolve_path)]
            )
        case exp.GT() | exp.GTE():
            return _canonicalize(
                _MIRRORED_OPERATORS[type(node)](this=node.expression.copy(), expression=node.this.copy()), resolve_path
            )
        case exp.In():
            return (
                node.key,
                _canonicalize(node.this, resolve_path),
                frozenset(_canonicalize(operand, resolve_path) for operand in node.expressions),
            )
    return node.key, frozenset((name, _canonicalize(value, resolve_path)) for name, value in node.args.items() if value)


def _parse_number(text: str) -> Hashable:
    try:
        return Decimal(text)
    except InvalidOperation:
        return text.lower()


def _extract_constant(node: exp.Expr) -> str | None:
    match node := node.unnest():
        case exp.Literal() | exp.RawString():
            return node.name
        case exp.Boolean():
            return str(node.this).lower()
        case exp.Neg() if node.this.unnest().is_number:
            return f"-{node.this.unnest().name}"
        case exp.Cast() if node.this.is_string and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
            return str(node.this.name) if node.to.is_type("date") or ":" in node.this.name else None
    return None


def _extract_limit(node: exp.Expr) -> tuple[str, tuple[str, ...]] | None:
    """Return the key and values of the column limit that is equivalent to `node`, if there is one."""
    if isinstance(node, exp.Not) and isinstance(null_test := node.this.unnest(), exp.Is):
        is_null_test = isinstance(null_test.this.unnest(), exp.Column) and isinstance(null_test.expression, exp.Null)
        return ("required", ()) if is_null_test else None
    if isinstance(node, exp.In | exp.RegexpLike) and isinstance(node.this.unnest(), exp.Column):
        key, operands = ("enum", node.expressions) if isinstance(node, exp.In) else ("pattern", [node.expression])
        values = tuple(value for value in map(_extract_constant, operands) if value is not None)
        return (key, values) if len(values) == len(operands) else None
    if type(node) not in _LIMIT_KEYS:
        return None
    orientations = (
        (node.this, type(node), node.expression),
        (node.expression, _MIRRORED_OPERATORS[type(node)], node.this),
    )
    for subject, operator, comparand in orientations:
        if (value := _extract_constant(comparand)) is None:
            continue
        key, subject = _LIMIT_KEYS[operator], subject.unnest()
        if isinstance(subject, exp.Column):
            return key, (value,)
        is_length = isinstance(subject, exp.Anonymous) and _normalize_function_name(subject) in ("length", "size")
        if is_length and key != "enum" and value.isdecimal() and list(map(type, subject.expressions)) == [exp.Column]:
            offset = {"exclusive_min": 1, "exclusive_max": -1}.get(key, 0)
            return f"{key[-3:]}_length", (str(int(value) + offset),)
    return None
