"""The checks after training. Each can refuse a candidate, but none shows that it is good."""

from collections.abc import Mapping

import numpy as np

from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.store.records import Check, check

_REASONS = {
    "finite": Reason.NOT_FINITE,
    "retention": Reason.CLASS_COLLAPSE,
    "agreement": Reason.DISAGREEMENT,
}


def compare(
    parent: ModelOutputs, candidate: ModelOutputs, replayed: int, min_class_samples: int
) -> dict[str, float]:
    """Both models' outputs are for `replayed` samples of the replay buffer, then for the window."""
    same = parent.labels == candidate.labels
    members = np.bincount(parent.labels.ravel())
    judged = members >= min_class_samples * same[0].size
    kept = np.bincount(parent.labels.ravel(), same.ravel())[judged] / members[judged]
    return {
        "finite": float(np.isfinite(candidate.probabilities).all(-1).mean()),
        "agreement": float(same[replayed:].mean()),
        "retention": float(kept.min(initial=1)),
        "confidence": float(np.nan_to_num(candidate.probabilities[replayed:]).max(-1).mean()),
    }


def checks(readings: Mapping[str, float], limits: Limits) -> dict[str, Check]:
    lowest = {"finite": 1, "retention": limits.min_retention, "agreement": limits.min_agreement}
    return {name: check(readings[name], limit) for name, limit in lowest.items()}


def objections(readings: Mapping[str, float], limits: Limits) -> list[Finding]:
    """Why the candidate must not go live. Its outputs must be finite even with the gate off."""
    failed = [
        Finding(_REASONS[name], {name: each})
        for name, each in checks(readings, limits).items()
        if readings[name] < each["limit"]
    ]
    return failed[:1] if readings["finite"] < 1 else failed if limits.enabled else []
