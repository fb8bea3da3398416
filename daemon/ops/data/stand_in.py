"""A small scikit-learn network that takes the model's place in a dry run, so Keras never loads."""

from copy import copy, deepcopy
from typing import Self

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.measure.similarity import downsampled, evenly, thumbnails
from cueline.store.records import Samples

_SOURCE_DRAWS, _WINDOW_DRAWS = 60_000, 6_000
_WIDTH, _NOISE, _PATCHES_ACROSS = 96, 0.1, 7


class StandIn:
    """It classifies downsampled inputs or, to segment, the patches on a grid."""

    def __init__(self, source: Samples, output_shape: tuple[int, ...]) -> None:
        from sklearn.cluster import KMeans  # Slow to import.
        from sklearn.neural_network import MLPClassifier

        *mask_shape, self._classes = output_shape
        self._source, self._grid = source.x, [evenly(side, _PATCHES_ACROSS) for side in mask_shape]
        self._scale = np.float32(max(source.x.max(), 1))
        self._network = MLPClassifier((_WIDTH, _WIDTH), learning_rate_init=0.003, random_state=0)
        inputs, labels = self._inputs(source.x), source.y
        if labels is None:
            labels = KMeans(min(self._classes, len(inputs)), random_state=0).fit_predict(inputs)
        elif self._grid:
            labels = labels[:, self._grid[0][:, None], self._grid[1]].ravel()
        self._fit(inputs[labels < self._classes], labels[labels < self._classes], _SOURCE_DRAWS)

    def observe(self, x: np.ndarray) -> ModelOutputs:
        if not len(x):
            return self.observe(self._source[:1])[:0]
        features, network = self._inputs(x), self._network
        probabilities = network.predict_proba(features).reshape(len(x), -1, self._classes)
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            features = np.maximum(features @ weights + bias, 0)
        labels, features = probabilities.argmax(-1), features.reshape(len(x), -1, _WIDTH)
        strata = np.zeros(len(x), int) if self._grid else labels[:, 0]
        return ModelOutputs(x, probabilities, labels, strata, features, labels)

    def self_trained(self, outputs: ModelOutputs) -> Self:
        """A copy that has been trained on its own pseudo-labels."""
        student = copy(self)
        student._network = deepcopy(self._network)
        student._fit(self._inputs(outputs.x), outputs.labels.ravel(), _WINDOW_DRAWS)
        return student

    def _fit(self, inputs: np.ndarray, labels: np.ndarray, draws: int) -> None:
        rng = np.random.default_rng(0)
        rows = rng.integers(len(inputs), size=draws)
        noisy = inputs[rows] + _NOISE * rng.standard_normal((draws, inputs.shape[1]), np.float32)
        self._network.partial_fit(noisy, labels[rows], classes=np.arange(self._classes))

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        """A row for each sample, or for each patch: 3 × 3 pixels, and their place in the image."""
        if x.ndim != 4:
            return downsampled(x, self._source)
        if not self._grid:
            return thumbnails(x) / self._scale / (x[0].size // thumbnails(x[:1]).size)
        rows, columns = (np.clip(at[:, None] + [-2, 0, 2], 0, at[-1]) for at in self._grid)
        patches = x[:, rows[:, None, :, None], columns[None, :, None, :]] / (self._scale / 2)
        places = np.stack(
            np.meshgrid(*(2 * at / at[-1] - 1 for at in self._grid), indexing="ij"), -1
        )
        places = np.tile(places.reshape(-1, 2), (len(x), 1))
        return np.hstack([patches.reshape(len(places), -1), places], dtype=np.float32)
