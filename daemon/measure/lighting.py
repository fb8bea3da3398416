"""Whether a jump changed only the lighting of images, which is what a bridge can translate."""

import numpy as np

from cueline.daemon.measure.similarity import downsampled, evenly, outlines

_NEW_LIGHT, _EDGES_EXPLAIN = 0.15, 0.75


def differs_only_in_light(near: np.ndarray, far: np.ndarray) -> bool:
    """Whether the light has changed, and the far images' edges are less novel than their pixels."""
    near, far = (x[evenly(len(x), 1_000)] for x in (near, far))
    by_pixels = _novelty(downsampled(near, near), downsampled(far, near))
    relit = np.abs(_light(far) - _light(near)).max() > _NEW_LIGHT
    return bool(relit and _novelty(outlines(near), outlines(far)) < _EDGES_EXPLAIN * by_pixels)


def _light(images: np.ndarray) -> np.ndarray:
    """The logarithms of each channel's brightness, contrast and sharpness. Rotation keeps them."""
    x = images[evenly(len(images), 200)].astype(np.float32)
    parts = (x, x.std((1, 2), keepdims=True), np.hypot(*np.gradient(x, axis=(1, 2))))
    return np.log([part.mean((0, 1, 2)) + 1 for part in parts])


def _novelty(known: np.ndarray, others: np.ndarray) -> float:
    """The log of the others' local outlier factor, relative to that of the known rows."""
    from sklearn.neighbors import LocalOutlierFactor  # Slow to import.

    lof = LocalOutlierFactor(5, novelty=True).fit(known)
    usual = np.median(lof.negative_outlier_factor_)
    return float(np.log(np.median(lof.score_samples(others)) / usual))
