"""Read quality rules. One that only forbids certain rows becomes a row rule, which can report and quarantine them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from enforcer.contract.model import Check, Key, Limit, Metric, SqlAudit
from enforcer.contract.paths import Path, show_path
from enforcer.contract.types import ANY, DataType
from enforcer.formats.odcs.contract_builder import ContractBuilder, get_check_subject, is_single_valued, path_to_sql
from enforcer.formats.odcs.ecma_to_java import translate_to_java
from enforcer.formats.odcs.options import report_misspelled_keys
from enforcer.formats.odcs.sections import Section
from enforcer.formats.odcs.thresholds import OPERATOR_KEYS, Threshold, build_comparison_sql, read_threshold
from enforcer.rules.naming import path_slug, slug
from enforcer.rules.patterns import java_pattern
from enforcer.rules.quoting import literal
from enforcer.rules.values import typed_literal
lazy from enforcer.formats.odcs import queries

PROSE_PREFIX = "prose: "
_WARNING_SEVERITIES = ("warn", "warning", "info", "information", "informational", "low", "minor", "medium")
_METRIC_ALIASES = {
    "null_values": "nullvalues nullcount nullcheck notnull",
    "missing_values": "missingvalues missingcount",
    "invalid_values": "invalidvalues invalidcount validvalues",
    "duplicate_values": "duplicatevalues duplicatecount",
    "row_count": "rowcount",
}
_KEYS_BY_RULE_TYPE = {"library": ("metric", "rule"), "sql": ("query",), "custom": ("engine", "implementation")}
_CONSTRAINT_KEYS = (*OPERATOR_KEYS, "validValues", "missingValues", "pattern")
_MAX_SUMMARY_LENGTH = 200


@dataclass(frozen=True)
class QualityContext:
    """Document-level settings that apply to all quality rules."""

    builders: Mapping[str, ContractBuilder]  # keyed by lower-case logical and physical name
    dialects: tuple[str, ...]  # candidate SQL dialects, most likely first
    is_between_inclusive: bool


def read_quality(builder: ContractBuilder, path: Path, owner: Section, context: QualityContext) -> None:
    """Read the quality rules of the field at `path`, or of the table if `path` is empty."""
    for rule in owner.get_sections("quality", scalar_key="description"):
        implied_types = [
            rule_type for rule_type, keys in _KEYS_BY_RULE_TYPE.items() if any(key in rule for key in keys)
        ]
        rule_type = rule.get_keyword("type") or (*implied_types, "text")[0]
        description = rule.get_free_text("description")
        name = rule.get_free_text("name") or rule.get_free_text("id")
        try:
            if rule_type in ("library", "default", "sql"):
                _QualityRuleReader(builder, path, rule, context).read(is_query=rule_type == "sql")
                continue
            if rule_type == "text":
                reason = PROSE_PREFIX + (description or name or "")
            else:
                reason = _record_custom_rule(builder, path, rule)
            builder.add_unenforced(path, "quality", " ".join(reason.split()), rule.get_location(), name)
        except ValueError as error:
            subject = (
                description
                or rule.get_free_text("query")
                or rule.get_free_text("metric")
                or rule.get_free_text("rule")
                or rule_type
            )
            builder.add_unenforced(
                path, "quality", f"{' '.join(subject.split()).rstrip('.')}: {error}", rule.get_location(), name
            )


def _record_custom_rule(builder: ContractBuilder, path: Path, rule: Section) -> str:
    """Store a rule for another engine in the metadata, and return a truncated summary as its unenforced reason."""
    custom_rules = builder.meta.setdefault("quality", [])
    assert isinstance(custom_rules, list)
    custom_rules.append(({"field": show_path(path)} if path else {}) | rule.get_metadata(()))
    content = rule.get_raw("implementation") or rule.get_raw("specification") or ""
    text = rule.get_free_text("description")
    if not text:
        text = content if isinstance(content, str) else json.dumps(content).replace('"', "")
    text = " ".join(text.split())
    summary = text[:_MAX_SUMMARY_LENGTH]
    if len(text) > _MAX_SUMMARY_LENGTH:
        summary += "..."
    engine = rule.get_free_text("engine") or rule.get_free_text("type") or "another engine"
    return f"a rule for {engine}: {summary}".rstrip(": ")


class _QualityRuleReader:
    """Reader of one library or SQL rule. Its methods raise ValueError if the rule cannot be enforced."""

    def __init__(self, builder: ContractBuilder, path: Path, rule: Section, context: QualityContext) -> None:
        self.builder, self.path, self.rule, self.context = builder, path, rule, context
        self.arguments = rule.get_section("arguments").with_defaults(rule)
        self.common_attributes: dict[str, Any] = {
            "name": rule.get_free_text("name") or rule.get_free_text("id"),
            "severity": "warn" if rule.get_keyword("severity") in _WARNING_SEVERITIES else "error",
            "place": rule.get_location(),
        }

    def read(self, *, is_query: bool) -> None:
        if is_query:
            self._read_sql_rule()
        else:
            self._read_library_rule()
        report_misspelled_keys(
            self.builder, self.path, self.arguments, _CONSTRAINT_KEYS, self.arguments.without_keys(*_CONSTRAINT_KEYS)
        )

    def _read_sql_rule(self) -> None:
        threshold = read_threshold(self.rule, is_between_inclusive=self.context.is_between_inclusive)
        dialects = (self.rule.get_keyword("dialect"),) if "dialect" in self.rule else ()
        query = queries.translate_query(
            self.rule, self.builder, self.path, self.context.builders, dialects + self.context.dialects
        )
        # The query computes its own percentage, so the unit is ignored.
        row_attributes = self._get_row_rule_attributes(Threshold(threshold.comparisons, threshold.outside))
        # A query with a non-zero upper bound may count valid rows, which must not be reported as violations.
        counts_violations = re.search(r"\{this\} WHERE NOT \(|\) AS offenders$", query)
        if row_attributes and row_attributes["tolerance"] and not counts_violations:
            row_attributes = None
        if row_attributes and (expression := queries.extract_row_predicate(query, self.builder)):
            self.builder.add_check(self.path[:1], Check(self._restore_this_keyword(expression), **row_attributes))
        elif row_attributes and (violations_sql := queries.extract_counted_subquery(query)):
            self._add_sql_audit(violations_sql, None, tolerance=row_attributes["tolerance"])
        else:
            self._add_sql_audit(queries.build_threshold_sql(query, threshold), None)

    def _restore_this_keyword(self, expression: str) -> str:
        """Use `this` for the query's `{property}` placeholder, if translation changed nothing else in `expression`."""
        source_predicate = str(self.rule.get_raw("query")).partition(" WHERE NOT (")[2].removesuffix(")")
        is_equivalent = (
            len(self.path) == 1 and source_predicate.replace("{property}", path_to_sql(self.path)) == expression
        )
        if is_equivalent and not self.builder.row_type.find("this"):
            return source_predicate.replace("{property}", "this")
        return expression

    def _read_library_rule(self) -> None:
        metric_name = self.rule.get_text("metric") or self.rule.get_text("rule") or ""
        normalized_name = re.sub(r"[\W_]", "", metric_name.lower())
        metric = next((name for name, aliases in _METRIC_ALIASES.items() if normalized_name in aliases.split()), None)
        if metric is None:
            raise ValueError(f'"{metric_name}" is not a standard ODCS metric.')
        threshold = read_threshold(
            self.rule, is_between_inclusive=self.context.is_between_inclusive, counts_violations=metric != "row_count"
        )
        if not threshold.is_numeric:
            raise ValueError("the threshold of a count must be numeric.")
        if metric == "row_count":
            return self._read_row_count(threshold)
        paths = self._resolve_paths()
        if metric == "duplicate_values":
            return self._read_duplicate_values(paths, threshold)
        for path in paths:
            self._read_value_metric(metric, path, threshold)
        return None

    def _resolve_paths(self) -> tuple[Path, ...]:
        names = [name or "" for key in ("properties", "property", "column") for name in self.arguments.get_texts(key)]
        paths = tuple(dict.fromkeys(self.builder.find_path(name) or (name,) for name in names)) or (self.path,)
        if paths == ((),):
            raise ValueError('the rule specifies no property. List properties under "arguments" as "properties".')
        for path in paths:
            if path not in self.builder.types:
                raise ValueError(f'"{show_path(path)}" is not a field with a known type.')
        return paths

    def _get_row_rule_attributes(self, threshold: Threshold) -> dict[str, Any] | None:
        """Return the attributes of an equivalent row rule, or None if `threshold` does not permit one."""
        tolerance = threshold.tolerance
        if not tolerance:
            return None
        return {**self.common_attributes, "tolerance": tolerance if tolerance.amount else None}

    def _add_sql_audit(self, sql: str, default_name: str | None, **kwargs: Any) -> None:
        attributes: dict[str, Any] = {
            **self.common_attributes,
            "name": self.common_attributes["name"] or default_name,
            **kwargs,
        }
        self.builder.audits.append(SqlAudit(sql, description=self.rule.get_free_text("description"), **attributes))

    def _add_metric(self, metric: str, columns: tuple[Path, ...], bounds: tuple[tuple[str, str], ...]) -> None:
        description = self.rule.get_free_text("description")
        self.builder.audits.append(
            Metric(metric, columns, bounds, scope="result", description=description, **self.common_attributes)
        )

    def _add_count_audit(self, count_sql: str, paths: tuple[Path, ...], metric: str, threshold: Threshold) -> None:
        """Add an audit that compares the result of `count_sql` with `threshold`."""
        if not all(map(is_single_valued, paths)):
            raise ValueError("a count of array or map elements supports only an upper bound.")
        value = f"try_divide(100.0 * ({count_sql}), (SELECT count(*) FROM {{this}}))"
        measure_sql = f"SELECT {value}" if threshold.in_percent else count_sql
        prefix = "_".join(map(path_slug, paths)) or slug(self.builder.name)
        self._add_sql_audit(build_comparison_sql(measure_sql, threshold.to_sql("value")), f"{prefix}_{metric}")

    def _read_row_count(self, threshold: Threshold) -> None:
        if threshold.in_percent:
            raise ValueError("a row count in percent has no denominator.")
        if threshold.bounds:
            self._add_metric("row_count", (), threshold.bounds)
        else:
            self._add_count_audit("SELECT count(*) FROM {this}", (), "row_count", threshold)

    def _read_duplicate_values(self, paths: tuple[Path, ...], threshold: Threshold) -> None:
        row_attributes = self._get_row_rule_attributes(threshold)
        if row_attributes and not row_attributes["tolerance"]:
            return self.builder.add_unique_key(Key(paths, **row_attributes))
        # The metric counts duplicated values, whereas a key's tolerance would count their rows.
        names = list(map(path_to_sql, paths))
        not_null_sql = " AND ".join(f"{name} IS NOT NULL" for name in names)
        duplicates_sql = f"SELECT 1 FROM {{this}} WHERE {not_null_sql} GROUP BY {', '.join(names)} HAVING count(*) > 1"
        return self._add_count_audit(
            f"SELECT count(*) FROM ({duplicates_sql}) AS repeated", paths, "duplicate_values", threshold
        )

    def _read_value_metric(self, metric: str, path: Path, threshold: Threshold) -> None:
        builder, row_attributes = self.builder, self._get_row_rule_attributes(threshold)
        limits = self._read_validity_limits(path) if metric == "invalid_values" else []
        if row_attributes and len(limits) == 1:
            builder.add_limit(path, Limit(*limits[0], **row_attributes))
        elif row_attributes and metric == "null_values" and Check("", **row_attributes) == Check(""):
            builder.mark_required(path, self.rule.get_location())
        elif metric == "null_values" and threshold.in_percent and threshold.bounds and is_single_valued(path):
            self._add_metric("null_share", (path,), tuple((key, f"{bound}%") for key, bound in threshold.bounds))
        elif row_attributes:
            row_attributes["name"] = row_attributes["name"] or f"{path_slug(path)}_{metric}"
            builder.add_check(
                path, Check(self._build_predicate_sql(metric, path, get_check_subject(path), limits), **row_attributes)
            )
        else:
            limits = [(key, (java_pattern(values[0]),) if key == "pattern" else values) for key, values in limits]
            predicate = self._build_predicate_sql(metric, path, path_to_sql(path), limits)
            self._add_count_audit(f"SELECT count(*) FROM {{this}} WHERE NOT ({predicate})", (path,), metric, threshold)

    def _read_validity_limits(self, path: Path) -> list[tuple[str, tuple[str, ...]]]:
        valid_values = tuple(
            dict.fromkeys(text for text in self.arguments.get_texts("validValues") if text is not None)
        )
        limits: list[tuple[str, tuple[str, ...]]] = [("enum", valid_values)] if valid_values else []
        if pattern := self.arguments.get_text("pattern"):
            limits.append(("pattern", (translate_to_java(pattern),)))
        if not limits:
            raise ValueError('the rule requires "validValues" or "pattern" under "arguments".')
        return limits

    def _build_predicate_sql(
        self, metric: str, path: Path, subject: str, limits: list[tuple[str, tuple[str, ...]]]
    ) -> str:
        """Return the predicate that valid values satisfy. NULL always counts as missing, and never as invalid."""
        type_, time_zone = self.builder.types[path], self.builder.time_zones.get(path, "UTC")
        if metric == "invalid_values":
            predicates = []
            for key, values in limits:
                if key == "pattern":
                    predicates.append(f"{subject} RLIKE {literal(values[0])}")
                else:
                    predicates.append(_build_membership_sql(subject, values, "IN", type_, time_zone) or "false")
            return " AND ".join(predicates)
        predicate = f"{subject} IS NOT NULL"
        if metric == "missing_values":
            missing_values = tuple(text for text in self.arguments.get_texts("missingValues") if text is not None)
            if not_missing_sql := _build_membership_sql(subject, missing_values, "NOT IN", type_, time_zone):
                predicate += f" AND {not_missing_sql}"
        return predicate


def _build_membership_sql(subject: str, values: tuple[str, ...], operator: str, type_: DataType, time_zone: str) -> str:
    """Return an IN or NOT IN predicate without the `values` that `type_` cannot represent, like "N/A" for int."""
    literals = []
    for text in values:
        try:
            literals.append(literal(text) if type_ == ANY else typed_literal(text, type_, time_zone))
        except ValueError:
            continue
    subject = f"CAST({subject} AS STRING)" if type_ == ANY else subject
    return f"{subject} {operator} ({', '.join(literals)})" if literals else ""
