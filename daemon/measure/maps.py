"""The adaptation quantity metrics of Schutera (2023), section 4.1.2: distances on a t-SNE map."""

from collections.abc import Sequence

import numpy as np

from cueline.daemon.measure.similarity import downsampled, principal

MIN_SAMPLES = 5
"""The smallest group that gives a usable covariance."""
_COMPONENTS = 50
_PERPLEXITY = 30


def embedded(groups: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each group's points in a joint 2-D t-SNE embedding of all the inputs."""
    from sklearn.manifold import TSNE  # Slow to import.

    x = np.concatenate(groups)
    reduced = principal(downsampled(x, x), _COMPONENTS)
    tsne = TSNE(perplexity=min(_PERPLEXITY, (len(x) - 1) / 3), init="random", random_state=0)
    points = tsne.fit_transform(reduced).astype(float)
    return np.split(points, np.cumsum([len(group) for group in groups])[:-1])


def euclidean(reference: np.ndarray, other: np.ndarray) -> float:
    """Equation 4.10: the distance between the centroids of two groups of points."""
    return float(np.linalg.norm(other.mean(0) - reference.mean(0)))


def mahalanobis(reference: np.ndarray, other: np.ndarray) -> float:
    """Equation 4.11: the distance of `other`'s centroid from the distribution of `reference`."""
    offset = other.mean(0) - reference.mean(0)
    return float(np.sqrt(offset @ np.linalg.pinv(np.cov(reference.T)) @ offset))


def spread(points: np.ndarray) -> float:
    """Equation 4.13: the RMS distance from the centroid. It is near 0 if a group has collapsed."""
    return float(np.sqrt(points.var(0).sum()))
