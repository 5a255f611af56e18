import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.contract.model import Contract, Field, Limit
from enforcer.contract.types import parse_type
from enforcer.rules.patterns import FORMATS
from enforcer.samples.candidates import candidates
from tests.support import read_contracts


def build_column_contract(type_, *extra_limits, **limits):
    declared = [
        Limit(key, tuple(map(str, value if isinstance(value, list) else [value])))
        for key, value in [*limits.items(), *extra_limits]
    ]
    return Contract("t", (Field(("status",), parse_type(type_), limits=tuple(declared)),), timezone="Asia/Tokyo")


def generate_values(contract, row_index=0):
    return candidates(contract, ("STATUS",), row_index)


@pytest.mark.parametrize(
    ("contract", "first", "second"),
    [
        (build_column_contract("bigint"), 1, 2),
        (build_column_contract("int", max=-5), -5, -6),
        (build_column_contract("int", exclusive_min=2.5), 3, 4),
        (build_column_contract("decimal(12,2)", min=0), Decimal("1.00"), Decimal("2.00")),
        (build_column_contract("decimal(2,2)", exclusive_min=0.97), Decimal("0.99"), Decimal("0.98")),
        (build_column_contract("double", min=5), 5.0, 6.0),
        (build_column_contract("float", min=0.1, max=0.1), 0.1, 0.1),
        (build_column_contract("boolean"), True, False),
        (build_column_contract("date"), date(2024, 1, 1), date(2024, 1, 2)),
        (build_column_contract("date", exclusive_max="2001-01-01"), date(2000, 12, 31), date(2000, 12, 30)),
        (build_column_contract("timestamp_ntz"), datetime(2024, 1, 1, 12), datetime(2024, 1, 1, 12, 0, 1)),
        (
            build_column_contract("timestamp", min="2030-01-01 09:00"),
            datetime(2030, 1, 1, tzinfo=UTC),
            datetime(2030, 1, 1, 0, 0, 1, tzinfo=UTC),
        ),
        (build_column_contract("string"), "status_1", "status_2"),
        (build_column_contract("string", min_length=10), "status_001", "status_002"),
        (build_column_contract("varchar(2)"), "a", "b"),
        (build_column_contract("string", min="x", max="y"), "xstatus_1", "xstatus_2"),
        (build_column_contract("string", format="email"), "user1@example.com", "user2@example.com"),
        (build_column_contract("string", pattern="^/"), "/status_1", "/status_2"),
        (build_column_contract("string", pattern=r"^\p{Upper}{2}-\d{4}$"), "AA-0000", "AA-0001"),
        (build_column_contract("string", pattern=r"^[a-z&&[^ab]]\Q.\E$"), "c.", "d."),
        (build_column_contract("varchar(3)", ("enum", ["c", "long", "b"]), enum=["a", "b", "c", "long"]), "b", "c"),
        (build_column_contract("tinyint", enum=["null", 300, 1.5, 7, 8]), 7, 8),
        (build_column_contract("binary"), b"status_1", b"status_2"),
        (build_column_contract("binary", max_length=1), b"\x01", b"\x02"),
        (build_column_contract("variant"), '{"id": 1}', '{"id": 2}'),
        (build_column_contract("array<int>", min_length=2), [1, 2], [2, 3]),
        (build_column_contract("map<string,int>"), {"status_1": 1}, {"status_2": 2}),
        (build_column_contract("int", pattern="^x$"), 1, 2),
    ],
)
def test_first_candidates_are_simple(contract, first, second):
    assert [repr(generate_values(contract, row_index)[0]) for row_index in (0, 1)] == [repr(first), repr(second)]


def test_later_candidates_are_widely_spaced():
    assert generate_values(build_column_contract("int")) == [1, 0, 100, -1, 10, 1_000_000, 2, 11]
    assert generate_values(build_column_contract("string"))[:5] == ["status_1", "", "a", "1", "STATUS_1"]
    assert generate_values(build_column_contract("array<boolean>")) == [[True], [], [True, False, True], [False]]


