"""Run the detection scenarios through a cueline daemon, beside BN and a model given labels.

uv run scripts/detection.py --data DATA cars-day cars-haze cars-night

Boxes under 8 pixels high are ignored, whether they are true or found.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import forms
import numpy as np
import results
from forms import Arrays
from running import Running
from scenarios import Scenario, join, roads
from scenarios.base import FILES
from scoring import Figures
from timing import cueline

from cueline.daemon.measure.scores import BoxScorer
from cueline.daemon.ops.project import Project
from cueline.store.records import Samples
from cueline.store.tasks.detection import CLASS, IGNORED, SCORE

_MIN_HEIGHT = 8
_RECENT = 100
"""BN takes its statistics from so many of the stream's last frames."""
Detect = Callable[[Arrays], np.ndarray]


def score(found: np.ndarray, samples: Arrays) -> Figures:
    found, truth, height = found.copy(), samples["y"].copy(), samples["x"].shape[1]
    for boxes, instead in ((found, 0), (truth, IGNORED)):
        small = (boxes[..., 3] - boxes[..., 1]) * height < _MIN_HEIGHT
        boxes[..., SCORE][small & (boxes[..., SCORE] > 0)] = instead
    (scorer := BoxScorer(len(roads.CLASSES))).add(
        Samples(samples["x"], y=truth), found, np.zeros(len(truth))
    )
    figures = {"AP": scorer.score()} | scorer.measures()
    return {name: round(100 * value, 1) for name, value in figures.items()}


def served(server: Running, samples: Arrays, version: int | None = None) -> np.ndarray:
    found = server.outputs(samples, ["boxes", "label", "scores"], version)
    corners = found["boxes"] / np.tile(samples["x"].shape[2:0:-1], 2)
    return np.dstack([corners, np.searchsorted(roads.CLASSES, found["label"]), found["scores"]])


def on_tests(scenario: Scenario, detect: Detect) -> Figures:
    return {name: score(detect(test), test) for name, test in scenario.tests.items()}


def initialised(folder: Path, scenario: Scenario, seed: int) -> Figures:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        options = scenario.options | {"source": roads.coco(Path(scratch) / "day", scenario.source)}
        began = time.monotonic()
        cueline(folder, "init", ".", "--seed", seed, *(f"--{k}={v}" for k, v in options.items()))
    return {"init_seconds": round(time.monotonic() - began)}


def adapted(project: Project, scenario: Scenario) -> Figures:
    pieces, answers = [piece for file in scenario.pieces(FILES) for piece in file], []
    with Running.start(project, "run", forms.arrays, {}) as daemon:
        began = time.monotonic()
        for piece in pieces:
            answers.append(served(daemon, piece))
            daemon.learn(piece)
        seconds, frozen = round(time.monotonic() - began), partial(served, daemon, version=1)
        found = {"frozen": on_tests(scenario, frozen)}
        if pieces:
            found["cueline"] = on_tests(scenario, partial(served, daemon))
            found["cueline"]["as served"] = score(np.concatenate(answers), stream := join(pieces))
            found["frozen"]["as served"] = score(frozen(stream), stream)
    versions = project.store.versions.all().values()
    return found | {
        "stream_seconds": seconds,
        "versions": Counter(f"{version.method} {version.verdict}" for version in versions),
        "held": sum(hold.count for hold in project.store.holds.all()),
    }


def baselines(project: Project, scenario: Scenario, steps: int, seed: int) -> Figures:
    """Both start from version 1, and are scored on the last test."""
    from cueline.daemon.learn.data.examples import Examples
    from cueline.daemon.learn.training.batch_norm import BatchNormTrainer
    from cueline.daemon.learn.workspace import Workspace

    assert scenario.reference
    manifest, rng = project.store.versions.manifest(1), np.random.default_rng(seed)
    workspace = Workspace(project.store, manifest, project.settings)
    trainer, numbers = (
        BatchNormTrainer(workspace.domain_model),
        np.searchsorted(roads.CLASSES, manifest.spec.classes),
    )
    name, test = [*scenario.tests.items()][-1]

    def scored() -> Figures:
        found = workspace.domain_model.observe(test["x"]).predictions
        found[..., CLASS] = numbers[found[..., CLASS].astype(int)]
        return {name: score(found, test)}

    workspace.load(manifest.first)
    with workspace.trying():
        trainer.estimate_statistics(rng.permutation(scenario.files[-1]["x"][-_RECENT:]))
        renormalised = scored()
    labelled = scenario.reference()
    boxes = labelled["y"].copy()
    boxes[..., SCORE] *= np.isin(boxes[..., CLASS], numbers)
    boxes[..., CLASS] = (boxes[..., CLASS, None] == numbers).argmax(-1)
    rate = project.settings.learn.restyle.learning_rate
    trainer.fit(Examples.of(labelled["x"], boxes), None, steps, rate, rng, augment=True)
    return {"bn": renormalised, "labelled": scored()}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(roads.SCENARIOS), required=True)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--seed", default=0)
@click.option("--output", type=click.Path(path_type=Path), help="Append a JSON line for each run.")
@click.option(
    "--keep",
    type=click.Path(path_type=Path),
    help="Keep the projects in this folder. One that is there with only version 1 is used.",
)
@click.option("--labelled-steps", default=600, help="For the reference. 0 leaves out baselines.")
def main(
    names: tuple[str, ...],
    data: Path,
    seed: int,
    output: Path | None,
    keep: Path | None,
    labelled_steps: int,
) -> None:
    for name in names:
        scenario = roads.SCENARIOS[name](data, np.random.default_rng(seed))
        with tempfile.TemporaryDirectory() as scratch:
            folder = (keep or Path(scratch)).absolute() / f"{name}-{seed}"
            result = {} if folder.exists() else initialised(folder, scenario, seed)
            project = Project.open(folder / "config.yaml")
            if project.store.ledger.streamed():
                raise click.ClickException(f"{folder} has had its stream already. Remove it.")
            result |= adapted(project, scenario)
            if scenario.reference and labelled_steps:
                result |= baselines(project, scenario, labelled_steps, seed)
        results.append(output, {"scenario": name, "seed": seed} | result)
        for key, value in result.items():
            click.echo(f"{name}, {key}: {value}")


if __name__ == "__main__":
    main()
