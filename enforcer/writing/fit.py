"""How a stored table relates to its contract: what it lacks, and what it demands beyond it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from enforcer.contract.model import Contract, Field
from enforcer.contract.paths import Path, show_path, walk
from enforcer.contract.types import DataType, Scalar
from enforcer.errors import ContractError
from enforcer.rules.compiler import compile_contract
from enforcer.rules.ddl import Location
from enforcer.rules.model import EnforcedBy, KeyRule, Kind, ReferenceRule, RowRule, Rule, RuleSet
from enforcer.rules.naming import path_slug
from enforcer.rules.quoting import accessor, identifier, names_read, tokens
from enforcer.rules.record import Record, build_contract_document, signature, signatures
from enforcer.storage.altering import FENCE
from enforcer.storage.failures import Refused
from enforcer.storage.reshaping import is_too_short
from enforcer.storage.schemas import Json
from enforcer.storage.version import Layout
from enforcer.writing.applied_contracts import ContractSupersededError

_BESIDE_ANOTHER = "_contract"
_CALLS_JAVA = {"reflect", "try_reflect", "java_method", "identifier"}


def require_fit(rules: RuleSet, layout: Layout, location: Location) -> None:
    """A write never alters a table, so it stops if the table cannot keep the contract, or promises more."""
    contract, record = rules.contract, layout.record
    if record.supersedes(contract.version):
        raise ContractSupersededError(
            f"Version {record.version} of the contract was applied to {location} during this call. Repeat it."
        )
    if record.is_newer_than(contract.version):
        raise ContractError(
            f"{location} is under version {record.version} of its contract, and this job has {contract.version}. "
            "Use the contract that `enforcer apply` last applied."
        )
    advice = f"`enforcer apply {contract.name}`, or call apply()"
    missing = [rule for rule in needed_checks(as_bound(rules, layout), layout) if not is_installed(rule, layout)]
    if rejected := find_rejected_constraints(rules, layout):
        raise ContractError(
            f"{location} has CHECK constraints that block every writer on Delta 4.5:{_bulleted(rejected)}\n"
            f"To replace them, run {advice}."
        )
    gaps = [*column_gaps(contract, layout).values(), *(f"the constraint {rule.name}" for rule in missing)]
    if gaps := gaps + ["the rest of an apply that was interrupted"] * (FENCE in layout.constraints):
        raise ContractError(f"{location} lacks what its contract needs:{_bulleted(gaps)}\nRun {advice}.")
    broken = [f"{name}: {record.promises[name]}" for name in broken_promises(rules, record)]
    if broken := broken + _list_missing_declarations(contract, record):
        listed = _bulleted(broken)
        raise ContractError(
            f"{location} is under a stronger contract. This job's lacks, or has another form of:{listed}\n"
            f"Use the contract that was last applied. If the change is meant, run {advice}."
        )


def find_rejected_constraints(rules: RuleSet, layout: Layout) -> list[str]:
    """Return the names of the constraints that 0.1.0 installed in Spark's dialect, where Delta does not accept that."""
    stored = {name: sql for name, sql in layout.constraints.items() if name in layout.record.checks}
    candidates = [(constraint_name(rule, layout), rule) for rule in rules.rows if rule.is_rejected_by_delta]
    return [name for name, rule in candidates if _has_same_tokens(stored.get(name, ""), rule.unguarded_predicate)]


def _bulleted(items: Iterable[str]) -> str:
    return "".join(f"\n  - {item}" for item in items)


def _list_missing_declarations(contract: Contract, record: Record) -> list[str]:
    """Describe the recorded audits that refuse a write, and the recorded snapshot, where `contract` lacks them."""
    audits = [audit for audit in record.contract.get("audits", ()) if audit.get("severity") != "warn"]
    loaded = build_contract_document(contract).get("audits", ()) if audits else ()
    missing = [f"the audit {json.dumps(audit)}" for audit in audits if audit not in loaded]
    return [*missing, "snapshot"] if "snapshot" in record.contract and not contract.snapshot else missing


