"""One piece of a project's work, as a local worker or a Ray task runs it."""

import gc
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from sqlalchemy.exc import DBAPIError

from cueline.daemon import logs
from cueline.daemon.ops.project import Project
from cueline.daemon.settings import Settings
from cueline.store.database import explain
from cueline.store.errors import CuelineError

if TYPE_CHECKING:
    from cueline.daemon.ops.service.increment_loop import IncrementLoop

log = logging.getLogger(__name__)
_LOADED_PROJECTS = 2
"""A process keeps the networks of this many projects. The others rebuild theirs in their turn."""
_MAX_BUILDS = 50
"""TensorFlow keeps a few MiB of each set of networks that a process has built."""


@dataclass(frozen=True)
class Job:
    folder: Path
    settings: Settings
    lease: str
    method: Literal["take_in", "take_turn"]
    arguments: tuple[float, ...] = ()
    log_name: str = ""


class Outcome(NamedTuple):
    busy: bool = False
    """Whether more work may be waiting."""
    failure: str | None = None
    retire: bool = False
    """Whether the process should now be replaced."""


_loops: dict[tuple[Path, str], IncrementLoop] = {}
"""This process's, by folder and lease, with the latest to have had a job last."""


def run_job(job: Job) -> Outcome:
    logs.configure(job.settings.log_format == "json")
    with logs.about(job.log_name):
        try:
            busy = bool(getattr(_loop_for(job), job.method)(*job.arguments))
            return Outcome(busy, retire=sum(loop.builds for loop in _loops.values()) >= _MAX_BUILDS)
        except (CuelineError, DBAPIError, OSError) as error:
            return Outcome(failure=explain(error))
        except Exception as error:
            log.exception("The worker failed.")
            return Outcome(failure=f"{type(error).__name__}: {error}")
        finally:
            _release_others()


def _loop_for(job: Job) -> IncrementLoop:
    from cueline.daemon.ops.service.increment_loop import IncrementLoop

    if (key := (job.folder, job.lease)) != (latest := next(reversed(_loops), None)) and latest:
        _loops[latest].disconnect()  # A server would run out of connections otherwise.
    loop = _loops.pop(key, None) or IncrementLoop(Project(job.folder, job.settings), job.lease)
    for deposed in [other for other in _loops if other[0] == job.folder]:
        del _loops[deposed]
    _loops[key] = loop
    return loop


def _release_others() -> None:
    if surplus := [loop for loop in _loops.values() if loop.is_loaded][:-_LOADED_PROJECTS]:
        for loop in surplus:
            loop.release()
        gc.collect()  # Keras's objects refer to each other.
