"""`.npz` and `.h5` files as samples."""

import math
import zipfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from cueline.daemon.stream import validate
from cueline.daemon.stream.read.contexts import Clock
from cueline.daemon.stream.read.errors import CellError, IncompleteError, decoding, limit
from cueline.daemon.stream.read.options import Reading, ReadOptions, model_inputs
from cueline.daemon.stream.validate import BadInputError
from cueline.store.layout import ContextKind

if TYPE_CHECKING:
    import h5py

Arrays = dict[str, np.ndarray]
Names = Collection[str]
_ZIP, _HDF5 = b"PK\x03\x04", b"\x89HDF"
_FEW_SAMPLES = 100_000
_BYTES_PER_SAMPLE = 256
"""The minimum memory that a sample or a text takes here, however small it is in the file."""


def read_arrays(path: Path, options: ReadOptions, labelled: bool) -> Reading:
    if not labelled:
        return checked(load(path, ("x",), ("context",)), options)
    if options.reads_boxes:
        raise BadInputError("arrays hold no boxes. Give a folder with COCO JSON or YOLO files.")
    arrays = load(path, ("x", "y"), ("context", "omits") if options.reads_masks else ("context",))
    reading = checked(arrays, options)
    x = reading.samples.x
    omits = _omits(arrays["omits"], len(x)) if "omits" in arrays else None
    y = arrays["y"]
    y = masks(y, x.shape) if options.reads_masks else validate.labels(y, len(x))
    return replace(reading, samples=replace(reading.samples, y=y, omits=omits))


def checked(arrays: Arrays, options: ReadOptions) -> Reading:
    """The inputs and contexts of these arrays, without labels."""
    samples, offsets = model_inputs(arrays["x"], options)
    context, kind = None, None
    if "context" in arrays and not options.ignores_context:
        context, kind = _contexts(arrays["context"], len(samples), options)
    return Reading(replace(samples, context=context), kind, offsets=offsets)


def load(path: Path, required: Names, optional: Names = ()) -> Arrays:
    if path.suffix.lower() not in _FORMATS:
        raise BadInputError(f"this is not a file of arrays ({', '.join(_FORMATS)}).")
    signature, reader = _FORMATS[path.suffix.lower()]
    with path.open("rb") as file, decoding(file.read(4), [signature], path.suffix):
        return reader(path, required, optional)


def _contexts(
    context: np.ndarray, count: int, options: ReadOptions
) -> tuple[np.ndarray, ContextKind]:
    clock = Clock(options)
    try:
        if context.dtype.kind in "MSUT" and context.size:
            values, kind = clock.read(_texts(context))
            return validate.contexts(values.reshape(context.shape), count), kind
        return clock.read_numbers(validate.contexts(context, count))
    except CellError as error:
        raise BadInputError(f"context, row {error.index}: {error}") from None


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "M":
        values = np.datetime_as_string(values, "us")
    elif values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    return [str(value).strip() for value in values.ravel().tolist()]


