"""Result types of lint."""

from dataclasses import dataclass
from typing import Literal

from enforcer.contract.consumers import Consumer
from enforcer.errors import Place


@dataclass(frozen=True)
class Finding:
    table: str
    level: Literal["error", "warning"]
    kind: str
    message: str
    place: Place | None


@dataclass(frozen=True)
class Need:
    """A column or a rule, and the consumers that require it."""

    text: str
    consumers: tuple[str, ...]
    is_promised: bool = True  # guaranteed by the producer's contract


@dataclass(frozen=True)
class Needs:
    """The combined requirements of the consumers of one table."""

    table: str
    consumers: tuple[Consumer, ...]
    columns: tuple[Need, ...]
    rules: tuple[Need, ...]
