"""Adopting a user's own Keras model."""

import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import layers, ops
from scipy.special import softmax
from support import CLASSES, accuracy, adapt, ask, orbit, predict, refusal, save

from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.learn.training import feature_cache
from cueline.daemon.ops.setup.init import init
from cueline.store.errors import CuelineError

IMAGES = np.random.default_rng(0).integers(256, size=(12, 10, 10, 1), dtype=np.uint8)
IMPORTS_TENSORFLOW = """
import sys
from cueline.daemon.cli.main import main
main(["predict", "asked.npz", "-o", "out.npz"], standalone_mode=False)
sys.exit("tensorflow" in sys.modules)
"""


def adopt(model, folder, source=None, learn=None, **settings):
    model.save(folder / "my.keras")
    source = source and save(folder / "source.npz", source)
    options = {"stream": {"domain_width": 30}, "model": settings, "learn": learn}
    return init(folder / "project", source, options=options, model_file=folder / "my.keras")


def residual():
    image = keras.Input((10, 10, 1))
    x = layers.Normalization(mean=120.0, variance=4000.0)(layers.RandomFlip()(image))
    x = layers.Conv2D(4, 3, padding="same", name="stem")(x)
    branch = layers.BatchNormalization(moving_mean_initializer="ones", name="inner")(x)
    x = layers.ReLU(name="joined")(x + layers.Conv2D(4, 3, padding="same")(branch))
    return keras.Model(image, layers.Dense(3, activation="softmax")(layers.Flatten()(x)))


def nested():
    base = residual()
    base = keras.Model(base.input, base.get_layer("joined").output, name="base")
    base.trainable = False
    top = [layers.GlobalAveragePooling2D(), layers.Dense(8, name="stem"), layers.Dense(3)]
    return keras.Sequential([keras.Input((10, 10, 1)), base, *top])


def flat_with_adapted_scaling():
    scaling = layers.Normalization()
    scaling.adapt(IMAGES.reshape(12, -1))
    parts = [scaling, layers.Dense(8, activation="relu"), layers.Dense(3), layers.Softmax()]
    return keras.Sequential([keras.Input((100,)), *parts])


def binary():
    parts = [layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(1, activation="sigmoid")]
    return keras.Sequential([keras.Input((10, 10)), *parts])


def segmenter():
    image = keras.Input((None, None, 1))
    fine = layers.Conv2D(4, 3, padding="same")(image / 255.0)
    coarse = layers.Conv2DTranspose(4, 2, 2)(layers.MaxPooling2D()(fine))
    scores = layers.Conv2D(3, 1, activation="softmax")(layers.Concatenate()([fine, coarse]))
    return keras.Model(image, layers.Identity()(scores))


def beyond_onnx():
    image = keras.Input((10, 10, 1))
    x = ops.erfinv(layers.Dense(8, activation="tanh")(layers.Flatten()(image / 255.0)) * 0.9)
    return keras.Model(image, layers.Dense(3)(x))