def broken_promises(rules: RuleSet, record: Record) -> list[str]:
    """The names of the rules that only audits uphold, and that this contract would not audit."""
    if not record.promises:
        return []
    ours = set(signatures([*rules.keys, *rules.references, *(rules.rows if record.audited else ())]).values())
    return [name for name, text in record.promises.items() if text not in ours]


def as_bound(rules: RuleSet, layout: Layout | None) -> RuleSet:
    """The rules as this table is bound by them: `apply` may have left some to the audit."""
    if layout is None or not (layout.record.audited or layout.record.not_valid):
        return rules
    promises, not_valid = layout.record.promises, layout.record.not_valid

    def bound(rule: Rule) -> Rule:
        if not isinstance(rule, RowRule | KeyRule | ReferenceRule) or promises.get(rule.name) != signature(rule):
            return rule
        if rule.name in not_valid:
            return replace(rule, enforced_by=EnforcedBy.AUDIT, note="not valid: it binds incoming rows only")
        if rule.enforced_by is EnforcedBy.AUDIT:
            return rule
        return replace(rule, enforced_by=EnforcedBy.AUDIT, note="ALTER TABLE could not express it")

    return replace(rules, rules=tuple(map(bound, rules.rules)))


def _leaves(type_: DataType) -> dict[str, DataType]:
    """A type without the order and letter case of its fields."""
    return {repr(path).lower(): part for path, part in walk((), type_)}


def column_gaps(contract: Contract, layout: Layout) -> dict[str, str]:
    """By column, what the table lacks."""

    def holds(stored: DataType, wanted: DataType) -> bool:
        if stored.family == wanted.family == "text":
            return not (contract.enforced and is_too_short(stored, wanted))
        return stored == wanted if isinstance(stored, Scalar) else stored.family == wanted.family

    gaps = {}
    for column in contract.columns:
        found = layout.row_type.find(column.column)
        if found is None:
            gaps[column.column] = f'the column "{column.column}"'
        elif found[1] != column.type:
            stored, wanted = _leaves(found[1]), _leaves(column.type)
            if stored.keys() != wanted.keys() or not all(holds(stored[path], wanted[path]) for path in wanted):
                gaps[column.column] = f'"{column.column}" as {column.type} (it is {found[1]})'
    return gaps


def needed_checks(rules: RuleSet, layout: Layout) -> list[RowRule]:
    """Delta cannot make a column NOT NULL or shorter later, so there a CHECK stands in."""

    def needs_stand_in(rule: RowRule) -> bool:
        name = rule.columns[0]
        if rule.enforced_by is EnforcedBy.NOT_NULL:
            return bool(layout.fields.get(name.lower(), {}).get("nullable", True))
        stored, wanted = layout.row_type.find(name), rules.contract.row_type.find(name)
        if stored is None or wanted is None or stored[1] == wanted[1]:
            return False
        held = compile_contract(Contract(rules.contract.name, (Field((name,), stored[1]),))).rows
        return rule.predicate.lower() not in (each.predicate.lower() for each in held)

    in_the_type = [rule for rule in rules.rows if rule.enforced_by in (EnforcedBy.NOT_NULL, EnforcedBy.LENGTH)]
    return [*filter(needs_stand_in, in_the_type), *rules.checks]


def constraint_name(rule: RowRule, layout: Layout) -> str:
    """The rule's own, unless another's constraint has taken that."""
    held, other = layout.constraints, rule.name + _BESIDE_ANOTHER
    if other in held:
        return other
    is_taken = (
        rule.name in held
        and rule.name not in layout.record.checks
        and not _has_same_tokens(held[rule.name], rule.constraint_sql)
    )
    return other if is_taken else rule.name


