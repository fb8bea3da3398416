"""The policy: one pure function from a window's readings to an action and its reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from cueline.daemon.gate.limits import Limits
from cueline.daemon.gate.reasons import Finding, Reason
from cueline.store.records import check


class Action(Enum):
    HOLD = auto()
    """Set the finding's rows aside. The rest of the window is planned again."""
    SKIP = auto()
    REMEMBER = auto()
    """Put the samples in the replay buffer with the model's labels, and train nothing."""
    LEARN = auto()


@dataclass(frozen=True)
class Readings:
    """What the detectors measured. `readings.measure` runs them."""

    released: np.ndarray
    """A mask of the window's rows that the operator has released. Those are never held."""
    count: int
    """How many of the window's first rows lie on one side of the OOD limit. The action is about
    those, unless bad inputs are held."""
    bad_inputs: Sequence[Finding] = ()
    ood: float = 0.0
    ood_limit: float = 1.0
    ood_drift: float = 0.0
    """The drift of the `count` rows alone. It is measured only if they are over the OOD limit."""
    drift: float = 0.0
    """The drift of the `count` rows together with recently skipped samples."""
    drift_limit: float = 0.0
    """The limit for a new drift."""
    drift_samples: int = 0
    """How many independent samples were tested."""
    drift_under_way: bool = False
    replay_samples: int = 0
    has_source: bool = True
    has_generator: bool = False
    """Whether generated features stand in for the replay buffer."""
    shows_new_class: bool = False
    boundary_density: float = 0.0
    groundless: Finding | None = None
    """Why no method may adapt, if the rehearsal found that none suits."""


@dataclass(frozen=True)
class Decision:
    action: Action
    finding: Finding
    objections: Sequence[Finding] = ()
    """What would have held most of the samples, had the operator not released them. A version
    made from them is recorded, but refused."""


def decide(readings: Readings, limits: Limits) -> Decision:
    """The first rule that applies decides. docs/methods.md draws them."""
    rows = np.arange(len(readings.released))
    ood = {"strangeness": check(readings.ood, readings.ood_limit)} if limits.enabled else {}
    findings = list(readings.bad_inputs)
    # Samples that are OOD but show no drift are only unusual.
    if not readings.ood <= readings.ood_limit and readings.ood_drift > limits.weak_drift:
        evidence = ood | {"drift": check(readings.ood_drift, limits.weak_drift)}
        findings.append(Finding(Reason.OOD, evidence, rows < readings.count))
    findings = findings if limits.enabled else []
    if hold := _hold(findings, readings.released):
        return hold
    objections = [each for each in findings if each.rows[: readings.count].mean() > 0.5]

    drift_limit = limits.weak_drift if readings.drift_under_way else readings.drift_limit
    checks = ood | {"drift": check(readings.drift, drift_limit)}
    has_drifted = readings.drift > drift_limit
    if _needs_reference(readings, has_drifted, limits):
        return Decision(Action.REMEMBER, Finding(Reason.NO_REFERENCE, checks), objections)
    if limits.enabled and not has_drifted:
        checks["samples"] = check(readings.drift_samples, limits.min_samples)
        is_enough = readings.drift_samples >= limits.min_samples
        return Decision(
            Action.SKIP, Finding(Reason.NO_DRIFT if is_enough else Reason.TOO_FEW, checks)
        )
    cause = readings.groundless
    if readings.boundary_density > limits.max_boundary_density:
        checks["crowding"] = check(readings.boundary_density, limits.max_boundary_density)
        cause = cause or Finding(Reason.NO_MARGIN)
    if limits.enabled and cause:
        objections.append(replace(cause, readings=checks, rows=rows >= 0))
        if hold := _hold(objections[-1:], readings.released):
            return hold
    return Decision(Action.LEARN, Finding(Reason.DRIFT, checks), objections)


def _hold(findings: Sequence[Finding], released: np.ndarray) -> Decision | None:
    for finding in findings:
        if (rows := finding.rows & ~released).any():
            return Decision(Action.HOLD, replace(finding, rows=rows))
    return None


def _needs_reference(readings: Readings, has_drifted: bool, limits: Limits) -> bool:
    """Without a source, only the stream can show the model each class. The same holds for an old
    version whose replay buffer `gc` has deleted."""
    if readings.has_source:
        return not readings.replay_samples and not readings.has_generator
    too_few = readings.replay_samples < limits.min_samples
    return too_few or (readings.shows_new_class and not has_drifted)
