"""What the store can tell an operator, as the plain values that `--json` prints."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from cueline.daemon.measure.scores import SCORERS
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.efficiencies import efficiencies
from cueline.daemon.ops.reports.filters import Selection
from cueline.daemon.ops.reports.metrics import ROUTINGS, Measures
from cueline.daemon.ops.versions.confirmation import MOVES, SWITCHES
from cueline.daemon.stream import estimates
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.bridge_plan import is_bridgeable
from cueline.daemon.stream.inbox.arrivals import waiting_files
from cueline.daemon.stream.ingest import lacks_room
from cueline.daemon.stream.plan import window_size
from cueline.daemon.stream.source_status import source_statuses
from cueline.store.errors import DamagedError
from cueline.store.manifest import Domain, Spec
from cueline.store.records import BRIDGES, Event, Live, State, Version

Report = dict[str, Any]
_DAY = 86_400
_WEEK = 7 * _DAY
_PROGRESS = ("increment", "refused", "steady", "held", "failed", "damaged", "bridging", *MOVES)


def status(project: Project) -> Report:
    store = project.store
    live, counts = store.versions.live(), store.ledger.counts()
    domains = [domain.centre for domain in _domains(project, live.version)]
    trainer, outcome = store.control.trainer(), store.events.last_of(_PROGRESS)
    next_run = trainer.next_run if trainer and trainer.address else None
    return {
        "live": live.version,
        "live_since": _move(live),
        "previous": next(store.versions.earlier(live), None),
        "replaced": store.versions.replaced_by(live),
        "versions": store.versions.count(),
        "domains": domains,
        "probes": _probes(project, live.version, domains),
        "current_domain": store.stream.current_domain(),
        "estimates": estimates.estimates(store, live.version),
        "backlog": counts[State.QUEUED],
        "window": window_size(project.spec, project.settings.learn.window),
        "inbox": len(waiting_files(project.inbox)),
        "rejected": len(list(project.path(project.settings.stream.rejected).glob("*.reason.txt"))),
        "sources": [
            asdict(source) | {"last_at": source.last_at and _time(source.last_at)}
            for source in source_statuses(store, project.settings.stream)
        ],
        "samples": {state.value: count for state, count in counts.items()},
        "held": held(project),
        "storage": _storage(project),
        "paused": store.control.get().paused,
        "pause": pause(project),
        "daemon": trainer
        and {"pid": trainer.pid, "host": trainer.host, "address": trainer.address},
        "next_run": _time(next_run) if next_run else None,
        "last_outcome": outcome and event_report(outcome),
    }


def pause(project: Project) -> Report | None:
    """The event of the pause that is in force, which says who paused and why."""
    switch = project.store.events.last_of(SWITCHES)
    return event_report(switch) if switch and switch.kind == "paused" else None


def _probes(project: Project, version: int, domains: list[float]) -> Report | None:
    """The version's mean score over the probed ones among the domains, beside version 1's."""
    frozen, live = (project.store.versions.scores(v).get("context", {}) for v in (1, version))
    if not (probed := [domain for domain in domains if domain in live]):
        return None
    weakest = min(probed, key=live.__getitem__)
    return {
        "metric": project.spec.metric,
        "score": sum(map(live.__getitem__, probed)) / len(probed),
        "frozen": sum(map(frozen.__getitem__, probed)) / len(probed),
        "domains": len(probed),
        "weakest": {"domain": weakest, "score": live[weakest]},
    }


def _storage(project: Project) -> Report:
    """Growth is that of the blobs still kept from the last week, or from since `init`."""
    store, now = project.store, time.time()
    since = max(now - _WEEK, store.versions.get(1).created_at + 1)
    return {
        "bytes": store.size(),
        "bytes_a_day": round(store.inventory.total(since) / max((now - since) / _DAY, 1)),
        "free_bytes": store.free_bytes(),
        "low_disk": lacks_room(store, project.settings.retention),
        "budget_gib": project.settings.retention.budget_gib,
    }


def held(project: Project) -> list[Report]:
    holds = project.store.holds.all()
    bridges = project.store.versions.of_methods(BRIDGES) if holds else []
    refused_at = bridges[-1].created_at if bridges and bridges[-1].reasons else 0
    return [
        {
            "id": hold.id,
            "kind": hold.kind.value,
            "samples": hold.count,
            "domain": hold.domain,
            "context_low": hold.domain + hold.low,
            "context_high": hold.domain + hold.high,
            "times": times(project.spec, hold.domain + hold.low, hold.domain + hold.high),
            "reason": hold.reason,
            "readings": hold.readings,
            "retried": hold.gap is not None and hold.gap > 0,
            "bridgeable": is_bridgeable(project.spec, hold) and hold.at > refused_at,
            "since": _time(hold.at),
        }
        for hold in holds
    ]


def history(project: Project, selection: Selection | None = None) -> list[Report]:
    live, versions, measures = _snapshot(project)
    return selected(project, _summaries(project, live, versions, measures), selection)


def selected(project: Project, history: list[Report], selection: Selection | None) -> list[Report]:
    if selection is None or selection == Selection():
        return history
    wanted = set(selection.apply(project, project.store.versions.all()))
    return [version for version in history if version["version"] in wanted]


def milestones(history: list[Report]) -> list[Report]:
    """The last version of each stay in a domain, and the live one. Refused ones never served."""
    history = [version for version in history if version["live"] or not version["reasons"]]
    return [
        version
        for version, after in zip(history, [*history[1:], None], strict=True)
        if version["live"] or not after or after["domain"] != version["domain"]
    ]


def frontier(project: Project) -> list[Report]:
    """Stretches of context by kind: source, adapted, steady, waiting or held."""
    store = project.store
    stretches = [
        (_kind(d), d.centre, d.low, d.high) for d in _domains(project, project.version(None))
    ]
    stretches += [("waiting", q.domain, q.low, q.high) for q in store.ledger.queues()]
    stretches += [("held", h.domain, h.low, h.high) for h in store.holds.all()]
    return [
        {"kind": kind, "domain": domain, "low": domain + low, "high": domain + high}
        for kind, domain, low, high in stretches
    ]


def _kind(domain: Domain) -> str:
    return "source" if domain.grown_from is None else "steady" if domain.borrowed else "adapted"


def moves(project: Project) -> list[Report]:
    """Every move of the live pointer, oldest first."""
    return [_move(m) | {"version": m.version} for m in project.store.versions.moves().values()]


def show(project: Project, number: int) -> Report:
    store = project.store
    version = store.versions.get(number)
    live, _, measures = _snapshot(project)
    manifest = store.versions.manifest(number)
    scores = [measures.domains.tolist(), *measures.scores(number).values()]
    return _summary(version, live, measures.of_versions()[number], _keeping(project)) | {
        "times": times(project.spec, version.context_low, version.context_high),
        "estimate": estimates.of_versions(store).get(number),
        "seed": version.seed,
        "settings": version.settings,
        "libraries": version.libraries,
        "classes": manifest.spec.classes,
        "scores": dict(zip(("domains", *ROUTINGS), scores, strict=True)),
        "cue": manifest.cue.weights,
        "rehearsal": asdict(manifest.rehearsal) if manifest.rehearsal and number == 1 else None,
        "domains": [
            asdict(d) | {"front": d.front and d.front.weights} for d in manifest.domains.values()
        ],
        "went_live": [_move(m) for m in store.versions.moves().values() if m.version == number],
    }


def metrics(project: Project) -> Report:
    live, versions, measures = _snapshot(project)
    summaries = _summaries(project, live, versions, measures)
    probes = {queue.domain: queue.count for queue in project.store.ledger.queues(State.PROBE)}
    return {
        "live": live,
        "metric": project.spec.metric,
        "probed_domains": measures.domains.tolist(),
        "domains": [d | {"probes": probes[d["domain"]]} for d in measures.of_domains(live)],
        "measures": next(summary["measures"] for summary in summaries if summary["live"]),
        "means": measures.means(live),
        "estimates": estimates.with_forgetting(project.store, versions, live),
        **_further(project, versions, live),
        "efficiencies": _efficiencies(project, versions, live),
        "versions": [s | {"scores": measures.scores(s["version"])} for s in summaries],
    }


def events(project: Project, limit: int | None = None, but: Sequence[str] = ()) -> list[Report]:
    return [event_report(event) for event in project.store.events.latest(limit, but=but)]


def _further_measures(project: Project, versions: dict[int, Version]) -> dict[str, Measures]:
    names = SCORERS[project.spec.metric].further_measures
    return {name: Measures(project.store, versions, name) for name in names}


def _further(project: Project, versions: dict[int, Version], live: int) -> Report:
    """For a detector, the live version's domains and means in precision, recall and F1 too."""
    return {
        name: {"domains": measures.of_domains(live), "means": measures.means(live)}
        for name, measures in _further_measures(project, versions).items()
    }


