"""Tone curves that give the far side the near side's histogram: a translator's first guess."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from keras import KerasTensor, layers

_KNOTS = np.linspace(0.002, 0.998, 16)
_LEAST_SLOPE, _MOST_SLOPE = 0.25, 8


@dataclass(frozen=True)
class Curves:
    """For each channel, rising levels on the far side and what they become."""

    far: np.ndarray
    near: np.ndarray

    @classmethod
    def between(cls, near: np.ndarray, far: np.ndarray) -> Self:
        old, new = (np.quantile(x[:, ::2, ::2], _KNOTS, axis=(0, 1, 2)).T for x in (far, near))
        if _is_figure_on_ground(new):
            return cls(*np.broadcast_to([0.0, 255.0], (2, len(old), 2)))
        old += np.arange(len(_KNOTS)) / 100  # Equal quantiles would make a step.
        # Neither flat nor upright, so that the curve can be undone.
        rises = np.clip(np.diff(new) / np.diff(old), _LEAST_SLOPE, _MOST_SLOPE) * np.diff(old)
        levels = np.cumsum(np.pad(rises, ((0, 0), (1, 0))), 1)
        levels += np.median(new - levels, axis=1, keepdims=True)
        return cls(old, levels)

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
    planes = [np.interp(x[..., c], old[c], new[c]).astype(np.float32) for c in range(len(old))]
    return np.stack(planes, -1)


def _is_figure_on_ground(quantiles: np.ndarray) -> bool:
    """If most pixels share one level, matching would wipe out all that lies on a darker ground."""
    half = quantiles.shape[1] // 2
    narrowest = (quantiles[:, half:] - quantiles[:, :half]).min(1)
    return bool((narrowest <= np.ptp(quantiles, axis=1) / 12).all())
