"""What Prometheus scrapes: this server's requests, and each store's state."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from cueline.daemon.serve.store_metrics import COUNTERS, GAUGES, Reading
from cueline.daemon.stream.axis import spell

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""Names the folder in which workers pool their counts. prometheus_client reads it on import."""
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    def __init__(self, by_project: bool = False) -> None:
        """With `by_project`, all series but those of latency have the label `project`."""
        import prometheus_client as prometheus
        from prometheus_client.multiprocess import MultiProcessCollector

        self._by_project = by_project
        self._watched: dict[str, Callable[[], Iterable[Reading]]] = {}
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
        labels = [*self._label(""), "domain", "routing"]
        answers = prometheus.Counter(
            "cueline_predictions", "Samples answered.", labels, registry=registry
        )
        self._latency = lru_cache(None)(latency.labels)
        self._answers = lru_cache(None)(
            lambda name, domain, by: answers.labels(
                **self._label(name), domain=spell(domain), routing=by
            )
        )

    def watch(self, project: str, readings: Callable[[], Iterable[Reading]]) -> None:
        self._watched[project] = readings

    def time_request(self, route: str, status: int, seconds: float) -> None:
        self._latency(route, status).observe(seconds)

    def count_answers(self, project: str, domains: np.ndarray, by_cue: bool) -> None:
        self.last_answer = time.monotonic()
        routing = "cue" if by_cue else "context"
        if len(domains) == 1:
            self._answers(project, domains.item(), routing).inc()
            return
        for domain, count in zip(*np.unique(domains, return_counts=True), strict=True):
            self._answers(project, float(domain), routing).inc(int(count))

    def render(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self._registry)

    def collect(self) -> Iterator[Any]:
        from prometheus_client import Metric

        families = {
            name: Metric(f"cueline_{name}", meaning, kind)
            for kind, meanings in (("gauge", GAUGES), ("counter", COUNTERS))
            for name, meaning in meanings.items()
        }
        for project, readings in self._watched.items():
            for name, value, labels in readings():
                series = f"cueline_{name}" + "_total" * (name in COUNTERS)
                families[name].add_sample(series, self._label(project) | dict(labels), value)
        return (family for family in families.values() if family.samples)

    def _label(self, project: str) -> dict[str, str]:
        return {"project": project} if self._by_project else {}
