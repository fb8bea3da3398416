"""Estimating one domain's accuracy under the live version and under version 1."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cueline.daemon.measure import with_labels
from cueline.daemon.measure.label_free import (
    Answers,
    Calibration,
    if_informative,
    judged_by,
    own_estimate,
    within,
)
from cueline.daemon.measure.similarity import evenly
from cueline.daemon.measure.with_labels import Weights
from cueline.daemon.ops.labels.scoring import usable_labels
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.reports.probe_scores import batch_slices
from cueline.daemon.serve.coverage import Coverage
from cueline.daemon.serve.detectors import Detectors
from cueline.daemon.serve.router import Prediction, Router
from cueline.daemon.serve.runtime import Runtime
from cueline.daemon.stream.labels import indices_or_unknown
from cueline.daemon.stream.plan import answering
from cueline.daemon.stream.recent import is_held, recent_samples, replayed_ids
from cueline.store.lineage import effective_ancestors
from cueline.store.records import DomainEstimate, Interval, Samples, State, Version
from cueline.store.repositories.stream import Recent

_MIN_SAMPLES, _MAX_SAMPLES = 10, 300
_MIN_PROBES, _MAX_PROBES = 5, 500
_OLD_LABELS = 20
"""Labels from before the domain's latest samples are together worth this many at most."""


