"""Class probabilities for a window whose class mix is not the source's (Saerens et al. 2002)."""

import numpy as np

_ROUNDS = 20
_FLOOR = 1e-9


def at_own_mix(probabilities: np.ndarray, source_mix: np.ndarray) -> np.ndarray:
    """EM estimates the window's class mix, which replaces the source's as the prior."""
    posteriors = probabilities = np.nan_to_num(probabilities) + _FLOOR
    for _ in range(_ROUNDS):
        ratio = np.divide(posteriors.mean(0), source_mix, where=source_mix > 0, out=0 * source_mix)
        posteriors = probabilities * ratio
        posteriors /= posteriors.sum(1, keepdims=True)
    return posteriors


def class_mix(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels, minlength=classes) / len(labels)


def mix_overlap(one: np.ndarray, other: np.ndarray) -> float:
    """The share that the class mixes of two sets of labels have in common."""
    classes = max(one.max(), other.max()) + 1
    return float(np.minimum(class_mix(one, classes), class_mix(other, classes)).sum())


def mixes_differ(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether most of the labels would have to change to turn one mix into the other."""
    return mix_overlap(one, other) < 0.5
