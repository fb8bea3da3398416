"""The precisions, structures and layers that a saved model may have, and unusable files."""

import json
import os
import subprocess

import h5py
import keras
import numpy as np
import pytest
from keras import layers, ops
from scipy.special import softmax
from support import COMMAND, drop, orbit, save

from cueline.daemon.learn.adopt.convert import adopt
from cueline.daemon.learn.adopt.user_model import UserModel
from cueline.daemon.learn.networks.parts import Networks, chain
from cueline.daemon.settings import Settings
from cueline.store.errors import CuelineError
from cueline.store.manifest import Spec

SHAPE = (8, 8, 3)
X = np.random.default_rng(0).integers(256, size=(6, *SHAPE)).astype(np.float32)


def adopted(model, folder):
    """The adopted parts as one model, rebuilt from their stored form as a worker does."""
    model.save(folder / "my.keras")
    spec = Spec(SHAPE, (0, 1, 2), 30, None, 0)
    networks = adopt(UserModel(folder / "my.keras"), spec, None, Settings()).networks
    configs = json.loads(networks.to_bytes())
    copy = Networks(**{name: keras.models.model_from_json(c) for name, c in configs.items()})
    copy.trunk.set_weights(networks.trunk.get_weights())
    copy.load_model(networks.model_weights())
    return chain(copy.trunk, copy.encoder, copy.head)


def scores(x):
    x = layers.Conv2D(4, 3)(layers.Rescaling(1 / 255)(x))
    return layers.Dense(3)(layers.GlobalAveragePooling2D()(x))


def assert_answers_alike(ours, expected, tolerance=1e-5):
    expected = softmax(np.asarray(keras.tree.flatten(expected)[0], np.float32), axis=1)
    for training in (False, True):
        assert np.allclose(softmax(ours(X, training=training), axis=1), expected, atol=tolerance)


@pytest.mark.parametrize(
    "policy", ["float16", "bfloat16", "float64", "mixed_float16", "mixed_bfloat16"]
)
def test_any_precision_is_adopted_in_float32(tmp_path, policy):
    keras.config.set_dtype_policy(policy)
    try:
        dtype = keras.config.dtype_policy().compute_dtype
        image = keras.Input(SHAPE, dtype=dtype)
        base = keras.Sequential(
            [layers.Normalization(mean=1, variance=2), layers.LayerNormalization()]
        )
        model = keras.Model(image, scores(ops.cast(base(image), dtype) * 200))
    finally:
        keras.config.set_dtype_policy("float32")
    ours = adopted(model, tmp_path)
    assert {weight.dtype for weight in ours.weights} == {"float32"}
    assert_answers_alike(ours, model.predict_on_batch(X), 0.01)


@pytest.mark.parametrize("wrap", [lambda x: {"only": x}, lambda x: [x], lambda x: {"a": [x]}])
def test_a_lone_input_or_output_may_be_in_a_dict_or_list(tmp_path, wrap):
    image = keras.Input(SHAPE, name="only")
    model = keras.Model(wrap(image), wrap(scores(image)))
    assert_answers_alike(adopted(model, tmp_path), model.predict_on_batch(wrap(X)))


def test_augmentation_is_dropped_and_preprocessing_kept(tmp_path):
    inner = [layers.RandomInvert(), layers.AutoContrast(), layers.Rescaling(0.5)]
    parts = [
        layers.Solarization(0.5, 0.5),
        layers.AugMix(),
        layers.MixUp(),
        layers.CutMix(),
        layers.Pipeline([layers.RandomFlip(), layers.Pipeline(inner), layers.Resizing(6, 6)]),
    ]
    image = keras.Input(SHAPE)
    model = keras.Model(image, scores(keras.Sequential(parts)(image)))
    ours = adopted(model, tmp_path)
    assert_answers_alike(ours, model.predict_on_batch(X))
    assert "AugMix" not in ours.to_json()


@pytest.mark.parametrize("training", [False, None])
def test_dropout_is_off_only_in_a_base_that_was_called_so(tmp_path, training):
    image = keras.Input(SHAPE)
    deep = keras.Sequential([layers.Conv2D(4, 1), layers.Dropout(0.5), layers.GaussianNoise(0.5)])
    base, image = keras.Model(image, deep(image)), keras.Input(SHAPE)
    ours = adopted(keras.Model(image, scores(base(image, training=training))), tmp_path)
    assert np.allclose(ours(X, training=True), ours(X), atol=1e-6) == (training is False)


def test_a_model_that_keras_cannot_run_is_explained(tmp_path):
    parts = [layers.Reshape((-1, 5)), layers.GlobalAveragePooling1D(), layers.Dense(3)]
    with pytest.raises(CuelineError, match="Keras cannot run"):
        adopted(keras.Sequential([keras.Input((None, None, 3)), *parts]), tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my.onnx", "is an ONNX model"),
        ("my.tflite", "is a LiteRT model"),
        ("my.pt", "is a PyTorch file"),
        ("my.pkl", "is another kind of file"),
        ("my.keras", "not a whole .keras file"),
        ("saved/saved_model.pb", "is a TensorFlow SavedModel"),
    ],
)
def test_another_format_is_named(tmp_path, name, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"\x08\x01")
    with pytest.raises(CuelineError, match=message):
        UserModel(tmp_path / name.split("/")[0])


@pytest.mark.parametrize("name", ["my.h5", "my.keras"])
def test_the_older_keras_format_is_named(tmp_path, name):
    h5py.File(tmp_path / name, "w").close()
    with pytest.raises(CuelineError, match="is an HDF5 file"):
        UserModel(tmp_path / name)


@pytest.mark.parametrize("command", [["teach", "labelled.npz"], ["run", "--once"]])
def test_a_missing_backend_is_explained(fresh, command):
    save(fresh.folder / "labelled.npz", orbit(0, 0, 30))
    drop(fresh, orbit(0, 20, 300))
    environment = os.environ | {"KERAS_BACKEND": "absent"}
    done = subprocess.run(
        [*COMMAND, *command], cwd=fresh.folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "set KERAS_BACKEND=tensorflow" in done.stderr
