"""The drift test: a two-sample test within each predicted class, so a new class mix is no drift.

It works on the inputs, because a network's embeddings also differ between the samples that it has
and has not been trained on.
"""

from statistics import NormalDist

import numpy as np

from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.measure.similarity import downsampled, evenly
from cueline.daemon.measure.spectrum import band_powers

_BLOCKS = 12
_COMPONENTS = 24
_MAX_DIMENSIONS = 768
_UNTESTABLE = 99.0
"""With nothing to compare with, drift is assumed."""


def drift_score(window: ModelOutputs, replay: ModelOutputs) -> float:
    """A z-score for the difference in class means, in the view in which that is largest."""
    if not len(replay):
        return _UNTESTABLE
    pool = replay.join(window)
    is_new = np.arange(len(pool)) >= len(replay)
    return max(_score(view, pool.strata, is_new) for view in _views(pool.x, pool.strata))


def fitted_limit(x: np.ndarray, strata: np.ndarray, window: int, limits: Limits) -> float:
    """The score that the source's own samples exceed at the rate `limits.false_alarms`.

    Blocks of successive samples are tested against the rest, since a random split would put near
    copies on both sides, and hide how much one day or one batch differs from the next.
    """
    rows = evenly(len(x), 3 * window)
    views, strata, place = _views(x[rows], strata[rows]), strata[rows], np.empty(len(rows))
    for label in np.unique(strata):  # The source may be sorted by class.
        place[strata == label] = np.linspace(0, 1, np.count_nonzero(strata == label), False)
    blocks = ((place + start / _BLOCKS) % 1 < 2 / _BLOCKS for start in range(_BLOCKS))
    scores = [
        max(_score(view, strata, is_new) for view in views) for is_new in blocks if is_new.any()
    ]
    limit = np.mean(scores) + NormalDist().inv_cdf(1 - limits.false_alarms) * np.std(scores)
    return float(np.clip(limit, limits.weak_drift, limits.certain_drift))


def _views(x: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    residuals = _residuals(downsampled(x, x), labels)
    # Drift may change how widely samples scatter and leave their means where they were.
    scatter = _residuals(np.log(np.square(residuals).sum(1, keepdims=True) + 1e-9), labels)
    views = [_whitened(residuals), scatter / (scatter.std() + 1e-9)]
    if x.ndim == 4:  # Thumbnails average away noise and blur, which upset a network.
        powers = np.log(band_powers(x).reshape(len(x), -1) + 1)
        views.append(_whitened(_residuals(powers, labels)))
    return views


def autocorrelation_time(window: ModelOutputs) -> int:
    """How many successive samples are near copies of one another, as a camera's frames are."""
    residuals = _residuals(downsampled(window.x, window.x), window.strata)
    return round(min(_autocorrelation_time(residuals), len(window) ** 0.5))


def _autocorrelation_time(values: np.ndarray) -> float:
    """1 / (1 - r), where r is the correlation between successive rows."""
    centred = values - values.mean(0)
    correlation = np.sum(centred[1:] * centred[:-1]) / (np.sum(centred**2) + 1e-12)
    return float(1 / (1 - np.clip(correlation, 0, 0.99)))


def _score(values: np.ndarray, labels: np.ndarray, is_new: np.ndarray) -> float:
    """The squared differences of class means, against what chance gives.

    Classes scatter differently, so the sum is matched to a chi-square by its mean and variance
    (Satterthwaite), and then made normal by a cube root (Wilson and Hilferty).
    """
    statistic = mean = variance = 0.0
    old_time, new_time = (_autocorrelation_time(values[rows]) for rows in (~is_new, is_new))
    for label in np.intersect1d(labels[is_new], labels[~is_new]):
        members = labels == label
        old, new = values[members & ~is_new], values[members & is_new]
        noise = old_time / len(old) + new_time / len(new)
        statistic += float(np.square(new.mean(0) - old.mean(0)).sum() / noise)
        covariance = values[members].T @ values[members] / (members.sum() - 1)
        mean += float(np.trace(covariance))
        variance += 2 * float(np.square(covariance).sum())
    if not variance:
        return 0.0
    spread = variance / (9 * mean**2)
    return float(((statistic / mean) ** (1 / 3) - 1 + spread) / np.sqrt(spread))


def _residuals(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    members = (labels == np.unique(labels)[:, None]).astype(np.float32)
    return values - members.T @ (members @ values / members.sum(1, keepdims=True))


def _whitened(residuals: np.ndarray) -> np.ndarray:
    if residuals.shape[1] > _MAX_DIMENSIONS:
        shape = (residuals.shape[1], _MAX_DIMENSIONS)
        residuals = residuals @ np.random.default_rng(0).standard_normal(shape, np.float32)
    variance, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    kept = np.flatnonzero(variance > 1e-6 * variance[-1])[-_COMPONENTS:]
    return residuals @ (axes[:, kept] / np.sqrt(variance[kept]))
