"""Of several daemons on one store, each trains and reads the sources whenever no other does."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context

from cueline.daemon import logs
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.service.pool import Pools
from cueline.daemon.ops.service.scheduler import Schedule
from cueline.daemon.serve.server import Server
from cueline.daemon.sources.reading import reading
from cueline.store.database import explain
from cueline.store.errors import LeaseError

log = logging.getLogger(__name__)
_ASK_SECONDS = 1.0


class Failover:
    def __init__(self, project: Project, server: Server, pools: Pools) -> None:
        self._project, self._pools = project, pools
        self._served = server.projects[project.settings.name]
        self._address = server.address + self._served.prefix
        self._stop, self._step_down, self._tried = (threading.Event() for _ in range(3))
        self._waiting_for = ""
        with logs.about(self._served.log_name):
            self._thread = threading.Thread(target=self._run, context=copy_context())

    @staticmethod
    @contextmanager
    def running(failovers: Sequence[Failover]) -> Iterator[None]:
        for each in failovers:
            each._thread.start()
        try:
            for each in failovers:
                each._tried.wait()
            yield
        finally:
            for each in failovers:
                each._stop.set()
                each._step_down.set()
            for each in failovers:
                each._thread.join()

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._train()
            except LeaseError:
                self._note("Another process trains this store. This one serves, and stands by.")
            except Exception as error:  # Whatever it was, this process must stay a candidate.
                self._note(explain(error))
            self._tried.set()
            self._stop.wait(_ASK_SECONDS)

    def _train(self) -> None:
        store = self._project.store
        before = store.control.get()
        with Schedule.holding(self._project, self._pools) as schedule:
            if before.holder:
                gone = f"process {before.pid} on {before.host}, which stopped without a word"
                store.events.add("takeover", f"{operator()} took over training from {gone}.")
            self._waiting_for = ""
            self._step_down.clear()
            project, live = self._project, lambda: self._served.hot_swap.live
            with reading(store, project.settings, project.path, live):
                schedule.repeat(self._address, on_deposed=self._step_down.set)
                self._tried.set()
                if not self._stop.is_set():
                    self._step_down.wait()

    def _note(self, reason: str) -> None:
        if reason != self._waiting_for:
            log.warning("%s", reason)
        self._waiting_for = reason
