"""Simulating a window's drift on the labelled images, so that it can be measured and learnt."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls

from cueline.daemon.gate.evidence import Difference, Estimate
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.augment.moment_match import MomentMatch
from cueline.daemon.learn.augment.relight import Exposure, Relighting
from cueline.daemon.learn.augment.spectrum_match import Style, with_class_mix
from cueline.daemon.learn.augment.warp import Warp
from cueline.daemon.learn.data.examples import Examples
from cueline.daemon.learn.training.domain_model import DomainModel
from cueline.daemon.measure.similarity import unit

MIN_LABELLED = 60
"""A third of the labelled images is held out, and fewer than 20 cannot rank two models."""
_SCREENED, _SCREENED_VALUES = 160, 2**22
"""The images on which the possible changes are compared."""


@dataclass(frozen=True)
class Change:
    linear: Callable[[np.ndarray], np.ndarray]
    """A warp, or a match of moments."""
    style: Style | Relighting | Exposure | None

    def __call__(self, examples: Examples, rng: np.random.Generator) -> Examples:
        x = self.linear(examples.x)
        return replace(examples, x=self.style(x, rng) if self.style else x)


Measure = Callable[[np.ndarray, np.ndarray], Iterator[Change]]
"""Gives the changes that may have turned the first images into the second."""


@dataclass(frozen=True)
class Simulation:
    change: Change
    training: Examples
    """The labelled images that are not held out. They are not changed yet."""
    held_out: Examples
    """The others. They are the same each time, and restyling never trains on them changed."""
    simulated: np.ndarray
    """Those, changed."""
    window: np.ndarray
    start: Estimate
    """That of the model for which the simulation was made."""

    @classmethod
    def of(
        cls,
        model: DomainModel,
        labelled: Examples,
        window: ModelOutputs,
        size: int,
        measure: Measure,
        rng: np.random.Generator,
    ) -> Self:
        """Of the measured changes, it takes the one that the model finds most like the window."""
        count = min(len(labelled) // 3, size // 2 + MIN_LABELLED // 3)
        held_out, training = labelled[:count], labelled[count:]
        strata = model.task.stratum(labelled.labels)
        alike = labelled.x[with_class_mix(strata, window.strata, size // 2, rng)]
        changes = list(measure(alike, window.x))
        some = held_out[: min(_SCREENED, _SCREENED_VALUES // window.x[0].size + 1)]
        seen = [model.observe(change(some, rng).x) for change in changes]
        best = int(np.argmin([_distance(each, strata[: len(some)], window) for each in seen]))
        simulated = seen[best].join(model.observe(changes[best](held_out[len(some) :], rng).x))
        start = Estimate.of(simulated, held_out.labels, window, model.stability(window))
        return cls(changes[best], training, held_out, simulated.x, window.x, start)

    def cost(self, model: DomainModel) -> Difference:
        """The accuracy that the starting model, which must be loaded, loses by the change."""
        if np.array_equal(self.held_out.x, self.simulated):
            return Difference(0, 0)
        before = model.observe(self.held_out.x).correctness(self.held_out.labels)
        return Difference.of(replace(self.start, correct=before).scores - self.start.scores)

    def estimated_cost(self, model: DomainModel) -> Difference:
        """The same for the window itself, whose confidences show what the simulation misses."""
        cost = self.cost(model)
        missed = self.start.missed_by_simulation()
        return Difference(cost.value + missed.value, float(np.hypot(cost.error, missed.error)))

    def fall_in_stability(self, model: DomainModel) -> Difference | None:
        """From the labelled images to the window, for the starting model if it is a detector."""
        if self.start.stability is None:
            return None
        usual = model.stability(model.observe(self.held_out.x))
        assert usual is not None
        return Difference.of(usual, -self.start.stability)

    def estimate(self, model: DomainModel) -> Estimate:
        return self.estimate_from(model, model.observe(self.simulated), model.observe(self.window))

    def estimate_from(
        self, model: DomainModel, simulated: ModelOutputs, window: ModelOutputs
    ) -> Estimate:
        """The outputs are those of the model as it is loaded."""
        return Estimate.of(simulated, self.held_out.labels, window, model.stability(window))


def exposures(before: np.ndarray, after: np.ndarray) -> Iterator[Change]:
    yield Change(Warp(), Exposure.between(before, after))


def styles(before: np.ndarray, after: np.ndarray) -> Iterator[Change]:
    style = Style.between(before, after)
    yield from (Change(Warp(), each) for each in (None, style.halved(), style))


def styles_and_lights(before: np.ndarray, after: np.ndarray) -> Iterator[Change]:
    """For boxes, which would have to move with a warp."""
    yield from styles(before, after)
    yield Change(Warp(), Relighting.of(after))


def styles_and_warps(before: np.ndarray, after: np.ndarray) -> Iterator[Change]:
    yield from styles(before, after)
    yield Change(MomentMatch.between(before, after), None)
    if (warp := Warp.between(before, after)).is_visible:
        yield from (Change(warp, each) for each in (None, Style.between(warp(before), after)))


def _distance(simulated: ModelOutputs, truth: np.ndarray, window: ModelOutputs) -> float:
    """How far the window's mean embedding lies from any mix of the simulated classes' means."""
    known, new = (unit(np.nan_to_num(each.features.mean(1))) for each in (simulated, window))
    means = np.stack([known[truth == label].mean(0) for label in np.unique(truth)], axis=1)
    return float(nnls(means, new.mean(0))[1])
