"""The regex tests of dbt_expectations, which on Spark require a non-empty first match."""

import re
import sqlite3
from contextlib import closing

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.formats.exporting import export
from enforcer.formats.java_regex import can_match_empty
from tests.compiler.test_export import TARGETS, summary
from tests.compiler.test_odcs import meanings

SAMPLE_VALUES = ["", "abc", "a1", "1a", "12", None]


def build_model(kind, arguments, *, dialect=None, column_name="s"):
    test = {f"dbt_expectations.expect_column_values_to_{kind}": arguments}
    types = {"s": "string", "items": "array<struct<sku:string>>", "items.sku": None}
    tests = {column_name: [test]}
    columns = [{"name": name, "data_type": type_, "tests": tests.get(name, [])} for name, type_ in types.items()]
    return yaml.safe_dump({"models": [{"name": "m", "meta": {"sql_dialect": dialect}, "columns": columns}]})


def extract_match(text, pattern, group):
    return None if text is None else match[group] if (match := re.search(pattern, text)) else ""


def find_failures(contract):
    field = contract.fields[0]
    conditions = [check.expression for check in field.checks] + [
        f"s RLIKE '{limit.values[0]}'" for limit in field.limits
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("regexp_extract", 3, extract_match)
        database.create_function(
            "regexp", 2, lambda pattern, text: None if text is None else bool(re.search(pattern, text))
        )
        query = f"SELECT NOT (({') AND ('.join(conditions)})) FROM (SELECT ? AS s)".replace("RLIKE", "REGEXP")
        return [text for text in SAMPLE_VALUES if database.execute(query, [text]).fetchone()[0]]


CASES = [
    ("match_regex", {"regex": "[0-9]*"}, ["", "abc", "a1"]),
    ("match_regex", {"regex": "^[0-9]*$"}, ["", "abc", "a1", "1a"]),
    ("match_regex", {"regex": "[0-9]+"}, ["", "abc"]),
    ("not_match_regex", {"regex": "[0-9]*"}, ["1a", "12"]),
    ("match_regex_list", {"regex_list": ["[0-9]*", "c"]}, ["", "a1"]),
    ("match_regex_list", {"regex_list": ["[0-9]*", "a"], "match_on": "all"}, ["", "abc", "a1", "12"]),
    ("not_match_regex_list", {"regex_list": ["[0-9]*", "a"]}, ["1a"]),
    ("not_match_regex_list", {"regex_list": ["[0-9]*", "c"], "match_on": "all"}, ["abc", "1a", "12"]),
]


@pytest.mark.parametrize("dialect", [None, "spark", "databricks"])
@pytest.mark.parametrize(("kind", "arguments", "expected"), CASES)
def test_empty_first_match_does_not_count_as_match(compiled, dialect, kind, arguments, expected):
    rules = compiled(build_model(kind, arguments, dialect=dialect))
    assert meanings(rules)
    assert find_failures(rules.contract) == expected


@pytest.mark.parametrize(
    ("dialect", "arguments", "expected"),
    [
        ("postgres", {"regex": "[0-9]*"}, "[0-9]*"),
        ("spark", {"regex": "^a[0-9]*$"}, "^a[0-9]*$"),
        ("spark", {"regex": r"a\\d", "flags": "i", "is_raw": True}, r"a\d"),
        ("snowflake", {"regex": r"a\\d", "flags": "i", "is_raw": True}, r"(?i)a\\d"),
    ],
)
def test_a_regex_that_rlike_can_test_becomes_a_pattern(compiled, dialect, arguments, expected):
    assert meanings(compiled(build_model("match_regex", arguments, dialect=dialect))) == {
        "s_pattern": f"s matches {expected}"
    }


def test_a_threshold_counts_all_patterns_in_one_rule(compiled):
    arguments = {"regex_list": ["[0-9]*", "a"], "match_on": "all", "config": {"error_if": ">2"}}
    (rule,) = compiled(build_model("match_regex_list", arguments)).rules
    assert rule.tolerance.amount == 2


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("column_name", ["s", "items.sku"])
def test_check_is_enforced_and_round_trips_through_export(compiled, column_name, target):
    rules = compiled(build_model("match_regex", {"regex": r"^\d*$"}, column_name=column_name))
    (description,) = meanings(rules).values()
    assert "regexp_extract" in description
    assert summary([compiled(export([rules.contract], target))]) == summary([rules])


@pytest.mark.parametrize(
    "pattern", ["", "a|", "(a+)?", "a{0,2}", r"\b", "(?=a)", "^(?!a).*$", r"\Q\E", "(?x) ", "(?i)a*"]
)
def test_nullable_patterns_are_detected(pattern):
    assert can_match_empty(pattern)


@pytest.mark.parametrize("pattern", ["a*b", "(a|b)+?", "[]*]", "[a[b]*]", r"\Q*\E", r"\*", r"^(?=.*\d)\w*$", r"(a)\1*"])
def test_non_nullable_patterns_are_detected(pattern):
    assert not can_match_empty(pattern)


patterns = st.recursive(
    st.sampled_from(["a", "b", "[ab]", ".", "^", "$", r"\b"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["{}{}", "{}|{}", "({})*{}", "({})+{}", "{}({})??", "(?={}){}", "(?!{}){}"]),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(patterns)
def test_no_empty_match_goes_undetected(pattern):
    matches = [match[0] for text in ("", "a", "b", "ab", "ba", "a b") for match in re.finditer(pattern, text)]
    assert can_match_empty(pattern) or "" not in matches
