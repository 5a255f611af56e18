"""Vets a user's SQL expression and compiles it to a predicate.

The user's text never reaches Spark. What does is built anew from the parts that are known here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from enforcer.contract.types import BIGINT, BOOLEAN, EXACT_BITS, STRING, Array, DataType, Scalar, Struct
from enforcer.errors import suggest
from enforcer.rules import terms
from enforcer.rules.constants import cast_target, interval, number
from enforcer.rules.dialects import Dialect
from enforcer.rules.parsing import TOO_DEEP, parse_expression
from enforcer.rules.quoting import identifier, literal, tokens
from enforcer.rules.terms import NULL, Term, derive, expect
lazy from enforcer.rules.functions import call, known

_COMPARISONS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "<=>",
}
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div"}
_BITWISE = {exp.BitwiseAnd: "&", exp.BitwiseOr: "|"}
_WITH_LAMBDA = ("forall", "exists", "filter", "transform")
_DIFFERENCES = ("timestampdiff", "datediff", "date_diff")


@dataclass(frozen=True)
class Condition:
    """A compiled expression."""

    sql: str  # with SQL's three values
    passes: str  # true or false: NULL passes, unless it stems from something that could not be computed
    columns: tuple[str, ...]
    not_installable: str | None  # why Delta cannot hold it as a CHECK
    family: str


def compile_condition(
    text: str, row: Struct, dialect: Dialect, *, nearby: Mapping[str, Term] | None = None, in_lambda: bool = False
) -> Condition:
    """Raises ValueError with the reason. `nearby` holds further names, which hide the row's columns."""
    for word in tokens(text):
        if word[0] == '"' and (row.find(word[1:-1]) or word[1:-1].lower() in (nearby or {})):
            raise ValueError(
                f"{word} is text to Spark. Write `{word[1:-1]}` for the column, or '{word[1:-1]}' for text."
            )
    condition = compile_tree(parse_expression(text), row, dialect, nearby=nearby, in_lambda=in_lambda)
    if condition.family != "boolean":
        raise ValueError(f"it must be true or false, but it is {condition.family}.")
    return condition


def compile_tree(
    tree: exp.Expr, row: Struct, dialect: Dialect, *, nearby: Mapping[str, Term] | None = None, in_lambda: bool = False
) -> Condition:
    """Like `compile_condition`, for a parsed expression of any type."""
    compiler = _Compiler(row, dialect, dict(nearby or {}), in_lambda)
    try:
        term = compiler.compile(tree)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    reason = None
    if term.trend not in (0, 1):
        reason = "it can turn false as time passes"
    elif compiler.column_in_lambda:
        reason = "Delta cannot read a column from inside a lambda"
    passes = f"coalesce({term.sql}, {f'NOT {term.failure}' if term.failure else 'true'})"
    return Condition(term.sql, passes, tuple(compiler.columns), reason, term.family)


