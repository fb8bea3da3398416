"""What training needs of a task. All that needs no Keras is in `cueline.store.tasks`."""

from abc import ABC, abstractmethod
from typing import Self

import keras
import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.networks.resnet import ResNet
from cueline.daemon.settings import CossSettings
from cueline.store.manifest import Spec
from cueline.store.tasks.base import Shape

Layers = list[keras.Layer]
Batch = tuple[np.ndarray, np.ndarray]
"""Inputs, and their labels in the form that the loss takes."""


class Task(ABC):
    strata: int
    """The number of groups by which the replay buffer, weights and drift test are balanced."""
    min_source_weight: float
    """The minimum weight of true labels in a batch, where pseudo-labels have weight 1."""
    labels_outlast_drift: bool
    """Whether old labelled samples stay in training after `teach` has brought new labels."""
    lr_scale: float
    """The factor on the learning rates of an increment, for the default network."""
    min_steps: int
    """The minimum number of steps that the default network trains on the source."""
    backbone_steps: int
    backbone_rate: float
    """The most steps that a pretrained network does, and their peak learning rate."""
    warm_up_steps = 200
    """The most steps on a restyled source before a model is measured against version 1."""
    loss: keras.losses.Loss
    """It takes the second part of a `Batch`, and the head's output."""

    @classmethod
    @abstractmethod
    def of(cls, spec: Spec) -> Self: ...

    @abstractmethod
    def default_layers(self, shape: Shape) -> tuple[Layers, Layers]:
        """The body and the head of the default network, for samples of this shape."""

    @abstractmethod
    def on_backbone(self, backbone: ResNet, image: keras.KerasTensor) -> keras.KerasTensor:
        """The features that the default head takes, from a pretrained network."""

    def activation(self, logits: keras.KerasTensor) -> keras.KerasTensor:
        """The model's output, from the head's."""
        return keras.layers.Softmax()(logits)

    @abstractmethod
    def class_logit(self, score: keras.KerasTensor, shape: Shape) -> keras.KerasTensor:
        """The head's output for an added class, from its score at each position of the features."""

    @abstractmethod
    def stratum(self, labels: np.ndarray) -> np.ndarray:
        """The group of each sample, from 0 to `strata` - 1."""

    @abstractmethod
    def batch(self, usual: int) -> int:
        """The batch size, given the usual one for inputs of this size."""

    @abstractmethod
    def prepare(
        self, examples: Examples, noise: Augmentation | None, rng: np.random.Generator
    ) -> Batch:
        """A batch to train on. It is augmented if there is `noise`."""

    def for_batch_norm(self) -> Task:
        """The task as it is trained while batch normalisation takes its statistics."""
        return self

    def outputs(
        self, x: np.ndarray, outputs: np.ndarray, embeddings: np.ndarray, features: Shape
    ) -> ModelOutputs:
        """What the gate sees of a forward pass. `features` is the shape of the encoder's output."""
        labels = outputs.argmax(-1)
        by_embedding = self.embedding_labels(labels, features)
        return ModelOutputs(x, outputs, labels, self.stratum(labels), embeddings, by_embedding)

    @abstractmethod
    def pseudo_label(
        self, pool: ModelOutputs, buffer: ReplayBuffer, settings: CossSettings
    ) -> Examples:
        """Label `pool`: the replay buffer's samples, then a window's. Weight 0 omits a sample."""

    @abstractmethod
    def restyled(
        self, source: Examples, window: ModelOutputs, rng: np.random.Generator
    ) -> Examples:
        """The labelled source images, changed to look more like the window's."""

    @abstractmethod
    def embeddings(self, features: keras.KerasTensor) -> keras.KerasTensor:
        """The encoder's output as [samples, patches, values], for the gate and IADA."""

    @abstractmethod
    def embedding_labels(self, labels: np.ndarray, feature_shape: Shape) -> np.ndarray:
        """The class of each embedding, as [samples, patches]."""
