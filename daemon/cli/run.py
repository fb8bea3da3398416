"""Commands that run a project."""

import click

from cueline.daemon.cli import views
from cueline.daemon.cli.shared import command, emit, open_project, port_option, progress_bar
from cueline.daemon.ops.reports import queries


@command("run --port 8080")
@port_option
@click.option("--once", is_flag=True, help="Take in the inbox, run all increments, and exit.")
def run(port: int | None, once: bool, as_json: bool) -> None:
    """Watch the inbox, adapt on schedule, and serve, until stopped.

    If another daemon trains the store, this one serves, and takes over when that one goes.
    """
    from cueline.daemon.ops.service.run import daemon, run_once
    from cueline.daemon.web.site import dashboard

    project = open_project()
    if once:
        with progress_bar() as progress:
            run_once(project, progress)
        emit(as_json, queries.status(project), views.status)
        return
    with daemon(project, dashboard(project), port) as server:
        _announce(server.url, as_json)
        server.serve()


@command("serve --port 8081")
@port_option
def serve(port: int | None, as_json: bool) -> None:
    """Serve the live version and follow it. Never trains."""
    from cueline.daemon.ops.service.run import server
    from cueline.daemon.web.site import dashboard

    project = open_project()
    listening = server(project, dashboard(project), port)
    _announce(listening.url, as_json)
    listening.serve()


def _announce(url: str, as_json: bool) -> None:
    if as_json:  # People read the address in the log.
        emit(as_json, {"url": url}, str)


COMMANDS = (run, serve)
