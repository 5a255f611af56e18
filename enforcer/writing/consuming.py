"""Reads a table for one consumer: its columns, at a version that meets its rules."""

from dataclasses import replace

from pyspark.sql import DataFrame

from enforcer.audit.auditor import Outcome, no_rows
from enforcer.contract.consumers import Consumer
from enforcer.contract.types import VOID
from enforcer.errors import ContractError, ContractViolation, suggest
from enforcer.evolution.consumers import consumer_rules
from enforcer.rules.quoting import identifier
from enforcer.sources.conversion import Converter
from enforcer.storage.rows import Rows
from enforcer.storage.schemas import row_from_json
from enforcer.storage.workspace import Workspace
from enforcer.writing.inspection import Inspection
from enforcer.writing.target import Target


def find_consumer(target: Target, name: str) -> Consumer:
    table = target.rules.contract.name
    consumers = {each.name.lower(): each for each in target.contracts.consumers if each.reads.lower() == table.lower()}
    if name.lower() not in consumers:
        raise ContractError(f'{table} has no consumer "{name}".{suggest(name, [c.name for c in consumers.values()])}')
    return consumers[name.lower()]


class Consumption(Inspection):
    def __init__(self, work: Workspace, target: Target, consumer: Consumer) -> None:
        self.consumer, self.producer = consumer, target.rules.contract
        rules = consumer_rules(consumer, self.producer, target.contracts.known)
        super().__init__(work, replace(target, rules=rules), None)
        self.gaps = {}  # `_as_asked` converts, or refuses

    def _as_asked(self, frame: DataFrame) -> DataFrame:
        stored = row_from_json(frame.schema.jsonValue())
        converter, columns = Converter(replace(self.contract, extra_columns="drop"), "widen"), []
        for name, type_ in self.contract.row_type.fields:
            if (found := stored.find(name)) is None:
                converter.mismatches.append(f'the table has no column "{name}"')
            converted = converter.convert(identifier(name), found[1] if found else VOID, type_, (name,))
            columns.append(f"{converted.sql} AS {identifier(name)}")
        if converter.mismatches:
            raise ContractError(
                f"{self.consumer.name} cannot read {self.producer.name}: {'; '.join(converter.mismatches)}. "
                f"Run `enforcer plan {self.producer.name}`."
            )
        return frame.selectExpr(*columns)

    def _outcome(self) -> Outcome:
        if (rows := self.view.table.rows()) is None:
            return super()._outcome()
        return Outcome(Rows(self._as_asked(rows.frame), rows.frame.count(), rows.per_task), no_rows)

    def frame(self) -> DataFrame:
        """In the caller's session. Raises ContractViolation."""
        version = self.view.table
        if version.layout is None:
            return self.work.hand_over(self._outcome().incoming.frame)
        frame = self._as_asked(version.table.read(self.work.caller, version.number))
        if self.rules.rules and not (report := self.report()).ok:
            raise ContractViolation(replace(report, table=f"{report.table}, as {self.consumer.name} reads it"))
        return frame
