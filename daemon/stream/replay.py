"""Which samples a replay buffer keeps.

A quota for each class keeps a rare or absent class from being pushed out by the others.
"""

import numpy as np

_WINDOWS_KEPT = 2
_MIN_PER_CLASS = 5


def kept_rows(labels: np.ndarray, window: int, classes: int) -> np.ndarray:
    """The latest rows of each class, in their order."""
    quota = max(_MIN_PER_CLASS, _WINDOWS_KEPT * window // classes)
    latest = [np.flatnonzero(labels == label)[-quota:] for label in range(classes)]
    return np.sort(np.concatenate(latest))
