"""Which contexts the data covers, which it lacks, and the ways that lead out from the source."""

from collections.abc import Iterator

import numpy as np

from cueline.daemon.stream.axis import Axis

Span = dict[str, float | None]
_MIN_GAP = 1 / 40
"""A share of the period, or of all that the data spans."""
_USUAL_STEPS = 2.5
_MIN_PATH = 10


def span(axis: Axis, low: float, high: float) -> Span:
    """With a period, `high` is less than `low` where the span crosses the wrap."""
    if axis.period:
        low, high = low % axis.period, high % axis.period or axis.period * (high != low)
    return {"low": float(low), "high": float(high)}


def between(axis: Axis, one: float, other: float) -> Span:
    """The shorter way."""
    return span(axis, *sorted((one, one + float(axis.offset(other, one)))))


def coverage(axis: Axis, source: np.ndarray, others: np.ndarray) -> dict[str, list[Span]]:
    """Gaps lie between covered stretches. What is forthcoming lies beyond them all."""
    period, both = axis.period, np.concatenate([source, others])
    places = np.unique(both % period if period else both)
    steps = np.diff(places, append=places[0] + period if period else places[-1])
    # Hourly readings have no gaps between their hours, nor a few samples between themselves.
    spacings = np.diff(np.unique(others % period if period else others))
    usual = np.quantile(spacings, 0.9, method="lower") if len(spacings) > 2 else 0
    least = max(_MIN_GAP * (period or np.ptp(places)), _USUAL_STEPS * usual)
    ends = np.flatnonzero(steps > least)
    holes = [span(axis, places[end], places[end] + steps[end]) for end in ends]
    if not period:
        starts, ends = [0, *(ends + 1)], np.append(ends, -1)
        covered = [span(axis, places[a], places[b]) for a, b in zip(starts, ends, strict=True)]
        below: Span = {"low": None, "high": float(places[0])}
        above: Span = {"low": float(places[-1]), "high": None}
        falls = others.min() < source.min()
        beyond = [below] * bool(falls) + [above] * bool(others.max() > source.max() or not falls)
        return {"covered": covered, "gaps": holes, "forthcoming": beyond}
    if not holes:
        return {"covered": [{"low": 0.0, "high": period}], "gaps": [], "forthcoming": []}
    starts = ((np.roll(ends, 1) + 1) % len(places)).tolist()
    covered = [span(axis, places[a], places[b]) for a, b in zip(starts, ends, strict=True)]
    widest = holes.pop(int(steps[ends].argmax()))
    return {"covered": covered, "gaps": holes, "forthcoming": [widest]}


def paths(axis: Axis, source: np.ndarray, others: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Rows of `others`, in the order that a frontier would meet them, and where each way begins."""
    homes = np.unique(source % axis.period if axis.period else source)
    nearest = homes[axis.nearest(others, homes)]
    ways = axis.offset(others, nearest)
    if axis.period:
        ways = _short_of_the_hole(ways, axis.period)
    backwards = ways < 0
    if min(backwards.sum(), (~backwards).sum()) < _MIN_PATH:
        backwards[:] = False
    for rows in map(np.flatnonzero, (~backwards, backwards)):
        if len(rows):
            path = rows[np.argsort(np.abs(ways[rows]), kind="stable")]
            yield path, float(nearest[path[0]])


def _short_of_the_hole(ways: np.ndarray, period: float) -> np.ndarray:
    """A drift that went most of the way round is followed the long way, not across its hole."""
    ahead = np.concatenate([[0], np.unique(ways % period), [period]])
    if np.diff(ahead).max() < 4 * _MIN_GAP * period:
        return ways
    last = ahead[np.diff(ahead).argmax()]
    return np.where(ways % period <= last, ways % period, ways % period - period)
