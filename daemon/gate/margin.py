"""Can this problem be adapted to without labels at all?

Every method here moves class boundaries into the gaps between clusters. Where the source has no
gaps, the inputs say nothing of where a boundary belongs, and moving it can only lose accuracy.
"""

from collections.abc import Callable

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs

_NUDGE, _SHOVE = 0.1, 0.6
"""Noise levels, as shares of each feature's standard deviation."""
_DRAWS = 20_000
_MAX_VALUES = 2**24


def crowding(
    observe: Callable[[np.ndarray], ModelOutputs], x: np.ndarray, rng: np.random.Generator
) -> float:
    """How densely feature vectors lie on the model's boundaries: 0 in a clear gap, 1 with none.

    With no gap, the share of labels that noise flips grows in step with the noise.
    """
    x = x[rng.integers(len(x), size=min(_DRAWS, _MAX_VALUES // x.shape[1]))]
    labels, noise = observe(x).labels, x.std(0, dtype=float) * rng.standard_normal(x.shape)
    nudged, shoved = (
        (observe(x + s * noise).labels != labels).mean() / s for s in (_NUDGE, _SHOVE)
    )
    return float(nudged / shoved) if shoved else 0.0
