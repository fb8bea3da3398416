"""Restyling: training on the labelled images, changed to look like the window.

True labels cannot compound errors, so this needs neither small steps nor a strong model.
Self-training beside it covers the part of the drift that the simulation misses.

A detector gets neither that nor new batch statistics. On real nights both cost it accuracy: most of
a frame is background, and the objects that it misses become background too.
"""

from functools import cached_property

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.methods.base import AdaptInput, AdaptResult, Method
from cueline.daemon.learn.training.batch_norm import BatchNormTrainer
from cueline.daemon.measure.label_shift import at_own_mix, class_mix, mix_overlap, mixes_differ
from cueline.daemon.stream.plan import window_size
from cueline.store.manifest import Spec

_MIN_STEPS = 30
_MAX_EPOCHS = 5
"""Over the labelled images in one stage. More would overfit a small set."""
_MIN_STATISTICS = 256
_MAX_STATISTICS_ROUNDS, _SETTLED_OVERLAP = 5, 0.93
_FULL_WEIGHT_SAMPLES = 100
_UNSURE_SHARE = 0.3
"""This share of each class, that of lowest confidence, gets no pseudo-label."""
_NEAR_LR_SCALE = 0.25
_SIMULATION_BIAS = 0.1
"""By how much the estimates may flatter a model that was trained on the simulation."""


class Restyle(Method):
    needs_margin = False

    @classmethod
    def claims(cls, spec: Spec) -> bool:
        return spec.is_image and spec.task_type.label_format != "mask"

    @cached_property
    def normalises(self) -> bool:
        return self._classifies and bool(self.model.networks.norm_layers)

    @property
    def _classifies(self) -> bool:
        return self.spec.task_type.one_label_per_sample

    def warm_up(self, given: AdaptInput) -> ModelOutputs:
        """Train on true labels alone, for a model that has yet to learn this kind of drift.
        Returns its outputs for the window."""
        source = self._restyled(given)
        self._fit(source, None, min(self.model.task.warm_up_steps, self._most_steps(given)), given)
        window = self.model.observe(given.window.x)
        return self._follow(window, source, given.rng) if self.normalises else window

    def adapt(self, given: AdaptInput) -> AdaptResult:
        assert given.simulation
        source, window = self._restyled(given), given.window
        stream = _topped_up(_pseudo_labelled(given, source), source) if self._classifies else None
        steps = self.model.trainer.steps(self.settings.restyle.passes * len(window), _MIN_STEPS)
        self._fit(source, stream, min(steps, 2 * self._most_steps(given)), given)
        if self.normalises:
            self._follow(window, source, given.rng)
        if self._stays_near_first(given):
            self._average_with_first(given, source)
        return AdaptResult(np.concatenate([given.buffer.label, window.strata]))

    def renormalise(self, given: AdaptInput) -> None:
        """Take new batch statistics, and train nothing."""
        self._follow(given.window, self._restyled(given, windows=1), given.rng)

    def _stays_near_first(self, given: AdaptInput) -> bool:
        """Training is safe to follow all the way only with batch statistics and true labels."""
        is_safe = self.normalises and self.spec.source_size
        return bool(given.first_model and self._classifies and not is_safe)

    def _average_with_first(self, given: AdaptInput, source: Examples) -> None:
        """Weight ensembling (Wortsman et al. 2022) keeps what version 1 gets right on real inputs.
        The trained weights stay where the average cannot follow the drift."""
        assert given.simulation and given.first_model
        networks, first = self.model.networks, self.blobs.get_weights(given.first_model)
        trained, estimate = networks.model_weights(), given.simulation.estimate(self.model)
        networks.load_model([(a + b) / 2 for a, b in zip(first, trained, strict=True)])
        if self.normalises:
            self._follow(given.window, source, given.rng)
        if estimate.gain_over(given.simulation.estimate(self.model)).value > _SIMULATION_BIAS:
            networks.load_model(trained)

    def _follow(
        self, window: ModelOutputs, source: Examples, rng: np.random.Generator
    ) -> ModelOutputs:
        """Take the statistics from the window, since the simulation is never exact.

        A drift can make a model favour a few classes, which looks like a skewed window. Only a
        true skew outlasts better statistics, so they are taken again until the class mix settles.
        Returns the outputs for the window under the last ones.
        """
        for _ in range(_MAX_STATISTICS_ROUNDS):
            mixed = _topped_up(Examples.of(window.x, window.labels), source)
            rows = mixed.drawn(max(len(window), _MIN_STATISTICS), rng)
            self._batch_norm.estimate_statistics(mixed.x[rows])
            before, window = window, self.model.observe(window.x)
            if mix_overlap(before.labels, window.labels) > _SETTLED_OVERLAP:
                break
        return window

    def _restyled(self, given: AdaptInput, windows: int = 4) -> Examples:
        assert given.simulation
        labelled, most = (
            given.simulation.training,
            windows * window_size(self.spec, self.settings.window),
        )
        some = labelled[np.resize(given.rng.permutation(len(labelled)), most)]
        restyled, held_out = given.simulation.change(some, given.rng), given.simulation.held_out
        if not self._classifies:
            # Version 1 learnt these originals. Forgetting them would hide a detector's small gain.
            kept = held_out.with_total_weight(len(held_out) / len(labelled))
            restyled = restyled.with_total_weight(1).join(kept)
        return restyled.with_total_weight(1)

    def _most_steps(self, given: AdaptInput) -> int:
        assert given.simulation
        return self.model.trainer.steps(_MAX_EPOCHS * len(given.simulation.training), _MIN_STEPS)

    def _fit(
        self, source: Examples, stream: Examples | None, steps: int, given: AdaptInput
    ) -> None:
        rng, augment = given.rng, self.settings.noise
        if self.normalises:
            rate = self.settings.restyle.learning_rate
            self._batch_norm.fit(source, stream, steps, rate, rng, augment)
        else:
            rate = given.lr_scale * self.settings.coss.learning_rate
            rate *= _NEAR_LR_SCALE if self._stays_near_first(given) else 1
            self.model.fit(source.join(stream) if stream else source, steps, rate, rng, augment)

    @cached_property
    def _batch_norm(self) -> BatchNormTrainer:
        return BatchNormTrainer(self.model)


