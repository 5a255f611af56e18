"""Statistics from footers, against those that Delta collects for the same rows."""

import json
import struct
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer import Enforcer
from enforcer.storage import sessions
from enforcer.storage.footers import Footers
from tests.support import setting, stored, version

pytestmark = pytest.mark.staged
MOMENTS = st.datetimes().filter(lambda moment: 1 < moment.year < 9999)
COLUMNS = {
    "tinyint": st.integers(-128, 127),
    "int": st.integers(-(2**31), 2**31 - 1),
    "bigint": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32),
    "double": st.floats(),
    "decimal(5,2)": st.decimals(-999, 999, places=2),
    "decimal(18,0)": st.integers(-(10**18) + 1, 10**18 - 1),
    "decimal(38,10)": st.integers(-(10**37), 10**37).map(lambda number: f"{number}e-10"),
    "string": st.text(st.characters(exclude_categories=["Cs"]), max_size=40)
    | st.text("a\U0010ffff~", min_size=31, max_size=35),
    "date": st.dates(),
    "timestamp": MOMENTS,
    "timestamp_ntz": MOMENTS,
    "boolean": st.booleans(),
    "binary": st.binary(max_size=3),
}
TYPES = {f"c{number}": type_ for number, type_ in enumerate(COLUMNS)}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.none() | COLUMNS[type_] for name, type_ in TYPES.items()}), min_size=1, max_size=5
)


def last_statistics(table):
    lines = Path(table.location, f"_delta_log/{version(table):020}.json").read_text().splitlines()
    return [json.loads(each["add"]["stats"], parse_float=Decimal) for each in map(json.loads, lines) if "add" in each]


def comparable(statistics):
    """Without the bounds of a column that has an infinity or a NaN, which Delta spells as text."""
    for name, type_ in TYPES.items():
        bounds = [statistics[side] for side in ("minValues", "maxValues") if name in statistics[side]]
        if type_ in ("float", "double"):
            is_finite = not any(isinstance(side[name], str) for side in bounds)
            for side in bounds:
                value = side.pop(name)
                if is_finite:
                    side[name] = struct.unpack(type_[0], struct.pack(type_[0], float(value)))[0]
        elif len(bounds) == 1:  # no text sorts above its maximum
            del bounds[0][name]
    return statistics


@pytest.fixture
def from_footers(monkeypatch):
    """Turns them on or off, and lists the files whose footers were read."""
    read, statistics = [], Footers.statistics
    monkeypatch.setattr(
        Footers, "statistics", lambda self, uri, *more: read.append(uri) or statistics(self, uri, *more)
    )
    return lambda is_on: (monkeypatch.setattr(sessions, "LARGE_INPUT_BYTES", 0 if is_on else 1 << 50), read)[1]


@pytest.mark.parametrize(
    "examples", [pytest.param(8, marks=pytest.mark.smoke), pytest.param(150, marks=pytest.mark.long)]
)
def test_they_are_delta_s_own(spark, tmp_path, from_footers, examples):
    contract = {"name": "t", "columns": TYPES, "properties": {"delta.enableDeletionVectors": "true"}}
    table = Enforcer(spark, contract, tmp_path, history=False).table("t")
    table.apply()

    @settings(max_examples=examples)
    @given(ROWS)
    def run(rows):
        frame, found = table.frame(rows).coalesce(1), []
        for is_on in (True, False):
            read = from_footers(is_on)
            read.clear()
            table.append(frame)
            assert len(read) == is_on
            found += map(comparable, last_statistics(table))
        assert found[0] == found[1]

    with setting(spark, "spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED"):
        run()


def test_several_row_groups_mapped_columns_and_a_quarantine(spark, table_of, from_footers):
    read = from_footers(True)
    rows = spark.range(0, 3000, 1, 1).selectExpr(
        "id", "if(id = 2500, double('nan'), id) AS x", "if(id < 1500, NULL, 'k' || id) AS s"
    )
    table = table_of("columns: {id: {type: bigint, min: 1}, x: double, s: string}")
    with setting(spark, "parquet.block.size", "2000"):
        table.append(rows, "quarantine")
        expected = {"minValues": {"id": 1, "s": "k1500"}, "maxValues": {"id": 2999, "s": "k2999"}}
        assert last_statistics(table) == [{"numRecords": 2999, **expected, "nullCount": {"id": 0, "x": 0, "s": 1499}}]
        assert (table.read().where("x > 5000").count(), table.quarantined().count(), bool(read)) == (1, 1, True)
        mapped = table_of(
            "columns: {id: bigint, x: double, s: string, a b: int}\nprimary_key: id", warehouse=table.location + "2"
        )
        mapped.append(rows)
        mapped.merge(rows.where("id = 7").withColumn("x", rows.x + 1))
    assert mapped.read().where("s = 'k2000' OR (id = 7 AND x = 8) AND `a b` IS NULL").count() == 2
    assert len(stored(mapped)) == 3000
