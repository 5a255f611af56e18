"""Normalizes the rules of a contract to constraints that are independent of where and how they were declared."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from enforcer.contract.model import (
    Audit,
    Check,
    Contract,
    Declared,
    Field,
    Key,
    Limit,
    Metric,
    Reference,
    SqlAudit,
    Tolerance,
)
from enforcer.contract.paths import Path, listed, show_path
from enforcer.contract.types import ANY, DOUBLE, DataType, Scalar
from enforcer.errors import Place
from enforcer.evolution.matching import Renames, apply_renames, fold_case, index_fields
from enforcer.evolution.ranges import Predicate, build_predicate
from enforcer.rules import metrics
from enforcer.rules.compiler import unusable
from enforcer.rules.fields import describe
from enforcer.rules.quoting import tokens
lazy from enforcer.evolution.clauses import split_clauses

if TYPE_CHECKING:
    from enforcer.evolution.clauses import Clause


@dataclass(frozen=True)
class Constraint:
    """A normalized rule. Equal constraints are semantically equivalent."""

    kind: str  # required, limit, metric, check, unique, reference or audit
    subject: Hashable  # a limit's field, a key's set of fields, what a metric measures
    predicate: Predicate | frozenset[Hashable] | None = None  # a limit on the subject, or the alternatives of a check
    where: frozenset[Hashable] = frozenset()  # the conjuncts that select the rows to which it applies
    tolerance: Tolerance | None = None
    is_enforced: bool = True  # a warning rejects no row and guarantees nothing
    admits_nan: bool = False  # NaN fails every bound, but SQL orders it above every number
    text: str = field(default="", compare=False)
    paths: frozenset[Path] = field(default=frozenset(), compare=False)  # empty for a table-level constraint
    type: DataType = field(default=ANY, compare=False)  # of the subject of a limit or metric
    passes_null: bool = field(default=False, compare=False)  # satisfied whenever any of its fields is NULL
    is_primary: bool = field(default=False, compare=False)
    name: str | None = field(default=None, compare=False)
    place: Place | None = field(default=None, compare=False)


@dataclass(frozen=True)
class NormalizationContext:
    """The names, types and time zone that make the constraints of two contracts comparable."""

    contracts_by_name: Mapping[str, Contract]
    renames: Mapping[str, Renames] = field(default_factory=dict)  # by lower-cased table name
    types: Mapping[Path, DataType] = field(default_factory=dict)  # overrides of the contract's types
    time_zone: str | None = None


def extract_constraints(contract: Contract, context: NormalizationContext) -> list[Constraint]:
    """Return the distinct constraints of `contract`. A rule that cannot be parsed is compared by its tokens."""
    return list(dict.fromkeys(_ConstraintExtractor(contract, context).extract_constraints()))


def get_referenced_columns(reference: Reference, parent: Contract | None) -> tuple[Path, ...]:
    """Return the columns of `parent` that the foreign key `reference` refers to."""
    if reference.to:
        return reference.to
    if parent and parent.primary_key:
        return parent.primary_key.columns
    return reference.columns


class _ConstraintExtractor:
    def __init__(self, contract: Contract, context: NormalizationContext) -> None:
        self.contract, self.context = contract, context
        self.fields = index_fields(contract)
        self.renames = context.renames.get(contract.name.lower(), {})
        # Keyed by identity, since equal rules on different fields may differ in whether they compile.
        self.unusable = {id(rule): rule for rule in unusable(contract, context.contracts_by_name)}
        self.time_zone = context.time_zone or contract.timezone
        self.types = {self._normalize_path(path): member.type for path, member in self.fields.items()} | dict(
            context.types
        )

    def _normalize_path(self, path: Path) -> Path:
        return apply_renames(path, self.renames)

    def _normalize_paths(self, paths: Sequence[Path]) -> frozenset[Path]:
        return frozenset(map(self._normalize_path, paths))

    def extract_constraints(self) -> Iterator[Constraint]:
        contract = self.contract
        for member in self.fields.values():
            yield from self._convert_field(member)
        for check in contract.checks:
            yield from self._convert_check(check, ())
        if contract.primary_key:
            yield replace(self._convert_key(contract.primary_key, "the primary key is {}"), is_primary=True)
        yield from (self._convert_key(key, "no two rows share {}") for key in contract.unique)
        yield from map(self._convert_foreign_key, contract.references)
        for audit in contract.audits:
            yield from self._convert_audit(audit)

    def _convert_field(self, member: Field) -> Iterator[Constraint]:
        name, path = show_path(member.path), self._normalize_path(member.path)
        if member.path in self.contract.required:
            yield Constraint("required", path, text=f"{name} is required", paths=frozenset([path]), place=member.place)
        limits = list(member.limits)
        if isinstance(member.type, Scalar) and member.type.name == "varchar":
            limits.append(Limit("max_length", (str(member.type.size),), place=member.place))
        for limit in limits:
            attributes = self._build_attributes(limit, describe(name, limit))
            try:
                yield self._convert_limit(path, limit.key, limit.values, attributes)
            except ValueError:
                yield Constraint(
                    "check", path, frozenset([(limit.key, limit.values)]), paths=frozenset([path]), **attributes
                )
        for check in member.checks:
            yield from self._convert_check(check, fold_case(member.path))

    def _build_attributes(self, rule: Declared, description: str) -> dict[str, Any]:
        """Return the keyword arguments of `Constraint` that are common to all kinds of rule."""
        tolerance = rule.tolerance if rule.tolerance and rule.tolerance.amount else None
        is_usable = id(rule) not in self.unusable
        qualifiers = []
        if tolerance:
            qualifiers.append(f"tolerance {tolerance}")
        if rule.severity == "warn":
            qualifiers.append("warning")
        if not is_usable:
            qualifiers.append("not enforced")
        if rule.where:
            description += f", where {' '.join(rule.where.split())}"
        if qualifiers:
            description += f" ({', '.join(qualifiers)})"
        return {
            "where": self._normalize_where(rule.where) if rule.where else frozenset(),
            "tolerance": tolerance,
            "is_enforced": rule.severity == "error" and is_usable,
            "text": description,
            "name": rule.name,
            "place": rule.place,
        }

    def _normalize_where(self, sql: str) -> frozenset[Hashable]:
        try:
            # A "where" that evaluates to NULL excludes the row, so NULL guards are significant.
            return frozenset(clause.alternatives for clause in self._split_clauses(sql, (), null_passes=False))
        except ValueError:
            return frozenset([self._normalize_tokens(sql)])

    def _convert_limit(self, path: Path, key: str, values: Sequence[str], attributes: dict[str, Any]) -> Constraint:
        type_ = self.types.get(path, ANY)
        predicate = build_predicate(key, values, type_, self.time_zone)
        return Constraint("limit", path, predicate, paths=frozenset([path]), type=type_, passes_null=True, **attributes)

    def _split_clauses(self, sql: str, field_path: Path, *, null_passes: bool = True) -> list[Clause]:
        def resolve_path(names: Sequence[str]) -> Path:
            if field_path and (*field_path[:-1], names[0]) in self.fields:
                return self._normalize_path((*field_path[:-1], *names))
            is_this = field_path and names[0] == "this" and ("this",) not in self.fields
            return self._normalize_path((*field_path, *names[1:]) if is_this else tuple(names))

        try:
            return split_clauses(sql, resolve_path, null_passes=null_passes)
        except RecursionError:
            raise ValueError(sql) from None

    def _normalize_tokens(self, sql: str) -> tuple[str, ...]:
        sql_tokens = (token if token[0] in "'\"" else token.strip("`").lower() for token in tokens(sql.strip("; \n")))
        return tuple(
            str(self._normalize_path((token,))[0]) if token[:1] not in "'\"" else token for token in sql_tokens
        )

    def _convert_check(self, check: Check, field_path: Path) -> Iterator[Constraint]:
        # The check of a nested field applies only where its parent is not NULL.
        parent = self._normalize_path(field_path)[:-1]
        check_attributes = self._build_attributes(check, " ".join(check.expression.split()))
        if id(check) in self.unusable:  # no clause is enforced, not even one that would compile
            yield Constraint("check", parent, frozenset([self._normalize_tokens(check.expression)]), **check_attributes)
            return
        try:
            clauses = self._split_clauses(check.expression, field_path)
        except ValueError:
            yield Constraint("check", parent, frozenset([self._normalize_tokens(check.expression)]), **check_attributes)
            return
        if check_attributes["tolerance"] and len(clauses) > 1:  # the clauses share one tolerance
            predicate = frozenset([frozenset(clause.alternatives for clause in clauses)])
            yield Constraint(
                "check",
                parent,
                predicate,
                paths=frozenset().union(*(clause.paths for clause in clauses)),
                **check_attributes,
            )
            return
        for clause in clauses:
            uses_this = field_path and "this" in map(str.lower, tokens(clause.sql))
            prefix = f"{show_path(self.fields[field_path].path)}: " if uses_this else ""
            yield self._convert_clause(clause, parent, self._build_attributes(check, prefix + clause.sql))

    def _convert_clause(self, clause: Clause, parent: Path, attributes: dict[str, Any]) -> Constraint:
        if clause.limit:
            (key, values), (path,) = clause.limit, clause.paths
            if key == "required" and path[:-1] == parent:
                return Constraint("required", path, paths=clause.paths, **attributes)
            if key != "required" and path[: len(parent)] == parent:
                with suppress(ValueError):
                    limit = self._convert_limit(path, key, values, attributes)
                    has_nan = limit.type.name in ("float", "double")
                    return replace(limit, admits_nan=has_nan and key in ("min", "exclusive_min"))
        return Constraint(
            "check", parent, clause.alternatives, paths=clause.paths, passes_null=clause.passes_null, **attributes
        )

    def _convert_key(self, key: Key, template: str) -> Constraint:
        paths = self._normalize_paths(key.columns)
        attributes = self._build_attributes(key, template.format(listed(key.columns)))
        return Constraint("unique", paths, paths=paths, passes_null=True, **attributes)

    def _convert_foreign_key(self, reference: Reference) -> Constraint:
        table = reference.table.lower()
        parent_columns = get_referenced_columns(reference, self.context.contracts_by_name.get(table))
        parent_paths = (apply_renames(path, self.context.renames.get(table, {})) for path in parent_columns)
        column_pairs = frozenset(zip(map(self._normalize_path, reference.columns), parent_paths, strict=False))
        attributes = self._build_attributes(
            reference, f"{listed(reference.columns)} is in {reference.table} ({listed(parent_columns)})"
        )
        return Constraint(
            "reference",
            (table, column_pairs),
            paths=self._normalize_paths(reference.columns),
            passes_null=True,
            **attributes,
        )

    def _convert_audit(self, audit: Audit) -> Iterator[Constraint]:
        scope = f", in the scope {audit.scope}" if audit.scope else ""
        if isinstance(audit, Metric):
            yield from self._convert_metric(audit, scope)
        elif isinstance(audit, SqlAudit):
            sql_tokens = self._normalize_tokens(audit.sql)
            subject = sql_tokens, audit.scope or ("batch" if "{batch}" in "".join(sql_tokens) else "result")
            paths = frozenset[Path]((token,) for token in sql_tokens if (token,) in self.types)
            text = f"no row is returned by {' '.join(audit.sql.split())}{scope}"
            yield Constraint("audit", subject, paths=paths, **self._build_attributes(audit, text))
        else:
            function = audit.path.replace(":", "."), audit.scope or "batch"
            yield Constraint("audit", function, **self._build_attributes(audit, f"{audit.path} returns no row{scope}"))

    def _convert_metric(self, audit: Metric, scope: str) -> Iterator[Constraint]:
        name, paths = audit.metric, self._normalize_paths([*audit.columns, *audit.group_by])
        subject = (
            *(name, self._normalize_paths(audit.columns), self._normalize_paths(audit.group_by)),
            audit.scope or ("table" if name == "freshness" else "batch"),
            audit.runs if name == "row_count_ratio" else None,
        )
        type_: DataType = Scalar("bigint") if name.endswith("_count") else DOUBLE
        if name in ("min", "max") and audit.columns:
            type_ = self.types.get(self._normalize_path(audit.columns[0]), ANY)
        for key, text in audit.bounds:
            runs = f", over {audit.runs} runs" if audit.runs != Metric.runs else ""
            attributes = self._build_attributes(
                audit, metrics.describe(replace(audit, bounds=((key, text),))) + runs + scope
            )
            attributes["paths"] = paths if audit.columns else frozenset()
            try:
                has_unit = name.endswith(("freshness", "_share", "_ratio"))
                value = metrics.bound(audit, text, type_, self.time_zone) if has_unit else text
                yield Constraint(
                    "metric", subject, build_predicate(key, [value], type_, self.time_zone), type=type_, **attributes
                )
            except ValueError:
                yield Constraint("audit", (subject, key, text), **attributes)
