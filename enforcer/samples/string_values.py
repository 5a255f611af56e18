"""Generates strings and bytes that satisfy length, pattern and format limits."""

import re
import string
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from uuid import UUID

from enforcer.samples.domains import DISTINCT_VALUE_COUNT, Domain, ValueSource
from enforcer.samples.pattern_enumerator import PatternEnumerator, StepLimitError
from enforcer.samples.regexes import python_regex

_StringGenerator = Callable[[int], str]

_PROBE_INDEXES = (0, 9, 99, 1234, 54_321, DISTINCT_VALUE_COUNT - 1)
_ALPHANUMERIC = string.ascii_lowercase + string.digits + string.ascii_uppercase
_FORMAT_GENERATORS: dict[str, _StringGenerator] = {
    "email": lambda row_index: f"user{row_index + 1}@example.com",
    "hostname": lambda row_index: f"host{row_index + 1}.example.com",
    "uri": lambda row_index: f"https://example.com/{row_index + 1}",
    "uuid": lambda row_index: str(UUID(int=row_index + 1, version=4)),
    "ipv4": lambda row_index: str(IPv4Address("10.0.0.1") + row_index),
    "ipv6": lambda row_index: str(IPv6Address("2001:db8::1") + row_index),
}


def build_text_source(domain: Domain) -> ValueSource:
    """Use the most readable generator that passes the probes, then strings enumerated from the patterns."""
    generators = _select_readable_generator(domain, "")
    # A pattern may reject the value of a row index that was not probed.
    enumerators = _build_enumerators(domain, "") if not generators or domain.get_limit_values("pattern") else []
    for prefix in _list_prefixes(domain):
        if not generators and not (enumerators and _passes_probes(domain, enumerators[0].get_string)):
            generators = _select_readable_generator(domain, prefix)
            enumerators += _build_enumerators(domain, prefix)
    generators += sorted(
        (enumerator.get_string for enumerator in enumerators), key=lambda generate: not _passes_probes(domain, generate)
    )
    first_values = [generate(0) for generate in generators]
    variants = [
        text
        for first in first_values[:1]
        for text in (first.upper(), first.ljust(min(40, domain.lengths.stop - 1), "x"))
    ]
    later_values = [generate(row_index) for row_index in (1, 54_321, *range(2, 40)) for generate in generators]
    return ValueSource(
        generators, ["", "a", "1", *variants, *(bound for _, bound in domain.bounds), *first_values, *later_values]
    )


def build_binary_source(domain: Domain) -> ValueSource:
    def generate_counter(row_index: int) -> bytes:
        width = max(domain.lengths.stop - 1, 0)
        return ((row_index + 1) % (1 << 8 * width)).to_bytes(width, "big")

    def generate_named(row_index: int) -> bytes:
        return _build_named_value(domain, "", row_index).encode("ascii", "replace")

    alternatives = [b"", b"\x00" * max(domain.lengths.start, 1), b"\xff" * min(40, domain.lengths.stop - 1)]
    return ValueSource([generate_named if _passes_probes(domain, generate_named) else generate_counter], alternatives)


def _passes_probes(domain: Domain, generate: Callable[[int], object]) -> bool:
    return all(domain.is_valid(generate(row_index)) for row_index in _PROBE_INDEXES)


def _select_readable_generator(domain: Domain, prefix: str) -> list[_StringGenerator]:
    """Return a list with the first readable generator that passes the probes, or an empty list."""
    generators = _list_readable_generators(domain, prefix)
    return [generate for generate in generators if _passes_probes(domain, generate)][:1]


def _list_readable_generators(domain: Domain, prefix: str) -> Iterator[_StringGenerator]:
    formats = [name.lower() for name in domain.get_limit_values("format")] + [domain.name.lower()]
    if not prefix:
        yield from (_FORMAT_GENERATORS[name] for name in formats if name in _FORMAT_GENERATORS)
    yield partial(_build_named_value, domain, prefix)
    if not prefix:
        yield lambda row_index: str(row_index + 1).zfill(domain.lengths.start)
        yield from _FORMAT_GENERATORS.values()
        for pattern in domain.get_limit_values("pattern"):
            if literal_prefix := re.match(r"\^([\w/:#@-]+)", pattern):
                yield partial(_build_named_value, domain, literal_prefix[1])


def _build_named_value(domain: Domain, prefix: str, row_index: int) -> str:
    """Return a value such as status_1, with the name truncated or the number padded to a valid length."""
    number = str(row_index + 1)
    label = prefix + domain.name[: max(domain.lengths.stop - len(prefix) - len(number) - 2, 1)] + "_"
    return label + number.zfill(domain.lengths.start - len(label))


def _list_prefixes(domain: Domain) -> list[str]:
    """Return prefixes that may put a string between the bounds of `domain`."""
    lower_bounds = [bound for key, bound in domain.bounds if key.endswith("min")]
    low = max(lower_bounds, default="")
    return [low + suffix for suffix in ("", "0", " ") if domain.bounds and low + suffix]


def _build_enumerators(domain: Domain, prefix: str) -> list[PatternEnumerator]:
    """Return at most one enumerator. Use punctuation only if it is needed for more distinct strings."""
    regexes = list(filter(None, map(python_regex, domain.patterns)))
    if len(regexes) < len(domain.patterns):
        return []
    if prefix:
        regexes.append(re.compile("^" + re.escape(prefix)))
    lengths = range(max(domain.lengths.start, 1), domain.lengths.stop)
    enumerators: list[PatternEnumerator] = []
    with suppress(RecursionError, StepLimitError):
        for alphabet in (_ALPHANUMERIC, _ALPHANUMERIC + string.punctuation):
            enumerators.append(PatternEnumerator(regexes, lengths, alphabet, DISTINCT_VALUE_COUNT))
            if enumerators[-1].size >= DISTINCT_VALUE_COUNT:
                break
    by_size = sorted(enumerators, key=lambda enumerator: -enumerator.size)
    return [enumerator for enumerator in by_size[:1] if enumerator.size]
