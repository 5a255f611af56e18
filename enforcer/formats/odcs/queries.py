"""Translate the query of a quality rule from its source dialect to Spark SQL with native placeholders."""

import re
from collections.abc import Mapping, Sequence

from sqlglot import exp

from enforcer.contract.paths import Path
from enforcer.formats.odcs.contract_builder import ContractBuilder, is_single_valued, path_to_sql
from enforcer.formats.odcs.sections import Section, expand_variables
from enforcer.formats.odcs.thresholds import Threshold, build_comparison_sql
from enforcer.formats.warehouse import SPARK_DIALECTS, translate
from enforcer.rules.dialects import Dialect
from enforcer.rules.expressions import compile_condition
from enforcer.rules.parsing import AsWritten, parse_expression, parse_statement
from enforcer.rules.queries import compile_query
from enforcer.rules.quoting import identifier, replace_placeholders

_COUNT = r"SELECT\s+COUNT\s*\(\s*[*1]\s*\)(?:\s+AS\s+\w+)?\s+FROM\s+"
_QUANTILE = re.compile("(?:percentile|quantile)_(cont|disc)", re.IGNORECASE)
_NILADIC_FUNCTIONS = ("current_date", "current_timestamp")


def _build_placeholder_pattern(names: str) -> str:
    return rf"""["`]?\$?\{{\{{?\s*(?:{names})\s*\}}\}}?["`]?"""


def translate_query(
    rule: Section,
    builder: ContractBuilder,
    path: Path,
    builders: Mapping[str, ContractBuilder],
    dialects: Sequence[str],
) -> str:
    """Translate the query of `rule` from the first of `dialects` that succeeds, or raise the first ValueError."""
    text = rule.get_raw("query")
    if not isinstance(text, str):
        raise ValueError('the rule requires a "query".')
    text = re.sub(_build_placeholder_pattern("schema|catalog|database|dataset|project") + r"\s*\.\s*", "", text)
    text = re.sub(_build_placeholder_pattern("object|model|table"), "{this}", text)
    field_pattern = _build_placeholder_pattern("property|field|column")
    if re.search(field_pattern, text):
        if not path or not is_single_valued(path) or path not in builder.types:
            raise ValueError("the query has a field placeholder, but the rule is not on a single-valued field.")
        text = re.sub(field_pattern, "{_field}", text)
    text = expand_variables(text) if rule.has_variables else text
    names = {f'"{step}"'.lower() for steps in (*builder.types, builders) for step in steps}
    if len(dialects) > 1 and names & set(re.findall(r'"[^"]*"', text.lower())):  # Spark would parse them as strings
        dialects = sorted(dialects, key=lambda dialect: dialect in SPARK_DIALECTS and "dialect" not in rule)
    errors = []
    for dialect in dialects:
        try:
            sql = translate(text, dialect).replace("{_field}", path_to_sql(path))
            return _rewrite_for_spark(sql, builder, builders)
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _rewrite_for_spark(sql: str, builder: ContractBuilder, builders: Mapping[str, ContractBuilder]) -> str:
    tree = parse_statement(replace_placeholders(sql, lambda name: identifier(f"{{{name}}}")))
    original_tree = tree.copy()
    _replace_table_names(tree, builder, builders)
    _replace_logical_column_names(tree, builder)
    for node in reversed(list(tree.walk())):  # the innermost first
        if replacement := _find_spark_replacement(node):
            node.replace(replacement)
    if tree != original_tree:
        sql = re.sub(r"`(\{[\w.-]+\})`", r"\1", tree.sql(AsWritten(), comments=False))
    source_builders = [builder if name == "this" else builders.get(name) for name in compile_query(sql).tables]
    if isinstance(tree, exp.Query) and len(tree.selects) != 1:
        raise ValueError("the query returns several columns: expected one value.")
    if all(source and source.types for source in source_builders):
        _validate_columns(tree, [source for source in source_builders if source])
    return sql


def _replace_table_names(tree: exp.Expr, builder: ContractBuilder, builders: Mapping[str, ContractBuilder]) -> None:
    cte_names = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    qualifiers = {column.table.lower() for column in tree.find_all(exp.Column)}
    for table in list(tree.find_all(exp.Table)):
        name, qualified_name = table.name, ".".join(part.name for part in table.parts)
        if (
            not isinstance(table.this, exp.Identifier)
            or qualified_name.lower() in cte_names
            or qualified_name.startswith("{")
        ):
            continue
        table_builder = builders.get(qualified_name.lower()) or builders.get(name.lower())
        if name == "{this}" or table_builder is builder:
            target = "this"
        elif table_builder:
            target = table_builder.name
        else:
            target = qualified_name
        if not re.fullmatch(r"\w[\w.-]*", target):
            raise ValueError(f'the query reads "{qualified_name}", which is not the table of a contract.')
        if not table.alias and name.lower() in qualifiers and name != "{this}":
            table.set("alias", exp.TableAlias(this=table.this.copy()))
        table.set("this", exp.to_identifier(f"{{{target}}}", quoted=True))
        table.set("db", None)
        table.set("catalog", None)


