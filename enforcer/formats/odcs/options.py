"""Read the constraints on a field's values: bounds, lengths, patterns, formats and others."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

from enforcer.contract.model import Check, Key, Limit
from enforcer.contract.paths import MAP_KEY, Path, show_path
from enforcer.contract.types import ANY, Map, Scalar, Struct
from enforcer.formats.odcs.contract_builder import ContractBuilder, get_check_subject, path_to_sql
from enforcer.formats.odcs.ecma_to_java import translate_to_java
from enforcer.formats.odcs.sections import Section
from enforcer.formats.odcs.thresholds import parse_number
from enforcer.rules.naming import path_slug
from enforcer.rules.patterns import FORMATS

BOUND_KEYS = {
    "minimum": "min",
    "maximum": "max",
    "exclusiveMinimum": "exclusive_min",
    "exclusiveMaximum": "exclusive_max",
}
_LENGTH_KEYS = {f"{bound}{unit}": f"{bound}_length" for unit in ("Length", "Items") for bound in ("min", "max")}
_COUNT_KEYS = {"minProperties": ("min", ">="), "maxProperties": ("max", "<=")}
OPTIONS = (*BOUND_KEYS, *_LENGTH_KEYS, *_COUNT_KEYS, "enum", "pattern", "format", "multipleOf", "uniqueItems")
_PII_CLASSIFICATION = re.compile(
    r"(?<!non.)(?<!not.)(?<!no.)\b(pii|phi|personal|sensitive|restricted|confidential|secret)"
)
_FORMAT_ALIASES = {"url": "uri", "guid": "uuid", "e-mail": "email"}
# JSON Schema formats, which contracts generated from a schema retain. They check syntax, not calendar validity.
_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]\d\d:?\d\d)?"
_FORMAT_PATTERNS = {"date": f"^{_DATE}$", "time": f"^{_TIME}$", "date-time": f"^{_DATE}[Tt ]{_TIME}$"}
_UNCONSTRAINED_FORMATS = ("", "binary", "byte", "password")


def build_unique_items_sql(subject: str) -> str:
    return f"size(array_distinct({subject})) = size({subject})"


def build_multiple_of_sql(subject: str, step: str, type_name: str) -> str:
    # In binary floating point, 0.3 is not a multiple of 0.1. Casting through STRING uses the printed digits.
    value = f"CAST(CAST({subject} AS STRING) AS DECIMAL(38,18))" if type_name in ("float", "double") else subject
    return f"{value} % {step} = 0"


def is_pii(section: Section) -> bool:
    metadata = {key: section.get_raw(key) for key in ("tags", "classification")}
    return is_classified_as_pii(metadata) or str(section.get_raw("pii")).lower() in ("true", "yes")


def is_classified_as_pii(metadata: Mapping[str, object]) -> bool:
    tags = metadata.get("tags")
    is_tagged = isinstance(tags, list) and any(str(tag).lower() in ("pii", "pii:true") for tag in tags)
    return is_tagged or bool(_PII_CLASSIFICATION.search(str(metadata.get("classification")).lower().replace("_", " ")))


def read_options(builder: ContractBuilder, path: Path, options: Section) -> None:
    for source_key, key, values in _iter_limits(builder, path, options):
        builder.add_limit(path, Limit(key, values, place=options.get_location(source_key)))
    _read_format(builder, path, options)
    type_, subject = builder.types.get(path, ANY), get_check_subject(path)

    def add_check(key: str, suffix: str, expression: str) -> None:
        builder.add_check(path, Check(expression, name=f"{path_slug(path)}_{suffix}", place=options.get_location(key)))

    def add_unenforced(key: str, suffix: str, reason: str) -> None:
        builder.add_unenforced(
            path, suffix, f'"{key}: {options.get_text(key)}" of {show_path(path)}: {reason}', options.get_location(key)
        )

    if step := parse_number(options.get_keyword("multipleOf")):
        # A literal with an exponent would be a double, which makes the remainder inexact.
        add_check("multipleOf", "multiple_of", build_multiple_of_sql(subject, f"{step:f}", type_.name))
    elif "multipleOf" in options:
        add_unenforced("multipleOf", "multiple_of", "expected a number other than 0.")
    if options.get_flag("uniqueItems"):
        add_check("uniqueItems", "unique_items", build_unique_items_sql(subject))
    for key, (bound, operator) in _COUNT_KEYS.items():
        if (property_count := options.get_text(key)) is None:
            continue
        if not re.fullmatch("[0-9]+", property_count):
            add_unenforced(key, f"{bound}_properties", "expected a non-negative integer.")
        elif isinstance(type_, Map):
            builder.add_limit(path, Limit(f"{bound}_length", (property_count,), place=options.get_location(key)))
        elif isinstance(type_, Struct):
            field_list = ", ".join(f"{subject}.{path_to_sql((name,))}" for name, _ in type_.fields)
            add_check(
                key,
                f"{bound}_properties",
                f"{subject} IS NULL OR num_nonnulls({field_list}) {operator} {property_count}",
            )
        else:
            add_unenforced(key, f"{bound}_properties", "the field declares no properties.")


def _iter_limits(builder: ContractBuilder, path: Path, options: Section) -> Iterable[tuple[str, str, tuple[str, ...]]]:
    """Yield each limit as its key in the document, its native key, and its values."""
    type_ = builder.types.get(path, ANY)
    for source_key, key in BOUND_KEYS.items():
        # In ODCS 3.0 the exclusive keys are boolean modifiers of minimum and maximum.
        if source_key in options and options.get_keyword(source_key) not in ("true", "false"):
            is_exclusive = options.get_keyword(f"exclusive{source_key.title()}") == "true"
            limit_key = f"exclusive_{key}" if is_exclusive else key
            yield source_key, limit_key, (options.get_text(source_key) or "",)
    for source_key, key in _LENGTH_KEYS.items():
        text = options.get_text(source_key)
        is_implied_by_type = key == "max_length" and isinstance(type_, Scalar) and str(type_) == f"varchar({text})"
        if text is not None and not is_implied_by_type:
            yield source_key, key, (text,)
    entries = options.get_sections("enum", scalar_key="value")
    if values := tuple(value for entry in entries if (value := entry.get_text("value")) is not None):
        yield "enum", "enum", values
    elif entries:
        builder.add_unenforced(
            path, "enum", f'"enum" of {show_path(path)}: no entry has a "value".', options.get_location("enum")
        )
    if pattern := options.get_text("pattern"):
        try:
            yield "pattern", "pattern", (translate_to_java(pattern),)
        except ValueError as error:
            builder.add_unenforced(
                path, "pattern", f'"pattern" of {show_path(path)}: {error}', options.get_location("pattern")
            )


def _read_format(builder: ContractBuilder, path: Path, options: Section) -> None:
    keyword = options.get_keyword("format")
    name = _FORMAT_ALIASES.get(keyword, keyword)
    location = options.get_location("format")
    # For other types, format specifies a bit width or a text representation.
    is_text = builder.types.get(path, ANY).family == "text" and options.get_keyword("logicalType") in ("", "string")
    if name in FORMATS:
        builder.add_limit(path, Limit("format", (name,), place=location))
    elif is_text and name in _FORMAT_PATTERNS:
        builder.add_limit(
            path, Limit("pattern", (_FORMAT_PATTERNS[name],), name=f"{path_slug(path)}_format", place=location)
        )
    elif is_text and name not in _UNCONSTRAINED_FORMATS:
        builder.add_unenforced(
            path, "format", f'the format "{options.get_text("format")}" of {show_path(path)} is not known.', location
        )


def read_required_and_unique(builder: ContractBuilder, path: Path, section: Section) -> None:
    if section.get_flag("required") and path[-1] != MAP_KEY:  # map keys are never NULL
        builder.mark_required(path, section.get_location("required"))
    if section.get_flag("unique"):
        builder.add_unique_key(Key((path,), place=section.get_location("unique")))


def report_misspelled_keys(
    builder: ContractBuilder, path: Path, section: Section, rule_keys: Collection[str], extra_keys: Iterable[str]
) -> None:
    """Record each of `extra_keys` that resembles one of `rule_keys` as unenforced. Other custom keys are valid."""
    keys_by_lower_case = {key.lower(): key for key in rule_keys}
    for key in extra_keys:
        if matches := get_close_matches(key.lower().replace("_", ""), keys_by_lower_case, n=1, cutoff=0.85):
            suggestion = keys_by_lower_case[matches[0]]
            reason = f'"{key}" of {show_path(path) or builder.name} is not known. Did you mean "{suggestion}"?'
            builder.add_unenforced(path, key, reason, section.get_location(key))
