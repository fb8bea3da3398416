"""The daemon's planner and gate, run over a stream in memory, with a stand-in for the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cueline.daemon.gate.decide import Action, Readings, decide
from cueline.daemon.gate.drift import fitted_limit
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.gate.position import locate
from cueline.daemon.gate.readings import Window, measure
from cueline.daemon.gate.reasons import HOLD_KINDS, Finding, Reason
from cueline.daemon.rehearse.players import Tracking
from cueline.daemon.rehearse.stand_in import StandIn
from cueline.daemon.stream import plan as planning
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.replay import kept_rows
from cueline.store.manifest import Cue, Domain, Manifest, Spec
from cueline.store.records import Entries, Hold, Samples, Version


@dataclass(frozen=True)
class Step:
    """One decision of the gate, on the samples `entries`, whose ids are rows of the stream."""

    entries: Entries
    start: Domain
    readings: Readings
    action: Action
    finding: Finding


@dataclass(frozen=True)
class Choice:
    """How the daemon would adapt, and what would keep it from adapting."""

    tracks: bool
    crowding: float
    groundless: Finding | None


def dry_run(
    spec: Spec,
    source: Samples,
    stream: Samples,
    model: StandIn,
    choice: Choice,
    size: int,
    limits: Limits,
) -> Iterator[Step]:
    """Windows have `size` samples."""
    assert source.context is not None and stream.context is not None
    axis, rng, classes = Axis.of(spec), np.random.default_rng(0), len(spec.classes)
    # A domain's `memory` is a key of `known`, which holds its model and replay buffer.
    x, known, domains = np.concatenate([stream.x, source.x]), {}, {}
    order, strata = rng.permutation(len(source)), model.observe(source.x).strata
    for span in planning.spans(axis, source.context):
        away = np.abs(axis.offset(axis.domain(source.context[order]), span.domain))
        rows = order[np.argsort(-away, kind="stable")]
        kept = rows[kept_rows(strata[rows], size, classes)]
        known[str(span)] = model, len(stream) + np.sort(kept)
        domains[span.domain] = Domain(span.domain, "source", str(span), span.low, span.high)
    frontier = Manifest(spec, "", {}, "", Cue("", ()), domains)
    live = Version(id=1, parent=None, manifest="", created_at=0, method="source")
    queued = Entries(np.arange(len(stream)), stream.context, np.zeros(len(stream), bool))
    holds: list[Hold] = []
    drift_limit = fitted_limit(source.x, strata, size, limits)
    skipped, pooled = queued[:0], max(size, limits.pooled_samples)

    while len(queued):
        queue = planning.next_queue(frontier, planning.spans(axis, queued.context), live.domain)
        own = queued[axis.domain(queued.context) == queue.domain]
        plan = planning.plan(frontier, queue, own, size, len(own))
        position = locate(frontier, plan, holds, live, skipped, pooled, limits)
        model, replay = known[plan.approach.start.memory]
        seen = [model.observe(x[ids]) for ids in (plan.window.id, position.skipped.id, replay)]
        window = Window(plan.window, seen[0], seen[1], seen[2])
        readings, rows = measure(window, position, spec, choice.crowding, limits)
        readings = replace(readings, drift_limit=drift_limit, groundless=choice.groundless)
        decision, done = decide(readings, limits), plan.first(readings.count)
        finding, entries = decision.finding, done.span
        if decision.action is Action.HOLD:
            entries = plan.window[finding.rows]
            span = planning.span_of(axis, plan.domain, entries.context)
            kind = HOLD_KINDS[finding.reason]
            holds.append(Hold(0, kind, reason="", gap=None, at=0, readings={}, **vars(span)))
        elif decision.action is Action.SKIP:
            skipped = skipped.join(entries)
            if finding.reason is Reason.NO_DRIFT:
                frontier = frontier.with_domains(done.reached(frontier))
        else:
            ids = np.append(replay, position.skipped.join(done.window).id[rows])
            pool, key = model.observe(x[ids]), str(len(known))
            labels = _tracked(pool, len(replay), classes) if choice.tracks else pool.labels
            known[key] = model.trained(pool.x, labels), ids[kept_rows(labels, size, classes)]
            frontier = frontier.with_domains(replace(done.reached(frontier), model=key, memory=key))
            live, skipped = replace(live, method="coss", domain=plan.domain), skipped[:0]
        queued = queued[~np.isin(queued.id, entries.id)]
        yield Step(entries, plan.approach.start, readings, decision.action, finding)


def _tracked(pool: ModelOutputs, replayed: int, classes: int) -> np.ndarray:
    """The tracker's labels for the replay buffer and then the window."""
    known, new = pool[:replayed], pool.x[replayed:]
    return np.concatenate([known.labels, *Tracking(known.x, known.labels, classes).follow(new)])
