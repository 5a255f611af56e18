"""The translation of ODCS and DCS patterns. Python's engine evaluates those results that it reads as Java does."""

import re

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from enforcer.formats.exporting import export
from enforcer.formats.odcs.ecma_to_java import translate_to_java
from enforcer.formats.odcs.java_to_ecma import translate_to_ecma
from enforcer.samples.candidates import candidates
from enforcer.samples.regexes import python_regex
from tests.compiler.test_odcs import unenforced

ECMA_WHITESPACE = {*"\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff", *map(chr, range(0x2000, 0x200B))}
SOURCES = ["odcs_option", "odcs_quality", "dcs"]


def build_document(source, pattern):
    if source == "dcs":
        models = {"t": {"fields": {"c": {"type": "string", "pattern": pattern}}}}
        return yaml.safe_dump({"dataContractSpecification": "1.2.1", "id": "t", "models": models})
    rule = {"logicalTypeOptions": {"pattern": pattern}}
    if source == "odcs_quality":
        rule = {"quality": [{"metric": "invalidValues", "arguments": {"pattern": pattern}, "mustBe": 0}]}
    schema = [{"name": "t", "properties": [{"name": "c", "logicalType": "string", **rule}]}]
    return yaml.safe_dump({"apiVersion": "v3.2.0", "kind": "DataContract", "id": "t", "schema": schema})


@pytest.mark.parametrize("source", SOURCES)
def test_no_break_space_is_whitespace(compiled, source):
    contract = compiled(build_document(source, r"^\S+$")).contract
    matcher = python_regex(contract.fields[0].limits[0].values[0])
    assert [bool(matcher.search(text)) for text in ("ab", "a b", "a\xa0b")] == [True, False, False]
    assert candidates(contract, ("c",), 0)[0] == "c_1"