def _pseudo_labelled(given: AdaptInput, source: Examples) -> Examples:
    own = (given.buffer.domain == given.domain) & ~given.buffer.is_source
    pool = given.replay[own][-len(given.window) :].join(given.window)
    probabilities = pool.probabilities
    # In a skewed window, most samples given to a rare class are errors, which would be learnt.
    if mixes_differ(pool.labels, source.labels):
        probabilities = at_own_mix(probabilities, class_mix(source.labels, probabilities.shape[1]))
    return Examples.of(pool.x, probabilities.argmax(1))[_surest(probabilities)]


def _surest(probabilities: np.ndarray) -> np.ndarray:
    """Each class has its own threshold, since a shared one would keep only the easy classes."""
    labels, confidence = probabilities.argmax(1), probabilities.max(1)
    limits = np.zeros(probabilities.shape[1])
    for label in np.unique(labels):
        limits[label] = np.quantile(confidence[labels == label], _UNSURE_SHARE)
    return confidence >= limits[labels]


def _topped_up(stream: Examples, source: Examples) -> Examples:
    """The stream's samples with the source's class mix. Source images fill what a class lacks.

    So neither a skewed window nor a model that favours one class can skew the batch statistics.
    They also fill up a stream of very few samples.
    """
    classes = max(stream.labels.max(), source.labels.max()) + 1
    wanted = np.bincount(source.labels, source.weights, classes)
    found = class_mix(stream.labels, classes)
    taken = np.minimum(found, wanted) * min(len(stream) / _FULL_WEIGHT_SAMPLES, 1)
    weights = [
        (taken / found.clip(1e-9))[stream.labels] / len(stream),
        (1 - taken / wanted.clip(1e-9))[source.labels] * source.weights,
    ]
    both = stream.join(source)
    return Examples.of(both.x, both.labels, np.concatenate(weights))


METHOD = Restyle
