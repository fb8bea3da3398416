"""The `covered` output: whether a version knows both a sample's context and its input."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from cueline.daemon.measure.novelty import Description, Detector
from cueline.daemon.serve.detectors import Detectors
from cueline.daemon.stream.axis import Axis, Stretches
from cueline.store.manifest import Manifest
from cueline.store.records import DRIFT_HOLDS, Hold
from cueline.store.store import Store

_LATEST_SAMPLES = 20
_ROUNDING = 1e-6
"""In domain widths. A context is stored as a centre and an offset, whose sum is not exact."""
_MAX_VALUES = 2**20
"""The most input values that are tested at once, which bounds the working memory."""


def held_contexts(store: Store) -> list[Hold]:
    """The holds that concern the drift, and that later samples have not overtaken."""
    return store.holds.prevailing(DRIFT_HOLDS, _LATEST_SAMPLES)


def covered_stretches(frontier: Manifest, holds: Sequence[Hold]) -> Stretches:
    """The axis, cut into intervals whose owner is True where the context is covered.

    A live stream is always a little ahead of its model, so each reach counts for one more domain
    width on either side, or up to the next hold.
    """
    axis = Axis.of(frontier.spec)
    reaches = _spans(axis, [(d.centre, d.low, d.high) for d in frontier.domains.values()])
    held = _spans(axis, [(hold.domain, hold.low, hold.high) for hold in holds])
    low, high = reaches.T[..., None]
    below = np.where(held[:, 0] < low, held[:, 1], -np.inf).max(1, initial=-np.inf)
    above = np.where(held[:, 1] > high, held[:, 0], np.inf).min(1, initial=np.inf)
    reaches[:, 0] -= np.clip(reaches[:, 0] - below, 0, axis.width)
    reaches[:, 1] += np.clip(above - reaches[:, 1], 0, axis.width)
    edges = np.unique(np.concatenate([reaches, held]))
    covered = _inside(edges, reaches) & ~_inside(edges, held)
    return Stretches(edges, np.append(False, covered), axis.period)


class Coverage:
    """Safe to share between threads."""

    def __init__(
        self, store: Store, version: int, detectors: Detectors, holds: Sequence[Hold]
    ) -> None:
        self._versions, self._version = store.versions, version
        self._manifest = manifest = store.versions.manifest(version)
        self._memories = {centre: domain.memory for centre, domain in manifest.domains.items()}
        self._detector = cache(lambda memory: detectors.get(manifest, memory))
        self._unfitted = Detector.unfitted(manifest.spec.shape)
        self._batch = max(1, _MAX_VALUES // math.prod(manifest.spec.shape))
        self.update(holds)

    def warm(self) -> None:
        for memory in self._memories.values():
            self._detector(memory)

    def update(self, holds: Sequence[Hold]) -> None:
        """Take in these holds and the latest sightings. Both change without a new version."""
        frontier = self._versions.frontier(self._version)
        self._stretches = covered_stretches(frontier, holds)
        # A model without its source has no known context until the stream gives it a reference.
        self._has_frontier = bool(
            holds or frontier.spec.source_size or any(map(self._detector, self._memories.values()))
        )
        self.holds = holds

    def __call__(self, x: np.ndarray, context: np.ndarray | None, domain: np.ndarray) -> np.ndarray:
        """`domain` is the one that answered for each sample."""
        covered = self._is_familiar(x, domain)
        if context is not None and self._has_frontier:
            covered &= self._stretches.find(context)
        return covered

    def _is_familiar(self, x: np.ndarray, domain: np.ndarray) -> np.ndarray:
        """Whether any domain's detector accepts the input. Mostly the first one asked does."""
        if len(x) > self._batch:
            parts = (slice(i, i + self._batch) for i in range(0, len(x), self._batch))
            return np.concatenate([self._is_familiar(x[rows], domain[rows]) for rows in parts])
        inputs, first = Description.of(x), self._memories[domain[0]]
        if detector := self._detector(first):
            if (familiar := detector.accepts(inputs)).all():
                return familiar
        else:
            familiar = np.zeros(len(x), bool)
        answering = [self._memories[centre] for centre in domain.tolist()]
        for memory in dict.fromkeys([*answering, *self._memories.values()]):
            rows = ~familiar
            if (detector := self._detector(memory)) is None:
                detector, rows = self._unfitted, rows & np.equal(answering, memory)
            familiar[rows] = detector.accepts(inputs[rows])
            if familiar.all():
                break
        return familiar


def _spans(axis: Axis, places: list[tuple[float, float, float]]) -> np.ndarray:
    """Rows of start and end, from centres and offsets. A period repeats them on either side."""
    table = np.reshape(places, (-1, 3)).astype(float)
    spans = table[:, :1] + table[:, 1:] + np.array([-1, 1]) * _ROUNDING * axis.width
    turns = (-axis.period, 0, axis.period) if axis.period else (0,)
    return np.concatenate([spans + turn for turn in turns])


def _inside(points: np.ndarray, spans: np.ndarray) -> np.ndarray:
    starts, ends = np.sort(spans, axis=0).T
    return starts.searchsorted(points, "right") > ends.searchsorted(points, "right")
