"""Every key of native contracts and consumers. Their readers and their JSON Schema both follow these tables."""

from enforcer.contract.model import METRICS
from enforcer.formats.keys import FLAG, NUMBER, TEXT, TEXTS, Entry, Keys, Shape
from enforcer.rules.patterns import FORMATS

RULE_KEYS: Keys = {
    "name": Entry(TEXT, "The rule's name in reports and in the table. Default: a generated one."),
    "severity": Entry({"enum": ("error", "warn")}, "A warning is reported and stops nothing. Default: error."),
    "tolerance": Entry(NUMBER, "So many rows, or a share such as 2%, may break the rule with only a warning."),
    "where": Entry(TEXT, "A SQL condition for the rows that the rule concerns."),
}
_BOUND_KEYS: Keys = {
    "min": Entry(TEXT, "The lowest value allowed.", needs_value=True),
    "max": Entry(TEXT, "The highest value allowed.", needs_value=True),
    "exclusive_min": Entry(TEXT, "Values must be above this.", needs_value=True),
    "exclusive_max": Entry(TEXT, "Values must be below this.", needs_value=True),
}
LIMIT_KEYS: Keys = {
    **_BOUND_KEYS,
    "min_length": Entry(NUMBER, "The fewest characters, bytes or elements.", needs_value=True),
    "max_length": Entry(NUMBER, "The most characters, bytes or elements.", needs_value=True),
    "enum": Entry(
        {"type": "array", "minItems": 1, "items": {"type": [*TEXT["type"], "null"]}},
        "The values that are allowed.",
        needs_value=True,
    ),
    "pattern": Entry(TEXT, "A Java regular expression, found anywhere in the text.", needs_value=True),
    "format": Entry({"enum": tuple(FORMATS)}, "A named pattern that the text must have.", needs_value=True),
}
COLUMN_RULE_KEYS: Keys = {**LIMIT_KEYS, **RULE_KEYS}

# One value may stand for the first key of each of these four.
CHECK_KEYS: Keys = {
    "expression": Entry(TEXT, "A Spark SQL condition on one row. NULL passes."),
    "description": Entry(TEXT, "What the check is for."),
    **RULE_KEYS,
}
UNIQUE_KEYS: Keys = {"columns": Entry(TEXTS, "The columns of the key."), **RULE_KEYS}
FOREIGN_KEYS: Keys = {
    "columns": Entry(TEXTS, "The columns that refer to the parent."),
    "references": Entry(TEXT, "The name of the parent table."),
    "to": Entry(TEXTS, "The parent's columns. Default: its primary key."),
    **RULE_KEYS,
}
UNENFORCED_KEYS: Keys = {"reason": Entry(TEXT, "What the rule demands, and why nothing checks it."), **RULE_KEYS}

_CHECKS: Shape = {"each": {"anyOf": [TEXT, {"keys": CHECK_KEYS, "required": ["expression"]}]}}
_KEY: Shape = {"anyOf": [TEXTS, {"keys": UNIQUE_KEYS, "required": ["columns"]}]}
_META = Entry({"type": "object"}, "Free-form notes, which change no rule.")

COLUMN_KEYS: Keys = {
    "type": Entry({"type": "string"}, "A Spark SQL type, such as bigint, decimal(12,2) or array<string>; or any."),
    "required": Entry(FLAG, "The value may not be NULL.", needs_value=True),
    "unique": Entry(FLAG, "No two rows share the value.", needs_value=True),
    "references": Entry(TEXT, "The parent, as table.column, or as table for its primary key.", needs_value=True),
    "pii": Entry(FLAG, "The values appear in no report, error, alert or history.", needs_value=True),
    **LIMIT_KEYS,
    "rules": Entry(
        {"each": {"keys": COLUMN_RULE_KEYS}},
        "More limits, each with its own name, severity, tolerance or where.",
        needs_value=True,
    ),
    "check": Entry(_CHECKS, 'SQL conditions, in which "this" is the field.', needs_value=True),
    "description": Entry(TEXT, "Becomes the column's comment."),
    "unit": Entry(TEXT, "What the values are measured in, such as USD."),
    "deprecated": Entry(TEXT, "The date from which the column may be removed, such as 2031-01-05."),
    "renamed_from": Entry(TEXT, "The earlier name, so that the change is a rename and not a removal."),
    "meta": _META,
}

