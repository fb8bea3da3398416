"""The gate's first half: what to do with a window before any training."""

from dataclasses import dataclass, field

import numpy as np

from cueline.daemon.learn import drift, screen
from cueline.daemon.learn.garbage import find_garbage
from cueline.daemon.learn.method import Seen
from cueline.daemon.settings import GateSettings
from cueline.store.records import HoldKind

_DRIFT_BEGINS = 4.0
_DRIFT_GOES_ON = 1.0
"""Drift scores. Slow drift hides in any one window, so a drift under way needs less proof."""
_LEAST_LEAD = 0.05
_UNLIKE = "They are too unlike any adapted domain for the model's own labels to be trusted."
_FAR_OUT = "They lie far outside the range of every sample learnt from nearby."


@dataclass(frozen=True)
class SetAside:
    """Some rows are held; the rest of the window is planned anew."""

    rows: np.ndarray
    kind: HoldKind
    reason: str


@dataclass(frozen=True)
class Usable:
    """The first `count` rows may be learnt from."""

    count: int
    doubts: list[str] = field(default_factory=list)
    """What would have held them, had the operator not released them."""
    readings: dict[str, float] = field(default_factory=dict)


def triage(
    window: Seen, released: np.ndarray, replay: Seen, landmarks: Seen, settings: GateSettings
) -> SetAside | Usable:
    """`landmarks` shows where the classes lie: the replay, or SDM's stand-in for it."""
    findings = [
        SetAside(mask, HoldKind.GARBAGE, reason)
        for reason, mask in find_garbage(window.x, replay.x).items()
    ]
    findings.append(SetAside(screen.far_out(window.x, replay.x), HoldKind.UNLIKE, _FAR_OUT))
    if held := _first_unreleased(findings, released):
        return held

    ambiguity = screen.ambiguity(window.features, landmarks.features, landmarks.labels)
    stretch = screen.unlike_stretch(ambiguity, settings.max_ambiguity, drift.repeats(ambiguity))
    count = len(window)
    # Classes that overlap in the source too are no reason to hold what has not changed.
    if stretch and drift.drift_score(window[stretch.start : stretch.stop], replay) > _DRIFT_GOES_ON:
        if stretch.start > _LEAST_LEAD * count:
            count = stretch.start  # A shorter step may bring the rest within reach.
        else:
            findings.append(SetAside(np.arange(count) < stretch.stop, HoldKind.UNLIKE, _UNLIKE))
    doubts = [finding.reason for finding in findings if finding.rows.mean() > 0.5]
    readings = {"ambiguity": float(ambiguity[:count].mean())}
    return _first_unreleased(findings, released) or Usable(count, doubts, readings)


def has_drifted(score: float, under_way: bool) -> bool:
    return score > (_DRIFT_GOES_ON if under_way else _DRIFT_BEGINS)


def _first_unreleased(findings: list[SetAside], released: np.ndarray) -> SetAside | None:
    for finding in findings:
        if (rows := finding.rows & ~released).any():
            return SetAside(rows, finding.kind, finding.reason)
    return None
