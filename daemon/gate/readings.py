"""Running every detector on a window."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cueline.daemon.gate.bad_inputs import find_bad_inputs
from cueline.daemon.gate.decide import Readings
from cueline.daemon.gate.drift import autocorrelation_time, drift_score
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.ood import ReferenceSet, leading_run, ood_scores
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.gate.position import Position
from cueline.store.manifest import Spec
from cueline.store.records import Entries


@dataclass(frozen=True)
class Window:
    """The samples to decide on, and those to compare them with, as the starting model sees them."""

    entries: Entries
    outputs: ModelOutputs
    skipped: ModelOutputs
    """The outputs for `Position.skipped`."""
    replay: ModelOutputs
    generate: Callable[[], ReferenceSet] | None = None
    """Draws embeddings that stand in for an empty replay buffer."""
    raw: tuple[np.ndarray, np.ndarray] | None = None
    """The inputs of the window and the replay buffer, if a front stage has changed them since."""


def measure(
    window: Window, position: Position, spec: Spec, boundary_density: float, limits: Limits
) -> tuple[Readings, np.ndarray]:
    """The readings, and which rows of the skipped samples and then the window to learn from."""
    readings = Readings(window.entries.released, len(window.entries))
    if limits.enabled:
        with np.errstate(all="ignore"):  # A bad input may overflow the network.
            readings = _screened(readings, window, position, spec, limits)
    pool, replay = window.skipped.join(window.outputs), window.replay
    arrival = np.argsort(position.skipped.join(window.entries[: readings.count]).id)
    rows = arrival[:: autocorrelation_time(pool[arrival])]  # One from each run of near copies.
    tested = pool[rows]
    known, shown = (
        np.bincount(outputs.strata, minlength=len(spec.classes)) >= limits.min_class_samples
        for outputs in (replay, tested)
    )
    return replace(
        readings,
        drift=drift_score(tested, replay),
        drift_samples=len(rows),
        drift_under_way=position.drift_under_way,
        replay_samples=len(replay),
        has_source=spec.source_size > 0,
        has_generator=window.generate is not None,
        shows_new_class=bool((shown & ~known).any()),
        boundary_density=boundary_density,
    ), rows


def _screened(
    readings: Readings, window: Window, position: Position, spec: Spec, limits: Limits
) -> Readings:
    outputs, replay, multiplier = window.outputs, window.replay, position.ood_multiplier
    x, known = window.raw or (outputs.x, replay.x)
    bad_inputs = find_bad_inputs(x, window.entries.id, known, spec.layout, limits)
    reference = window.generate() if window.generate else ReferenceSet.of(replay)
    floor, limit = limits.min_ambiguity * multiplier**2, limits.max_ood * multiplier
    scores = ood_scores(outputs, reference, floor, limits.input_discount)
    count = leading_run(scores, limit, autocorrelation_time(outputs), limits.split_errors)
    ood = float(scores[:count].mean())
    return replace(
        readings,
        count=count,
        bad_inputs=[position.stray, *bad_inputs] if position.stray else bad_inputs,
        ood=ood,
        ood_limit=limit,
        ood_drift=0.0 if ood <= limit else drift_score(outputs[:count], replay),
    )
