"""Small drifting problems, and ways to drive cueline over them."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import httpx
import numpy as np
import psutil
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from cueline.daemon.cli.main import main
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.increment_loop import IncrementLoop

ROOT = Path(__file__).parents[1]
CLASSES = np.array(["ash", "birch", "cedar"])
COMMAND = [sys.executable, "-m", "cueline.daemon.cli"]


def orbit(start, stop, count, seed=0):
    """Three clusters on a circle that turns with the context. At 120° they have swapped places."""
    rng = np.random.default_rng([seed, count, round(abs(start) * 10), round(abs(stop) * 10)])
    context, y = np.linspace(start, stop, count), rng.integers(3, size=count)
    angle = np.radians(context + 120 * y)
    x = np.stack([np.cos(angle), np.sin(angle), np.zeros(count)], 1) + rng.normal(
        0, 0.1, (count, 3)
    )
    return {"x": x.astype(np.float32), "y": CLASSES[y], "context": context}


def convoy(start, stop, count, seed=0):
    """Two overlapping classes, one behind the other. In 200 of context they move their distance."""
    rng = np.random.default_rng([seed, count])
    context, y = np.linspace(start, stop, count), rng.integers(2, size=count)
    x = rng.normal(size=(count, 2)) + np.outer(y + context / 200, [2.7, 0])
    return {"x": x.astype(np.float32), "y": y, "context": context}


def scenes(start, stop, count, seed=0):
    """Sky (0) over speckled ground (1), with a box (2). The context is how dark it is, up to 10."""
    rng = np.random.default_rng([seed, count, round(start * 10), round(stop * 10)])
    context, (rows, columns) = np.linspace(start, stop, count), np.mgrid[:15, :20]
    horizon, top, left = rng.integers([4, 0, 0], [11, 9, 13], (count, 3)).T[..., None, None]
    box = (abs(rows - top - 3) < 3) & (abs(columns - left - 3) < 4)
    y = np.where(box, 2, rows >= horizon).astype(np.uint8)
    x = np.array([[170, 190, 240], [90, 130, 70], [220, 90, 60]])[y] + 25.0 * (y == 1)[
        ..., None
    ] * rng.normal(size=(*y.shape, 1))
    x = x * (1 - context / 11)[:, None, None, None] + rng.normal(0, 2, x.shape)
    return {"x": x.clip(0, 255).astype(np.uint8), "y": y, "context": context}


def hazy(samples, start, stop):
    """Digits in a grainy haze, whose strength is the context, up to 1."""
    s = np.linspace(start, stop, len(samples))
    x = samples.x * (1 - 0.75 * s[:, None, None]) + 150 * s[:, None, None]
    x += np.random.default_rng(len(samples)).normal(size=x.shape) * 6 * s[:, None, None]
    return {"x": x.clip(0, 255).astype(np.uint8), "y": samples.y, "context": s}


def join(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def save(path, arrays):
    np.savez(path, **arrays)
    return path


def drop(project, arrays, name="stream.npz"):
    return save(project.inbox / name, arrays)


def blob_file(store, key):
    return store.blobs.backend.root / key[:2] / key


def reopen(folder):
    return Project.open(folder / "config.yaml")


def copy(project, folder):
    project.store.db.engine.dispose()
    shutil.copytree(project.folder, folder)
    return reopen(folder)


@contextmanager
def trainer(project):
    with project.store.control.lease() as token:
        yield IncrementLoop(project, token)


def drain(increments):
    increments.take_in()
    for _ in range(500):
        if not increments.step(max_wait=0):
            return
    raise AssertionError("the backlog never emptied")


def adapt(project, *streams):
    """Drop each stream in turn and work through it, in this process."""
    with trainer(project) as increments:
        for stream in streams:
            drop(project, stream)
            drain(increments)
        drain(increments)


def cli(project, *arguments, **options):
    arguments = ["-c", project.folder / "config.yaml", *arguments]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def ask(project, *arguments):
    result = cli(project, *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(project, *arguments):
    result = cli(project, *arguments)
    assert result.exit_code == 1, result.output
    return result.stderr


def predict(project, arrays, *options):
    output = project.folder / "predicted.npz"
    ask(
        project, "predict", save(project.folder / "asked.npz", arrays), "--output", output, *options
    )
    with np.load(output) as file:
        return dict(file)


def accuracy(project, arrays, *options):
    return (predict(project, arrays, *options)["label"] == arrays["y"]).mean()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


@contextmanager
def running(project, command, *options, log=None, **environment):
    """A real `cueline run` or `serve`, and a client whose base URL is its model."""
    environment = os.environ | {"CUELINE_SCHEDULE__EVERY": "0.2"} | environment
    arguments = [*COMMAND, command, *map(str, options), "--port", "0", "--json"]
    with subprocess.Popen(
        arguments, cwd=project.folder, env=environment, stdout=subprocess.PIPE, stderr=log
    ) as process:
        try:
            url = json.loads(b"".join(takewhile(_is_inner, process.stdout)) + b"}")["url"]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                client.get("ready").raise_for_status()
                yield process, client
        finally:
            process.kill()


def _is_inner(line):
    return not line.startswith(b"}")


def worker_of(process):
    children = psutil.Process(process.pid).children()
    return next(
        (child for child in children if "spawn_main" in str(child.as_dict(["cmdline"]))), None
    )


def request(x, context=None, datatype="FP32"):
    tensors = [{"name": "x", "datatype": datatype, "shape": x.shape, "data": x.ravel().tolist()}]
    if context is not None:
        tensors.append(
            {"name": "context", "datatype": "FP64", "shape": [len(context)], "data": list(context)}
        )
    return {"inputs": tensors}


def outputs(response):
    assert response.status_code == 200, response.text
    return {o["name"]: np.reshape(o["data"], o["shape"]) for o in response.json()["outputs"]}


def answering(client):
    """The version that the server predicts with."""
    outputs(response := client.post("infer", json=request(orbit(30, 30, 1)["x"], [30])))
    return int(response.json()["model_version"])


def grows(project):
    """Wait until the store has another version."""
    before = project.store.versions.count()
    return wait_for(lambda: project.store.versions.count() > before)


def scraped(client):
    """The server's Prometheus metrics, by name and label values."""
    families = text_string_to_metric_families(client.get(client.base_url.join("/metrics")).text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
