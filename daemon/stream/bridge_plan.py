"""Which held samples a bridge takes, and from which model it starts. Pure functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cueline.daemon.measure.similarity import evenly
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.plan import approach, extended
from cueline.store.manifest import Domain, Manifest, Spec
from cueline.store.records import Entries, Hold, HoldKind

MIN_SAMPLES = 20
_WINDOWS = 3
_MIN_SIDE = 8


@dataclass(frozen=True)
class BridgePlan:
    holds: list[Hold]
    samples: Entries
    started_from: float
    place: Domain
    """The domain to give a model, with the starting one and a reach that takes in the samples."""
    is_shared: bool
    """Whether it has had samples from the near side too."""


def can_translate(spec: Spec) -> bool:
    return spec.is_image and min(spec.shape[:2]) >= _MIN_SIDE


def is_bridgeable(spec: Spec, hold: Hold) -> bool:
    return can_translate(spec) and hold.kind is HoldKind.UNLIKE


def sides(frontier: Manifest, holds: Sequence[Hold]) -> list[list[Hold]]:
    """Runs of holds in neighbouring domains, each from the frontier outwards; the largest first."""
    axis = Axis.of(frontier.spec)
    runs: list[list[Hold]] = []
    for hold in sorted(holds, key=lambda hold: (approach(frontier, hold).gap, -hold.count)):
        for run in runs:
            if min(abs(axis.offset(hold.domain, h.domain)) for h in run) < 1.5 * axis.width:
                run.append(hold)
                break
        else:
            runs.append([hold])
    return sorted(runs, key=lambda run: -sum(hold.count for hold in run))


def crossing(
    frontier: Manifest, run: Sequence[Hold], held_in: Callable[[int], Entries], window: int
) -> BridgePlan:
    """The drift may go on beyond the jump, so it takes no more holds than fill a window."""
    enough = np.searchsorted(np.cumsum([hold.count for hold in run]), max(window, MIN_SAMPLES))
    holds = list(run[: int(enough) + 1])
    # A scrap just beyond the jump must not get the model that the bulk needs.
    main = next(hold for hold in holds if 4 * hold.count >= max(h.count for h in holds))
    entries = Entries.join(*(held_in(hold.id) for hold in holds))
    entries = entries[np.argsort(entries.id)]
    start = approach(frontier, main).start
    place = extended(frontier, start, main)
    samples = entries[evenly(len(entries), max(_WINDOWS * window, MIN_SAMPLES))]
    return BridgePlan(holds, samples, start.centre, place, main.domain in frontier.domains)
