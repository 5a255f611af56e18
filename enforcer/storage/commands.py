"""The portable way to publish: Delta's own commands, with a guard in their plan.

The guard reads the live table inside the command's transaction, and stops it unless the rows that the audit
read are still the same. A rival that committed before trips it; one that commits meanwhile causes a conflict.
"""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import lit

from enforcer.rules.ddl import create_table
from enforcer.rules.model import RuleSet
from enforcer.rules.quoting import any_of, identifier
from enforcer.storage.commits import NO_COMMIT_RETRIES, Stamp, version_despite, version_of
from enforcer.storage.failures import (
    SPARK_ERRORS,
    STALE,
    Conflict,
    cannot_create,
    is_about_a_plan,
    is_conflict,
    refusal,
    stop_at,
)
from enforcer.storage.rows import Rows, Spans, within
from enforcer.storage.version import NEW_ROW, STORED_ROW, Version
from enforcer.storage.workspace import DELTA

ACTION = "_enforcer_action"
_MATCH = "_enforcer_match"


@dataclass(frozen=True)
class Merging:
    """Changes by key. Each row's ACTION is "write", "delete" or "update"; NEW_ROW and STORED_ROW name the two sides."""

    changes: Rows
    on: str
    update: Mapping[str, str] = field(default_factory=dict)  # what a matched row gets, unless it is deleted
    writes: int = 0  # the number of rows whose ACTION is "write"
    spans: Spans = field(default_factory=dict)  # no stored row outside them matches

    @classmethod
    def deleting(cls, spark: SparkSession, predicate: str) -> Merging:
        return cls(Rows(spark.sql(f"SELECT 'delete' AS {ACTION}"), 1, 1), predicate)


