"""One project within a server: its models, its token and its routes."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from cueline.daemon import logs
from cueline.daemon.serve.executors import BoundedExecutor, Executors
from cueline.daemon.serve.hot_swap import HotSwap
from cueline.daemon.serve.http.app import Mount
from cueline.daemon.serve.http.auth import Access
from cueline.daemon.serve.http.messages import Route
from cueline.daemon.serve.inference import Inference
from cueline.daemon.serve.ingest import Ingester
from cueline.daemon.serve.metrics import Metrics
from cueline.daemon.serve.routes import Routes
from cueline.daemon.serve.site import Dashboard, Pages
from cueline.daemon.serve.store_metrics import store_readings
from cueline.daemon.settings import Settings
from cueline.store.store import Store

Task = Callable[[threading.Event], None]


@dataclass(frozen=True)
class Hosted:
    """It must be picklable, as each of a server's processes opens the store for itself."""

    settings: Settings
    open: Callable[[], tuple[Store, str]]
    """Gives the store and the token."""


@dataclass(frozen=True)
class Shared:
    """What a process has once, however many projects it serves."""

    projects: int
    dashboard: Dashboard
    executors: Executors
    pages: BoundedExecutor
    metrics: Metrics


class Served:
    def __init__(self, hosted: Hosted, shared: Shared, server_routes: list[Route]) -> None:
        settings, (store, token) = hosted.settings, hosted.open()
        serve, is_alone = settings.serve, shared.projects == 1
        self.log_name, self.prefix = ("", "") if is_alone else (settings.name, f"/{settings.name}")
        self.hot_swap = HotSwap(store, serve, shared.projects)
        self._ingester = Ingester(store, self.hot_swap.live.spec, settings)
        inference = Inference(settings, self._ingester, shared.metrics, shared.executors)
        own = server_routes if is_alone else []
        self.routes = Routes(settings, self.hot_swap, self._ingester, inference, own, self.prefix)
        access = Access(token, serve.host)
        pages = Pages(shared.dashboard.of(settings.name), access, shared.pages)
        self.mount = Mount(self.routes.all() + pages.all(), access)
        shared.metrics.watch(settings.name, partial(store_readings, store, self.hot_swap, settings))

    def tasks(self) -> list[Task]:
        swap = self.hot_swap
        tasks = (
            swap.follow,
            swap.follow_coverage,
            swap.prepare_large_models,
            self._ingester.flush_until,
        )
        return [partial(self._named, task) for task in tasks]

    def _named(self, task: Task, stop: threading.Event) -> None:
        with logs.about(self.log_name):
            task(stop)
