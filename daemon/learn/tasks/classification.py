"""Training for classification: cross-entropy with mixup, and label propagation."""

from dataclasses import replace
from typing import Self

import keras
import numpy as np
from keras import layers

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation, mixup, shifted
from cueline.daemon.learn.augment.spectrum_match import Style, with_class_mix
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.architectures import DROPOUT, vector_encoder
from cueline.daemon.learn.networks.resnet import ResNet
from cueline.daemon.learn.tasks.base import Batch, Layers, Task
from cueline.daemon.measure.propagation import propagated
from cueline.daemon.settings import CossSettings
from cueline.store.manifest import Spec
from cueline.store.tasks.base import Shape

_FILTERS, _FEATURES = (32, 32, 64, 96, 128), 192
_LABEL_SMOOTHING = 0.05
_MIN_BACKBONE_SIDE = 64
"""A backbone shrinks an image 32 times, so smaller ones are enlarged."""


class Classification(Task):
    min_source_weight = 0.0
    labels_outlast_drift = False
    lr_scale = 1.0
    min_steps = 500
    backbone_steps, backbone_rate = 450, 4e-3

    def __init__(self, classes: int) -> None:
        self.strata = classes
        self.loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        self._one_hot = np.eye(classes, dtype=np.float32)

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(len(spec.classes))

    def default_layers(self, shape: Shape) -> tuple[Layers, Layers]:
        body = vector_encoder(shape, _FILTERS, _FEATURES, "relu")
        return body, [layers.Dropout(DROPOUT), layers.Dense(self.strata)]

    def on_backbone(self, backbone: ResNet, image: keras.KerasTensor) -> keras.KerasTensor:
        if (zoom := _MIN_BACKBONE_SIDE / max(image.shape[1:3])) > 1:
            image = layers.Resizing(*(round(zoom * side) for side in image.shape[1:3]))(image)
        return layers.GlobalAveragePooling2D()(backbone(image)[-1])

    def class_logit(self, score: keras.KerasTensor, shape: Shape) -> keras.KerasTensor:
        return keras.ops.mean(layers.Reshape((-1, 1))(score), axis=1)

    def stratum(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def batch(self, usual: int) -> int:
        return usual

    def prepare(
        self, examples: Examples, noise: Augmentation | None, rng: np.random.Generator
    ) -> Batch:
        x, targets = examples.x, self._one_hot[examples.labels]
        return self.augment(x, targets, noise, rng) if noise else (x, targets)

    def for_batch_norm(self) -> Task:
        return _ShiftsOnly(self.strata)

    def augment(
        self, x: np.ndarray, targets: np.ndarray, noise: Augmentation, rng: np.random.Generator
    ) -> Batch:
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


class _ShiftsOnly(Classification):
    def augment(
        self, x: np.ndarray, targets: np.ndarray, noise: Augmentation, rng: np.random.Generator
    ) -> Batch:
        """Cutout adds edges and mixup lowers contrast, so both would spoil the batch statistics."""
        return (shifted(x, rng) if noise.is_image else x), targets