@dataclass
class _Compiler:
    row: Struct
    dialect: Dialect
    nearby: dict[str, Term]
    in_lambda: bool
    columns: dict[str, None] = field(default_factory=dict)
    column_in_lambda: bool = False
    variables: int = 0

    def compile(self, node: exp.Expr) -> Term:
        kind = type(node)
        if kind in _COMPARISONS:
            return terms.compare(self._left(node), _COMPARISONS[kind], self._right(node), self.dialect)
        if kind in _ARITHMETIC:
            return terms.calculate(self._left(node), _ARITHMETIC[kind], self._right(node), self.dialect)
        if kind in _BITWISE:
            if type(node.this) in _BITWISE and type(node.this) is not kind:
                raise ValueError('put parentheses between "&" and "|".')
            return self._infix(node, _BITWISE[kind], "number", BIGINT)
        term = self._value(node) or self._predicate(node) or self._computation(node)
        if term is None:
            raise ValueError(f"{node.sql('spark')} is not allowed in a check.")
        return term

    def _left(self, node: exp.Expr) -> Term:
        return self.compile(node.this)

    def _right(self, node: exp.Expr) -> Term:
        return self.compile(node.expression)

    def _apply(self, function: str, arguments: Sequence[Term]) -> Term:
        return call(function, arguments, self.dialect)

    def _all(self, *nodes: exp.Expr | None) -> list[Term]:
        return [self.compile(node) for node in nodes if node is not None]

    def _infix(self, node: exp.Expr, operator: str, family: str, result: Scalar) -> Term:
        left, right = (expect(term, [family], operator) for term in self._all(node.this, node.expression))
        return derive(f"{left.operand} {operator} {right.operand}", result, [left, right], atomic=False)

    def _value(self, node: exp.Expr) -> Term | None:
        match node:
            case exp.Paren():
                return self._left(node)
            case exp.Null():
                return NULL
            case exp.Boolean():
                return Term(str(node.this).lower(), BOOLEAN)
            case exp.Literal(is_string=True) | exp.RawString():
                return Term(literal(node.this), STRING, text=node.this)
            case exp.Literal():
                return number(node.this)
            case exp.Neg(this=exp.Literal(is_string=False)):
                return number("-" + node.this.this)
            case exp.Interval():
                return interval(f"{node.name} {node.text('unit')}")
            case exp.Identifier():
                return self._named(node.name)
            case exp.Column():
                first, *rest = node.parts
                term = self._named(first.name)
                for part in rest:
                    term = self._field(term, part.name)
                return term
            case exp.Dot(expression=exp.Identifier()):
                return self._field(self._left(node), node.expression.name)
            case exp.Bracket(expressions=[index]):
                return self._apply("get", self._all(node.this, index))
        return None

    def _predicate(self, node: exp.Expr) -> Term | None:
        match node:
            case exp.And() | exp.Or():
                return terms.connect(node.key.upper(), self._all(*node.flatten()))
            case exp.Not():
                return terms.negate(self._left(node))
            case exp.NullSafeNEQ():
                return terms.negate(terms.compare(self._left(node), "<=>", self._right(node), self.dialect))
            case exp.Is(expression=exp.Null() | exp.Boolean()):
                value, tested = self._left(node), self._right(node)
                if tested is not NULL:
                    expect(value, ["boolean"], f"IS {tested.sql.upper()}")
                term = derive(f"{value.operand} IS {tested.sql.upper()}", BOOLEAN, [value], atomic=False)
                return replace(term, failure=None)
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = self._all(node.this, node.args["low"], node.args["high"])
                sides = [(">=", low), ("<=", high)]
                return terms.connect("AND", [terms.compare(value, *side, self.dialect) for side in sides])
            case exp.In(expressions=[_, *_]):
                given, _ = terms.unify(self._all(node.this, *node.expressions), self.dialect)
                sql = f"{given[0].operand} IN ({', '.join(term.sql for term in given[1:])})"
                return derive(sql, BOOLEAN, given, atomic=False)
            case exp.RegexpLike():
                return self._apply("regexp_like", self._all(node.this, node.expression))
            case exp.Like() | exp.ILike():
                operator = "NOT " * bool(node.args.get("negate")) + node.key.upper()
                return self._infix(node, operator, "text", BOOLEAN)
            case exp.Escape(this=exp.Like() | exp.ILike(), expression=exp.Literal(is_string=True)):
                like = self._left(node)
                return replace(like, sql=f"{like.sql} ESCAPE {self._right(node).sql}")
        return None

    def _computation(self, node: exp.Expr) -> Term | None:
        given = node.args.get
        match node:
            case exp.Neg():
                return terms.calculate(number("-1"), "*", self._left(node), self.dialect)
            case exp.Case():
                return self._case(node)
            case exp.Cast() if not given("default"):
                term = terms.cast(self._left(node), cast_target(node.to), self.dialect)
                # TRY_CAST asks for NULL where the value does not convert.
                return replace(term, failure=None, leaves=()) if given("safe") else term
            case exp.Anonymous() if node.name.lower() in _WITH_LAMBDA:
                return self._with_lambda(node.name.lower(), node.expressions)
            case exp.Anonymous(expressions=[unit, start, end]) if node.name.lower() in _DIFFERENCES:
                name, arguments = "timestampdiff", [exp.Literal.string(unit.name), start, end]
            case exp.Anonymous():
                name, arguments = node.name.lower(), node.expressions
            case exp.DayOfWeek():
                raise ValueError("systems number the days differently. Write dayofweek(), where Sunday is 1.")
            case exp.DPipe():
                name, arguments = "concat", [node.this, node.expression]
            case exp.CurrentDate() | exp.CurrentTimestamp():
                name, arguments = node.sql_name().lower(), [node.this]
            case exp.Extract():
                name, arguments = "date_part", [exp.Literal.string(node.name), node.expression]
            case exp.Substring():
                name, arguments = "substring", [node.this, given("start"), given("length")]
            case exp.StrPosition():
                name, arguments = "locate", [given("substr"), node.this, given("position")]
            case exp.Trim() if node.text("position").upper() in ("", "BOTH"):
                name, arguments = "btrim" if node.expression else "trim", [node.this, node.expression]
            case _:
                return None
        if name not in known():
            arguments = []  # so that the complaint is about the function
        return self._apply(name, self._all(*arguments))

    def _case(self, node: exp.Case) -> Term:
        branches = []
        for branch in node.args["ifs"]:
            when = self._left(branch)
            if node.this:
                when = terms.compare(self._left(node), "=", when, self.dialect)
            branches.append((when, self.compile(branch.args["true"])))
        return terms.choose(branches, [*self._all(node.args.get("default")), NULL][0], self.dialect)

    def _named(self, name: str) -> Term:
        if name.lower() in self.nearby:
            return self.nearby[name.lower()]
        if (found := self.row.find(name)) is None:
            names = [*self.nearby, *(column for column, _ in self.row.fields)]
            raise ValueError(f'there is no column "{name}".{suggest(name, names)}')
        self.columns[found[0]] = None
        self.column_in_lambda |= self.in_lambda
        return Term(self._build_access(identifier(found[0]), found[1]), found[1])

    def _build_access(self, sql: str, type_: DataType) -> str:
        return self.dialect.build_float_access(sql) if type_.name in EXACT_BITS else sql

    def _field(self, parent: Term, name: str) -> Term:
        if isinstance(parent.type, Array):
            # Delta accepts `items.sku` in a CHECK, and then fails every write.
            variable = self._variable(parent.type)
            member = self._field(variable, name)
            sql = f"transform({parent.sql}, {variable.sql} -> {member.sql})"
            return derive(sql, Array(member.type), [parent])
        if parent.family == "map":
            return self._apply("get", [parent, Term(literal(name), STRING, text=name)])
        fields = parent.type if isinstance(parent.type, Struct) else Struct(())
        if (found := fields.find(name)) is None:
            raise ValueError(f'{parent.sql} has no field "{name}".{suggest(name, dict(fields.fields))}')
        return derive(self._build_access(f"{parent.operand}.{identifier(found[0])}", found[1]), found[1], [parent])

    def _variable(self, array: Array) -> Term:
        self.variables += 1
        while self.row.find(f"v{self.variables}"):
            self.variables += 1
        return Term(f"v{self.variables}", array.element)

    def _with_lambda(self, name: str, arguments: Sequence[exp.Expr]) -> Term:
        match arguments:
            case [values, exp.Lambda(expressions=[parameter]) as function]:
                array = self.compile(values)
            case _:
                raise ValueError(f"write it as {name}(array, x -> ...).")
        if not isinstance(array.type, Array):
            raise ValueError(f"{name}() needs an array, but {array.sql} is {array.family}.")
        variable = self._variable(array.type)
        outside = self.nearby, self.in_lambda
        self.nearby, self.in_lambda = {**self.nearby, parameter.name.lower(): variable}, True
        body = self._left(function)
        self.nearby, self.in_lambda = outside
        if name != "transform":
            expect(body, ["boolean"], f"{name}()")
        if body.failure:
            body = replace(body, failure=f"coalesce(exists({array.sql}, {variable.sql} -> {body.failure}), false)")
        type_ = {"transform": Array(body.type), "filter": array.type}.get(name, BOOLEAN)
        signs = [0, 1] if type_ == BOOLEAN else []
        return derive(f"{name}({array.sql}, {variable.sql} -> {body.sql})", type_, [array, body], signs=signs)
