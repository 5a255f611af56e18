"""How long a commit is tried again."""

import random
import time
from collections.abc import Iterator

from enforcer.errors import CommitConflict
from enforcer.rules.ddl import Location

MAX_ATTEMPTS = 50


def attempts(location: Location) -> Iterator[int]:
    """Raises CommitConflict when they run out. The pauses are short and random, to fall out of step with a rival."""
    for attempt in range(MAX_ATTEMPTS):
        time.sleep(random.uniform(0, min(0.02 * attempt, 0.5)))
        yield attempt
    raise CommitConflict(f"Other writers committed to {location} first, {MAX_ATTEMPTS} times. Nothing was written.")
