import numpy as np
import pytest
from support import accuracy, adapt, ask, drain, drop, join, orbit, predict, refusal, save, trainer

from cueline.daemon.learn.finetune import FineTuner


def teach(project, arrays):
    return ask(project, "teach", save(project.folder / "labelled.npz", arrays))


def swapped(start, stop, count, seed=0):
    """Classes that have traded places, which no label-free method can see."""
    return orbit(start + 120, stop + 120, count, seed) | {
        "context": np.linspace(start, stop, count)
    }


def elms(context, count, seed=0):
    x = np.random.default_rng(seed).normal(0, 0.1, (count, 3)).astype(np.float32)
    return {"x": x, "y": np.full(count, "elm"), "context": np.full(count, context)}


def test_teaching_a_few_labels_crosses_a_jump(fresh):
    adapt(fresh, orbit(170, 190, 300))
    assert ask(fresh, "held", "list")
    source = ask(fresh, "show", 1)["domains"][0]
    report = teach(fresh, orbit(175, 185, 30, seed=1))
    assert report == {
        "probes": [],
        "version": 2,
        "samples": 30,
        "domains": [180],
        "new_classes": [],
        "retried": 300,
    }
    assert ask(fresh, "show", 2)["domains"][0] == source
    adapt(fresh, orbit(190, 250, 600))
    assert accuracy(fresh, orbit(245, 245, 200, seed=2)) > 0.95
    assert ask(fresh, "held", "list") == []


def test_new_labels_override_the_source_in_later_increments_too(fresh):
    (probes,) = teach(fresh, swapped(0, 0, 60))["probes"]
    assert probes["before"] > 0.95 and probes["after"] < 0.05
    assert accuracy(fresh, swapped(0, 0, 200, seed=2)) > 0.95
    adapt(fresh, swapped(0, 40, 400))
    assert accuracy(fresh, join(swapped(5, 5, 100, 2), swapped(40, 40, 100, 2))) > 0.95


def test_labels_for_one_class_do_not_erase_the_others(adapted):
    labelled = orbit(90, 90, 60)
    teach(adapted, {name: values[labelled["y"] == "ash"] for name, values in labelled.items()})
    assert accuracy(adapted, orbit(90, 90, 200, seed=2)) > 0.95


def test_a_class_can_be_added_under_a_running_trainer_and_taken_back(fresh):
    others = orbit(25, 25, 100, seed=2)
    with trainer(fresh) as increments:
        drop(fresh, orbit(0, 30, 300))
        drain(increments)
        before = predict(fresh, others)
        assert teach(fresh, elms(0, 30))["new_classes"] == ["elm"]
        assert accuracy(fresh, join(elms(0, 50, 1), orbit(5, 5, 150, 2))) > 0.95
        after = predict(fresh, others)["probabilities"]
        assert np.allclose(after, np.pad(before["probabilities"], ((0, 0), (0, 1))), atol=1e-5)
        assert "other classes" in refusal(fresh, "rollback", 1, "--domain", 0)
        drop(fresh, orbit(30, 60, 300))
        drain(increments)
        assert accuracy(fresh, orbit(58, 58, 100, 2)) > 0.95
        teach(fresh, elms(60, 30))
        assert accuracy(fresh, join(elms(60, 50, 1), orbit(58, 58, 150, 2))) > 0.95
        ask(fresh, "rollback", before["version"][0])
        ask(fresh, "held", "release", "--yes")
        drain(increments)
    assert predict(fresh, others)["probabilities"].shape == (100, 3)


def test_another_letter_case_is_no_new_class(fresh):
    labelled = orbit(0, 0, 30)
    assert teach(fresh, labelled | {"y": np.char.upper(labelled["y"])})["new_classes"] == []


def test_one_of_several_taught_domains_can_be_rolled_back(adapted):
    test = orbit(60, 60, 100, seed=2)
    assert teach(adapted, join(swapped(30, 30, 40), swapped(60, 60, 40)))["domains"] == [30, 60]
    assert accuracy(adapted, test) < 0.1
    ask(adapted, "rollback", "--domain", 60)
    assert accuracy(adapted, join(test, swapped(30, 30, 100, 2))) > 0.95


def test_labels_without_a_context_are_refused(adapted):
    labelled = {name: values for name, values in orbit(0, 0, 9).items() if name != "context"}
    assert "no context" in refusal(adapted, "teach", save(adapted.folder / "a.npz", labelled))


@pytest.mark.parametrize("rolls_back", [False, True])
def test_a_concurrent_increment_or_rollback_is_kept(adapted, monkeypatch, rolls_back):
    def slow(self, *arguments, original=FineTuner.teach):
        ask(adapted, "rollback") if rolls_back else adapt(adapted, orbit(100, 130, 300))
        return original(self, *arguments)

    monkeypatch.setattr(FineTuner, "teach", slow)
    labelled = save(adapted.folder / "labelled.npz", swapped(0, 0, 60))
    if rolls_back:
        assert "A rollback" in refusal(adapted, "teach", labelled)
    else:
        ask(adapted, "teach", labelled)
        assert accuracy(adapted, join(swapped(0, 0, 100, 2), orbit(128, 128, 100, 2))) > 0.95
        assert 120 in ask(adapted, "status")["domains"]
