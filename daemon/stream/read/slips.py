"""Typing mistakes in a source, which would shape the store for good."""

import logging
import re
from collections import Counter
from difflib import get_close_matches

import numpy as np

from cueline.daemon.measure.outliers import bulk
from cueline.daemon.stream.read.problems import quoted
from cueline.daemon.stream.read.rules import Reading
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import SECONDS, Layout

log = logging.getLogger(__name__)

_STRAY_SHARE = 0.02
_STRAY_DAYS = 180
_STRAY_SPANS = 2
_LEAST_SAMPLES = 10
_RARE = 3
_RARER = 10
_SHORTEST_WORD = 3


def refuse_stray_times(reading: Reading, layout: Layout) -> None:
    """One mistyped year would stretch the source's span, and with it every domain."""
    context = reading.samples.context
    if context is None or reading.context_kind != "times" or len(context) < _LEAST_SAMPLES:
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
    """A rare label that is spelt almost as a common one is refused; any other lone one is named."""
    assert reading.samples.y is not None
    labels = list(map(str, reading.samples.y.tolist()))
    counts = Counter(labels)
    common = [label for label, count in counts.items() if count >= _RARER]
    for label in (label for label, count in counts.items() if common and count <= _RARE):
        place = _place(reading, labels.index(label))
        # Short codes, and names that differ in a number, are alike by design.
        likely = [
            other
            for other in common
            if counts[other] >= _RARER * counts[label]
            and max(len(label), len(other)) >= _SHORTEST_WORD
            and re.findall(r"\d+", other) == re.findall(r"\d+", label)
        ]
        if close := get_close_matches(label, likely, 1, 0.75):
            raise BadInputError(
                f"{place}: the label {quoted(label)} is rare, and looks like a mistyped "
                f"{quoted(*close)}. Correct it or, if it is a class, give it a less similar name."
            )
        if counts[label] == 1:
            log.warning("Only %s has the label %s. It becomes a class.", place, quoted(label))


def _place(reading: Reading, index: int) -> str:
    if reading.files:
        return reading.files[index]
    return f"row {reading.rows[index] if reading.rows else index}"
