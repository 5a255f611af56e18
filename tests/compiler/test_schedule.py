import pytest
from hypothesis import given
from hypothesis import strategies as st

from enforcer import ContractError
from enforcer.config import Config, TableConfig
from enforcer.contract.model import Contract, Field, Reference, SqlAudit
from enforcer.contract.types import BIGINT
from enforcer.formats.loading import Contracts
from enforcer.rules.compiler import compile_contract
from enforcer.schedule import schedule


def order(parents, select=(), *, sql=None, audits=None, unloaded=""):
    """Tables are letters: {"a": "bc"} says that a refers to b and c."""
    contracts = {
        name: Contract(
            name,
            (Field(("id",), BIGINT),),
            references=tuple(Reference((("id",),), other, name=other) for other in others),
            audits=tuple(SqlAudit(f"SELECT * FROM {{{other}}}") for other in (audits or {}).get(name, "")),
        )
        for name, others in parents.items()
    }
    tables = {name: TableConfig(sql=(sql or {}).get(name, "SELECT 1")) for name in parents if name not in unloaded}
    compiled = Contracts([compile_contract(each, contracts) for each in contracts.values()])
    return "".join(schedule(compiled, Config(tables=tables), select))


@given(st.permutations("abcdef"), st.lists(st.lists(st.integers(0, 5), unique=True), min_size=6, max_size=6))
def test_each_table_follows_its_parents(names, links):
    parents = {name: [names[other] for other in links[n] if other <= n] for n, name in enumerate(names)}
    found = order(dict(sorted(parents.items())))
    assert sorted(found) == sorted(names)
    assert all(found.index(parent) <= found.index(name) for name in names for parent in parents[name])


def test_sql_sources_and_audits_have_a_say():
    assert order({"a": "", "b": "", "c": ""}, sql={"a": "SELECT '{c}' FROM {B} JOIN {a}", "b": "FROM {c}"}) == "cba"
    assert order({"a": "", "b": ""}, audits={"a": "b"}) == "ba"
    assert order({"a": "", "b": "a"}, audits={"a": "b"}) == "ab"


@pytest.mark.parametrize(
    ("select", "expected"), [(["b"], "b"), (["+b"], "ab"), (["B+"], "bc"), (["c,a"], "ac"), (["+b+", "d"], "abcd")]
)
def test_select(select, expected):
    assert sorted(order({"a": "", "b": "a", "c": "b", "d": ""}, select)) == list(expected)


def test_what_cannot_run():
    with pytest.raises(ContractError, match=r"need each other.*: a -> b -> c -> a"):
        order({"a": "b", "b": "c", "c": "a", "d": "d"})
    with pytest.raises(ContractError, match='"b" has no "source"'):
        order({"a": "", "b": ""}, ["b"], unloaded="b")
    with pytest.raises(ContractError, match="nothing to run"):
        order({"a": ""}, unloaded="a")
