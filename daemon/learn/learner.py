"""One increment, from a plan to a candidate. It writes blobs, but never the registry."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cueline.daemon.learn import gate
from cueline.daemon.learn.cache import InputCache
from cueline.daemon.learn.coss import Coss
from cueline.daemon.learn.cue import CueHead
from cueline.daemon.learn.drift import copies, drift_score
from cueline.daemon.learn.generator import Generator
from cueline.daemon.learn.iada import Iada
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.method import Lesson, Method, Observer, Seen
from cueline.daemon.learn.networks import Networks
from cueline.daemon.learn.trainer import Examples
from cueline.daemon.learn.triage import Usable, grounded, has_drifted, triage
from cueline.daemon.settings import Settings
from cueline.daemon.stream import plan as planning
from cueline.daemon.stream.outcomes import Candidate, Outcome, Recent, SetAside, Steady
from cueline.daemon.stream.plan import Plan, window_size
from cueline.store.manifest import Cue, Domain, Manifest
from cueline.store.records import HoldKind, State
from cueline.store.store import Store

_SOURCE_WINDOWS = 10
_LEAST_PROOF = 20
_CUE_PASSES = 4
"""For each new sample."""
_CUE_REFIT_PASSES = 60
"""For each sample of a window."""


class Learner:
    """Builds its networks once, and loads each increment's weights into them."""

    def __init__(self, store: Store, manifest: Manifest, settings: Settings) -> None:
        self._store = store
        self._blobs = store.blobs
        self._settings = settings
        self._spec = manifest.spec
        self._window = window_size(self._spec, settings.learn.window)
        self._networks = Networks.from_bytes(self._blobs.get(manifest.networks))
        self._networks.trunk.set_weights(self._blobs.get_weights(manifest.trunk))
        self._networks.trunk.trainable = False
        self._observe = Observer(self._networks)
        self._inputs = InputCache(store.ledger, self._spec)
        self._cue = CueHead(self._networks, self._spec, self._blobs, self._inputs, self._window)

    def attempt(
        self, frontier: Manifest, plan: Plan, recent: Recent, rng: np.random.Generator
    ) -> Outcome:
        leeway = planning.leeway(frontier, plan, self._store.holds.all())
        outcome = self._attempt(frontier, plan, recent, leeway, rng)
        if isinstance(outcome, SetAside) and outcome.kind is HoldKind.UNLIKE:
            count = int(np.cumprod(outcome.rows).sum())
            if count >= _LEAST_PROOF and not plan.crosses_a_hole(self._spec):
                return self._return_to_known(frontier, plan.first(count), rng) or outcome
        return outcome

    def _return_to_known(
        self, frontier: Manifest, plan: Plan, rng: np.random.Generator
    ) -> Steady | Candidate | None:
        """A jump may lead back to what another domain knows, as when a lens is cleaned."""
        cued = frontier.domains[self._cue.likeliest(frontier, self._inputs[plan.window.id])]
        others = {domain.model: domain for domain in (cued, *frontier.sources[:1])}
        others.pop(plan.approach.start.model, None)
        for other in others.values():
            detour = replace(plan, approach=replace(plan.approach, start=other))
            nothing = Recent(plan.span[:0], under_way=False)
            outcome = self._attempt(frontier, detour, nothing, planning.ACROSS_A_HOLE, rng)
            if isinstance(outcome, Candidate) or (isinstance(outcome, Steady) and outcome.proven):
                return outcome
        return None

    def _attempt(
        self,
        frontier: Manifest,
        plan: Plan,
        recent: Recent,
        leeway: float,
        rng: np.random.Generator,
    ) -> Outcome:
        start, checks = plan.approach.start, self._settings.gate
        self._networks.load_model(self._blobs.get_weights(start.model))
        memory = Memory.load(self._blobs, start.memory)
        replay = self._observe(self._inputs[memory.id])
        window, released = self._observe(self._inputs[plan.window.id]), plan.window.released

        usable: SetAside | Usable = Usable(len(window))
        if checks.enabled:
            landmarks = self._landmarks(start, replay, rng)
            usable = triage(window, released, replay, landmarks, checks.tolerance, leeway)
        if isinstance(usable, SetAside):
            return usable
        plan = plan.first(usable.count)
        entries = recent.steady.join(plan.window)
        window = self._observe(self._inputs[recent.steady.id]).join(window[: usable.count])
        window, ids = _distinct(window, entries.id)

        readings = usable.readings | {"drift": drift_score(window, replay)}
        drifted = has_drifted(readings["drift"], len(window), len(replay), recent.under_way)
        if checks.enabled and not drifted:
            return Steady(plan, readings, len(window) >= _LEAST_PROOF)
        has_ground = not checks.enabled or frontier.crowding <= checks.max_crowding
        if isinstance(usable := grounded(usable, released, has_ground), SetAside):
            return usable

        place = plan.reached(frontier)
        in_source = place.grown_from is None
        lesson = Lesson(in_source, window, replay, memory, lambda: self._source, start.state, rng)
        manifest = frontier.with_domains(self._adapt(lesson, place, ids))
        parent = replay.join(window)
        readings |= gate.compare(parent, self._observe(parent.x), len(replay))
        cue = self._cue.refit(manifest, [plan.domain], _CUE_PASSES * len(window), rng)
        reasons = usable.doubts + gate.objections(readings, checks)
        return Candidate(plan, replace(manifest, cue=cue), readings, reasons, entries)

    def refit_cue(self, manifest: Manifest, rng: np.random.Generator) -> Cue:
        """Bring an older cue head up to date with all of the manifest's domains."""
        return self._cue.refit(manifest, manifest.domains, _CUE_REFIT_PASSES * self._window, rng)

    def _adapt(self, lesson: Lesson, place: Domain, ids: np.ndarray) -> Domain:
        learnt = self._method.adapt(lesson)
        memory = lesson.memory.extended(ids, place.centre, learnt.labels)
        return replace(
            place,
            model=self._blobs.put_weights(self._networks.model_weights()),
            memory=memory.trimmed(self._window, len(self._spec.classes)).save(self._blobs),
            state=learnt.state,
            borrowed=False,
        )

    def _landmarks(self, start: Domain, replay: Seen, rng: np.random.Generator) -> Seen:
        if "generator" not in start.state or len(replay):
            return replay
        classes = len(self._spec.classes)
        labels = np.arange(max(3 * self._window, 5 * classes)) % classes
        features = Generator.load(self._blobs, start.state["generator"])(labels, rng)
        return Seen(np.zeros((len(labels), 0)), features, np.eye(classes)[labels])

    @cached_property
    def _method(self) -> Method:
        settings = self._settings.learn
        if settings.method == "coss":
            return Coss(self._networks, self._spec, settings)
        return Iada(self._networks, self._spec, settings, self._blobs)

    @cached_property
    def _source(self) -> Examples:
        ids = self._store.ledger.entries(State.SOURCE).id
        if not len(ids):
            return Examples.evenly(self._inputs[ids], ids)
        some = np.random.default_rng(0).permutation(ids)[: _SOURCE_WINDOWS * self._window]
        source = self._store.ledger.load(some)
        assert source.y is not None
        return Examples.evenly(source.x, source.y)


def _distinct(window: Seen, ids: np.ndarray) -> tuple[Seen, np.ndarray]:
    """In order of arrival, with one sample for each run of near copies."""
    arrival = np.argsort(ids)
    rows = arrival[:: copies(window[arrival])]
    return window[rows], ids[rows]
