"""Runs regular expressions from contracts with a timeout, since backtracking can take exponential time."""

import re
import warnings
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

lazy import regex

_parser: Any = import_module("re._parser")

_TIMEOUT_SECONDS = 0.1
# Applies to a pattern after `_MAX_FULL_TIMEOUTS` timeouts, so that a long enum does not cost 0.1 seconds per value.
_REDUCED_TIMEOUT_SECONDS = 0.002
_MAX_FULL_TIMEOUTS = 3
# `regex.compile` has no timeout, and allocates a copy of a repeated node for each mandatory repetition.
_MAX_NODE_COUNT = 100_000


@dataclass
class _Matcher:
    compiled: regex.Pattern[str]
    timeout_count: int = 0


@lru_cache(maxsize=65_536)
def search_with_timeout(pattern: re.Pattern[str], text: str) -> bool | None:
    """Return whether `pattern` matches anywhere in `text`, or None on timeout or if `pattern` is too large."""
    if (matcher := _compile_matcher(pattern)) is None:
        return None
    timeout = _TIMEOUT_SECONDS if matcher.timeout_count < _MAX_FULL_TIMEOUTS else _REDUCED_TIMEOUT_SECONDS
    try:
        return matcher.compiled.search(text, timeout=timeout) is not None
    except TimeoutError, MemoryError:
        matcher.timeout_count += 1
        return None


@lru_cache(maxsize=256)
def _compile_matcher(pattern: re.Pattern[str]) -> _Matcher | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(pattern.pattern, pattern.flags)
        if _count_nodes(tree) > _MAX_NODE_COUNT:
            return None
        flags = regex.VERSION0 | (regex.ASCII if pattern.flags & re.ASCII else 0)
        return _Matcher(regex.compile(pattern.pattern, flags, cache_pattern=False))
    except regex.error, RecursionError:
        return None


def _count_nodes(node: Any) -> int:
    """Return the size of a parse tree of `re` with its mandatory repetitions unrolled."""
    match node:
        case (_, (int(min_count), int(), _parser.SubPattern() as body)):
            return (min_count + 1) * _count_nodes(body)
        case _parser.SubPattern():
            return sum(1 + _count_nodes(child) for child in node.data)
        case tuple() | list():
            return sum(map(_count_nodes, node))
    return 0
