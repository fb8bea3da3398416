"""What the gate takes from a window's place on the context axis, before it looks at the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.plan import Approach, Plan, approach
from cueline.store.manifest import Manifest
from cueline.store.records import BRIDGES, TAUGHT, Entries, Hold, HoldKind, Version, check


@dataclass(frozen=True)
class Position:
    skipped: Entries
    """Nearby samples that showed no drift by themselves. They join the drift test."""
    ood_multiplier: float = 1.0
    drift_under_way: bool = False
    stray: Finding | None = None


def locate(
    frontier: Manifest,
    plan: Plan,
    holds: Sequence[Hold],
    live: Version,
    skipped: Entries,
    pooled: int,
    limits: Limits,
) -> Position:
    """`skipped` has the latest samples that were skipped under the `live` version, of which the
    last `pooled` may be tested again."""
    axis, latest = Axis.of(frontier.spec), skipped[-pooled:]
    under_way = (
        live.domain is not None
        and live.method not in ("reference", *TAUGHT, *BRIDGES)
        and len(skipped) < limits.quiet_windows * pooled
        and follows_a_drift(frontier, plan.approach, live.domain)
    )
    nearby = latest[np.abs(axis.offset(latest.context, plan.domain)) <= 1.5 * axis.width]
    multiplier = ood_multiplier(frontier, plan, holds, limits)
    return Position(nearby, multiplier, under_way, _stray(frontier, plan, holds, limits))


def follows_a_drift(frontier: Manifest, approach: Approach, last_adapted: float) -> bool:
    """Whether the starting model was just adapted, or is an adapted model that now goes further.

    The second case matters where files come out of order, so that domains take turns.
    """
    model = approach.start.model_key
    adapted = all(model != source.model_key for source in frontier.sources)
    return model == frontier.domains[last_adapted].model_key or (adapted and approach.gap > 0)


def ood_multiplier(frontier: Manifest, plan: Plan, holds: Sequence[Hold], limits: Limits) -> float:
    """The OOD limit is lower across a hole in the context, since the missing samples may yet
    arrive. It is lowest beyond held samples: inputs that look familiar there have more likely
    drifted towards a wrong class than returned."""
    start, gap = plan.approach.start, plan.approach.gap
    unlike = (approach(frontier, hold) for hold in holds if hold.kind is HoldKind.UNLIKE)
    if any(held.start == start and 0 < held.gap <= gap for held in unlike):
        return limits.jump_multiplier
    if plan.approach.crosses_a_hole(frontier.spec):
        return limits.hole_multiplier
    return limits.step_multiplier if gap > frontier.spec.domain_width / 2 else 1.0


def _stray(frontier: Manifest, plan: Plan, holds: Sequence[Hold], limits: Limits) -> Finding | None:
    """A few samples far from all others, as a mistyped year gives.

    Held samples nearby count too, so that a stream which resumes after a long pause gets through.
    """
    gap, axis = plan.approach.gap, Axis.of(frontier.spec)
    count = len(plan.span) + sum(h.count for h in holds if abs(h.domain - plan.domain) < gap / 2)
    if axis.period or gap <= limits.stray_widths * axis.width or count > limits.max_strays:
        return None
    readings = {
        "widths_away": check(gap / axis.width, limits.stray_widths),
        "samples": check(count, limits.max_strays + 1),
    }
    contexts = ", ".join(map(axis.name, np.unique(plan.window.context)))
    return Finding(Reason.STRAY, readings, ~plan.window.released, {"contexts": contexts})
