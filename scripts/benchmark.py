"""Run scenarios through the `cueline` command, as an operator would, and print their figures.

uv run scripts/benchmark.py --data DATA rotate skew --seeds 3
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np
from audit import gate_errors
from scenarios import SCENARIOS, Arrays, Scenario, join
from sklearn.metrics import jaccard_score

QUICK = (
    "rotate",
    "squash",
    "still",
    "skew-still",
    "skew",
    "jump",
    "keystroke",
    "coil20",
    "gas",
    "elec2",
)


@dataclass
class Run:
    folder: Path
    environment: dict[str, str]
    scores: dict[str, list[float]] = field(default_factory=dict)
    """Frozen and adapted accuracy, by test."""
    seconds: float = 0.0
    """Of processor time, which other jobs on the machine do not change."""
    wall: float = 0.0

    def cueline(self, *arguments: object) -> Any:
        command = [sys.executable, "-m", "cueline.daemon.cli", *map(str, arguments), "--json"]
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
        )
        if done.returncode and not done.stdout:  # A refused bridge still reports.
            raise click.ClickException(done.stderr)
        return json.loads(done.stdout)

    def timed(self, *arguments: object) -> Any:
        before = os.times()
        result = self.cueline(*arguments)
        *_, user, system, wall = np.subtract(os.times(), before)
        self.seconds += user + system
        self.wall += wall
        return result

    def play(self, scenario: Scenario, seed: int) -> None:
        options = [f"--{name}={value}" for name, value in scenario.options.items()]
        with tempfile.TemporaryDirectory() as scratch:
            if scenario.source:
                options.append(
                    f"--source={scenario.form(Path(scratch) / 'source', scenario.source)}"
                )
            self.timed("init", ".", "--seed", seed, *options)
        for number, file in enumerate(scenario.files, start=1):
            scenario.form(self.folder / "inbox" / str(number), _unlabelled(file))
            self.timed("run", "--once")
            if scenario.score_each_file:
                self.score(scenario, f", after file {number}")
        if scenario.bridged:
            before, bridge = self.seconds, self.timed("bridge")
            readings = {name: round(value, 2) for name, value in bridge["label_free"].items()}
            click.echo(f"  bridge, {self.seconds - before:.0f} s: {bridge['verdict']}, {readings}")
            self.timed("run", "--once")
        if not scenario.score_each_file:
            self.score(scenario)

    def score(self, scenario: Scenario, suffix: str = "") -> None:
        for name, test in scenario.tests.items():
            file = scenario.form(self.folder / f"test {name}".replace(".", ","), _unlabelled(test))
            routing = ["--cue-only"] if name.startswith("cue") else []
            answers = self.labels(file, "--version=1"), self.labels(file, *routing)
            self.scores[name + suffix] = [score(test["y"], found, scenario) for found in answers]
            if (label := scenario.watched) is not None:
                own = [score(test["y"], found, scenario, [label]) for found in answers]
                self.scores[f"{name}, class {label}"] = own

    def labels(self, file: Path, *options: str) -> np.ndarray:
        self.cueline("predict", file, "--output", "out.npz", *options)
        return np.load(self.folder / "out.npz")["label"]

    def account(self) -> str:
        status = self.cueline("status")
        samples = ", ".join(f"{status['samples'][state]} {state}" for state in ("learnt", "steady"))
        kinds = {hold["kind"] for hold in status["held"]}
        held = {k: sum(h["samples"] for h in status["held"] if h["kind"] == k) for k in kinds}
        times = f"{self.seconds:.0f} s ({self.wall:.0f} by the clock)"
        return f"{times}, {status['versions']} versions, {samples}, held {held}"


def score(
    truth: np.ndarray, found: np.ndarray, scenario: Scenario, classes: list[int] | None = None
) -> float:
    """Accuracy, or mIoU for masks, in %. It does not rest on cueline's own measures."""
    if truth.ndim == 1:
        return 100 * float((found == truth).mean())
    marked = truth != scenario.options.get("void")
    return 100 * jaccard_score(truth[marked], found[marked], labels=classes, average="macro")


def _unlabelled(arrays: Arrays) -> Arrays:
    return {name: values for name, values in arrays.items() if name != "y"}


def summarise(title: str, runs: list[Run]) -> None:
    click.echo(f"{title}: mean of {len(runs)}, {np.mean([run.seconds for run in runs]):.0f} s")
    for test in runs[0].scores:
        frozen, adapted = np.array([run.scores[test] for run in runs]).T
        spread = f" ({adapted.min():.2f} to {adapted.max():.2f})" if len(runs) > 1 else ""
        click.echo(f"  {test}: frozen {frozen.mean():.2f}, adapted {adapted.mean():.2f}{spread}")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*SCENARIOS, "quick"]), required=True)
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    required=True,
    help="Folder of the data sets.",
)
@click.option("--seeds", default=1, help="How many seeds to run.")
@click.option("--first-seed", default=0)
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Such as learn.method=iada."
)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the projects in this folder.")
def main(
    names: tuple[str, ...],
    data: Path,
    seeds: int,
    first_seed: int,
    settings: tuple[str, ...],
    keep: Path | None,
) -> None:
    environment = {
        "CUELINE_" + key.upper().replace(".", "__"): value
        for key, value in (setting.split("=", 1) for setting in settings)
    }
    for name in QUICK if "quick" in names else names:
        title, runs = " ".join([name, *settings]), []
        for seed in range(first_seed, first_seed + seeds):
            with tempfile.TemporaryDirectory() as scratch:
                run = Run((keep or Path(scratch)) / f"{name}-{seed}", environment)
                run.folder.mkdir(parents=True)
                scenario = SCENARIOS[name](data, np.random.default_rng(seed))
                run.play(scenario, seed)
                verdicts = {}
                if "task" not in scenario.options:
                    verdicts = dict(gate_errors(run.folder, join(scenario.files)))
                click.echo(f"{title}, seed {seed}: {run.account()}, gate {verdicts}")
                runs.append(run)
        summarise(title, runs)


if __name__ == "__main__":
    main()
