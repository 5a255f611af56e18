"""Saves a result on local disk, or wherever Spark can write."""

from pathlib import Path

from enforcer.errors import EnforcerError
lazy from enforcer.storage.failures import translated
lazy from enforcer.storage.hadoop import path_of, write_text
lazy from enforcer.storage.launch import job_session


def save(uri: str, text: str) -> None:
    if "://" in uri and not uri.startswith("file://"):
        _save_remotely(uri, text)
        return
    path = Path(uri.removeprefix("file://"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise EnforcerError(f"Saving {uri} failed: {error.strerror}.") from None


def _save_remotely(uri: str, text: str) -> None:
    with translated(f"Saving {uri}", private=False):
        settings = job_session()._jsparkSession.sessionState().newHadoopConf()
        write_text(path_of(uri).getFileSystem(settings), uri, text)
