"""Generates valid values for the fields that a test omits."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from enforcer.contract.model import Contract
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path, resolve
from enforcer.contract.types import ANY, BIGINT, DATE, STRING, TIMESTAMP, Array, Map, Struct
from enforcer.samples.domains import Domain, ValueSource
from enforcer.samples.ordered_values import build_ordered_source
from enforcer.samples.string_values import build_binary_source, build_text_source

_MAX_CANDIDATE_COUNT = 8
_MAX_COLLECTION_SIZE = 100_000


def candidates(contract: Contract, path: Path, row_index: int) -> list[object]:
    """Return a few values that satisfy the type and limits of the field at `path`, simplest first, or an empty list.

    The first value differs for each `row_index` as far as the limits allow, then wraps around. The others are
    widely spaced, so that one is likely to pass a SQL check, which only Spark can evaluate.
    """
    path, type_ = resolve(contract.row_type, path)
    name = next(step for step in reversed(path) if isinstance(step, str))
    limits = tuple(limit for field in contract.fields if field.path == path for limit in field.limits)
    domain = Domain(name, type_, limits, contract.timezone)
    if isinstance(type_, Struct):
        return _take_distinct(_generate_structs(contract, path, type_, row_index))
    if isinstance(type_, Array | Map):
        return _take_distinct(_generate_collections(contract, path, domain, row_index))
    domain, source = _prepare_source(domain)
    indexed_values = domain.filter_valid(generate(row_index) for generate in source.generators)
    return _take_distinct([*indexed_values[:1], *source.alternatives])


def _take_distinct(values: Iterable[object]) -> list[object]:
    distinct_values: list[object] = []
    for value in values:
        if len(distinct_values) < _MAX_CANDIDATE_COUNT and value not in distinct_values:
            distinct_values.append(value)
    return distinct_values


@lru_cache(maxsize=4096)
def _prepare_source(domain: Domain) -> tuple[Domain, ValueSource]:
    """Search for the values of `domain`. The result is cached, so the search runs once per field."""
    if domain.type == ANY:
        # Infer the type of an untyped column from its limits.
        typed_domains = [replace(domain, type=type_) for type_ in (BIGINT, DATE, TIMESTAMP, STRING)]
        if domain.declared_limits:
            domain = max(typed_domains, key=lambda typed_domain: len(typed_domain.limits))
        else:
            domain = typed_domains[-1]
    source = _build_source(domain)
    return domain, replace(source, alternatives=domain.filter_valid(source.alternatives)[:_MAX_CANDIDATE_COUNT])


def _build_source(domain: Domain) -> ValueSource:
    if domain.enums or domain.type.family == "boolean":
        members = domain.filter_valid(domain.enums[0] if domain.enums else [True, False])
        return ValueSource([lambda row_index: members[row_index % len(members)]] if members else [], members)
    match domain.type.family:
        case "text":
            return build_text_source(domain)
        case "binary":
            return build_binary_source(domain)
        case "variant":
            return ValueSource([lambda row_index: f'{{"id": {row_index + 1}}}'], ["{}", "[]", "1", '"a"', "true"])
        case "number" | "date" | "timestamp" | "timestamp_ntz":
            return build_ordered_source(domain)
    return ValueSource([], [])


def _generate_or_null(contract: Contract, path: Path, row_index: int) -> list[object]:
    is_nullable = path not in contract.required and path[-1] != MAP_KEY
    values = candidates(contract, path, row_index)
    if not values and is_nullable:
        return [None]
    return values


def _generate_structs(contract: Contract, path: Path, type_: Struct, row_index: int) -> list[object]:
    members = {name: _generate_or_null(contract, (*path, name), row_index) for name, _ in type_.fields}
    if not all(members.values()):
        return []

    def build_struct(rank: int, stagger: int = 0) -> dict[str, object]:
        return {
            name: options[(rank + index * stagger) % len(options)]
            for index, (name, options) in enumerate(members.items())
        }

    required_only = {
        name: value if (*path, name) in contract.required else None for name, value in build_struct(0).items()
    }
    # A stagger gives fields of the same type different values, which a check between them may require.
    return [
        build_struct(0),
        build_struct(1),
        build_struct(2),
        build_struct(0, 1),
        build_struct(1, -1),
        required_only,
        *map(build_struct, range(3, _MAX_CANDIDATE_COUNT)),
    ]


def _generate_collections(contract: Contract, path: Path, domain: Domain, row_index: int) -> list[object]:
    lengths = domain.lengths
    if not lengths or lengths.start > _MAX_COLLECTION_SIZE:
        return []
    default_length = min(max(lengths.start, 1), lengths[-1])
    extended_length = min(default_length + 2, lengths[-1])

    def generate_members(step: int) -> list[list[Any]]:
        # Only the outermost collection gets a longer form, or the work would triple at each level.
        is_nested = any(isinstance(path_step, int) for path_step in path)
        count = max(default_length, 1) if is_nested else max(extended_length, 1)
        return [_generate_or_null(contract, (*path, step), row_index + offset) for offset in range(count)]

    elements = generate_members(ELEMENT)
    keys = None
    if isinstance(domain.type, Map):
        # A dict cannot have lists or dicts as its keys.
        first_keys = (key for options in generate_members(MAP_KEY) for key in options[:1])
        keys = list(dict.fromkeys(key for key in first_keys if isinstance(key, Hashable)))

    def build_collection(length: int, rank: int) -> Any:
        values = [options[rank % len(options)] for options in elements[:length] if options]
        return values if keys is None else dict(zip(keys, values, strict=False))

    shapes = [
        (default_length, 0),
        (0, 0),
        (extended_length, 0),
        *((default_length, rank) for rank in range(1, _MAX_CANDIDATE_COUNT)),
    ]
    return [collection for shape in shapes if len(collection := build_collection(*shape)) in lengths]
