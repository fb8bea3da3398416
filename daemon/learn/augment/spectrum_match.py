"""Spectrum matching: labelled images get the light, sharpness and noise of a window.

A few unlabelled frames are too few to learn from, but enough to measure the power at each spatial
frequency. Filtering the source to match gives examples of the drift with true labels.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft
from scipy.special import ndtri

from cueline.daemon.learn.augment.pixels import to_pixels
from cueline.daemon.measure.spectrum import band_powers, bands, chunks, spectra

_SPREAD = 0.1
"""The change varies by this share from image to image, as drift continues within a domain."""
_QUANTILES = (0.15, 0.7)
_NARROWER = 0.8
"""Between two sets of a few hundred images, chance alone seldom narrows a width by more."""


@dataclass(frozen=True)
class Style:
    """Each DCT coefficient z becomes gain × z + noise × N(0, 1), and the mean colour moves."""

    gain: np.ndarray
    noise: np.ndarray
    old_mean: np.ndarray
    new_mean: np.ndarray

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> Self:
        band = bands(before.shape[1:3])
        (old_power, old_width), (power, width) = map(_power_and_width, (before, after))
        share = _noise_share(old_width, width, np.bincount(band.ravel())[:, None])
        gain, noise = (
            np.sqrt(each, dtype=np.float32)[band]
            for each in ((1 - share) * power / old_power, share * power)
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


def _power_and_width(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each band's typical power, and the relative width of its distribution over the images."""
    low, high = np.quantile(band_powers(images), _QUANTILES, axis=0) + 1e-3
    return (low + high) / 2, 2 * (high - low) / (low + high)


def _noise_share(old_width: np.ndarray, width: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The least share of each band's power that must be noise to explain its new width.

    A gain scales the power of every image and keeps the relative width. Noise adds nearly the same
    power to each, apart from the sampling error of a noncentral chi-square.
    """
    shares = np.linspace(0, 1, 201)[:, None, None]
    sampling = np.ptp(ndtri(_QUANTILES)) ** 2 * (4 * shares - 2 * shares**2) / coefficients
    expected = ((1 - shares) * old_width) ** 2 + sampling
    least = np.argmax(expected <= np.maximum(width**2, expected.min(0)), axis=0)
    return np.where(width < _NARROWER * old_width, shares.ravel()[least], 0)


def with_class_mix(
    labels: np.ndarray, wanted: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` rows of `labels` with the class mix of `wanted`. Classes differ in contrast too."""
    counts = np.bincount(wanted, minlength=labels.max() + 1)
    weights = (counts[labels] + 1e-6) / np.bincount(labels)[labels]
    return rng.choice(len(labels), count, p=weights / weights.sum())
