"""What the daemon does with labels."""

import numpy as np
import pytest
from labelling import asked, estimate, label_asked, width
from support import accuracy, adapt, ask, join, orbit, predict, save, scenes


def at(samples, context):
    return samples | {"context": np.full(len(samples["x"]), float(context))}


def test_labels_that_agree_train_nothing_and_narrow_the_estimate(adapted):
    before, live = estimate(adapted, 90), ask(adapted, "status")["live"]
    assert label_asked(adapted, orbit(0, 100, 1000), 40)["new"] == 40
    adapt(adapted)
    after = estimate(adapted, 90)
    assert ask(adapted, "status")["live"] == live and after["live_labels"] == 40
    assert width(after["live"]) < width(before["live"])
    assert "The model stays as it is" in ask(adapted, "events")[-1]["message"]


@pytest.mark.every_backend
def test_a_few_labels_cross_a_jump_and_do_not_score_the_model_that_they_trained(fresh):
    adapt(fresh, stream := at(orbit(60, 60, 400), 30))
    assert ask(fresh, "held", "list")
    label_asked(fresh, stream, 20)
    adapt(fresh)
    assert accuracy(fresh, at(orbit(60, 60, 300, seed=2), 30)) > 0.97
    assert accuracy(fresh, orbit(0, 0, 300, seed=2)) > 0.97
    found = estimate(fresh, 30)
    assert (found["labels"], found["live_labels"], found["verdict"]) == (20, 0, "well")
    assert ask(fresh, "held", "list") == [] and ask(fresh, "history")[-1]["method"] == "labels"
    assert ask(fresh, "verify")["sound"]


def test_late_ground_truth_undoes_classes_that_swapped_unseen(fresh):
    adapt(fresh, stream := at(orbit(120, 120, 400), 30))
    assert estimate(fresh, 30)["verdict"] == "well"
    late = save(fresh.folder / "late.npz", {name: each[::10] for name, each in stream.items()})
    assert ask(fresh, "label", late) == {"labels": 40, "new": 40, "unseen": 0, "new_classes": []}
    assert estimate(fresh, 30)["live"]["high"] < 0.15
    adapt(fresh)
    assert accuracy(fresh, at(orbit(120, 120, 300, seed=2), 30)) > 0.97
    assert ask(fresh, "label", late)["new"] == 0


def test_a_domain_that_is_worse_than_version_1_goes_back_by_itself(adapted):
    others = predict(adapted, test := orbit(30, 60, 200, seed=2))["probabilities"]
    ask(adapted, "label", save(adapted.folder / "late.npz", at(orbit(0, 0, 30), 90)))
    adapt(adapted)
    (event,) = [event for event in ask(adapted, "events") if event["kind"] == "rollback"]
    assert "of domain 90" in event["message"] and "version 1 100.0 %" in event["message"]
    assert accuracy(adapted, at(orbit(0, 0, 200, seed=2), 90)) > 0.97
    assert np.array_equal(predict(adapted, test)["probabilities"].argmax(1), others.argmax(1))


def test_a_new_class_reaches_every_domain_once_it_has_three_labels(adapted):
    def oaks(count, context, seed):
        x = np.random.default_rng(seed).normal([0, 0, 1], 0.1, (count, 3)).astype(np.float32)
        return at({"x": x, "y": np.full(count, "oak")}, context)

    receipt = ask(adapted, "label", save(adapted.folder / "one.npz", oaks(1, 90, 0)))
    adapt(adapted)
    assert receipt["new_classes"] == ["oak"] and "oak" not in ask(adapted, "show", 1)["classes"]
    assert ask(adapted, "history")[-1]["method"] != "labels"
    more = join(oaks(7, 90, 1) | {"y": np.full(7, "Oak")}, orbit(90, 90, 9))
    ask(adapted, "label", save(adapted.folder / "more.npz", more))
    adapt(adapted)
    for domain in (0, 30, 60, 90):
        assert accuracy(adapted, oaks(50, domain, 2)) > 0.9
        assert accuracy(adapted, orbit(domain, domain, 100, seed=2)) > 0.95


def test_masks_go_by_file(scenery):
    ask(scenery, "pause")
    adapt(scenery, stream := scenes(9, 9, 40))
    found = asked(scenery, 20)
    masks = {x.tobytes(): y for x, y in zip(stream["x"], stream["y"], strict=True)}
    answers = {"id": found["id"], "y": [masks[x.tobytes()] for x in found["x"]]}
    ask(scenery, "label", save(scenery.folder / "masks.npz", answers))
    ask(scenery, "resume")
    before = accuracy(scenery, test := scenes(9, 9, 20, seed=2))
    adapt(scenery)
    assert "labels" in [version["method"] for version in ask(scenery, "history")]
    assert accuracy(scenery, test) > max(before + 0.05, 0.9)
