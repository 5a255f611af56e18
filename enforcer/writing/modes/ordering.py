"""Decide a merge's changes so that each key ends as if its changes had been applied in sequence order.

Each column of a key is a last-writer-wins register, and a delete resets the registers that are older than it. That is
commutative and idempotent, so the result does not depend on how the changes are batched, ordered or repeated.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.contract.paths import Path
from enforcer.contract.types import EXACT_BITS, INTEGER_BITS, DataType
from enforcer.rules.clock import EPOCH
from enforcer.rules.quoting import accessor, all_of, any_of, cast_type, identifier, literal
from enforcer.storage.commands import ACTION
from enforcer.storage.rows import hinted
from enforcer.writing.modes.base import hash_values
from enforcer.writing.modes.by_key import MATCHES, OLD, SAME_KEY_COUNT, ByKey
from enforcer.writing.sequences import ENTRY_COLUMNS, SequenceStore

IS_CONFLICTING = "_enforcer_is_conflicting"  # the key's previous change has the same sequence and another effect
_SEQUENCE, _PREVIOUS, _ENTRY = "_enforcer_sequence", "_enforcer_previous_sequence", "_enforcer_sequence_entry"
_IS_DELETE, _IS_NEWEST = "_enforcer_is_delete", "_enforcer_is_newest"
_BATCH_DELETE, _LATEST_DELETE = "_enforcer_batch_delete", "_enforcer_latest_delete"
_HAS_ROW = f"coalesce({MATCHES} > 0, false)"
_WAS_DELETED = f"coalesce({_ENTRY}.is_deleted, false)"
_TEXT_WIDTH = 64


@dataclass(frozen=True)
class SequenceKey:
    """The `sequence_by` columns as one struct that Spark orders."""

    columns: Sequence[tuple[str, DataType]]
    stored_names: Collection[str]  # of those that the contract declares

    def build_value(self) -> str:
        """Return SQL for a row's sequence, which is NULL if one of its columns is."""
        is_complete = all_of(f"{identifier(name)} IS NOT NULL" for name, _ in self.columns)
        parts = [_build_orderable(identifier(name), type_) for name, type_ in self.columns]
        return f"CASE WHEN {is_complete} THEN {_build_struct(parts)} END"

    def encode(self, sequence: str) -> str:
        texts = ", ".join(f"CAST({sequence}.part{index} AS STRING)" for index in range(len(self.columns)))
        return f"CASE WHEN {sequence} IS NOT NULL THEN array({texts}) ELSE array() END"

    def decode(self, texts: str) -> str:
        names = ", ".join(name for name, _ in self.columns)
        failure = f"raise_error({literal(f'sequence_by {names} had another type in an earlier merge.')})"
        parts = []
        for index, (_, type_) in enumerate(self.columns):
            text, orderable_type = f"get({texts}, {index})", _get_orderable_type(type_)
            is_text = type_.family == "text"
            parts.append(_pad_number(text) if is_text else f"coalesce(TRY_CAST({text} AS {orderable_type}), {failure})")
        return f"CASE WHEN size({texts}) > 0 THEN {_build_struct(parts)} END"

    def build_key_hash(self, key: Sequence[Path]) -> str:
        """Return SQL for an entry's `key_hash`. Changes under other `sequence_by` columns have another order."""
        # A stored column is told by its type family, which a rename leaves as it is.
        names = literal(
            ",".join(f"({type_.family})" if name in self.stored_names else name.lower() for name, type_ in self.columns)
        )
        values = {f"key{index}": accessor(path) for index, path in enumerate(key)}
        return f"left({hash_values({'sequence_by': names, **values})}, 32)"


def _build_struct(parts: Sequence[str]) -> str:
    return f"named_struct({', '.join(f"'part{index}', {sql}" for index, sql in enumerate(parts))})"


def _get_orderable_type(type_: DataType) -> str:
    if type_.family in ("text", "binary"):
        return "STRING"
    if type_.name in EXACT_BITS:
        return "DOUBLE"
    return cast_type(type_) if type_.name == "decimal" else "BIGINT"


