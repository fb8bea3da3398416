"""Of several daemons on one store, each trains whenever no other does."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError

from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.service.scheduler import Schedule
from cueline.daemon.serve.server import Server
from cueline.store.database import explain
from cueline.store.errors import LeaseError

log = logging.getLogger(__name__)
_ASK_SECONDS = 1.0


class Failover:
    def __init__(self, project: Project, server: Server) -> None:
        self._project = project
        self._server = server
        self._stop, self._step_down, self._tried = (threading.Event() for _ in range(3))
        self._waiting_for = ""

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="standby")
        thread.start()
        try:
            self._tried.wait()
            yield
        finally:
            self._stop.set()
            self._step_down.set()
            thread.join()

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._train()
            except LeaseError:
                self._note("Another process trains this store. This one serves, and stands by.")
            except Exception as error:  # Whatever it was, this process must stay a candidate.
                self._note(explain(error) if isinstance(error, DBAPIError) else str(error))
            self._tried.set()
            self._stop.wait(_ASK_SECONDS)

    def _train(self) -> None:
        store = self._project.store
        before = store.control.get()
        with Schedule.holding(self._project, self._server.is_answering) as schedule:
            if before.holder:
                gone = f"process {before.pid} on {before.host}, which stopped without a word"
                store.events.add("takeover", f"{operator()} took over training from {gone}.")
            self._waiting_for = ""
            self._step_down.clear()
            schedule.repeat(self._server.address, on_deposed=self._step_down.set)
            self._tried.set()
            if not self._stop.is_set():
                self._step_down.wait()

    def _note(self, reason: str) -> None:
        if reason != self._waiting_for:
            log.warning("%s", reason)
        self._waiting_for = reason
