"""`cueline init`."""

import shlex
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import DATA, FOLDER, command, emit, progress_bar, show_contexts_of
from cueline.daemon.ops.formatting import percent, places
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.settings import METHODS, PixelRange, Settings, TaskName
from cueline.daemon.stream.axis import spell
from cueline.daemon.text import printable

_POSITIVE = click.FloatRange(0, min_open=True)
_NO_GROUND = (
    "No gap parts the classes in this source, so adapting without labels could do harm. "
    "cueline will serve version 1, and hold samples that drift (see gate.max_crowding)."
)
_HEAVY = "ONNX cannot express this model, so servers will load TensorFlow, and need more memory."
_POOR_FIT = (
    "That is little better than guessing. If the model should know these samples, start again "
    "with --classes in the order of its outputs, and --pixels or --columns for its inputs."
)
_GOOD_SCORE = 0.8
_TRY_A_BACKBONE = (
    "The small built-in network does badly on these images. A pretrained one will probably do "
    "better: start again in a new folder with --backbone resnet18."
)
_READING = (
    click.option(
        "--period", type=_POSITIVE, help="The context repeats after this much, such as 24 or 360."
    ),
    click.option("--label", metavar="COLUMN", help="The column of labels."),
    click.option("--context", metavar="COLUMN", help="The column of contexts, DATE+TIME, or none."),
    click.option("--columns", metavar="A,B,C", help="The feature columns, in the model's order."),
    click.option("--header", metavar="A,B,C", help="All columns' names, if the table has none."),
    click.option(
        "--time-zone", metavar="NAME", help="Such as Europe/Berlin. [default: this machine's]"
    ),
    click.option(
        "--task",
        type=click.Choice(get_args(TaskName)),
        help="A class for each sample or each pixel, or boxes around objects.",
    ),
    click.option(
        "--void", type=int, help="The value of unlabelled pixels in masks. [default: 255]"
    ),
)


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how a source is read."""
    return reduce(lambda result, option: option(result), reversed(_READING), function)


@command("init plant --source day.npz --period 24 --domain-width 2")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option(
    "--source", type=DATA, help="Labelled samples: arrays, a table or a folder of images."
)
@click.option(
    "--model", type=DATA, help="A .keras file to adopt as version 1, instead of training."
)
@click.option(
    "--backbone",
    metavar="NAME",
    help="A pretrained image network: resnet18, resnet50, a folder of weights, or none. "
    "[default: resnet18 to detect, else none]",
)
@click.option("--name", help="The project's name in URLs. [default: default]")
@click.option("--probes", type=DATA, help="Labelled samples that only measure.")
@reading_options
@click.option("--domain-width", type=_POSITIVE, help="How much context one model covers.")
@click.option(
    "--method", type=click.Choice(["auto", *METHODS]), help="How to adapt. [default: auto]"
)
@click.option("--classes", metavar="A,B,C", help="The names of --model's outputs.")
@click.option("--pixels", type=click.Choice(get_args(PixelRange)), help="The range --model takes.")
@click.option("--trunk-end", metavar="LAYER", help="The last layer of --model that stays frozen.")
@click.option("--encoder-end", metavar="LAYER", help="The last layer of --model before its head.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), help="Seeds all randomness. [default: 0]"
)
def init(
    folder: Path,
    source: Path | None,
    model: Path | None,
    probes: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Create a project in DIR. Version 1 is trained on the source, or is your own model."""
    from cueline.daemon.graph_runner import needs_tensorflow
    from cueline.daemon.ops.setup.init import init

    if not source and not model:
        raise click.UsageError("Give --source to train on, --model to adopt, or both.")
    ask = _ask_width if sys.stdin.isatty() else None
    with progress_bar() as progress:
        project = init(folder, source, probes, as_settings(given), ask, progress, model)
    show_contexts_of(project.axis)
    version: queries.Report = queries.show(project, 1) | {"domain_width": project.spec.domain_width}
    emit(as_json, version, lambda version: _initialised(folder, project, version))
    score = version["measures"]["context"]["P"]
    if model and score is not None and score < (1 + 1 / 4) / len(version["classes"]):
        click.echo(_POOR_FIT, err=True)
    is_small = project.spec.is_image and project.settings.model.backbone == "none"
    if is_small and score is not None and score < _GOOD_SCORE:
        click.echo(_TRY_A_BACKBONE, err=True)
    manifest = project.store.versions.manifest(1)
    self_trains = project.settings.learn.method not in ("auto", "tracker")
    if self_trains and manifest.crowding > project.settings.gate.max_crowding:
        click.echo(_NO_GROUND, err=True)
    if needs_tensorflow(project.store.blobs, manifest):
        click.echo(_HEAVY, err=True)


def as_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Each option but `name` is the key of the same name in one of these sections."""
    return ({"name": options["name"]} if options.get("name") else {}) | {
        name: {
            key: value
            for key, value in options.items()
            if value is not None and key in type(getattr(Settings(), name)).model_fields
        }
        for name in ("stream", "data", "model", "learn")
    }


def _ask_width() -> float:
    question = "How much context should one model cover (without a context: how many samples)?"
    return click.prompt(question, type=_POSITIVE, err=True)


def _initialised(folder: Path, project: Project, version: queries.Report) -> str:
    count, score = len(version["classes"]), version["measures"]["context"]["P"]
    classes = f"{count} class{'es' * (count > 1)}"
    lines = [f"Version 1 learnt {classes} from {version['samples']:,} samples."]
    if version["method"] == "adopted":
        model = project.settings.model
        lines = [
            f"Version 1 is your model, with {classes}. It stays frozen up to layer "
            f"{model.trunk_end}, and its head follows layer {model.encoder_end}."
        ]
        if project.spec.is_image:
            lines.append(f"It is given pixels in the range {model.pixels} (see --pixels).")
        if columns := [feature.name for feature in project.spec.layout.features]:
            lines.append(printable(f"Its inputs are taken to be {', '.join(columns)}."))
        outputs = ", ".join(map(str, version["classes"]))[:500]
        lines.append(printable(f"Its outputs are taken to be {outputs}."))
    if score is not None:
        lines.append(f"Its {project.spec.metric} on the source's probes is {percent(score)} %.")
    if version["rehearsal"]:
        lines.append(views.rehearsal(version["rehearsal"]))
    domains = places([domain["centre"] for domain in version["domains"]])
    lines += [
        f"Domains are {spell(version['domain_width'])} wide; it covers {domains}.",
        f"Next: cd {shlex.quote(str(folder))} && cueline run, then put files in inbox/.",
    ]
    return "\n".join(lines)


COMMANDS = (init,)
