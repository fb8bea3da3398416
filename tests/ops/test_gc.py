import os

import numpy as np
import pytest
from support import accuracy, adapt, ask, blob_file, copy, orbit, predict, refusal, reopen, save

from cueline.daemon.learn.increment import Learner
from cueline.daemon.ops.storage import gc
from cueline.store.errors import ConflictError
from cueline.store.records import Draft, Provenance

pytestmark = pytest.mark.every_backend
TEST = orbit(0, 100, 50, seed=2)


def stored(project):
    return {item.name: item.size for item in project.store.blobs.items()}


def thinned(project):
    return [v["version"] for v in ask(project, "history") if v["weights"] == "thinned"]


def test_by_default_every_version_keeps_its_weights(adapted):
    before = stored(adapted)
    assert ask(adapted, "gc")["thinned"] == []
    assert stored(adapted) == before
    storage = ask(adapted, "status")["storage"]
    assert storage["bytes"] > sum(before.values()) > storage["bytes_a_day"] > 0


def test_thinning_keeps_rows_metrics_and_what_is_protected(adapted):
    live = ask(adapted, "status")["live"]
    ask(adapted, "pin", 4)
    kept = (1, 4, live - 1, live)
    answers = [predict(adapted, TEST, "--version", v, "--cue-only")["probabilities"] for v in kept]
    metrics, before = ask(adapted, "metrics"), stored(adapted)
    plan = ask(adapted, "gc", "--keep-versions", 0, "--dry-run")
    assert stored(adapted) == before and thinned(adapted) == []
    done = ask(adapted, "gc", "--keep-versions", 0)
    assert done["thinned"] == plan["thinned"] == sorted(set(range(1, live)) - set(kept))
    assert (
        done["freed_bytes"]
        == plan["freed_bytes"]
        == sum(before.values()) - sum(stored(adapted).values())
        > 0
    )
    assert thinned(adapted) == done["thinned"] and ask(adapted, "verify")["sound"]
    assert [v["scores"] for v in ask(adapted, "metrics")["versions"]] == [
        v["scores"] for v in metrics["versions"]
    ]
    for version, expected in zip(kept, answers, strict=True):
        assert np.array_equal(
            predict(adapted, TEST, "--version", version, "--cue-only")["probabilities"], expected
        )
    for command in (("rollback", 3), ("promote", 3), ("pin", 3), ("rollback", 3, "--domain", 0)):
        assert "gc has removed" in refusal(adapted, *command)
    assert ask(adapted, "rollback")["live"] == live - 1


def test_either_rule_keeps_a_version(adapted):
    live = ask(adapted, "status")["live"]
    assert ask(adapted, "gc", "--keep-versions", 0, "--keep-days", 1)["thinned"] == []
    assert ask(adapted, "gc", "--keep-versions", 5, "--keep-days", 0)["thinned"] == [
        *range(2, live - 4)
    ]


def test_expired_samples_never_count_again_and_an_old_version_still_learns(fresh, monkeypatch):
    parts = [orbit(start, start + 10, 100) for start in (0, 10, 20, 25, 30, 35)]
    adapt(fresh, *parts, orbit(195, 200, 50))
    early = next(v["version"] for v in ask(fresh, "history") if v["domain"] == 30)
    monkeypatch.setenv("CUELINE_RETENTION__SAMPLES_GIB", "0")
    assert ask(fresh, "gc")["expired_chunks"] > 0
    samples = ask(fresh, "status")["samples"]
    assert samples["expired"] >= 100 and samples["held"] == 50
    assert ask(fresh, "verify")["sound"]
    assert (
        sum(ask(fresh, "ingest", save(fresh.folder / "a.npz", part))["new"] for part in parts) == 0
    )
    ask(fresh, "rollback", early)
    adapt(reopen(fresh.folder), orbit(15, 70, 700))
    assert accuracy(fresh, orbit(68, 68, 100, seed=2)) > 0.95


def test_the_daemon_keeps_to_its_budget(adapted, monkeypatch):
    budget = adapted.store.size()
    monkeypatch.setenv("CUELINE_RETENTION__BUDGET_GIB", str(budget / 2**30))
    adapt(reopen(adapted.folder), orbit(90, 105, 1000, seed=4))
    assert 2 in thinned(adapted) and adapted.store.size() < 1.1 * budget
    assert ask(adapted, "verify")["sound"]


def test_gc_in_the_middle_of_an_increment_takes_nothing_that_it_needs(adapted, monkeypatch):
    monkeypatch.setenv("CUELINE_RETENTION__SAMPLES_GIB", "0")

    def interrupted(self, *arguments, original=Learner.attempt):
        outcome = original(self, *arguments)
        ask(adapted, "gc", "--keep-versions", 0)
        return outcome

    monkeypatch.setattr(Learner, "attempt", interrupted)
    adapt(adapted, orbit(100, 130, 300))
    assert accuracy(adapted, orbit(128, 128, 100, seed=2)) > 0.95
    assert ask(adapted, "verify")["sound"]


def test_a_version_is_not_recorded_if_gc_took_its_blob(adapted):
    versions = adapted.store.versions
    draft = Draft(versions.manifest(5), Provenance(method="rollback"), {})
    ask(adapted, "gc", "--keep-versions", 0)
    with pytest.raises(ConflictError):
        versions.add(draft, versions.live().version)


def test_a_rollback_during_gc_keeps_its_target(adapted, monkeypatch):
    def late(store, sweep, original=gc._give_up):
        ask(adapted, "rollback", 5)
        original(store, sweep)

    monkeypatch.setattr(gc, "_give_up", late)
    assert not {4, 5} & set(ask(adapted, "gc", "--keep-versions", 0)["thinned"])
    assert ask(adapted, "verify")["sound"]


def test_what_a_crash_left_goes_once_it_is_old(adapted_template, tmp_path):
    project = copy(adapted_template, tmp_path / "local")
    old, new = (
        blob_file(project.store, project.store.blobs.put(text)) for text in (b"old", b"new")
    )
    (foreign := old.with_name("notes.txt")).write_text("mine")
    for path in project.store.blobs.backend.root.rglob("*"):
        os.utime(path, None if path == new else (0, 0))
    assert ask(project, "gc")["freed_bytes"] == 3
    assert (old.exists(), new.exists(), foreign.exists()) == (False, True, True)
    assert ask(project, "verify")["sound"]


@pytest.mark.parametrize("lost", [1, 4, 7])
def test_a_lost_manifest_costs_no_other_blob_and_does_not_stop_gc(adapted, lost):
    store = adapted.store
    ask(adapted, "pin", 4)
    key, needed = store.versions.get(lost).manifest, store.versions.manifest(lost).blobs()
    store.blobs.delete(key)
    plan = ask(adapted, "gc", "--keep-versions", 0, "--dry-run")
    assert ask(adapted, "gc", "--keep-versions", 0)["freed_bytes"] > 0 < plan["freed_bytes"]
    assert all(map(store.blobs.is_sound, needed)) == (lost not in store.retention.thinned())
