"""A task is all that differs between labelling a sample and labelling its pixels."""

from typing import Protocol

import keras
import numpy as np

from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.noise import Noise
from cueline.daemon.learn.seen import Seen
from cueline.daemon.settings import CossSettings


class Task(Protocol):
    kinds: int
    """Memory, weights and the drift test go by kind of sample: its class, if it has just one."""
    least_anchor: float
    """The least weight of true labels in a batch, where the stream's is 1."""
    labels_outlast_drift: bool
    """Whether an old sample stays a true example after new labels have come."""
    pace: float
    """The share of the usual learning rates that the default network bears in an increment."""
    least_steps: int
    """For the default network on the source."""
    loss: keras.losses.Loss
    """Takes `targets` and logits."""

    def kind(self, labels: np.ndarray) -> np.ndarray: ...

    def batch(self, usual: int) -> int: ...

    def targets(self, examples: Examples) -> np.ndarray: ...

    def noisy(
        self, x: np.ndarray, targets: np.ndarray, noise: Noise, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def pseudo_label(self, pool: Seen, memory: Memory, settings: CossSettings) -> Examples:
        """Labels for `memory`'s samples and then a window's. Weights are 1, or 0 to leave out."""
        ...

    def restyled(self, source: Examples, window: Seen, rng: np.random.Generator) -> Examples:
        """Labelled images that look more like the window's."""
        ...

    def sites(self, features: keras.KerasTensor) -> keras.KerasTensor:
        """The encoder's output as [samples, sites, values], for the gate and the discriminator."""
        ...

    def site_labels(self, labels: np.ndarray, feature_shape: tuple[int, ...]) -> np.ndarray: ...
