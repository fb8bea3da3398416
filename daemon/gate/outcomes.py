"""What may come of an attempt at an increment."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cueline.daemon.gate.reasons import Finding, Reason
from cueline.daemon.stream.plan import Plan
from cueline.store.manifest import Manifest
from cueline.store.records import Check, Entries


@dataclass(frozen=True)
class Held:
    finding: Finding


@dataclass(frozen=True)
class Skipped:
    plan: Plan
    finding: Finding

    @property
    def proven(self) -> bool:
        """Whether there were enough samples to show that the starting model fits them."""
        return self.finding.reason is not Reason.TOO_FEW


@dataclass(frozen=True)
class Candidate:
    """A new version. It goes live unless there are objections."""

    method: str
    plan: Plan
    learnt: Entries
    manifest: Manifest
    readings: dict[str, float] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    objections: Sequence[Finding] = ()
    doubt: Finding | None = None
    """A reason to hold its samples even though it goes live, so that the operator hears of them."""


Outcome = Held | Skipped | Candidate