def masks(y: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`shape` is that of x."""
    if len(shape) != 4 or y.shape not in (shape[:3], (*shape[:3], 1)):
        raise BadInputError(
            f"y has shape {list(y.shape)} and x {list(shape)}. To segment, give images "
            "[n, height, width, channels] and a mask of class values for each, [n, height, width]."
        )
    y = y.reshape(shape[:3])
    if y.dtype.kind in "bui":
        return y.astype(np.uint8) if y.dtype.kind == "b" else y
    if y.dtype.kind != "f" or not (np.abs(y) < np.float64(2**31)).all() or (y % 1).any():
        raise BadInputError("y must hold whole numbers: the class of each pixel.")
    return y.astype(np.int32)


def _omits(omits: np.ndarray, count: int) -> np.ndarray:
    if omits.shape[:1] != (count,) or omits.ndim > 2:
        raise BadInputError(
            f"omits has shape {list(omits.shape)}, but x holds {count} samples. "
            "Give one value or row for each."
        )
    rows = omits.reshape(count, -1)
    if rows.dtype.kind not in "SUT":
        if rows.dtype.kind not in "uif" or (rows % 1).any():
            raise BadInputError("omits must hold text, or whole numbers with -1 for none.")
        rows = rows.astype(np.int64)
    return np.array([" ".join(text for text in _texts(row) if text != "-1") for row in rows])


def _read_npz(path: Path, required: Names, optional: Names) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        arrays = {}
        for name, spelling in _find(members, required, optional).items():
            limit(f"unpacked, {name}", members[spelling].file_size)
            with archive.open(members[spelling]) as member:
                try:
                    _limit_array(name, *_npy_header(member), path)
                    member.seek(0)
                    arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                except ValueError as error:
                    raise BadInputError(
                        f"{name} is not a plain array of numbers or text ({error})."
                    ) from None
        return arrays


def _read_h5(path: Path, required: Names, optional: Names) -> Arrays:
    import h5py

    with h5py.File(path, "r") as file:
        arrays = {"context": np.asarray(file.attrs["context"])} if "context" in file.attrs else {}
        for name, spelling in _find(file, required, optional).items():
            linked = not isinstance(file.get(spelling, getlink=True), h5py.HardLink)
            data = None if linked else file[spelling]
            if not isinstance(data, h5py.Dataset) or data.external or data.is_virtual:
                raise BadInputError(
                    f"{name} must be an array held in the file, not a link or group."
                )
            _limit_array(name, data.shape or (), data.dtype, path)
            if data.size and not _is_written(data):
                raise IncompleteError(
                    f"{name} has shape {list(data.shape)}, but not all of it was written. Write "
                    "the rest, or resize it to the rows that it holds."
                )
            if h5py.check_string_dtype(data.dtype):
                texts = np.asarray(data.asstr("utf-8")[()], object)
                limit(f"unpacked, {name}", 4 * texts.size * max(map(len, texts.flat), default=0))
                arrays[name] = texts.astype(str)
            else:
                arrays[name] = np.asarray(data[()])
        return arrays


def _is_written(data: h5py.Dataset) -> bool:
    """HDF5 gives zeros for what was never written, and keeps no space for it."""
    if data.chunks is None:
        return data.id.get_storage_size() > 0
    counts = (math.ceil(side / chunk) for side, chunk in zip(data.shape, data.chunks, strict=True))
    return data.id.get_num_chunks() >= math.prod(counts)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _limit_array(name: str, shape: tuple[int, ...], dtype: np.dtype, path: Path) -> None:
    """Judge an array by what its header claims, before any of it is unpacked."""
    count = math.prod(shape[:1] if dtype.kind in "buif" else shape)
    if count > max(size := path.stat().st_size, _FEW_SAMPLES):
        raise BadInputError(
            f"{name} claims {count:,} samples in a file of {size:,} bytes. Split the file into "
            f"parts of {_FEW_SAMPLES:,} samples, or save it without compression."
        )
    limit(f"unpacked, {name}", max(math.prod(shape) * dtype.itemsize, count * _BYTES_PER_SAMPLE))


def _find(present: Iterable[str], required: Names, optional: Names) -> dict[str, str]:
    """How the file spells each array that is wanted."""
    spellings = list(present)
    found = {}
    for name in (*required, *optional):
        matches = [spelling for spelling in spellings if spelling.strip().lower() == name]
        if len(matches) > 1:
            raise BadInputError(
                f"both {matches[0]!r} and {matches[1]!r} could be {name}. Keep one."
            )
        if matches:
            found[name] = matches[0]
        elif name in required:
            raise BadInputError(f"there is no array {name!r}; the file holds {spellings[:20]}.")
    if "context" in optional and "context" not in found:
        _refuse_misspelt_context(spellings)
    return found


def _refuse_misspelt_context(spellings: list[str]) -> None:
    """Without this, the samples would silently be ordered by arrival."""
    from difflib import get_close_matches

    if close := get_close_matches("context", [name.lower() for name in spellings], cutoff=0.8):
        raise BadInputError(f"there is an array {close[0]!r} but none named 'context'. Rename it.")


_FORMATS: dict[str, tuple[bytes, Callable[[Path, Names, Names], Arrays]]] = {
    ".npz": (_ZIP, _read_npz),
    ".h5": (_HDF5, _read_h5),
    ".hdf5": (_HDF5, _read_h5),
}
SUFFIXES = tuple(_FORMATS)
