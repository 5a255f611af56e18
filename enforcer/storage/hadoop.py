"""Files through Hadoop, so that object stores work."""

import re
from contextlib import closing
from typing import Any

from enforcer.storage import scala


def path_of(uri: str) -> Any:
    return scala.java("org.apache.hadoop.fs.Path")(uri)


def qualify_path(spark: Any, uri: str) -> str:
    """Return `uri` with the scheme and authority of its file system, which `fs.defaultFS` may decide."""
    path = path_of(uri)
    return str(path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()).makeQualified(path).toString())


def escape_glob(path: str) -> str:
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def read_bytes(store: Any, uri: str) -> bytes:
    with closing(store.open(path_of(uri))) as stream:
        return bytes(scala.java("org.apache.commons.io.IOUtils").toByteArray(stream))


def write_text(store: Any, uri: str, text: str) -> None:
    with closing(store.create(path_of(uri), True)) as stream:
        stream.write(text.encode())
