"""Reads the config of a dbt snapshot."""

import re
from typing import Any, cast

from enforcer.contract.model import IS_DELETED, VALID_FROM, VALID_TO, Field, History
from enforcer.formats.dbt.constraints import declare_primary_key
from enforcer.formats.dbt.contract_builder import DbtContractBuilder
from enforcer.formats.dbt.rule_sql import STRING_LITERAL
from enforcer.formats.dbt.yaml_values import as_list, as_mapping, is_true

CONTRACT_NAMES_BY_META_COLUMN = {"dbt_valid_from": VALID_FROM, "dbt_valid_to": VALID_TO, "dbt_is_deleted": IS_DELETED}
_META_COLUMNS = (*CONTRACT_NAMES_BY_META_COLUMN, "dbt_scd_id", "dbt_updated_at")


def map_meta_columns(builder: DbtContractBuilder) -> dict[str, str | None]:
    """Map each column that dbt adds to its name in the contract, or to None if it has no equivalent."""
    aliases = as_mapping(builder.table.config.get("snapshot_meta_column_names"))
    return {str(aliases.get(name) or name).lower(): CONTRACT_NAMES_BY_META_COLUMN.get(name) for name in _META_COLUMNS}


def read_history(builder: DbtContractBuilder) -> History:
    """Read the snapshot config and declare its key and columns. Raise ValueError if it is invalid or unsupported."""
    config, location = builder.table.config, builder.table.location
    strategy = builder.jinja.render(config.get("strategy"))
    unique_key = builder.jinja.render(config.get("unique_key"))
    updated_at = builder.jinja.render(config.get("updated_at"))
    check_cols = builder.jinja.render(config.get("check_cols"))
    hard_deletes = builder.jinja.render(config.get("hard_deletes"))
    if strategy not in ("check", "timestamp"):
        raise ValueError(f'strategy "{strategy}" is a macro that only dbt can run')
    if not hard_deletes:
        hard_deletes = "invalidate" if is_true(config.get("invalidate_hard_deletes")) else "ignore"
    if hard_deletes not in ("ignore", "invalidate", "new_record"):
        raise ValueError(f'invalid hard_deletes "{hard_deletes}": expected ignore, invalidate or new_record')
    if not unique_key:
        raise ValueError('"unique_key" is required')
    if strategy == "timestamp" and not updated_at:
        raise ValueError('"updated_at" is required')
    key_names = [name for key in as_list(unique_key) for name in _split_concatenated_key(str(key))]
    key_paths = builder.resolve_paths(key_names, location)
    updated_at_column = None
    if updated_at:
        (path,) = builder.resolve_paths([updated_at], location)
        updated_at_column = str(path[0])
    check_columns: tuple[str, ...] = ()
    if strategy == "check" and check_cols != "all" and as_list(check_cols):
        check_columns = tuple(str(path[0]) for path in builder.resolve_paths(as_list(check_cols), location))
    history = History(strategy, updated_at_column, check_columns, cast(Any, hard_deletes))
    declare_primary_key(builder, key_paths, {"place": location})
    for name, type_ in history.columns.items():
        declared = builder.fields.get((name,), Field((name,), type_))
        builder.declare_column(
            Field((name,), type_, description=declared.description, meta=declared.meta, place=location)
        )
    if config.get("dbt_valid_to_current"):
        reason = f"dbt_valid_to_current: {VALID_TO} is NULL in current rows"
        builder.add_unenforced(reason, f"{VALID_TO}_current", location)
    return history


def _split_concatenated_key(key: str) -> list[str]:
    """Split `a || '-' || b`, which is how a composite key was written before dbt accepted a list."""
    if concat_call := re.fullmatch(r"\s*concat\s*\(([^()]*)\)\s*", key, re.IGNORECASE):
        operands, separator = concat_call[1], ","
    else:
        operands, separator = key, "||"
    parts = [part.strip() for part in re.sub(STRING_LITERAL, "", operands).split(separator)]
    if all(re.fullmatch(r"\w*", part) for part in parts):
        return list(filter(None, parts))
    return [key]
