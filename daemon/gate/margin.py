"""A check of the cluster assumption: do regions of low density separate the classes?

Every method here moves decision boundaries into such regions. If the source has none, unlabelled
inputs say nothing of where a boundary belongs, and moving it can only lose accuracy.
"""

from collections.abc import Callable

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs

_SMALL_NOISE, _LARGE_NOISE = 0.1, 0.6
"""Noise levels, as shares of each feature's standard deviation."""
_DRAWS = 20_000
_MAX_VALUES = 2**24


def boundary_density(
    observe: Callable[[np.ndarray], ModelOutputs], x: np.ndarray, rng: np.random.Generator
) -> float:
    """How densely feature vectors lie on the model's boundaries: 0 in a clear gap, 1 with none.

    It is the rate at which small noise flips labels, over that for large noise, each per unit of
    noise. Stored readings call it `crowding`.
    """
    if x.ndim != 2:  # Noise on single pixels says nothing of the margin between images.
        return 0.0
    x = x[rng.integers(len(x), size=min(_DRAWS, _MAX_VALUES // x.shape[1]))]
    labels, noise = observe(x).labels, x.std(0, dtype=float) * rng.standard_normal(x.shape)
    small, large = (
        (observe(x + s * noise).labels != labels).mean() / s for s in (_SMALL_NOISE, _LARGE_NOISE)
    )
    return float(small / large) if large else 0.0
