"""Resolves a consumer against the contract of the table that it reads."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from enforcer.contract.consumers import Consumer
from enforcer.contract.model import Contract, Field, Key, Metric, Reference
from enforcer.contract.paths import Path, resolve, show_path
from enforcer.contract.types import ANY, Array, DataType, Map, Scalar, Struct, widens, without_lengths
from enforcer.errors import ContractError, Fault
from enforcer.rules.compiler import compile_contract
from enforcer.rules.model import RuleSet


def consumer_rules(consumer: Consumer, producer: Contract, contracts_by_name: Mapping[str, Contract]) -> RuleSet:
    """Compile the rules of `consumer` on the columns that it reads.

    Raises:
        ContractError: If `consumer` is invalid, or with every incompatibility between it and `producer`.
    """
    if faults := consumer.faults or tuple(_find_incompatibilities(consumer, producer)):
        raise ContractError(*faults)
    return compile_contract(_inherit_from_producer(consumer.contract, producer), contracts_by_name)


def group_by_table(consumers: Iterable[Consumer]) -> dict[str, list[Consumer]]:
    """Group `consumers` by the lower-cased name of the table that they read."""
    consumers_by_table: dict[str, list[Consumer]] = {}
    for consumer in consumers:
        consumers_by_table.setdefault(consumer.reads.lower(), []).append(consumer)
    return consumers_by_table


def is_readable_as(stored_type: DataType, expected_type: DataType) -> bool:
    """Return True if the conversion is lossless. A struct may be projected, and string lengths count as rules."""
    match stored_type, expected_type:
        case Array(), Array():
            return is_readable_as(stored_type.element, expected_type.element)
        case Map(), Map():
            return is_readable_as(stored_type.key, expected_type.key) and is_readable_as(
                stored_type.element, expected_type.element
            )
        case Struct(), Struct():
            return all(
                (member := stored_type.find(name)) and is_readable_as(member[1], type_)
                for name, type_ in expected_type.fields
            )
        case Scalar(), Scalar() if without_lengths(stored_type) == without_lengths(expected_type) or widens(
            stored_type, expected_type
        ):
            return True
    return ANY in (stored_type, expected_type)


def _resolve_producer_field(producer: Contract, path: Path) -> tuple[Path, DataType]:
    """Return the declared path and type of `path`. Raise ValueError if the table cannot have that field."""
    column = producer.row_type.find(str(path[0]))
    is_untyped = column[1] == ANY if column else producer.extra_columns == "keep"
    if is_untyped:
        return path, ANY
    return resolve(producer.row_type, path)


def _find_incompatibilities(consumer: Consumer, producer: Contract) -> Iterator[Fault]:
    units = {field.path: field.unit for field in producer.fields}
    for field in consumer.contract.fields:
        prefix = f'{consumer.name} reads "{show_path(field.path)}"'
        try:
            path, stored_type = _resolve_producer_field(producer, field.path)
        except ValueError as error:
            yield Fault(f"{prefix}, but in {producer.name} {error}", field.place)
            continue
        if not is_readable_as(stored_type, field.type):
            yield Fault(f"{prefix} as {field.type}, but {producer.name} has it as {stored_type}.", field.place)
        if field.unit and units.get(path) not in (None, field.unit):
            yield Fault(f"{prefix} in {field.unit}, but {producer.name} has it in {units[path]}.", field.place)


def _inherit_from_producer(contract: Contract, producer: Contract) -> Contract:
    """Add the missing types, the time zone and the PII flags of `producer` to a consumer's `contract`."""
    column_types = []
    for column in contract.columns:
        column_type = column.type
        if column_type == ANY:
            # The producer's lengths are rules of the producer, not of the consumer.
            column_type = without_lengths(_resolve_producer_field(producer, column.path)[1])
        column_types.append((column.column, column_type))
    row_type = Struct(tuple(column_types))

    def normalize_path(path: Path) -> Path:
        with suppress(ValueError):
            return resolve(row_type, path)[0]
        return path

    def normalize_columns[ColumnRule: (Key, Reference, Metric)](rule: ColumnRule) -> ColumnRule:
        return replace(rule, columns=tuple(map(normalize_path, rule.columns)))

    fields: dict[Path, Field] = {}
    for field in contract.fields:
        with suppress(ValueError):  # nested in a column that is untyped in the producer too
            path, type_ = resolve(row_type, field.path)
            fields[path] = replace(field, path=path, type=type_)
    for pii_path in (field.path for field in producer.fields if field.pii):
        with suppress(ValueError):  # the consumer does not read it
            path, type_ = resolve(row_type, pii_path)
            fields[path] = replace(fields.get(path) or Field(path, type_), pii=True)
    return replace(
        contract,
        name=producer.name,
        timezone=producer.timezone,
        fields=tuple(fields.values()),
        primary_key=contract.primary_key and normalize_columns(contract.primary_key),
        unique=tuple(map(normalize_columns, contract.unique)),
        references=tuple(map(normalize_columns, contract.references)),
        audits=tuple(normalize_columns(audit) if isinstance(audit, Metric) else audit for audit in contract.audits),
    )
