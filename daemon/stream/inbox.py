"""The inbox: a file leaves it once its samples are stored, or to be set aside with a reason."""

import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.files import IncompleteError, read_unlabelled
from cueline.daemon.stream.ingest import ingest
from cueline.daemon.stream.validate import BadInputError
from cueline.daemon.text import printable
from cueline.store.manifest import Spec
from cueline.store.records import Samples, State
from cueline.store.store import Store

_UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_QUIET_SECONDS = 1.0


class Inbox:
    def __init__(
        self, store: Store, spec: Spec, folder: Path, rejected: Path, patience: float
    ) -> None:
        self._store = store
        self._spec = spec
        self._folder = folder
        self._rejected = rejected
        self._patience = patience

    def take_all(self, deadline: float = float("inf")) -> bool:
        """Take in files, oldest first. Returns True if the deadline left some untried."""
        for path in waiting_files(self._folder):
            if time.monotonic() > deadline:
                return True
            with suppress(FileNotFoundError):  # Its owner took it back.
                self._take(path)
        return False

    def _take(self, path: Path) -> None:
        before = path.stat()
        # An .npz cannot be opened until it is whole, but HDF5 can between two of its arrays.
        if path.suffix.lower() != ".npz":
            time.sleep(min(max(_QUIET_SECONDS - _age(before), 0), _QUIET_SECONDS))
        try:
            samples = self._read(path)
        except (BadInputError, PermissionError) as error:
            unfinished = isinstance(error, IncompleteError) and _age(before) < self._patience
            if _unchanged(path, before) and not unfinished:
                self._reject(path, str(error))
        else:
            if _unchanged(path, before):
                self._accept(path, samples, before)

    def _read(self, path: Path) -> Samples:
        samples = read_unlabelled(path, self._spec)
        # A running count would scatter these samples over domains that they are not from.
        if samples.context is None and self._store.ledger.stream_has_context():
            raise BadInputError(
                f"{path.name}: there is no array 'context', though earlier files had one. Add it."
            )
        return samples

    def _accept(self, path: Path, samples: Samples, before: os.stat_result) -> None:
        name = printable(path.name)
        added = ingest(self._store, samples, Axis.of(self._spec), State.QUEUED, name)
        known = f", {len(samples) - added:,} already known" if added < len(samples) else ""
        self._store.events.add("ingested", f"{name}: {added:,} new samples{known}.")
        if _unchanged(path, before):
            path.unlink()

    def _reject(self, path: Path, reason: str) -> None:
        self._rejected.mkdir(parents=True, exist_ok=True)
        stem = path.stem[:50]  # Leaves room in the longest name that a file system takes.
        names = (f"{stem}{f'-{n}' if n > 1 else ''}{path.suffix[:10]}" for n in itertools.count(1))
        target = next(self._rejected / n for n in names if not (self._rejected / n).exists())
        reason = printable(reason)
        target.with_name(f"{target.name}.reason.txt").write_text(f"{reason}\n", encoding="utf-8")
        shutil.move(path, target)
        self._store.events.add("rejected", printable(f"{reason} Moved to {target}."))


def waiting_files(folder: Path) -> list[Path]:
    return [path for _, path in sorted(_dated_files(folder))]


def _dated_files(folder: Path) -> Iterator[tuple[int, Path]]:
    for path in folder.rglob("*"):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        with suppress(FileNotFoundError):
            if not hidden and path.suffix.lower() not in _UNFINISHED_SUFFIXES and path.is_file():
                yield path.stat().st_mtime_ns, path


def _age(stat: os.stat_result) -> float:
    return time.time() - stat.st_mtime


def _unchanged(path: Path, before: os.stat_result) -> bool:
    now = path.stat()
    fields = ("st_ino", "st_size", "st_mtime_ns")
    return all(getattr(now, field) == getattr(before, field) for field in fields)
