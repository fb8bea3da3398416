"""What a method for jumps is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cueline.daemon.learn.bridge.translator import Translator
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.workspace import Workspace
from cueline.store.manifest import Front


@dataclass(frozen=True)
class Gap:
    """The two sides, and a translator that has been trained between them."""

    near: Examples
    """Images as the starting model takes them. That model is loaded."""
    far: np.ndarray
    translator: Translator
    has_both: bool
    """Whether the domain has had samples from the near side too, or may on another lap."""
    lr_scale: float
    rng: np.random.Generator


@dataclass(frozen=True)
class Crossed:
    """What a method leaves besides the weights, which stay loaded."""

    front: Front | None
    reference: np.ndarray
    """Near images as the model now knows them, which the far ones must resemble."""
    refine: Callable[[], None] = lambda: None
    """Training on its own labels. That makes anything look familiar, so the gate goes first."""


class JumpMethod(Protocol):
    def __call__(self, workspace: Workspace, gap: Gap, known: np.ndarray) -> Crossed:
        """`known` are the near images to make landmarks of."""
        ...
