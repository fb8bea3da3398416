"""Check `estimates`, `ask` and `label` on projects that the benchmark has kept.

uv run scripts/benchmark.py --data DATA --keep KEPT --output results.jsonl quick gas jump
uv run scripts/knowing.py --data DATA --kept KEPT results.jsonl
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.testing import CliRunner
from forms import Arrays, arrays
from scenarios import SCENARIOS, Scenario, join, take
from scoring import Figures, is_scored, thinned

import cueline
from cueline.daemon.cli.main import main as commands
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.probe_scores import stored_probes

_MODELS = {"live": "adapted", "frozen": "frozen"}
_MIN_SAMPLES, _ATC_SAMPLES = 20, 300
_FAR_BELOW, _APART = 0.15, 0.1
_NAMING_LABELS, _NAMING_DOMAINS = 40, 4
_TEACHING = {"gas": 120, "jump": 100}
"""How many labels each gets. gas has six batches."""


class Kept:
    """A copy of a kept project, with the truth about its stream."""

    def __init__(self, folder: Path, scenario: Scenario) -> None:
        self.folder, self.scenario = folder, scenario
        self.run("db", "upgrade")
        self.project, self.api = Project.open(folder / "config.yaml"), cueline.open(folder)
        stream = join(scenario.files)
        self.stream = take(stream, is_scored(stream["y"]))
        self.domains = self.project.axis.domain(self.stream["context"])

    def run(self, *words: object) -> Any:
        words = ("-c", self.folder / "config.yaml", *words, "--json")
        result = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
        if result.exit_code:
            raise click.ClickException(result.output)
        return json.loads(result.stdout)

    def estimates(self) -> dict[float, Figures]:
        return {each["domain"]: each for each in self.run("status")["estimates"]}

    def label_asked(self, count: int, *options: object) -> None:
        self.run("ask", "--count", count, "--output", file := self.folder / "ask.npz", *options)
        asked = np.load(file)
        ids, y = asked["id"], np.empty(len(asked["id"]), self.stream["y"].dtype)
        for row, (x, context) in enumerate(zip(asked["x"], asked["context"], strict=True)):
            there = take(self.stream, self.stream["context"] == context)
            distances = abs(there["x"].reshape(-1, x.size) - x.ravel().astype(float)).sum(1)
            y[row] = there["y"][distances.argmin()]
        self.run("label", arrays(self.folder / "answers", {"id": ids, "y": y}))

    def answers(self, samples: Arrays, model: str) -> cueline.Answers:
        version = 1 if model == "frozen" else None
        return self.api.predict(samples["x"], samples["context"], version=version)

    def accuracy(self, samples: Arrays, model: str = "live") -> float:
        return float(np.mean(self.answers(samples, model).label == samples["y"]))


def without_labels(kept: Kept, truths: list[Figures]) -> list[Figures]:
    """ATC (Garg et al. 2022) is the share of confidences over the source's threshold."""
    found, probes, rows = kept.estimates(), stored_probes(kept.project.store), []
    source = threshold = np.nan
    if probes:
        p = kept.api.predict(probes.x, probes.context, version=1).probabilities
        source = np.mean(p.argmax(1) == probes.y)
        threshold = np.quantile(p.max(1), 1 - source)
    for truth in truths:
        there = take(kept.stream, kept.domains == truth["domain"])
        there, estimate = (
            take(there, thinned(len(there["x"]), _ATC_SAMPLES)),
            found[truth["domain"]],
        )
        for model, name in _MODELS.items():
            actual = truth["accuracy"][name] / 100
            atc = np.mean(kept.answers(there, model).probabilities.max(1) >= threshold)
            well = model == "live" and estimate["verdict"] == "well"
            rows.append(
                (estimate[model] or {})
                | {"actual": actual, "atc": atc if probes else np.nan}
                | {"false_comfort": bool(well and actual <= source - _FAR_BELOW)}
            )
    return rows


