"""The constraints of a relational database for Delta Lake tables."""

from enforcer.errors import CommitConflict, CommitUnknown, ContractError, ContractViolation, EnforcerError, SourceError

# Lazy, so that the commands that need no Spark do not import it.
lazy from enforcer.api.inferring import infer
lazy from enforcer.api.lake import Enforcer
lazy from enforcer.api.table import Table
lazy from enforcer.reporting.plan import Plan
lazy from enforcer.reporting.report import Report, Violation
lazy from enforcer.reporting.summary import Summary
lazy from enforcer.storage.launch import local_session

__all__ = [
    "CommitConflict",
    "CommitUnknown",
    "ContractError",
    "ContractViolation",
    "Enforcer",
    "EnforcerError",
    "Plan",
    "Report",
    "SourceError",
    "Summary",
    "Table",
    "Violation",
    "infer",
    "local_session",
]
