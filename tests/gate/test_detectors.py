"""Each detector by itself, on three clusters in the plane or on small images."""

from dataclasses import replace

import numpy as np
import pytest
from support import orbit, scenes

from cueline.daemon.gate import bad_inputs
from cueline.daemon.gate.drift import autocorrelation_time, drift_score, fitted_limit
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.margin import boundary_density
from cueline.daemon.gate.ood import ReferenceSet, leading_run, ood_scores
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.settings import GateSettings

CENTRES = np.array([[np.cos(a), np.sin(a), 0] for a in np.radians([0, 120, 240])])
FRAMES = scenes(0, 0, 60)["x"]


def observe(x):
    """A nearest-centre classifier, whose embeddings are its inputs."""
    labels = (x @ CENTRES.T).argmax(1)
    return ModelOutputs(x, np.eye(3)[labels], labels, labels, x[:, None], labels[:, None])


def at(angle, count=300, seed=1):
    return observe(orbit(angle, angle, count, seed)["x"])


def flagged(finding):
    return np.flatnonzero(finding.rows).tolist()


def test_the_ood_score_rises_with_the_distance_from_the_classes():
    known = ReferenceSet.of(at(0, seed=0))
    same, near, between = (ood_scores(at(a), known, 0.05, 1.5).mean() for a in (0, 25, 60))
    assert abs(same) < 0.05 < near < 0.6 < between
    assert ood_scores(at(25), known, 0.5, 1.5).mean() < 0


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([(0, 200)], 200),
        ([(0.8, 200)], 200),
        ([(0, 120), (0.8, 80)], 120),
        ([(0.8, 80), (0, 120)], 80),
        ([(0.2, 5), (0.8, 95)], 100),
    ],
)
def test_a_window_is_split_only_at_a_clear_change(stretches, expected):
    scores = np.concatenate([np.full(count, level) for level, count in stretches])
    assert leading_run(scores, limit=0.3, autocorrelation_time=1, errors=3) == expected


def test_near_copies_are_less_evidence_for_a_split():
    scores = np.repeat([0, 0.8], 20)
    assert [leading_run(scores, 0.3, time, errors=3) for time in (1, 10)] == [20, 40]


def test_drift_is_a_move_or_a_spread_of_the_classes_but_not_a_new_mix_of_them():
    known, fresh = at(0, seed=0), at(0)
    assert all(drift_score(at(0, seed=seed), known) < 3 for seed in range(1, 20))
    assert drift_score(fresh[fresh.labels == 1], known) < 3
    assert drift_score(at(5), known) > 6
    wider = CENTRES[fresh.labels] + 2 * (fresh.x - CENTRES[fresh.labels])
    assert drift_score(replace(fresh, x=wider), known) > 6


def test_the_fitted_limit_gives_few_false_alarms_and_rises_if_the_source_wanders():
    limits, known = Limits.of(GateSettings()), at(0, 900, seed=0)
    limit = fitted_limit(known.x, known.labels, 300, limits)
    assert limit < 4
    assert sum(drift_score(at(0, seed=seed), known) > limit for seed in range(1, 101)) <= 5
    wandering = observe(orbit(-10, 10, 900)["x"])
    assert fitted_limit(wandering.x, wandering.labels, 300, limits) == limits.certain_drift


def test_drift_shows_in_noise_that_thumbnails_average_away():
    def outputs(x):
        labels = np.zeros(len(x), int)
        return ModelOutputs(x, labels, labels, labels, labels, labels)

    known, new = (np.kron(scenes(0, 0, 80, seed)["x"], np.ones((4, 4, 1))) for seed in (0, 1))
    assert drift_score(outputs(new), outputs(known)) < 4
    noisy = new + np.random.default_rng(0).normal(0, 4, new.shape)
    assert drift_score(outputs(noisy), outputs(known)) > 6


def test_the_autocorrelation_time_counts_near_copies():
    assert autocorrelation_time(fresh := at(0)) == 1
    assert autocorrelation_time(fresh[np.repeat(np.arange(300), 8)]) in (7, 8, 9)


def test_the_boundary_density_tells_clusters_from_one_cloud():
    rng = np.random.default_rng(0)
    assert boundary_density(observe, at(0).x, rng) < 0.1
    assert boundary_density(observe, rng.normal(size=(2_000, 3)), rng) > 0.9


def test_blank_frames_are_flagged_unless_known_ones_are_blank_too():
    x = FRAMES.copy()
    x[[3, 7]] = 40
    finding = bad_inputs.blank(x, FRAMES, min_spread=0.5)
    assert flagged(finding) == [3, 7]
    assert finding.readings == {"pixel_spread": {"value": 0, "limit": 0.5}}
    assert flagged(bad_inputs.blank(x, x, min_spread=0.5)) == []


def test_frames_of_noise_are_flagged_unless_known_ones_are_noise_too():
    x, noise = FRAMES.copy(), np.random.default_rng(0).integers(256, size=FRAMES.shape)
    x[5] = noise[5]
    assert flagged(bad_inputs.noise(x, FRAMES, min_share=0.2)) == [5]
    assert flagged(bad_inputs.noise(x, noise, min_share=0.2)) == []


@pytest.mark.parametrize(("min_copies", "expected"), [(12, list(range(20))), (21, [])])
def test_a_stuck_sensor_is_flagged_from_the_given_number_of_copies(min_copies, expected):
    x = at(0).x.copy()
    x[:20] = x[0]
    assert flagged(bad_inputs.stuck(x, at(0, seed=0).x, min_copies)) == expected


def test_copies_are_usual_only_if_they_came_before_the_current_run():
    known = at(0, seed=0).x[:76].copy()
    x = np.repeat(known[-1:], 38, axis=0)
    known[-28:] = x[0]
    assert len(flagged(bad_inputs.stuck(x, known, 30))) == 38
    assert flagged(bad_inputs.stuck(x, known[::-1], 30)) == []


@pytest.mark.parametrize(("max_radius", "expected"), [(4, [9]), (400, [])])
def test_an_outlier_is_flagged_beyond_the_given_radius(max_radius, expected):
    x = at(0).x.copy()
    x[9, 0] = 50
    assert flagged(bad_inputs.outliers(x, at(0, seed=0).x, max_radius)) == expected
