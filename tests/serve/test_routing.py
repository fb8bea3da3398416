"""Routing by context, where the input says otherwise."""

from dataclasses import replace

import numpy as np
import pytest
from support import CLASSES, accuracy, ask, orbit, predict, save

from cueline.daemon.learn.training.cue_head import distinct_pairs
from cueline.daemon.ops.reports.probe_scores import Probes
from cueline.daemon.routing import distinct_slots
from cueline.store.manifest import Cue, Domain, Manifest, Spec
from cueline.store.records import Samples


def at(context, samples):
    return samples | {"context": np.full(len(samples["x"]), float(context))}


def test_inputs_of_another_domain_get_the_model_that_fits(adapted):
    upright = at(70, orbit(0, 0, 300, seed=2))
    answers = predict(adapted, upright)
    assert (answers["label"] == upright["y"]).mean() > 0.95
    assert np.median(answers["domain"]) == 0


def test_ordinary_inputs_stay_with_their_context(adapted):
    samples = orbit(0, 100, 400, seed=2)
    domains = predict(adapted, samples)["domain"]
    assert (domains == adapted.axis.domain(samples["context"])).mean() > 0.96
    assert accuracy(adapted, samples) > 0.98


def test_domains_that_look_alike_keep_their_own_labels(fresh):
    def relabelled(seed):
        samples = at(180, orbit(0, 0, 300, seed))
        return samples | {"y": CLASSES[(CLASSES.searchsorted(samples["y"]) + 1) % 3]}

    ask(fresh, "teach", save(fresh.folder / "taught.npz", relabelled(3)))
    for samples in (relabelled(4), orbit(0, 0, 300, seed=5)):
        answers = predict(fresh, samples)
        assert np.array_equal(answers["domain"], samples["context"])
        assert (answers["label"] == samples["y"]).mean() > 0.97


def test_probes_are_routed_as_requests_are(adapted):
    samples, versions = at(90, orbit(0, 60, 200, seed=2)), adapted.store.versions
    probes = Samples(samples["x"], samples["context"], CLASSES.searchsorted(samples["y"]))
    scores = Probes(adapted.store, probes).scores(versions.manifest(versions.live().version), 90)
    assert scores["context"][90] == pytest.approx(accuracy(adapted, samples))
    assert scores["context"][90] > scores["newest"][90] + 0.1


@pytest.mark.parametrize(
    ("count", "wrong", "distinct"),
    [(100, 0, True), (100, 20, True), (100, 40, False), (1, 0, False)],
)
def test_domains_are_distinct_only_on_evidence(count, wrong, distinct):
    first = np.eye(2)[np.zeros(count, int)]
    second = np.eye(2)[(np.arange(count) >= wrong).astype(int)]
    assert distinct_pairs([first, second]) == (((1,), (0,)) if distinct else ((), ()))


def test_a_domain_that_borrows_a_model_goes_by_its_lender():
    source, turned = Domain(0, "a", "", 0, 0), Domain(60, "b", "", 0, 0, grown_from=0)
    cue = Cue("", (0, 60), ((1,), (0,)))
    manifest = Manifest(Spec((2,), (0, 1), 10, None, 100), "", {}, "", cue, {})
    manifest = manifest.with_domains(source, turned, source.lent_to(70, 0, 0))
    assert distinct_slots(manifest).tolist() == [[False, True], [True, False], [False, True]]
    assert not distinct_slots(manifest.with_domains(replace(turned, model="a"))).any()
