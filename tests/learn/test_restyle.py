"""Restyling and the choice by evidence, with a small batch-normalised network on digits."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import layers
from support import accuracy, adapt, ask, cli, copy, hazy, save

from cueline.daemon.learn.methods import restyle
from cueline.daemon.learn.methods.restyle import Restyle
from cueline.daemon.learn.networks import freezing
from cueline.daemon.learn.simulation import Simulation, styles
from cueline.daemon.learn.workspace import Workspace
from cueline.daemon.ops.setup import demo_data
from cueline.daemon.ops.setup.init import init

SOURCE, STREAM, TEST = demo_data.bundled(np.random.default_rng(0))
OPTIONS = {"stream": {"domain_width": 0.25}, "learn": {"window": 300}}


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """Its base is frozen and called in inference mode, as Keras's guide to fine-tuning has it."""
    keras.utils.set_random_seed(0)
    parts = [keras.Input((28, 28, 1)), layers.Rescaling(1 / 255)]
    for filters in (8, 16, 32):
        parts += [
            layers.Conv2D(filters, 3, 2),
            layers.BatchNormalization(momentum=0.8),
            layers.ReLU(),
        ]
    base, head = keras.Sequential([*parts, layers.Flatten()]), layers.Dense(10)
    model = keras.Sequential([base, head])
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(True))
    model.fit(SOURCE.x[..., None], SOURCE.y, epochs=8, verbose=0)
    base.trainable, image = False, keras.Input((28, 28, 1))
    file = tmp_path_factory.mktemp("normalised") / "my.keras"
    keras.Model(image, head(base(image, training=False))).save(file)
    return file


