"""Crossing a jump to the samples that are held behind it."""

import logging
import time
from collections.abc import Collection
from typing import Any

import numpy as np

from cueline.daemon.measure.lighting import differs_only_in_light
from cueline.daemon.ops.project import Project, operator
from cueline.daemon.ops.reports.metrics import probe_changes
from cueline.daemon.ops.versions.commit import Commit
from cueline.daemon.ops.versions.held import chosen, retry
from cueline.daemon.ops.webhook import announced
from cueline.daemon.progress import Progress, silent
from cueline.daemon.settings import Settings
from cueline.daemon.stream import bridge_plan as crossings
from cueline.daemon.stream.bridge_plan import MIN_SAMPLES, BridgePlan, is_bridgeable
from cueline.daemon.stream.plan import approach, window_size
from cueline.store.errors import ConflictError, CuelineError
from cueline.store.manifest import Manifest
from cueline.store.records import BRIDGES, Hold, HoldKind, Live, Provenance, State
from cueline.store.store import Store

log = logging.getLogger(__name__)
_PAUSE_SECONDS = 86_400
"""After a refusal. Beyond a jump that cannot be crossed, each new domain brings a new hold."""


def bridge(
    project: Project, ids: Collection[int], method: str | None, progress: Progress
) -> dict[str, Any]:
    """To the given holds, or to the largest run of neighbouring ones."""
    with announced(project):
        return cross(project, Commit(project), _holds(project, ids), method, operator(), progress)


def default_method(settings: Settings, has_labels: bool) -> str:
    """SSUP gains more than SHALFS, but trains on labelled images."""
    return settings.bridge.method or ("ssup" if has_labels else "shalfs")


def has_labels(store: Store) -> bool:
    return bool(store.ledger.count(State.SOURCE) or store.ledger.count(State.TAUGHT))


def due(project: Project, frontier: Manifest, max_wait: float) -> list[Hold]:
    """What the daemon should bridge to by itself now, if anything."""
    store, spec, now = project.store, frontier.spec, time.time()
    if not (holds := [hold for hold in store.holds.all() if is_bridgeable(spec, hold)]):
        return []
    refusals = [v for v in store.versions.of_methods(BRIDGES) if v.reasons]
    if refusals and refusals[-1].created_at > now - _PAUSE_SECONDS:
        return []
    window = window_size(spec, project.settings.learn.window)
    for run in crossings.sides(frontier, holds):
        count, since = sum(hold.count for hold in run), min(hold.at for hold in run)
        domains = {hold.domain for hold in run}
        tried = any(v.domain in domains and v.created_at > since for v in refusals)
        # Across a hole in the context, the missing samples may yet arrive.
        is_ripe = count >= window and not approach(frontier, run[0]).crosses_a_hole(spec)
        if count >= MIN_SAMPLES and not tried and (is_ripe or now - since >= max_wait):
            return run
    return []


def is_new_light(project: Project, frontier: Manifest, holds: list[Hold]) -> bool:
    """A translator can only relight images, so any other jump would cost minutes for nothing."""
    store, crossing = project.store, _crossing(project, frontier, holds)
    near = store.blobs.get_arrays(crossing.place.memory)["id"]
    if len(near := near[store.retention.unexpired(near)]) < MIN_SAMPLES:
        return False
    return differs_only_in_light(*(store.ledger.load(ids).x for ids in (near, crossing.samples.id)))


def cross(
    project: Project,
    commit: Commit,
    holds: list[Hold],
    method: str | None,
    by: str,
    progress: Progress = silent,
) -> dict[str, Any]:
    store = project.store
    crossing = _crossing(project, commit.frontier, holds)
    method = method or default_method(project.settings, has_labels(store))
    where = project.axis.name(crossing.place.centre)
    store.events.add("bridging", began := f"{by} began a bridge to domain {where}.")
    log.info("%s It takes a few minutes; stopping it changes nothing.", began)
    progress("Loading Keras", 0, 1)
    from cueline.daemon.learn.bridge.run import BridgeTrainer

    bridger = BridgeTrainer(store, commit.frontier, crossing, project.settings)
    readings, objections = bridger.cross(method, progress)
    reasons = [finding.as_objection() for finding in objections]
    provenance = Provenance.of(
        crossing.samples.context,
        readings,
        method=method,
        domain=crossing.place.centre,
        started_from=crossing.started_from,
        samples=len(crossing.samples),
        reasons=reasons,
    )
    with commit.recording(bridger.applied_to, provenance) as (version, live):
        name = f"Version {version}, a bridge to domain {where} by {method},"
        retried = 0 if reasons else _go_live(project, crossing, version, live, by)
        outcome = f"was refused. {' '.join(reasons)}" if reasons else "is live."
        failed = {name: each for found in objections for name, each in found.readings.items()}
        store.events.add("refused" if reasons else "bridged", f"{name} {outcome}", version, failed)
    return {
        "version": version,
        "verdict": "refused" if reasons else "passed",
        "reasons": reasons,
        "method": method,
        "domain": provenance.domain,
        "samples": provenance.samples,
        "label_free": provenance.readings,
        "retried": retried,
        "probes": probe_changes(store, live.version, version, [crossing.place.centre]),
    }


def _holds(project: Project, ids: Collection[int]) -> list[Hold]:
    if not crossings.can_translate(project.spec):
        raise CuelineError(
            "A bridge translates images, of 8 × 8 pixels or more, and this model takes none. "
            "Label a few of the held samples: see `cueline ask`."
        )
    holds = chosen(project, ids) if ids else project.store.holds.all()
    if ids and (other := next((h for h in holds if not is_bridgeable(project.spec, h)), None)):
        raise CuelineError(
            f"Hold {other.id} is of kind {other.kind}; only unlike ones are bridged."
        )
    if not (holds := [hold for hold in holds if is_bridgeable(project.spec, hold)]):
        raise CuelineError(
            "No samples are held as unlike. `cueline run` must screen new ones first, and those "
            "behind a rollback need `cueline held release` before that."
        )
    return holds


def _crossing(project: Project, frontier: Manifest, holds: list[Hold]) -> BridgePlan:
    run = crossings.sides(frontier, holds)[0]
    window = window_size(frontier.spec, project.settings.learn.window)
    with project.store.transaction():  # So that the daemon cannot retry a hold as it is read.
        if not {hold.id for hold in run} <= {hold.id for hold in project.store.holds.all()}:
            raise ConflictError("The holds changed in the meantime. Try again.")
        crossing = crossings.crossing(frontier, run, project.store.ledger.held_in, window)
    if (count := len(crossing.samples)) < MIN_SAMPLES:
        raise CuelineError(f"Only {count} samples are held there; a bridge needs {MIN_SAMPLES}.")
    return crossing


def _go_live(project: Project, crossing: BridgePlan, version: int, live: Live, by: str) -> int:
    """Returns how many held samples get another look, from the far side."""
    store, ids = project.store, crossing.samples.id
    for hold in crossing.holds:
        if np.isin(ids, store.ledger.entries(State.DISCARDED, hold.domain).id).any():
            raise ConflictError("The held samples were discarded in the meantime.")
    own = project.axis.domain(crossing.samples.context) == crossing.place.centre
    store.ledger.mark(ids[own], State.LEARNT, version=version, hold=None)
    store.versions.move_live(version, live.id, "bridge", by)
    return retry(store, HoldKind.UNLIKE)
