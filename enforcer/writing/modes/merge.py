"""Merge: each row takes the place of the stored row with its primary key, or deletes it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.auditor import Outcome
from enforcer.contract.model import Field
from enforcer.contract.types import BIGINT, DataType, Scalar, Struct, parse_type
from enforcer.errors import ContractError, suggest
from enforcer.rules.model import RowRule
from enforcer.rules.naming import slug
from enforcer.rules.parsing import names_in
from enforcer.rules.quoting import any_of, cast_type, identifier
from enforcer.sources.batch import Batch
from enforcer.sources.source import ABSENT, Source
from enforcer.storage.commands import ACTION, Merging
from enforcer.storage.rows import Rows
from enforcer.storage.schemas import row_from_json
from enforcer.storage.version import NEW_ROW, Layout, Version
from enforcer.storage.workspace import Workspace
from enforcer.writing.modes.base import Mode, Plan, fingerprint, with_count
from enforcer.writing.modes.by_key import MATCHES, OLD, SAME_KEY_COUNT, ByKey
from enforcer.writing.modes.filters import compile_filter
from enforcer.writing.modes.ordering import IS_CONFLICTING, ChangeOrder, Register, SequenceKey
from enforcer.writing.sequences import SequenceStore


@dataclass(frozen=True)
class Merge(Mode):
    sequence_by: str | Sequence[str] | None = None
    delete_when: str | None = None
    control_types: Mapping[str, str] = field(default_factory=dict)

    name = "merge"
    replaces_by_key = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_key()
        contract = self.rules.contract
        if contract.snapshot and self.name == "merge":
            raise ContractError(f"{contract.name} keeps history, so it is written with snapshot and not with merge.")
        if not isinstance(self.sequence_by, str | list | tuple | None) or not all(
            isinstance(name, str) for name in self._sequence_names
        ):
            raise ContractError("sequence_by takes the name of a column, or a list of names.")
        if not self.control_names:
            self._validate()

    @property
    def _sequence_names(self) -> Sequence[str]:
        return [self.sequence_by] if self.sequence_by and isinstance(self.sequence_by, str) else self.sequence_by or ()

    @cached_property
    def control_names(self) -> Sequence[str]:
        try:
            named = [
                *self._sequence_names,
                *(names_in(self.delete_when) if self.delete_when is not None else ()),
            ]
        except (ValueError, TypeError) as error:
            raise ContractError(f"delete_when cannot be used: {error}") from None
        return list({name.lower(): name for name in named if not self.rules.contract.row_type.find(name)}.values())

    def for_source(self, source: Source) -> Mode:
        row, types = row_from_json(source.frame.schema.jsonValue()), {}
        for name in self.control_names:
            if (found := row.find(name)) is None:
                known = [
                    column
                    for column, _ in (*self.rules.contract.row_type.fields, *row.fields)
                    if column not in source.helpers
                ]
                raise ContractError(f'Neither the contract nor the input has a column "{name}".{suggest(name, known)}')
            # As text, 10 would come before 9.
            is_sequence = name in self._sequence_names and found[0] in source.text_columns
            types[name] = self.control_types.get(name) or str(BIGINT if is_sequence else found[1])
        mode = replace(self, control_types=types)
        mode._validate()
        return mode

    def _validate(self) -> None:
        for name, type_ in self._sequence_columns:
            if not isinstance(type_, Scalar) or type_.family == "variant":
                raise ContractError(f'sequence_by takes a column of a simple type, and not "{name}".')
            if name in self.rules.contract.pii_columns:
                raise ContractError(f'sequence_by cannot be the pii column "{name}": a sequence outlives its row.')
        _ = self._deletes

    @property
    def controls(self) -> Sequence[Field]:
        return [Field((name,), parse_type(type_)) for name, type_ in self.control_types.items()]

    @cached_property
    def _row(self) -> Struct:
        return Struct((*self.rules.contract.row_type.fields, *((each.column, each.type) for each in self.controls)))

    @property
    def _sequence_columns(self) -> list[tuple[str, DataType]]:
        return [column for name in self._sequence_names if (column := self._row.find(name))]

    @property
    def sequence_key(self) -> SequenceKey | None:
        return (
            SequenceKey(self._sequence_columns, dict(self.rules.contract.row_type.fields)) if self.sequence_by else None
        )

    @property
    def is_ordered(self) -> bool:
        return bool(self.sequence_by) and all(map(self.rules.contract.row_type.find, self._sequence_names))

    @cached_property
    def _deletes(self) -> tuple[str, tuple[str, ...]]:
        if self.delete_when is None:
            return "false", ()
        row_filter = compile_filter(self.delete_when, "delete_when", self._row, self.rules.contract.timezone)
        return f"coalesce({row_filter.sql}, false)", row_filter.columns

    @property
    def _needed_to_delete(self) -> set[str]:
        return {*self.rules.contract.key_columns, *dict(self._sequence_columns), *self._deletes[1]}

    @property
    def optional(self) -> Collection[str]:
        names = {column.column for column in self.rules.contract.columns}
        return names - self._needed_to_delete if self.delete_when is not None else ()

    def _carried(self, batch: Batch) -> dict[str, str]:
        """The columns that may keep their stored value, and SQL for whether they do."""
        required = {str(path[0]) for path in self.rules.contract.required if len(path) == 1} - batch.defaulted
        return {name: lacks for name in batch.columns if name not in required and (lacks := batch.lacks(name))}

    def row_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        carried = self._carried(batch)
        later = {rule.name for rule in rules if carried.keys() & set(rule.columns)}
        # A change that mentions all of a rule's columns is validated alone, as a later change may hide its values.
        absences = {name: sql for name, sql in carried.items() if name in batch.supplied}
        complete = [
            replace(
                rule, predicate=any_of([*(absences[name] for name in rule.columns if name in absences), rule.predicate])
            )
            for rule in rules
            if self.sequence_by
            and rule.name in later
            and batch.supplied.issuperset(rule.columns)
            and rule.severity == "error"
            and not rule.tolerance
        ]
        rules = [*(rule for rule in rules if rule.name not in later), *complete, *self._build_sequence_rules()]
        return [
            rule
            if self.delete_when is None or (set(rule.columns) <= self._needed_to_delete and rule.kind != "check")
            else replace(rule, predicate=any_of([self._deletes[0], rule.predicate]))
            for rule in super().row_rules(batch, rules)
        ]

    def later_rules(self, batch: Batch, rules: Sequence[RowRule]) -> list[RowRule]:
        carried = self._carried(batch)
        # Even a complete change may be late, and then set only some of a rule's columns.
        may_be_late = bool(self.sequence_by)
        return [
            rule
            for rule in rules
            if carried.keys() & set(rule.columns)
            or (may_be_late and len(rule.columns) > 1 and rule.severity == "error" and not rule.tolerance)
        ]

    def _build_sequence_rules(self) -> Iterator[RowRule]:
        for name, type_ in self._sequence_columns:
            column, is_text = identifier(name), type_.family == "text"
            if is_text or (name,) not in self.rules.contract.required:
                yield RowRule(
                    name=f"{slug(name)}_sequence",
                    kind="not_null",
                    columns=(name,),
                    meaning=f"{name} orders the changes, so it is not NULL"
                    + (" or a negative number as text" if is_text else ""),
                    predicate=f"coalesce({column} NOT RLIKE '^-[0-9]', false)" if is_text else f"{column} IS NOT NULL",
                )

    def sameness(self, batch: Batch) -> str | None:
        if not self.sequence_by and self.duplicates == "refuse":
            return None
        enough = {*self.rules.contract.key_columns, *dict(self._sequence_columns)}
        whole = fingerprint({*batch.columns, *enough, *([ABSENT] if batch.source.partial else [])})
        return f"CASE WHEN {self._deletes[0]} THEN concat('delete', {fingerprint(enough)}) ELSE {whole} END"

    def plan(self, work: Workspace, batch: Batch, pool: Rows, stored: Version) -> Plan:
        keyed, layout, carried = ByKey(work, self.rules, pool, stored), stored.layout, self._carried(batch)
        order = self._build_order(keyed, batch, self.sequence_key) if self.sequence_key else None
        frame = order.decide(pool.frame) if order else self._decide_unordered(keyed, carried)
        derived = [register.name for register in order.registers] if order else list(carried)
        if derived and layout:
            frame = _recompute_generated_columns(
                frame, [name for name in batch.columns if name not in batch.supplied], layout
            )
        decided, counts = keyed.settle(frame)
        changes = decided.frame.where(f"{ACTION} <> 'skip'")
        # The batch's bounds do not hold for values that came from stored rows.
        spans = {name: span for name, span in pool.spans.items() if name not in map(str.lower, (*derived, *carried))}
        incoming = replace(with_count(pool, changes.where(f"{ACTION} = 'write'"), counts.get("write", 0)), spans=spans)
        outcome = Outcome(
            incoming,
            kept=lambda spans: keyed.among(changes, spans, "left_anti"),
            removed=lambda spans: keyed.among(changes, spans, "left_semi"),
            settled_key=keyed.key,
            offered=decided.frame.where(f"NOT {self._deletes[0]}"),
        )
        update = {
            name: f"{NEW_ROW}.{identifier(name)}" for name in batch.columns if not (layout and layout.is_identity(name))
        }
        changed = with_count(
            pool, changes.selectExpr(*map(identifier, batch.columns), ACTION), pool.count - counts.get("skip", 0)
        )
        has_entries = bool(derived) or not self.is_ordered or "delete" in counts
        return Plan(
            outcome,
            merging=Merging(changed, keyed.on, update, incoming.count, keyed.spans),
            decided=decided,
            rules=[keyed.unique_rule(IS_CONFLICTING if order else "false")],
            counts={"rows_superseded": counts.get("skip", 0), "rows_deleted": counts.get("delete", 0)},
            sequences=order.store if order else None,
            sequence_entries=order.select_entries(decided.frame) if order and has_entries else None,
        )

    def _build_order(self, keyed: ByKey, batch: Batch, sequence_key: SequenceKey) -> ChangeOrder:
        contract, layout, store = self.rules.contract, keyed.stored.layout, SequenceStore(keyed.stored)
        columns = [
            name for name in batch.columns if not (layout and layout.can_fill(name) and name not in batch.supplied)
        ]
        carried = self._carried(batch)
        # A late change may set a column that the stored row's change did not. The other values then stay as stored.
        may_be_partial = any(segment.has_partial_changes for segment in store.segments)
        types = {name.lower(): type_ for name, type_ in (layout or contract).row_type.fields}
        previous_names = {column.column: column.renamed_from for column in contract.columns}
        registers = [
            Register(
                name,
                carried.get(name, "false"),
                f"CAST(({(layout and layout.default_of(name)) or 'NULL'}) AS {cast_type(types[name.lower()])})",
                is_tracked=contract.row_type.find(name) is not None,
                previous_name=previous_names.get(name),
            )
            for name in columns
            if name in carried or (may_be_partial and name not in contract.key_columns)
        ]
        compared = [name for name in columns if contract.row_type.find(name)]
        return ChangeOrder(keyed, store, sequence_key, self.is_ordered, self._deletes[0], registers, compared)

    def _decide_unordered(self, keyed: ByKey, carried: Mapping[str, str]) -> DataFrame:
        values = {f"column{index}": identifier(name) for index, name in enumerate(carried)}
        frame = keyed.beside_stored(
            keyed.pool.frame.selectExpr("*", f"count(1) OVER ({keyed.window}) AS {SAME_KEY_COUNT}"), values
        )
        frame = frame.selectExpr("*", f"CASE WHEN {self._deletes[0]} THEN 'delete' ELSE 'write' END AS {ACTION}")
        stored_values = {
            name: expr(f"CASE WHEN {MATCHES} > 0 AND {lacks} THEN {OLD}.column{index} ELSE {identifier(name)} END")
            for index, (name, lacks) in enumerate(carried.items())
        }
        return frame.withColumns(stored_values) if stored_values else frame

    def spec(self) -> dict[str, Any]:
        names = list(self._sequence_names)
        sequence_by = names[0] if len(names) == 1 else names or None
        given = {"sequence_by": sequence_by, "delete_when": self.delete_when, "control_types": self.control_types}
        return super().spec() | given


def _recompute_generated_columns(frame: DataFrame, columns: Sequence[str], layout: Layout) -> DataFrame:
    types = {name.lower(): type_ for name, type_ in layout.row_type.fields}
    for name in columns:
        if expression := layout.generated_as(name):
            frame = frame.withColumn(name, expr(f"CAST(({expression}) AS {cast_type(types[name.lower()])})"))
    return frame