def _replace_logical_column_names(tree: exp.Expr, builder: ContractBuilder) -> None:
    """Replace logical column names with physical ones, unless the query reads another table that may have them."""
    reserved_names = {str(path[0]).lower() for path in builder.types}
    reserved_names |= {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    if all(table.name == "{this}" or not table.name.startswith("{") for table in tree.find_all(exp.Table)):
        for column in tree.find_all(exp.Column):
            physical_path = builder.aliases.get(column.name.lower(), ())
            if len(physical_path) == 1 and column.name.lower() not in reserved_names:
                column.set("this", exp.to_identifier(str(physical_path[0]), quoted=True))


def _find_spark_replacement(node: exp.Expr) -> exp.Expr | None:
    """Return a replacement for a common construct that translation leaves unchanged but Spark cannot run."""
    match node:
        case exp.Extract() if node.name.lower() == "epoch":
            return _build_epoch_seconds(node.expression)
        case exp.Anonymous(expressions=[values, fraction]) if match := _QUANTILE.fullmatch(node.name):
            order = exp.Order(expressions=[exp.Ordered(this=values, nulls_first=True)])
            return exp.WithinGroup(
                this=exp.Anonymous(this=f"percentile_{match[1]}", expressions=[fraction]), expression=order
            )
        case exp.Anonymous(parent=exp.Div(), arg_key="expression") if node.name.lower() == "count":
            return exp.Anonymous(this="NULLIF", expressions=[node.copy(), exp.Literal.number(0)])  # an empty table
    return None


def _build_epoch_seconds(node: exp.Expr) -> exp.Expr:
    """Emulate EPOCH, which Spark lacks. The epoch of a difference is the difference of the operands' epochs."""
    node = node.unnest()
    if isinstance(node, exp.Sub) and not node.expression.find(exp.Interval):
        micros = f"({_build_epoch_micros_sql(node.this)} - {_build_epoch_micros_sql(node.expression)})"
    else:
        micros = _build_epoch_micros_sql(node)
    return exp.Paren(this=parse_expression(f"{micros} / 1000000"))


def _build_epoch_micros_sql(node: exp.Expr) -> str:
    return f"unix_micros(CAST({node.sql(AsWritten())} AS TIMESTAMP))"


def _validate_columns(tree: exp.Expr, builders: Sequence[ContractBuilder]) -> None:
    """Raise ValueError for an unresolved column, because a query that Spark cannot run would block every write."""
    known_names = {str(path[0]).lower() for builder in builders for path in builder.types} | set(_NILADIC_FUNCTIONS)
    known_names |= {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    known_names |= {
        name.name.lower() for alias in tree.find_all(exp.TableAlias) for name in alias.find_all(exp.Identifier)
    }
    for column in tree.find_all(exp.Column):
        call = column.parent if isinstance(column.parent, exp.Anonymous) else None
        is_unit = call and len(call.expressions) == 3 and column.index == 0 and re.search("(?i)diff|add", call.name)
        if not (is_unit or column.is_star or known_names & {part.name.lower() for part in column.parts}):
            raise ValueError(f'there is no column "{column.name}".')
    for star in tree.find_all(exp.Star):
        if isinstance(star.parent, exp.Anonymous) and star.parent.name.lower() in ("avg", "sum", "min", "max"):
            raise ValueError(f"{star.parent.name}(*) requires a column argument.")


def extract_row_predicate(query: str, builder: ContractBuilder) -> str | None:
    """Return the predicate that each row must satisfy, if `query` only counts the rows that violate it."""
    match = re.fullmatch(rf"{_COUNT}\{{this\}}\s+WHERE\b\s*(.+)", query, re.IGNORECASE | re.DOTALL)
    if not match:
        return None
    negated = re.fullmatch(r"NOT\s*\((.+)\)", match[1], re.IGNORECASE | re.DOTALL)
    candidates = [(f"NOT ({match[1]})", match[1])]
    if negated:
        candidates.insert(0, (negated[1], negated[1]))
    for expression, text in candidates:
        try:
            compile_condition(text, builder.row_type, Dialect("UTC"))
            return expression.strip()
        except ValueError:
            continue
    return None


def extract_counted_subquery(query: str) -> str | None:
    """Return the subquery of `query`, if `query` only counts its rows."""
    match = re.fullmatch(rf"{_COUNT}\((.+)\)(?:\s+(?:AS\s+)?\w+)?", query, re.IGNORECASE | re.DOTALL)
    try:
        return match[1].strip() if match and compile_query(match[1]) else None
    except ValueError:
        return None


def build_threshold_sql(query: str, threshold: Threshold) -> str:
    """Return SQL that selects the value of `query` if it violates `threshold`."""
    # Some databases return true where a rule expects 1, or vice versa. Spark cannot compare booleans with numbers.
    boolean_literals = {"true": "1", "false": "0", "1": "1", "0": "0"}
    is_boolean = all(operator in ("=", "<>") and bound in boolean_literals for operator, bound in threshold.comparisons)
    if not is_boolean or threshold.outside:
        return build_comparison_sql(query, threshold.to_sql("value"))
    numeric = Threshold(tuple((operator, boolean_literals[bound]) for operator, bound in threshold.comparisons))
    return build_comparison_sql(query, numeric.to_sql("CAST(value AS DOUBLE)"))
