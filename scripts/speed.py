"""Time single requests and `status` on a project that `cueline demo --exit` left behind.

uv run scripts/speed.py cueline-demo
"""

import http.client
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import click

COMMAND = [sys.executable, "-m", "cueline.daemon.cli"]


def milliseconds(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return 1_000 * median(times)


def request_time(url: str, message: dict) -> float:
    address, body = urlsplit(url), json.dumps(message).encode()
    connection = http.client.HTTPConnection(address.netloc)

    def infer() -> None:
        connection.request("POST", f"{address.path}/infer", body)
        response = connection.getresponse()
        if (answer := response.read()) and response.status != 200:
            raise click.ClickException(answer.decode())

    return milliseconds(infer, 3_000)


def command_time(folder: Path, name: str) -> float:
    options = {"cwd": folder, "check": True, "capture_output": True}
    return milliseconds(lambda: subprocess.run([*COMMAND, name], **options), 7)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(folder: Path) -> None:
    inputs = json.loads((folder / "request.json").read_text())["inputs"]
    context = {"name": "context", "datatype": "FP64", "shape": [1], "data": [90]}
    serve = [*COMMAND, "serve", "--port", "0", "--json"]
    with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(b"".join(server.stdout.readline() for _ in range(3)))["url"]
            for routing, tensors in {"context": [*inputs, context], "cue": inputs}.items():
                click.echo(
                    f"one sample by {routing}: {request_time(url, {'inputs': tensors}):.2f} ms"
                )
        finally:
            server.terminate()
    for name in ("status", "history", "metrics"):
        click.echo(f"{name}: {command_time(folder, name):.0f} ms")


if __name__ == "__main__":
    main()
