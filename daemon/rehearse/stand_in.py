"""A small scikit-learn network that takes the model's place in a rehearsal or a dry run."""

from copy import copy, deepcopy
from typing import Self

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.measure.similarity import downsampled, thumbnails
from cueline.store.records import Samples

_SOURCE_DRAWS, _WINDOW_DRAWS = 60_000, 6_000
_MAX_VALUES = 2**26
_IMAGE_NOISE, _FEATURE_NOISE = 0.1, 0.3


class StandIn:
    """It classifies whole inputs. Where those have no labels, or have masks, it learns clusters."""

    def __init__(self, source: Samples, classes: int) -> None:
        from sklearn.cluster import KMeans  # Slow to import.
        from sklearn.neural_network import MLPClassifier

        self._source, self._classes, labels = source.x, np.arange(classes), source.y
        self._scale = max(thumbnails(source.x).max(), 1) if source.x.ndim == 4 else 1
        self._network = MLPClassifier((96, 96), learning_rate_init=0.003, random_state=0)
        if labels is None or labels.ndim > 1:
            clusters = KMeans(min(classes, len(source)), random_state=0)
            labels = clusters.fit_predict(self._inputs(source.x))
        self._fit(source.x, labels, _SOURCE_DRAWS)

    def observe(self, x: np.ndarray) -> ModelOutputs:
        if not len(x):
            return self.observe(self._source[:1])[:0]
        features, network = self._inputs(x), self._network
        labels = (probabilities := network.predict_proba(features)).argmax(1)
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            features = np.maximum(features @ weights + bias, 0)
        return ModelOutputs(x, probabilities, labels, labels, features[:, None], labels[:, None])

    def logits(self, x: np.ndarray) -> np.ndarray:
        found = self.observe(x).features[:, 0] @ self._network.coefs_[-1]
        found += self._network.intercepts_[-1]
        # For two classes, scikit-learn has a single output.
        return np.pad(found, ((0, 0), (len(self._classes) - found.shape[1], 0)))

    def trained(
        self,
        x: np.ndarray,
        labels: np.ndarray,
        draws: int = _WINDOW_DRAWS,
        odds: np.ndarray | None = None,
    ) -> Self:
        """A copy that has been trained further."""
        student = copy(self)
        student._network = deepcopy(self._network)
        student._fit(x, labels, draws, odds)
        return student

    def _fit(
        self, x: np.ndarray, labels: np.ndarray, draws: int, odds: np.ndarray | None = None
    ) -> None:
        """Without `odds`, images are drawn in balance, so that a burst of one class cannot displace
        the others. For feature vectors that would move the boundaries of overlapping classes."""
        rng, inputs = np.random.default_rng(0), self._inputs(x)
        if odds is None:
            odds = 1 / np.bincount(labels)[labels] if x.ndim == 4 else np.ones(len(x))
        draws = min(draws, _MAX_VALUES // inputs.shape[1])
        rows = rng.choice(len(x), draws, p=odds / odds.sum())
        noise = _IMAGE_NOISE if x.ndim == 4 else _FEATURE_NOISE
        noisy = inputs[rows] + noise * rng.standard_normal((draws, inputs.shape[1]), np.float32)
        self._network.partial_fit(noisy, labels[rows], classes=self._classes)

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        return thumbnails(x) / self._scale if x.ndim == 4 else downsampled(x, self._source)
