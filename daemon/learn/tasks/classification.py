"""The task of giving each sample one class."""

from dataclasses import replace

import keras
import numpy as np
from scipy import sparse

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation, mixup
from cueline.daemon.learn.augment.spectrum_match import restyled
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.measure.similarity import downsampled, nearest, unit
from cueline.daemon.settings import CossSettings

_SMOOTHING = 0.05
_SPREAD_ROUNDS = 10
_NEIGHBOURS_SAY = 0.8


class Classification:
    min_source_weight = 0.0
    labels_outlast_drift = False
    lr_scale = 1.0
    min_steps = 500

    def __init__(self, classes: int) -> None:
        self.strata = classes
        self.loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        self._one_hot = np.eye(classes, dtype=np.float32)

    def stratum(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def batch(self, usual: int) -> int:
        return usual

    def targets(self, examples: Examples) -> np.ndarray:
        return self._one_hot[examples.labels]

    def noisy(
        self, x: np.ndarray, targets: np.ndarray, noise: Augmentation, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return mixup(noise(x, rng), targets * (1 - _SMOOTHING) + _SMOOTHING / self.strata, rng)

    def pseudo_label(
        self, pool: ModelOutputs, memory: ReplayBuffer, settings: CossSettings
    ) -> Examples:
        """Old pseudo-labels are revised too; true labels never are."""
        known = np.flatnonzero(memory.is_source)
        truth = self._one_hot[memory.label[known]]
        beliefs = pool.probabilities.copy()
        beliefs[known] = truth
        # More neighbours than a third of a class would reach into the next class.
        if count := min(settings.neighbours, len(pool) // self.strata // 3):
            beliefs = _smoothed(beliefs, pool, count)
            beliefs[known] = truth
        return Examples.of(pool.x, beliefs.argmax(1), 1.0 * (beliefs.max(1) >= settings.confidence))

    def restyled(
        self, source: Examples, window: ModelOutputs, rng: np.random.Generator
    ) -> Examples:
        return replace(source, x=restyled(source.x, source.labels, window.x, window.labels, rng))

    def embeddings(self, features: keras.KerasTensor) -> keras.KerasTensor:
        flat = keras.layers.Reshape((-1, features.shape[-1]))(features)
        return keras.ops.mean(flat, axis=1, keepdims=True)

    def embedding_labels(self, labels: np.ndarray, feature_shape: tuple[int, ...]) -> np.ndarray:
        return labels[:, None]


def _smoothed(beliefs: np.ndarray, pool: ModelOutputs, count: int) -> np.ndarray:
    """Label propagation. The inputs are a second opinion that does not share the model's errors."""
    views = [unit(pool.features[:, 0]), unit(downsampled(pool.x, pool.x))]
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
