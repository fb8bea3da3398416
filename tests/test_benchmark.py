"""The benchmark's scoring, its protocols, and one small run through a real daemon."""

import json
from dataclasses import replace

import click
import numpy as np
import orbits
import pytest
import results
import scenarios
from benchmark import Run
from scenarios import drifts
from scoring import Judge, compare, harm, losses

from cueline.daemon.stream.axis import Axis


def test_scores_and_their_error_are_those_worked_out_by_hand():
    truth = np.array([0] * 8 + [1] * 2 + [-1])
    frozen, adapted = np.array([0] * 7 + [1] * 4), np.zeros(11, int)
    found = compare(truth, frozen, adapted)
    assert found["n"] == 10
    assert found["accuracy"] == pytest.approx({"frozen": 90, "adapted": 80, "error": 300**0.5})
    error = (6.25**2 + 2 * 25**2) ** 0.5
    assert found["balanced"] == pytest.approx({"frozen": 93.75, "adapted": 50, "error": error})


def test_void_pixels_are_not_scored_and_a_mask_is_one_sample():
    truth = np.array([[[0, 1], [9, 9]]])
    found = compare(truth, truth, np.ones_like(truth), void=9)
    assert found["accuracy"] == {"frozen": 100, "adapted": 50, "error": 50}


@pytest.mark.parametrize(
    ("count", "lost", "won", "harmful"),
    [(1_000, 11, 0, True), (1_000, 10, 0, False), (1_000, 111, 100, False), (3, 3, 0, False)],
)
def test_harm_is_over_a_point_and_over_two_standard_errors(count, lost, won, harmful):
    truth, frozen, adapted = np.zeros((3, count), int)
    adapted[:lost], frozen[lost : lost + won] = 1, 1
    assert any(losses(compare(truth, frozen, adapted))) is harmful


def test_harm_in_one_domain_is_found_behind_a_gain_elsewhere():
    context = np.repeat([0.0, 10, 20], 100)
    stream = {"x": context, "y": np.zeros(300, int), "context": context}
    judge = Judge(scenarios.Scenario({}, [stream], {}), Axis(10), lambda s: 1 * (s["x"] > 0))
    scores = judge.over_stream([1 * (context == 0)], lambda samples: samples["y"])
    assert {(each["where"], each["domain"]) for each in harm(scores)} == {("as served", 0)}


def test_groups_name_real_scenarios_and_sealed_ones_stand_apart():
    sealed = set(scenarios.GROUPS["sealed"])
    others = set(scenarios.expanded(scenarios.GROUPS.keys() - {"sealed"}))
    assert sealed | others <= scenarios.SCENARIOS.keys() and not sealed & others


@pytest.mark.parametrize("drift", [drifts.noise, drifts.blur, drifts.haze, drifts.tilt])
def test_a_drift_starts_from_the_clean_image(drift):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(2, 8, 8, 3), dtype=np.uint8)
    clean, changed = drift(images, np.array([0.0, 1.0]), rng)
    assert (clean == images[0]).all() and (changed != images[1]).mean() > 0.5


@pytest.fixture
def turning():
    rng = np.random.default_rng(0)
    source, stream = orbits.orbit(0, 0, 300, rng), orbits.orbit(0, 150, 600, rng)
    tests = {"end": orbits.orbit(150, 150, 100, rng)}
    return scenarios.Scenario(source, [stream], tests, {"domain-width": 30})


def test_each_file_is_predicted_before_it_is_learnt_from(turning, tmp_path):
    """The first of two files is answered by version 1, and the second by a model 75° behind."""
    result = Run(tmp_path / "project", turning, {}).play(tmp_path, seed=0, files=2)
    served, again = (result["scores"][name] for name in ("as served", "stream at the end"))
    first = served["domains"][2]["accuracy"]
    assert first["adapted"] == first["frozen"]
    assert served["accuracy"]["frozen"] < served["accuracy"]["adapted"]
    assert served["accuracy"]["adapted"] < again["accuracy"]["adapted"]
    assert result["scores"]["end"]["accuracy"]["frozen"] < 10
    assert result["scores"]["end"]["accuracy"]["adapted"] > 90
    assert "queued" not in result["samples"]
    assert result["live_after_file"][-1] == result["versions"][-1]["id"]
    last = result["versions"][-1]["accuracy"]
    assert last["own"] > 90 and last["version_1"] < 10
    assert result["processor_seconds"]["stream"] > 0 < result["store_mb"]["growth"]
    results.append(output := tmp_path / "runs.jsonl", result)
    assert json.loads(output.read_text())["audit"] == result["audit"]


def test_a_rejected_file_fails_the_run(turning, tmp_path):
    def spoilt(path, samples):
        wrong = {} if "y" in samples else {"x": samples["x"][:, :1]}
        return turning.form(path, samples | wrong)

    with pytest.raises(click.ClickException, match="x has shape"):
        Run(tmp_path, replace(turning, form=spoilt), {}).play(tmp_path, seed=0)
