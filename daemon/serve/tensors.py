"""One tensor of the Open Inference Protocol, as JSON or in its binary extension."""

import math
import struct
from contextlib import suppress
from typing import Any

import numpy as np

from cueline.daemon.stream.validate import BadInputError

_INTEGERS = {
    f"{sign}INT{bits}": np.dtype(f"<{code}{bits // 8}")
    for sign, code in (("", "i"), ("U", "u"))
    for bits in (8, 16, 32, 64)
}
NUMBERS = {f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)} | _INTEGERS
_NUMERIC = tuple(NUMBERS)
DATATYPES = (*_NUMERIC, "BYTES")
_NAMES = {dtype: name for name, dtype in NUMBERS.items()} | {np.dtype(bool): "BOOL"}
_JSON_TYPES: dict[type, str] = {str: "text", list: "uneven nesting", dict: "an object"}
_MAX_AXES = 8
_MAX_CHARACTERS = 256
"""The limit for one text. It can only be a time, and parsing a very long text holds the GIL."""
_PREFIX_BYTES = 4
"""The size of the length prefix before each binary text."""


def datatype(values: np.ndarray) -> str:
    return _NAMES.get(values.dtype, "BYTES")


def decode(tensor: dict[str, Any], binary: memoryview | None, may_be_text: bool) -> np.ndarray:
    name, shape, dtype = tensor["name"], tensor.get("shape"), tensor.get("datatype")
    if dtype not in (known := DATATYPES if may_be_text else _NUMERIC):
        raise BadInputError(f"{name} has datatype {dtype!r:.80}; use {', '.join(known)}.")
    if (
        not isinstance(shape, list)
        or len(shape) > _MAX_AXES
        or not all(type(n) is int and n > 0 for n in shape)
    ):
        raise BadInputError(f"{name} has shape {shape!r:.80}; give a list of positive integers.")
    if dtype == "BYTES":
        values = _texts(name, tensor.get("data") if binary is None else _binary_texts(name, binary))
    elif binary is None:
        values = _numbers(name, tensor.get("data"), dtype)
    elif len(binary) % NUMBERS[dtype].itemsize:
        raise BadInputError(f"{name} has {len(binary)} bytes, which is no whole number of {dtype}.")
    else:
        values = np.frombuffer(binary, NUMBERS[dtype])
    if values.size != math.prod(shape):
        raise BadInputError(f"{name} has shape {shape}, but its data holds {values.size} values.")
    if values.ndim > 1 and values.squeeze().shape != tuple(n for n in shape if n > 1):
        raise BadInputError(f"{name} has shape {shape}, but is nested as {list(values.shape)}.")
    return values.reshape(shape)


def to_binary(values: np.ndarray) -> bytes:
    if datatype(values) != "BYTES":
        return values.tobytes()
    texts = [text.encode() for text in values.ravel().tolist()]
    return b"".join(len(text).to_bytes(_PREFIX_BYTES, "little") + text for text in texts)


def from_list(name: str, data: Any) -> np.ndarray:
    """Numbers from a JSON list, flat or nested."""
    if not isinstance(data, list):
        raise BadInputError(f"{name} has no list of data.")
    shape, flat = [len(data)], data
    while flat and isinstance(flat[0], list):
        shape.append(length := len(flat[0]))
        if len(shape) > _MAX_AXES or any(
            not isinstance(row, list) or len(row) != length for row in flat
        ):
            raise BadInputError(f"{name} holds uneven nesting, or is nested over {_MAX_AXES} deep.")
        flat = [value for row in flat for value in row]
    try:
        # Unlike NumPy, struct does not convert text to numbers.
        return np.frombuffer(struct.Struct(f"{len(flat)}d").pack(*flat)).reshape(shape)
    except struct.error:
        wrong = next(value for value in flat if not isinstance(value, int | float))
        what = _JSON_TYPES.get(type(wrong), "null (NaN)")
        raise BadInputError(f"{name} holds {what}, but its type calls for numbers.") from None


def _numbers(name: str, data: Any, dtype: str) -> np.ndarray:
    if dtype == "UINT8" and isinstance(data, list):
        with suppress(TypeError, ValueError):  # The slow path accepts more, or says what is wrong.
            return np.frombuffer(bytes(data), np.uint8)
    values = from_list(name, data)
    if dtype not in _INTEGERS:
        return values
    with np.errstate(invalid="ignore"):
        integers = values.astype(_INTEGERS[dtype])
    if (integers != values).any():
        raise BadInputError(f"{name} holds values that its datatype {dtype} cannot.")
    return integers


def _texts(name: str, data: Any) -> np.ndarray:
    if not isinstance(data, list) or not all(isinstance(text, str) for text in data):
        raise BadInputError(f"{name} has datatype BYTES, so its data must be a flat list of text.")
    if (longest := max(map(len, data), default=0)) > _MAX_CHARACTERS:
        raise BadInputError(
            f"{name} holds a text of {longest:,} characters. Send a time or number."
        )
    return np.array(data, object)


def _binary_texts(name: str, binary: memoryview) -> list[str]:
    texts, end = [], 0
    while end < len(binary):
        start = end + _PREFIX_BYTES
        end = start + int.from_bytes(binary[start - _PREFIX_BYTES : start], "little")
        if end > len(binary) or end == start:
            raise BadInputError(f"{name} holds a text that is empty, or runs past its bytes.")
        texts.append(str(binary[start:end], "utf-8", "replace"))
    return texts
