import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from tests.promise import rivals
from tests.promise.ledger import commits
from tests.slow.programs import run
from tests.support import once, stored

LENGTHS = [pytest.param(3, marks=pytest.mark.slow), pytest.param(12, marks=pytest.mark.long)]


def record(record_property, done, history):
    figures = {
        "committed": sum(map(bool, done)),
        "refused": done.count(None),
        "versions": sum(map(len, history.values())),
    }
    record_property("writes", json.dumps(figures))


@pytest.mark.slow
def test_three_threads(spark, tmp_path):
    lake = rivals.lake_in(spark, tmp_path)
    done = rivals.prepare(lake) + rivals.compete_in_threads(lake, range(3), 1)
    assert len(rivals.inspect(tmp_path, done, [])["fresh"][-1].rows) == 3


@pytest.mark.parametrize("writes", LENGTHS[1:])
def test_eight_threads(spark, tmp_path, record_property, writes):
    lake = rivals.lake_in(spark, tmp_path)
    done = rivals.prepare(lake)
    with rivals.bystanders(spark, tmp_path) as plain:
        done += rivals.compete_in_threads(lake, range(8), writes)
    history = rivals.inspect(tmp_path, done, plain)
    assert {"OPTIMIZE", "SET TBLPROPERTIES", "MERGE"} <= {commit.info["operation"] for commit in history["accounts"]}
    assert None in done
    record(record_property, done, history)


@pytest.mark.parametrize("writes", LENGTHS)
def test_three_processes(spark, tmp_path, record_property, writes):
    done = rivals.prepare(rivals.lake_in(spark, tmp_path))

    def process(number):
        result = run(sys.executable, "-m", "tests.promise.rivals", tmp_path, number, writes, cwd=tmp_path, timeout=1500)
        assert result.returncode == 0, result.stderr[-3000:]
        return json.loads(result.stdout)

    # On local disk Delta lets two processes take one version, so writers that bypass us must take our lock.
    lock = FileLock(tmp_path / ".accounts.lock")
    with rivals.bystanders(spark, tmp_path, pause=2, around=lambda: lock) as plain, ThreadPoolExecutor(3) as pool:
        done += [each for acknowledged in pool.map(process, range(3)) for each in acknowledged]
    record(record_property, done, rivals.inspect(tmp_path, done, plain))


@pytest.mark.slow
def test_no_mode_starves_beside_an_appender_that_never_pauses(spark, tmp_path):
    lake, plain = rivals.lake_in(spark, tmp_path), []
    done, accounts = rivals.prepare(lake), lake.table("accounts")
    with rivals.repeating((rivals.plain_appender(spark, accounts, plain), 0)):
        for mode, keys in [
            ("append", [1000]),
            ("merge", [1000, 3000]),
            ("overwrite", [3000]),
            ("delete", [3000]),
            ("delete", [1000, 8000]),
        ]:
            done.append(rivals.write(lake, "accounts", mode, [(key, f"{mode} {key}", mode) for key in keys]))
        assert rivals.lake_in(spark, tmp_path, rivals.STRICTER).table("accounts").apply().status == "committed"
    assert all(done)
    done.append(rivals.write(lake, "fresh", "append", [(0, "", "")]))
    rivals.inspect(tmp_path, done, plain)


@pytest.mark.slow
def test_a_whole_overwrite_removes_what_was_appended_meanwhile(spark, tmp_path):
    lake = rivals.lake_in(spark, tmp_path)
    table = lake.table("fresh")
    table.apply()
    with rivals.repeating((rivals.plain_appender(spark, table, []), 0)):
        versions = [table.overwrite(spark.range(-n - 1, -n)).version for n in range(3)]
    history = commits(table.location)
    assert [history[version].rows for version in versions] == [[(-n - 1, None, None)] for n in range(3)]
    assert len(history) > 5


@pytest.mark.parametrize("removal", ["delete", "overwrite", "merge"])
def test_a_parent_s_removal_and_a_child_s_insert_never_both_win(spark, lake_of, removal):
    family = (
        "name: p\ncolumns: {id: bigint}\nprimary_key: id\n---\nname: c\ncolumns: {id: {type: bigint, references: p.id}}"
    )
    lake_of(family).table("p").append(spark.range(2))
    # Both have passed their audits before either takes the lock.
    audited = threading.Barrier(2, timeout=120)
    parent, child = (lake_of(family, progress=once("committing", audited.wait)).table(name) for name in "pc")
    remove = {
        "delete": lambda: parent.delete("id = 1"),
        "overwrite": lambda: parent.overwrite(spark.range(1)),
        "merge": lambda: parent.merge(spark.range(1, 2), delete_when="true"),
    }[removal]
    with ThreadPoolExecutor(2) as pool:
        refusals = [each.exception() for each in [pool.submit(remove), pool.submit(child.append, spark.range(1, 2))]]
    assert [type(refusal).__name__ for refusal in refusals if refusal] == ["ContractViolation"]
    assert (stored(parent), stored(child)) == (([(0,), (1,)], [(1,)]) if refusals[0] else ([(0,)], []))
