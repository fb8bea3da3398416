"""Short vectors that stand for inputs, and the helpers that compare and subsample them."""

import math

import numpy as np

_THUMBNAIL_SIDE = 16


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-12)


def downsampled(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Thumbnails of images, or standardised feature vectors. Both are centred on `reference`."""
    if x.ndim == 4:
        small = thumbnails(x)
        return small - (small if reference is x else thumbnails(reference)).mean(0)
    std = reference.std(0, dtype=float)
    scaled = (x - reference.mean(0, dtype=float)) / np.where(std > 0, std, np.inf)
    return scaled.clip(-1e6, 1e6).astype(np.float32)


def pattern(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Downsampled inputs of unit length. An image's is invariant to brightness and contrast."""
    return _normalised_thumbnails(x) if x.ndim == 4 else unit(downsampled(x, reference))


def outlines(images: np.ndarray) -> np.ndarray:
    """Edge maps of unit length, which are invariant to brightness, contrast and polarity."""
    return _normalised_thumbnails(_gradient_magnitude(_grey(images)))


def log_outlines(images: np.ndarray, offset: float) -> np.ndarray:
    """Coarser edge maps of log(grey + offset), which change little under uneven lighting too."""
    edges = _gradient_magnitude(np.log(_grey(images) + offset))
    return _normalised_thumbnails(np.log(edges + 0.01), _THUMBNAIL_SIDE // 2)


def nearest(vectors: np.ndarray, count: int) -> np.ndarray:
    """For each row, the `count` other rows with the largest dot product."""
    found = np.empty((len(vectors), count), np.intp)
    for start in range(0, len(vectors), 256):
        products = vectors[start : start + 256] @ vectors.T
        np.fill_diagonal(products[:, start:], -np.inf)
        rows = np.arange(len(products))
        for rank in range(count):  # For a few neighbours, this is quicker than a partition.
            best = found[start : start + 256, rank] = products.argmax(1)
            products[rows, best] = -np.inf
    return found


def thumbnails(images: np.ndarray, cells_across: int = _THUMBNAIL_SIDE) -> np.ndarray:
    down, across = (math.ceil(side / cells_across) for side in images.shape[1:3])
    height, width = images.shape[1] // down * down, images.shape[2] // across * across
    cells = np.zeros((len(images), height // down, width // across, images.shape[3]), np.float32)
    for row, column in np.ndindex(down, across):
        cells += images[:, row:height:down, column:width:across]
    return cells.reshape(len(images), -1)


def principal(rows: np.ndarray, count: int) -> np.ndarray:
    """The rows, projected on their first `count` principal components."""
    if rows.shape[1] <= count:
        return rows
    from sklearn.utils.extmath import randomized_svd  # Slow to import.

    return rows @ randomized_svd(rows - rows.mean(0), count, random_state=0)[2].T


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced indices into `count` rows, including the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _grey(images: np.ndarray) -> np.ndarray:
    return images.mean(-1, keepdims=True, dtype=np.float32)


def _gradient_magnitude(images: np.ndarray) -> np.ndarray:
    return np.hypot(*np.gradient(images, axis=(1, 2)))


def _normalised_thumbnails(images: np.ndarray, cells_across: int = _THUMBNAIL_SIDE) -> np.ndarray:
    cells = thumbnails(images, cells_across)
    return unit(cells - cells.mean(1, keepdims=True))
