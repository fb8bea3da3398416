"""Spreading a few labels over a domain's unlabelled samples, by whichever classifier suits."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.measure.propagation import neighbour_graph, spread
from cueline.daemon.measure.representatives import directions
from cueline.daemon.measure.similarity import principal, unit

_FOLDS, _NEIGHBOURS, _COMPONENTS = 20, 10, 64
_INVERSE_PENALTY = 100
_ENOUGH_OWN = 15

Classifier = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Labels all rows, given some rows and their labels."""


@dataclass(frozen=True)
class Spread:
    labels: np.ndarray
    """One for every row."""
    correct: np.ndarray
    """For each of the domain's own labels, whether it was predicted from the others."""
    used: int
    """How many of the first labels it rests on."""
    by_neighbours: bool


def best_spread(pool: ModelOutputs, y: np.ndarray, own: int) -> Spread:
    """`y` labels the pool's first rows: `own` of the domain's, then those of nearby domains.

    Few labels cannot rank classifiers finely, so the one that usually suits this kind of input
    stays unless cross-validation shows another to be better by two standard errors.
    """
    inputs, features = directions(pool.x), np.nan_to_num(pool.features[:, 0])
    embeddings = unit(principal(features - features.mean(0), _COMPONENTS))
    graph = neighbour_graph(inputs, min(_NEIGHBOURS, len(pool) - 1))
    classes, used = y.max() + 1, own if own >= _ENOUGH_OWN else len(y)

    def by_neighbours(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(pool), classes))
        scores[rows, labels] = 1
        scores = spread(scores, graph)
        return np.where(scores.any(1), scores.argmax(1), _linear(inputs, rows, labels))

    found = [
        _judged(partial(_linear, inputs), y[:used], own, False),
        _judged(partial(_linear, embeddings), y[:used], own, False),
    ]
    found.insert(0 if pool.x.ndim == 4 else 1, _judged(by_neighbours, y, own, True))
    usual, best = found[0], max(found, key=lambda each: each.correct.sum())
    gains = best.correct - usual.correct
    return best if gains.sum() > 2 * np.linalg.norm(gains) else usual


def _judged(classifier: Classifier, y: np.ndarray, own: int, by_neighbours: bool) -> Spread:
    rows, correct = np.arange(len(y)), np.zeros(own)
    for fold in range(min(own, _FOLDS)):
        left_out = rows[fold:own:_FOLDS]
        if len(rest := np.delete(rows, left_out)):
            correct[left_out] = classifier(rest, y[rest])[left_out] == y[left_out]
    labels = classifier(rows, y)
    labels[rows] = y
    return Spread(labels, correct, len(y), by_neighbours)


def _linear(vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if len(np.unique(labels)) == 1:
        return np.full(len(vectors), labels[0])
    with warnings.catch_warnings(action="ignore"):  # It need not converge to rank the classes.
        return LogisticRegression(C=_INVERSE_PENALTY).fit(vectors[rows], labels).predict(vectors)
