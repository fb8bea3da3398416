"""A domain's replay memory: the latest samples of each class, by ledger id.

Keeping them by class is what lets a rare or absent class survive a long stretch without it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cueline.store.blobs import Blobs
from cueline.store.columns import Columns
from cueline.store.store import Store

_WINDOWS_KEPT = 2
_MIN_PER_CLASS = 5


@dataclass(frozen=True)
class ReplayBuffer(Columns):
    id: np.ndarray
    label: np.ndarray
    """The sample's kind, which is its class unless it is segmented."""
    domain: np.ndarray
    is_source: np.ndarray
    """True where the label is the source's or was taught, and so is never revised."""

    @classmethod
    def labelled(cls, ids: np.ndarray, strata: np.ndarray, domain: np.ndarray | float) -> Self:
        return cls(ids, strata, np.full(len(ids), domain), np.ones(len(ids), bool))

    @classmethod
    def none(cls) -> Self:
        nothing = np.zeros(0, np.int64)
        return cls.labelled(nothing, nothing, 0.0)

    @classmethod
    def load(cls, store: Store, key: str) -> Self:
        """Less any samples that `gc` has taken, which only a rollback can come upon."""
        memory = cls(**store.blobs.get_arrays(key))
        return memory[store.retention.unexpired(memory.id)]

    def save(self, blobs: Blobs) -> str:
        return blobs.put_arrays(vars(self))

    def extended(self, ids: np.ndarray, domain: float, labels: np.ndarray) -> Self:
        """With a window's samples added; `labels` covers the old samples, then the new."""
        return type(self)(
            np.concatenate([self.id, ids]),
            labels.astype(np.int64),
            np.concatenate([self.domain, np.full(len(ids), domain)]),
            np.concatenate([self.is_source, np.zeros(len(ids), bool)]),
        )

    def trimmed(self, window: int, classes: int) -> Self:
        most = max(_MIN_PER_CLASS, _WINDOWS_KEPT * window // classes)
        latest = [np.flatnonzero(self.label == label)[-most:] for label in range(classes)]
        return self[np.sort(np.concatenate(latest))]
