"""The stored estimates of accuracy, as reports."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cueline.daemon.stream.plan import answering
from cueline.store.errors import DamagedError
from cueline.store.lineage import ancestry
from cueline.store.records import DomainEstimate, Version
from cueline.store.store import Store

_FALL, _RULED_OUT = 0.1, 0.12
"""A domain is well only if its whole range lies within `_RULED_OUT` of the source."""


def estimates(store: Store, version: int) -> list[dict[str, Any]]:
    return [_report(each) for each in _current(store, version)]


def with_forgetting(
    store: Store, versions: Mapping[int, Version], live: int
) -> list[dict[str, Any]]:
    """CF sets a domain's estimate at the end of its first visit against the present one."""
    ends: dict[float | None, int] = {}
    visiting = None
    for version in reversed(list(ancestry(versions, live))):
        is_first = version.domain not in ends or ends[version.domain] == visiting
        visiting = version.id if is_first else None
        ends |= {version.domain: version.id} if is_first else {}
    earlier = store.estimates.of_versions()

    def forgetting(now: DomainEstimate) -> float | None:
        then = earlier.get((ends.get(now.domain, 0), now.domain))
        if not (then and then.live and now.live):
            return None
        return then.live["value"] - now.live["value"]

    return [_report(each) | {"CF": forgetting(each)} for each in _current(store, live)]


def of_versions(store: Store) -> dict[int, dict[str, Any]]:
    """For the domain that each version changed, if the version was live when it was estimated."""
    return {version: _report(each) for (version, _), each in store.estimates.of_versions().items()}


def _current(store: Store, version: int) -> list[DomainEstimate]:
    """An estimate never stands for another model than the one that it was made for."""
    latest = store.estimates.latest()
    waiting = [queue.domain for queue in store.ledger.queues()]
    domains = sorted({*latest, *waiting, *(hold.domain for hold in store.holds.all())})
    models, first = [""] * len(domains), None
    with suppress(DamagedError):  # `status` must still work, to say so.
        manifest = store.versions.manifest(version)
        models = [str(domain.model_key) for domain in answering(manifest, domains)]
        first = str(manifest.first.model_key)
    stored = store.estimates.of_models(set(models))

    def best(domain: float, model: str) -> DomainEstimate:
        last = latest.get(domain, DomainEstimate(domain, model))
        if last.model != model and model == first:
            return replace(last, live=last.frozen, live_labels=last.labels)
        return stored.get((domain, model)) or replace(last, live=None, live_labels=0)

    return list(map(best, domains, models, strict=True))


def _report(estimate: DomainEstimate) -> dict[str, Any]:
    live, frozen = estimate.live, estimate.frozen
    fields = ("domain", "labels", "live", "frozen", "live_labels", "samples", "source")
    return {name: getattr(estimate, name) for name in fields} | {
        "DA": live["value"] - frozen["value"] if live and frozen else None,
        "verdict": _verdict(estimate),
    }


def _verdict(estimate: DomainEstimate) -> str:
    if not (live := estimate.live) or (source := estimate.source) is None:
        return "unknown"
    if live["value"] <= source - _FALL and live["high"] < source:
        return "fallen"
    return "well" if live["low"] > source - _RULED_OUT else "unsure"
