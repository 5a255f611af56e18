"""The quarantine's stored format."""

from enforcer.contract.model import Contract, Field
from enforcer.contract.types import parse_type, without_lengths
from enforcer.sources.source import ABSENT, EXTRA, ORIGINAL, RECORD

SUFFIX = "__quarantine"
FORMAT = 1
RULES = "_enforcer_rules"
BATCH_ID = "_enforcer_batch_id"
SOURCE = "_enforcer_source"
QUARANTINED_AT = "_enforcer_quarantined_at"
PROVENANCE = (BATCH_ID, SOURCE, QUARANTINED_AT)
ROW_ID = "_enforcer_row_id"  # tells a row from the others during a replay; not stored
TEXTS = "map<string,string>"
ATTEMPT = "_enforcer_attempt"
ENTRY = "_enforcer_entry"  # "row", "committed", "consumes" or "erases"
SUBJECT = "_enforcer_subject"  # the attempt that is consumed, or the mark of the row that is erased
MODE = "_enforcer_mode"
BASE = "_enforcer_base_version"  # the target's version when the attempt was made; -1 if it had none
SEEN = "_enforcer_seen"  # the stored row with this key as the attempt left it: a fingerprint for each schema since
OVERTAKEN = "overtaken"  # in SEEN, from release 0.1.0: its own batch had a later change for the key
NO_ROW = "absent"  # in SEEN, as is NULL: the key had no stored row
VISIBLE = {
    RULES: "array<string>",
    ORIGINAL: TEXTS,
    RECORD: "string",
    EXTRA: TEXTS,
    ABSENT: "array<string>",
    BATCH_ID: "string",
    SOURCE: "string",
    QUARANTINED_AT: "timestamp",
}
_INTERNAL = {ATTEMPT: "string", ENTRY: "string", SUBJECT: "string", MODE: "string", BASE: "bigint", SEEN: "string"}


def quarantine_contract(owner: Contract) -> Contract:
    """The owner's columns, without their rules, after ours."""
    columns = [
        Field(
            each.path, without_lengths(each.type), pii=each.column in owner.pii_columns, renamed_from=each.renamed_from
        )
        for each in owner.fields
    ]
    texts = (ORIGINAL, RECORD, EXTRA) if owner.pii_columns else ()
    ours = [Field((name,), parse_type(type_), pii=name in texts) for name, type_ in (VISIBLE | _INTERNAL).items()]
    return Contract(owner.name + SUFFIX, (*ours, *columns), version=str(FORMAT), timezone=owner.timezone)
