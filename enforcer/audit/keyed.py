"""What the audits of keys and references share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.audit.samples import sample, shown, tally
from enforcer.contract.model import Contract
from enforcer.contract.paths import Path, resolve, show_path
from enforcer.reporting.report import REMARK, Violation
from enforcer.rules.model import Rule
from enforcer.rules.quoting import accessor, all_of
from enforcer.storage.rows import Rows, Spans, hinted

COPIES = "_enforcer_copies"


@dataclass(frozen=True)
class Finding:
    """A violation and, for a key or a reference, each bad key once with its number of rows."""

    rule: Rule
    violation: Violation
    key: Sequence[Path] = ()
    offenders: DataFrame | None = None
    of_removed_rows: bool = False  # the keys are of stored rows that others refer to
    matching: Sequence[str] = ()  # for an audit: the columns of `offenders`, which tell the rows to blame
    failure: str | None = None  # why the audit could not be run

    def tolerating(self, rows: int) -> Finding:
        """As a warning, if the rule tolerates so many offenders among these rows."""
        if self.rule.tolerance and self.rule.tolerance.allows(self.violation.rows, rows):
            return replace(self, violation=replace(self.violation, severity="warn"))
        return self


def key_names(key: Sequence[Path]) -> list[str]:
    return [f"_enforcer_key{position}" for position in range(len(key))]


def keys_of(frame: DataFrame, key: Sequence[Path], *more: str) -> DataFrame:
    """Each row's key. One that holds a NULL neither collides nor refers."""
    complete = frame.where(all_of(f"{accessor(path)} IS NOT NULL" for path in key))
    named = (f"{accessor(path)} AS {name}" for path, name in zip(key, key_names(key), strict=True))
    return complete.selectExpr(*named, *more)


def join_keys(frame: DataFrame, key: Sequence[Path], keys: DataFrame, count: int, how: str) -> DataFrame:
    """Joins rows with at most `count` keys in the form that `keys_of` gives them."""
    names = key_names(key)
    same = all_of(f"{accessor(path)} = {name}" for path, name in zip(key, names, strict=True))
    return frame.join(hinted(keys, count), expr(same), how).drop(*names)


def key_spans(rows: Rows, key: Sequence[Path], to: Sequence[Path]) -> Spans:
    """Where, in the columns `to`, a match for one of these rows' keys could lie."""
    pairs = [(ours, theirs) for ours, theirs in zip(key, to, strict=True) if len(ours) == len(theirs) == 1]
    return {str(theirs[0]).lower(): span for ours, theirs in pairs if (span := rows.spans.get(str(ours[0]).lower()))}


def key_finding(
    rule: Rule, key: Sequence[Path], offenders: DataFrame, remark: str, contract: Contract
) -> list[Finding]:
    values = {
        show_path(path): shown(
            name, resolve(contract.row_type, path)[1], contract.timezone, private=path[0] in contract.pii_columns
        )
        for path, name in zip(key, key_names(key), strict=True)
    }
    found = tally(offenders, sample({**values, REMARK: remark}), weight=COPIES)
    return [Finding(rule, Violation.of(rule, total.rows, total.samples), key, offenders) for total in found.values()]
