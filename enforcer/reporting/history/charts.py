"""The geometry of the bar charts.

Across is in percent and down is in pixels, so a chart fits any width without a script and its text keeps its size.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count as count_from

from enforcer.reporting.history.labels import compact, stamp, utc
from enforcer.reporting.history.state import outcome
from enforcer.reporting.overview import Run
from enforcer.reporting.text import count

MAX_BARS = 60
TOP, BASE = 20, 124  # the plot's edges; flags go above it and times below
_SLIVER = 2  # so that one row in a billion still shows
_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_PERIODS = {"second": (1, 5, 15), "minute": (1, 2, 5, 15, 30), "hour": (1, 2, 3, 6, 12), "day": (1, 2)}

Series = Mapping[str, Callable[[Run], int]]  # from the bottom of a bar to its top
VOLUME: Series = {
    "written": lambda run: run.rows_written,
    "deleted": lambda run: run.rows_deleted,
    "quarantined": lambda run: run.rows_quarantined,
    "refused": lambda run: run.rows_read if run.status == "refused" else 0,
}
VIOLATIONS: Series = {
    "errors": lambda run: sum(broken.rows for broken in run.violations if broken.severity != "warn"),
    "warnings": lambda run: sum(broken.rows for broken in run.violations if broken.severity == "warn"),
}


@dataclass(frozen=True)
class Slot:
    """The runs that share a bar."""

    start: datetime
    runs: Sequence[Run]


@dataclass(frozen=True)
class Segment:
    series: str
    y: float
    height: float


@dataclass(frozen=True)
class Bar:
    x: float  # of its middle
    segments: Sequence[Segment]
    flag: str | None  # a run that went wrong may have no rows to draw, and an audit writes none
    title: str


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Chart:
    per: str  # what a bar stands for
    pitch: float  # from one bar to the next
    width: float  # of a bar
    bars: Sequence[Bar]
    levels: Sequence[Tick]
    times: Sequence[Tick]
    totals: Mapping[str, int]  # of the series that appear


def chart(runs: Sequence[Run], series: Series) -> Chart:
    per, slots = _slots(runs)
    stacks = [{name: max(sum(map(measure, slot.runs)), 0) for name, measure in series.items()} for slot in slots]
    levels = _levels(max((sum(stack.values()) for stack in stacks), default=0))
    pitch = 100 / max(len(slots), 1)
    bars = [
        Bar((n + 0.5) * pitch, _segments(stack, levels[-1]), _flag(slot), _title(slot, per, stack))
        for n, (slot, stack) in enumerate(zip(slots, stacks, strict=True))
        if slot.runs
    ]
    ticks = [Tick(BASE - (BASE - TOP) * level / max(levels[-1], 1), compact(level)) for level in levels]
    totals = {name: total for name in series if (total := sum(stack[name] for stack in stacks))}
    return Chart(per, pitch, min(pitch * 0.72, 7), bars, ticks, _times(slots, per), totals)


def _slots(runs: Sequence[Run]) -> tuple[str, list[Slot]]:
    """A bar for each run while they fit, and otherwise for each of the shortest round periods that do."""
    times = [utc(run.started_at) for run in runs]
    if len(runs) <= MAX_BARS:
        return "run", [Slot(time, [run]) for time, run in zip(times, runs, strict=True)]
    first, last = min(times), max(times)
    for unit, size in _UNITS.items():
        for number in _PERIODS.get(unit) or count_from(1):
            period = timedelta(seconds=number * size)
            start = first - (first - _MONDAY) % period
            if (last - start) // period < MAX_BARS:
                groups: list[list[Run]] = [[] for _ in range((last - start) // period + 1)]
                for time, run in zip(times, runs, strict=True):
                    groups[(time - start) // period].append(run)
                per = unit if number == 1 else count(number, unit)
                return per, [Slot(start + n * period, group) for n, group in enumerate(groups)]
    raise AssertionError("some number of weeks always fits")


def _levels(peak: int) -> range:
    """Round whole numbers from 0 to at least `peak`, in four steps or fewer."""
    step = next(step for power in count_from() for n in (1, 2, 5) if 4 * (step := n * 10**power) >= peak)
    return range(0, peak + step, step)


def _segments(stack: Mapping[str, int], top: int) -> list[Segment]:
    heights = {name: max(_SLIVER, (BASE - TOP) * rows / top) for name, rows in stack.items() if rows > 0}
    if (excess := sum(heights.values()) - (BASE - TOP)) > 0:  # the tallest part pays for the slivers
        heights[max(heights, key=heights.__getitem__)] -= excess
    segments, y = [], float(BASE)
    for name, height in heights.items():
        y -= height
        segments.append(Segment(name, y, height))
    return segments


def _flag(slot: Slot) -> str | None:
    if any(outcome(run).level == "bad" for run in slot.runs):
        return "bad"
    return "audit" if all(run.operation == "audit" for run in slot.runs) else None


def _title(slot: Slot, per: str, stack: Mapping[str, int]) -> str:
    if per == "run":
        what = f"{stamp(slot.start)} UTC, {slot.runs[0].operation}, {outcome(slot.runs[0]).label}"
    else:
        bad = sum(outcome(run).level == "bad" for run in slot.runs)
        what = f"The {per} from {stamp(slot.start)} UTC, {count(len(slot.runs), 'run')}"
        what += f" ({bad:,} refused or failed)" * bool(bad)
    return f"{what}: {', '.join(f'{rows:,} {name}' for name, rows in stack.items() if rows) or 'none'}"


def _times(slots: Sequence[Slot], per: str) -> list[Tick]:
    """At most four, evenly spaced and as coarse as tells them apart, which is what a phone has room for."""
    if not slots:
        return []
    step = -(-len(slots) // 4)
    chosen = range((len(slots) - 1) % step // 2, len(slots), step)
    starts = [slots[n].start for n in chosen]
    first, last = min(slot.start for slot in slots), max(slot.start for slot in slots)
    if last - first > timedelta(days=300):
        forms = ["%Y-%m-%d"]
    elif first.date() == last.date() and "day" not in per:
        forms = ["%H:%M", "%H:%M:%S"]
    else:
        forms = ["%b %d", "%b %d %H:%M"]
    form = next((form for form in forms if len({start.strftime(form) for start in starts}) == len(starts)), forms[-1])
    return [Tick((n + 0.5) * 100 / len(slots), slots[n].start.strftime(form)) for n in chosen]
