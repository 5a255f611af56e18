"""One invocation of a dbt test: accessors for its arguments, and methods that add its rules to the contract."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from enforcer.contract.model import Declared, Limit, Scope, Severity, SqlAudit, Tolerance
from enforcer.contract.paths import Path
from enforcer.errors import Place
from enforcer.formats.dbt.columns import NameParts, split_name
from enforcer.formats.dbt.contract_builder import ColumnExpression, DbtContractBuilder
from enforcer.formats.dbt.rule_sql import NUMBER_LITERAL, STRING_LITERAL, build_limit_sql, build_path_sql, parse_literal
from enforcer.formats.dbt.yaml_values import as_list, is_true
from enforcer.rules.naming import slug

_DATE_OR_TIMESTAMP = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"


@dataclass
class Invocation:
    builder: DbtContractBuilder
    macro_name: str  # without its package
    arguments: Mapping[str, Any]
    column_parts: NameParts  # empty for a table-level test
    location: Place
    default_name: str  # for a rule that has neither an explicit nor a generated name
    name: str | None = None
    severity: Severity = "error"
    max_failures: int = 0  # up to this many failures only warn
    counts_rows: bool = False  # fail_calc counts rows, although the test returns distinct values
    where: str | None = None
    accessed_keys: set[str] = field(default_factory=set)  # shared by all copies of the invocation

    def get_argument(self, key: str) -> Any:
        self.accessed_keys.add(key)
        return self.builder.jinja.render(self.arguments.get(key), bare_calls=True)

    def has_argument(self, key: str) -> bool:
        return bool(self.get_argument(key))

    def get_string(self, key: str, default: str | None = None) -> str:
        value = self.get_argument(key)
        if value is None:
            value = default
        if not isinstance(value, str):
            raise ValueError(f'"{key}" requires a single value')
        return value

    def get_strings(self, key: str) -> list[str]:
        values = [value for value in as_list(self.get_argument(key)) if value is not None]
        if not values or not all(isinstance(value, str) for value in values):
            raise ValueError(f'"{key}" requires a list of values')
        return values

    def get_number(self, key: str, default: str | None = None) -> str:
        value = self.get_string(key, default).strip()
        if not re.fullmatch(NUMBER_LITERAL, value) or abs(float(value)) > 1e38:
            raise ValueError(f'"{key}" must be a number, got "{value}"')
        return value

    def get_boolean(self, key: str, *, default: bool = False) -> bool:
        value = self.get_argument(key)
        return default if value is None else is_true(value)

    def get_sql(self, key: str) -> str:
        return self.builder.translate_sql(self.get_string(key))

    def get_column(self, key: str) -> ColumnExpression:
        return self.builder.resolve_expression(self.get_string(key), self.location)

    def get_columns(self, key: str) -> list[ColumnExpression]:
        is_quoted = self.get_boolean("quote_columns")
        if not self.has_argument(key):
            return []
        if is_quoted:
            return [self.builder.resolve_field((name,), self.location) for name in self.get_strings(key)]
        return [self.builder.resolve_expression(name, self.location) for name in self.get_strings(key)]

    def get_table_placeholder(self, key: str) -> str:
        return "{" + self.builder.resolve_table_name(self.get_argument(key)) + "}"

    def get_bounds(self) -> list[tuple[str, str]]:
        """Return the limit key of each bound, with its SQL in the warehouse's dialect."""
        is_exclusive = self.get_boolean("strictly") or not self.get_boolean("inclusive", default=True)
        keys = [key for key in ("min", "max") if self.get_argument(f"{key}_value") is not None]
        if not keys:
            raise ValueError('"min_value" or "max_value" is required')
        prefix = "exclusive_" if is_exclusive else ""
        return [(prefix + key, self.get_string(f"{key}_value").strip()) for key in keys]

    @property
    def column(self) -> ColumnExpression:
        if self.column_parts:
            return self.builder.resolve_field(self.column_parts, self.location)
        return self.get_column("column_name")

    @property
    def group_by_columns(self) -> list[ColumnExpression]:
        return self.get_columns("group_by_columns") or self.get_columns("group_by")

    @property
    def relation_sql(self) -> str:
        """The relation that a query reads. It includes the filter, which must not apply to a compared table."""
        return f"(SELECT * FROM {{this}} WHERE {self.where})" if self.where else "{this}"

    @property
    def rule_name(self) -> str:
        return self.name or self.default_name

    @property
    def rule_options(self) -> dict[str, Any]:
        tolerance = Tolerance(Decimal(self.max_failures), is_share=False) if self.max_failures else None
        return {
            "name": self.name,
            "severity": self.severity,
            "tolerance": tolerance,
            "where": self.where,
            "place": self.location,
        }

    @property
    def has_distinct_value_threshold(self) -> bool:
        """True if the threshold counts distinct values, unlike a tolerance, which counts rows."""
        return bool(self.max_failures) and not self.counts_rows

    @property
    def has_subquery_filter(self) -> bool:
        return "select" in (self.where or "").lower()

    def with_filter(self, condition: str | None) -> Invocation:
        """Return this invocation restricted to the rows that satisfy `condition`."""
        if not condition or re.fullmatch(r"(\d+)\s*=\s*\1|true", condition.lower()):
            return self
        return replace(self, where=f"({self.where}) AND ({condition})" if self.where else condition)

    def with_filter_argument(self, key: str) -> Invocation:
        return self.with_filter(self.get_sql(key)) if self.has_argument(key) else self

    def build_other_column_sql(self, expression: str) -> str:
        """Return SQL for a column or expression of another table, without declaring a column in this one."""
        return build_path_sql(split_name(expression, identifiers_only=True)) or self.builder.translate_sql(expression)

    def build_operand_sql(self, value: str) -> str:
        """Return Spark SQL for `value`. Dates are often written without quotes, so add them."""
        sql = f"'{value}'" if re.fullmatch(_DATE_OR_TIMESTAMP, value) else self.builder.translate_sql(value)
        is_atomic = re.fullmatch(rf"{NUMBER_LITERAL}|{STRING_LITERAL}|\w+(\(\))?", sql)
        return sql if is_atomic else f"({sql})"

    def add_rule(self, rule: Declared, path: Path = ()) -> None:
        self.builder.add_rule(replace(rule, **self.rule_options), path, is_test=True)

    def add_check(self, sql: str, column: ColumnExpression | None = None) -> None:
        sql_without_strings = re.sub(STRING_LITERAL, "", f"{sql} {self.where}")
        if re.search(r"\bselect\b", sql_without_strings, re.IGNORECASE):  # a check can read only one row
            self.add_audit(f"SELECT * FROM {self.relation_sql} WHERE NOT ({sql})")
            return
        name = self.rule_name if self.name or self.macro_name != "expression_is_true" else None
        self.builder.add_check(sql, column.path if column else (), **self.rule_options | {"name": name})

    def add_limits(self, column: ColumnExpression, *limits: Limit) -> None:
        """Add `limits`, as one check if `column` is not a field or their failures count towards one threshold."""
        shares_threshold = self.max_failures and len(limits) > 1
        if column.path and not shares_threshold and not self.has_subquery_filter:
            for limit in limits:
                self.add_rule(limit, column.path)
        else:
            self.add_check(" AND ".join(build_limit_sql(column.sql, column.type, limit) for limit in limits), column)

    def add_audit(self, sql: str, scope: Scope = "result", redundant_if_required: Sequence[Path] = ()) -> None:
        rule_options: dict[str, Any] = self.rule_options | {"name": self.rule_name, "where": None}
        audit = SqlAudit(sql, scope=scope, **rule_options)
        self.builder.add_rule(audit, redundant_if_required=tuple(redundant_if_required))


Translator = Callable[[Invocation], None]


def parse_constant(sql: str) -> str | None:
    """Return the value of `sql` if it is a single literal, and None otherwise."""
    if re.fullmatch(f"{NUMBER_LITERAL}|{_DATE_OR_TIMESTAMP}|true|false", sql, re.IGNORECASE):
        return sql
    return parse_literal(sql) if re.fullmatch(STRING_LITERAL, sql) else None


def build_default_name(column_parts: NameParts, table_name: str, macro_name: str) -> str:
    suffix = re.sub("^expect_(column_values_|column_|table_)?(to_)?", "", macro_name)
    return slug("_".join([*(column_parts or [table_name]), suffix]))
