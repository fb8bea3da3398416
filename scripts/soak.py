"""Many increments under requests: memory, open files and time per increment must stay flat.

uv run scripts/soak.py --increments 2000
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
import orbits
import psutil
from timing import Client, serving

from cueline.daemon.ops.project import Project

_REPORTS, _AHEAD, _WINDOW = 8, 5, 20
_MAX_GROWTH = 1.25
_SECONDS_EACH = 30


def reading(project: Project, pid: int, span: int) -> dict[str, float]:
    daemon, versions = psutil.Process(pid), project.store.versions
    worker = max(daemon.children(), key=lambda child: child.memory_info().rss)
    last = versions.count()
    times = np.diff([versions.get(v).created_at for v in range(last - span + 2, last + 1)])
    found = {"seconds an increment": float(np.median(times))}
    for name, process in {"daemon": daemon, "worker": worker}.items():
        found |= {
            f"{name} MiB": process.memory_info().rss / 2**20,
            f"{name} files": process.num_fds(),
        }
    return found


@click.command(help=__doc__)
@click.option("--increments", default=2_000)
def main(increments: int) -> None:
    rng, readings, span = np.random.default_rng(0), [], increments // _REPORTS
    with tempfile.TemporaryDirectory() as scratch:
        token = orbits.start(folder := Path(scratch), rng)
        project, angle, requests = Project.open(folder / "config.yaml"), 0, 0
        deadline = time.monotonic() + _SECONDS_EACH * increments
        with serving(folder, "run") as (url, pid):
            client = Client(url)
            while len(readings) < _REPORTS and time.monotonic() < deadline:
                if project.store.ledger.backlog() < _AHEAD * _WINDOW:
                    client(
                        "/ingest",
                        orbits.packed(orbits.orbit(angle, angle + 5, _WINDOW, rng)),
                        token,
                    )
                    angle += 5
                client("/predict", b'{"x": [1, 0]}')  # Any failure raises.
                requests += 1
                time.sleep(0.02)
                if (count := project.store.versions.count()) > span * (len(readings) + 1):
                    readings.append(reading(project, pid, span))
                    click.echo(
                        f"{count}: " + ", ".join(f"{v:.3g} {k}" for k, v in readings[-1].items())
                    )
    grown = [
        name for name, value in readings[-1].items() if value > _MAX_GROWTH * readings[1][name]
    ]
    if grown or len(readings) < _REPORTS:
        raise click.ClickException(f"Grew, or stalled: {', '.join(grown)}.")
    click.echo(f"Flat, over {requests:,} requests.")


if __name__ == "__main__":
    main()
