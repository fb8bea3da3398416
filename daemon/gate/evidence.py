"""Comparing models on a window without its labels.

Held-out labelled images are changed to look like the window, and each model is scored on them. That
simulation is never exact, so the score is corrected by how much less confident the model is on the
real samples: the difference of confidences of Guillory et al. (2021).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.measure.label_free import CONFIDENCE_SLOPE
from cueline.daemon.measure.label_shift import at_own_mix, class_mix, mix_overlap, mixes_differ


@dataclass(frozen=True)
class Difference:
    value: float
    error: float
    """Its standard error."""

    @classmethod
    def of(cls, *terms: np.ndarray) -> Self:
        """The sum of the means of independent samples."""
        variance = sum(term.var() / len(term) for term in terms)
        return cls(float(sum(term.mean() for term in terms)), float(np.sqrt(variance)))


@dataclass(frozen=True)
class Estimate:
    """One model's results on the simulated samples, and on the window."""

    truth: np.ndarray
    correct: np.ndarray
    simulated_confidence: np.ndarray
    confidence: np.ndarray
    predicted: np.ndarray
    """The model's labels for the window."""
    stability: np.ndarray | None = None
    """That of a detector's boxes in the window's frames."""
    probabilities: np.ndarray | None = None
    """A classifier's, for the window."""

    @classmethod
    def of(
        cls,
        simulated: ModelOutputs,
        truth: np.ndarray,
        window: ModelOutputs,
        stability: np.ndarray | None = None,
    ) -> Self:
        """Frames with boxes count as one class."""
        classes, correct = (
            truth if truth.ndim == 1 else simulated.strata,
            simulated.correctness(truth),
        )
        confidences = simulated.confidence, window.confidence
        probabilities = window.probabilities if truth.ndim == 1 else None
        return cls(classes, correct, *confidences, window.strata, stability, probabilities)

    def accuracy(self, candidate: Self) -> float:
        return float(np.clip(min(self._score, self._ceiling(candidate)), 0, 1))

    def gain_over(self, other: Self) -> Difference:
        """Both models saw the same samples, so the differences are paired."""
        gain = Difference.of(*map(np.subtract, self._terms, other._terms, strict=True))
        return Difference(self._score - min(other._score, other._ceiling(self)), gain.error)

    def missed_by_simulation(self) -> Difference:
        """How much lower the accuracy on the window seems than that on the simulated samples."""
        confidences = self.simulated_confidence, -self.confidence
        return Difference.of(*(CONFIDENCE_SLOPE * each for each in confidences))

    def gain_as_served(self, other: Self) -> float:
        """In plain accuracy, at the class mix that this model finds in the window."""
        is_skewed = mixes_differ(self.predicted, self.truth) and other._ceiling(self) == np.inf
        if is_skewed and self.probabilities is not None and other.probabilities is not None:
            # Few held-out samples have these classes, but the skew itself shows most errors.
            both = (self.probabilities + other.probabilities) / 2
            likely = at_own_mix(both, class_mix(self.truth, both.shape[1]))
            rows = np.arange(len(likely))
            return float(np.mean(likely[rows, self.predicted] - likely[rows, other.predicted]))
        members = np.bincount(self.truth)
        found = np.bincount(self.predicted, minlength=len(members))
        weights = (found[self.truth] + 1e-9) / members[self.truth]
        return self._at_mix(weights) - min(other._at_mix(weights), other._ceiling(self))

    def _ceiling(self, newer: Self) -> float:
        """A model that has collapsed onto a few classes may be as confident as ever. If a newer
        one gives most samples to other classes, and is nearer to the source's class mix, this one
        cannot be right more often than their mixes overlap."""
        ours, theirs = (mix_overlap(each.predicted, self.truth) for each in (self, newer))
        if ours < theirs and mixes_differ(self.predicted, newer.predicted):
            return mix_overlap(self.predicted, newer.predicted)
        return np.inf

    @property
    def _score(self) -> float:
        return Difference.of(*self._terms).value

    def _at_mix(self, weights: np.ndarray) -> float:
        simulated = self.correct - CONFIDENCE_SLOPE * self.simulated_confidence
        return float(np.average(simulated, weights=weights) + self._terms[1].mean())

    def lowest_recall(self, min_class_samples: int) -> float:
        members = np.bincount(self.truth)
        judged = members >= min_class_samples
        return float(
            (np.bincount(self.truth, self.correct)[judged] / members[judged]).min(initial=1)
        )

    @property
    def scores(self) -> np.ndarray:
        """Their mean lies halfway between accuracy and balanced accuracy, so rare classes count."""
        members = np.bincount(self.truth)
        balanced = len(self.truth) / (np.count_nonzero(members) * members[self.truth])
        return self.correct * (1 + balanced) / 2

    @property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        simulated = self.scores - CONFIDENCE_SLOPE * self.simulated_confidence
        return simulated, CONFIDENCE_SLOPE * self.confidence
