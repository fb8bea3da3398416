"""COSS, continuous self-supervision (Schutera 2023, section 3.3.2): gradual self-training.

The model labels the next window and trains on those pseudo-labels. Done plainly, its errors
compound, so each batch also draws on the replay buffer and on the labelled source.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.data.source_replay import replayed_source
from cueline.daemon.learn.methods.base import AdaptInput, AdaptResult, Method
from cueline.daemon.stream.plan import ample, window_size

_MIN_STEPS = 30
_MIN_LR_SCALE = 0.35


class Coss(Method):
    def adapt(self, given: AdaptInput) -> AdaptResult:
        # Extra rounds make up for the increments that a gap in the context left out.
        for _ in range(int((self.settings.coss.rounds - 1) * min(given.gap, 1))):
            self._round(given)
            window, replay = (self.model.observe(each.x) for each in (given.window, given.replay))
            given = replace(given, window=window, replay=replay)
        return self._round(given)

    def _round(self, given: AdaptInput) -> AdaptResult:
        settings, task = self.settings.coss, self.model.task
        window = window_size(self.spec, self.settings.window)
        with ThreadPoolExecutor(1) as thread:
            source = thread.submit(self._source_examples, given, 4 * window)
            pool = task.pseudo_label(given.replay.join(given.window), given.buffer, settings)
        strata = task.stratum(pool.labels)
        # Small windows get less weight and a lower learning rate, to avoid overfitting.
        fullness = min(len(given.window) / window, 1) ** 0.5
        if (weights := pool.weights * self._weights(strata, given, fullness)).any():
            examples = replace(pool, weights=weights).with_total_weight(1).join(*source.result())
            # Slow drift pools more samples than a window holds, but needs no more training.
            passes = settings.passes * min(len(given.window), max(window, ample(self.spec)))
            self._fit(examples, passes, max(fullness, _MIN_LR_SCALE), given)
        if settings.source_epochs and len(labelled := given.source()):
            self._fit(labelled, settings.source_epochs * self.spec.source_size, 1, given)
        return AdaptResult(strata)

    def _source_examples(self, given: AdaptInput, count: int) -> list[Examples]:
        if not (self.settings.coss.anchor and len(given.source())):
            return []
        return [replayed_source(given, self.model.task, count, self.settings.coss.restyle)]

    def _weights(self, strata: np.ndarray, given: AdaptInput, fullness: float) -> np.ndarray:
        """The replay buffer gets the source's class mix, and the whole is moved halfway towards it.

        A burst of one class must not teach the model to expect only that class.
        """
        share, task = self.settings.coss.replay, self.model.task
        is_new = np.arange(len(strata)) >= len(given.replay)
        if not share:
            return is_new.astype(float)
        counts = np.bincount(task.stratum(given.source().labels), minlength=task.strata) + 1
        mix = (counts / counts.sum())[strata]
        replayed = np.bincount(strata[~is_new], minlength=task.strata).clip(1)[strata]
        weights = np.where(is_new, (1 - share) * fullness / is_new.sum(), share * mix / replayed)
        return weights * np.sqrt(mix / np.bincount(strata, weights)[strata])

    def _fit(self, examples: Examples, passes: float, lr_scale: float, given: AdaptInput) -> None:
        steps = self.model.trainer.steps(passes, _MIN_STEPS)
        rate = lr_scale * given.lr_scale * self.settings.coss.learning_rate
        self.model.fit(examples, steps, rate, given.rng, self.settings.noise)


METHOD = Coss
