"""The Delta table beside a target that has a row for each of its writes and audits."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import filterfalse

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import desc, expr

from enforcer.audit.metrics import Counts
from enforcer.contract.model import Contract, Field
from enforcer.contract.types import parse_type
from enforcer.reporting.overview import BrokenRule, Run
from enforcer.rules.compiler import compile_contract
from enforcer.rules.ddl import Location
from enforcer.rules.model import MetricRule, RuleSet
from enforcer.rules.quoting import cast_type, literal
from enforcer.rules.record import is_record_property
from enforcer.storage.commits import Stamp
from enforcer.storage.failures import SPARK_ERRORS, Conflict
from enforcer.storage.jotting import jot
from enforcer.storage.jvm.table import JvmTable
from enforcer.storage.locks import locked
from enforcer.storage.opening import open_table
from enforcer.storage.schemas import contract_schema
from enforcer.storage.version import StoredTable
from enforcer.storage.workspace import Workspace

SUFFIX = "__history"
FORMAT = 1
_COLUMNS = {
    **dict.fromkeys(["run", "operation", "status"], "string"),
    "ok": "boolean",
    "started_at": "timestamp",
    "seconds": "double",
    **dict.fromkeys(["contract_version", "batch_id", "source"], "string"),
    **dict.fromkeys(["table_version", "rows_read", "rows_written", "rows_quarantined"], "bigint"),
    **dict.fromkeys(["rows_superseded", "rows_deleted"], "bigint"),
    "violations": "array<struct<rule:string,kind:string,severity:string,rows:bigint>>",
    "reason": "string",
    "baselines": "map<string,map<string,bigint>>",  # what each row_count_ratio counted, by group
}
_RUNS_TO_A_FILE = 100
_PROPERTIES = {
    "delta.checkpointInterval": str(_RUNS_TO_A_FILE),
    "delta.dataSkippingNumIndexedCols": "0",
}


@cache
def history_rules() -> RuleSet:
    fields = tuple(Field((name,), parse_type(type_)) for name, type_ in _COLUMNS.items())
    return compile_contract(Contract("history", fields, version=str(FORMAT), properties=_PROPERTIES))


class History:
    def __init__(self, work: Workspace, owner: Location) -> None:
        self._work, self.location = work, owner.beside(SUFFIX)

    @cached_property
    def _table(self) -> StoredTable:
        return open_table(self._work, self.location)

    def frame(self, spark: SparkSession) -> DataFrame:
        return self._table.read(spark) if self._table.pin().layout else _parsed(spark, "{}").limit(0)

    def add(self, run: Run, baselines: Mapping[str, Counts], write: Callable[[DataFrame], int | None]) -> None:
        """`write` is the ordinary way to append, for where the short one will not do."""
        text = json.dumps(asdict(run) | {"baselines": baselines}, default=datetime.isoformat)
        entry = _parsed(self._work.spark, text)
        with locked(self._table.root):
            number = self._jot(entry) or write(entry)
            # Each run adds a file. Delta's own compaction would look for work in every new process, for seconds.
            if number and number % _RUNS_TO_A_FILE == 0:
                with suppress(*SPARK_ERRORS):
                    self._work.spark.sql(f"OPTIMIZE {self.location.sql}").collect()

    def _jot(self, entry: DataFrame) -> int | None:
        """None unless the table is there, and as we created it."""
        rules = history_rules()
        version = self._table.pin() if isinstance(self._table, JvmTable) else None
        created = contract_schema(rules.contract), (), set(_PROPERTIES)
        if (
            version
            and (layout := version.layout)
            and (layout.schema, layout.partition_by, set(filterfalse(is_record_property, layout.properties))) == created
        ):
            with suppress(Conflict):
                return jot(version, entry, Stamp(rules.contract.version))
        return None

    def runs(self, limit: int) -> list[Run]:
        """The latest ones, oldest first."""
        if (rows := self._table.pin().rows()) is None:
            return []
        latest = (
            rows.frame.select(*_COLUMNS).drop("baselines").withColumn("started_at", expr("unix_micros(started_at)"))
        )
        found = [row.asDict() for row in reversed(latest.orderBy(desc("started_at")).take(limit))]
        for given in found:
            given["started_at"] = datetime.fromtimestamp(given["started_at"] / 1e6, UTC)
            given["violations"] = [BrokenRule(*broken) for broken in given["violations"]]
        return [Run(**given) for given in found]

    def earlier(self, rule: MetricRule) -> list[Counts]:
        """What the rule counted in the latest runs that were not refused."""
        if (rows := self._table.pin().rows()) is None:
            return []
        counts = rows.frame.where("status IN ('committed', 'checked')").selectExpr(
            f"try_element_at(baselines, {literal(rule.baseline)}) AS counts", "started_at"
        )
        latest = counts.where("counts IS NOT NULL").orderBy(desc("started_at")).select("counts")
        return [row.counts for row in latest.take(rule.declared.runs)]


def _parsed(spark: SparkSession, text: str) -> DataFrame:
    shape = literal(cast_type(history_rules().contract.row_type))
    parsed = f"from_json(text, {shape}, map('mode', 'FAILFAST'))"
    return spark.sql(f"SELECT run.* FROM (SELECT {parsed} AS run FROM VALUES ({literal(text)}) AS given(text))")
