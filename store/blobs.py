"""Immutable files named by their SHA-256, checked on every read."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from cueline.store.blob_backends import BlobBackend, Item
from cueline.store.errors import DamagedError

_NAME = re.compile(r"[0-9a-f]{2}/([0-9a-f]{64}|\.[0-9a-f]{32})")
"""The name of a blob, or of the temporary file that becomes a blob."""
_BASE = "base"
_ADVICE = "Check store.blobs, or mend it with `cueline restore BACKUP --blobs-only`."


class Blobs:
    def __init__(self, backend: BlobBackend) -> None:
        self.backend = backend

    def put(self, content: bytes) -> str:
        """Store `content` durably and return its key. Writing again mends a damaged copy."""
        key = hashlib.sha256(content).hexdigest()
        self.backend.write(_name(key), content)
        return key

    def get(self, key: str) -> bytes:
        content = self._fetch(self.backend.read, key)
        self._require_match(key, hashlib.sha256(content).hexdigest())
        return content

    def check(self, key: str) -> None:
        """Raise what `get` would, without holding the content."""
        self._require_match(key, self._fetch(self.backend.digest, key))

    def is_sound(self, key: str) -> bool:
        with suppress(DamagedError):
            self.check(key)
            return True
        return False

    def _fetch[T](self, read: Callable[[str], T], key: str) -> T:
        try:
            return read(_name(key))
        except FileNotFoundError:
            raise DamagedError(f"{self.backend}/{_name(key)} is missing. {_ADVICE}", key) from None

    def _require_match(self, key: str, digest: str) -> None:
        if digest != key:
            message = f"{self.backend}/{_name(key)} does not match its hash. {_ADVICE}"
            raise DamagedError(message, key)

    def size(self, key: str) -> int:
        return self.backend.size(_name(key))

    def delete(self, key_or_name: str) -> None:
        self.backend.delete(key_or_name if "/" in key_or_name else _name(key_or_name))

    def items(self) -> Iterator[Item]:
        """The files that cueline wrote. Any other files in the backend are ignored."""
        return (item for item in self.backend.items() if _NAME.fullmatch(item.name))

    def put_arrays(self, arrays: Mapping[str, np.ndarray]) -> str:
        """Store arrays as HDF5. Without timestamps in it, equal arrays get the same key."""
        import h5py  # Slow to import, and `status` never needs it.

        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as file:
            for name in sorted(arrays):
                file.create_dataset(name, data=arrays[name], track_times=False)
        return self.put(buffer.getvalue())

    def get_arrays(self, key: str) -> dict[str, np.ndarray]:
        import h5py

        with h5py.File(io.BytesIO(self.get(key)), "r") as file:
            return {name: np.asarray(file[name]) for name in file}

    def put_weights(self, weights: Sequence[np.ndarray], base: str | None = None) -> str:
        """Arrays that equal those in the blob `base` are left out, and read from there."""
        arrays = {weight_name(i): weight for i, weight in enumerate(weights)}
        shared = self.get_arrays(base) if base else {}
        own = {
            name: array
            for name, array in arrays.items()
            if name not in shared or not np.array_equal(array, shared[name])
        }
        if base and not own:
            return base
        if len(own) < len(arrays):
            own[_BASE] = np.array(base, "S")
        return self.put_arrays(own)

    def get_weights(self, key: str) -> list[np.ndarray]:
        arrays = self.get_arrays(key)
        if _BASE in arrays:
            arrays = self.get_arrays(arrays.pop(_BASE).item().decode()) | arrays
        return [arrays[weight_name(i)] for i in range(len(arrays))]


def weight_name(index: int) -> str:
    """The name of a network's weight, in its blob and in its exported graph."""
    return f"w{index}"


def key_of(name: str) -> str:
    return name.rpartition("/")[2]


def _name(key: str) -> str:
    return f"{key[:2]}/{key}"
