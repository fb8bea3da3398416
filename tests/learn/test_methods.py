"""The contract that every registered method keeps on every task. A new method joins by its file."""

from dataclasses import replace

import numpy as np
import pytest
from boxes import coco, yard
from support import accuracy, adapt, ask, copy, hazy, orbit, reopen, save, scenes

from cueline.daemon.learn.methods import chosen, method_named
from cueline.daemon.learn.networks.parts import Networks
from cueline.daemon.ops.setup import demo_data
from cueline.daemon.ops.setup.init import init
from cueline.daemon.settings import METHODS
from cueline.store.errors import CuelineError

SOURCE, STREAM, TEST = (
    replace(digits, x=digits.x[:, ::2, ::2])
    for digits in demo_data.bundled(np.random.default_rng(0))
)
TASKS = {
    # The project to start from, a gradual drift, labelled samples at its end, and the least gain.
    "classify": ("fresh_template", orbit(16, 74, 800), orbit(70, 70, 300, seed=2), 0.5),
    "images": ("digits_template", hazy(STREAM[:900], 0.2, 1), hazy(TEST, 1, 1), 0.3),
    "segment": ("scenery_template", scenes(2.1, 8.5, 200), scenes(8, 8, 40, seed=2), 0.1),
    "detect": ("detector_template", yard(0.26, 0.8, 200), yard(0.8, 0.8, 40, seed=2), 0.1),
}


class Run:
    def __init__(self, project, method, task):
        self.project, self.method = project, method_named(method)
        _, self.stream, test, self.least_gain = TASKS[task]
        path = project.folder / "test"
        self.test = coco(path, test) if "boxes" in test else save(path.with_suffix(".npz"), test)
        adapt(project, {name: self.stream[name] for name in ("x", "context")})
        versions = project.store.versions
        self.first, self.live = versions.manifest(1), versions.manifest(versions.live().version)


@pytest.fixture(scope="module")
def digits_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    source = save(folder / "source.npz", hazy(SOURCE, 0, 0))
    probes = save(folder / "probes.npz", hazy(TEST[:100], 1, 1))
    options = {"stream": {"domain_width": 0.25}, "learn": {"opening_epochs": 10}}
    return init(folder / "project", source, probes, options)


@pytest.fixture(scope="module", params=[(m, t) for m in METHODS for t in TASKS], ids="-".join)
def run(request, tmp_path_factory):
    method, task = request.param
    template = request.getfixturevalue(TASKS[task][0])
    if not method_named(method).claims(template.spec):
        pytest.skip(f"{method} does not claim this task")
    if task == "images" and method_named(method).claims(
        request.getfixturevalue("fresh_template").spec
    ):
        pytest.skip(f"{method} classifies feature vectors, which are quicker to test")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUELINE_LEARN__METHOD", method)
        project = copy(template, tmp_path_factory.mktemp("method") / "project")
    return Run(project, method, task)


@pytest.mark.parametrize("routing", [[], ["--cue-only"]], ids=["context", "cue"])
def test_it_gains_on_a_gradual_drift(run, routing):
    report = ask(run.project, "evaluate", run.test, *routing)
    assert report["score"] > report["frozen"] + run.least_gain


def test_its_versions_carry_its_name_and_their_gain(run):
    assert ask(run.project, "history")[-1]["method"] == run.project.settings.learn.method
    assert max(domain["DA"] or 0 for domain in ask(run.project, "metrics")["domains"]) > 0.1


def test_it_leaves_the_source_domain_and_the_trunk_alone(run):
    assert (run.live.domains[0], run.live.trunk) == (run.first.domains[0], run.first.trunk)


def test_it_changes_only_the_weights_that_it_declares(run):
    blobs = run.project.store.blobs
    networks, weights = Networks.load(blobs, run.first), []
    for domain in (run.first.domains[0], run.live.domains[max(run.live.domains)]):
        networks.load_model(blobs.get_weights(domain.model))
        weights.append({p: getattr(networks, p).get_weights() for p in ("encoder", "head")})
    before, after = weights
    changed = {p for p in before if not all(map(np.array_equal, before[p], after[p], strict=True))}
    assert changed == set(run.method.trains)


def test_its_state_is_stored_whole(run):
    assert ask(run.project, "verify")["sound"]


def start(folder, **learn):
    source = save(folder / "source.npz", orbit(0, 0, 500))
    project = init(folder, source, options={"stream": {"domain_width": 30}, "learn": learn})
    source.unlink()
    return project


PLAIN = {"replay": 0, "anchor": False, "neighbours": 0, "confidence": 0.5}
STARTS = {
    **{method: {"method": method} for method in METHODS if method != "restyle"},
    "coss on a frozen trunk": {"frozen_trunk": True},
    "plain coss": {"noise": False, "opening_epochs": 20, "coss": PLAIN},
}
STATES = {
    "coss": set(),
    "tracker": {"track"},
    "iada": {"anchor", "discriminator"},
    "iada-sdm": {"generator", "discriminator"},
}


@pytest.mark.parametrize("learn", STARTS.values(), ids=STARTS)
def test_a_project_can_start_with_it(tmp_path, learn):
    adapt(project := start(tmp_path, **learn), orbit(16, 74, 800))
    test, method = orbit(70, 70, 300, seed=2), chosen(project.settings.learn.method)
    assert accuracy(project, test, "--version", 1) < 0.5 and accuracy(project, test) > 0.9
    assert bool(ask(project, "status")["samples"]["source"]) == method_named(method).keeps_source
    if method in STATES:
        live = project.store.versions.manifest(project.version(None))
        assert live.domains[60].state.keys() == STATES[method]


def test_a_method_is_refused_if_the_weights_that_it_trains_are_frozen(tmp_path):
    with pytest.raises(CuelineError, match="iada trains the encoder"):
        start(tmp_path, method="iada", frozen_trunk=True)


def test_the_method_may_change_between_increments(fresh, monkeypatch):
    for first, method in zip(range(0, 100, 25), ["iada", "coss", "iada-sdm", "coss"], strict=True):
        monkeypatch.setenv("CUELINE_LEARN__METHOD", method)
        adapt(reopen(fresh.folder), orbit(first, first + 25, 300))
    assert {v["method"] for v in ask(fresh, "history")} == {"source", "iada", "coss", "iada-sdm"}
    assert accuracy(fresh, orbit(95, 95, 200, seed=2)) > 0.95
