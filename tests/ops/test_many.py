"""Several projects in one daemon, with local workers or on Ray."""

import re
import signal
import socket
import threading
from functools import partial

import psutil
import pytest
from live import kill_tree, ray_cluster
from services import moved, postgres_database
from support import (
    accuracy,
    ask,
    cli,
    copy,
    drop,
    orbit,
    outputs,
    refusal,
    reopen,
    request,
    running,
    scraped,
    wait_for,
)

from cueline.daemon.ops.service import jobs, pool
from cueline.daemon.ops.service.jobs import Job
from cueline.daemon.ops.service.ray_tasks import run_on_ray
from cueline.store.records import State


def named(project, name):
    file = project.folder / "config.yaml"
    file.write_text(file.read_text().replace('name: "default"', f'name: "{name}"'))
    return reopen(project.folder)


@pytest.fixture
def trio(fresh_template, tmp_path):
    return [named(copy(fresh_template, tmp_path / name), name) for name in ("a", "b", "c")]


def test_projects_share_a_port_but_not_their_faults_or_tokens(trio, fresh_template, tmp_path):
    a, b, c = trio
    broken = named(copy(fresh_template, tmp_path / "broken"), "broken")
    broken.store.db.engine.dispose()
    broken.store.db.file.write_bytes(b"no database" * 1000)
    (b.folder / "state/token").unlink()
    drop(a, orbit(0, 70, 700)), drop(b, orbit(0, -70, 700)), drop(c, orbit(0, 40, 400))
    folders = [each.folder for each in (*trio, broken)]
    with running(a, "run", *folders, "--workers", 1) as (daemon, client):
        url = client.base_url.join
        for project, domain in zip(trio, (60, 300, 30), strict=True):
            wait_for(lambda p=project, d=domain: d in ask(p, "status")["domains"])
        sample = orbit(-60, -60, 20, seed=4)
        infer = request(sample["x"], sample["context"])
        wait_for(
            lambda: (
                outputs(client.post(url("/v2/models/b/infer"), json=infer))["label"] == sample["y"]
            ).all()
        )
        assert client.get(url("/v2/models")).json() == {"models": ["a", "b", "c"]}
        assert client.get(url("/v2/models/broken/ready")).status_code == 503
        assert "/NAME/predict" in client.post(url("/predict")).text
        row = {"x": [1, 0, 0], "context": 0}
        for owner, status in ((a, 401), (b, 200)):
            token = {"authorization": f"Bearer {owner.token()}"}
            assert client.post(url("/b/ingest"), json=row, headers=token).status_code == status
        assert "All projects" in client.get(url("/c"), follow_redirects=True).text
        assert "/c/predict" in client.get(url("/c/docs")).text
        metrics = scraped(client)
        assert [metrics["cueline_store_up", name] for name in ("a", "broken")] == [1, 0]
        ask(c, "pause")
        order = re.findall(r'may-wrap">(?:<a [^>]+>)?(\w+)', client.get(url("/")).text)
        assert order[:2] == ["broken", "c"] and len(order) == 4
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(30) == 0
    assert accuracy(a, orbit(65, 65, 100, seed=3)) > 0.95


def test_once_works_through_each_project_whichever_fails(trio):
    a, b, c = trio
    drop(a, orbit(0, 0, 30)), drop(c, orbit(0, 0, 40))
    a.store.control.set_paused(True), c.store.control.set_paused(True)
    with b.store.control.lease():
        assert "b: Another cueline" in refusal(a, "run", "--once", *(p.folder for p in trio))
    assert [each.store.ledger.backlog() for each in trio] == [30, 0, 40]


def test_projects_that_cannot_share_a_daemon_are_refused(trio, fresh):
    a, b, _ = trio
    assert "is taken by" in refusal(a, "serve", a.folder, b.folder, a.folder)
    assert "There is no" in refusal(a, "serve", a.folder, a.folder / "typo")
    assert "PostgreSQL and S3" in cli(fresh, "run", "--ray", "127.0.0.1:1").stderr


def test_jobs_start_in_the_order_of_asking_and_a_waiting_one_can_be_cancelled(monkeypatch):
    started, finish, cancelled = [], threading.Event(), threading.Event()
    monkeypatch.setattr(
        pool.Worker, "run", lambda _, job, __: started.append(job.lease) or finish.wait(30)
    )
    workers, threads = pool.Pool(1, None), []

    def ask_for(name):
        try:
            workers.run(
                Job(name, None, name, "take_turn"), cancelled if name == "c" else threading.Event()
            )
        except pool.StoppedError:
            finish.set()

    for count, name in enumerate("abcde", 1):
        threads.append(threading.Thread(target=ask_for, args=(name,)))
        threads[-1].start()
        wait_for(lambda n=count: len(started) + len(workers._waiting) == n)
    cancelled.set()
    for thread in threads:
        thread.join()
    assert started == list("abde")


def test_a_process_keeps_few_projects_loaded_and_retires_in_time(trio, monkeypatch):
    monkeypatch.setattr(jobs, "_loops", {})
    monkeypatch.setattr(jobs, "_MAX_BUILDS", 3)
    retires = []
    for project in trio:
        drop(project, orbit(0, 0, 100, seed=1))
        with project.store.control.lease() as lease:
            job = partial(Job, project.folder, project.settings, lease)
            jobs.run_job(job("take_in"))
            retires.append(jobs.run_job(job("take_turn", (0, 0))).retire)
    assert retires == [False, False, True]
    assert [loop.is_loaded for loop in jobs._loops.values()] == [False, True, True]


def test_a_cluster_that_is_down_is_reported_at_once(fresh, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        job = Job(fresh.folder, fresh.settings, "lease", "take_turn")
        outcome = run_on_ray(f"127.0.0.1:{closed.getsockname()[1]}", job)
    assert "Connection refused" in outcome.failure


def test_on_ray_four_projects_adapt_while_a_node_is_killed(
    fresh_template, bucket, tmp_path, request
):
    projects = []
    for name in "abcd":
        database = postgres_database()
        url = database.__enter__().render_as_string(False)
        request.addfinalizer(lambda database=database: database.__exit__(None, None, None))
        seed = copy(fresh_template, tmp_path / f"seed-{name}")
        projects.append(
            named(moved(seed, tmp_path / name, url=url, blobs=f"{bucket}/{name}"), name)
        )
        drop(projects[-1], orbit(0, 30, 170))
    with ray_cluster() as (address, environment, node):
        options = [*(each.folder for each in projects), "--ray", address, "--workers", 2]
        environment |= {"CUELINE_SCHEDULE__MAX_WAIT": "0"}
        with running(projects[0], "run", *options, **environment) as (daemon, client):

            def trains(process):
                children = psutil.Process(process.pid).children(recursive=True)
                maps = (child.as_dict(["memory_maps"])["memory_maps"] or () for child in children)
                return any("tensorflow" in each.path for found in maps for each in found)

            wait_for(lambda: trains(node))
            kill_tree(node)
            for each in projects:
                wait_for(
                    lambda p=each: p.store.ledger.streamed() and not p.store.ledger.backlog(), 300
                )
            assert not trains(daemon) and client.get("ready").is_success
    for each in projects:
        assert ask(each, "verify")["sound"]
        assert each.store.ledger.count(State.HELD) == 0 and each.store.ledger.streamed() == 170
        assert 30 in ask(each, "status")["domains"]
        assert accuracy(each, orbit(30, 30, 100, seed=3)) > 0.95
