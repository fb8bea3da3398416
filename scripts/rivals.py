"""Starting the model servers that cueline is measured against. Each has one Python worker."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click
import psutil
from timing import INFER, JSON, Client, run

PEERS = Path(__file__).absolute().parent / "peers"
_ENVIRONMENTS = {  # With the newest Python that each runs on.
    "mosec": ("3.14", "mosec", "onnxruntime", "orjson"),
    "mlserver": ("3.12", "mlserver", "onnxruntime", "uvloop==0.21.0"),
    "pytriton": ("3.12", "nvidia-pytriton", "onnxruntime"),
    "pytorch": ("3.14", "torch", "torchvision"),
    "mlflow": ("3.14", "mlflow"),
}
_START_SECONDS = 120


@dataclass(frozen=True)
class Rival:
    name: str
    batch: int = 1
    threads: int = 1
    spin: bool = False
    """Whether ONNX Runtime's idle threads spin, as they do by default."""

    def __str__(self) -> str:
        return f"{self.name} (batch {self.batch}, threads {self.threads}{', spinning' * self.spin})"


def program(peers: Path, name: str, command: str = "python") -> Path:
    if not (peers / name / "installed").exists():
        python, *packages = _ENVIRONMENTS[name]
        run(peers, "uv", "venv", "--clear", "--python", python, name)
        install = ["uv", "pip", "install", "--compile-bytecode"]  # Or the peer starts slowly.
        run(peers, *install, "--python", peers / name, *packages)
        (peers / name / "installed").touch()
    return peers / name / "bin" / command


@contextmanager
def started(rival: Rival, peers: Path, model: Path, body: bytes) -> Iterator[tuple[str, int]]:
    """Yields the URL to post to and the process id, once it has answered `body`."""
    settings = {"MODEL": model, "THREADS": rival.threads, "SPIN": +rival.spin, "BATCH": rival.batch}
    settings |= {"PYTHONPATH": PEERS, "ORT_DISABLE_TELEMETRY": 1}
    # Triton loads Python as a shared library.
    settings["LD_LIBRARY_PATH"] = program(peers, rival.name).resolve().parents[1] / "lib"
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    with tempfile.TemporaryDirectory() as home, (log := Path(home, "log")).open("w") as file:
        command, path = _command(rival, peers, Path(home), port := _free_port())
        url, deadline = f"http://127.0.0.1:{port}{path}", time.monotonic() + _START_SECONDS
        server = psutil.Popen(
            command, cwd=home, env=environment, stdout=file, stderr=subprocess.STDOUT
        )
        try:
            while not _answers(url, path, body):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise click.ClickException(f"{rival} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.5)
            yield url, server.pid
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in (server, *server.children(recursive=True)):
                    process.kill()


def _command(rival: Rival, peers: Path, home: Path, port: int) -> tuple[list[str | Path], str]:
    """All run in their leanest form, without request logs, metrics or compression."""
    python = program(peers, rival.name)
    if rival.name == "mosec":
        options = ["--address=127.0.0.1", f"--port={port}", "--log-level=error"]
        return [python, PEERS / "mosec_server.py", *options], "/inference"
    if rival.name == "pytriton":
        return [python, PEERS / "triton_server.py", str(port)], INFER
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": _free_port(), "debug": False}
    server |= {"parallel_workers": 0, "metrics_endpoint": None, "gzip_enabled": False}
    model = {"name": "default", "implementation": "mlserver_runtime.Runtime"}
    batching = {"max_batch_size": rival.batch, "max_batch_time": 0.002} if rival.batch > 1 else {}
    (home / "settings.json").write_text(json.dumps(server))
    (home / "model-settings.json").write_text(json.dumps(model | batching))
    return [python.with_name("mlserver"), "start", home], INFER


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _answers(url: str, path: str, body: bytes) -> bool:
    with suppress(OSError, click.ClickException):
        return bool(Client(url)(path, body, JSON))
    return False
