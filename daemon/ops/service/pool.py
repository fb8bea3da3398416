"""The workers that a daemon's projects share."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cueline.daemon.ops.service.jobs import Job
from cueline.daemon.ops.service.ray_tasks import run_on_ray
from cueline.daemon.ops.service.worker import Setup, StoppedError, Worker
from cueline.daemon.threads import usable_cores

_GLANCE_SECONDS = 0.25
_MIN_TRAINERS, _RAY_TRAINERS = 2, 8
_TURN_SECONDS = 20
"""Building another project's networks takes several seconds, which a turn should outweigh."""


class Pool:
    """Jobs start in the order in which they were asked for. Since a project asks for one at a
    time, and a job ends with its turn, projects take turns."""

    def __init__(self, size: int, setup: Setup) -> None:
        self._workers = [Worker(setup) for _ in range(size)]
        self._idle = set(self._workers)
        self._waiting: deque[Job] = deque()
        self._last_used: dict[Path, Worker] = {}
        self._changed = threading.Condition()

    def run(self, job: Job, cancelled: threading.Event) -> bool:
        worker = self._acquire(job, cancelled)
        try:
            return worker.run(job, cancelled)
        finally:
            with self._changed:
                self._idle.add(worker)
                self._changed.notify_all()

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()

    def _acquire(self, job: Job, cancelled: threading.Event) -> Worker:
        with self._changed:
            self._waiting.append(job)
            try:
                while not (cancelled.is_set() or (self._idle and self._waiting[0] is job)):
                    self._changed.wait(_GLANCE_SECONDS)
            finally:
                self._waiting.remove(job)
                self._changed.notify_all()
            if cancelled.is_set():
                raise StoppedError
            # The project's last worker may still have its networks. Later ones may never start.
            choices = (self._last_used.get(job.folder), *self._workers)
            worker = next(each for each in choices if each and each in self._idle)
            self._idle.remove(worker)
            self._last_used[job.folder] = worker
            return worker


@dataclass(frozen=True)
class Training:
    """Where increments run."""

    workers: int | None = None
    """How many may run at once. None leaves that to the machine."""
    ray: str | None = None
    """The address of a Ray cluster."""


@dataclass(frozen=True)
class Pools:
    inbox: Pool
    """It has one worker, since an inbox's reader remembers which files it waits for."""
    training: Pool
    turn_seconds: float
    """How long a project may start further increments before it gives its worker back."""


@contextmanager
def pools(
    projects: int, training: Training, serving: Callable[[], bool] | None = None
) -> Iterator[Pools]:
    cores = usable_cores()
    # With two workers, one project's long increment does not hold up all others.
    usual = _RAY_TRAINERS if training.ray else max(_MIN_TRAINERS, cores // 2)
    size = min(training.workers or usual, projects)
    # Together they may ask for twice the cores, since they are seldom all at work.
    setup = Setup(max(1, min(cores, 2 * cores // size)), serving)
    run = partial(run_on_ray, training.ray) if training.ray else setup.run
    with (
        closing(Pool(size, replace(setup, run=run))) as trainers,
        closing(Pool(1, setup)) as reader,
    ):
        is_alone = projects == 1 and not training.ray
        yield Pools(trainers, trainers, 0) if is_alone else Pools(reader, trainers, _TURN_SECONDS)
