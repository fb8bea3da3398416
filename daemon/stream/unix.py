"""Recognising Unix times by their size. This is not in `read`, which is slow to import."""

import numpy as np

FIRST, _END = 1e9, 4e9
"""In seconds: the years 2001 and 2096."""


def unix_seconds(values: np.ndarray) -> np.ndarray:
    """Each value in seconds if it is a Unix time in s, ms, µs or ns, and otherwise NaN."""
    seconds = np.full(values.shape, np.nan)
    for scaled in (values, values / 1e3, values / 1e6, values / 1e9):
        seconds = np.where((scaled >= FIRST) & (scaled < _END), scaled, seconds)
    return seconds
