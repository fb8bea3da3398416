"""COSS, continuous self-supervision (Schutera 2023, section 3.3.2).

The model labels the next stretch of the drift and trains on its own labels. Done plainly, its
errors compound; docs/methods.md shows what each addition here buys.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from cueline.daemon.learn.anchor import anchor
from cueline.daemon.learn.examples import Examples
from cueline.daemon.learn.method import Learnt, Lesson
from cueline.daemon.learn.student import Student
from cueline.daemon.settings import LearnSettings
from cueline.daemon.stream.plan import ample, window_size
from cueline.store.manifest import Spec

_LEAST_STEPS = 30
_LEAST_PACE = 0.35


class Coss:
    def __init__(self, student: Student, spec: Spec, settings: LearnSettings) -> None:
        self._student = student
        self._task = student.task
        self._settings = settings.coss
        self._noisy = settings.noise
        self._window = window_size(spec, settings.window)
        self._ample = max(self._window, ample(spec))
        self._source_size = spec.source_size

    def adapt(self, lesson: Lesson) -> Learnt:
        # Makes up for the increments that the gap left out.
        for _ in range(int((self._settings.rounds - 1) * min(lesson.gap, 1))):
            self._round(lesson)
            window, replay = (
                self._student.observe(seen.x) for seen in (lesson.window, lesson.replay)
            )
            lesson = replace(lesson, window=window, replay=replay)
        return self._round(lesson)

    def _round(self, lesson: Lesson) -> Learnt:
        settings = self._settings
        with ThreadPoolExecutor(1) as beside:
            anchoring = beside.submit(self._anchor, lesson)
            seen = lesson.replay.join(lesson.window)
            pool = self._task.pseudo_label(seen, lesson.memory, settings)
        kinds = self._task.kind(pool.labels)
        # A scrap of a window gets a smaller say and smaller steps, or it would be learnt by heart.
        fullness = min(len(lesson.window) / self._window, 1) ** 0.5
        if (weights := pool.weights * self._weights(kinds, lesson, fullness)).any():
            examples = replace(pool, weights=weights).weighing(1).join(*anchoring.result())
            # Slow drift pools more samples than a window, but leaves no more to learn.
            passes = settings.passes * min(len(lesson.window), self._ample)
            self._fit(examples, passes, max(fullness, _LEAST_PACE), lesson)
        if settings.source_epochs and len(source := lesson.source()):
            self._fit(source, settings.source_epochs * self._source_size, 1, lesson)
        return Learnt(kinds)

    def _anchor(self, lesson: Lesson) -> list[Examples]:
        if not (self._settings.anchor and len(lesson.source())):
            return []
        return [anchor(lesson, self._task, 4 * self._window, self._settings.restyle)]

    def _weights(self, kinds: np.ndarray, lesson: Lesson, fullness: float) -> np.ndarray:
        """The replay has the source's class mix, and the whole is drawn halfway back to it: a burst
        of one class must not teach the model to expect only that, nor be forced into others."""
        share, count = self._settings.replay, self._task.kinds
        is_new = np.arange(len(kinds)) >= len(lesson.replay)
        if not share:
            return is_new.astype(float)
        counts = np.bincount(self._task.kind(lesson.source().labels), minlength=count) + 1
        mix = (counts / counts.sum())[kinds]
        remembered = np.bincount(kinds[~is_new], minlength=count).clip(1)[kinds]
        weights = np.where(is_new, (1 - share) * fullness / is_new.sum(), share * mix / remembered)
        return weights * np.sqrt(mix / np.bincount(kinds, weights)[kinds])

    def _fit(self, examples: Examples, passes: float, pace: float, lesson: Lesson) -> None:
        steps = self._student.trainer.steps(passes, _LEAST_STEPS)
        rate = pace * lesson.pace * self._settings.learning_rate
        self._student.fit(examples, steps, rate, lesson.rng, self._noisy)
