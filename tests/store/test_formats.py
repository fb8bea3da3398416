"""Stores that earlier releases wrote, each with the predictions that it gave then."""

import shutil

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support import ROOT, accuracy, adapt, ask, orbit, predict, refusal, reopen

import cueline
from cueline import migrations
from cueline.daemon.ops.project import Project
from cueline.store.tables import metadata

FORMATS = ROOT / "tests/formats"
RELEASED = sorted(FORMATS.glob("*.tar.xz"))


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def old(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    project = Project.unchecked(tmp_path / "config.yaml")
    if not request.param.name.startswith(migrations.HEAD):
        assert "cueline db upgrade" in refusal(project, "status")
    assert ask(project, "db", "upgrade")["to"] == migrations.HEAD
    return reopen(tmp_path)


def test_it_is_whole_and_has_the_declared_tables(old):
    assert ask(old, "verify")["sound"]
    assert old.store.inventory.total() == sum(item.size for item in old.store.blobs.items())
    with old.store.db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.parametrize("old", sorted(FORMATS.rglob("*.tar.xz")), indirect=True)
@pytest.mark.parametrize(("routing", "options"), [("context", []), ("cue", ["--cue-only"])])
def test_it_predicts_what_it_did(old, routing, options):
    expected = np.load(old.folder / "expected.npz")
    found = predict(old, {name: expected[name] for name in ("x", "context")}, *options)
    for name in ("label", "domain", "version"):
        assert np.array_equal(found[name], expected[f"{routing}_{name}"])
    assert np.allclose(found["probabilities"], expected[f"{routing}_probabilities"], atol=1e-5)


@pytest.mark.parametrize("old", sorted(FORMATS.glob("bridged/*")), indirect=True)
def test_its_front_stage_still_loads_in_keras(old):
    expected = np.load(old.folder / "expected.npz")
    model = cueline.open(old.folder).load_model()
    found = model.predict_on_batch(expected["x"].astype(np.float32))
    assert np.allclose(found, expected["cue_probabilities"], atol=1e-4)


def test_it_says_what_it_covers(old):
    samples = orbit(0, 20, 200, seed=2)
    assert predict(old, samples)["covered"].mean() > 0.95
    assert not predict(old, samples | {"x": samples["x"] + 5})["covered"].any()


def test_it_keeps_its_history_and_carries_on(old):
    assert [version["method"] for version in ask(old, "history")][:2] == ["source", "coss"]
    assert ask(old, "report", old.folder / "report.html") and ask(old, "diff", 1, 2)
    assert sum(hold["samples"] for hold in ask(old, "held", "list")) == 60
    adapt(old, orbit(30, 90, 600))
    assert accuracy(old, orbit(85, 85, 200, seed=2)) > 0.95
