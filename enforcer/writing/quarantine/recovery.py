"""Tell from commit metadata alone whether the quarantine lags behind its table: after a crash, or a RESTORE."""

from dataclasses import dataclass, field

from enforcer.storage.commits import iterate_commits_backwards, iterate_lineage
from enforcer.storage.version import StoredTable, Version

# In the metadata of the table's commits.
RECOVERED_THROUGH = "recovered_through"  # the quarantine was up to date with this version of the table
HAS_ENTRIES = "has_quarantine_entries"
# In the metadata of the quarantine's commits.
TABLE_VERSION = "table_version"  # the table's latest version at the time
CONFIRMS = "confirms"  # the run that this commit confirms
_MAX_COMMITS_WITHOUT_QUARANTINE = 200  # or the first write to an adopted table would read its whole log


@dataclass
class Backlog:
    """What has happened to the table since a write last recovered its quarantine."""

    runs_with_entries: set[str] = field(default_factory=set)
    restore_versions: list[int] = field(default_factory=list)
    has_unmarked_runs: bool = False  # of release 0.1.0, or expired from the log


def read_backlog(owner: Version, quarantine: StoredTable) -> Backlog:
    """Usually this reads one commit of `owner`, and does not open the quarantine."""
    backlog, recovered_through, version = Backlog(), -1, 0
    for index, commit in enumerate(iterate_commits_backwards(owner)):
        version = commit.version
        if index == _MAX_COMMITS_WITHOUT_QUARANTINE and quarantine.pin().layout is None:
            return backlog
        recovered_through = max(recovered_through, commit.stamp.get(RECOVERED_THROUGH, -1))
        if commit.is_restore:
            backlog.restore_versions.append(version)
        backlog.has_unmarked_runs |= bool(commit.stamp) and RECOVERED_THROUGH not in commit.stamp
        if commit.stamp.get(HAS_ENTRIES):
            backlog.runs_with_entries.add(commit.stamp["run"])
        if version <= recovered_through + 1:
            return backlog
    backlog.has_unmarked_runs |= version > 0
    return backlog


def needs_recovery(backlog: Backlog, quarantine: StoredTable) -> bool:
    if backlog.restore_versions or backlog.has_unmarked_runs:
        return quarantine.pin().layout is not None
    if not backlog.runs_with_entries:
        return False
    latest = next(iterate_commits_backwards(quarantine.pin()), None)
    return latest is not None and backlog.runs_with_entries != {latest.stamp.get(CONFIRMS)}


@dataclass(frozen=True)
class Rewind:
    """How the quarantine follows a RESTORE of its table."""

    version: int | None  # of the quarantine, as it was at the restored version; None if that is its latest or is gone
    undone_runs: frozenset[str]


def plan_rewind(owner: Version, quarantine: Version) -> Rewind | None:
    """Return None unless a RESTORE has undone a commit that the quarantine reflects."""
    stamps = (commit.stamp for commit in iterate_commits_backwards(quarantine))
    reflected_version = next((stamp[TABLE_VERSION] for stamp in stamps if TABLE_VERSION in stamp), -1)
    undone_runs, live_version = set(), -1
    for commit, is_live in iterate_lineage(owner):
        if is_live and commit.version <= reflected_version:
            live_version = commit.version
            break
        if not is_live and "run" in commit.stamp:
            undone_runs.add(commit.stamp["run"])
    if live_version == reflected_version:
        return Rewind(None, frozenset(undone_runs)) if undone_runs else None
    # Commits of release 0.1.0 and of OPTIMIZE name no version, and belong to that of the commit before them.
    version = None
    for commit in iterate_commits_backwards(quarantine):
        version = commit.version if version is None else version
        if commit.is_restore or commit.stamp.get(TABLE_VERSION, -1) > live_version:
            version = None
        elif TABLE_VERSION in commit.stamp:
            break
    return Rewind(None if version == quarantine.number else version, frozenset(undone_runs))
