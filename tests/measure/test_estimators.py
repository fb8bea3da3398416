import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from cueline.daemon.gate.label_policy import is_worse
from cueline.daemon.measure.label_free import Answers, Calibration, judged_by, own_estimate, within
from cueline.daemon.measure.representatives import one_of_each_cluster
from cueline.daemon.measure.with_labels import Weights, updated


def model(margin, count, seed, classes=4, temperature=1.0):
    """The probabilities of a model that is calibrated at temperature 1, and the truth."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    logits = margin * (margin * np.eye(classes)[y] + rng.normal(size=(count, classes)))
    return softmax(logits / temperature, axis=1), y


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_calibration_undoes_over_and_underconfidence(temperature):
    p, y = model(3, 2000, 0, temperature=temperature)
    source = Calibration.of(p, p.argmax(1) == y)
    p, y = model(2, 2000, 1, temperature=temperature)
    found = own_estimate(Answers(p, 0, 0), source)
    assert found["value"] == pytest.approx(np.mean(p.argmax(1) == y), abs=0.05)


def test_models_that_nearly_agree_get_nearly_the_same_estimate():
    one, other = {"value": 0.5, "low": 0.2, "high": 0.7}, {"value": 0.2, "low": 0.0, "high": 0.68}
    assert within(one, other, 0.05) == pytest.approx({"value": 0.25, "low": 0.05, "high": 0.7})
    assert within(one, other, 0.5) == one


def test_one_answer_for_all_unfamiliar_inputs_is_no_success():
    p, y = model(4, 500, 0)
    source = Calibration.of(p, p.argmax(1) == y)
    assert own_estimate(Answers(p[y == 0], 1, 0), source)["value"] < 0.35
    assert own_estimate(Answers(p[y == 0], 0, 0), source)["value"] > 0.95


def test_an_adapted_model_that_gives_one_answer_may_have_merged_the_classes():
    p, y = model(4, 500, 0)
    source = Calibration.of(p, p.argmax(1) == y)
    assert own_estimate(Answers(p[y == 0], 0, 0, adapted=True), source)["low"] < 0.35
    assert own_estimate(Answers(p[:100], 0, 0, adapted=True), source)["low"] > 0.9


@given(st.floats(0.1, 6), st.integers(2, 12), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_every_range_holds_its_value(margin, classes, unfamiliar, held, seed):
    p, y = model(margin, 30, seed, classes)
    source = Calibration.of(p, p.argmax(1) == y)
    own = own_estimate(Answers(model(2, 20, seed, classes)[0], unfamiliar, held), source)
    weights = Weights.stratified(y == 0, held, np.ones(30))
    for each in (own, judged_by(p, own, y), updated(own, p.argmax(1) == y, weights)):
        assert 0 <= each["low"] <= each["value"] <= each["high"] <= 1


def test_labels_overturn_a_confident_estimate():
    weights = Weights.stratified(np.zeros(20, bool), 0, np.ones(20))
    assert updated({"value": 0.97, "low": 0.9, "high": 1}, np.zeros(20), weights)["high"] < 0.2


def test_disputed_samples_count_for_their_share_alone():
    disputed = np.arange(400) < 200
    found = updated(None, ~disputed, Weights.stratified(disputed, 0.1, np.ones(400)))
    assert found["value"] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("losses", "wins", "worse"), [(4, 0, False), (5, 0, True), (12, 8, False)])
def test_a_model_is_worse_only_beyond_chance(losses, wins, worse):
    model = np.repeat([0, 1, 1], [losses, wins, 30])
    assert is_worse(model, np.repeat([1, 0, 1], [losses, wins, 30])) == worse


def test_a_small_cluster_gets_a_label_and_a_labelled_one_none():
    cluster = np.repeat([0, 1, 2], [200, 200, 4])
    vectors = np.eye(3)[cluster] + np.random.default_rng(0).normal(0, 0.01, (404, 3))
    rows = one_of_each_cluster(vectors, np.arange(404) == 0, 2, None)
    assert sorted(cluster[rows]) == [1, 2]
