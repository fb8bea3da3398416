"""Samples that no drift explains: blank, noisy or stuck frames. Each test is judged against
samples known to be good, so a camera whose nights really are blank keeps them."""

from collections import Counter

import numpy as np

from cueline.daemon.measure.outliers import in_long_run
from cueline.store.layout import Layout

_BLANK_SPREAD = 0.5
"""In grey levels."""
_RARE = 0.01
_SMOOTH, _NOISE = 0.3, 0.2
_STUCK_COPIES, _STUCK_MIN = 30, 12
_LONG_RUN, _SHORTEST_RUN = 20, 3


def find_garbage(x: np.ndarray, good: np.ndarray) -> dict[str, np.ndarray]:
    """A mask for each kind that occurs, under the reason to give; no sample is in two."""
    tests = {"They repeat one sample exactly, as a stuck sensor does.": _stuck}
    if x.ndim == 4:
        tests = {"They are blank frames.": _blank, "They are frames of noise.": _noise} | tests
    found, rest = {}, np.ones(len(x), bool)
    for reason, test in tests.items():
        if (mask := rest & test(x, good[:: max(1, len(good) // 500)])).any():
            found[reason] = mask
            rest = rest & ~mask
    return found


def dead_columns(
    x: np.ndarray, ids: np.ndarray, good: np.ndarray, layout: Layout
) -> dict[str, np.ndarray]:
    """The same for long runs of samples, in the order of `ids`, in which a column was missing."""
    found, arrival, place = {}, np.argsort(ids), 0
    for feature in layout.features:
        # Only with an extent is the fill known to differ from real readings.
        if feature.fill is not None and len(set(feature.extent)) > 1:
            fill = np.float32(feature.fill - (layout.offsets[place] if layout.offsets else 0))
            filled = x[arrival, place] == fill
            mask = np.empty(len(x), bool)
            mask[arrival] = in_long_run(filled, max(min(_LONG_RUN, len(x)), _SHORTEST_RUN))
            if mask.any() and not 2 * np.count_nonzero(good[:, place] == fill) > len(good):
                found[f"Their column {feature.name!r} is empty, as a dead sensor's is."] = mask
        place += feature.width
    return found


def _blank(x: np.ndarray, good: np.ndarray) -> np.ndarray:
    def blank(images: np.ndarray) -> np.ndarray:
        return images.std(axis=(1, 2), dtype=np.float32).max(1) < _BLANK_SPREAD

    return blank(x) & (blank(good).sum() <= _RARE * len(good))


def _noise(x: np.ndarray, good: np.ndarray) -> np.ndarray:
    usual = np.quantile(_smoothness(good), _RARE) if len(good) else _SMOOTH
    return (_smoothness(x) < _NOISE * usual) & (usual >= _SMOOTH)


def _smoothness(images: np.ndarray) -> np.ndarray:
    """The correlation of neighbouring pixels: near 1 in a picture, near 0 in noise."""
    centred = images - images.mean(axis=(1, 2), keepdims=True, dtype=np.float32)

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("nhwc,nhwc->n", a, b) + 1e-6

    pairs = product(centred[:, 1:], centred[:, :-1]) + product(
        centred[:, :, 1:], centred[:, :, :-1]
    )
    return pairs / (2 * product(centred, centred))


def _stuck(x: np.ndarray, good: np.ndarray) -> np.ndarray:
    copies = _copies(x)
    usual = _copies(good).max() / len(good) if len(good) else 0
    many = copies >= min(_STUCK_COPIES, max(len(x), _STUCK_MIN))
    return many & (copies / len(x) > 3 * usual)


def _copies(x: np.ndarray) -> np.ndarray:
    contents = [row.tobytes() for row in x]
    counts = Counter(contents)
    return np.array([counts[content] for content in contents])
