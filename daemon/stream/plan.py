"""Which samples the next increment takes, and from which model it starts. Pure functions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cueline.daemon.measure.similarity import evenly
from cueline.daemon.stream.axis import Axis
from cueline.store.manifest import Domain, Manifest, Spec
from cueline.store.records import Entries, Hold, Queue

_DEEP_BACKLOG = 100
"""A backlog of more windows than this is thinned..."""
_STEPS_PER_DOMAIN = 8
"""...down to this many increments for each domain."""
_MAX_VALUES = 2**25
_PER_CLASS = 100
"""The window of a model that came without its source."""


@dataclass(frozen=True)
class Approach:
    """A range of context, seen from the nearest adapted model."""

    start: Domain
    gap: float

    def crosses_a_hole(self, spec: Spec) -> bool:
        """Whether more is missing than when the context steps from one domain to the next."""
        return self.gap > 1.1 * spec.domain_width


@dataclass(frozen=True)
class Plan:
    domain: float
    approach: Approach
    span: Entries
    """The samples that the increment covers, nearest to the frontier first."""
    drawn: np.ndarray
    """The rows of `span` that it learns from; it passes over the others."""

    @property
    def window(self) -> Entries:
        return self.span[self.drawn]

    @property
    def passed_over(self) -> Entries:
        return self.span[np.delete(np.arange(len(self.span)), self.drawn)]

    @property
    def skipped(self) -> float:
        """The context that went by without samples; 0 if the context moves in discrete steps."""
        return self.approach.gap if np.ptp(self.span.context) else 0.0

    def first(self, count: int) -> Plan:
        """The same plan, cut short after `count` samples of its window."""
        end = self.drawn[count] if count < len(self.drawn) else len(self.span)
        return Plan(self.domain, self.approach, self.span[:end], self.drawn[:count])

    def reached(self, frontier: Manifest) -> Domain:
        """The plan's domain, with the starting model and a reach that takes in the span."""
        span = span_of(Axis.of(frontier.spec), self.domain, self.span.context)
        return extended(frontier, self.approach.start, span)


def span_of(axis: Axis, domain: float, contexts: np.ndarray) -> Queue:
    offsets = axis.offset(contexts, domain)
    return Queue(domain, len(offsets), float(offsets.min()), float(offsets.max()))


def spans(axis: Axis, contexts: np.ndarray) -> list[Queue]:
    """One for each domain that the contexts lie in."""
    homes = axis.domain(contexts)
    return [
        span_of(axis, centre, contexts[homes == centre]) for centre in np.unique(homes).tolist()
    ]


def extended(frontier: Manifest, start: Domain, span: Queue | Hold) -> Domain:
    """The span's domain, with `start`'s model and a reach that takes in the span."""
    if start.centre == span.domain:
        return start.reaching(span.low, span.high)
    place = start.lent_to(span.domain, span.low, span.high)
    is_source = any(domain.centre == span.domain for domain in frontier.sources)
    return replace(place, grown_from=None) if is_source else place


def answering(manifest: Manifest, contexts: Iterable[float]) -> list[Domain]:
    """For each context, the domain whose model it is routed to."""
    domains, centres = list(manifest.domains.values()), np.array(list(manifest.domains))
    nearest = Axis.of(manifest.spec).nearest(np.array(list(contexts)), centres)
    return [domains[index] for index in nearest]


def ample(spec: Spec) -> int:
    """Enough samples for an increment: the source's size shows how many the problem takes."""
    return spec.source_size // 5 if spec.source_size else _PER_CLASS * len(spec.classes)


