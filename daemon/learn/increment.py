"""One increment: the gate decides on a window, and a method adapts the domain's model to it.

It writes blobs, but never the database; the caller records the outcome.
"""

from dataclasses import replace

import numpy as np

from cueline.daemon.gate import candidate
from cueline.daemon.gate.decide import Action, Decision, decide
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.ood import ReferenceSet
from cueline.daemon.gate.outcomes import Candidate, Held, Outcome, Skipped
from cueline.daemon.gate.position import Position
from cueline.daemon.gate.readings import Window, measure
from cueline.daemon.gate.reasons import HOLD_KINDS, Finding, Reason, groundless
from cueline.daemon.learn.by_evidence import ByEvidence, Trial
from cueline.daemon.learn.candidates import Candidates, Increment
from cueline.daemon.learn.data.replay_buffer import ReplayBuffer
from cueline.daemon.learn.methods import generator_in, method_named
from cueline.daemon.learn.methods.base import AdaptInput, FeatureGenerator
from cueline.daemon.learn.simulation import MIN_LABELLED
from cueline.daemon.learn.source_free import with_reference
from cueline.daemon.learn.workspace import Workspace
from cueline.daemon.rehearse.judge import suited
from cueline.daemon.settings import Settings
from cueline.daemon.stream.plan import Plan
from cueline.store.manifest import Domain, Manifest
from cueline.store.records import HoldKind, check
from cueline.store.store import Store


