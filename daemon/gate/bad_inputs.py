"""Detectors for samples that no drift explains, such as blank frames or those of a stuck sensor.

Each compares the inputs `x` with `known` good ones, so a camera whose nights really are blank keeps
them. Each returns a finding, whose mask of rows may be empty.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.daemon.measure.outliers import in_long_run
from cueline.daemon.measure.similarity import downsampled
from cueline.store.layout import Layout
from cueline.store.records import check

_RARE = 0.01
"""The share of known samples that may be bad themselves."""
_PICTURE_SMOOTHNESS = 0.3
"""Known images that are less smooth than this cannot be told from noise."""


def find_bad_inputs(
    x: np.ndarray, ids: np.ndarray, known: np.ndarray, layout: Layout, limits: Limits
) -> list[Finding]:
    """`ids` give the order of arrival. A frame counts only under the first detector to flag it."""
    some = known[:: max(1, len(known) // 500)]
    found = [stuck(x, some, int(np.clip(len(x), *limits.stuck_copies)))]
    if x.ndim == 4:
        found[:0] = blank(x, some, limits.min_pixel_spread), noise(x, some, limits.min_smoothness)
        for index, finding in enumerate(found[:-1], 1):
            found[index:] = (replace(f, rows=f.rows & ~finding.rows) for f in found[index:])
    else:
        found += dead_columns(x, ids, known, layout, int(np.clip(len(x), *limits.dead_run)))
        found += [outliers(x, known, limits.max_radius)] if len(known) > 1 else []
    return [finding for finding in found if finding.rows.any()]


def blank(x: np.ndarray, known: np.ndarray, min_spread: float) -> Finding:
    """Frames whose pixels have a standard deviation under `min_spread` in every channel."""
    spread, usual = (images.std(axis=(1, 2), dtype=np.float32).max(1) for images in (x, known))
    rows = (spread < min_spread) & ((usual < min_spread).sum() <= _RARE * len(known))
    return _finding(Reason.BLANK, "pixel_spread", spread, min_spread, rows)


def noise(x: np.ndarray, known: np.ndarray, min_share: float) -> Finding:
    """Frames whose neighbouring pixels correlate far less than those of known frames do."""
    usual = np.quantile(_smoothness(known), _RARE) if len(known) else _PICTURE_SMOOTHNESS
    smoothness, limit = _smoothness(x), min_share * usual
    rows = (smoothness < limit) & (usual >= _PICTURE_SMOOTHNESS)
    return _finding(Reason.NOISE, "smoothness", smoothness, limit, rows)


def stuck(x: np.ndarray, known: np.ndarray, min_copies: int) -> Finding:
    """Exact copies of one sample, if they are three times as common as copies of a known one."""
    # The last known samples may be the start of this very fault, so they cannot make it usual.
    differs = (known != known[-1:]).any(axis=tuple(range(1, known.ndim)))
    known = known[: np.flatnonzero(differs)[-1] + 2] if differs.any() else known
    copies, usual = _copies(x), _copies(known).max() / len(known) if len(known) else 0
    rows = (copies >= min_copies) & (copies / len(x) > 3 * usual)
    return _finding(Reason.STUCK, "copies", copies, max(min_copies, 3 * usual * len(x)), rows)


def outliers(x: np.ndarray, known: np.ndarray, max_radius: float) -> Finding:
    """Standardised feature vectors that lie `max_radius` times further out than known ones."""
    radius, usual = (np.linalg.norm(downsampled(rows, known), axis=1) for rows in (x, known))
    limit = max_radius * np.quantile(usual, 1 - _RARE)
    return _finding(Reason.OUTLIER, "radius", radius, limit, radius > limit)


def dead_columns(
    x: np.ndarray, ids: np.ndarray, known: np.ndarray, layout: Layout, min_run: int
) -> Iterator[Finding]:
    """For each column, runs of `min_run` or more samples in which its number was missing."""
    arrival, place = np.argsort(ids), 0
    for feature in layout.features:
        # Only with an extent is the fill known to differ from real readings.
        if feature.fill is not None and len(set(feature.extent)) > 1:
            fill = np.float32(feature.fill - (layout.offsets[place] if layout.offsets else 0))
            rows = np.empty(len(x), bool)
            rows[arrival] = in_long_run(x[arrival, place] == fill, min_run)
            if rows.any() and 2 * np.count_nonzero(known[:, place] == fill) <= len(known):
                readings = {"missing": check(rows.sum(), min_run)}
                yield Finding(Reason.DEAD_COLUMN, readings, rows, {"column": feature.name})
        place += feature.width


def _finding(
    reason: Reason, name: str, values: np.ndarray, limit: float | np.floating, rows: np.ndarray
) -> Finding:
    """Its reading is the median over the flagged rows."""
    return Finding(
        reason, {name: check(np.median(values[rows]), limit)} if rows.any() else {}, rows
    )


def _smoothness(images: np.ndarray) -> np.ndarray:
    """The correlation of neighbouring pixels: near 1 in a picture, and near 0 in noise."""
    x = images - images.mean(axis=(1, 2), keepdims=True, dtype=np.float32)

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("nhwc,nhwc->n", a, b) + 1e-6

    return (product(x[:, 1:], x[:, :-1]) + product(x[:, :, 1:], x[:, :, :-1])) / (2 * product(x, x))


def _copies(x: np.ndarray) -> np.ndarray:
    contents = [row.tobytes() for row in x]
    counts = Counter(contents)
    return np.array([counts[content] for content in contents])
