"""The gate's policy, as a table."""

from dataclasses import replace

import numpy as np
import pytest

from cueline.daemon.gate import candidate
from cueline.daemon.gate.decide import Action, Readings, decide
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.daemon.settings import GateSettings

LIMITS = Limits.of(GateSettings())
ROWS = np.arange(100)
ALL, NONE = ROWS >= 0, ROWS < 0
DRIFTING = Readings(
    released=NONE,
    count=100,
    ood=0.1,
    ood_limit=0.3,
    drift=5,
    drift_limit=3,
    drift_samples=100,
    replay_samples=200,
)
OOD = {"ood": 0.6, "ood_drift": 4}
BLANK = {"bad_inputs": [Finding(Reason.BLANK, rows=ROWS < 10)]}
HOLD, SKIP, REMEMBER, LEARN = Action

CASES = {
    "drift": ({}, LEARN, Reason.DRIFT),
    "no drift": ({"drift": 2}, SKIP, Reason.NO_DRIFT),
    "weak drift that is under way": ({"drift": 2, "drift_under_way": True}, LEARN, Reason.DRIFT),
    "a source that varies needs more evidence": ({"drift_limit": 6}, SKIP, Reason.NO_DRIFT),
    "too few samples to tell": ({"drift": 0, "drift_samples": 19}, SKIP, Reason.TOO_FEW),
    "out of distribution": (OOD, HOLD, Reason.OOD),
    "an OOD score that is not a number": (OOD | {"ood": np.nan}, HOLD, Reason.OOD),
    "unusual, but not drifted": (OOD | {"ood_drift": 0.5, "drift": 0}, SKIP, Reason.NO_DRIFT),
    "bad inputs come first": (BLANK | OOD, HOLD, Reason.BLANK),
    "released bad inputs": (BLANK | OOD | {"released": ROWS < 10}, HOLD, Reason.OOD),
    "drift without a margin": ({"boundary_density": 1}, HOLD, Reason.NO_MARGIN),
    "no drift without a margin": ({"boundary_density": 1, "drift": 0}, SKIP, Reason.NO_DRIFT),
    "an empty replay buffer": ({"replay_samples": 0}, REMEMBER, Reason.NO_REFERENCE),
    "a generator in its place": ({"replay_samples": 0, "has_generator": True}, LEARN, Reason.DRIFT),
    "no source, and little seen": (
        {"has_source": False, "replay_samples": 19},
        REMEMBER,
        Reason.NO_REFERENCE,
    ),
    "no source, and a new class": (
        {"has_source": False, "shows_new_class": True, "drift": 0},
        REMEMBER,
        Reason.NO_REFERENCE,
    ),
    "a new class under drift": (
        {"has_source": False, "shows_new_class": True},
        LEARN,
        Reason.DRIFT,
    ),
}


@pytest.mark.parametrize(("changes", "action", "reason"), CASES.values(), ids=CASES)
def test_readings_lead_to_one_action_and_its_reason(changes, action, reason):
    decision = decide(replace(DRIFTING, **changes), LIMITS)
    assert (decision.action, decision.finding.reason) == (action, reason)
    assert decision.finding.message(domain=10).endswith(".")


@pytest.mark.parametrize("changes", [OOD, BLANK, {"drift": 0}, {"boundary_density": 1}])
def test_with_the_gate_off_every_window_is_learnt(changes):
    decision = decide(replace(DRIFTING, **changes), replace(LIMITS, enabled=False))
    assert (decision.action, decision.objections) == (LEARN, [])


def test_only_the_rows_before_the_change_that_are_not_released_are_held():
    finding = decide(replace(DRIFTING, **OOD, count=40, released=ROWS < 5), LIMITS).finding
    assert np.flatnonzero(finding.rows).tolist() == list(range(5, 40))
    assert finding.readings == {
        "strangeness": {"value": 0.6, "limit": 0.3},
        "drift": {"value": 4, "limit": 1},
    }


@pytest.mark.parametrize(
    ("changes", "objections"),
    [(OOD, [Reason.OOD]), ({"boundary_density": 1}, [Reason.NO_MARGIN]), (BLANK, [])],
)
def test_a_version_made_mostly_from_released_samples_is_refused(changes, objections):
    decision = decide(replace(DRIFTING, **changes, released=ALL), LIMITS)
    assert decision.action is LEARN
    assert [finding.reason for finding in decision.objections] == objections
    assert all(finding.as_objection().startswith("Its samples") for finding in decision.objections)


@pytest.mark.parametrize(
    ("changes", "enabled", "messages"),
    [
        ({}, True, []),
        ({"retention": 0.4}, True, ["A class collapsed: it keeps 40% of its samples."]),
        ({"agreement": 0.6}, True, ["It agrees with its parent on only 60% of samples."]),
        ({"agreement": 0.6}, False, []),
        ({"finite": 0.9, "agreement": 0}, False, ["Its outputs are not all finite."]),
    ],
)
def test_a_candidate_is_refused_for_each_reading_under_its_limit(changes, enabled, messages):
    readings = {"finite": 1, "retention": 1, "agreement": 1} | changes
    found = candidate.objections(readings, replace(LIMITS, enabled=enabled))
    assert [finding.as_objection() for finding in found] == messages
