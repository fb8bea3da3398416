"""Telling Unix times by their size. It is apart from the readers, which are slow to import."""

import numpy as np

FIRST, _END = 1e9, 4e9
"""In seconds: the years 2001 and 2096."""


def unix_seconds(values: np.ndarray) -> np.ndarray:
    """Each in seconds, if it is a Unix time in those or a finer unit. Otherwise NaN."""
    seconds = np.full(values.shape, np.nan)
    for scaled in (values, values / 1e3, values / 1e6, values / 1e9):
        seconds = np.where((scaled >= FIRST) & (scaled < _END), scaled, seconds)
    return seconds
