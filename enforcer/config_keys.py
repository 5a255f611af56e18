"""Every key of the configuration. Its reader and its JSON Schema both follow these tables."""

from enforcer.formats.keys import FLAG, NUMBER, TEXT, TEXTS, Entry, Keys

_FORMAT = Entry(TEXT, "The format of the files, such as csv, json or parquet. Default: told from the files.")
OPTION_KEYS: Keys = {
    "format": _FORMAT,
    "delimiter": Entry(TEXT, "The character between the fields of a CSV file."),
    "encoding": Entry(TEXT, "The encoding of text files, such as windows-1252."),
    "null_value": Entry(TEXT, "The text that stands for NULL, such as NA."),
    "date_format": Entry(TEXT, "How dates are written, such as dd/MM/yyyy."),
    "timestamp_format": Entry(TEXT, "How timestamps are written, such as dd/MM/yyyy HH:mm:ss."),
    "decimal_mark": Entry(TEXT, 'The mark before a fraction: "." or ",".'),
    "rename": Entry(
        {"anyOf": [TEXT, {"type": "object", "additionalProperties": TEXT}]},
        "For each name in the files, the column that it stands for.",
    ),
}
SOURCE_KEYS: Keys = {
    "path": Entry(TEXT, "The files to load. Relative to this file."),
    "format": _FORMAT,
    "options": Entry({"keys": OPTION_KEYS}, "How to read the files."),
    "sql": Entry(TEXT, "A query in the place of files, in which {name} is a table."),
}
QUARANTINE_KEYS: Keys = {
    "max_share": Entry(NUMBER, "Refuse a batch with a larger share of bad rows: a number from 0 to 1."),
    "min_rows": Entry(NUMBER, "Smaller batches are exempt from max_share."),
}
TABLE_KEYS: Keys = {
    "path": Entry(TEXT, "The table's folder or URI, in the place of the warehouse."),
    "table": Entry(TEXT, "The table's name in a catalog, in the place of a path."),
    "source": Entry({"anyOf": [TEXT, {"keys": SOURCE_KEYS}]}, "What enforcer run loads: a path, or its keys."),
    "mode": Entry(
        {"enum": ("append", "overwrite", "merge", "snapshot", "delete")}, "How a batch is written. Default: append."
    ),
    "on_violation": Entry({"enum": ("fail", "quarantine")}, "Refuse a bad batch (default), or set its bad rows aside."),
    "quarantine": Entry({"keys": QUARANTINE_KEYS}, "When a batch is too bad for quarantine, and is refused."),
    "sequence_by": Entry(TEXTS, "In a merge, the column, or the columns, by which the changes to a key are ordered."),
    "delete_when": Entry(TEXT, "In a merge, rows that meet this SQL condition delete their key."),
    "duplicates": Entry({"enum": ("refuse", "drop_identical")}, "drop_identical keeps one of rows that are the same."),
    "where": Entry(TEXT, "A SQL condition for the rows that an overwrite replaces."),
    "partitions": Entry(
        {"enum": ("all", "dynamic")}, "What an overwrite replaces: dynamic for the partitions in the batch."
    ),
    "alerts": Entry(TEXTS, "More addresses to alert, for this table."),
}
ENVIRONMENT_KEYS: Keys = {
    "contracts": Entry(TEXTS, "Contract files or folders. Default: the folder contracts, beside this file."),
    "warehouse": Entry(TEXT, "The folder or URI that holds the tables."),
    "namespace": Entry(TEXT, "The catalog.schema that holds the tables, in the place of a warehouse."),
    "tables": Entry(
        {"type": "object", "additionalProperties": {"keys": TABLE_KEYS}}, "Where each table lives and how it is loaded."
    ),
    "alerts": Entry(TEXTS, "Addresses to alert. Read a secret from the environment, as ${NAME}."),
    "validators": Entry(TEXTS, "The Python modules and packages whose functions contracts may name."),
    "history": Entry(FLAG, "Whether writes and audits are recorded. Default: true."),
    "dialect": Entry(TEXT, "The dialect of the SQL and types in dbt, ODCS and DCS contracts, such as snowflake."),
}
CONFIG_KEYS: Keys = {
    **ENVIRONMENT_KEYS,
    "environments": Entry(
        {"type": "object", "additionalProperties": {"keys": ENVIRONMENT_KEYS}},
        "Settings that win over the rest, chosen by --env or ENFORCER_ENV.",
    ),
}
