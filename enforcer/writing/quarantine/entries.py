"""What a row carries with it into quarantine."""

from collections.abc import Sequence

from enforcer.contract.model import Field
from enforcer.rules.quoting import identifier, literal
from enforcer.sources.batch import Batch
from enforcer.sources.scalars import as_text
from enforcer.sources.source import ABSENT, EXTRA, FILE, MALFORMED, ORIGINAL, RECORD, UNDECLARED
from enforcer.writing.quarantine.columns import PROVENANCE, ROW_ID, TEXTS

# Keys of ORIGINAL that stand for the whole record.
RECORD_FAULTS = {MALFORMED: "(malformed)", UNDECLARED: "(undeclared)"}


def original_key(batch: Batch, helper: str) -> str | None:
    return {**RECORD_FAULTS, **{sql: name for name, sql in batch.originals.items()}}.get(helper)


def originals(batch: Batch) -> str:
    """SQL for ORIGINAL."""
    helpers = [*batch.originals.values(), *(helper for helper in RECORD_FAULTS if helper in batch.source.helpers)]
    if not helpers:
        return f"CAST(map() AS {TEXTS})"
    pairs = ", ".join(f"{literal(str(original_key(batch, helper)))}, {helper}" for helper in helpers)
    return f"map_filter(CAST(map({pairs}) AS {TEXTS}), (_enforcer_key, _enforcer_text) -> _enforcer_text IS NOT NULL)"


def details(batch: Batch, controls: Sequence[Field], zone: str) -> dict[str, str]:
    """SQL for the quarantine's columns that come from a row's helper columns."""
    helpers = batch.source.helpers
    texts = {each.column: as_text(identifier(each.column), each.type, zone) for each in controls}
    texts |= {"file": FILE} if FILE in helpers else {}
    extra = f"CAST(map({', '.join(f'{literal(name)}, {sql}' for name, sql in texts.items())}) AS {TEXTS})"
    if EXTRA in helpers:
        others = f"(_enforcer_key, _enforcer_text) -> NOT map_contains_key({extra}, _enforcer_key)"
        extra = f"map_concat({extra}, map_filter(coalesce({EXTRA}, CAST(map() AS {TEXTS})), {others}))"
    lacking = {literal(name.lower()): lacks for name in batch.columns if (lacks := batch.lacks(name))}
    absent = [f"CASE WHEN {lacks} THEN {name} ELSE '' END" for name, lacks in lacking.items()]
    return {
        ORIGINAL: originals(batch),
        RECORD: RECORD if RECORD in helpers else "CAST(NULL AS STRING)",
        EXTRA: extra,
        ABSENT: f"array_remove(CAST(array({', '.join(absent)}) AS ARRAY<STRING>), '')",
    } | {name: name for name in (*PROVENANCE, ROW_ID) if name in helpers}
