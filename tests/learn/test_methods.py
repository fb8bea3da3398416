"""What every method must do."""

import numpy as np
import pytest
from support import accuracy, adapt, ask, orbit, reopen, save

from cueline.daemon.ops.setup.init import init

SETTINGS = {
    "coss": {},
    "iada": {"method": "iada"},
    "iada-sdm": {"method": "iada-sdm"},
    "coss on a frozen trunk": {"frozen_trunk": True},
    "plain coss": {
        "noise": False,
        "opening_epochs": 20,
        "coss": {"replay": 0, "anchor": False, "neighbours": 0, "confidence": 0.5},
    },
}


@pytest.fixture(scope="module", params=SETTINGS)
def project(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("method")
    source = save(folder / "source.npz", orbit(0, 0, 500))
    project = init(
        folder, source, options={"stream": {"domain_width": 30}, "learn": SETTINGS[request.param]}
    )
    source.unlink()
    adapt(project, orbit(16, 74, 800))
    return project


def test_it_gains_on_a_gradual_drift(project):
    test = orbit(70, 70, 300, seed=2)
    assert accuracy(project, test, "--version", 1) < 0.5
    assert accuracy(project, test) > 0.9


def test_it_leaves_the_source_domain_alone(project):
    live = ask(project, "status")["live"]
    assert ask(project, "show", live)["domains"][0] == ask(project, "show", 1)["domains"][0]


def test_it_carries_what_it_needs_and_no_more(project):
    method, versions = project.settings.learn.method, project.store.versions
    state = versions.manifest(versions.live().version).domains[60].state
    carried = {
        "coss": set(),
        "iada": {"anchor", "discriminator"},
        "iada-sdm": {"generator", "discriminator"},
    }
    assert state.keys() == carried[method]
    assert (ask(project, "status")["samples"]["source"] == 0) == (method == "iada-sdm")


def test_the_method_may_change_between_increments(fresh, monkeypatch):
    for start, method in zip(range(0, 100, 25), ["iada", "coss", "iada-sdm", "coss"], strict=True):
        monkeypatch.setenv("CUELINE_LEARN__METHOD", method)
        adapt(reopen(fresh.folder), orbit(start, start + 25, 300))
    assert {v["method"] for v in ask(fresh, "history")} == {"source", "iada", "coss", "iada-sdm"}
    assert accuracy(fresh, orbit(95, 95, 200, seed=2)) > 0.95


def test_iada_trains_the_encoder_alone(fresh, monkeypatch):
    monkeypatch.setenv("CUELINE_LEARN__METHOD", "iada")
    adapt(reopen(fresh.folder), orbit(5, 14, 100))
    store = fresh.store
    before, after = (
        store.blobs.get_weights(store.versions.manifest(v).domains[0].model) for v in (1, 2)
    )
    assert [np.array_equal(*pair) for pair in zip(before, after, strict=True)] == [False] * 4 + [
        True
    ] * 2
