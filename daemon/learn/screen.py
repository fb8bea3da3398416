"""Is a window near enough to what the model knows for its own labels to be trusted?

Confidence cannot tell, as a network is sure of noise. Where samples lie among known ones can.
"""

import numpy as np

from cueline.daemon.learn.similarity import sketch, unit

_FAR = 4
_EVIDENCE = 3
"""Standard errors by which a stretch must exceed the limit."""
_SPREAD = 0.2
"""The standard deviation of ambiguity among ordinary samples."""


def far_out(x: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Feature vectors several times further from the middle than any good one. Pixels never are."""
    if x.ndim == 4 or len(good) < 2:
        return np.zeros(len(x), bool)
    radius, usual = (np.linalg.norm(sketch(rows, good), axis=1) for rows in (x, good))
    return radius > _FAR * np.quantile(usual, 0.99)


def ambiguity(features: np.ndarray, known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each sample's distance to the nearest known class over that to the second nearest."""
    order = np.argsort(labels)
    _, starts = np.unique(labels[order], return_index=True)
    if len(starts) < 2:
        return np.zeros(len(features))
    likeness = np.maximum.reduceat(unit(features) @ unit(known[order]).T, starts, axis=1)
    distance = np.sqrt(np.maximum(1 - np.sort(likeness, axis=1)[:, -2:], 1e-9))
    return np.nan_to_num(distance[:, 1] / distance[:, 0], nan=1.0)


def unlike_stretch(ambiguities: np.ndarray, limit: float, repeats: float) -> range:
    """The run of samples that is most clearly above the limit; empty if none is.

    `repeats` is how many successive samples carry the evidence of one.
    """
    total = np.concatenate([[0], np.cumsum(ambiguities - limit)])
    excess = total - np.minimum.accumulate(total)
    end = int(excess.argmax())
    start = int(total[: end + 1].argmin())
    if excess[end] > _EVIDENCE * _SPREAD * np.sqrt((end - start) * repeats):
        return range(start, end)
    return range(0)
