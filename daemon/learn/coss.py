"""COSS, continuous self-supervision (Schutera 2023, section 3.3.2).

The model labels the next stretch of the drift and trains on its own labels. Done plainly, its
errors compound; docs/methods.md shows what each addition here buys.
"""

import numpy as np
from scipy import sparse

from cueline.daemon.learn.anchor import anchor
from cueline.daemon.learn.method import Learnt, Lesson, Seen
from cueline.daemon.learn.networks import Networks, chain
from cueline.daemon.learn.similarity import nearest, sketch, unit
from cueline.daemon.learn.trainer import Examples, Trainer, batch_size
from cueline.daemon.settings import LearnSettings
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Spec

_LEAST_STEPS = 30
_LEAST_PACE = 0.35
_SPREAD_ROUNDS = 10
_NEIGHBOURS_SAY = 0.8


class Coss:
    def __init__(self, networks: Networks, spec: Spec, settings: LearnSettings) -> None:
        self._settings = settings.coss
        self._noisy = settings.noise
        self._window = window_size(spec, settings.window)
        self._source_size = spec.source_size
        model = chain(networks.trunk, networks.encoder, networks.head)
        self._trainer = Trainer(model, batch_size(spec))

    def adapt(self, lesson: Lesson) -> Learnt:
        settings = self._settings
        pool = lesson.replay.join(lesson.window)
        beliefs = self._beliefs(pool, lesson)
        labels = beliefs.argmax(1)
        # A scrap of a window gets a smaller say and smaller steps, or it would be learnt by heart.
        fullness = min(len(lesson.window) / self._window, 1) ** 0.5
        weights = self._weights(labels, lesson, fullness) * (beliefs.max(1) >= settings.confidence)
        if weights.any():
            examples = Examples(pool.x, labels, weights / weights.sum())
            if settings.anchor:
                examples = examples.join(
                    anchor(lesson, labels[len(lesson.replay) :], 4 * self._window, settings.restyle)
                )
            self._fit(
                examples, settings.passes * len(lesson.window), max(fullness, _LEAST_PACE), lesson
            )
        if settings.source_epochs and len(source := lesson.source()):
            self._fit(source, settings.source_epochs * self._source_size, 1, lesson)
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

    def _weights(self, labels: np.ndarray, lesson: Lesson, fullness: float) -> np.ndarray:
        """The replay has the source's class mix, and the whole is drawn halfway back to it: a burst
        of one class must not teach the model to expect only that, nor be forced into others."""
        share, classes = self._settings.replay, lesson.window.probabilities.shape[1]
        is_new = np.arange(len(labels)) >= len(lesson.replay)
        if not share:
            return is_new.astype(float)
        counts = np.bincount(lesson.source().labels, minlength=classes) + 1
        mix = (counts / counts.sum())[labels]
        remembered = np.bincount(labels[~is_new], minlength=classes).clip(1)[labels]
        weights = np.where(is_new, (1 - share) * fullness / is_new.sum(), share * mix / remembered)
        return weights * np.sqrt(mix / np.bincount(labels, weights)[labels])

    def _fit(self, examples: Examples, passes: float, pace: float, lesson: Lesson) -> None:
        steps, rate = self._trainer.steps(passes, _LEAST_STEPS), pace * self._settings.learning_rate
        self._trainer.fit(examples, steps, rate, lesson.rng, self._noisy)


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
