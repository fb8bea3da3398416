"""The label-free checks on a candidate. Each is a veto; none says that the candidate is good."""

from collections.abc import Mapping

import numpy as np

from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.settings import GateSettings

_MIN_RETENTION = 0.5
_MIN_MEMBERS = 5
"""In samples; for masks, in whole images' worth of pixels."""


def compare(parent: ModelOutputs, candidate: ModelOutputs, replayed: int) -> dict[str, float]:
    """Readings from both models' view of the replay, then the window."""
    same = parent.labels == candidate.labels
    members = np.bincount(parent.labels.ravel())
    judged = members >= _MIN_MEMBERS * same[0].size
    kept = np.bincount(parent.labels.ravel(), same.ravel())[judged] / members[judged]
    return {
        "finite": float(np.isfinite(candidate.probabilities).all(-1).mean()),
        "agreement": float(same[replayed:].mean()),
        "retention": float(kept.min(initial=1)),
        "confidence": float(np.nan_to_num(candidate.probabilities[replayed:]).max(-1).mean()),
    }


def objections(readings: Mapping[str, float], settings: GateSettings) -> list[str]:
    """Why the candidate must not go live. Outputs must be finite even with the gate off."""
    if readings["finite"] < 1:
        return ["Its outputs are not all finite."]
    found = []
    if readings["retention"] < _MIN_RETENTION:
        found.append(f"A class collapsed: it keeps {readings['retention']:.0%} of its samples.")
    if readings["agreement"] < settings.min_agreement:
        found.append(f"It agrees with its parent on only {readings['agreement']:.0%} of samples.")
    return found if settings.enabled else []
