"""Relighting: each labelled image gets the local light of one frame from the window.

At night the light differs from place to place, and from frame to frame, so no one filter imitates
it. An image is taken as reflectance times a smooth illumination (Land and McCann 1971), and only
the illumination is exchanged.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from cueline.daemon.learn.augment.pixels import to_pixels
from cueline.daemon.stream.read.imagery.images import as_image, stretched

_CELLS = 28
"""The illumination's resolution along the image's longer side."""
_MIN_STOPS = 1 / 3
_OFFSET = 4
"""Added to both illuminations, to damp the noise in black areas."""


@dataclass(frozen=True)
class Relighting:
    lights: np.ndarray
    """The coarse illumination of each frame."""

    @classmethod
    def of(cls, frames: np.ndarray) -> Self:
        return cls(np.stack(list(map(_illumination, frames))))

    def __call__(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        relit = np.empty_like(images)
        for row, image in enumerate(images):
            lights = _illumination(image), self.lights[rng.integers(len(self.lights))]
            old, new = (
                stretched(as_image(each), image.shape) + np.float32(_OFFSET) for each in lights
            )
            relit[row] = to_pixels(image * new / old)
        return relit


@dataclass(frozen=True)
class Exposure:
    """The same with one gain for each channel of a whole frame."""

    gains: np.ndarray

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> Self:
        means = after.mean((1, 2), keepdims=True, dtype=np.float32)
        return cls((means + 1) / (before.mean((0, 1, 2), dtype=np.float32) + 1))

    def __call__(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return to_pixels(images * self.gains[rng.integers(len(self.gains), size=len(images))])


def differ_in_exposure(before: np.ndarray, after: np.ndarray) -> bool:
    """Highlights show it, since a change of shape or class mix moves the mean too."""
    old, new = (np.median(x.reshape(len(x), -1).max(1)) + 1 for x in (before, after))
    return bool(abs(np.log2(new / old)) > _MIN_STOPS)


def _illumination(image: np.ndarray) -> np.ndarray:
    sides = (math.ceil(side * _CELLS / max(image.shape[:2])) for side in image.shape[:2])
    coarse = stretched(as_image(image), (*sides, image.shape[2])).astype(np.float32)
    return to_pixels(ndimage.gaussian_filter(coarse, 1, axes=(0, 1)))
