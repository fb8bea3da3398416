"""Commands that run one project, or several."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cueline.daemon import logs
from cueline.daemon.cli import views
from cueline.daemon.cli.shared import FOLDER, command, emit, open_project, port_option, progress_bar
from cueline.daemon.ops.formatting import AXIS
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.service.project_list import listed

if TYPE_CHECKING:
    from cueline.daemon.serve.server import Server

_folders = click.argument("folders", metavar="[DIR]...", nargs=-1, type=FOLDER)


@command("run gate-1 gate-2 --port 8080")
@_folders
@port_option
@click.option("--once", is_flag=True, help="Take in the inbox, run all increments, and exit.")
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    help="How many projects may train at once. [default: half the cores, at least 2; 8 on Ray]",
)
@click.option("--ray", metavar="ADDRESS", help="Train on this Ray cluster, such as head:6379.")
def run(
    folders: tuple[Path, ...],
    port: int | None,
    once: bool,
    workers: int | None,
    ray: str | None,
    as_json: bool,
) -> None:
    """Watch the inbox and the sources, adapt on schedule, and serve, until stopped.

    It runs the projects in the DIRs on one port, or else the one here. If another daemon trains a
    store, this one serves, and takes over when that one goes.
    """
    from cueline.daemon.ops.service.pool import Training
    from cueline.daemon.ops.service.ray_tasks import check_for_ray
    from cueline.daemon.ops.service.run import daemon, run_once
    from cueline.daemon.web.site import Sites

    projects, training = _projects(folders), Training(workers, ray)
    if ray is not None:
        check_for_ray(ray, projects)
    if once:
        with progress_bar() as progress:
            run_once(projects, progress, training)
        _report(projects, as_json)
        return
    with daemon(projects, Sites(projects), port, training) as server:
        _announce(server, as_json)
        server.serve()


@command("serve --port 8081")
@_folders
@port_option
def serve(folders: tuple[Path, ...], port: int | None, as_json: bool) -> None:
    """Serve the live version and follow it. Never trains.

    It serves the projects in the DIRs on one port, or else the one here.
    """
    from cueline.daemon.ops.service.run import server
    from cueline.daemon.web.site import Sites

    projects = _projects(folders)
    listening = server(projects, Sites(projects), port)
    _announce(listening, as_json)
    listening.serve()


def _projects(folders: tuple[Path, ...]) -> list[Project]:
    if len(folders) < 2:
        return [open_project(*(folder / "config.yaml" for folder in folders))]
    projects = listed(folders)
    logs.configure(projects[0].settings.log_format == "json")
    return projects


def _report(projects: list[Project], as_json: bool) -> None:
    statuses = {project.settings.name: queries.status(project) for project in projects}
    if len(projects) == 1:
        emit(as_json, statuses[projects[0].settings.name], views.status)
        return

    def section(project: Project) -> str:
        with AXIS.set(project.axis):
            return f"{project.settings.name}\n{views.status(statuses[project.settings.name])}"

    emit(as_json, statuses, lambda _: "\n\n".join(map(section, projects)))


def _announce(server: Server, as_json: bool) -> None:
    if as_json:  # People read the address in the log.
        several = {"projects": server.urls} if len(server.urls) > 1 else {}
        emit(as_json, {"url": server.url} | several, str)


COMMANDS = (run, serve)
