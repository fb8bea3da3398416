"""cueline beside its peers, in turn, on the same model and inputs. It needs wrk.

uv run scripts/speed.py --data DATA --peers PEERS

PEERS gets an environment each for MLServer and MLflow, if it has none.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import click
import numpy as np
import psutil
import scenarios
from stores import lengthen
from timing import Client, cueline, load, mebibytes, run, seconds, serving

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.cpu import plan_threads
from cueline.daemon.ops.versions.rollback import rollback
from cueline.daemon.threads import usable_cores

PEERS = Path(__file__).absolute().parent / "peers"
REQUIREMENTS = {
    "mlserver": ["mlserver", "tensorflow==2.20.*", "uvloop==0.21.0"],
    "mlflow": ["mlflow"],
}
BATCHINGS = ({}, *({"max_batch_size": n, "max_batch_time": 0.002} for n in (4, 8)))
ROUNDS, ROUND_SECONDS = 7, 2


def in_turn(*actions: Callable[[], float]) -> np.ndarray:
    """A row of figures for each. A shared machine's speed drifts, so the turns are short."""
    return np.array([[action() for action in actions] for _ in range(ROUNDS)]).T


def report(
    what: str, peer: Sequence[float], ours: Sequence[float], unit: str, more_is_better: bool = False
) -> None:
    ratios = np.divide(ours, peer) if more_is_better else np.divide(peer, ours)
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" * (len(ratios) > 1)
    click.echo(
        f"{what}: peer {median(peer):.5g} {unit}, cueline {median(ours):.5g} {unit}, "
        f"{median(ratios):.2f}×{spread}"
    )


def program(peers: Path, name: str) -> Path:
    if not (path := peers / name / "bin" / name).exists():
        run(peers, "uv", "venv", "--python", sys.executable, name)
        install = ["uv", "pip", "install", "--compile-bytecode"]  # Or the peer starts slowly.
        run(peers, *install, "--python", peers / name, *REQUIREMENTS[name])
    return path


def training(data: Path, folder: Path, _peers: Path) -> None:
    """Whole processes on both sides, after the source model is made."""
    scenario = scenarios.kumar(data, np.random.default_rng(0))
    (stream,), (test,) = scenario.files, scenario.tests.values()
    for name, arrays in {"source": scenario.source, "stream": stream, "test": test}.items():
        np.savez(folder / name, **arrays)
    kumar = [folder, sys.executable, PEERS / "kumar.py"]
    run(*kumar, "source", ".")
    cueline(folder, "init", ".", "--source", "source.npz", "--domain-width", 10)
    shutil.copytree(folder, again := folder / "again", ignore=shutil.ignore_patterns("again"))
    shutil.copy(folder / "stream.npz", folder / "inbox")
    peer = seconds(lambda: run(*kumar, "stream", "."))
    report("kumar stream", [peer], [seconds(lambda: cueline(folder, "run", "--once"))], "s")
    ours = 100 * json.loads(cueline(folder, "evaluate", "test.npz", "--json"))["score"]
    click.echo(f"  accuracy: peer {float(run(*kumar, 'test', '.')):.1f}, cueline {ours:.1f}")
    np.savez(again / "inbox" / "some", **scenarios.take(stream, slice(20_000)))
    overhead(Project.open(again / "config.yaml"))


