"""Training for classification: cross-entropy with mixup, and label propagation."""

from dataclasses import replace

import keras
import numpy as np
from keras import layers

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation, mixup
from cueline.daemon.learn.augment.spectrum_match import Style, with_class_mix
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.architectures import DROPOUT, vector_encoder
from cueline.daemon.learn.tasks.base import Layers
from cueline.daemon.measure.propagation import propagated
from cueline.daemon.settings import CossSettings
from cueline.store.tasks import Classify
from cueline.store.tasks.base import Shape

_FILTERS, _FEATURES = (32, 32, 64, 96, 128), 192
_LABEL_SMOOTHING = 0.05


class Classification:
    min_source_weight = 0.0
    labels_outlast_drift = False
    lr_scale = 1.0
    min_steps = 500
    stratum = Classify().strata

    def __init__(self, classes: int) -> None:
        self.strata = classes
        self.loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        self._one_hot = np.eye(classes, dtype=np.float32)

    def default_layers(self, shape: Shape) -> tuple[Layers, Layers]:
        body = vector_encoder(shape, _FILTERS, _FEATURES, "relu")
        return body, [layers.Dropout(DROPOUT), layers.Dense(self.strata)]

    def class_logit(self, score: keras.KerasTensor, shape: Shape) -> keras.KerasTensor:
        return keras.ops.mean(layers.Reshape((-1, 1))(score), axis=1)

    def batch(self, usual: int) -> int:
        return usual

    def targets(self, examples: Examples) -> np.ndarray:
        return self._one_hot[examples.labels]

    def augment(
        self, x: np.ndarray, targets: np.ndarray, noise: Augmentation, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        smoothed = targets * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / self.strata
        return mixup(noise(x, rng), smoothed, rng)

    def pseudo_label(
        self, pool: ModelOutputs, buffer: ReplayBuffer, settings: CossSettings
    ) -> Examples:
        """Old pseudo-labels are revised too; true labels never are."""
        known = np.flatnonzero(buffer.is_source)
        truth = self._one_hot[buffer.label[known]]
        scores = pool.probabilities.copy()
        scores[known] = truth
        scores = propagated(scores, pool.features[:, 0], pool.x, settings.neighbours)
        scores[known] = truth
        return Examples.of(pool.x, scores.argmax(1), 1.0 * (scores.max(1) >= settings.confidence))

    def restyled(
        self, source: Examples, window: ModelOutputs, rng: np.random.Generator
    ) -> Examples:
        alike = source.x[with_class_mix(source.labels, window.labels, len(source) // 4 + 1, rng)]
        return replace(source, x=Style.between(alike, window.x)(source.x, rng))

    def embeddings(self, features: keras.KerasTensor) -> keras.KerasTensor:
        flat = layers.Reshape((-1, features.shape[-1]))(features)
        return keras.ops.mean(flat, axis=1, keepdims=True)

    def embedding_labels(self, labels: np.ndarray, feature_shape: Shape) -> np.ndarray:
        return labels[:, None]
