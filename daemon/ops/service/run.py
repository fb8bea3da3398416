"""The three ways to run: train and serve, train once, or only serve."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.failover import Failover
from cueline.daemon.ops.service.scheduler import Schedule
from cueline.daemon.progress import Progress, silent
from cueline.daemon.serve.server import Server
from cueline.daemon.serve.site import Site
from cueline.daemon.settings import Settings
from cueline.store.store import Store


@contextmanager
def daemon(project: Project, site: Site, port: int | None = None) -> Iterator[Server]:
    """Adapt on schedule in the background; the caller runs the server that this yields."""
    project.check_folders()
    project.check_ownership()
    listening = server(project, site, port)
    with Failover(project, listening).running():
        yield listening


def run_once(project: Project, progress: Progress = silent) -> None:
    with Schedule.holding(project) as schedule:
        schedule.once(progress)


def server(project: Project, site: Site, port: int | None = None) -> Server:
    settings = project.settings
    if port is not None:
        serve = settings.serve.model_copy(update={"port": port})
        settings = settings.model_copy(update={"serve": serve})
    return Server(partial(_open_store, project.folder, settings), settings, project.token(), site)


def _open_store(folder: Path, settings: Settings) -> Store:
    return Project(folder, settings).store
