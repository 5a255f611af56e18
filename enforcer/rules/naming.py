"""Generated rule names. They are public: users match on them, and Delta stores them."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable

from enforcer.contract.paths import Path


def slug(text: str) -> str:
    """Text reduced to what a constraint name may hold."""
    plain = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9_]+", "_", plain).strip("_") or f"c{checksum(text)}"


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"[:6]


def path_slug(path: Path) -> str:
    return "_".join(slug(step) for step in path if isinstance(step, str)) + (
        ("_element", "_key")[path[-1]] if isinstance(path[-1], int) else ""
    )


def field_stems(paths: Iterable[Path]) -> dict[Path, str]:
    """How each field's rule names begin. Where two would clash, the plainly named field keeps its own."""
    stems = {path: path_slug(path) for path in paths}
    uses = Counter(stems.values())
    return {
        path: stem if uses[stem] == 1 or (len(path) == 1 and stem == str(path[0]).lower())
        else f"{stem}_{checksum(repr(path).lower())}"
        for path, stem in stems.items()
    }  # fmt: skip
