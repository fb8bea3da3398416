"""Tone curves that give the far side the near side's histogram: a translator's first guess."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from keras import KerasTensor, layers
from scipy import ndimage

_KNOTS = np.linspace(0.002, 0.998, 16)
_MIN_SLOPE, _MAX_SLOPE = 0.25, 8
_CLEAR, _OPPOSED = 0.85, -0.15


@dataclass(frozen=True)
class Curves:
    """For each channel, rising levels on the far side and what they become."""

    far: np.ndarray
    near: np.ndarray

    @classmethod
    def between(cls, near: np.ndarray, far: np.ndarray) -> Self:
        polarities = _polarity(near), _polarity(far)
        # Training could not get from bright strokes to dark ones without losing them on the way.
        flipped = max(map(abs, polarities)) > _CLEAR and np.prod(polarities) < _OPPOSED
        old, new = (np.quantile(x[:, ::2, ::2], _KNOTS, axis=(0, 1, 2)).T for x in (far, near))
        # Where figures lie on a ground, matching would wipe out those on a darker one.
        if abs(polarities[0]) > _CLEAR or _is_mostly_one_level(new):
            ends = np.broadcast_to([0.0, 255.0], (len(old), 2))
            return cls(ends, ends[:, ::-1] if flipped else ends)
        new = -new[:, ::-1] if flipped else new
        old += np.arange(len(_KNOTS)) / 100  # Equal quantiles would make a step.
        # Neither flat nor upright, so that the curve can be undone.
        rises = np.clip(np.diff(new) / np.diff(old), _MIN_SLOPE, _MAX_SLOPE) * np.diff(old)
        levels = np.cumsum(np.pad(rises, ((0, 0), (1, 0))), 1)
        levels += np.median(new - levels, axis=1, keepdims=True)
        return cls(old, -levels if flipped else levels)

    def __call__(self, x: KerasTensor) -> KerasTensor:
        """As a sum of hinges, which any runtime can compute."""
        channels, knots = self.far.shape
        bends = np.diff(np.pad(np.diff(self.near) / np.diff(self.far), ((0, 0), (1, 1))))
        own = np.repeat(np.eye(channels), knots, axis=1)
        hinges, total = layers.Dense(channels * knots, "relu"), layers.Dense(channels)
        result = total(hinges(x))
        hinges.set_weights([own, -self.far.ravel()])
        total.set_weights([own.T * bends.reshape(-1, 1), self.near[:, 0]])
        return result

    def applied(self, x: np.ndarray) -> np.ndarray:
        return _mapped(x, self.far, self.near)

    def undone(self, x: np.ndarray) -> np.ndarray:
        return _mapped(x, self.near, self.far)


def _mapped(x: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    order = np.argsort(old[0])
    planes = [np.interp(x[..., c], old[c, order], new[c, order]) for c in range(len(old))]
    return np.stack(planes, -1, dtype=np.float32)


def _polarity(images: np.ndarray) -> float:
    """1 if all have bright strokes on a dark ground, and -1 if all have the reverse."""
    x = images.astype(np.float32)
    strokes = x - ndimage.uniform_filter(x, (1, 5, 5, 1))
    return float(np.sign((strokes**3).sum((1, 2, 3))).mean())


def _is_mostly_one_level(quantiles: np.ndarray) -> bool:
    half = quantiles.shape[1] // 2
    narrowest = (quantiles[:, half:] - quantiles[:, :half]).min(1)
    return bool((narrowest <= np.ptp(quantiles, axis=1) / 12).all())
