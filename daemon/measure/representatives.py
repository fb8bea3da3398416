"""A few samples that stand for many, found by k-means."""

import warnings

import numpy as np

from cueline.daemon.measure.similarity import downsampled, principal, unit

_COMPONENTS = 32


def directions(x: np.ndarray) -> np.ndarray:
    """Short vectors of unit length for inputs. Unlike embeddings, they share no model's errors."""
    return unit(principal(downsampled(x, x), _COMPONENTS))


def one_of_each_cluster(
    vectors: np.ndarray, taken: np.ndarray, count: int, rng: np.random.Generator | None
) -> np.ndarray:
    """`count` rows, from clusters that have no row of the mask `taken` if there are so many.

    With `rng`, each is drawn at random, which suits a measurement. Otherwise it is the one nearest
    to its cluster's centre, which teaches most.
    """
    from sklearn.cluster import KMeans  # Slow to import.

    if count >= len(free := np.flatnonzero(~taken)) or not count:
        return free[:count]
    clusters = min(count + min(taken.sum(), 4 * count), len(vectors))
    with warnings.catch_warnings(action="ignore"):  # Repeated rows make fewer clusters.
        distances = KMeans(clusters, n_init=2, random_state=0).fit_transform(vectors)
    home = distances.argmin(1)
    order = free[np.argsort(rng.random(len(free)) if rng else distances.min(1)[free])]
    firsts = order[np.unique(home[order], return_index=True)[1]]
    labelled, size = np.bincount(home, taken), np.bincount(home)
    firsts = firsts[np.lexsort((-size[home[firsts]], labelled[home[firsts]]))]
    return np.concatenate([firsts, order[~np.isin(order, firsts)]])[:count]
