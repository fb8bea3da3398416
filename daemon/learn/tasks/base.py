"""A task is all that differs between labelling a sample and labelling its pixels."""

from typing import Protocol

import keras
import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.basic import Augmentation
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.settings import CossSettings


class Task(Protocol):
    strata: int
    """Memory, weights and the drift test go by kind of sample: its class, if it has just one."""
    min_source_weight: float
    """The least weight of true labels in a batch, where the stream's is 1."""
    labels_outlast_drift: bool
    """Whether an old sample stays a true example after new labels have come."""
    lr_scale: float
    """The share of the usual learning rates that the default network bears in an increment."""
    min_steps: int
    """For the default network on the source."""
    loss: keras.losses.Loss
    """Takes `targets` and logits."""

    def stratum(self, labels: np.ndarray) -> np.ndarray: ...

    def batch(self, usual: int) -> int: ...

    def targets(self, examples: Examples) -> np.ndarray: ...

    def noisy(
        self, x: np.ndarray, targets: np.ndarray, noise: Augmentation, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def pseudo_label(
        self, pool: ModelOutputs, memory: ReplayBuffer, settings: CossSettings
    ) -> Examples:
        """Labels for `memory`'s samples and then a window's. Weights are 1, or 0 to leave out."""
        ...

    def restyled(
        self, source: Examples, window: ModelOutputs, rng: np.random.Generator
    ) -> Examples:
        """Labelled images that look more like the window's."""
        ...

    def embeddings(self, features: keras.KerasTensor) -> keras.KerasTensor:
        """The encoder's output as [samples, sites, values], for the gate and the discriminator."""
        ...

    def embedding_labels(
        self, labels: np.ndarray, feature_shape: tuple[int, ...]
    ) -> np.ndarray: ...
