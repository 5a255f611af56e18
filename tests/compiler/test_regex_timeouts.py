"""Patterns with exponential backtracking must not block lint, diff or the generation of sample values."""

import json
import re
import time
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.cli.main import main
from enforcer.evolution.changes import Breaks
from enforcer.evolution.diff import diff
from enforcer.formats.loading import read_declarations
from enforcer.samples import pattern_enumerator
from enforcer.samples.bounded_search import search_with_timeout
from tests.compiler.test_candidates import build_column_contract, generate_values

EXPONENTIAL_PATTERN = "^(a|aa)+$"
LONG_VALUE = "a" * 80 + "!"


def build_contract(keys):
    return f"name: t\nowner: me\nprimary_key: id\ncolumns: {{id: int, s: {{type: string, {keys}}}}}"


@pytest.mark.parametrize(
    ("pattern", "members", "expected"),
    [
        ("^(a+)+$", ["a" * 40 + "!", "a"], []),
        (EXPONENTIAL_PATTERN, ["b"], ["unsatisfiable"]),
        (f"{EXPONENTIAL_PATTERN}|!", [LONG_VALUE], []),
        (EXPONENTIAL_PATTERN, [f"{LONG_VALUE}{index}" for index in range(300)], []),
        ("b|a{999999999}", ["b"], []),
    ],
)
def test_lint_finishes_without_false_findings(contract_file, capsys, pattern, members, expected):
    path = contract_file(build_contract(f"pattern: '{pattern}', enum: {json.dumps(members)}"))
    start_time = time.process_time()
    main(["lint", str(path), "--json"])
    assert time.process_time() - start_time < 15
    assert [finding["kind"] for finding in json.loads(capsys.readouterr().out)["findings"]] == expected


def test_diff_classifies_an_undecided_pattern_as_breaking(contract_file):
    old = read_declarations(contract_file(build_contract(f"enum: [{LONG_VALUE}]")))
    new = read_declarations(contract_file(build_contract(f"enum: [{LONG_VALUE}], pattern: '{EXPONENTIAL_PATTERN}'")))
    (table,) = diff(old, new, date(2030, 1, 1))
    assert [change.breaks for change in table.changes] == [Breaks.WRITERS]


def test_candidates_omit_an_undecided_enum_value():
    assert generate_values(build_column_contract("string", pattern=EXPONENTIAL_PATTERN, enum=[LONG_VALUE, "aa"])) == [
        "aa"
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        "^(?:a?|b?){40}c$",
        "".join(f"(?=.*{letter}|.*{letter.upper()})" for letter in "abcdefghijklmnopqrstuvwxyz"),
        "(a)" + "".join(rf"(\{number}\{number})" for number in range(1, 60)),
    ],
    ids=["optional_alternatives", "lookaheads", "backreferences"],
)
def test_candidate_generation_stops_at_the_step_limit(monkeypatch, pattern):
    monkeypatch.setattr(pattern_enumerator, "_MAX_STEP_COUNT", 20_000)
    assert generate_values(build_column_contract("string", pattern=pattern)) == []


TERMS = ["a", "b+", "[^a]", r"\d?", r"\w*", "(a|b)", "(?=a)", "(?<!b)", "^", r"\z", ".", "|", "a{2}", "b*+"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TERMS), max_size=5).map("".join), st.text("ab1 é", max_size=6))
def test_search_with_timeout_agrees_with_re(pattern, text):
    compiled = re.compile(pattern, re.ASCII)
    assert search_with_timeout(compiled, text) is bool(compiled.search(text))
