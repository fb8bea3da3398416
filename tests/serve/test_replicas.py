"""Several processes on one store in PostgreSQL and S3, with no folder in common."""

import signal
from contextlib import ExitStack

import pytest
from services import configure
from support import (
    accuracy,
    answering,
    ask,
    drain,
    drop,
    grows,
    orbit,
    reopen,
    running,
    save,
    wait_for,
)

from cueline.daemon.ops.service.increment_loop import IncrementLoop
from cueline.daemon.ops.setup.init import init
from cueline.daemon.settings import Settings
from cueline.store.errors import LeaseError


@pytest.fixture
def machines(postgres, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("CUELINE_SCHEDULE__MAX_WAIT", "0")
    folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        configure(folder, Settings(), url=str(postgres), blobs=bucket, lease_seconds=4)
    init(
        folders[0],
        save(tmp_path / "a.npz", orbit(0, 0, 500)),
        options={"stream": {"domain_width": 30}},
    )
    return list(map(reopen, folders))


def test_three_replicas_follow_increments_and_a_rollback(machines):
    with ExitStack() as stack:
        clients = [stack.enter_context(running(machine, "serve"))[1] for machine in machines]
        with machines[0].store.control.lease() as token:
            drop(machines[0], orbit(0, 40, 400))
            drain(IncrementLoop(machines[0], token))
        live = ask(machines[2], "status")["live"]
        wait_for(lambda: [answering(client) for client in clients] == [live] * 3)
        ask(machines[1], "rollback", 2)
        wait_for(lambda: [answering(client) for client in clients] == [2] * 3)
    assert live > 2 and not list(machines[0].folder.parent.glob("*/state/blobs"))


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "freezes"])
def test_one_daemon_trains_and_another_takes_over(machines, fate):
    first, second, operator = machines
    store = operator.store
    ask(operator, "ingest", save(operator.folder / "a.npz", orbit(0, 75, 1000)))
    with running(first, "run") as (leader, old), running(second, "run") as (standby, client):
        grows(operator)
        assert store.control.trainer().pid == leader.pid
        with store.transaction():
            leader.send_signal(fate)
        wait_for(lambda: store.control.get().pid == standby.pid)
        leader.send_signal(signal.SIGCONT)
        wait_for(lambda: not store.ledger.backlog())
        live = store.versions.live().version
        wait_for(lambda: answering(client) == live)
        if fate == signal.SIGSTOP:
            wait_for(lambda: answering(old) == live)
        assert store.control.trainer().pid == standby.pid
    assert f"process {leader.pid}" in store.events.last_of(["takeover"]).message
    assert [version["parent"] for version in ask(operator, "history")] == [None, *range(1, live)]
    assert accuracy(operator, orbit(73, 73, 100, seed=2)) > 0.95
    assert ask(operator, "verify")["sound"]


@pytest.mark.every_backend
def test_a_deposed_trainer_cannot_commit(fresh):
    control = fresh.store.control
    drop(fresh, orbit(5, 30, 300))
    control.lease_seconds = -1
    with control.lease() as stale:
        control.lease_seconds = 60
        with control.lease(), pytest.raises(LeaseError):
            drain(IncrementLoop(fresh, stale))
    assert (fresh.store.versions.count(), fresh.store.ledger.backlog()) == (1, 300)
