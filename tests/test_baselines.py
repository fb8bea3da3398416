"""BN, Tent, ROID and the labelled reference, on a tiny network."""

from functools import partial

import baseline
import keras
import numpy as np
import pytest
from baselines.roid import sample_weights, smoothed_prior
from keras import layers
from scenarios import Scenario, drifts
from scenarios.base import along, at
from scipy.special import entr


def haze(images, contexts):
    return drifts.haze(images, np.ones_like(contexts), None)


def patches(count, rng):
    """Three classes, each brighter than the one before."""
    y = rng.integers(3, size=count)
    x = rng.normal(30 + 40 * y[:, None, None, None], 30, (count, 6, 6, 3))
    return {"x": x.clip(0, 255).astype(np.uint8), "y": y}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    keras.utils.set_random_seed(0)
    x = image = keras.Input((6, 6, 3))
    body = (layers.Conv2D(8, 3), layers.BatchNormalization(momentum=0.5), layers.ReLU())
    for layer in (*body, layers.GlobalAveragePooling2D(), layers.Dropout(0.1), layers.Dense(3)):
        x = layer(x)
    model, source = keras.Model(image, x), patches(1_000, np.random.default_rng(0))
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(True))
    model.fit(source["x"].astype(np.float32), source["y"], epochs=3, verbose=0)
    model.save(path := tmp_path_factory.mktemp("models") / "tiny.keras")
    return path


def test_every_baseline_recovers_from_haze_and_none_sees_a_file_before_it_answers(file):
    rng = np.random.default_rng(1)
    stream, test = along(patches(900, rng), 0, 1, haze), at(patches(300, rng), 1, haze)
    reference = partial(at, patches(500, rng), 1, haze)
    scenario = Scenario({}, [stream], {"test": test}, {"domain-width": 0.1}, reference=reference)
    found = baseline.play(scenario, file, ["bn", "tent", "roid", "labelled"], seed=0, files=3)
    assert len(found) == 4
    for method, result in found.items():
        end = result["scores"]["test"]["accuracy"]
        assert end["frozen"] < 45 and end["adapted"] > 85, method
        if method != "labelled":
            first = result["scores"]["as served"]["domains"][0]["accuracy"]
            assert first["adapted"] == first["frozen"]
            assert result["scores"]["stream, own batches"]["accuracy"]["adapted"] > 85


@pytest.mark.parametrize("name", ["tent", "roid"])
def test_a_step_trains_the_normalisation_alone_and_raises_certainty(file, name):
    model, rng = keras.saving.load_model(file, compile=False), np.random.default_rng(0)
    method, x = baseline.METHODS[name](model, rng), patches(200, rng)["x"]
    entropy, before = entr(method.observe(x)).sum(), model.get_weights()
    for _ in range(5):
        method.adapt(x)
    assert entr(method.observe(x)).sum() < entropy
    weights = zip(model.weights, before, model.get_weights(), strict=True)
    assert {w.name for w, old, new in weights if not np.allclose(old, new)} == {"gamma", "beta"}


def test_roid_pulls_the_weights_back_to_the_source(file):
    model, rng = keras.saving.load_model(file, compile=False), np.random.default_rng(0)
    method, scale = baseline.METHODS["roid"](model, rng), model.trainable_weights[0]
    source = keras.ops.convert_to_numpy(scale)
    scale.assign(source + 10)
    method.adapt(patches(200, rng)["x"])
    assert keras.ops.convert_to_numpy(scale) - source == pytest.approx(9.9, abs=0.002)


def test_roid_favours_certain_outputs_against_the_recent_tendency():
    outputs = np.array([[0.99, 0.01], [0.9, 0.1], [0.2, 0.8], [0.01, 0.99]])
    weights = sample_weights(outputs, np.array([0.9, 0.1]))
    assert weights == pytest.approx([0, 0, 1, np.e**3])
    assert smoothed_prior(np.array([[1.0, 0], [1, 0], [1, 0]])) == pytest.approx([0.75, 0.25])
