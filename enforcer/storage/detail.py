"""What DESCRIBE DETAIL tells of a table."""

from dataclasses import dataclass

from enforcer.contract.paths import parse_path, show_path
from enforcer.storage.version import StoredTable


@dataclass(frozen=True)
class Detail:
    """What a table's layout leaves out."""

    folder: str
    cluster_by: tuple[str, ...]
    reader_version: int
    writer_version: int
    features: frozenset[str]  # lower-cased

    @classmethod
    def of(cls, table: StoredTable) -> Detail:
        (row,) = table.work.spark.sql(f"DESCRIBE DETAIL {table.location.sql}").collect()
        features = frozenset(name.lower().removesuffix("-preview") for name in row.tableFeatures)
        clustering = tuple(show_path(parse_path(name)) for name in row.clusteringColumns or ())
        return cls(row.location, clustering, row.minReaderVersion, row.minWriterVersion, features)
