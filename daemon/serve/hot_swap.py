"""The hot swap: follow the store's live pointer, loading each version before it answers."""

import logging
import threading
import time
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain

from sqlalchemy.exc import DBAPIError

from cueline.daemon import bfloat16
from cueline.daemon.serve.coverage import Coverage, held_contexts
from cueline.daemon.serve.detectors import Detectors
from cueline.daemon.serve.precision import LowerPrecision
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.settings import ServeSettings
from cueline.daemon.threads import usable_cores
from cueline.store.errors import DamagedError, NotFoundError
from cueline.store.store import Store

log = logging.getLogger(__name__)
_POLL_SECONDS, _MAX_POLL_SECONDS = 0.01, 0.5
_SPARE_MODELS = 4
"""Models of earlier versions that stay loaded, so that a short rollback loads nothing."""
_MAX_OTHER_MODELS = 16
_RETRY_SECONDS = 2.0
_PREPARE_SECONDS = 0.5
_COVERAGE_SECONDS, _COVERAGE_SHARE = 0.5, 0.02
"""Holds and sightings are read this often, unless that would take over this share of the time."""


class HotSwap:
    def __init__(self, store: Store, serve: ServeSettings, projects: int = 1) -> None:
        """The more `projects` a process serves, the less often each asks its store."""
        cache, cache_mib = serve.cache, serve.cache_mib
        self._store = store
        self._poll_seconds = min(_POLL_SECONDS * projects, _MAX_POLL_SECONDS)
        self._coverage_share = _COVERAGE_SHARE / projects
        cores = max(1, usable_cores() // serve.workers)
        self._runtime = Runtime(store.blobs, cache, mib=cache_mib, cores=cores)
        lowers = serve.precision == "auto" and bfloat16.is_fast()
        self._precision = LowerPrecision(store, self._runtime) if lowers else None
        # A separate cache, so that requests for old versions never evict the live models.
        others = Runtime(store.blobs, min(cache, _MAX_OTHER_MODELS), mib=cache_mib / 4)
        self._other = lru_cache(16)(lambda version: self._router(version, others))
        self._detectors, self._holds = Detectors(store), held_contexts(store)
        self.live = self._last_good()
        """A request reads this once, and so keeps one version throughout."""

    def other(self, version: int) -> Router:
        router = self._other(version)
        if router.coverage and router.coverage.holds != self._holds:
            router.coverage.update(self._holds)
        return router

    def follow_coverage(self, stop: threading.Event) -> None:
        """It has a thread of its own, so that reading many holds never delays a rollback."""
        seconds = 0.0
        while not stop.wait(max(_COVERAGE_SECONDS, seconds / self._coverage_share)):
            began = time.thread_time()  # Waiting for other projects' threads is no cost.
            try:
                self._holds = held_contexts(self._store)
                if coverage := self.live.coverage:
                    coverage.update(self._holds)
                seconds = time.thread_time() - began
            except Exception as error:  # `follow` reports an outage.
                log.debug("Could not read the holds and sightings: %s", error)

    def prepare_large_models(self, stop: threading.Event) -> None:
        """It has a thread of its own, so that neither a swap nor its first answers wait for it."""
        prepared = None
        while self.live.has_large_model and not stop.wait(_PREPARE_SECONDS):
            try:
                if prepared is not (live := self.live):
                    prepared = live
                    self._load_rollback_target()
                if self._precision:
                    self._precision.try_one(live)
            except Exception as error:  # The loaded models go on answering.
                log.warning("A model was not prepared: %s", str(error).partition("\n")[0])

    def catch_up(self) -> None:
        with suppress(DamagedError):  # `follow` tries again, and reports it.
            self._switch(self._store.versions.live().version)

    def follow(self, stop: threading.Event) -> None:
        failure = ""
        while not stop.is_set():
            try:
                with closing(self._store.versions.watch_live()) as versions:
                    while not stop.is_set():
                        self._switch(next(versions))
                        failure = ""
                        stop.wait(self._poll_seconds)
            except Exception as error:  # Whatever went wrong, the loaded version keeps answering.
                if (cause := str(getattr(error, "orig", error)).partition("\n")[0]) != failure:
                    self._report(f"Still serving version {self.live.version}: {cause}", error)
                failure = cause
                stop.wait(_RETRY_SECONDS)

    def _report(self, message: str, error: Exception) -> None:
        log.error("%s", message)
        if isinstance(error, DamagedError):
            with suppress(DBAPIError):
                self._store.events.add_once("damaged", message)

    def _last_good(self) -> Router:
        live = self._store.versions.live()
        for version in chain([live.version], self._store.versions.earlier(live)):
            with suppress(DamagedError, NotFoundError):
                return self._load(version)
        return self._load(live.version)

    def _switch(self, version: int) -> None:
        if version != self.live.version:
            self.live = self._load(version, is_rollback=version < self.live.version)

    def _load_rollback_target(self) -> None:
        """A large model loads slowly, so the one that a bare rollback needs is kept ready."""
        versions = self._store.versions
        with suppress(DamagedError, NotFoundError):
            if target := next(versions.earlier(versions.live()), None):
                self._router(target, self._runtime).warm_first(versions.get(target).domain)

    def _load(self, version: int, is_rollback: bool = False) -> Router:
        router = self._router(version, self._runtime)
        latest = self._store.versions.get(version).domain
        if is_rollback and router.has_large_model:
            router.warm_first(latest)  # Bad answers must not go on while the other models load.
            self.live = router
        models = router.warm(latest)
        self._runtime.trim(models + _SPARE_MODELS)
        return router

    def _router(self, version: int, runtime: Runtime) -> Router:
        manifest = self._store.versions.whole_manifest(version)
        coverage = Coverage(self._store, version, self._detectors, self._holds)
        return Router(version, manifest, runtime, coverage)
