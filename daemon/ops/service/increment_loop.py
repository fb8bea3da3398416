"""The trainer's work: take in files, plan an increment, and record what came of it."""

import time
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from cueline.daemon.ops.formatting import counted
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.retention_job import RetentionJob
from cueline.daemon.ops.versions import bridge
from cueline.daemon.ops.versions.drafts import Drafter
from cueline.daemon.stream import plan as planning
from cueline.daemon.stream.inbox.reader import Inbox
from cueline.daemon.stream.ingest import lacks_room, refuses_samples
from cueline.daemon.stream.outcomes import Candidate, Held, Recent, Skipped
from cueline.daemon.stream.plan import Plan
from cueline.store.errors import ConflictError, DamagedError
from cueline.store.manifest import Manifest
from cueline.store.records import BRIDGES, Draft, Entries, HoldKind, Live, Provenance, State

if TYPE_CHECKING:
    from cueline.daemon.learn.increment import Learner

_INGEST_SECONDS = 20
_POOLED = 100
"""A trickle shows drift only in sum, so at least this many steady samples get another look."""
_LULL = 2
"""After this many steady windows, a drift counts as over."""
_LOW_DISK = "Adaptation is paused: less disk is free than retention.min_free_mib."
_DAMAGED = "Their blob is damaged. Mend it from a backup, then release them."
_REFUSED = "The gate refused the version made from them; `cueline history` says why."


@dataclass(frozen=True)
class _Turn:
    """What an increment saw of the store when it began."""

    live: Live
    frontier: Manifest
    began: float


