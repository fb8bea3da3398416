"""Listing a folder without leaving it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cueline.daemon.stream.validate import BadInputError

_UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_CLUTTER = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def walk(folder: Path) -> Iterator[os.DirEntry[str]]:
    """The files and links below `folder`, except hidden and unfinished ones, in no order."""
    pending = [os.fspath(folder)]
    while pending:
        with suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _CLUTTER:
                    continue
                if entry.name.lower().endswith(_UNFINISHED_SUFFIXES):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_symlink() or entry.is_file():
                    yield entry


def refuse_link_out(path: Path, folder: Path) -> None:
    if not path.is_symlink():
        return
    target = Path(os.path.realpath(path))
    if not (target.is_relative_to(folder.resolve()) and target.is_file()):
        raise BadInputError(
            "it is a link, and not to a file within the folder. Put a copy in its place."
        )
