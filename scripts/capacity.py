"""What projects and cameras cost one daemon, on frames that it makes itself.

uv run scripts/capacity.py projects 1 20 200
uv run scripts/capacity.py cameras 10 --server rtsp://127.0.0.1:8554

The server is a MediaMTX of your own, to which anyone may publish.
"""

import itertools
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import click
import numpy as np
import psutil
from scipy.ndimage import zoom
from timing import Client, cueline, mebibytes, seconds, serving

from cueline.daemon.ops.project import Project
from cueline.daemon.serve.background import in_background

_FPS, _CLIP_SECONDS, _MEASURED_SECONDS = 25, 4, 30


def frames(count: int, light: np.ndarray | float, rng: np.random.Generator) -> dict:
    """Bars and rings, in 128 × 72 pixels as a camera's frames are stored."""
    rows, columns = np.mgrid[-36:36, -64:64]
    shapes, y = (
        np.stack([abs(columns) < 9, abs(np.hypot(rows, columns) - 22) < 6]),
        np.arange(count) % 2,
    )
    x = np.stack([np.roll(shapes[kind], rng.integers(-8, 9, 2), (0, 1)) for kind in y])
    x = (40 + 180 * x[..., None] * [1, 0.8, 0.6]) * np.reshape(light, (-1, 1, 1, 1))
    return {"x": (x + rng.normal(0, 3, x.shape)).clip(0, 255).astype(np.uint8), "y": y}


@contextmanager
def template() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        np.savez(folder / "source", **frames(300, 1, rng))
        dusk = frames(114, np.linspace(0.9, 0.6, 114), rng)["x"]
        np.savez(folder / "dusk", x=dusk, context=np.linspace(0, 0.4, len(dusk)))
        cueline(folder, "init", "template", "--source", "source.npz", "--period", 24)
        yield folder


def copies(folder: Path, count: int, sources: str = "") -> list[Project]:
    for number in range(count):
        shutil.rmtree(place := folder / f"p{number}", ignore_errors=True)
        shutil.copytree(folder / "template", place)
        text = (place / "config.yaml").read_text().replace('"default"', place.name)
        (place / "config.yaml").write_text(text.replace("sources: []", f"sources: [{sources}]"))
    return [Project.open(folder / f"p{number}" / "config.yaml") for number in range(count)]


def cores_used(pid: int, children: bool) -> float:
    """Over the next half minute."""
    processes = [psutil.Process(pid), *(psutil.Process(pid).children() if children else ())]
    before = sum(sum(each.cpu_times()[:2]) for each in processes)
    time.sleep(_MEASURED_SECONDS)
    return (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / _MEASURED_SECONDS


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("counts", nargs=-1, type=int)
@click.option("--adapting", default=20, help="So many of the projects get a drifting stream.")
def projects(counts: tuple[int, ...], adapting: int) -> None:
    """Peak memory of the daemon with all its processes, and its idle load."""
    with template() as folder:
        for count in counts:
            some = copies(folder, count)
            for project in some[:adapting]:
                shutil.copy(folder / "dusk.npz", project.inbox)
            began, peak, names = time.monotonic(), 0.0, [each.folder for each in some]
            with serving(folder, "run", subprocess.DEVNULL, *names, SCHEDULE__MAX_WAIT=0) as (
                url,
                pid,
            ):
                started = time.monotonic() - began
                for project in some[:adapting]:
                    while project.store.ledger.backlog() or not project.store.ledger.streamed():
                        peak = max(peak, mebibytes(pid))
                        time.sleep(1)
                done, idle = time.monotonic() - began, cores_used(pid, children=True)
                peak, own = max(peak, mebibytes(pid)), psutil.Process(pid).memory_info().rss / 2**20
                page, scrape = (
                    seconds(lambda p=path: Client(url)(p)) for path in ("/", "/metrics")
                )
            versions = sum(each.store.versions.count() - 1 for each in some)
            click.echo(
                f"{count} projects: {peak:,.0f} MiB, {own:,.0f} of them the server's; started in "
                f"{started:.1f} s; {versions} versions in {done:.0f} s; then {idle:.2f} cores; "
                f"page {page:.1f} s; metrics {scrape:.2f} s"
            )


def write_clip(path: Path, width: int, height: int) -> None:
    """A moving texture with sensor noise, at 2 bits a second for each pixel."""
    rng = np.random.default_rng(0)
    scene = zoom(rng.integers(30, 220, (height // 20, width // 20, 3)), (20, 20, 1), order=1)
    with av.open(path, "w") as container:
        options = {"g": str(2 * _FPS), "bf": "0", "sc_threshold": "0", "preset": "veryfast"}
        stream = container.add_stream("libx264", _FPS, options)
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = width, height, 2 * width * height
        for number in range(_CLIP_SECONDS * _FPS):
            pixels = np.roll(scene, 3 * number, 1) + rng.integers(-4, 5, (height, width, 1))
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "rgb24"))
            )
        container.mux(stream.encode())


def play(path: Path, url: str, stop: threading.Event) -> None:
    """The clip over and over, in real time and without encoding it again."""
    with av.open(path) as clip, av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
        stream = output.add_stream_from_template(source := clip.streams.video[0])
        packets, began = [each for each in clip.demux(source) if each.size], time.monotonic()
        for number, original in enumerate(itertools.cycle(packets)):
            if stop.wait(max(began + number / _FPS - time.monotonic(), 0)):
                return
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base = stream, source.time_base
            packet.pts = packet.dts = round(number / _FPS / source.time_base)
            packet.is_keyframe = original.is_keyframe
            output.mux(packet)


@main.command()
@click.argument("count", type=int)
@click.option("--server", required=True)
def cameras(count: int, server: str) -> None:
    """The daemon's load and memory with a camera for each project, while none trains."""
    with template() as folder:
        for width, height in ((1920, 1080), (640, 360)):
            write_clip(clip := folder / "clip.mp4", width, height)
            url = f"{server}/capacity-{height}"
            with in_background(lambda stop, clip=clip, url=url: play(clip, url, stop)):
                for rate in (1, 0.5):
                    some = copies(folder, count, url)
                    names = [each.folder for each in some]
                    for project in some:
                        project.store.control.set_paused(True)
                    with serving(
                        folder, "run", subprocess.DEVNULL, *names, DATA__FRAME_RATE=rate
                    ) as (_, pid):
                        time.sleep(10)
                        load, own = cores_used(pid, False), psutil.Process(pid).memory_info().rss
                    stored = np.mean([each.store.ledger.streamed() for each in some])
                    click.echo(
                        f"{count} cameras of {width} × {height}, {rate:g} frames a second: "
                        f"{load / count:.3f} cores each, {own / 2**20:,.0f} MiB in all, "
                        f"{stored:.0f} frames each in {10 + _MEASURED_SECONDS} s"
                    )


if __name__ == "__main__":
    main()
