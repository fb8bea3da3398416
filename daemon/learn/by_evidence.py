"""An increment on images that is decided by measurement: simulate the drift, estimate the accuracy
of version 1 and of the parent, and train only if that can pay."""

from dataclasses import replace

import numpy as np

from cueline.daemon.gate import candidate
from cueline.daemon.gate.bridge import mean_ood
from cueline.daemon.gate.choice import Rivals, is_promising, prospect
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.outcomes import Candidate, Held, Outcome, Skipped
from cueline.daemon.gate.outputs import BoxOutputs, ModelOutputs
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.daemon.learn.augment.relight import differ_in_exposure
from cueline.daemon.learn.candidates import Candidates, Increment
from cueline.daemon.learn.methods.restyle import Restyle
from cueline.daemon.learn.simulation import (
    Measure,
    Simulation,
    exposures,
    styles,
    styles_and_lights,
    styles_and_warps,
)
from cueline.daemon.learn.workspace import Workspace
from cueline.store.manifest import ModelKey
from cueline.store.records import Check, check

_ENOUGH = 250
"""Recently skipped samples fill a window up to this size. Older ones would blur a sudden change."""
Trial = tuple[float, ModelKey]
"""A domain, and the model that its warm-up starts from."""


class ByEvidence:
    def __init__(
        self,
        workspace: Workspace,
        candidates: Candidates,
        limits: Limits,
        may_warp: bool,
        failed: dict[Trial, float],
    ) -> None:
        self._workspace, self._model = workspace, workspace.domain_model
        self._candidates, self._limits, self._may_warp = candidates, limits, may_warp
        self._failed = failed
        """The trial whose warm-up last gained nothing, and what the drift then cost."""

    def attempt(self, increment: Increment, finding: Finding) -> Outcome | None:
        """`finding` is the gate's. Returns None if version 1 fits better than the parent does."""
        workspace, given, plan = self._workspace, increment.given, increment.plan
        is_ood = finding.reason is Reason.OOD

        def unexplained(reason: Reason, checks: dict[str, Check]) -> Outcome:
            """OOD samples stay held until a simulation accounts for them."""
            if is_ood:
                return Held(replace(finding, readings=finding.readings | checks))
            return Skipped(plan, Finding(reason, checks))

        count, least = len(increment.ids), min(self._limits.pooled_samples, workspace.window // 2)
        if count < least and not is_ood:  # Held samples would not be pooled with later ones.
            return Skipped(plan, Finding(Reason.TOO_FEW, {"samples": check(count, least)}))
        increment, simulation = self._simulated(increment)
        rivals = self._rivals(increment, simulation)
        if not rivals.parent_leads and rivals.first is not rivals.parent and not is_ood:
            return None
        if not is_ood:
            near = replace(increment.given, first_model=increment.frontier.first.model)
            increment = replace(increment, given=near)
        if not self._method.normalises:  # Batch normalisation makes one rate suit any network.
            increment = self._candidates.with_lr_scale(increment)
        checks, doubt = dict(finding.readings), None
        if is_ood or not rivals.parent_leads:
            checks |= (hope := self._prospect(increment, simulation))
            if self._limits.enabled and not is_promising(hope):
                return unexplained(Reason.NO_PROSPECT, checks)
            trial, cost = (plan.domain, plan.approach.start.model_key), hope["simulated_cost"]
            if unchanged := self._as_at_last_failure(trial, cost):
                return unexplained(Reason.NO_GAIN, checks | unchanged)
            self._failed.clear()
            self._failed[trial] = cost["value"] or 0  # It is cleared if the candidate passes.
            window = self._method.warm_up(increment.given)
            simulated = self._model.observe(simulation.simulated)
            # Both are measured now, since self-training makes any input look familiar.
            warmed = simulation.estimate_from(self._model, simulated, window)
            still_ood = self._still_ood(simulation, simulated, window) if is_ood else {}
            objections = rivals.objections(warmed, self._limits)
            failed = {name: each for found in objections for name, each in found.readings.items()}
            if still_ood:
                # Where no simulation imitates the change, only what was measured on the window
                # itself counts: its batch statistics, or the stability of its boxes.
                is_checked = self._method.normalises or warmed.stability is not None
                gains = is_checked and rivals.clearly_trail(warmed, self._limits)
                if failed or not gains:
                    return unexplained(Reason.NO_GAIN, checks | failed | still_ood)
                doubt = Finding(Reason.PARTLY_CROSSED, still_ood)
            if failed:
                return Skipped(plan, Finding(Reason.NO_GAIN, checks | failed))
            replay = self._model.observe(given.replay.x)
            increment = replace(
                increment, given=replace(increment.given, window=window, replay=replay)
            )

        manifest, compared = self._candidates.train("restyle", increment)
        (window,) = workspace.outputs(manifest.domains[plan.domain], increment.ids)
        simulated = self._model.observe(simulation.simulated)
        estimate = simulation.estimate_from(self._model, simulated, window)
        objections = candidate.objections(compared, replace(self._limits, enabled=False))
        objections += rivals.objections(estimate, self._limits)
        checks |= rivals.checks(estimate, self._limits)
        if not objections:
            self._failed.clear()
        values = finding.values() | compared | rivals.readings(estimate)
        return Candidate(
            "restyle", plan, increment.entries, manifest, values, checks, objections, doubt
        )

    def may_hide_a_return(self, increment: Increment) -> bool:
        """Whether the drift test could miss that the stream has returned to normal.

        That test compares each class with the replay buffer. A class that was absent while the
        model adapted still has its old samples there, so they match once the drift has gone.
        """
        given, first = increment.given, increment.frontier.first
        if first.model == increment.plan.approach.start.model:
            return False
        adapted_to = given.buffer.latest_labels()
        counts = np.bincount(adapted_to, minlength=self._model.task.strata)
        return bool(np.mean(counts[given.window.strata] >= self._limits.min_class_samples) < 0.5)

    def costs_nothing(self, increment: Increment) -> Finding | None:
        """Why version 1, which must be the starting model, needs no adapting to a new exposure.

        Self-training could then only lose, for instance by learning to rely on the present light.
        """
        if not differ_in_exposure(increment.given.source().x, increment.given.window.x):
            return None  # Self-training must follow a change of shape before it costs.
        # A dimmer image lowers a model's confidence, even where it is as accurate as ever.
        cost = self._simulated(increment, exposures)[1].estimated_cost(self._model)
        readings = prospect(cost, None, self._limits)
        return None if is_promising(readings) else Finding(Reason.NO_PROSPECT, readings)

    def first_fits_better(self, increment: Increment) -> bool:
        rivals = self._rivals(*self._simulated(increment))
        return rivals.parent.gain_over(rivals.first).value < 0

    def _simulated(
        self, increment: Increment, measure: Measure | None = None
    ) -> tuple[Increment, Simulation]:
        """The increment with its newest samples alone, and their drift."""
        given = increment.given
        newest = np.argsort(increment.ids)[-max(len(increment.plan.drawn), _ENOUGH) :]
        window, size = given.window[newest], self._workspace.window
        usual = styles_and_warps if self._may_warp else styles
        measure = measure or (styles_and_lights if isinstance(window, BoxOutputs) else usual)
        simulation = Simulation.of(self._model, given.source(), window, size, measure, given.rng)
        given = replace(given, window=window, context=given.context[newest], simulation=simulation)
        return replace(increment, given=given, ids=increment.ids[newest]), simulation

    @property
    def _method(self) -> Restyle:
        method = self._candidates.method("restyle")
        assert isinstance(method, Restyle)
        return method

    def _rivals(self, increment: Increment, simulation: Simulation) -> Rivals:
        first, start = increment.frontier.first, increment.plan.approach.start
        if first.model == start.model or start.front:  # A front stage changes what it would see.
            return Rivals(simulation.start, simulation.start)
        with self._workspace.trying(first.model):
            return Rivals(simulation.estimate(self._model), simulation.start)

    def _prospect(self, increment: Increment, simulation: Simulation) -> dict[str, Check]:
        found = prospect(cost := simulation.cost(self._model), None, self._limits)
        if is_promising(found):
            return found
        if not self._method.normalises:
            return prospect(cost, None, self._limits, simulation.fall_in_stability(self._model))
        with self._workspace.trying():
            self._method.renormalise(increment.given)
            gain = simulation.estimate(self._model).gain_over(simulation.start)
        return prospect(cost, gain, self._limits)

    def _as_at_last_failure(self, trial: Trial, cost: Check) -> dict[str, Check]:
        """A warm-up takes minutes, so a failed one is repeated only once the drift has moved on."""
        if not (self._limits.enabled and trial in self._failed):
            return {}
        change = abs((cost["value"] or 0) - self._failed[trial])
        return {"change_in_cost": check(change, cost["limit"])} if change < cost["limit"] else {}

    def _still_ood(
        self, simulation: Simulation, simulated: ModelOutputs, window: ModelOutputs
    ) -> dict[str, Check]:
        truth = simulation.held_out.labels
        known = (
            replace(simulated, embedding_labels=truth[:, None]) if truth.ndim == 1 else simulated
        )
        limit = self._limits.bridge_multiplier * self._limits.max_ood
        ood = mean_ood(window, known, self._limits)
        return {} if ood <= limit else {"strangeness_after": check(ood, limit)}