class Command:
    """One attempt on one version. Each way to publish returns the new version, or raises Conflict or Refused."""

    def __init__(self, onto: Version, stamp: Stamp, pii_columns: Collection[str] = ()) -> None:
        self._onto, self._stamp, self._pii_columns = onto, stamp, pii_columns
        self._work, self._location = onto.table.work, onto.table.location
        self.rows_deleted = 0

    def create(self, rules: RuleSet) -> None:
        spark, name = self._work.spark, self._location.name
        try:
            if name and not spark.catalog.databaseExists(schema := ".".join(map(identifier, name[:-1]))):
                spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            spark.sql(create_table(rules, self._location, rules.checks)).collect()
        except SPARK_ERRORS as error:
            if self._onto.table.pin().layout is None:  # otherwise a rival has created it
                raise cannot_create(rules, error) if is_about_a_plan(error) else error from None

    def write(self, frame: DataFrame, replaces: str | None, identity: str | None = None) -> int:
        """Append `frame`, or put it in the place of the rows that match `replaces`. `identity` is as for `delete`."""
        if identity and replaces:
            return self._replace_by_merge(frame, replaces, identity)

        def save(source: str) -> None:
            rows, location = self._work.spark.sql(source), self._location
            if location.name and replaces:
                # saveAsTable would run REPLACE TABLE, which Unity Catalog refuses for an external table. And as
                # an argument of overwrite(), Spark takes only comparisons of a column with a literal.
                rows.writeTo(location.sql).option("replaceWhere", replaces).overwrite(lit(True))
                return
            writer = rows.write.format("delta").mode("overwrite" if replaces else "append")
            writer = writer.option("replaceWhere", replaces) if replaces else writer
            writer.saveAsTable(location.sql) if location.name else writer.save(location.path)

        return self._run(frame, save)

    def _replace_by_merge(self, frame: DataFrame, predicate: str, identity: str) -> int:
        # Under their own names, the new rows' columns would make those in `identity` ambiguous.
        aliases = [f"_enforcer_value{index}" for index in range(len(frame.columns))]
        changes = frame.toDF(*aliases).unionByName(self._find_matches(predicate, identity), allowMissingColumns=True)
        inserted = f"({', '.join(map(identifier, frame.columns))}) VALUES ({', '.join(aliases)})"
        changes = changes.selectExpr("*", f"{_MATCH} IS NULL AS _enforcer_is_new")
        clauses = f"ON {identity} = {_MATCH} WHEN MATCHED THEN DELETE "
        clauses += f"WHEN NOT MATCHED AND _enforcer_is_new THEN INSERT {inserted}"
        return self._run(changes, lambda source: self._merge(source, clauses))

    def merge(self, merging: Merging, columns: Sequence[str]) -> int:
        names = list(map(identifier, columns))
        clauses = [f"ON {merging.on} WHEN MATCHED AND {NEW_ROW}.{ACTION} = 'delete' THEN DELETE"]
        if merging.update:
            assignments = (f"{identifier(column)} = {value}" for column, value in merging.update.items())
            clauses.append(f"WHEN MATCHED THEN UPDATE SET {', '.join(assignments)}")
        if names:
            inserted = f"({', '.join(names)}) VALUES ({', '.join(f'{NEW_ROW}.{name}' for name in names)})"
            clauses.append(f"WHEN NOT MATCHED AND {NEW_ROW}.{ACTION} = 'write' THEN INSERT {inserted}")
        return self._run(merging.changes.frame, lambda source: self._merge(source, " ".join(clauses)))

    def restore(self, version: int) -> None:
        with self._work.settings(self._stamp.setting):
            self._work.spark.sql(f"RESTORE TABLE {self._location.sql} TO VERSION AS OF {version}").collect()

    def _find_matches(self, predicate: str, identity: str) -> DataFrame:
        """Return the distinct values of `identity` among the stored rows that match `predicate`."""
        self._onto.reads.append({})
        rows = self._onto.table.read(self._work.spark, self._onto.number).alias(STORED_ROW)
        return rows.where(predicate).selectExpr(f"{identity} AS {_MATCH}").distinct()

    def delete(self, predicate: str, identity: str | None = None) -> int:
        """With `identity`, SQL for all that the predicate reads, the predicate stays out of Delta's log."""
        if identity:
            clauses = f"ON {identity} = {_MATCH} WHEN MATCHED THEN DELETE"
            return self._run(self._find_matches(predicate, identity), lambda source: self._merge(source, clauses))

        def run(source: str) -> None:
            if self._onto.reads:  # DELETE takes no subquery, and so no guard
                self._merge(source, f"ON {predicate} WHEN MATCHED THEN DELETE")
            else:
                self._count_deleted(
                    f"DELETE FROM {self._location.sql} AS {STORED_ROW} WHERE {predicate}", "num_affected_rows"
                )

        return self._run(Merging.deleting(self._work.spark, predicate).changes.frame, run)

    def _merge(self, source: str, clauses: str) -> None:
        self._count_deleted(
            f"MERGE INTO {self._location.sql} AS {STORED_ROW} USING ({source}) AS {NEW_ROW} {clauses}",
            "num_deleted_rows",
        )

    def _count_deleted(self, statement: str, metric: str) -> None:
        self.rows_deleted = sum(row[metric] for row in self._work.spark.sql(statement).collect())

    def _run(self, frame: DataFrame, command: Callable[[str], None]) -> int:
        stamp, batch = self._stamp, self._stamp.batch
        # Delta cannot resolve a MERGE once Spark has put its padding of CHAR columns over the table.
        settings = stamp.setting | {"spark.sql.readSideCharPadding": "false"}
        if batch:
            settings |= {DELTA + "write.txnAppId": batch.app, DELTA + "write.txnVersion": str(batch.number)}
        if layout := self._onto.layout:
            # At this level, Delta lets a transaction that has read the table ignore a concurrent blind append.
            if self._onto.reads and layout.properties.get("delta.isolationLevel", "").lower() == "writeserializable":
                settings |= NO_COMMIT_RETRIES
            if layout.find_columns_with_statistics(self._pii_columns):
                settings |= {DELTA + "stats.collect": "false"}
        with self._guarded(frame) as source:
            try:
                with self._work.settings(settings), self._work.muted():
                    command(source)
                number = version_of(stamp, self._onto)
            except SPARK_ERRORS as error:
                if (stop := refusal(error)) and stop.rule != STALE:
                    raise stop from None
                number = version_despite(error, stamp, self._onto)
                if number is None and not is_conflict(error):
                    raise
        if number is None:
            raise Conflict  # or Delta skipped it, because a rival committed this batch id
        return number

    @contextmanager
    def _guarded(self, frame: DataFrame) -> Iterator[str]:
        """A query for the frame's rows that holds the guard."""
        view = f"enforcer_{uuid.uuid4().hex}"
        frame.createTempView(view)
        try:
            source = f"SELECT * FROM {view}"
            if self._onto.reads:
                # In a branch of its own, since a filter on rows known to be none would be optimized away.
                source += (
                    f" UNION ALL SELECT {', '.join(['NULL'] * len(frame.columns))} FROM range(1) WHERE {self._guard()}"
                )
            yield source
        finally:
            self._work.spark.catalog.dropTempView(view)

    def _guard(self) -> str:
        """False, or an error. Files never change, so it is enough to compare how many rows each one yields."""
        reads = self._onto.reads
        region = any_of(dict.fromkeys(map(within, reads))) if all(reads) else "true"

        def fingerprint(version: str) -> str:
            # The filter on _metadata also keeps Spark from answering out of a cached copy of the table.
            return (
                "SELECT coalesce(bit_xor(xxhash64(size, written, rows)), 0) FROM ("
                "SELECT _metadata.file_size AS size, _metadata.file_modification_time AS written, count(1) AS rows "
                f"FROM {self._location.sql}{version} AS {STORED_ROW} "
                f"WHERE _metadata.file_size >= 0 AND ({region}) GROUP BY 1, 2)"
            )

        with self._work.sized_for(0):
            ((audited,),) = self._work.spark.sql(fingerprint(f" VERSION AS OF {self._onto.number}")).collect()
        return f"CASE WHEN ({fingerprint('')}) = {audited}L THEN false ELSE {stop_at(STALE)} END"