class IncrementLoop:
    def __init__(self, project: Project, token: str) -> None:
        self._project = project
        self._store = project.store
        self._token = token
        self._window = planning.window_size(project.spec, project.settings.learn.window)
        self._retried_for: Manifest | None = None
        self._current_learner: Learner | None = None
        self._overruled: Live | None = None
        self._retention_job = RetentionJob(project)
        self._inbox = Inbox(self._store, project.spec, project.settings, project.folder)

    def take_in(self) -> bool:
        """Store the inbox's files for a while. Returns True if more are waiting."""
        if refuses_samples(self._store, self._project.settings.retention):
            return False
        self._project.check_ownership()
        return self._inbox.take_all(time.monotonic() + _INGEST_SECONDS)

    def step(self, max_wait: float) -> bool:
        """Deal with one window if one is due. Returns False if none was."""
        store, live = self._store, self._store.versions.live()
        self._retention_job.apply_policy()
        if store.control.get().paused or not self._has_room():
            return False
        turn = _Turn(live, store.versions.frontier(live.version), time.monotonic())
        self._retry_holds(turn.frontier)
        queues = store.ledger.queues()
        backlog = sum(queue.count for queue in queues)
        waited = max(time.time() - store.ledger.queued_since(), 0)
        if not planning.is_due(backlog, self._window, waited, max_wait):
            return self._project.settings.bridge.auto and self._bridge(turn, max_wait)
        in_hand = store.versions.get(live.version).domain
        queue = planning.next_queue(turn.frontier, queues, in_hand)
        if len(queued := store.ledger.entries(State.QUEUED, queue.domain)):
            try:
                plan = planning.plan(turn.frontier, queue, queued, self._window, backlog)
                self._attempt(turn, plan, in_hand)
            except ConflictError as error:
                self._note_dropped(error)
            except DamagedError as error:
                self._hold_damaged(error, queue.domain)
        return True

    def _bridge(self, turn: _Turn, max_wait: float) -> bool:
        if not (holds := bridge.due(self._project, turn.frontier, max_wait)):
            return False
        try:
            renew = partial(self._store.control.renew, self._token)
            bridge.cross(self._project, holds, None, "daemon", renew)
        except ConflictError as error:
            self._note_dropped(error)
        return True

    def _note_dropped(self, error: ConflictError) -> None:
        message = f"Dropped an increment. {error}".removesuffix(" Try again.")
        self._store.events.add("dropped", message)

    def _has_room(self) -> bool:
        if lacking := lacks_room(self._store, self._project.settings.retention):
            self._store.events.add_once("low_disk", _LOW_DISK)
        return not lacking

    def _hold_damaged(self, error: DamagedError, domain: float) -> None:
        """Waiting samples that cannot be read must not hold up the others."""
        with self._store.transaction():
            if not len(entries := self._store.ledger.queued_in(error.key, domain)):
                raise error
            self._store.holds.add(entries.id, HoldKind.DAMAGED, domain, _DAMAGED)
            self._store.events.add("damaged", f"Held {len(entries):,} samples. {error}")

    def _retry_holds(self, frontier: Manifest) -> None:
        if frontier != self._retried_for:
            for hold in planning.worth_retrying(frontier, self._store.holds.all()):
                self._store.holds.requeue(hold.id)
            self._retried_for = frontier

    def _attempt(self, turn: _Turn, plan: Plan, in_hand: float | None) -> None:
        learn = self._project.settings.learn
        rng = np.random.default_rng([learn.seed, turn.live.version, plan.span.id[0]])
        recent, holds = self._recent(turn, plan, in_hand), self._store.holds.all()
        outcome = self._learner(turn).attempt(turn.frontier, plan, recent, holds, rng)
        match outcome:
            case Candidate():
                provenance = _provenance(
                    outcome.method, outcome.plan, outcome.readings, outcome.reasons
                )
                draft = self._drafter.draft(outcome.manifest, provenance, turn.began)
                self._record(turn, outcome.plan, draft, outcome.learnt)
            case Skipped():
                self._note_steady(turn, outcome)
            case Held():
                self._set_aside(turn, plan, outcome)

    def _recent(self, turn: _Turn, plan: Plan, in_hand: float | None) -> Recent:
        pooled = max(self._window, _POOLED)
        steady = self._store.ledger.last_steady(turn.live.version, _LULL * pooled)
        method = self._store.versions.get(turn.live.version).method
        under_way = (
            in_hand is not None
            and method not in ("reference", "teach", *BRIDGES)
            and len(steady) < _LULL * pooled
            and planning.follows_a_drift(turn.frontier, plan.approach, in_hand)
        )
        return Recent(planning.nearby(turn.frontier, plan, steady[-pooled:]), under_way)

    def _record(self, turn: _Turn, plan: Plan, draft: Draft, learnt: Entries) -> None:
        store, reasons = self._store, " ".join(draft.provenance.reasons)
        with store.transaction():
            self._require_unmoved(turn)
            version = store.versions.add(draft, turn.live.version)
            where = self._project.axis.name(plan.domain)
            how = (
                "a known model fits"
                if draft.provenance.method == "steady"
                else counted(len(plan.drawn), "sample")
            )
            name = f"Version {version} (domain {where}, {how})"
            if reasons:
                gap = plan.approach.gap
                store.holds.add(plan.span.id, HoldKind.REFUSED, plan.domain, _REFUSED, gap, version)
                store.events.add("refused", f"{name} was refused. {reasons}", version)
                return
            store.ledger.mark(plan.passed_over.id, State.PASSED_OVER, version=version)
            store.ledger.mark(learnt.id, State.LEARNT, version=version)
            store.versions.move_live(version, turn.live.id, "increment", "daemon")
            store.events.add("increment", f"{name} is live.", version)

    def _note_steady(self, turn: _Turn, steady: Skipped) -> None:
        """No new version is needed, unless another model than the one that fits would answer."""
        store, plan, place = self._store, steady.plan, steady.plan.reached(turn.frontier)
        served = store.versions.manifest(turn.live.version).domains
        centres = np.array(list(served))
        answering = served[centres[self._project.axis.nearest(plan.span.context, centres)[0]]]
        if steady.proven and answering.model_key != place.model_key:
            provenance = _provenance("steady", plan, steady.readings, [])
            draft = self._drafter.draft(turn.frontier.with_domains(place), provenance, turn.began)
            self._record(turn, plan, draft, plan.window)
            return
        with store.transaction():
            self._require_unmoved(turn)
            store.ledger.mark(plan.span.id, State.STEADY, version=turn.live.version)
            if steady.proven:
                store.versions.add_sighting(turn.live.version, place, answering.centre)
                store.events.add_once(
                    "steady", f"No drift in domain {self._project.axis.name(plan.domain)}."
                )

    def _set_aside(self, turn: _Turn, plan: Plan, finding: Held) -> None:
        ids = plan.window.id[finding.rows]
        gap = plan.approach.gap if finding.kind is HoldKind.UNLIKE else None
        with self._store.transaction():
            self._require_unmoved(turn)
            self._store.holds.add(ids, finding.kind, plan.domain, finding.reason, gap)
            message = (
                f"Held samples in domain {self._project.axis.name(plan.domain)}. {finding.reason}"
            )
            self._store.events.add_once("held", message)

    def _require_unmoved(self, turn: _Turn) -> None:
        """An operator's rollback, or another trainer, wins over work in progress."""
        self._store.control.renew(self._token)
        self._store.versions.require_live(turn.live)

    def _learner(self, turn: _Turn) -> "Learner":
        """The same one until an operator moves the live pointer, which may change the classes."""
        from cueline.daemon.learn.increment import Learner  # Keras loads only once there is work.

        if turn.live.action != "increment" and turn.live != self._overruled:
            self._overruled, self._current_learner = turn.live, None
        if self._current_learner is None:
            settings, score = self._project.settings, self._drafter.scores
            self._current_learner = Learner(self._store, turn.frontier, settings, score)
        return self._current_learner

    @cached_property
    def _drafter(self) -> Drafter:
        return Drafter(self._project)


def _provenance(
    method: str, plan: Plan, readings: dict[str, float], reasons: list[str]
) -> Provenance:
    return Provenance(
        method=method,
        domain=plan.domain,
        started_from=plan.approach.start.centre,
        samples=len(plan.drawn),
        passed_over=len(plan.passed_over),
        context_low=float(plan.span.context.min()),
        context_high=float(plan.span.context.max()),
        readings={name: value for name, value in readings.items() if np.isfinite(value)},
        reasons=reasons,
    )
