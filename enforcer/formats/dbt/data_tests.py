"""Reads the tests of a table or a column, in every syntax, with their severity, filter and thresholds."""

import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from enforcer.contract.model import Severity
from enforcer.errors import Place
from enforcer.formats.dbt.columns import NameParts
from enforcer.formats.dbt.comparison_tests import COMPARISON_TESTS
from enforcer.formats.dbt.contract_builder import DbtContractBuilder
from enforcer.formats.dbt.invocation import Invocation, Translator, build_default_name
from enforcer.formats.dbt.jinja import UnresolvedJinjaError
from enforcer.formats.dbt.row_tests import ROW_TESTS
from enforcer.formats.dbt.schema_tests import SCHEMA_TESTS
from enforcer.formats.dbt.table_tests import TABLE_TESTS, add_freshness_rule
from enforcer.formats.dbt.yaml_values import TEST_KEYS, as_mapping, is_true, iter_with_locations, merge_configs
from enforcer.rules.quoting import placeholders

_TRANSLATORS = ROW_TESTS | TABLE_TESTS | COMPARISON_TESTS | SCHEMA_TESTS
_BUILT_IN_TESTS = ("not_null", "unique", "accepted_values", "relationships")
_PACKAGES = ("dbt_utils", "dbt_expectations")
_CONFIG_KEYS = ("severity", "where", "error_if", "warn_if", "fail_calc", "limit", "enabled")
_METADATA_KEYS = ("name", "config", "description")  # may be siblings of the macro's key
_ROW_COUNT_FAIL_CALC = re.compile(
    r"(coalesce\()?sum\(n_records\)(,0\))?|casewhencount\(\*\)>0thensum\(n_records\)else0end"
)


def read_tests(builder: DbtContractBuilder, owner: Mapping[str, Any], column_parts: NameParts) -> None:
    for key in TEST_KEYS:
        for entry, location in iter_with_locations(owner.get(key), builder.table.location):
            if entry is not None:
                _read_test(builder, entry, column_parts, location)


def _read_test(builder: DbtContractBuilder, entry: object, column_parts: NameParts, location: Place) -> None:
    table = builder.table
    macro, properties = _parse_test_entry(entry)
    name = builder.jinja.try_render_string(properties.get("name"))
    arguments = {**properties, **as_mapping(properties.get("arguments"))}
    config = merge_configs(
        *(table.project.resolve_config(key, table.file.path, name or "") for key in TEST_KEYS),
        {key: arguments[key] for key in _CONFIG_KEYS if key in arguments},
        as_mapping(properties.get("config")),
    )
    macro_name = macro.rpartition(".")[2]
    tested_parts, column_name = column_parts, arguments.get("column_name")
    if not tested_parts and isinstance(column_name, str) and column_name.isidentifier():
        tested_parts = (column_name,)
    default_name = build_default_name(tested_parts, table.name, macro_name)
    test = Invocation(builder, macro_name, arguments, column_parts, location, default_name, name)
    description = f"the test {macro}"
    if tested_parts:
        description += f" of {'.'.join(tested_parts)}"
    with builder.mark_unenforced_on_error(description, test.rule_name, location):
        translate = _get_translator(macro)
        translate(_apply_config(test, config))
        _report_unknown_arguments(test, macro)


def _report_unknown_arguments(test: Invocation, macro: str) -> None:
    """Report misspelled arguments, and tests that YAML parsed as arguments because their "- " is missing."""
    known_keys = test.accessed_keys.union(_CONFIG_KEYS)
    for key in test.arguments:
        if key in known_keys or key in _METADATA_KEYS:
            continue
        if key.rpartition(".")[2] in _TRANSLATORS:
            hint = 'Begin each test with "- ".'
        elif matches := get_close_matches(key, known_keys - test.arguments.keys(), n=1, cutoff=0.85):
            hint = f'Did you mean "{matches[0]}"?'
        else:
            continue
        reason = f'the test {macro} has no argument "{key}". {hint}'
        test.builder.add_unenforced(reason, f"{test.default_name}_{key}", test.location)


def _get_translator(macro: str) -> Translator:
    """Return the translator for `macro`, or raise ValueError.

    A package's test needs its package prefix: the bare name refers to a project macro with unknown behaviour.
    """
    package, _, name = macro.rpartition(".")
    if (name in _BUILT_IN_TESTS and package in ("", "dbt")) or (name in _TRANSLATORS and package in _PACKAGES):
        return _TRANSLATORS.get(macro, _TRANSLATORS[name])
    message = "it is a macro that only dbt can run."
    if matches := get_close_matches(macro, _BUILT_IN_TESTS, n=1, cutoff=0.85):
        message += f' Did you mean "{matches[0]}"?'
    raise ValueError(message)