class Learner:
    def __init__(
        self, store: Store, manifest: Manifest, settings: Settings, failed: dict[Trial, float]
    ) -> None:
        """`failed` is kept up to date by `ByEvidence`, and may outlive the learner."""
        self._workspace = workspace = Workspace(store, manifest, settings)
        self._blobs, self._spec = store.blobs, manifest.spec
        self._limits = Limits.of(settings.gate)
        self._methods = suited(settings.learn.method, manifest.rehearsal)
        self._groundless = groundless(settings.learn.method, manifest.rehearsal)
        self._candidates = Candidates(workspace, self._spec, self._blobs, self._limits)
        # Self-training follows a change of view without being told what it is.
        may_warp = self._methods[0] == "restyle"
        self._by_evidence = ByEvidence(workspace, self._candidates, self._limits, may_warp, failed)

    def attempt(
        self, frontier: Manifest, plan: Plan, position: Position, rng: np.random.Generator
    ) -> Outcome:
        decision, increment = self._decide(frontier, plan, position, rng)
        outcome = self._carry_out(decision, increment)
        if decision.action is not Action.HOLD or not isinstance(outcome, Held):
            return outcome or self._start_over(frontier, plan, position, rng)
        count = int(np.cumprod(decision.finding.rows).sum())
        if (
            HOLD_KINDS[decision.finding.reason] is HoldKind.UNLIKE
            and count >= self._limits.min_samples
        ):
            if not plan.approach.crosses_a_hole(self._spec) and (
                known := self._try_other_models(frontier, plan.first(count), rng)
            ):
                return known
            if decision.finding.reason is Reason.OOD and self._may_restyle(increment):
                self._workspace.load(plan.approach.start)
                crossed = self._by_evidence.attempt(increment, decision.finding)
                if crossed and not (isinstance(crossed, Candidate) and crossed.objections):
                    return crossed
        return outcome

    def _decide(
        self, frontier: Manifest, plan: Plan, position: Position, rng: np.random.Generator
    ) -> tuple[Decision, Increment]:
        workspace, start = self._workspace, plan.approach.start
        buffer, generator = workspace.load(start), generator_in(start.state, self._blobs)
        window = self._window(plan, position, buffer, generator, rng)
        crowding = frontier.crowding if method_named(self._methods[0]).needs_margin else 0.0
        readings, rows = measure(window, position, self._spec, crowding, self._limits)
        readings = replace(readings, drift_limit=frontier.drift_limit, groundless=self._groundless)
        decision = decide(readings, self._limits)
        plan = plan.first(readings.count)
        entries = tested = position.skipped.join(plan.window)
        if decision.finding.reason is Reason.OOD:  # The skipped samples lie before the jump.
            rows, entries = rows[rows >= len(position.skipped)], plan.window
        pooled = tested[rows]
        given = AdaptInput(
            in_source=plan.reached(frontier).grown_from is None,
            window=window.skipped.join(window.outputs)[rows],
            replay=window.replay,
            buffer=buffer,
            source=lambda: workspace.labelled_samples(start),
            state=start.state,
            rng=rng,
            context=pooled.context,
            domain=plan.domain,
            origin=start.centre + (start.low + start.high) / 2,
            gap=plan.skipped / self._spec.domain_width,
            generator=generator,
        )
        return decision, Increment(frontier, plan, given, entries, pooled.id)

    def _carry_out(self, decision: Decision, increment: Increment) -> Outcome | None:
        """None means that version 1 fits the window better than the starting model does."""
        plan, given = increment.plan, increment.given
        if decision.action is Action.HOLD:
            return Held(decision.finding)
        if decision.action is Action.SKIP:
            if decision.finding.reason is Reason.NO_DRIFT and self._has_returned(increment):
                return None
            self._workspace.keep(plan.approach.start, given.buffer)
            return Skipped(plan, decision.finding)
        if decision.action is Action.REMEMBER:
            return self._remember(decision, increment)
        others = [name for name in self._methods if name != "restyle"]
        if self._methods[0] == "restyle" and self._may_restyle(increment):
            outcome = self._by_evidence.attempt(increment, decision.finding)
            if isinstance(outcome, Candidate):
                return replace(outcome, objections=[*decision.objections, *outcome.objections])
            if outcome is None or not others or decision.objections:
                return outcome
            self._workspace.load(plan.approach.start)
        elif self._may_be_unharmed(increment) and (
            found := self._by_evidence.costs_nothing(increment)
        ):
            return Skipped(plan, found)
        if not others:
            return Held(Finding(Reason.FEW_LABELS, rows=np.ones(len(plan.drawn), bool)))
        manifest, compared = self._candidates.train(
            others[0], self._candidates.with_lr_scale(increment)
        )
        checks = decision.finding.readings | candidate.checks(compared, self._limits)
        objections = [*decision.objections, *candidate.objections(compared, self._limits)]
        values = decision.finding.values() | compared
        return Candidate(others[0], plan, increment.entries, manifest, values, checks, objections)

    def _has_returned(self, increment: Increment) -> bool:
        """The cheap tests come first, so that a steady stream does not load the source."""
        return (
            self._methods[0] == "restyle"
            and self._by_evidence.may_hide_a_return(increment)
            and self._may_restyle(increment)
            and self._by_evidence.first_fits_better(increment)
        )

    def _may_be_unharmed(self, increment: Increment) -> bool:
        """Whether version 1 still serves here, and can be measured on a simulated drift."""
        is_first = increment.plan.approach.start.model_key == increment.frontier.first.model_key
        return is_first and self._limits.enabled and self._may_restyle(increment)

    def _may_restyle(self, increment: Increment) -> bool:
        return "restyle" in self._methods and len(increment.given.source()) >= MIN_LABELLED

    def _remember(self, decision: Decision, increment: Increment) -> Candidate:
        frontier, plan, given = increment.frontier, increment.plan, increment.given
        place = plan.reached(frontier)
        manifest = with_reference(self._workspace, frontier, place, given, increment.ids)
        manifest = replace(manifest, cue=self._candidates.refit_cue(manifest, given, {}))
        objections = decision.objections
        return Candidate("reference", plan, increment.entries, manifest, objections=objections)

    def _start_over(
        self, frontier: Manifest, plan: Plan, position: Position, rng: np.random.Generator
    ) -> Outcome:
        """The drift has gone, or the parent has decayed, so the domain starts from version 1."""
        first = replace(frontier.first, labelled=plan.approach.start.labelled)
        plan = replace(plan, approach=replace(plan.approach, start=first))
        return self.attempt(frontier, plan, Position(plan.span[:0]), rng)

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
            outcome = self._carry_out(*self._decide(frontier, from_other, position, rng))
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
