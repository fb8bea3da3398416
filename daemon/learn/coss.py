"""COSS, continuous self-supervision (Schutera 2023, section 3.3.2).

The model labels the next stretch of the drift and trains on its own labels. Done plainly, its
errors compound; docs/methods.md shows what each addition here buys.
"""

import numpy as np
from scipy import sparse

from cueline.daemon.learn.method import Learnt, Lesson, Seen
from cueline.daemon.learn.networks import Networks, chain
from cueline.daemon.learn.restyle import restyled
from cueline.daemon.learn.similarity import nearest, sketch, unit
from cueline.daemon.learn.trainer import Examples, Trainer, batch_size
from cueline.daemon.settings import LearnSettings
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Spec

_LEAST_STEPS = 30
_SOURCE_SHARE = 0.5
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
        settings, replayed = self._settings, len(lesson.replay)
        pool = lesson.replay.join(lesson.window)
        beliefs = self._beliefs(pool, lesson)
        labels = beliefs.argmax(1)
        # A scrap of a window gets a smaller say, or the model would learn it by heart.
        fullness = min(len(lesson.window) / self._window, 1) ** 0.5
        weights = np.concatenate(
            [
                np.full(replayed, settings.replay / max(replayed, 1)),
                np.full(len(lesson.window), (1 - settings.replay) * fullness / len(lesson.window)),
            ]
        )
        weights *= beliefs.max(1) >= settings.confidence
        if weights.any():
            examples = Examples(pool.x, labels, weights / weights.sum())
            if settings.replay:
                examples = _evened(examples)
                examples = _anchored(examples, lesson, 4 * self._window)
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


def _anchored(examples: Examples, lesson: Lesson, most: int) -> Examples:
    """True labels keep the model from wandering: in the source's own domains, and beyond them
    until the stream has filled the memory."""
    share = lesson.memory.is_source.sum() / max(len(lesson.memory), 1)
    if not (share := max(share, _SOURCE_SHARE * lesson.in_source)):
        return examples
    source = lesson.source()
    source = source[lesson.rng.permutation(len(source))[:most]]
    is_image = source.x.ndim == 4 and len(source)
    x = restyled(source, lesson.window, lesson.rng) if is_image else source.x
    return examples.join(Examples.evenly(x, source.labels, share))
