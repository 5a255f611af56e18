"""Checks the consumers of one table against its contract, and against each other."""

from collections.abc import Iterator, Mapping, Sequence

from enforcer.contract.consumers import Consumer
from enforcer.contract.model import Contract
from enforcer.contract.paths import show_path
from enforcer.contract.types import ANY
from enforcer.errors import ContractError, suggest
from enforcer.evolution.constraint_set import ConstraintSet
from enforcer.evolution.constraints import Constraint, NormalizationContext, extract_constraints
from enforcer.evolution.consumers import consumer_rules
from enforcer.evolution.findings import Finding, Need, Needs
from enforcer.evolution.lint import describe_contradiction
from enforcer.evolution.matching import fold_case, index_fields


def lint_consumers(
    consumers: Sequence[Consumer], contracts_by_name: Mapping[str, Contract]
) -> tuple[list[Finding], Needs | None]:
    """Lint `consumers`, which all read one table. Return the findings and the compatible consumers' requirements."""
    producer = contracts_by_name.get(consumers[0].reads.lower())
    if producer is None:
        return [_report_missing_producer(consumer, contracts_by_name) for consumer in consumers], None
    fields = index_fields(producer)
    # A consumer only receives values of the producer's types.
    context = NormalizationContext(
        contracts_by_name, types={path: field.type for path, field in fields.items() if field.type != ANY}
    )
    findings: list[Finding] = []
    compatible_consumers: list[Consumer] = []
    consumers_by_column: dict[str, list[str]] = {}
    consumers_by_constraint: dict[Constraint, list[str]] = {}
    for consumer in consumers:
        try:
            contract = consumer_rules(consumer, producer, contracts_by_name).contract
        except ContractError as error:
            findings += [
                Finding(producer.name, "error", "consumer_unserved", diagnostic.message, diagnostic.place)
                for diagnostic in error.faults
            ]
            continue
        compatible_consumers.append(consumer)
        for path, field in index_fields(contract).items():
            if path in fields and (deprecation := fields[path].deprecated):
                message = f"{consumer} reads {show_path(field.path)}, which is deprecated: {deprecation}"
                findings.append(Finding(producer.name, "warning", "consumer_of_deprecated", message, field.place))
        for column in contract.columns:
            name = fields.get(fold_case(column.path), column).column
            consumers_by_column.setdefault(f"{name}: {column.type}", []).append(consumer.name)
        for constraint in extract_constraints(contract, context):
            consumers_by_constraint.setdefault(constraint, []).append(consumer.name)
    producer_constraints = [
        constraint
        for constraint in extract_constraints(producer, context)
        if constraint.is_enforced and producer.enforced
    ]
    findings += _find_conflicts(producer.name, producer_constraints, consumers_by_constraint)
    guarantees = ConstraintSet(producer_constraints)
    needs = Needs(
        producer.name,
        tuple(compatible_consumers),
        tuple(Need(text, tuple(names)) for text, names in consumers_by_column.items()),
        tuple(
            Need(constraint.text, tuple(names), guarantees.implies(constraint))
            for constraint, names in consumers_by_constraint.items()
        ),
    )
    return findings, needs if compatible_consumers else None


def _report_missing_producer(consumer: Consumer, contracts_by_name: Mapping[str, Contract]) -> Finding:
    message = f"{consumer.name} reads a table that has no contract here.{suggest(consumer.reads, contracts_by_name)}"
    return Finding(consumer.reads, "error", "consumer_unserved", message, consumer.place)


def _find_conflicts(
    table: str, producer_constraints: Sequence[Constraint], consumers_by_constraint: Mapping[Constraint, list[str]]
) -> Iterator[Finding]:
    # The producer's own contradictions are already reported.
    reported_subjects = {
        constraint.subject
        for contradiction in ConstraintSet(producer_constraints).find_contradictions()
        for constraint in contradiction
    }
    combined = [
        constraint
        for constraint in dict.fromkeys([*producer_constraints, *consumers_by_constraint])
        if constraint.is_enforced and constraint.subject not in reported_subjects
    ]
    for contradiction in ConstraintSet(combined).find_contradictions():
        descriptions = [
            f'"{constraint.text}" ({", ".join(consumers_by_constraint.get(constraint) or [table])})'
            for constraint in contradiction
        ]
        yield Finding(
            table,
            "error",
            "consumer_conflict",
            describe_contradiction(contradiction, descriptions),
            contradiction[-1].place,
        )
