"""The rehearsal's verdicts on small tables, and the tracker that it may choose."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.datasets import make_circles
from support import accuracy, adapt, ask, cli, convoy, orbit, reopen, save, scenes

import cueline
from cueline.daemon.measure.mixture import Mixture
from cueline.daemon.ops.setup.init import init
from cueline.daemon.rehearse.judge import rehearse
from cueline.store.errors import CuelineError
from cueline.store.manifest import Manifest
from cueline.store.records import Samples


def started(folder, source, width=50, **learn):
    options = {"stream": {"domain_width": width}, "learn": learn}
    return init(folder, save(folder / "source.npz", source), options=options)


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    project = started(tmp_path_factory.mktemp("convoy"), convoy(0, 120, 1200))
    adapt(project, convoy(120, 370, 2000))
    return project


def test_overlapping_classes_that_move_in_the_source_get_the_tracker(tracked):
    assert ask(tracked, "show", 1)["rehearsal"]["methods"] == ["tracker"]
    assert "tracker suits: accuracy as recorded went from" in cli(tracked, "show", 1).stdout
    assert ask(tracked, "history")[-1]["method"] == "tracker"


@pytest.mark.parametrize("start", [275, 310, 360])
def test_each_model_of_the_tracker_fits_all_of_its_domain(tracked, start):
    test = convoy(start, start + 10, 2000, seed=1)
    assert accuracy(tracked, test, "--version", 1) < 0.65 and accuracy(tracked, test) > 0.87


def approaching(start, stop, count):
    """Two classes that lie far apart at context 0, and overlap from 50 on."""
    rng, context = np.random.default_rng(start), np.linspace(start, stop, count)
    x, y = rng.normal(size=(count, 2)), rng.integers(2, size=count)
    x[:, 0] += (y - 0.5) * np.interp(context, [0, 50], [7, 2])
    return {"x": x, "y": y, "context": context}


def test_the_trackers_confidence_and_estimate_fall_as_classes_come_to_overlap(tmp_path):
    project = started(tmp_path, approaching(0, 0, 2000), 25, method="tracker")
    adapt(project, approaching(1, 62, 1600))
    test = approaching(45, 62, 2000)
    answers = cueline.open(project.folder).predict(test["x"], test["context"])
    actual = pytest.approx(np.mean(answers.label == test["y"]), abs=0.05)
    assert answers.probabilities.max(1).mean() == actual
    estimate = ask(project, "status")["estimates"][-1]
    assert estimate["live"]["value"] == actual and estimate["verdict"] != "well"


def test_the_tracker_aims_at_the_part_of_a_domain_that_is_still_to_come(tmp_path):
    project = started(tmp_path, convoy(0, 100, 1000), width=200, method="tracker")
    adapt(project, convoy(100, 160, 800))
    # A model that fitted just the contexts up to 160 would score 0.82 here.
    assert accuracy(project, convoy(160, 200, 2000, seed=1)) > 0.85


def test_the_tracker_follows_a_drift_on_both_sides_of_the_source(tmp_path):
    adapt(
        project := started(tmp_path, orbit(0, 0, 500), 30, method="tracker"), orbit(-70, 70, 1400)
    )
    assert min(accuracy(project, orbit(a, a, 200, seed=1)) for a in (-70, 0, 70)) > 0.95


def test_the_tracker_is_refused_for_images(tmp_path):
    day = scenes(0, 0, 20)
    with pytest.raises(CuelineError, match="tracker cannot adapt"):
        started(tmp_path, day | {"y": np.arange(20) % 2}, method="tracker")


def wandering(start, count=1500):
    """Far apart, but as in a room's sensors each reading nearly copies the last."""
    rng, y = np.random.default_rng(start), np.arange(count) // 50 % 2
    x = lfilter([0.3], [1, -0.95], rng.normal(size=(count, 3)), axis=0) + np.outer(y, [9, 0, 0])
    return {"x": x, "y": y, "context": np.linspace(start, start + 100, count)}


def test_drift_is_held_if_no_method_suits_until_one_is_named(tmp_path, monkeypatch):
    project, stream = started(tmp_path, wandering(0)), wandering(100)
    adapt(project, stream | {"x": stream["x"] + [0, 2, 0]})
    holds = ask(project, "held", "list")
    assert {hold["kind"] for hold in holds} == {"groundless"}
    assert all(words in holds[0]["reason"] for words in ("went from", "near copies", "labels"))
    assert ask(project, "status")["versions"] == 1

    monkeypatch.setenv("CUELINE_LEARN__METHOD", "coss")
    stream = wandering(1)
    adapt(reopen(project.folder), stream | {"x": stream["x"] + [0, 2, 0]})
    assert ask(project, "history")[-1]["method"] == "coss"


def test_the_rehearsal_is_kept_in_the_manifest(tracked):
    manifest = tracked.store.versions.manifest(tracked.version(None))
    assert manifest.rehearsal.comparisons and Manifest.from_bytes(manifest.to_bytes()) == manifest


def apart(distance, shares=(0.5, 0.5), columns=2):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 800, p=shares)
    x = rng.normal(size=(800, columns))
    x[:, 0] += distance * y
    return x, y


def by_class(x, y):
    return x[np.argsort(y)], np.sort(y)


def with_categories(x, y):
    return np.c_[x, np.eye(4)[np.random.default_rng(1).integers(4, size=len(x))]], y


def threshold(columns):
    x = np.random.default_rng(0).normal(size=(800, columns))
    return x, 1 * (x[:, :2].sum(1) > 0)


SOURCES = {
    "far apart": (apart(20), ("coss", "tracker")),
    "near": (apart(5), ("tracker", "coss")),
    "sorted by class": (by_class(*apart(20)), ("coss", "tracker")),
    "with categories": (with_categories(*apart(20)), ("coss", "tracker")),
    "a class of one": ((apart(20)[0], np.r_[2, apart(20)[1][1:]]), ("coss", "tracker")),
    "rings": (make_circles(800, noise=0.05, factor=0.4, random_state=0), ("coss",)),
    "one cloud": (threshold(3), ()),
    "one cloud with many columns": (threshold(20), ()),
}


@pytest.mark.parametrize(("source", "methods"), SOURCES.values(), ids=SOURCES)
def test_the_rehearsal_names_the_methods_that_suit(source, methods):
    x, y = source
    assert rehearse(Samples(x, np.zeros(len(x)), y), has_gap=True).methods == methods


def test_self_training_needs_a_model_that_tells_most_classes_apart():
    """One common class lies apart, and three rare ones coincide."""
    x, y = apart(0, shares=(0.85, 0.05, 0.05, 0.05), columns=1)
    x[y > 0] += 20
    assert "coss" not in rehearse(Samples(x, np.zeros(len(x)), y), has_gap=True).methods


def test_the_tracker_may_not_replace_an_adopted_model_that_is_better():
    x, y = apart(4.3)
    source = Samples(x, np.zeros(len(x)), y)
    assert "tracker" in rehearse(source, True).methods
    assert "tracker" not in rehearse(source, True, adopted=y).methods


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0, 1)])
def test_a_new_class_mix_does_not_move_the_mixture(shares):
    mixture = start = Mixture.fit(*apart(3), 2)
    x, _ = apart(3, shares)
    for rows in start.steps(len(x)):
        mixture = mixture.moved(x[rows])
    assert np.abs(mixture.means - start.means).max() < 0.4
