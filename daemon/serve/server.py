"""The HTTP server, which runs in one or more processes until it is signalled to stop."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

import uvloop
from sqlalchemy.exc import DBAPIError

from cueline.daemon import logs
from cueline.daemon.serve.background import in_background
from cueline.daemon.serve.executors import Executors
from cueline.daemon.serve.http.app import App, Mount
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.bodies import Bodies
from cueline.daemon.serve.http.listener import GRACE_SECONDS, Listener
from cueline.daemon.serve.metrics import SHARED_FOLDER, Metrics
from cueline.daemon.serve.served import Hosted, Served, Shared
from cueline.daemon.serve.server_routes import ServerRoutes
from cueline.daemon.serve.site import Dashboard, Pages, page_executor
from cueline.daemon.serve.store_metrics import Reading
from cueline.daemon.settings import ServeSettings
from cueline.daemon.subprocess_setup import Child, become_child
from cueline.store.database import explain
from cueline.store.errors import CuelineError

log = logging.getLogger(__name__)
_IDLE_SECONDS = 1
_SWITCH_SECONDS = 0.001
"""How long a busy thread may hold the GIL against the event loop. Python's default is 5 ms."""


class Server:
    """Binds its port on creation, so that a port in use is reported before other work starts."""

    def __init__(
        self, hosted: Sequence[Hosted], serve: ServeSettings, token: str, dashboard: Dashboard
    ) -> None:
        """With several projects, `token` is for the routes that they share."""
        self._new_worker = partial(_Worker, hosted, serve, token, dashboard)
        self._logs_json = hosted[0].settings.log_format == "json"
        self._extra_workers = serve.workers - 1
        if self._extra_workers:
            self._metrics_folder = tempfile.TemporaryDirectory(prefix="cueline-metrics-")
            os.environ[SHARED_FOLDER] = self._metrics_folder.name
        self._worker = self._new_worker()
        self.projects = self._worker.projects
        self._socket = listen(serve.host, serve.port)
        host = f"[{serve.host}]" if ":" in serve.host else serve.host
        self.address = f"http://{host}:{self._socket.getsockname()[1]}"
        self.urls = {name: f"{self.address}/v2/models/{name}" for name in self.projects}
        self.url = next(iter(self.urls.values()))

    def serve(self) -> None:
        with self._socket, in_background(*[self._supervise] * self._extra_workers):
            self._worker.serve(self._socket, self._announce)

    def _announce(self) -> None:
        for name, served in self.projects.items():
            with logs.about(served.log_name):
                where = f"{self.urls[name]}; the dashboard is at {self.address}{served.prefix}/"
                log.info("Serving version %d at %s", served.hot_swap.live.version, where)
        if served.prefix:
            log.info("All projects are shown at %s/", self.address)

    def is_answering(self) -> bool:
        return time.monotonic() - self._worker.shared.metrics.last_answer < _IDLE_SECONDS

    def _supervise(self, stop: threading.Event) -> None:
        """Run an extra worker process, and restart it whenever it dies."""
        while not stop.is_set():
            arguments = (self._socket, self._new_worker, self._logs_json)
            process = Child(target=_run_worker, args=arguments)
            process.start()
            while not stop.wait(1) and process.is_alive():
                pass
            process.terminate()
            process.join(GRACE_SECONDS + 1)
            process.kill()


class _Worker:
    def __init__(
        self, hosted: Sequence[Hosted], serve: ServeSettings, token: str, dashboard: Dashboard
    ) -> None:
        metrics, executors = Metrics(len(hosted) > 1), Executors(serve.max_queue_seconds)
        self.shared = Shared(len(hosted), dashboard, executors, page_executor(), metrics)
        self.projects: dict[str, Served] = {}
        self._routes = ServerRoutes(self.projects, metrics).all()
        if len(hosted) == 1:
            only = Served(hosted[0], self.shared, self._routes)
            self.projects[hosted[0].settings.name] = only
            root, faults = only.mount, {}
        else:
            access, faults = Access(token, serve.host), self._open_each(hosted)
            overview = Pages(dashboard.overview(faults), access, self.shared.pages)
            root = Mount(self._routes + overview.all(), access)
        mounts = {name: each.mount for name, each in self.projects.items()} | dict.fromkeys(faults)
        self._listener = Listener(App(root, mounts, Bodies(serve.max_body_bytes), metrics).answer)

    def serve(self, listening: socket.socket, on_start: Callable[[], None] = lambda: None) -> None:
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: self._listener.stop())
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # Otherwise each full collection walks every module, for tens of ms.
        projects = self.projects.values()
        for served in projects:
            served.hot_swap.catch_up()
        with in_background(*(task for served in projects for task in served.tasks())):
            on_start()
            try:
                uvloop.run(self._listener.serve(listening))
            finally:
                self.shared.executors.close()
                for executor in (self.shared.pages, *(each.routes.writing for each in projects)):
                    executor.close()

    def _open_each(self, hosted: Sequence[Hosted]) -> dict[str, str]:
        """Returns why some could not be opened. It raises only if none could."""
        faults = {}
        for each in hosted:
            with logs.about(name := each.settings.name):
                try:
                    self.projects[name] = Served(each, self.shared, self._routes)
                except (CuelineError, DBAPIError, OSError) as error:
                    faults[name] = explain(error)
                    self.shared.metrics.watch(name, lambda: [Reading("store_up", 0)])
                    log.error("The project is left out. %s", faults[name])
        if not self.projects:
            raise CuelineError("None of the projects could be opened.")
        return faults


def _run_worker(listening: socket.socket, new: Callable[[], _Worker], logs_json: bool) -> None:
    become_child(niceness=0)
    logs.configure(logs_json)
    new().serve(listening)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise CuelineError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from None
