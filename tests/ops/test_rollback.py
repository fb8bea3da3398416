import click
import numpy as np
import pytest
from support import adapt, ask, cli, drop, orbit, predict, refusal, trainer

from cueline.daemon.learn.increment import Learner
from cueline.daemon.learn.workspace import Workspace
from cueline.store.repositories.events import Events

TEST = orbit(0, 100, 200, seed=2)


pytestmark = pytest.mark.every_backend


def models(project, version):
    return {
        domain["centre"]: domain["model"] for domain in ask(project, "show", version)["domains"]
    }


def versions_of(project, domain):
    return [v["version"] for v in ask(project, "history") if v["domain"] == domain]


def queue(project, arrays):
    drop(project, arrays)
    with trainer(project) as increments:
        increments.take_in()


def test_a_rollback_sticks_until_its_samples_are_released(adapted):
    last = ask(adapted, "status")["live"]
    abandoned = sum(v["samples"] for v in ask(adapted, "history")[3:])
    queue(adapted, orbit(100, 110, 50))
    assert ask(adapted, "rollback", 3, "--reason", "dirty lens")["held"] == abandoned + 50
    adapt(adapted)
    status = ask(adapted, "status")
    assert (status["live"], status["live_since"]["reason"]) == (3, "dirty lens")
    assert "@" in status["live_since"]["by"]
    ask(adapted, "held", "release", "--yes")
    adapt(adapted)
    assert ask(adapted, "show", last + 1)["parent"] == 3
    assert ask(adapted, "status")["held"] == []


def test_bare_rollbacks_walk_back_and_never_toggle(adapted):
    last = ask(adapted, "status")["live"]
    assert [ask(adapted, "rollback")["live"] for _ in range(2)] == [last - 1, last - 2]
    ask(adapted, "rollback", 2)
    assert ask(adapted, "rollback")["live"] == 1
    assert "as far back as it goes" in refusal(adapted, "rollback")


def test_going_forward_again_lifts_the_holds(adapted):
    before = ask(adapted, "status")
    ask(adapted, "rollback", 1)
    ask(adapted, "rollback", before["live"])
    assert ask(adapted, "status")["samples"] == before["samples"]


def test_discarded_samples_stay_out_even_if_dropped_again(adapted):
    held = ask(adapted, "rollback", 3)["held"]
    assert ask(adapted, "held", "discard", "--yes") == {"discarded": held}
    adapt(adapted, orbit(0, 100, 1000))
    assert ask(adapted, "status")["live"] == 3


def test_a_rollback_beats_the_increment_in_progress(adapted, monkeypatch):
    count = ask(adapted, "status")["versions"]
    queue(adapted, orbit(106, 115, 100))
    attempt = Learner.attempt
    monkeypatch.setattr(
        Learner, "attempt", lambda *a: (attempt(*a), ask(adapted, "rollback", 2))[0]
    )
    with trainer(adapted) as increments:
        increments.step(0)
    status = ask(adapted, "status")
    assert (status["live"], status["versions"], status["backlog"]) == (2, count, 0)
    assert ask(adapted, "events")[-1]["kind"] == "dropped"


def test_a_one_domain_rollback_leaves_the_others_their_progress(adapted):
    last, (first, *later) = ask(adapted, "status")["live"], versions_of(adapted, 30)
    move = ask(adapted, "rollback", first, "--domain", 30)
    assert (move["live"], move["grown_from_abandoned"]) == (last + 1, [60, 90])
    assert move["domain"] == 30 and "Rollback of domain 30 " in str(ask(adapted, "events"))
    assert models(adapted, last + 1) == models(adapted, last) | {30: models(adapted, first)[30]}
    assert move["held"] == sum(ask(adapted, "show", version)["samples"] for version in later)
    assert {hold["domain"] for hold in ask(adapted, "held", "list")} == {30}
    assert ask(adapted, "show", last + 1)["cue"] != ask(adapted, "show", last)["cue"]
    assert np.mean(predict(adapted, orbit(55, 65, 100), "--cue-only")["domain"] == 60) > 0.7
    assert ask(adapted, "rollback")["live"] == last
    assert ask(adapted, "held", "list") == []


