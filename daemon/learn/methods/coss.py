"""COSS, continuous self-supervision (Schutera 2023, section 3.3.2).

The model labels the next stretch of the drift and trains on its own labels. Done plainly, its
errors compound; docs/methods.md shows what each addition here buys.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.source_replay import anchor
from cueline.daemon.learn.methods.base import AdaptInput, AdaptResult
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.settings import LearnSettings
from cueline.daemon.stream.plan import ample, window_size
from cueline.store.manifest import Spec

_MIN_STEPS = 30
_MIN_LR_SCALE = 0.35


class Coss:
    def __init__(self, domain_model: DomainModel, spec: Spec, settings: LearnSettings) -> None:
        self._domain_model = domain_model
        self._task = domain_model.task
        self._settings = settings.coss
        self._noisy = settings.noise
        self._window = window_size(spec, settings.window)
        self._ample = max(self._window, ample(spec))
        self._source_size = spec.source_size

    def adapt(self, given: AdaptInput) -> AdaptResult:
        # Makes up for the increments that the gap left out.
        for _ in range(int((self._settings.rounds - 1) * min(given.gap, 1))):
            self._round(given)
            window, replay = (
                self._domain_model.observe(seen.x) for seen in (given.window, given.replay)
            )
            given = replace(given, window=window, replay=replay)
        return self._round(given)

    def _round(self, given: AdaptInput) -> AdaptResult:
        settings = self._settings
        with ThreadPoolExecutor(1) as beside:
            anchoring = beside.submit(self._anchor, given)
            seen = given.replay.join(given.window)
            pool = self._task.pseudo_label(seen, given.memory, settings)
        strata = self._task.stratum(pool.labels)
        # A scrap of a window gets a smaller say and smaller steps, or it would be learnt by heart.
        fullness = min(len(given.window) / self._window, 1) ** 0.5
        if (weights := pool.weights * self._weights(strata, given, fullness)).any():
            examples = replace(pool, weights=weights).weighing(1).join(*anchoring.result())
            # Slow drift pools more samples than a window, but leaves no more to learn.
            passes = settings.passes * min(len(given.window), self._ample)
            self._fit(examples, passes, max(fullness, _MIN_LR_SCALE), given)
        if settings.source_epochs and len(source := given.source()):
            self._fit(source, settings.source_epochs * self._source_size, 1, given)
        return AdaptResult(strata)

    def _anchor(self, given: AdaptInput) -> list[Examples]:
        if not (self._settings.anchor and len(given.source())):
            return []
        return [anchor(given, self._task, 4 * self._window, self._settings.restyle)]

    def _weights(self, strata: np.ndarray, given: AdaptInput, fullness: float) -> np.ndarray:
        """The replay has the source's class mix, and the whole is drawn halfway back to it: a burst
        of one class must not teach the model to expect only that, nor be forced into others."""
        share, count = self._settings.replay, self._task.strata
        is_new = np.arange(len(strata)) >= len(given.replay)
        if not share:
            return is_new.astype(float)
        counts = np.bincount(self._task.stratum(given.source().labels), minlength=count) + 1
        mix = (counts / counts.sum())[strata]
        remembered = np.bincount(strata[~is_new], minlength=count).clip(1)[strata]
        weights = np.where(is_new, (1 - share) * fullness / is_new.sum(), share * mix / remembered)
        return weights * np.sqrt(mix / np.bincount(strata, weights)[strata])

    def _fit(self, examples: Examples, passes: float, lr_scale: float, given: AdaptInput) -> None:
        steps = self._domain_model.trainer.steps(passes, _MIN_STEPS)
        rate = lr_scale * given.lr_scale * self._settings.learning_rate
        self._domain_model.fit(examples, steps, rate, given.rng, self._noisy)
