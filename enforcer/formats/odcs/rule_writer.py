"""Export a contract's rules as ODCS quality rules and service levels, so that other tools can run them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

from enforcer.contract.documents import Data
from enforcer.contract.model import Check, Contract, Declared, Key, Limit, Metric, SqlAudit, Unenforced
from enforcer.contract.paths import Path
from enforcer.contract.types import DataType
from enforcer.formats.odcs.contract_builder import is_single_valued, path_to_sql
from enforcer.formats.odcs.java_to_ecma import translate_to_ecma
from enforcer.formats.odcs.quality import PROSE_PREFIX
from enforcer.formats.odcs.thresholds import OPERATORS, parse_number
from enforcer.rules import metrics
from enforcer.rules.quoting import replace_placeholders, tokens
from enforcer.rules.values import typed_literal

_KEYS_BY_OPERATOR = {symbol: key for key, symbol in OPERATORS.items()}
_AGGREGATES = {
    **{name: f"{name.upper()}({{}})" for name in ("min", "max", "sum", "median", "stddev")},
    "mean": "AVG({})",
    "distinct_count": "COUNT(DISTINCT {})",
    "null_share": "1 - COUNT({}) / NULLIF(COUNT(*), 0)",
    "duplicate_share": "(COUNT({0}) - COUNT(DISTINCT {0})) / NULLIF(COUNT(*), 0)",
}
_COMPARISON_SQL = re.compile(r"SELECT value FROM \((.+)\) AS measured\(value\) WHERE NOT \((.+)\)", re.DOTALL)


def to_yaml_value(text: str, type_: DataType) -> object:
    if type_.family == "boolean" and text in ("true", "false"):
        return text == "true"
    if type_.family == "number" and (number := parse_number(text)) is not None:
        return number
    return text


def has_default_settings(rule: Declared) -> bool:
    """Return True if `rule` needs no severity, tolerance or filter, so that a simple ODCS key can express it."""
    return rule.severity == "error" and not rule.tolerance and rule.where is None


def _build_rule(rule: Declared, **attributes: object) -> Data:
    entry = {"name": rule.name, "description": getattr(rule, "description", None), **attributes}
    entry["severity"] = "warning" if rule.severity == "warn" else None
    return {key: value for key, value in entry.items() if value is not None}


def _build_threshold(rule: Declared) -> Data:
    if not (tolerance := rule.tolerance):
        return {"mustBe": 0}
    if tolerance.is_share:
        return {"mustBeLessOrEqualTo": (tolerance.amount * 100).normalize(), "unit": "percent"}
    return {"mustBeLessOrEqualTo": tolerance.amount}


def _build_count_rule(rule: Declared, source: str) -> Data:
    """Build a SQL rule that counts violations. `source` is a FROM clause that yields the violating rows."""
    is_share = rule.tolerance and rule.tolerance.is_share
    count_sql = "100.0 * COUNT(*) / NULLIF((SELECT COUNT(*) FROM {object}), 0)" if is_share else "COUNT(*)"
    return _build_rule(rule, type="sql", query=f"SELECT {count_sql} FROM {source}", **_build_threshold(rule))


def _build_predicate_rule(rule: Declared, condition: str) -> Data:
    where = f"({rule.where}) AND " if rule.where else ""
    return _build_count_rule(rule, f"{{object}} WHERE {where}NOT ({condition})")


def export_check(check: Check, path: Path, contract: Contract) -> Iterator[Data]:
    if len(path) > 1:  # the check refers to sibling fields, which are out of scope in a query
        return
    expression = check.expression.strip()
    if path and not contract.row_type.find("this") and "this" in map(str.lower, tokens(expression)):
        pattern = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`)|(?<![\w.])this\b"""
        expression = re.sub(pattern, lambda match: match[1] or "{property}", expression, flags=re.IGNORECASE)
    yield _build_predicate_rule(check, expression)


def export_limit(limit: Limit, path: Path, type_: DataType, time_zone: str) -> Iterator[Data]:
    """Export a `limit` that `logicalTypeOptions` cannot express."""
    if limit.key in ("enum", "pattern") and limit.where is None:
        valid_values = [to_yaml_value(text, type_) for text in limit.values]
        arguments = (
            {"validValues": valid_values} if limit.key == "enum" else {"pattern": translate_to_ecma(limit.values[0])}
        )
        if None not in arguments.values():  # an untranslatable pattern is stored in the custom property
            yield _build_rule(limit, metric="invalidValues", arguments=arguments, **_build_threshold(limit))
    elif is_single_valued(path) and limit.key not in ("pattern", "format"):
        with suppress(ValueError):
            yield _build_predicate_rule(limit, _build_limit_predicate(limit, path_to_sql(path), type_, time_zone))


def _build_limit_predicate(limit: Limit, name: str, type_: DataType, time_zone: str) -> str:
    if limit.key.endswith("length"):
        measure = "size" if type_.family in ("array", "map") else "length"
        return f"{measure}({name}) {metrics.OPERATORS[limit.key[:3]]} {int(limit.values[0])}"
    values = [typed_literal(text, type_, time_zone) for text in limit.values]
    if limit.key == "enum":
        return f"{name} IN ({', '.join(values)})"
    return f"{name} {metrics.OPERATORS[limit.key]} {limit.values[0] if type_.family == 'number' else values[0]}"


