"""Vets the SQL of an audit: one query that reads only the tables named in braces."""

import re
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from enforcer.rules import functions
from enforcer.rules.parsing import TOO_DEEP, AsWritten, parse_statement, refuse_substitution
from enforcer.rules.quoting import identifier, literal, replace_placeholders

# Beyond those of a check. Each is one of Spark's own, and gives the same result for the same rows.
_MORE_FUNCTIONS = """
any any_value approx_count_distinct approx_percentile array_agg avg bit_and bit_or bool_and bool_or collect_list
collect_set corr count count_if covar_pop covar_samp every first first_value grouping kurtosis last last_value max
max_by mean median min min_by mode percentile percentile_approx percentile_cont percentile_disc skewness some std
stddev stddev_pop stddev_samp sum try_avg try_sum var_pop var_samp variance
cume_dist dense_rank lag lead nth_value ntile percent_rank rank row_number
explode explode_outer inline posexplode range sequence stack
aggregate exists filter forall transform array_join array_sort sort_array flatten map named_struct struct
add_months date date_add date_diff date_format date_sub date_trunc dateadd datediff from_unixtime last_day make_date
make_interval months_between timestamp timestampadd timestampdiff to_date to_timestamp trunc unix_timestamp
concat_ws from_json get_json_object hash levenshtein md5 sha2 to_json typeof xxhash64
"""
_NOT_READING = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Hint, exp.QueryTransform, exp.TableSample, exp.Version)


@dataclass(frozen=True)
class Query:
    sql: str  # reads each table as `{name}`, in backticks
    tables: tuple[str, ...]  # in lower case
    reads: frozenset[str] | None  # the lower-cased names that values may be computed from; None for any
    aliases: frozenset[str]  # the names that it gives


def compile_query(text: str) -> Query:
    """Raises ValueError with the reason."""
    tree = parse_statement(replace_placeholders(text, lambda name: identifier(f"{{{name.lower()}}}")))
    if not isinstance(tree, exp.Query) or tree.find(*_NOT_READING):
        raise ValueError("an audit is one SELECT, which only reads, without hints, samples or scripts.")
    if tree.find(exp.CurrentUser, exp.SessionUser, exp.CurrentCatalog):
        raise ValueError("a verdict cannot depend on who runs it.")
    for call in tree.find_all(exp.Anonymous):
        is_qualified = isinstance(call.parent, exp.Dot) and call.arg_key == "expression"
        if is_qualified or call.name.lower() not in (*functions.known(), *_MORE_FUNCTIONS.split()):
            raise ValueError(f"the function {call.name}() is not allowed in an audit.")
    tables = dict.fromkeys(filter(None, map(_placeholder, list(tree.find_all(exp.Table)))))
    for column in tree.find_all(exp.Column):
        first, *rest = column.parts
        if rest and _is_placeholder(first.name):
            first.replace(exp.to_identifier(_alias(first.name), quoted=True))
    reads = frozenset(part.name.lower() for column in tree.find_all(exp.Column) for part in column.parts)
    aliases = {node.alias.lower() for node in tree.find_all(exp.Alias)}
    # These pass values on under names that do not tell where they came from.
    hides_origins = any(alias.columns for alias in tree.find_all(exp.TableAlias)) or tree.find(
        exp.Union, exp.Aliases, exp.Pivot
    )
    stars = [star for star in tree.find_all(exp.Star) if star.parent and star.parent.name.lower() != "count"]
    relabels = any(alias.columns and isinstance(alias.parent, exp.Table) for alias in tree.find_all(exp.TableAlias))
    is_packed = relabels or any(
        hides_origins or isinstance(star.find_ancestor(exp.Func, exp.Select), exp.Func) for star in stars
    )
    if hides_origins:
        aliases |= {name.name.lower() for name in tree.find_all(exp.Identifier)}
    return Query(_generated(tree), tuple(tables), None if is_packed else reads, frozenset(aliases))


def _is_placeholder(name: str) -> bool:
    """Any name may stand in quotes, so a brace alone does not tell."""
    return bool(re.fullmatch(r"\{\w[\w.-]*\}", name)) and name == name.lower()


def _alias(placeholder: str) -> str:
    return placeholder.strip("{}").rpartition(".")[2]


def _placeholder(table: exp.Table) -> str | None:
    """The table's name, if it is one in braces. It may then be called by that name in the query."""
    if not table.db and (isinstance(table.this, exp.Func) or table.name.lower() in _defined_before(table)):
        return None
    if table.db or not _is_placeholder(table.name):
        name = ".".join(part.name for part in table.parts)
        raise ValueError(f'it reads "{name}". Write {{batch}}, {{this}} or the name of a table in braces, unquoted.')
    if not table.alias:
        table.set("alias", exp.TableAlias(this=exp.to_identifier(_alias(table.name), quoted=True)))
    return table.name.strip("{}")


def _defined_before(node: exp.Expr) -> set[str]:
    """The names that WITH clauses have given by this point."""
    names: set[str] = set()
    while parent := node.parent:
        if isinstance(parent, exp.With):
            names |= {each.alias.lower() for each in parent.expressions[: node.index]}
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            names |= {each.alias.lower() for each in parent.ctes}
        node = parent
    return names


def _generated(tree: exp.Expr) -> str:
    """Spark gets what was vetted, and not the user's text."""
    for text in list(tree.find_all(exp.Literal, exp.RawString)):
        if (text.is_string or isinstance(text, exp.RawString)) and not isinstance(text.parent, exp.Interval):
            text.replace(exp.Var(this=literal(text.this)))
    try:
        sql = tree.sql(AsWritten(), comments=False, unsupported_level=ErrorLevel.RAISE)
    except (SqlglotError, RecursionError) as error:
        if isinstance(error, RecursionError) or isinstance(error.__context__, RecursionError):
            raise ValueError(TOO_DEEP) from None
        raise ValueError(f"Spark cannot run it: {error}") from None
    # Escapes may have spelled it in an interval or an alias, which are not written as our literals.
    refuse_substitution(sql)
    return sql
