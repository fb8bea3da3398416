"""The choice between version 1, the parent and a candidate, as a table."""

import numpy as np
import pytest

from cueline.daemon.gate.choice import Rivals, is_promising, prospect
from cueline.daemon.gate.evidence import Difference, Estimate
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.reasons import Reason
from cueline.daemon.settings import GateSettings

TRUTH = np.repeat([0, 1, 2], [240, 240, 20])


def model(accuracy, confidence_drop=0.0, rare=None, seed=0, window=TRUTH):
    rng = np.random.default_rng([seed, round(100 * accuracy)])
    chance = np.where(TRUTH == 2, accuracy if rare is None else rare, accuracy)
    correct = 1.0 * (rng.random(len(TRUTH)) < chance)
    confidences = np.full(len(TRUTH), 0.8), np.full(len(window), 0.8 - confidence_drop)
    return Estimate(TRUTH, correct, *confidences, window)


CASES = {
    "a clear gain": (model(0.5), None, model(0.8), []),
    "a gain within the noise": (model(0.8), None, model(0.81), [Reason.NO_BETTER]),
    "a gain on the simulation alone": (
        model(0.7, 0.03),
        None,
        model(0.9, 0.25),
        [Reason.NO_BETTER, Reason.WORSE_AS_SERVED, Reason.WORSE],
    ),
    "as good as a parent that leads": (model(0.4), model(0.8), model(0.8, seed=1), []),
    "far worse than that parent": (model(0.4), model(0.9), model(0.6), [Reason.WORSE]),
    "a gain on all but the class that the stream has": (
        model(0.3, rare=1),
        None,
        model(0.9, rare=0.6, window=np.full(500, 2)),
        [Reason.WORSE_AS_SERVED],
    ),
    "a gain over a confident model that has collapsed": (
        model(0.8, window=np.repeat([2, 1], [490, 10])),
        None,
        model(0.9, 0.1),
        [],
    ),
    "a loss on a stream that really has one class": (
        model(0.95, window=np.zeros(500, int)),
        None,
        model(0.87, window=np.repeat([0, 1], [400, 100])),
        [Reason.NO_BETTER, Reason.WORSE_AS_SERVED, Reason.WORSE],
    ),
    "a gain that reveals a skewed stream": (
        model(0.6),
        None,
        model(0.9, window=np.zeros(500, int)),
        [],
    ),
    "a rare class lost": (model(0.5), None, model(0.98, rare=0), [Reason.CLASS_LOST]),
}


@pytest.mark.parametrize(("first", "parent", "candidate", "reasons"), CASES.values(), ids=CASES)
def test_a_candidate_must_beat_version_1_and_match_its_parent(first, parent, candidate, reasons):
    found = Rivals(first, parent or first).objections(candidate, Limits.of(GateSettings()))
    assert [finding.reason for finding in found] == reasons
    assert all(finding.message().endswith(".") for finding in found)


@pytest.mark.parametrize(
    ("cost", "gain", "promising"), [(0.03, 0, True), (0.01, 0.03, False), (0.01, 0.06, True)]
)
def test_a_small_gain_from_new_statistics_starts_no_training(cost, gain, promising):
    found = prospect(Difference(cost, 0.01), Difference(gain, 0.01), Limits.of(GateSettings()))
    assert is_promising(found) == promising


def test_confidence_alone_is_no_clear_gain():
    first, limits = model(0.9, 0.3), Limits.of(GateSettings())
    assert not Rivals(first, first).clearly_trail(model(0.9), limits)
    assert Rivals(first, first).clearly_trail(model(1.0), limits)


def skewed_window(confused_share, simulated_accuracy):
    """A model's estimate on a window of class 0 alone, of which it gives a share to class 1."""
    truth, probabilities = np.repeat(np.arange(5), 40), np.full((200, 5), 0.02)
    probabilities[:, 0] = 0.92
    probabilities[: round(200 * confused_share), :2] = 0.3, 0.64
    correct = 1.0 * (np.arange(200) % 40 < 40 * simulated_accuracy)
    confidence = np.full(200, 0.8)
    predicted = probabilities.argmax(1)
    return Estimate(truth, correct, confidence, confidence, predicted, None, probabilities)


@pytest.mark.parametrize(("confused", "reasons"), [(0.2, [Reason.WORSE_AS_SERVED]), (0.05, [])])
def test_a_skewed_window_shows_errors_that_the_simulation_misses(confused, reasons):
    first, candidate = skewed_window(0.1, 0.7), skewed_window(confused, 0.9)
    assert candidate.gain_as_served(first) == pytest.approx(0.1 - confused, abs=0.01)
    found = Rivals(first, first).objections(candidate, Limits.of(GateSettings()))
    assert [finding.reason for finding in found] == reasons
