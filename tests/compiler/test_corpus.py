"""Public contract files, which are kept beside the repository."""

from functools import cache

import pytest

from enforcer.formats.loading import load_contracts
from tests.compiler.test_export import TARGETS, exported, summary
from tests.support import CORPUS

FILES = sorted(path.relative_to(CORPUS).as_posix() for path in CORPUS.glob("*/*"))

pytestmark = pytest.mark.corpus


@cache
def load(name):
    return load_contracts(CORPUS / name)


def test_the_corpus_is_whole():
    assert len(FILES) >= 56


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_and_each_rule_has_its_line(name):
    places = [each.place for rules in load(name) for each in (rules.contract, *rules.rules)]
    assert {place and place.file for place in places} == {str(CORPUS / name)}


@pytest.mark.parametrize("to", TARGETS)
@pytest.mark.parametrize("name", FILES)
def test_every_table_survives_an_export(tmp_path, name, to):
    assert summary(exported(load(name), to, tmp_path / "out", one_file=True)) == summary(load(name))
