"""cueline beside its peers, in turn, on the same model and inputs. It needs wrk.

uv run scripts/speed.py --data DATA --peers PEERS

PEERS gets an environment each for mosec, MLServer, PyTriton and MLflow, if it has none.
"""

import base64
import json
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import click
import numpy as np
import psutil
import scenarios
from rivals import PEERS, Rival, program, started
from stores import lengthen, own_weights
from timing import INFER, JSON, MODEL, Client, Load, cueline, load, mebibytes, run, seconds, serving

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.cpu import plan_threads
from cueline.daemon.ops.versions.rollback import rollback
from cueline.daemon.threads import usable_cores

SMALL_RIVALS = [Rival(name, batch) for name in ("mosec", "mlserver") for batch in (1, 4, 8)]
SMALL_RIVALS += [Rival("pytriton", 8)]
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
    model.export(folder / "dense.onnx", "onnx", verbose=False)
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


def served(data: Path, folder: Path, peers: Path) -> None:
    bodies = ten_domains(data, folder)
    project = Project.open(folder / "config.yaml")
    with ExitStack() as stack:
        arguments = (peers, folder / "dense.onnx", bodies["cue"])
        rivals = {each: stack.enter_context(started(each, *arguments)) for each in SMALL_RIVALS}
        url, pid = stack.enter_context(serving(folder))
        theirs = {each: partial(load, at, bodies["cue"]) for each, (at, _) in rivals.items()}
        ours = {f"by {by}": partial(load, f"{url}/infer", body) for by, body in bodies.items()}
        # mosec and Triton have a second busy process, which handles HTTP.
        pair, _ = stack.enter_context(serving(folder, SERVE__WORKERS=2))
        ours["by context, two workers"] = partial(load, f"{pair}/infer", bodies["context"])
        compare(theirs, ours)
        for rival, (_, other) in rivals.items():
            report(f"memory, {rival}", [mebibytes(other)], [mebibytes(pid)], "MiB")
    tail(project, bodies["context"])
    with started(Rival("mlserver"), *arguments) as (url, _):
        rollbacks(project, url, bodies["cue"], bodies["context"])
    lengthen(folder, 5_000)
    start = partial(run, folder, program(peers, "mlflow", "mlflow"), "--version")
    history = partial(cueline, folder, "history", "--json")
    report("history --json", *in_turn(partial(seconds, start), partial(seconds, history)), "s")


def large(data: Path, folder: Path, peers: Path) -> None:
    """ImageNet's ResNet-18 at 224 × 224, under a head for CIFAR-10. An image is sent as pixels."""
    model, image = (
        resnet_project(data, folder),
        enlarged(np.load(data / "cifar10.npz")["x_test"][:1]),
    )
    tensor = {"name": "x", "datatype": "UINT8", "shape": image.shape}
    tensor["parameters"] = {"binary_data_size": image.size}
    context = {"name": "context", "datatype": "FP64", "shape": [1], "data": [0]}
    head = json.dumps({"inputs": [tensor, context]}).encode()
    body, headers = head + image.tobytes(), {"Inference-Header-Content-Length": len(head)}
    settings = [(1, False), (usable_cores(), False), (usable_cores(), True)]
    with ExitStack() as stack:
        theirs = {}
        for rival in (Rival("mosec", 1, *each) for each in settings):
            at, _ = stack.enter_context(started(rival, peers, model, image.tobytes()))
            theirs[rival] = partial(load, at, image.tobytes())
        # A stall of the machine must not make cueline shed requests, which would end the run.
        url, _ = stack.enter_context(serving(folder, SERVE__MAX_QUEUE_SECONDS=10))
        time.sleep(10)  # Lower precision is tried meanwhile.
        compare(theirs, {"ResNet-18": partial(load, f"{url}/infer", body, headers=headers)})
    project = Project.open(folder / "config.yaml")
    own_weights(project, ROUNDS)
    pixels = base64.b64encode(image.tobytes()).decode()
    encoded = {"inputs": [{"name": "x", "datatype": "BYTES", "shape": [1], "data": [pixels]}]}
    mlserver = Rival("mlserver", threads=usable_cores(), spin=True)
    with started(mlserver, peers, model, their_body := json.dumps(encoded).encode()) as (url, _):
        rollbacks(project, url, their_body, body, headers)


