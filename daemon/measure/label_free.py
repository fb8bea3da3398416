"""Estimating accuracy without labels, from confidences that are calibrated on the source's probes.

docs/estimates.md gives the formulas, and what they cannot see.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cueline.store.records import Interval

CONFIDENCE_SLOPE = 2
"""Under drift, accuracy falls about twice as fast as mean confidence."""
SERIOUS_FALL = 0.15
Z = 1.645
"""A range reaches this many standard deviations to each side, so it is meant to hold 90 %."""
_POWERS = np.geomspace(1 / 8, 8, 49)
"""The inverse temperatures that are tried."""
_PRIOR_PROBES = 10
"""With fewer probes than this, the model's own confidence counts for more than their score."""
_BELOW, _ABOVE = 0.06, 0.03
"""What drift adds to the sampling error. Self-training inflates confidence, so more lies below."""
_PER_FALL, _PER_DOUBT = 0.4, 0.08
_MEMORISED_ERROR = 0.03
_MAX_WIDTH = 0.5


@dataclass(frozen=True)
class Calibration:
    """Version 1 on the source's probes."""

    accuracy: float
    error: float
    confidence: float
    power: float
    """The inverse temperature at which mean confidence equals accuracy."""
    mix: np.ndarray
    count: int
    """How many samples the class mix was counted on."""

    @classmethod
    def of(cls, probabilities: np.ndarray, correct: np.ndarray) -> Self:
        count, confidence = len(correct) + _PRIOR_PROBES, float(probabilities.max(1).mean())
        accuracy = float((correct.sum() + _PRIOR_PROBES * confidence) / count)
        error = np.sqrt(accuracy * (1 - accuracy) / count)
        power, mix = _power_for(probabilities, accuracy), _class_mix(probabilities)
        return cls(accuracy, float(error), confidence, power, mix, len(probabilities))

    def if_memorised(self) -> Self:
        """An adopted model may have been trained on the probes, which then flatter it."""
        error = float(np.hypot(self.error, _MEMORISED_ERROR))
        return replace(self, error=error, power=min(self.power, 1))


@dataclass(frozen=True)
class Answers:
    """One model on a domain's samples."""

    probabilities: np.ndarray
    unfamiliar: float
    """The share of the inputs that its novelty detectors reject."""
    held: float
    """The share that the gate would not adapt it to."""
    adapted: bool = False


def own_estimate(answers: Answers, source: Calibration) -> Interval:
    """Calibration holds on inputs like those that the model has learnt. On others, a fall in
    confidence counts double, and on unfamiliar ones a new class mix counts as errors."""
    p = answers.probabilities
    calibrated = min(float(_tempered(p, source.power).max(1).mean()), source.accuracy)
    fall = max(source.confidence - float(p.max(1).mean()), 0)
    moved = _moved(p, source)
    wary = min(source.accuracy - CONFIDENCE_SLOPE * fall, 1 - answers.unfamiliar * moved)
    doubt = max(answers.held, answers.unfamiliar)
    value = float(np.clip(calibrated + doubt * min(wary - calibrated, 0), 0, 1))
    error = Z * np.hypot(source.error, _sampling_error(value, len(p)))
    margin = _PER_FALL * (source.accuracy - value) + _PER_DOUBT * doubt
    below = np.hypot(error, _BELOW) + margin
    if answers.adapted:  # Adapting makes inputs familiar, also if it has merged two classes.
        below = max(below, value - (1 - moved))
    return _interval(value, below, np.hypot(error, _ABOVE) + margin)


def judged_by(judge: np.ndarray, estimate: Interval, labels: np.ndarray) -> Interval:
    """The accuracy of another model's `labels`, if the judge's probabilities are as right as its
    `estimate` says. A model cannot see its own confident errors, but an adapted one can."""

    def accuracy(level: float) -> float:
        return float(_at_accuracy(judge, level)[np.arange(len(labels)), labels].mean())

    value = accuracy(estimate["value"])
    ends = [accuracy(estimate["low"]), accuracy(estimate["high"])]
    error = np.hypot(Z * _sampling_error(value, len(labels)), _ABOVE)
    return _interval(value, value - min(*ends, value) + error, max(*ends, value) - value + error)


def within(estimate: Interval, other: Interval, disputed: float) -> Interval:
    """Two models' accuracies differ by no more than the share of samples that they disagree on."""

    def near(value: float, anchor: float) -> float:
        return min(max(value, anchor - disputed), anchor + disputed)

    return {
        "value": near(estimate["value"], other["value"]),
        "low": near(estimate["low"], other["low"]),
        "high": near(estimate["high"], other["high"]),
    }


def if_informative(estimate: Interval, source: float) -> Interval | None:
    """A wide range is worth showing only if all of it lies well below the source's accuracy."""
    is_narrow = estimate["high"] - estimate["low"] <= _MAX_WIDTH
    return estimate if is_narrow or estimate["high"] < source - SERIOUS_FALL else None


def _moved(probabilities: np.ndarray, source: Calibration) -> float:
    """The total variation distance from the source's class mix, less what chance gives."""
    mix = _class_mix(probabilities)
    usual = np.pad(source.mix, (0, len(mix) - len(source.mix)))
    variance = usual * (1 - usual) * (1 / len(probabilities) + 1 / source.count)
    return max(float(np.maximum(mix - usual, 0).sum() - np.sqrt(variance / math.tau).sum()), 0)


def _class_mix(probabilities: np.ndarray) -> np.ndarray:
    labels = probabilities.argmax(1)
    return np.bincount(labels, minlength=probabilities.shape[1]) / len(labels)


def _at_accuracy(probabilities: np.ndarray, accuracy: float) -> np.ndarray:
    """Probabilities with this mean for the top class. Where it is lower, the rest is shared out."""
    top = probabilities == probabilities.max(1, keepdims=True)
    p = _tempered(probabilities, _power_for(probabilities, accuracy))
    kept = min(accuracy / p.max(1).mean(), 1)
    return p * kept + (1 - kept) * ~top / (p.shape[1] - 1)


def _power_for(probabilities: np.ndarray, accuracy: float) -> float:
    confidences = [_tempered(probabilities, power).max(1).mean() for power in _POWERS]
    return float(np.interp(accuracy, confidences, _POWERS))


def _tempered(probabilities: np.ndarray, power: float) -> np.ndarray:
    raised = probabilities.astype(float) ** power
    return raised / raised.sum(1, keepdims=True)


def _sampling_error(share: float, count: int) -> float:
    return float(np.sqrt(share * (1 - share) / count))


def _interval(value: float, below: float, above: float) -> Interval:
    return {
        "value": value,
        "low": float(max(value - below, 0)),
        "high": float(min(value + above, 1)),
    }
