"""One increment: the gate decides on a window, and a method adapts the domain's model to it.

It writes blobs, but never the database; the caller records the outcome.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np

from cueline.daemon.gate import candidate
from cueline.daemon.gate.decide import Action, decide
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.ood import ReferenceSet
from cueline.daemon.gate.outcomes import Candidate, Held, Outcome, Skipped
from cueline.daemon.gate.position import Position
from cueline.daemon.gate.readings import Window, measure
from cueline.daemon.gate.reasons import HOLD_KINDS, Finding, Reason, groundless
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.methods import chosen, generator_in, method_named
from cueline.daemon.learn.methods.base import AdaptInput, FeatureGenerator, Method
from cueline.daemon.learn.source_free import with_reference
from cueline.daemon.learn.workspace import Workspace
from cueline.daemon.settings import Settings
from cueline.daemon.stream.plan import Plan
from cueline.store.manifest import Cue, Domain, Manifest
from cueline.store.records import HoldKind, check
from cueline.store.store import Store

_CUE_PASSES = 4
"""The cue head's training passes for each new sample."""


class Learner:
    def __init__(self, store: Store, manifest: Manifest, settings: Settings) -> None:
        self._workspace = Workspace(store, manifest, settings)
        self._blobs, self._spec = store.blobs, manifest.spec
        self._settings, self._limits = settings.learn, Limits.of(settings.gate)
        self._name = chosen(settings.learn.method, manifest.rehearsal)
        self._kind = method_named(self._name)
        self._groundless = groundless(settings.learn.method, manifest.rehearsal)

    def attempt(
        self, frontier: Manifest, plan: Plan, position: Position, rng: np.random.Generator
    ) -> Outcome:
        outcome = self._attempt(frontier, plan, position, rng)
        if isinstance(outcome, Held) and HOLD_KINDS[outcome.finding.reason] is HoldKind.UNLIKE:
            count = int(np.cumprod(outcome.finding.rows).sum())
            if count >= self._limits.min_samples and not plan.approach.crosses_a_hole(self._spec):
                return self._try_other_models(frontier, plan.first(count), rng) or outcome
        return outcome

    def _attempt(
        self, frontier: Manifest, plan: Plan, position: Position, rng: np.random.Generator
    ) -> Outcome:
        workspace, start = self._workspace, plan.approach.start
        buffer, generator = workspace.load(start), generator_in(start.state, self._blobs)
        window = self._window(plan, position, buffer, generator, rng)
        crowding = frontier.crowding if self._kind.needs_margin else 0.0
        readings, rows = measure(window, position, self._spec, crowding, self._limits)
        decision = decide(replace(readings, groundless=self._groundless), self._limits)
        if decision.action is Action.HOLD:
            return Held(decision.finding)

        plan = plan.first(readings.count)
        if decision.action is Action.SKIP:
            workspace.keep(start, buffer)
            return Skipped(plan, decision.finding)

        entries, place = position.skipped.join(plan.window), plan.reached(frontier)
        given = AdaptInput(
            in_source=place.grown_from is None,
            window=window.skipped.join(window.outputs)[rows],
            replay=window.replay,
            buffer=buffer,
            source=lambda: workspace.labelled_samples(start),
            state=start.state,
            rng=rng,
            context=entries.context[rows],
            domain=plan.domain,
            origin=start.centre + (start.low + start.high) / 2,
            gap=plan.skipped / self._spec.domain_width,
            generator=generator,
        )
        if decision.action is Action.REMEMBER:
            manifest = with_reference(workspace, frontier, place, given, entries.id[rows])
            manifest = replace(manifest, cue=self._refit_cue(manifest, plan, given, {}))
            return Candidate("reference", plan, entries, manifest, objections=decision.objections)

        manifest, compared = self._adapt(frontier, plan, given, entries.id[rows])
        checks = decision.finding.readings | candidate.checks(compared, self._limits)
        objections = [*decision.objections, *candidate.objections(compared, self._limits)]
        values = decision.finding.values() | compared
        return Candidate(self._name, plan, entries, manifest, values, checks, objections)

    def _window(
        self,
        plan: Plan,
        position: Position,
        buffer: ReplayBuffer,
        generator: FeatureGenerator | None,
        rng: np.random.Generator,
    ) -> Window:
        workspace, start, ids = self._workspace, plan.approach.start, plan.window.id
        replay, skipped, outputs = workspace.outputs(start, buffer.id, position.skipped.id, ids)
        window = Window(plan.window, outputs, skipped, replay)
        if generator and not len(replay):
            count = max(3 * workspace.window, 5 * len(generator.classes))
            labels = np.resize(generator.classes, count)
            window = replace(window, generate=lambda: ReferenceSet(generator(labels, rng), labels))
        if start.front:
            window = replace(window, raw=(workspace.inputs[ids], workspace.inputs[buffer.id]))
        return window

    def _adapt(
        self, frontier: Manifest, plan: Plan, given: AdaptInput, ids: np.ndarray
    ) -> tuple[Manifest, dict[str, float]]:
        """The candidate, and how its outputs compare with its parent's."""
        workspace, parent = self._workspace, given.replay.join(given.window)
        model, place = workspace.domain_model, replace(plan.reached(frontier), borrowed=False)
        lr_scale = frontier.pace or workspace.search_lr_scale(parent, given.rng)
        # The cue head needs only to know which samples are kept, so it trains meanwhile.
        kept = {
            plan.domain: workspace.trimmed(given.buffer.extended(ids, plan.domain, parent.strata))
        }
        with ThreadPoolExecutor(1) as thread:
            cue = thread.submit(self._refit_cue, frontier.with_domains(place), plan, given, kept)
            result = self._method.adapt(replace(given, lr_scale=lr_scale))
        if (strata := result.strata) is None:
            strata = np.concatenate([given.buffer.label, model.observe(given.window.x).strata])
        buffer = given.buffer.extended(ids, plan.domain, strata)
        domain = workspace.save(place, buffer, result.state)
        # The window, and the part of the replay buffer that the next increment looks at anyway.
        judged = np.isin(buffer.id, np.append(workspace.trimmed(buffer).id, ids))
        workspace.outputs.keep(
            domain, buffer.id[judged], outputs := model.observe(parent.x[judged])
        )
        replayed, smallest = len(outputs) - len(ids), self._limits.min_class_samples
        manifest = replace(frontier, pace=lr_scale, cue=cue.result()).with_domains(domain)
        if not self._kind.trusts_parent:  # The candidate answers to the method's own labels.
            parent = replace(parent, labels=strata)
        return manifest, candidate.compare(parent[judged], outputs, replayed, smallest)

    def _refit_cue(
        self, manifest: Manifest, plan: Plan, given: AdaptInput, unsaved: dict[float, ReplayBuffer]
    ) -> Cue:
        passes, (rng,) = _CUE_PASSES * len(given.window), given.rng.spawn(1)
        return self._workspace.cue.refit(manifest, [plan.domain], passes, rng, unsaved)

    def _try_other_models(
        self, frontier: Manifest, plan: Plan, rng: np.random.Generator
    ) -> Skipped | Candidate | None:
        """A jump may lead back to what another domain's model knows, as when a lens is cleaned."""
        cued = self._workspace.cue.likeliest(frontier, self._workspace.inputs[plan.window.id])
        known = (frontier.domains[cued], *frontier.sources[:1], *frontier.bridges)
        others, own = {domain.model_key: domain for domain in known}, plan.approach.start
        others.pop(own.model_key, None)
        position = Position(plan.span[:0], self._limits.hole_multiplier)
        for other in others.values():
            from_other = replace(plan, approach=replace(plan.approach, start=other))
            outcome = self._attempt(frontier, from_other, position, rng)
            if isinstance(outcome, Candidate) or (isinstance(outcome, Skipped) and outcome.proven):
                fitting = plan.first(len(outcome.plan.drawn))
                # The domain's own model stays if it predicts the same, as it knows both conditions.
                if own.centre == plan.domain and (
                    same := self._same(own, other, fitting.window.id)
                ):
                    return Skipped(fitting, same)
                return outcome
        return None

    def _same(self, one: Domain, other: Domain, ids: np.ndarray) -> Finding | None:
        labels = []
        for domain in (one, other):
            self._workspace.load(domain)
            labels.append(self._workspace.outputs(domain, ids)[0].labels)
        share, limit = np.equal(*labels).mean(), self._limits.same_answers
        readings = {"same_answers": check(share, limit)}
        return Finding(Reason.NO_DRIFT, readings) if share >= limit else None

    @cached_property
    def _method(self) -> Method:
        return self._kind(self._workspace.domain_model, self._spec, self._settings, self._blobs)
