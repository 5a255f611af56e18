import pytest

from enforcer import Enforcer
from enforcer.formats.loading import load_contracts
from tests.support import CORPUS


@pytest.mark.slow
@pytest.mark.corpus
@pytest.mark.parametrize("path", sorted(CORPUS.glob("*/*")), ids=lambda path: path.name)
def test_every_typed_table_of_the_corpus_is_created(spark, tmp_path, path):
    contracts = load_contracts(path)
    lake = Enforcer(spark, contracts, tmp_path, history=False)
    for rules in contracts:
        if rules.contract.fields and not rules.contract.untyped:
            table = lake.table(rules.contract.name)
            assert table.apply().version == 0
            assert table.read().columns == [column.column for column in rules.contract.columns]
            if rules.audits:  # Spark must accept each of them
                assert not any("raised" in each.message for each in table.audit().violations)
