"""Changes a table's metadata with ALTER TABLE."""

from collections.abc import Iterator, Mapping, Sequence

from enforcer.errors import ContractError
from enforcer.rules.ddl import CONSTRAINT_PREFIX, add_constraint
from enforcer.rules.quoting import column_type, identifier, literal, names_read
from enforcer.rules.record import is_record_property
from enforcer.storage.failures import SPARK_ERRORS, Conflict, is_about_a_plan, is_conflict, summary
from enforcer.storage.reshaping import Change
from enforcer.storage.version import Layout, StoredTable

STAND_IN = "_replacing"  # ends the name of a constraint that holds a new rule while the old one is replaced
FENCE = "enforcer_apply_in_progress"
# ADD CONSTRAINT needs a check that passes, and this one passes only in a time zone that nobody else has.
_FENCE_CHECK, _FENCE_ZONE = "second(TIMESTAMP '2000-01-01 00:00:00Z') = 7", "+00:00:07"


class Alter:
    """Each statement is a commit, after which the table is sound. All raise Conflict."""

    def __init__(self, table: StoredTable) -> None:
        self._table, self._alter = table, f"ALTER TABLE {table.location.sql}"

    def _run(self, statement: str) -> None:
        try:
            self._table.work.spark.sql(statement).collect()
        except SPARK_ERRORS as error:
            # The latter: a bad row has come in since the audit.
            if is_conflict(error) or "DELTA_NEW_CHECK_CONSTRAINT_VIOLATION" in summary(error):
                raise Conflict from None
            if is_about_a_plan(error) or "[DELTA_" in summary(error):
                raise ContractError(f"Delta cannot change {self._table.location}: {summary(error)}") from None
            raise

    def properties(self, values: Mapping[str, str | None]) -> None:
        """None removes one."""
        given = [f"{literal(key)} = {literal(value)}" for key, value in values.items() if value is not None]
        if given:
            self._run(f"{self._alter} SET TBLPROPERTIES ({', '.join(given)})")
        if removed := [literal(key) for key, value in values.items() if value is None]:
            self._run(f"{self._alter} UNSET TBLPROPERTIES IF EXISTS ({', '.join(removed)})")

    def cluster_by(self, columns: Sequence[str]) -> None:
        self._run(f"{self._alter} CLUSTER BY ({', '.join(map(identifier, columns))})")

    def layout(self, before: Layout, after: Layout, changes: Sequence[Change]) -> None:
        """For where it cannot be done in one commit. At no point can a row land that breaks a rule of both."""
        held = dict(before.constraints)
        moved = {str(change.was[0]).lower() for change in changes if change.moves_values}
        in_the_way = [name for name, text in held.items() if moved & set(names_read(text))]
        if in_the_way and FENCE not in held:
            with self._table.work.settings({"spark.sql.session.timeZone": _FENCE_ZONE}):
                self._run(add_constraint(self._table.location, FENCE, _FENCE_CHECK))
            held[FENCE] = _FENCE_CHECK
        for name in in_the_way:
            self._run(self._drop(name, held))
        for change in sorted(changes, key=lambda each: each.verb == "drop"):  # or a struct might be left empty
            self._run(f"{self._alter} {_clause(change)}")
        for statement in self._constraints(held, after.constraints):
            self._run(statement)
        names = {
            key for key in (*before.properties, *after.properties) if not key.lower().startswith(CONSTRAINT_PREFIX)
        }
        values = {key: after.properties.get(key) for key in sorted(names)}
        changed = {key: value for key, value in values.items() if value != before.properties.get(key)}
        # The record is among those that are set, and must list a property until it is gone.
        self.properties({key: None for key, value in changed.items() if value is None and not is_record_property(key)})
        if after.description != before.description:
            changed["comment"] = after.description
        self.properties({key: value for key, value in changed.items() if value is not None or is_record_property(key)})

    def _drop(self, name: str, held: dict[str, str]) -> str:
        del held[name]
        return f"{self._alter} DROP CONSTRAINT {identifier(name)}"

    def _constraints(self, held: dict[str, str], wanted: Mapping[str, str]) -> Iterator[str]:
        for name, text in wanted.items():
            if held.get(name) == text:
                continue
            if name in held:
                if name + STAND_IN not in held and FENCE not in held:
                    yield add_constraint(self._table.location, name + STAND_IN, text)
                    held[name + STAND_IN] = text
                yield self._drop(name, held)
            yield add_constraint(self._table.location, name, text)
        for name in sorted(held.keys() - wanted.keys(), key=FENCE.__eq__):
            yield self._drop(name, held)


def _clause(change: Change) -> str:
    column = ".".join(map(identifier, change.address))
    comment = f" COMMENT {literal(change.comment)}" if change.comment else ""
    type_ = change.type and column_type(change.type)
    earlier = ".".join(map(identifier, (*change.address[:-1], str(change.was[-1]))))
    return {
        "drop": f"DROP COLUMN {column}",
        "rename": f"RENAME COLUMN {earlier} TO {identifier(change.address[-1])}",
        "add": f"ADD COLUMN {column} {change.definition}",
        "relax": f"ALTER COLUMN {column} DROP NOT NULL",
        "comment": f"ALTER COLUMN {column}{comment}",
    }.get(change.verb, f"ALTER COLUMN {column} TYPE {type_}")
