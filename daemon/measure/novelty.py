"""Novelty detection on raw inputs, cheap enough to run on every request.

Every input gets its Mahalanobis distance from known ones, under probabilistic PCA (Tipping and
Bishop 1999). A blank frame or faint noise lies near the mean image, so images are also tested for
too little contrast and for too little correlation between neighbouring rows.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cueline.store.columns import Columns

FALSE_ALARMS = 0.01
"""The share of known inputs that a detector rejects."""
_COMPONENTS = 16
_SIDE = 32
_FAR_ROWS = 4
_TAIL = 0.1
_BLOCKS = 24
"""Known inputs are held out in this many blocks of time, since a frame nearly copies the last."""
_MIN_VARIANCE = 0.01
"""Of a standardised column or a pixel. It keeps a direction without variance from deciding all."""
_BLANK_CONTRAST, _NOISE_ROUGHNESS = 1.5, 0.8
"""The limits while no input is known. Independent pixels have a roughness of 1."""


@dataclass(frozen=True)
class Description(Columns):
    """What every detector needs to know of some inputs."""

    values: np.ndarray
    contrast: np.ndarray | None = None
    """1 plus the mean squared difference between rows that lie `_FAR_ROWS` apart."""
    roughness: np.ndarray | None = None
    """The mean squared difference between neighbouring rows, as a share of the contrast."""

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        if x.ndim != 4:
            return cls(x)
        # Pixels are skipped, because averaging them would hide noise.
        x = x[:, :: math.ceil(x.shape[1] / _SIDE), :: math.ceil(x.shape[2] / _SIDE)]
        values, row = x.astype(np.float32).reshape(len(x), -1), x.shape[2] * x.shape[3]
        if x.shape[1] <= _FAR_ROWS:
            return cls(values)
        contrast = _mean_squared_step(values, _FAR_ROWS * row) + 1
        return cls(values, contrast, _mean_squared_step(values, row) / contrast)


@dataclass(frozen=True)
class Detector:
    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray
    """The principal axes, each scaled by how much less a deviation along it counts."""
    limits: np.ndarray
    """The greatest distance, the least contrast and the greatest roughness."""

    @classmethod
    def fit(cls, x: np.ndarray) -> Self:
        """`x` holds at least two known inputs, in order of time. The limits are cross-validated."""
        known, is_image = Description.of(x), x.ndim == 4
        odd = np.arange(len(x)) * min(_BLOCKS, len(x)) // len(x) % 2 == 1
        distances = []
        for rows in (~odd, odd):
            model = _ppca(known.values[rows], is_image)
            distances.append(_distance(known.values[~rows], *model))
        readings = [_log(np.concatenate(distances))]
        if known.contrast is not None and known.roughness is not None:
            readings += -_log(known.contrast), _log(known.roughness)
        limits = np.zeros(3)
        limits[: len(readings)] = [_limit(row, FALSE_ALARMS / len(readings)) for row in readings]
        return cls(*model, np.exp(limits * [1, -1, 1]))

    @classmethod
    def unfitted(cls, shape: tuple[int, ...]) -> Self:
        """It knows no input, and rejects only blank frames and noise."""
        zeros = np.zeros_like(Description.of(np.zeros((1, *shape))).values[0])
        return cls(zeros, zeros, zeros[:, None], np.array([0, _BLANK_CONTRAST, _NOISE_ROUGHNESS]))

    def accepts(self, inputs: Description) -> np.ndarray:
        distance, contrast, roughness = self.limits.tolist()
        accepted = _distance(inputs.values, self.mean, self.scale, self.components) <= distance
        if inputs.contrast is not None and inputs.roughness is not None:
            accepted &= (inputs.contrast >= contrast) & (inputs.roughness <= roughness)
        return accepted


def _mean_squared_step(values: np.ndarray, lag: int) -> np.ndarray:
    steps = values[:, lag:] - values[:, :-lag]
    return np.vecdot(steps, steps) / steps.shape[1]


def _ppca(values: np.ndarray, is_image: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, scale and components. A table's are float64, which no finite input overflows."""
    mean, std = values.mean(0, dtype=float), values.std(0, dtype=float)
    if is_image:  # Pixels share a unit, so one that never varied still counts.
        scale = 1 / np.sqrt(std**2 + np.mean(std**2) / 4 + 1)
    else:
        scale = 1 / np.where(np.ptp(values, axis=0) > 0, std, np.inf)
    centred = (values - mean) * scale / math.sqrt(len(values))
    if len(mean) < len(values):  # The triangular factor has the same covariance, in fewer rows.
        centred = np.linalg.qr(centred, "r")
    variances, weights = np.linalg.eigh(centred @ centred.T)
    residual = variances[:-_COMPONENTS].sum() / max(len(mean) - _COMPONENTS, 1) + _MIN_VARIANCE
    top = np.maximum(variances[-_COMPONENTS:], residual)
    components = centred.T @ weights[:, -_COMPONENTS:] * np.sqrt((1 - residual / top) / top)
    dtype = np.float32 if is_image else float
    return mean.astype(dtype), (scale / math.sqrt(residual)).astype(dtype), components.astype(dtype)


def _distance(
    values: np.ndarray, mean: np.ndarray, scale: np.ndarray, components: np.ndarray
) -> np.ndarray:
    centred = (values - mean) * scale
    explained = centred @ components
    return np.vecdot(centred, centred) - np.vecdot(explained, explained)


def _log(readings: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(readings, 1e-6, dtype=float))


def _limit(readings: np.ndarray, share: float) -> float:
    """The value that `share` of the readings exceed, by peaks over a threshold.

    An exponential tail is fitted, because a small domain has too few samples to show the quantile.
    """
    start = np.quantile(readings, 1 - _TAIL)
    excess = readings[readings >= start].mean() - start
    return float(start + excess * math.log(_TAIL / share))
