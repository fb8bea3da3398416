"""Immutable files named by their SHA-256, checked on every read."""

import hashlib
import io
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cueline.store.errors import DamagedError


class Blobs:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, key: str) -> Path:
        return self.root / key[:2] / key

    def put(self, content: bytes) -> str:
        """Store `content` durably and return its key. Writing again mends a damaged copy."""
        key = hashlib.sha256(content).hexdigest()
        path = self.path(key)
        if path.exists() and path.read_bytes() == content:
            return key
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(path.parent)
        _sync_folder(self.root)
        return key

    def get(self, key: str) -> bytes:
        path = self.path(key)
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise DamagedError(f"{path} is missing. Check store.blobs, or restore it.") from None
        if hashlib.sha256(content).hexdigest() != key:
            raise DamagedError(f"{path} does not match its hash. Restore it from a backup.")
        return content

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

    def put_weights(self, weights: Sequence[np.ndarray]) -> str:
        return self.put_arrays({weight_name(i): weight for i, weight in enumerate(weights)})

    def get_weights(self, key: str) -> list[np.ndarray]:
        arrays = self.get_arrays(key)
        return [arrays[weight_name(i)] for i in range(len(arrays))]


def weight_name(index: int) -> str:
    """The name of a network's weight, in its blob and in its exported graph."""
    return f"w{index}"


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
