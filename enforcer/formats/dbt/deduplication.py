"""Removes redundant rules, so that one declared both as a constraint and as a test runs once."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise

from enforcer.contract.model import BOUNDS, Check, Declared, Key, Limit, Reference, Unenforced
from enforcer.contract.paths import Path
from enforcer.formats.dbt.rule_sql import (
    NUMBER_LITERAL,
    OPERATORS,
    STRING_LITERAL,
    has_balanced_parentheses,
    parse_literal,
)
from enforcer.rules.quoting import tokens

_NAME = r"[^\W\d][\w.]*"
_LITERAL = rf"{STRING_LITERAL}|{NUMBER_LITERAL}|true|false"
_COMPARISON_OR_IN = rf"({_NAME})(?:([<>]=?)({_LITERAL})| in\(((?:{_LITERAL})(?:,(?:{_LITERAL}))*)\))"


@dataclass(frozen=True)
class NotNull(Declared):
    """Becomes `required` if it is unconditional, and a check otherwise."""


@dataclass(frozen=True)
class CollectedRule:
    rule: Declared
    path: Path = ()  # of the field that the rule belongs to
    is_test: bool = False
    is_implied_by_key: bool = False
    redundant_if_required: tuple[Path, ...] = ()  # the rule is dropped if all of these fields are required


def is_unconditional(rule: Declared) -> bool:
    return rule.severity == "error" and not rule.tolerance and not rule.where


def deduplicate_rules(rules: Sequence[CollectedRule]) -> list[CollectedRule]:
    """Keep the strictest of equivalent `rules`, and the first of equally strict ones."""

    def rank_by_strictness(index: int) -> tuple[bool, Decimal, bool]:
        rule = rules[index].rule
        max_failures = rule.tolerance.amount if rule.tolerance else Decimal()
        return rule.severity == "warn", max_failures, not isinstance(rule, NotNull)

    covered_by: dict[Hashable, int | None] = {}  # the index of the covering rule, or None if it has no tolerance
    retained_indexes = set()
    for index in sorted(range(len(rules)), key=rank_by_strictness):
        rule = rules[index].rule
        where = _normalize_sql(rule.where or "")
        predicates = {(predicate, where) for predicate in _extract_predicates(rules[index])}
        if not predicates <= covered_by.keys():
            retained_indexes.add(index)
        elif rule.tolerance and len({covered_by[predicate] for predicate in predicates} - {None}) > 1:
            # The tolerances of two rules add up, and may exceed that of this rule.
            retained_indexes.add(index)
        for predicate in predicates:
            covered_by.setdefault(predicate, index if rule.tolerance else None)
    return [collected for index, collected in enumerate(rules) if index in retained_indexes]


def _normalize_path(path: Path) -> str:
    return ".".join(map(str, path)).lower()


def _extract_predicates(collected: CollectedRule) -> list[Hashable]:
    rule, name = collected.rule, _normalize_path(collected.path)
    is_nested = len(collected.path) > 1
    match rule:
        case NotNull():  # on a nested field it passes if the struct is NULL, unlike `IS NOT NULL`
            return [("required_nested" if is_nested else "required", name)]
        case Limit(key, values):
            return [(OPERATORS[key] if key in BOUNDS else key, name, frozenset(values))]
        case Key(columns):
            return [("unique", frozenset(map(_normalize_path, columns)))]
        case Reference(columns, table, parent_columns):
            child_names = tuple(map(_normalize_path, columns))
            return [("references", child_names, table.lower(), tuple(map(_normalize_path, parent_columns)))]
        case Check(expression):
            sql = _normalize_sql(expression)
            return _parse_simple_predicates(sql) or [(sql, name if is_nested else "")]
        case Unenforced():
            return [(rule, rule.place)]
    return [replace(rule, name=None, severity="error", tolerance=None)]


def _normalize_sql(sql: str) -> str:
    sql_tokens = [token if token[0] in "'\"" else token.strip("`").lower() for token in tokens(sql)]
    while sql_tokens[:1] == ["("] and sql_tokens[-1] == ")" and has_balanced_parentheses(sql_tokens[1:-1]):
        sql_tokens = sql_tokens[1:-1]
    parts = []
    for previous, token in pairwise([" ", *sql_tokens]):
        if re.fullmatch(r"[\w']{2}", previous[-1:] + token[:1]):  # operators and punctuation get no space
            parts.append(" ")
        parts.append(token)
    return "".join(parts)


def _parse_simple_predicates(sql: str) -> list[Hashable]:
    """Return the predicates of a check that column constraints could express, or [] for any other check."""
    sql = re.sub(rf"({_NAME}) between ?({_LITERAL}) and ?({_LITERAL})", r"\1>=\2 and \1<=\3", sql)
    predicates: list[Hashable] = []
    for conjunct in sql.split(" and "):
        if match := re.fullmatch(rf"({_NAME}) is not null", conjunct):
            predicates.append(("required", match[1]))
        elif match := re.fullmatch(_COMPARISON_OR_IN, conjunct):
            name, operator, bound, members = match.groups()
            values = frozenset(map(parse_literal, re.findall(_LITERAL, bound or members)))
            predicates.append((operator or "enum", name, values))
        else:
            return []
    return predicates
