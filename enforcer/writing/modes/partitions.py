"""The partitions in which a batch has rows, as the condition of a dynamic overwrite."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from enforcer.contract.types import DataType, Struct
from enforcer.errors import ContractError
from enforcer.rules.quoting import all_of, any_of, cast_type, identifier, literal
from enforcer.storage.rows import Rows
from enforcer.storage.workspace import Workspace
from enforcer.writing.modes.filters import RowFilter

MAX_DYNAMIC_PARTITIONS = 10_000


def find_partitions(work: Workspace, rows: Rows, row_type: Struct, partition_by: Sequence[str]) -> RowFilter:
    """Raises ContractError if there are more than MAX_DYNAMIC_PARTITIONS."""
    columns = [column for name in partition_by if (column := row_type.find(name))]
    with work.sized_for(rows.count):
        texts = rows.frame.selectExpr(*(_format_partition_value(*column) for column in columns))
        partitions = texts.distinct().take(MAX_DYNAMIC_PARTITIONS + 1)
    if len(partitions) > MAX_DYNAMIC_PARTITIONS:
        raise ContractError(f'partitions="dynamic" replaces at most {MAX_DYNAMIC_PARTITIONS:,} partitions. Use where.')
    sql = _build_partition_filter(columns, sorted(map(tuple, partitions), key=repr))
    names = tuple(name for name, _ in columns)
    return RowFilter(sql, names, [(sql, names)])


def _format_partition_value(name: str, type_: DataType) -> str:
    """Return SQL for a partition value as text that `_parse_partition_value` reads back."""
    if type_.family == "timestamp":
        return f"CAST(unix_micros({identifier(name)}) AS STRING)"
    return f"hex({identifier(name)})" if type_.family == "binary" else f"CAST({identifier(name)} AS STRING)"


def _parse_partition_value(text: str, type_: DataType) -> str:
    if type_.family == "timestamp":
        return f"TIMESTAMP_LTZ '{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(text))}'"
    return f"X'{text}'" if type_.family == "binary" else f"CAST({literal(text)} AS {cast_type(type_)})"


def _build_partition_filter(
    columns: Sequence[tuple[str, DataType]], partitions: Sequence[tuple[str | None, ...]]
) -> str:
    """Return a condition for these partitions, with one IN list for the last column of each prefix."""
    *leading_columns, (last_name, last_type) = columns
    last_values: dict[tuple[str | None, ...], list[str | None]] = {}
    for *prefix, value in partitions:
        last_values.setdefault(tuple(prefix), []).append(value)

    def build_membership(name: str, type_: DataType, texts: Sequence[str | None]) -> str:
        literals = [_parse_partition_value(text, type_) for text in texts if text is not None]
        tests = [f"{identifier(name)} IS NULL"] if None in texts else []
        return any_of([*tests, f"{identifier(name)} IN ({', '.join(literals)})"] if literals else tests)

    return any_of(
        all_of(
            [
                *(build_membership(*column, [text]) for column, text in zip(leading_columns, prefix, strict=True)),
                build_membership(last_name, last_type, texts),
            ]
        )
        for prefix, texts in last_values.items()
    )
