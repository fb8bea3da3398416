"""Where a request's work is done, so that none holds up a smaller one or the health checks."""

import asyncio
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from cueline.daemon.subprocess_setup import become_child
from cueline.store.errors import CuelineError

T = TypeVar("T")
_NICENESS = 5
_WRITE_SECONDS = 20


class BusyError(CuelineError):
    def __str__(self) -> str:
        return "The server has more requests than it can answer in time. Try again shortly."


class BoundedExecutor:
    """A queue that refuses work which it could not start within `patience` seconds."""

    def __init__(self, executor: Callable[[], Executor], width: int, patience: float) -> None:
        self._new_executor = executor
        self._executor: Executor | None = None
        self._width = width
        self._patience = patience
        self._open = 0
        self._usual_seconds = 0.05

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        # One may always wait, so that the lane never idles between two.
        if (self._open - self._width) * self._usual_seconds > self._patience * self._width:
            raise BusyError
        executor = self._executor = self._executor or self._new_executor()
        self._open += 1
        try:
            loop = asyncio.get_running_loop()
            result, seconds = await loop.run_in_executor(executor, _timed, work, *arguments)
        except BrokenExecutor:
            self._executor = None if self._executor is executor else self._executor
            raise CuelineError("The process that worked on the request died. Try again.") from None
        finally:
            self._open -= 1
        self._usual_seconds += (seconds - self._usual_seconds) / 3
        return result

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(wait=False, cancel_futures=True)


class Executors:
    def __init__(self, patience: float) -> None:
        self.few = BoundedExecutor(lambda: ThreadPoolExecutor(2, "few"), 2, patience)
        """For a few samples or a short job, where they take too long for the event loop."""
        self.many = BoundedExecutor(lambda: ThreadPoolExecutor(1, "many"), 1, patience)
        self.writing = BoundedExecutor(lambda: ThreadPoolExecutor(1, "writing"), 1, _WRITE_SECONDS)
        """For ingest, whose clients had rather wait than be refused."""
        self.text = BoundedExecutor(partial(processes, 1), 1, patience)
        """For long JSON and tables. Parsing and writing those stops every thread of a process."""

    def close(self) -> None:
        for executor in (self.few, self.many, self.writing, self.text):
            executor.close()


def processes(most: int) -> Executor:
    """Each starts when it is first needed."""
    return ProcessPoolExecutor(
        most, multiprocessing.get_context("spawn"), become_child, (_NICENESS,)
    )


def _timed(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began
