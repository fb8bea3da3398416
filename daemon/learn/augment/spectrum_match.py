"""Amplitude-spectrum matching: labelled images get the brightness and sharpness of a window.

A few unlabelled frames are too few to learn from, but enough to measure the contrast at each
spatial frequency. Filtering the source to match gives examples of the drift with true labels.
"""

import numpy as np
from scipy import fft

from cueline.daemon.learn.augment.pixels import to_pixels

_STRENGTHS = (0.6, 1.3)
"""The measured change is scaled by a factor in this range, as drift continues within a domain."""
_MAX_GAIN = 20
_AXES = (1, 2)


def restyled(
    source: np.ndarray,
    labels: np.ndarray,
    window: np.ndarray,
    pseudo_labels: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    # Classes differ in contrast too, so the source is measured with the window's class mix.
    window_counts = np.bincount(pseudo_labels, minlength=labels.max() + 1)
    weights = (window_counts[labels] + 1e-6) / np.bincount(labels)[labels]
    spectra, old_mean, old_power = _measure(source, weights)
    _, new_mean, new_power = _measure(window, np.ones(len(window)))

    gain = np.sqrt((new_power + 1e-6) / (old_power + 1e-6)).clip(1 / _MAX_GAIN, _MAX_GAIN)
    strength = rng.uniform(*_STRENGTHS, (len(source), 1, 1, 1)).astype(np.float32)
    gains = gain.astype(np.float32) ** strength
    # The mean follows the lowest frequency's gain, so that black stays black under dimming.
    coarse = gain[0, 0]
    share = np.divide(
        1 - gains[:, :1, :1], 1 - coarse, out=strength + 0 * coarse, where=np.abs(1 - coarse) > 1e-3
    )
    mean = old_mean + share * (new_mean - old_mean)
    return to_pixels(fft.idctn(spectra * gains, axes=_AXES, norm="ortho") + mean)


def _measure(images: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centred images' DCT spectra, the channel means, and the radially averaged power."""
    mean = np.average(images.mean(_AXES), 0, weights).astype(np.float32)
    spectra = fft.dctn(images - mean, axes=_AXES, norm="ortho")
    power = np.tensordot((weights / weights.sum()).astype(np.float32), np.square(spectra), 1)
    down, across = (np.arange(side) / side for side in images.shape[1:3])
    rings = (8 * np.hypot(down[:, None], across)).astype(int)
    for ring in np.unique(rings):
        power[rings == ring] = power[rings == ring].mean(0)
    return spectra, mean, power
