"""Recording work that started from the live version, which may have changed meanwhile.

An operator's change of the live version wins over the work. If only increments came in between, the
work is applied again on top of them.
"""

import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import metadata

from cueline.daemon.graph_runner import Graph
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.probe_scores import Probes, stored_probes
from cueline.daemon.serve.detectors import with_detectors
from cueline.daemon.stream.plan import window_size
from cueline.store.blobs import Blobs
from cueline.store.manifest import Manifest
from cueline.store.records import BRIDGES, Draft, Live, Provenance, State

_LIBRARIES = ("cueline", "keras", "numpy", "onnxruntime")
_BACKENDS = ("tensorflow", "jax", "torch")
version = cache(metadata.version)


class Drafter:
    """Completes a version with its probe scores, timings, novelty detectors and provenance."""

    def __init__(self, project: Project) -> None:
        self._settings = project.settings
        self._store = project.store
        self._probes = Probes(self._store, None)

    def draft(self, manifest: Manifest, provenance: Provenance, began: float) -> Draft:
        """`began` is the monotonic time at which work on the version started."""
        learn = self._settings.learn
        sections = {"learn", "gate", *["bridge"] * (provenance.method in BRIDGES)}
        settings = self._settings.model_dump(mode="json", include=sections)
        settings["learn"]["window"] = window_size(manifest.spec, learn.window)
        if self._probes.count != self._store.ledger.count(State.PROBE):
            self._probes = Probes(self._store, stored_probes(self._store))
        scores = self._probes.scores(manifest, provenance.domain)
        provenance = replace(
            provenance,
            settings=settings,
            seed=learn.seed,
            libraries=_library_versions(),
            seconds=time.monotonic() - began,
        )
        manifest = with_detectors(self._store, _timed(self._store.blobs, manifest))
        return Draft(manifest, provenance, scores, self._probes.count)


class Commit:
    """Create it when the work begins. The daemon gives the token of its `lease`."""

    def __init__(
        self, project: Project, lease: str | None = None, drafter: Drafter | None = None
    ) -> None:
        self._store, self._lease = project.store, lease
        if lease is None:  # The work writes blobs long before its transaction checks this.
            self._store.ownership.check()
        self._drafter, self._began = drafter or Drafter(project), time.monotonic()
        self.live = self._store.versions.live()
        self.frontier = self._store.versions.frontier(self.live.version)

    @contextmanager
    def transaction(self) -> Iterator[Live]:
        """Yields the live pointer. It raises if the lease is lost or an operator has intervened."""
        with self._store.transaction(patient=self._lease is None):
            if self._lease:
                self._store.control.renew(self._lease)
            self._store.versions.require_only_increments(self.live.id)
            yield self._store.versions.live()

    @contextmanager
    def recording(
        self, applied_to: Callable[[Manifest], Manifest], provenance: Provenance
    ) -> Iterator[tuple[int, Live]]:
        """A transaction in which the version has been added. Yields its number too."""
        versions = self._store.versions
        draft = self._drafter.draft(applied_to(self.frontier), provenance, self._began)
        with self.transaction() as live:
            if live != self.live:  # The daemon now waits, so this cannot lose the race again.
                manifest = applied_to(versions.frontier(live.version))
                draft = self._drafter.draft(manifest, provenance, self._began)
            yield versions.add(draft, live.version), live


def _timed(blobs: Blobs, manifest: Manifest) -> Manifest:
    """With a timing for each graph. Its weights make no difference, so it is timed only once."""
    graphs, domains = manifest.graphs, manifest.domains.values()
    weights = {graphs["trunk"]: manifest.trunk, graphs["model"]: manifest.sources[0].model}
    weights |= {domain.front.graph: domain.front.weights for domain in domains if domain.front}
    timings = {
        graph: manifest.timings.get(graph)
        or Graph(blobs.get(graph), blobs.get_weights(weights[graph]), threads=1).best_seconds()
        for graph in weights
    }
    return replace(manifest, timings=timings)


def _library_versions() -> dict[str, str]:
    names = (*_LIBRARIES, *(backend for backend in _BACKENDS if backend in sys.modules))
    return {"python": platform.python_version()} | {name: version(name) for name in names}
