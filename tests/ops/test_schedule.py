"""Looks keep coming, whatever the clock and the time zone do."""

import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from apscheduler.schedulers import base
from support import ask, drop, orbit, reopen, running, wait_for

from cueline.daemon.ops.service import scheduler
from cueline.daemon.ops.service.pool import Training, pools
from cueline.daemon.settings import ScheduleSettings


@pytest.fixture
def zone(monkeypatch):
    def use(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield use
    monkeypatch.undo()
    time.tzset()


def looks(line, start, count):
    trigger, times = scheduler.Looks(ScheduleSettings(cron=line)), [start]
    for _ in range(count):
        times.append(trigger.get_next_fire_time(None, times[-1]))
    return times[1:]


@pytest.mark.parametrize(
    ("line", "dates"),
    [
        ("0 2 * * 0", ["01-07", "01-14"]),
        ("0 2 * * 7", ["01-07", "01-14"]),
        ("0 2 * * 6-7", ["01-06", "01-07"]),
        ("0 2 * * Fri-Sun", ["01-05", "01-06", "01-07", "01-12"]),
        ("0 2 9 * 3", ["01-03", "01-09"]),
        ("0 2 1 jan-dec/3 *", ["04-01", "07-01", "10-01"]),
        ("0 2 29 2 *", ["02-29"]),
    ],
)
def test_a_crontab_line_means_what_it_does_to_cron(zone, line, dates):
    zone("UTC")
    found = looks(line, datetime(2024, 1, 1, 12, tzinfo=UTC), len(dates))
    assert [f"{moment:%m-%d}" for moment in found] == dates


@pytest.mark.parametrize("name", ["Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_when_the_clocks_go_back_no_look_is_repeated_or_skipped(zone, name):
    zone(name)
    evening = datetime(2024, 10, 26, 22, tzinfo=UTC)
    steps = {later - earlier for earlier, later in pairwise(looks("*/30 * * * *", evening, 12))}
    assert steps == {timedelta(minutes=30)}
    assert [f"{at:%d %H:%M}" for at in looks("30 2 * * *", evening, 2)] == ["27 00:30", "28 01:30"]


def test_a_zone_without_a_name_stops_nothing(fresh, zone):
    drop(fresh, orbit(0, 1, 5))
    with running(fresh, "run", TZ="JST-9"):
        assert wait_for(fresh.store.ledger.backlog) == 5
    zone("JST-9")
    assert looks("0 9 * * *", datetime(2024, 1, 1, 12, tzinfo=UTC), 1)[0].hour == 0
    assert ask(fresh, "history", "--since", "2020-01-31 18:30")


def test_looks_go_on_after_the_clock_is_set_back(fresh, monkeypatch):
    class HourBehind(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(hours=1)

    calls = []
    monkeypatch.setenv("CUELINE_SCHEDULE__EVERY", "0.05")
    monkeypatch.setenv("CUELINE_STORE__LEASE_SECONDS", "3")
    monkeypatch.setattr(scheduler.Schedule, "_look", lambda _: calls.append(None))
    with (
        pools(1, Training()) as workers,
        scheduler.Schedule.holding(reopen(fresh.folder), workers) as trainer,
    ):
        trainer.repeat("nowhere", on_deposed=lambda: None)
        wait_for(lambda: calls)
        for module in (base, scheduler):
            monkeypatch.setattr(module, "datetime", HourBehind)
        calls.clear()
        wait_for(lambda: len(calls) > 5, 30)
