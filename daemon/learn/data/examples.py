"""Inputs with labels to train on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cueline.store.columns import Columns
from cueline.store.tasks.segmentation import nothing_omitted


@dataclass(frozen=True)
class Examples(Columns):
    """In training, each example is drawn in proportion to its weight."""

    x: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    omits: np.ndarray
    """For each mask, the classes that its annotation leaves out."""

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        omits: np.ndarray | None = None,
    ) -> Self:
        """Unless given, the weights are equal and add up to 1."""
        weights = np.full(len(x), 1 / max(len(x), 1)) if weights is None else weights
        return cls(x, labels, weights, nothing_omitted(len(x)) if omits is None else omits)

    def with_total_weight(self, total: float) -> Self:
        return self.of(self.x, self.labels, self.weights * total / self.weights.sum(), self.omits)

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` shuffled row indices, drawn by systematic resampling of the weights."""
        edges = np.cumsum(self.weights, dtype=float)
        points = (np.arange(count) + rng.random()) * (edges[-1] / count)
        return rng.permutation(np.minimum(np.searchsorted(edges, points), len(edges) - 1))
