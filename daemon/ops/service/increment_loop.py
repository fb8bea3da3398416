"""The worker's loop: take in files, plan an increment, and have its outcome recorded."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.position import Position, locate
from cueline.daemon.ops.estimates.job import EstimateJob
from cueline.daemon.ops.labels.act import LabelJob
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.record import record
from cueline.daemon.ops.service.retention_job import RetentionJob
from cueline.daemon.ops.versions import bridge
from cueline.daemon.ops.versions.commit import Commit, Drafter
from cueline.daemon.rehearse.judge import chosen
from cueline.daemon.stream import plan as planning
from cueline.daemon.stream.inbox.reader import Inbox
from cueline.daemon.stream.ingest import lacks_room, refuses_samples
from cueline.daemon.stream.plan import Plan
from cueline.store.errors import ConflictError, DamagedError
from cueline.store.manifest import Manifest
from cueline.store.records import Hold, HoldKind, Queue, State, Version

if TYPE_CHECKING:
    from cueline.daemon.learn.by_evidence import Trial
    from cueline.daemon.learn.increment import Learner

_INGEST_SECONDS, _ESTIMATE_SECONDS = 20, 60
_LOW_DISK = "Adaptation is paused: less disk is free than retention.min_free_mib."
_DAMAGED = "Their blob is damaged. Mend it from a backup, then release them."


class IncrementLoop:
    def __init__(self, project: Project, lease: str) -> None:
        self._project, self._store, self._lease = project, project.store, lease
        self._window = planning.window_size(project.spec, project.settings.learn.window)
        self._retried_for: Manifest | None = None
        self._current_learner: Learner | None = None
        self.builds = 0
        """How many learners it has made."""
        self._learner_since = 0
        """The move of the live pointer at which the learner was built."""
        self._failed_trials: dict[Trial, float] = {}
        self._unbridgeable: list[Hold] = []
        self._drafter = Drafter(project)
        self._retention_job = RetentionJob(project)
        self._estimates = EstimateJob(project)
        self._inbox = Inbox(self._store, project.spec, project.settings, project.folder)

    def take_in(self) -> bool:
        """Store the inbox's files for a while. Returns True if more are waiting."""
        if refuses_samples(self._store, self._project.settings.retention):
            return False
        self._project.check_ownership()
        return self._inbox.take_all(time.monotonic() + _INGEST_SECONDS)

    def take_turn(self, max_wait: float, seconds: float) -> bool:
        """Take steps for about this long, and at least one. Returns False if no more is due."""
        deadline = time.monotonic() + seconds
        while (busy := self.step(max_wait)) and time.monotonic() < deadline:
            pass
        return busy

    def step(self, max_wait: float) -> bool:
        """Do one piece of work if any is due. Returns False if none was.

        Estimates wait until adaptation has caught up, but not for long if it never does.
        """
        busy = self._adapt(max_wait)
        if busy and time.monotonic() < self._estimates.last_run + _ESTIMATE_SECONDS:
            return True
        return self._estimate() or busy

    @property
    def is_loaded(self) -> bool:
        return self._current_learner is not None or self._estimates.is_loaded

    def release(self) -> None:
        """Free the networks and caches for another project's."""
        self._current_learner, self._drafter = None, Drafter(self._project)
        self._estimates.release()

    def disconnect(self) -> None:
        self._store.db.engine.dispose()

    def _estimate(self) -> bool:
        with suppress(DamagedError):  # The next increment reports that.
            return self._estimates.run()
        return False

    def _adapt(self, max_wait: float) -> bool:
        store = self._store
        self._retention_job.apply_policy()
        if store.control.get().paused:
            return False
        if lacks_room(store, self._project.settings.retention):
            store.events.add_once("low_disk", _LOW_DISK)
            return False
        commit = Commit(self._project, self._lease, self._drafter)
        try:
            if labels := store.labels.waiting():
                self._estimate()  # A fall that labels show is announced before they mend it.
                # The domain with the most goes first, since its model may serve its neighbours.
                LabelJob(self._project, commit, max(labels, key=labels.__getitem__)).run()
                return True
            self._retry_holds(commit.frontier)
            queues = store.ledger.queues()
            backlog = sum(queue.count for queue in queues)
            # A full window is due at once, and finding its age would read the whole backlog.
            waited = time.time() - store.ledger.queued_since() if backlog < self._window else 0
            if not planning.is_due(backlog, self._window, max(waited, 0), max_wait):
                return self._bridge(commit, max_wait)
            self._increment(commit, queues)
        except ConflictError as error:
            cause = str(error).removesuffix(" Try again.")
            store.events.add("dropped", f"Dropped an increment. {cause}")
        return True

    def _increment(self, commit: Commit, queues: list[Queue]) -> None:
        live, frontier = self._store.versions.get(commit.live.version), commit.frontier
        queue = planning.next_queue(frontier, queues, live.domain)
        if not len(queued := self._store.ledger.entries(State.QUEUED, queue.domain)):
            return
        self._estimates.screened.add(queue.domain)
        plan = planning.plan(frontier, queue, queued, self._window, sum(q.count for q in queues))
        rng = np.random.default_rng([self._project.settings.learn.seed, live.id, plan.span.id[0]])
        try:
            position = self._position(frontier, plan, live)
            outcome = self._learner(commit).attempt(frontier, plan, position, rng)
            record(self._project, commit, plan, outcome)
        except DamagedError as error:
            self._hold_damaged(error, queue.domain)

    def _position(self, frontier: Manifest, plan: Plan, live: Version) -> Position:
        limits = Limits.of(self._project.settings.gate)
        pooled = max(self._window, limits.pooled_samples)
        skipped = self._store.ledger.last_steady(live.id, limits.quiet_windows * pooled)
        return locate(frontier, plan, self._store.holds.all(), live, skipped, pooled, limits)

    def _bridge(self, commit: Commit, max_wait: float) -> bool:
        """Restyling crosses jumps itself, and unlike a bridge it is measured against version 1."""
        settings = self._project.settings
        restyles = chosen(settings.learn.method, commit.frontier.rehearsal) == "restyle"
        if restyles or not settings.bridge.auto:
            return False
        holds = bridge.due(self._project, commit.frontier, max_wait)
        if not holds or holds == self._unbridgeable:
            return False
        if not bridge.is_new_light(self._project, commit.frontier, holds):
            self._unbridgeable = holds
            return False
        bridge.cross(self._project, commit, holds, None, "daemon")
        return True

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

    def _learner(self, commit: Commit) -> Learner:
        """It is reused until an operator moves the live pointer, which may change the classes."""
        from cueline.daemon.learn.increment import Learner  # Keras loads only once there is work.

        try:
            self._store.versions.require_only_increments(self._learner_since)
        except ConflictError:
            self._current_learner, self._failed_trials = None, {}
        if self._current_learner is None:
            settings, failed = self._project.settings, self._failed_trials
            self._current_learner = Learner(self._store, commit.frontier, settings, failed)
            self._learner_since, self.builds = commit.live.id, self.builds + 1
        return self._current_learner
