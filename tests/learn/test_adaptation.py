import keras
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import accuracy, adapt, ask, cli, copy, drop, orbit, predict, reopen, save, trainer

from cueline.daemon.learn.augment.spectrum_match import Style
from cueline.daemon.learn.methods.coss import Coss
from cueline.daemon.learn.training.cue_head import most_crowded
from cueline.daemon.ops.setup import demo_data
from cueline.daemon.ops.setup.init import init
from cueline.daemon.stream.axis import Axis

AT_90 = orbit(90, 90, 200, seed=2)


def test_the_model_follows_the_drift_with_or_without_context(adapted):
    assert accuracy(adapted, AT_90, "--version", 1) < 0.2
    assert accuracy(adapted, AT_90) > 0.97
    at_50 = orbit(50, 50, 200, seed=2)
    assert accuracy(adapted, at_50, "--cue-only") > 0.9
    assert np.isin(predict(adapted, at_50, "--cue-only")["domain"], [30, 60]).mean() > 0.9


def test_an_increment_changes_one_domain_and_counts_each_sample_once(adapted):
    versions = adapted.store.versions
    increments = list(versions.all().values())[1:]
    for version in increments:
        before, after = (versions.manifest(v).domains for v in (version.parent, version.id))
        assert {d for d in before if before[d].model != after[d].model} <= {version.domain}
    assert len(increments) > 5
    samples = ask(adapted, "status")["samples"]
    assert samples["learnt"] + samples["steady"] == 1000
    assert sum(version.samples for version in increments) <= samples["learnt"]


def test_the_nearest_model_answers_beyond_the_frontier(adapted):
    answers = predict(adapted, {"x": AT_90["x"][:3], "context": [140, 300, 360 + 61]})
    assert answers["domain"].tolist() == [90, 0, 60]


def test_the_frontier_grows_both_ways_across_the_wrap(fresh):
    stream = orbit(-70, 70, 1400)
    adapt(fresh, stream | {"context": stream["context"] % 360})
    assert ask(fresh, "status")["domains"] == [0, 30, 60, 300, 330]
    assert min(accuracy(fresh, orbit(a, a, 100, seed=2)) for a in (-65, 0, 65)) > 0.97


def test_the_same_seed_gives_the_same_weights_across_a_restart(fresh, tmp_path):
    twin = copy(fresh, tmp_path / "twin")
    adapt(fresh, orbit(0, 40, 400))
    drop(twin, orbit(0, 40, 400))
    with trainer(twin) as increments:
        increments.take_in()
        increments.step(0)
        increments.step(0)
    adapt(twin)
    assert ask(twin, "show", 4)["domains"] == ask(fresh, "show", 4)["domains"]


def test_each_training_step_is_traced_once(fresh, monkeypatch):
    traced, step = [], keras.Model.train_step
    monkeypatch.setattr(keras.Model, "train_step", lambda *a: traced.append(a[0]) or step(*a))
    adapt(fresh, orbit(0, 50, 450))
    assert fresh.store.versions.count() > 3
    assert len(traced) == len(set(traced)) == 2  # The domain model's and the cue head's.


def test_no_drift_makes_no_versions_and_later_drift_leaves_those_domains_alone(fresh):
    still = orbit(0, 0, 900, seed=3) | {"context": np.linspace(0, 100, 900)}
    adapt(fresh, still)
    assert ask(fresh, "status")["versions"] == 1
    moving = orbit(0, 80, 800)
    adapt(fresh, moving | {"context": np.linspace(106, 130, 800)})
    assert accuracy(fresh, still) > 0.98
    assert accuracy(fresh, orbit(80, 80, 100) | {"context": 129}) > 0.97


def test_a_trickle_of_samples_is_followed(fresh):
    adapt(fresh, *(orbit(angle, angle + 2, 4) for angle in range(0, 90, 2)))
    assert accuracy(fresh, AT_90) > 0.9


def test_a_revisit_refines_the_domains_own_model(adapted):
    before = ask(adapted, "status")
    adapt(adapted, orbit(75, 85, 200, seed=4) | {"context": np.linspace(360 + 50, 360 + 70, 200)})
    revisits = ask(adapted, "history")[before["versions"] :]
    assert {(v["domain"], v["started_from"]) for v in revisits} == {(60, 60)}
    assert ask(adapted, "status")["domains"] == before["domains"]


def test_a_pause_stores_samples_but_learns_nothing(fresh):
    ask(fresh, "pause")
    adapt(fresh, orbit(0, 30, 300))
    assert (ask(fresh, "status")["versions"], ask(fresh, "status")["backlog"]) == (1, 300)
    ask(fresh, "resume")
    adapt(fresh)
    assert ask(fresh, "status")["backlog"] == 0


def test_a_refused_version_is_kept_teaches_nothing_and_can_be_promoted(fresh, monkeypatch):
    monkeypatch.setenv("CUELINE_LEARN__COSS__LEARNING_RATE", "30")
    adapt(reopen(fresh.folder), orbit(16, 25, 100))
    monkeypatch.undo()
    refused = ask(fresh, "show", 2)
    assert (refused["verdict"], refused["live"]) == ("refused", False)
    assert "collapsed" in refused["reasons"][0]
    assert [(h["kind"], h["samples"]) for h in ask(fresh, "held", "list")] == [("refused", 100)]
    assert ask(fresh, "promote", 2)["live"] == 2
    assert ask(fresh, "held", "list") == []


