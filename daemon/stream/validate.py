"""Checks on inputs, contexts and labels, for files and requests alike."""

import math

import numpy as np

from cueline.daemon.stream import offsets
from cueline.store.errors import CuelineError
from cueline.store.layout import Layout

_MAX_CHANNELS = 4
MAX_CONTEXT = 1e30
MAX_INPUT = float(np.finfo(np.float32).max)


class BadInputError(CuelineError):
    pass


def source_shape(x: np.ndarray) -> tuple[int, ...]:
    """The shape of one sample, given the source's `x`."""
    if x.ndim in (1, 2):
        return x.shape[1:] or (1,)
    if x.ndim == 3:
        return (*x.shape[1:], 1)
    if x.ndim == 4 and x.shape[3] <= _MAX_CHANNELS:
        return x.shape[1:]
    raise BadInputError(
        f"x has shape {list(x.shape)}. Expected feature vectors [n, features] or images "
        f"[n, height, width] with up to {_MAX_CHANNELS} channels as a last axis."
    )


def inputs(x: np.ndarray, shape: tuple[int, ...], layout: Layout | None = None) -> np.ndarray:
    """`x` in raw units as the model takes it: uint8 images with channels, or float32 vectors."""
    if x.ndim == 0 or not (x.shape[1:] == shape or (*x.shape[1:], 1) == shape):
        expected = ", ".join(["n", *map(str, shape)])
        raise BadInputError(f"x has shape {list(x.shape)}, but the model takes [{expected}].")
    if x.size == 0:
        raise BadInputError("x holds no samples.")
    x = _numbers("x", x, MAX_INPUT).reshape(len(x), *shape)
    if layout and layout.offsets:
        if x.dtype.kind == "f" and x.dtype.itemsize < 8:
            raise BadInputError(
                f"x has type {x.dtype}, but {offsets.describe(layout)}. Give x as float64 (FP64)."
            )
        x = x - np.array(layout.offsets)
    return _pixels(x) if len(shape) == 3 else x.astype(np.float32, copy=False)


def contexts(context: np.ndarray, count: int) -> np.ndarray:
    """One float for each sample; a single value stands for all."""
    if context.size == 1 and context.shape != (count,):
        context = np.repeat(context.ravel(), count)
    return _numbers("context", _column("context", context, count), MAX_CONTEXT).astype(float)


def labels(y: np.ndarray, count: int) -> np.ndarray:
    """One whole number or text for each sample."""
    y = _column("y", y, count)
    if y.dtype.kind in "UT":
        return np.array(y.tolist())
    if y.dtype.kind == "S":
        return np.char.decode(y, errors="replace")
    if (fractional := np.flatnonzero(_numbers("y", y, 2.0**62) % 1)).size:
        row = fractional[0]
        raise BadInputError(f"y is {y[row]} in row {row}. Labels are whole numbers or text.")
    return y.astype(np.int64)


def _column(name: str, values: np.ndarray, count: int) -> np.ndarray:
    if values.shape not in ((count,), (count, 1)):
        raise BadInputError(
            f"{name} has shape {list(values.shape)}, but x holds {count} samples. "
            "Give one value for each."
        )
    return values.ravel()


def _numbers(name: str, values: np.ndarray, largest: float) -> np.ndarray:
    if values.dtype.kind not in "buif":
        raise BadInputError(f"{name} has type {values.dtype}, but must hold numbers.")
    if values.dtype.kind == "f" and not _is_within(values, largest):
        place = tuple(np.argwhere(~(np.abs(values) <= np.float64(largest)))[0])
        value = "NaN" if np.isnan(values[place]) else values[place]
        raise BadInputError(
            f"{name} is {value} in row {place[0]}. Values must be finite and within ±{largest:.0e}."
        )
    return values


def _is_within(values: np.ndarray, largest: float) -> bool:
    """False for NaN. The norm is the quickest to find, and mostly settles it."""
    if values.size == 1:
        return abs(values.item()) <= largest
    return math.sqrt(np.vdot(values, values)) <= largest or float(np.abs(values).max()) <= largest


def _pixels(x: np.ndarray) -> np.ndarray:
    if x.dtype == np.uint8:
        return x
    low, high = x.min(), x.max()
    # Pixels scaled to 0-1 would round to black, and get confident nonsense for an answer.
    if low < 0 or high > 255 or (0 < high <= 1 and x.dtype.kind in "bf"):
        raise BadInputError(
            f"x runs from {low:g} to {high:g}, but pixels run from 0 to 255. Give uint8 images."
        )
    return np.rint(x).astype(np.uint8)
