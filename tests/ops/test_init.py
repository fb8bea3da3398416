import numpy as np
import pytest
from support import accuracy, adapt, ask, orbit, predict, refusal, reopen, save

from cueline.daemon.ops.setup.init import init
from cueline.store.errors import CuelineError

SOURCE = orbit(0, 0, 100)


def test_a_source_across_domains_gives_each_the_same_model(fresh, tmp_path):
    source = orbit(0, 24, 400) | {
        "y": np.array([7, -1, 3])[np.unique(orbit(0, 24, 400)["y"], return_inverse=True)[1]]
    }
    first = ask(
        fresh, "init", tmp_path / "p", "--source", save(tmp_path / "s.npz", source), "--period", 240
    )
    assert [domain["centre"] for domain in first["domains"]] == [0, 10, 20]
    assert len({domain["model"] for domain in first["domains"]}) == 1
    assert accuracy(reopen(tmp_path / "p"), source) > 0.98


def test_the_width_defaults_to_the_source_span_and_a_config_already_there_is_kept(tmp_path):
    (tmp_path / "config.yaml").write_text("name: lathe\nlearn: {frozen_trunk: true}")
    init(tmp_path, save(tmp_path / "s.npz", orbit(1, 9, 100)))
    settings = reopen(tmp_path).settings
    assert (settings.name, settings.stream.domain_width) == ("lathe", 8)


def test_a_column_constant_in_the_source_never_sways_an_answer(tmp_path):
    source = SOURCE | {"x": SOURCE["x"] * [1, 1, 0] + [0, 0, 0.1]}
    project = init(tmp_path, save(tmp_path / "s.npz", source), ask_width=lambda: 30)
    moved = predict(project, {"x": source["x"] + [0, 0, 50]})
    assert np.array_equal(
        moved["probabilities"], predict(project, {"x": source["x"]})["probabilities"]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "--domain-width"),
        ({"y": np.zeros(100)}, "from 2 to"),
        ({"y": np.linspace(0, 1, 100)}, "whole numbers or text"),
        ({"y": np.eye(100)[:, :3]}, "one value for each"),
        ({"x": np.ones((100, 3, 8, 8))}, "channels as a last axis"),
    ],
)
def test_a_bad_source_is_explained_and_leaves_nothing(tmp_path, change, words):
    with pytest.raises(CuelineError, match=words):
        init(tmp_path / "p", save(tmp_path / "s.npz", SOURCE | change))
    assert not (tmp_path / "p").exists()


def test_an_existing_store_is_never_replaced(adapted, tmp_path):
    before = ask(adapted, "history")
    source = save(tmp_path / "s.npz", SOURCE)
    assert "already has a store" in refusal(adapted, "init", adapted.folder, "--source", source)
    assert ask(adapted, "history") == before


def test_an_interrupted_init_can_be_run_again(tmp_path):
    def interrupt(label, _done, _total):
        if label.startswith("Training"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        init(tmp_path, save(tmp_path / "s.npz", orbit(0, 5, 300)), progress=interrupt)
    project = init(tmp_path, save(tmp_path / "s.npz", orbit(0, 5, 100)))
    samples = ask(project, "status")["samples"]
    assert samples["source"] + samples["probe"] == 100


def test_one_gross_value_in_the_source_does_no_harm(tmp_path):
    source = orbit(0, 0, 200)
    source["x"][150, 0] = 3e7
    options = {"stream": {"period": 360, "domain_width": 30}}
    project = init(tmp_path, save(tmp_path / "s.npz", source), options=options)
    assert accuracy(project, orbit(0, 0, 300)) > 0.98
    adapt(project, orbit(0, 70, 400))
    assert accuracy(project, orbit(70, 70, 300)) > 0.95
