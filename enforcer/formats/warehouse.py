"""The types and SQL of other databases, as Spark's."""

import re
from collections.abc import Collection

from enforcer.contract.types import (
    BIGINT,
    DOUBLE,
    MAX_TYPE_DEPTH,
    STRING,
    TIMESTAMP_NTZ,
    Array,
    DataType,
    Map,
    Scalar,
    Struct,
)
from enforcer.errors import suggest
lazy from enforcer.formats.warehouse_sql import to_spark

SPARK_DIALECTS = ("spark", "databricks")
_DIALECTS = """
athena bigquery clickhouse databricks doris dremio drill druid duckdb exasol fabric hive materialize mysql oracle
postgres presto redshift risingwave singlestore snowflake spark sqlite starrocks teradata trino tsql
"""
_OTHER_NAMES = {
    "postgres": "postgresql pg alloydb greenplum timescaledb cockroachdb",
    "tsql": "sqlserver mssql synapse azuresql",
    "spark": "sparksql spark2 delta glue fabricspark",
    "duckdb": "motherduck",
    "mysql": "mariadb tidb",
    "hive": "impala",
}
_SPELLINGS = {
    "string": "string text ntext tinytext mediumtext longtext citext clob nclob name uuid uniqueidentifier str "
    "json jsonb super xml enum inet cidr macaddr ipv4 ipv6 geometry geography time timetz interval "
    "time_with_time_zone time_without_time_zone",
    "varchar": "varchar char character character_varying char_varying bpchar nchar nvarchar varchar2 nvarchar2 "
    "fixedstring",
    "boolean": "boolean bool",
    "tinyint": "tinyint byteint byte int1",
    "smallint": "smallint short int2 int16 smallserial utinyint uint8",
    "int": "int integer int4 int32 mediumint serial usmallint uint16",
    "bigint": "bigint long int8 int64 bigserial uinteger uint32",
    "decimal": "decimal dec numeric number bignumeric bigdecimal",
    "float": "real float4 float32 binary_float",
    "double": "float double double_precision float8 float64 binary_double",
    "date": "date date32",
    "timestamp": "timestamp timestamptz timestamp_tz timestampltz timestamp_ltz datetimeoffset datetime64 "
    "timestamp_with_time_zone timestamp_with_local_time_zone",
    "timestamp_ntz": "timestamp_ntz timestampntz timestamp_without_time_zone datetime datetime2 smalldatetime",
    "binary": "binary varbinary bytea bytes blob tinyblob mediumblob longblob varbyte raw",
    "variant": "variant",
}
_SCALARS: dict[str, Scalar] = {
    **{word: Scalar(name) for name, words in _SPELLINGS.items() for word in words.split()},
    **dict.fromkeys(["hugeint", "int128"], Scalar("decimal", 38)),
    **dict.fromkeys(["ubigint", "uint64"], Scalar("decimal", 20)),
    **dict.fromkeys(["money", "smallmoney"], Scalar("decimal", 21, 4)),
}
_INTEGERS = "tinyint byteint smallint int integer bigint"
_WIDE_DECIMAL = Scalar("decimal", 38, 18)  # holds every 64-bit integer, and as fine a fraction as is left
# Words whose meaning depends on the database: who, which words, what they mean there.
_MEANINGS: list[tuple[str, str, Scalar]] = [
    ("snowflake", f"{_INTEGERS} decimal dec numeric number", Scalar("decimal", 38)),
    ("snowflake", "real float4", DOUBLE),
    ("snowflake", "object array variant", STRING),
    ("bigquery", _INTEGERS, BIGINT),
    ("bigquery", "decimal numeric", Scalar("decimal", 38, 9)),
    ("oracle", "smallint int integer", Scalar("decimal", 38)),
    ("oracle", "date", TIMESTAMP_NTZ),
    ("oracle sqlite teradata", "real", DOUBLE),
    ("sqlite", _INTEGERS, BIGINT),
    ("duckdb", "decimal dec numeric", Scalar("decimal", 18, 3)),
    ("redshift tsql fabric", "decimal dec numeric", Scalar("decimal", 18)),
    ("spark databricks hive mysql", "decimal dec numeric", Scalar("decimal", 10)),
    ("spark databricks hive duckdb clickhouse athena", "float", Scalar("float")),
    ("tsql fabric", "tinyint", Scalar("smallint")),
    ("tsql fabric", "bit", Scalar("boolean")),
    ("clickhouse", "int8", Scalar("tinyint")),
    ("clickhouse", "datetime", Scalar("timestamp")),
    ("postgres redshift snowflake duckdb oracle teradata trino presto athena", "timestamp", TIMESTAMP_NTZ),
]
_IN_DIALECT = {
    (who, word): type_ for names, words, type_ in _MEANINGS for who in names.split() for word in words.split()
}
_UNSIGNED = {"tinyint": "utinyint", "smallint": "usmallint", "int": "uinteger", "integer": "uinteger"}
_NAME = r"""`(?:[^`]|``)+`|"(?:[^"]|"")+"|\w+"""


