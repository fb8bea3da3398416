"""Inputs, with a model's predictions and embeddings for them."""

from dataclasses import dataclass

import numpy as np

from cueline.daemon.measure.boxes import frame_scores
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

    @property
    def predictions(self) -> np.ndarray:
        """In the form of the task's labels."""
        return self.labels

    @property
    def confidence(self) -> np.ndarray:
        return np.nan_to_num(self.probabilities).max(-1)

    def correctness(self, truth: np.ndarray) -> np.ndarray:
        """How right each prediction is, from 0 to 1."""
        return 1.0 * (self.labels == truth)


@dataclass(frozen=True)
class BoxOutputs(ModelOutputs):
    """Its `labels` and `probabilities` are those of a coarse mask, drawn from the boxes."""

    boxes: np.ndarray

    @property
    def predictions(self) -> np.ndarray:
        return self.boxes

    @property
    def confidence(self) -> np.ndarray:
        """None is claimed, since scores may rise while accuracy falls."""
        return np.zeros(len(self))

    def correctness(self, truth: np.ndarray) -> np.ndarray:
        return frame_scores(np.nan_to_num(self.boxes), truth)
