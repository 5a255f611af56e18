"""Which of the quarantine's entries count.

Entries are written first, under an attempt id, and count only once the target's commit records that id.
Delta forgets old commits, so a "committed" entry then confirms the attempt for good.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql.functions import expr

from enforcer.rules.quoting import literal
from enforcer.storage.commits import find_live_runs
from enforcer.storage.version import Version
from enforcer.writing.quarantine.columns import ATTEMPT, BASE, ENTRY, MODE, QUARANTINED_AT, SUBJECT


@dataclass
class Attempt:
    id: str
    base: int = -1
    age: int = 0  # in seconds
    first_quarantined_at: int = 0  # of its oldest row, in epoch microseconds; a replay keeps that time
    spec: dict[str, Any] | None = None  # of the mode, if it has rows
    is_confirmed: bool = False
    counts: bool = False
    erases: bool = False
    consumes: list[str] = field(default_factory=list)

    @property
    def mode_name(self) -> str | None:
        return self.spec["mode"] if self.spec else None

    @property
    def is_sequenced(self) -> bool:
        return bool(self.spec and self.spec.get("sequence_by"))


@dataclass(frozen=True)
class State:
    version: Version
    attempts: list[Attempt]

    @property
    def waiting(self) -> list[Attempt]:
        """Those whose rows are in quarantine, oldest first."""
        consumed = {other for attempt in self.attempts if attempt.counts for other in attempt.consumes}
        found = [each for each in self.attempts if each.counts and each.spec and each.id not in consumed]
        return sorted(found, key=lambda attempt: (attempt.first_quarantined_at, attempt.base))

    @property
    def erasing(self) -> list[str]:
        """The deletes that are committed, and whose rows are still here."""
        return [attempt.id for attempt in self.attempts if attempt.counts and attempt.erases]


def of_attempts(ids: Collection[str]) -> str:
    return f"{ATTEMPT} IN ({', '.join(map(literal, ids))})" if ids else "false"


def read_state(version: Version, owner: Version, undone_runs: Collection[str] = ()) -> State:
    """Read the attempts in one `version` of the quarantine. `owner` must have been pinned after it."""
    attempts: dict[str, Attempt] = {}
    if rows := version.rows():
        age = f"unix_seconds(current_timestamp()) - unix_seconds(max({QUARANTINED_AT}))"
        consumed = expr(f"CASE WHEN {ENTRY} = 'consumes' THEN {SUBJECT} END")
        with version.table.work.sized_for(0):
            groups = rows.frame.groupBy(ATTEMPT, ENTRY, consumed, MODE, BASE)
            entries = groups.agg(expr(age), expr(f"unix_micros(min({QUARANTINED_AT}))")).collect()
        for id_, entry, subject, mode, base, seconds, quarantined_at in entries:
            attempt = attempts.setdefault(id_, Attempt(id_))
            attempt.is_confirmed |= entry == "committed" and id_ not in undone_runs
            attempt.erases |= entry == "erases"
            if entry == "consumes":
                attempt.consumes.append(subject)
            if entry == "row":
                attempt.spec, attempt.first_quarantined_at = json.loads(mode), quarantined_at
            if base is not None:
                attempt.base, attempt.age = base, seconds
    unconfirmed = [attempt.base for attempt in attempts.values() if not attempt.is_confirmed]
    live_runs = find_live_runs(owner, min(unconfirmed) + 1) if unconfirmed else set()
    for attempt in attempts.values():
        attempt.counts = attempt.is_confirmed or attempt.id in live_runs
    return State(version, list(attempts.values()))
