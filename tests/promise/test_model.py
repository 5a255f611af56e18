"""Generated histories of writes, replays and restores leave the rows that an in-memory model predicts."""

import json
from dataclasses import dataclass, field, replace
from itertools import count

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pyspark.sql.functions import abs as absolute_value

from enforcer import ContractViolation, Enforcer
from tests.support import sql_name

CONTRACT = """
name: t
columns: {id: int, quantity: {type: int, required: true, min: 0}, note: string, tag: string%s}
primary_key: [id]
"""
OPTIONAL_COLUMNS = ("note", "tag")
# Sequenced merges own the low keys. The other writes have no sequence, and use keys that no merge does.
MERGED_KEYS, APPENDED_KEYS, OVERWRITTEN_KEYS = range(3), range(10, 14), range(20, 23)
OVERWRITTEN_REGION = "id >= 20"
QUANTITIES = st.sampled_from([1, 2, 3, -4])
POLICIES = st.sampled_from(["quarantine", "quarantine", "fail"])
BATCH_IDS = st.sampled_from([None, None, "a", "b"])


@dataclass(frozen=True)
class Row:
    mode: str
    id: int
    quantity: int | None  # None deletes the key
    optional_values: tuple = ()  # the (column, value) pairs that it mentions
    lsn: int | None = None

    @property
    def is_valid(self):
        return self.quantity is None or self.quantity >= 0

    def to_record(self):
        record = {"id": self.id, **dict(self.optional_values)}
        if self.quantity is not None:
            record["quantity"] = self.quantity
        if self.mode == "merge":
            record |= {"lsn": self.lsn, "op": "D" if self.quantity is None else "U"}
        return record


@dataclass(frozen=True)
class Model:
    changes: frozenset = frozenset()  # every valid change that a committed merge has read
    rows: dict = field(default_factory=dict)  # from the other writes, by key
    pending: tuple = ()
    batch_ids: frozenset = frozenset()

    def list_expected_rows(self):
        """Apply the changes one by one, in sequence order."""
        rows = {key: {"quantity": row.quantity, **dict(row.optional_values)} for key, row in self.rows.items()}
        for change in sorted(self.changes, key=lambda change: change.lsn):
            if change.quantity is None:
                rows.pop(change.id, None)
            else:
                rows[change.id] = rows.get(change.id, {}) | {
                    "quantity": change.quantity,
                    **dict(change.optional_values),
                }
        return sorted((key, row["quantity"], row.get("note"), row.get("tag")) for key, row in rows.items())

    def insert(self, rows):
        """Return the model after an insert of `rows`, and the rows that violate a rule."""
        valid = [row for row in rows if row.is_valid]
        keys = [row.id for row in valid]
        inserted = {row.id: row for row in valid if keys.count(row.id) == 1 and row.id not in self.rows}
        return replace(self, rows=self.rows | inserted), [row for row in rows if inserted.get(row.id) is not row]


@st.composite
def draw_change_feed(draw):
    """The changes that happened at the source. Merges deliver them in any order, and any number of times."""
    changes = []
    for lsn in range(5, 17):
        quantity = draw(st.none() | QUANTITIES | QUANTITIES)
        mentioned = draw(st.lists(st.sampled_from(OPTIONAL_COLUMNS), unique=True)) if quantity is not None else []
        optional_values = tuple(
            (name, draw(st.sampled_from([f"{name}{lsn}", f"{name}{lsn}", None]))) for name in mentioned
        )
        changes.append(Row("merge", draw(st.sampled_from(MERGED_KEYS)), quantity, optional_values, lsn))
    return changes


def draw_rows(mode, keys):
    return st.lists(st.builds(Row, st.just(mode), st.sampled_from(keys), QUANTITIES), min_size=1, max_size=3)


