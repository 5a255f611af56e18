"""A PostgreSQL server of the tests' own, on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support import free_port


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


@contextmanager
def server():
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        port, password = free_port(), secrets.token_hex(8)
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        # The C locale orders text by its bytes, as Spark does.
        run("initdb", "-U", "oracle", "-A", "password", "--pwfile=password", "-E", "UTF8", "--locale=C", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off -c timezone=UTC"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", settings)
        try:
            address = {"host": "127.0.0.1", "port": port, "user": "oracle", "password": password, "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True, prepare_threshold=None) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
