"""Derive the SQL dialect and the Delta table location from a document's servers."""

import re
from collections.abc import Sequence

from enforcer.formats.native import TABLE_NAME
from enforcer.formats.odcs.sections import Section
from enforcer.formats.odcs.types import get_custom_properties
from enforcer.formats.warehouse import dialect_named

_FILE_SERVER_TYPES = ("local", "s3", "gcs", "azure", "sftp")


def infer_dialect(servers: Sequence[Section]) -> str | None:
    for server in servers:
        try:
            return dialect_named(
                get_custom_properties(server).get_free_text("customType") or server.get_free_text("type") or ""
            )
        except ValueError:
            continue
    return None


def list_query_dialects(dialect: str | None, servers: Sequence[Section]) -> tuple[str, ...]:
    """Return the dialects to try for queries. Queries on files usually target DuckDB, as datacontract-cli does."""
    if dialect:
        return (dialect,)
    has_file_server = any(server.get_free_text("type") in _FILE_SERVER_TYPES for server in servers)
    return ("duckdb", "spark") if has_file_server else ("spark", "duckdb")


def find_table_location(servers: Sequence[Section], table: str, *, is_only_table: bool) -> dict[str, str]:
    """Return the contract's `path` or `table` setting.

    The result is empty if `servers` disagree: a write must not guess between test and production.
    """
    locations = [_find_server_location(server, table, is_only_table=is_only_table) for server in servers]
    return locations[0] if locations and all(location == locations[0] for location in locations) else {}


def _find_server_location(server: Section, table: str, *, is_only_table: bool) -> dict[str, str]:
    if server.get_free_text("type") == "databricks" and "schema" in server:
        namespace = [server.get_text("catalog"), server.get_text("schema")]
        name = table if "." in table else ".".join(filter(None, [*namespace, table]))
        return {"table": name} if TABLE_NAME.fullmatch(name) else {}
    if (server.get_free_text("format") or "").lower() != "delta":
        return {}
    path, placeholder_count = re.subn(
        r"\{(?:model|object|table)\}", table, server.get_text("location") or server.get_text("path") or ""
    )
    if not path or not (placeholder_count or is_only_table) or re.search(r"[*?{]", path):
        return {}
    return {"path": server.file.location(path)}