def _build_orderable(value: str, type_: DataType) -> str:
    """Return `value` in a type whose text reads back the same in any session."""
    if type_.family == "text":
        return _pad_number(value)
    if type_.family == "binary":
        return f"hex({value})"
    if type_.family == "timestamp":
        return f"unix_micros({value})"
    if type_.family in ("date", "timestamp_ntz"):
        return f"timestampdiff(MICROSECOND, {EPOCH}, CAST({value} AS TIMESTAMP_NTZ))"
    assert type_.name in (*INTEGER_BITS, *EXACT_BITS, "decimal", "boolean")
    return f"CAST({value} AS {_get_orderable_type(type_)})"


def _pad_number(text: str) -> str:
    """Left-pad a number in any base, so that "10" sorts after "9". Other text, such as a timestamp, sorts as it is."""
    is_number = f"{text} RLIKE " + literal(rf"^[0-9A-Za-z]{{1,{_TEXT_WIDTH}}}(?:\.[0-9]+)?\z")
    padding = f"repeat('0', {_TEXT_WIDTH} - length(substring_index({text}, '.', 1)))"
    is_postgres_lsn = f"{text} RLIKE " + literal(r"^[0-9A-F]{1,8}/[0-9A-F]{1,8}\z")
    halves = ", '/', ".join(f"lpad(substring_index({text}, '/', {side}), 8, '0')" for side in (1, -1))
    padded = f"WHEN {is_number} THEN concat({padding}, {text}) WHEN {is_postgres_lsn} THEN concat({halves})"
    return f"CASE {padded} ELSE {text} END"


@dataclass(frozen=True)
class Register:
    """A column whose final value may come from another change than the key's newest."""

    name: str
    is_absent: str  # SQL for whether a change does not mention it
    default: str  # SQL for its value while no change has set it
    is_tracked: bool  # whether any change can mention it, so that its sequence is worth keeping
    previous_name: str | None = None


