"""Time every command, route, reader, task and method, on a small input and a large one.

uv run scripts/breadth.py [PART]...
"""

import io
import json
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import h5py
import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import csv, parquet
from stores import lengthen
from timing import INFER, Client, cueline, mebibytes, seconds, serving

from cueline.daemon.ops.setup import demo_data

Rows = Iterator[tuple[str, str]]
Arrays = dict[str, np.ndarray]
RNG = np.random.default_rng(0)
DIGITS = demo_data.bundled(RNG)[1]


def turning(count: int, start: float, stop: float, side: int = 28, segment: bool = False) -> Arrays:
    """Digits that turn with the context; in colour if they are enlarged."""
    some, context = DIGITS[RNG.integers(len(DIGITS), size=count)], np.linspace(start, stop, count)
    x = demo_data.turn(some.x, context).repeat(side // 28, 1).repeat(side // 28, 2)
    y = (x > 100).astype(np.uint8) if segment else some.y
    return {"x": x[..., None].repeat(3 if side > 28 else 1, 3), "y": y, "context": context}


def start(folder: Path, source: Arrays, *options: object, epochs: float = 10) -> float:
    folder.mkdir()
    (folder / "config.yaml").write_text(f"learn: {{opening_epochs: {epochs}}}")
    np.savez(folder / "source.npz", **source)
    return seconds(lambda: cueline(folder, "init", ".", "--source", "source.npz", *options))


def adapt(folder: Path, stream: Arrays, name: str = "stream") -> str:
    """The time of the last increment, which unlike the first has nothing to compile."""
    np.savez(folder / "inbox" / name, **stream)
    cueline(folder, "run", "--once")
    last = json.loads(cueline(folder, "history", "--json"))[-1]
    return f"{last['seconds']:.1f} s for {last['samples']}" if last["parent"] else "no version"


def commands(folder: Path) -> Rows:
    start(small := folder / "small", turning(1_000, 0, 0), "--domain-width", 10)
    adapt(small, turning(600, 5, 14))
    np.savez(small / "one.npz", **turning(1, 10, 10))
    np.savez(small / "some.npz", **turning(256, 10, 10))
    np.savez(small / "many.npz", **turning(10_000, 0, 3_600))
    shutil.copytree(small, large := folder / "large")
    for store, versions, domains in ((small, 50, 10), (large, 5_000, 360)):
        lengthen(store, versions, domains)
        size = f"{versions:,} versions, {domains} domains"
        for command in (
            *("status", "history", "show 9", "metrics", "events", "held list", "pause", "resume"),
            *("predict one.npz -o out.npz", "predict many.npz -o out.npz", "evaluate many.npz"),
            *(f"diff 9 {versions}", "map", "report out.html", "analyze many.npz"),
            *("rollback", f"promote {versions}", "held release --yes"),
        ):
            yield (
                f"{command}; {size}",
                f"{seconds(partial(cueline, store, *command.split())):.2f} s",
            )
        with serving(store) as (url, pid):
            bodies = [request(turning(1, c, c), True) for c in range(0, 3_600, 10)]
            client = Client(url)
            took = np.median([seconds(partial(client, INFER, *body)) for body in bodies])
            yield (
                f"serve, each domain in turn; {size}",
                f"{1e3 * took:.2f} ms, {mebibytes(pid):.0f} MiB",
            )
            yield f"/metrics; {size}", f"{1e3 * seconds(partial(client, '/metrics'), 5):.1f} ms"
            client("/")  # The first visit starts a process.
            for page in ("/", "/history", "/version", "/compare?a=9"):
                yield f"page {page}; {size}", f"{seconds(partial(client, page), 3):.2f} s"
        yield f"an increment; {size}", adapt(store, turning(600, -5, -14))
        for command in ("teach some.npz", "rollback --domain 10", f"export {versions} out.keras"):
            yield (
                f"{command}; {size}",
                f"{seconds(partial(cueline, store, *command.split())):.1f} s",
            )


def request(samples: Arrays, binary: bool) -> tuple[bytes, dict[str, int]]:
    x, context = samples["x"], samples["context"]
    tensor = {"name": "x", "datatype": "UINT8", "shape": x.shape}
    tensor |= (
        {"parameters": {"binary_data_size": x.size}} if binary else {"data": x.ravel().tolist()}
    )
    inputs = [tensor, {"name": "context", "datatype": "FP64", "shape": [1], "data": [context[0]]}]
    message = {"inputs": inputs, "parameters": {"binary_data_output": binary}}
    text = json.dumps(message, separators=(",", ":")).encode()
    if not binary:
        return text, {}
    return text + x.tobytes(), {"Inference-Header-Content-Length": len(text)}


def routes(store: Path, side: int, task: str) -> Rows:
    token = {"Authorization": f"Bearer {(store / 'state' / 'token').read_text().strip()}"}
    with serving(store, SERVE__MAX_BODY_MIB=256) as (url, _):
        client = Client(url)
        for count in (1, 256):
            samples = turning(count, 0, 0, side)
            for binary in (True, False):
                send = partial(client, INFER, *request(samples, binary))
                send()
                took, worst = beside_health_checks(
                    url, partial(seconds, send, 3 if count > 1 else 50)
                )
                name = f"infer, {count} as {'binary' if binary else 'JSON'}; {task}, {side}"
                yield name, f"{1e3 * took:.1f} ms; slowest health check {1e3 * worst:.0f} ms"
            if task == "classify":
                body, headers = request(samples, True)
                took = seconds(partial(client, "/ingest", body, headers | token))
                yield f"ingest, {count}; {side}", f"{1e3 * took:.1f} ms"
        Image.fromarray(samples["x"][0].squeeze()).save(file := io.BytesIO(), "JPEG")
        took = seconds(partial(client, "/predict", file.getvalue()), 20)
        yield f"/predict, a JPEG; {task}, {side}", f"{1e3 * took:.1f} ms"


def beside_health_checks(url: str, action: partial[float]) -> tuple[float, float]:
    results, times, client = [], [], Client(url)
    thread = threading.Thread(target=lambda: results.append(action()))
    thread.start()
    while thread.is_alive() or not times:
        times.append(seconds(partial(client, "/v2/health/live")))
        time.sleep(0.01)
    return results[0], max(times)


def models(folder: Path) -> Rows:
    for task in ("classify", "segment"):
        for side, count in ((28, 1_000), (224, 200)):
            store, make = (
                folder / f"{task}-{side}",
                partial(turning, side=side, segment=task == "segment"),
            )
            took = start(store, make(count, 0, 0), "--domain-width", 10, "--task", task, epochs=5)
            yield f"init, 5 epochs of {count:,}; {task}, {side}", f"{took:.0f} s"
            for method in ("coss", "iada", "iada-sdm"):
                shutil.copytree(store, copy := folder / f"{store.name}-{method}")
                (copy / "config.yaml").write_text(
                    f"{{learn: {{method: {method}}}, gate: {{enabled: false}}}}"
                )
                stream = make(2 * json.loads(cueline(store, "status", "--json"))["window"], 5, 14)
                yield f"an increment of {method}; {task}, {side}", adapt(copy, stream)
            yield from routes(store, side, task)


def write_table(path: Path, columns: Arrays) -> None:
    if path.suffix == ".csv":
        csv.write_csv(pa.table(columns), path)
    elif path.suffix == ".parquet":
        parquet.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in pa.table(columns).to_pylist()))
    else:
        arrays = {
            "x": np.stack([columns[name] for name in "abcdefghij"], 1),
            "context": columns["context"],
        }
        with h5py.File(path, "w") if path.suffix == ".h5" else path.open("wb") as file:
            file.update(arrays) if path.suffix == ".h5" else np.savez(file, **arrays)


