"""Reads every committed version of a table straight from its files, so that neither Spark nor we are asked."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from pyarrow import parquet


@dataclass(frozen=True)
class Commit:
    number: int
    info: dict
    rows: list  # all of the table's, as tuples


def commits(folder):
    read = cache(
        lambda path: [tuple(row.values()) for row in parquet.read_table(Path(folder, unquote(path))).to_pylist()]
    )
    files, found = set(), []
    for number, entry in enumerate(sorted(Path(folder, "_delta_log").glob("[0-9]*.json"))):
        assert int(entry.stem) == number
        actions = [json.loads(line) for line in entry.read_text().splitlines()]
        for action in actions:
            if "remove" in action:
                files.remove(action["remove"]["path"])
        files |= {action["add"]["path"] for action in actions if "add" in action}
        found.append(Commit(number, actions[0]["commitInfo"], [row for path in files for row in read(path)]))
    return found
