"""The files in the inbox, and whether their writers are done with them."""

import errno
import fcntl
import itertools
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cueline.daemon.stream.read.walk import walk
from cueline.store.disk import make_private_folder, sync

_QUIET_SECONDS = 1.0
_ASSUMED_OPEN_SECONDS = 7 * 86_400
"""How long an unchanged file counts as open if the system cannot tell. Loggers may idle."""


@dataclass(frozen=True)
class Arrival:
    path: Path
    stamp: tuple[int, int, int]
    """The inode, size and modification time."""
    unwritten: float
    """Seconds between the last write to the file and the scan."""
    present: float
    """Seconds since the file arrived. If it was moved in, it may have been written long before."""

    def unchanged(self) -> bool:
        with suppress(FileNotFoundError):
            return _stamp(self.path.lstat()) == self.stamp
        return False

    def still_open(self) -> bool:
        """Whether a program may have it open to write, and would lose its next rows if it went."""
        known = self.has_writer()
        return self.unwritten < _ASSUMED_OPEN_SECONDS if known is None else known

    def has_writer(self) -> bool | None:
        """None if the system does not tell, as for another user's file or on a network mount."""
        if self.path.is_symlink():  # It may lead to a pipe, which would block.
            return False
        if sys.platform == "linux":
            with suppress(OSError), self.path.open("rb") as file:
                # A writer that opens the file now triggers a signal, which by default is fatal.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                try:
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                except BlockingIOError:
                    return True
                return False
        return None


def waiting_files(folder: Path) -> list[str]:
    return [entry.path for entry in walk(folder, lambda _: None)]


def scan(folder: Path, on_error: Callable[[OSError], None]) -> list[Arrival]:
    """The files, oldest first. A file that is `unchanged` afterwards was idle for a second."""
    found, now = [], time.time()
    for entry in walk(folder, on_error):
        with suppress(FileNotFoundError, PermissionError):
            stat = entry.stat(follow_symlinks=False)
            ages = max(now - stat.st_mtime, 0), max(now - stat.st_ctime, 0)
            found.append((stat.st_mtime_ns, entry.path, _stamp(stat), ages))
    arrivals = [Arrival(Path(path), stamp, *ages) for _, path, stamp, ages in sorted(found)]
    # An .npz cannot be opened until it is whole, but the others can between two writes.
    ages_at_risk = (each.unwritten for each in arrivals if each.path.suffix.lower() != ".npz")
    time.sleep(max(_QUIET_SECONDS - min(ages_at_risk, default=_QUIET_SECONDS), 0))
    return arrivals


def set_aside(path: Path, folder: Path, reason: str) -> Path:
    """Move a file into `folder` under a free name, beside a note."""
    make_private_folder(folder)
    stem = path.stem[:50]  # Leaves room in the longest name that a file system takes.
    names = (f"{stem}{f'-{n}' if n > 1 else ''}{path.suffix[:10]}" for n in itertools.count(1))
    target = next(folder / name for name in names if not os.path.lexists(folder / name))
    note = note_of(target)
    try:
        note.write_text(f"{reason}\n", encoding="utf-8", errors="replace")
        move(path, target)
    except OSError:
        note.unlink(missing_ok=True)
        raise
    return target


def note_of(rejected: Path) -> Path:
    return rejected.with_name(f"{rejected.name}.reason.txt")


def move(path: Path, target: Path) -> None:
    """Move a file. Unlike `shutil.move`, leave no copy if the original cannot be removed."""
    try:
        path.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        try:
            shutil.copy2(path, target, follow_symlinks=False)
            if not target.is_symlink():
                sync(target)
            path.unlink(missing_ok=True)
        except OSError:
            target.unlink(missing_ok=True)
            raise


def _stamp(stat: os.stat_result) -> tuple[int, int, int]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
