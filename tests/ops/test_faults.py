"""Things that go wrong under a running daemon."""

import signal
from contextlib import closing

import crashes
import psutil
import pytest
import sqlalchemy as sa
from services import Cable, moved
from support import (
    adapt,
    answering,
    ask,
    blob_file,
    drop,
    grows,
    orbit,
    refusal,
    reopen,
    request,
    running,
    save,
    wait_for,
    worker_of,
)

from cueline.store.tables import chunks


def ingest(project, client, samples):
    headers = {"Authorization": f"Bearer {project.token()}"}
    message = request(samples["x"], samples["context"])
    return client.post(client.base_url.join("/ingest"), json=message, headers=headers)


def test_kill_9_at_random_moments_loses_nothing(tmp_path):
    assert "all whole" in crashes.crash(tmp_path, rounds=6, seed=0)


def test_a_hung_increment_is_given_up_and_the_next_succeeds(fresh):
    drop(fresh, orbit(0, 200, 3000))
    with running(fresh, "run", CUELINE_SCHEDULE__TIME_LIMIT="25") as (process, client):
        grows(fresh)
        with fresh.store.transaction():  # Stopped with the write lock, it would block the test.
            worker_of(process).send_signal(signal.SIGSTOP)
        assert "time_limit" in wait_for(lambda: fresh.store.events.last_of(["failed"])).message
        assert answering(client) == fresh.store.versions.live().version
        grows(fresh)
    assert ask(fresh, "verify")["sound"]


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs prlimit")
def test_writes_that_fail_as_on_a_full_disk_lose_nothing(fresh):
    def limit(size):
        for each in (psutil.Process(process.pid), worker_of(process)):
            each.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    with running(fresh, "run") as (process, client):
        wait_for(lambda: worker_of(process))
        limit(100)
        file = drop(fresh, orbit(0, 30, 300))
        assert ingest(fresh, client, orbit(30, 40, 100)).status_code >= 500
        assert answering(client) == 1
        assert file.exists() and fresh.store.ledger.streamed() == 0
        limit(psutil.RLIM_INFINITY)
        assert ingest(fresh, client, orbit(30, 40, 100)).json()["new"] == 100
        grows(fresh)
    assert fresh.store.ledger.streamed() == 400 and ask(fresh, "verify")["sound"]


def test_low_disk_pauses_adaptation_first_and_intake_later(fresh, monkeypatch):
    free = fresh.store.free_bytes() / 2**20
    monkeypatch.setenv("CUELINE_RETENTION__MIN_FREE_MIB", str(1.4 * free))
    adapt(reopen(fresh.folder), orbit(0, 30, 300))
    status = ask(fresh, "status")
    assert (status["versions"], status["backlog"], status["storage"]["low_disk"]) == (1, 300, True)
    assert ask(fresh, "events")[-1]["kind"] == "low_disk"
    monkeypatch.setenv("CUELINE_RETENTION__MIN_FREE_MIB", str(9 * free))
    adapt(reopen(fresh.folder), orbit(30, 40, 100))
    assert ask(fresh, "status")["inbox"] == 1
    assert "nearly full" in refusal(fresh, "ingest", fresh.inbox)
    monkeypatch.undo()
    adapt(fresh)
    assert ask(fresh, "status")["backlog"] == 0 and fresh.store.ledger.streamed() == 400


def test_damaged_samples_are_held_and_the_rest_are_learnt(fresh):
    for part in (orbit(0, 5, 50), orbit(0, 30, 300)):
        ask(fresh, "ingest", save(fresh.folder / "a.npz", part))
    blob_file(fresh.store, fresh.store.db.rows(sa.select(chunks.c.blob))[-2].blob).write_bytes(b"")
    adapt(fresh)
    status = ask(fresh, "status")
    assert [(hold["kind"], hold["samples"]) for hold in status["held"]] == [("damaged", 50)]
    assert status["backlog"] == 0 and status["live"] > 1


@pytest.mark.parametrize("part", ["model", "manifest"])
def test_a_server_starts_on_the_last_good_version_and_a_rollback_still_works(adapted, part):
    store, live = adapted.store, adapted.store.versions.live().version
    key = (
        store.versions.manifest(live).domains[90].model
        if part == "model"
        else store.versions.get(live).manifest
    )
    blob_file(store, key).write_bytes(b"rot")
    with running(adapted, "serve") as (_, client):
        assert answering(client) == live - 1
        assert key in wait_for(lambda: store.events.last_of(["damaged"])).message
    assert ask(adapted, "status")["last_outcome"]["kind"] == "damaged"
    assert ask(adapted, "rollback")["live"] == live - 1


def test_the_database_goes_away_and_comes_back(fresh, postgres, tmp_path):
    project, cable = moved(fresh, tmp_path / "remote", url=str(postgres)), Cable(postgres)
    drop(project, orbit(0, 100, 1500))
    settings = {"CUELINE_STORE__URL": str(cable.url), "CUELINE_STORE__LEASE_SECONDS": "3"}
    settings["CUELINE_SCHEDULE__MAX_WAIT"] = "0"
    with closing(cable), running(project, "run", **settings) as (_, client):
        grows(project)
        cable.pull()
        assert ingest(project, client, orbit(100, 110, 100)).status_code == 503
        assert "cueline_store_up 0" in client.get(client.base_url.join("/metrics")).text
        wait_for(lambda: project.store.control.trainer() is None)
        assert answering(client) > 0
        cable.plugged = True
        assert ingest(project, client, orbit(100, 110, 100)).json()["new"] == 100
        wait_for(lambda: not project.store.ledger.backlog())
        wait_for(lambda: answering(client) == project.store.versions.live().version)
    assert "is back after" in project.store.events.last_of(["outage"]).message
    assert project.store.ledger.streamed() == 1600 and ask(project, "verify")["sound"]
