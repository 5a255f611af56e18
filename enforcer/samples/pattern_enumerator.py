"""Enumerates the strings that match several patterns at once, shortest first.

The patterns run as one lazily built automaton, in which the strings are counted. It ignores lookbehind and word
boundaries, and treats a backreference as a copy of its group, so callers must validate the results.
"""

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

_parser: Any = import_module("re._parser")
_compiler: Any = import_module("re._compiler")

_MAX_LENGTH = 300  # counting recurses once for each character
_MAX_TRANSITION_COUNT = 20_000
_RANGE_SAMPLE_SIZE = 64
_MAX_STEP_COUNT = 1_000_000


class StepLimitError(Exception):
    """Building the automaton took more than `_MAX_STEP_COUNT` steps."""


@dataclass
class _StepCounter:
    """Bounds the total work, since even one transition can take time exponential in the size of a pattern."""

    step_count: int = 0

    @property
    def is_exhausted(self) -> bool:
        return self.step_count > _MAX_STEP_COUNT

    def add_steps(self, count: int) -> None:
        self.step_count += count
        if self.is_exhausted:
            raise StepLimitError


@dataclass(frozen=True, eq=False)
class _Repeated:
    """Compared by identity, since hashing a whole tree at each step is slow."""

    body: Thread


Thread = tuple[tuple[Any, ...], ...]  # the remaining steps of one path through a pattern
State = frozenset[frozenset[Thread]]  # alternatives, in each of which all threads must match
_REJECT: State = frozenset()
_ACCEPT: State = frozenset([frozenset()])


class PatternEnumerator:
    """Up to `max_count` strings with a length in `lengths`, made of `alphabet` and the patterns' literal characters.

    Raises StepLimitError if the patterns are too large to expand. A later transition over the limit matches nothing.
    """

    def __init__(self, patterns: Sequence[re.Pattern[str]], lengths: range, alphabet: str, max_count: int) -> None:
        self._max_count = max_count
        self._counter = _StepCounter()
        self._alphabet = dict.fromkeys(alphabet)
        self._char_matchers: set[re.Pattern[str]] = set()
        self._groups: dict[int, Thread] = {}
        self._transitions: dict[tuple[State, str | None], State] = {}
        self._count_strings = cache(self._count_strings_uncached)
        any_prefix = ("repeat", _Repeated((("char", re.compile(".", re.DOTALL)),)), 0, None)
        threads = [
            (any_prefix, *self._compile_thread(_parser.parse(pattern.pattern, pattern.flags))) for pattern in patterns
        ]
        self._start: State = frozenset([frozenset([(("start",),), *threads])])
        chars_by_signature: dict[tuple[bool, ...], str] = {}
        for char in self._alphabet:
            signature = tuple(bool(matcher.match(char)) for matcher in self._char_matchers)
            chars_by_signature[signature] = chars_by_signature.get(signature, "") + char
        self._char_classes = list(chars_by_signature.values())  # characters that no pattern distinguishes
        self._counts_by_length: dict[int, int] = {}
        self.size = 0
        for length in range(lengths.start, min(lengths.stop, _MAX_LENGTH)):
            if self.size >= max_count or len(self._transitions) > _MAX_TRANSITION_COUNT or self._counter.is_exhausted:
                break
            if string_count := self._count_strings(self._start, length):
                self._counts_by_length[length] = string_count
                self.size += string_count

    def get_string(self, index: int) -> str:
        """Return the string at `index`, which wraps around. Requires `size` > 0."""
        index %= min(self.size, self._max_count)
        lengths = iter(self._counts_by_length)
        while index >= self._counts_by_length[length := next(lengths)]:
            index -= self._counts_by_length[length]
        state, text = self._start, ""
        for remaining_length in reversed(range(length)):
            for chars in self._char_classes:
                next_state = self._advance(state, chars[0])
                suffix_count = self._count_strings(next_state, remaining_length)
                if index < suffix_count * len(chars):
                    position, index = divmod(index, suffix_count)
                    state, text = next_state, text + chars[position]
                    break
                index -= suffix_count * len(chars)
        return text

    def _count_strings_uncached(self, state: State, length: int) -> int:
        """Count the accepted strings of `length`. Stopping at `max_count` leaves most of the automaton unbuilt."""
        if not state or len(self._transitions) > _MAX_TRANSITION_COUNT:
            return 0
        if not length:
            return int(self._advance(state, None) == _ACCEPT)
        total = 0
        for chars in self._char_classes:
            total += len(chars) * self._count_strings(self._advance(state, chars[0]), length - 1)
            if total >= self._max_count:
                return self._max_count
        return total

    def _advance(self, state: State, char: str | None) -> State:
        if (state, char) not in self._transitions:
            try:
                self._transitions[state, char] = _advance_state(state, char, state == self._start, self._counter)
            except StepLimitError:
                self._transitions[state, char] = _REJECT
        return self._transitions[state, char]

    def _compile_thread(self, parsed: Any) -> Thread:
        return tuple(step for item in parsed for step in self._compile_steps(item, parsed.state))

    def _compile_steps(self, item: tuple[Any, Any], context: Any) -> Thread:
        operation, argument = str(item[0]), item[1]
        match operation:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                matcher = _compiler.compile(_parser.SubPattern(context, [item]))
                self._char_matchers.add(matcher)
                literal_chars = _extract_literal_chars(argument if operation == "IN" else [item])
                if not any(map(matcher.match, self._alphabet)):
                    self._alphabet |= dict.fromkeys(filter(matcher.match, literal_chars + string.punctuation + " "))
                return (("char", matcher),)
            case "BRANCH":
                return (("either", *map(self._compile_thread, argument[1])),)
            case "SUBPATTERN":
                self._groups[argument[0]] = self._compile_thread(argument[3])
                return self._groups[argument[0]]
            case "ATOMIC_GROUP":
                return self._compile_thread(argument)
            case "GROUPREF":
                self._counter.add_steps(len(self._groups.get(argument, ())))
                return self._groups.get(argument, ())
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                min_repeats, max_repeats, body = argument
                if max_repeats > _MAX_LENGTH:
                    max_repeats = None
                return (("repeat", _Repeated(self._compile_thread(body)), min_repeats, max_repeats),)
            case "ASSERT" | "ASSERT_NOT" if argument[0] > 0:
                return (("ahead", self._compile_thread(argument[1]), operation == "ASSERT"),)
            case "AT" if "BOUNDARY" not in str(argument):
                return (("start",),) if "BEGINNING" in str(argument) else (("end",),)
        return ()


