"""The choice between version 1, the parent and a candidate, from their estimates on a window."""

from dataclasses import dataclass

from cueline.daemon.gate.evidence import Difference, Estimate
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.store.records import Check, check

_REASONS = {
    "gain_over_version_1": Reason.NO_BETTER,
    "gain_at_window_mix": Reason.WORSE_AS_SERVED,
    "gain_over_parent": Reason.WORSE,
    "lowest_recall": Reason.CLASS_LOST,
    "gain_in_stability": Reason.UNSTABLE,
}


@dataclass(frozen=True)
class Rivals:
    """The models that a candidate is measured against. They may be one and the same."""

    first: Estimate
    parent: Estimate

    @property
    def parent_leads(self) -> bool:
        return self.parent.gain_over(self.first).value > 0

    def readings(self, candidate: Estimate) -> dict[str, float]:
        models = {"version_1": self.first, "parent": self.parent, "candidate": candidate}
        return {f"estimate_{name}": each.accuracy(candidate) for name, each in models.items()}

    def checks(self, candidate: Estimate, limits: Limits) -> dict[str, Check]:
        """Version 1 stays unless it is beaten by a point. That gain need not be significant, as the
        prospect of one has passed its own test, and an adopted version 1 may have memorised the
        held-out images. A parent that has beaten version 1 yields to a candidate that is not
        clearly worse, since the drift goes on."""
        over_first, over_parent = map(candidate.gain_over, (self.first, self.parent))
        errors, smallest = limits.standard_errors, limits.min_class_samples
        margin = 0 if self.parent_leads else limits.min_gain
        checks = {
            "gain_over_version_1": check(over_first.value, margin),
            "gain_at_window_mix": check(candidate.gain_as_served(self.first), -limits.min_gain),
            "gain_over_parent": check(over_parent.value, -errors * over_parent.error),
            "lowest_recall": check(
                candidate.lowest_recall(smallest),
                limits.min_retention * self.parent.lowest_recall(smallest),
            ),
        }
        if candidate.stability is not None and self.first.stability is not None:
            gain = Difference.of(candidate.stability - self.first.stability)
            checks["gain_in_stability"] = check(gain.value, -errors * gain.error)
        return checks

    def clearly_trail(self, candidate: Estimate, limits: Limits) -> bool:
        """Both in the estimates and on true labels alone, since confidence can mislead."""
        return all(
            gain.value > limits.min_gain + limits.standard_errors * gain.error
            for rival in (self.first, self.parent)
            for gain in (candidate.gain_over(rival), Difference.of(candidate.scores - rival.scores))
        )

    def objections(self, candidate: Estimate, limits: Limits) -> list[Finding]:
        return [
            Finding(_REASONS[name], {name: each})
            for name, each in self.checks(candidate, limits).items()
            if limits.enabled and (each["value"] or 0) < each["limit"]
        ]


def prospect(
    cost: Difference,
    renormalised: Difference | None,
    limits: Limits,
    instability: Difference | None = None,
) -> dict[str, Check]:
    """Training is worth trying if any reading is over its limit: the accuracy that the simulated
    drift costs, the gain from new batch statistics, or the fall in the stability of boxes.

    The last two rest on no labels and are taken on every window of a harmless drift, so they must
    clear the smallest gain by one more standard error.
    """
    errors, least = limits.standard_errors, limits.min_gain
    found = {"simulated_cost": check(cost.value, max(errors * cost.error, least))}
    for name, each in (("gain_from_statistics", renormalised), ("fall_in_stability", instability)):
        if each:
            found[name] = check(each.value, least + (errors + 1) * each.error)
    return found


def is_promising(readings: dict[str, Check]) -> bool:
    return any((each["value"] or 0) > each["limit"] for each in readings.values())
