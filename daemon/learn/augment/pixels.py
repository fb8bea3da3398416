"""Per-channel statistics of images, and the way back from floats to pixels."""

from typing import NamedTuple, Self

import numpy as np


class ChannelMoments(NamedTuple):
    """Each channel's mean, and the standard deviations of its high and its low frequencies."""

    mean: np.ndarray
    high_std: np.ndarray
    low_std: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray, blurred: np.ndarray) -> Self:
        low_std, high_std = (x.std((0, 1, 2)) + 0.5 for x in (blurred, images - blurred))
        return cls(images.mean((0, 1, 2), float), high_std, low_std)

    @property
    def std(self) -> np.ndarray:
        return np.hypot(self.high_std, self.low_std)


def channel_quantiles(x: np.ndarray, shares: np.ndarray, interpolate: bool = False) -> np.ndarray:
    """The result has a row for each share and a column for each channel."""
    pixels = x.reshape(-1, x.shape[-1])
    if interpolate:
        return np.quantile(pixels, shares, axis=0)
    ordered = np.sort(pixels, axis=0, kind="stable")  # For bytes, this is a radix sort.
    return ordered[(shares * len(ordered)).astype(int)].astype(np.float32)


def to_pixels(x: np.ndarray) -> np.ndarray:
    return np.rint(x).clip(0, 255).astype(np.uint8)