def _parse_test_entry(entry: object) -> tuple[str, Mapping[str, Any]]:
    """Return the macro of the test `entry` and all its properties."""
    if not isinstance(entry, dict) or not entry:
        return str(entry), {}
    if "test_name" in entry:
        return str(entry["test_name"]), entry
    macro = next((key for key in entry if key not in _METADATA_KEYS), next(iter(entry)))
    # Under-indented arguments are parsed as siblings of the macro's key.
    siblings = {key: value for key, value in entry.items() if key != macro}
    return macro, {**siblings, **as_mapping(entry[macro])}


def _apply_config(test: Invocation, config: Mapping[str, Any]) -> Invocation:
    def render_config_value(key: str, default: str) -> str:
        value = test.builder.jinja.render(config.get(key))
        return default if value is None else str(value).strip()

    try:
        if not is_true(render_config_value("enabled", "true")):
            raise ValueError("it is disabled")
        severity = render_config_value("severity", "error").lower()
        if severity not in ("error", "warn", "warning"):
            raise ValueError(f'invalid severity "{severity}": expected error or warn')
        threshold = render_config_value("error_if" if severity == "error" else "warn_if", "!=0")
    except UnresolvedJinjaError as error:
        reason = f"{test.default_name} only warns, since {error}"
        test.builder.add_unenforced(reason, f"{test.default_name}_severity", test.location)
        severity, threshold = "warn", "!=0"
    fail_calc = "".join(render_config_value("fail_calc", "count(*)").lower().split())
    if fail_calc not in ("count(*)", "count(1)") and not _ROW_COUNT_FAIL_CALC.fullmatch(fail_calc):
        raise ValueError("a custom fail_calc is not supported")
    max_failures = _parse_max_failures(threshold)
    limit = render_config_value("limit", "")
    if severity != "error" or (limit.isdecimal() and int(limit) <= max_failures):
        test = replace(test, severity="warn")
    else:
        test = replace(test, max_failures=max_failures, counts_rows="n_records" in fail_calc)
    if where := render_config_value("where", ""):
        test = test.with_filter(test.builder.translate_sql(where))
    return test.with_filter_argument("row_condition").with_filter_argument("condition")


def _parse_max_failures(threshold: str) -> int:
    match = re.fullmatch(r"(?:!=|<>)\s*0|>\s*(\d{1,18})|>=\s*([1-9]\d{0,17})", threshold)
    if not match:
        raise ValueError(f'unsupported threshold "{threshold}": expected "!=0", ">N" or ">=N"')
    greater_than, at_least = match.groups()
    if at_least:
        return int(at_least) - 1
    return int(greater_than or 0)


def read_singular_tests(builder: DbtContractBuilder) -> None:
    table, project = builder.table, builder.table.project
    for path, template in table.singular_tests:
        name, location = path.stem, Place(str(path), 1)
        config = merge_configs(
            *(project.resolve_config(key, path, name) for key in TEST_KEYS),
            project.read_inline_config(path, name, builder.jinja),
        )
        with builder.mark_unenforced_on_error(f"the test {name}", name, location):
            test = _apply_config(Invocation(builder, name, {}, (), location, name), config | {"where": None})
            sql = builder.translate_sql(str(builder.jinja.render(template))).replace(f"{{{table.name}}}", "{this}")
            # Tables are committed separately, so they may be inconsistent between two writes.
            test.add_audit(sql, "result" if placeholders(sql) == ["this"] else "table")


def read_source_freshness(builder: DbtContractBuilder) -> None:
    table = builder.table
    freshness = as_mapping(table.config.get("freshness"))
    levels: list[tuple[str, Severity, str]] = [
        ("error_after", "error", f"{table.name}_freshness"),
        ("warn_after", "warn", f"{table.name}_freshness_warning"),
    ]
    for key, severity, name in levels:
        if as_mapping(freshness.get(key)).get("count") is None:
            continue
        arguments = {**freshness, **freshness[key], "loaded_at_field": table.config.get("loaded_at_field")}
        test = Invocation(builder, key, arguments, (), table.location, default_name=name, name=name, severity=severity)
        with builder.mark_unenforced_on_error(f"the freshness {key}", name, table.location):
            test = test.with_filter_argument("filter")
            column = test.get_column("loaded_at_field")
            add_freshness_rule(test, column, test.get_string("count"), test.get_string("period"))
