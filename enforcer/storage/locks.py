"""Locks for the moment between a write's last look at its tables and its commit.

On local disk they exclude other processes too, which Delta's own log does not. Elsewhere they only spare
this process's threads some retries.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import BaseFileLock, FileLock

from enforcer.errors import EnforcerError

# Both kinds may be taken again by the thread that holds them.
_in_process: dict[str, threading.RLock] = {}
_on_disk: dict[str, BaseFileLock] = {}


def local_path(root: str) -> str | None:
    """The folder of a table on local disk, given its qualified Hadoop path."""
    return os.path.realpath(root.removeprefix("file:")) if root.startswith("file:") else None


@contextmanager
def locked(own: str, others: Iterable[str] = ()) -> Iterator[None]:
    """Takes the tables' locks in one order, so that no two writers wait for each other."""
    roots = {local_path(root) or root: root for root in (*others, own)}
    with ExitStack() as held:
        for key, root in sorted(roots.items()):
            held.enter_context(_in_process.setdefault(key, threading.RLock()))
            try:
                if local_path(root):
                    _lock_folder(key, held)
            except OSError as error:
                # A parent may be read-only to this writer. It is looked at again after the commit.
                if root == own:
                    raise EnforcerError(f"Cannot write to {key}: {error.strerror}. Nothing was written.") from None
        yield


def _lock_folder(folder: str, held: ExitStack) -> None:
    """Two files, as Delta creates a table only in an empty folder, and not every writer may write beside it."""
    parent, name = os.path.split(folder)
    with suppress(OSError):
        _lock_file(os.path.join(parent, f".{name}.lock"), held)
    if os.path.isdir(os.path.join(folder, "_delta_log")):
        _lock_file(os.path.join(folder, "_delta_log", "_enforcer.lock"), held)


def _lock_file(path: str, held: ExitStack) -> None:
    held.enter_context(_on_disk.setdefault(path, FileLock(path)).acquire(poll_interval=0.005))
