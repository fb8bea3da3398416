"""Completing a version before it is recorded: its probe scores, timings and provenance."""

import platform
import sys
import time
from dataclasses import replace
from functools import cache
from importlib import metadata

from cueline.daemon.graph_runner import Graph
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.probe_scores import Probes, stored_probes
from cueline.daemon.stream.plan import window_size
from cueline.store.blobs import Blobs
from cueline.store.manifest import Manifest
from cueline.store.records import BRIDGES, Draft, Provenance, Scores, State

_LIBRARIES = ("cueline", "keras", "numpy", "onnxruntime")
_BACKENDS = ("tensorflow", "jax", "torch")
version = cache(metadata.version)


class Drafter:
    def __init__(self, project: Project) -> None:
        self._settings = project.settings
        self._store = project.store
        self._probes = Probes(self._store, None)

    def _scores(self, manifest: Manifest, newest: float | None) -> Scores:
        if self._probes.count != self._store.ledger.count(State.PROBE):
            self._probes = Probes(self._store, stored_probes(self._store))
        return self._probes.scores(manifest, newest)

    def draft(self, manifest: Manifest, provenance: Provenance, began: float) -> Draft:
        """`began` is the monotonic time at which work on the version started."""
        learn = self._settings.learn
        sections = {"learn", "gate", *["bridge"] * (provenance.method in BRIDGES)}
        settings = self._settings.model_dump(mode="json", include=sections)
        settings["learn"]["window"] = window_size(manifest.spec, learn.window)
        scores = self._scores(manifest, provenance.domain)
        provenance = replace(
            provenance,
            settings=settings,
            seed=learn.seed,
            libraries=_library_versions(),
            seconds=time.monotonic() - began,
        )
        return Draft(_timed(self._store.blobs, manifest), provenance, scores, self._probes.count)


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