class Estimator:
    """It sees the store as it was when `follow` was last called."""

    def __init__(self, project: Project) -> None:
        self._store = project.store
        self._runtime = Runtime(self._store.blobs, models=4, threads=0)
        self._detectors = Detectors(self._store)
        self._calibration: Calibration | None = None
        self._probes = -1
        self._version = 0

    def follow(self, version: int) -> None:
        if version != self._version:
            self._versions = self._store.versions.all()
            self._ancestors = effective_ancestors(self._versions, version)
            self._version, self._live = version, self._router(version)
        probes = self._store.ledger.count(State.PROBE)
        if probes != self._probes or self._calibration is None:
            self._probes, self._calibration = probes, self._calibrate()

    def estimate(self, blank: DomainEstimate) -> DomainEstimate:
        """`blank` names the domain and its model."""
        recent, source = recent_samples(self._store, blank.domain), self._calibration
        own = [v.id for v in self._changes(blank.domain) if v.id in self._ancestors]
        found, disputed = replace(blank, version=max(own, default=None)), None
        if source and len(recent) >= _MIN_SAMPLES:
            some = recent[evenly(len(recent), _MAX_SAMPLES)]
            live, frozen, disputed = self._without_labels(blank.domain, some, source)
            found = replace(found, live=live, frozen=frozen, samples=len(some))
        found = replace(found, source=source.accuracy if source else None)
        return self._with_labels(found, recent, disputed)

    def _without_labels(
        self, domain: float, some: Recent, source: Calibration
    ) -> tuple[Interval | None, Interval | None, float]:
        """The two estimates, and the share of samples on which the two versions disagree."""
        samples = self._store.ledger.load(some.id)
        live, frozen = self._both(samples)
        judge, held = live, float(some.held.mean())
        manifest = self._live.manifest
        (serving,) = answering(manifest, [domain])
        adapted = serving.model_key != manifest.first.model_key
        if "track" in serving.state:  # The tracker's probabilities are calibrated already.
            source = replace(source, power=1)
        trust = _own_estimate(live, held, adapted, source)
        if abandoned := self._abandoned(domain):
            judge = _predict(abandoned, samples)
            trust = _own_estimate(judge, 0, True, source)

        def judged(answers: Prediction) -> Interval | None:
            own = _own_estimate(answers, held, False, source)
            if np.array_equal(answers.label, judge.label):
                return if_informative(trust, source.accuracy)
            if trust["low"] < source.accuracy / 2:  # A judge that may be mostly wrong is none.
                disputed = float(np.mean(answers.label != judge.label))
                return if_informative(within(own, trust, disputed), source.accuracy)
            found = judged_by(judge.outputs, trust, answers.outputs.argmax(1))
            if abandoned and np.array_equal(answers.label, live.label):
                # The operator may have had reason to distrust the abandoned version.
                found["high"] = max(found["high"], own["high"])
            return if_informative(found, source.accuracy)

        return judged(live), judged(frozen), float(np.mean(live.label != frozen.label))

    def _with_labels(
        self, found: DomainEstimate, recent: Recent, disputed: float | None
    ) -> DomainEstimate:
        spec = self._live.spec
        given = usable_labels(self._store, spec, [found.domain])
        old = given.id < recent.id[:1].sum()
        if is_held(recent):  # Labels from before a jump say nothing of what came after it.
            given, old = given[~old], old[~old]
        if not len(given):
            return found
        truth = indices_or_unknown(given.y, spec)
        answers = self._both(self._store.ledger.load(given.id))
        live, frozen = (each.outputs.argmax(1) for each in answers)
        worth = np.where(old, min(1, _OLD_LABELS / max(old.sum(), 1)), 1.0)
        unseen = ~np.isin(given.trained, list(self._ancestors))
        found = replace(found, labels=len(given), live_labels=int(unseen.sum()))
        if not unseen.any():
            alike = Weights.stratified(unseen, 0, worth)
            return replace(found, frozen=with_labels.updated(found.frozen, frozen == truth, alike))
        live, frozen, truth, worth = (each[unseen] for each in (live, frozen, truth, worth))
        share = float(np.mean(live != frozen)) if disputed is None else disputed
        weights = Weights.stratified(live != frozen, share, worth)
        first = with_labels.updated(found.live, live == truth, weights)
        second = with_labels.updated(found.frozen, frozen == truth, weights)
        if (live != frozen).any() or not share:
            lead = weights.each @ (1.0 * (live == truth) - (frozen == truth))
            second = with_labels.behind(first, lead, second)
        return replace(found, live=first, frozen=second)

    def _calibrate(self) -> Calibration | None:
        """On the probes in the source's domains. Without any, confidence is taken at face value."""
        store, first = self._store, self._store.versions.manifest(1)
        ids = np.concatenate([store.ledger.entries(State.PROBE, d).id for d in first.domains])
        if not (has_probes := len(ids) >= _MIN_PROBES):
            ids = replayed_ids(store, self._live.manifest.first.memory)
        if not len(ids):
            return None
        samples = store.ledger.load(ids[evenly(len(ids), _MAX_PROBES)])
        probabilities = _predict(self._frozen, samples).outputs
        correct = probabilities.argmax(1) == samples.y if has_probes else np.zeros(0, bool)
        found = Calibration.of(probabilities, correct)
        return found.if_memorised() if self._versions[1].method == "adopted" else found

    def _changes(self, domain: float) -> list[Version]:
        """The versions that adapted the domain, or that took it back on the evidence of labels."""
        return [
            version
            for version in self._versions.values()
            if version.domain == domain and not version.reasons and version.samples
        ]

    def _abandoned(self, domain: float) -> Router | None:
        """The domain's latest adapted version, if a rollback has left that behind."""
        latest = max((version.id for version in self._changes(domain)), default=1)
        taught = (v for v in self._ancestors if self._versions[v].domain is None)
        if latest in self._ancestors or latest <= max(taught, default=1):
            return None
        if latest in self._store.retention.thinned():
            return None
        router = self._router(latest)
        models = {answering(each.manifest, [domain])[0].model_key for each in (router, self._live)}
        return router if router.spec == self._live.spec and len(models) > 1 else None

    def _both(self, samples: Samples) -> tuple[Prediction, Prediction]:
        live = _predict(self._live, samples)
        return live, live if self._version == 1 else _predict(self._frozen, samples)

    @cached_property
    def _frozen(self) -> Router:
        return Router(1, self._store.versions.manifest(1), self._runtime)

    def _router(self, version: int) -> Router:
        coverage = Coverage(self._store, version, self._detectors, [])
        return Router(version, self._store.versions.manifest(version), self._runtime, coverage)


def _predict(router: Router, samples: Samples) -> Prediction:
    if router.coverage:  # A version comes to cover more context without being trained.
        router.coverage.update([])
    parts = (samples[rows] for rows in batch_slices(samples, router.spec))
    return Prediction.join(*(router.predict(part.x, part.context) for part in parts))


def _own_estimate(answers: Prediction, held: float, adapted: bool, source: Calibration) -> Interval:
    unfamiliar = float(1 - answers.covered.mean())
    return own_estimate(Answers(answers.outputs, unfamiliar, held, adapted), source)
