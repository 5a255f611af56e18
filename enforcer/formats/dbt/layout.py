"""Reads the storage location, partitioning, clustering and properties of a table."""

from contextlib import suppress
from typing import Any

from enforcer.contract.types import Scalar
from enforcer.formats.dbt.contract_builder import DbtContractBuilder
from enforcer.formats.dbt.yaml_values import as_list, as_mapping
from enforcer.formats.native_columns import TABLE_NAME

_MAX_CLUSTERING_COLUMNS = 4  # Delta's limit


def read_layout(builder: DbtContractBuilder) -> dict[str, Any]:
    """Return `partition_by`, `cluster_by` and `properties` as keyword arguments of `Contract`."""
    config = builder.table.config
    partition_by = _resolve_layout_columns(builder, _get_identity_partition(config.get("partition_by")))
    cluster_by: tuple[str, ...] = ()
    if not partition_by:
        cluster_by = _resolve_layout_columns(builder, config.get("liquid_clustered_by") or config.get("cluster_by"))
    properties = {
        key: builder.jinja.render_or_keep_source(value)
        for key, value in as_mapping(config.get("tblproperties")).items()
        if not key.lower().startswith(("delta.constraints.", "enforcer."))
    }
    return {"partition_by": partition_by, "cluster_by": cluster_by[:_MAX_CLUSTERING_COLUMNS], "properties": properties}


def _get_identity_partition(partition_by: object) -> object:
    """Drop a BigQuery range partition, unless it is a date by day, which equals partitioning by value."""
    if not isinstance(partition_by, dict):
        return partition_by
    is_date = str(partition_by.get("data_type", "date")).lower() == "date"
    if is_date and partition_by.get("granularity", "day") == "day":
        return partition_by.get("field")
    return None


def _resolve_layout_columns(builder: DbtContractBuilder, value: object) -> tuple[str, ...]:
    """Return the column names in `value`, or () unless Delta can partition or cluster by all of them."""
    if isinstance(value, dict):
        return ()
    with suppress(ValueError):  # some warehouses can cluster by an expression
        names = [name.strip() for item in as_list(builder.jinja.render(value)) for name in str(item).split(",")]
        paths = builder.resolve_paths(names, builder.table.location)
        types = [builder.fields[path].type for path in paths if len(path) == 1]
        supported = [type_ for type_ in types if isinstance(type_, Scalar) and type_.name not in ("binary", "variant")]
        if len(supported) == len(paths):
            return tuple(str(path[0]) for path in paths)
    return ()


def read_storage_location(builder: DbtContractBuilder) -> dict[str, Any]:
    """Return `path` or `table` as a keyword argument of `Contract`."""
    table = builder.table

    def find_config_value(*keys: str) -> str | None:
        values = (builder.jinja.try_render_string(table.config.get(key)) for key in keys)
        return next(filter(None, values), None)

    default_name = table.dbt_name if table.source else table.name
    name = find_config_value("alias", "identifier") or default_name
    if root := find_config_value("location_root"):
        return {"path": table.file.location(f"{root.rstrip('/')}/{name}")}
    schema = find_config_value("schema", "target_schema")
    catalog = schema and find_config_value("database", "catalog", "target_database")
    qualified_name = ".".join(filter(None, [catalog, schema, name]))
    if qualified_name != table.name and TABLE_NAME.fullmatch(qualified_name):
        return {"table": qualified_name}
    return {"table": None}
