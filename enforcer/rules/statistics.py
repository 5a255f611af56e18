"""Choose the columns that have file statistics, so that no pii value is copied into Delta's log."""

from collections.abc import Mapping, Sequence

from enforcer.contract.model import Contract
from enforcer.contract.types import DataType, Struct, as_written
from enforcer.rules.quoting import names_read
from enforcer.rules.record import MAX_PROPERTY_LENGTH
from enforcer.rules.terms import MOMENTS

STATISTICS_COLUMNS = "delta.dataSkippingStatsColumns"
INDEXED_COLUMN_COUNT = "delta.dataSkippingNumIndexedCols"
_ELIGIBLE_FAMILIES = ("number", "text", "struct", *MOMENTS)


def get_property(properties: Mapping[str, str], name: str) -> str | None:
    """Delta's own properties may be written in any letter case."""
    return next((value for key, value in properties.items() if key.lower() == name.lower()), None)


def list_statistics_columns(row: Struct, partition_by: Sequence[str], properties: Mapping[str, str]) -> list[str]:
    """Return the top-level columns of which Delta may record bounds under `properties`."""
    partition_columns = set(map(str.lower, partition_by))
    columns = [name for name, _ in row.fields if name.lower() not in partition_columns]
    if listed := get_property(properties, STATISTICS_COLUMNS):
        return [name for name in columns if name.lower() in names_read(listed)]
    count = get_property(properties, INDEXED_COLUMN_COUNT) or "32"
    return columns[: int(count)] if count.isdecimal() else columns


def build_statistics_properties(
    contract: Contract, row: Struct, partition_by: Sequence[str], properties: Mapping[str, str]
) -> dict[str, str]:
    """Return the properties that narrow the statistics under `properties` to the columns without pii."""
    pii_columns = set(map(str.lower, contract.pii_columns))
    columns = list_statistics_columns(row, partition_by, properties)
    if not pii_columns.intersection(map(str.lower, columns)):
        return {}
    types = dict(row.fields)
    eligible = [name for name in columns if name.lower() not in pii_columns and _can_be_listed(types[name])]
    # The list must fit into one property, so the columns that are searched come first.
    keys = [*(key.columns for key in contract.unique), *(reference.columns for reference in contract.references)]
    searched = {*contract.cluster_by, *contract.key_columns, *(path[0] for key in keys for path in key)}
    names = [as_written(name) for name in sorted(eligible, key=lambda name: name not in searched)]
    while len(",".join(names)) > MAX_PROPERTY_LENGTH:
        names.pop()
    return {STATISTICS_COLUMNS: ",".join(names)} if names else {INDEXED_COLUMN_COUNT: "0"}


def _can_be_listed(type_: DataType) -> bool:
    """Delta validates the list before it turns a VARCHAR into a STRING."""
    return type_.family in _ELIGIBLE_FAMILIES and type_.name != "varchar"
