"""A store's state, as readings for Prometheus."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cueline.daemon.serve.hot_swap import HotSwap
from cueline.daemon.settings import Settings
from cueline.daemon.stream.axis import spell
from cueline.daemon.stream.estimates import estimates
from cueline.daemon.stream.source_status import WORKING, source_statuses
from cueline.store.records import State
from cueline.store.store import Store

_MAX_DOMAINS = 64
GAUGES = {
    "live_version": "The version that answers.",
    "store_up": "Whether the store answers.",
    "backlog_samples": "Samples waiting to be learnt from.",
    "held_samples": "Samples set aside.",
    "adapting": "Whether a trainer runs and is not paused.",
    "estimated_accuracy": "Estimated, by domain.",
    "estimated_accuracy_now": "Estimated, where the stream is now.",
    "estimated_da": "The estimated gain over version 1.",
    "source_up": "Whether a camera or topic gives new samples.",
    "source_last_sample_timestamp_seconds": "When its latest sample was stored.",
}
COUNTERS = {
    "increments": "Versions after the first.",
    "source_samples": "Its samples that were stored, messages rejected and frames dropped.",
}


class Reading(NamedTuple):
    name: str
    value: float
    labels: tuple[tuple[str, str], ...] = ()


def store_readings(store: Store, hot_swap: HotSwap, settings: Settings) -> list[Reading]:
    live = Reading("live_version", version := hot_swap.live.version)
    try:
        found = [
            *_training(store),
            *_estimates(estimates(store, version), store.stream.current_domain()),
            *_sources(store, settings),
        ]
    except Exception:  # Request metrics must still be served while the store is down.
        return [live, Reading("store_up", 0)]
    return [live, Reading("store_up", 1), *found]


def _reading(name: str, value: float, **labels: str) -> Reading:
    return Reading(name, value, tuple(labels.items()))


def _training(store: Store) -> Iterator[Reading]:
    yield Reading("backlog_samples", store.ledger.count(State.QUEUED))
    yield Reading("held_samples", store.ledger.count(State.HELD))
    yield Reading("adapting", bool(store.control.trainer()) and not store.control.get().paused)
    for (method, verdict), count in store.versions.verdicts().items():
        yield _reading("increments", count, method=method, verdict=verdict)


def _estimates(estimated: list[dict[str, Any]], current: float | None) -> Iterator[Reading]:
    """What is not known has no sample. A context that only grows would add series for ever."""
    for entry in sorted(estimated, key=lambda e: abs(e["domain"] - (current or 0)))[:_MAX_DOMAINS]:
        domain = spell(entry["domain"])
        for model in ("live", "frozen"):
            for bound, value in (entry[model] or {}).items():
                yield _reading("estimated_accuracy", value, domain=domain, model=model, bound=bound)
                if entry["domain"] == current:
                    yield _reading("estimated_accuracy_now", value, model=model, bound=bound)
        if entry["DA"] is not None:
            yield _reading("estimated_da", entry["DA"], domain=domain)


def _sources(store: Store, settings: Settings) -> Iterator[Reading]:
    for each in source_statuses(store, settings.stream):
        yield _reading("source_up", each.state in WORKING, source=each.name)
        if each.last_at:
            yield _reading("source_last_sample_timestamp_seconds", each.last_at, source=each.name)
        for fate in ("stored", "rejected", "dropped"):
            yield _reading("source_samples", getattr(each, fate), source=each.name, outcome=fate)