def _extract_literal_chars(members: Iterable[tuple[Any, Any]]) -> str:
    codes: list[int] = []
    for operation, argument in members:
        if str(operation) == "LITERAL":
            codes.append(argument)
        elif str(operation) == "RANGE":
            codes += range(argument[0], argument[1] + 1)[:_RANGE_SAMPLE_SIZE]
    return "".join(chr(code) for code in codes if not 0xD800 <= code <= 0xDFFF)


def _advance_state(state: State, char: str | None, is_at_start: bool, counter: _StepCounter) -> State:
    """Return the state after `char`, where None is the end of the string."""
    return _union(
        _intersect((_advance_thread(thread, char, is_at_start, counter) for thread in threads), counter)
        for threads in state
    )


def _advance_thread(
    thread: Thread,
    char: str | None,
    is_at_start: bool,
    counter: _StepCounter,
    active_loops: frozenset[Thread] = frozenset(),
) -> State:
    def advance(rest: Thread) -> State:
        return _advance_thread(rest, char, is_at_start, counter, active_loops)

    counter.add_steps(1 + len(thread) // 32)  # copying and hashing a thread take linear time
    if not thread:
        return _ACCEPT
    rest = thread[1:]
    match thread[0]:
        case ("char", matcher) if char is not None and matcher.match(char):
            return frozenset([frozenset([rest])]) if rest else _ACCEPT
        case ("start",) if is_at_start:
            return advance(rest)
        case ("end",) if char is None:
            return advance(rest)
        case ("either", *branches):
            return _union(advance(branch + rest) for branch in branches)
        case ("repeat", repeated, min_repeats, max_repeats) if thread not in active_loops:
            next_iteration = ("repeat", repeated, max(min_repeats - 1, 0), max_repeats and max_repeats - 1)
            after_body = _REJECT
            if max_repeats != 0:
                after_body = _advance_thread(
                    (*repeated.body, next_iteration, *rest), char, is_at_start, counter, active_loops | {thread}
                )
            return after_body if min_repeats else _union([after_body, advance(rest)])
        case ("ahead", body, is_positive):
            return _intersect([advance(body) if is_positive else _negate(advance(body)), advance(rest)], counter)
        case ("not", state):
            return _negate(_advance_state(state, char, is_at_start, counter))
    return _REJECT


def _union(states: Iterable[State]) -> State:
    union = _REJECT.union(*states)
    return _ACCEPT if frozenset() in union else union


def _intersect(states: Iterable[State], counter: _StepCounter) -> State:
    product = _ACCEPT
    for state in states:
        counter.add_steps(len(product) * len(state))
        product = frozenset(left_threads | right_threads for left_threads in product for right_threads in state)
    return product


def _negate(state: State) -> State:
    if state in (_ACCEPT, _REJECT):
        return _REJECT if state else _ACCEPT
    return frozenset([frozenset([(("not", state),)])])
