"""Updating an estimate of accuracy with labels, by Bayes' rule on a grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy

from cueline.daemon.measure.label_free import Z
from cueline.store.records import Interval

_GRID = np.linspace(0, 1, 501)
_MISLED = 0.05
"""The chance that a label-free estimate is wholly wrong, as when classes have swapped. It lets a
few labels overturn the estimate."""
_MIN_DEVIATION = 0.01


@dataclass(frozen=True)
class Weights:
    """What each label counts for. They add up to 1, and are worth `count` random labels."""

    each: np.ndarray
    count: float

    @classmethod
    def stratified(cls, disputed: np.ndarray, share: float, worth: np.ndarray) -> Self:
        """`ask` favours the samples that two models dispute, which are this `share` of all."""
        each = worth / worth.sum()
        if (found := each[disputed].sum()) > 0 and not disputed.all():
            each = each * np.where(disputed, share / found, (1 - share) / (1 - found))
        return cls(each, float(1 / np.sum(each**2 / worth)))  # Kish's effective sample size.


def updated(prior: Interval | None, correct: np.ndarray, weights: Weights) -> Interval:
    right = float(np.clip(weights.each @ correct, 0, 1))
    likelihood = weights.count * (xlogy(right, _GRID) + xlogy(1 - right, 1 - _GRID))
    posterior = _density(prior) * np.exp(likelihood - likelihood.max())
    total = np.cumsum(posterior) / posterior.sum()
    low, value, high = _GRID[np.searchsorted(total, [0.05, 0.5, 0.95])].tolist()
    return {"value": value, "low": low, "high": high}


def behind(leader: Interval, lead: float, own: Interval) -> Interval:
    """A model's estimate, placed by its difference from another's on the same labels.

    That difference rests on the disputed samples alone, so it is surer than either estimate.
    """
    value = float(np.clip(leader["value"] - lead, 0, 1))
    return {"value": value, "low": min(own["low"], value), "high": max(own["high"], value)}


def _density(prior: Interval | None) -> np.ndarray:
    if prior is None:
        return np.ones(len(_GRID))
    away = _GRID - prior["value"]
    reach = np.where(away < 0, prior["value"] - prior["low"], prior["high"] - prior["value"])
    bell = np.exp(-((away / np.maximum(reach / Z, _MIN_DEVIATION)) ** 2) / 2)
    return (1 - _MISLED) * bell / bell.mean() + _MISLED
