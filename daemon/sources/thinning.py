"""Which of a camera's frames are worth storing."""

import time

import numpy as np

from cueline.store.records import State
from cueline.store.store import Store

_MAX_UNUSED = 20_000
_COUNT_SECONDS = 30


class Thinning:
    """Retention never deletes waiting or held samples, so a camera slows down as they pile up.

    With n times `_MAX_UNUSED` of them, one frame in n² is stored. They then grow with the cube
    root of time, while the stream still shows when the scene has changed.
    """

    def __init__(self, store: Store) -> None:
        self._ledger = store.ledger
        self._previous: np.ndarray | None = None
        self._share, self._credit, self._counted_at = 1.0, 0.0, -np.inf

    def repeats(self, x: np.ndarray) -> bool:
        """Whether the frame equals the one before. The gate would hold such copies for ever."""
        previous, self._previous = self._previous, x
        return previous is not None and np.array_equal(previous, x)

    def admits(self) -> bool:
        self._credit += self._share
        admitted = self._credit >= 1
        self._credit -= admitted
        return admitted

    def update(self) -> None:
        if time.monotonic() - self._counted_at > _COUNT_SECONDS:
            unused = sum(map(self._ledger.count, (State.QUEUED, State.HELD)))
            self._share = (_MAX_UNUSED / max(unused, _MAX_UNUSED)) ** 2
            self._counted_at = time.monotonic()
