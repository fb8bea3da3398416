"""Executor pools with load shedding, so that large requests do not delay small ones."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any

from cueline.daemon.subprocess_setup import Children, become_child
from cueline.store.errors import CuelineError

_NICENESS = 5
_WRITE_SECONDS = 20


class BusyError(CuelineError):
    def __str__(self) -> str:
        return "The server has more requests than it can answer in time. Try again shortly."


class BoundedExecutor:
    """An executor that refuses work which it could not start within `max_wait` seconds."""

    def __init__(self, executor: Callable[[], Executor], workers: int, max_wait: float) -> None:
        self._new_executor = executor
        self._executor: Executor | None = None
        self._workers = workers
        self._max_wait = max_wait
        self._pending = 0
        self._mean_seconds = 0.05

    async def run[T](self, work: Callable[..., T], *arguments: Any) -> T:
        # One job may always be queued, so that the workers never idle between jobs.
        if (self._pending - self._workers) * self._mean_seconds > self._max_wait * self._workers:
            raise BusyError
        executor = self._executor = self._executor or self._new_executor()
        self._pending += 1
        try:
            loop = asyncio.get_running_loop()
            result, seconds = await loop.run_in_executor(executor, _timed, work, *arguments)
        except BrokenExecutor:
            self._executor = None if self._executor is executor else self._executor
            raise CuelineError("The process that worked on the request died. Try again.") from None
        finally:
            self._pending -= 1
        self._mean_seconds += (seconds - self._mean_seconds) / 3
        return result

    def close(self) -> None:
        if isinstance(self._executor, ProcessPoolExecutor):
            self._executor.kill_workers()  # Nobody is left to receive their work.
        elif self._executor:
            self._executor.shutdown(wait=False, cancel_futures=True)


class Executors:
    def __init__(self, max_wait: float) -> None:
        self.small = BoundedExecutor(lambda: ThreadPoolExecutor(2, "small"), 2, max_wait)
        """For a few samples or a short job that would still take too long on the event loop."""
        self.large = BoundedExecutor(lambda: ThreadPoolExecutor(1, "large"), 1, max_wait)
        self.text = BoundedExecutor(partial(processes, 1), 1, max_wait)
        """For long JSON and tables, because parsing and writing them holds the GIL."""

    def close(self) -> None:
        for executor in (self.small, self.large, self.text):
            executor.close()


def writing_executor() -> BoundedExecutor:
    """For ingest, whose clients would rather wait than be refused."""
    return BoundedExecutor(lambda: ThreadPoolExecutor(1, "writing"), 1, _WRITE_SECONDS)


def processes(workers: int) -> Executor:
    """A pool whose processes start when they are first needed."""
    return ProcessPoolExecutor(workers, Children(), become_child, (_NICENESS,))


def _timed[T](work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began
