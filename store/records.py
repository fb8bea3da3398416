"""The frozen records that the store takes and returns. Times are seconds since the epoch."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self, SupportsFloat, TypedDict

import numpy as np

from cueline.store.columns import Columns

if TYPE_CHECKING:  # The manifest imports the tasks, which import `Samples`.
    from cueline.store.manifest import Manifest

Scores = dict[str, dict[float, float]]
"""Probe scores by routing, then by domain. A further measure has a key like "context recall"."""
BRIDGES = ("ssup", "shalfs")
"""The methods that cross a jump."""
TAUGHT = ("teach", "labels")
"""The methods that train on labels given after `init`."""


class Check(TypedDict):
    """One reading of the gate beside its limit. The value is None if it was not finite."""

    value: float | None
    limit: float


def check(value: SupportsFloat, limit: SupportsFloat) -> Check:
    return {"value": float(value) if math.isfinite(value) else None, "limit": float(limit)}


class State(StrEnum):
    """Where a sample stands in the ledger."""

    SOURCE = "source"
    PROBE = "probe"
    TAUGHT = "taught"
    QUEUED = "queued"
    LEARNT = "learnt"
    PASSED_OVER = "passed_over"
    STEADY = "steady"
    HELD = "held"
    DISCARDED = "discarded"
    EXPIRED = "expired"


class HoldKind(StrEnum):
    GARBAGE = "garbage"
    UNLIKE = "unlike"
    GROUNDLESS = "groundless"
    REFUSED = "refused"
    ROLLBACK = "rollback"
    DAMAGED = "damaged"


DRIFT_HOLDS = (HoldKind.UNLIKE, HoldKind.GROUNDLESS, HoldKind.REFUSED, HoldKind.ROLLBACK)
"""The kinds whose samples are sound, but which no model has been adapted to."""


class LabelState(StrEnum):
    ASKED = "asked"
    SKIPPED = "skipped"
    NEW = "new"
    """The daemon has yet to act on the label."""
    USED = "used"


@dataclass(frozen=True)
class Samples(Columns):
    """Inputs with what is known of them, row by row."""

    x: np.ndarray
    context: np.ndarray | None = None
    y: np.ndarray | None = None
    omits: np.ndarray | None = None
    """For each image, the classes that nobody marked in it, whether or not they are in view."""
    size: np.ndarray | None = None
    """For a detector, each image's height and width as it was given. The store does not keep it."""


@dataclass(frozen=True)
class Entries(Columns):
    """Ledger rows, as parallel arrays."""

    id: np.ndarray
    context: np.ndarray
    released: np.ndarray
    """True where the operator has released the sample from a hold of the gate."""


@dataclass(frozen=True)
class Labelled(Columns):
    """Stored samples with the labels that people gave them."""

    id: np.ndarray
    y: np.ndarray
    """Class names as text, masks of class values, or boxes."""
    trained: np.ndarray
    """The version that was first trained on each label, or 0."""


class Receipt(TypedDict):
    """What became of a file's labels."""

    labels: int
    new: int
    """Those that were not stored already."""
    unseen: int
    """Those whose samples were not in the store."""
    new_classes: list[int | str]


class Interval(TypedDict):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class DomainEstimate:
    """The estimated accuracy of one model and of version 1, on a domain's latest samples."""

    domain: float
    model: str
    version: int | None = None
    """The version that gave the domain this model; None if another domain's model answers."""
    live: Interval | None = None
    frozen: Interval | None = None
    source: float | None = None
    """Version 1's accuracy on the source, against which a fall is measured."""
    samples: int = 0
    labels: int = 0
    live_labels: int = 0
    """Those of the labels that the model was not trained on, and that therefore score it."""
    last_sample: int = 0
    last_label: int = 0
    """The ids of the newest sample and label that were known, which show when it is out of date."""


@dataclass(frozen=True)
class Queue:
    """One domain's backlog; `low` and `high` are offsets from its centre."""

    domain: float
    count: int
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a version came to be."""

    method: str
    domain: float | None = None
    started_from: float | None = None
    restored_from: int | None = None
    """For a one-domain rollback, the version that `domain` was taken from."""
    samples: int = 0
    passed_over: int = 0
    context_low: float | None = None
    context_high: float | None = None
    reasons: list[str] = field(default_factory=list)
    """Why the gate refused it; empty if it passed."""
    readings: dict[str, float] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    libraries: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0

    @classmethod
    def of(cls, contexts: np.ndarray, readings: dict[str, float], **others: Any) -> Self:
        """For a version that was made from samples at these contexts."""
        finite = {name: value for name, value in readings.items() if math.isfinite(value)}
        low, high = float(contexts.min()), float(contexts.max())
        return cls(context_low=low, context_high=high, readings=finite, **others)


@dataclass(frozen=True)
class Draft:
    """A version that has no number yet."""

    manifest: Manifest
    provenance: Provenance
    scores: Scores
    probes: int | None = None
    """How many probes the scores rest on."""


@dataclass(frozen=True, kw_only=True)
class Version(Provenance):
    id: int
    parent: int | None
    manifest: str
    created_at: float

    @property
    def verdict(self) -> str:
        return "refused" if self.reasons else "passed"


@dataclass(frozen=True)
class Live:
    """One move of the live pointer."""

    id: int
    version: int
    previous: int | None
    """The move that a bare rollback returns to."""
    action: str
    actor: str
    reason: str
    at: float


@dataclass(frozen=True)
class Hold:
    id: int
    kind: HoldKind
    domain: float
    reason: str
    gap: float | None
    """How far the frontier was. If set, the samples are tried again once it is nearer."""
    at: float
    readings: dict[str, Check]
    """Those of the latest window that joined it."""
    count: int
    low: float
    high: float
    """Offsets from the domain's centre."""


@dataclass(frozen=True)
class Event:
    id: int
    at: float
    kind: str
    message: str
    version: int | None
    readings: dict[str, Check]


class SourceState(StrEnum):
    CONNECTING = "connecting"
    WAITING = "waiting"
    """It is connected, and has yet to give a sample."""
    READING = "reading"
    PUBLISHING = "publishing"
    SILENT = "silent"
    FAILED = "failed"
    STOPPED = "stopped"


@dataclass(frozen=True)
class SourceStatus:
    """A camera or topic. The counts are totals since it was first read."""

    name: str
    state: SourceState = SourceState.CONNECTING
    problem: str | None = None
    last_at: float | None = None
    """When its latest sample was stored."""
    stored: int = 0
    rejected: int = 0
    dropped: int = 0


@dataclass(frozen=True)
class Control:
    paused: bool
    holder: str | None
    host: str | None
    pid: int | None
    expires_at: float | None
    next_run: float | None
    address: str | None
