"""A consumer: what one reader needs of a table."""

from dataclasses import dataclass, field

from enforcer.contract.model import Contract
from enforcer.errors import Fault, Place


@dataclass(frozen=True)
class Consumer:
    name: str
    reads: str  # the producer's table
    contact: str | None
    contract: Contract  # as written: a column without a type is ANY
    place: Place | None = field(default=None, compare=False)
    # Mistakes in its document. They wait until the consumer is used, so that they never stop a producer's write.
    faults: tuple[Fault, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.contact})" if self.contact else self.name
