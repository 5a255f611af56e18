"""Takes the rows that wait in quarantine along when their table's columns change."""

from pyspark.sql.functions import expr

from enforcer.errors import ContractError
from enforcer.rules.quoting import identifier, names_read
from enforcer.storage.commands import ACTION, Merging
from enforcer.storage.rows import Rows
from enforcer.storage.version import NEW_ROW, STORED_ROW
from enforcer.writing.migration.planning import Migration
from enforcer.writing.quarantine.columns import SEEN
from enforcer.writing.quarantine.store import Quarantine
from enforcer.writing.quarantine.superseded_rows import stored_fingerprint


def prepare_waiting_rows(quarantine: Quarantine, migration: Migration) -> None:
    """Precedes the table's change, and does no harm if that never comes."""
    moved = [change for change in migration.changes if change.moves_values]
    if not moved or quarantine.table.pin().layout is None:
        return
    state = quarantine.recover()
    gone = {str(change.was[0]).lower() for change in moved if change.verb != "widen" and len(change.was) == 1}
    for spec in (attempt.spec or {} for attempt in state.waiting):
        for option in ("where", "sequence_by", "delete_when"):
            texts = spec[option] if isinstance(spec.get(option), list) else [spec.get(option) or ""]
            if named := gone & {name for text in texts for name in (text.lower(), *names_read(text))}:
                raise ContractError(
                    f'Rows wait in the quarantine of {migration.contract.name} whose {option} reads "{min(named)}", '
                    "which this change takes away. Replay or discard them first, with the earlier contract."
                )
    waiting, stored = quarantine.table.pin().rows(), migration.version.rows()
    if waiting is None or stored is None or not waiting.has(f"{SEEN} IS NOT NULL"):
        return
    # A waiting row knows the stored row of its key by a fingerprint. It learns the coming one as well.
    values = migration.reshaping.values
    rows = stored.frame.selectExpr(
        f"{stored_fingerprint(migration.stored)} AS _enforcer_before",
        *(f"{sql} AS {identifier(name)}" for name, sql in values.items()),
    )
    after = stored_fingerprint(migration.reshaping.layout)
    known = waiting.frame.selectExpr(f"{SEEN} AS seen", f"explode(split({SEEN}, ' ')) AS _enforcer_before").distinct()
    learnt = rows.selectExpr("_enforcer_before", f"{after} AS after").join(known, "_enforcer_before")
    learnt = learnt.where("NOT contains(seen, after)").groupBy("seen").agg(expr("max(after) AS after"))
    changes = migration.version.table.work.materialize(learnt.selectExpr("*", f"'update' AS {ACTION}"))
    merging = Merging(
        Rows(changes, 0, 0),
        f"{STORED_ROW}.{SEEN} = {NEW_ROW}.seen",
        {SEEN: f"concat({NEW_ROW}.seen, ' ', {NEW_ROW}.after)"},
    )
    quarantine.change(lambda command: command.merge(merging, ()))
