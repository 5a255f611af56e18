"""Finds a table's folder, and enters a new table in the session's catalog."""

from dataclasses import dataclass
from typing import Any

from enforcer.errors import ContractError
from enforcer.rules.ddl import Location
from enforcer.rules.quoting import identifier
from enforcer.storage import scala
from enforcer.storage.hadoop import path_of
from enforcer.storage.sessions import JvmWorkspace

_CATALYST = "org.apache.spark.sql.catalyst."
SESSION_CATALOG = "spark_catalog"


@dataclass(frozen=True)
class Entry:
    """A name in the session's catalog."""

    work: JvmWorkspace
    location: Location

    @property
    def _catalog(self) -> Any:
        return self.work.session.sessionState().catalog()

    @property
    def _identifier(self) -> Any:
        _, schema, name = (part.lower() for part in self.location.name)
        return scala.java(_CATALYST + "TableIdentifier")(name, scala.option(schema), scala.option(SESSION_CATALOG))

    def lookup(self) -> Any:
        """The CatalogTable, or None."""
        catalog, name = self._catalog, self._identifier
        if not catalog.databaseExists(self.location.name[1]) or not catalog.tableExists(name):
            return None
        table = catalog.getTableMetadata(name)
        if table.provider().toString().lower() != "some(delta)":
            raise ContractError(f"{self.location} exists and is not a Delta table.")
        return table

    def default_folder(self) -> str:
        """Where the catalog would put the table."""
        catalog, (_, schema, name) = self._catalog, self.location.name
        if catalog.databaseExists(schema):
            return str(path_of(catalog.defaultTablePath(self._identifier)).toString())
        return f"{self.work.spark.conf.get('spark.sql.warehouse.dir')}/{schema.lower()}.db/{name.lower()}"

    def register(self, folder: Any) -> None:
        """Enters the Delta table in the folder as a managed table. CREATE TABLE would want it empty."""
        self.work.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {SESSION_CATALOG}.{identifier(self.location.name[1])}")
        storage = scala.companion(_CATALYST + "catalog.CatalogStorageFormat").empty()
        table = scala.new(
            _CATALYST + "catalog.CatalogTable",
            self._identifier,
            scala.companion(_CATALYST + "catalog.CatalogTableType").MANAGED(),
            scala.call(storage, "copy", scala.option(folder.toUri())),
            scala.java("org.apache.spark.sql.types.StructType")(),  # Delta keeps the schema in its log
            scala.option("delta"),
        )
        self._catalog.createTable(table, True, False)
