"""Keeping the stored estimates up to date."""

import time
from contextlib import suppress

from cueline.daemon.ops.estimates.alerts import announce_falls
from cueline.daemon.ops.estimates.estimator import Estimator
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.webhook import announced
from cueline.daemon.stream.plan import answering
from cueline.daemon.stream.recent import recent_samples
from cueline.daemon.stream.validate import BadInputError
from cueline.store.errors import CuelineError, DamagedError
from cueline.store.records import DomainEstimate, State

_SECONDS = 10
_NEW_SHARE = 0.1
"""An estimate is made again once this share of the domain's latest samples is new."""


class EstimateJob:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store
        self._estimator: Estimator | None = None
        self._newest: dict[float, int] = {}
        self._announced_for: tuple[int, int] | None = None
        self.screened: set[float] = set()
        """Domains in which the gate has since decided on samples, which it may have held."""
        self.last_run = time.monotonic()

    def run(self) -> bool:
        """Work for a few seconds at most, on the newest domains first. True if more is left."""
        store, deadline = self._store, time.monotonic() + _SECONDS
        live = store.versions.live()
        outdated = self._outdated(live.version)
        for done, blank in enumerate(outdated):
            if done and time.monotonic() > deadline:
                self.last_run = time.monotonic()
                return True
            store.estimates.put(self._estimate(live.version, blank))
            self.screened.discard(blank.domain)
            self._announced_for = None
        if (state := (live.id, store.ledger.count(State.PROBE))) != self._announced_for:
            announce_falls(self._project)
            self._announced_for = state
        self.last_run = time.monotonic()
        return False

    @property
    def is_loaded(self) -> bool:
        return self._estimator is not None

    def release(self) -> None:
        self._estimator = None

    def _estimate(self, version: int, blank: DomainEstimate) -> DomainEstimate:
        """What cannot be read or predicted is not known, and must not stop adaptation."""
        if self._project.spec.task_type.one_label_per_sample:
            with suppress(DamagedError, BadInputError):
                self._estimator = self._estimator or Estimator(self._project)
                self._estimator.follow(version)
                return self._estimator.estimate(blank)
        return blank

    def _outdated(self, version: int) -> list[DomainEstimate]:
        store, newest = self._store, self._newest
        newest |= store.stream.last_ids(after=max(newest.values(), default=0))
        known, labels = store.estimates.latest(), store.labels.last_ids()
        domains = sorted(newest, key=lambda domain: -newest[domain])
        blanks = (
            DomainEstimate(
                d, str(own.model_key), last_sample=newest[d], last_label=labels.get(d, 0)
            )
            for d, own in zip(
                domains, answering(store.versions.manifest(version), domains), strict=True
            )
        )
        return [blank for blank in blanks if not self._holds(known.get(blank.domain), blank)]

    def _holds(self, old: DomainEstimate | None, now: DomainEstimate) -> bool:
        if old is None or (old.model, old.last_label) != (now.model, now.last_label):
            return False
        if now.domain in self.screened:
            return False
        if old.last_sample == now.last_sample:
            return True
        is_new = recent_samples(self._store, now.domain).id > old.last_sample
        return bool(is_new.sum() <= _NEW_SHARE * len(is_new))


def refresh_unattended(project: Project) -> None:
    """After a command's change, unless a trainer will see to it. The change stands regardless."""
    if project.store.control.trainer() is None:
        with suppress(CuelineError), announced(project):
            EstimateJob(project).run()
