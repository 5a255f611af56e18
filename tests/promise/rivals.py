"""Writers that compete for a few keys, those that work around them, and an inspection of what they left."""

import json
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import count

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from enforcer import ContractViolation, Enforcer, local_session
from enforcer.testing.plugin import SMALL_SESSION
from tests.promise.ledger import commits
from tests.support import plain_append, sql_name, values

CONTRACTS = """
name: accounts
columns: {id: bigint, code: {type: string, unique: true}, writer: string}
primary_key: id
---
name: entries
columns: {id: bigint, account: {type: bigint, references: accounts.id}, writer: string}
primary_key: id
---
name: fresh
columns: {id: bigint, code: string, writer: string}
primary_key: id
"""
STRICTER = CONTRACTS.replace("writer: string", "writer: {type: string, min_length: 1}", 1)
COLUMNS = {"accounts": "id, code, writer", "entries": "id, account, writer", "fresh": "id, code, writer"}
KEYS = range(0, 12_000, 1000)  # the plain appender's lie between them, so that no file can be skipped unread
_MODES = {"accounts": ["append", "merge", "merge", "delete", "overwrite"], "entries": ["append", "merge", "delete"]}


def lake_in(spark, folder, text=CONTRACTS):
    path = folder / f"{len(text)}.yaml"
    if not path.exists():
        path.write_text(text)
    return Enforcer(spark, path, folder)


def frame_of(spark, table, rows):
    spelled = ", ".join(f"({id_}L, {other!r}, {writer!r})" for id_, other, writer in rows)
    return values(spark, COLUMNS[table], spelled).coalesce(1)


def write(lake, table, mode, rows):
    """What was acknowledged, or None for a refusal."""
    frame, handle = frame_of(lake.spark, table, rows), lake.table(table)
    where = f"id IN ({', '.join(str(row[0]) for row in rows)})"
    try:
        if mode == "delete":
            report = handle.delete(where if len(rows) % 2 else frame)
        else:
            report = handle.overwrite(frame, where) if mode == "overwrite" else getattr(handle, mode)(frame)
    except ContractViolation:
        return None
    assert (report.status, report.lost_race) == ("committed", False)
    return {"table": table, "version": report.version, "mode": mode, "rows": rows}


def compete(lake, number, writes):
    """One writer's turn. Its first and last write share no key with anyone's, so they must land."""
    chance, name = random.Random(number), f"writer {number}"
    done = [write(lake, "fresh", "append", [(number, "first", name)])]
    for turn in range(writes):
        table = chance.choice(["accounts", "accounts", "entries"])
        others = [f"code {key}" for key in KEYS] if table == "accounts" else KEYS
        size = chance.choice([1, 1, 2])
        pairs = zip(chance.sample(KEYS, size), chance.sample(others, size), strict=True)
        done.append(write(lake, table, chance.choice(_MODES[table]), [(*pair, f"{name}.{turn}") for pair in pairs]))
    done.append(write(lake, "accounts", "merge", [(-1 - number, name, name)]))
    assert done[0]
    assert done[-1]
    return done


def compete_in_threads(lake, numbers, writes):
    with ThreadPoolExecutor(len(numbers)) as pool:
        return [each for done in pool.map(lambda number: compete(lake, number, writes), numbers) for each in done]


def prepare(lake):
    half = KEYS[::2]
    return [
        write(lake, "accounts", "append", [(key, f"code {key}", "seed") for key in half]),
        write(lake, "entries", "append", [(key, key, "seed") for key in half[:2]]),
    ]


def plain_appender(spark, table, landed, around=nullcontext):
    numbers = (number for number in count(1) if number % 1000)

    def append():
        low = next(numbers)
        rows = [(low, f"a{low}", "plain"), (100_000 + low, f"z{low}", "plain")]
        with around():
            plain_append(frame_of(spark, "accounts", rows), table)
        landed.extend(rows)

    return append


@contextmanager
def repeating(*chores):
    """Does each (chore, pause) again and again, in a thread of its own."""
    stop = threading.Event()

    def repeat(chore, pause):
        while not stop.wait(pause):
            try:
                chore()
            except (Py4JJavaError, PySparkException) as error:  # Delta's own commands do not try again
                if not any(
                    word in str(error)
                    for word in ("DELTA_CONCURRENT", "DELTA_METADATA_CHANGED", "DELTA_PROTOCOL_CHANGED")
                ):
                    raise

    with ThreadPoolExecutor(len(chores)) as pool:
        running = [pool.submit(repeat, *chore) for chore in chores]
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


@contextmanager
def bystanders(spark, folder, *, pause=0, around=nullcontext):
    """Yields the rows that the plain appender was told have landed."""
    accounts, landed = lake_in(spark, folder).table("accounts"), []
    versions = [lake_in(spark, folder, text).table("accounts") for text in (STRICTER, CONTRACTS)]
    cached = accounts.read().cache()
    cached.count()

    def migrate():
        assert versions[0].apply().status == "committed"
        versions.reverse()

    def optimize():
        with around():
            spark.sql(f"OPTIMIZE {sql_name(accounts)}").collect()

    try:
        with repeating((plain_appender(spark, accounts, landed, around), pause), (migrate, 20), (optimize, 5)):
            yield landed
    finally:
        cached.unpersist()


def inspect(folder, done, plain):
    """Each version must hold exactly what the acknowledged writes before it add up to."""
    done = [each for each in done if each]
    acknowledged = {(each["table"], each["version"]): each for each in done}
    assert len(acknowledged) == len(done), "two writes were given one version"
    history = {table: commits(folder / table) for table in COLUMNS}
    for table, versions in history.items():
        expected = {}
        for commit in versions:
            if ours := acknowledged.pop((table, commit.number), None):
                rows = {row[0]: tuple(row) for row in ours["rows"]}
                assert ours["mode"] != "append" or not rows.keys() & expected.keys()
                expected = {key: row for key, row in expected.items() if key not in rows}
                expected |= {} if ours["mode"] == "delete" else rows
            elif commit.info.get("isBlindAppend"):
                expected |= {row[0]: row for row in commit.rows if row[2] == "plain"}
            assert sorted(commit.rows) == sorted(expected.values()), f"{table}, version {commit.number}"
            assert table != "accounts" or len({row[1] for row in commit.rows}) == len(commit.rows)
    assert not acknowledged
    assert sorted(row for row in history["accounts"][-1].rows if row[2] == "plain") == sorted(plain)
    # Our commits to either table hold the parent's lock, so their times give their order.
    now = {"accounts": [], "entries": []}
    ours = [(table, commit) for table in now for commit in history[table] if commit.info.get("userMetadata")]
    for table, commit in sorted(ours, key=lambda pair: pair[1].info["timestamp"]):
        now[table] = commit.rows
        assert {row[1] for row in now["entries"]} <= {row[0] for row in now["accounts"]}, f"{table}, {commit.number}"
    return history


if __name__ == "__main__":
    from pathlib import Path

    folder, number, writes = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    lake = lake_in(local_session(SMALL_SESSION), folder)
    lake.table("accounts").check(lake.table("accounts").read())  # warm, so that all three race for the first commit
    (folder / f"ready{number}").touch()
    while len(list(folder.glob("ready*"))) < 3:
        time.sleep(0.01)
    print(json.dumps(compete_in_threads(lake, [number], writes)))