def overhead(project: Project) -> None:
    """An increment, less training and labelling, against saving and loading the same network."""
    plan_threads(usable_cores())  # As in the worker.
    import keras

    from cueline.daemon.learn.methods import coss
    from cueline.daemon.learn.networks import parts
    from cueline.daemon.learn.training import domain_model, loop
    from cueline.daemon.ops.service.increment_loop import IncrementLoop

    networks = parts.Networks.load(project.store.blobs, project.store.versions.manifest(1))
    model, file = (
        parts.chain(networks.trunk, networks.encoder, networks.head),
        project.folder / "m.keras",
    )

    def round_trip() -> None:
        model.save(file)
        keras.saving.load_model(file).predict(np.zeros((1, 28, 28, 1)), verbose=0)

    calls: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def clocked(owner: object, name: str) -> object:
        original = getattr(owner, name)

        def timed(*arguments: object, **options: object) -> object:
            began, result = time.perf_counter(), original(*arguments, **options)
            calls[name].append((began, time.perf_counter()))
            return result

        return patch.object(owner, name, timed)

    times, peer = [], []
    with (
        clocked(coss.Coss, "adapt"),
        clocked(loop.Trainer, "fit"),
        clocked(domain_model.DomainModel, "observe"),
        project.store.control.lease() as token,
    ):
        increments = IncrementLoop(project, token)
        increments.take_in()
        while project.store.ledger.backlog():
            calls.clear()
            whole = seconds(lambda: increments.step(0))
            for began, ended in calls["adapt"]:
                # The cue head trains beside the model, and may take longer.
                training = max(ended, *(end for _, end in calls["fit"])) - began
                # Looking at samples labels them only before training; after, it is the gate's.
                labelling = sum(end - start for start, end in calls["observe"] if end < began)
                times.append(whole - training - labelling)
                peer.append(seconds(round_trip))
    report("an increment's overhead", *np.multiply([peer, times], 1e3), "ms")


def ten_domains(data: Path, folder: Path) -> dict[str, bytes]:
    """A 784-512-10 network in cueline, taught ten angles. Returns a request for each routing."""
    import keras

    source, rest, test = scenarios.split(data, np.random.default_rng(0))
    angles = np.arange(10_000) // 1_000 * 10
    parts = {
        "source": scenarios.at(source, 0),
        "taught": scenarios.at(scenarios.take(rest, slice(10_000)), angles),
        "probes": scenarios.at(scenarios.take(test, slice(None, None, 10)), angles[::10]),
        "stream": scenarios.along(scenarios.take(rest, slice(10_000, None)), 90, 150),
    }
    for name, arrays in parts.items():
        arrays["x"] = arrays["x"].reshape(-1, 784) / np.float32(255)
        np.savez(folder / name, **arrays)
    dense = [keras.layers.Dense(512, "relu"), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((784,)), *dense])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(parts["source"]["x"], parts["source"]["y"], 128, epochs=5, verbose=0)
    model.save(folder / "dense.keras")
    files = ["--model", "dense.keras", "--source", "source.npz", "--probes", "probes.npz"]
    cueline(folder, "init", ".", *files, "--domain-width", 10)
    cueline(folder, "teach", "taught.npz")
    x = {
        "name": "x",
        "datatype": "FP32",
        "shape": [1, 784],
        "data": parts["probes"]["x"][500].tolist(),
    }
    context = {"name": "context", "datatype": "FP64", "shape": [1], "data": [50]}
    return {
        by: json.dumps({"inputs": t}).encode()
        for by, t in {"context": [x, context], "cue": [x]}.items()
    }


@contextmanager
def mlserver(folder: Path, peers: Path, batching: dict) -> Iterator[tuple[str, int]]:
    """In-process, with logging, metrics and compression off."""
    home = Path(tempfile.mkdtemp(prefix="mlserver-", dir=folder))
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = {"http_port": a.getsockname()[1], "grpc_port": b.getsockname()[1]}
    lean = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    (home / "settings.json").write_text(json.dumps({"host": "127.0.0.1"} | ports | lean))
    model = {"name": "default", "implementation": "keras_runtime.Runtime"}
    model["parameters"] = {"uri": str(folder / "dense.keras")}
    (home / "model-settings.json").write_text(json.dumps(model | batching))
    url = f"http://127.0.0.1:{ports['http_port']}/v2/models/default"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command, environment = [program(peers, "mlserver"), "start", home], {"PYTHONPATH": str(PEERS)}
    with subprocess.Popen(command, cwd=home, env=os.environ | environment, **quiet) as server:
        try:
            while not _is_ready(url):
                if server.poll() is not None:
                    raise click.ClickException(f"MLServer did not start in {home}.")
                time.sleep(0.5)
            yield url, server.pid
        finally:
            server.kill()


def _is_ready(url: str) -> bool:
    with suppress(OSError, click.ClickException):
        Client(url)("/v2/models/default/ready")
        return True
    return False