def dialect_named(name: str) -> str:
    """sqlglot's name for a dialect, a dbt adapter or a type of server. Raises ValueError if there is none."""
    known = {each: each for each in _DIALECTS.split()}
    known |= {other: dialect for dialect, others in _OTHER_NAMES.items() for other in others.split()}
    word = re.sub(r"^dbt[-_]|[\s_-]", "", name.lower())
    if word not in known:
        hint = suggest(word, known) or f" Known: {', '.join(_DIALECTS.split())}."
        raise ValueError(f'"{name}" is not a SQL dialect.{hint}')
    return known[word]


def translate(sql: str, dialect: str | None, columns: Collection[str] | None = None) -> str:
    """An expression or query as Spark SQL, with its `{name}` placeholders. Raises ValueError with the reason.

    Without a dialect, the table's `columns` tell a name in double quotes from text in double quotes.
    """
    return to_spark(sql.strip(), dialect and dialect_named(dialect), columns)


def warehouse_type(text: str, dialect: str | None) -> DataType:
    """The Spark type that holds the values of a database's type. Raises ValueError with the reason."""
    if text.strip().lower() == "user-defined":  # what Postgres's catalog says of an enum or a geometry
        return STRING
    parser = _TypeParser(text, dialect and dialect_named(dialect))
    type_ = parser.type(0)
    if parser.tokens:
        raise ValueError(f'"{text}" is not a type: it goes on with "{parser.tokens[-1]}".')
    return type_


def substitution(text: str, dialect: str | None) -> str | None:
    """What is lost by storing this type as Spark's, if anything is."""
    word = re.split(r"[\s(\[]", text.strip().lower())[0]
    if word in ("time", "timetz", "interval", "geometry", "geography", "user-defined"):
        return f"Delta has no {word}, so it is stored as text, and any text passes"
    if word in ("bignumeric", "bigdecimal") and "(" not in text:
        return f"Delta has no {word}, so only values that fit {warehouse_type(text, dialect)} can be stored"
    return None


