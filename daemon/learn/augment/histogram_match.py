"""Histogram matching by invertible tone curves. A bridge's translator starts from these."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from cueline.daemon.learn.augment.pixels import channel_quantiles

_KNOTS = np.linspace(0.002, 0.998, 16)
_MIN_SLOPE, _MAX_SLOPE = 0.25, 8
_CLEAR_POLARITY, _OPPOSED = 0.85, -0.15


@dataclass(frozen=True)
class ToneCurves:
    """For each channel, a piecewise linear map from the rising levels `far` to those of `near`."""

    far: np.ndarray
    near: np.ndarray

    @classmethod
    def between(cls, near: np.ndarray, far: np.ndarray) -> Self:
        polarities = _polarity(near), _polarity(far)
        # Training cannot turn bright strokes dark: they would vanish halfway.
        flipped = max(map(abs, polarities)) > _CLEAR_POLARITY and np.prod(polarities) < _OPPOSED
        old, new = (channel_quantiles(x[:, ::2, ::2], _KNOTS, True).T for x in (far, near))
        # With figures on a plain background, matching would erase those on a darker background.
        if abs(polarities[0]) > _CLEAR_POLARITY or _is_mostly_one_level(new):
            ends = np.broadcast_to([0.0, 255.0], (len(old), 2))
            return cls(ends, ends[:, ::-1] if flipped else ends)
        new = -new[:, ::-1] if flipped else new
        old += np.arange(len(_KNOTS)) / 100  # Equal quantiles would give an infinite slope.
        # Bounded slopes keep the curve invertible.
        rises = np.clip(np.diff(new) / np.diff(old), _MIN_SLOPE, _MAX_SLOPE) * np.diff(old)
        levels = np.cumsum(np.pad(rises, ((0, 0), (1, 0))), 1)
        levels += np.median(new - levels, axis=1, keepdims=True)
        return cls(old, -levels if flipped else levels)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return _interpolate(x, self.far, self.near)

    def invert(self, x: np.ndarray) -> np.ndarray:
        return _interpolate(x, self.near, self.far)


def _interpolate(x: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    order = np.argsort(old[0])
    planes = [np.interp(x[..., c], old[c, order], new[c, order]) for c in range(len(old))]
    return np.stack(planes, -1, dtype=np.float32)


def _polarity(images: np.ndarray) -> float:
    """1 if all images have bright strokes on a dark background, and -1 if all have the reverse."""
    x = images.astype(np.float32)
    strokes = x - ndimage.uniform_filter(x, (1, 5, 5, 1))
    return float(np.sign((strokes**3).sum((1, 2, 3))).mean())


def _is_mostly_one_level(quantiles: np.ndarray) -> bool:
    half = quantiles.shape[1] // 2
    narrowest = (quantiles[:, half:] - quantiles[:, :half]).min(1)
    return bool((narrowest <= np.ptp(quantiles, axis=1) / 12).all())
