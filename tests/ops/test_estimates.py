"""Estimates of accuracy without labels, and what is said of them."""

import numpy as np
import pytest
from labelling import estimate, holds_truth, label_asked, width
from support import accuracy, adapt, ask, cli, drop, orbit, running, save, scenes, scraped


def falls(project):
    return [event["message"] for event in ask(project, "events") if event["kind"] == "accuracy"]


@pytest.mark.every_backend
def test_each_reached_domain_has_ranges_that_hold_the_truth(adapted):
    status = ask(adapted, "status")
    assert [each["domain"] for each in status["estimates"]] == [0, 30, 60, 90]
    assert status["current_domain"] == 90
    for domain, (low, high) in {30: (15, 45), 60: (45, 75), 90: (75, 100)}.items():
        found, test = estimate(adapted, domain), orbit(low, high, 600, seed=3)
        assert holds_truth(found["live"], accuracy(adapted, test))
        assert holds_truth(found["frozen"], accuracy(adapted, test, "--version", 1))
        assert (found["labels"], found["verdict"], found["CF"]) == (0, "well", 0)
    assert found["DA"] > 0.9 and width(found["live"]) < 0.2 and not falls(adapted)


def test_they_are_shown_and_marked_everywhere(adapted):
    assert "Accuracy now  estimated" in cli(adapted, "status").stdout
    for command in ("history", "metrics"):
        text = cli(adapted, command).stdout
        assert "DA~" in text and "cannot see classes that have swapped" in text
    now = estimate(adapted, 90)
    assert ask(adapted, "history")[-1]["estimate"]["live"] == now["live"]
    with running(adapted, "serve") as (_, client):
        gauges = scraped(client)
    assert gauges["cueline_estimated_accuracy_now", "low", "live"] == now["live"]["low"]
    assert gauges["cueline_estimated_accuracy", "value", "90", "frozen"] == now["frozen"]["value"]


def test_a_harmful_rollback_is_not_shown_as_well(adapted):
    live = ask(adapted, "status")["live"]
    ask(adapted, "rollback", 1)
    adapt(adapted)
    found = estimate(adapted, 90)
    assert found["verdict"] != "well"
    assert not found["live"] or holds_truth(found["live"], 0.0)
    ask(adapted, "rollback", live)
    assert estimate(adapted, 90)["verdict"] == "well"


def test_the_estimate_of_one_model_never_stands_for_another(adapted):
    ask(adapted, "rollback", 1)
    assert estimate(adapted, 90)["live"] == estimate(adapted, 90)["frozen"]
    assert estimate(adapted, 90)["verdict"] == "fallen"
    ask(adapted, "rollback", 3)
    assert estimate(adapted, 90)["live"] is None


def test_a_jump_is_announced_once_and_labels_narrow_its_estimate(fresh):
    adapt(fresh, first := orbit(60, 60, 300) | {"context": np.full(300, 5.0)})
    before = estimate(fresh, 0)
    assert before["verdict"] == "fallen" and len(falls(fresh)) == 1
    adapt(fresh, more := orbit(60, 60, 200) | {"context": np.full(200, 6.0)})
    assert len(falls(fresh)) == 1
    stream = {name: np.concatenate([first[name], more[name]]) for name in first}
    label_asked(fresh, stream, 40)
    after = estimate(fresh, 0)
    assert after["labels"] == after["live_labels"] == 40
    assert width(after["live"]) < width(before["live"])
    assert holds_truth(after["live"], accuracy(fresh, stream))


def test_a_fall_on_the_probes_is_announced(adapted):
    swapped = orbit(180, 180, 200) | {"context": np.full(200, 60)}
    ask(adapted, "probe", save(adapted.folder / "swapped.npz", swapped))
    assert "Domain 60 scores" in falls(adapted)[0]


def test_a_paused_daemon_still_estimates(fresh):
    ask(fresh, "pause")
    adapt(fresh, orbit(0, 10, 200))
    assert estimate(fresh, 0)["verdict"] == "well"


def test_what_is_not_known_is_said_to_be_so(fresh, scenery):
    assert "no samples have come yet" in cli(fresh, "status").stdout
    ask(fresh, "ingest", drop(fresh, orbit(30, 30, 5)))
    assert estimate(fresh, 30)["live"] is None
    adapt(scenery, scenes(0, 1, 20))
    assert (estimate(scenery, 0)["live"], estimate(scenery, 0)["verdict"]) == (None, "unknown")
