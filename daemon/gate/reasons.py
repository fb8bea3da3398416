"""The gate's reasons as data, and the one place where they are worded."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from cueline.store.records import Check, HoldKind
from cueline.store.rehearsal import Rehearsal


class Reason(Enum):
    """Each value is a template for `str.format`, which gets the readings and the details."""

    STRAY = "Their context ({contexts}) lies far from all others, and may be mistyped."
    BLANK = "They are blank frames."
    NOISE = "They are frames of noise."
    STUCK = "They repeat one sample exactly, as a stuck sensor does."
    DEAD_COLUMN = "Their column {column!r} is empty, as a dead sensor's is."
    OUTLIER = "They lie far outside the range of every sample learnt from nearby."
    OOD = "They are too unlike any adapted domain for the model's own labels to be trusted."
    NO_MARGIN = "They have drifted, but no gap parts the classes, so only labels could do better."
    NO_METHOD = (
        "They have drifted, but no method proved safe in the rehearsal on the source. {summary} "
        "A few labels would help: see `cueline ask`."
    )
    FEW_LABELS = "They have drifted, but this domain has too few labelled images to restyle."
    PARTLY_CROSSED = (
        "A version has learnt the part of their change that could be simulated, but they are "
        "still unlike every known class, so the answers there may be poor."
    )
    REFUSED = "The gate refused the version made from them; `cueline history` says why."

    NO_DRIFT = "No drift in domain {domain}."
    TOO_FEW = "Too few samples in domain {domain} to rule out drift; they are tested again later."
    NO_PROSPECT = "The drift in domain {domain} costs no accuracy that adapting could win back."
    NO_GAIN = "In domain {domain}, adapting did not do measurably better than version 1."
    DRIFT = "They have drifted."
    NO_REFERENCE = "They are remembered in place of a source."

    NOT_FINITE = "Its outputs are not all finite."
    CLASS_COLLAPSE = "A class collapsed: it keeps {retention[value]:.0%} of its samples."
    DISAGREEMENT = "It agrees with its parent on only {agreement[value]:.0%} of samples."
    NO_BETTER = "It is not measurably better than version 1."
    WORSE_AS_SERVED = "It is worse than version 1 on the classes that the stream now has."
    WORSE = "It is measurably worse than its parent."
    UNSTABLE = "Its boxes in the real frames are less stable than those of version 1."
    CLASS_LOST = "A class collapsed: it gets {lowest_recall[value]:.0%} of its samples right."
    STILL_OOD = (
        "The held samples still lie near no known class (strangeness {after:.2f}, from "
        "{before:.2f}; the limit is {strangeness[limit]:.2f}). Most likely more than their light "
        "has changed: a translator cannot turn or move things."
    )
    CLASS_VANISHED = "The translation may scramble classes: a common one all but vanishes."
    SCRAMBLED = "The translation scrambles classes."
    FORGETTING = "It keeps only {near_agreement[value]:.0%} of its answers from before the jump."


HOLD_KINDS = {
    **dict.fromkeys([Reason.BLANK, Reason.NOISE, Reason.STUCK], HoldKind.GARBAGE),
    **dict.fromkeys([Reason.STRAY, Reason.OUTLIER, Reason.OOD], HoldKind.UNLIKE),
    Reason.DEAD_COLUMN: HoldKind.GARBAGE,
    Reason.PARTLY_CROSSED: HoldKind.GROUNDLESS,
    **dict.fromkeys([Reason.NO_MARGIN, Reason.NO_METHOD, Reason.FEW_LABELS], HoldKind.GROUNDLESS),
}


@dataclass(frozen=True)
class Finding:
    reason: Reason
    readings: dict[str, Check] = field(default_factory=dict)
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    """For a reason to hold samples, a mask of the window's rows that it concerns."""
    details: dict[str, object] = field(default_factory=dict)

    def values(self) -> dict[str, float]:
        """The OOD score and the drift without their limits, as a version stores them."""
        both = {n: c["value"] for n, c in self.readings.items() if n in ("strangeness", "drift")}
        return {name: value for name, value in both.items() if value is not None}

    def message(self, **details: object) -> str:
        return self.reason.value.format(**self.readings, **self.details, **details)

    def as_objection(self) -> str:
        """The message about a version, where a reason to hold speaks of samples."""
        text = self.message()
        return text.replace("They", "Its samples", 1) if self.reason in HOLD_KINDS else text


def groundless(method: str, rehearsal: Rehearsal | None) -> Finding | None:
    """The reason to hold all drift, if the method is `auto` and the rehearsal supports none."""
    if method != "auto" or rehearsal is None or rehearsal.methods:
        return None
    return Finding(Reason.NO_METHOD, details={"summary": rehearsal.summary()})
