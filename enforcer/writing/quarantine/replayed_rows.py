"""The quarantined rows that one commit of a replay consumes."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.errors import ContractError
from enforcer.writing.quarantine.columns import ROW_ID, RULES


@dataclass(frozen=True)
class ReplayedRows:
    attempt_ids: Sequence[str]
    later_attempt_ids: Sequence[str]  # whose changes by key are replayed after these rows
    # With a fix: the rows that it was given and those that it returned, both with ROW_ID.
    original_rows: DataFrame | None = None
    fixed_rows: DataFrame | None = None

    def restore_original_values(self, failing_rows: DataFrame) -> DataFrame:
        """Return the rows that stay in quarantine as they were before the fix, with the rules that they still violate.

        A row that the fix added, or made several of, has no original to go back to, and stays as the fix made it.
        """
        if self.original_rows is None or self.fixed_rows is None:
            return failing_rows
        if ROW_ID not in self.fixed_rows.columns:
            raise ContractError(
                f"fix must keep the column {ROW_ID}, so that the rows that still fail keep their original values. "
                "These rows were not replayed."
            )
        ids = self.fixed_rows.groupBy(ROW_ID).count().where("count = 1").select(ROW_ID)
        originals = self.original_rows.join(ids, ROW_ID)
        violations = failing_rows.selectExpr(ROW_ID, f"{RULES} AS _enforcer_new_rules")
        restored = originals.join(violations, ROW_ID).withColumn(
            RULES, expr(f"array_union({RULES}, _enforcer_new_rules)")
        )
        others = failing_rows.join(originals.select(ROW_ID), ROW_ID, "left_anti")
        return restored.drop("_enforcer_new_rules").unionByName(others, allowMissingColumns=True)
