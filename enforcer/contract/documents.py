"""Convert a contract to a document in the native format, as plain data."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from enforcer.contract.model import (
    Audit,
    Check,
    Contract,
    Declared,
    Field,
    History,
    Key,
    Limit,
    Metric,
    Reference,
    SqlAudit,
)
from enforcer.contract.paths import Path, spell_path
from enforcer.contract.types import DataType, Scalar, backticked, members, spell

Data = dict[str, Any]
_DEFAULTS = Contract("", ())
_SETTINGS = ("timezone", "types", "extra_columns", "unusable_rules", "enforced", "deprecated", "path", "table")


def as_native(contract: Contract) -> Data:
    """Plain data, as short as a person would write it, that reads back as the same contract."""
    document = spelled_out(contract)
    columns = document.get("columns", {})
    if contract.snapshot:
        implied = tuple(Field((name,), type_) for name, type_ in contract.snapshot.columns.items())
        if contract.fields[-len(implied) :] == implied and (contract.fields != implied or contract.is_open):
            for field in implied:
                del columns[field.column]
    _move_to_columns(document, "unique", "unique", [_inline_key(key) for key in contract.unique])
    _move_to_columns(document, "foreign_keys", "references", [_inline_reference(each) for each in contract.references])
    for name, column in columns.items():
        columns[name] = _shortened(column)
    return _given(document)


def spelled_out(contract: Contract) -> Data:
    """The native format without its short forms, so that each kind of rule is in one list."""

    def names(paths: Iterable[Path]) -> list[str]:
        return [_name(contract, path) for path in paths]

    def key(declared: Key) -> object:
        return _rule(declared, columns=names(declared.columns)) if _extras(declared) else names(declared.columns)

    return _given(
        {
            **{note: getattr(contract, note) for note in ("name", "version", "owner", "contact", "description")},
            **{
                each: getattr(contract, each)
                for each in _SETTINGS
                if getattr(contract, each) != getattr(_DEFAULTS, each)
            },
            "columns": {spell_path(field.path): _column(field) for field in contract.fields},
            "primary_key": contract.primary_key and key(contract.primary_key),
            "unique": [key(each) for each in contract.unique],
            "foreign_keys": [
                _rule(each, columns=names(each.columns), references=each.table, to=list(map(spell_path, each.to)))
                for each in contract.references
            ],
            "checks": [_check(check) for check in contract.checks],
            "audits": [_audit(audit, contract) for audit in contract.audits],
            "unenforced": [_rule(each, reason=each.reason) for each in contract.unenforced],
            "snapshot": contract.snapshot and _history(contract.snapshot),
            "partition_by": names((name,) for name in contract.partition_by),
            "cluster_by": names((name,) for name in contract.cluster_by),
            "properties": dict(contract.properties),
            "meta": dict(contract.meta),
        }
    )


def _given(data: Mapping[str, Any]) -> Data:
    return {key: value for key, value in data.items() if value not in (None, [], {})}


def _name(contract: Contract, path: Path) -> str:
    """In a list of columns, a column's own name wins over a nested field that is spelled the same."""
    text = spell_path(path)
    if len(path) > 1 and contract.row_type.find(text):
        return backticked(str(path[0])) + spell_path(("_", *path[1:]))[1:]
    return text


def _number(text: str) -> object:
    """A number, which needs no quotes, if it prints as this very text."""
    if re.fullmatch(r"-?\d{1,38}(\.\d+)?", text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text
    return text


def _extras(declared: Declared) -> Data:
    return _given(
        {
            "name": declared.name,
            "where": declared.where,
            "severity": None if declared.severity == "error" else declared.severity,
            "tolerance": declared.tolerance and _number(str(declared.tolerance)),
        }
    )


def _rule(declared: Declared, **own: object) -> Data:
    return _given({"name": declared.name, **own, **_extras(declared)})


def _check(check: Check) -> object:
    return _rule(check, expression=check.expression) if _extras(check) else check.expression


def _limit(limit: Limit, field: Field) -> Data:
    is_text = limit.key in ("pattern", "format") or (limit.key == "enum" and field.type.family == "text")
    values = [value if is_text else _number(value) for value in limit.values]
    return _rule(limit, **{limit.key: values if limit.key == "enum" else values[0]})


def _format_type(type_: DataType) -> str:
    if isinstance(type_, Scalar) and type_.is_char:
        return f"char({type_.size})"
    return spell(type_, inner=list(map(_format_type, members(type_))))


def _column(field: Field) -> Data:
    return _given(
        {
            "type": _format_type(field.type) if len(field.path) == 1 else None,
            "required": field.required or None,
            "rules": [_limit(limit, field) for limit in field.limits],
            "check": [_check(check) for check in field.checks],
            "pii": field.pii or None,
            **{note: getattr(field, note) for note in ("unit", "deprecated", "renamed_from", "description")},
            "meta": dict(field.meta),
        }
    )


def _audit(audit: Audit, contract: Contract) -> Data:
    own: Data
    if isinstance(audit, Metric):
        columns = [_name(contract, path) for path in audit.columns]
        own = {
            "metric": audit.metric,
            "column": columns[0] if len(columns) == 1 else columns,
            **{key: _number(value) for key, value in audit.bounds},
            "group_by": [_name(contract, path) for path in audit.group_by],
            "runs": None if audit.runs == Metric.runs else audit.runs,
        }
    else:
        own = {"sql": audit.sql} if isinstance(audit, SqlAudit) else {"validator": audit.path}
    return _rule(audit, **own, scope=audit.scope, description=audit.description)


def _history(history: History) -> Data:
    return _given(
        {
            "strategy": history.strategy,
            "updated_at": history.updated_at and spell_path((history.updated_at,)),
            "check_cols": [spell_path((name,)) for name in history.check_cols],
            "hard_deletes": None if history.hard_deletes == "ignore" else history.hard_deletes,
        }
    )


def _inline_key(key: Key) -> tuple[Path, object] | None:
    return (key.columns[0], True) if key == Key(key.columns[:1]) else None


def _inline_reference(reference: Reference) -> tuple[Path, object] | None:
    if replace(reference, table="", to=()) != Reference(reference.columns[:1], ""):
        return None
    if not reference.to:
        return None if "." in reference.table else (reference.columns[0], reference.table)
    (to, *more) = reference.to
    return None if more or to[1:] else (reference.columns[0], f"{reference.table}.{spell_path(to)}")


def _move_to_columns(document: Data, source: str, key: str, inline: list[tuple[Path, object] | None]) -> None:
    """Those declared on columns are read first and in the columns' order, so only such a beginning may move."""
    later = iter(document.get("columns", {}))
    for each in inline:
        if each is None or spell_path(each[0]) not in later:
            return
        document["columns"][spell_path(each[0])][key] = each[1]
        del document[source][0]


def _shortened(column: Data) -> object:
    if list(column) == ["type"]:
        return column["type"]
    short = {key: column[key] for key in ("type", "required", "unique", "references") if key in column}
    rules: list[Data] = []
    for rule in column.get("rules", ()):
        key = next(iter(rule))
        if len(rule) == 1 and key not in short and not any(key in earlier for earlier in rules):
            short |= rule
        else:
            rules.append(rule)
    checks = column.get("check", [])
    return _given(short | column | {"rules": rules, "check": checks[0] if len(checks) == 1 else checks})
