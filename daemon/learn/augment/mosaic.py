"""Mosaic (Bochkovskiy et al. 2020): one frame made of crops from four, mostly around objects.

It shows the network four scenes for the cost of one, and spends little on empty sky or floor.
"""

import numpy as np
from PIL import Image

from cueline.daemon.measure.boxes import area
from cueline.daemon.stream.read.imagery.images import as_image
from cueline.store.tasks.detection import CORNERS, IGNORED, SCORE

TILES = 4
_MAX_LOG_ZOOM = 0.3
_NEAR_OBJECT = 0.8
"""The share of crops that are placed around an object."""
_MIN_VISIBLE = 0.4
"""An object of which a crop shows less is ignored."""
_MAX_TILE = 0.9


def mosaic(
    frames: np.ndarray, boxes: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The frame, and its boxes. Its first tile grows to hold a large object whole."""
    size, whole = np.array(frames.shape[2:0:-1]), np.empty_like(frames[0])
    objects = [_some_object(each, rng) for each in boxes]
    share = np.clip(1.2 * (objects[0][2:] - objects[0][:2]), 0.5, _MAX_TILE)
    edges, parts = np.stack([0 * size, (share * size).astype(int).clip(1), size]), []
    for tile, (frame, own, target) in enumerate(zip(frames, boxes, objects, strict=True)):
        low, high = (edges[[tile % 2 + end, tile // 2 + end], [0, 1]] for end in (0, 1))
        if (high > low).all():
            start, extent = _crop((high - low) / size, target, rng)
            region = np.concatenate([start, start + extent]).clip(0, 1) * np.tile(size, 2)
            pixels = as_image(frame).resize(
                tuple(high - low), Image.Resampling.BILINEAR, tuple(region)
            )
            place = whole[low[1] : high[1], low[0] : high[0]]
            place[:] = np.asarray(pixels).reshape(place.shape)
            parts.append(_moved(own, start, extent, low / size, high / size))
    return whole, np.concatenate(parts)


def _some_object(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Its corners, or those of a random point."""
    marked = boxes[boxes[:, SCORE] > 0, CORNERS]
    if len(marked) and rng.random() < _NEAR_OBJECT:
        return marked[rng.integers(len(marked))]
    return np.tile(rng.random(2), 2)


def _crop(
    tile: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The corner and extent of a crop that holds the target, or as much of it as fits."""
    extent = tile * min(np.exp(rng.uniform(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM)), 1 / tile.max())
    first, last = target[2:] - extent, target[:2]
    return np.clip(first + rng.random(2) * (last - first), 0, (1 - extent).clip(0)), extent


def _moved(
    boxes: np.ndarray, start: np.ndarray, extent: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    start, extent, low, high = (np.tile(each, 2) for each in (start, extent, low, high))
    corners = low + (boxes[:, CORNERS] - start) / extent * (high - low)
    moved = boxes.copy()
    moved[:, CORNERS] = corners.clip(low, high)
    visible = area(corners.clip(low, high)) / area(corners).clip(1e-12)
    moved[visible < _MIN_VISIBLE, SCORE] = IGNORED
    return moved[visible > 0]
