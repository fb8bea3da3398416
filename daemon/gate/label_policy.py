"""What a domain's labels call for. Each array says how right one model was on each label."""

import numpy as np
from scipy.special import bdtr

_SIGNIFICANCE = 0.05
_TOLERATED_ERRORS = 0.1
MIN_CLASS_LABELS = 3
"""A class is added once it has this many labels, so that one slip of the hand adds none."""


def is_worse(model: np.ndarray, other: np.ndarray) -> bool:
    """A one-sided sign test. It holds however the labels were split between agreed and disputed."""
    wins, losses = np.sum(model > other), np.sum(model < other)
    return bool(losses and bdtr(wins, wins + losses, 0.5) < _SIGNIFICANCE)


def needs_teaching(model: np.ndarray) -> bool:
    return bool(np.sum(1 - model) > max(1, _TOLERATED_ERRORS * len(model) - 1))


def is_better_taught(model: np.ndarray, taught: np.ndarray, held: bool, clustered: bool) -> bool:
    """`taught` is a classifier that is fitted to the labels, judged by cross-validation.

    The labels of held samples are one for each cluster, so leaving one out costs a whole cluster.
    If the classes form clusters, that classifier is therefore better than it seems.
    """
    if held and clustered:
        return not is_worse(taught, model)
    return is_worse(model, taught)