def export_key(key: Key) -> Iterator[Data]:
    if not all(map(is_single_valued, key.columns)):
        return
    if key.where is None and not key.tolerance:
        names = [".".join(map(str, path)) for path in key.columns]
        yield _build_rule(key, metric="duplicateValues", arguments={"properties": names}, mustBe=0)
        return
    names = list(map(path_to_sql, key.columns))
    predicates = [f"{name} IS NOT NULL" for name in names]
    if key.where:
        predicates.append(f"({key.where})")
    where = " AND ".join(predicates)
    counts_sql = f"SELECT COUNT(*) OVER (PARTITION BY {', '.join(names)}) AS copies FROM {{object}} WHERE {where}"
    yield _build_count_rule(key, f"({counts_sql}) AS keys WHERE copies > 1")


def export_sql_audit(audit: SqlAudit, contract: Contract) -> Iterator[Data]:
    if audit.where is not None:
        return
    own_table_names = ("this", "batch", contract.name.lower())
    sql = (
        replace_placeholders(audit.sql, lambda name: "{object}" if name.lower() in own_table_names else name)
        .strip()
        .rstrip(";")
    )
    if (match := _COMPARISON_SQL.fullmatch(sql)) and (operators := _parse_operators(match[2])):
        yield from (_build_rule(audit, type="sql", query=match[1], **operator) for operator in operators)
    else:
        if "--" in sql:  # a trailing line comment would include the closing parenthesis
            sql += "\n"
        yield _build_count_rule(audit, f"({sql}) AS offenders")


def _parse_operators(condition: str) -> list[Data]:
    """Recover the ODCS operators, one per rule, from which the reader generated `condition`."""
    parts = condition.replace("CAST(value AS DOUBLE)", "value").split(" AND ")
    matches = [match for part in parts if (match := re.fullmatch(r"value (=|<>|[<>]=?) (-?\d+\.?\d*)", part))]
    return _split_operators([(match[1], Decimal(match[2])) for match in matches]) if len(matches) == len(parts) else []


def _split_operators(comparisons: list[tuple[str, Decimal]]) -> list[Data]:
    """Return one operator per rule. `mustBeBetween` excludes its endpoints, so most ranges need two rules."""
    match comparisons:
        case [(">=", minimum), ("<=", maximum)] if minimum == maximum:
            return [{"mustBe": minimum}]
        case [(">", minimum), ("<", maximum)] if minimum < maximum:
            return [{"mustBeBetween": [minimum, maximum]}]
    return [{_KEYS_BY_OPERATOR[symbol]: bound} for symbol, bound in comparisons]


def export_metric(metric: Metric) -> Iterator[Data]:
    bounds = {key: bound for key, text in metric.bounds if (bound := _parse_bound(text)) is not None}
    if metric.group_by or len(bounds) < len(metric.bounds) or len(metric.columns) > 1:
        return
    if not all(map(is_single_valued, metric.columns)):
        return
    where = f" WHERE {metric.where}" if metric.where else ""
    measure: Data
    if metric.metric == "row_count" and where:
        measure = {"type": "sql", "query": f"SELECT COUNT(*) FROM {{object}}{where}"}
    elif metric.metric == "row_count":
        measure = {"metric": "rowCount"}
    elif metric.metric == "null_share" and metric.columns and not where:
        measure = {"metric": "nullValues", "unit": "percent"}
        bounds = {key: (bound * 100).normalize() for key, bound in bounds.items()}
    elif metric.metric in _AGGREGATES and metric.columns:
        aggregate = _AGGREGATES[metric.metric].format(path_to_sql(metric.columns[0]))
        measure = {"type": "sql", "query": f"SELECT {aggregate} FROM {{object}}{where}"}
    else:
        return
    for operator in _split_operators([(metrics.OPERATORS[key], bound) for key, bound in bounds.items()]):
        yield _build_rule(metric, **measure, **operator)


def _parse_bound(text: str) -> Decimal | None:
    value = parse_number(text.removesuffix("%").strip())
    return value / 100 if value is not None and text.endswith("%") else value


def export_unenforced(rule: Unenforced) -> Iterator[Data]:
    yield _build_rule(rule, type="text", description=rule.reason.removeprefix(PROSE_PREFIX))


def export_service_levels(contract: Contract) -> Iterator[Data]:
    for audit in contract.audits:
        if isinstance(audit, Metric) and audit.metric == "freshness" and not (audit.where or audit.group_by):
            with suppress(ValueError, KeyError, IndexError):
                limit, element = dict(audit.bounds)["max"], ".".join(map(str, (contract.name, *audit.columns[0])))
                seconds, single_unit = metrics.duration(limit), re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", limit)
                value, unit = (Decimal(single_unit[1]), single_unit[2]) if single_unit else (seconds, "s")
                yield {"property": "latency", "value": value, "unit": unit, "element": element}
    # Service levels in the structure that DCS uses.
    levels = contract.meta.get("servicelevels")
    for name, key in {"availability": "percentage", "retention": "period", "frequency": "interval"}.items():
        level = levels.get(name) if isinstance(levels, dict) else None
        if isinstance(level, dict) and isinstance(level.get(key), str):
            yield {"property": name, "value": level[key]}
