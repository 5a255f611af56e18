"""Compiles a contract's audits: the rules that judge many rows at once."""

import re
from collections.abc import Mapping
from typing import Any

from enforcer.contract.model import Audit, Contract, Metric, Scope, SqlAudit, Validator
from enforcer.contract.paths import columns_of, resolve
from enforcer.contract.types import Scalar, field_names
from enforcer.rules import metrics
from enforcer.rules.model import AuditRule, MetricRule, QueryRule, ValidatorRule
from enforcer.rules.naming import checksum, path_slug, slug
from enforcer.rules.quoting import placeholders
lazy from enforcer.rules.queries import compile_query

BATCH, THIS = "batch", "this"
_SCOPES = {
    "batch": "of each batch",
    "result": "of the table after each write",
    "table": "only when the table is audited",
}


def generated_name(audit: Audit, contract: Contract) -> str:
    match audit:
        case Metric():
            stem = "_".join(map(path_slug, audit.columns)) or slug(contract.name)
            return "_by_".join([f"{stem}_{audit.metric}", *map(path_slug, audit.group_by)])
        case Validator():
            return slug(re.split("[.:]", audit.path)[-1])
    return f"{slug(contract.name)}_audit_{checksum(audit.sql)}"


def compile_audit(
    audit: Audit, contract: Contract, known: Mapping[str, Contract], where: str | None, **shared: Any
) -> AuditRule:
    """Raises ValueError with the reason. `where` is the audit's, compiled; `shared` is what every rule has."""
    match audit:
        case Metric():
            return _metric(audit, contract, where, shared)
        case SqlAudit():
            return _query(audit, contract, known, where, shared)
    if not re.fullmatch(r"\w+(\.\w+)*[.:]\w+", audit.path):
        raise ValueError(f'write a validator as package.module:function, and not "{audit.path}".')
    meaning = audit.description or f"{audit.path} returns no row"
    return ValidatorRule(
        columns=(), meaning=meaning, path=audit.path, where=where, **_scoped(audit.scope or "batch"), **shared
    )


def _scoped(scope: Scope) -> dict[str, Any]:
    return {"kind": "audit", "scope": scope, "note": _SCOPES[scope]}


def _metric(audit: Metric, contract: Contract, where: str | None, shared: dict[str, Any]) -> MetricRule:
    if not audit.bounds:
        raise ValueError('it needs a bound, such as "min" or "max".')
    if audit.tolerance:
        raise ValueError('a metric has bounds, and no "tolerance".')
    if any(isinstance(step, int) for path in (*audit.columns, *audit.group_by) for step in path):
        raise ValueError("a metric reads one value of each row, so no element of an array or map.")
    if not all(isinstance(resolve(contract.row_type, path)[1], Scalar) for path in audit.group_by):
        raise ValueError('"group_by" takes columns of simple types.')
    if audit.metric == "row_count_ratio" and contract.pii_columns.intersection(columns_of(audit.group_by)):
        raise ValueError("its groups are kept in the history, so they cannot be of a pii column.")
    measure = metrics.measure(audit, contract)
    return MetricRule(
        columns=columns_of([*audit.columns, *audit.group_by]),
        meaning=audit.description or metrics.describe(audit),
        declared=audit,
        measure=measure,
        bounds={key: metrics.bound(audit, text, measure.type, contract.timezone) for key, text in audit.bounds},
        where=where,
        # A backfill is never fresh, and must pass.
        **_scoped(audit.scope or ("table" if audit.metric == "freshness" else "batch")),
        **shared,
    )


def _query(
    audit: SqlAudit, contract: Contract, known: Mapping[str, Contract], where: str | None, shared: dict[str, Any]
) -> QueryRule:
    query = compile_query(audit.sql)
    others = [name for name in query.tables if name not in (BATCH, THIS, contract.name.lower())]
    if where and len(others) == len(query.tables):
        raise ValueError('"where" narrows {batch} or {this}, and the query reads neither.')
    involved = [contract, *(known[name] for name in others if name in known)]
    private = {name.lower() for each in involved for name in each.pii_columns}
    spellings, public = {name.lower(): name for name in placeholders(audit.sql)}, None
    if private and (query.reads is None or query.reads & private):
        public = frozenset(column.column.lower() for each in involved for column in each.columns) - query.aliases
        inside = (
            field_names(column.type)
            for each in involved
            for column in each.columns
            if column.column in each.pii_columns
        )
        public -= {name.lower() for names in inside for name in names}
    return QueryRule(
        columns=(),
        meaning=audit.description or f"no row is returned by {' '.join(audit.sql.split())}",
        sql=query.sql,
        placeholders=query.tables,
        # In the letter case of their folders.
        others=tuple(known[name].name if name in known else spellings.get(name, name) for name in others),
        private=frozenset(private),
        public=public,
        where=where,
        **_scoped(audit.scope or ("batch" if BATCH in query.tables else "result")),
        **shared,
    )
