"""Finds omissions and contradictions in one contract."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from enforcer.contract.model import Contract, Reference
from enforcer.contract.paths import Path, listed, resolve, show_path
from enforcer.contract.types import ANY, without_lengths
from enforcer.errors import Place
from enforcer.evolution.constraint_set import ConstraintSet
from enforcer.evolution.constraints import Constraint, NormalizationContext, extract_constraints, get_referenced_columns
from enforcer.evolution.deprecation import parse_deprecation_date
from enforcer.evolution.findings import Finding
from enforcer.rules.keys import key_mismatch
from enforcer.rules.model import RuleSet

_Warning = tuple[str, str, Place | None]  # kind, message, location


def lint_contract(
    rules: RuleSet, contracts_by_name: Mapping[str, Contract], located_tables: Collection[str], today: date
) -> list[Finding]:
    """Return the findings for the contract of `rules`.

    `contracts_by_name` has all contracts, and `located_tables` the tables with a configured location. Both use
    lower-cased names.
    """
    contract = rules.contract
    warnings = [
        *_find_omissions(rules),
        *_check_deprecations(contract, today),
        *_check_foreign_keys(rules, contracts_by_name, located_tables),
    ]
    findings = [Finding(contract.name, "warning", *warning) for warning in warnings]
    constraints = extract_constraints(contract, NormalizationContext(contracts_by_name))
    for contradiction in ConstraintSet(constraints).find_contradictions():
        is_error = all(constraint.is_enforced for constraint in contradiction)
        message = describe_contradiction(contradiction, [f'"{constraint.text}"' for constraint in contradiction])
        findings.append(
            Finding(
                contract.name, "error" if is_error else "warning", "unsatisfiable", message, contradiction[-1].place
            )
        )
    return findings


def describe_contradiction(contradiction: Sequence[Constraint], descriptions: Sequence[str]) -> str:
    subject = "no value"
    if contradiction[0].kind == "limit" and contradiction[0].type != ANY:
        subject += f" of type {contradiction[0].type}"
    return f"{subject} can satisfy {' and '.join(descriptions)}"


def remove_invalid_foreign_keys(
    contract: Contract, contracts_by_name: Mapping[str, Contract]
) -> tuple[Contract, list[Finding]]:
    """Turn invalid foreign keys into findings, since they would fail compilation and hide all other findings."""
    errors_by_reference = {
        reference: reason
        for reference in contract.references
        if (reason := _find_key_mismatch(contract, reference, contracts_by_name))
    }
    findings = [
        Finding(
            contract.name,
            "error",
            "reference_broken",
            f"{listed(reference.columns)} cannot refer to {reference.table}: {reason}",
            reference.place,
        )
        for reference, reason in errors_by_reference.items()
    ]
    valid_references = tuple(reference for reference in contract.references if reference not in errors_by_reference)
    return replace(contract, references=valid_references) if errors_by_reference else contract, findings


def _find_key_mismatch(
    contract: Contract, reference: Reference, contracts_by_name: Mapping[str, Contract]
) -> str | None:
    parent = contracts_by_name.get(reference.table.lower())
    parent_columns = get_referenced_columns(reference, parent)
    if parent is None or _has_unknown_type(parent, parent_columns) or _has_unknown_type(contract, reference.columns):
        return None
    return key_mismatch(contract.row_type, reference.columns, parent.row_type, parent_columns)


def _has_unknown_type(contract: Contract, paths: Sequence[Path]) -> bool:
    """Return True if any of `paths` is nested in an untyped column, or is an undeclared column that is kept."""
    for path in paths:
        column = contract.row_type.find(str(path[0]))
        if column is None:
            if contract.extra_columns == "keep":
                return True
        elif column[1] == ANY and len(path) > 1:
            return True
    return False


def _find_omissions(rules: RuleSet) -> Iterator[_Warning]:
    contract = rules.contract
    for rule in rules.unenforced:
        yield "unenforced", f"{rule.name} is not enforced: {rule.meaning}", rule.place
    if not contract.owner:
        yield "no_owner", "the contract has no owner, so alerts cannot name one", contract.place
    if not contract.primary_key and not contract.unique:
        yield (
            "no_key",
            "the contract has no primary or unique key, so a duplicate batch is not detected",
            contract.place,
        )
    for field in contract.fields:
        name = show_path(field.path)
        if "decimal" in field.unsized:
            message = f"{name} has a decimal without precision, so it is stored as {field.type}. Write decimal(p,s)"
            yield "decimal_without_precision", message, field.place
        if "varchar" in field.unsized:
            message = (
                f"{name} has a varchar without length, which databases limit differently. Write varchar(n) or string"
            )
            yield "varchar_without_length", message, field.place


def _check_deprecations(contract: Contract, today: date) -> Iterator[_Warning]:
    deprecations = [(f"column {show_path(field.path)}", field.deprecated, field.place) for field in contract.fields]
    for subject, text, place in [("the table", contract.deprecated, contract.place), *deprecations]:
        if (removal_date := parse_deprecation_date(text)) and removal_date <= today:
            yield (
                "deprecation_expired",
                f"{subject} was due for removal on {removal_date}. Remove it, or change the date",
                place,
            )
        elif text and not removal_date:
            message = f'{subject} has "deprecated: {text}", and diff needs a date, such as 2031-01-05, to allow removal'
            yield "deprecation_without_date", message, place


def _check_foreign_keys(
    rules: RuleSet, contracts_by_name: Mapping[str, Contract], located_tables: Collection[str]
) -> Iterator[_Warning]:
    for reference in rules.references:
        parent, place = contracts_by_name.get(reference.parent.lower()), reference.place
        prefix = f"{reference.name} refers to {reference.parent} ({listed(reference.to)})"
        if parent is None:
            # A contract that is linted alone is expected to lack its parent.
            if reference.parent.lower() not in located_tables and len(contracts_by_name) > 1:
                yield "reference_unchecked", f"{reference.name} cannot be checked: {reference.note}", place
            continue
        keys = filter(None, [parent.primary_key, *parent.unique])
        enforced_keys = (key for key in keys if not key.where and not key.tolerance and key.severity == "error")
        if not any(set(key.columns) <= set(reference.to) for key in enforced_keys):
            yield "reference_not_unique", f"{prefix}, which is not unique", place
        if _has_unknown_type(parent, reference.to):
            continue
        for child_path, parent_path in zip(reference.key, reference.to, strict=True):
            child_type = resolve(rules.contract.row_type, child_path)[1]
            parent_type = resolve(parent.row_type, parent_path)[1]
            if without_lengths(child_type) != without_lengths(parent_type) and ANY not in (child_type, parent_type):
                yield (
                    "reference_type_differs",
                    f"{prefix}, but {show_path(child_path)} is {child_type} here and {parent_type} there",
                    place,
                )
