"""The checks on a bridge. Its parent fails on the far side of the jump, so cannot be the judge."""

from collections.abc import Mapping

import numpy as np

from cueline.daemon.gate import candidate
from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.ood import ReferenceSet, ood_scores
from cueline.daemon.gate.outputs import ModelOutputs
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.store.records import check


def mean_ood(far: ModelOutputs, known: ModelOutputs, limits: Limits) -> float:
    scores = ood_scores(far, ReferenceSet.of(known), limits.min_ambiguity, limits.input_discount)
    return float(np.mean(scores))


def class_mix(far: ModelOutputs, near: ModelOutputs, min_class_samples: int) -> float:
    """The lowest ratio of a class's share on the far side to its share on the near side.

    Only classes that are common on the near side count.
    """
    before, after = (
        np.bincount(side.labels.ravel(), minlength=side.probabilities.shape[-1]) / side.labels.size
        for side in (near, far)
    )
    common = before >= max(before.max() / 5, min_class_samples / far.labels.size)
    return float((after[common] / before[common]).min(initial=1))


def objections(readings: Mapping[str, float], limits: Limits) -> list[Finding]:
    """`agreement` and `retention` are those of near samples, translated to the far side."""
    scrambled = candidate.objections(readings, limits)
    if readings["finite"] < 1 or not limits.enabled:
        return scrambled
    found, ood, limit = [], readings["strangeness"], limits.bridge_multiplier * limits.max_ood
    if not ood <= limit:
        details: dict[str, object] = {"after": ood, "before": readings["strangeness_before"]}
        found.append(Finding(Reason.STILL_OOD, {"strangeness": check(ood, limit)}, details=details))
    # A class may really be absent, but then the other classes look thoroughly familiar.
    elif ood > limits.max_ood / 2 and readings["mix"] < limits.min_mix:
        found.append(
            Finding(Reason.CLASS_VANISHED, {"mix": check(readings["mix"], limits.min_mix)})
        )
    if scrambled:
        found += [Finding(Reason.SCRAMBLED), *scrambled]
    if (near := readings.get("near_agreement", 1)) < limits.min_near_agreement:
        kept = {"near_agreement": check(near, limits.min_near_agreement)}
        found.append(Finding(Reason.FORGETTING, kept))
    return found
