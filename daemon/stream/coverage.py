"""Which ranges of context the data covers, and which it lacks."""

import numpy as np

from cueline.daemon.stream.axis import Axis

Span = dict[str, float | None]
_MIN_GAP = 1 / 40
"""A share of the period, or of all that the data spans."""
_USUAL_STEPS = 2.5


def span(axis: Axis, low: float, high: float) -> Span:
    """With a period, `high` is less than `low` where the span crosses the wrap."""
    if axis.period:
        low, high = low % axis.period, high % axis.period or axis.period * (high != low)
    return {"low": float(low), "high": float(high)}


def around(axis: Axis, contexts: np.ndarray) -> Span:
    """The span of neighbouring contexts."""
    places = contexts[0] + axis.offset(contexts, contexts[0])
    return span(axis, places.min(), places.max())


def coverage(axis: Axis, source: np.ndarray, others: np.ndarray) -> dict[str, list[Span]]:
    """`gaps` lie between the `covered` spans, and `forthcoming` contexts lie beyond them all."""
    period, both = axis.period, np.concatenate([source, others])
    places = np.unique(both % period if period else both)
    steps = np.diff(places, append=places[0] + period if period else places[-1])
    # The usual spacing of the samples, such as an hour between readings, is not a gap.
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
