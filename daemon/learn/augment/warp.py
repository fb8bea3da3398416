"""Measuring how a camera has turned, zoomed or slanted, from unpaired images before and after.

Scenes have a typical layout: level horizons, upright walls, objects of a usual size. So the
correlations between the edges at different places move with the camera.
"""

import math
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from scipy import ndimage, optimize, sparse

from cueline.daemon.learn.augment.pixels import to_pixels
from cueline.daemon.measure.similarity import unit
from cueline.daemon.measure.spectrum import chunks

_SIDE = 32
"""The longest side of the images on which a warp is measured."""
_START_ANGLES = np.radians(np.arange(-90, 91, 15))
_MAX_LOG_ZOOM = 1
_PRECISION = 0.08
"""A few hundred images show each parameter to within this. For the angle, it is 5°."""


@dataclass(frozen=True)
class Warp:
    """An affine map about the image's centre."""

    angle: float = 0.0
    log_height: float = 0.0
    log_width: float = 0.0
    shear: float = 0.0

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> Self:
        old, target = _small_grey(before), _edge_correlations(_small_grey(after))

        def distance(values: np.ndarray) -> float:
            return float(np.square(_edge_correlations(cls(*values).resampled(old)) - target).sum())

        start = min((np.array([angle, 0, 0, 0]) for angle in _START_ANGLES), key=distance)
        options = {"initial_simplex": [start, *(start + 0.2 * np.eye(4))], "xatol": _PRECISION / 4}
        bounds = [(-np.pi, np.pi), *[(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM)] * 3]
        found = optimize.minimize(
            distance,
            start,
            method="Nelder-Mead",
            bounds=bounds,
            options=options | {"fatol": np.inf},
        )
        return cls(*found.x.tolist())

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if not (self.is_visible and len(images)):
            return images
        return np.concatenate([to_pixels(self.resampled(chunk)) for chunk in chunks(images)])

    @property
    def is_visible(self) -> bool:
        return max(map(abs, astuple(self))) > _PRECISION

    def resampled(self, images: np.ndarray) -> np.ndarray:
        """Bilinear interpolation. Beyond its edges, an image is mirrored."""
        count, height, width, channels = images.shape
        pixels = np.moveaxis(images, 0, 2).reshape(height * width, -1).astype(np.float32)
        moved = self._sampler(height, width) @ pixels
        return np.moveaxis(moved.reshape(height, width, count, channels), 2, 0)

    def _sampler(self, height: int, width: int) -> sparse.csr_array:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        stretch = [[math.exp(-self.log_height), 0], [self.shear, math.exp(-self.log_width)]]
        sides = np.array([[height], [width]])
        places = np.indices((height, width)).reshape(2, -1) - (sides - 1) / 2
        places = np.array(stretch) @ np.array([[cos, sin], [-sin, cos]]) @ places + (sides - 1) / 2
        corners = np.floor(places) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[..., None]
        weights = (1 - np.abs(corners - places)).prod(1).astype(np.float32)
        rows, columns = np.minimum(corners % (2 * sides), (-1 - corners) % (2 * sides)).swapaxes(
            0, 1
        )
        origins = (rows * width + columns).astype(int)
        starts = np.arange(0, weights.size + 1, 4)
        return sparse.csr_array(
            (weights.T.ravel(), origins.T.ravel(), starts), (height * width,) * 2
        )


def _small_grey(images: np.ndarray) -> np.ndarray:
    """Smoothed, so that noise, blur and the warp's own interpolation make little difference."""
    step = math.ceil(max(images.shape[1:3]) / _SIDE)
    grey = images.mean(-1, keepdims=True, dtype=np.float32)
    return ndimage.gaussian_filter(grey, (0, 1.2 * step, 1.2 * step, 0))[:, ::step, ::step]


def _edge_correlations(grey: np.ndarray) -> np.ndarray:
    coarse = grey[:, 1::3, 1::3]
    edges = unit(np.hstack([np.diff(coarse, axis=a).reshape(len(grey), -1) for a in (1, 2)]))
    return edges.T @ edges / len(edges)
