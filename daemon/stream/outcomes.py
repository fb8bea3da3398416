"""What an attempt at an increment is told, and what may come of it."""

from dataclasses import dataclass

import numpy as np

from cueline.daemon.stream.plan import Plan
from cueline.store.manifest import Manifest
from cueline.store.records import Entries, HoldKind


@dataclass(frozen=True)
class Recent:
    steady: Entries
    """Nearby samples that showed no drift on their own; they join the window."""
    under_way: bool
    """Whether the starting model is following a drift."""


@dataclass(frozen=True)
class Held:
    """Some rows of the window are held; the rest is planned anew."""

    rows: np.ndarray
    kind: HoldKind
    reason: str


@dataclass(frozen=True)
class Skipped:
    """The starting model fits the plan's samples as it is."""

    plan: Plan
    readings: dict[str, float]
    proven: bool
    """False if the samples were too few to show a drift, had there been one."""


@dataclass(frozen=True)
class Candidate:
    method: str
    plan: Plan
    manifest: Manifest
    readings: dict[str, float]
    reasons: list[str]
    learnt: Entries


Outcome = Held | Skipped | Candidate