def readings(count: int, stop: float) -> Arrays:
    """Ten noisy readings of two classes, of which the first two circle with the context."""
    context, label = np.linspace(0, stop, count), RNG.integers(2, size=count)
    x = RNG.normal(0, 0.1, (10, count))
    x[:2] += [np.cos(angle := np.radians(context + 180 * label)), np.sin(angle)]
    return dict(zip("abcdefghij", x.round(5), strict=True)) | {"context": context, "label": label}


def table_store(store: Path) -> None:
    store.mkdir()
    write_table(store / "source.csv", readings(5_000, 0))
    cueline(store, "init", ".", "--source", "source.csv", "--domain-width", 10)


def readers(folder: Path) -> Rows:
    table_store(store := folder / "table")
    for ending in ("npz", "h5", "csv", "jsonl", "parquet"):
        for count in (100, 100_000):
            write_table(file := store / f"rows.{ending}", readings(count, 90))
            yield (
                f"ingest, {count:,} rows of .{ending}",
                f"{seconds(partial(cueline, store, 'ingest', file)):.2f} s",
            )
    start(store := folder / "images", turning(100, 0, 0, 112), "--period", 24, epochs=1)
    for ending in ("png", "jpg", "tif"):
        for count, size in ((10, (112, 112)), (200, (1_920, 1_080))):
            (frames := folder / f"{ending}-{count}").mkdir()
            for number, image in enumerate(turning(count, 0, 90, 112)["x"]):
                name = f"20240603_12{number // 60:02}{number % 60:02}.{ending}"
                Image.fromarray(image).resize(size, 0).save(frames / name)
            took = seconds(partial(cueline, store, "ingest", frames))
            yield f"ingest, {count} .{ending} of {size[0]} × {size[1]}", f"{took:.2f} s"
            shutil.rmtree(frames)


def backlogs(folder: Path) -> Rows:
    table_store(template := folder / "template")
    for count in (1_000, 100_000):
        shutil.copytree(template, store := folder / f"files-{count}")
        cueline(store, "pause")
        rows = np.stack(list(readings(count, 90).values())[:11], 1)
        for number, row in enumerate(rows.tolist()):
            text = f"a,b,c,d,e,f,g,h,i,j,context\n{','.join(map(str, row))}\n"
            (store / "inbox" / f"{number}.csv").write_text(text)
        for command in ("status", "run --once"):
            took = seconds(partial(cueline, store, *command.split()))
            yield f"{command}; {count:,} files in the inbox", f"{took:.1f} s"
    for count in (100_000, 1_000_000):
        shutil.copytree(template, store := folder / f"backlog-{count}")
        write_table(store / "rows.npz", readings(count, 45))
        for command in ("ingest rows.npz", "status", "run --once"):
            took = seconds(partial(cueline, store, *command.split()))
            yield f"{command}; a backlog of {count:,}", f"{took:.1f} s"
        history = json.loads(cueline(store, "history", "--json"))
        took = np.median([version["seconds"] for version in history[1:]])
        yield f"each of {len(history) - 1} increments; a backlog of {count:,}", f"{took:.2f} s"


PARTS = {"commands": commands, "models": models, "readers": readers, "backlogs": backlogs}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the projects in this folder.")
def main(parts: tuple[str, ...], keep: Path | None) -> None:
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := (keep or Path(scratch)).absolute() / part).mkdir(parents=True)
            for name, result in PARTS[part](folder):
                click.echo(f"{name}: {result}")


if __name__ == "__main__":
    main()