@pytest.mark.parametrize(
    ("pattern", "matches_whitespace"),
    [(r"\s", True), (r"[\s]", True), (r"[^\S]", True), (r"\S", False), (r"[\S]", False), (r"[^\s]", False)],
)
def test_whitespace_classes_hold_the_ecma_code_points(pattern, matches_whitespace):
    characters = "".join(map(chr, [*range(0x10000), 0x1F600, 0x10FFFF]))
    expected = ECMA_WHITESPACE if matches_whitespace else set(characters) - ECMA_WHITESPACE
    assert set(python_regex(translate_to_java(pattern)).findall(characters)) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        r"^[A-Z]{2}-\d{3,}.*?$", r"[\w-.]+@[a-z-A-Z0-9-]", r"[\s\S][^\S\s]", r"\\s\[a]}", r"[a&b][+--]", r"\cJ\012\x41\u00e9",
        r"(a|b)\1(?<n>c)\k<n>", r"(?:(a)\1)*", r"\p{L}\P{Nd}\p{Script=Greek}", r"(?i:a)(?<!b)",
        r"(?i)\Aa++\Q\s{\E\z", r"[a-z&&[^b]]", r"\p{Alnum}\p{IsGreek}",
    ],
)  # fmt: skip
def test_equivalent_and_java_only_syntax_is_unchanged(pattern):
    assert translate_to_java(pattern) == pattern


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("[a[]", r"[a\[]"),
        ("[a&&b]", r"[a&\&b]"),
        ("[^][]", r"[\s\S][^\s\S]"),
        (r"\v[\v\b]", r"\x0B[\x0B\x08]"),
        (r"\0\0123\1[\1]", r"\x00\x0A3\x01[\x01]"),
        (r"\cj\c1[\c1]", r"\x0A\\c1[\x11]"),
        (r"\u{1F600}[\u{61}]", r"\x{1F600}[\x{61}]"),
        (r"[a-\d][\d-a-z]", r"[a\-\d][\d-a\-z]"),
        (r"a{,2}\y", r"a\{,2}y"),
        (r"\b", r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))"),
        (r"\p{Letter}\P{Alpha}\p{gc=Number}", r"\p{L}\P{IsAlphabetic}\p{gc=N}"),
        (r"(?<a_b>x)\k<a_b>1", r"(x)(?:\1)1"),
        (r"(a)?(b)\1\2", r"(()(?:a))?(b)(?:\1|(?!\2))\3"),
        (r"(a)*\1", r"(()(?:a|(?!)))*(?:\1|(?!\2))"),
        (r"\1(a)", "(?:)(a)"),
        ("(?i:é)", "(?iu:é)"),
        ("(?m:a$)$", r"(?:a(?![^\n\r\u2028\u2029]))$"),
    ],
)
def test_differing_syntax_is_translated_to_java(pattern, expected):
    assert translate_to_java(pattern) == expected


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("pattern", "reason"), [(r"\p{scx=Greek}", "no Unicode property"), (r"(?:(a)|b)+\1", "repetition")])  # fmt: skip
def test_a_pattern_without_a_java_equivalent_is_not_enforced(compiled, source, pattern, reason):
    (message,) = unenforced(compiled(build_document(source, pattern))).values()
    assert reason in message


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"^[\w.-]+/\d{2}\b.$", r"^[\w.-]+/\d{2}\b.$"),
        (r"\A\S[\s,]\z", r"^[^\t-\r ][\t-\r ,]$"),
        (r"(?i)a[b-d](?-i)e", "[aA][b-dB-D]e"),
        (r"(?s:.).", r"(?:[\s\S])."),
        (r"[a-z&&[^b]]", "(?:(?=[a-z])(?:[^b]))"),
        (r"\Qa.\E\-\x{1F600}]", r"a\x2E-😀\]"),
        (r"\p{Upper}\pL\p{IsGreek}", r"[A-Z]\p{L}\p{Script=Greek}"),
        ("a\n", r"a\u000A"),
        ("(?=a)?b", "(?:(?=a))?b"),
        *((pattern, None) for pattern in ("a++", "(?>a)", "(?x)a b", r"(a)?\1", r"\1", r"\p{InGreek}")),
    ],
)
def test_export_translates_to_ecma(compiled, pattern, expected):
    contract = compiled(
        yaml.safe_dump({"name": "t", "columns": {"c": {"type": "string", "pattern": pattern}}})
    ).contract
    exported = export([contract], "odcs")
    assert (
        yaml.safe_load(exported)["schema"][0]["properties"][0].get("logicalTypeOptions", {}).get("pattern") == expected
    )
    assert compiled(exported).contract == contract


def test_export_restores_the_ecma_syntax(compiled):
    pattern = r"^\S+[\s,]\b[^\S\n]$"
    exported = export([compiled(build_document("odcs_option", pattern)).contract], "odcs")
    assert yaml.safe_load(exported)["schema"][0]["properties"][0]["logicalTypeOptions"] == {"pattern": pattern}
    assert "uFEFF" not in exported


TERMS = ["a", "B+", r"\s", r"\S*", r"[\s-]", r"[^\Sa]", r"[^b-c]", r"\.", "(a|b)", "^", r"\z", ".", "|", r"\Q$\E"]
patterns = st.tuples(st.sampled_from(["", "(?i)"]), st.lists(st.sampled_from(TERMS), min_size=1, max_size=4)).map(
    lambda parts: parts[0] + "".join(parts[1])
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(patterns, st.text("aAbBc.$- \xa0\v", max_size=4))
def test_export_and_import_preserve_matches(pattern, text):
    translated = translate_to_java(translate_to_ecma(pattern))
    assert bool(python_regex(translated).search(text)) == bool(
        re.search(pattern.replace(r"\Q$\E", r"\$"), text, re.ASCII)
    )


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(patterns, patterns)
def test_patterns_survive_an_export(compiled, first_pattern, second_pattern):
    column = {"type": "string", "pattern": first_pattern, "rules": [{"pattern": second_pattern, "severity": "warn"}]}
    contract = compiled(yaml.safe_dump({"name": "t", "columns": {"c": column}})).contract
    assert compiled(export([contract], "odcs")).contract == contract