def naming(kept: Kept, truths: list[Figures], rng: np.random.Generator) -> list[tuple[bool, bool]]:
    """Whether the better model is named, with labels from `ask` and with random ones."""
    gaps = {t["domain"]: t["accuracy"]["adapted"] - t["accuracy"]["frozen"] for t in truths}
    apart = sorted((d for d in gaps if abs(gaps[d]) >= 100 * _APART), key=lambda d: abs(gaps[d]))
    found = []
    for domain in apart[:_NAMING_DOMAINS]:  # The closest calls.
        kept.label_asked(_NAMING_LABELS, "--domain", domain)
        rows = rng.permutation(np.flatnonzero(kept.domains == domain))[:_NAMING_LABELS]
        live, frozen = (kept.accuracy(take(kept.stream, rows), model) for model in _MODELS)
        gains = kept.estimates()[domain]["DA"], live - frozen
        found.append((gains[0] * gaps[domain] > 0, gains[1] * gaps[domain] > 0))
    return found


def teaching(kept: Kept, count: int, rng: np.random.Generator | None) -> float:
    """The last test's accuracy after labels from `ask`, or random ones from each held domain."""
    if rng is None:
        kept.label_asked(count)
    else:
        held = {hold["domain"] for hold in kept.run("held", "list") if hold["samples"] >= 100}
        each = [rng.permutation(np.flatnonzero(kept.domains == domain)) for domain in held]
        rows = np.concatenate([rows[: count // len(held)] for rows in each])
        kept.run("label", arrays(kept.folder / "random", take(kept.stream, rows)))
    kept.run("run", "--once")
    return 100 * kept.accuracy([*kept.scenario.tests.values()][-1])


def summary(rows: list[Figures]) -> str:
    known = [row for row in rows if "value" in row]
    value, low, high, actual, atc = (
        np.array([row[name] for row in known]) for name in ("value", "low", "high", "actual", "atc")
    )
    peer = np.ma.masked_invalid(abs(atc - actual)).mean()  # ATC needs probes.
    return (
        f"{len(rows)} estimates, {1 - len(known) / len(rows):.0%} not known; error "
        f"{100 * abs(value - actual).mean():.1f} (ATC {100 * peer:.1f}); "
        f"{np.mean((low <= actual) & (actual <= high)):.0%} in range, of median width "
        f"{100 * np.median(high - low):.1f}; "
        f"{sum(row['false_comfort'] for row in rows)} wrongly well"
    )


@click.command(help=__doc__)
@click.argument("results", type=click.File())
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--kept", "folder", type=click.Path(exists=True, path_type=Path), required=True)
def main(results: Any, data: Path, folder: Path) -> None:
    every, named = [], []
    for result in map(json.loads, results):
        name, seed = result["scenario"], result["seed"]
        scenario = SCENARIOS[name](data, rng := np.random.default_rng(seed))
        if result["method"] != "cueline" or "error" in result or scenario.files[0]["y"].ndim > 1:
            continue
        domains = result["scores"]["stream at the end"]["domains"]
        truths = [each for each in domains if each["n"] >= _MIN_SAMPLES]
        with tempfile.TemporaryDirectory() as scratch:
            copies = (shutil.copytree(folder / f"{name}-{seed}", Path(scratch, c)) for c in "abc")
            (kept := Kept(next(copies), scenario)).run("run", "--once")
            every += (rows := without_labels(kept, truths))
            named += naming(kept, truths, rng)
            click.echo(f"{name}: {summary(rows)}")
            if count := _TEACHING.get(name):
                asked, random = (
                    teaching(Kept(next(copies), scenario), count, r) for r in (None, rng)
                )
                click.echo(f"  with {count} labels: {asked:.1f} from ask, {random:.1f} at random")
    click.echo(f"In all: {summary(every)}")
    asked, random = np.reshape(named, (-1, 2)).sum(0, dtype=int)
    click.echo(f"Of {len(named)} close calls, ask got {asked} right, and random labels {random}.")


if __name__ == "__main__":
    main()
