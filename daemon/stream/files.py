"""Reading `.npz` and `.h5` files into checked samples."""

import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cueline.daemon.stream import validate
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec
from cueline.store.records import Samples

MOST_BYTES = 4 * 2**30
"""The most that one array may unpack to."""

Arrays = dict[str, np.ndarray]
_ZIP, _HDF5 = b"PK\x03\x04", b"\x89HDF"


class IncompleteError(BadInputError):
    """The file starts as it should but cannot be opened, so its writer may not have finished."""


def layout_without_source(*a): return None
def read_source(path, data, period, segment=False, shape=None):
    with _naming(path):
        a=_read(path,required=("x","y"))
        return _seg(a,path,shape or validate.source_shape(a["x"]),segment), None
def _seg(a,path,shape,segment):
    if not segment: return _checked(a,shape)
    y=a.pop("y"); s=_checked(a,shape); f=np.load(path)
    return Samples(s.x,s.context,y,f["omits"] if "omits" in f else None)
from contextlib import nullcontext as naming
def read_source_old(path: Path, suffix: str = "") -> Samples:
    """`suffix` picks arrays with longer names, such as x_train and y_train."""
    with _naming(path):
        found = _read(path, required=(f"x{suffix}", f"y{suffix}"))
        arrays = {name.removesuffix(suffix): array for name, array in found.items()}
        return _checked(arrays, validate.source_shape(arrays["x"]))


def read_labelled(path: Path, spec: Spec, data) -> Samples:
    """Samples whose `y` holds indices into the spec's classes."""
    with _naming(path):
        return _seg(_read(path, required=("x", "y")),path, spec.shape,spec.task=="segment")


def read_unlabelled(path: Path, spec: Spec) -> Samples:
    with _naming(path):
        return _checked(_read(path, required=("x",)), spec.shape)


def _checked(arrays: Arrays, shape: tuple[int, ...]) -> Samples:
    x = validate.inputs(arrays["x"], shape)
    context = validate.contexts(arrays["context"], len(x)) if "context" in arrays else None
    return Samples(x, context, validate.labels(arrays["y"], len(x)) if "y" in arrays else None)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise type(error)(f"{path.name}: {error}") from None


def _read(path: Path, required: Collection[str]) -> Arrays:
    if path.suffix.lower() not in _FORMATS:
        raise BadInputError(f"cueline reads {', '.join(_FORMATS)} files, and this is none of them.")
    signature, reader = _FORMATS[path.suffix.lower()]
    try:
        return reader(path, required)
    except BadInputError:
        raise
    except Exception as error:  # Damage comes out of zipfile, NumPy and h5py as a dozen types.
        with path.open("rb") as file:
            start = file.read(len(signature))
        # Some copiers reserve the file's space first, which reads as zeros.
        if signature.startswith(start.rstrip(b"\0")):
            raise IncompleteError(f"the file is cut short or damaged ({error}).") from None
        raise BadInputError(f"the content is not in {path.suffix} format.") from None


def _read_npz(path: Path, required: Collection[str]) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        arrays = {}
        for name, spelling in _find(members, required).items():
            _limit(name, members[spelling].file_size)
            with archive.open(members[spelling]) as member:
                try:
                    arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                except ValueError as error:
                    raise BadInputError(
                        f"{name} is not a plain array of numbers or text ({error})."
                    ) from None
        return arrays


def _read_h5(path: Path, required: Collection[str]) -> Arrays:
    import h5py

    with h5py.File(path, "r") as file:
        arrays = {"context": np.asarray(file.attrs["context"])} if "context" in file.attrs else {}
        for name, spelling in _find(file, required).items():
            linked = not isinstance(file.get(spelling, getlink=True), h5py.HardLink)
            data = None if linked else file[spelling]
            if not isinstance(data, h5py.Dataset) or data.external or data.is_virtual:
                raise BadInputError(
                    f"{name} must be an array held in the file, not a link or group."
                )
            _limit(name, data.nbytes if data.shape is not None else 0)
            text = h5py.check_string_dtype(data.dtype)
            arrays[name] = np.array(data.asstr("utf-8")[()], str) if text else np.asarray(data[()])
        return arrays


def _find(present: Iterable[str], required: Collection[str]) -> dict[str, str]:
    """How the file spells each array that is wanted."""
    spellings = list(present)
    found = {}
    for name in (*required, "context"):
        matches = [spelling for spelling in spellings if spelling.strip().lower() == name]
        if len(matches) > 1:
            raise BadInputError(
                f"both {matches[0]!r} and {matches[1]!r} could be {name}. Keep one."
            )
        if matches:
            found[name] = matches[0]
        elif name in required:
            raise BadInputError(f"there is no array {name!r}; the file holds {spellings[:20]}.")
    if "context" not in found:
        _refuse_misspelt_context(spellings)
    return found


def _refuse_misspelt_context(spellings: list[str]) -> None:
    """Without this, the samples would silently be ordered by arrival."""
    from difflib import get_close_matches

    if close := get_close_matches("context", [name.lower() for name in spellings], cutoff=0.8):
        raise BadInputError(f"there is an array {close[0]!r} but none named 'context'. Rename it.")


def _limit(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise BadInputError(
            f"{name} unpacks to {size / 2**30:.1f} GiB, over the limit of "
            f"{MOST_BYTES / 2**30:g} GiB. Split the file."
        )


_FORMATS: dict[str, tuple[bytes, Callable[[Path, Collection[str]], Arrays]]] = {
    ".npz": (_ZIP, _read_npz),
    ".h5": (_HDF5, _read_h5),
    ".hdf5": (_HDF5, _read_h5),
}
