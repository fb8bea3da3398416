"""Two views of how alike samples are: the network's features, and the inputs themselves."""

import math

import numpy as np

_THUMBNAIL_SIDE = 16


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-12)


def downsampled(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each input as a short vector, centred on `reference`, in which distances make sense."""
    if x.ndim == 4:
        small = thumbnails(x)
        return small - (small if reference is x else thumbnails(reference)).mean(0)
    spread = reference.std(0, dtype=float)
    scaled = (x - reference.mean(0, dtype=float)) / np.where(spread > 0, spread, np.inf)
    return scaled.clip(-1e6, 1e6).astype(np.float32)


def pattern(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The direction of each sketch. An image's is the same in any light."""
    if x.ndim != 4:
        return unit(downsampled(x, reference))
    small = thumbnails(x)
    return unit(small - small.mean(1, keepdims=True))


def outlines(images: np.ndarray) -> np.ndarray:
    """Where each image has its edges, whatever its light, and whether they are dark or bright."""
    grey = images.mean(-1, keepdims=True, dtype=np.float32)
    cells = thumbnails(np.hypot(*np.gradient(grey, axis=(1, 2))))
    return unit(cells - cells.mean(1, keepdims=True))


def nearest(view: np.ndarray, count: int) -> np.ndarray:
    """For each row, the `count` other rows with the largest dot product."""
    found = np.empty((len(view), count), np.intp)
    for start in range(0, len(view), 256):
        likeness = view[start : start + 256] @ view.T
        np.fill_diagonal(likeness[:, start:], -np.inf)
        rows = np.arange(len(likeness))
        for rank in range(count):  # For a few neighbours, this is quicker than a partition.
            best = found[start : start + 256, rank] = likeness.argmax(1)
            likeness[rows, best] = -np.inf
    return found


def thumbnails(images: np.ndarray, cells_across: int = _THUMBNAIL_SIDE) -> np.ndarray:
    down, across = (math.ceil(side / cells_across) for side in images.shape[1:3])
    height, width = images.shape[1] // down * down, images.shape[2] // across * across
    cells = np.zeros((len(images), height // down, width // across, images.shape[3]), np.float32)
    for row, column in np.ndindex(down, across):
        cells += images[:, row:height:down, column:width:across]
    return cells.reshape(len(images), -1)


def principal(rows: np.ndarray, count: int) -> np.ndarray:
    """The rows along their `count` main axes, which keeps most of each distance."""
    if rows.shape[1] <= count:
        return rows
    from sklearn.utils.extmath import randomized_svd  # Slow to import.

    return rows @ randomized_svd(rows - rows.mean(0), count, random_state=0)[2].T


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` rows, evenly spread, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
