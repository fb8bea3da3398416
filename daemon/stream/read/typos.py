"""Typing mistakes in labelled samples, which would affect the store permanently."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

import numpy as np

from cueline.daemon.measure.outliers import bulk
from cueline.daemon.stream.read.errors import quoted
from cueline.daemon.stream.read.options import Reading, fold
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import SECONDS, Layout

log = logging.getLogger(__name__)

_STRAY_SHARE = 0.02
_STRAY_DAYS = 180
_STRAY_SPANS = 2
_MIN_SAMPLES = 10
_RARE = 3
_RARER = 10
_SHORTEST_WORD = 4
_STRAY_MARKS = ".,;:!?'\"`"


def refuse_stray_times(reading: Reading, layout: Layout) -> None:
    """One mistyped year would stretch the source's span, and with it every domain."""
    context = reading.samples.context
    if context is None or reading.context_kind != "times" or len(context) < _MIN_SAMPLES:
        return
    days = context * SECONDS[layout.time_unit or "hours"] / SECONDS["days"]
    low, high = bulk(days, _STRAY_SHARE)
    gaps = np.maximum(low - days, days - high)
    if gaps.max() > max(_STRAY_DAYS, _STRAY_SPANS * float(high - low)):
        raise BadInputError(
            f"{_place(reading, int(gaps.argmax()))}: the time lies {gaps.max():,.0f} days from "
            "nearly all others, so its year may be mistyped. Correct it, or remove the sample."
        )


def refuse_mistyped_labels(reading: Reading) -> None:
    """Refuse a rare label that is nearly a common label, and warn of other rare labels."""
    assert reading.samples.y is not None
    labels = list(map(str, reading.samples.y.tolist()))
    counts = Counter(labels)
    frequent = [label for label, count in counts.items() if count >= _RARER]
    for label, count in counts.items():
        if count > _RARE or not (common := [c for c in frequent if counts[c] >= _RARER * count]):
            continue
        place = _place(reading, labels.index(label))
        if meant := [other for other in common if _is_typo(label, other, count)]:
            raise BadInputError(
                f"{place}: the label {quoted(label)} is rare, and looks like a mistyped "
                f"{quoted(meant[0])}. Correct it or, if it is a class, give it a less similar name."
            )
        log.warning(
            "The label %s becomes a class, though only %d of %d samples have it (first: %s).",
            *(quoted(label), count, len(labels), place),
        )


def refuse_mistyped_classes(new: Iterable[str], known: Collection[str]) -> None:
    for label in new:
        if meant := [other for other in known if _is_typo(fold(label), fold(other), 1)]:
            raise BadInputError(
                f"the label {quoted(label)} looks like a mistyped {quoted(meant[0])}. Correct it "
                "or, if it is a new class, give it a less similar name."
            )


def _is_typo(label: str, other: str, count: int) -> bool:
    if label.strip(_STRAY_MARKS) == other:
        return True
    # Short codes, and names that differ in a number, are alike by design.
    words = min(len(label), len(other)) >= _SHORTEST_WORD
    alike = re.findall(r"\d+", label) == re.findall(r"\d+", other)
    return count == 1 and words and alike and SequenceMatcher(None, label, other).ratio() >= 0.75


def _place(reading: Reading, index: int) -> str:
    if reading.files:
        return reading.files[index]
    return f"row {reading.rows[index] if reading.rows else index}"
