"""The task of giving each sample one class."""

from dataclasses import replace

import keras
import numpy as np
from scipy import sparse

from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.noise import Noise, blend
from cueline.daemon.learn.restyle import restyled
from cueline.daemon.learn.seen import Seen
from cueline.daemon.measure.similarity import nearest, sketch, unit
from cueline.daemon.settings import CossSettings

_SMOOTHING = 0.05
_SPREAD_ROUNDS = 10
_NEIGHBOURS_SAY = 0.8


class Classification:
    least_anchor = 0.0
    labels_outlast_drift = False
    pace = 1.0
    least_steps = 500

    def __init__(self, classes: int) -> None:
        self.kinds = classes
        self.loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        self._one_hot = np.eye(classes, dtype=np.float32)

    def kind(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def batch(self, usual: int) -> int:
        return usual

    def targets(self, examples: Examples) -> np.ndarray:
        return self._one_hot[examples.labels]

    def noisy(
        self, x: np.ndarray, targets: np.ndarray, noise: Noise, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return blend(noise(x, rng), targets * (1 - _SMOOTHING) + _SMOOTHING / self.kinds, rng)

    def pseudo_label(self, pool: Seen, memory: Memory, settings: CossSettings) -> Examples:
        """Old pseudo-labels are revised too; true labels never are."""
        known = np.flatnonzero(memory.is_source)
        truth = self._one_hot[memory.label[known]]
        beliefs = pool.probabilities.copy()
        beliefs[known] = truth
        # More neighbours than a third of a class would reach into the next class.
        if count := min(settings.neighbours, len(pool) // self.kinds // 3):
            beliefs = _smoothed(beliefs, pool, count)
            beliefs[known] = truth
        return Examples.of(pool.x, beliefs.argmax(1), 1.0 * (beliefs.max(1) >= settings.confidence))

    def restyled(self, source: Examples, window: Seen, rng: np.random.Generator) -> Examples:
        return replace(source, x=restyled(source.x, source.labels, window.x, window.labels, rng))

    def sites(self, features: keras.KerasTensor) -> keras.KerasTensor:
        flat = keras.layers.Reshape((-1, features.shape[-1]))(features)
        return keras.ops.mean(flat, axis=1, keepdims=True)

    def site_labels(self, labels: np.ndarray, feature_shape: tuple[int, ...]) -> np.ndarray:
        return labels[:, None]


def _smoothed(beliefs: np.ndarray, pool: Seen, count: int) -> np.ndarray:
    """Label propagation. The inputs are a second opinion that does not share the model's errors."""
    views = [unit(pool.features[:, 0]), unit(sketch(pool.x, pool.x))]
    neighbours = nearest(np.hstack(views), count)
    starts = np.arange(0, neighbours.size + 1, count)
    links = sparse.csr_array(
        (np.ones(neighbours.size), neighbours.ravel(), starts), (len(pool),) * 2
    )
    links += links.T
    degree = links.sum(1)[:, None]
    spread = beliefs
    for _ in range(_SPREAD_ROUNDS):
        spread = _NEIGHBOURS_SAY * (links @ spread) / degree + (1 - _NEIGHBOURS_SAY) * beliefs
    return spread