class _TypeParser:
    def __init__(self, text: str, dialect: str | None) -> None:
        self.text, self.dialect = text, dialect
        self.tokens: list[str] = re.findall(rf"{_NAME}|'[^']*'|\S", text)[::-1]

    def _skip(self, pattern: str) -> str | None:
        return self.tokens.pop() if self.tokens and re.fullmatch(pattern, self.tokens[-1], re.I | re.S) else None

    def _take(self, pattern: str, wanted: str) -> str:
        if (token := self._skip(pattern)) is None:
            found = f'"{self.tokens[-1]}"' if self.tokens else "its end"
            raise ValueError(f'"{self.text}" is not a type: expected {wanted} but found {found}.')
        return token

    def type(self, depth: int) -> DataType:
        if depth > MAX_TYPE_DEPTH:
            raise ValueError(f"types nest at most {MAX_TYPE_DEPTH} deep.")
        word = self._take(r"\w+", "a type").lower()
        is_nested = word in ("array", "list", "map", "struct", "record", "row", "object", "tuple")
        if (is_nested or word in ("nullable", "lowcardinality")) and self._skip("[<(]"):
            type_ = self._nested(word, depth + 1)
            self._take("[>)]", "a closing bracket")
        elif is_nested and (self.dialect, word) not in _IN_DIALECT:
            raise ValueError(f'"{word}" does not say what it holds.')
        else:
            type_ = self._scalar(word)
        while self._skip(r"\["):
            size = self._skip("[0-9]{1,10}")
            self._take(r"\]", '"]"')
            is_length = (
                size and type_ == STRING and _SCALARS.get(word) == Scalar("varchar") and self.dialect != "duckdb"
            )
            type_ = self._sized(word, [str(size)]) if is_length else Array(type_)
            if (depth := depth + 1) > MAX_TYPE_DEPTH:
                raise ValueError(f"types nest at most {MAX_TYPE_DEPTH} deep.")
        return Array(type_) if self._skip("array") else type_

    def _nested(self, word: str, depth: int) -> DataType:
        if word in ("nullable", "lowcardinality"):
            return self.type(depth)
        if word in ("array", "list"):
            return Array(self.type(depth))
        if word == "map":
            key = self.type(depth)
            self._take(",", '","')
            return Map(key, self.type(depth))
        fields: dict[str, tuple[str, DataType]] = {}
        while not fields or self._skip(","):
            name = self._take(_NAME, "a field name")
            name = name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name
            if name.lower() in fields:
                raise ValueError(f'the field "{name}" appears twice.')
            self._skip(":")
            fields[name.lower()] = (name, self.type(depth))
        return Struct(tuple(fields.values()))

    def _scalar(self, word: str) -> Scalar:
        inside = ""
        while more := self._skip(r"\(|precision|varying|with|without|local|time|zone|unsigned"):
            if more == "(":
                while not self._skip(r"\)"):
                    inside += self._take(".+", '")"') + " "
            elif more.lower() == "unsigned":
                word = "ubigint" if word == "bigint" else _UNSIGNED.get(word, word)
            else:
                word += "_" + more.lower()
        inside = re.sub(r"^\* ,", "38 ,", inside)  # Oracle's way to ask for the most digits
        return self._sized(word, re.findall(r"-?\b[0-9]+\b", inside.replace("- ", "-")))

    def _sized(self, word: str, sizes: list[str]) -> Scalar:
        type_ = _IN_DIALECT.get((self.dialect or "", word)) or _SCALARS.get(word)
        if type_ is None:
            raise ValueError(f'"{word}" is not a known type.{suggest(word, _SCALARS)}')
        size, scale = (*map(int, sizes), 0, 0)[:2]
        if type_.name == "varchar" or (word == "string" and size):
            # Snowflake and others spell "unlimited" as their largest length.
            is_char = word in ("char", "character", "bpchar", "nchar") and self.dialect not in ("snowflake", "duckdb")
            return Scalar("varchar", size, is_char=is_char) if 0 < size < 16_777_216 else STRING
        if word == "float" and size:
            return Scalar("float") if size <= 24 and self.dialect in ("postgres", "tsql", "mysql") else DOUBLE
        if _SCALARS.get(word) != Scalar("decimal"):
            return type_
        if not sizes:
            return type_ if type_.size else _WIDE_DECIMAL
        if scale < 0:  # it rounds to tens, hundreds and so on
            size, scale = size - scale, 0
        if not 1 <= size <= 38 or scale > size:
            raise ValueError(f'"{self.text}" does not fit a decimal, which has 1 to 38 digits.')
        return Scalar("decimal", size, scale)
