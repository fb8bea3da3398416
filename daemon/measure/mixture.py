"""A mixture with one component for each class, which EM moves along with unlabelled samples.

The components are Student's t distributions with one pooled scale matrix (Peel and McLachlan 2000).
They are Gaussians where the labelled samples look Gaussian, and have heavier tails elsewhere, so
that a few wild samples cannot drag a class away.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln, softmax

_STEP_PER_CLASS = 25
"""A step of EM takes this many samples for each class."""
_FREEDOMS = (3, 5, 10, 30, 300)
_ROUNDS = 10
_MEAN_INERTIA, _SCALE_INERTIA, _MIX_INERTIA = 30, 1_000, 0.1
"""As how many samples the earlier estimates count in a step."""
_RIDGE = 0.01


@dataclass(frozen=True)
class Mixture:
    means: np.ndarray
    scale: np.ndarray
    freedom: float
    """The degrees of freedom. The fewer, the heavier the tails."""
    mix: np.ndarray
    """The share of each class among labelled samples. It is 0 for a class that had none."""
    ridge: np.ndarray
    """Added to the scale's diagonal, which keeps it invertible."""

    @classmethod
    def fit(cls, x: np.ndarray, labels: np.ndarray, classes: int) -> Self:
        """The likeliest mixture for labelled samples."""
        members, spread = np.eye(classes)[labels], x.var(0, dtype=float)
        ridge, found = _RIDGE * np.where(spread > 0, spread, 1), []
        weights = np.ones(len(x))
        for freedom in sorted(_FREEDOMS * 2, reverse=True):  # Each fit starts from the last.
            means = (members.T * weights) @ x / (members.T @ weights + 1e-9)[:, None]
            residuals = x - means[labels]
            scale = (residuals.T * weights) @ residuals / weights.sum()
            mixture = cls(means, scale, freedom, members.mean(0), ridge)
            distances = np.square(residuals @ mixture._whitening).sum(1)
            found.append((mixture._log_density(distances).mean(), mixture))
            weights = mixture._weights(distances)
        return max(found, key=lambda each: each[0])[1]

    def logits(self, x: np.ndarray) -> np.ndarray:
        """Each class's log-odds, up to a constant, if the tails were Gaussian."""
        with np.errstate(divide="ignore"):
            return np.log(self.mix) - self._distances(x) / 2

    def classify(self, x: np.ndarray) -> np.ndarray:
        return self.probabilities(x).argmax(1)

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        return softmax(self._joint(self._distances(x), self.mix), 1)

    def steps(self, count: int) -> list[np.ndarray]:
        """The rows of each step through `count` samples."""
        return np.array_split(np.arange(count), max(count // (_STEP_PER_CLASS * len(self.mix)), 1))

    def moved(self, x: np.ndarray) -> Self:
        """One small step towards unlabelled samples.

        Their class mix is estimated first, so that a new mix is not taken for a movement. A class
        with few samples among them moves as the other classes do.
        """
        x = x.astype(float)
        white, start = x @ self._whitening, self.means @ self._whitening
        distances, mix = _squared_distances(white, start), self.mix
        for done in range(2 * _ROUNDS):
            shares = softmax(self._joint(distances, mix), 1)
            mix = shares.sum(0) + _MIX_INERTIA * self.mix
            if done >= _ROUNDS:
                weights = shares * self._weights(distances)
                distances = _squared_distances(white, _pulled(start, white, weights))
        means = _pulled(self.means, x, weights)
        cross = (weights.T @ x).T @ means
        scatter = (x.T * weights.sum(1)) @ x - cross - cross.T + (means.T * weights.sum(0)) @ means
        scale = (_SCALE_INERTIA * self.scale + scatter) / (_SCALE_INERTIA + weights.sum())
        return replace(self, means=means, scale=scale)

    def over(self, path: np.ndarray) -> Self:
        """The one mixture that best covers all the places in `path`, a series of class means."""
        away = path - path.mean(0)
        between = np.einsum("c,sci,scj->ij", self.mix, away, away, optimize=True) / len(path)
        return replace(self, means=path.mean(0), scale=self.scale + between)

    @cached_property
    def _whitening(self) -> np.ndarray:
        lower = np.linalg.cholesky(self.scale + np.diag(self.ridge))
        return solve_triangular(lower, np.eye(len(lower)), lower=True).T

    def _distances(self, x: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distance of each sample to each class."""
        return _squared_distances(x @ self._whitening, self.means @ self._whitening)

    def _joint(self, distances: np.ndarray, mix: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return self._log_density(distances) + np.log(mix)

    def _log_density(self, distances: np.ndarray) -> np.ndarray:
        half, freedom = len(self.scale) / 2, self.freedom
        constant = gammaln(freedom / 2 + half) - gammaln(freedom / 2) - half * np.log(freedom)
        constant += np.log(self._whitening.diagonal()).sum()
        return constant - (freedom / 2 + half) * np.log1p(distances / freedom)

    def _weights(self, distances: np.ndarray) -> np.ndarray:
        return (self.freedom + len(self.scale)) / (self.freedom + distances)


def _squared_distances(x: np.ndarray, means: np.ndarray) -> np.ndarray:
    return (np.square(x).sum(1)[:, None] - 2 * x @ means.T + np.square(means).sum(1)).clip(0)


def _pulled(means: np.ndarray, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The most probable means, if each class makes a move of its own and one that all share."""
    counts, sums = weights.sum(0)[:, None], weights.T @ x
    totals = counts + _MEAN_INERTIA
    shared = ((sums - counts * means) / totals).sum(0) / ((counts / totals).sum() + 1)
    return (_MEAN_INERTIA * (means + shared) + sums) / totals
