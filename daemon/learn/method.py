"""What an adaptation method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.seen import Seen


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
    """Loads the labelled samples that the model rests on. There may be none."""
    state: dict[str, str]
    rng: np.random.Generator
    pace: float = 1.0
    """The share of the usual learning rates that this network can bear."""
    gap: float = 0.0
    """The context without samples before the window, in widths of a domain."""


@dataclass(frozen=True)
class Learnt:
    """What a method leaves besides the weights, which stay loaded."""

    kinds: np.ndarray
    """To be remembered for the replay, then the window."""
    state: dict[str, str] = field(default_factory=dict)


class Method(Protocol):
    def adapt(self, lesson: Lesson) -> Learnt: ...
