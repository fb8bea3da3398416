"""Spectrum matching: labelled images get the light, sharpness and noise of a window.

A few unlabelled frames are too few to learn from, but enough to measure the power at each spatial
frequency. Filtering the source to match gives examples of the drift with true labels.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft

from cueline.daemon.learn.augment.pixels import to_pixels
from cueline.daemon.measure.spectrum import band_powers, bands, chunks, spectra

_SPREAD = 0.2
"""The change varies by this share from image to image, as drift continues within a domain."""
_QUANTILES = (0.15, 0.7)


@dataclass(frozen=True)
class Style:
    """Each DCT coefficient z becomes gain × z + noise × N(0, 1), and the mean colour moves."""

    gain: np.ndarray
    noise: np.ndarray
    old_mean: np.ndarray
    new_mean: np.ndarray

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> Self:
        """A gain scales the power of every image, whereas noise adds the same power to each. So a
        line through two quantiles of each band's power tells them apart."""
        (low, high), (new_low, new_high) = (
            np.quantile(band_powers(x), _QUANTILES, axis=0) + 1e-3 for x in (before, after)
        )
        slope = np.minimum((new_high - new_low + 1e-3) / (high - low + 1e-3), new_high / high)
        added = np.maximum(new_low + new_high - slope * (low + high), 0) / 2
        gain, noise = (
            np.sqrt(v, dtype=np.float32)[bands(before.shape[1:3])] for v in (slope, added)
        )
        old, new = (x.mean((1, 2), keepdims=True, dtype=np.float32) for x in (before, after))
        old_spread, new_spread = (spectra(x).std(0)[0, 0] + 0.5 for x in (old, new))
        gain[0, 0], noise[0, 0] = new_spread / old_spread, 0
        return cls(gain, noise, old.mean(0), new.mean(0))

    def halved(self) -> Self:
        mean = (self.old_mean + self.new_mean) / 2
        return replace(self, gain=np.sqrt(self.gain), noise=self.noise / 2, new_mean=mean)

    def __call__(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not len(images):
            return images
        return np.concatenate([self._apply(chunk, rng) for chunk in chunks(images)])

    def _apply(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        strength = rng.uniform(1 - _SPREAD, 1 + _SPREAD, (len(images), 1, 1, 1)).astype(np.float32)
        noise = strength * self.noise * rng.standard_normal(images.shape, np.float32)
        # The strength acts on the gain's logarithm, so that no band changes its sign.
        changed = spectra(images - self.old_mean) * self.gain**strength + noise
        return to_pixels(fft.idctn(changed, axes=(1, 2, 3), norm="ortho") + self.new_mean)


def with_class_mix(
    labels: np.ndarray, wanted: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` rows of `labels` with the class mix of `wanted`. Classes differ in contrast too."""
    counts = np.bincount(wanted, minlength=labels.max() + 1)
    weights = (counts[labels] + 1e-6) / np.bincount(labels)[labels]
    return rng.choice(len(labels), count, p=weights / weights.sum())
