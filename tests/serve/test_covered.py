"""The `covered` output."""

import csv

import keras
import numpy as np
import pytest
from support import (
    adapt,
    ask,
    join,
    orbit,
    outputs,
    predict,
    request,
    running,
    save,
    scenes,
    wait_for,
)

import cueline
from cueline.daemon.ops.setup.init import init
from cueline.daemon.serve.coverage import covered_stretches, held_contexts
from cueline.store.manifest import Cue, Domain, Manifest, Spec
from cueline.store.records import Hold, HoldKind, State

KNOWN = orbit(0, 0, 200, seed=2)["x"]


def share(project, x, context=None):
    return cueline.open(project.folder).predict(x, context).covered.mean()


def still(start, stop, count, seed=0):
    """The source's inputs, at later contexts."""
    return orbit(0, 0, count, seed + 10) | {"context": np.linspace(start, stop, count)}


def hold(domain, low, high):
    return Hold(1, HoldKind.UNLIKE, domain, "", None, 0, {}, 50, low, high)


@pytest.mark.parametrize(
    ("period", "holds", "covered", "uncovered"),
    [
        (None, [], [-10, 0, 12, 22], [-11, 23, 360]),
        (360, [], [350, 360, -5, 382], [349, 23, 180]),
        (None, [hold(10, 2.1, 3)], [-10, 12], [12.1, 13, 14]),
        (None, [hold(20, 0, 0)], [19], [20, 21]),
        (360, [hold(0, -3, 2)], [3, 22], [357, 0, 2, 352]),
    ],
)
def test_a_context_is_covered_near_the_frontier_and_short_of_holds(
    period, holds, covered, uncovered
):
    manifest = Manifest(Spec((2,), (0, 1), 10, period, 100), "", {}, "", Cue("", ()), {})
    frontier = manifest.with_domains(Domain(0, "a", "", 0, 5), Domain(10, "b", "", -5, 2))
    stretches = covered_stretches(frontier, holds)
    assert stretches.find(np.array(covered)).all() and not stretches.find(np.array(uncovered)).any()


def test_version_1_covers_what_it_knows(fresh):
    assert min(share(fresh, KNOWN, context) for context in (None, 0, 5)) > 0.96
    assert share(fresh, KNOWN, 90) == share(fresh, KNOWN + 5, 0) == share(fresh, KNOWN + 5) == 0


def test_an_input_of_any_domain_is_familiar(adapted):
    for samples in (orbit(0, 105, 300, seed=2), still(90, 90, 200)):
        assert share(adapted, samples["x"], samples["context"]) > 0.96


def test_a_few_odd_samples_hold_no_context(fresh):
    odd = still(1, 9, 5, seed=1)
    adapt(fresh, join(still(0, 10, 300), odd | {"x": odd["x"] + 50}))
    assert fresh.store.holds.all() and share(fresh, KNOWN, 5) > 0.96


def test_a_hold_ends_once_later_samples_are_accepted_there(fresh):
    adapt(fresh, still(0, 10, 100))
    store = fresh.store
    store.holds.add(store.ledger.entries(State.STEADY).id, HoldKind.REFUSED, 0, "Refused.")
    assert len(held_contexts(store)) == 1 and share(fresh, KNOWN, 5) == 0
    adapt(fresh, still(0, 10, 100, seed=1))
    assert store.holds.all() and share(fresh, KNOWN, 5) > 0.96


def test_a_server_follows_sightings_and_holds_without_a_new_version(fresh):
    def served(context):
        return outputs(client.post("infer", json=request(KNOWN, [context])))["covered"].mean()

    with running(fresh, "serve") as (_, client):
        assert served(60) == 0
        adapt(fresh, still(0, 60, 300))
        wait_for(lambda: served(60) > 0.96 and served(70) > 0.96, 20)
        jumped = still(62, 68, 100)
        adapt(fresh, jumped | {"x": jumped["x"] + 50})
        wait_for(lambda: served(65) == served(70) == 0, 20)
        assert served(60) > 0.96 and fresh.store.versions.count() == 1
        last = client.get(str(client.base_url).rstrip("/")).json()["outputs"][-1]
        assert last == {"name": "covered", "datatype": "BOOL", "shape": [-1]}
        body = {"x": [[1, 0, 0]] * 2, "context": [60, 65]}
        answers = client.post(client.base_url.join("/predict"), json=body).json()
        assert [answer["covered"] for answer in answers] == [True, False]


def test_a_table_has_it_last_and_replaces_one_without_it(fresh):
    asked = save(fresh.folder / "in.npz", {"x": np.float32([[1, 0, 0], [9, 9, 9]])})
    output = fresh.folder / "out.csv"
    output.write_bytes(b'"row","label","p(ash)","domain","version"\r\n')
    for _ in range(2):
        ask(fresh, "predict", asked, "--output", output)
    rows = list(csv.reader(output.read_text().splitlines()))
    assert [row[-2:] for row in rows] == [["version", "covered"], ["1", "1"], ["1", "0"]]


def test_a_mask_has_one_flag(scenery):
    samples = scenes(0, 0, 40, seed=3)
    samples["x"][0] = 0
    covered = predict(scenery, samples)["covered"]
    assert covered.shape == (40,) and not covered[0] and covered.mean() > 0.85


def test_a_model_without_its_source_learns_what_is_familiar_from_the_stream(tmp_path):
    keras.utils.set_random_seed(0)
    layers = [keras.Input((3,)), keras.layers.Dense(8, "relu"), keras.layers.Dense(3)]
    keras.Sequential(layers).save(tmp_path / "own.keras")
    options = {"stream": {"domain_width": 30}}
    project = init(tmp_path / "project", None, None, options, model_file=tmp_path / "own.keras")
    assert share(project, KNOWN, 300) == 1
    adapt(project, still(300, 310, 300))
    assert share(project, KNOWN, 305) > 0.95
    assert share(project, KNOWN, 600) == share(project, KNOWN + 5, 305) == 0
