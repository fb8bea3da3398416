"""`cueline bridge`."""

import sys

import click

from cueline.daemon.cli.control import holds_argument
from cueline.daemon.cli.shared import command, emit, open_project, progress_bar
from cueline.daemon.cli.views import aftermath
from cueline.daemon.ops.formatting import place
from cueline.daemon.ops.reports.queries import Report
from cueline.store.records import BRIDGES


@command("bridge --method shalfs")
@holds_argument
@click.option(
    "--method",
    type=click.Choice(BRIDGES),
    help="ssup trains the model on translated labelled images; shalfs puts the translator in front "
    "of it. [default: ssup, if the store has labelled samples]",
)
def bridge(ids: tuple[int, ...], method: str | None, as_json: bool) -> None:
    """Adapt across a jump in light or camera, to the images held behind it. It needs no labels.

    It crosses to the holds with these numbers in `held list`, or else to the largest run of holds.
    It takes a few minutes, and the daemon may keep running. A refusal has exit code 1.
    """
    from cueline.daemon.ops.versions.bridge import bridge

    with progress_bar() as progress:
        report = bridge(open_project(), ids, method, progress)
    emit(as_json, report, _bridged)
    if report["reasons"]:
        if as_json:
            click.echo(_bridged(report), err=True)
        sys.exit(1)


def _bridged(report: Report) -> str:
    what = (
        f"It crosses to {report['samples']:,} samples in domain {place(report['domain'])}, "
        f"by {report['method']}."
    )
    if report["reasons"]:
        refusal = f"The gate refused version {report['version']}, so the samples stay held."
        advice = "A few labels can cross it: see `cueline ask`."
        return "\n".join([refusal, *report["reasons"], advice])
    return "\n".join([f"Version {report['version']} is live. {what}", *aftermath(report)])


COMMANDS = (bridge,)
