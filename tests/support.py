"""Short ways to make rows and to look at tables."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from enforcer import ContractViolation
from enforcer.formats.loading import read_declarations

ROOT = Path(__file__).parent.parent
CORPUS = ROOT.parent / "shared/corpus"


def read_contracts(sources):
    """What the files say, whether or not their rules compile."""
    return list(read_declarations(sources).known.values())


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def values(spark, columns, rows):
    """A DataFrame from SQL, such as values(spark, "id, name", "(1, 'a'), (2, NULL)")."""
    return spark.sql(f"SELECT * FROM VALUES {rows} AS given({columns})")


def stored(table, *columns):
    frame = table.read()
    return sorted(map(tuple, (frame.select(*columns) if columns else frame).collect()), key=repr)


def counts(report):
    return {violation.rule: violation.rows for violation in report.violations}


def data_files(table):
    return sorted(
        str(path) for path in Path(table.location).rglob("*") if path.is_file() and "_delta_log" not in path.parts
    )


def version(table):
    commits = Path(table.location, "_delta_log").glob("[0-9]*.json")
    return max((int(path.stem) for path in commits), default=None)


def refused(table, write, *arguments, **options):
    """The report of a write that must be refused, and must leave no trace."""
    before = version(table), data_files(table)
    with pytest.raises(ContractViolation) as caught:
        getattr(table, write)(*arguments, **options)
    assert (version(table), data_files(table)) == before
    report = caught.value.report
    assert (report.status, report.ok, report.rows_written, report.version) == ("refused", False, 0, before[0])
    return report


def plain_append(frame, table):
    frame.write.format("delta").mode("append").save(table.location)


def sql_name(table):
    return f"delta.`{table.location}`"


@contextmanager
def setting(spark, key, value):
    before = spark.conf.get(key, None)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.unset(key) if before is None else spark.conf.set(key, before)


def once(step, action):
    """A progress hook that acts the first time a write reaches the step."""
    pending = [action]
    return lambda reached: pending.pop()() if reached == step and pending else None


class Crash(BaseException):
    """Ends a write as abruptly as one can without ending the process."""


def crash():
    raise Crash


def accounted(report):
    """What became of the rows: written, quarantined, superseded, deleted."""
    return report.rows_written, report.rows_quarantined, report.rows_superseded, report.rows_deleted


def waiting(table, *columns):
    """The quarantined rows, each with the rules that it broke."""
    rows = table.quarantined().select(*columns, "_enforcer_rules").collect()
    return sorted(((*row[:-1], *row[-1]) for row in rows), key=repr)


@contextmanager
def webhook():
    """A server on loopback: its address, and the JSON that it is sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))) | {"path": self.path})
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
