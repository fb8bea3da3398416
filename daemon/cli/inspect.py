"""Commands that only read the store."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import command, emit, open_project
from cueline.daemon.ops import outputs
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.reports.csv_export import is_metrics_csv, metrics_rows, write_rows
from cueline.daemon.ops.reports.filters import VERDICTS, Selection
from cueline.daemon.ops.reports.metrics import ROUTINGS

routing_option = click.option(
    "--routing",
    type=click.Choice(ROUTINGS),
    default="context",
    show_default=True,
    help="Score by context, by the cue head, or with the newest domain model alone.",
)


@command("status")
def status(as_json: bool) -> None:
    """Show the live version, domains, backlog, next run and anything held."""
    emit(as_json, queries.status(open_project()), views.status)


@command('history --at "2024-01-31 18:30"')
@click.option("--domain", metavar="D", help="Only versions that trained this domain.")
@click.option("--verdict", type=click.Choice(VERDICTS), help="Only versions with this verdict.")
@click.option("--since", metavar="TIME", help="Only versions made then or later.")
@click.option("--until", metavar="TIME", help="Only versions made then or earlier.")
@click.option("--at", metavar="TIME", help="Only the version that was live then.")
@routing_option
def history(routing: str, as_json: bool, **filters: Any) -> None:
    """List versions with their verdicts and measures. Times without a zone are local."""
    versions = queries.history(open_project(), Selection(**filters))
    emit(as_json, versions, lambda rows: views.history(rows, routing))


@command("show 12")
@click.argument("version", type=int)
def show(version: int, as_json: bool) -> None:
    """Explain one version: samples, settings, gate readings and domains."""
    emit(as_json, queries.show(open_project(), version), views.show)


@command("metrics --routing newest")
@routing_option
@click.option("--all", "every_version", is_flag=True, help="Show a row for every version.")
@click.option(
    "--csv",
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write a row for every version as CSV, to FILE or else to stdout.",
)
def metrics(routing: str, every_version: bool, csv: str | None, as_json: bool) -> None:
    """Show accuracy by version and domain, with DA, CF and the other measures."""
    if csv == "-" and as_json:
        raise click.UsageError("With --json, give --csv a file.")
    if csv and csv != "-":
        if not csv.lower().endswith(".csv"):
            raise click.UsageError("The file for --csv must end in .csv.")
        outputs.check_output(Path(csv), is_metrics_csv)
    report = queries.metrics(open_project())
    if csv:
        with (
            nullcontext(csv) if csv == "-" else outputs.writing(Path(csv)) as path,
            click.open_file(path, "w", "utf-8") as stream,
        ):
            write_rows(stream, metrics_rows(report, routing))
    if as_json or not csv:
        emit(as_json, report, lambda report: views.metrics(report, routing, every_version))


@command("events --last 20")
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help="Only the latest N.")
def events(last: int | None, as_json: bool) -> None:
    """List what happened, oldest first."""
    emit(as_json, queries.events(open_project(), last), views.events)


COMMANDS = (status, history, show, metrics, events)
