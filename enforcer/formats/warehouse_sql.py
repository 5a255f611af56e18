"""Translates SQL with sqlglot, and corrects it where the result would mean something else."""

import re
from collections.abc import Collection
from functools import partial

from sqlglot import Dialect, exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError

from enforcer.contract.types import STRING, backticked, without_lengths
from enforcer.formats.warehouse import SPARK_DIALECTS, warehouse_type
from enforcer.rules.parsing import MAX_EXPRESSION_LENGTH, TOO_DEEP
from enforcer.rules.quoting import literal, replace_placeholders

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.|"")*"|`(?:[^`]|``)*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_NOT_SPARK = re.compile(r"::|[\w)\]]\s*!?~|\bsimilar\s+to\b|=\s*any\s*\(|<>\s*all\s*\(", re.IGNORECASE)
_BEFORE_A_VALUE = re.compile(r"(?:[=<>,]|\b(?:like|ilike|rlike|then|else|between|in\s*\())\s*$", re.IGNORECASE)
_BEFORE_A_CONDITION = re.compile(r"(?:^|\b(?:or|not|where))[\s(]*$", re.IGNORECASE)
_UNITS = ("YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")


def to_spark(sql: str, dialect: str | None, columns: Collection[str] | None) -> str:
    if len(sql) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"an expression has at most {MAX_EXPRESSION_LENGTH:,} characters.")
    if dialect not in (None, *SPARK_DIALECTS):
        return _transpiled(sql, str(dialect), dialect)
    sql = _QUOTED.sub(lambda found: " " if found[0][0] in "-/" else found[0], sql).strip().removesuffix(";").rstrip()
    if dialect is None:
        sql = _with_backticks(sql, columns)
    if not _NOT_SPARK.search(_QUOTED.sub("_", sql)):
        return sql
    if dialect is not None:
        return _transpiled(sql, "databricks", dialect)
    return _transpiled(_QUOTED.sub(lambda found: _standard_quotes(found[0]), sql), "postgres", None)


def _with_backticks(sql: str, columns: Collection[str] | None) -> str:
    """Double quotes hold a name in standard SQL, and text in Spark and BigQuery."""
    quoted = list(_QUOTED.finditer(sql))
    doubles = [found for found in quoted if found[0][0] == '"']
    if columns is None:
        has_text = any(found[0][0] == "'" for found in quoted)
        are_values = not has_text and all(_BEFORE_A_VALUE.search(sql[: found.start()][-40:]) for found in doubles)
        columns = [] if are_values else [found[0][1:-1] for found in doubles]
    names = {f'"{name.lower()}"' for name in columns}
    # Taken for text, a misspelt name could make a condition true of every row.
    names |= {found[0].lower() for found in doubles if _BEFORE_A_CONDITION.search(sql[: found.start()][-40:])}
    return _QUOTED.sub(lambda found: backticked(found[0][1:-1]) if found[0].lower() in names else found[0], sql)


def _standard_quotes(quoted: str) -> str:
    if quoted[0] == "`":
        return '"' + quoted[1:-1].replace("``", "`") + '"'
    return "'" + quoted[1:-1].replace("'", "''") + "'" if quoted[0] == '"' else quoted


def _transpiled(sql: str, syntax: str, dialect: str | None) -> str:
    written: dict[str, str] = {}

    def hidden(name: str) -> str:
        word = f"_placeholder_{len(written)}_"
        written[word] = f"{{{name}}}"
        return word

    source = Dialect.get_or_raise(syntax)
    text = replace_placeholders(sql, hidden)
    is_query = re.match(r"[\s(]*(select|with)\b", _QUOTED.sub(" ", text), re.IGNORECASE)
    try:
        parsed = source.parse(text) if is_query else source.parse_into(exp.Condition, text)
        trees = [tree for tree in parsed if tree and not isinstance(tree, exp.Semicolon)]
        if len(trees) != 1:
            raise ValueError("it holds more than one statement." if trees else "it is empty.")
        root = exp.Paren(this=trees[0])
        for node in reversed(list(trees[0].walk())):  # the innermost first
            if (better := _corrected(node, syntax, dialect)) is not node:
                node.replace(better)
        text = root.this.sql("spark", comments=False, unsupported_level=ErrorLevel.RAISE)
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise ValueError(f'it is not valid {f"{dialect} " * bool(dialect)}SQL near "{near or sql}".') from None
    except SqlglotError as error:
        raise ValueError(f"it cannot be translated to Spark SQL: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    return re.sub(r"_placeholder_\d+_", partial(_swapped, written), text)


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=[argument.copy() for argument in arguments])


def _corrected(node: exp.Expr, syntax: str, dialect: str | None) -> exp.Expr:
    match node:
        case exp.Cast():
            return _cast(node, syntax, dialect)
        case exp.RegexpLike() | exp.RegexpILike() | exp.RegexpFullMatch() | exp.SimilarTo():
            return _match(node, syntax)
        case exp.EQ(expression=exp.Any()) | exp.NEQ(expression=exp.All() | exp.Anonymous(this="ALL" | "all")):
            values = next(node.expression.iter_expressions(), node).unnest()
            if isinstance(values, exp.Array):
                within = exp.In(this=node.this, expressions=values.expressions)
                return within if isinstance(node, exp.EQ) else exp.Not(this=within)
        case exp.DateAdd() | exp.DateSub() | exp.TimestampAdd() | exp.TimestampSub() | exp.DatetimeAdd():
            amount, unit = node.expression.sql().strip("'"), node.text("unit").upper().removesuffix("S")
            if re.fullmatch(r"-?\d+", amount) and unit in _UNITS:
                operator = exp.Sub if node.key.endswith("sub") else exp.Add
                interval = exp.Interval(this=exp.Literal.string(amount), unit=exp.var(unit))
                return exp.Paren(this=operator(this=node.this, expression=interval))
        case exp.DateDiff() if node.text("unit").upper() == "DAY" and syntax not in SPARK_DIALECTS:
            # They count midnights, as Spark does only without a unit.
            return _call("datediff", node.this, node.expression)
        case exp.Bracket(expressions=[index]) if dialect and Dialect.get_or_raise(syntax).INDEX_OFFSET == 1:
            return _call("element_at", node.this, index)
        case exp.Log(expression=None) if syntax in ("postgres", "redshift", "duckdb"):
            return _call("log10", node.this)
        case exp.Trim() if not node.expression:
            return _call(
                {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "trim"), node.this
            )
    return node


def _cast(node: exp.Cast, syntax: str, dialect: str | None) -> exp.Expr:
    written = node.to.sql(syntax)
    # Postgres has no other spelling for these.
    written = {"TIMESTAMPNTZ": "timestamp_ntz"}.get(node.to.this.name, written) if dialect is None else written
    type_ = without_lengths(warehouse_type(written, dialect))
    if type_ == STRING and not node.to.is_type(*exp.DataType.TEXT_TYPES, "bpchar", "uuid"):
        if node.to.is_type("interval") and node.this.is_string:
            return exp.Interval(this=node.this)
        raise ValueError(f"Spark has no type {written} to cast to.")
    keyword = "TRY_CAST" if node.args.get("safe") else "CAST"
    return exp.Var(this=f"{keyword}({node.this.sql('spark', unsupported_level=ErrorLevel.RAISE)} AS {type_})")


def _match(node: exp.Expr, syntax: str) -> exp.Expr:
    flags = node.text("flag") + node.text("options") + "i" * isinstance(node, exp.RegexpILike)
    is_whole = isinstance(node, exp.RegexpFullMatch | exp.SimilarTo) or syntax == "snowflake"
    pattern = node.expression.unnest()
    texts = filter(None, [pattern, node.args.get("flag"), node.args.get("options")])
    if not all(each.is_string or isinstance(each, exp.RawString) for each in texts):
        raise ValueError("a pattern must be written out as text.")
    text = pattern.name
    if isinstance(node, exp.SimilarTo) and syntax != "duckdb":
        wildcards = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}
        text = re.sub(r"\\.|\[[^\]]*\]|.", partial(_swapped, wildcards), text)
        flags += "s"
    if set(flags) - set("cims"):
        raise ValueError(f'the flags "{flags}" of a pattern cannot be translated.')
    # Of "c" and "i", the later one holds.
    modes = "".join(sorted(set(flags) - set("ci" if flags.rfind("c") > flags.rfind("i") else "c")))
    text = f"(?{modes})" * bool(modes) + (f"^(?:{text})$" if is_whole else text)
    return exp.RegexpLike(this=node.this, expression=exp.Var(this=literal(text)))


def _swapped(replacements: dict[str, str], found: re.Match[str]) -> str:
    return replacements.get(found[0], found[0])