def served(data: Path, folder: Path, peers: Path) -> None:
    bodies = ten_domains(data, folder)
    project = Project.open(folder / "config.yaml")
    with ExitStack() as stack:
        rivals = [stack.enter_context(mlserver(folder, peers, each)) for each in BATCHINGS]
        (rival, rival_pid), (url, pid) = rivals[0], stack.enter_context(serving(folder))
        two, _ = stack.enter_context(serving(folder, SERVE__WORKERS=2))
        throughput([url for url, _ in rivals], url, two, bodies)
        latencies = in_turn(
            lambda: load(f"{rival}/infer", bodies["cue"], 1, ROUND_SECONDS).median_ms,
            lambda: load(f"{url}/infer", bodies["context"], 1, ROUND_SECONDS).median_ms,
        )
        report("median latency", *latencies, "ms")
        report("memory", [mebibytes(rival_pid)], [mebibytes(pid)], "MiB")
    tail(project, bodies["context"])
    with mlserver(folder, peers, {}) as (rival, _), serving(folder) as (url, _):
        reload = partial(Client(rival), "/v2/repository/models/default/load", b"")
        swap = partial(_rollback_seconds, project, Client(url), bodies["context"])
        report("rollback to first answer", *1e3 * in_turn(partial(seconds, reload), swap), "ms")
    lengthen(folder, 5_000)
    start = partial(run, folder, program(peers, "mlflow"), "--version")
    history = partial(cueline, folder, "history", "--json")
    report("history --json", *in_turn(partial(seconds, start), partial(seconds, history)), "s")


def throughput(rivals: list[str], one: str, two: str, bodies: dict[str, bytes]) -> None:
    """`one` and `two` are cueline with so many workers."""

    def rate(url: str, routing: str) -> Callable[[], float]:
        return lambda: load(f"{url}/infer", bodies[routing], 8, ROUND_SECONDS).per_second

    ours = {
        "by context": rate(one, "context"),
        "by cue": rate(one, "cue"),
        "with two workers": rate(two, "context"),
    }
    rates = in_turn(*(rate(url, "cue") for url in rivals), *ours.values())
    theirs = rates[: len(rivals)]
    click.echo(f"MLServer, unbatched and in batches of 4 and 8: {np.median(theirs, 1).round()}")
    for name, found in zip(ours, rates[len(rivals) :], strict=True):
        report(f"requests {name}", max(theirs, key=median), found, "a second", more_is_better=True)


def tail(project: Project, body: bytes) -> None:
    folder, versions = project.folder, project.store.versions
    with serving(folder, "run", SCHEDULE__EVERY=1) as (url, _):
        idle = load(f"{url}/infer", body, 1)
        shutil.copy(folder / "stream.npz", folder / "inbox")
        while (before := versions.count()) < 4:
            time.sleep(0.2)
        stolen = _stolen_seconds()
        busy = load(f"{url}/infer", body, 1, duration=12)
        stolen, made = _stolen_seconds() - stolen, versions.count() - before
        while versions.count() < ROUNDS + 3:  # For the rollbacks that follow.
            time.sleep(0.2)
    click.echo(
        f"99th percentile: idle {idle.p99_ms:.2f} ms, over {made} increments {busy.p99_ms:.2f} ms, "
        f"{busy.p99_ms / idle.p99_ms:.1f} times as long; the host took {stolen:.2f} s"
    )


def _stolen_seconds() -> float:
    """How long a virtual machine's host has kept its cores from it. Such stalls swamp the tail."""
    return getattr(psutil.cpu_times(), "steal", 0.0)


def _rollback_seconds(project: Project, client: Client, body: bytes) -> float:
    """Any failed request raises."""
    time.sleep(0.2)
    wanted, began = str(rollback(project).live), time.perf_counter()
    while json.loads(client("/v2/models/default/infer", body))["model_version"] != wanted:
        pass
    return time.perf_counter() - began


PARTS = {"training": training, "serving": served}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--peers", type=click.Path(path_type=Path), required=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the projects in this folder.")
def main(parts: tuple[str, ...], data: Path, peers: Path, keep: Path | None) -> None:
    peers.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := (keep or Path(scratch)).absolute() / part).mkdir(parents=True)
            PARTS[part](data, folder, peers.absolute())


if __name__ == "__main__":
    main()
