"""Generated contracts and writes get the same verdicts, and leave the same rows, as in PostgreSQL."""

import json
import sys
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import Phase, assume, given, note, seed, settings
from hypothesis import strategies as st

from enforcer import ContractViolation, Enforcer
from enforcer.rules.quoting import identifier, literal
from tests.promise import postgres
from tests.promise.oracle import KINDS, Oracle
from tests.promise.scenarios import families, operations, renamings

pytestmark = pytest.mark.skipif(not postgres.programs(), reason="PostgreSQL's server is not installed")


@pytest.fixture(scope="module")
def connection():
    with postgres.server() as opened:
        yield opened


def with_few_faults(oracle, operation, faults):
    """Most random batches break many rules at once, which any verdict would get right."""
    good, bad = [], []
    for row in operation.rows:
        fits = oracle.run(replace(operation, rows=(*good, row)), trial=True) is None
        (good if fits else bad).append(row)
    if oracle.run(operation, trial=True) is None or (operation.rows and not good and not faults):
        return operation
    return replace(operation, rows=(*good, *bad[:faults]))


def frame_of(spark, shape, operation):
    types = {name: shape.types[name].replace("varchar(3)", "string") for name in operation.columns}
    types |= {"gone": "boolean"} if operation.mode == "merge" else {}

    def spelled(row):
        texts = ("NULL" if value is None else literal(str(value)) for value in row)
        return f"({', '.join(f'CAST({text} AS {type_})' for text, type_ in zip(texts, types.values(), strict=True))})"

    rows = ", ".join(map(spelled, operation.rows or [[None] * len(types)]))
    return spark.sql(
        f"SELECT * FROM VALUES {rows} AS given({', '.join(map(identifier, types))}) WHERE {bool(operation.rows)}"
    )


def enforce(table, shape, operation, spark):
    frame = frame_of(spark, shape, operation) if operation.columns else None
    try:
        match operation.mode:
            case "append":
                return table.append(frame)
            case "overwrite":
                return table.overwrite(frame, operation.where, allow_empty=True)
            case "merge":
                return table.merge(frame, delete_when="gone")
        return table.delete(operation.where or frame)
    except ContractViolation as refusal:
        return refusal.report


def comparable(rows):
    def plain(value):
        if isinstance(value, datetime):
            return value.astimezone(UTC)
        return repr(value + 0.0) if isinstance(value, float) else value  # NaN equals itself, and -0.0 equals 0.0

    return Counter(tuple(map(plain, row)) for row in rows)


def compare(spark, connection, folders, number, contracts, writes):
    """Returns how many writes of each mode got each verdict."""
    seen = Counter()

    @seed(number)
    @settings(max_examples=contracts, phases=[Phase.generate], derandomize=False)  # shrinking would take hours
    @given(families(), st.data())
    def agree(shapes, data):
        assume(len(set(shapes["p"].types.values())) > 1)
        # PostgreSQL goes first, so that Spark's time is spent only on a scenario that Hypothesis has completed.
        oracle, steps = Oracle(connection, shapes), []
        for _ in range(writes):
            operation = data.draw(operations(shapes, oracle.texts))
            operation = with_few_faults(oracle, operation, data.draw(st.sampled_from([0, 0, 1, 0, 1, 9])))
            steps.append((operation, oracle.run(operation), oracle.rows(operation.table)))
        assume(len({operation for operation, _, _ in steps}) > 0.8 * writes)
        assume(sum(state is None and bool(rows) for _, state, rows in steps) >= writes / 3)
        renaming = data.draw(renamings(shapes))
        renamed_shapes = {name: renaming.rename_shape(shape) for name, shape in shapes.items()}
        folder = folders.mktemp("oracle")
        (folder / "family.yaml").write_text(
            "\n---\n".join(json.dumps(shape.contract(), ensure_ascii=False) for shape in renamed_shapes.values()),
            "utf-8",
        )
        lake = Enforcer(spark, folder / "family.yaml", folder, history=False)
        for position, (operation, state, rows) in enumerate(steps):
            table = lake.table(operation.table)
            report = enforce(table, renamed_shapes[operation.table], renaming.rename_operation(operation), spark)
            note(f"{position}: {operation}\nPostgreSQL: {state}\n{report}")
            assert report.ok == (state is None)
            assert report.ok or KINDS[state] & {violation.kind for violation in report.violations}
            if report.ok and operation.mode != "append":  # what an append gets wrong stays until then, or the end
                assert comparable(table.read().collect()) == comparable(rows)
            seen[operation.mode, "accepted" if report.ok else min(KINDS[state])] += 1
        for name in shapes:
            assert comparable(lake.table(name).read().collect()) == comparable(oracle.rows(name))

    agree()
    return seen


def test_a_few_writes(spark, connection, tmp_path_factory):
    seen = compare(spark, connection, tmp_path_factory, 1, contracts=1, writes=12)
    assert {verdict == "accepted" for _, verdict in seen} == {True, False}


# By the remainder of the seed: the defaults, then the shortcuts for large inputs, and then the plans without broadcasts.
THRESHOLDS = [
    {},
    {"LARGE_INPUT_BYTES": 0, "_SCREEN_FROM_ROWS": 1, "WORTH_INDEXING_ROWS": 1},
    {"LARGE_INPUT_BYTES": 0, "_SCREEN_FROM_ROWS": 1, "BROADCAST_ROWS": 0, "_MOST_LISTED": 4, "_ROWS_FOR_ONE_FILE": 0},
]


def lower_thresholds(monkeypatch, thresholds):
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("enforcer.")]
    for name, value in thresholds.items():
        users = [module for module in modules if name in vars(module)]
        assert users, f"No module has the threshold {name}."
        for module in users:
            monkeypatch.setattr(module, name, value)


@pytest.mark.parametrize(
    ("number", "contracts"),
    [
        *(pytest.param(number, 2, marks=pytest.mark.slow) for number in (1, 2)),
        *(pytest.param(number, 10, marks=pytest.mark.long) for number in range(10, 20)),
    ],
)
def test_many_writes(spark, connection, tmp_path_factory, record_property, monkeypatch, number, contracts):
    lower_thresholds(monkeypatch, THRESHOLDS[number % 3])
    seen = compare(spark, connection, tmp_path_factory, number, contracts, writes=20)
    record_property("verdicts", json.dumps({" ".join(key): count for key, count in sorted(seen.items())}))
    assert seen.total() == contracts * 20
    assert {mode for mode, verdict in seen if verdict == "accepted"} == {"append", "overwrite", "merge", "delete"}
