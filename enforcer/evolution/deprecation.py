"""Decides when a deprecated table or column may be removed."""

from datetime import date, datetime


def parse_deprecation_date(deprecation: str | None) -> date | None:
    """Return the date in `deprecation`, or None: a column's deprecation may be free text."""
    try:
        return datetime.fromisoformat(deprecation or "").date()
    except ValueError:
        return None


def find_removal_error(subject: str, deprecations: list[str | None], today: date) -> str | None:
    """Return why `subject` cannot be removed yet, or None. `deprecations` are its own and its ancestors'."""
    earliest_date = min(filter(None, map(parse_deprecation_date, deprecations)), default=None)
    if earliest_date is None:
        return f'{subject} has no "deprecated" date in the old contract. Publish one, and remove it from that day on.'
    if today < earliest_date:
        return f"{subject} cannot be removed before its deprecation date, {earliest_date}."
    return None
