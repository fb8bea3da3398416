"""Label propagation (Zhou et al. 2004) over nearest neighbours."""

import numpy as np
from scipy import sparse

from cueline.daemon.measure.similarity import downsampled, nearest, unit

_ROUNDS = 10
_NEIGHBOUR_WEIGHT = 0.8


def propagated(scores: np.ndarray, features: np.ndarray, x: np.ndarray, most: int) -> np.ndarray:
    """Class scores, smoothed over up to `most` neighbours in features and inputs together.

    The raw inputs count because they do not share the model's errors.
    """
    # More neighbours than a third of a class would reach into the next class.
    if not (count := min(most, len(x) // scores.shape[1] // 3)):
        return scores
    neighbours = nearest(np.hstack([unit(features), unit(downsampled(x, x))]), count)
    starts = np.arange(0, neighbours.size + 1, count)
    links = sparse.csr_array((np.ones(neighbours.size), neighbours.ravel(), starts), (len(x),) * 2)
    links += links.T
    degree = links.sum(1)[:, None]
    spread = scores
    for _ in range(_ROUNDS):
        spread = _NEIGHBOUR_WEIGHT * (links @ spread) / degree + (1 - _NEIGHBOUR_WEIGHT) * scores
    return spread