@pytest.fixture(scope="module")
def orbiter():
    keras.utils.set_random_seed(0)
    source, hidden = orbit(0, 0, 500), [layers.Dense(32, activation="relu") for _ in range(2)]
    parts = [hidden[0], layers.BatchNormalization(momentum=0.5), hidden[1]]
    model = keras.Sequential([keras.Input((3,)), *parts, layers.Dense(3, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(source["x"], np.searchsorted(CLASSES, source["y"]), epochs=8, verbose=0)
    return model


@pytest.mark.parametrize(
    "build", [residual, nested, flat_with_adapted_scaling, binary, segmenter, beyond_onnx]
)
def test_version_1_predicts_what_the_original_does(tmp_path, build):
    keras.utils.set_random_seed(0)
    model = build()
    x = IMAGES.reshape(12, *[size or 10 for size in model.input_shape[1:]])
    expected = model.predict_on_batch(x.astype(np.float32))
    if build is binary:
        expected = np.hstack([1 - expected, expected])
    elif build in (nested, beyond_onnx):
        expected = softmax(expected, axis=1)
    y = IMAGES[..., 0] % 3 if build is segmenter else np.arange(12) % 2
    project = adopt(model, tmp_path, {"x": IMAGES, "y": y})
    assert np.allclose(predict(project, {"x": IMAGES})["probabilities"], expected, atol=1e-4)
    done = subprocess.run([sys.executable, "-c", IMPORTS_TENSORFLOW], cwd=project.folder)
    assert done.returncode == (build is beyond_onnx)
    assert np.allclose(np.load(project.folder / "out.npz")["probabilities"], expected, atol=1e-4)


@pytest.mark.parametrize("source", [orbit(0, 0, 500), None], ids=["with a source", "without"])
def test_coss_follows_a_drift(tmp_path, orbiter, source):
    project = adopt(orbiter, tmp_path, source, {"window": 100}, classes=list(CLASSES))
    adapt(project, orbit(0, 90, 1200))
    test = orbit(88, 88, 300, seed=2)
    assert accuracy(project, test, "--version", 1) < 0.3
    assert accuracy(project, test) > 0.95
    assert accuracy(project, orbit(0, 0, 300, seed=2), "--cue-only") > 0.9


def test_without_a_source_neither_a_still_stream_nor_a_jump_changes_the_model(tmp_path, orbiter):
    project = adopt(orbiter, tmp_path)
    still = orbit(0, 0, 1200) | {"context": np.linspace(1000, 1040, 1200)}
    adapt(project, still, orbit(60, 60, 300) | {"context": 1041})
    assert [version["method"] for version in ask(project, "history")] == ["adopted", "reference"]
    assert len({domain["model"] for domain in ask(project, "show", 2)["domains"]}) == 1
    assert sum(hold["samples"] for hold in ask(project, "held", "list")) == 300


def test_without_a_source_teach_needs_every_class_at_first(tmp_path, orbiter):
    project, lesson = adopt(orbiter, tmp_path, classes=list(CLASSES)), orbit(0, 0, 60)
    some = {name: values[lesson["y"] != "birch"] for name, values in lesson.items()}
    assert "remember 'birch'" in refusal(project, "teach", save(tmp_path / "some.npz", some))
    ask(project, "teach", save(tmp_path / "all.npz", lesson))
    ask(project, "teach", tmp_path / "some.npz")
    assert accuracy(project, orbit(0, 0, 100, seed=2)) > 0.95
    assert "did not write" in refusal(project, "export", 1, tmp_path / "my.keras")
    for version in (1, 3):
        ask(project, "export", version, tmp_path / "out.keras")


def test_a_frozen_trunk_sees_each_sample_once(tmp_path, orbiter, monkeypatch):
    first = orbiter.layers[0].name
    project = adopt(orbiter, tmp_path, orbit(0, 0, 500), {"window": 100}, trunk_end=first)
    seen = []
    monkeypatch.setattr(
        feature_cache,
        "infer",
        lambda m, x, f=feature_cache.infer: seen.extend(map(bytes, x)) or f(m, x),
    )
    adapt(project, orbit(0, 60, 800))
    assert 800 < len(seen) == len(set(seen))
    assert accuracy(project, orbit(58, 58, 300, seed=2)) > 0.9


def test_the_trunk_is_the_preprocessing_and_leaves_pixels_to_be_augmented(tmp_path):
    project = adopt(nested(), tmp_path)
    assert project.settings.model.trunk_end.startswith("normalization")
    networks = Networks.load(project.store.blobs, project.store.versions.manifest(1))
    assert feature_cache.FeatureCache(networks.trunk)(IMAGES).dtype == np.uint8


def test_the_source_shows_that_a_model_wants_small_pixels(tmp_path):
    keras.utils.set_random_seed(0)
    y = np.arange(200) % 2
    x = np.random.default_rng(0).integers(150, size=(200, 4, 4, 1), dtype=np.uint8)
    x[y == 1, :2] += 100
    model = keras.Sequential([keras.Input((4, 4, 1)), layers.Flatten(), layers.Dense(2)])
    model.compile(keras.optimizers.Adam(0.05), keras.losses.SparseCategoricalCrossentropy(True))
    model.fit(x / 255, y, epochs=15, verbose=0)
    found = predict(adopt(model, tmp_path, {"x": x, "y": y}), {"x": x})["probabilities"]
    assert np.allclose(found, softmax(model.predict_on_batch(x / 255), axis=1), atol=1e-4)


def with_code():
    return keras.Sequential([keras.Input((3,)), layers.Lambda(lambda x: x), layers.Dense(2)])


def multi_label():
    return keras.Sequential([keras.Input((3,)), layers.Dense(3, activation="sigmoid")])


@pytest.mark.parametrize(
    ("build", "settings", "message"),
    [
        (with_code, {}, "runs no code"),
        (multi_label, {}, "several sigmoids"),
        (segmenter, {}, "any size"),
        (residual, {"trunk_end": "inner"}, "skip connection passes 'inner'.*stem.*joined"),
        (residual, {"encoder_end": "typo"}, "no layer 'typo'"),
        (residual, {"trunk_end": "joined", "encoder_end": "stem"}, "must end before"),
        (residual, {"classes": "a,b"}, "name the 3 classes"),
        (residual, {"task": "segment"}, "for --task classify"),
        (residual, {"source": orbit(0, 0, 30)}, "has shape"),
    ],
)
def test_what_cannot_be_adopted_is_explained(tmp_path, build, settings, message):
    with pytest.raises(CuelineError, match=message):
        adopt(build(), tmp_path, **settings)
    assert not (tmp_path / "project").exists()
