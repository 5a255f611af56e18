"""Records each write and audit in the table's history, and sends the alerts. Neither changes its outcome."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from enforcer.errors import ContractViolation, EnforcerError
from enforcer.reporting.alerts import compose
from enforcer.reporting.overview import BrokenRule, Run
from enforcer.reporting.report import ROW_COUNTS, Report
from enforcer.reporting.text import without_credentials
from enforcer.storage.failures import SPARK_ERRORS, cause_of
from enforcer.storage.workspace import Workspace
from enforcer.writing.applied_contracts import ContractSupersededError
from enforcer.writing.history import History, history_rules
from enforcer.writing.loop import EMPTY_BATCH, append_to_companion
from enforcer.writing.target import Target


@dataclass(frozen=True)
class Journal:
    work: Workspace
    target: Target
    operation: str
    source: str | None = None
    batch_id: str | None = None

    def around(self, action: Callable[[], Report]) -> Report:
        contract, start = self.target.rules.contract, time.monotonic()
        source = self.source and without_credentials(self.source)
        run = Run(
            uuid.uuid4().hex,
            self.operation,
            "failed",
            False,
            datetime.now(UTC),
            0,
            contract.version,
            self.batch_id,
            source,
        )
        try:
            report = action()
        except ContractViolation as refusal:
            report = refusal.report
        except ContractSupersededError:  # the write starts again
            raise
        except (EnforcerError, *SPARK_ERRORS) as error:
            reason = without_credentials(cause_of(error, private=bool(contract.pii_columns)))
            self._record(replace(run, seconds=time.monotonic() - start, reason=reason), None)
            raise
        if report.reason == EMPTY_BATCH:  # an idle stream has one at every trigger
            return report
        run = replace(
            run,
            run=report.run or run.run,
            status=report.status,
            ok=report.ok,
            seconds=time.monotonic() - start,
            table_version=report.version,
            violations=[BrokenRule(each.rule, each.kind, each.severity, each.rows) for each in report.violations],
            reason=report.reason,
            **{name: getattr(report, name) for name in ROW_COUNTS},
        )
        notes = self._record(run, report)
        if self.target.alerts and not report.ok:
            notes += self.target.alerts.send(
                *compose(
                    report,
                    run,
                    contract,
                    without_credentials(str(self.target.location)),
                    recorded=self.target.keeps_history,
                )
            )
        report = replace(report, run=run.run, notes=[*report.notes, *notes])
        if report.status == "refused":
            raise ContractViolation(report)
        return report

    def _record(self, run: Run, report: Report | None) -> list[str]:
        """Returns a note if it could not."""
        if not self.target.keeps_history:
            return []
        history = History(self.work, self.target.location)
        write = partial(append_to_companion, self.work, Target(history_rules(), history.location, is_companion=True))
        try:
            history.add(run, report.baselines if report else {}, write)
        except (EnforcerError, *SPARK_ERRORS) as error:
            return [f"this run is missing from the history: {cause_of(error, private=False)}"]
        return []