def rollbacks(
    project: Project, rival: str, their_body: bytes, body: bytes, headers: dict | None = None
) -> None:
    """`rival` is MLServer's URL. Each side is timed to its first answer."""

    def reload() -> None:
        Client(rival)("/v2/repository/models/default/load", b"")
        Client(rival)(INFER, their_body, JSON)

    def in_quiet(action: Callable[[], object]) -> float:
        time.sleep(3)  # cueline loads its next rollback target meanwhile.
        return seconds(action)

    with serving(project.folder) as (url, _):
        swap = partial(_roll_back, project, Client(url), body, headers)
        figures = in_turn(partial(in_quiet, reload), partial(in_quiet, swap))
    report("rollback to first answer", *1e3 * figures, "ms")


def enlarged(x: np.ndarray) -> np.ndarray:
    return x.repeat(7, axis=1).repeat(7, axis=2)


def resnet_project(data: Path, folder: Path) -> Path:
    """Returns the same network as an ONNX file."""
    import keras
    from resnet import pretrained
    from sklearn.linear_model import LogisticRegression

    cifar = np.load(data / "cifar10.npz")
    x, y = enlarged(cifar["x_train"][:120]), cifar["y_train"][:120].ravel()
    features, head = pretrained(x.shape[1:], 224), keras.layers.Dense(10, "softmax")
    model = keras.Model(features.input, head(features.output))
    fitted = LogisticRegression(max_iter=1000).fit(features.predict(x, verbose=0), y)
    head.set_weights([fitted.coef_.T, fitted.intercept_])
    model(x[:1].astype(np.float32))
    model.save(folder / "resnet.keras")
    model.export(folder / "resnet.onnx", "onnx", verbose=False)
    np.savez(folder / "source", x=x, y=y)
    options = ["--source", "source.npz", "--pixels", "0:255", "--domain-width", 1]
    cueline(folder, "init", ".", "--model", "resnet.keras", *options)
    return folder / "resnet.onnx"


def compare(theirs: dict[Rival, Callable[..., Load]], ours: dict[str, Callable[..., Load]]) -> None:
    """Each peer counts at the best of its settings. A load takes connections and seconds."""
    for connections, figure, unit in ((8, "per_second", "a second"), (1, "median_ms", "ms")):
        loads = [
            partial(each, connections, ROUND_SECONDS) for each in (*theirs.values(), *ours.values())
        ]
        rows = in_turn(
            *(lambda each=each, figure=figure: getattr(each(), figure) for each in loads)
        )
        found, is_rate = dict(zip([*theirs, *ours], rows, strict=True)), connections > 1
        for name in dict.fromkeys(rival.name for rival in theirs):
            settings = [rival for rival in theirs if rival.name == name]
            best = (max if is_rate else min)(
                settings, key=lambda rival, found=found: median(found[rival])
            )
            for what in ours:
                report(
                    f"{what}, {connections} at once, {best}",
                    found[best],
                    found[what],
                    unit,
                    is_rate,
                )


def tail(project: Project, body: bytes) -> None:
    folder, versions = project.folder, project.store.versions
    # The gate would hold these flattened images, and only the load of training matters here.
    training = {"SCHEDULE__EVERY": 1, "GATE__ENABLED": False, "LEARN__METHOD": "coss"}
    with serving(folder, "run", **training) as (url, _):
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


def _roll_back(project: Project, client: Client, body: bytes, headers: dict | None) -> None:
    """Any failed request raises. Like MLServer's reload, it ends its wait before it predicts."""
    wanted = str(rollback(project).live)
    while json.loads(client(MODEL))["versions"] != [wanted]:
        pass
    if json.loads(client(INFER, body, headers))["model_version"] != wanted:
        raise click.ClickException("The version that was rolled back still answers.")


PARTS = {"training": training, "serving": served, "large": large}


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
