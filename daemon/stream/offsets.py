"""Inputs such as 10,000,000.3, whose variation a model's 32-bit floats would round away.

`init` finds an offset for each. It is subtracted in 64 bits, before anything else sees the input.
"""

import numpy as np

from cueline.daemon.measure.outliers import bulk
from cueline.store.errors import CuelineError
from cueline.store.layout import Layout

_MIN_STEPS = 32
"""A column needs an offset if its range holds fewer float32 values than this."""
_ROUNDING_ERROR = 1e-13
"""A column that varies by less than this share of its size is constant."""


def find(x: np.ndarray) -> tuple[float, ...]:
    """An offset for each column of the source, or () if no column needs an offset."""
    low, high = bulk(x)
    coarse = high - low < _MIN_STEPS * np.spacing(np.abs(low).astype(np.float32))
    varies = high - low > _ROUNDING_ERROR * np.abs(low)
    needed = coarse & varies & (x.astype(np.float32) != x).any(0)
    return tuple(np.where(needed, low, 0).tolist()) if needed.any() else ()


def describe(layout: Layout) -> str:
    """The start of an error message, which names the first input with an offset."""
    place = int(np.flatnonzero(layout.offsets)[0])
    name = f"column {layout.inputs[place]!r}" if layout.inputs else f"column {place} of x"
    return f"{name} varies too little around {layout.offsets[place]:.12g} for 32-bit floats"


def refuse_export(layout: Layout) -> None:
    if layout.offsets:
        raise CuelineError(
            f"An exported model takes 32-bit floats, but {describe(layout)}. Serve the model with "
            "cueline, or subtract that value in your data and run `cueline init` again."
        )
