"""The training process. It is spawned, since TensorFlow hangs in a fork, and safe to kill."""

import logging
import multiprocessing
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from sqlalchemy.exc import DBAPIError

from cueline.daemon import logs
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.cpu import leave_a_core, plan_threads
from cueline.daemon.settings import Settings
from cueline.daemon.subprocess_setup import become_child
from cueline.daemon.threads import usable_cores
from cueline.store.database import explain
from cueline.store.errors import CuelineError

log = logging.getLogger(__name__)
_NICENESS = 5
"""Requests come first, yet training is not starved on a busy machine."""
_GLANCE_SECONDS = 0.1

Serving = Callable[[], bool]
"""Whether requests are coming just now."""


class WorkerError(CuelineError):
    pass


class Worker:
    """Calls `IncrementLoop` in a long-lived child, which is replaced if it dies or hangs."""

    def __init__(self, project: Project, token: str, serving: Serving | None) -> None:
        niceness = _NICENESS if serving else 0
        self._arguments = (project.folder, project.settings, token, niceness, usable_cores())
        self._serving = serving or (lambda: False)
        self._confined = False
        self._time_limit = project.settings.schedule.time_limit
        self._lock = threading.Lock()
        self._child: tuple[BaseProcess, Connection] | None = None
        self.closed = False

    def call(self, method: str, *arguments: Any) -> Any:
        process, pipe = self._running()
        try:
            pipe.send((method, arguments))
            if not self._answers_in_time(process, pipe):
                self._kill()
                raise WorkerError(f"It took over {self._time_limit:g} s, the schedule.time_limit.")
            result, failure = pipe.recv()
        except EOFError, OSError:
            self._kill()
            raise WorkerError(f"The worker died with exit code {process.exitcode}.") from None
        if failure:
            raise WorkerError(failure)
        return result

    def close(self) -> None:
        self.closed = True
        self._kill()

    def _answers_in_time(self, process: BaseProcess, pipe: Connection) -> bool:
        deadline = time.monotonic() + self._time_limit
        while (left := deadline - time.monotonic()) > 0:
            if process.pid and ((serving := self._serving()) or self._confined):
                leave_a_core(process.pid, serving)
                self._confined = serving
            if pipe.poll(min(left, _GLANCE_SECONDS)):
                return True
        return False

    def _running(self) -> tuple[BaseProcess, Connection]:
        with self._lock:
            if self.closed:
                raise WorkerError("The daemon is stopping.")
            if self._child is None or not self._child[0].is_alive():
                spawn = multiprocessing.get_context("spawn")
                ours, theirs = spawn.Pipe()
                process = spawn.Process(target=_work, args=(theirs, *self._arguments), daemon=True)
                process.start()
                theirs.close()
                self._child = process, ours
            return self._child

    def _kill(self) -> None:
        with self._lock:
            if self._child:
                self._child[0].kill()
                self._child[0].join()
                self._child = None


def _work(
    pipe: Connection, folder: Path, settings: Settings, token: str, niceness: int, cores: int
) -> None:
    become_child(niceness)
    logs.configure(settings.log_format == "json")
    from cueline.daemon.ops.service.increment_loop import IncrementLoop

    project = Project(folder, settings)
    plan_threads(cores)
    increments = IncrementLoop(project, token)
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            pipe.send(_outcome(getattr(increments, method), arguments))


def _outcome(method: Callable[..., Any], arguments: tuple) -> tuple[Any, str | None]:
    try:
        return method(*arguments), None
    except (CuelineError, OSError) as error:
        return None, str(error)
    except DBAPIError as error:
        return None, explain(error)
    except Exception as error:
        log.exception("The worker failed.")
        return None, f"{type(error).__name__}: {error}"
