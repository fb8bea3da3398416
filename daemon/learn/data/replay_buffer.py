"""A domain's class-balanced replay buffer: the ids of the latest samples of each class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cueline.daemon.stream.replay import kept_rows
from cueline.store.blobs import Blobs
from cueline.store.columns import Columns
from cueline.store.store import Store


@dataclass(frozen=True)
class ReplayBuffer(Columns):
    id: np.ndarray
    label: np.ndarray
    """The sample's stratum (see `Task.stratum`). In classification, that is its class."""
    domain: np.ndarray
    is_source: np.ndarray
    """True for true labels, from the source or `teach`. Only pseudo-labels are ever revised."""

    @classmethod
    def labelled(cls, ids: np.ndarray, strata: np.ndarray, domain: np.ndarray | float) -> Self:
        return cls(ids, strata, np.full(len(ids), domain), np.ones(len(ids), bool))

    @classmethod
    def none(cls) -> Self:
        nothing = np.zeros(0, np.int64)
        return cls.labelled(nothing, nothing, 0.0)

    @classmethod
    def load(cls, store: Store, key: str) -> Self:
        """Leaves out samples that `gc` has deleted, which can happen after a rollback."""
        buffer = cls(**store.blobs.get_arrays(key))
        return buffer[store.retention.unexpired(buffer.id)]

    def save(self, blobs: Blobs) -> str:
        return blobs.put_arrays(vars(self))

    def extended(self, ids: np.ndarray, domain: float, labels: np.ndarray) -> Self:
        """Append a window's samples. `labels` covers the old samples, then the new ones."""
        return type(self)(
            np.concatenate([self.id, ids]),
            labels.astype(np.int64),
            np.concatenate([self.domain, np.full(len(ids), domain)]),
            np.concatenate([self.is_source, np.zeros(len(ids), bool)]),
        )

    def latest_labels(self) -> np.ndarray:
        """The labels of the samples that came as the last one did: from its domain's stream, or
        with true labels."""
        alike = (self.domain == self.domain[-1:]) & (self.is_source == self.is_source[-1:])
        return self.label[alike]

    def trimmed(self, window: int, classes: int) -> Self:
        return self[kept_rows(self.label, window, classes)]
