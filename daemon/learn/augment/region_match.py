"""Giving labelled scenes the light of the stream's frames, region by region.

At dusk the sky and the ground change in different ways, so one change for the whole image misleads.
Each frame is paired with the labelled image whose edges lie most like its own, and that image's
mask says where in the frame to measure each class's light. The model's labels play no part.
"""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.measure.similarity import thumbnails, unit

_LEVELS = (0.15, 0.5, 0.85)
"""Light is measured by these quantiles, which a few lamps do not sway."""
_BLACK = 10
"""Added to grey levels before their logarithm, so that noise in the dark is not taken for edges."""
_NEW_LIGHT = 0.2
"""A frame is in a new light if some level differs this much, in logarithm, from any partner's."""
_PARTNERS = 24
_CHANCE = 0.05
_MIN_PIXELS = 50
_MAX_GAIN = 3
_CELLS = 8


def relit(source: Examples, frames: np.ndarray, rng: np.random.Generator) -> Examples:
    """As many as the source has, weighing 1 if all frames are in a new light, and 0 if none is."""
    likeness = _edges(frames) @ _edges(source.x).T
    partners = np.argsort(-likeness, axis=1)[:, :_PARTNERS]
    change = np.abs(_light(frames)[:, None] - _light(source.x)[partners]).max(2).min(1)
    if not len(new := np.flatnonzero(change > _NEW_LIGHT)):
        return source[:0]
    rows = np.resize(new, len(source))
    chosen = source[(likeness[rows] + rng.normal(0, _CHANCE, (len(rows), len(source)))).argmax(1)]
    x = np.stack(
        [_in_light_of(*trio) for trio in zip(chosen.x, chosen.labels, frames[rows], strict=True)]
    )
    return replace(chosen, x=x).weighing(len(new) / len(frames))


def _in_light_of(image: np.ndarray, mask: np.ndarray, frame: np.ndarray) -> np.ndarray:
    result = _matched(image, image[::2, ::2], frame[::2, ::2])
    for label in np.flatnonzero(np.bincount(mask.ravel()) >= _MIN_PIXELS):
        region = mask == label
        result[region] = _matched(image[region], image[region][::3], frame[region][::3])
    return np.rint(result).clip(0, 255).astype(np.uint8)


def _matched(pixels: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    (low, middle, high), (new_low, new_middle, new_high) = _levels(old), _levels(new)
    gain = np.minimum((new_high - new_low + 1) / (high - low + 1), _MAX_GAIN)
    return (pixels - middle) * gain + new_middle


def _levels(pixels: np.ndarray) -> np.ndarray:
    ordered = np.sort(pixels.reshape(-1, pixels.shape[-1]), axis=0, kind="stable")
    return ordered[(np.array(_LEVELS) * len(ordered)).astype(int)].astype(np.float32)


def _light(images: np.ndarray) -> np.ndarray:
    return np.log(np.stack([_levels(image[::2, ::2]).ravel() for image in images]) + _BLACK)


def _edges(images: np.ndarray) -> np.ndarray:
    """Where each image has detail, which is much the same in any light."""
    logs = np.log(images.mean(-1, keepdims=True, dtype=np.float32) + _BLACK)
    cells = thumbnails(np.log(np.hypot(*np.gradient(logs, axis=(1, 2))) + 0.01), _CELLS)
    return unit(cells - cells.mean(1, keepdims=True))
