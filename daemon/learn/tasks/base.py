"""What training needs of a task. All that needs no Keras is in `cueline.store.tasks`."""

from typing import Protocol

import keras
import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.settings import CossSettings
from cueline.store.tasks.base import Shape

Layers = list[keras.Layer]


class Task(Protocol):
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
    loss: keras.losses.Loss
    """It takes the result of `targets`, and logits."""

    def default_layers(self, shape: Shape) -> tuple[Layers, Layers]:
        """The body and the head of the default network, for samples of this shape."""

    def class_logit(self, score: keras.KerasTensor, shape: Shape) -> keras.KerasTensor:
        """The head's output for an added class, from its score at each position of the features."""

    def stratum(self, labels: np.ndarray) -> np.ndarray:
        """The group of each sample, from 0 to `strata` - 1."""

    def batch(self, usual: int) -> int:
        """The batch size, given the usual one for inputs of this size."""

    def targets(self, examples: Examples) -> np.ndarray:
        """The labels in the form that `loss` takes."""

    def augment(
        self, x: np.ndarray, targets: np.ndarray, noise: Augmentation, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """An augmented batch and its targets."""

    def pseudo_label(
        self, pool: ModelOutputs, buffer: ReplayBuffer, settings: CossSettings
    ) -> Examples:
        """Label `pool`: the replay buffer's samples, then a window's. Weight 0 omits a sample."""

    def restyled(
        self, source: Examples, window: ModelOutputs, rng: np.random.Generator
    ) -> Examples:
        """The labelled source images, changed to look more like the window's."""

    def embeddings(self, features: keras.KerasTensor) -> keras.KerasTensor:
        """The encoder's output as [samples, patches, values], for the gate and IADA."""

    def embedding_labels(self, labels: np.ndarray, feature_shape: Shape) -> np.ndarray:
        """The class of each embedding, as [samples, patches]."""
