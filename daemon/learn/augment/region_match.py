"""Region-wise quantile matching: labelled scenes get the lighting of the stream's frames.

At dusk the sky and the ground change in different ways, so each class is matched separately.
Each frame is paired with a labelled image that has similar edges, and that image's mask says
where to measure each class in the frame. No pseudo-labels are used.
"""

from dataclasses import replace

import numpy as np

from cueline.daemon.learn.augment.pixels import channel_quantiles, to_pixels
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.measure.similarity import log_outlines

_QUANTILES = np.array([0.15, 0.5, 0.85])
"""Lighting is measured by these quantiles, which are robust to a few bright lamps."""
_LOG_OFFSET = 10
"""Added to pixel values before taking logarithms, to damp the noise in dark areas."""
_MIN_CHANGE = 0.2
"""A frame is newly lit if, against every partner, some log quantile differs by more than this."""
_PARTNERS = 24
_PAIRING_NOISE = 0.05
_MIN_PIXELS = 50
_MAX_GAIN = 3


def relit(source: Examples, frames: np.ndarray, rng: np.random.Generator) -> Examples:
    """`len(source)` relit examples, whose total weight is the share of newly lit frames."""
    similarity = log_outlines(frames, _LOG_OFFSET) @ log_outlines(source.x, _LOG_OFFSET).T
    partners = np.argsort(-similarity, axis=1)[:, :_PARTNERS]
    change = np.abs(_lighting(frames)[:, None] - _lighting(source.x)[partners]).max(2).min(1)
    if not len(new := np.flatnonzero(change > _MIN_CHANGE)):
        return source[:0]
    rows = np.resize(new, len(source))
    noise = rng.normal(0, _PAIRING_NOISE, (len(rows), len(source)))
    chosen = source[(similarity[rows] + noise).argmax(1)]
    x = np.stack(list(map(_match_regions, chosen.x, chosen.labels, frames[rows], strict=True)))
    return replace(chosen, x=x).with_total_weight(len(new) / len(frames))


def _match_regions(image: np.ndarray, mask: np.ndarray, frame: np.ndarray) -> np.ndarray:
    result = _match(image, image[::2, ::2], frame[::2, ::2])
    for label in np.flatnonzero(np.bincount(mask.ravel()) >= _MIN_PIXELS):
        region = mask == label
        result[region] = _match(image[region], image[region][::3], frame[region][::3])
    return to_pixels(result)


def _match(pixels: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Apply the linear map that gives `old` the median and the quantile range of `new`."""
    low, median, high = channel_quantiles(old, _QUANTILES)
    new_low, new_median, new_high = channel_quantiles(new, _QUANTILES)
    gain = np.minimum((new_high - new_low + 1) / (high - low + 1), _MAX_GAIN)
    return (pixels - median) * gain + new_median


def _lighting(images: np.ndarray) -> np.ndarray:
    quantiles = [channel_quantiles(image[::2, ::2], _QUANTILES).ravel() for image in images]
    return np.log(np.stack(quantiles) + _LOG_OFFSET)
