import operator
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.contract.types import Scalar
from enforcer.evolution.ranges import ValueRange, build_predicate

TYPE = Scalar("decimal", 2, 1)
VALUES = [Decimal(tenths) / 10 for tenths in range(-99, 100)]
COMPARISONS = {"min": operator.ge, "max": operator.le, "exclusive_min": operator.gt, "exclusive_max": operator.lt}
numbers = st.sampled_from(["-20", "-9.9", "-0.15", "-0.1", "0", "0.05", "0.1", "0.20", "9.9", "1e1"])
limits = st.tuples(st.sampled_from(list(COMPARISONS)), st.tuples(numbers)) | st.tuples(
    st.just("enum"), st.lists(numbers, min_size=1, max_size=4)
)


def satisfies(value, key, texts):
    return value in map(Decimal, texts) if key == "enum" else COMPARISONS[key](value, Decimal(texts[0]))


@settings(max_examples=300)
@given(st.lists(limits, max_size=3), limits)
def test_value_range_agrees_with_brute_force(premises, target_limit):
    valid_values = [value for value in VALUES if all(satisfies(value, *limit) for limit in premises)]
    value_range = ValueRange(TYPE, [build_predicate(*limit, TYPE, "UTC") for limit in premises])
    assert value_range.is_empty == (not valid_values)
    if valid_values:
        assert value_range.implies(build_predicate(*target_limit, TYPE, "UTC")) == all(
            satisfies(value, *target_limit) for value in valid_values
        )
