"""Inputs, with a model's predictions and embeddings for them."""

from dataclasses import dataclass

import numpy as np

from cueline.store.columns import Columns


@dataclass(frozen=True)
class ModelOutputs(Columns):
    x: np.ndarray
    probabilities: np.ndarray
    labels: np.ndarray
    strata: np.ndarray
    """The group that each sample is balanced and compared within: to classify, its label."""
    features: np.ndarray
    """The embeddings of each sample: one for the whole, or one for each patch of a grid."""
    embedding_labels: np.ndarray

    @property
    def embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """All embeddings and their labels, with a row for each."""
        return self.features.reshape(-1, self.features.shape[-1]), self.embedding_labels.ravel()
