"""The demo's project: digits that rotate to 90°, as files for the real commands."""

import itertools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from cueline.daemon import config
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.setup import demo_data
from cueline.daemon.progress import Progress
from cueline.daemon.serve.server import listen
from cueline.daemon.stream.estimates import estimates
from cueline.daemon.stream.inbox.arrivals import waiting_files
from cueline.daemon.stream.plan import answering
from cueline.store.errors import CuelineError
from cueline.store.records import Samples

_ANGLES = range(0, 91, 10)
_PROBES_PER_ANGLE = 200


def prepare(folder: Path | None, mnist: Path | None) -> Path:
    """Write the config, source, probes, test set, inbox and a sample request to a new folder."""
    rng = np.random.default_rng(0)
    source, stream, test = demo_data.from_mnist(mnist, rng) if mnist else demo_data.bundled(rng)
    folder = folder or _fresh_folder()
    if folder.exists() and any(folder.iterdir()):
        raise CuelineError(f"{folder} is not empty. Name a new folder.")
    (folder / "inbox").mkdir(parents=True)
    settings = {"stream": {"domain_width": 10}, "schedule": {"every": 1, "max_wait": 0}}
    config.write(folder / "config.yaml", config.validated(folder, settings))
    _save(folder / "source.npz", _turned(source, 0))
    _save(folder / "probes.npz", _at_every_angle(test[:_PROBES_PER_ANGLE]))
    _save(folder / "test.npz", _at_every_angle(test))
    drifting = _turned(Samples(stream.x), np.linspace(0, 90, len(stream)))
    for number, rows in enumerate(np.array_split(np.arange(len(stream)), 9), start=1):
        _save(folder / "inbox" / f"part-{number}.npz", drifting[rows])
    x = _turned(test[:1], 90).x
    tensor = {"name": "x", "datatype": "UINT8", "shape": x.shape, "data": x.ravel().tolist()}
    (folder / "request.json").write_text(json.dumps({"inputs": [tensor]}))
    return folder


def await_adaptation(project: Project, progress: Progress) -> None:
    """Return once the running daemon has worked through the inbox."""
    store = project.store
    while waiting_files(project.inbox) or store.ledger.backlog():
        total = store.ledger.streamed()
        progress("Adapting as the digits turn", total - store.ledger.backlog(), total)
        _pause(project)


def awaited_estimates(project: Project) -> list[dict[str, Any]]:
    """The daemon brings them up to date once it has nothing left to learn."""
    store = project.store
    while True:
        newest, known = store.stream.last_ids(), store.estimates.latest()
        manifest = store.versions.manifest(live := project.version(None))
        models = (str(domain.model_key) for domain in answering(manifest, newest))
        if all(d in known and known[d].model == m for d, m in zip(newest, models, strict=True)):
            return estimates(store, live)
        _pause(project)


def _pause(project: Project) -> None:
    if failure := project.store.events.last_of(["failed"]):
        raise CuelineError(failure.message)
    time.sleep(0.3)


def free_port(project: Project) -> int:
    """The configured port, or 0 (any free port) if it is taken."""
    serve = project.settings.serve
    try:
        listen(serve.host, serve.port).close()
    except CuelineError:
        return 0
    return serve.port


def _fresh_folder() -> Path:
    names = (f"cueline-demo{f'-{n}' if n > 1 else ''}" for n in itertools.count(1))
    return next(Path(name) for name in names if not Path(name).exists())


def _turned(samples: Samples, angles: np.ndarray | float) -> Samples:
    context = np.broadcast_to(angles, len(samples)).astype(float)
    return Samples(demo_data.turn(samples.x, context), context, samples.y)


def _at_every_angle(samples: Samples) -> Samples:
    return Samples.join(*(_turned(samples, angle) for angle in _ANGLES))


def _save(path: Path, samples: Samples) -> None:
    np.savez(path, **{name: array for name, array in vars(samples).items() if array is not None})