@pytest.mark.parametrize("step", [(Workspace, "refit_cue"), (Events, "add")], ids=["early", "late"])
def test_an_interrupted_one_domain_rollback_changes_nothing(adapted, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    queue(adapted, orbit(100, 110, 50))
    before = ask(adapted, "status")
    monkeypatch.setattr(*step, interrupt)
    refusal(adapted, "rollback", "--domain", 30)
    after = ask(adapted, "status")
    assert all(after[key] == before[key] for key in ("live", "versions", "samples", "held"))


def test_a_one_domain_rollback_keeps_the_increments_made_meanwhile(adapted, monkeypatch):
    first, refit = versions_of(adapted, 30)[0], Workspace.refit_cue

    def with_a_busy_daemon(*arguments):
        monkeypatch.setattr(Workspace, "refit_cue", refit)
        adapt(adapted, orbit(100, 120, 300))
        queue(adapted, orbit(120, 125, 50))
        return refit(*arguments)

    monkeypatch.setattr(Workspace, "refit_cue", with_a_busy_daemon)
    move = ask(adapted, "rollback", first, "--domain", 30)
    expected = models(adapted, move["previous"]) | {30: models(adapted, first)[30]}
    assert 120 in expected and models(adapted, move["live"]) == expected
    assert ask(adapted, "status")["backlog"] == 0


def test_a_version_without_the_domain_points_to_those_with_it(adapted):
    having = ", ".join(map(str, versions_of(adapted, 90)))
    assert having in refusal(adapted, "rollback", 2, "--domain", 90)
    assert "lies in domain 90" in refusal(adapted, "rollback", 2, "--domain", 85)
    assert "no version 99" in refusal(adapted, "rollback", 99)
    assert ask(adapted, "held", "list") == []


def test_promotion_asks_before_domains_go_back(adapted):
    last, target = ask(adapted, "status")["live"], versions_of(adapted, 30)[-1]
    declined = cli(adapted, "promote", target, input="n\n")
    assert "60, 90" in declined.stderr
    assert (declined.exit_code, ask(adapted, "status")["live"]) == (1, last)
    cli(adapted, "promote", target, input="y\n")
    assert set(predict(adapted, TEST)["version"]) == {target}


def test_a_promotion_is_refused_only_if_its_question_was_overtaken(adapted, monkeypatch):
    def promoting(meanwhile):
        live = ask(adapted, "status")["live"]
        monkeypatch.setattr(click, "confirm", lambda *_, **__: adapt(adapted, meanwhile))
        result = cli(adapted, "promote", 2)
        assert ask(adapted, "status")["versions"] > live
        return result

    assert "than you were shown: 120." in promoting(orbit(100, 130, 400)).stderr
    assert promoting(orbit(130, 134, 200)).exit_code == 0
    assert ask(adapted, "status")["live"] == 2


def test_a_damaged_version_never_goes_live(adapted):
    last = ask(adapted, "status")["live"]
    adapted.store.blobs.delete(models(adapted, 1)[0])
    assert "is missing" in refusal(adapted, "rollback", 1)
    assert ask(adapted, "status")["live"] == last


@pytest.mark.parametrize("verb", ["release", "discard"])
def test_deciding_on_every_hold_needs_a_yes(adapted, verb):
    held = ask(adapted, "rollback")["held"]
    for answer in ("", "n\n"):
        result = cli(adapted, "held", verb, input=answer)
        assert result.exit_code == 1 and f"{held:,} samples at context" in result.stderr
        assert ask(adapted, "status")["samples"]["held"] == held
    assert cli(adapted, "held", verb, input="y\n").exit_code == 0
    assert ask(adapted, "held", "list") == []