def test_wild_values_are_set_aside_and_the_rest_is_learnt(fresh):
    stream = orbit(0, 30, 300)
    stream["x"][::50, 0] = 1e9
    adapt(fresh, stream)
    assert sum(hold["samples"] for hold in ask(fresh, "held", "list")) == 6
    assert accuracy(fresh, orbit(30, 30, 100)) > 0.97


@pytest.mark.parametrize(("newcomer", "evicted"), [(100, 21), (22, 21)])
def test_a_full_cue_head_gives_up_its_most_crowded_slot(newcomer, evicted):
    slots = [0, 20, 21, 23, 50]
    assert slots[most_crowded(slots, newcomer, Axis(1))] == evicted


def test_drift_is_held_where_no_gap_parts_the_classes(tmp_path):
    def sliding(context):
        x = np.random.default_rng(len(context)).normal(size=(len(context), 3)) + context[:, None]
        return {"x": x, "y": x[:, 0] > 0, "context": context}

    source = save(tmp_path / "source.npz", sliding(np.zeros(2_000)))
    project = init(tmp_path, source, options={"stream": {"domain_width": 1}})
    adapt(project, sliding(np.linspace(0, 1, 2_001)))
    assert ask(project, "status")["versions"] == 1
    assert "no gap parts the classes" in cli(project, "status").stdout


def test_a_few_dim_frames_are_enough_to_restyle_the_source():
    source = demo_data.bundled(np.random.default_rng(0))[0]
    x, shown = source.x[..., None], slice(600, 640)
    dusk = (gaussian_filter(x.astype(float), (0, 1, 1, 0)) * 0.4).astype(np.uint8)
    made = Style.between(x[:600], dusk[shown])(x[:600], np.random.default_rng(0))
    before, after = (np.abs(images[:600] - dusk[:600].astype(float)).mean() for images in (x, made))
    assert after < before / 4


def test_samples_beyond_a_jump_stay_held_as_they_drift_towards_another_class(fresh):
    adapt(fresh, orbit(60, 85, 300) | {"context": np.linspace(0.1, 14, 300)})
    assert ask(fresh, "status")["samples"]["held"] == 300


@pytest.mark.parametrize(("reached", "angle"), [(60, 0), (100, 35)])
def test_a_jump_back_to_a_known_state_takes_that_domains_model(fresh, reached, angle):
    context = {"context": np.linspace(reached + 0.1, reached + 40, 400)}
    adapt(fresh, orbit(0, reached, 10 * reached), orbit(angle, angle, 400) | context)
    assert accuracy(fresh, orbit(angle, angle, 400, seed=2) | context) > 0.97


def test_with_more_domains_than_slots_the_cue_still_finds_a_near_one(tmp_path):
    def along(count):
        context, y = np.linspace(0, 99, count), np.arange(count) % 2
        return {"x": np.stack([context, y], 1), "y": y, "context": context}

    source = save(tmp_path / "source.npz", along(3_000))
    project = init(tmp_path, source, options={"stream": {"domain_width": 1}})
    assert len(project.store.versions.manifest(1).cue.slots) == 64
    assert ask(project, "evaluate", source, "--cue-only")["cue_error"] < 3


def test_a_deep_backlog_records_what_it_passed_over(fresh, monkeypatch):
    monkeypatch.setenv("CUELINE_LEARN__WINDOW", "50")
    drop(fresh, orbit(16, 44, 8_000))
    with trainer(reopen(fresh.folder)) as increments:
        increments.take_in()
        increments.step(0)
    version, samples = ask(fresh, "show", 2), ask(fresh, "status")["samples"]
    assert (version["samples"], version["passed_over"]) == (50, samples["passed_over"])
    assert version["context_high"] == pytest.approx(16 + 30 / 8, abs=0.01)
    assert samples["queued"] + samples["passed_over"] + 50 == 8_000


@pytest.fixture
def trained(monkeypatch):
    """The samples and passes of each time that COSS trains."""

    def noted(self, examples, passes, lr_scale, given, original=Coss._fit):
        calls.append((len(given.window), passes))
        original(self, examples, passes, lr_scale, given)

    calls = []
    monkeypatch.setattr(Coss, "_fit", noted)
    return calls


@pytest.mark.parametrize(
    ("start", "stop", "replay", "rounds"),
    [(5, 9, 0.5, 1), (16, 20, 0.5, 3), (40, 44, 0, 5), (40, 40, 0.5, 1)],
)
def test_a_gap_gets_more_rounds(fresh, monkeypatch, trained, start, stop, replay, rounds):
    monkeypatch.setenv("CUELINE_GATE__ENABLED", "false")
    monkeypatch.setenv("CUELINE_LEARN__COSS__REPLAY", str(replay))
    adapt(reopen(fresh.folder), orbit(start, stop, 50))
    assert (len(trained), ask(fresh, "status")["live"]) == (rounds, 2)


@pytest.mark.parametrize(("window", "most"), [(40, 94), (100, 100)])
def test_pooled_samples_get_passes_up_to_a_fifth_of_the_source(
    fresh, monkeypatch, trained, window, most
):
    monkeypatch.setenv("CUELINE_LEARN__WINDOW", str(window))
    adapt(reopen(fresh.folder), orbit(0, 0, 200), orbit(0, 14, 400))
    assert fresh.spec.source_size // 5 == 94
    assert max(samples for samples, _ in trained) > most
    assert all(passes == 10 * min(samples, most) for samples, passes in trained)
