"""Source domain modelling (SDM): a generator of source features, for when the source is gone.

The paper trains a GAN. A Gaussian for each class has a closed form, and cannot collapse.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cueline.store.blobs import Blobs

_AXES = 48


@dataclass(frozen=True)
class Generator:
    means: np.ndarray
    axes: np.ndarray
    """Each class's principal axes, as long as its standard deviation along them."""
    floor: np.ndarray | float = 0.0
    """No feature is ever lower, as after a ReLU."""

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, classes: int) -> Self:
        means = np.zeros((classes, features.shape[1]), np.float32)
        axes = np.zeros((classes, _AXES, features.shape[1]), np.float32)
        for label in np.unique(labels):
            members = features[labels == label]
            means[label] = members.mean(0)
            _, lengths, directions = np.linalg.svd(members - means[label], full_matrices=False)
            found = (lengths[:, None] * directions)[:_AXES] / np.sqrt(len(members))
            axes[label, : len(found)] = found
        return cls(means, axes, np.minimum(features.min(0), 0))

    @classmethod
    def load(cls, blobs: Blobs, key: str) -> Self:
        return cls(**blobs.get_arrays(key))

    def save(self, blobs: Blobs) -> str:
        return blobs.put_arrays(vars(self))

    def __call__(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One row of features for each label."""
        features = self.means[labels]
        for label in np.unique(labels):
            rows = labels == label
            latent = rng.standard_normal((rows.sum(), self.axes.shape[1]), np.float32)
            features[rows] += latent @ self.axes[label]
        return np.maximum(features, self.floor)
