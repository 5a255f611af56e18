"""Chooses the write path for a table."""

from typing import cast

from enforcer.errors import ContractError
from enforcer.rules.ddl import Location
from enforcer.storage.catalog import SESSION_CATALOG
from enforcer.storage.jvm.table import JvmTable, has_known_classes
from enforcer.storage.portable import PortableTable
from enforcer.storage.sessions import JvmWorkspace
from enforcer.storage.version import StoredTable
from enforcer.storage.workspace import Workspace

WRITE_PATH = "spark.enforcer.writePath"


def open_table(work: Workspace, location: Location) -> StoredTable:
    """Return the table at `location`, which is opened once for each call."""
    if location not in work.open_tables:
        work.open_tables[location] = _open_with_backend(work, location)
    return cast(StoredTable, work.open_tables[location])


def _open_with_backend(work: Workspace, location: Location) -> StoredTable:
    if 0 < len(location.name) < 3:
        catalog = work.caller.catalog
        current = (catalog.currentCatalog(), catalog.currentDatabase())
        location = Location(name=current[: 3 - len(location.name)] + location.name)
    path = work.spark.conf.get(WRITE_PATH, "auto")
    if path not in ("auto", "portable"):
        raise ContractError(f'{WRITE_PATH} cannot be "{path}". Write auto or portable.')
    within_reach = not location.name or location.name[0].lower() == SESSION_CATALOG
    if path == "auto" and within_reach and isinstance(work, JvmWorkspace) and has_known_classes():
        return JvmTable(work, location)
    return PortableTable(work, location)