def _efficiencies(project: Project, versions: dict[int, Version], live: int) -> list[Report]:
    try:
        return efficiencies(project, versions, live)
    except DamagedError:  # The scores are what tells where to roll back to.
        return []


def _snapshot(project: Project) -> tuple[int, dict[int, Version], Measures]:
    """Read in this order, each is complete for the one before, even while the daemon records."""
    live = project.store.versions.live().version
    versions = project.store.versions.all()
    return live, versions, Measures(project.store, versions)


def _summaries(
    project: Project, live: int, versions: dict[int, Version], measures: Measures
) -> list[Report]:
    kept, estimated = _keeping(project), estimates.of_versions(project.store)
    further = {name: m.of_versions() for name, m in _further_measures(project, versions).items()}
    return [
        _summary(versions[v], live, values, kept)
        | {"estimate": estimated.get(v)}
        | {name: by_version[v] for name, by_version in further.items()}
        for v, values in measures.of_versions().items()
    ]


def _keeping(project: Project) -> dict[int, str]:
    pinned, thinned = project.store.retention.pinned(), project.store.retention.thinned()
    return dict.fromkeys(pinned, "pinned") | dict.fromkeys(thinned, "thinned")


def _summary(version: Version, live: int, measures: Report, kept: dict[int, str]) -> Report:
    fields = ("parent", "method", "domain", "started_from", "restored_from", "verdict", "reasons",
              "samples", "passed_over", "context_low", "context_high", "seconds")  # fmt: skip
    return {
        "version": version.id,
        "live": version.id == live,
        **{name: getattr(version, name) for name in fields},
        "weights": kept.get(version.id, "kept"),
        "created_at": _time(version.created_at),
        "measures": measures,
        "label_free": version.readings,
    }


def _move(move: Live) -> Report:
    return {"action": move.action, "by": move.actor, "reason": move.reason, "at": _time(move.at)}


def event_report(event: Event) -> Report:
    return asdict(event) | {"at": _time(event.at)}


def _domains(project: Project, version: int) -> list[Domain]:
    try:
        return list(project.store.versions.frontier(version).domains.values())
    except DamagedError:  # `status` must still work, to say so.
        return []


def times(spec: Spec, *contexts: float | None) -> list[str] | None:
    """The moments that contexts stand for, where the store counts times and has no period."""
    with suppress(ValueError, OverflowError, OSError):  # No calendar goes that far.
        if unit := Axis.of(spec).unit:
            return [_time(round(context * unit)) for context in contexts if context is not None]
    return None


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
