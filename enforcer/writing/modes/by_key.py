"""Finds the stored rows that have a batch's primary keys."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.keyed import join_keys, key_names, key_spans, keys_of
from enforcer.audit.keys import how_often
from enforcer.contract.paths import Path
from enforcer.contract.types import Scalar
from enforcer.reporting.report import REMARK
from enforcer.rules.model import KeyRule, RowRule, RuleSet
from enforcer.rules.quoting import accessor, all_of
from enforcer.storage.commands import ACTION
from enforcer.storage.rows import BROADCAST_ROWS, Rows, Spans, within
from enforcer.storage.version import NEW_ROW, STORED_ROW, Version
from enforcer.storage.workspace import Workspace

MATCHES = "_enforcer_matches"  # how many stored rows have the key; NULL if none
OLD = "_enforcer_old"  # a struct of the values that were asked for
SAME_KEY_COUNT = "_enforcer_same_key_count"  # how many of the batch's rows have the key


@dataclass(frozen=True)
class ByKey:
    work: Workspace
    rules: RuleSet
    pool: Rows
    stored: Version

    @property
    def rule(self) -> KeyRule:
        return self.rules.keys[0]  # the primary key compiles first

    @property
    def key(self) -> tuple[Path, ...]:
        return self.rule.key

    @property
    def window(self) -> str:
        return f"PARTITION BY {', '.join(map(accessor, self.key))}"

    @property
    def spans(self) -> Spans:
        return key_spans(self.pool, self.key, self.key)

    @property
    def on(self) -> str:
        """MERGE's condition. Delta skips files only by bounds that are written out."""
        private = set(map(str.lower, self.rules.contract.pii_columns))  # Delta logs the condition
        spans = {name: span for name, span in self.spans.items() if name not in private}
        return all_of([*map(self._build_key_equality, self.key), within(spans, f"{STORED_ROW}.")])

    def _build_key_equality(self, path: Path) -> str:
        sides = [f"{side}.{accessor(path)}" for side in (STORED_ROW, NEW_ROW)]
        column = self.stored.layout.row_type.find(str(path[0])) if self.stored.layout else None
        is_padded = column and isinstance(column[1], Scalar) and column[1].is_char  # but not by every writer
        return " = ".join(f"rtrim({side})" if is_padded else side for side in sides)

    def among(self, keys_from: DataFrame, spans: Spans | None, how: str) -> Rows | None:
        """Stored rows with (`left_semi`) or without (`left_anti`) the key of one of these rows."""
        if (rows := self.stored.rows({**(spans or {}), **self.spans} if how == "left_semi" else spans)) is None:
            return None
        frame = join_keys(rows.frame, self.key, keys_of(keys_from, self.key), self.pool.count, how)
        return replace(rows, frame=frame, count=min(rows.count, self.pool.count) if how == "left_semi" else rows.count)

    def beside_stored(
        self, frame: DataFrame, values: Mapping[str, str], *, rank: str = "0", counts: str = "true"
    ) -> DataFrame:
        """The rows with MATCHES and OLD, from the stored row of their key that ranks highest."""
        old = (
            "named_struct("
            + ", ".join(f"'{name}', {sql}" for name, sql in ({"found": "true"} | dict(values)).items())
            + ")"
        )
        rows = self.among(self.pool.frame, None, "left_semi")
        matched = frame.limit(0) if rows is None else rows.frame
        matched = keys_of(
            matched, self.key, f"{old} AS {OLD}", f"{rank} AS _enforcer_rank", f"{counts} AS _enforcer_counts"
        )
        found = matched.groupBy(*key_names(self.key)).agg(
            expr(f"count_if(_enforcer_counts) AS {MATCHES}"), expr(f"max_by({OLD}, _enforcer_rank) AS {OLD}")
        )
        is_narrow = len(values) < 4
        return join_keys(frame, self.key, found, self.pool.count if is_narrow else BROADCAST_ROWS + 1, "left")

    def settle(self, decided: DataFrame) -> tuple[Rows, dict[str, int]]:
        """Evaluates the decisions once, and counts the rows of each ACTION."""
        large = self.pool.count > BROADCAST_ROWS and (rows := self.stored.rows(self.spans))
        with self.work.sized_for(self.pool.count + (rows.count if large and rows else 0)):
            decided = self.work.materialize(decided)
            counts = dict(map(tuple, decided.groupBy(ACTION).count().collect()))
        return replace(self.pool, frame=decided), counts

    def unique_rule(self, tied: str = "false") -> RowRule:
        """The primary key, as a rule on decided rows. It is an error even where the contract only warns."""
        complete = all_of(f"{accessor(path)} IS NOT NULL" for path in self.key)
        remark = (
            f"CASE WHEN {SAME_KEY_COUNT} > 1 THEN concat({how_often(SAME_KEY_COUNT)}, ' in this batch') "
            f"WHEN {MATCHES} > 1 THEN 'already in the table more than once' "
            "ELSE 'in the table with the same sequence and other values' END"
        )
        broken = f"{ACTION} <> 'skip' AND ({SAME_KEY_COUNT} > 1 OR ({ACTION} = 'write' AND {MATCHES} > 1) OR {tied})"
        return RowRule(
            name=self.rule.name,
            kind="unique",
            columns=self.rule.columns,
            meaning=self.rule.meaning,
            predicate=f"NOT coalesce({complete} AND {broken}, false)",
            shows={REMARK: remark},
        )
