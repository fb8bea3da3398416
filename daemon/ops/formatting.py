"""Small pieces of text for people."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime
from itertools import groupby
from typing import Any

from cueline.daemon.stream.axis import Axis
from cueline.daemon.text import printable
from cueline.store.records import Check, Interval

AXIS: ContextVar[Axis] = ContextVar("axis", default=Axis(1))  # noqa: B039
"""That of the project being shown, which says how its contexts are spelt."""
MEASURES = ("P", "DG", "DA", "CF", "f_F", "f_C", "f_K")
METRICS = {"accuracy": "Accuracy", "mIoU": "mIoU", "AP50": "AP50"}
BLIND_SPOTS = (
    "Without labels, an estimate cannot see classes that have swapped, labels that change while "
    "inputs do not, or errors that adaptation has made the model sure of."
)
ROUTED = {
    "context": "routed by context",
    "cue": "routed by the cue head",
    "newest": "newest domain model alone",
}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns that are never cut short, so that `grep` finds whole rows."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{round(100 * share, 1) + 0.0:.1f}"


def estimated(estimate: Interval | None, unit: str = " %") -> str:
    """Whole numbers, since an estimate is never good to a tenth of a point."""
    if estimate is None:
        return "not known"
    low, high = math.floor(100 * estimate["low"]), math.ceil(100 * estimate["high"])
    return f"{100 * estimate['value']:.0f}{unit} ({low} to {high})"


def backing(estimate: Mapping[str, Any]) -> str:
    """The labels behind the live model's estimate."""
    scoring, trained = estimate["live_labels"], estimate["labels"] - estimate["live_labels"]
    text = f"from {counted(scoring, 'label') if scoring else 'no labels'}"
    return text + f" (it was trained on {trained:,})" * bool(trained)


def place(context: float | None) -> str:
    return "-" if context is None else AXIS.get().name(context)


def places(contexts: Sequence[float]) -> str:
    names = list(map(place, contexts))
    if len(names) > 36:
        return f"{', '.join(names[:12])} … {', '.join(names[-12:])} ({len(names)} in all)"
    return ", ".join(names) or "none"


def in_domains(centres: Sequence[float]) -> str:
    return f"in {'domain' if len(centres) == 1 else 'domains'} {places(centres)}"


def extent(low: float, high: float) -> str:
    """From the least to the greatest of some contexts, with their laps."""
    rounded = (end if AXIS.get().unit else round(end, 3) + 0.0 for end in (low, high))
    return _from_to(*map(place, rounded))


def span(low: float, high: float) -> str:
    """A stretch of the axis. With a period, it reads as on a clock: 23 to 1."""
    if not (period := AXIS.get().period):
        return extent(low, high)
    if high - low >= period:
        return extent(0, period)
    ends = (round(end, 3) for end in (low, high))
    return extent(*(end if end == period else end % period for end in ends))


def around(stretches: Iterable[tuple[float, float]]) -> str:
    """The shortest span that takes them all in."""
    lows, highs = map(sorted, zip(*stretches, strict=True))
    spans = [(lows[0], highs[-1])]
    if period := AXIS.get().period:
        gaps = zip(highs, lows[1:], strict=False)
        spans += [(after, before + period) for before, after in gaps if before < after]
    return span(*min(spans, key=lambda ends: ends[1] - ends[0]))


def _from_to(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def with_reason(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else f"{what}."


def local(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def signed(change: float | None) -> str:
    """In percentage points."""
    return "-" if change is None else f"{round(100 * change, 1) + 0.0:+.1f}"


def points(change: float | None) -> str:
    """An estimated change, in whole percentage points."""
    return "-" if change is None else f"{round(100 * change):+}"


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def beside_limits(readings: Mapping[str, Check]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {figure(each['value'])} (limit {figure(each['limit'])})"
        for name, each in readings.items()
    )


def runs(numbers: Sequence[int]) -> str:
    """Rising numbers, as in "2 to 5, 9"."""
    groups = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ", ".join(_from_to(str(run[0]), str(run[-1])) for run in groups) or "none"


def pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{k} ({pairs(v)})" if isinstance(v, dict) else f"{k} {v}" for k, v in values.items()
    )
