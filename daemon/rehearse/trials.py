"""The streams that a rehearsal makes of the source's later half. The earlier half trains."""

from dataclasses import dataclass

import numpy as np

from cueline.daemon.measure.similarity import evenly
from cueline.store.records import Samples

RECORDED, MIXED, MOVED = "as recorded", "under a changing class mix", "with the classes moved"
WINDOWS = 12
_MAX_SAMPLES, _MAX_VALUES, _STREAM_SAMPLES = 4_000, 2**19, 2_400
_MIX_CHANGES, _MAX_ODDS = 4, 8


@dataclass(frozen=True)
class Trial:
    x: np.ndarray
    rows: np.ndarray
    """The row of the source that each sample was made from."""


def in_order(source: Samples) -> np.ndarray:
    """A bounded number of rows, in context order. Within one context the classes are interleaved,
    since a file may be sorted by class."""
    assert source.y is not None and source.context is not None
    order = np.lexsort((_progress(source.y), source.context))
    return order[evenly(len(order), min(_MAX_SAMPLES, max(_MAX_VALUES // source.x.shape[1], 400)))]


def later_half(labels: np.ndarray) -> np.ndarray:
    """Each class is halved by itself, so that both halves have all classes."""
    return _progress(labels) > 0.5


def trials(x: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> dict[str, Trial]:
    later = np.flatnonzero(later_half(labels))
    mixed, drawn = _under_changing_mix(later, labels, rng), rng.choice(later, _STREAM_SAMPLES)
    progress = np.linspace(0, 1, len(drawn))[:, None]
    moved = x[drawn] + progress * _moves(x, labels)[labels[drawn]]
    return {
        RECORDED: Trial(x[later], later),
        MIXED: Trial(x[mixed], mixed),
        MOVED: Trial(moved, drawn),
    }


def amounts(x: np.ndarray) -> np.ndarray:
    """Which columns hold amounts. The others, such as a category's, have at most two values."""
    return ((x > x.min(0)) & (x < x.max(0))).any(0)


def _progress(labels: np.ndarray) -> np.ndarray:
    """How far each sample is through its class, from 0 to 1."""
    progress = np.zeros(len(labels))
    for label in np.unique(labels):
        count = np.count_nonzero(rows := labels == label)
        progress[rows] = (np.arange(count) + 0.5) / count
    return progress


def _under_changing_mix(
    rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Alternate classes are favoured in turn. A method that only splits one cloud loses its way."""
    favoured = [(labels[rows] + change) % 2 for change in range(_MIX_CHANGES)]
    odds = np.where(favoured, _MAX_ODDS, 1)
    size = _STREAM_SAMPLES // _MIX_CHANGES
    return np.concatenate([rng.choice(rows, size, p=each / each.sum()) for each in odds])


def _moves(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Every class goes halfway to the first, so they draw together and the boundaries move."""
    means = np.stack([x[labels == label].mean(0) for label in range(labels.max() + 1)])
    return (means[0] - means) / 2 * amounts(x)
