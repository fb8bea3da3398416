"""The three ways to run: train and serve, train once, or only serve."""

import resource
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from cueline.daemon import logs
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.failover import Failover
from cueline.daemon.ops.service.pool import Training, pools
from cueline.daemon.ops.service.scheduler import Schedule
from cueline.daemon.progress import Progress, silent
from cueline.daemon.serve.served import Hosted
from cueline.daemon.serve.server import Server
from cueline.daemon.serve.site import Dashboard
from cueline.daemon.settings import Settings
from cueline.store.database import explain
from cueline.store.errors import CuelineError
from cueline.store.store import Store

_FILES_PER_PROJECT = 64
_HERE = Training()


@contextmanager
def daemon(
    projects: Sequence[Project],
    dashboard: Dashboard,
    port: int | None = None,
    training: Training = _HERE,
) -> Iterator[Server]:
    """Adapt on schedule in the background; the caller runs the server that this yields."""
    if len(projects) == 1:  # Among several, one that may not train is served all the same.
        projects[0].check_folders()
        projects[0].check_ownership()
    listening = server(projects, dashboard, port)
    with pools(len(projects), training, listening.is_answering) as workers:
        served = (project for project in projects if project.settings.name in listening.projects)
        with Failover.running([Failover(project, listening, workers) for project in served]):
            yield listening


def run_once(
    projects: Sequence[Project], progress: Progress = silent, training: Training = _HERE
) -> None:
    """Of several projects, each is worked through, whichever others fail."""
    _allow_open_files(len(projects))
    with (
        pools(len(projects), training) as workers,
        ThreadPoolExecutor(len(projects)) as threads,
        ExitStack() as leases,  # It is left first, which ends the threads' jobs.
    ):
        if len(projects) == 1:
            leases.enter_context(Schedule.holding(projects[0], workers)).once(progress)
            return
        runs = {}
        failures: dict[str, str] = {}
        for project in projects:
            with logs.about(name := project.settings.name), _noting(failures, name):
                project.check()
                schedule = leases.enter_context(Schedule.holding(project, workers))
                runs[name] = threads.submit(schedule.once)
        for name, run in runs.items():
            with _noting(failures, name):
                run.result()
    if failures:
        raise CuelineError("\n".join(f"{name}: {cause}" for name, cause in failures.items()))


def server(projects: Sequence[Project], dashboard: Dashboard, port: int | None = None) -> Server:
    _allow_open_files(len(projects))
    hosted = [Hosted(p.settings, partial(_open, p.folder, p.settings)) for p in projects]
    serve = projects[0].settings.serve
    serve = serve if port is None else serve.model_copy(update={"port": port})
    return Server(hosted, serve, projects[0].token(), dashboard)


def _open(folder: Path, settings: Settings) -> tuple[Store, str]:
    (project := Project(folder, settings)).check()
    return project.store, project.token()


@contextmanager
def _noting(failures: dict[str, str], name: str) -> Iterator[None]:
    try:
        yield
    except (CuelineError, DBAPIError, OSError) as error:
        failures[name] = explain(error)


def _allow_open_files(projects: int) -> None:
    """Raise the soft limit, usually 1,024, by what the further projects keep open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = soft + _FILES_PER_PROJECT * (projects - 1)
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard)
        )
