"""Serving a large classifier in bfloat16, where that is quicker and changes no label.

Each model is first compared with full precision on its own samples. That shows how far its
probabilities move, and any answer whose two best classes lie closer is worked out again in full.
"""

import logging
import timeit
from collections.abc import Callable
from functools import partial
from weakref import WeakSet

import numpy as np

from cueline.daemon import bfloat16
from cueline.daemon.graph_runner import Graph, Run
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.serve.router import Router
from cueline.daemon.serve.runtime import Runtime, release_freed_memory
from cueline.daemon.stream.recent import replayed_ids
from cueline.store.blobs import weight_name
from cueline.store.manifest import Domain
from cueline.store.store import Store

log = logging.getLogger(__name__)
_MIN_SAMPLES, _MAX_SAMPLES = 20, 64
_MAX_DEVIATION = 0.05
_MIN_SPEEDUP = 1.2
Compile = Callable[[bytes, dict[str, np.ndarray], int], Run]


class LowerPrecision:
    def __init__(
        self, store: Store, runtime: Runtime, compile: Compile = bfloat16.compiled
    ) -> None:
        self._store, self._runtime, self._compile = store, runtime, compile
        self._tried: WeakSet[Graph] = WeakSet()

    def try_one(self, router: Router) -> None:
        """Try a loaded model of this version that has not been tried. It answers meanwhile."""
        if not (router.spec.task_type.one_label_per_sample and router.has_large_model):
            return
        loaded = self._runtime.loaded(router.manifest.graphs["model"])
        for domain in router.manifest.domains.values():
            model = loaded.get(domain.model)
            if model and model not in self._tried and not (domain.borrowed or domain.front):
                self._tried.add(model)
                self._try(router, domain, model)
                release_freed_memory()
                return

    def _try(self, router: Router, domain: Domain, model: Graph) -> None:
        store, graph = self._store, router.manifest.graphs["model"]
        if len(ids := replayed_ids(store, domain.memory)) < _MIN_SAMPLES:
            return
        features = router.trunk(store.ledger.load(ids[evenly(len(ids), _MAX_SAMPLES)]).x)
        weights = {weight_name(i): w for i, w in enumerate(store.blobs.get_weights(domain.model))}
        fast = self._compile(store.blobs.get(graph), weights, self._runtime.cores)
        found = np.concatenate([fast(row[None]) for row in features])
        margin = 2 * (deviation := float(np.abs(found - model(features)).max()))
        full_seconds, fast_seconds = (_seconds(run, features[:1]) for run in (model, fast))
        repeated = float(_is_close(found, margin).mean())
        speedup = full_seconds / (fast_seconds + repeated * full_seconds)
        if is_better := deviation <= _MAX_DEVIATION and speedup >= _MIN_SPEEDUP:
            model.run_with(lambda full: partial(_checked, fast, full, margin))
        log.info(
            "Domain %g is served in %s. In bfloat16 it is %.1f times as fast, and its "
            "probabilities move by up to %.3f.",
            *(domain.centre, "bfloat16" if is_better else "float32", speedup, deviation),
        )


def _checked(fast: Run, full: Run, margin: float, x: np.ndarray) -> np.ndarray:
    probabilities = fast(x)
    if (close := _is_close(probabilities, margin)).any():
        probabilities[close] = full(x[close])
    return probabilities


def _is_close(probabilities: np.ndarray, margin: float) -> np.ndarray:
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return ~(first - second > margin)  # Also true of NaN.


def _seconds(run: Run, x: np.ndarray) -> float:
    return min(timeit.repeat(lambda: run(x), number=1, repeat=5))