@dataclass(frozen=True)
class ChangeOrder:
    keyed: ByKey
    store: SequenceStore
    sequence_key: SequenceKey
    is_sequence_stored: bool
    is_delete: str  # SQL on a change
    registers: Sequence[Register]
    compared_columns: Sequence[str]  # which tell a repeated change from a conflicting one

    @cached_property
    def _window(self) -> str:
        return f"OVER ({self.keyed.window})"

    def decide(self, changes: DataFrame) -> DataFrame:
        """Return `changes` with ACTION, SAME_KEY_COUNT and IS_CONFLICTING. Each key's newest has its final values."""
        frame = self._join_previous_state(changes)
        frame = _add_columns(
            frame,
            {
                _IS_NEWEST: f"{_SEQUENCE} <=> max({_SEQUENCE}) {self._window}",
                SAME_KEY_COUNT: f"count(1) OVER ({self.keyed.window} ORDER BY {_SEQUENCE} RANGE CURRENT ROW)",
                _BATCH_DELETE: f"max(CASE WHEN {_IS_DELETE} THEN {_SEQUENCE} END) {self._window}",
                IS_CONFLICTING: self._build_conflict_condition(),
            },
        )
        previous_delete = self.sequence_key.decode(f"{_ENTRY}.delete_sequence")
        frame = _add_columns(frame, {_LATEST_DELETE: f"greatest({_BATCH_DELETE}, {previous_delete})"})
        frame = self._resolve_registers(frame)
        indexes = range(len(self.registers))
        changes_row = any_of(f"_enforcer_is_set{index} OR _enforcer_is_reset{index}" for index in indexes)
        sets_column = any_of(
            f"_enforcer_is_set{index} AND _enforcer_batch_sequence{index} = {_SEQUENCE}" for index in indexes
        )
        action = (
            # A tie that decides a column is marked as a write, so that it violates the primary key.
            f"CASE WHEN NOT {_IS_NEWEST} "
            f"THEN CASE WHEN {SAME_KEY_COUNT} > 1 AND ({sets_column}) THEN 'write' ELSE 'skip' END "
            f"WHEN {IS_CONFLICTING} OR NOT coalesce({_PREVIOUS} >= {_SEQUENCE}, false) "
            f"THEN CASE WHEN {_IS_DELETE} THEN 'delete' ELSE 'write' END "
            f"WHEN {_HAS_ROW} AND NOT {_WAS_DELETED} AND ({changes_row}) THEN 'write' ELSE 'skip' END"
        )
        values = {
            register.name: self._build_final_value(index, register) for index, register in enumerate(self.registers)
        }
        frame = _add_columns(frame, {ACTION: action})
        frame = _add_columns(frame, {"_enforcer_column_sequences": self._build_column_sequences()})
        helpers = ("batch_sequence", "batch_value", "stored_sequence", "is_set", "is_reset")
        return _add_columns(frame, values).drop(*(f"_enforcer_{name}{index}" for name in helpers for index in indexes))

    def _join_previous_state(self, changes: DataFrame) -> DataFrame:
        """Add the stored row and the entry of each change's key, and the sequence of its latest committed change."""
        sequence_key, keyed = self.sequence_key, self.keyed
        stored_values = {f"column{index}": identifier(register.name) for index, register in enumerate(self.registers)}
        stored_values["row_hash"] = hash_values({name: identifier(name) for name in self.compared_columns})
        if self.is_sequence_stored:
            stored_values["sequence"] = sequence_key.build_value()
        key_hash = sequence_key.build_key_hash(keyed.key)
        frame = _add_columns(changes, {_SEQUENCE: sequence_key.build_value(), _IS_DELETE: self.is_delete})
        frame = keyed.beside_stored(frame, stored_values)
        entries = self.store.find_entries(changes.selectExpr(f"{key_hash} AS key_hash"), keyed.pool.count)
        if entries is None:
            shape = ",".join(f"{name}:{type_}" for name, type_ in ENTRY_COLUMNS.items())
            frame = _add_columns(frame, {_ENTRY: f"CAST(NULL AS STRUCT<{shape}>)"})
        else:
            entries = entries.selectExpr(f"struct(*) AS {_ENTRY}")
            frame = frame.join(hinted(entries, keyed.pool.count), expr(f"{key_hash} = {_ENTRY}.key_hash"), "left")
        # A write without a sequence may have replaced or removed the row that an entry describes.
        entry_sequence = sequence_key.decode(f"{_ENTRY}.sequence")
        describes_row = (
            f"NOT {_ENTRY}.is_deleted AND {entry_sequence} = {OLD}.sequence" if self.is_sequence_stored else "true"
        )
        is_current = f"CASE WHEN {_HAS_ROW} THEN {describes_row} ELSE {_ENTRY}.is_deleted END"
        frame = _add_columns(frame, {_ENTRY: f"CASE WHEN {is_current} THEN {_ENTRY} END"})
        previous = f"coalesce({OLD}.sequence, {entry_sequence})" if self.is_sequence_stored else entry_sequence
        return _add_columns(frame, {_PREVIOUS: previous})

    def _build_conflict_condition(self) -> str:
        values = {name: identifier(name) for name in self.compared_columns}
        for index, register in enumerate(self.registers):
            if register.name in values:
                values[register.name] = (
                    f"CASE WHEN {register.is_absent} THEN {OLD}.column{index} ELSE {values[register.name]} END"
                )
        differs = f"{_IS_DELETE} <> {_WAS_DELETED} OR (NOT {_IS_DELETE} AND {OLD}.row_hash <> {hash_values(values)})"
        return f"CASE WHEN {_PREVIOUS} = {_SEQUENCE} THEN coalesce({differs}, false) ELSE false END"

    def _resolve_registers(self, frame: DataFrame) -> DataFrame:
        """Add, for each register, whether the batch sets it and whether a delete in the batch resets it."""
        sequences, outcomes = {}, {}
        for index, register in enumerate(self.registers):
            in_batch, stored = f"_enforcer_batch_sequence{index}", f"_enforcer_stored_sequence{index}"
            mention = f"CASE WHEN NOT ({_IS_DELETE} OR {register.is_absent}) THEN {_SEQUENCE} END"
            names = [literal(name.lower()) for name in (register.name, register.previous_name) if name]
            texts = f"coalesce({', '.join(f'try_element_at({_ENTRY}.column_sequences, {name})' for name in names)})"
            sequences[in_batch] = f"max({mention}) {self._window}"
            sequences[f"_enforcer_batch_value{index}"] = (
                f"max_by({identifier(register.name)}, {mention}) {self._window}"
            )
            sequences[stored] = f"CASE WHEN {texts} IS NULL THEN {_PREVIOUS} ELSE {self.sequence_key.decode(texts)} END"
            is_outdated = f"coalesce(greatest({stored}, {_LATEST_DELETE}) >= {in_batch}, false)"
            outcomes[f"_enforcer_is_set{index}"] = f"{in_batch} IS NOT NULL AND NOT {is_outdated}"
            previous_delete = self.sequence_key.decode(f"{_ENTRY}.delete_sequence")
            is_newer = f"coalesce(greatest({stored}, {previous_delete}) >= {_BATCH_DELETE}, false)"
            outcomes[f"_enforcer_is_reset{index}"] = f"{_BATCH_DELETE} IS NOT NULL AND NOT {is_newer}"
        return _add_columns(_add_columns(frame, sequences), outcomes)

    def _build_final_value(self, index: int, register: Register) -> str:
        own = identifier(register.name)
        stored = f"CASE WHEN {_HAS_ROW} THEN {OLD}.column{index} ELSE {register.default} END"
        return (
            f"CASE WHEN {ACTION} = 'delete' THEN {own} "
            f"WHEN NOT {_IS_NEWEST} THEN CASE WHEN {register.is_absent} THEN {stored} ELSE {own} END "
            f"WHEN _enforcer_is_set{index} THEN _enforcer_batch_value{index} "
            f"WHEN _enforcer_is_reset{index} THEN {register.default} ELSE {stored} END"
        )

    def _build_column_sequences(self) -> str:
        """Return SQL for the sequences of the registers that the key's latest change did not set."""
        pairs = []
        for index, register in enumerate(self.registers):
            sequence = (
                f"(CASE WHEN _enforcer_is_set{index} THEN _enforcer_batch_sequence{index} "
                f"WHEN {_HAS_ROW} AND NOT _enforcer_is_reset{index} THEN _enforcer_stored_sequence{index} END)"
            )
            is_older = f"{ACTION} = 'write' AND NOT {sequence} <=> greatest({_PREVIOUS}, {_SEQUENCE})"
            pair = f"struct({literal(register.name.lower())} AS name, {self.sequence_key.encode(sequence)} AS texts)"
            if register.is_tracked:
                pairs.append(f"CASE WHEN {is_older} THEN {pair} END")
        if not pairs:
            return f"CAST(map() AS {ENTRY_COLUMNS['column_sequences']})"
        return f"map_from_entries(array_compact(array({', '.join(pairs)})))"

    def select_entries(self, decided: DataFrame) -> DataFrame:
        """Return the entries for the decided changes whose order the table's rows will not tell."""
        is_needed = "true"
        if self.is_sequence_stored:
            is_needed = f"{ACTION} = 'delete' OR size(_enforcer_column_sequences) > 0 OR {_PREVIOUS} >= {_SEQUENCE}"
        encode = self.sequence_key.encode
        return decided.where(f"{ACTION} <> 'skip' AND ({is_needed})").selectExpr(
            f"{self.sequence_key.build_key_hash(self.keyed.key)} AS key_hash",
            f"{encode(f'greatest({_PREVIOUS}, {_SEQUENCE})')} AS sequence",
            f"{ACTION} = 'delete' AS is_deleted",
            f"{encode(_LATEST_DELETE)} AS delete_sequence",
            "_enforcer_column_sequences AS column_sequences",
        )


def _add_columns(frame: DataFrame, sql_by_name: Mapping[str, str]) -> DataFrame:
    return frame.withColumns({name: expr(sql) for name, sql in sql_by_name.items()}) if sql_by_name else frame
