"""Drifts of photographs. Each takes uint8 images, a strength s for each, and a generator."""

import numpy as np
from forms import recompressed
from scipy import ndimage


def noise(images: np.ndarray, s: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _pixels(images + 25.5 * _each(s) * rng.standard_normal(images.shape, np.float32))


def blur(images: np.ndarray, s: np.ndarray, _rng: np.random.Generator) -> np.ndarray:
    pairs = zip(images.astype(np.float32), 1.5 * s, strict=True)
    return _pixels([ndimage.gaussian_filter(image, sigma, axes=(0, 1)) for image, sigma in pairs])


def haze(images: np.ndarray, s: np.ndarray, _rng: np.random.Generator) -> np.ndarray:
    return _pixels(images * (1 - 0.85 * _each(s)) + 170 * _each(s))


def jpeg(images: np.ndarray, s: np.ndarray, _rng: np.random.Generator) -> np.ndarray:
    pairs = zip(images, 100 * 0.15**s, strict=True)
    return np.stack([recompressed(image, round(quality)) for image, quality in pairs])


def tilt(images: np.ndarray, s: np.ndarray, _rng: np.random.Generator) -> np.ndarray:
    pairs = zip(images.astype(np.float32), 45 * s, strict=True)
    return _pixels([ndimage.rotate(x, a, reshape=False, order=1, mode="reflect") for x, a in pairs])


def flicker(images: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    return _pixels(images * _each(1 - 0.15 * np.abs(np.sin(contexts / 5))))


def corruption(
    images: np.ndarray, s: np.ndarray, rng: np.random.Generator, name: str
) -> np.ndarray:
    """Each quarter of the range of s has one severity, from 0 (clean) to 3."""
    from imagecorruptions import corrupt

    np.random.seed(rng.integers(2**32))  # The package draws from NumPy's global generator.
    pairs = zip(images, np.minimum(4 * s, 3).astype(int).tolist(), strict=True)
    return np.stack([corrupt(x, severity, name) if severity else x for x, severity in pairs])


def _each(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[:, None, None, None]


def _pixels(images: np.ndarray | list[np.ndarray]) -> np.ndarray:
    return np.rint(images).clip(0, 255).astype(np.uint8)
