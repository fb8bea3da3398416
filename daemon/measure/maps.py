"""The adaptation quantity metrics of Schutera (2023), section 4.1.2: distances on a t-SNE map."""

from collections.abc import Sequence

import numpy as np

from cueline.daemon.measure.similarity import downsampled, principal

MIN_SAMPLES = 5
"""In a group. Fewer give no usable covariance."""
_COMPONENTS = 50
_PERPLEXITY = 30


def embedded(groups: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each group's inputs as points on one map."""
    from sklearn.manifold import TSNE  # Slow to import.

    x = np.concatenate(groups)
    short = principal(downsampled(x, x), _COMPONENTS)
    tsne = TSNE(perplexity=min(_PERPLEXITY, (len(x) - 1) / 3), init="random", random_state=0)
    points = tsne.fit_transform(short).astype(float)
    return np.split(points, np.cumsum([len(group) for group in groups])[:-1])


def euclidean(reference: np.ndarray, other: np.ndarray) -> float:
    """(4.10): between the centres of two groups of points."""
    return float(np.linalg.norm(other.mean(0) - reference.mean(0)))


def mahalanobis(reference: np.ndarray, other: np.ndarray) -> float:
    """(4.11): from the distribution of `reference` to the centre of `other`."""
    way = other.mean(0) - reference.mean(0)
    return float(np.sqrt(way @ np.linalg.pinv(np.cov(reference.T)) @ way))


def spread(points: np.ndarray) -> float:
    """(4.13): the root of the mean squared distance from the centre. Near 0, a group collapsed."""
    return float(np.sqrt(points.var(0).sum()))
