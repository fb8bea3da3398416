"""What an adaptation method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.special import softmax

from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.networks import Networks, chain
from cueline.daemon.learn.trainer import Examples, infer
from cueline.store.columns import Columns


@dataclass(frozen=True)
class Seen(Columns):
    """Inputs, and what a model makes of them."""

    x: np.ndarray
    features: np.ndarray
    probabilities: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.probabilities.argmax(1)


class Observer:
    """Looks at inputs through whichever model is loaded."""

    def __init__(self, networks: Networks) -> None:
        self._encode = chain(networks.trunk, networks.encoder)
        self._classify = chain(networks.head)

    def __call__(self, x: np.ndarray) -> Seen:
        features = infer(self._encode, x)
        return Seen(x, features, softmax(infer(self._classify, features), axis=1))


@dataclass(frozen=True)
class Lesson:
    """One increment's material, as the starting model sees it. That model is loaded."""

    in_source: bool
    """Whether the window lies in one of the source's domains."""
    window: Seen
    replay: Seen
    memory: Memory
    """What is known of the rows of `replay`."""
    source: Callable[[], Examples]
    """Loads labelled source samples. There may be none."""
    state: dict[str, str]
    rng: np.random.Generator


@dataclass(frozen=True)
class Learnt:
    """What a method leaves besides the weights, which stay loaded."""

    labels: np.ndarray
    """To be remembered for the replay, then the window."""
    state: dict[str, str] = field(default_factory=dict)


class Method(Protocol):
    def adapt(self, lesson: Lesson) -> Learnt: ...