@pytest.mark.parametrize(
    "contract",
    [
        build_column_contract("tinyint", min=128),
        build_column_contract("int", exclusive_min=1, exclusive_max=2),
        build_column_contract("decimal(3,1)", min=0.11, max=0.19),
        build_column_contract("varchar(2)", min_length=3),
        build_column_contract("varchar(20)", format="uuid"),
        build_column_contract("string", ("pattern", "^a"), pattern="^b"),
        build_column_contract("string", pattern=r"\p{IsGreek}"),
        build_column_contract("map<boolean,int>", min_length=3),
    ],
)
def test_unsatisfiable_or_unsupported_limits_give_no_candidates(contract):
    assert generate_values(contract) == []


@pytest.mark.parametrize(
    ("patterns", "limits"),
    [
        ([r"^(?=.*[A-Z])(?=.*\d)(?=.*[!?])\S{8,}$"], {}),
        ([r"^(?!aa)[a-z]+$", "z$", "q"], {"min_length": 12}),
        ([r"^(EUR|USD)-(\d*)*$"], {}),
        ([r"^[^7]+$"], {}),
        ([r"^[^@ ]+@[^@ ]+$"], {"max_length": 6}),
        ([r"^[\u0430-\u044f]+$"], {}),
        ([r"@corp\.example$", FORMATS["email"]], {}),
        *(([pattern], {}) for pattern in FORMATS.values()),
    ],
)
def test_candidates_match_all_patterns_and_differ_per_row(patterns, limits):
    contract = build_column_contract("string", *(("pattern", pattern) for pattern in patterns), **limits)
    values_per_row = [generate_values(contract, row_index) for row_index in [*range(120), *range(120, 100_001, 908)]]
    assert len({values[0] for values in values_per_row}) == len(values_per_row)
    for text in {text for values in values_per_row for text in values}:
        assert all(re.search(pattern, text) for pattern in patterns)
        assert limits.get("min_length", 0) <= len(text) <= limits.get("max_length", 99)


def test_dates_stay_in_the_past():
    assert [generate_values(build_column_contract("date"), row_index)[0] for row_index in (365, 366, 100_000)] == [
        date(2024, 12, 31),
        date(2023, 12, 31),
        date(1751, 3, 18),
    ]


def test_nested_fields_satisfy_their_limits(contract_file):
    text = """
    name: t
    columns:
      status: {type: "array<struct<sku:string,qty:int,never:int>>", max_length: 1}
      status[].sku: {required: true, enum: [x]}
      status[].qty: {min: 5, max: 5}
      status[].never: {min: 2, max: 1}
      other: "struct<never:int>"
      other.never: {required: true, min: 2, max: 1}
    """
    (contract,) = read_contracts(contract_file(text))
    assert generate_values(contract) == [
        [{"sku": "x", "qty": 5, "never": None}],
        [],
        [{"sku": "x", "qty": None, "never": None}],
    ]
    assert candidates(contract, ("status", 0, "qty"), 9) == [5]
    assert candidates(contract, ("other",), 0) == []


@settings(max_examples=80)
@given(
    st.sampled_from([("tinyint", 1, -128, 127), ("decimal(3,1)", 10, -999, 999)]),
    st.integers(-1500, 1500),
    st.integers(0, 300),
    st.booleans(),
)
def test_row_indexes_enumerate_exactly_the_valid_numbers(type_range, low, width, exclusive):
    type_, units_per_one, min_units, max_units = type_range
    low, high = Decimal(low) / 10, Decimal(low + width) / 10
    contract = build_column_contract(type_, **{"exclusive_min" if exclusive else "min": low, "max": high})
    storable = (Decimal(units) / units_per_one for units in range(min_units, max_units + 1))
    valid = [number for number in storable if low <= number <= high and not (exclusive and number == low)]
    assert sorted(generate_values(contract, row_index)[0] for row_index in range(len(valid))) == valid
    assert set(generate_values(contract, 100_000)) <= set(valid)
