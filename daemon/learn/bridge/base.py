"""What a bridge method takes and returns. "Near" is before the jump, and "far" is after it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cueline.daemon.learn.bridge.translator import Translator
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.workspace import Workspace
from cueline.store.manifest import Front


@dataclass(frozen=True)
class BridgeInput:
    near: Examples
    """Images as the starting model takes them, after any front stage. That model is loaded."""
    far: np.ndarray
    translator: Translator
    needs_both_sides: bool
    """Whether the domain has had near images too, or may get them as the context is periodic."""
    lr_scale: float
    rng: np.random.Generator


@dataclass(frozen=True)
class BridgeResult:
    """The trained weights are not returned: they stay loaded in the workspace."""

    front: Front | None
    reference: np.ndarray
    """The near images as the new model knows them, for the out-of-distribution score."""
    self_train: Callable[[], None] = lambda: None
    """Is called after that score is taken, since self-training makes any input look familiar."""


BridgeMethod = Callable[[Workspace, BridgeInput, np.ndarray], BridgeResult]
"""The last argument is the near images from which to make `BridgeResult.reference`."""
