"""Every decision records its readings beside the limits."""

import pytest
from support import adapt, ask, cli, orbit


def kinds_with_readings(project):
    return [(e["kind"], e["readings"]) for e in ask(project, "events") if e["readings"]]


@pytest.mark.every_backend
def test_a_hold_shows_the_reading_that_was_over_its_limit(fresh):
    adapt(fresh, orbit(60, 61, 100))
    (hold,), ((kind, readings),) = ask(fresh, "held", "list"), kinds_with_readings(fresh)
    assert (kind, readings) == ("held", hold["readings"])
    ood = readings["strangeness"]
    assert ood["value"] > ood["limit"] == pytest.approx(0.6 * 0.3)
    for command in (["held", "list"], ["events"]):
        assert f"strangeness {ood['value']:.3g} (limit 0.18)" in cli(fresh, *command).stdout


def test_each_skipped_window_and_each_version_has_an_event_with_its_readings(fresh):
    adapt(fresh, *(orbit(0, 0, 100, seed) for seed in (3, 4)), orbit(10, 14, 100))
    found = kinds_with_readings(fresh)
    assert [kind for kind, _ in found] == ["steady", "skipped", "increment"]
    over = [readings["drift"]["value"] > readings["drift"]["limit"] for _, readings in found]
    assert over == [False, False, True]
    assert found[-1][1]["agreement"]["limit"] == 0.7
