"""Matching the second moments of rows, columns and colours, from unpaired images.

Some changes differ from place to place, so that no filter imitates them: the blocks of a coarser
resolution, dark corners, or lines across the sensor. They are linear along each axis of the image.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cueline.daemon.learn.augment.pixels import to_pixels
from cueline.daemon.measure.spectrum import chunks

_AXES = (3, 1, 2)
_SWEEPS = 2
"""Matching one axis disturbs the others a little."""
_ROUNDING_VARIANCE = 1 / 12


@dataclass(frozen=True)
class MomentMatch:
    """For each axis, the linear map that matches its moments and moves the pixels least. That is
    the optimal transport between two Gaussians."""

    maps: dict[int, np.ndarray]

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> Self:
        maps = {axis: np.eye(before.shape[axis], dtype=np.float32) for axis in _AXES}
        wanted, x = {axis: _moments(after, axis) for axis in _AXES}, before
        for axis in _AXES * _SWEEPS:
            step = _transport(_moments(x, axis), wanted[axis])
            maps[axis], x = maps[axis] @ step, _mapped(x, step, axis)
        return cls(maps)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.concatenate([self._apply(chunk) for chunk in chunks(images)])

    def _apply(self, images: np.ndarray) -> np.ndarray:
        for axis, matrix in self.maps.items():
            images = _mapped(images, matrix, axis)
        return to_pixels(images)


def _moments(images: np.ndarray, axis: int) -> np.ndarray:
    size = images.shape[axis]
    total = np.zeros((size, size))
    for chunk in chunks(images):
        lines = np.moveaxis(chunk, axis, -1).reshape(-1, size).astype(float)
        total += lines.T @ lines
    return total * size / images.size + _ROUNDING_VARIANCE * np.eye(size)


def _transport(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    root = _square_root(old)
    inverse = np.linalg.inv(root)
    return (inverse @ _square_root(root @ new @ root) @ inverse).astype(np.float32)


def _square_root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def _mapped(images: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(np.tensordot(images, matrix, (axis, 0)), -1, axis)
