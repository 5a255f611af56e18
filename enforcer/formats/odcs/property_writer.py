"""Export a contract's fields as ODCS properties."""

import re
from collections.abc import Iterable, Mapping

from enforcer.contract.documents import Data
from enforcer.contract.model import Check, Contract, Field, Key, Limit, Metric
from enforcer.contract.paths import ELEMENT, MAP_KEY, Path
from enforcer.contract.types import ANY, INTEGER_BITS, TIMESTAMP, TIMESTAMP_NTZ, Array, DataType, Map, Scalar, Struct
from enforcer.formats.odcs import metadata, rule_writer
from enforcer.formats.odcs.contract_builder import get_check_subject, is_single_valued
from enforcer.formats.odcs.java_to_ecma import translate_to_ecma
from enforcer.formats.odcs.options import (
    BOUND_KEYS,
    build_multiple_of_sql,
    build_unique_items_sql,
    is_classified_as_pii,
)
from enforcer.formats.odcs.rule_writer import has_default_settings
from enforcer.formats.odcs.sections import has_variable
from enforcer.formats.odcs.thresholds import parse_number

_LOGICAL_TYPES = {
    "text": "string",
    "binary": "string",
    "timestamp_ntz": "timestamp",
    "struct": "object",
    "variant": "object",
    "any": "object",
}
_ODCS_BOUND_KEYS = {native_key: odcs_key for odcs_key, native_key in BOUND_KEYS.items()}


def drop_unexportable_values(data: Mapping[str, object]) -> Data:
    """Drop empty values, and strings that would be read as variables: the custom property stores those."""
    non_empty = {key: value for key, value in data.items() if value is not False and value not in (None, "", [], {})}
    return {key: value for key, value in non_empty.items() if not (isinstance(value, str) and has_variable(value))}


def drop_entries_with_variables(entries: Iterable[Data]) -> list[Data]:
    return [entry for entry in entries if not has_variable(entry)]


