"""Commands that only read the store."""

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import emit, json_option, open_project
from cueline.daemon.ops import reports
from cueline.daemon.ops.measures import ROUTINGS

routing_option = click.option(
    "--routing",
    type=click.Choice(ROUTINGS),
    default="context",
    show_default=True,
    help="Score by context, by the cue head, or with the newest domain model alone.",
)


@click.command(epilog="Example: cueline status")
@json_option
def status(as_json: bool) -> None:
    """Show the live version, domains, backlog, next run and anything held."""
    emit(as_json, reports.status(open_project()), views.status)


@click.command(epilog="Example: cueline history --routing cue")
@routing_option
@json_option
def history(routing: str, as_json: bool) -> None:
    """List every version with its verdict and measures."""
    emit(as_json, reports.history(open_project()), lambda rows: views.history(rows, routing))


@click.command(epilog="Example: cueline show 12")
@click.argument("version", type=int)
@json_option
def show(version: int, as_json: bool) -> None:
    """Explain one version: samples, settings, gate readings and domains."""
    emit(as_json, reports.show(open_project(), version), views.show)


@click.command(epilog="Example: cueline metrics --routing newest")
@routing_option
@click.option("--all", "every_version", is_flag=True, help="Show a row for every version.")
@json_option
def metrics(routing: str, every_version: bool, as_json: bool) -> None:
    """Show accuracy by version and domain, with DA, CF and the other measures."""
    report = reports.metrics(open_project())
    emit(as_json, report, lambda report: views.metrics(report, routing, every_version))


@click.command(epilog="Example: cueline events --last 20")
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help="Only the latest N.")
@json_option
def events(last: int | None, as_json: bool) -> None:
    """List what happened, oldest first."""
    emit(as_json, reports.events(open_project(), last), views.events)


COMMANDS = (status, history, show, metrics, events)
