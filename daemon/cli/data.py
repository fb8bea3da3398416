"""Commands that take a file, or write one."""

from pathlib import Path

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import (
    DATA,
    command,
    emit,
    open_project,
    progress_bar,
    refresh_estimates,
)
from cueline.daemon.ops.formatting import in_domains, runs
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.text import printable

version_option = click.option("--version", type=int, help="Use this version, not the live one.")
cue_option = click.option("--cue-only", is_flag=True, help="Ignore the file's context.")


@command("predict frames.npz --output answers.npz")
@click.argument("file", type=DATA)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="An .npz or .csv file for the answers. For a detector, .npz or .json (COCO results).",
)
@version_option
@cue_option
def predict(file: Path, output: Path, version: int | None, cue_only: bool, as_json: bool) -> None:
    """Predict for every sample in FILE. Needs no daemon."""
    from cueline.daemon.ops.data.predict import predict_file

    with progress_bar() as progress:
        result = predict_file(open_project(), file, output, version, cue_only, progress)
    done = "Wrote {samples:,} predictions of version {version} to {output}."
    emit(as_json, result, done.format_map)


@command("evaluate checked.npz")
@click.argument("file", type=DATA)
@version_option
@cue_option
def evaluate(file: Path, version: int | None, cue_only: bool, as_json: bool) -> None:
    """Score a version on labelled samples, beside the frozen version 1."""
    from cueline.daemon.ops.data.evaluate import evaluate

    with progress_bar() as progress:
        report = evaluate(open_project(), file, version, cue_only, progress)
    emit(as_json, report, views.evaluation)


@command("teach checked.csv")
@click.argument("file", type=DATA)
def teach(file: Path, as_json: bool) -> None:
    """Train the domains that the labelled samples in FILE cover, and make that version live.

    It is a way out where samples are held, and it can add a class. The daemon may keep running.
    """
    from cueline.daemon.ops.versions.teach import teach

    with progress_bar() as progress:
        report = teach(project := open_project(), file, progress)
    emit(as_json, report, _taught)
    refresh_estimates(project)


@command("probe checked.csv")
@click.argument("file", type=DATA)
def probe(file: Path, as_json: bool) -> None:
    """Add the labelled samples in FILE as probes, and score all versions on them."""
    from cueline.daemon.ops.setup.probe import add_probes

    with progress_bar() as progress:
        report = add_probes(project := open_project(), file, progress)
    emit(as_json, report, _probed)
    refresh_estimates(project)


@command("export 12 model.keras")
@click.argument("version", type=int)
@click.argument("output", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--by-context", is_flag=True, help="Route by a second input, not by the cue head.")
def export(version: int, output: Path, by_context: bool, as_json: bool) -> None:
    """Write VERSION, routing included, as a .keras, .onnx or .tflite file that needs no cueline."""
    from cueline.daemon.ops.versions.export import export

    with progress_bar() as progress:
        report = export(open_project(), version, output, by_context, progress)
    emit(as_json, report, _exported)


@command("ingest monday.csv frames/")
@click.argument("files", metavar="FILE...", type=DATA, nargs=-1, required=True)
def ingest(files: tuple[Path, ...], as_json: bool) -> None:
    """Store the samples in files or folders, for the daemon to learn from. The files stay."""
    from cueline.daemon.ops.data.ingest import ingest_files

    report = ingest_files(open_project(), files)
    emit(as_json, report, "Read {samples:,} samples, of which {new:,} were new.".format_map)


def _taught(report: Report) -> str:
    lines = [
        f"Version {report['version']} is live. It learnt {report['samples']:,} labelled samples "
        f"{in_domains(report['domains'])}."
    ]
    if new := report["new_classes"]:
        lines.append(f"New classes, known in those domains: {', '.join(map(str, new))}.")
    return "\n".join(map(printable, [*lines, *views.aftermath(report)]))


def _probed(report: Report) -> str:
    if not report["new"]:
        return "All of these are probes already."
    text = (
        f"Added {report['new']:,} probes {in_domains(report['domains'])}, and scored "
        f"{report['scored']:,} versions on them. See `cueline metrics`."
    )
    gone = f"\nVersions {runs(report['unscored'])} have no weights left, and keep their scores."
    return text + gone * bool(report["unscored"])


def _exported(report: Report) -> str:
    boxes = "boxes as rows of x1, y1, x2, y2, class and score. The classes count from 0:"
    gives = boxes if report["outputs"] == ["detections"] else "the probabilities of"
    return printable(
        f"Wrote version {report['version']} to {report['output']}. It takes "
        f"{' and '.join(report['inputs'])}, and gives {gives} "
        f"{', '.join(map(str, report['classes']))}."
    )


COMMANDS = (predict, evaluate, teach, probe, export, ingest)