@pytest.fixture(scope="module")
def template(model_file):
    source = save(model_file.with_name("source.npz"), hazy(SOURCE, 0, 0))
    options = OPTIONS | {"learn": OPTIONS["learn"] | {"method": "restyle"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(freezing, "_MAX_WEIGHTS", 2_000)  # The third convolution stays frozen.
        return init(model_file.with_name("project"), source, options=options, model_file=model_file)


@pytest.fixture
def project(template, tmp_path):
    return copy(template, tmp_path / "project")


@pytest.fixture(scope="module")
def adapted(template, tmp_path_factory):
    project = copy(template, tmp_path_factory.mktemp("hazy") / "project")
    adapt(project, hazy(STREAM[:1500], 0, 1))
    return project


def test_a_gradual_haze_is_followed(adapted):
    test = hazy(TEST, 1, 1)
    assert accuracy(adapted, test, "--version", 1) < 0.5 and accuracy(adapted, test) > 0.88
    assert {version["method"] for version in ask(adapted, "history")} == {"adopted", "restyle"}


def test_early_layers_and_statistics_adapt_and_only_they_are_stored(adapted):
    blobs, live = adapted.store.blobs, adapted.store.versions.manifest(adapted.version(None))
    before, after = map(blobs.get_weights, (live.base, live.domains[1].model))
    same = [old.shape for old, new in zip(before, after, strict=True) if np.array_equal(old, new)]
    assert same == [(3, 3, 16, 32), (32,)]
    assert len(blobs.get_arrays(live.domains[1].model)) == len(after) - 1
    assert ask(adapted, "verify")["sound"]


def test_show_says_what_was_compared(adapted):
    readings = ask(adapted, "show", live := adapted.version(None))["label_free"]
    assert readings["estimate_candidate"] > readings["estimate_version_1"] + 0.2
    text = cli(adapted, "show", live).stdout
    assert all(words in text for words in ("the parent", "this version", "it beat version 1"))


def test_when_the_haze_has_gone_version_1_serves_again(adapted, tmp_path):
    project, clear = copy(adapted, tmp_path / "project"), {"context": 1.25}
    adapt(project, hazy(STREAM[1500:1800], 0, 0) | clear)
    live = project.store.versions.manifest(project.version(None))
    assert live.domains[1.25].model == live.base


def test_version_1_also_returns_on_a_class_that_was_never_seen_in_the_haze(project):
    adapt(project, hazy(STREAM[np.flatnonzero(STREAM.y < 2)[:300]], 1, 1))
    clear = {"context": 1.25}
    adapt(project, hazy(STREAM[np.flatnonzero(STREAM.y == 7)[:150]], 0, 0) | clear)
    live = project.store.versions.manifest(project.version(None))
    assert live.domains[1].model != live.base == live.domains[1.25].model


@pytest.mark.parametrize("count", [30, 300])
def test_a_sudden_haze_is_crossed_even_by_a_stream_of_two_classes(project, count):
    adapt(project, hazy(STREAM[np.flatnonzero(STREAM.y < 2)[:count]], 1, 1))
    assert accuracy(project, hazy(TEST, 1, 1)) > 0.75
    assert ask(project, "history")[-1]["method"] == "restyle"
    assert ask(project, "held", "list") == []


def test_a_jump_that_is_only_partly_explained_gains_what_it_can_and_stays_held(project, tmp_path):
    """Restyling can undo the haze, but knows nothing of the mirror."""

    def mirrored(samples):
        changed = hazy(samples, 1, 1)
        return changed | {
            "x": changed["x"][:, ::-1],
            "context": np.linspace(0.2, 0.3, len(samples)),
        }

    adapt(project, mirrored(STREAM[:300]))
    test = mirrored(TEST)
    assert accuracy(project, test) > accuracy(project, test, "--version", 1) + 0.1
    (hold,) = ask(project, "held", "list")
    assert (hold["kind"], hold["samples"]) == ("groundless", 300)
    assert "answers there may be poor" in cli(project, "status").stdout
    cli(project, "predict", save(tmp_path / "in.npz", test), "--output", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["covered"].mean() < 0.05
    assert ask(project, "verify")["sound"]


def test_new_statistics_undo_a_collapse_that_looks_like_a_skewed_window(project):
    """The simulation is made to miss the haze, so only the window can supply the statistics."""
    store, test = project.store, hazy(TEST, 1, 1)
    manifest, rng = store.versions.manifest(1), np.random.default_rng(0)
    workspace = Workspace(store, manifest, project.settings)
    workspace.load(manifest.first)
    model, source = workspace.domain_model, workspace.labelled_samples(manifest.first)
    window = model.observe(test["x"].reshape(-1, 28, 28, 1))
    simulation = Simulation.of(model, source, model.observe(source.x[:300]), 300, styles, rng)
    given = SimpleNamespace(window=window, simulation=simulation, rng=rng)
    Restyle(model, manifest.spec, workspace.settings, store.blobs).renormalise(given)
    assert np.mean(window.labels == TEST.y) < 0.5
    assert np.mean(model.observe(window.x).labels == TEST.y) > 0.8


def test_a_drift_that_costs_nothing_makes_no_version(project):
    dimmed = {"x": (STREAM.x[:600] * 0.9).astype(np.uint8), "context": np.linspace(0, 0.5, 600)}
    adapt(project, dimmed)
    assert ask(project, "status")["versions"] == 1
    assert "costs no accuracy" in cli(project, "events").stdout


def test_a_turned_camera_is_measured_and_followed(project):
    def turned(samples):
        x = demo_data.turn(samples.x, np.full(len(samples), 40))
        return {"x": x, "y": samples.y, "context": 0.25}

    adapt(project, turned(STREAM[:300]))
    assert accuracy(project, turned(TEST)) > accuracy(project, turned(TEST), "--version", 1) + 0.15


@pytest.fixture(scope="module")
def without_source(model_file):
    project = init(model_file.with_name("bare"), None, options=OPTIONS, model_file=model_file)
    adapt(project, hazy(STREAM[:300], 0, 0))
    return project


def test_it_needs_no_source(without_source, tmp_path):
    adapt(project := copy(without_source, tmp_path / "project"), hazy(STREAM[300:1200], 0.3, 1))
    assert accuracy(project, hazy(TEST, 1, 1)) > 0.8


def test_without_a_source_the_weights_go_only_halfway(without_source, tmp_path, monkeypatch):
    def step(name):
        adapt(project := copy(without_source, tmp_path / name), hazy(STREAM[300:600], 0.25, 0.35))
        live = project.store.versions.manifest(project.version(None))
        before, after = map(project.store.blobs.get_weights, (live.base, live.domains[0.25].model))
        return np.abs(after[0] - before[0]).sum()

    monkeypatch.setenv("CUELINE_GATE__ENABLED", "false")  # So mild a haze would be skipped.
    averaged = step("averaged")
    monkeypatch.setattr(restyle, "_SIMULATION_BIAS", -1)  # The trained weights always stay.
    assert 0 < averaged == pytest.approx(step("trained") / 2, rel=0.01)


def test_self_training_is_ruled_out_where_similar_images_differ_in_class(tmp_path):
    """The class is one bright pixel on a background that is the same for all classes."""
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    x = np.kron(rng.integers(200, size=(600, 3, 3)), np.ones((4, 4))).astype(np.uint8)
    x[y == 1, 5, 5] = 255
    model = keras.Sequential([keras.Input((12, 12, 1)), layers.Flatten(), layers.Dense(2)])
    kernel = np.zeros((144, 2), np.float32)
    kernel[5 * 12 + 5, 1] = 0.02
    model.set_weights([kernel, np.array([4.5, 0])])
    model.save(tmp_path / "my.keras")
    source = save(tmp_path / "source.npz", {"x": x, "y": y})
    project = init(tmp_path / "p", source, options=OPTIONS, model_file=tmp_path / "my.keras")
    assert ask(project, "show", 1)["rehearsal"]["methods"] == ["restyle"]
    assert "coss does not suit" in cli(project, "show", 1).stdout
