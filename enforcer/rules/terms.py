"""Typed pieces of SQL, and the operators that join them.

The SQL built here means the same in every session: it uses neither the session's time zone nor any
operation that ANSI mode changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from enforcer.contract.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER_BITS,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    DataType,
    Scalar,
)
from enforcer.rules import clock
from enforcer.rules.dialects import MICROSECONDS_PER_DAY, Dialect
from enforcer.rules.quoting import cast_type
from enforcer.rules.values import typed_literal

DECIMAL = Scalar("decimal", 38, 18)
INTERVAL = Scalar("interval")
MOMENTS = ("date", "timestamp", "timestamp_ntz")
MAX_SQL_LENGTH = 1_000_000


@dataclass(frozen=True)
class Term:
    sql: str
    type: DataType
    atomic: bool = True
    # As time passes the value rises (1; for a condition, turns true), falls (-1), stays (0) or does any (None).
    trend: int | None = 0
    # True where the value is NULL because it could not be computed: a division by zero, an overflow.
    failure: str | None = None
    text: str | None = None  # the value of a string literal
    number: str | None = None  # the text of a numeric literal
    leaves: tuple[Term, ...] = ()  # what arithmetic started from
    is_days: bool = False  # a difference of dates, which may stand for an interval
    exact: tuple[int, int] | None = None  # the days and microseconds of an interval literal

    @property
    def operand(self) -> str:
        return self.sql if self.atomic else f"({self.sql})"

    @property
    def family(self) -> str:
        return self.type.family


NULL = Term("NULL", VOID)


def derive(
    sql: str,
    type_: DataType,
    inputs: Sequence[Term],
    *,
    atomic: bool = True,
    signs: Sequence[int] = (),
    can_fail: bool = False,
) -> Term:
    """A term computed from others. `signs` says whether it rises or falls with each input, if either."""
    if len(sql) > MAX_SQL_LENGTH:
        raise ValueError("it is too large.")
    moving = [(term.trend, signs[n] if n < len(signs) else 0) for n, term in enumerate(inputs)]
    trends = {(trend or 0) * sign for trend, sign in moving if trend != 0}
    trend = 0 if not trends else (trends.pop() or None) if len(trends) == 1 else None
    term = Term(sql, type_, atomic, trend)
    causes = [given.failure for given in inputs if given.failure]
    if can_fail:
        # Judged from the start of a whole sum, or its SQL would grow with the square of its length.
        leaves = tuple(leaf for given in inputs for leaf in given.leaves or (given,))
        present = dict.fromkeys(f"{leaf.operand} IS NOT NULL" for leaf in leaves if leaf.number is None)
        causes = [*(leaf.failure for leaf in leaves if leaf.failure), " AND ".join(present) or "true"]
        term = replace(term, leaves=leaves)
    return _with_failure(term, causes)


def _with_failure(term: Term, causes: Sequence[str]) -> Term:
    if not causes:
        return term
    return replace(term, failure=f"({term.operand} IS NULL AND ({' OR '.join(causes)}))")


def expect(term: Term, families: Sequence[str], what: str) -> Term:
    """Spark would cast silently here, and differently in ANSI mode."""
    if term.family not in (*families, "void"):
        raise ValueError(f"{what} needs {' or '.join(families)}, but {term.sql} is {term.family}.")
    return term


def local(term: Term, dialect: Dialect) -> Term:
    """An instant as wall-clock time; any other term as it is."""
    if term.family != "timestamp":
        return term
    return replace(term, sql=dialect.build_local_timestamp(term.sql), type=TIMESTAMP_NTZ, atomic=True)


def unify(terms: Sequence[Term], dialect: Dialect) -> tuple[list[Term], DataType]:
    """Terms that are compared or chosen between, brought to one type."""
    if any(term.family == "interval" for term in terms):
        day = Term("INTERVAL '1' DAY", INTERVAL, exact=(1, 0))
        terms = [calculate(day, "*", term, dialect) if term.is_days else term for term in terms]
    known = [term for term in terms if term.text is None and term.family != "void"]
    if not known:
        return list(terms), next((term.type for term in terms if term.text is not None), VOID)
    first = known[0]
    if {term.family for term in known} <= set(MOMENTS) and len({term.family for term in known}) > 1:
        return [_as_type(local(term, dialect), TIMESTAMP_NTZ, dialect) for term in terms], TIMESTAMP_NTZ
    for term in known:
        if term.family != first.family:
            raise ValueError(f"{first.sql} is {first.family} and {term.sql} is {term.family}. CAST one of them.")
    type_ = _widest(known) if first.family == "number" else first.type
    return [_as_type(term, type_, dialect) for term in terms], type_


def typed(text: str, type_: DataType, zone: str) -> Term:
    try:
        return Term(typed_literal(text, type_, zone), type_)
    except ValueError as error:
        raise ValueError(f"{error}.") from None


def _as_type(term: Term, type_: DataType, dialect: Dialect) -> Term:
    if term.text is not None and type_.family != "text":
        return typed(term.text, type_, dialect.time_zone)
    if term.number is not None and type_.name == "float":
        return replace(typed(term.number, type_, dialect.time_zone), number=term.number)
    # ANSI mode widens a float beside an integer; the legacy mode rounds the integer.
    if type_ == DOUBLE and term.type.name == "float":
        return replace(term, sql=f"CAST({term.sql} AS DOUBLE)", type=DOUBLE, atomic=True)
    return term


def _widest(numbers: Sequence[Term]) -> DataType:
    names = {term.type.name for term in numbers}
    if len(names) == 1:
        return numbers[0].type
    if {term.type.name for term in numbers if term.number is None} == {"float"}:
        return Scalar("float")  # so that the float 0.1 equals the 0.1 that was written
    return DOUBLE if names & {"float", "double"} else DECIMAL if "decimal" in names else BIGINT


def compare(left: Term, operator: str, right: Term, dialect: Dialect) -> Term:
    (left, right), _ = unify([left, right], dialect)
    signs = {"<": (-1, 1), "<=": (-1, 1), ">": (1, -1), ">=": (1, -1)}.get(operator, ())
    sql = f"{left.operand} {operator} {right.operand}"
    return derive(sql, BOOLEAN, [left, right], atomic=False, signs=signs)


def connect(word: str, conditions: Sequence[Term]) -> Term:
    sql = f" {word} ".join(expect(term, ["boolean"], word).operand for term in conditions)
    return derive(sql, BOOLEAN, conditions, atomic=False, signs=[1] * len(conditions))


def negate(condition: Term) -> Term:
    sql = f"NOT {expect(condition, ['boolean'], 'NOT').operand}"
    return derive(sql, BOOLEAN, [condition], atomic=False, signs=[-1])


def choose(branches: Sequence[tuple[Term, Term]], otherwise: Term, dialect: Dialect) -> Term:
    """CASE. A branch that is not taken cannot fail."""
    guarded = []
    for condition, value in branches:
        if expect(condition, ["boolean"], "WHEN").failure:
            guarded.append((Term(str(condition.failure), BOOLEAN), Term("NULL", VOID, failure="true")))
        guarded.append((condition, value))
    branches, conditions = guarded, [condition for condition, _ in guarded]
    values, type_ = unify([*(value for _, value in branches), otherwise], dialect)

    def case(results: Sequence[str]) -> str:
        whens = (f"WHEN {when.sql} THEN {then}" for when, then in zip(conditions, results, strict=False))
        return f"CASE {' '.join(whens)} ELSE {results[-1]} END"

    signs = [0] * len(conditions) + [1] * len(values)
    term = derive(case([value.sql for value in values]), type_, [*conditions, *values], signs=signs)
    failed = [value.failure or "false" for value in values]
    return _with_failure(replace(term, failure=None), [case(failed)] if term.failure else [])


def calculate(left: Term, operator: str, right: Term, dialect: Dialect) -> Term:
    if {left.family, right.family} & {*MOMENTS, "interval"}:
        return _calculate_time(left, operator, right, dialect)
    terms, type_ = unify([expect(term, ["number"], f'"{operator}"') for term in (left, right)], dialect)
    a, b = terms
    is_widened = a.leaves and a.type == BIGINT
    if is_whole(a) and is_whole(b) and not is_widened:  # so that only what overflows 64 bits fails
        a, type_ = replace(a, sql=f"CAST({a.sql} AS BIGINT)", atomic=True), BIGINT
    if operator in ("%", "div"):
        sql = f"CASE WHEN {b.operand} <> 0 THEN {a.operand} {operator} {b.operand} END"
    else:
        if VOID in (a.type, b.type):
            dialect.require_typed_operands()
        name = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}[operator]
        sql = f"try_{name}({a.sql}, {b.sql})"
    type_ = BIGINT if operator == "div" else DECIMAL if operator == "/" and is_whole(a) else type_
    signs = {"+": (1, 1), "-": (1, -1)}.get(operator, ())
    return derive(sql, type_, terms, signs=signs, can_fail=True)


def is_whole(term: Term) -> bool:
    return term.type.name in INTEGER_BITS


def _calculate_time(left: Term, operator: str, right: Term, dialect: Dialect) -> Term:
    if operator == "+" and right.family in MOMENTS:
        left, right = right, left
    signs = {"+": (1, 1), "-": (1, -1)}.get(operator, ())
    shape = (left.family, operator, right.family)
    type_: DataType = INTERVAL
    if shape == ("timestamp", "-", "timestamp"):
        sql = dialect.build_timestamp_difference(left.sql, right.sql)
    elif left.family == "timestamp" and signs and right.exact and (dialect.time_zone == "UTC" or not right.exact[0]):
        sql, type_ = dialect.build_timestamp_shift(left.sql, operator, _to_microseconds(*right.exact)), TIMESTAMP
    elif left.family == "date" and signs and is_whole(right):
        name = "date_add" if operator == "+" else "date_sub"
        sql, type_ = f"{name}({left.sql}, TRY_CAST({right.sql} AS INT))", DATE
    elif left.family in MOMENTS and signs and right.family == "interval":
        sql, type_ = f"{_wall(left, dialect)} {operator} {right.operand}", TIMESTAMP_NTZ
    elif shape == ("date", "-", "date"):
        return replace(derive(f"datediff({left.sql}, {right.sql})", BIGINT, [left, right], signs=signs), is_days=True)
    elif left.family in MOMENTS and operator == "-" and right.family in MOMENTS:
        sql = dialect.build_local_difference(_wall(left, dialect), _wall(right, dialect))
    elif {left.family, right.family} == {"interval"} and signs:
        sql = f"{left.operand} {operator} {right.operand}"
    elif operator == "*" and {left.family, right.family} == {"interval", "number"}:
        interval, factor = (left, right) if left.family == "interval" else (right, left)
        sql = dialect.build_interval_product(
            f"{left.operand} * {right.operand}",
            _to_microseconds(*interval.exact) if interval.exact else None,
            factor.operand if is_whole(factor) else None,
        )
    else:
        raise ValueError("it computes {} {} {}, which has no meaning.".format(*shape))
    return derive(sql, type_, [left, right], atomic=False, signs=signs)


def _to_microseconds(days: int, microseconds: int) -> int:
    return days * MICROSECONDS_PER_DAY + microseconds


def _wall(moment: Term, dialect: Dialect) -> str:
    return cast(moment, TIMESTAMP_NTZ, dialect).operand


def cast(term: Term, target: DataType, dialect: Dialect) -> Term:
    if term.family == target.family and term.family in MOMENTS:
        return term
    if term.text is not None and target.family in MOMENTS:
        return _as_type(term, target, dialect)
    if term.family == "text" and target.family in MOMENTS:
        sql = clock.parse_moment(term.sql, target.name, dialect.time_zone)
    elif target.family == "timestamp" and term.family in MOMENTS:
        sql = clock.instant_of(term.sql, dialect.time_zone)
    elif (term.family, target.family) == ("timestamp", "date"):
        sql = dialect.build_local_date(term.sql)
    elif (term.family in MOMENTS) != (target.family in MOMENTS) and target.family != "text":
        raise ValueError(f"{term.family} cannot be cast to {target}.")
    else:
        sql = f"TRY_CAST({local(term, dialect).sql} AS {cast_type(target)})"
    between_moments = term.family in MOMENTS and target.family in MOMENTS
    can_fail = not between_moments and target.family != "text"
    return derive(sql, target, [term], signs=[1] * between_moments, can_fail=can_fail)
