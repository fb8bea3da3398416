"""Timing commands and servers from outside."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import IO
from urllib.parse import urlsplit

import click

CUELINE = [sys.executable, "-m", "cueline.daemon.cli"]
MODEL = "/v2/models/default"
INFER, JSON = f"{MODEL}/infer", {"Content-Type": "application/json"}
_WRK_SCRIPT = """
wrk.method, wrk.body = "POST", io.open("BODY", "rb"):read("*a")
wrk.headers["Content-Type"] = "application/json"
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%f, %f, %f, %d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.status + e.read + e.write + e.timeout + e.connect))
end
"""


@dataclass(frozen=True)
class Load:
    per_second: float
    median_ms: float
    p99_ms: float


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return median(times)


def run(folder: Path, *command: object) -> bytes:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True)
    if done.returncode:
        raise click.ClickException(done.stderr.decode())
    return done.stdout


def cueline(folder: Path, *arguments: object) -> bytes:
    return run(folder, *CUELINE, *arguments)


def load(
    url: str, body: bytes, connections: int, duration: int = 6, headers: dict | None = None
) -> Load:
    """From wrk, which takes far less of the processor than a Python client would."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "BODY").write_bytes(body)
        (Path(folder) / "post.lua").write_text(_WRK_SCRIPT)
        options = ["-t1", f"-c{connections}", f"-d{duration}", "-s", "post.lua"]
        options += [f"-H{name}: {value}" for name, value in (headers or {}).items()]
        *figures, errors = json.loads(run(Path(folder), "wrk", *options, url).splitlines()[-1])
    # wrk leaves requests unanswered, which must not run on into the next server's turn.
    Client(url)(urlsplit(url).path, body, JSON | (headers or {}))
    if errors:
        raise click.ClickException(f"{errors} requests to {url} failed.")
    return Load(*figures)


class Client:
    """One kept-alive connection."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def __call__(self, path: str, body: bytes | None = None, headers: dict | None = None) -> bytes:
        self._connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = self._connection.getresponse()
        if (answer := response.read()) and response.status != 200:
            raise click.ClickException(answer.decode())
        return answer


@contextmanager
def serving(
    folder: Path,
    command: str = "serve",
    log: IO | int = subprocess.DEVNULL,
    *options: object,
    **settings: object,
) -> Iterator[tuple[str, int]]:
    """A running cueline's model URL and process id. Settings are spelt as SECTION__KEY."""
    environment = os.environ | {f"CUELINE_{key}": str(value) for key, value in settings.items()}
    arguments = [*CUELINE, command, *map(str, options), "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": log}
    with subprocess.Popen(arguments, cwd=folder, env=environment, **pipes) as server:
        try:
            lines = takewhile(lambda line: not line.startswith(b"}"), server.stdout)
            if not (announced := b"".join(lines)):
                raise click.ClickException(f"`cueline {command}` did not start.")
            url = json.loads(announced + b"}")["url"]
            Client(url)("/v2/health/ready")
            yield url, server.pid
        finally:
            server.terminate()


def mebibytes(pid: int) -> float:
    """Resident memory, children included."""
    import psutil

    parent = psutil.Process(pid)
    return sum(p.memory_info().rss for p in (parent, *parent.children(recursive=True))) / 2**20
