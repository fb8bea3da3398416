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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from unittest.mock import patch

import click
import numpy as np
import psutil
import scenarios
from stores import lengthen
from timing import Client, cueline, load, mebibytes, run, seconds, serving

from cueline.daemon.ops.cores import plan_threads
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.rollback import rollback

PEERS = Path(__file__).absolute().parent / "peers"
REQUIREMENTS = {
    "mlserver": ["mlserver", "tensorflow==2.20.*", "uvloop==0.21.0"],
    "mlflow": ["mlflow"],
}
BATCHINGS = ({}, *({"max_batch_size": n, "max_batch_time": 0.002} for n in (4, 8)))


def report(what: str, peer: float, ours: float, unit: str, more_is_better: bool = False) -> None:
    ratio = ours / peer if more_is_better else peer / ours
    click.echo(f"{what}: peer {peer:.4g} {unit}, cueline {ours:.4g} {unit}, {ratio:.2f}×")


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
    report("kumar stream", peer, seconds(lambda: cueline(folder, "run", "--once")), "s")
    ours = 100 * json.loads(cueline(folder, "evaluate", "test.npz", "--json"))["score"]
    click.echo(f"  accuracy: peer {float(run(*kumar, 'test', '.')):.1f}, cueline {ours:.1f}")
    np.savez(again / "inbox" / "some", **scenarios.take(stream, slice(20_000)))
    overhead(Project.open(again / "config.yaml"))


def overhead(project: Project) -> None:
    """An increment, less training and labelling, against saving and loading the same network."""
    plan_threads(project)  # As in the worker.
    import keras

    from cueline.daemon.learn import coss, networks, student, trainer
    from cueline.daemon.ops.increments import Increments

    parts = networks.Networks.load(project.store.blobs, project.store.versions.manifest(1))
    model, file = networks.chain(parts.trunk, parts.encoder, parts.head), project.folder / "m.keras"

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
        clocked(trainer.Trainer, "fit"),
        clocked(student.Student, "observe"),
        project.store.control.lease() as token,
    ):
        increments = Increments(project, token)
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
    report("an increment's overhead", 1e3 * median(peer), 1e3 * median(times), "ms")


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
    (home := folder / "mlserver").mkdir(exist_ok=True)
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
    bodies, rates = ten_domains(data, folder), []
    for batching in BATCHINGS:
        with mlserver(folder, peers, batching) as (url, pid):
            rates.append(load(f"{url}/infer", bodies["cue"], 8).per_second)
            if not batching:
                latency, memory = load(f"{url}/infer", bodies["cue"], 1).median_ms, mebibytes(pid)
                reload = seconds(
                    lambda url=url: Client(url)("/v2/repository/models/default/load", b""), 5
                )
    click.echo(f"MLServer, unbatched and in batches of 4 and 8: {np.round(rates)} a second")
    with serving(folder) as (url, pid):
        for routing, body in bodies.items():
            ours = load(f"{url}/infer", body, 8).per_second
            report(f"requests by {routing}", max(rates), ours, "a second", more_is_better=True)
        idle = load(f"{url}/infer", bodies["context"], 1)
        report("median latency", latency, idle.median_ms, "ms")
        report("memory", memory, mebibytes(pid), "MiB")
    with serving(folder, SERVE__WORKERS=2) as (url, _):
        time.sleep(3)
        click.echo(
            f"two workers: {load(f'{url}/infer', bodies['context'], 8).per_second:.0f} a second"
        )
    project = Project.open(folder / "config.yaml")
    shutil.copy(folder / "stream.npz", folder / "inbox")
    with serving(folder, "run", SCHEDULE__EVERY=1) as (url, _):
        while (before := project.store.versions.count()) < 4:
            time.sleep(0.2)
        stolen = _stolen_seconds()
        busy = load(f"{url}/infer", bodies["context"], 1, duration=12)
        stolen = _stolen_seconds() - stolen
        made = project.store.versions.count() - before
    click.echo(
        f"99th percentile: idle {idle.p99_ms:.2f} ms, over {made} increments {busy.p99_ms:.2f} ms, "
        f"{busy.p99_ms / idle.p99_ms:.1f} times as long; the host took {stolen:.2f} s"
    )
    with serving(folder) as (url, _):
        swaps = [_rollback_seconds(project, Client(url), bodies["context"]) for _ in range(5)]
    report("rollback to first answer", 1e3 * reload, 1e3 * median(swaps), "ms")
    lengthen(folder, 5_000)
    start = seconds(lambda: run(folder, program(peers, "mlflow"), "--version"), 5)
    report("history --json", start, seconds(lambda: cueline(folder, "history", "--json"), 5), "s")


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
