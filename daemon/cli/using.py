"""Commands that run a version on a file."""

from pathlib import Path

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import DATA, emit, json_option, open_project, progress_bar

version_option = click.option("--version", type=int, help="Use this version, not the live one.")
cue_option = click.option("--cue-only", is_flag=True, help="Ignore the file's context.")


@click.command(epilog="Example: cueline predict frames.npz --output answers.npz")
@click.argument("file", type=DATA)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The .npz or .csv file for label, probabilities, domain and version.",
)
@version_option
@cue_option
@json_option
def predict(file: Path, output: Path, version: int | None, cue_only: bool, as_json: bool) -> None:
    """Predict for every sample in FILE. Needs no daemon."""
    from cueline.daemon.ops.predict import predict_file

    with progress_bar() as progress:
        result = predict_file(open_project(), file, output, version, cue_only, progress)
    emit(
        as_json,
        result,
        "Wrote {samples:,} predictions of version {version} to {output}.".format_map,
    )


@click.command(epilog="Example: cueline evaluate checked.npz")
@click.argument("file", type=DATA)
@version_option
@cue_option
@json_option
def evaluate(file: Path, version: int | None, cue_only: bool, as_json: bool) -> None:
    """Score a version on labelled samples, beside the frozen version 1."""
    from cueline.daemon.ops.predict import evaluate

    with progress_bar() as progress:
        report = evaluate(open_project(), file, version, cue_only, progress)
    emit(as_json, report, views.evaluation)


COMMANDS = (predict, evaluate)
