"""What an adaptation method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer


@dataclass(frozen=True)
class AdaptInput:
    """One increment's material, as the starting model sees it. That model is loaded."""

    in_source: bool
    """Whether the window lies in one of the source's domains."""
    window: ModelOutputs
    replay: ModelOutputs
    memory: ReplayBuffer
    """What is known of the rows of `replay`."""
    source: Callable[[], Examples]
    """Loads the labelled samples that the model rests on. There may be none."""
    state: dict[str, str]
    rng: np.random.Generator
    lr_scale: float = 1.0
    """The share of the usual learning rates that this network can bear."""
    gap: float = 0.0
    """The context without samples before the window, in widths of a domain."""


@dataclass(frozen=True)
class AdaptResult:
    """What a method leaves besides the weights, which stay loaded."""

    strata: np.ndarray
    """To be remembered for the replay, then the window."""
    state: dict[str, str] = field(default_factory=dict)


class Method(Protocol):
    def adapt(self, given: AdaptInput) -> AdaptResult: ...