def window_size(spec: Spec, chosen: int | None) -> int:
    values = spec.task_type.window_cost(spec.shape, len(spec.classes))
    return chosen or max(20, min(ample(spec), 1_000, _MAX_VALUES // values))


def is_due(backlog: int, window: int, waited: float, max_wait: float) -> bool:
    return backlog >= window or (backlog > 0 and waited >= max_wait)


def approach(frontier: Manifest, place: Queue | Hold) -> Approach:
    """The domain's own model if it has one, else the one whose reach comes nearest."""
    axis = Axis.of(frontier.spec)
    own = frontier.domains.get(place.domain)
    domains = [own] if own else list(frontier.domains.values())
    centre, low, high = np.array([(d.centre, d.low, d.high) for d in domains]).T
    half = (place.high - place.low) / 2
    gaps = axis.gap(place.domain + place.low + half, centre + low - half, centre + high + half)
    return Approach(domains[gaps.argmin()], float(gaps.min()))


def next_queue(frontier: Manifest, queues: Sequence[Queue], last_adapted: float | None) -> Queue:
    """Finish the domain that was last adapted, then take the one nearest to the frontier.

    Among domains that are about as near, the one nearest to the source goes first. So the frontier
    grows in both directions, and each model is as few steps as possible from true labels.
    """
    axis = Axis.of(frontier.spec)
    sources = np.array([domain.centre for domain in frontier.sources])

    def urgency(queue: Queue) -> tuple[float, ...]:
        gap = approach(frontier, queue).gap
        return gap // (axis.width / 2), np.abs(axis.offset(queue.domain, sources)).min(), gap

    return next((q for q in queues if q.domain == last_adapted), None) or min(queues, key=urgency)


def worth_retrying(frontier: Manifest, holds: Sequence[Hold]) -> list[Hold]:
    """The holds that the frontier has come nearer to since they were tried."""
    rounding = 1e-6 * frontier.spec.domain_width
    return [h for h in holds if h.gap and approach(frontier, h).gap < h.gap - rounding]


def plan(frontier: Manifest, queue: Queue, queued: Entries, window: int, backlog: int) -> Plan:
    """The next increment on one domain, whose backlog is `queued`."""
    axis = Axis.of(frontier.spec)
    start = approach(frontier, queue).start
    gaps = axis.gap(queued.context, start.centre + start.low, start.centre + start.high)
    offsets = axis.offset(queued.context, queue.domain)
    deep = backlog > _DEEP_BACKLOG * window
    if np.count_nonzero(gaps == 0) >= min(window, len(queued)) / 2:
        rows = _revisit(np.flatnonzero(gaps == 0), offsets, window, deep)
    else:
        sides = np.sign(axis.offset(queued.context, start.centre + (start.low + start.high) / 2))
        rows = _advance(gaps, sides, window, axis.width / _STEPS_PER_DOMAIN if deep else None)
    drawn = evenly(len(rows), window) if deep else np.arange(len(rows))
    return Plan(queue.domain, Approach(start, float(gaps[rows].min())), queued[rows], drawn)


def _revisit(rows: np.ndarray, offsets: np.ndarray, window: int, deep: bool) -> np.ndarray:
    """Within a model's reach there is no frontier, so each window spreads over all of it."""
    rows = rows[np.argsort(offsets[rows], kind="stable")]
    steps = _steps(len(rows), window)
    return rows[:: min(steps, _STEPS_PER_DOMAIN) if deep else steps]


def _advance(gaps: np.ndarray, sides: np.ndarray, window: int, stride: float | None) -> np.ndarray:
    """The samples just beyond the reach, on the side that has the nearest."""
    side = sides[np.where(gaps > 0, gaps, np.inf).argmin()]
    rows = np.flatnonzero((sides == side) | (gaps == 0))
    rows = rows[np.argsort(gaps[rows], kind="stable")]
    ordered = gaps[rows]
    count = math.ceil(len(rows) / _steps(len(rows), window))
    # Samples of one context stay together, if that changes the window by less than half.
    tied = np.flatnonzero(ordered == ordered[count - 1])
    edge = min(tied[0], tied[-1] + 1, key=lambda edge: abs(edge - count))
    if abs(edge - count) < count / 2:
        count = int(edge)
    if stride is not None:
        count = max(count, int(np.searchsorted(ordered, ordered[0] + stride, "right")))
    return rows[:count]


def _steps(count: int, window: int) -> int:
    """Equal windows, so that no small remainder is left at the end of a domain."""
    return max(1, round(count / window))
