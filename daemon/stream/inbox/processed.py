"""The originals of the inbox's files, kept within a budget.

The store holds only what the model takes: small images, the columns in use and no labels.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cueline.daemon.stream.inbox.arrivals import move

_BATCHES = "????-??-??/??????.??????Z"
"""A folder for each day, and in it one for each batch of files. Nothing else is ever deleted."""
_BLOCK = 512


class Processed:
    def __init__(self, folder: Path, budget_gib: float | None) -> None:
        self._folder = folder
        self._budget = None if budget_gib is None else budget_gib * 2**30
        self._batch: Path | None = None
        self._sizes: deque[tuple[Path, int]] | None = None
        self._total = 0

    def keep(self, file: Path, name: Path) -> Path:
        """Move a file into the current batch as `name`, and return its path within the folder."""
        now = datetime.now(UTC)
        self._batch = self._batch or self._folder / f"{now:%Y-%m-%d/%H%M%S.%f}Z"
        (self._batch / name).parent.mkdir(parents=True, exist_ok=True)
        move(file, self._batch / name)
        return self._batch.relative_to(self._folder) / name

    def end_batch(self) -> None:
        """Delete the oldest files that are over the budget."""
        batch, self._batch = self._batch, None
        if batch is None or self._budget is None:
            return
        if self._sizes is not None:
            self._sizes.append((batch, size := _size(batch)))
            self._total += size
        # If the operator has removed the oldest batch, others may be gone too, so count again.
        if self._sizes is None or not self._sizes[0][0].exists():
            self._sizes = deque((each, _size(each)) for each in sorted(self._folder.glob(_BATCHES)))
            self._total = sum(size for _, size in self._sizes)
        while self._total > self._budget:
            oldest, size = self._sizes.popleft()
            left = _delete(oldest, self._total - self._budget)
            self._total -= size - left
            if left:
                self._sizes.appendleft((oldest, left))
                return


def _contents(folder: Path) -> Iterator[tuple[Path, int]]:
    """Each file and folder with the space that it takes, a folder after its contents."""
    for parent, _, files in os.walk(folder, topdown=False):
        for path in (*(Path(parent, name) for name in sorted(files)), Path(parent)):
            with suppress(FileNotFoundError):
                yield path, path.lstat().st_blocks * _BLOCK


def _size(batch: Path) -> int:
    return sum(size for _, size in _contents(batch))


def _delete(batch: Path, excess: float) -> int:
    """Free `excess` bytes, or all that the batch has, and return how many it still takes."""
    for path, size in _contents(batch):
        if excess <= 0:
            break
        with suppress(OSError):  # Anything that cannot be deleted stays.
            path.rmdir() if path.is_dir() else path.unlink()
        excess -= size
    with suppress(OSError):
        batch.parent.rmdir()  # The day's folder, once it is empty.
    return _size(batch) if excess <= 0 else 0
