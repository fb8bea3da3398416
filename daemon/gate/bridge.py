"""The label-free checks on a bridge. Its parent, which fails on the far side, can be no judge."""

from collections.abc import Mapping

import numpy as np

from cueline.daemon.gate import candidate, ood
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.settings import GateSettings

_ALLOWANCE = 1.25
"""Beyond a jump the scenes differ too, so they get a little more room than a step does."""
_MIN_NEAR_AGREEMENT = 0.85
_MIN_MIX, _MIN_EXPECTED = 0.15, 5


def strangeness(far: ModelOutputs, known: ModelOutputs) -> float:
    return float(np.mean(ood.strangeness(far, ood.ReferenceSet.of(known), ood.CLEAR)))


def mix(far: ModelOutputs, near: ModelOutputs) -> float:
    """Of the classes that are common on the near side, the least that one keeps of its share."""
    before, after = (
        np.bincount(side.labels.ravel(), minlength=side.probabilities.shape[-1]) / side.labels.size
        for side in (near, far)
    )
    common = before >= max(before.max() / 5, _MIN_EXPECTED / far.labels.size)
    return float((after[common] / before[common]).min(initial=1))


def objections(readings: Mapping[str, float], settings: GateSettings) -> list[str]:
    """`agreement` and `retention` are those of near samples, translated to the far side."""
    if readings["finite"] < 1 or not settings.enabled:
        return candidate.objections(readings, settings)
    found = []
    after, limit = readings["strangeness"], _ALLOWANCE * settings.tolerance
    if not after <= limit:
        found.append(
            f"The held samples still lie near no known class (strangeness {after:.2f}, from "
            f"{readings['strangeness_before']:.2f}; the limit is {limit:.2f}). Most likely more "
            "than their light has changed: a translator cannot turn or move things."
        )
    # A class may really be absent, but then the others look thoroughly familiar.
    elif after > settings.tolerance / 2 and readings["mix"] < _MIN_MIX:
        found.append("The translation may scramble classes: a common one all but vanishes.")
    if scrambled := candidate.objections(readings, settings):
        found += ["The translation scrambles classes.", *scrambled]
    if (near := readings.get("near_agreement", 1)) < _MIN_NEAR_AGREEMENT:
        found.append(f"It keeps only {near:.0%} of its answers from before the jump.")
    return found
