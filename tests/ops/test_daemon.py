"""The daemon as a process."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import (
    COMMAND,
    accuracy,
    ask,
    drop,
    orbit,
    outputs,
    request,
    running,
    wait_for,
    worker_of,
)

ONE = request(orbit(30, 30, 1)["x"], [30])


def run(project, *arguments, **environment):
    options = {"cwd": project.folder, "env": os.environ | environment, "timeout": 300}
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)


def settled(project, total):
    samples = ask(project, "status")["samples"]
    return samples["learnt"] + samples["steady"] + samples["held"] == total


def test_every_change_of_version_reaches_steady_requests(adapted):
    last, answers, stop = ask(adapted, "status")["live"], [], threading.Event()
    early = next(v["version"] for v in ask(adapted, "history") if v["domain"] == 30)

    def hammer(client):
        for _ in range(50_000):
            response = client.post("infer", json=ONE)
            answers.append((response.status_code, int(response.json()["model_version"])))
            if stop.wait(0.005):
                return

    def served(version):
        wait_for(lambda: answers and answers[-1][1] == version)

    with (
        running(adapted, "run", CUELINE_SCHEDULE__MAX_WAIT="0") as (_, client),
        ThreadPoolExecutor() as pool,
    ):
        requests = pool.submit(hammer, client)
        try:
            served(last)
            served(ask(adapted, "rollback", last - 1)["live"])
            served(ask(adapted, "promote", last)["live"])
            restored = ask(adapted, "rollback", early, "--domain", 30)["live"]
            served(restored)
            drop(adapted, orbit(106, 115, 100))
            served(restored + 1)
        finally:
            stop.set()
        requests.result()
    assert {status for status, _ in answers} == {200}
    assert ask(adapted, "show", restored + 1)["parent"] == restored


def test_a_second_trainer_is_refused_and_sigterm_stops_the_first_cleanly(fresh):
    with running(fresh, "run") as (process, _):
        second = run(fresh, "run", "--once")
        assert (second.returncode, f"process {process.pid}" in second.stderr) == (1, True)
        assert ask(fresh, "status")["next_run"]
        drop(fresh, orbit(0, 100, 1000))
        wait_for(lambda: fresh.store.versions.count() > 1)
        worker = worker_of(process)
        process.terminate()
        assert process.wait(30) == 0
    assert not worker.is_running()
    assert ask(fresh, "status")["daemon"] is None
    assert "failed" not in {event["kind"] for event in ask(fresh, "events")}


def test_after_kill_9_of_worker_or_daemon_the_work_carries_on(fresh):
    versions = fresh.store.versions
    drop(fresh, orbit(0, 120, 1800))
    with running(fresh, "run") as (process, client):
        wait_for(lambda: versions.count() > 1)
        worker_of(process).kill()
        wait_for(lambda: fresh.store.events.last_of(["failed"]))
        outputs(client.post("infer", json=ONE))
        before = versions.count()
        wait_for(lambda: versions.count() > before)
        worker = worker_of(process)
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
        assert ask(fresh, "status")["backlog"] > 0
        assert run(fresh, "run", "--once").returncode == 0
    assert settled(fresh, 1800)
    assert accuracy(fresh, orbit(115, 115, 100)) > 0.97


def test_an_increment_past_its_time_limit_is_given_up(fresh):
    drop(fresh, orbit(0, 30, 300))
    done = run(fresh, "run", "--once", CUELINE_SCHEDULE__TIME_LIMIT="0.01")
    assert (done.returncode, "time_limit" in done.stderr) == (1, True)
    status = ask(fresh, "status")
    assert (status["inbox"], status["last_outcome"]["kind"]) == (1, "failed")


def test_a_cron_run_missed_while_down_is_made_up(fresh):
    with fresh.store.control.lease() as token:
        fresh.store.control.renew(token, next_run=1.0)
    drop(fresh, orbit(0, 1, 5))
    with running(fresh, "run", CUELINE_SCHEDULE__CRON="0 0 29 2 *"):
        assert wait_for(fresh.store.ledger.backlog) == 5


def test_the_demo_adapts_to_turned_digits(tmp_path):
    done = subprocess.run(
        [*COMMAND, "demo", "--exit", "--json"], cwd=tmp_path, capture_output=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    at_90 = json.loads(done.stdout)["context"]["domains"][-1]
    assert at_90["frozen"] < 0.3
    assert at_90["accuracy"] >= 0.85


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs cores to share")
def test_training_leaves_a_core_free_only_while_requests_come(fresh):
    def cores():
        return len(worker_of(process).cpu_affinity())

    every = len(os.sched_getaffinity(0))
    with running(fresh, "run") as (process, client):
        wait_for(lambda: worker_of(process))
        wait_for(lambda: client.post("infer", json=ONE) and cores() == max(every - 1, 1))
        wait_for(lambda: cores() == every)
