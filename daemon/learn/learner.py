"""One increment, from a plan to a candidate. It writes blobs, but never the registry."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np

from cueline.daemon.learn import gate
from cueline.daemon.learn.bench import Bench
from cueline.daemon.learn.coss import Coss
from cueline.daemon.learn.drift import copies, drift_score
from cueline.daemon.learn.generator import Generator
from cueline.daemon.learn.iada import Iada
from cueline.daemon.learn.memory import Memory
from cueline.daemon.learn.method import Lesson, Method
from cueline.daemon.learn.reference import lacks_reference, with_reference
from cueline.daemon.learn.screen import Landmarks
from cueline.daemon.learn.seen import Seen
from cueline.daemon.learn.triage import Usable, grounded, has_drifted, triage
from cueline.daemon.measure.garbage import dead_columns, find_garbage
from cueline.daemon.settings import Settings
from cueline.daemon.stream import plan as planning
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.outcomes import Candidate, Outcome, Recent, SetAside, Steady
from cueline.daemon.stream.plan import Plan
from cueline.store.manifest import Cue, Domain, Manifest
from cueline.store.records import Hold, HoldKind
from cueline.store.store import Store

_LEAST_PROOF = 20
_SAME_ANSWERS = 0.95
_CUE_PASSES = 4
"""For each new sample."""

Preview = Callable[[Manifest, float], object]
"""Is shown a candidate and its domain as each part is made, while other work goes on."""


class Learner:
    def __init__(
        self, store: Store, manifest: Manifest, settings: Settings, preview: Preview
    ) -> None:
        self._preview = preview
        self._bench = Bench(store, manifest, settings)
        self._blobs = store.blobs
        self._settings = settings
        self._spec = manifest.spec

    def attempt(
        self,
        frontier: Manifest,
        plan: Plan,
        recent: Recent,
        holds: Sequence[Hold],
        rng: np.random.Generator,
    ) -> Outcome:
        screened = ~plan.window.released & self._settings.gate.enabled
        if screened.any() and planning.is_stray(frontier, plan, holds):
            names = ", ".join(map(Axis.of(self._spec).name, np.unique(plan.window.context)))
            reason = f"Their context ({names}) lies far from all others, and may be mistyped."
            return SetAside(screened, HoldKind.UNLIKE, reason)
        outcome = self._attempt(frontier, plan, recent, planning.leeway(frontier, plan, holds), rng)
        if isinstance(outcome, SetAside) and outcome.kind is HoldKind.UNLIKE:
            count = int(np.cumprod(outcome.rows).sum())
            if count >= _LEAST_PROOF and not plan.approach.crosses_a_hole(self._spec):
                return self._return_to_known(frontier, plan.first(count), rng) or outcome
        return outcome

    def _return_to_known(
        self, frontier: Manifest, plan: Plan, rng: np.random.Generator
    ) -> Steady | Candidate | None:
        """A jump may lead back to what another domain knows, as when a lens is cleaned."""
        cued = self._bench.cue.likeliest(frontier, self._bench.inputs[plan.window.id])
        known = (frontier.domains[cued], *frontier.sources[:1], *frontier.bridges)
        others, own = {domain.answerer: domain for domain in known}, plan.approach.start
        others.pop(own.answerer, None)
        for other in others.values():
            detour = replace(plan, approach=replace(plan.approach, start=other))
            nothing = Recent(plan.span[:0], under_way=False)
            outcome = self._attempt(frontier, detour, nothing, planning.ACROSS_A_HOLE, rng)
            if isinstance(outcome, Candidate) or (isinstance(outcome, Steady) and outcome.proven):
                fitting = plan.first(len(outcome.plan.drawn))
                # A model that answers both kinds of sample must not give way to one that knows one.
                if own.centre == plan.domain and self._agree(own, other, fitting.window.id):
                    return Steady(fitting, {}, proven=True)
                return outcome
        return None

    def _agree(self, one: Domain, other: Domain, ids: np.ndarray) -> bool:
        labels = []
        for domain in (one, other):
            self._bench.load(domain)
            labels.append(self._bench.look(domain, ids)[0].labels)
        return bool(np.equal(*labels).mean() >= _SAME_ANSWERS)

    def _attempt(
        self,
        frontier: Manifest,
        plan: Plan,
        recent: Recent,
        leeway: float,
        rng: np.random.Generator,
    ) -> Outcome:
        start, checks = plan.approach.start, self._settings.gate
        memory = self._bench.load(start)
        groups = (memory.id, recent.steady.id, plan.window.id)
        replay, steady, window = self._bench.look(start, *groups)

        usable: SetAside | Usable = Usable(len(window))
        released = plan.window.released
        pool, entries = steady.join(window), recent.steady.join(plan.window)
        with ThreadPoolExecutor(1) as beside:  # Most windows turn out to be usable as a whole.
            whole = beside.submit(_tested, pool, entries.id, replay)
            if checks.enabled:
                landmarks = self._landmarks(start, replay, rng)
                raw = (self._bench.inputs[ids] for ids in (plan.window.id, memory.id))
                garbage = find_garbage(*(raw if start.front else (window.x, replay.x)))
                garbage |= dead_columns(window.x, plan.window.id, replay.x, self._spec.layout)
                usable = triage(
                    window, garbage, released, replay, landmarks, checks.tolerance, leeway
                )
        if isinstance(usable, SetAside):
            return usable
        plan, entries = plan.first(usable.count), entries[: len(steady) + usable.count]
        is_whole = len(entries) == len(pool)
        window, ids, drift = whole.result() if is_whole else _tested(pool, entries.id, replay)

        readings = usable.readings | {"drift": drift}
        drifted = has_drifted(readings["drift"], len(window), len(replay), recent.under_way)
        place = plan.reached(frontier)
        lesson = Lesson(
            in_source=place.grown_from is None,
            window=window,
            replay=replay,
            memory=memory,
            source=lambda: self._bench.anchor(start),
            state=start.state,
            rng=rng,
            gap=plan.skipped / self._spec.domain_width,
        )
        if lacks_reference(self._spec, lesson, drifted):
            manifest = with_reference(self._bench, frontier, place, lesson, ids)
            manifest = replace(manifest, cue=self._cue(manifest, plan, lesson, {}))
            return Candidate("reference", plan, manifest, {}, usable.doubts, entries)
        if checks.enabled and not drifted:
            self._bench.keep(start, memory)
            return Steady(plan, readings, len(window) >= _LEAST_PROOF)
        has_ground = not checks.enabled or frontier.crowding <= checks.max_crowding
        if isinstance(usable := grounded(usable, released, has_ground), SetAside):
            return usable
        manifest, measured = self._adapt(frontier, plan, lesson, ids)
        reasons = usable.doubts + gate.objections(measured, checks)
        return Candidate(
            self._settings.learn.method, plan, manifest, readings | measured, reasons, entries
        )

    def _adapt(
        self, frontier: Manifest, plan: Plan, lesson: Lesson, ids: np.ndarray
    ) -> tuple[Manifest, dict[str, float]]:
        """The candidate, and the gate's readings of it."""
        bench, parent = self._bench, lesson.replay.join(lesson.window)
        pace = frontier.pace or bench.bearable_pace(parent, lesson.rng)
        place = replace(plan.reached(frontier), borrowed=False)
        # The cue head needs to know only which samples are kept, not their final labels.
        expected = bench.trimmed(lesson.memory.extended(ids, plan.domain, parent.kinds))
        placed, unsaved = frontier.with_domains(place), {plan.domain: expected}
        with ThreadPoolExecutor(1) as beside:  # Networks this small leave cores idle.
            cue = beside.submit(self._cue, placed, plan, lesson, unsaved)
            learnt = self._method.adapt(replace(lesson, pace=pace))
            frontier = replace(frontier, pace=pace, cue=cue.result())
            memory = lesson.memory.extended(ids, plan.domain, learnt.kinds)
            # The window, and as much of the replay as the next increment will look at anyway.
            judged = np.isin(memory.id, np.append(bench.trimmed(memory).id, ids))
            looking = beside.submit(bench.student.observe, parent.x[judged])
            domain = bench.save(place, memory, learnt.state)
            self._preview(manifest := frontier.with_domains(domain), plan.domain)
        bench.look.keep(domain, memory.id[judged], candidate := looking.result())
        return manifest, gate.compare(parent[judged], candidate, len(candidate) - len(ids))

    def _cue(
        self, manifest: Manifest, plan: Plan, lesson: Lesson, unsaved: dict[float, Memory]
    ) -> Cue:
        passes, (rng,) = _CUE_PASSES * len(lesson.window), lesson.rng.spawn(1)
        cue = self._bench.cue.refit(manifest, [plan.domain], passes, rng, unsaved)
        self._preview(replace(manifest, cue=cue), plan.domain)
        return cue

    def _landmarks(self, start: Domain, replay: Seen, rng: np.random.Generator) -> Landmarks:
        if "generator" not in start.state or len(replay):
            return Landmarks.of(replay)
        generator = Generator.load(self._blobs, start.state["generator"])
        known = np.flatnonzero(generator.means.any(1))
        labels = np.resize(known, max(3 * self._bench.window, 5 * len(known)))
        return Landmarks(generator(labels, rng), labels)

    @cached_property
    def _method(self) -> Method:
        settings, student = self._settings.learn, self._bench.student
        if settings.method == "coss":
            return Coss(student, self._spec, settings)
        return Iada(student, settings, self._blobs)


def _tested(window: Seen, ids: np.ndarray, replay: Seen) -> tuple[Seen, np.ndarray, float]:
    """The rows that have ids, one for each run of near copies, as they arrived; and their drift."""
    arrival = np.argsort(ids)
    rows = arrival[:: copies(window[arrival])]
    return window[rows], ids[rows], drift_score(window[rows], replay)
