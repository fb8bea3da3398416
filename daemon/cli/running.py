"""Commands that start a project and run it."""

import shlex
from pathlib import Path
from typing import get_args

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import (
    DATA,
    emit,
    interactive,
    json_option,
    open_project,
    port_option,
    progress_bar,
)
from cueline.daemon.cli.text import percent, place, places
from cueline.daemon.ops import reports
from cueline.daemon.settings import MethodName

_POSITIVE = click.FloatRange(0, min_open=True)
_NO_GROUND = (
    "No gap parts the classes in this source, so adapting without labels could do harm. "
    "cueline will serve version 1, and hold samples that drift (see gate.max_crowding)."
)


@click.command(epilog="Example: cueline init plant --source day.npz --period 24 --domain-width 2")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--source", type=DATA, required=True, help="Labelled arrays, table or images.")
@click.option("--probes", type=DATA, help="Labelled samples with contexts, that only measure.")
@click.option(
    "--period", type=_POSITIVE, help="The context repeats after this much, such as 24 or 360."
)
@click.option("--domain-width", type=_POSITIVE, help="How much context one model covers.")
@click.option(
    "--method", type=click.Choice(get_args(MethodName)), help="How to adapt. [default: coss]"
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), help="Seeds all randomness. [default: 0]"
)
@click.option("--label", metavar="COLUMN", help="The column of labels.")
@click.option("--context", metavar="COLUMN", help="The column of contexts, DATE+TIME, or none.")
@click.option("--columns", metavar="A,B,C", help="The feature columns, in the model's order.")
@click.option(
    "--time-zone", metavar="NAME", help="Such as Europe/Berlin. [default: this machine's]"
)
@json_option
def init(
    folder: Path,
    source: Path,
    probes: Path | None,
    period: float | None,
    domain_width: float | None,
    method: str | None,
    seed: int | None,
    as_json: bool,
    **data: str | None,
) -> None:
    """Create a project in DIR, and train version 1 on the source."""
    from cueline.daemon.ops.init import init

    def given(**values: object) -> dict[str, object]:
        return {key: value for key, value in values.items() if value is not None}

    options = {
        "stream": given(period=period, domain_width=domain_width),
        "data": given(**data),
        "learn": given(method=method, seed=seed),
    }
    with progress_bar() as progress:
        project = init(
            folder, source, probes, options, _ask_width if interactive() else None, progress
        )
    version = reports.show(project, 1) | {"domain_width": project.spec.domain_width}
    emit(as_json, version, lambda version: _initialised(folder, version))
    if project.store.versions.manifest(1).crowding > project.settings.gate.max_crowding:
        click.echo(_NO_GROUND, err=True)


@click.command(epilog="Example: cueline run --port 8080")
@port_option
@click.option("--once", is_flag=True, help="Take in the inbox, run all increments, and exit.")
@json_option
def run(port: int | None, once: bool, as_json: bool) -> None:
    """Watch the inbox, adapt on schedule, and serve, until stopped."""
    from cueline.daemon.ops.run import daemon, run_once

    project = open_project()
    if once:
        with progress_bar() as progress:
            run_once(project, progress)
        emit(as_json, reports.status(project), views.status)
        return
    with daemon(project, port) as server:
        _announce(server.url, as_json)
        server.serve()


@click.command(epilog="Example: cueline serve --port 8081")
@port_option
@json_option
def serve(port: int | None, as_json: bool) -> None:
    """Serve the live version and follow it. Never trains."""
    from cueline.daemon.ops.run import server

    listening = server(open_project(), port)
    _announce(listening.url, as_json)
    listening.serve()


def _announce(url: str, as_json: bool) -> None:
    if as_json:  # People read the address in the log.
        emit(as_json, {"url": url}, str)


def _ask_width() -> float:
    question = "How much context should one model cover (without a context: how many samples)?"
    return click.prompt(question, type=_POSITIVE, err=True)


def _initialised(folder: Path, version: reports.Report) -> str:
    score = version["measures"]["context"]["P"]
    scored = "" if score is None else f" It scores {percent(score)} % on the source's probes."
    domains = places([domain["centre"] for domain in version["domains"]])
    return (
        f"Version 1 learnt {len(version['classes'])} classes from {version['samples']:,} samples."
        f"{scored}\nDomains are {place(version['domain_width'])} wide; it covers {domains}.\n"
        f"Next: cd {shlex.quote(str(folder))} && cueline run, then put files in inbox/."
    )


COMMANDS = (init, run, serve)