def is_installed(rule: RowRule, layout: Layout) -> bool:
    return _has_same_tokens(layout.constraints.get(constraint_name(rule, layout), ""), rule.constraint_sql)


def _has_same_tokens(stored_sql: str, sql: str) -> bool:
    return stored_sql == sql or tokens(stored_sql) == tokens(sql)


def foreign_rules(rules: RuleSet, layout: Layout, location: Location) -> list[RowRule]:
    """What Delta will demand of each row although the contract does not."""
    spelling = {name.lower(): name for row in (layout.row_type, rules.contract.row_type) for name, _ in row.fields}
    ours = {constraint_name(rule, layout) for rule in needed_checks(rules, layout)}
    taken = {rule.name for rule in rules.rules}

    def rule(name: str, text: str, by: EnforcedBy = EnforcedBy.CHECK) -> RowRule:
        words = names_read(text)
        if "${" in text or any(word in _CALLS_JAVA and after == "(" for word, after in pairwise(words)):
            raise ContractError(f'{location} has a constraint "{name}" that runs Java code or reads settings. Drop it.')
        return RowRule(
            name=name + "_stored" * (name in taken),
            kind="not_null" if by is EnforcedBy.NOT_NULL else "check",
            columns=tuple(dict.fromkeys(spelling[word] for word in words if word in spelling)),
            meaning=text,
            enforced_by=by,
            predicate=f"coalesce(({text}), false)",  # to Delta, NULL fails
        )

    found = [rule(name, text) for name, text in layout.constraints.items() if name not in ours]
    for name, _ in layout.row_type.fields:
        if expression := layout.generated_as(name):
            found.append(rule(f"{path_slug((name,))}_generated", f"{identifier(name)} <=> ({expression})"))
    required = {repr(path).lower() for path in rules.contract.required if len(path) == 1 and rules.contract.enforced}
    for path in _not_null_paths(layout.schema, ()):
        if repr(path).lower() not in required:
            found.append(rule(f"{path_slug(path)}_required", f"{accessor(path)} IS NOT NULL", EnforcedBy.NOT_NULL))
    undeclared = [
        Field((spelling[name.lower()],), type_)
        for name, type_ in layout.row_type.fields
        if not (rules.contract.enforced and rules.contract.row_type.find(name))
    ]
    return found + compile_contract(Contract(rules.contract.name, tuple(undeclared))).rows


def _not_null_paths(node: Json | str, path: Path) -> Iterator[Path]:
    for field in node["fields"] if isinstance(node, dict) and node["type"] == "struct" else ():
        if not field["nullable"]:
            yield (*path, field["name"])
        yield from _not_null_paths(field["type"], (*path, field["name"]))


def rule_behind(refused: Refused, rules: list[RowRule]) -> RowRule:
    """The rule that Delta, or our guard, stopped at."""
    for rule in sorted(rules, key=lambda rule: not rule.name.endswith("_stored")):
        column = show_path((rule.columns[0],)).lower() if rule.columns else ""
        if (
            refused.rule in (rule.name, rule.name.removesuffix("_stored"), rule.name + _BESIDE_ANOTHER)
            or (refused.rule == "generated" and rule.name.endswith("_generated"))
            or (rule.enforced_by is EnforcedBy.NOT_NULL and column == (refused.null_in or "").strip("`").lower())
            or (
                rule.enforced_by is EnforcedBy.LENGTH
                and f"({column} is null)" in (refused.too_long or "").replace("`", "").lower()
            )
        ):
            return rule
    by = EnforcedBy.CHECK if refused.rule else EnforcedBy.LENGTH if refused.too_long else EnforcedBy.NOT_NULL
    name = refused.rule or ("length" if refused.too_long else f"{path_slug((refused.null_in or '',))}_required")
    kind: Kind = "not_null" if by is EnforcedBy.NOT_NULL else "check"
    return RowRule(
        name=name, kind=kind, columns=(), meaning="a constraint of the table", enforced_by=by, predicate="true"
    )
