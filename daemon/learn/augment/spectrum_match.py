"""Giving labelled images the light and sharpness that a window of the stream has.

A few unlabelled frames are too few to learn from, but enough to measure how much contrast is left
at each scale. That measurement, applied to the source, gives examples with true labels.
"""

import numpy as np
from scipy import fft

_STRENGTHS = (0.6, 1.3)
"""The measured change is applied in part and in excess, as the drift goes on within a domain."""
_MAX_GAIN = 20
_AXES = (1, 2)


def restyled(
    source: np.ndarray,
    truth: np.ndarray,
    window: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    # Classes differ in contrast too, so the source is measured with the window's class mix.
    wanted = np.bincount(labels, minlength=truth.max() + 1)
    mix = (wanted[truth] + 1e-6) / np.bincount(truth)[truth]
    spectra, old_level, old_power = _measure(source, mix)
    _, new_level, new_power = _measure(window, np.ones(len(window)))

    gain = np.sqrt((new_power + 1e-6) / (old_power + 1e-6)).clip(1 / _MAX_GAIN, _MAX_GAIN)
    strength = rng.uniform(*_STRENGTHS, (len(source), 1, 1, 1)).astype(np.float32)
    gains = gain.astype(np.float32) ** strength
    # The mean level keeps pace with the coarsest contrast, so that black stays black in dimming.
    coarse = gain[0, 0]
    share = np.divide(
        1 - gains[:, :1, :1], 1 - coarse, out=strength + 0 * coarse, where=np.abs(1 - coarse) > 1e-3
    )
    level = old_level + share * (new_level - old_level)
    images = fft.idctn(spectra * gains, axes=_AXES, norm="ortho") + level
    return np.rint(images).clip(0, 255).astype(np.uint8)


def _measure(images: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Spectra about the mean level, that level, and the mean power in each ring of frequencies."""
    level = np.average(images.mean(_AXES), 0, weights).astype(np.float32)
    spectra = fft.dctn(images - level, axes=_AXES, norm="ortho")
    power = np.tensordot((weights / weights.sum()).astype(np.float32), np.square(spectra), 1)
    down, across = (np.arange(side) / side for side in images.shape[1:3])
    rings = (8 * np.hypot(down[:, None], across)).astype(int)
    for ring in np.unique(rings):
        power[rings == ring] = power[rings == ring].mean(0)
    return spectra, level, power
