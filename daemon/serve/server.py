"""The HTTP server, which runs in one or more processes until it is signalled to stop."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable

import uvloop

from cueline.daemon import logs
from cueline.daemon.serve.background import in_background
from cueline.daemon.serve.hot_swap import HotSwap
from cueline.daemon.serve.http.app import App
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.bodies import Bodies
from cueline.daemon.serve.http.listener import GRACE_SECONDS, Listener
from cueline.daemon.serve.ingest import Ingester
from cueline.daemon.serve.metrics import SHARED_FOLDER, Metrics
from cueline.daemon.serve.routes import Routes
from cueline.daemon.serve.site import Pages, Site
from cueline.daemon.settings import Settings
from cueline.daemon.subprocess_setup import become_child
from cueline.store.errors import CuelineError
from cueline.store.store import Store

log = logging.getLogger(__name__)
_IDLE_SECONDS = 1
_SWITCH_SECONDS = 0.001
"""How long a busy thread may hold the GIL against the event loop. Python's default is 5 ms."""

OpenStore = Callable[[], Store]
"""It must be picklable, as each worker opens the store for itself."""


class Server:
    """Binds its port on creation, so that a port in use is reported before other work starts."""

    def __init__(self, open_store: OpenStore, settings: Settings, token: str, site: Site) -> None:
        serve = settings.serve
        self._arguments = (open_store, settings, token, site)
        self._extra_workers = serve.workers - 1
        if self._extra_workers:
            self._metrics_folder = tempfile.TemporaryDirectory(prefix="cueline-metrics-")
            os.environ[SHARED_FOLDER] = self._metrics_folder.name
        self._worker = _Worker(*self._arguments)
        self._socket = listen(serve.host, serve.port)
        host = f"[{serve.host}]" if ":" in serve.host else serve.host
        self.address = f"http://{host}:{self._socket.getsockname()[1]}"
        self.url = f"{self.address}/v2/models/{settings.name}"

    def serve(self) -> None:
        with self._socket, in_background(*[self._supervise] * self._extra_workers):
            self._worker.serve(self._socket, f"{self.url}; the dashboard is at {self.address}/")

    def is_answering(self) -> bool:
        return time.monotonic() - self._worker.metrics.last_answer < _IDLE_SECONDS

    def _supervise(self, stop: threading.Event) -> None:
        """Run an extra worker process, and restart it whenever it dies."""
        spawn = multiprocessing.get_context("spawn")
        while not stop.is_set():
            process = spawn.Process(target=_run_worker, args=(self._socket, *self._arguments))
            process.start()
            while not stop.wait(1) and process.is_alive():
                pass
            process.terminate()
            process.join(GRACE_SECONDS + 1)
            process.kill()


class _Worker:
    def __init__(self, open_store: OpenStore, settings: Settings, token: str, site: Site) -> None:
        store = open_store()
        self._hot_swap = HotSwap(store, settings.serve.cache, settings.serve.cache_mib)
        self._ingester = Ingester(store, self._hot_swap.live.spec, settings)
        self.metrics = metrics = Metrics(store, self._hot_swap)
        self._routes = Routes(settings, self._hot_swap, self._ingester, metrics)
        access = Access(token, settings.serve.host)
        self._pages = Pages(site, access)
        routes = self._routes.all() + self._pages.all()
        app = App(routes, access, Bodies(settings.serve.max_body_bytes), metrics)
        self._listener = Listener(app.answer)

    def serve(self, listening: socket.socket, where: str | None = None) -> None:
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: self._listener.stop())
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # Otherwise each full collection walks every module, for tens of ms.
        self._hot_swap.catch_up()
        swap = self._hot_swap
        with in_background(swap.follow, swap.follow_coverage, self._ingester.flush_until):
            if where:
                log.info("Serving version %d at %s", self._hot_swap.live.version, where)
            try:
                uvloop.run(self._listener.serve(listening))
            finally:
                self._routes.inference.executors.close()
                self._pages.executor.close()


def _run_worker(
    listening: socket.socket, open_store: OpenStore, settings: Settings, token: str, site: Site
) -> None:
    become_child(niceness=0)
    logs.configure(settings.log_format == "json")
    _Worker(open_store, settings, token, site).serve(listening)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise CuelineError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from None
