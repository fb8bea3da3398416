"""The gate's first half: what to do with a window before any training."""

from dataclasses import dataclass, field, replace

import numpy as np

from cueline.daemon.gate import drift, ood
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.stream.outcomes import Held
from cueline.store.records import HoldKind

_SOME_DRIFT = 1.0
_UNLIKE = "They are too unlike any adapted domain for the model's own labels to be trusted."
_NO_GROUND = "They have drifted, but no gap parts the classes, so only labels could do better."
_FAR_OUT = "They lie far outside the range of every sample learnt from nearby."


@dataclass(frozen=True)
class Usable:
    """The first `count` rows may be learnt from."""

    count: int
    doubts: list[str] = field(default_factory=list)
    """What would have held them, had the operator not released them."""
    readings: dict[str, float] = field(default_factory=dict)


def triage(
    window: ModelOutputs,
    garbage: dict[str, np.ndarray],
    released: np.ndarray,
    replay: ModelOutputs,
    landmarks: ood.ReferenceSet,
    tolerance: float,
    leeway: float,
) -> Held | Usable:
    """`landmarks` come from the replay, or from SDM's stand-in for it."""
    findings = [Held(mask, HoldKind.GARBAGE, reason) for reason, mask in garbage.items()]
    findings.append(Held(ood.far_out(window.x, replay.x), HoldKind.UNLIKE, _FAR_OUT))
    if held := _first_unreleased(findings, released):
        return held

    strange = ood.strangeness(window, landmarks, ood.CLEAR * leeway**2)
    count, familiar = ood.verdict(strange, tolerance * leeway, drift.copies(window))
    # A few odd samples that show no drift are only odd.
    if not familiar and drift.drift_score(window[:count], replay) > _SOME_DRIFT:
        findings.append(Held(np.arange(len(window)) < count, HoldKind.UNLIKE, _UNLIKE))
    doubts = [_doubt(each.reason) for each in findings if each.rows[:count].mean() > 0.5]
    readings = {"strangeness": float(strange[:count].mean())}
    return _first_unreleased(findings, released) or Usable(count, doubts, readings)


def grounded(usable: Usable, released: np.ndarray, has_ground: bool) -> Held | Usable:
    """The last question, for a window that has drifted: could anything be learnt from it?"""
    if has_ground:
        return usable
    everything = Held(np.ones(len(released), bool), HoldKind.GROUNDLESS, _NO_GROUND)
    doubted = replace(usable, doubts=[*usable.doubts, _doubt(_NO_GROUND)])
    return _first_unreleased([everything], released) or doubted


def has_drifted(score: float, new: int, known: int, under_way: bool) -> bool:
    """Slow drift hides in any one window, so a drift under way needs little proof. A new one needs
    more of many samples than of few, as many also reveal differences too small to matter."""
    samples = max(new * known / (new + known), 1)
    return score > (_SOME_DRIFT if under_way else np.clip(np.log2(samples) - 3.5, 2, 6))


def _doubt(reason: str) -> str:
    return reason.replace("They", "Its samples", 1)


def _first_unreleased(findings: list[Held], released: np.ndarray) -> Held | None:
    for finding in findings:
        if (rows := finding.rows & ~released).any():
            return Held(rows, finding.kind, finding.reason)
    return None
