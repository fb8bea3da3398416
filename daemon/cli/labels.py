"""Commands that ask for labels, and take them."""

from pathlib import Path

import click

from cueline.daemon.cli.shared import DATA, command, emit, open_project, refresh_estimates
from cueline.daemon.ops.formatting import counted, places
from cueline.daemon.ops.project import operator
from cueline.daemon.ops.reports.queries import Report
from cueline.daemon.text import printable
from cueline.store.records import Receipt

_MAX_COUNT = 2_000


@command("ask --count 40 --output to-label")
@click.option(
    "--count", type=click.IntRange(1, _MAX_COUNT), default=40, show_default=True, help="How many."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    help="A new folder for images, a .csv file for rows, or an .npz file for either.",
)
@click.option("--domain", metavar="D", help="Ask in this domain, not where labels are needed most.")
def ask(count: int, output: Path, domain: str | None, as_json: bool) -> None:
    """Write out the stored samples whose labels would help most."""
    from cueline.daemon.ops.labels.ask_files import ask

    emit(as_json, ask(open_project(), count, output, domain), _asked)


@command("label to-label")
@click.argument("file", type=DATA)
def label(file: Path, as_json: bool) -> None:
    """Give labels: a filled-in file from `ask`, or whole labelled samples that came late.

    The daemon uses them at its next look. They narrow the estimates, and train a domain or take it
    back to version 1 where they show that to be better.
    """
    from cueline.daemon.stream.labelling import take_labels

    project = open_project()
    receipt = take_labels(project.store, file, project.settings.data, operator())
    runs = project.store.control.trainer() is not None
    emit(as_json, receipt, lambda receipt: _taken(receipt, runs))
    refresh_estimates(project)


def _asked(report: Report) -> str:
    what, where = counted(report["samples"], "sample"), places(report["domains"])
    return (
        f"Wrote {what} to {printable(report['output'])}. Their domains: {where}.\n"
        "Fill in their labels, and give them to `cueline label`."
    )


def _taken(receipt: Receipt, runs: bool) -> str:
    lines = [f"Took {counted(receipt['labels'], 'label')}, of which {receipt['new']:,} were new."]
    if receipt["unseen"]:
        lines.append(f"{receipt['unseen']:,} of their samples were not in the store, and are now.")
    if new := receipt["new_classes"]:
        names = printable(", ".join(map(str, new)))
        lines.append(f"New classes, each added once it has three labels: {names}.")
    when = "The daemon uses them at its next look" if runs else "`cueline run` will use them"
    return "\n".join([*lines, *[f"{when}; `cueline events` tells how."] * bool(receipt["new"])])


COMMANDS = (ask, label)
