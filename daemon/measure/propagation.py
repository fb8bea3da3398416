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
    vectors = np.hstack([unit(features), unit(downsampled(x, x))])
    return spread(scores, neighbour_graph(vectors, count))


def neighbour_graph(vectors: np.ndarray, count: int) -> sparse.csr_array:
    neighbours, shape = nearest(vectors, count), (len(vectors),) * 2
    starts = np.arange(0, neighbours.size + 1, count)
    links = sparse.csr_array((np.ones(neighbours.size), neighbours.ravel(), starts), shape)
    return links + links.T


def spread(scores: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    degree, found = links.sum(1)[:, None], scores
    for _ in range(_ROUNDS):
        found = _NEIGHBOUR_WEIGHT * (links @ found) / degree + (1 - _NEIGHBOUR_WEIGHT) * scores
    return found