def create_machine(spark, directories, stores_sequence):
    class TableMachine(RuleBasedStateMachine):
        @initialize(feed=draw_change_feed())
        def create_table(self, feed):
            self.directory, self.file_numbers = directories.mktemp("model"), count()
            contract = CONTRACT % (", lsn: bigint" if stores_sequence else "")
            self.table = Enforcer(spark, contract, self.directory, history=False).table("t")
            self.feed, self.model = feed, Model()
            self.models_by_version = {self.table.apply().version: self.model}

        def write(self, method, rows, policy, batch_id, model, invalid_rows, **arguments):
            """Run one write, and check its report against `model`, the state after it without its `invalid_rows`."""
            path = self.directory / f"input{next(self.file_numbers)}.jsonl"
            path.write_text("".join(json.dumps(row.to_record()) + "\n" for row in rows))
            try:
                report = getattr(self.table, method)(path, on_violation=policy, batch_id=batch_id, **arguments)
            except ContractViolation as refusal:
                report = refusal.report
            if batch_id in self.model.batch_ids:
                assert report.status == "skipped"
            elif invalid_rows and (policy == "fail" or (method == "overwrite" and len(invalid_rows) == len(rows))):
                assert report.status == "refused"
            else:
                replaced_count = report.rows_deleted if method == "overwrite" else 0
                assert (report.status, report.rows_read, report.rows_quarantined) == (
                    "committed",
                    len(rows),
                    len(invalid_rows),
                )
                assert len(rows) + replaced_count == count_accounted_rows(report)
                assert report.rows_discarded == len(self.model.pending) - len(model.pending)
                batch_ids = model.batch_ids | ({batch_id} - {None})
                self.commit(
                    report.version, replace(model, pending=(*model.pending, *invalid_rows), batch_ids=batch_ids)
                )

        def commit(self, version, model):
            self.model = self.models_by_version[version] = model

        @rule(indexes=st.lists(st.integers(0, 11), min_size=1, max_size=5), policy=POLICIES, batch_id=BATCH_IDS)
        def merge(self, indexes, policy, batch_id):
            rows = [self.feed[index] for index in indexes]
            model = replace(self.model, changes=self.model.changes | {row for row in rows if row.is_valid})
            invalid_rows = [row for row in rows if not row.is_valid]
            self.write("merge", rows, policy, batch_id, model, invalid_rows, sequence_by="lsn", delete_when="op = 'D'")

        @rule(indexes=st.lists(st.integers(0, 11), min_size=2, max_size=4))
        def merge_with_quarantine(self, indexes):
            self.merge(indexes, "quarantine", None)

        @rule(rows=draw_rows("append", APPENDED_KEYS), policy=POLICIES, batch_id=BATCH_IDS)
        def append(self, rows, policy, batch_id):
            self.write("append", rows, policy, batch_id, *self.model.insert(rows))

        @rule(rows=draw_rows("overwrite", OVERWRITTEN_KEYS), policy=POLICIES, batch_id=BATCH_IDS)
        def overwrite(self, rows, policy, batch_id):
            retained_rows = {key: row for key, row in self.model.rows.items() if key not in OVERWRITTEN_KEYS}
            pending = tuple(row for row in self.model.pending if row.mode != "overwrite")
            model, invalid_rows = replace(self.model, rows=retained_rows, pending=pending).insert(rows)
            self.write("overwrite", rows, policy, batch_id, model, invalid_rows, where=OVERWRITTEN_REGION)

        @rule(key=st.sampled_from([*APPENDED_KEYS, *OVERWRITTEN_KEYS]))
        def delete(self, key):
            report = self.table.delete(f"id = {key}")
            pending = tuple(row for row in self.model.pending if row.id != key)
            assert (report.rows_deleted, report.rows_discarded) == (
                key in self.model.rows,
                len(self.model.pending) - len(pending),
            )
            rows = {other: row for other, row in self.model.rows.items() if other != key}
            self.commit(report.version, replace(self.model, rows=rows, pending=pending))

        @precondition(lambda self: self.model.pending)
        @rule(fixes=st.sampled_from([True, True, False]))
        def replay(self, fixes):
            """Which of two pending inserts of a key wins depends on how the replay groups them, so they are discarded."""
            keys = [row.id for row in self.model.pending if row.mode != "merge"]
            if repeated := sorted({key for key in keys if keys.count(key) > 1}):
                for key in repeated:
                    self.delete(key)
                return
            report = self.table.replay(
                (lambda rows: rows.withColumn("quantity", absolute_value("quantity"))) if fixes else None
            )
            model, pending = self.model, []
            for row in self.model.pending:
                fixed_row = replace(row, quantity=abs(row.quantity)) if fixes else row
                if row.mode == "merge" and fixed_row.is_valid:
                    model = replace(model, changes=model.changes | {fixed_row})
                else:
                    model, invalid_rows = model.insert([fixed_row])
                    pending += [row] if invalid_rows else []
            assert (report.rows_read, report.rows_quarantined) == (len(self.model.pending), len(pending))
            assert report.rows_read == count_accounted_rows(report)
            self.commit(report.version, replace(model, pending=tuple(pending)))

        @precondition(lambda self: len(self.models_by_version) > 2)
        @rule(distance=st.integers(2, 4))
        def restore(self, distance):
            version = sorted(self.models_by_version)[-distance:][0]
            spark.sql(f"RESTORE TABLE {sql_name(self.table)} TO VERSION AS OF {version}")
            self.commit(max(self.models_by_version) + 1, self.models_by_version[version])

        @invariant()
        def check_every_row_is_in_its_place(self):
            stored_rows = self.table.read().select("id", "quantity", "note", "tag").collect()
            assert sorted(map(tuple, stored_rows)) == self.model.list_expected_rows()
            pending_rows = self.table.quarantined().select("id", "quantity").collect()
            assert sorted(map(tuple, pending_rows)) == sorted((row.id, row.quantity) for row in self.model.pending)

    return TableMachine


def count_accounted_rows(report):
    return report.rows_written + report.rows_quarantined + report.rows_superseded + report.rows_deleted


@pytest.mark.parametrize(
    ("number", "history_count", "step_count"),
    [
        pytest.param(1, 2, 14, marks=pytest.mark.slow),
        pytest.param(2, 2, 14, marks=pytest.mark.long),
        *(pytest.param(number, 4, 25, marks=pytest.mark.long) for number in range(10, 14)),
    ],
)
def test_histories_match_the_model(spark, tmp_path_factory, number, history_count, step_count):
    machine = seed(number)(create_machine(spark, tmp_path_factory, stores_sequence=number % 2 == 0))
    # Shrinking would take hours.
    options = settings(
        max_examples=history_count, stateful_step_count=step_count, phases=[Phase.generate], derandomize=False
    )
    run_state_machine_as_test(machine, settings=options)
