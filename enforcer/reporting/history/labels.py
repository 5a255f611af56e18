"""Stored text, numbers and times, made short and safe to show."""

from datetime import UTC, datetime

from enforcer.reporting.text import count, printable, shortened


def clip(text: str, width: int) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    text = printable(text)
    if len(text) <= width:
        return text
    tail = (width - 3) // 2
    return f"{text[: width - 3 - tail]}...{text[len(text) - tail :]}"


def gist(text: str, width: int) -> str:
    """The start of a message, on one line."""
    return shortened(printable(" ".join(text.split())), width)


def compact(number: float) -> str:
    """Three significant digits, as in 1.25M."""
    for suffix in ("", "k", "M", "B", "T"):
        if abs(number) < 999.5:
            return f"{number:.3g}{suffix}"
        number /= 1000
    return f"{number * 1e15:.0e}"


def utc(moment: datetime) -> datetime:
    """A time without a zone is in UTC already, whatever the zone of this process."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def stamp(moment: datetime) -> str:
    return f"{utc(moment):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def age(moment: datetime, now: datetime) -> str:
    seconds = (utc(now) - utc(moment)).total_seconds()
    if seconds < 60:  # or ahead: the clocks of two machines differ
        return "just now"
    if seconds < 3600:
        return f"{seconds // 60:.0f} min ago"
    return f"{seconds // 3600:.0f} h ago" if seconds < 2 * 86400 else f"{count(int(seconds // 86400), 'day')} ago"
