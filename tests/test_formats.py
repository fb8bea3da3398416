"""Stores that earlier releases wrote, each with the predictions that it gave then."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import accuracy, adapt, ask, orbit, predict, reopen

RELEASED = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def old(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return reopen(tmp_path)


@pytest.mark.parametrize(("routing", "options"), [("context", []), ("cue", ["--cue-only"])])
def test_it_predicts_what_it_did(old, routing, options):
    expected = np.load(old.folder / "expected.npz")
    found = predict(old, {name: expected[name] for name in ("x", "context")}, *options)
    for name in ("label", "domain", "version"):
        assert np.array_equal(found[name], expected[f"{routing}_{name}"])
    assert np.allclose(found["probabilities"], expected[f"{routing}_probabilities"], atol=1e-5)


def test_it_keeps_its_history_and_carries_on(old):
    assert [version["method"] for version in ask(old, "history")][:2] == ["source", "coss"]
    assert sum(hold["samples"] for hold in ask(old, "held", "list")) == 60
    adapt(old, orbit(30, 90, 600))
    assert accuracy(old, orbit(85, 85, 200, seed=2)) > 0.95
