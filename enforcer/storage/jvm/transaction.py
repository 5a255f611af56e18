"""One of Delta's transactions."""

import json
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from enforcer.rules.ddl import table_properties
from enforcer.rules.model import RowRule, RuleSet
from enforcer.storage import scala
from enforcer.storage.commits import NO_COMMIT_RETRIES, Stamp
from enforcer.storage.failures import SPARK_ERRORS, cannot_create
from enforcer.storage.footers import Footers
from enforcer.storage.jvm.actions import (
    CLASSES,
    added,
    as_actions,
    as_data,
    as_layout,
    as_metadata,
    milliseconds,
    removal,
    remove_bounds,
    removed_paths,
)
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.rows import DataFile, Rows
from enforcer.storage.schemas import contract_schema, row_from_json
from enforcer.storage.version import Layout
from enforcer.storage.workspace import DELTA


class Transaction:
    """Writes files that no reader sees, and commits them later, if need be on a newer version."""

    def __init__(self, version: JvmVersion) -> None:
        self.table, self.version = version.table, version
        self.layout = version.layout
        self.files: list[DataFile] = []
        self.removed: set[str] = set()  # the paths of the files that it removes
        self.merge_metrics: Mapping[str, int] = {}  # with them, the history shows it as a MERGE
        self._snapshot = version.snapshot
        self._transaction = self._start(version)
        self._actions: list[Any] = []  # Scala sequences
        self._replaces: str | None = None
        self._altered = False
        self._writer: Any = None  # the Delta transaction that wrote all of `files`, if one did

    def _start(self, version: JvmVersion) -> Any:
        return self.table.log.startTransaction(scala.option(self.table.catalog_table), scala.option(version.snapshot))

    def alter(self, layout: Layout) -> None:
        """Gives this transaction other metadata. Stored rows are not checked against it."""
        if self.version.layout:
            layout = replace(layout, child_properties=self.version.layout.child_properties)
        scala.call(self._transaction, "updateMetadata", as_metadata(layout, as_data(self._snapshot.metadata())))
        self._take_metadata()
        self._altered = True

    def create(self, rules: RuleSet, checks: list[RowRule]) -> None:
        """Makes this the table's first commit."""
        contract, transaction = rules.contract, self._transaction
        features = {"delta.feature.clustering": "supported"} if contract.cluster_by else {}
        try:
            properties = scala.mapping(table_properties(rules, checks) | features)
            properties = as_data(scala.companion(CLASSES + "DeltaConfigs").validateConfigurations(properties))
            layout = Layout(
                contract_schema(contract), contract.partition_by, properties, description=contract.description
            )
            new = {"id": str(uuid.uuid4()), "createdTime": milliseconds()}
            transaction.updateMetadataForNewTable(as_metadata(layout, new))
            if contract.cluster_by:
                clustering = CLASSES + "skipping.clustering."
                columns = json.dumps([[name] for name in contract.cluster_by])
                spec = scala.option(scala.java(clustering + "temp.ClusterBySpec").fromProperty(columns))
                utilities = scala.companion(clustering + "ClusteredTableUtils")
                self._actions.append(utilities.getDomainMetadataFromTransaction(spec, transaction))
        except SPARK_ERRORS as error:
            raise cannot_create(rules, error) from None
        self._take_metadata()

    def _take_metadata(self) -> None:
        log, metadata = self.table.log, self._transaction.metadata()
        self.layout = as_layout(metadata)
        self._snapshot = scala.new(CLASSES + "DummySnapshot", log.logPath(), log, metadata)

    def write(self, frame: DataFrame, replaces: str | None = None) -> None:
        """`replaces` is a predicate on the stored rows to remove."""
        self._replaces = replaces
        if self.version.layout is None or self._altered:
            self.write_unchecked(frame)  # Delta's own command would set the metadata itself, with nullable columns
            return
        session = self.table.work.session
        options = {} if replaces in (None, "true") else {"replaceWhere": str(replaces)}
        command = scala.new(
            CLASSES + "commands.WriteIntoDelta",
            self.table.log,
            _save_mode(replaces),
            scala.java(CLASSES + "DeltaOptions")(scala.mapping(options), session.sessionState().conf()),
            scala.seq([]),
            scala.mapping({}),
            frame._jdf,
            scala.option(self.table.catalog_table),
        )
        self._writing(frame, lambda: command.write(self._transaction, session, scala.option(None), False), not replaces)

    def write_unchecked(self, frame: DataFrame) -> None:
        """For a frame with exactly the table's types. Rows with a `_change_type` go to the change feed."""
        self._writing(frame, lambda: self._transaction.writeFiles(frame._jdf), True)

    def _writing(self, frame: DataFrame, write: Callable[[], Any], only_adds: bool) -> None:
        work, self._writer = self.table.work, self._transaction
        if (footers := self._footers(frame) if only_adds else None) is None:
            self._take(write())
            return
        with work.settings({DELTA + "stats.collect": "false"}):
            actions = write()
        listed, settings = as_data(actions), self.table.log.newDeltaHadoopConf()

        def described(file: DataFile) -> DataFile:
            uri = f"{self.table.root}/{unquote(file.action['path'])}"
            return DataFile(file.action | {"stats": footers.statistics(uri, settings)})

        self.include(
            [file for file in work.together([partial(described, each) for each in added(listed)]) if file.count]
        )
        self._take(scala.seq([actions.apply(n) for n, action in enumerate(listed) if not added([action])]))

    def _footers(self, frame: DataFrame) -> Footers | None:
        """Only for a few large files, as the driver reads their footers."""
        assert self.layout is not None
        layout = self.layout
        is_partitioned = any(not name.startswith("_enforcer") for name in layout.partition_by)
        is_collated = '"__COLLATIONS"' in json.dumps(layout.schema)
        if is_partitioned or is_collated or not self.table.work.writes_large_plain_files(frame):
            return None
        length = int(layout.properties.get("delta.dataSkippingStringPrefixLength", 32))
        cut = partial(scala.companion(CLASSES + "stats.StatisticsCollection").truncateMaxStringAgg, length)
        columns = {layout.physical_name(name): type_ for name, type_ in layout.row_type.fields}
        return Footers.of(row_from_json(json.loads(self._snapshot.statsSchema().json())), columns, length, cut)

    def _take(self, actions: Any) -> None:
        listed = as_data(actions)
        self.files += added(listed)
        self.removed |= removed_paths(listed)
        self._actions.append(actions)

    def remove(self, files: Sequence[DataFile]) -> None:
        self._take(as_actions(list(map(removal, files)), "RemoveFile"))

    def include(self, files: Sequence[DataFile]) -> None:
        """Adds files that another transaction wrote."""
        self.files += files
        self._writer = None
        self._actions.append(as_actions(files))

    def rows(self, files: Sequence[DataFile] | None = None) -> Rows:
        """What the staged files hold."""
        assert self.layout is not None
        return self.table.read_files(self._snapshot, self.layout, self.files if files is None else files)

    def commit(
        self,
        onto: JvmVersion,
        stamp: Stamp,
        pii_columns: Collection[str],
        *,
        blind: bool,
        also: Transaction | None = None,
    ) -> int:
        """Unless `blind`, it conflicts with any commit after `onto`. `also` lends its actions."""
        if onto.number != self.version.number or self._transaction is None:
            self._transaction = self._start(onto)
        transaction, self._transaction = self._transaction, None
        if not blind:
            transaction.readWholeTable()
        if stamp.batch:
            getattr(transaction.readTxn(), "$plus$eq")(stamp.batch.app)  # so that a rival with this id conflicts
            transaction.updateSetTransaction(stamp.batch.app, stamp.batch.number, scala.option(milliseconds()))
        if onto.number is None:
            self.table.log.createLogDirectoriesIfNotExists()
        actions = scala.joined(self._actions + (also._actions if also else []))
        assert self.layout is not None
        if exposed_columns := self.layout.find_columns_with_statistics(pii_columns):
            actions = remove_bounds(actions, list(map(self.layout.physical_name, exposed_columns)))
        self._register_write(transaction)
        operation = (
            self._build_merge_operation() if self.merge_metrics else self._operation(stamp, (also or self)._replaces)
        )
        settings = {**(stamp.setting if self.merge_metrics else {}), **({} if blind else NO_COMMIT_RETRIES)}
        with self.table.work.settings(settings):
            return int(transaction.commit(actions, operation))

    def _register_write(self, transaction: Any) -> None:
        """Delta registers metrics and auto compaction only with the transaction that wrote the files."""
        if transaction is self._writer and not self.merge_metrics:
            return
        values = self.merge_metrics or {
            "numFiles": len(self.files),
            "numOutputBytes": sum(file.action["size"] for file in self.files),
            "numOutputRows": sum(file.count for file in self.files),
        }
        metrics = {}
        for name, value in values.items():
            metrics[name] = scala.java("org.apache.spark.sql.execution.metric.SQLMetric")("sum", 0)
            metrics[name].add(value)
        transaction.registerSQLMetrics(self.table.work.session, scala.mapping(metrics))
        if self.files:
            transaction.registerPostCommitHook(scala.companion(CLASSES + "hooks.AutoCompact"))

    def _build_merge_operation(self) -> Any:
        none = scala.seq([])
        return scala.companion(CLASSES + "DeltaOperations$Merge").apply(scala.option(None), none, none, none)

    def _operation(self, stamp: Stamp, replaces: str | None) -> Any:
        assert self.layout is not None
        if self._altered:
            before = self.version.layout.properties if self.version.layout else {}
            changed = {key: value for key, value in self.layout.properties.items() if before.get(key) != value}
            return scala.java(CLASSES + "DeltaOperations$SetTableProperties")(scala.mapping(changed))
        return scala.new(
            CLASSES + "DeltaOperations$Write",
            _save_mode(replaces),
            scala.option(scala.seq(list(self.layout.partition_by))),
            scala.option(None),  # a predicate may quote personal data
            scala.option(stamp.text),
        )


def _save_mode(replaces: str | None) -> Any:
    return scala.java("org.apache.spark.sql.SaveMode").valueOf("Overwrite" if replaces else "Append")
