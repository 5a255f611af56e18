"""A table under contract."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from enforcer.api.choices import Call, Choices
from enforcer.api.completing import completed
from enforcer.api.configured import configured_source
from enforcer.api.inputs import Data, Files, Inputs, describe
from enforcer.api.overview import overview
from enforcer.api.resolution import resolve_target
from enforcer.api.streams import assign_batch_id
from enforcer.api.validators import with_function
from enforcer.config import MODES, Config
from enforcer.contract.model import Scope, Severity
from enforcer.errors import ContractError
from enforcer.reporting.overview import TableOverview
from enforcer.reporting.plan import Plan
from enforcer.reporting.report import Report
from enforcer.reporting.text import render_rules
from enforcer.rules.ddl import Script, require_types, script
from enforcer.rules.model import RuleSet
from enforcer.storage.failures import translated
from enforcer.storage.logs import mute_query_context_loggers
from enforcer.storage.opening import open_table
from enforcer.storage.schemas import contract_schema
from enforcer.storage.sessions import workspace
from enforcer.storage.version import Layout
from enforcer.storage.workspace import Workspace
from enforcer.writing.applied_contracts import ContractSupersededError
from enforcer.writing.children import describe_unregistered
from enforcer.writing.consuming import Consumption, find_consumer
from enforcer.writing.fit import as_bound
from enforcer.writing.history import History
from enforcer.writing.inspection import Inspection
from enforcer.writing.journal import Journal
from enforcer.writing.loop import OpenSource, Terms, Write, quarantine_of
from enforcer.writing.migration.applying import Apply
from enforcer.writing.migration.planning import plan_of
from enforcer.writing.migration.waiting import prepare_waiting_rows
from enforcer.writing.modes.append import Overwrite
from enforcer.writing.modes.base import Mode
from enforcer.writing.modes.delete import DeleteKeys, DeleteWhere
from enforcer.writing.modes.snapshot import Snapshot
from enforcer.writing.replay import Fix, replay
from enforcer.writing.target import Tables, Target
lazy from enforcer.api.frames import FrameBuilder
lazy from enforcer.reporting.notebook.views import table_html

type ValidatorFunction = Callable[[DataFrame], DataFrame | None]


class Table:
    """Each write takes a DataFrame or a path to files, and returns a Report.

    With `on_violation="fail"` it writes all the rows, or raises ContractViolation and writes none. With
    "quarantine" the good rows land and the others are set aside. A `batch_id` that was committed is skipped.
    """

    def __init__(self, spark: SparkSession, target: Target, config: Config) -> None:
        self._spark, self._target, self._lake = spark, target, config
        self._config = config.table(target.rules.contract.name)
        self._contract = target.rules.contract

    @property
    def _rules(self) -> RuleSet:
        return self._target.rules

    @property
    def name(self) -> str:
        return self._contract.name

    @property
    def location(self) -> str:
        """The table's path or catalog name."""
        return str(self._target.location)

    @property
    def schema(self) -> StructType:
        """The contract's columns, as a DataFrame holds them."""
        contract = self._known_rules().contract
        require_types(contract)
        return StructType.fromJson(contract_schema(contract, lengths=False))

    @property
    def rules(self) -> list[str]:
        """The names of its rules."""
        return [rule.name for rule in self._rules.rules]

    def frame(self, rows: Sequence[Mapping[str, object]]) -> DataFrame:
        """Typed rows for a test. The columns that they leave out get values that meet the contract."""
        with self._working("Making rows for") as (work, target):
            return FrameBuilder(Tables(work, target)).build(rows)

    def ddl(self) -> Script:
        """A list of statements: CREATE TABLE, then an ALTER TABLE ... ADD CONSTRAINT for each check."""
        return script(self._known_rules(), self._target.location)

    def explain(self) -> str:
        """Each rule, and who enforces it in the table as it is."""
        return render_rules(self._bound_rules())

    def read(self, consumer: str | None = None) -> DataFrame:
        """The stored rows; none if the table has not been created.

        For a consumer: its columns, at one version. Raises ContractViolation if that breaks the consumer's rules.
        """
        with self._working("Reading") as (work, target):
            if consumer is not None:
                return Consumption(work, target, find_consumer(target, consumer)).frame()
            table = open_table(work, target.location)
            exists = table.pin().layout is not None
        return table.read(self._spark) if exists else self._spark.createDataFrame([], self.schema)

    def plan(self) -> Plan:
        """What `apply` would do, and how the table has drifted. It reads no rows."""
        with self._working("Planning for", migrates=True) as (work, target):
            tables = Tables(work, target)
            version = tables.own.pin()
            plan = plan_of(target.rules if version.layout else self._rules, version)
            parents = tables.list_unregistered_parents(tables.pin_parents()) if version.layout else []
            return replace(plan, notes=[*plan.notes, *(describe_unregistered(self.name, parent) for parent in parents)])

    def apply(self, validate: bool = True, allow_breaking: bool = False) -> Report:
        """Creates the table, or brings it under the contract.

        Raises ContractViolation, and changes nothing, if stored rows break a new rule; with `validate=False` such a
        rule binds incoming rows only. Drops, renames and what locks out older readers need `allow_breaking`.
        """
        require_types(self._known_rules().contract)
        with self._working("Applying the contract of", migrates=True) as (work, target):
            tables = Tables(work, target)
            quarantine = quarantine_of(tables)
            with tables.locked():
                report = Apply(tables, validate, allow_breaking, partial(prepare_waiting_rows, quarantine)).run()
                quarantine.follow()
            return report

    def audit(self, where: str | None = None) -> Report:
        """Checks the stored rows, or those that match, against every rule. It returns even if they are bad."""
        with self._working("Auditing") as (work, target):
            return Journal(work, target, "audit").around(Inspection(work, target, where).report)

    def offenders(self, rule: str, where: str | None = None) -> DataFrame:
        """All the stored rows that break a rule; for a query or a validator, the rows that it returns."""
        with self._working("Auditing") as (work, target):
            return Inspection(work, target, where).offenders(rule)

    @overload
    def validator[Validate: ValidatorFunction](
        self,
        function: Validate,
        *,
        name: str | None = ...,
        severity: Severity = ...,
        scope: Scope = ...,
        tolerance: float | str | None = ...,
    ) -> Validate: ...

    @overload
    def validator[Validate: ValidatorFunction](
        self,
        *,
        name: str | None = ...,
        severity: Severity = ...,
        scope: Scope = ...,
        tolerance: float | str | None = ...,
    ) -> Callable[[Validate], Validate]: ...

    def validator[Validate: ValidatorFunction](
        self,
        function: Validate | None = None,
        *,
        name: str | None = None,
        severity: Severity = "error",
        scope: Scope = "batch",
        tolerance: float | str | None = None,
    ) -> Validate | Callable[[Validate], Validate]:
        """Decorates a function that takes a DataFrame and returns its offending rows. It audits every later write."""

        def register(function: Validate) -> Validate:
            self._target = replace(
                self._target, rules=with_function(self._rules, function, name, severity, scope, tolerance)
            )
            return function

        return register(function) if function else register

    def history(self) -> DataFrame:
        """A row for each write and audit. A commit's metadata names its `run`."""
        with self._working("Reading the history of") as (work, target):
            return History(work, target.location).frame(self._spark)

    def overview(self, runs: int = 100) -> TableOverview:
        """The table's state, its latest runs and what waits in its quarantine."""
        with self._working("Reading the history of") as (work, target):
            return overview(work, target, runs)

    def load(self, data: Data | None = None, mode: str | None = None, **arguments: Any) -> Report:
        """Writes as the configuration says: its source, in its mode. `arguments` go to that mode's method."""
        config, mode = self._config, mode or self._config.mode
        if mode not in MODES:
            raise ContractError(f'mode cannot be "{mode}". Write {" or ".join(MODES)}.')
        if mode == "overwrite" and not {"where", "partitions"} & arguments.keys():
            arguments |= {"where": config.where, "partitions": config.partitions}
        data = self._configured_source() if data is None else data
        report: Report = getattr(self, mode)(Files(data) if isinstance(data, str) else data, **arguments)
        return report

    def _configured_source(self) -> Data:
        return configured_source(self._config, self._target, lambda: self._stored()[1] is not None)

    def check(self, data: Data | None = None, *, references: bool = True, **choices: Unpack[Choices]) -> Report:
        """The report that `append` would give. It writes nothing, and returns even if the data is bad."""
        call, given = Call(self._config, choices), self._configured_source() if data is None else data
        with self._taking("Checking", lambda inputs: inputs.rows(given), call) as (work, target, opened):
            target = target if references else replace(target, rules=target.rules.without_references())
            return Write(work, target, call.append(target.rules)).check(opened)

    def append(
        self, data: Data, on_violation: str | None = None, batch_id: str | None = None, **choices: Unpack[Choices]
    ) -> Report:
        """Adds the rows."""
        call = Call(self._config, choices, on_violation, batch_id)
        return self._write_rows(call.append, data, call)

    def overwrite(
        self,
        data: Data,
        where: str | None = None,
        on_violation: str | None = None,
        batch_id: str | None = None,
        *,
        allow_empty: bool = False,
        partitions: str | None = None,
        **choices: Unpack[Choices],
    ) -> Report:
        """Puts the rows in the place of all stored rows, or of those that match `where`, as each row must.

        With `partitions="dynamic"` it replaces only the partitions in which `data` has rows.
        """
        call = Call(self._config, choices, on_violation, batch_id)
        return self._write_rows(
            lambda rules: Overwrite(rules, call.duplicates, allow_empty, where, partitions=partitions), data, call
        )

    def merge(
        self,
        data: Data,
        sequence_by: str | Sequence[str] | None = None,
        delete_when: str | None = None,
        on_violation: str | None = None,
        batch_id: str | None = None,
        **choices: Unpack[Choices],
    ) -> Report:
        """Updates or inserts by primary key. The highest `sequence_by` wins; rows that match `delete_when` delete."""
        call = Call(self._config, choices, on_violation, batch_id)
        return self._write_rows(lambda rules: call.merge(rules, sequence_by, delete_when), data, call)

    def snapshot(
        self,
        data: Data,
        on_violation: str | None = None,
        batch_id: str | None = None,
        *,
        allow_empty: bool = False,
        **choices: Unpack[Choices],
    ) -> Report:
        """Records what has changed as new versions, as the contract's `snapshot` says."""
        call = Call(self._config, choices, on_violation, batch_id)
        allow_empty = allow_empty or not Snapshot(self._rules).finds_absent_keys
        return self._write_rows(lambda rules: Snapshot(rules, call.duplicates, allow_empty), data, call)

    def delete(
        self, where: Data, on_violation: str | None = None, batch_id: str | None = None, **choices: Unpack[Choices]
    ) -> Report:
        """Removes the rows that match a SQL condition, or whose primary key is in a DataFrame or under a Path.

        Matching rows in quarantine go too.
        """
        call = Call(self._config, choices, on_violation, batch_id)
        if self._contract.is_open and self._known_rules() is self._rules:
            return Report(self.name, "skipped", None, reason="there is no table yet")
        if isinstance(where, str):
            return self._write(
                lambda rules: DeleteWhere(rules, where=where), None, lambda inputs: inputs.nothing, call, call.terms
            )
        return self._write(DeleteKeys, describe(where), lambda inputs: inputs.keys(where), call, call.terms)

    def sink(
        self,
        mode: str | None = None,
        on_violation: str | None = None,
        *,
        json: str | None = None,
        sequence_by: str | Sequence[str] | None = None,
        delete_when: str | None = None,
        stream_id: str | None = None,
        **choices: Unpack[Choices],
    ) -> Callable[[DataFrame, int], None]:
        """A function for `foreachBatch` under which each row lands once, in the mode append or merge.

        `json` names a column that holds each row as a JSON object. `stream_id` stands in for the query's id
        where Spark does not tell it; it must change whenever the checkpoint is reset.
        """
        name = mode or self._config.mode
        if name not in ("append", "merge"):
            raise ContractError(f'A sink\'s mode cannot be "{name}". Write append or merge.')
        if name == "append" and (sequence_by or delete_when):
            raise ContractError('sequence_by and delete_when need mode="merge".')
        call = Call(self._config, choices, on_violation)
        terms, options = replace(call.terms, skip_empty=True), (name, json, sequence_by, delete_when)

        def chosen(rules: RuleSet) -> Mode:
            return call.merge(rules, sequence_by, delete_when) if name == "merge" else call.append(rules)

        def write(frame: DataFrame, number: int) -> None:
            once = replace(
                terms, batch_id=assign_batch_id(self._spark, stream_id, self.location, number, frame, options)
            )
            report = self._write(chosen, "stream", lambda inputs: inputs.messages(frame, json), call, once)
            if report.status == "skipped" and report.reason is None:
                # A stream with state records it only when its batch is read to the end.
                frame.write.format("noop").mode("append").save()

        if not self._contract.is_open:
            chosen(self._rules)  # so that a mistake shows before the stream starts
        return write

    def quarantined(self) -> DataFrame:
        """The rows that wait in quarantine now, with the rules that each broke and where it came from."""
        with self._working("Reading the quarantine of") as (work, target):
            quarantine = quarantine_of(Tables(work, target))
            state = quarantine.state()
            return quarantine.visible(quarantine.rows(state, state.waiting, self._spark))

    def replay(self, fix: Fix | None = None) -> Report:
        """Tries the quarantined rows again, after `fix` has had them. Those that still fail stay."""
        with self._working("Replaying") as (work, target):
            return replay(work, target, fix)

    def discard(self, where: str) -> int:
        """Removes the quarantined rows that match a SQL condition, and returns their number."""
        with self._working("Discarding from") as (work, target):
            return quarantine_of(Tables(work, target)).discard(where)

    def _write_rows(self, mode: Callable[[RuleSet], Mode], data: Data, call: Call) -> Report:
        return self._write(mode, describe(data), lambda inputs: inputs.rows(data), call, call.terms)

    def _write(
        self,
        mode: Callable[[RuleSet], Mode],
        origin: str | None,
        source: Callable[[Inputs], OpenSource],
        call: Call,
        terms: Terms,
    ) -> Report:
        def write() -> Report:
            with self._taking("Writing to", source, call) as (work, target, opened):
                chosen = mode(target.rules)
                journal = Journal(work, target, chosen.name, origin, terms.batch_id.text if terms.batch_id else None)
                return journal.around(lambda: Write(work, target, chosen, terms).run(opened))

        with suppress(ContractSupersededError):
            return write()
        return write()

    @contextmanager
    def _working(
        self, doing: str, source: Callable[[Workspace], OpenSource] | None = None, *, migrates: bool = False
    ) -> Iterator[tuple[Workspace, Target]]:
        """Open a workspace, and resolve the rules against the stored tables. A `source` may decide open types."""
        with ExitStack() as stack:
            stack.enter_context(translated(f"{doing} {self.name}", private=bool(self._contract.pii_columns)))
            work = stack.enter_context(workspace(self._spark))
            target = resolve_target(work, self._target, self._lake, migrates=migrates)
            if target.rules.contract.pii_columns:
                stack.enter_context(work.mute_failures())
                stack.enter_context(mute_query_context_loggers())
                stack.enter_context(translated(f"{doing} {self.name}", private=True))
            yield work, completed(work, target, source(work) if source else None, self._lake)

    @contextmanager
    def _taking(
        self, doing: str, source: Callable[[Inputs], OpenSource], call: Call
    ) -> Iterator[tuple[Workspace, Target, OpenSource]]:
        def open_source(work: Workspace) -> OpenSource:
            return source(Inputs(work, self._config, call.choices.get("options")))

        with self._working(doing, open_source) as (work, target):
            yield work, target, open_source(work)

    def _stored(self) -> tuple[RuleSet, Layout | None]:
        """The rules as the table completes them, and its layout."""
        with self._working("Reading") as (work, target):
            layout = open_table(work, target.location).pin().layout
            return target.rules if layout else self._rules, layout

    def _known_rules(self) -> RuleSet:
        return self._stored()[0] if self._contract.is_open else self._rules

    def _bound_rules(self) -> RuleSet:
        with self._working("Reading") as (work, target):
            tables = Tables(work, target)
            if (layout := tables.own.pin().layout) is None:
                return self._rules
            rules, parents = as_bound(target.rules, layout), tables.list_unregistered_parents(tables.pin_parents())
        notes = {
            rule.name: describe_unregistered(self.name, rule.parent)
            for rule in rules.references
            if rule.parent in parents
        }
        return replace(rules, rules=tuple(replace(rule, note=notes.get(rule.name, rule.note)) for rule in rules.rules))

    def __repr__(self) -> str:
        return f"<Table {self.name} at {self.location}>"

    def _repr_html_(self) -> str:
        return table_html(self._bound_rules(), self.location)
