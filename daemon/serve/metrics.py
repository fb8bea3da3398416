"""What Prometheus scrapes: this server's requests, and the store's state."""

import math
import os
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from cueline.daemon.serve.hot_swap import HotSwap
from cueline.daemon.stream.axis import spell
from cueline.daemon.stream.estimates import estimates
from cueline.store.records import State
from cueline.store.store import Store

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""Names the folder in which workers pool their counts. prometheus_client reads it on import."""
_MAX_DOMAINS = 64
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    def __init__(self, store: Store, hot_swap: HotSwap) -> None:
        import prometheus_client as prometheus
        from prometheus_client.multiprocess import MultiProcessCollector

        self._store = store
        self._hot_swap = hot_swap
        self.last_answer = -math.inf
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)
        registry = None if SHARED_FOLDER in os.environ else self._registry
        if registry is None:
            MultiProcessCollector(self._registry)
        latency = prometheus.Histogram(
            "cueline_request_seconds",
            "Time from a request's headers to its answer.",
            ["route", "status"],
            buckets=_BUCKETS,
            registry=registry,
        )
        answers = prometheus.Counter(
            "cueline_predictions", "Samples answered.", ["domain", "routing"], registry=registry
        )
        self._latency = lru_cache(None)(latency.labels)
        self._answers = lru_cache(None)(lambda domain, by: answers.labels(spell(domain), by))

    def time_request(self, route: str, status: int, seconds: float) -> None:
        self._latency(route, status).observe(seconds)

    def count_answers(self, domains: np.ndarray, by_cue: bool) -> None:
        self.last_answer = time.monotonic()
        routing = "cue" if by_cue else "context"
        if len(domains) == 1:
            self._answers(domains.item(), routing).inc()
            return
        for domain, count in zip(*np.unique(domains, return_counts=True), strict=True):
            self._answers(float(domain), routing).inc(int(count))

    def render(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self._registry)

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        def gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"cueline_{name}", meaning, value)

        yield gauge("live_version", "The version that answers.", self._hot_swap.live.version)
        store = self._store
        try:
            backlog, held = (store.ledger.count(state) for state in (State.QUEUED, State.HELD))
            verdicts, paused = store.versions.verdicts(), store.control.get().paused
            estimated = estimates(store, self._hot_swap.live.version)
            current = store.stream.current_domain()
            adapting = store.control.trainer() is not None and not paused
        except Exception:  # Request metrics must still be served while the store is down.
            yield gauge("store_up", "Whether the store answers.", 0)
            return
        yield gauge("store_up", "Whether the store answers.", 1)
        yield gauge("backlog_samples", "Samples waiting to be learnt from.", backlog)
        yield gauge("held_samples", "Samples set aside.", held)
        yield gauge("adapting", "Whether a trainer runs and is not paused.", adapting)
        increments = CounterMetricFamily(
            "cueline_increments", "Versions after the first.", labels=["method", "verdict"]
        )
        for labels, count in verdicts.items():
            increments.add_metric(labels, count)
        yield increments
        yield from _estimate_gauges(estimated, current)


def _estimate_gauges(estimated: list[dict[str, Any]], current: float | None) -> Iterator[Any]:
    """What is not known has no sample. A context that only grows would add series for ever."""
    from prometheus_client.core import GaugeMetricFamily

    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"cueline_estimated_{name}", meaning, labels=labels)

    each = family("accuracy", "Estimated, by domain.", "domain", "model", "bound")
    now = family("accuracy_now", "Estimated, where the stream is now.", "model", "bound")
    gain = family("da", "The estimated gain over version 1.", "domain")
    for entry in sorted(estimated, key=lambda e: abs(e["domain"] - (current or 0)))[:_MAX_DOMAINS]:
        domain = spell(entry["domain"])
        for model in ("live", "frozen"):
            for bound, value in (entry[model] or {}).items():
                each.add_metric((domain, model, bound), value)
                if entry["domain"] == current:
                    now.add_metric((model, bound), value)
        if entry["DA"] is not None:
            gain.add_metric((domain,), entry["DA"])
    yield from (each, now, gain)
