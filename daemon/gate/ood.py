"""Is a window near enough to what the model knows for its own labels to be trusted?

Confidence cannot tell, as a network is sure of noise. Where samples lie among known ones can.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.measure.similarity import downsampled, pattern, unit

CLEAR = 0.35
"""Ambiguity that is harmless in small steps. Where classes are tight, a leap may not use it up."""
_FAR = 4
_MAX_SITES = 4_000
_EVIDENCE = 3
"""Standard errors by which a part of a window must differ from the limit to be split off."""
_SPREAD = 0.3
"""The standard deviation of strangeness among ordinary samples."""
_INPUT_ALLOWANCE = 1.5
"""Inputs change in many ways that do not matter, so they get more room than features."""


def far_out(x: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Feature vectors several times further from the middle than any good one. Pixels never are."""
    if x.ndim == 4 or len(good) < 2:
        return np.zeros(len(x), bool)
    radius, usual = (np.linalg.norm(downsampled(rows, good), axis=1) for rows in (x, good))
    return radius > _FAR * np.quantile(usual, 0.99)


@dataclass(frozen=True)
class ReferenceSet:
    """Where the classes lie: the features and labels of known sites, and any inputs behind them."""

    features: np.ndarray
    labels: np.ndarray
    x: np.ndarray | None = None

    @classmethod
    def of(cls, known: ModelOutputs) -> Self:
        features, labels = known.embeddings
        if known.labels.ndim == 1:
            return cls(features, labels, known.x if len(known) else None)
        some = np.linspace(0, len(labels) - 1, min(len(labels), _MAX_SITES)).astype(int)
        return cls(features[some], labels[some])


def strangeness(window: ModelOutputs, known: ReferenceSet, clear: float) -> np.ndarray:
    """For each sample: 0 on average if as near to a class as is usual, 1 if near to none.

    Features can take a strange input for a familiar one, so the inputs get a say too, where the
    known samples have any. The view that finds the window stranger is the one returned.
    Ambiguity below `clear` counts as usual, however tight the known classes are.
    """
    ours, theirs = [unit(window.embeddings[0])], [unit(known.features)]
    if known.x is not None:
        ours.append(pattern(window.x, known.x))
        theirs.append(pattern(known.x, known.x))
    views = _excess_ambiguity(ours, theirs, known.labels, clear)
    views[1:] /= _INPUT_ALLOWANCE
    return views[views.mean(1).argmax()].reshape(len(window), -1).mean(1)


def verdict(strange: np.ndarray, limit: float, copies: float) -> tuple[int, bool]:
    """How many leading samples go together, and whether they are familiar.

    A window is split only where its parts clearly lie on opposite sides of the limit. Otherwise a
    few familiar-looking samples from beyond a jump would open a way for the rest.
    `copies` is how many successive samples carry the evidence of one.
    """
    count = len(strange)
    total = np.cumsum(strange - limit)
    sizes = np.arange(1, count)
    error = _SPREAD * np.sqrt(copies)
    lead, rest = total[:-1] / np.sqrt(sizes), (total[-1] - total[:-1]) / np.sqrt(count - sizes)
    cuts = np.flatnonzero(
        (lead * rest < 0) & (np.minimum(abs(lead), abs(rest)) > _EVIDENCE * error)
    )
    if not cuts.size:
        return count, bool(total[-1] <= 0)
    cut = cuts[np.abs(2 * total[cuts] - total[-1]).argmax()]
    return int(cut) + 1, bool(total[cut] < 0)


def _excess_ambiguity(
    samples: list[np.ndarray], known: list[np.ndarray], labels: np.ndarray, clear: float
) -> np.ndarray:
    """Ambiguity is the distance to the nearest class over that to the second nearest, or over the
    usual such distance if that is less: a sample far from all classes belongs clearly to none.

    The result has a row for the first view, and one for any second taken together with it.
    """
    later = _later_halves(labels)
    if not later.any() or len(np.unique(labels)) < 2:
        return np.zeros((1, len(samples[0])))
    halves = ([view[rows] for view in known] for rows in (later, ~later))
    held_out = _two_nearest(next(halves), next(halves), labels[~later])
    usual_second = held_out[..., 1].mean(1, keepdims=True)

    def ambiguity(distances: np.ndarray) -> np.ndarray:
        return np.fmin(distances[..., 0] / np.minimum(distances[..., 1], usual_second), 1)

    usual = np.clip(ambiguity(held_out).mean(1, keepdims=True), clear, 0.99)
    return (ambiguity(_two_nearest(samples, known, labels)) - usual) / (1 - usual)


def _two_nearest(
    samples: list[np.ndarray], known: list[np.ndarray], labels: np.ndarray
) -> np.ndarray:
    """By view, each sample's distance to its two nearest classes. All rows have unit length."""

    def likeness(label: int) -> list[np.ndarray]:
        products = (
            view[labels == label] @ ours.T for view, ours in zip(known, samples, strict=True)
        )
        return [total.max(0) / count for count, total in enumerate(accumulate(products), 1)]

    with ThreadPoolExecutor(2) as both:
        by_class = np.stack(list(both.map(likeness, np.unique(labels))), -1)
    return np.sqrt(np.maximum(1 - np.sort(by_class)[..., :-3:-1], 1e-9))


def _later_halves(labels: np.ndarray) -> np.ndarray:
    """Held out by halves of each class, since a camera's frame is a near copy of the last."""
    later = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        later[rows[(len(rows) + 1) // 2 :]] = True
    return later
