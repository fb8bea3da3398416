"""Run BN, Tent, ROID and a labelled reference on the scenarios that bring a model.

uv run scripts/baseline.py --data DATA noise blur --method bn --method roid

As served and at the end, a method knows only the files that it has been given, and normalises with
the statistics of their last 500 samples. The papers let it see each batch before it answers, so
that score is reported too, as "own batches".
"""

import time
from functools import partial
from pathlib import Path

import baselines  # noqa: F401
import click
import keras
import numpy as np
import results
from baselines.bn import BATCH, BatchNorm, probabilities_of
from baselines.roid import Roid
from baselines.tent import Tent
from forms import Arrays
from resnet import fine_tune
from scenarios import SCENARIOS, Scenario, expanded
from scoring import Figures, Judge, harm

from cueline.daemon.stream.axis import Axis

METHODS = {"bn": BatchNorm, "tent": Tent, "roid": Roid}
LABELLED = "labelled"
_RECENT = 500
_LABELLED_STEPS, _LABELLED_RATE = 200, 5e-4
_OWN_BATCHES = ", own batches"


def judge_of(scenario: Scenario, model: keras.Model) -> Judge:
    axis = Axis(scenario.options["domain-width"], scenario.options.get("period"))
    return Judge(scenario, axis, partial(_labels, model))


def unlabelled(method: BatchNorm, files: list[Arrays], judge: Judge) -> Figures:
    x, served, online = judge.stream["x"], [], []
    arrived = learnt = 0
    for file in files:
        served.append(method.predict(file["x"]))
        arrived += len(file["x"])
        while learnt + BATCH <= arrived or learnt < arrived == len(x):
            online.append(method.adapt(x[learnt : learnt + BATCH]))
            learnt += BATCH
        method.observe(x[:arrived][-_RECENT:])

    def final(samples: Arrays) -> np.ndarray:
        return method.predict(samples["x"])

    def by_batch(samples: Arrays) -> np.ndarray:
        batches = np.array_split(samples["x"], max(1, len(samples["x"]) // BATCH))
        return np.concatenate([method.decide(method.observe(batch)) for batch in batches])

    scores = judge.over_stream(served, final) | judge.on_tests(final)
    own = {"stream" + _OWN_BATCHES: judge.as_served(online)}
    return {"scores": scores | own | judge.on_tests(by_batch, _OWN_BATCHES), "harm": harm(scores)}


def labelled(
    model: keras.Model, reference: Arrays, judge: Judge, rng: np.random.Generator
) -> Figures:
    """It sees no stream, so it is scored on the tests alone."""
    fine_tune(model, reference, _LABELLED_STEPS, _LABELLED_RATE, rng)
    scores = judge.on_tests(partial(_labels, model))
    return {"scores": scores, "harm": harm(scores)}


def play(
    scenario: Scenario, file: Path, methods: list[str], seed: int, files: int
) -> dict[str, Figures]:
    load = partial(keras.saving.load_model, file, compile=False)
    judge, found = judge_of(scenario, load()), {}
    for method in methods:
        keras.utils.set_random_seed(seed)
        rng, began = np.random.default_rng(seed), time.monotonic()
        if method != LABELLED:
            pieces = [piece for parts in scenario.pieces(files) for piece in parts]
            result = unlabelled(METHODS[method](load(), rng), pieces, judge)
        elif scenario.reference:
            result = labelled(load(), scenario.reference(), judge, rng)
        else:
            continue
        found[method] = result | {"wall_seconds": {"with_scoring": time.monotonic() - began}}
    return found


def _labels(model: keras.Model, samples: Arrays) -> np.ndarray:
    return probabilities_of(model, samples["x"]).argmax(1)


@click.command(help=__doc__, epilog=results.NAMES)
@results.options
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice([*METHODS, LABELLED]),
    default=[*METHODS, LABELLED],
    help="[default: all]",
)
def main(
    names: tuple[str, ...],
    data: Path,
    models: Path | None,
    seeds: int,
    first_seed: int,
    output: Path | None,
    files: int,
    methods: list[str],
) -> None:
    for name in expanded(names):
        runs: dict[str, list[Figures]] = {}
        for seed in range(first_seed, first_seed + seeds):
            scenario = SCENARIOS[name](data, np.random.default_rng(seed))
            if not scenario.model:
                click.echo(f"{name}: skipped, as it brings no model.")
                break
            file = (models or data.parent / "models") / scenario.model
            for method, result in play(scenario, file, methods, seed, files).items():
                results.append(output, {"scenario": name, "method": method, "seed": seed} | result)
                runs.setdefault(method, []).append(result)
        for method, found in runs.items():
            results.summarise(f"{name} by {method}", found)


if __name__ == "__main__":
    main()
