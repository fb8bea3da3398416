"""Run scenarios through a cueline daemon, as an operator would, and print their figures.

uv run scripts/benchmark.py --data DATA rotate skew --seeds 3
"""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import audit
import click
import numpy as np
import results
from running import Running
from scenarios import SCENARIOS, Scenario, expanded
from scenarios.base import FILES
from scoring import Figures, Judge, harm
from timing import cueline

from cueline.daemon.ops.project import Project


class Run:
    """One scenario in one project. Settings are spelt as SECTION__KEY."""

    def __init__(self, folder: Path, scenario: Scenario, settings: dict[str, str]) -> None:
        self._folder, self._scenario, self._settings = folder.absolute(), scenario, settings
        self._wall: Counter[str] = Counter()
        self._processor: Counter[str] = Counter()
        self._served: list[np.ndarray] = []
        self._live: list[list[int]] = []
        """For each of the scenario's files, the live version after each of its pieces."""

    def play(self, models: Path, seed: int, files: int = FILES) -> Figures:
        self._init(models, seed)
        project = Project.open(self._folder / "config.yaml")
        start = partial(Running.start, project, form=self._scenario.form, settings=self._settings)
        size = self._store_megabytes()
        with self._timing("stream"), start("run") as daemon:
            self._stream(daemon, files)
        store = {"init": size, "growth": self._store_megabytes() - size}
        with start("serve") as server:  # Another process, so that scoring is not timed.
            judge = Judge(self._scenario, project.axis, partial(server.labels, version=1))
            scores = self._scores(judge, server)
            versions = audit.versions(project.store, judge, server.labels)
        holds = [_hold(vars(hold)) for hold in project.store.holds.all()]
        return {
            "files": len(self._served),
            "scores": scores,
            "harm": harm(scores),
            "wall_seconds": self._wall,
            "processor_seconds": self._processor,
            "store_mb": store,
            "samples": {state.value: n for state, n in project.store.ledger.counts().items() if n},
            "methods": Counter(version["method"] for version in versions),
            "held": sum((Counter({hold["kind"]: hold["count"]}) for hold in holds), Counter()),
            "audit": audit.tally(versions),
            "live_after_file": [version for file in self._live for version in file],
            "versions": versions,
            "holds": holds,
        }

    def _init(self, models: Path, seed: int) -> None:
        scenario = self._scenario
        options = scenario.options | ({"model": models / scenario.model} if scenario.model else {})
        environment = {f"CUELINE_{key}": value for key, value in self._settings.items()}
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, environment):
            if scenario.source:
                options["source"] = scenario.form(Path(scratch) / "source", scenario.source)
            arguments = [f"--{name}={value}" for name, value in options.items()]
            with self._timing("init"):
                cueline(self._folder, "init", ".", "--seed", seed, *arguments)

    def _stream(self, daemon: Running, files: int) -> None:
        for pieces in self._scenario.pieces(files):
            self._live.append([])
            for piece in pieces:
                began = time.monotonic()
                self._served.append(daemon.labels(piece))
                self._wall["predicting"] += time.monotonic() - began
                self._live[-1].append(daemon.learn(piece))

    def _scores(self, judge: Judge, server: Running) -> dict[str, Figures]:
        scores = judge.over_stream(self._served, server.labels)
        if self._scenario.score_each_file:
            for number, (*_, version) in enumerate(self._live[:-1], start=1):
                then = partial(server.labels, version=version)
                scores |= judge.on_tests(then, f", after file {number}")
        return scores | judge.on_tests(server.labels)

    @contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        """Processor time is that of the child processes which end within the block."""
        before = os.times()
        yield
        *_, user, system, wall = np.subtract(os.times(), before).tolist()
        self._processor[phase], self._wall[phase] = user + system, wall

    def _store_megabytes(self) -> float:
        files = (path for path in (self._folder / "state").rglob("*") if path.is_file())
        return sum(path.stat().st_size for path in files) / 1e6


def _hold(fields: Figures) -> Figures:
    told = ("domain", "count", "reason", "readings")
    return {"kind": fields["kind"].value} | {name: fields[name] for name in told}


def account(result: Figures) -> str:
    wall, processor, found = result["wall_seconds"], result["processor_seconds"], result["audit"]
    return (
        f"init {wall['init']:.0f} s and stream {wall['stream']:.0f} s by the clock, "
        f"{processor.total():.0f} s of processor, store +{result['store_mb']['growth']:.0f} MB\n"
        f"  versions {dict(result['methods'])}, held {dict(result['held'])}\n"
        f"  {found['live']} went live: worse than {found['worse_than']}, "
        f"harm against {found['harm_against']}; "
        f"{found['refused']} refused, {found['wrongly_refused']} wrongly"
    )


@click.command(help=__doc__, epilog=results.NAMES)
@results.options
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Such as learn.method=iada."
)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the projects in this folder.")
def main(
    names: tuple[str, ...],
    data: Path,
    models: Path | None,
    seeds: int,
    first_seed: int,
    output: Path | None,
    files: int,
    settings: tuple[str, ...],
    keep: Path | None,
) -> None:
    pairs = dict(setting.split("=", 1) for setting in settings)
    spelt = {key.upper().replace(".", "__"): value for key, value in pairs.items()}
    failed = []
    for name in expanded(names):
        title, runs = " ".join([name, *settings]), []
        for seed in range(first_seed, first_seed + seeds):
            head = {"scenario": name, "method": "cueline", "seed": seed, "settings": pairs}
            scenario = SCENARIOS[name](data, np.random.default_rng(seed))
            with tempfile.TemporaryDirectory() as scratch:
                run = Run((keep or Path(scratch)) / f"{name}-{seed}", scenario, spelt)
                try:
                    result = run.play(models or data.parent / "models", seed, files)
                except click.ClickException as error:  # The other runs are still of use.
                    result = {"error": error.message}
            results.append(output, head | result)
            click.echo(f"{title}, seed {seed}: {result.get('error') or account(result)}")
            if "error" in result:
                failed.append(name)
            else:
                runs.append(result)
        if runs:
            results.summarise(title, runs)
    if failed:
        raise click.ClickException(f"These runs failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
