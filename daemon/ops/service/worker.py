"""A process that runs jobs. It is spawned, since TensorFlow hangs in a fork, and safe to kill."""

import multiprocessing
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from cueline.daemon.ops.service.cpu import leave_a_core, plan_threads
from cueline.daemon.ops.service.jobs import Job, Outcome, run_job
from cueline.daemon.subprocess_setup import Child, become_child
from cueline.store.errors import CuelineError

_NICENESS = 5
"""Requests come first, yet training is not starved on a busy machine."""
_GLANCE_SECONDS = 0.1


class WorkerError(CuelineError):
    pass


class StoppedError(WorkerError):
    def __str__(self) -> str:
        return "The daemon is stopping."


@dataclass(frozen=True)
class Setup:
    cores: int
    serving: Callable[[], bool] | None = None
    """Whether requests are coming just now, if the daemon serves."""
    run: Callable[[Job], Outcome] = run_job
    """It must be picklable."""


class Worker:
    """Its child starts with the first job, and is replaced if it dies, hangs or retires."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._confined = False
        self._child: tuple[BaseProcess, Connection] | None = None

    def run(self, job: Job, cancelled: threading.Event) -> bool:
        """Returns whether more work may be waiting."""
        process, pipe = self._running()
        try:
            pipe.send(job)
            self._await_answer(job.settings.schedule.time_limit, cancelled)
            outcome: Outcome = pipe.recv()
        except WorkerError:
            self.kill()
            raise
        except EOFError, OSError:
            self.kill()
            raise WorkerError(f"The worker died with exit code {process.exitcode}.") from None
        if outcome.retire:
            self.kill()
        if outcome.failure:
            raise WorkerError(outcome.failure)
        return outcome.busy

    def kill(self) -> None:
        if self._child:
            self._child[0].kill()
            self._child[0].join()
            self._child = None

    def _await_answer(self, time_limit: float, cancelled: threading.Event) -> None:
        assert self._child is not None
        (process, pipe), deadline = self._child, time.monotonic() + time_limit
        while (left := deadline - time.monotonic()) > 0:
            serving = bool(self._setup.serving and self._setup.serving())
            if process.pid and (serving or self._confined):
                leave_a_core(process.pid, serving)
                self._confined = serving
            if pipe.poll(min(left, _GLANCE_SECONDS)):
                return
            if cancelled.is_set():
                raise StoppedError
        raise WorkerError(f"It took over {time_limit:g} s, the schedule.time_limit.")

    def _running(self) -> tuple[BaseProcess, Connection]:
        if self._child is None or not self._child[0].is_alive():
            setup, (ours, theirs) = self._setup, multiprocessing.Pipe()
            arguments = (theirs, setup.run, _NICENESS if setup.serving else 0, setup.cores)
            process = Child(target=_work, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._child = process, ours
        return self._child


def _work(pipe: Connection, run: Callable[[Job], Outcome], niceness: int, cores: int) -> None:
    become_child(niceness)
    plan_threads(cores)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(run(pipe.recv()))
