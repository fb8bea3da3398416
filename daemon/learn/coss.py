"""COSS, continuous self-supervision (Schutera 2023, section 3.3.2).

The model labels the next stretch of the drift and trains on its own labels. Done plainly, its
errors compound; docs/methods.md shows what each addition here buys.
"""

import numpy as np
from scipy import sparse

from cueline.daemon.learn.method import Learnt, Lesson, Seen
from cueline.daemon.learn.networks import Networks, chain
from cueline.daemon.learn.similarity import nearest, sketch, unit
from cueline.daemon.learn.trainer import Examples, Trainer, batch_size
from cueline.daemon.settings import LearnSettings
from cueline.store.manifest import Spec

_LEAST_STEPS = 30
_SOURCE_SHARE = 0.5
_SPREAD_ROUNDS = 10
_NEIGHBOURS_SAY = 0.8


class Coss:
    def __init__(self, networks: Networks, spec: Spec, settings: LearnSettings) -> None:
        self._settings = settings.coss
        self._noisy = settings.noise
        self._source_size = spec.source_size
        model = chain(networks.trunk, networks.encoder, networks.head)
        self._trainer = Trainer(model, batch_size(spec))

    def adapt(self, lesson: Lesson) -> Learnt:
        settings, replayed = self._settings, len(lesson.replay)
        pool = lesson.replay.join(lesson.window)
        beliefs = self._beliefs(pool, lesson)
        labels = beliefs.argmax(1)
        weights = np.concatenate(
            [
                np.full(replayed, settings.replay / max(replayed, 1)),
                np.full(len(lesson.window), (1 - settings.replay) / len(lesson.window)),
            ]
        )
        weights *= beliefs.max(1) >= settings.confidence
        if weights.any():
            examples = Examples(pool.x, labels, weights / weights.sum())
            if settings.replay:
                examples = _evened(examples)
            if settings.replay and lesson.in_source:
                examples = _anchored(examples, lesson.source())
            self._fit(examples, settings.passes * len(lesson.window), lesson)
        if settings.source_epochs and len((source := lesson.source()).x):
            self._fit(source, settings.source_epochs * self._source_size, lesson)
        return Learnt(labels)

    def _beliefs(self, pool: Seen, lesson: Lesson) -> np.ndarray:
        """Class probabilities for the replay and the window. Old pseudo-labels are revised too."""
        known = np.flatnonzero(lesson.memory.is_source)
        truth = np.eye(pool.probabilities.shape[1])[lesson.memory.label[known]]
        beliefs = pool.probabilities.copy()
        beliefs[known] = truth
        # More neighbours than a third of a class would reach into the next class.
        count = min(self._settings.neighbours, len(pool) // beliefs.shape[1] // 3)
        if count:
            beliefs = _smoothed(beliefs, pool, count)
            beliefs[known] = truth
        return beliefs

    def _fit(self, examples: Examples, passes: float, lesson: Lesson) -> None:
        steps = self._trainer.steps(passes, _LEAST_STEPS)
        self._trainer.fit(examples, steps, self._settings.learning_rate, lesson.rng, self._noisy)


def _smoothed(beliefs: np.ndarray, pool: Seen, count: int) -> np.ndarray:
    """Label propagation. The inputs are a second opinion that does not share the model's errors."""
    neighbours = nearest(np.hstack([unit(pool.features), unit(sketch(pool.x, pool.x))]), count)
    starts = np.arange(0, neighbours.size + 1, count)
    links = sparse.csr_array(
        (np.ones(neighbours.size), neighbours.ravel(), starts), (len(pool),) * 2
    )
    links += links.T
    degree = links.sum(1)[:, None]
    spread = beliefs
    for _ in range(_SPREAD_ROUNDS):
        spread = _NEIGHBOURS_SAY * (links @ spread) / degree + (1 - _NEIGHBOURS_SAY) * beliefs
    return spread


def _evened(examples: Examples) -> Examples:
    """Halfway to equal classes: a burst of one must not teach the model to expect only it."""
    totals = np.bincount(examples.labels, examples.weights)[examples.labels]
    weights = examples.weights / np.sqrt(totals + 1e-12)
    return Examples(examples.x, examples.labels, weights / weights.sum())


def _anchored(examples: Examples, source: Examples) -> Examples:
    """Where true labels exist, they keep the model from wandering."""
    return examples.join(Examples.evenly(source.x, source.labels, _SOURCE_SHARE))
