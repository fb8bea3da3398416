"""Inputs, and what a model makes of them."""

from dataclasses import dataclass

import numpy as np

from cueline.store.columns import Columns


@dataclass(frozen=True)
class ModelOutputs(Columns):
    x: np.ndarray
    probabilities: np.ndarray
    labels: np.ndarray
    strata: np.ndarray
    """One number for each sample, by which samples are grouped; see `Task.kinds`."""
    features: np.ndarray
    """For each sample, a vector at each of its sites: itself, or a grid of patches."""
    embedding_labels: np.ndarray

    @property
    def embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """The features and labels of all sites, a row for each."""
        return self.features.reshape(-1, self.features.shape[-1]), self.embedding_labels.ravel()
