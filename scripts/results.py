"""What the benchmark and the baselines share: their options, and how results are told and kept."""

import json
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click
import numpy as np
from scenarios import GROUPS, SCENARIOS
from scenarios.base import FILES
from scoring import MEASURES, Figures

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
_OPTIONS = (
    click.argument(
        "names",
        nargs=-1,
        type=click.Choice([*GROUPS, *SCENARIOS]),
        required=True,
        metavar="NAME...",
    ),
    click.option("--data", type=_FOLDER, required=True, help="Folder of the data sets."),
    click.option("--models", type=_FOLDER, help="Folder of the models. [default: DATA/../models]"),
    click.option("--seeds", default=1, help="How many seeds to run."),
    click.option("--first-seed", default=0),
    click.option(
        "--output", type=click.Path(path_type=Path), help="Append a JSON line for each run."
    ),
    click.option(
        "--files",
        type=click.IntRange(1),
        default=FILES,
        help=f"Cut the stream into at least so many. The protocol asks for {FILES} or more.",
    ),
)
NAMES = f"Groups: {', '.join(GROUPS)}.\n\nScenarios: {', '.join(SCENARIOS)}."
_SHOWN_HARMS = 5


def options(command: Callable[..., None]) -> Callable[..., None]:
    return reduce(lambda result, option: option(result), reversed(_OPTIONS), command)


def append(output: Path | None, result: Figures) -> None:
    """In one write, so that runs side by side can share a file."""
    if output:
        with output.open("ab", buffering=0) as file:
            file.write(json.dumps(_rounded(result), ensure_ascii=False).encode() + b"\n")


def summarise(title: str, runs: list[Figures]) -> None:
    click.echo(f"{title}: mean of {len(runs)}, version 1 → adapted")
    for where, first in runs[0]["scores"].items():
        cells = []
        for measure in (name for name in (*MEASURES, "miou", "watched_iou") if name in first):
            pairs = [run["scores"][where][measure] for run in runs]
            frozen, adapted = np.array([(pair["frozen"], pair["adapted"]) for pair in pairs]).T
            spread = f" ({adapted.min():.2f} to {adapted.max():.2f})" if len(runs) > 1 else ""
            cells.append(f"{measure} {frozen.mean():.2f} → {adapted.mean():.2f}{spread}")
        click.echo(f"  {where}: {', '.join(cells)}")
    harms = sorted((harm for run in runs for harm in run["harm"]), key=lambda harm: -harm["loss"])
    click.echo(f"  HARM, {len(harms)} times; the largest:" if harms else "  no harm")
    for harm in harms[:_SHOWN_HARMS]:
        domain = "" if harm["domain"] is None else f", domain {harm['domain']:g}"
        loss = f"{harm['measure']} −{harm['loss']:.1f} ± {harm['error']:.1f}"
        click.echo(f"    {harm['where']}{domain}: {loss}, on {harm['n']:,} samples")


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(each) for each in value]
    if isinstance(value, float):
        return round(value, 3) if abs(value) >= 1 else float(f"{value:.4g}")
    return value