AUDIT_KINDS: dict[str, Keys] = {
    "metric": {
        "metric": Entry({"enum": METRICS}, "What to measure.", needs_value=True),
        "column": Entry(TEXTS, "The column or columns that are measured.", needs_value=True),
        "group_by": Entry(TEXTS, "Judge each group of these columns by itself.", needs_value=True),
        "runs": Entry(NUMBER, "How many earlier runs a row_count_ratio looks at. Default: 7.", needs_value=True),
        **_BOUND_KEYS,
    },
    "sql": {"sql": Entry(TEXT, "A SELECT that returns the offending rows, as from {batch}.", needs_value=True)},
    "validator": {
        "validator": Entry(TEXT, "A Python function that returns the offending rows: module:name.", needs_value=True)
    },
}
AUDIT_KEYS: Keys = {
    **RULE_KEYS,
    "scope": Entry(
        {"enum": ("batch", "result", "table")},
        "Judge the batch, the table as the write would leave it, or only the stored table in an audit.",
    ),
    "description": Entry(TEXT, "What the audit means, for reports."),
}
_AUDIT: Shape = {"anyOf": [{"keys": {**own, **AUDIT_KEYS}, "required": [kind]} for kind, own in AUDIT_KINDS.items()]}

SNAPSHOT_KEYS: Keys = {
    "strategy": Entry({"enum": ("check", "timestamp")}, "Tell a new version by its values (default) or its time."),
    "updated_at": Entry(TEXTS, "The column that holds the time of a row's last change."),
    "check_cols": Entry(TEXTS, "The columns whose change makes a new version. Default: all."),
    "hard_deletes": Entry(
        {"enum": ("ignore", "invalidate", "new_record")}, "What becomes of a row that is gone. Default: ignore."
    ),
}

_COLUMNS: Shape = {"type": "object", "additionalProperties": {"anyOf": [{"type": "string"}, {"keys": COLUMN_KEYS}]}}
_SHARED_KEYS: Keys = {
    "version": Entry(TEXT, "The version of this document, such as 1.2.0."),
    "owner": Entry(TEXT, "Who answers for it."),
    "contact": Entry(TEXT, "How to reach the owner."),
    "description": Entry(TEXT, "What it is for. A contract's becomes the table's comment."),
    "columns": Entry(_COLUMNS, "Each column or nested field by name, with a bare type or with its keys."),
    "primary_key": Entry(_KEY, "The columns that identify a row. They become required.", needs_value=True),
    "unique": Entry({"each": _KEY}, "Keys that no two rows share: [[a, b], [c]]. A flat [a, b] is one key."),
    "foreign_keys": Entry(
        {"each": {"keys": FOREIGN_KEYS, "required": ["columns", "references"]}},
        "Columns whose values must be in a parent table.",
    ),
    "checks": Entry(_CHECKS, "SQL conditions that every row must meet."),
    "audits": Entry({"each": _AUDIT}, "Metrics, queries and validators, which judge many rows at once."),
    "meta": _META,
}
TABLE_KEYS: Keys = {
    "name": Entry(TEXT, "The name of the table."),
    **_SHARED_KEYS,
    "partition_by": Entry(TEXTS, "The columns that the table is partitioned by."),
    "cluster_by": Entry(TEXTS, "Up to 4 columns for liquid clustering, in the place of partitions."),
    "properties": Entry({"type": "object", "additionalProperties": TEXT}, "Delta table properties."),
    "timezone": Entry(TEXT, "The zone of dates and hours taken from timestamps. Default: UTC."),
    "types": Entry({"enum": ("widen", "strict", "cast")}, "How input of another type is converted. Default: widen."),
    "extra_columns": Entry(
        {"enum": ("refuse", "drop", "keep")}, "What becomes of columns that are not declared. Default: refuse."
    ),
    "enforced": Entry(FLAG, "false installs nothing and makes every violation a warning."),
    "deprecated": Entry(TEXT, "The date from which the table may be removed, such as 2031-01-05."),
    "snapshot": Entry({"keys": SNAPSHOT_KEYS}, "Keeps every version of each row (type 2 history).", needs_value=True),
    "unenforced": Entry(
        {"each": {"anyOf": [TEXT, {"keys": UNENFORCED_KEYS, "required": ["reason"]}]}}, "Rules that are only listed."
    ),
    "unusable_rules": Entry(
        {"enum": ("refuse", "list")}, "list shows a rule that does not compile as not enforced. Default: refuse."
    ),
    "path": Entry(TEXT, "Where the table lives, unless the configuration says. Relative to this file."),
    "table": Entry(TEXT, "The table's name in a catalog, unless the configuration says."),
}
CONSUMER_KEYS: Keys = {
    "consumer": Entry(TEXT, "The name of the reader that has these needs."),
    "reads": Entry(TEXT, "The name of the table that it reads."),
    **_SHARED_KEYS,
    "columns": Entry(
        {"anyOf": [_COLUMNS, {"type": "array", "items": TEXT}]},
        "The columns that it reads: a list of names, or as in a contract with optional types.",
    ),
}
