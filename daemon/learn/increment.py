"""One increment, from a plan to a candidate. It writes blobs, but never the registry."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np

from cueline.daemon.gate import candidate as gate
from cueline.daemon.gate.bad_inputs import dead_columns, find_garbage
from cueline.daemon.gate.decide import Usable, grounded, has_drifted, triage
from cueline.daemon.gate.drift import copies, drift_score
from cueline.daemon.gate.ood import ReferenceSet
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.methods.base import AdaptInput, Method
from cueline.daemon.learn.methods.coss import Coss
from cueline.daemon.learn.methods.iada import Iada
from cueline.daemon.learn.methods.iada_sdm import Generator
from cueline.daemon.learn.source_free import lacks_reference, with_reference
from cueline.daemon.learn.workspace import Workspace
from cueline.daemon.settings import Settings
from cueline.daemon.stream import plan as planning
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.outcomes import Candidate, Held, Outcome, Recent, Skipped
from cueline.daemon.stream.plan import Plan
from cueline.store.manifest import Cue, Domain, Manifest
from cueline.store.records import Hold, HoldKind
from cueline.store.store import Store

_MIN_PROOF = 20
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
        self._workspace = Workspace(store, manifest, settings)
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
            return Held(screened, HoldKind.UNLIKE, reason)
        outcome = self._attempt(frontier, plan, recent, planning.leeway(frontier, plan, holds), rng)
        if isinstance(outcome, Held) and outcome.kind is HoldKind.UNLIKE:
            count = int(np.cumprod(outcome.rows).sum())
            if count >= _MIN_PROOF and not plan.approach.crosses_a_hole(self._spec):
                return self._return_to_known(frontier, plan.first(count), rng) or outcome
        return outcome

    def _return_to_known(
        self, frontier: Manifest, plan: Plan, rng: np.random.Generator
    ) -> Skipped | Candidate | None:
        """A jump may lead back to what another domain knows, as when a lens is cleaned."""
        cued = self._workspace.cue.likeliest(frontier, self._workspace.inputs[plan.window.id])
        known = (frontier.domains[cued], *frontier.sources[:1], *frontier.bridges)
        others, own = {domain.model_key: domain for domain in known}, plan.approach.start
        others.pop(own.model_key, None)
        for other in others.values():
            detour = replace(plan, approach=replace(plan.approach, start=other))
            nothing = Recent(plan.span[:0], under_way=False)
            outcome = self._attempt(frontier, detour, nothing, planning.ACROSS_A_HOLE, rng)
            if isinstance(outcome, Candidate) or (isinstance(outcome, Skipped) and outcome.proven):
                fitting = plan.first(len(outcome.plan.drawn))
                # A model that answers both kinds of sample must not give way to one that knows one.
                if own.centre == plan.domain and self._agree(own, other, fitting.window.id):
                    return Skipped(fitting, {}, proven=True)
                return outcome
        return None

    def _agree(self, one: Domain, other: Domain, ids: np.ndarray) -> bool:
        labels = []
        for domain in (one, other):
            self._workspace.load(domain)
            labels.append(self._workspace.look(domain, ids)[0].labels)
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
        memory = self._workspace.load(start)
        groups = (memory.id, recent.steady.id, plan.window.id)
        replay, steady, window = self._workspace.look(start, *groups)

        usable: Held | Usable = Usable(len(window))
        released = plan.window.released
        pool, entries = steady.join(window), recent.steady.join(plan.window)
        with ThreadPoolExecutor(1) as beside:  # Most windows turn out to be usable as a whole.
            whole = beside.submit(_tested, pool, entries.id, replay)
            if checks.enabled:
                reference = self._landmarks(start, replay, rng)
                raw = (self._workspace.inputs[ids] for ids in (plan.window.id, memory.id))
                garbage = find_garbage(*(raw if start.front else (window.x, replay.x)))
                garbage |= dead_columns(window.x, plan.window.id, replay.x, self._spec.layout)
                usable = triage(
                    window, garbage, released, replay, reference, checks.tolerance, leeway
                )
        if isinstance(usable, Held):
            return usable
        plan, entries = plan.first(usable.count), entries[: len(steady) + usable.count]
        is_whole = len(entries) == len(pool)
        window, ids, drift = whole.result() if is_whole else _tested(pool, entries.id, replay)

        readings = usable.readings | {"drift": drift}
        drifted = has_drifted(readings["drift"], len(window), len(replay), recent.under_way)
        place = plan.reached(frontier)
        given = AdaptInput(
            in_source=place.grown_from is None,
            window=window,
            replay=replay,
            memory=memory,
            source=lambda: self._workspace.anchor(start),
            state=start.state,
            rng=rng,
            gap=plan.skipped / self._spec.domain_width,
        )
        if lacks_reference(self._spec, given, drifted):
            manifest = with_reference(self._workspace, frontier, place, given, ids)
            manifest = replace(manifest, cue=self._cue(manifest, plan, given, {}))
            return Candidate("reference", plan, manifest, {}, usable.doubts, entries)
        if checks.enabled and not drifted:
            self._workspace.keep(start, memory)
            return Skipped(plan, readings, len(window) >= _MIN_PROOF)
        has_ground = not checks.enabled or frontier.crowding <= checks.max_crowding
        if isinstance(usable := grounded(usable, released, has_ground), Held):
            return usable
        manifest, measured = self._adapt(frontier, plan, given, ids)
        reasons = usable.doubts + gate.objections(measured, checks)
        return Candidate(
            self._settings.learn.method, plan, manifest, readings | measured, reasons, entries
        )

    def _adapt(
        self, frontier: Manifest, plan: Plan, given: AdaptInput, ids: np.ndarray
    ) -> tuple[Manifest, dict[str, float]]:
        """The candidate, and the gate's readings of it."""
        workspace, parent = self._workspace, given.replay.join(given.window)
        lr_scale = frontier.pace or workspace.search_lr_scale(parent, given.rng)
        place = replace(plan.reached(frontier), borrowed=False)
        # The cue head needs to know only which samples are kept, not their final labels.
        expected = workspace.trimmed(given.memory.extended(ids, plan.domain, parent.strata))
        placed, unsaved = frontier.with_domains(place), {plan.domain: expected}
        with ThreadPoolExecutor(1) as beside:  # Networks this small leave cores idle.
            cue = beside.submit(self._cue, placed, plan, given, unsaved)
            learnt = self._method.adapt(replace(given, lr_scale=lr_scale))
            frontier = replace(frontier, pace=lr_scale, cue=cue.result())
            memory = given.memory.extended(ids, plan.domain, learnt.strata)
            # The window, and as much of the replay as the next increment will look at anyway.
            judged = np.isin(memory.id, np.append(workspace.trimmed(memory).id, ids))
            looking = beside.submit(workspace.domain_model.observe, parent.x[judged])
            domain = workspace.save(place, memory, learnt.state)
            self._preview(manifest := frontier.with_domains(domain), plan.domain)
        workspace.look.keep(domain, memory.id[judged], candidate := looking.result())
        return manifest, gate.compare(parent[judged], candidate, len(candidate) - len(ids))

    def _cue(
        self, manifest: Manifest, plan: Plan, given: AdaptInput, unsaved: dict[float, ReplayBuffer]
    ) -> Cue:
        passes, (rng,) = _CUE_PASSES * len(given.window), given.rng.spawn(1)
        cue = self._workspace.cue.refit(manifest, [plan.domain], passes, rng, unsaved)
        self._preview(replace(manifest, cue=cue), plan.domain)
        return cue

    def _landmarks(
        self, start: Domain, replay: ModelOutputs, rng: np.random.Generator
    ) -> ReferenceSet:
        if "generator" not in start.state or len(replay):
            return ReferenceSet.of(replay)
        generator = Generator.load(self._blobs, start.state["generator"])
        known = np.flatnonzero(generator.means.any(1))
        labels = np.resize(known, max(3 * self._workspace.window, 5 * len(known)))
        return ReferenceSet(generator(labels, rng), labels)

    @cached_property
    def _method(self) -> Method:
        settings, domain_model = self._settings.learn, self._workspace.domain_model
        if settings.method == "coss":
            return Coss(domain_model, self._spec, settings)
        return Iada(domain_model, settings, self._blobs)


def _tested(
    window: ModelOutputs, ids: np.ndarray, replay: ModelOutputs
) -> tuple[ModelOutputs, np.ndarray, float]:
    """The rows that have ids, one for each run of near copies, as they arrived; and their drift."""
    arrival = np.argsort(ids)
    rows = arrival[:: copies(window[arrival])]
    return window[rows], ids[rows], drift_score(window[rows], replay)
