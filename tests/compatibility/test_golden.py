"""What release 0.1.0 showed or stored keeps its name and value. A later release may add keys."""

import json

import pytest

from tests.compatibility.snapshots import COLLECTORS, DIRECTORY

# Sentences for people, which may be reworded.
PROSE_KEYS = {"message", "text", "note", "notes", "reason", "changes", "_remark"}
# Each has its row in CHANGELOG.md. This one: creating a child commits to its parent.
INTENDED_DIFFERENCES = {"json_output": ["$.audit.version: expected 0, got 1"]}


def find_differences(expected, actual, path="$"):
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key not in actual:
                yield f"{path}.{key} is missing"
            elif key not in PROSE_KEYS or type(actual[key]) is not type(value):
                yield from find_differences(value, actual[key], f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(*pair, f"{path}[{index}]")
    elif expected != actual:
        yield f"{path}: expected {expected!r}, got {actual!r}"


@pytest.mark.parametrize("name", COLLECTORS)
def test_released_names_and_values_are_unchanged(name, spark, tmp_path):
    expected = json.loads((DIRECTORY / f"golden/{name}.json").read_text())
    actual = json.loads(json.dumps(COLLECTORS[name](spark, tmp_path)))
    assert list(find_differences(expected, actual)) == INTENDED_DIFFERENCES.get(name, [])


def test_comparison_reports_removed_and_changed_keys_but_not_added_ones():
    expected, actual = {"a": [{"b": 1, "message": "x"}], "c": 2}, {"a": [{"b": 3, "message": "y"}], "d": 2}
    assert list(find_differences(expected, actual)) == ["$.a[0].b: expected 1, got 3", "$.c is missing"]
