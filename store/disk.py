"""Files on a local disk: atomic replacement, permissions and free space."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield a temporary file that then replaces `path`, atomically and durably.

    A file that exists keeps its permissions. A new one gets `mode`, less the umask.
    """
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix.lower()}")
    draft.touch(mode)
    try:
        with suppress(FileNotFoundError):
            copy_access(path, draft)
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def copy_access(origin: Path, target: Path) -> None:
    """Give `target` the permissions and owner of `origin`, so that `sudo` locks nobody out."""
    wanted = origin.stat()
    # Only root may give a file away, and some file systems have no permissions to set.
    with suppress(PermissionError):
        target.chmod(stat.S_IMODE(wanted.st_mode) & (0o7777 if target.is_dir() else 0o666))
        os.chown(target, wanted.st_uid, wanted.st_gid)


def make_private_folder(path: Path) -> None:
    """Create a folder that only its owner may use. An existing folder keeps its permissions."""
    path.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)


def shut_out_others(*paths: Path) -> None:
    """Remove access for all but the owner and the group, from these paths and all below them."""
    for path in paths:
        for each in (path, *path.rglob("*")):
            with suppress(FileNotFoundError, PermissionError):
                each.chmod(stat.S_IMODE(each.stat().st_mode) & ~stat.S_IRWXO)


def inode(path: Path) -> int | None:
    """A folder keeps its inode when it is renamed or mounted elsewhere, but a copy gets another."""
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return None


def is_within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def free_bytes(path: Path) -> int:
    """The free space on the disk where `path` is, or would be created."""
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
