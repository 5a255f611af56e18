"""A caller's condition on rows, such as that of a delete or an overwrite."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlglot import exp

from enforcer.contract.types import Struct
from enforcer.errors import ContractError
from enforcer.rules import clock
from enforcer.rules.dialects import FilterDialect
from enforcer.rules.expressions import compile_condition, compile_tree
from enforcer.rules.parsing import parse_expression
from enforcer.rules.quoting import literal, replace_call


@dataclass(frozen=True)
class RowFilter:
    sql: str  # which means the same in each of the write's queries
    columns: tuple[str, ...]
    disjuncts: Sequence[tuple[str, tuple[str, ...]]]  # the SQL and the columns of each operand of its outermost OR
    reads_clock: bool = False


ALL_ROWS = RowFilter("true", (), [("true", ())])


def compile_filter(text: str, parameter: str, row: Struct, time_zone: str, timestamp: str | None = None) -> RowFilter:
    """Compile the value of `parameter`. The clock reads `timestamp`, or else the present time. Raises ContractError."""
    if not isinstance(text, str):
        raise ContractError(f"{parameter} takes a SQL condition as text, not a {type(text).__name__}.")
    dialect, now = FilterDialect(time_zone), f"TIMESTAMP_LTZ {literal(timestamp or str(datetime.now(UTC)))}"
    try:
        condition = compile_condition(text, row, dialect)
        tree = parse_expression(text).unnest()
        parts = (
            [compile_tree(node, row, dialect) for node in tree.flatten()] if isinstance(tree, exp.Or) else [condition]
        )
    except ValueError as error:
        raise ContractError(f"{parameter} cannot be used: {error}") from None
    sql = replace_call(condition.sql, clock.NOW, now)
    disjuncts = [(replace_call(part.sql, clock.NOW, now), part.columns) for part in parts]
    return RowFilter(sql, condition.columns, disjuncts, reads_clock=sql != condition.sql)
