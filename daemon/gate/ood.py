"""Out-of-distribution (OOD) detection: can the model's pseudo-labels for a window be trusted?

Confidence cannot tell, since a network is confident even about noise. The score is a ratio of
nearest-neighbour distances to the known classes. Stored readings call it `strangeness`.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.measure.similarity import pattern, unit

_MAX_PATCHES = 4_000
_SCORE_DEVIATION = 0.3
"""The standard deviation of the score among ordinary samples."""


@dataclass(frozen=True)
class ReferenceSet:
    """Labelled embeddings that show where the classes lie, and any inputs behind them."""

    features: np.ndarray
    labels: np.ndarray
    x: np.ndarray | None = None

    @classmethod
    def of(cls, known: ModelOutputs) -> Self:
        features, labels = known.embeddings
        if known.labels.shape == known.strata.shape:  # Otherwise the embeddings are of patches.
            return cls(features, labels, known.x if len(known) else None)
        some = np.linspace(0, len(labels) - 1, min(len(labels), _MAX_PATCHES)).astype(int)
        return cls(features[some], labels[some])


def ood_scores(
    window: ModelOutputs, known: ReferenceSet, min_ambiguity: float, input_discount: float
) -> np.ndarray:
    """For each sample, (a - u) / (1 - u): 0 on average for known samples, and 1 far from all.

    The ambiguity a is the distance to the nearest class over the distance to the second nearest.
    Its usual value u is measured on held-out known samples, and is at least `min_ambiguity`.

    An embedding can make a strange input look familiar, so the score is also computed on embeddings
    and inputs together. Inputs vary in many harmless ways, so that score is divided by
    `input_discount`. The one with the higher mean is returned.
    """
    ours, theirs = [unit(window.embeddings[0])], [unit(known.features)]
    if known.x is not None:
        ours.append(pattern(window.x, known.x))
        theirs.append(pattern(known.x, known.x))
    views = _excess_ambiguity(ours, theirs, known.labels, min_ambiguity)
    views[1:] /= input_discount
    return views[views.mean(1).argmax()].reshape(len(window), -1).mean(1)


def leading_run(
    scores: np.ndarray, limit: float, autocorrelation_time: float, errors: float
) -> int:
    """How many of the first samples lie on one side of the limit, by a CUSUM change-point test.

    The window is split only where both parts lie `errors` standard errors from the limit, on
    opposite sides. Otherwise a few familiar-looking samples beyond a jump would let the rest in.
    """
    count, total = len(scores), np.cumsum(scores - limit)
    sizes, margin = np.arange(1, count), errors * _SCORE_DEVIATION * np.sqrt(autocorrelation_time)
    lead, rest = total[:-1] / np.sqrt(sizes), (total[-1] - total[:-1]) / np.sqrt(count - sizes)
    cuts = np.flatnonzero((lead * rest < 0) & (np.minimum(abs(lead), abs(rest)) > margin))
    return int(cuts[np.abs(2 * total[cuts] - total[-1]).argmax()]) + 1 if cuts.size else count


def _excess_ambiguity(
    samples: list[np.ndarray], known: list[np.ndarray], labels: np.ndarray, min_ambiguity: float
) -> np.ndarray:
    """A row of scores for the first view, and one for both views together."""
    later = _later_halves(labels)
    if not later.any() or len(np.unique(labels)) < 2:
        return np.zeros((1, len(samples[0])))
    halves = ([view[rows] for view in known] for rows in (later, ~later))
    held_out = _two_nearest(next(halves), next(halves), labels[~later])
    usual_second = held_out[..., 1].mean(1, keepdims=True)

    def ambiguity(distances: np.ndarray) -> np.ndarray:
        # The divisor is capped, so that a sample far from all classes does not count as clear.
        return np.fmin(distances[..., 0] / np.minimum(distances[..., 1], usual_second), 1)

    usual = np.clip(ambiguity(held_out).mean(1, keepdims=True), min_ambiguity, 0.99)
    return (ambiguity(_two_nearest(samples, known, labels)) - usual) / (1 - usual)


def _two_nearest(
    samples: list[np.ndarray], known: list[np.ndarray], labels: np.ndarray
) -> np.ndarray:
    """By view, each sample's distance to its two nearest classes. All rows have unit length."""

    def similarity(label: int) -> list[np.ndarray]:
        products = (
            view[labels == label] @ ours.T for view, ours in zip(known, samples, strict=True)
        )
        return [total.max(0) / count for count, total in enumerate(accumulate(products), 1)]

    by_class = np.stack([similarity(label) for label in np.unique(labels)], -1)
    return np.sqrt(np.maximum(1 - np.sort(by_class)[..., :-3:-1], 1e-9))


def _later_halves(labels: np.ndarray) -> np.ndarray:
    """The later half of each class is held out, since a camera's frame nearly copies the last."""
    later = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        later[rows[(len(rows) + 1) // 2 :]] = True
    return later