class PropertyWriter:
    """Exporter of one contract's fields. `relationships` maps single-column foreign keys to their targets."""

    def __init__(self, contract: Contract, relationships: Mapping[Path, list[Data]]) -> None:
        self.contract, self.relationships = contract, relationships
        self.fields = {field.path: field for field in contract.fields}
        primary_key = contract.primary_key
        self.primary_key_paths = primary_key.columns if primary_key and has_default_settings(primary_key) else ()

    def export_properties(self, path: Path, struct: Struct) -> list[Data]:
        return [{"name": name} | self._export_property((*path, name), type_) for name, type_ in struct.fields]

    def is_property_level(self, rule: Key | Metric) -> bool:
        """Return True if the table-level `rule` is exported under the property of its only column."""
        if len(rule.columns) != 1 or not is_single_valued(rule.columns[0]):
            return False
        if isinstance(rule, Key):
            return has_default_settings(rule) and rule.name is None
        return rule.metric == "null_share"

    def _export_property(self, path: Path, type_: DataType) -> Data:
        contract, field = self.contract, self.fields.get(path) or Field(path, type_)
        logical = "integer" if type_.name in INTEGER_BITS else _LOGICAL_TYPES.get(type_.family, type_.family)
        options, enum, quality = self._export_field_rules(field, logical)
        for audit in contract.audits:
            if isinstance(audit, Metric) and audit.columns == (path,) and self.is_property_level(audit):
                quality += rule_writer.export_metric(audit)
        field_metadata = metadata.select_exportable(field.meta, metadata.PROPERTY_SHAPES)
        if field.pii and not is_classified_as_pii(field_metadata):
            if "classification" in field_metadata:
                field_metadata["tags"] = [*field_metadata.get("tags", []), "pii"]
            else:
                field_metadata["classification"] = "pii"
        partition_paths: list[Path] = [(name,) for name in contract.partition_by]
        children: Data = {}
        if isinstance(type_, Struct):
            children = {"properties": self.export_properties(path, type_)}
        elif isinstance(type_, Array):
            children = {"items": self._export_property((*path, ELEMENT), type_.element)}
        elif isinstance(type_, Map):
            key, value = (
                self._export_property((*path, MAP_KEY), type_.key),
                self._export_property((*path, ELEMENT), type_.element),
            )
            children = {"map": {"key": key, "value": value}}
        return drop_unexportable_values(
            {
                # The ODCS schema requires logicalType. An object or array without children is read as ANY.
                "logicalType": "array" if type_ == ANY and field.meta.get("logicalType") == "array" else logical,
                "physicalType": type_ != ANY and (type_.name if children else str(type_)),
                "description": field.description,
                "required": field.required,
                "unique": any(key.columns == (path,) and self.is_property_level(key) for key in contract.unique),
                "primaryKey": path in self.primary_key_paths,
                "primaryKeyPosition": path in self.primary_key_paths and self.primary_key_paths.index(path) + 1,
                "partitioned": path in partition_paths,
                "partitionKeyPosition": path in partition_paths and partition_paths.index(path) + 1,
                "deprecated": field.deprecated not in (None, "false"),
                **field_metadata,
                "logicalTypeOptions": options,
                "enum": enum,
                **children,
                "relationships": self.relationships.get(path),
                "quality": drop_entries_with_variables(quality),
            }
        )

    def _export_field_rules(self, field: Field, logical: str) -> tuple[Data, list[Data], list[Data]]:
        """Return the `logicalTypeOptions`, `enum` and `quality` values of `field`."""
        options: Data = {}
        quality: list[Data] = []
        for limit in field.limits:
            option: Data = {}
            if has_default_settings(limit) and not has_variable(limit.values):
                option = _limit_to_option(limit, field.type, logical)
            # A named enum or pattern becomes a quality rule, which preserves the name.
            needs_quality_rule = limit.name and limit.key in ("enum", "pattern")
            if option and not option.keys() & options.keys() and not needs_quality_rule:
                options |= option
            else:
                quality += rule_writer.export_limit(limit, field.path, field.type, self.contract.timezone)
        for check in field.checks:
            if (option := _check_to_option(check, field, logical)) and not option.keys() & options.keys():
                options |= option
            else:
                quality += rule_writer.export_check(check, field.path, self.contract)
        if isinstance(field.type, Scalar) and field.type.name == "varchar":
            options.setdefault("maxLength", field.type.size)
        elif field.type.name == "binary":
            options["format"] = "binary"
        elif field.type == TIMESTAMP_NTZ:
            options["timezone"] = False
        elif field.type == TIMESTAMP and self.contract.timezone != "UTC":
            options["defaultTimezone"] = self.contract.timezone
        return options, options.pop("enum", []), quality


def _limit_to_option(limit: Limit, type_: DataType, logical: str) -> Data:
    """Return the option for `limit`, or an empty dict if ODCS does not allow it for the `logical` type."""
    key, text = limit.key, limit.values[0]
    if key == "enum":
        values = dict.fromkeys(rule_writer.to_yaml_value(item, type_) for item in limit.values)
        return {"enum": [{"value": value} for value in values]}
    if key in _ODCS_BOUND_KEYS and logical in ("integer", "number"):
        return {} if parse_number(text) is None else {_ODCS_BOUND_KEYS[key]: parse_number(text)}
    if key in _ODCS_BOUND_KEYS:
        return {_ODCS_BOUND_KEYS[key]: text} if logical in ("date", "timestamp") else {}
    if key.endswith("length"):
        unit = {"string": "Length", "array": "Items"}.get(logical)
        return {key[:3] + unit: int(text)} if unit and re.fullmatch("[0-9]{1,9}", text) else {}
    value = translate_to_ecma(text) if key == "pattern" else text
    return {key: value} if type_.family == "text" and value is not None and not has_variable(value) else {}


def _check_to_option(check: Check, field: Field, logical: str) -> Data:
    """Return the option from which the reader generated `check`, or an empty dict."""
    subject = get_check_subject(field.path)
    if not has_default_settings(check):
        return {}
    if logical == "array" and check.expression == build_unique_items_sql(subject):
        return {"uniqueItems": True}
    step = check.expression.removesuffix(" = 0").rpartition(" ")[2]
    is_multiple = logical in ("integer", "number") and check.expression == build_multiple_of_sql(
        subject, step, field.type.name
    )
    return {"multipleOf": parse_number(step)} if is_multiple and (parse_number(step) or 0) > 0 else {}
